package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// generateRevisionManifests returns a random set of objects with random content. Their names recur, so that successive sets overlap.
func generateRevisionManifests(random *rand.Rand) string {
	generateList := func(format string) string {
		var items []string
		for _, key := range pickSubset(random, "a", "b", "c") {
			items = append(items, fmt.Sprintf(format, key, pickOne(random, "1", "2", "é <&>")))
		}
		return strings.Join(items, ", ")
	}
	newObject := func(apiVersion, kind, name, content string) string {
		return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, labels: {%s}}, %s}",
			apiVersion, kind, name, pickOne(random, "", "tier: a", "tier: b, team: c"), content)
	}
	var optional []string
	for _, name := range []string{"web", "api"} {
		optional = append(optional,
			newObject("v1", "ConfigMap", name, "data: {"+generateList("%s: %q")+"}"),
			newObject("v1", "Secret", name, "stringData: {"+generateList("%s: 'secret-%s'")+"}"),
			newObject("v1", "Service", name, fmt.Sprintf("spec: {selector: {app: %s}, ports: [{port: %d}]}", name, pickOne(random, 80, 8080))),
			newObject("apps/v1", "Deployment", name, fmt.Sprintf(`spec: {replicas: %d, strategy: {type: %s}, selector: {matchLabels: {app: %s}},
  template: {metadata: {labels: {app: %[3]s}}, spec: {containers: [{name: %s, image: "web:%d", env: [%s], %s}]}}}`,
				pickOne(random, 0, 0, 1), pickOne(random, "Recreate", "RollingUpdate"), name, pickOne(random, "app", "server"), random.IntN(3),
				generateList("{name: %s, value: %q}"), pickOne(random, "args: [serve]", "envFrom: [{configMapRef: {name: base}}]"))))
	}
	return strings.Join(append(pickSubset(random, optional...), newObject("v1", "ConfigMap", "base", "data: {"+generateList("%s: %q")+"}")), "\n---\n")
}

// readRevisionObjects returns the release's objects by kind and name, without the fields that depend on the namespace or on time.
func readRevisionObjects(t *testing.T, e *testEnvironment) map[string]any {
	var list unstructured.UnstructuredList
	if err := json.Unmarshal([]byte(e.mustRunKubectl(t, "get", "configmaps,secrets,services,deployments", "-l", "gkeup/release", "-o", "json")), &list); err != nil {
		t.Fatal(err)
	}
	objects := map[string]any{}
	for _, object := range list.Items {
		objects[object.GetKind()+"/"+object.GetName()] = object.Object
		labels := object.GetLabels()
		delete(labels, "gkeup/release")
		object.Object["metadata"] = labels
		for _, path := range []string{"status", "spec.clusterIP", "spec.clusterIPs", "spec.template.metadata.annotations"} { // the last holds restart stamps
			unstructured.RemoveNestedField(object.Object, strings.Split(path, ".")...)
		}
	}
	return objects
}

// TestPropertyRollback_EqualsApplyOfRevision runs a random sequence of applies, rollbacks and out-of-band
// deletions, rolls back to a random revision, and compares the objects with a first apply of its manifests.
func TestPropertyRollback_EqualsApplyOfRevision(t *testing.T) {
	t.Parallel()
	runPropertyCases(t, getCaseCount(4, 100), 4, func(t *testing.T, random *rand.Rand) {
		e, reference := newSharedEnvironment(t), newSharedEnvironment(t)
		flags := []string{"--release", "app", "--allow-delete", "*/*"}
		applyArgs := append([]string{"apply", "-f", "app.yaml"}, flags...)
		manifestsByRevision := map[string]string{}
		rollBack := func() (manifests string) {
			target := pickOne(random, slices.Sorted(maps.Keys(manifestsByRevision))...)
			t.Logf("rollback to revision %s", target)
			result := e.mustRunGkeup(t, append([]string{"rollback", "--revision", target}, flags...)...)
			manifestsByRevision[result.Outputs["revision"]] = manifestsByRevision[target]
			return manifestsByRevision[target]
		}
		for step := range 3 + random.IntN(4) {
			switch choice := random.IntN(6); {
			case choice == 0 && step > 1:
				rollBack()
			case choice == 1 && step > 1:
				t.Log(e.mustRunKubectl(t, "delete", "--ignore-not-found", pickOne(random, "configmap/web", "service/api", "deployment/web")))
			default:
				manifests := generateRevisionManifests(random)
				e.writeFile(t, "app.yaml", manifests)
				revision := e.mustRunGkeup(t, applyArgs...).Outputs["revision"]
				manifestsByRevision[revision] = manifests
				t.Logf("revision %s:\n%s", revision, manifests)
			}
		}
		manifests := rollBack()
		reference.writeFile(t, "app.yaml", manifests)
		reference.mustRunGkeup(t, applyArgs...)
		expected := readRevisionObjects(t, reference)
		if diff := cmp.Diff(expected, readRevisionObjects(t, e)); diff != "" || len(expected) == 0 {
			t.Errorf("objects after the rollback (-expected +actual):\n%s", diff)
		}
		e.writeFile(t, "app.yaml", manifests)
		e.assertNoOp(t, applyArgs...)
	})
}

// TestHistory_StoresLargeReleaseIncrementally uses 5 MiB of incompressible content, and one object that exceeds a chunk.
func TestHistory_StoresLargeReleaseIncrementally(t *testing.T) {
	t.Parallel()
	e, random := newSharedEnvironment(t), rand.NewChaCha8([32]byte{})
	var manifests strings.Builder
	for index, byteCount := range append(slices.Repeat([]int{100 << 10}, 44), 700<<10) {
		data := make([]byte, byteCount)
		_, _ = random.Read(data) // it never fails
		fmt.Fprintf(&manifests, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: data-%d}, data: {blob: %q}}\n", index, base64.StdEncoding.EncodeToString(data))
	}
	e.writeFile(t, "data.yaml", manifests.String())
	countSecretWrites := func(value int, args ...string) int {
		e.writeFile(t, "app.yaml", fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {value: '%d'}}", value))
		writes := must(e.recordWrites(func() { e.mustRunGkeup(t, append(args, "--release", "app")...) }))(t)
		if actual := e.mustRunKubectl(t, "get", "configmap/settings", "-o", "jsonpath={.data.value}"); actual != strconv.Itoa(value) {
			t.Errorf("%s: expected the value %d, actual %s", args[0], value, actual)
		}
		return len(regexp.MustCompile(`/secrets\b`).FindAllString(strings.Join(writes, "\n"), -1))
	}
	applyArgs := []string{"apply", "-f", "app.yaml", "-f", "data.yaml"}
	if install, update, rollback := countSecretWrites(1, applyArgs...), countSecretWrites(2, applyArgs...), countSecretWrites(1, "rollback"); install < 6 || update != 1 || rollback != 0 {
		t.Errorf("expected at least 6 Secret writes for the install, 1 for the update and 0 for the rollback; actual %d, %d and %d", install, update, rollback)
	}
}
