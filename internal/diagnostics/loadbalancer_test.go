package diagnostics

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/kube/kubetest"
)

func formatAge(age time.Duration) string { return time.Now().Add(-age).UTC().Format(time.RFC3339) }

// newEvent returns an event of the object named web that first occurred firstAge ago, and last occurred lastAge ago.
func newEvent(t *testing.T, kind, fields string, firstAge, lastAge time.Duration) *unstructured.Unstructured {
	t.Helper()
	const format = "involvedObject: {kind: %s, name: web, fieldPath: 'spec.containers{app}'}, firstTimestamp: '%s', lastTimestamp: '%s', %s"
	return kubetest.ParseObject(t, "v1", "Event", fmt.Sprintf(format, kind, formatAge(firstAge), formatAge(lastAge), fields))
}

func TestDiagnoseObject_ReadsSyncResultOfLoadBalancer(t *testing.T) {
	const translate, failed = "type: Warning, reason: Translate", "type: Warning, reason: SyncLoadBalancerFailed"
	ensured := newEvent(t, "Service", "type: Normal, reason: EnsuredLoadBalancer", 0, 0)
	type result struct{ isRejected, isTerminal, isSynced bool }
	content := "metadata: {name: web, managedFields: [{manager: gkeup, time: '" + formatAge(10*time.Minute) + "'}]}, " +
		"spec: {type: LoadBalancer}, status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}"
	ingress, service := kubetest.ParseObject(t, "networking.k8s.io/v1", "Ingress", content), kubetest.ParseObject(t, "v1", "Service", content)
	type events = []*unstructured.Unstructured
	for name, test := range map[string]struct {
		object   *unstructured.Unstructured
		events   events
		expected result
	}{
		"new warning":               {ingress, events{newEvent(t, "Ingress", translate, 0, 0)}, result{true, true, false}},
		"warning before the write":  {ingress, events{newEvent(t, "Ingress", translate, time.Hour, 11*time.Minute)}, result{}},
		"warning is not repeated":   {ingress, events{newEvent(t, "Ingress", translate, 5*time.Minute, 4*time.Minute)}, result{}},
		"next retry is not due":     {ingress, events{newEvent(t, "Ingress", translate, 9*time.Minute, 4*time.Minute)}, result{true, true, false}},
		"failed sync of a Service":  {service, events{newEvent(t, "Service", failed, 0, 0)}, result{true, false, false}},
		"success after the failure": {service, events{newEvent(t, "Service", failed, 0, 5*time.Second), ensured}, result{isSynced: true}},
	} {
		diagnosis := NewSnapshot(test.events).DiagnoseObject(test.object)
		if actual := (result{diagnosis.ContradictsReady, diagnosis.TerminalAfter != 0, diagnosis.IsSynced}); actual != test.expected {
			t.Errorf("%s: result = %+v, expected %+v", name, actual, test.expected)
		}
	}
}

func TestDiagnoseObject_LivenessFailureLastsUntilNextProbe(t *testing.T) {
	pod := kubetest.ParseObject(t, "v1", "Pod", "metadata: {name: web}, spec: {containers: [{name: app, livenessProbe: {periodSeconds: 60, failureThreshold: 3}}]}, "+
		"status: {conditions: [{type: Ready, status: 'True'}], containerStatuses: [{name: app, state: {running: {startedAt: '"+formatAge(time.Hour)+"'}}}]}")
	for age, expected := range map[time.Duration]bool{0: true, 2 * time.Minute: false} {
		event := newEvent(t, "Pod", "type: Warning, reason: Unhealthy, message: 'Liveness probe failed: 404'", age, age)
		if actual := NewSnapshot([]*unstructured.Unstructured{event}).DiagnoseObject(pod).ContradictsReady; actual != expected {
			t.Errorf("failure %s ago: ContradictsReady = %t, expected %t", age, actual, expected)
		}
	}
}

func TestDiagnoseObject_ComputeClassIsNotTerminal(t *testing.T) {
	const affinity = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
		"{nodeSelectorTerms: [{matchExpressions: [{key: " + computeClassLabel + "}]}]}}}"
	const selector = "nodeSelector: {" + computeClassLabel + ": autopilot}"
	for spec, expected := range map[string]bool{"nodeSelector: {disk: ssd}": true, selector: false, affinity: false} {
		pod := kubetest.ParseObject(t, "v1", "Pod", "spec: {"+spec+"}, status: {conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}")
		if actual := NewSnapshot(nil).DiagnoseObject(pod).TerminalAfter != 0; actual != expected {
			t.Errorf("%s: terminal = %t, expected %t", spec, actual, expected)
		}
	}
}

func TestNewSelectorFailure_NamesNearestLabels(t *testing.T) {
	service := kube.Object{Unstructured: kubetest.ParseObject(t, "v1", "Service", "spec: {selector: {app: wbe}}")}
	pods := []labelledPod{{"Deployment/db", map[string]string{"app": "db"}}, {"Deployment/web", map[string]string{"app": "web"}}}
	const expected = "the nearest labels are app=web, of Deployment/web"
	if actual := newSelectorFailure(service, pods).Message; !strings.Contains(actual, expected) {
		t.Errorf("message = %q, expected it to contain %q", actual, expected)
	}
}
