package command

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/diagnostics"
	"github.com/gkeup/gkeup/internal/drain"
	"github.com/gkeup/gkeup/internal/gke"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/readiness"
	"github.com/gkeup/gkeup/internal/release/plan"
	"github.com/gkeup/gkeup/internal/task"
)

// getNodeRequirement returns the Ready nodes that the run needs before its writes. p is nil without workloads.
func (s session) getNodeRequirement(t target, change clusterChange, p *plan.Plan) (requirement readiness.NodeRequirement) {
	hasApplies := p != nil && p.HasApplies()
	switch {
	case s.MinNodes != nil:
		return readiness.NodeRequirement{TotalCount: *s.MinNodes, FailIfForbidden: true}
	case hasApplies && (t.cluster == nil || !t.cluster.MayHaveNoNodes()):
		requirement = readiness.NodeRequirement{TotalCount: 1, AllowEmptyCluster: t.cluster == nil}
	}
	if change.result.NodesAdded || hasApplies && p.IsInstall || len(change.plan.RetiredPools) > 0 {
		requirement.CountByPool = change.result.ExpectedNodeCounts
	}
	return requirement
}

// prefetchNodes lists the nodes in the background if the release is new, which certainly
// needs them. The returned function waits for the list, which is nil after an error.
func prefetchNodes(ctx context.Context, c connection) func() []*unstructured.Unstructured {
	var nodes []*unstructured.Unstructured
	var listing sync.WaitGroup
	if _, hasRecord := c.store.GetRecord(); !hasRecord && c.key.Name != "" {
		listing.Go(func() { nodes, _, _ = c.client.ListObjects(ctx, kube.Query{Resource: kube.Nodes}) })
	}
	return func() []*unstructured.Unstructured { listing.Wait(); return nodes }
}

// waitForNodes makes no request if knownNodes meet the requirement.
func (s session) waitForNodes(ctx context.Context, c connection, requirement readiness.NodeRequirement, knownNodes []*unstructured.Unstructured) error {
	if requirement.IsEmpty() || len(knownNodes) > 0 && requirement.IsMetBy(knownNodes) {
		return nil
	}
	s.reporter.StartPhase("Nodes")
	requirement.CloudInfo = diagnostics.CloudInfo(c.cluster.GetCloudInfo())
	return readiness.WaitForNodes(ctx, c.client, requirement, s.reporter)
}

// deleteRetiredPools deletes the pools that are no longer declared, once their pods run on other nodes.
func (s session) deleteRetiredPools(ctx context.Context, c connection, pools []string, applied []*kube.Live) error {
	if len(pools) == 0 {
		return nil
	}
	s.reporter.StartPhase("Retire pools")
	updatePools := func(update func(context.Context, gke.Name, string) error) error {
		ctx, cancel := context.WithTimeout(ctx, s.ClusterTimeout)
		defer cancel()
		return task.ForEach(ctx, pools, func(pool string) error { return update(ctx, c.name, pool) })
	}
	if err := s.waitForCurrentWorkloads(ctx, c, applied); err != nil {
		return err
	}
	if err := updatePools(c.google.StopAutoscaling); err != nil {
		return err
	}
	nodes, err := drain.CordonPools(ctx, c.client, pools)
	if err != nil {
		return err
	}
	if err := drain.Nodes(ctx, c.client, nodes, func(ctx context.Context) error { return s.waitForCurrentWorkloads(ctx, c, applied) }, s.reporter); err != nil {
		return err
	}
	return updatePools(c.google.DeletePool)
}

// waitForCurrentWorkloads rereads the long-running workloads among applied and waits for them, even with wait disabled.
func (s session) waitForCurrentWorkloads(ctx context.Context, c connection, applied []*kube.Live) error {
	workloads, err := readiness.WaitForConsistentStatus(ctx, c.client, func(ctx context.Context) ([]*kube.Live, error) {
		return rereadWorkloads(ctx, c.client, applied)
	}, s.reporter)
	if err != nil {
		return err
	}
	options := s.newExecutor(c).Readiness
	options.ReleaseObjects, options.AllowConcurrentChanges = applied, true
	_, err = readiness.WaitForObjects(ctx, c.client, workloads, options)
	return err
}

// rereadWorkloads returns the current state of those Deployments and StatefulSets among objects that still exist.
func rereadWorkloads(ctx context.Context, client *kube.Client, objects []*kube.Live) (workloads []*kube.Live, err error) {
	objects = slices.DeleteFunc(slices.Clone(objects), func(live *kube.Live) bool {
		return live.Resource.GroupKind() != kube.Deployment && live.Resource.GroupKind() != kube.StatefulSet
	})
	current, err := client.RereadObjects(ctx, objects)
	for _, previous := range objects {
		if live := current[previous]; live != nil && live.Unstructured != nil {
			live.Written, workloads = false, append(workloads, live)
		}
	}
	return workloads, err
}
