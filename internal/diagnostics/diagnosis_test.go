package diagnostics

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube/kubetest"
)

func TestDiagnoseObject_IsTerminalOnlyIfEveryCurrentPodFails(t *testing.T) {
	const crashing = "containerStatuses: [{name: app, restartCount: 2, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 3}}}]"
	const healthy = "conditions: [{type: Ready, status: 'True'}]"
	newChild := func(kind, name, ownerUID, revision, status string) *unstructured.Unstructured {
		return kubetest.ParseObject(t, "v1", kind, "metadata: {name: "+name+", uid: "+name+", annotations: {deployment.kubernetes.io/revision: '"+revision+
			"'}, ownerReferences: [{controller: true, uid: "+ownerUID+"}]}, status: {"+status+"}")
	}
	for name, test := range map[string]struct {
		oldPod, firstPod, secondPod    string
		expectedExit, expectedTerminal bool
	}{
		"both crash":                {healthy, crashing, crashing, true, true},
		"one of two crashes":        {healthy, crashing, healthy, true, false},
		"only the old pod crashes":  {crashing, "phase: Pending", "phase: Pending", false, false},
		"an evicted pod is ignored": {healthy, "phase: Failed", crashing, true, true},
	} {
		actual := NewSnapshot([]*unstructured.Unstructured{
			newChild("ReplicaSet", "old", "web", "9", ""), newChild("ReplicaSet", "new", "web", "10", ""),
			newChild("Pod", "a", "old", "", test.oldPod), newChild("Pod", "b", "new", "", test.firstPod), newChild("Pod", "c", "new", "", test.secondPod),
		}).DiagnoseObject(kubetest.ParseObject(t, "apps/v1", "Deployment", "metadata: {uid: web}, spec: {template: {spec: {}}}"))
		if strings.Contains(actual.Message, "exited with code 3") != test.expectedExit || (actual.TerminalAfter != 0) != test.expectedTerminal {
			t.Errorf("%s: diagnosis = %+v, expected exit=%t terminal=%t", name, actual, test.expectedExit, test.expectedTerminal)
		}
	}
}

func TestDiagnoseImagePull_IsTerminalOnlyForPermanentErrors(t *testing.T) {
	const prefix = `failed to pull and unpack image "app:1": `
	for message, expected := range map[string]struct {
		text       string
		isTerminal bool
	}{
		"rpc error: code = NotFound desc = " + prefix + "app:1: not found":                             {"was not found", true},
		"rpc error: code = NotFound desc = " + prefix + "no match for platform in manifest: not found": {"not built for the node's platform", true},
		prefix + "unexpected status from GET request: 403 Forbidden":                                   {"roles/artifactregistry.reader", false},
		prefix + "dial tcp 192.0.2.1:443: i/o timeout":                                                 {"gcloud compute routers nats create", false},
		prefix + "unexpected status from HEAD request: 503 Service Unavailable":                        {"cannot be pulled", false},
	} {
		actual := diagnoseImagePull("app:1", []string{message, "Error: ImagePullBackOff"})
		if !strings.Contains(actual.Message+actual.Hint, expected.text) || (actual.TerminalAfter != 0) != expected.isTerminal {
			t.Errorf("%s: diagnosis = %+v, expected %+v", message, actual, expected)
		}
	}
}

func TestFormatHint_FillsInClusterFacts(t *testing.T) {
	cloud := CloudInfo{Project: "shop", Region: "us-east1", Network: "main", NodeServiceAccount: "nodes@shop"}
	pod := kubetest.ParseObject(t, "v1", "Pod", "metadata: {namespace: prod}, spec: {serviceAccountName: web}")
	for expected, actual := range map[string]string{
		"images --project builds --location europe --member serviceAccount:nodes@shop": cloud.FormatHint(diagnoseImagePull("europe-docker.pkg.dev/builds/images/app:1", []string{"failed to pull: 403 Forbidden"}), nil),
		"--project shop --network main --region us-east1":                              cloud.FormatHint(Diagnosis{Hint: natHint}, nil),
		"--network NETWORK":                       CloudInfo{}.FormatHint(Diagnosis{Hint: natHint}, nil),
		"shop.svc.id.goog[prod/web]":              cloud.FormatHint(Diagnosis{pod: pod}, []string{"Permission 'iam.serviceAccounts.getAccessToken' denied"}),
		"shop --member serviceAccount:nodes@shop": cloud.FormatNodeRegistrationHint(),
	} {
		if !strings.Contains(actual, expected) {
			t.Errorf("hint = %q, expected it to contain %q", actual, expected)
		}
	}
}

func TestDiagnoseObject_StabilizationPeriodExceedsLastRun(t *testing.T) {
	formatLastState := func(finishedAt string) string {
		return "lastState: {terminated: {startedAt: '2030-01-01T00:00:00Z', finishedAt: '2030-01-01T" + finishedAt + "Z'}}"
	}
	for name, test := range map[string]struct {
		container, status string
		expected          time.Duration
	}{
		"no exit":             {"", "", 0},
		"exit during startup": {"", formatLastState("00:00:07"), 10 * time.Second},
		"exit after hours":    {"", formatLastState("05:00:00"), 0},
		"readiness probe":     {"readinessProbe: {}", formatLastState("00:00:07"), 0},
	} {
		object := kubetest.ParseObject(t, "v1", "Pod", "spec: {restartPolicy: Always, containers: [{name: app, "+test.container+"}]}, status: {containerStatuses: [{name: app, "+test.status+"}]}")
		if actual := NewSnapshot(nil).DiagnoseObject(object).StabilizationPeriod; actual != test.expected {
			t.Errorf("%s: StabilizationPeriod = %s, expected %s", name, actual, test.expected)
		}
	}
}
