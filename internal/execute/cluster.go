package execute

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/drain"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/readiness"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

func reconcileCluster(ctx context.Context, r stepRun) error {
	ctx, cancel := context.WithTimeout(ctx, r.Cluster.Timeout)
	defer cancel()
	result, err := r.Cluster.Client.ApplyPlan(ctx, r.plan.Cluster)
	r.result.Reconciled = &result
	return err
}

// waitForNodes waits for the Ready nodes that the run needs before its writes. It sends no request if the known nodes suffice.
func waitForNodes(ctx context.Context, r stepRun) error {
	requirement := getNodeRequirement(r.Executor, r.plan)
	if requirement.IsEmpty() || r.client == nil {
		return nil
	}
	if r.GetKnownNodes != nil && len(r.GetKnownNodes()) > 0 && requirement.IsMetBy(r.GetKnownNodes()) {
		return nil
	}
	r.Reporter.StartPhase("Nodes")
	requirement.CloudInfo = r.Readiness.CloudInfo
	return readiness.WaitForNodes(ctx, r.client, requirement, r)
}

// NeedsNodes reports whether the StepWaitForNodes of p has something to wait for.
func (e Executor) NeedsNodes(p *plan.Plan) bool { return !getNodeRequirement(e, p).IsEmpty() }

// PrefetchNodes returns an Executor.GetKnownNodes. It lists the nodes in the background if the release is new, which certainly needs them.
func PrefetchNodes(ctx context.Context, store *storage.Store) func() []*unstructured.Unstructured {
	var nodes []*unstructured.Unstructured
	var listing sync.WaitGroup
	if _, hasRecord := store.Record(); !hasRecord && store.Name != "" {
		listing.Go(func() { nodes, _, _ = store.Client().ListObjects(ctx, kube.Query{Resource: kube.Nodes}) }) // after an error, the wait lists them again
	}
	return func() []*unstructured.Unstructured {
		listing.Wait()
		return nodes
	}
}

func getNodeRequirement(e Executor, p *plan.Plan) (requirement readiness.NodeRequirement) {
	cluster, hasApplies := e.Cluster.Cluster, p.HasApplies()
	switch {
	case e.MinNodes != nil:
		return readiness.NodeRequirement{TotalCount: *e.MinNodes, FailIfForbidden: true}
	case hasApplies && (cluster == nil || !cluster.MayHaveNoNodes()):
		requirement = readiness.NodeRequirement{TotalCount: 1, AllowEmptyCluster: cluster == nil}
	}
	isInstall := hasApplies && !slices.ContainsFunc(p.Objects, func(object *plan.Object) bool {
		return object.Role != plan.Obsolete && object.IsOrdinary() && object.Live != nil
	})
	if e.Cluster.NodesAdded || isInstall || p.HasStep(plan.StepRetirePools) {
		requirement.CountByPool = e.Cluster.ExpectedNodeCounts
	}
	return requirement
}

// waitForKinds waits within the cluster's timeout, because GKE can install the CRDs of an add-on 45 minutes after the update.
func waitForKinds(ctx context.Context, r stepRun) error {
	ctx, cancel := context.WithTimeout(ctx, r.Cluster.Timeout)
	defer cancel()
	delays := task.NewBackoff(time.Second, 10*time.Second)
	for _, object := range r.Objects {
		for attempt := 0; !isServed(r.client, object); attempt++ {
			if attempt == 0 {
				r.LogInfof(object.Ref, "waiting for GKE to install the CRD of %s", object.ID.Kind)
			}
			err := task.SleepContext(ctx, delays.NextBackOff())
			if err == nil {
				err = r.client.RefreshDiscovery(ctx)
			}
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				failure := object.Desired.NewFailure(report.TimedOut, "timed out waiting for GKE to install the CRD of %s", object.ID.Kind)
				failure.Hint = "the add-on is enabled, and its CRDs can take 45 minutes: run again to resume waiting, or increase cluster_timeout"
				return failure
			}
			if ctx.Err() != nil || err != nil && !kube.IsTransientError(err) {
				return err
			}
		}
	}
	return nil
}

func isServed(client *kube.Client, object *plan.Object) bool {
	_, found := client.GetDiscovery().GetPreferredResource(object.ID.GroupKind)
	return found
}

// retirePools deletes the pools that are no longer declared, once their pods run on other nodes.
func retirePools(ctx context.Context, r stepRun) error {
	pools, applied := r.plan.Cluster.RetiredPools, r.copyResult().ListAppliedObjects()
	updatePools := func(update func(ctx context.Context, pool string) error) error {
		ctx, cancel := context.WithTimeout(ctx, r.Cluster.Timeout)
		defer cancel()
		return task.ForEach(ctx, pools, func(pool string) error { return update(ctx, pool) })
	}
	waitForWorkloads := func(ctx context.Context) error { return waitForCurrentWorkloads(ctx, r, applied) }
	if err := waitForWorkloads(ctx); err != nil {
		return err
	}
	err := updatePools(func(ctx context.Context, pool string) error {
		return r.Cluster.Client.StopAutoscaling(ctx, r.Cluster.Name, pool)
	})
	if err != nil {
		return err
	}
	nodes, err := drain.CordonPools(ctx, r.client, pools)
	if err != nil {
		return err
	}
	if err := drain.Nodes(ctx, r.client, nodes, waitForWorkloads, r); err != nil {
		return err
	}
	return updatePools(func(ctx context.Context, pool string) error {
		return r.Cluster.Client.DeletePool(ctx, r.Cluster.Name, pool)
	})
}

// waitForCurrentWorkloads rereads the Deployments and StatefulSets among applied and waits for them, even with wait disabled.
func waitForCurrentWorkloads(ctx context.Context, r stepRun, applied []*kube.Live) error {
	previous := slices.DeleteFunc(slices.Clone(applied), func(live *kube.Live) bool {
		return live.Resource.GroupKind() != kube.Deployment && live.Resource.GroupKind() != kube.StatefulSet
	})
	workloads, err := readiness.WaitForConsistentStatus(ctx, r.client, func(ctx context.Context) (existing []*kube.Live, _ error) {
		current, err := kube.RereadObjects(ctx, r.client, previous)
		for _, workload := range previous {
			if live := current[workload]; live != nil && live.Unstructured != nil {
				live.Written = false
				existing = append(existing, live)
			}
		}
		return existing, err
	}, r)
	if err != nil {
		return err
	}
	options := r.Readiness
	options.ReleaseObjects, options.Progress, options.AllowConcurrentChanges = applied, r, true
	_, err = readiness.WaitForObjects(ctx, r.client, workloads, options)
	return err
}

func cleanUpCluster(ctx context.Context, r stepRun) error {
	remaining, err := drain.DeleteCloudResources(ctx, r.client, r)
	r.cleanup = &drain.Cleanup{Remaining: remaining, IsComplete: err == nil}
	return err
}

// deleteCluster fails after the deletion unless the cleanup was complete.
func deleteCluster(ctx context.Context, r stepRun) error {
	if r.cleanup != nil {
		r.cleanup.Remaining.WarnAboutLeaks(r)
		r.Store.ReleaseLock(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, r.Cluster.Timeout)
	defer cancel()
	if err := r.Cluster.Client.DeleteCluster(ctx, r.Cluster.Name); err != nil || r.cleanup != nil && r.cleanup.IsComplete {
		return err
	}
	leak := &report.Failure{
		Ref: r.Cluster.Name.GetRef(), Reason: report.Errored, Message: "is deleted, but its load balancers and disks may leak",
		Hint: "look for them with gcloud compute forwarding-rules list and gcloud compute disks list, and delete those that it created",
	}
	if r.cleanup == nil && r.Cluster.Cluster.IsFailed() { // usually its creation has failed, so that it has run nothing
		report.WarnAbout(r, leak, "look for forwarding rules and disks if it has ever run")
		return nil
	}
	return leak
}
