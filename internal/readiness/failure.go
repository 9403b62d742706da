package readiness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gkeup/gkeup/internal/diagnostics"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// isTerminalFailure reports whether the diagnosis of t is unrecoverable and has lasted at least TerminalAfter.
func (w *waiter) isTerminalFailure(t *trackedObject) bool {
	return time.Since(t.terminalSince) >= t.diagnosis.TerminalAfter && w.isUnrecoverable(t)
}

// isUnrecoverable reports whether t has an error that no object of the release can still resolve.
func (w *waiter) isUnrecoverable(t *trackedObject) bool {
	switch diagnosis := t.diagnosis; {
	case t.isReady() && !t.isContradicted || diagnosis.TerminalAfter == 0:
		return false
	case diagnosis.ExitCount > 0:
		return diagnosis.ExitCount > t.ignoredExitCount
	case diagnosis.Prerequisite == diagnostics.ReferencedObject && w.canCreateReferencedObject():
		return false
	case diagnosis.Prerequisite == diagnostics.ParentGateway && w.hasWrites && !t.Written:
		// No generation shows whether the condition predates the write of a Service or Gateway.
		return time.Since(t.terminalSince) >= peerStartupGracePeriod
	}
	return t.diagnosis.Prerequisite == diagnostics.NoPrerequisite || !w.arePeersStarting
}

// diagnoseFailures runs a final inspection, and then calls collectFailures.
func (w *waiter) diagnoseFailures(ctx context.Context, shouldReport func(*trackedObject) bool) error {
	w.handleInspection(w.prepareInspection(ctx)())
	return w.collectFailures(ctx, shouldReport)
}

// collectFailures returns a failure for each pending object that shouldReport selects. If one
// has a terminal failure, it adds all that are unrecoverable, since they would fail the next run.
func (w *waiter) collectFailures(ctx context.Context, shouldReport func(*trackedObject) bool) error {
	var failures []error
	builder, hasTerminalFailure := newFailureBuilder(w.client, w.Options), slices.ContainsFunc(w.listPending(), w.isTerminalFailure)
	for _, t := range w.listPending() {
		switch {
		case t.hasFailed():
			failures = append(failures, builder.buildFailure(ctx, t, t.status.Reason, t.formatMessage()))
		case hasTerminalFailure && w.isUnrecoverable(t):
			failures = append(failures, builder.buildFailure(ctx, t, t.diagnosis.Reason, t.diagnosis.Message))
		case shouldReport(t):
			failures = append(failures, builder.buildFailure(ctx, t, report.TimedOut, fmt.Sprintf("not ready after %s: %s", w.client.Timeout, t.formatMessage())))
		}
	}
	return errors.Join(failures...)
}

// failureBuilder reads a log only for the first of equal failures, because the report groups them.
type failureBuilder struct {
	client  *kube.Client
	options Options
	hasLogs map[string]bool
}

func newFailureBuilder(client *kube.Client, options Options) failureBuilder {
	return failureBuilder{client, options, map[string]bool{}}
}

func (b failureBuilder) buildFailure(ctx context.Context, t *trackedObject, reason, message string) *report.Failure {
	failure := t.NewFailure(reason, "%s", message)
	if key := failure.Kind + failure.Message; !b.hasLogs[key] {
		b.hasLogs[key], failure.Logs = true, t.diagnosis.FetchLogs(ctx, b.client, b.options.RegisterSecret)
	}
	failure.Events, failure.Hint = t.diagnosis.Events, cmp.Or(b.options.CloudInfo.FormatHint(t.diagnosis, failure.Logs), t.FormatKubectlCommand("describe"))
	if t.isReady() && t.terminatingPodCount > 0 {
		failure.Hint = "raise timeout above the pods' terminationGracePeriodSeconds"
	}
	return failure
}
