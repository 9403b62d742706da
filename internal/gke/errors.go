package gke

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	container "google.golang.org/api/container/v1beta1"

	"github.com/gkeup/gkeup/internal/gke/spec"
	"github.com/gkeup/gkeup/internal/google/client"
	"github.com/gkeup/gkeup/internal/report"
)

// operationConflictPattern matches errors that share their status code with others and often lack a reason.
var operationConflictPattern = regexp.MustCompile(`CLUSTER_ALREADY_HAS_OPERATION|incompatible operation|(?i:wait and try again)|is currently (being|creating|upgrading|operating|deleting)|Too many operations`)

// isOperationConflict reports whether a write was rejected because another operation is running.
func isOperationConflict(err error) bool {
	return operationConflictPattern.MatchString(client.GetErrorResponse(err).Body)
}

// disabledAPIError wraps the failure of a read in a project where GKE's API is disabled.
type disabledAPIError struct{ error }

func (e disabledAPIError) Unwrap() error { return e.error }

// IsAPIDisabled reports whether the cluster could not be read because GKE's API is disabled.
func IsAPIDisabled(err error) bool { return errors.As(err, &disabledAPIError{}) }

// getOperationError returns the error of a DONE operation, or nil. DONE includes failed and cancelled operations.
func getOperationError(ref report.Ref, operation *container.Operation) error {
	if operation.Error == nil && operation.StatusMessage == "" {
		return nil
	}
	cause := cmp.Or(getOrZero(operation.Error).Message, operation.StatusMessage, "GKE returned no error message")
	failure := &report.Failure{Ref: ref, Reason: report.Errored, Message: operation.OperationType + " failed: " + cause}
	for _, condition := range slices.Concat(operation.ClusterConditions, operation.NodepoolConditions) {
		if event := strings.TrimSpace(cmp.Or(condition.Code, condition.CanonicalCode) + " " + condition.Message); !slices.Contains(failure.Events, event) {
			failure.Events = append(failure.Events, event)
		}
	}
	failure.Hint = client.FindHint(cause + strings.Join(failure.Events, " "))
	return failure
}

// newFailedClusterError describes a cluster whose status is ERROR.
func newFailedClusterError(cluster *Cluster) error {
	status := spec.FormatStatus(cluster.raw)
	hint := "if the cluster has no data that you need, destroy it with " + cluster.Name.GetRef().String() + " in allow_delete, and apply again"
	return &report.Failure{Ref: cluster.Name.GetRef(), Reason: report.Errored, Message: status, Hint: strings.TrimPrefix(client.FindHint(status)+"; "+hint, "; ")}
}
