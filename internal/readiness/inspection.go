package readiness

import (
	"context"
	"slices"
	"time"

	"github.com/gkeup/gkeup/internal/diagnostics"
	"github.com/gkeup/gkeup/internal/kube"
)

// inspection is the result of reading pods and events. It reflects every change before startedAt.
type inspection struct {
	startedAt time.Time
	diagnoses map[kube.ID]diagnostics.Diagnosis
	// peers has the current state of the unwatched peers, if they were read; see kube.RereadObjects.
	peers map[*kube.Live]*kube.Live
}

// prepareInspection copies the pending objects, and returns a function that inspects them without accessing
// the waiter's state. Unwatched peers are included only while a pending object has an error that they can resolve.
func (w *waiter) prepareInspection(ctx context.Context) func() inspection {
	var objects []kube.Object
	var peers []*kube.Live
	hasError, result := false, inspection{startedAt: time.Now()}
	for _, t := range w.listPending() {
		objects = append(objects, t.Object)
		hasError = hasError || t.diagnosis.ExitCount > 0 || t.diagnosis.Prerequisite != diagnostics.NoPrerequisite
	}
	for _, peer := range w.unwatchedPeers {
		if hasError && peer.status.State == InProgress {
			peers = append(peers, peer.Live)
		}
	}
	return func() inspection {
		if current, err := kube.RereadObjects(ctx, w.client, peers); err == nil { // the next inspection retries
			result.peers = current
		}
		for _, peer := range result.peers {
			if peer.Unstructured != nil {
				objects = append(objects, peer.Object)
			}
		}
		result.diagnoses = diagnostics.InspectObjects(ctx, w.client, objects, w.CanAddNodes)
		return result
	}
}

func (w *waiter) handleInspection(result inspection) {
	for _, t := range w.listPending() {
		if diagnosis, isInspected := result.diagnoses[kube.GetID(t.Unstructured)]; isInspected {
			w.handleDiagnosis(t, diagnosis, result.startedAt)
		}
	}
	for _, peer := range w.unwatchedPeers {
		if current := result.peers[peer.Live]; current != nil && current.Unstructured != nil {
			peer.Live, peer.diagnosis = current, result.diagnoses[kube.GetID(current.Unstructured)]
			peer.updateStatus()
		} else if current != nil {
			w.peers = slices.DeleteFunc(w.peers, func(other *trackedObject) bool { return other == peer })
		}
	}
	w.updateGracePeriods(result.startedAt)
	w.lastInspectedAt = result.startedAt
}

func (w *waiter) handleDiagnosis(t *trackedObject, diagnosis diagnostics.Diagnosis, inspectedAt time.Time) {
	if hasRestarted := diagnosis.ExitCount > 0 || diagnosis.StartCount > max(t.startCount, 1); hasRestarted && inspectedAt.After(t.readySince) {
		t.readySince = inspectedAt // the workload's status lags behind its pods
	}
	t.startCount = diagnosis.StartCount
	if !diagnosis.RejectedAt.IsZero() && w.canHaveResolvedWarning(t, diagnosis.RejectedAt) {
		diagnosis = diagnostics.Diagnosis{} // the controller repeats a warning that still applies
	}
	if t.status.State == InProgress { // a wait for a first status or a new address also ends without a watch event
		t.isSynced, t.isRejected = diagnosis.IsSynced, diagnosis.ContradictsReady
		t.updateStatus()
	}
	switch {
	case t.status.State == Unchecked:
		w.markComplete(t)
	case t.isReady() && w.confirmReadiness(t, diagnosis, inspectedAt):
		w.markComplete(t)
	case t.isReady() && !t.isContradicted:
	case diagnosis.IsBenign && !t.hasFailed():
		t.status = Status{State: Unchecked, Message: diagnosis.Message}
		w.markComplete(t)
	default:
		if diagnosis.Reason != t.diagnosis.Reason || t.diagnosis.TerminalAfter == 0 {
			t.terminalSince = inspectedAt
		}
		if diagnosis.Reason != t.diagnosis.Reason {
			if t.diagnosedSince = inspectedAt; diagnosis.Message != "" {
				w.Progress.LogInfof(t.GetRef(), "%s", diagnosis.Message)
			}
		}
		t.diagnosis = diagnosis
	}
}
