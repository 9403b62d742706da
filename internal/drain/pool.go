// Package drain prepares a deletion: it evicts the pods of a node pool, and deletes
// the load balancers and disks that a deleted cluster would leak.
package drain

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// CordonPools marks the nodes of the named pools unschedulable, and returns them.
func CordonPools(ctx context.Context, client *kube.Client, poolNames []string) ([]*unstructured.Unstructured, error) {
	lists, err := task.MapConcurrently(ctx, poolNames, func(name string) ([]*unstructured.Unstructured, error) {
		nodes, _, err := client.ListObjects(ctx, kube.Query{Resource: kube.Nodes, Labels: labels.Set{kube.PoolLabel: name}.String()})
		return nodes, err
	})
	if err != nil {
		return nil, err
	}
	nodes := slices.Concat(lists...)
	return nodes, task.ForEach(ctx, nodes, func(node *unstructured.Unstructured) error {
		if kube.GetField[bool](node.Object, "spec.unschedulable") {
			return nil
		}
		_, err := client.PatchObject(ctx, kube.Nodes, node, map[string]any{"spec": map[string]bool{"unschedulable": true}})
		if err != nil && !apierrors.IsNotFound(err) {
			return kube.Object{Unstructured: node}.WrapRequestError("cannot be cordoned", err)
		}
		return nil
	})
}

// Nodes drains nodes sequentially. After each node it calls afterNode, and then waits until every
// workload whose pods it evicted has as many ready pods as before, whichever release it belongs to.
func Nodes(ctx context.Context, client *kube.Client, nodes []*unstructured.Unstructured, afterNode func(context.Context) error, progress report.Progress) error {
	for _, node := range nodes {
		workloads, err := evictNodePods(ctx, client, node, progress)
		if err == nil {
			err = afterNode(ctx)
		}
		if err == nil {
			err = task.ForEach(ctx, workloads, func(w *workload) error { return w.waitForRecovery(ctx) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// evictNodePods evicts the pods of node within their disruption budgets, waits for their deletion, and returns their workloads.
func evictNodePods(ctx context.Context, client *kube.Client, node *unstructured.Unstructured, progress report.Progress) ([]*workload, error) {
	pods, err := client.ListLiveObjects(ctx, kube.Query{Resource: kube.Pods, Fields: "spec.nodeName=" + node.GetName()})
	if err != nil {
		return nil, err
	}
	pods = slices.DeleteFunc(pods, shouldSkipEviction)
	workloads := groupByWorkload(client, pods, progress)
	if err := task.ForEach(ctx, workloads, func(w *workload) error { return w.evictPods(ctx) }); err != nil {
		return nil, err
	}
	if kube.GetCondition(node, "Ready").IsTrue() { // otherwise no kubelet will confirm their termination
		if err := client.WaitForDeletion(ctx, pods, progress); err != nil {
			return nil, err
		}
	}
	progress.LogInfof(kube.GetID(node).GetRef(), "drained")
	return workloads, nil
}

// shouldSkipEviction reports whether pod has completed or belongs to its node, as a DaemonSet's or a mirror pod does.
func shouldSkipEviction(pod *kube.Live) bool {
	isFinished, _ := kube.GetCompletion(pod.Unstructured)
	owner := metav1.GetControllerOfNoCopy(pod)
	return isFinished || owner != nil && (owner.Kind == kube.DaemonSet.Kind || owner.Kind == kube.Node.Kind)
}

// evictPod retries the eviction of pod for up to the client's Timeout while a disruption budget rejects it.
func evictPod(ctx context.Context, client *kube.Client, pod *kube.Live, progress report.Progress) error {
	ctx, cancel := context.WithTimeout(ctx, client.Timeout)
	defer cancel()
	defer progress.SetPending(nil)
	err := task.RetryWhile(ctx, func() error { return client.EvictPod(ctx, pod.Unstructured) }, func(err error) bool {
		progress.SetPending([]report.Pending{{Ref: pod.GetRef(), Message: "its disruption budget allows no eviction yet"}})
		return apierrors.IsTooManyRequests(err)
	})
	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		failure := pod.NewFailure(report.TimedOut, "its disruption budget allowed no eviction within %s, so the pool is kept", client.Timeout)
		failure.Hint = "kubectl -n " + pod.GetNamespace() + " get poddisruptionbudgets"
		return failure
	}
	return pod.WrapRequestError("cannot be evicted", err)
}
