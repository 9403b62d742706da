package gke

import (
	"context"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/gke/spec"
	"github.com/gkeup/gkeup/internal/google/reconcile"
	"github.com/gkeup/gkeup/internal/report"
)

// maxConcurrentCallCount is below GKE's quota of 5 concurrent operations on a cluster.
const maxConcurrentCallCount = 4

// callPlanner returns the remaining calls after completedCalls. live is nil if the cluster does not exist.
type callPlanner func(live *Cluster, completedCalls []spec.Call) (spec.Plan, error)

// reconcileCluster sends calls, starting from the snapshot live, until the plan is empty. It returns the cluster as read after the last write.
func (c *Client) reconcileCluster(ctx context.Context, name Name, live *Cluster, planCalls callPlanner) (*Cluster, error) {
	loop := reconcile.Loop[*Cluster, spec.Call]{
		Progress:  c.Progress,
		Read:      func() (*Cluster, error) { return c.WaitForStableCluster(ctx, name) },
		Execute:   func(call spec.Call) (error, error) { return c.executeCall(ctx, name, call) },
		IsBlocked: isOperationConflict,
		IsBusy:    live != nil && live.hasRunningOperation(),
		WaitForBlockers: func(calls []spec.Call, rejection string) error {
			return c.waitForRunningOperations(ctx, name, newBlockingFilter(calls, rejection))
		},
		NewIneffectiveError: newIneffectiveError,
	}
	loop.Plan = func(live *Cluster) (remaining, next []spec.Call, err error) {
		plan, err := planCalls(live, loop.CompletedCalls)
		next = plan.GetNextCalls()
		return plan.Calls, next[:min(len(next), maxConcurrentCallCount)], err
	}
	live, err := loop.Run(ctx, live)
	c.Progress.RecordAppliedChanges(spec.MergeChanges(loop.CompletedCalls)...)
	return live, err
}

// newBlockingFilter selects the operations that cannot run concurrently with calls.
// Operations on different pools can, unless GKE's last rejection names the operation.
func newBlockingFilter(calls []spec.Call, rejection string) operationFilter {
	return func(operationName, pool string) bool {
		return pool == "" || strings.Contains(rejection, operationName) || slices.ContainsFunc(calls, func(call spec.Call) bool {
			return !strings.HasPrefix(string(call.Method), "nodePools.") || call.Change.Name == pool
		})
	}
}

func newIneffectiveError(call spec.Call) error {
	return &report.Failure{
		Ref: call.Change.Ref, Source: call.Change.Source, Reason: report.Errored,
		Message: "GKE accepted the request to " + call.Describe() + ", but it did not take effect",
		Hint:    "GKE may ignore this field on this type of cluster, or another field or a concurrent run may revert it",
	}
}

// executeCall returns requestErr if the operation did not start, and operationErr if it did not succeed.
func (c *Client) executeCall(ctx context.Context, name Name, call spec.Call) (requestErr, operationErr error) {
	operation, err := c.startOperation(ctx, name, call)
	if err != nil {
		return err, nil
	}
	c.Progress.LogInfof(call.Change.Ref, "started an operation to %s (%s)", call.Describe(), operation.Name)
	if operation, err = c.waitForOperation(ctx, name, call.Change.Ref, operation); err != nil {
		return nil, err
	}
	return nil, getOperationError(call.Change.Ref, operation)
}
