package gke

import (
	"cmp"
	"context"
	"slices"
	"time"

	container "google.golang.org/api/container/v1beta1"

	"github.com/gkeup/gkeup/internal/gke/spec"
	"github.com/gkeup/gkeup/internal/report"
)

// ApplyResult is the result of ApplyPlan.
type ApplyResult struct {
	// Cluster was read after the last write.
	Cluster *Cluster
	// ExpectedNodeCounts has the guaranteed node count of each declared pool.
	ExpectedNodeCounts map[string]int
	// NodesAdded is true if a pool was created, or gained nodes or zones.
	NodesAdded bool
}

// ApplyPlan applies plan, except for RetiredPools, and records the applied changes.
// It waits only for the operations that block its calls, and for declared pools that are being created or deleted.
// For an empty plan it otherwise sends no request.
func (c *Client) ApplyPlan(ctx context.Context, plan *Plan) (ApplyResult, error) {
	p, name := *plan, plan.document.Name
	if p.canPostponeRenewal() {
		c.Progress.LogWarningf(report.Source{}, name.GetRef(), "the ttl is not renewed while GKE runs an operation; the cluster expires at %s", p.Live.GetExpiry().Format(time.RFC3339))
		p.options.TTL = 0
	}
	live, err := c.waitForDeclaredPools(ctx, plan)
	if err != nil {
		return ApplyResult{}, err
	}
	planCalls := func(live *Cluster, completedCalls []spec.Call) (spec.Plan, error) {
		if live == nil && p.Live != nil {
			return spec.Plan{}, &report.Failure{Ref: name.GetRef(), Reason: report.Errored, Message: "the cluster was deleted during this run", Hint: "run again to recreate it"}
		}
		if p.options.TTL > 0 && slices.ContainsFunc(completedCalls, func(call spec.Call) bool { return call.Method == spec.SetLabels || call.Method == spec.CreateCluster }) {
			p.options.TTL = 0 // The expiry is written; a concurrent run's later renewal must not be reverted.
		}
		return p.planCalls(ctx, live)
	}
	if live, err = c.reconcileCluster(ctx, name, live, planCalls); err != nil {
		return ApplyResult{}, err
	}
	nodeCounts := p.document.spec.GetExpectedNodeCounts(live.raw, func(pool string) bool { return p.Live.findPool(pool) == nil })
	return ApplyResult{Cluster: live, ExpectedNodeCounts: nodeCounts, NodesAdded: hasAddedNodes(p.Live, live)}, nil
}

// canPostponeRenewal reports whether a running operation blocks only the ttl renewal, and at least half of the ttl remains.
func (p *Plan) canPostponeRenewal() bool {
	return len(p.Changes) == 0 && p.options.TTL > 0 && p.Live.hasRunningOperation() && p.Live.GetExpiry().Sub(p.startTime) >= time.Duration(p.options.TTL)/2
}

// waitForDeclaredPools returns plan.Live or, if a declared pool is PROVISIONING or STOPPING in it, the cluster after that operation.
func (c *Client) waitForDeclaredPools(ctx context.Context, plan *Plan) (*Cluster, error) {
	pendingPools := map[string]bool{}
	hasPendingPool := func(cluster *Cluster) (isPending bool) {
		for _, pool := range plan.document.spec.ListPoolNames() {
			status := getOrZero(cluster.findPool(pool)).Status
			pendingPools[pool] = status == "PROVISIONING" || status == "STOPPING"
			isPending = isPending || pendingPools[pool]
		}
		return isPending
	}
	if !hasPendingPool(plan.Live) {
		return plan.Live, nil
	}
	return c.waitWhile(ctx, plan.document.Name, hasPendingPool, func(_, pool string) bool { return pendingPools[pool] })
}

// hasAddedNodes reports whether a user-managed pool in after is new, or has more nodes or zones than in before.
func hasAddedNodes(before, after *Cluster) bool {
	return slices.ContainsFunc(after.api.NodePools, func(pool *container.NodePool) bool {
		previous := before.findPool(pool.Name)
		isNew := previous == nil || previous.Status == "PROVISIONING" // A killed run can leave a pool PROVISIONING.
		return !getOrZero(pool.Autoscaling).Autoprovisioned && (isNew || pool.InitialNodeCount > previous.InitialNodeCount || len(pool.Locations) > len(previous.Locations))
	})
}

// executeWhileNeeded sends call, with retries, until isNeeded returns false. isNeeded gets nil if the cluster does not exist.
func (c *Client) executeWhileNeeded(ctx context.Context, name Name, call spec.Call, isNeeded func(live *Cluster) bool) error {
	live, err := c.WaitForStableCluster(ctx, name)
	if err != nil || !isNeeded(live) {
		return err
	}
	_, err = c.reconcileCluster(ctx, name, live, func(live *Cluster, _ []spec.Call) (spec.Plan, error) {
		if !isNeeded(live) {
			return spec.Plan{}, nil
		}
		return spec.Plan{Calls: []spec.Call{call}}, nil
	})
	return err
}

// StopAutoscaling disables the autoscaler of pool, so that the pool gains no nodes while it is drained.
func (c *Client) StopAutoscaling(ctx context.Context, name Name, pool string) error {
	return c.executeWhileNeeded(ctx, name, spec.Call{
		Method: spec.UpdateCluster,
		Body:   spec.Message{"update": spec.Message{"desiredNodePoolId": pool, "desiredNodePoolAutoscaling": spec.Message{"enabled": false}}},
		Change: report.Change{Ref: spec.NewPoolRef(pool), Fields: []report.Field{{Path: "autoscaling.enabled", From: true, To: false}}},
	}, func(live *Cluster) bool { return getOrZero(getOrZero(live.findPool(pool)).Autoscaling).Enabled })
}

// DeletePool deletes pool and waits for the deletion. It succeeds if the pool does not exist.
func (c *Client) DeletePool(ctx context.Context, name Name, pool string) error {
	call := spec.Call{Method: spec.DeletePool, Change: report.Change{Action: report.Delete, Ref: spec.NewPoolRef(pool)}}
	return c.executeWhileNeeded(ctx, name, call, func(live *Cluster) bool { return live.findPool(pool) != nil })
}

// DeleteCluster deletes the cluster and waits for the deletion. It succeeds if the cluster does not exist.
func (c *Client) DeleteCluster(ctx context.Context, name Name) error {
	call := spec.Call{Method: spec.DeleteCluster, Change: report.Change{Action: report.Delete, Ref: name.GetRef()}}
	var original *Cluster
	return c.executeWhileNeeded(ctx, name, call, func(live *Cluster) bool {
		// A concurrent run can create a cluster with the same name immediately after the deletion.
		original = cmp.Or(original, live)
		return live != nil && live.api.Id == original.api.Id && live.api.CreateTime == original.api.CreateTime
	})
}
