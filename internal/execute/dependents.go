package execute

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// maxNewCRDAge exceeds the garbage collector's discovery period of 30 s, plus its retry delay after that and any clock skew.
const maxNewCRDAge = 5 * time.Minute

// dependent is an object that the garbage collector will delete, or detach from owner.
type dependent struct {
	kube.Object
	owner *kube.Live
}

// waitForDependentsOfNewCRDs precedes the deletion of objects. The garbage collector never deletes the dependents of a kind
// whose CRD is deleted before it has discovered the kind. So this deletes the instances that have dependents, and waits for those.
func waitForDependentsOfNewCRDs(ctx context.Context, r stepRun, objects []*kube.Live) error {
	isNewKind := map[schema.GroupKind]bool{}
	for _, live := range objects {
		if live.Resource.GroupKind() == kube.CRD && time.Since(live.GetCreationTimestamp().Time) < maxNewCRDAge {
			isNewKind[kube.GetDefinedKind(live.Unstructured)] = true
		}
	}
	if len(isNewKind) == 0 {
		return nil
	}
	queries := map[kube.Query]bool{}
	for _, resource := range r.client.GetDiscovery().ListDeletableResources() {
		if !isNewKind[resource.GroupKind()] {
			queries[kube.Query{Resource: resource, MetadataOnly: true}] = true
		}
	}
	dependents, err := listDependents(ctx, r, queries, isNewKind)
	if err != nil || len(dependents) == 0 {
		return err
	}
	owners := map[types.UID]*kube.Live{}
	for _, d := range dependents {
		owners[d.owner.GetUID()] = d.owner
	}
	err = task.ForEach(ctx, slices.Collect(maps.Values(owners)), func(owner *kube.Live) error { return deleteQuietly(ctx, r, owner, r.client.DeleteObject) })
	if err != nil {
		return err
	}
	defer r.SetPending(nil)
	for deadline := time.Now().Add(r.client.Timeout); ; {
		if dependents, err = listDependents(ctx, r, queries, isNewKind); err != nil || len(dependents) == 0 {
			return err
		}
		first := dependents[0]
		if time.Now().After(deadline) {
			return first.NewFailure(report.TimedOut, "not garbage-collected within %s, so the CRD of its owner %s is not deleted", r.client.Timeout, first.owner.GetRef())
		}
		r.SetPending([]report.Pending{{Ref: first.GetRef(), Message: "waiting for the garbage collector to discover the kind " + first.owner.GetKind()}})
		if err := task.SleepContext(ctx, time.Second); err != nil {
			return err
		}
	}
}

// listDependents returns the objects that are not terminating and have an owner of a kind in isOwnerKind.
// It removes from queries those that return none, so that a later call sends fewer requests.
func listDependents(ctx context.Context, r stepRun, queries map[kube.Query]bool, isOwnerKind map[schema.GroupKind]bool) (dependents []dependent, _ error) {
	lists := map[kube.Query]kube.ListResult{}
	if err := kube.ListObjectsInBatch(ctx, r.client, queries, lists); err != nil {
		return nil, err
	}
	clear(queries)
	for query, list := range lists {
		// The conversion webhook of a custom resource may have been deleted by this run.
		if list.Err != nil && !list.IsUnlistable() && !kube.IsCustom(query.GroupKind()) {
			return nil, list.Err
		}
		for _, object := range list.Objects {
			for _, reference := range object.GetOwnerReferences() {
				resource, err := r.client.GetDiscovery().GetResource(schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind))
				// The garbage collector ignores an unserved version, and a namespaced owner of a cluster-scoped object.
				if err == nil && isOwnerKind[resource.GroupKind()] && (query.Namespaced || !resource.Namespaced) && object.GetDeletionTimestamp() == nil {
					owner := resource.NewLive(resource.NewObject(object.GetNamespace(), reference.Name))
					owner.SetUID(reference.UID)
					queries[query] = true
					dependents = append(dependents, dependent{kube.Object{Unstructured: object}, owner})
				}
			}
		}
	}
	return dependents, nil
}
