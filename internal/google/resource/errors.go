package resource

import (
	"errors"
	"net/http"
	"regexp"

	"github.com/gkeup/gkeup/internal/google/auth"
	"github.com/gkeup/gkeup/internal/google/client"
	"github.com/gkeup/gkeup/internal/report"
)

// requestError is a Failure that retains the response that caused it.
type requestError struct {
	failure, cause error
}

func (e requestError) Error() string { return e.failure.Error() }

func (e requestError) Unwrap() error { return e.failure }

// getCause returns the response that caused err, or nil.
func getCause(err error) error {
	wrapped, _ := errors.AsType[requestError](err)
	return wrapped.cause
}

// getFirstFailure returns the first of the errors that err joins.
func getFirstFailure(err error) error {
	if joined, isJoined := err.(interface{ Unwrap() []error }); isJoined {
		return joined.Unwrap()[0]
	}
	return err
}

// wrapReadError converts err, which may be nil, to a failure at the document's line. role grants the permission for action.
func (d Document) wrapReadError(action, role string, err error) error {
	return wrapRequestError(report.Change{Ref: d.Ref(), Source: d.source}, action, role, err)
}

func wrapRequestError(change report.Change, action, role string, err error) error {
	if err == nil {
		return nil
	}
	wrapped := client.WrapRequestError(change.Ref, action, err)
	if failure, isFailure := errors.AsType[*report.Failure](wrapped); isFailure && failure.Ref == change.Ref {
		failure.Source = change.Source
		if isPermissionDenied(err) {
			failure.Hint = "the caller needs roles/" + role + auth.IAMPropagationNote
		}
	}
	return requestError{wrapped, err}
}

// These errors share their status codes with others, so only their reasons identify them.
var (
	blockedPattern = regexp.MustCompile(`(?i)resource_?NotReady|RESOURCE_NOT_READY|rate_?Limit_?Exceeded|CONCURRENT_OPERATIONS_QUOTA_EXCEEDED`)
	inUsePattern   = regexp.MustCompile(`resourceInUseByAnotherResource|RESOURCE_IN_USE_BY_ANOTHER_RESOURCE`)
	// otherForbiddenPattern matches the 403 responses that no role resolves.
	otherForbiddenPattern = regexp.MustCompile(`(?i)billing|quota`)
)

// isBlocked reports whether a write was rejected because of another operation or resource, or a rate limit.
func isBlocked(err error) bool {
	body := client.GetErrorResponse(err).Body
	return blockedPattern.MatchString(body) || inUsePattern.MatchString(body)
}

func isPermissionDenied(err error) bool {
	response := client.GetErrorResponse(err)
	return response.Code == http.StatusForbidden && !client.IsServiceDisabled(err) && !isBlocked(err) && !otherForbiddenPattern.MatchString(response.Message)
}
