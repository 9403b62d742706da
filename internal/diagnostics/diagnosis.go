// Package diagnostics determines from pods and events why an object is not ready, and whether waiting can resolve that.
package diagnostics

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
)

// Values of Diagnosis.TerminalAfter.
const (
	noGracePeriod = time.Nanosecond
	// shortGracePeriod lets a controller retract an error that predates the apply.
	shortGracePeriod = 3 * time.Second
	// longGracePeriod lets a controller create a prerequisite, such as a new namespace's ServiceAccount.
	longGracePeriod = 15 * time.Second
)

const maxEventCount = 5

// Prerequisite is a type of resource whose creation would resolve a Diagnosis.
type Prerequisite int

// The values of Prerequisite.
const (
	NoPrerequisite Prerequisite = iota
	NodeCapacity
	QuotaCapacity
	ReferencedObject
	ParentGateway
)

// Diagnosis is why an object is not ready. An empty Reason means that no error is known.
type Diagnosis struct {
	// Message names no pod, so that equal diagnoses can be grouped.
	Reason, Message, Hint string
	Events                []string
	// TerminalAfter is how long the diagnosis must persist to fail a wait; 0 means that it never does.
	TerminalAfter time.Duration
	Prerequisite  Prerequisite
	// ExitCount is the number of exits of a crashing container, and StartCount the most starts of any container.
	ExitCount, StartCount int
	// StabilizationPeriod is how long the object must stay ready, given its containers' earlier exits.
	StabilizationPeriod time.Duration
	// PriorRunTime is a lower bound of how long each container with no conclusive probe had been running when the object became ready.
	PriorRunTime time.Duration
	// TerminatingPodCount is the number of pods of old revisions that are still shutting down.
	TerminatingPodCount int
	// HasRunningPod is false while the pods wait for a node, a volume or an image.
	HasRunningPod bool
	// IsBenign means that the object needs no further wait. ContradictsReady means that it is not ready, whatever its status reports.
	IsBenign, ContradictsReady bool
	// IsSynced means that the controller of a load balancer has reported success since gkeup's
	// last write. RejectedAt is the time of its warning, if that is why ContradictsReady is set.
	IsSynced   bool
	RejectedAt time.Time

	missingReference reference
	pod              *unstructured.Unstructured
	logOptions       kube.LogOptions
}

// getSeverity ranks the diagnoses of containers and pods; the highest one is reported.
func (d Diagnosis) getSeverity() int {
	return len(slices.DeleteFunc([]bool{d.Reason != "", d.ExitCount > 0, d.TerminalAfter != 0}, func(applies bool) bool { return !applies }))
}

// DiagnoseObject is a pure function of object and the snapshot.
func (s Snapshot) DiagnoseObject(object *unstructured.Unstructured) Diagnosis {
	switch kind := kube.GetGroupKind(object); {
	case kind == kube.Claim:
		return diagnoseClaim(object.GetName(), s.listEvents(object))
	case kind == kube.Pod:
		pod := newPod(object)
		return s.diagnosePod(pod).withRestartHistory(object, s.readAt, pod)
	case kube.GetPodSpec(object) != nil:
		return s.diagnoseWorkload(object)
	case IsRoute(object):
		return DiagnoseRoute(object)
	case kube.IsLoadBalancer(object):
		return diagnoseLoadBalancer(object, s.listEvents(object)).withSyncResult(object, s.listEvents(object), s.readAt)
	}
	return diagnoseWarnings(s.listEvents(object))
}

// diagnoseWarnings returns the reason and message of the last Warning event, and the last maxEventCount distinct ones.
func diagnoseWarnings(events []*corev1.Event) (diagnosis Diagnosis) {
	for _, event := range events {
		if event.Type != corev1.EventTypeWarning {
			continue
		}
		diagnosis.Reason, diagnosis.Message = event.Reason, event.Message
		if line := event.Reason + ": " + event.Message; !slices.Contains(diagnosis.Events, line) {
			diagnosis.Events = append(diagnosis.Events, line)
		}
	}
	diagnosis.Events = diagnosis.Events[max(0, len(diagnosis.Events)-maxEventCount):]
	return diagnosis
}
