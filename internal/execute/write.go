package execute

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/readiness"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/ssa"
	"github.com/gkeup/gkeup/internal/task"
)

// propagationTimeout is how long the server may take to act on a new CRD, Role or namespace.
const propagationTimeout = 10 * time.Second

// writeObjects calls write for the step's objects concurrently, and reports the changes in the order of the plan.
func writeObjects(ctx context.Context, r stepRun, write func(context.Context, stepRun, *plan.Object, plan.ObjectState) (plan.ObjectState, error)) error {
	states, err := task.MapConcurrently(ctx, r.Objects, func(object *plan.Object) (plan.ObjectState, error) {
		state, err := write(ctx, r, object, r.getState(object))
		state.IsStarted = true
		r.updateState(object, func(stored *plan.ObjectState) { *stored = state })
		return state, err
	})
	for i, state := range states {
		if state.IsDone && state.Live != nil && state.Live.Written {
			change := r.Objects[i].Change
			change.Ref = r.Objects[i].ID.GetRef()
			r.RecordAppliedChanges(change)
		}
	}
	return err
}

func patchObject(ctx context.Context, r stepRun, object *plan.Object, state plan.ObjectState) (plan.ObjectState, error) {
	patched, err := r.client.PatchObject(ctx, state.Live.Resource, state.Live.Unstructured, kube.WithValue(object.Patch, state.Live.GetUID(), "metadata", "uid"))
	if err != nil {
		return state, state.Live.WrapRequestError("cannot be updated", err)
	}
	state.Live, state.IsDone = state.Live.Resource.NewLive(patched), true
	state.Live.Written = true
	return state, nil
}

// applyObject creates, updates or replaces an object. It returns the state that it has reached, also with an error.
func applyObject(ctx context.Context, r stepRun, object *plan.Object, state plan.ObjectState) (plan.ObjectState, error) {
	previous, isRerun := state.Live, kube.IsRunToCompletion(object.ID) && (object.Action == report.RunHook || state.IsDone)
	request := ssa.Request{
		Resource: object.Resource, Desired: object.Desired.Unstructured,
		KeepReplicas: object.KeepReplicas, RevertEdits: object.RevertEdits, IsApplySufficient: object.IsApplySufficient,
	}
	if object.DefersTTL {
		request.Desired = kube.WithField(request.Desired, nil, "spec", kube.JobTTLField)
	}
	var err error
	state.IsDone = false
	switch {
	case object.InitialReplicas > 0: // the apply that follows gives up the ownership of the count
		initial := ssa.Request{Resource: object.Resource, Desired: kube.WithField(request.Desired, object.InitialReplicas, "spec", "replicas")}
		request.Live, err = applyWithRetries(ctx, r, object, &initial)
		request.KeepReplicas = true
	case previous == nil:
	case object.KeepPods:
		request.Live, err = recreateStatefulSet(ctx, r, object)
	case object.Action == report.Replace || isRerun:
		if err = deleteForReplacement(ctx, r, previous); err == nil {
			state.Live = nil
		}
	case object.DiscoveryErr == nil:
		request.Live = previous.Unstructured
	}
	if err != nil {
		return state, err
	}
	applied, err := applyWithRetries(ctx, r, object, &request)
	if object.DefersTTL && kube.IsAdmissionDenied(err) { // a policy can require the TTL
		request.Desired = object.Desired.Unstructured
		applied, err = applyWithRetries(ctx, r, object, &request)
	}
	if err != nil {
		return state, err
	}
	state.Live, state.IsDone, state.IsTTLPending = request.Resource.NewLive(applied), true, object.DefersTTL
	state.Live.Source, state.Live.Chart, state.Live.Template, state.Live.AppliedAt = object.Source, object.Chart, object.Desired.Template, time.Now()
	state.Live.Previous = request.Live
	// An update that could not be checked may turn out to be a no-op.
	state.Live.Written = previous == nil || object.DefersTTL || applied.GetResourceVersion() != previous.GetResourceVersion()
	if !r.Wait {
		return state, nil
	}
	return state, readiness.CheckAppliedObject(request.Live, state.Live, func() []*kube.Live { return r.copyResult().ListAppliedObjects() })
}

// applyWithRetries retries the errors that this run's earlier writes resolve. It sets request.Resource if that is unknown.
func applyWithRetries(ctx context.Context, r stepRun, object *plan.Object, request *ssa.Request) (applied *unstructured.Unstructured, err error) {
	start, isPending := time.Now(), false
	var discoveryErr error
	err = task.RetryWhile(ctx, func() (err error) {
		if request.Resource.Plural == "" {
			if err := r.client.RefreshDiscovery(ctx); err != nil {
				return err
			}
			if request.Resource, discoveryErr = r.client.GetDiscovery().GetResource(request.Desired.GroupVersionKind()); discoveryErr != nil {
				return discoveryErr
			}
		}
		applied, err = ssa.Apply(ctx, r.client, *request)
		return err
	}, func(err error) bool {
		if time.Since(start) >= getRetryTimeout(object, err, discoveryErr != nil, r.client.Timeout) {
			return false
		}
		isPending = true
		r.SetPending([]report.Pending{{Ref: object.ID.GetRef(), Message: "retrying: " + err.Error()}})
		return true
	})
	if isPending {
		r.SetPending(nil)
	}
	switch {
	case err == nil:
		return applied, nil
	case discoveryErr != nil && ctx.Err() == nil:
		return nil, object.Desired.NewFailure(report.Rejected, "%v", discoveryErr)
	}
	return nil, ssa.DescribeRejection(object.Desired, err)
}

// getRetryTimeout returns how long a write that failed with err is retried.
func getRetryTimeout(object *plan.Object, err error, isKindUnknown bool, timeout time.Duration) time.Duration {
	switch {
	case kube.IsAdmissionDenied(err):
		return 0
	case kube.IsWebhookUnavailable(err), isKindUnknown, object.DiscoveryErr != nil && apierrors.IsNotFound(err):
		return timeout
	case object.IsUnchecked && (apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || kube.IsCustom(object.ID.GroupKind) && !kube.IsTransientError(err)):
		return min(propagationTimeout, timeout)
	}
	return 0
}
