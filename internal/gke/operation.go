package gke

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	container "google.golang.org/api/container/v1beta1"

	"github.com/gkeup/gkeup/internal/google/client"
	"github.com/gkeup/gkeup/internal/report"
)

// maxNotFoundCount limits consecutive 404 responses for an operation; a new one is not visible immediately.
const maxNotFoundCount = 3

// waitForOperation polls operation until its status is DONE, and returns its final state.
func (c *Client) waitForOperation(ctx context.Context, name Name, ref report.Ref, operation *container.Operation) (*container.Operation, error) {
	defer c.SetPendingMessage(ref, "")
	nextPollTime, notFoundCount := time.Now().Add(c.pollInterval/5), 0 // Some operations finish almost immediately.
	for operation.Status != "DONE" {
		c.SetPendingMessage(ref, formatProgress(operation))
		if err := client.SleepUntilTimeout(ctx, ref, time.Until(nextPollTime), formatProgress(operation)); err != nil {
			return nil, err
		}
		nextPollTime = time.Now().Add(c.pollInterval)
		latest, err := client.Get[*container.Operation](ctx, c.Client, client.Container, name.getLocationPath()+"/operations/"+operation.Name)
		switch {
		case err == nil:
			operation, notFoundCount = latest, 0
		case client.IsTransientError(err), ctx.Err() != nil: // The operation continues, so poll until the deadline.
		case client.IsNotFound(err) && notFoundCount < maxNotFoundCount:
			notFoundCount++
		default:
			return nil, client.WrapRequestError(ref, "poll "+operation.Name, err)
		}
	}
	return operation, nil
}

// formatProgress returns the type, metrics and detail of a running operation on one line.
func formatProgress(operation *container.Operation) string {
	metrics := map[string]int64{}
	for _, metric := range getOrZero(operation.Progress).Metrics {
		metrics[metric.Name] = metric.IntValue
	}
	var parts []string
	for _, counter := range []struct{ label, doneMetric, totalMetric string }{
		{"configured", "CLUSTER_CONFIGURING", "CLUSTER_CONFIGURING_TOTAL"},
		{"deployed", "CLUSTER_DEPLOYING", "CLUSTER_DEPLOYING_TOTAL"},
		{"health checks", "CLUSTER_HEALTHCHECKING", "CLUSTER_HEALTHCHECKING_TOTAL"},
		{"nodes done", "NODES_DONE", "NODES_TOTAL"},
	} {
		if total := metrics[counter.totalMetric]; total > 0 {
			parts = append(parts, fmt.Sprintf("%s %d/%d", counter.label, metrics[counter.doneMetric], total))
		}
	}
	if metrics["NODE_PDB_DELAY_SECONDS"] > 0 {
		parts = append(parts, "delayed by a PodDisruptionBudget")
	}
	if operation.Detail != "" {
		parts = append(parts, operation.Detail)
	}
	return operation.OperationType + ": " + cmp.Or(strings.Join(parts, ", "), strings.ToLower(operation.Status))
}

// operationFilter selects operations by their name and their node pool, which is "" for an operation on the whole cluster.
type operationFilter func(operationName, pool string) bool

func isClusterOperation(_, pool string) bool { return pool == "" }

// waitForRunningOperations logs and waits for the operations on the cluster that isRelevant selects. GKE, another run,
// or a request with a lost response started them. A failed one is only a warning: the caller reads the cluster again.
func (c *Client) waitForRunningOperations(ctx context.Context, name Name, isRelevant operationFilter) error {
	list, err := client.Get[container.ListOperationsResponse](ctx, c.Client, client.Container, name.getLocationPath()+"/operations")
	if client.GetStatusCode(err) == http.StatusForbidden { // clusterViewer lacks container.operations.list; the caller polls the status instead.
		return nil
	}
	if err != nil {
		return client.WrapRequestError(name.GetRef(), "list operations", err)
	}
	for _, operation := range list.Operations {
		// targetLink has the project number, and either zones/ or locations/. A node repair blocks no write.
		_, subresource, isOnCluster := strings.Cut(operation.TargetLink+"/", "/"+name.Location+"/clusters/"+name.Cluster+"/")
		pool, _, _ := strings.Cut(strings.TrimPrefix(subresource, "nodePools/"), "/")
		if !isOnCluster || operation.Status == "DONE" || operation.OperationType == "AUTO_REPAIR_NODES" || !isRelevant(operation.Name, pool) {
			continue
		}
		c.Progress.LogInfof(name.GetRef(), "waiting for %s (%s), which is already running", operation.OperationType, operation.Name)
		if operation, err = c.waitForOperation(ctx, name, name.GetRef(), operation); err != nil {
			return err
		}
		for _, failure := range report.ListFailures(getOperationError(name.GetRef(), operation)) {
			c.Progress.LogWarningf(report.Source{}, name.GetRef(), "%s", failure.Message)
		}
	}
	return nil
}
