package readiness

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/diagnostics"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/task"
)

// firstStatusTimeout limits the wait for the first status of a custom resource. Some CRDs declare one that no controller writes.
const firstStatusTimeout = time.Minute

// trackedObject is the state of one object during a wait.
type trackedObject struct {
	// Live is the wait's own copy.
	*kube.Live
	status Status
	// isUnverified is true if no wait has covered the object since it was written, by this run or by a failed one.
	isUnverified, wasInProgress bool
	// requiresReadyCondition is true if the CRD declares that condition. hasExternalBackend
	// is true for an unverified Ingress with a backend that is not among the release's Services.
	requiresReadyCondition, hasExternalBackend bool
	// awaitsFirstStatus is true for a custom resource that has dependents, and whose CRD declares a status.
	awaitsFirstStatus bool
	// isSynced and isRejected are the verdict of a load balancer's controller in the last inspection.
	isSynced, isRejected bool
	// staleDeadline is the time of a ProgressDeadlineExceeded condition that predates the apply.
	staleDeadline time.Time
	// readySince is when status last became Ready, or a later inspection found a restart.
	// stabilizationDelay is how long after that an inspection can complete the object.
	readySince         time.Time
	stabilizationDelay time.Duration

	// diagnosis is the last one with an error if status is Ready, and otherwise the last one.
	diagnosis diagnostics.Diagnosis
	// diagnosedSince is when diagnosis.Reason last changed, and terminalSince when the grace period diagnosis.TerminalAfter began.
	diagnosedSince, terminalSince time.Time
	// isContradicted and terminatingPodCount are from the last inspection. They keep an object pending although its status is Ready.
	isContradicted      bool
	terminatingPodCount int
	// startCount is from the last inspection. The exits of the first ignoredExitCount runs are not terminal.
	startCount, ignoredExitCount int
}

// newTrackedObjects returns copies of objects with their statuses, also with an error. It reads
// the CRD of an unverified custom resource that has no Ready condition, unless the release has it.
func newTrackedObjects(ctx context.Context, client *kube.Client, objects []*kube.Live, options Options) (tracked []*trackedObject, err error) {
	var services []*unstructured.Unstructured
	crdsByName, missingCRDs := map[string]*unstructured.Unstructured{}, map[string]bool{}
	for _, live := range options.ReleaseObjects {
		switch kube.GetGroupKind(live.Unstructured) {
		case kube.Service:
			services = append(services, live.Unstructured)
		case kube.CRD:
			crdsByName[live.GetName()] = live.Unstructured
		}
	}
	for _, live := range objects {
		t := newTrackedObject(live, options)
		t.hasExternalBackend = t.isUnverified && !hasRuleOverride(t.Unstructured) && diagnostics.FindMissingBackend(t.Unstructured, services) != ""
		if tracked = append(tracked, t); t.isUnverified && needsCRD(t.Unstructured) && crdsByName[getCRDName(t.Resource)] == nil {
			missingCRDs[getCRDName(t.Resource)] = true
		}
	}
	names := slices.Collect(maps.Keys(missingCRDs))
	fetched, err := task.MapConcurrently(ctx, names, func(name string) (*unstructured.Unstructured, error) { return fetchCRD(ctx, client, name) })
	for index, name := range names {
		crdsByName[name] = fetched[index]
	}
	for _, t := range tracked {
		if needsCRD(t.Unstructured) {
			version := findCRDVersion(crdsByName[getCRDName(t.Resource)], t.Resource.Version)
			t.requiresReadyCondition, t.awaitsFirstStatus = declaresReadyCondition(version), options.HasDependents && canHaveStatus(version)
			t.updateStatus()
		}
	}
	return tracked, err
}

func newTrackedObject(live *kube.Live, options Options) *trackedObject {
	t := &trackedObject{Live: new(*live), isUnverified: (live.Written || options.IsLastRunUnverified) && !live.WasAwaited}
	if live.Written && !live.WasAwaited {
		t.staleDeadline = getMissedDeadline(live.Unstructured)
	}
	t.updateStatus()
	return t
}

func (t *trackedObject) updateStatus() {
	wasReady := t.isReady()
	switch t.status = ComputeStatus(t.Unstructured); {
	case t.status.Reason == progressDeadlineExceeded && getMissedDeadline(t.Unstructured).Equal(t.staleDeadline):
		t.status = newInProgressStatus("rolling out")
	case t.requiresReadyCondition && (t.isReady() || t.status.State == Unchecked):
		t.status = computeConditionStatus(t.Unstructured, "Ready", "True")
	case t.status == noStatus && t.awaitsFirstStatus && time.Since(t.AppliedAt) < firstStatusTimeout:
		t.status = newInProgressStatus("waiting for its first status")
	case t.isReady() && t.isUnverifiedLoadBalancer():
		t.status = t.computeAddressChangeStatus()
	}
	if t.wasInProgress = t.wasInProgress || t.status.State == InProgress; t.isReady() && !wasReady {
		t.readySince, t.isContradicted = time.Now(), false
	}
}

// getMissedDeadline returns the time of a Deployment's ProgressDeadlineExceeded condition, or the zero time.
func getMissedDeadline(deployment *unstructured.Unstructured) time.Time {
	if progressing := kube.GetCondition(deployment, "Progressing"); progressing.Reason == progressDeadlineExceeded {
		return progressing.LastUpdateTime
	}
	return time.Time{}
}

func (t *trackedObject) isReady() bool   { return t.status.State == Ready }
func (t *trackedObject) hasFailed() bool { return t.status.State == Failed }

// formatMessage explains why the object is pending.
func (t *trackedObject) formatMessage() string {
	message := t.status.Message
	switch {
	case !t.isReady() || t.isContradicted:
	case t.terminatingPodCount > 0:
		return fmt.Sprintf("old pods still terminating: %d", t.terminatingPodCount)
	case kube.IsLoadBalancer(t.Unstructured):
		message = "waiting for its controller"
	default:
		message = "waiting for the stabilization period of its containers"
	}
	return strings.Trim(message+": "+t.diagnosis.Message, ": ")
}

// isLongRunning reports whether the object is a workload whose containers are always restarted, and that the built-in rules apply to.
func (t *trackedObject) isLongRunning() bool {
	return kube.GetPodSpec(t.Unstructured)["restartPolicy"] == "Always" && !hasRuleOverride(t.Unstructured)
}
