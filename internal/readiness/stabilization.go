package readiness

import (
	"slices"
	"time"

	"github.com/gkeup/gkeup/internal/diagnostics"
	"github.com/gkeup/gkeup/internal/kube"
)

// A status of Ready is insufficient in three cases, in which the object stays pending until an inspection confirms it:
// a container with no conclusive probe is Ready between its crashes, a workload's status omits terminating pods,
// and a load balancer keeps its address when its controller rejects an update.

// minRestartDelay is the kubelet's polling interval: no container restarts sooner after a write.
const minRestartDelay = time.Second

// needsInspection reports whether t, whose status is Ready, must be confirmed by an inspection.
func (w *waiter) needsInspection(t *trackedObject) bool {
	kind := kube.GetGroupKind(t.Unstructured)
	canHaveOldPods := (kind == kube.Deployment || kind == kube.DaemonSet) && t.GetGeneration() > 1 && t.isLongRunning()
	canHaveCrashed := t.wasInProgress && time.Since(t.AppliedAt) > minRestartDelay || t.isUnverified && w.IsLastRunUnverified || t.hasRecentlyRecovered()
	canBeRejected := t.hasExternalBackend || t.isReconfiguredLoadBalancer() || t.isUnverifiedLoadBalancer() && w.IsLastRunUnverified && !t.wasInProgress
	return canBeRejected || w.WaitForTermination && canHaveOldPods || t.hasUnprobedContainer() && (canHaveCrashed || w.getStabilizationPeriod(t) > 0)
}

// getStabilizationPeriod returns how long the containers of t that have no conclusive probe must run. It is 0 if none can be new.
func (w *waiter) getStabilizationPeriod(t *trackedObject) time.Duration {
	canBeNew := t.wasInProgress || t.isUnverified && w.IsLastRunUnverified
	if !canBeNew || !t.hasUnprobedContainer() || kube.GetField[int64](t.Unstructured.Object, "spec.minReadySeconds") > 0 {
		return 0
	}
	return w.StabilizationPeriod
}

// confirmReadiness stores the result of an inspection of t, whose status is Ready, and reports whether it confirms that status.
func (w *waiter) confirmReadiness(t *trackedObject, diagnosis diagnostics.Diagnosis, inspectedAt time.Time) bool {
	t.isContradicted = diagnosis.ContradictsReady
	t.stabilizationDelay = max(diagnosis.StabilizationPeriod, w.getStabilizationPeriod(t)-diagnosis.PriorRunTime, w.getRejectionDelay(t))
	if w.WaitForTermination {
		wasTerminating := t.terminatingPodCount > 0
		if t.terminatingPodCount = diagnosis.TerminatingPodCount; t.terminatingPodCount > 0 && !wasTerminating {
			w.Progress.LogInfof(t.GetRef(), "%s", t.formatMessage())
		}
	}
	return !t.isContradicted && t.terminatingPodCount == 0 && inspectedAt.Sub(t.readySince) >= t.stabilizationDelay
}

// getConfirmationTime returns the earliest time at which one inspection can complete every pending object, or the zero time if one is not ready.
func (w *waiter) getConfirmationTime() (latest time.Time) {
	for _, t := range w.pending {
		if !t.isReady() || t.isContradicted || t.terminatingPodCount > 0 {
			return time.Time{}
		}
		if stableAt := t.readySince.Add(t.stabilizationDelay); stableAt.After(latest) {
			latest = stableAt
		}
	}
	return latest
}

// hasUnprobedContainer reports whether a long-running workload has pods, with a container that diagnostics.ListUnprobedContainers returns.
func (t *trackedObject) hasUnprobedContainer() bool {
	hasPods := getDesiredReplicas(t.Unstructured) > 0 || kube.GetField[int64](t.Unstructured.Object, "status.desiredNumberScheduled") > 0 || kube.GetGroupKind(t.Unstructured) == kube.Pod
	return hasPods && t.isLongRunning() && len(diagnostics.ListUnprobedContainers(kube.GetPodSpec(t.Unstructured))) > 0
}

// hasRecentlyRecovered reports whether the status changed within diagnostics.StartupWindow and, for a Deployment, after its rollout completed.
func (t *trackedObject) hasRecentlyRecovered() bool {
	completedAt := kube.GetCondition(t.Unstructured, "Progressing").LastUpdateTime
	return slices.ContainsFunc(kube.ListManagers(t.Unstructured), func(manager kube.Manager) bool {
		return !manager.IsSpecWriter() && manager.Time().After(completedAt) && time.Since(manager.Time()) < diagnostics.StartupWindow
	})
}
