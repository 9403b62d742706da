package client

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"

	"google.golang.org/api/googleapi"

	"github.com/gkeup/gkeup/internal/google/auth"
	"github.com/gkeup/gkeup/internal/google/httpretry"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// GetErrorResponse returns the HTTP error response in err, or the zero value if there is none.
func GetErrorResponse(err error) googleapi.Error {
	response, _ := errors.AsType[*googleapi.Error](err)
	return *cmp.Or(response, &googleapi.Error{})
}

// GetStatusCode returns the HTTP status code in err, or 0.
func GetStatusCode(err error) int { return GetErrorResponse(err).Code }

// IsNotFound reports whether err is a 404 response.
func IsNotFound(err error) bool { return GetStatusCode(err) == http.StatusNotFound }

// IsTransientError reports whether err is a network error or has a retryable status code.
func IsTransientError(err error) bool {
	return errors.As(err, &httpretry.NetworkError{}) || httpretry.IsTransientStatus(GetStatusCode(err))
}

// errorHints map a regular expression for an error's text to a remediation, in which $1 is the first submatch. The first match applies.
var errorHints = []struct{ pattern, hint string }{
	{`(?i)stockout|enough resources`, "the zone has no capacity for this machine type: use another zone or machine type, or retry later"},
	{`GCE_QUOTA_EXCEEDED|Insufficient \w+ quota|Quota '\w+' exceeded`, "request a quota increase, or use fewer or smaller nodes"},
	{`IP_SPACE_EXHAUSTED`, "the IP range is too small for these nodes: use a larger range, or lower maxPodsPerNode"},
	{`BILLING_DISABLED|(?i:billing to be enabled)`, "enable billing: gcloud billing projects link PROJECT --billing-account ACCOUNT"},
	{`\b(\w+\.googleapis\.com)/overview`, "enable the API: gcloud services enable $1 --project PROJECT"},
	{`SERVICE_DISABLED|has not been used in project`, "enable the API that the message names: gcloud services enable API --project PROJECT"},
	{`compute\.subnetworks\.use`, "in the Shared VPC host project, grant roles/compute.networkUser on the subnet " +
		"to service-NUMBER@container-engine-robot.iam.gserviceaccount.com " +
		"and NUMBER@cloudservices.gserviceaccount.com, where NUMBER is that of the cluster's project"},
	{`container\.hostServiceAgent\.use`, "in the Shared VPC host project, grant roles/container.hostServiceAgentUser " +
		"to service-NUMBER@container-engine-robot.iam.gserviceaccount.com, " +
		"where NUMBER is that of the cluster's project"},
	{`(?i)secondary range "([^"]+)" (not found|does not exist)`,
		"run: gcloud compute networks subnets update SUBNET --region REGION --add-secondary-ranges $1=CIDR"},
	{`has no network named "([^"]+)"`, "set spec.network to an existing network, or run: gcloud compute networks create $1"},
	{`Subnetwork "[^"]+" does not exist`, "run: gcloud compute networks subnets create SUBNET --network NETWORK --region REGION --range CIDR"},
	{`Service account "([^"@]+)[^"]*" does not exist`, "run: gcloud iam service-accounts create $1"},
	{`NODE_SERVICE_ACCOUNT_MISSING_PERMISSIONS|nodes out of \d+ have registered`, "check that the node service account has its role: " +
		"gcloud projects add-iam-policy-binding PROJECT --member serviceAccount:ACCOUNT --role roles/container.defaultNodeServiceAccount"},
	{`iam\.serviceAccountUser|actAs`, "the caller needs roles/iam.serviceAccountUser on the node service account"},
	{`locations/.*may not exist|Location ".*" does not exist`, "check the spelling of the location"},
	{`container\.clusters\.(get|list)\b`, "the caller needs roles/container.clusterViewer to read clusters, and roles/container.clusterAdmin to change them"},
	{`container\.(clusters|operations)\.`, "the caller needs roles/container.clusterAdmin on the project" + auth.IAMPropagationNote},
	{`UNAUTHENTICATED`, "the access token is invalid or expired; a token in CLOUDSDK_AUTH_ACCESS_TOKEN cannot be refreshed"},
}

// FindHint returns the remediation for errorText, or "".
func FindHint(errorText string) string {
	for _, entry := range errorHints {
		pattern := regexp.MustCompile(entry.pattern)
		if match := pattern.FindStringSubmatchIndex(errorText); match != nil {
			return string(pattern.ExpandString(nil, entry.hint, errorText, match))
		}
	}
	return ""
}

// WrapRequestError converts err to a Failure of ref. action is a verb phrase such as "read the cluster".
func WrapRequestError(ref report.Ref, action string, err error) error {
	response := GetErrorResponse(err)
	failure := &report.Failure{Ref: ref, Reason: report.Errored, Message: "cannot " + action + ": "}
	switch inner, isFailure := errors.AsType[*report.Failure](err); {
	case isFailure:
		return inner
	case errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, context.DeadlineExceeded) && !IsTransientError(err):
		return NewTimeoutError(ref, "timed out trying to "+action)
	case response.Code == 0:
		failure.Message += err.Error()
	default:
		failure.Message += cmp.Or(response.Message, http.StatusText(response.Code))
		failure.Hint = FindHint(response.Message + response.Body)
		if !IsTransientError(err) {
			failure.Reason = report.Rejected
		}
	}
	return failure
}

// NewTimeoutError returns a Failure of ref whose hint names cluster_timeout.
func NewTimeoutError(ref report.Ref, message string) error {
	return &report.Failure{
		Ref: ref, Reason: report.TimedOut, Message: message,
		Hint: "Google continues a running operation: run again to resume waiting, or increase cluster_timeout",
	}
}

// SleepUntilTimeout sleeps for delay. If the deadline of ctx passes first, it returns a timeout error that contains reason.
func SleepUntilTimeout(ctx context.Context, ref report.Ref, delay time.Duration, reason string) error {
	err := task.SleepContext(ctx, delay)
	if errors.Is(err, context.DeadlineExceeded) {
		return NewTimeoutError(ref, "timed out waiting: "+reason)
	}
	return err
}

// IsServiceDisabled reports whether a request was rejected because its API is not enabled.
func IsServiceDisabled(err error) bool {
	response := GetErrorResponse(err)
	hasReason := strings.Contains(response.Body, "SERVICE_DISABLED") || strings.Contains(response.Body, "accessNotConfigured")
	return response.Code == http.StatusForbidden && hasReason
}
