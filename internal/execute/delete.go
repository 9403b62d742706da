package execute

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/deletion"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/report"
)

// deleteObjects deletes the planned live state of objects, and waits until that is not found.
func deleteObjects(ctx context.Context, r stepRun, objects []*plan.Object) error {
	var lives []*kube.Live
	progress := deletionProgress{r, map[report.Ref]report.Change{}}
	for _, object := range objects {
		lives = append(lives, object.Live)
		progress.planned[object.ID.GetRef()] = object.Change
	}
	if err := waitForDependentsOfNewCRDs(ctx, r, lives); err != nil {
		return err
	}
	releaseNamespace := kube.NewNamespaceID(r.Store.Namespace) // it contains the Lease
	if slices.ContainsFunc(objects, func(object *plan.Object) bool { return object.ID == releaseNamespace }) {
		if err := r.Store.StopLockRenewal(ctx); err != nil {
			return err
		}
	}
	if err := r.client.DeleteAndWait(ctx, lives, progress); err != nil {
		return err
	}
	for _, object := range objects {
		r.updateState(object, func(state *plan.ObjectState) { *state = plan.ObjectState{IsStarted: true, IsDone: true} })
	}
	return nil
}

// deletionProgress records a deletion as it was planned, with its side effects.
type deletionProgress struct {
	report.Progress
	planned map[report.Ref]report.Change
}

// RecordAppliedChanges only logs a deletion that is not a change of the plan, such as that of a finished hook.
func (p deletionProgress) RecordAppliedChanges(changes ...report.Change) {
	for _, change := range changes {
		if planned, isPlanned := p.planned[change.Ref]; isPlanned {
			p.Progress.RecordAppliedChanges(planned)
		} else {
			p.LogInfof(change.Ref, "deleted")
		}
	}
}

// deleteUnreferencedObjects repeats the planner's check for consumers, because the rollout may have left old pods.
func deleteUnreferencedObjects(ctx context.Context, r stepRun) error {
	queries := map[kube.Query]bool{}
	for _, object := range r.Objects {
		if deletion.IsReferenceable(object.ID.GroupKind) {
			queries[snapshot.NewConsumerQuery(kube.Pods, object.ID.Namespace)] = true
		}
	}
	lists := map[kube.Query]kube.ListResult{}
	if err := kube.ListObjectsInBatch(ctx, r.client, queries, lists); err != nil {
		return err
	}
	var pods []*unstructured.Unstructured
	for _, list := range lists {
		if list.Err != nil && !apierrors.IsForbidden(list.Err) { // the planner has required allow_delete for a forbidden list
			return list.Err
		}
		pods = append(pods, list.Objects...)
	}
	// The planner has evaluated all pods but those that it expected a rollout to replace.
	isRolledOut := map[report.Ref]bool{}
	for _, object := range r.plan.Objects {
		isRolledOut[object.ID.GetRef()] = object.IsDesired() && !kube.IsRunToCompletion(object.ID)
	}
	consumers := deletion.IndexConsumers(pods, func(_ *unstructured.Unstructured, controllers []report.Ref) bool {
		return !slices.ContainsFunc(controllers, func(controller report.Ref) bool { return isRolledOut[controller] })
	})
	return deleteObjects(ctx, r, plan.Filter(r.Objects, func(object *plan.Object) bool {
		if len(consumers[object.ID]) > 0 {
			r.LogWarningf(report.Source{}, object.Ref, "kept: it is still used by %s", consumers[object.ID][0])
		}
		return len(consumers[object.ID]) == 0
	}))
}

// deleteForReplacement deletes live and waits until it is not found. The claims of a StatefulSet stay.
func deleteForReplacement(ctx context.Context, r stepRun, live *kube.Live) error {
	if err := detachClaims(ctx, r, live); err != nil {
		return err
	}
	return deleteQuietly(ctx, r, live, r.client.DeleteObject)
}

// deleteQuietly deletes live with sendDelete and waits until it is not found, without reporting a change.
func deleteQuietly(ctx context.Context, r stepRun, live *kube.Live, sendDelete func(context.Context, *kube.Live) (*kube.Live, error)) error {
	terminating, err := sendDelete(ctx, live)
	if err != nil || terminating == nil {
		return err
	}
	return r.client.WaitForDeletion(ctx, []*kube.Live{terminating}, r)
}

// finishHooks precedes the deletion of its hooks, so that a killed run does not repeat them.
func finishHooks(ctx context.Context, r stepRun) error {
	for _, hook := range r.Objects {
		r.updateState(hook, func(state *plan.ObjectState) { state.FinishedEventCount++ })
	}
	return writeRecord(ctx, r)
}

// deleteHooks deletes hooks as this run has written them.
func deleteHooks(ctx context.Context, r stepRun, hooks []*plan.Object) error {
	hooks, lives := r.collectLive(hooks)
	slices.Reverse(lives)
	if err := r.client.DeleteAndWait(ctx, lives, deletionProgress{Progress: r}); err != nil {
		return err
	}
	for _, hook := range hooks {
		r.updateState(hook, func(state *plan.ObjectState) { state.Live = nil })
	}
	return nil
}

// listOwnedPods returns the pods whose controller is owner.
func listOwnedPods(ctx context.Context, r stepRun, owner *kube.Live) ([]*kube.Live, error) {
	selector, err := metav1.LabelSelectorAsSelector(kube.ConvertTo[metav1.LabelSelector](kube.GetMap(owner.Unstructured.Object, "spec.selector")))
	if err != nil {
		return nil, err
	}
	pods, err := r.client.ListLiveObjects(ctx, kube.Query{Resource: kube.Pods, Namespace: owner.GetNamespace(), Labels: selector.String(), OmitManagedFields: true})
	return slices.DeleteFunc(pods, func(pod *kube.Live) bool { return !metav1.IsControlledBy(pod, owner) }), err
}
