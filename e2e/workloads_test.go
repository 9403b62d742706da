package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gkeup/gkeup/e2e/sandbox/proxy"
)

func generateThousandObjects() string {
	var files strings.Builder
	for i := range 250 {
		fmt.Fprintf(&files, `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: app-%[1]d}, data: {key: value}}
---
{apiVersion: v1, kind: Secret, metadata: {name: app-%[1]d}, stringData: {key: password-%[1]d}}
---
{apiVersion: v1, kind: Service, metadata: {name: app-%[1]d}, spec: {ports: [{port: 80}]}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: app-%[1]d}, spec: {replicas: 0, selector: {matchLabels: {app: app-%[1]d}},
  template: {metadata: {labels: {app: app-%[1]d}}, spec: {containers: [{name: app, image: "app:1", envFrom: [{secretRef: {name: app-%[1]d}}]}]}}}}
`, i)
	}
	return files.String()
}

func TestApply_NoOpOfThousandObjectsSendsFewRequests(t *testing.T) {
	t.Parallel()
	e := newSharedEnvironment(t)
	e.writeFile(t, "manifests/all.yaml", generateThousandObjects())
	if created := len(e.mustRunGkeup(t, "apply", "--release", "app").Changes); created != 1000 {
		t.Fatalf("created %d objects, expected 1000", created)
	}
	before := len(must(e.ListRequests(e.user.Owner))(t))
	e.assertNoOp(t, "apply", "--release", "app")
	if requests := must(e.ListRequests(e.user.Owner))(t)[before:]; len(requests) > 25 || len(requests) == 0 {
		t.Errorf("%d requests, expected 1 to 25: %v", len(requests), requests)
	}
}

// The module must build from its repository alone, and the binary must run without the checkout.
func TestGoInstall_BuildsFromGitURL(t *testing.T) {
	t.Parallel()
	if exec.Command("git", "-C", repoDir, "rev-parse", "HEAD").Run() != nil {
		t.Skip("the source is not a git checkout")
	}
	e := newSharedEnvironment(t)
	runProgram := func(dir string, env []string, args ...string) {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir, cmd.Env = dir, env
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%s", args, err, out)
		}
	}
	clone := t.TempDir()
	runProgram(e.dir, nil, "git", "clone", "--quiet", "file://"+repoDir, clone)
	runProgram(clone, append(os.Environ(), "GOBIN="+e.dir), "go", "install", ".")
	e.writeFile(t, "manifests/app.yaml", readFile(t, filepath.Join(clone, "manifests", "app.yaml")))
	e.writeChartRelease(t)
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}
	assertContains(t, e.mustRunProgram(t, filepath.Join(e.dir, "gkeup"), "apply", "--release", "app"), "\nlb_ip=127.")
	assertContains(t, e.mustRunKubectl(t, "get", "configmap/greeter", "-o", "jsonpath={.data.greeting}"), "HELLO")
}

// writeChartRelease pushes a chart to the sandbox's OCI registry, and declares it in the directory manifests.
// It renders the ConfigMap greeter.
func (e *testEnvironment) writeChartRelease(t *testing.T) {
	t.Helper()
	e.writeFile(t, "chart/Chart.yaml", "{apiVersion: v2, name: greeter, version: 1.0.0}")
	e.writeFile(t, "chart/templates/config.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\ndata:\n  greeting: {{ upper .Values.greeting }}\n")
	if err := e.Registry.PushChart(e.user.Owner, "oci://charts.test/stable", filepath.Join(e.dir, "chart")); err != nil {
		t.Fatal(err)
	}
	e.writeFile(t, "manifests/greeter.yaml", `{apiVersion: gkeup/v1, kind: Chart, metadata: {name: greeter},
  spec: {chart: "oci://charts.test/stable/greeter", version: 1.0.0, values: {greeting: hello}}}`)
}

// A zonal control plane is unreachable while GKE replaces it. Connect Gateway limits requests per minute, and watches.
func TestApply_RecoversFromOutageAndRateLimit(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.Proxy.Enable()
	e := newTestEnvironment(s, t.TempDir())
	if err := e.setUpNamespace(must(s.StartCluster("limited"))(t)); err != nil {
		t.Fatal(err)
	}
	const faultDuration = 20 * time.Second // longer than the 10 attempts for other transient errors
	firstDryRun, firstWrite := sync.OnceValue(time.Now), sync.OnceValue(time.Now)
	s.Proxy.SetHook(func(w http.ResponseWriter, r proxy.Request, next http.Handler) {
		switch {
		case r.URL.Query().Has("dryRun") && time.Since(firstDryRun()) < faultDuration:
			proxy.ResetStream()
		case r.IsWatch(), r.IsWrite() && time.Since(firstWrite()) < faultDuration:
			writeErrorResponse(w, r, http.StatusTooManyRequests)
		default:
			next.ServeHTTP(w, r.Request)
		}
	})
	args := []string{"apply", "-f", filepath.Join(repoDir, "manifests", "app.yaml"), "--release", "app", "--timeout", "3m"}
	assertContains(t, e.mustRunGkeup(t, args...).Log, "the control plane is unreachable", `"lb_ip": "127.`)
	e.assertNoOp(t, args...)
}
