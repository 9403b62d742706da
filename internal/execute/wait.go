package execute

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gkeup/gkeup/internal/diagnostics"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/readiness"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/ssa"
	"github.com/gkeup/gkeup/internal/task"
)

// maxPostHookDelay is how long a chart's post hooks wait for its workloads, which may in turn be waiting for a hook.
const maxPostHookDelay = time.Minute

// waitForReady records the results of Jobs even if the wait fails.
func waitForReady(ctx context.Context, r stepRun) error {
	objects, lives := r.collectLive(r.Objects)
	limitedCtx, cancel := context.WithCancel(r.abortCtx)
	defer cancel()
	if r.CanExpire {
		defer time.AfterFunc(maxPostHookDelay, cancel).Stop()
	}
	latest, err := readiness.WaitForObjects(limitedCtx, r.client, lives, getReadinessOptions(r, r.copyResult().ListAppliedObjects()))
	for i, live := range latest {
		r.updateState(objects[i], func(state *plan.ObjectState) { state.Live = live })
	}
	isComplete := err == nil
	switch {
	case isComplete, ctx.Err() != nil:
	case r.abortCtx.Err() != nil:
		err = errAborted
	case limitedCtx.Err() != nil:
		r.LogInfof(objects[0].Chart, "not ready after %s; running its post hooks, which it may need", maxPostHookDelay)
		err = nil
	default:
		cleanup := plan.Filter(r.Cleanup, func(hook *plan.Object) bool {
			return !slices.Contains(r.Objects, hook) || !kube.HasSucceeded(r.getState(hook).Live)
		})
		err = errors.Join(err, deleteHooks(ctx, r, cleanup))
	}
	return errors.Join(err, recordJobResults(ctx, r, objects, isComplete))
}

func getReadinessOptions(r stepRun, releaseObjects []*kube.Live) readiness.Options {
	options := r.Readiness
	options.ReleaseObjects, options.Progress, options.WaitForTermination = releaseObjects, r, r.WaitsForTermination
	options.HasDependents = r.HasDependents
	return options
}

// recordJobResults writes the record if a Job among objects has succeeded, and then the pending TTL of each that has finished. If
// the wait isComplete, it also writes that of a Job which is suspended or not waited for, so that the next run is a no-op.
func recordJobResults(ctx context.Context, r stepRun, objects []*plan.Object, isComplete bool) error {
	states := r.copyResult().States
	if slices.ContainsFunc(objects, states.HasNewResult) {
		if err := writeRecord(ctx, r); err != nil {
			return err
		}
	}
	jobs := plan.Filter(objects, func(job *plan.Object) bool {
		return states[job].IsTTLPending && (isComplete || !kube.IsRunning(states[job].Live.Unstructured))
	})
	return task.ForEach(ctx, jobs, func(job *plan.Object) error { return applyPendingTTL(ctx, r, job) })
}

func applyPendingTTL(ctx context.Context, r stepRun, job *plan.Object) error {
	live := new(*r.getState(job).Live)
	// With the UID, the apply of a deleted Job is a conflict instead of a create.
	request := ssa.Request{Resource: live.Resource, Desired: kube.WithField(job.Desired.Unstructured, string(live.GetUID()), "metadata", "uid")}
	applied, err := ssa.Apply(ctx, r.client, request)
	if err == nil {
		live.Unstructured, live.ObservedResourceVersion = applied, applied.GetResourceVersion()
	} else if !apierrors.IsConflict(err) {
		return ssa.DescribeRejection(job.Desired, err)
	}
	r.updateState(job, func(state *plan.ObjectState) { state.Live, state.IsTTLPending = live, false })
	return nil
}

// waitForJobs waits until the live Jobs have finished or can never finish. Only a failure of the wait itself is an error.
func waitForJobs(_ context.Context, r stepRun) error {
	for _, job := range r.Objects {
		r.LogInfof(job.Live.GetRef(), "still running, and replaced once it has finished")
		_, err := readiness.WaitForObjects(r.abortCtx, r.client, []*kube.Live{job.Live}, getReadinessOptions(r, nil))
		if r.abortCtx.Err() != nil {
			return context.Cause(r.abortCtx)
		}
		for _, failure := range report.ListFailures(err) {
			switch failure.Reason {
			case report.TimedOut:
				failure.Hint = "the old Job is still running; to stop it, set allow_delete: Job/" + job.ID.Name
				return &failure
			case report.Rejected, report.Errored:
				return &failure
			}
		}
	}
	return nil
}

func waitForTerminatingObjects(_ context.Context, r stepRun) error {
	var objects []*kube.Live
	for _, object := range r.Objects {
		objects = append(objects, new(*object.Terminating))
	}
	return r.client.WaitForDeletion(r.abortCtx, objects, r)
}

func checkFirewalls(ctx context.Context, r stepRun) error {
	diagnostics.ReportFirewallWarnings(ctx, r.client, r.copyResult().ListAppliedObjects(), r)
	return nil
}

func verifyObjects(ctx context.Context, r stepRun) error {
	states := r.copyResult().States
	objects, applied := r.collectLive(plan.Filter(r.plan.Objects, func(object *plan.Object) bool {
		return states.IsApplied(object) && object.Role != plan.CreateOnly
	}))
	latest, err := readiness.VerifyObjects(ctx, r.client, applied, getReadinessOptions(r, applied))
	for i, live := range latest {
		if live != nil {
			r.updateState(objects[i], func(state *plan.ObjectState) { state.Live = live })
		}
	}
	return err
}
