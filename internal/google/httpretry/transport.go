// Package httpretry is an HTTP transport with per-attempt timeouts and retries, for Google's APIs.
package httpretry

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/gkeup/gkeup/internal/task"
)

const (
	maxAttemptCount = 8
	// maxResponseBytes is far above the size of a project's cluster list.
	maxResponseBytes = 256 << 20
)

var (
	errAttemptTimeout  = errors.New("timed out waiting for the response")
	errTransientStatus = errors.New("transient HTTP status")
)

// Transport buffers each response, and sends an idempotent request up to maxAttemptCount times
// while it fails with a NetworkError or a transient status.
type Transport struct {
	// Timeout bounds the first attempt. Each attempt that times out doubles it, up to 4*Timeout.
	Timeout time.Duration
	// RetryWrites marks every method as idempotent. Otherwise a method other than GET gets one attempt of 3*Timeout.
	RetryWrites bool
}

// NetworkError means that no complete response arrived, so the outcome of the request is unknown.
type NetworkError struct{ error }

// Unwrap returns the cause.
func (e NetworkError) Unwrap() error { return e.error }

// IsTransientStatus reports whether statusCode is 408, 429, or a 5xx other than 501.
func IsTransientStatus(statusCode int) bool {
	return statusCode == http.StatusTooManyRequests || statusCode == http.StatusRequestTimeout ||
		statusCode >= http.StatusInternalServerError && statusCode != http.StatusNotImplemented
}

// NewBackoff returns retry delays that grow from 200 ms to 5 s.
func NewBackoff() *backoff.ExponentialBackOff {
	return task.NewBackoff(200*time.Millisecond, 5*time.Second)
}

// ParseRetryAfter returns the Retry-After delay of header, at most 60 s, or 0 if it is not a number of seconds.
func ParseRetryAfter(header http.Header) time.Duration {
	seconds, _ := strconv.Atoi(header.Get("Retry-After"))
	return time.Duration(min(seconds, 60)) * time.Second
}

// RoundTrip implements http.RoundTripper.
func (t Transport) RoundTrip(request *http.Request) (response *http.Response, err error) {
	if request.Method != http.MethodGet && !t.RetryWrites {
		return sendOnce(request, 3*t.Timeout)
	}
	timeout, attemptCount := t.Timeout, 0
	err = task.RetryWithBackoff(request.Context(), NewBackoff(), func() error {
		attemptCount++
		attempt, err := CloneRequest(request)
		if err == nil {
			response, err = sendOnce(attempt, timeout) //nolint:bodyclose // The body is an in-memory buffer.
		}
		if err == nil && IsTransientStatus(response.StatusCode) && attemptCount < maxAttemptCount {
			return errTransientStatus
		}
		return err
	}, func(err error) (bool, time.Duration) {
		if errors.Is(err, errTransientStatus) {
			return true, ParseRetryAfter(response.Header)
		}
		if errors.Is(err, errAttemptTimeout) {
			timeout = min(2*timeout, 4*t.Timeout)
		}
		return errors.As(err, &NetworkError{}) && attemptCount < maxAttemptCount, 0
	})
	if err != nil {
		return nil, cmp.Or(context.Cause(request.Context()), err)
	}
	return response, nil
}

// CloneRequest returns a copy of request whose body is rewound.
func CloneRequest(request *http.Request) (clone *http.Request, err error) {
	clone = request.Clone(request.Context())
	if request.GetBody != nil {
		clone.Body, err = request.GetBody()
	}
	return clone, err
}

// sendOnce sends request and reads the complete response within timeout.
func sendOnce(request *http.Request, timeout time.Duration) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(request.Context(), timeout)
	defer cancel()
	response, err := http.DefaultTransport.RoundTrip(request.WithContext(ctx))
	var body []byte
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(response.Body, maxResponseBytes))
		response.Body.Close()
	}
	switch {
	case err == nil:
		response.Body = io.NopCloser(bytes.NewReader(body))
		return response, nil
	case request.Context().Err() != nil, errors.As(err, new(*tls.CertificateVerificationError)):
		return nil, err
	case ctx.Err() != nil:
		err = errAttemptTimeout
	}
	return nil, NetworkError{err}
}
