package gke

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/cenkalti/backoff/v7"

	"github.com/gkeup/gkeup/internal/gke/httpretry"
	"github.com/gkeup/gkeup/internal/gke/spec"
	"github.com/gkeup/gkeup/internal/report"
)

const (
	// maxConcurrentCallCount is below GKE's quota of 5 concurrent operations on a cluster.
	maxConcurrentCallCount = 4
	// maxRetryCount limits consecutive transient write errors. Operation conflicts do not count.
	maxRetryCount = 12
)

// reconciler sends calls to one cluster until its plan is empty. It never resends a write:
// after each write, successful or not, it reads the cluster and plans again. That handles lost
// responses, stale fingerprints, concurrent runs and server-side effects in the same way.
type reconciler struct {
	*Client
	name Name
	// planCalls returns the remaining calls. live is nil if the cluster does not exist.
	planCalls func(live *Cluster) (spec.Plan, error)
	// unconfirmedCalls were sent, but no response arrived.
	completedCalls, unconfirmedCalls []spec.Call
	retryCount                       int
	// lastRejection is the message of the last retried error.
	lastRejection string
	retryDelays   *backoff.ExponentialBackOff
}

// reconcileCluster starts from the snapshot live, and returns the cluster as read after the last write.
func (r *reconciler) reconcileCluster(ctx context.Context, live *Cluster) (*Cluster, error) {
	r.retryDelays = httpretry.NewBackoff()
	defer func() { r.progress.RecordAppliedChanges(spec.MergeChanges(r.completedCalls)...) }()
	for isFirstPass := true; ; isFirstPass = false {
		calls, err := r.planNextCalls(live)
		if len(calls) == 0 {
			return live, err
		}
		// A running operation would reject the calls, and can be a killed run's attempt at the same change.
		shouldWait := isFirstPass && live != nil && live.hasRunningOperation()
		if !shouldWait {
			shouldWait, err = r.executeCalls(ctx, calls)
		}
		if err == nil && shouldWait {
			err = r.waitForRunningOperations(ctx, r.name, r.newBlockingFilter(calls))
		}
		if err == nil {
			live, err = r.WaitForStableCluster(ctx, r.name)
		}
		if err != nil {
			return nil, err
		}
	}
}

// newBlockingFilter selects the operations that cannot run concurrently with calls.
// Operations on different pools can, unless GKE's last rejection names the operation.
func (r *reconciler) newBlockingFilter(calls []spec.Call) operationFilter {
	return func(operationName, pool string) bool {
		return pool == "" || strings.Contains(r.lastRejection, operationName) || slices.ContainsFunc(calls, func(call spec.Call) bool {
			return !strings.HasPrefix(string(call.Method), "nodePools.") || call.Change.Name == pool
		})
	}
}

// planNextCalls returns the calls to send now. It returns an error if one of them has already completed.
func (r *reconciler) planNextCalls(live *Cluster) ([]spec.Call, error) {
	plan, err := r.planCalls(live)
	if err != nil {
		return nil, err
	}
	for _, call := range r.unconfirmedCalls {
		if !slices.ContainsFunc(plan.Calls, call.HasSameChange) {
			r.completedCalls = append(r.completedCalls, call)
		}
	}
	r.unconfirmedCalls = nil
	calls := plan.GetNextCalls()
	for _, call := range calls {
		if index := slices.IndexFunc(r.completedCalls, call.HasSameChange); index >= 0 {
			r.completedCalls = slices.Delete(r.completedCalls, index, index+1)
			return nil, &report.Failure{
				Ref: call.Change.Ref, Source: call.Change.Source, Reason: report.Errored,
				Message: "GKE accepted the request to " + describeCall(call) + ", but it did not take effect",
				Hint:    "GKE may ignore this field on this type of cluster, or another field or a concurrent run may revert it",
			}
		}
	}
	return calls[:min(len(calls), maxConcurrentCallCount)], nil
}

// describeCall returns the purpose of call as a verb phrase.
func describeCall(call spec.Call) string {
	switch {
	case call.Change.Fields != nil:
		return "change " + spec.FormatFields(call.Change.Fields...)
	case call.Change.Action == "":
		return "set gkeup's resource labels"
	}
	return string(call.Change.Action) + " " + call.Change.String()
}

// executeCalls sends calls concurrently and waits for all their operations, even if one fails.
// shouldRetry is true if a request was rejected.
func (r *reconciler) executeCalls(ctx context.Context, calls []spec.Call) (shouldRetry bool, err error) {
	requestErrs, errs := make([]error, len(calls)), make([]error, len(calls))
	var group sync.WaitGroup
	for index, call := range calls {
		group.Go(func() { requestErrs[index], errs[index] = r.executeCall(ctx, call) })
	}
	group.Wait()
	for index, call := range calls {
		switch {
		case requestErrs[index] != nil:
			shouldRetry, errs[index] = true, r.waitBeforeRetry(ctx, call, requestErrs[index])
		case errs[index] == nil:
			r.completedCalls, r.retryCount = append(r.completedCalls, call), 0
			r.retryDelays.Reset()
		}
		if failure, isFailure := errors.AsType[*report.Failure](errs[index]); isFailure && failure.Ref == call.Change.Ref {
			failure.Source = call.Change.Source
		}
	}
	return shouldRetry, errors.Join(errs...)
}

// executeCall returns requestErr if the operation did not start, and operationErr if it did not succeed.
func (r *reconciler) executeCall(ctx context.Context, call spec.Call) (requestErr, operationErr error) {
	operation, err := r.startOperation(ctx, r.name, call)
	if err != nil {
		return err, nil
	}
	r.progress.LogInfof(call.Change.Ref, "started an operation to %s (%s)", describeCall(call), operation.Name)
	if operation, err = r.waitForOperation(ctx, r.name, call.Change.Ref, operation); err != nil {
		return nil, err
	}
	return nil, getOperationError(call.Change.Ref, operation)
}

// waitBeforeRetry sleeps for the backoff delay if requestErr is retryable, and otherwise returns it as a Failure.
func (r *reconciler) waitBeforeRetry(ctx context.Context, call spec.Call, requestErr error) error {
	response := getErrorResponse(requestErr)
	isAlreadyDeleted := response.Code == http.StatusNotFound && call.Change.Action == report.Delete
	switch {
	case isOperationConflict(requestErr):
	case r.retryCount < maxRetryCount && (isTransientError(requestErr) || isStaleReadError(requestErr) || isAlreadyDeleted):
		r.retryCount++
	default:
		return wrapRequestError(call.Change.Ref, describeCall(call), requestErr)
	}
	if isWriteOutcomeUnknown(requestErr) {
		r.unconfirmedCalls = append(r.unconfirmedCalls, call)
	}
	r.lastRejection = cmp.Or(strings.TrimSpace(response.Message), requestErr.Error())
	r.progress.LogInfof(call.Change.Ref, "retrying: %s", r.lastRejection)
	return sleepUntilTimeout(ctx, call.Change.Ref, max(r.retryDelays.NextBackOff(), httpretry.ParseRetryAfter(response.Header)), r.lastRejection)
}
