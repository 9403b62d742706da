//go:build peers

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/gkeup/gkeup/e2e/sandbox"
	"github.com/gkeup/gkeup/e2e/sandbox/gkeapi"
)

// gcloudUpdateCase is an entry of testdata/gcloud-updates.yaml, whose header describes the fields.
type gcloudUpdateCase struct {
	Command, Flags   string
	Live, Spec, Pool map[string]any
	Differences      map[string]string
}

// testGcloudUpdates compares the write requests of gkeup and gcloud for each case.
func testGcloudUpdates(t *testing.T, e *testEnvironment) {
	var file struct{ Cases map[string]gcloudUpdateCase }
	if err := yaml.Unmarshal(must(os.ReadFile("testdata/gcloud-updates.yaml"))(t), &file); err != nil {
		t.Fatal(err)
	}
	if err := e.GKE.PutResource("projects/sandbox/regions/us-central1/subnetworks/default", `{"secondaryIpRanges": [{"rangeName": "more"}]}`); err != nil {
		t.Fatal(err)
	}
	subtests := map[string]func(*testing.T){}
	for name, updateCase := range file.Cases {
		subtests[name] = func(t *testing.T) { updateCase.assertSameRequests(t, newTestEnvironment(e.Sandbox, t.TempDir())) }
	}
	runConcurrently(t, 2, subtests)
}

func (c gcloudUpdateCase) assertSameRequests(t *testing.T, e *testEnvironment) {
	gcloudCluster, gkeupCluster := "gcloud-"+e.user.Owner, "gkeup-"+e.user.Owner
	live := map[string]any{"nodePools": []any{map[string]any{"name": "main", "initialNodeCount": 1}}}
	maps.Copy(live, c.Live)
	for _, name := range []string{gcloudCluster, gkeupCluster} {
		if err := e.GKE.CreateCluster(gkeapi.Name{Project: sandbox.Project, Location: "us-central1", Cluster: name}, string(must(json.Marshal(live))(t))); err != nil {
			t.Fatal(err)
		}
	}
	command := cmp.Or(c.Command, "clusters update") + " " + gcloudCluster
	if c.Pool != nil {
		c.Pool["name"], c.Spec = "main", map[string]any{"nodePools": []any{c.Pool}}
		if c.Command == "" {
			command = "node-pools update main --cluster " + gcloudCluster
		}
	}
	e.writeFile(t, "cluster.yaml", fmt.Sprintf("{apiVersion: container.googleapis.com/v1beta1, kind: Cluster, spec: %s}", must(json.Marshal(c.Spec))(t)))
	e.writeFile(t, "containerd.yaml", "writableCgroups: {enabled: true}")
	e.writeFile(t, "system.yaml", "linuxConfig: {sysctl: {net.core.somaxconn: '4096'}}")
	e.mustRunProgram(t, filepath.Join(toolsDir, "gcloud"), strings.Fields("container "+command+" --location us-central1 --async "+c.Flags)...)
	e.mustRunGkeup(t, "apply", "-f", "cluster.yaml", "--location", "us-central1", "--cluster-name", gkeupCluster, "--min-nodes", "0")
	e.assertNoOp(t, "plan", "-f", "cluster.yaml", "--location", "us-central1", "--cluster-name", gcloudCluster)
	c.assertDifferences(t, flattenGKEWrites(t, e, gcloudCluster), flattenGKEWrites(t, e, gkeupCluster))
}

// assertDifferences fails the test unless c.Differences has a reason for exactly the paths whose values differ.
func (c gcloudUpdateCase) assertDifferences(t *testing.T, expected, actual map[string]string) {
	allFields, unusedReasons := maps.Clone(expected), maps.Clone(c.Differences)
	maps.Copy(allFields, actual)
	for _, path := range slices.Sorted(maps.Keys(allFields)) {
		hasReason := false
		for suffix, reason := range c.Differences {
			if expected[path] != actual[path] && strings.HasSuffix(path, suffix) && reason != "" {
				hasReason = true
				delete(unusedReasons, suffix)
			}
		}
		if expected[path] != actual[path] && !hasReason {
			t.Errorf("%s: gcloud sent %s, gkeup sent %s", path, cmp.Or(expected[path], "nothing"), cmp.Or(actual[path], "nothing"))
		}
	}
	if len(unusedReasons) > 0 {
		t.Errorf("expected differences that did not occur: %q", slices.Sorted(maps.Keys(unusedReasons)))
	}
}

// flattenGKEWrites returns the JSON value of each scalar, list and empty message in the one write request
// for cluster. A key is the HTTP method, the URL path after the cluster, and the field path.
func flattenGKEWrites(t *testing.T, e *testEnvironment, cluster string) map[string]string {
	fields, writeCount := map[string]string{}, 0
	for _, call := range e.GKE.ListCalls(e.user.Owner) {
		if match := regexp.MustCompile("/clusters/" + cluster + "(.*)").FindStringSubmatch(call.Path); match != nil && call.IsWrite() {
			var body map[string]any
			if err := json.Unmarshal([]byte(call.Body), &body); err != nil {
				t.Fatal(err)
			}
			delete(body, "name") // It repeats the URL path.
			addFlattenedFields(t, fields, call.Method+" "+match[1]+" body", body)
			writeCount++
		}
	}
	if writeCount != 1 {
		t.Errorf("%s: actual write count %d, expected 1", cluster, writeCount)
	}
	return fields
}

// addFlattenedFields stores the JSON of each scalar, list and empty message in value, whose path is path, in fields.
func addFlattenedFields(t *testing.T, fields map[string]string, path string, value any) {
	message, _ := value.(map[string]any)
	for name, child := range message {
		addFlattenedFields(t, fields, path+"."+name, child)
	}
	if len(message) == 0 {
		fields[path] = string(must(json.Marshal(value))(t))
	}
}
