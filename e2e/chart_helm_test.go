package e2e

import (
	"bytes"
	"encoding/base64"
	"io"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gkeup/gkeup/e2e/sandbox/proxy"
)

// chartRecorder is an environment that records the objects which gkeup or Helm writes.
type chartRecorder struct {
	*testEnvironment
	mu sync.Mutex
	// objects has the normalized content of each object that was written, by URL path. A deletion removes it, unless it is a hook.
	objects map[string]any
	isHook  map[string]bool
	// events are the runs and deletions of hooks. "objects" stands for consecutive writes of other objects.
	events []string
}

// releaseStoragePattern matches the paths of what the two tools store about a release.
var releaseStoragePattern = regexp.MustCompile(`/(gkeup\.|sh\.helm\.release\.)[^/]*$`)

func newChartRecorder(t *testing.T, proxied *proxiedSandbox) *chartRecorder {
	r := &chartRecorder{testEnvironment: newTestEnvironment(proxied.Sandbox, t.TempDir()), objects: map[string]any{}, isHook: map[string]bool{}}
	if err := r.setUpNamespace(must(proxied.GetCluster(""))(t)); err != nil {
		t.Fatal(err)
	}
	proxied.hooks.Store(r.user.Owner, proxy.Hook(func(w http.ResponseWriter, request proxy.Request, next http.Handler) {
		if !request.IsWrite() {
			forwardRequest(w, request, next)
			return
		}
		body := peekRequestBody(request)
		response := recordResponse(request, next)
		if response.Code < http.StatusMultipleChoices {
			r.recordWrite(request, body)
		}
		writeRecordedResponse(w, response)
	}))
	return r
}

// peekRequestBody returns the body of request, which remains readable.
func peekRequestBody(request proxy.Request) []byte {
	body, _ := io.ReadAll(request.Body) // truncated only if the client was killed
	request.Body = io.NopCloser(bytes.NewReader(body))
	return body
}

func (r *chartRecorder) recordWrite(request proxy.Request, body []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	object, objectPath := unstructured.Unstructured{}, request.URL.Path
	isObject := yaml.Unmarshal(body, &object.Object) == nil && object.GetKind() != "" && object.GetName() != ""
	if request.Method == http.MethodPost {
		objectPath = path.Join(objectPath, object.GetName())
	}
	name := path.Base(path.Dir(objectPath)) + "/" + path.Base(objectPath)
	switch {
	case releaseStoragePattern.MatchString(objectPath):
	case request.Method == http.MethodDelete && r.isHook[objectPath]:
		r.events = append(r.events, "delete "+name)
	case request.Method == http.MethodDelete:
		delete(r.objects, objectPath)
	case isObject:
		r.isHook[objectPath] = object.GetAnnotations()["helm.sh/hook"] != ""
		if r.isHook[objectPath] {
			// Helm deletes and creates every hook, whereas gkeup applies one in place unless it is a Job or a Pod.
			if last := len(r.events) - 1; last >= 0 && r.events[last] == "delete "+name {
				r.events = r.events[:last]
			}
			r.events = append(r.events, "run "+name)
		} else if object.GetKind() != "CustomResourceDefinition" {
			r.events = append(r.events, "objects")
		}
		r.objects[objectPath] = normalizeChartObject(object)
	}
}

// normalizeChartObject removes what is equivalent for the server, and the tools' ownership marks.
func normalizeChartObject(object unstructured.Unstructured) any {
	object.SetNamespace("") // the URL path has it
	delete(object.Object, "status")
	unstructured.RemoveNestedField(object.Object, "metadata", "labels", "app.kubernetes.io/managed-by")
	unstructured.RemoveNestedField(object.Object, "metadata", "uid")
	unstructured.RemoveNestedField(object.Object, "metadata", "resourceVersion")
	stringData, _, _ := unstructured.NestedStringMap(object.Object, "stringData")
	for key, value := range stringData {
		_ = unstructured.SetNestedField(object.Object, base64.StdEncoding.EncodeToString([]byte(value)), "data", key)
	}
	delete(object.Object, "stringData")
	return removeEmptyValues(object.Object)
}

func removeEmptyValues(value any) any {
	switch container := value.(type) {
	case map[string]any:
		for key, child := range container {
			if container[key] = removeEmptyValues(child); container[key] == nil || strings.HasPrefix(key, "gkeup/") || strings.HasPrefix(key, "meta.helm.sh/") {
				delete(container, key)
			}
		}
		if len(container) == 0 {
			return nil
		}
	case []any:
		for index, child := range container {
			container[index] = removeEmptyValues(child)
		}
		if len(container) == 0 {
			return nil
		}
	case string:
		if container == "" {
			return nil
		}
	}
	return value
}

// chartSnapshot is the state after one command, and the events of that command.
type chartSnapshot struct {
	Objects map[string]any
	Events  []string
}

func (r *chartRecorder) takeSnapshot() chartSnapshot {
	r.mu.Lock()
	defer r.mu.Unlock()
	snapshot := chartSnapshot{maps.Clone(r.objects), slices.Compact(r.events)}
	// Once the hooks of an event are complete, Helm deletes them sequentially and gkeup concurrently.
	start := 0
	for index, event := range append(slices.Clone(snapshot.Events), "") {
		if !strings.HasPrefix(event, "delete ") {
			slices.Sort(snapshot.Events[start:index])
			start = index + 1
		}
	}
	r.events = nil
	return snapshot
}

// destroyRelease deletes every object of the release, and clears the recording.
func (r *chartRecorder) destroyRelease(t *testing.T, release string) {
	r.mustRunGkeup(t, "destroy", "--release", release, "--allow-delete", "*/*")
	r.mustRunKubectl(t, "delete", "crds", "--all") // charts annotate them with helm.sh/resource-policy: keep
	r.mu.Lock()
	defer r.mu.Unlock()
	r.objects, r.events = map[string]any{}, nil
}

func (r *chartRecorder) mustRunHelm(t *testing.T, args ...string) {
	t.Helper()
	r.mustRunProgram(t, filepath.Join(toolsDir, "helm"), append(args, "--namespace", r.user.Owner, "--disable-openapi-validation", "--qps", "1000", "--burst-limit", "2000")...)
}

// compareChartSnapshots fails the test if the snapshots differ, except in the fields whose key matches ignoredKeys, which may be nil.
func compareChartSnapshots(t *testing.T, command string, expected, actual chartSnapshot, ignoredKeys *regexp.Regexp) {
	t.Helper()
	isIgnored := func(p cmp.Path) bool {
		step, isKey := p.Last().(cmp.MapIndex)
		if !isKey || ignoredKeys == nil {
			return false
		}
		expectedValue, actualValue := step.Values()
		return expectedValue.IsValid() && actualValue.IsValid() && ignoredKeys.MatchString(step.Key().String())
	}
	if diff := cmp.Diff(expected, actual, cmp.FilterPath(isIgnored, cmp.Ignore())); diff != "" || len(expected.Objects) == 0 {
		t.Errorf("%s of %d objects (-Helm +gkeup):\n%s", command, len(expected.Objects), diff)
	}
}

func newChartSandbox(t *testing.T) *proxiedSandbox {
	proxied := newProxiedSandbox(t)
	if _, err := proxied.StartCluster(chaosClusterName); err != nil {
		t.Fatal(err)
	}
	return proxied
}

// TestCharts has the chart tests that need a proxy before the API server. They share one cluster.
func TestCharts(t *testing.T) {
	t.Parallel()
	proxied := newChartSandbox(t)
	t.Run("differential", func(t *testing.T) { compareInstallAndUpgradeWithHelm(t, newChartRecorder(t, proxied)) })
	t.Run("real", func(t *testing.T) {
		for _, chart := range realCharts {
			t.Run(chart.name, func(t *testing.T) { compareRealChartWithHelm(t, newChartRecorder(t, proxied), chart) })
		}
	})
	t.Run("recipe", func(t *testing.T) { applyAddOnsRecipe(t, newChartRecorder(t, proxied)) })
}

func compareInstallAndUpgradeWithHelm(t *testing.T, r *chartRecorder) {
	chart := filepath.Join(repoDir, "e2e", "testdata", "charts", "differential")
	valuesFiles := []string{filepath.Join(chart, "install.yaml"), filepath.Join(chart, "upgrade.yaml")}
	var snapshots []chartSnapshot
	for _, values := range valuesFiles {
		r.mustRunGkeup(t, "apply", "-f", chart, "--release", "shop", "--values", values)
		snapshots = append(snapshots, r.takeSnapshot())
		r.assertNoOp(t, "apply", "-f", chart, "--release", "shop", "--values", values)
	}
	r.destroyRelease(t, "shop")
	for index, values := range valuesFiles {
		r.mustRunHelm(t, "upgrade", "--install", "shop", chart, "--values", values, "--wait")
		expected := r.takeSnapshot()
		if len(expected.Events) < 10 {
			t.Errorf("Helm's events are %q, expected at least 10", expected.Events)
		}
		compareChartSnapshots(t, filepath.Base(values), expected, snapshots[index], nil)
	}
}

// realChart is a published chart in the directory that GKEUP_REAL_CHARTS names.
type realChart struct{ name, values string }

var realCharts = []realChart{
	{"postgresql", "{}"}, {"grafana", "{}"}, {"ingress-nginx", "{}"}, {"cert-manager", "crds: {enabled: true}"}, {"keda", "{}"}, {"kube-prometheus-stack", "{}"},
}

// generatedKeyPattern matches the keys of the real charts' random passwords, and of the checksums that cover them.
var generatedKeyPattern = regexp.MustCompile(`^(postgres-password|admin-password|GF_SECURITY_ADMIN_PASSWORD|checksum/secret)$`)

func getRealChartPath(t *testing.T, name string) string {
	directory := os.Getenv("GKEUP_REAL_CHARTS")
	if directory == "" {
		t.Skip("GKEUP_REAL_CHARTS is not set; see CONTRIBUTING.md")
	}
	return filepath.Join(directory, name)
}

// compareRealChartWithHelm installs chart with gkeup and then with Helm, and adopts Helm's release.
func compareRealChartWithHelm(t *testing.T, r *chartRecorder, chart realChart) {
	directory := getRealChartPath(t, chart.name)
	r.writeFile(t, "values.yaml", chart.values)
	args := []string{"apply", "-f", directory, "--release", chart.name, "--values", "values.yaml", "--stabilization-period", "0s"}
	r.mustRunGkeup(t, args...)
	actual := r.takeSnapshot()
	r.assertNoOp(t, args...)
	r.destroyRelease(t, chart.name)

	r.mustRunHelm(t, "install", chart.name, directory, "--values", "values.yaml", "--wait")
	compareChartSnapshots(t, "install", r.takeSnapshot(), actual, generatedKeyPattern)

	readState := func() string {
		return r.mustRunKubectl(t, "get", "secrets", "-l", "!owner,!gkeup/chart-state,!gkeup/history", "-o", "jsonpath={.items[*].data}") +
			r.mustRunKubectl(t, "get", "pods", "-l", "!job-name", "-o", "jsonpath={.items[*].metadata.uid}")
	}
	expected := readState()
	result := r.mustRunGkeup(t, args...)
	assertContains(t, result.Log, "adopts the Helm release")
	if diff := cmp.Diff(expected, readState()); diff != "" {
		t.Errorf("Secret data and pod UIDs (-before +after the adoption):\n%s\n%s", diff, result.Log)
	}
	r.assertNoOp(t, args...)
	r.destroyRelease(t, chart.name)
}

// applyAddOnsRecipe applies the file addons.yaml of docs/charts.md, with the real charts at the URLs that it names.
func applyAddOnsRecipe(t *testing.T, r *chartRecorder) {
	match := regexp.MustCompile("(?s)```yaml\n(# addons.yaml\n.*?)```").FindSubmatch(must(os.ReadFile(filepath.Join(repoDir, "docs", "charts.md")))(t))
	r.writeFile(t, "addons.yaml", string(match[1]))
	// cert-manager's source has no version until its release tool sets one.
	certManager := filepath.Join(r.dir, "cert-manager")
	if err := os.CopyFS(certManager, os.DirFS(getRealChartPath(t, "cert-manager"))); err != nil {
		t.Fatal(err)
	}
	r.writeFile(t, "cert-manager/Chart.yaml", strings.ReplaceAll(readFile(t, filepath.Join(certManager, "Chart.yaml")), "v0.0.0", "v1.19.0"))
	for repositoryURL, directory := range map[string]string{"oci://quay.io/jetstack/charts": certManager, "https://kedacore.github.io/charts": getRealChartPath(t, "keda")} {
		if err := r.Registry.PushChart(r.user.Owner, repositoryURL, directory); err != nil {
			t.Fatal(err)
		}
	}
	args := []string{"apply", "-f", "addons.yaml", "--release", "addons", "--vars", "EMAIL=ops@example.com", "--stabilization-period", "0s"}
	// The sandbox runs no cert-manager, which would set the issuer's status.
	go func() {
		for t.Context().Err() == nil && r.newCommand(t.Context(), filepath.Join(toolsDir, "kubectl"), "patch", "clusterissuer/letsencrypt", "--subresource", "status",
			"--type", "merge", "-p", `{"status": {"conditions": [{"type": "Ready", "status": "True"}]}}`).Run() != nil {
			time.Sleep(time.Second)
		}
	}()
	r.mustRunGkeup(t, args...)
	assertContains(t, r.mustRunKubectl(t, "get", "clusterissuers,deployments", "-A", "-o", "name"), "/letsencrypt", "/cert-manager-webhook", "/keda-operator")
	r.assertNoOp(t, args...)
}
