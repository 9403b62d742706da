package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gkeup/gkeup/internal/report"
)

// IsTransientError reports whether err is a network error or a temporary server error, so that a retry can succeed.
func IsTransientError(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		_, isCertificateError := errors.AsType[*tls.CertificateVerificationError](err)
		_, isFailure := errors.AsType[*report.Failure](err)
		return !isCertificateError && !isFailure && !errors.Is(err, context.Canceled) && !HasErrorSubstring(err, "getting credentials")
	}
	code := status.Status().Code
	switch {
	case IsWebhookUnavailable(err), IsAdmissionDenied(err), IsSchemaError(err), apierrors.HasStatusCause(err, "DisruptionBudget"):
		return false
	case isContentionError(err), code == http.StatusUnauthorized, HasErrorSubstring(err, "status unknown for quota"): // the usage of a new quota is not computed yet
		return true
	}
	return code >= http.StatusInternalServerError
}

// isContentionError reports whether err is a 429, or a conflict on a ResourceQuota.
// GKE creates a ResourceQuota in every namespace of a small cluster.
func isContentionError(err error) bool {
	return apierrors.IsTooManyRequests(err) || apierrors.IsConflict(err) && HasErrorSubstring(err, "cannot be fulfilled on resourcequotas")
}

// The following errors have no status code of their own, so they are matched by message.

// IsWebhookUnavailable reports whether the server could not reach an admission or conversion webhook.
func IsWebhookUnavailable(err error) bool {
	return HasErrorSubstring(err, "failed calling webhook", "conversion webhook for")
}

// IsAdmissionDenied reports whether a webhook or an admission policy denied the request.
func IsAdmissionDenied(err error) bool {
	return HasErrorSubstring(err, "denied the request", "denied request")
}

// IsSchemaError reports whether the server rejected an object that does not match the schema of its kind.
func IsSchemaError(err error) bool {
	return HasErrorSubstring(err, "failed to create typed patch object", "strict decoding error", "cannot be handled as a", "failed to convert new object",
		"request to convert CR to an invalid group/version", "field not declared in schema")
}

// HasErrorSubstring reports whether err is not nil and its message contains one of substrings.
func HasErrorSubstring(err error, substrings ...string) bool {
	return err != nil && HasAnySubstring(err.Error(), substrings...)
}

// HasAnySubstring reports whether message contains one of substrings.
func HasAnySubstring(message string, substrings ...string) bool {
	return slices.ContainsFunc(substrings, func(substring string) bool { return strings.Contains(message, substring) })
}
