package readiness

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gkeup/gkeup/internal/diagnostics"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

const (
	// initialInspectionDelay lets a fast rollout finish without a request for its pods.
	initialInspectionDelay = 500 * time.Millisecond
	// The interval between inspections is ten times the duration of the last one, within these limits.
	minPollInterval, maxPollInterval = time.Second, 10 * time.Second
)

// Options configures a wait.
type Options struct {
	// ReleaseObjects has every object applied so far, including those that the wait does not cover.
	ReleaseObjects []*kube.Live
	// CanAddNodes is false only if no autoscaler can add a node for a pending pod.
	CanAddNodes bool
	CloudInfo   diagnostics.CloudInfo
	// StabilizationPeriod is how long a new container with no conclusive probe must run without an exit.
	StabilizationPeriod time.Duration
	// WaitForTermination also waits until the pods of old revisions have stopped, as dependents and prune require.
	WaitForTermination bool
	// HasDependents means that objects with depends-on are written next, so a custom resource must first report a status.
	HasDependents bool
	// IsLastRunUnverified means that the release's last run did not succeed, so unchanged objects are checked like written ones.
	IsLastRunUnverified bool
	// AllowConcurrentChanges follows another client's changes instead of failing with ReasonConflict.
	AllowConcurrentChanges bool
	// RegisterSecret receives the values of a pod's Secrets before its log is read. If it is nil, such a log is withheld.
	RegisterSecret func(string)
	Progress       report.Progress
}

// waiter is the state of one wait.
type waiter struct {
	Options
	client *kube.Client
	// latest has the wait's copy of every object, in the caller's order.
	latest []*kube.Live
	// tracked has the objects that are watched, and byID indexes them. pending has those that still block the wait.
	tracked       []*trackedObject
	byID, pending map[kube.ID]*trackedObject
	// unwatchedPeers has the peers that the wait does not cover.
	peers, unwatchedPeers []*trackedObject
	// hasWrites is true if the run has written an object. arePeersStarting is from the last inspection.
	hasWrites, arePeersStarting bool
	// lastInspectedAt is the start of the last inspection, and peersPendingAt of the last in which a starting peer had no running pod.
	lastInspectedAt, peersPendingAt time.Time
}

// WaitForObjects blocks until all objects are ready, one has a terminal failure or a conflict, or client.Timeout passes. Each object
// is the state that gkeup applied. latest has their last accepted states in the same order, also on error. It does not modify
// its arguments. It makes no request if all objects are ready and unchanged, unless an option requires one.
func WaitForObjects(ctx context.Context, client *kube.Client, objects []*kube.Live, options Options) (latest []*kube.Live, err error) {
	w, err := newWaiter(ctx, client, objects, options)
	if err != nil || len(w.pending) == 0 {
		return w.latest, err
	}
	return w.latest, w.waitForPending(ctx)
}

// newWaiter returns a waiter also with an error.
func newWaiter(ctx context.Context, client *kube.Client, objects []*kube.Live, options Options) (*waiter, error) {
	w := &waiter{Options: options, client: client, byID: map[kube.ID]*trackedObject{}, pending: map[kube.ID]*trackedObject{}}
	all, err := newTrackedObjects(ctx, client, objects, options)
	for _, t := range all {
		switch w.latest = append(w.latest, t.Live); {
		case t.status.State == InProgress, t.hasFailed(), t.isReady() && w.needsInspection(t):
			id := kube.GetID(t.Unstructured)
			w.tracked, w.byID[id], w.pending[id], t.WasAwaited = append(w.tracked, t), t, t, true
		case t.status.State == Unchecked && t.Written && t.isUnverified:
			w.logCompletion(t)
		}
	}
	if len(w.pending) > 0 {
		w.addPeers(all)
	}
	return w, err
}

func (w *waiter) waitForPending(ctx context.Context) error {
	if slices.ContainsFunc(w.tracked, (*trackedObject).hasFailed) {
		return w.diagnoseFailures(ctx, (*trackedObject).hasFailed)
	}
	defer w.Progress.SetPending(nil)
	var watched []*kube.Live
	for _, t := range w.tracked {
		watched = append(watched, t.Live)
	}
	events, stopWatching := w.client.WatchObjects(ctx, watched)
	defer stopWatching()
	var inspecting sync.WaitGroup
	defer inspecting.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return w.runEventLoop(ctx, events, &inspecting)
}

// runEventLoop handles watch events, and runs one inspection at a time in the group inspecting.
func (w *waiter) runEventLoop(ctx context.Context, events <-chan kube.WatchEvent, inspecting *sync.WaitGroup) error {
	inspections, nextPollAt := make(chan inspection, 1), time.Now().Add(initialInspectionDelay) // zero during an inspection
	progressTicker, deadline, isExtended := time.Tick(time.Second), time.After(w.client.Timeout), false
	for len(w.pending) > 0 {
		select {
		case event := <-events:
			if err := w.handleWatchEvent(ctx, event); err != nil {
				return err
			}
		case <-w.newInspectionTimer(nextPollAt):
			nextPollAt = time.Time{}
			inspect := w.prepareInspection(ctx)
			inspecting.Go(func() { inspections <- inspect() })
		case result := <-inspections:
			nextPollAt = time.Now().Add(min(max(10*time.Since(result.startedAt), minPollInterval), maxPollInterval))
			if w.handleInspection(result); slices.ContainsFunc(w.listPending(), w.isTerminalFailure) {
				return w.collectFailures(ctx, w.isTerminalFailure)
			}
		case <-progressTicker:
			w.reportPending()
		case <-deadline:
			if isExtended || w.getConfirmationTime().IsZero() {
				return w.diagnoseFailures(ctx, func(*trackedObject) bool { return true })
			}
			deadline, isExtended = time.After(w.StabilizationPeriod), true // every object became ready within the timeout
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// newInspectionTimer fires at nextPollAt, or earlier if an inspection can end the wait. It is nil if nextPollAt is zero.
func (w *waiter) newInspectionTimer(nextPollAt time.Time) <-chan time.Time {
	if nextPollAt.IsZero() {
		return nil
	}
	if confirmationTime := w.getConfirmationTime(); confirmationTime.After(w.lastInspectedAt) && confirmationTime.Before(nextPollAt) {
		nextPollAt = confirmationTime
	}
	return time.After(time.Until(nextPollAt))
}

// handleWatchEvent stores the new state of an object. It returns an error if that state ends the wait.
func (w *waiter) handleWatchEvent(ctx context.Context, event kube.WatchEvent) error {
	if event.Err != nil {
		return event.Live.WrapRequestError("cannot be watched", event.Err)
	}
	id := kube.GetID(event.Live.Unstructured)
	t, current := w.byID[id], event.Object
	if event.Deleted {
		current = nil
	}
	// ttlSecondsAfterFinished can delete a Job in the same event that reports its result.
	if !hasRunToCompletion(t.Unstructured) && (event.Object == nil || !hasRunToCompletion(event.Object)) {
		if w.AllowConcurrentChanges && event.Deleted {
			delete(w.pending, id)
			return nil
		}
		if err := checkConflict(t.Live, current, w.ReleaseObjects); err != nil && !w.AllowConcurrentChanges {
			return err
		}
	}
	if w.pending[id] == nil && !t.hasUnprobedContainer() || event.Object == nil {
		return nil // VerifyObjects evaluates a later change of its status
	}
	t.Unstructured, t.ObservedResourceVersion = event.Object, event.Object.GetResourceVersion()
	switch t.updateStatus(); {
	case t.hasFailed():
		w.pending[id] = t
		return w.diagnoseFailures(ctx, (*trackedObject).hasFailed)
	case t.status.State == InProgress:
		w.pending[id] = t // again, if it crashed after it was ready
	case !t.isReady() || !w.needsInspection(t):
		w.markComplete(t)
	}
	return nil
}

func (w *waiter) markComplete(t *trackedObject) {
	if id := kube.GetID(t.Unstructured); w.pending[id] != nil {
		delete(w.pending, id)
		w.logCompletion(t)
	}
}

func (w *waiter) logCompletion(t *trackedObject) {
	if t.status.State == Unchecked {
		w.Progress.LogInfof(t.GetRef(), report.NotCheckedPrefix+"%s", t.status.Message)
	} else if t.wasInProgress || t.isUnverified {
		w.Progress.LogInfof(t.GetRef(), "ready")
	}
}

func (w *waiter) listPending() []*trackedObject {
	return slices.DeleteFunc(slices.Clone(w.tracked), func(t *trackedObject) bool { return w.pending[kube.GetID(t.Unstructured)] == nil })
}

func (w *waiter) reportPending() {
	var pending []report.Pending
	for _, t := range w.listPending() {
		pending = append(pending, report.Pending{Ref: t.GetRef(), Message: t.formatMessage()})
	}
	w.Progress.SetPending(pending)
}
