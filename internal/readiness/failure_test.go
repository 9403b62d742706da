package readiness

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/diagnostics"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/kube/kubetest"
)

func TestIsTerminalFailure_IgnoresRunsStartedBeforePeersAreReady(t *testing.T) {
	const (
		crashed  = "state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1}}"
		running  = "state: {running: {}}, lastState: {terminated: {exitCode: 1}}"
		unprobed = running + ", ready: true"
	)
	type observation struct {
		isDatabaseReady bool
		startCount      int
		containerState  string
	}
	for name, observations := range map[string][]observation{
		"exit while the database starts":   {{false, 3, crashed}, {false, 4, crashed}, {true, 4, crashed}},
		"exit between two inspections":     {{false, 2, crashed}, {true, 3, crashed}},
		"exit after the database is ready": {{false, 3, running}, {true, 3, running}, {true, 3, crashed}},
		"Ready until the exit":             {{false, 2, crashed}, {false, 3, unprobed}, {true, 3, unprobed}, {true, 3, crashed}},
	} {
		w := &waiter{pending: map[kube.ID]*trackedObject{}}
		addWorkload := func(name string) *trackedObject {
			object := kubetest.ParseObject(t, "apps/v1", "StatefulSet", fmt.Sprintf("metadata: {name: %s, uid: %[1]s}, spec: {template: {spec: {}}}", name))
			tracked := &trackedObject{Live: &kube.Live{Unstructured: object}}
			w.tracked, w.peers, w.pending[kube.GetID(object)] = append(w.tracked, tracked), append(w.peers, tracked), tracked
			return tracked
		}
		app, database := addWorkload("app"), addWorkload("database")
		app.diagnosis.Reason, app.diagnosedSince = "CrashLoopBackOff", time.Now().Add(-time.Second)
		isTerminalAfter := func(observed observation) bool {
			if observed.isDatabaseReady {
				database.status = readyStatus
			}
			if app.status = newInProgressStatus("starting"); observed.containerState == unprobed {
				app.status, app.readySince = readyStatus, time.Now()
			}
			pod := kubetest.ParseObject(t, "v1", "Pod", fmt.Sprintf("metadata: {ownerReferences: [{controller: true, uid: app}]}, spec: {restartPolicy: Always, containers: [{name: app}]}, "+
				"status: {containerStatuses: [{name: app, restartCount: %d, %s}]}", observed.startCount-1, observed.containerState))
			diagnosis := diagnostics.NewSnapshot([]*unstructured.Unstructured{pod}).DiagnoseObject(app.Unstructured)
			w.handleInspection(inspection{startedAt: time.Now().Add(-time.Millisecond), diagnoses: map[kube.ID]diagnostics.Diagnosis{kube.GetID(app.Unstructured): diagnosis}})
			return w.isTerminalFailure(app)
		}
		for _, observed := range observations {
			if isTerminalAfter(observed) {
				t.Errorf("%s: terminal at %+v, expected non-terminal", name, observed)
			}
		}
		if next := observations[len(observations)-1].startCount + 1; !isTerminalAfter(observation{true, next, crashed}) {
			t.Errorf("%s: non-terminal after run %d exited, expected terminal", name, next)
		}
	}
}
