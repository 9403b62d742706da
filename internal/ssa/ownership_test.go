package ssa

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const deploymentPrefix = "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: web\n  labels: {a: b}\n"

// parseDeployment returns a live Deployment with spec. gkeup has applied ownSpecFields, and otherEntries follow its entry.
func parseDeployment(t testing.TB, spec, ownSpecFields, otherEntries string) *unstructured.Unstructured {
	t.Helper()
	return parseObject(t, fmt.Sprintf("%s  managedFields: [{manager: gkeup, operation: Apply, apiVersion: apps/v1, fieldsV1: "+
		"{f:metadata: {f:labels: {f:a: {}}}, f:spec: {%s}}}, %s]\nspec: {%s}", deploymentPrefix, ownSpecFields, otherEntries, spec))
}

func TestPredictLocally_ListsManualEdits(t *testing.T) {
	formatEntry := func(manager, specFields string) string {
		return fmt.Sprintf("{manager: %s, operation: Update, fieldsV1: {f:spec: {%s}}}", manager, specFields)
	}
	const restartedAt = "kubectl.kubernetes.io/restartedAt"
	for name, testCase := range map[string]struct {
		spec, entry  string
		keepReplicas bool
		expected     []string
	}{
		"default replicas":         {spec: "replicas: 1"},
		"scaled, with no manager":  {spec: "replicas: 5", expected: []string{ReplicasPath}},
		"scaled by an autoscaler":  {spec: "replicas: 0", keepReplicas: true},
		"scaled by a controller":   {spec: "replicas: 5", entry: formatEntry("operator", "f:replicas: {}")},
		"scaled to 0":              {spec: "replicas: 0", expected: []string{ReplicasPath}},
		"scaled to 0 by Flagger":   {spec: "replicas: 0", entry: formatEntry("flagger", "f:replicas: {}")},
		"scaled back to 1":         {spec: "replicas: 1", entry: formatEntry("kubectl, subresource: scale", "f:replicas: {}")},
		"paused":                   {spec: "replicas: 1, paused: true", entry: formatEntry("kubectl-rollout", "f:paused: {}"), expected: []string{PausedPath}},
		"patched":                  {spec: "replicas: 1, a: 1", entry: formatEntry("kubectl-patch", "f:a: {}"), expected: []string{"spec.a"}},
		"edited in the console":    {spec: "replicas: 1, a: 1", entry: formatEntry("GoogleCloudConsole", "f:a: {}"), expected: []string{"spec.a"}},
		"created by kubectl":       {spec: "replicas: 2", entry: formatEntry("kubectl-create", "f:replicas: {}")},
		"restarted, then reverted": {spec: "replicas: 1, template: {metadata: {annotations: {" + restartedAt + ": x}}}", entry: formatEntry("kubectl", "f:template: {f:metadata: {f:annotations: {f:"+restartedAt+": {}}}}")},
	} {
		t.Run(name, func(t *testing.T) {
			request := Request{
				Live:    parseDeployment(t, "minReadySeconds: 1, "+testCase.spec, "f:minReadySeconds: {}", testCase.entry),
				Desired: parseObject(t, deploymentPrefix+"spec: {minReadySeconds: 1}"), KeepReplicas: testCase.keepReplicas,
			}
			prediction, isNoOp := PredictLocally(request)
			assertEqual(t, true, isNoOp)
			assertEqual(t, testCase.expected, prediction.ManualEdits)
			request.RevertEdits = true
			_, isNoOp = PredictLocally(request)
			assertEqual(t, testCase.expected == nil, isNoOp)
		})
	}
}

// BenchmarkPredictLocally shows how the time of a no-op grows with the length of a list.
func BenchmarkPredictLocally(b *testing.B) {
	for _, itemCount := range []int{20, 200, 2000} {
		var items, fields strings.Builder
		for i := range itemCount {
			fmt.Fprintf(&items, "{name: V%d, value: x}, ", i)
			fmt.Fprintf(&fields, `'k:{"name":"V%d"}': {.: {}, f:name: {}, f:value: {}}, `, i)
		}
		spec := "replicas: 1, env: [" + items.String() + "]"
		request := Request{Live: parseDeployment(b, spec, "f:replicas: {}, f:env: {"+fields.String()+"}", ""), Desired: parseObject(b, deploymentPrefix+"spec: {"+spec+"}")}
		b.Run(fmt.Sprint(itemCount), func(b *testing.B) {
			for b.Loop() {
				if _, isNoOp := PredictLocally(request); !isNoOp {
					b.Fatal("expected a no-op")
				}
			}
		})
	}
}
