// Package reconcile has the loop that applies a plan to one Google Cloud resource, whether a cluster or any other kind.
package reconcile

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cenkalti/backoff/v7"

	"github.com/gkeup/gkeup/internal/google/client"
	"github.com/gkeup/gkeup/internal/google/httpretry"
	"github.com/gkeup/gkeup/internal/report"
)

// maxRetryCount limits consecutive transient write errors. The errors that Loop.IsBlocked selects do not count.
const maxRetryCount = 12

// Call is one write request.
type Call[C any] interface {
	// GetChange returns the effect of the call.
	GetChange() report.Change
	// HasSameChange reports whether other has the same effect.
	HasSameChange(other C) bool
	// Describe returns the purpose of the call as a verb phrase.
	Describe() string
}

// Loop sends calls until the plan is empty. It never resends a write: after each write, successful or not, it reads the State
// and plans again. That handles lost responses, stale fingerprints, concurrent runs and server-side effects in the same way.
type Loop[State any, C Call[C]] struct {
	Progress report.Progress
	Read     func() (State, error)
	// Plan returns all remaining calls, and those of them that can be sent now, concurrently.
	Plan func(State) (remaining, next []C, err error)
	// Execute returns requestErr if the call can be retried depending on that error, and operationErr if it has failed.
	Execute func(C) (requestErr, operationErr error)
	// IsBlocked selects the errors that another operation causes. They are retried until the context ends.
	IsBlocked func(error) bool
	// WaitForBlockers, if set, is called after a rejection with its message, and before the first write if IsBusy is true.
	WaitForBlockers func(calls []C, rejection string) error
	IsBusy          bool
	// MaxStaleReadCount is the number of reads that may not reflect a completed call yet.
	MaxStaleReadCount int
	// NewIneffectiveError returns the failure for a completed call that is still planned.
	NewIneffectiveError func(C) error

	// CompletedCalls is the result. unconfirmedCalls were sent, but no response arrived.
	CompletedCalls, unconfirmedCalls []C
	retryCount, staleReadCount       int
	lastRejection                    string
	retryDelays                      *backoff.ExponentialBackOff
}

// Run starts from the snapshot live, and returns the state as read after the last write.
func (l *Loop[State, C]) Run(ctx context.Context, live State) (State, error) {
	l.retryDelays = httpretry.NewBackoff()
	for {
		calls, err := l.planNextCalls(live)
		if len(calls) == 0 {
			return live, err
		}
		if err := l.runPass(ctx, calls); err != nil {
			return live, err
		}
		if live, err = l.Read(); err != nil {
			return live, err
		}
	}
}

// planNextCalls returns the calls to send now, and adds the unconfirmed calls that took effect to CompletedCalls.
func (l *Loop[State, C]) planNextCalls(live State) ([]C, error) {
	remaining, next, err := l.Plan(live)
	if err != nil {
		return nil, err
	}
	for _, call := range l.unconfirmedCalls {
		if !slices.ContainsFunc(remaining, call.HasSameChange) {
			l.CompletedCalls = append(l.CompletedCalls, call)
		}
	}
	l.unconfirmedCalls = nil
	return next, nil
}

// runPass executes calls, unless one of them has already completed or a running operation would reject them.
func (l *Loop[State, C]) runPass(ctx context.Context, calls []C) (err error) {
	for _, call := range calls {
		switch index := slices.IndexFunc(l.CompletedCalls, call.HasSameChange); {
		case index < 0:
		case l.staleReadCount < l.MaxStaleReadCount:
			l.staleReadCount++
			return client.SleepUntilTimeout(ctx, call.GetChange().Ref, l.retryDelays.NextBackOff(), "the change is not visible yet")
		default:
			l.CompletedCalls = slices.Delete(l.CompletedCalls, index, index+1)
			return l.NewIneffectiveError(call)
		}
	}
	shouldWait := l.IsBusy // The running operation can be a killed run's attempt at the same change.
	if !shouldWait {
		shouldWait, err = l.executeCalls(ctx, calls)
	}
	l.IsBusy = false
	if err != nil || !shouldWait || l.WaitForBlockers == nil {
		return err
	}
	return l.WaitForBlockers(calls, l.lastRejection)
}

// executeCalls sends calls concurrently and waits for all their operations, even if one fails.
// shouldRetry is true if a request was rejected.
func (l *Loop[State, C]) executeCalls(ctx context.Context, calls []C) (shouldRetry bool, err error) {
	requestErrs, errs := make([]error, len(calls)), make([]error, len(calls))
	var group sync.WaitGroup
	for index, call := range calls {
		group.Go(func() { requestErrs[index], errs[index] = l.Execute(call) })
	}
	group.Wait()
	for index, call := range calls {
		switch {
		case requestErrs[index] != nil:
			shouldRetry, errs[index] = true, l.waitBeforeRetry(ctx, call, requestErrs[index])
		case errs[index] == nil:
			l.CompletedCalls, l.retryCount = append(l.CompletedCalls, call), 0
			l.retryDelays.Reset()
		}
		if failure, isFailure := errors.AsType[*report.Failure](errs[index]); isFailure && failure.Ref == call.GetChange().Ref {
			failure.Source = call.GetChange().Source
		}
	}
	return shouldRetry, errors.Join(errs...)
}

// staleVersionPattern matches errors that share their status code with others.
var staleVersionPattern = regexp.MustCompile(`(?i)fingerprint|resource.?version`)

// waitBeforeRetry sleeps for the backoff delay if requestErr is retryable, and otherwise returns it as a Failure.
func (l *Loop[State, C]) waitBeforeRetry(ctx context.Context, call C, requestErr error) error {
	response, change := client.GetErrorResponse(requestErr), call.GetChange()
	isAlreadyDeleted := response.Code == http.StatusNotFound && change.Action == report.Delete
	isStaleRead := response.Code == http.StatusConflict || response.Code == http.StatusPreconditionFailed || staleVersionPattern.MatchString(response.Message)
	switch isTransient := client.IsTransientError(requestErr); {
	case l.IsBlocked(requestErr):
	case l.retryCount < maxRetryCount && (isTransient || isStaleRead || isAlreadyDeleted):
		l.retryCount++
		if isTransient && response.Code != http.StatusTooManyRequests {
			l.unconfirmedCalls = append(l.unconfirmedCalls, call)
		}
	default:
		return client.WrapRequestError(change.Ref, call.Describe(), requestErr)
	}
	if rejection := cmp.Or(strings.TrimSpace(response.Message), requestErr.Error()); rejection != l.lastRejection {
		l.lastRejection = rejection
		l.Progress.LogInfof(change.Ref, "retrying: %s", rejection)
	}
	return client.SleepUntilTimeout(ctx, change.Ref, max(l.retryDelays.NextBackOff(), httpretry.ParseRetryAfter(response.Header)), l.lastRejection)
}
