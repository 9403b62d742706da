package readiness

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/diagnostics"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/kube/kubetest"
)

func TestConfirmReadiness_RequiresTheRemainingStabilizationPeriod(t *testing.T) {
	const running = "ready: true, state: {running: {startedAt: '2999-01-01T00:00:00Z'}}"
	for name, test := range map[string]struct {
		container, containerStatus, readyAt string
		expectedDelay                       time.Duration
	}{
		"new container":                 {"", running, "00:00:00", 10 * time.Second},
		"started 5 s before readiness":  {"", running, "00:00:05", 6 * time.Second},
		"started 30 s before readiness": {"", running, "00:00:30", 0},
		"readiness probe":               {"readinessProbe: {}", running, "00:00:00", 0},
		"startup probe":                 {"startupProbe: {}", running, "00:00:00", 0},
		"previous run lasted 20 s": {"", running + ", lastState: {terminated: {startedAt: '2998-01-01T00:00:00Z', finishedAt: '2998-01-01T00:00:20Z'}}",
			"00:00:00", 23 * time.Second},
	} {
		podSpec := "spec: {restartPolicy: Always, containers: [{name: app, " + test.container + "}]}"
		workload := kubetest.ParseObject(t, "v1", "ReplicationController", "metadata: {uid: web}, spec: {replicas: 1, template: {"+podSpec+"}}")
		pod := kubetest.ParseObject(t, "v1", "Pod", "metadata: {ownerReferences: [{controller: true, uid: web}]}, "+podSpec+", status: {containerStatuses: [{name: app, "+
			test.containerStatus+"}], conditions: [{type: Ready, status: 'True', lastTransitionTime: '2999-01-01T"+test.readyAt+"Z'}]}")
		w := &waiter{StabilizationPeriod: 10 * time.Second}
		tracked := &trackedObject{Live: &kube.Live{Unstructured: workload}, status: readyStatus, wasInProgress: true, readySince: time.Now()}
		diagnosis, stableAt := diagnostics.NewSnapshot([]*unstructured.Unstructured{pod}).DiagnoseObject(workload), tracked.readySince.Add(test.expectedDelay)
		if w.confirmReadiness(tracked, diagnosis, stableAt.Add(-time.Millisecond)) || !w.confirmReadiness(tracked, diagnosis, stableAt) {
			t.Errorf("%s: stabilizationDelay = %s, expected %s", name, tracked.stabilizationDelay, test.expectedDelay)
		}
	}
}
