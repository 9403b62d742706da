package kube

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/gkeup/gkeup/internal/task"
)

const (
	maxAttempts = 10
	// maxUnauthorizedAttempts allows for a token that expired in transit.
	maxUnauthorizedAttempts = 5
	// contentionTimeout exceeds the window of a per-minute quota, such as Connect Gateway's.
	contentionTimeout = 90 * time.Second
	// outageWarningDelay is how long the control plane must be unreachable before a warning.
	outageWarningDelay = 10 * time.Second
	// initialRequestTimeout limits the first attempt of a request. It doubles after each timeout,
	// so that a dead connection is detected early and a slow response still completes.
	initialRequestTimeout = 8 * time.Second
	maxRequestTimeout     = 64 * time.Second
)

// requestSender sends requests, and retries those that fail with a transient error.
type requestSender struct {
	// outageTimeout limits the retries while the control plane is unreachable. It applies once hasConnected returns true.
	outageTimeout time.Duration
	hasConnected  func() bool
	warnings      *warningHandler
	// writeGuard, if not nil, is called before each attempt of a write that is not a dry run.
	writeGuard func(context.Context) error
}

// sendObject sends request with content as its body, and returns the object in the response.
func (s requestSender) sendObject(ctx context.Context, request *rest.Request, content map[string]any, o WriteOptions) (*unstructured.Unstructured, error) {
	return limitRequestMemory(ctx, content, func() (*unstructured.Unstructured, error) {
		body, err := encodeRequestBody(content)
		if err != nil {
			return nil, err
		}
		request.Param("fieldManager", FieldManager).Param("fieldValidation", cmp.Or(o.fieldValidation, metav1.FieldValidationStrict)).Body(body)
		if o.DryRun {
			return decodeResponse(s.sendRead(ctx, request.Param("dryRun", metav1.DryRunAll)))
		}
		return decodeResponse(s.sendWrite(ctx, request))
	})
}

// sendRead sends a read or a dry run.
func (s requestSender) sendRead(ctx context.Context, request *rest.Request) ([]byte, error) {
	s.writeGuard = nil
	return s.sendWrite(ctx, request)
}

// sendWrite is sendRead with a call of writeGuard before each attempt. request must be safe to repeat.
func (s requestSender) sendWrite(ctx context.Context, request *rest.Request) (body []byte, err error) {
	request.MaxRetries(0)
	requestTimeout, startedAt := initialRequestTimeout, time.Now()
	var guardErr error
	var failureCount, unauthorizedCount int
	err = task.RetryWithBackoff(ctx, task.NewBackoff(50*time.Millisecond, 3*time.Second), func() error {
		if s.writeGuard != nil {
			if guardErr = s.writeGuard(ctx); guardErr != nil {
				return guardErr
			}
		}
		attemptCtx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		result := request.Do(attemptCtx)
		if attemptCtx.Err() != nil {
			requestTimeout = min(2*requestTimeout, maxRequestTimeout)
		}
		body, _ = result.Raw() // Error returns the same error with the server's Status
		return result.Error()
	}, func(err error) (bool, time.Duration) {
		isTransient := guardErr == nil && IsTransientError(err)
		if isTransient && !s.isRetryExempt(err, time.Since(startedAt)) {
			failureCount++
		}
		if apierrors.IsUnauthorized(err) {
			unauthorizedCount++
		}
		retryAfterSeconds, _ := apierrors.SuggestsClientDelay(err)
		return isTransient && failureCount < maxAttempts && unauthorizedCount < maxUnauthorizedAttempts, time.Duration(retryAfterSeconds) * time.Second
	})
	return body, err
}

// isRetryExempt reports whether the retries of a transient error are limited by elapsed time instead of by maxAttempts.
func (s requestSender) isRetryExempt(err error, elapsed time.Duration) bool {
	if isContentionError(err) {
		return elapsed < contentionTimeout
	}
	// GKE can replace a zonal control plane at any time, often just after a create, and that takes minutes.
	var status apierrors.APIStatus
	isOutage := !errors.As(err, &status) && s.hasConnected() && elapsed < s.outageTimeout
	if isOutage && elapsed > outageWarningDelay {
		s.warnings.reportOnce("the control plane is unreachable; retrying for up to " + s.outageTimeout.String())
	}
	return isOutage
}
