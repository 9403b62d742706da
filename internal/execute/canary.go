package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gkeup/gkeup/internal/diagnostics"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/readiness"
	"github.com/gkeup/gkeup/internal/release/canary"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

const (
	// ReasonCanaryAborted is the reason of the failure about a Deployment whose canary has failed.
	ReasonCanaryAborted = "CanaryAborted"
	canaryPollInterval  = time.Second
)

func runCanary(ctx context.Context, r stepRun) error {
	err := analyzeCanary(ctx, r)
	r.SetPending(nil)
	switch {
	case err == nil:
		r.LogInfof(r.Canary.Stable.Ref, "its canary passed")
	case r.abortCtx.Err() != nil: // a cancellation, or the failure of another step
		err = nil
	default:
		err = describeAbort(r, err)
	}
	if err := errors.Join(err, removeCanary(ctx, r)); err != nil {
		return err
	}
	return context.Cause(r.abortCtx)
}

// analyzeCanary creates the objects, and returns nil once the pods have been ready for the duration and all checks have succeeded.
func analyzeCanary(ctx context.Context, r stepRun) error {
	c := r.Canary
	if err := createObjects(ctx, r, c.Prerequisites); err != nil {
		return err
	}
	if err := createAndWait(ctx, r.abortCtx, r, []*plan.Object{c.Deployment}); err != nil {
		return err
	}
	r.LogInfof(c.Deployment.Ref, "analyzing for %s", c.Duration)
	var checking sync.WaitGroup
	defer checking.Wait()
	waitCtx, cancel := context.WithCancel(r.abortCtx)
	defer cancel()
	checkResult := make(chan error, 1)
	checking.Go(func() { checkResult <- createAndWait(ctx, waitCtx, r, c.Checks) })
	return monitorPods(waitCtx, r, checkResult)
}

func createObjects(ctx context.Context, r stepRun, objects []*plan.Object) error {
	r.Step = &plan.Step{Objects: objects}
	return writeObjects(ctx, r, applyObject)
}

// createAndWait uses no stabilization period, because monitorPods detects every restart. waitCtx ends only the wait.
func createAndWait(ctx, waitCtx context.Context, r stepRun, objects []*plan.Object) error {
	if err := createObjects(ctx, r, objects); err != nil {
		return err
	}
	options := getReadinessOptions(r, r.copyResult().ListAppliedObjects())
	options.StabilizationPeriod = 0
	objects, lives := r.collectLive(objects)
	latest, err := readiness.WaitForObjects(waitCtx, r.client, lives, options)
	for i, live := range latest {
		r.updateState(objects[i], func(state *plan.ObjectState) { state.Live = live })
	}
	return err
}

// monitorPods counts only the time during which all pods are ready, so that the replacement of an evicted pod extends the analysis.
func monitorPods(ctx context.Context, r stepRun, checkResult <-chan error) error {
	c, deployment := r.Canary, r.getState(r.Canary.Deployment).Live.Object
	var detector diagnostics.RegressionDetector
	var readyTime, unreadyTime time.Duration
	for polledAt := time.Now(); ; {
		readyCount, diagnosis, err := detector.InspectPods(ctx, r.client, deployment)
		if err != nil {
			return deployment.WrapRequestError("its pods cannot be listed", err)
		}
		if readyCount >= c.PodCount {
			readyTime += time.Since(polledAt)
		} else {
			unreadyTime += time.Since(polledAt)
		}
		polledAt = time.Now()
		switch {
		case diagnosis.Reason != "":
			failure := deployment.NewFailure(diagnosis.Reason, "%s", diagnosis.Message)
			failure.Events, failure.Hint = diagnosis.Events, diagnosis.Hint
			failure.Logs = diagnosis.FetchLogs(ctx, r.client, r.Readiness.RegisterSecret)
			return failure
		case unreadyTime > r.client.Timeout:
			return deployment.NewFailure(report.TimedOut, "%d of %d pods are ready after %s", readyCount, c.PodCount, r.client.Timeout)
		case checkResult != nil: // the wait for the checks reports the progress
		case readyTime >= c.Duration && readyCount >= c.PodCount:
			return nil
		default:
			r.SetPending([]report.Pending{{Ref: c.Deployment.Ref, Message: fmt.Sprintf("analyzing for %s: %d of %d pods ready", c.Duration, readyCount, c.PodCount)}})
		}
		select {
		case err := <-checkResult:
			if err != nil {
				return err
			}
			checkResult = nil
		case <-time.After(canaryPollInterval):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// describeAbort returns the failures of cause, without the commands that inspect the deleted objects, and one that states the consequences.
func describeAbort(r stepRun, cause error) error {
	var errs []error
	for _, failure := range report.ListFailures(cause) {
		if strings.HasPrefix(failure.Hint, "kubectl -n ") {
			failure.Hint = ""
		}
		errs = append(errs, &failure)
	}
	var jobs []report.Ref
	for _, object := range r.plan.Objects {
		if kube.IsRunToCompletion(object.ID) && object.Role != plan.Temporary && object.IsWritten() && r.getState(object).IsDone {
			jobs = append(jobs, object.ID.GetRef())
		}
	}
	message := "its canary failed, so neither it nor its configuration was changed"
	if len(jobs) > 0 {
		message += "; these ran and were not reverted: " + report.FormatRefs(jobs)
	}
	summary := r.Canary.Stable.Desired.NewFailure(ReasonCanaryAborted, "%s", message)
	summary.Hint = "fix the new version; or, " + canary.SkipHint
	return errors.Join(append(errs, summary)...)
}

// removeCanary deletes the objects of the canary, and then their entries. It continues for storage.CleanupGracePeriod after ctx is cancelled.
func removeCanary(ctx context.Context, r stepRun) error {
	graceCtx, cancel := task.NewGracePeriodContext(ctx, storage.CleanupGracePeriod)
	defer cancel()
	lives, err := task.MapConcurrently(graceCtx, r.Objects, func(object *plan.Object) (*kube.Live, error) { return findCreatedObject(graceCtx, r, object) })
	lives = slices.DeleteFunc(lives, func(live *kube.Live) bool { return live == nil })
	if err := errors.Join(err, r.client.DeleteAndWait(graceCtx, lives, deletionProgress{Progress: r})); err != nil {
		r.LogWarningf(report.Source{}, r.Canary.Deployment.Ref, "the canary may still be running; the next apply or sweep deletes it")
		return err
	}
	for _, object := range r.Objects {
		r.updateState(object, func(state *plan.ObjectState) { *state = plan.ObjectState{IsStarted: true, IsDone: true} })
	}
	return writeRecord(ctx, r)
}

// findCreatedObject returns nil if the run has not created object. It reads one whose create request had no successful response.
func findCreatedObject(ctx context.Context, r stepRun, object *plan.Object) (*kube.Live, error) {
	if state := r.getState(object); state.Live != nil || !state.IsStarted {
		return state.Live, nil
	}
	content, err := r.client.GetObject(ctx, object.Resource, object.ID.Namespace, object.ID.Name)
	if content == nil || kube.GetLabel(content, kube.ReleaseLabel) != r.Store.GetLabelValue() {
		return nil, err
	}
	return object.NewLive(content), nil
}
