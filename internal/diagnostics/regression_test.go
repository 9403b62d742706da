package diagnostics

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestRegressionDetector_ObservePods(t *testing.T) {
	const (
		containersReady = `{type: ContainersReady, status: "True", lastTransitionTime: "2027-01-01T00:00:00Z"}`
		ready           = `conditions: [{type: Ready, status: "True"}, ` + containersReady + `]`
		readyAgain      = `conditions: [{type: Ready, status: "True"}, {type: ContainersReady, status: "True", lastTransitionTime: "2027-01-01T00:00:09Z"}]`
		unready         = `conditions: [{type: ContainersReady, status: "False"}]`
		preempted       = `conditions: [{type: ContainersReady, status: "False"}, {type: DisruptionTarget, status: "True"}]`
		onLostNode      = `conditions: [{type: Ready, status: "False"}, ` + containersReady + `]`
		restarted       = ready + `, containerStatuses: [{name: app, ready: true, restartCount: 1, lastState: {terminated: {exitCode: 137, reason: OOMKilled}}}]`
	)
	parse := func(text string) *unstructured.Unstructured {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(text), object); err != nil {
			t.Fatal(err)
		}
		return object
	}
	workload := parse("{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web, uid: owner}}")
	// The statuses of a case are observed 20 s apart, and the grace period is 30 s.
	for name, test := range map[string]struct {
		statuses []string
		expected string
	}{
		"slow start":             {[]string{unready, unready, unready, unready, ready, ready}, "1 "},
		"restart":                {[]string{ready, restarted}, "0 OOMKilled"},
		"lasting loss":           {[]string{ready, unready, unready, unready}, "0 Unhealthy"},
		"observed flap":          {[]string{ready, unready, ready}, "0 Unhealthy"},
		"flap between two reads": {[]string{ready, readyAgain}, "0 Unhealthy"},
		"preemption":             {[]string{ready, unready, unready, preempted, preempted}, "0 "},
		"eviction":               {[]string{ready, unready, unready, "phase: Failed, " + unready}, "0 "},
		"node failure":           {[]string{ready, onLostNode, onLostNode, onLostNode}, "0 "},
	} {
		var detector RegressionDetector
		var actual string
		for i, status := range test.statuses {
			snapshot := NewSnapshot([]*unstructured.Unstructured{parse("{apiVersion: v1, kind: Pod, spec: {terminationGracePeriodSeconds: 30}," +
				" metadata: {name: a, uid: a, ownerReferences: [{uid: owner, controller: true}]}, status: {" + status + "}}")})
			snapshot.readAt = time.Unix(int64(20*i), 0)
			readyCount, diagnosis := detector.observePods(snapshot, workload)
			if diagnosis.Reason != "" && i < len(test.statuses)-1 {
				t.Errorf("%s: expected no regression at status %d, actual %s", name, i, diagnosis.Reason)
			}
			actual = fmt.Sprint(readyCount, " ", diagnosis.Reason)
		}
		if actual != test.expected {
			t.Errorf("%s: expected the ready count and the reason %q, actual %q", name, test.expected, actual)
		}
	}
}
