// Package apply executes the steps of a plan. It is the only code that writes or deletes a release's objects.
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/readiness"
	"github.com/gkeup/gkeup/internal/release/plan"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

// Result is how far the execution of Plan has come.
type Result struct {
	Plan *plan.Plan
	// States has one element for each of Plan.Objects.
	States []plan.ObjectState
}

// NewResult returns the Result of p before any step has run.
func NewResult(p *plan.Plan) Result { return Result{p, p.GetInitialStates()} }

// ListLiveObjects returns the desired objects that exist, as last observed.
func (r Result) ListLiveObjects() []*kube.Live {
	return r.selectObjects(func(object *plan.Object, state plan.ObjectState) bool { return object.IsDesired() && state.Live != nil })
}

// ListAppliedObjects returns the live objects that match their desired state.
func (r Result) ListAppliedObjects() []*kube.Live { return r.selectObjects((*plan.Object).IsApplied) }

func (r Result) selectObjects(matches func(*plan.Object, plan.ObjectState) bool) (objects []*kube.Live) {
	for i, state := range r.States {
		if matches(&r.Plan.Objects[i], state) {
			objects = append(objects, state.Live)
		}
	}
	return objects
}

// Executor runs steps against one release.
type Executor struct {
	Store    *storage.Store
	Progress report.Progress
	// Readiness configures the waits. The executor sets its ReleaseObjects and Progress.
	Readiness readiness.Options
	// VerifiesWrites fails a write after which the workload is paused or scaled to 0 by another client.
	VerifiesWrites bool
}

// execution is the state of one call of ExecuteSteps.
type execution struct {
	Executor
	client *kube.Client
	// mu guards result.States and pending, and storeMu guards Store.
	mu, storeMu sync.Mutex
	result      Result
	// pending holds what each running step waits for.
	pending [][]report.Pending
}

// stepRunner executes one step. It is also the step's Progress, which merges the pending lists of concurrent steps.
type stepRunner struct {
	*execution
	report.Progress
	plan.Step
	index int
}

func (r stepRunner) SetPending(pending []report.Pending) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending[r.index] = pending
	r.Progress.SetPending(slices.Concat(r.pending...))
}

// errAborted ends the waits of the other steps once one step has failed.
var errAborted = errors.New("another step has failed")

// ExecuteSteps runs steps of previous.Plan, each as soon as the steps in its After are complete. After a failure it starts
// no further step and ends the waits. It does not modify previous, and returns the new Result also with an error.
func (e Executor) ExecuteSteps(ctx context.Context, previous Result, steps ...plan.Step) (Result, error) {
	x := &execution{
		Executor: e, client: e.Store.Client(), result: Result{previous.Plan, slices.Clone(previous.States)}, pending: make([][]report.Pending, len(steps)),
	}
	waitCtx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	errs, done := make([]error, len(steps)), make([]chan struct{}, len(steps))
	var running sync.WaitGroup
	for i, step := range steps {
		done[i] = make(chan struct{})
		running.Go(func() {
			defer close(done[i])
			for _, index := range step.After {
				<-done[index]
			}
			if waitCtx.Err() != nil {
				return
			}
			if err := (stepRunner{x, e.Progress, step, i}).executeStep(ctx, waitCtx); err != nil && !errors.Is(err, errAborted) {
				errs[i] = err
				abort(errAborted)
			}
		})
	}
	running.Wait()
	return x.result, cmp.Or(errors.Join(errs...), context.Cause(ctx))
}

// executeStep uses waitCtx for readiness waits, and ctx for everything else.
func (r stepRunner) executeStep(ctx, waitCtx context.Context) error {
	switch r.Type {
	case plan.StepApply:
		return r.writeObjects(ctx, r.applyObject)
	case plan.StepPatch:
		return r.writeObjects(ctx, r.patchObject)
	case plan.StepDelete:
		return r.deleteObjects(ctx, r.Objects)
	case plan.StepDeleteUnreferenced:
		return r.deleteUnreferencedObjects(ctx)
	case plan.StepDeleteUnstartedJobs:
		return r.deleteUnstartedJobs(ctx)
	case plan.StepDeleteFailedPods:
		return r.deleteFailedPods(ctx)
	case plan.StepFinishHooks:
		return r.finishHooks(ctx)
	case plan.StepWaitForReady:
		return r.waitForReady(ctx, waitCtx)
	case plan.StepWaitForJobs:
		return r.waitForJobs(waitCtx)
	case plan.StepWaitForDeletion:
		return r.waitForTerminatingObjects(waitCtx)
	case plan.StepWriteRecord:
		return r.writeRecord(ctx)
	case plan.StepCommitRecord:
		return r.Store.WriteRecord(ctx, r.result.Plan.BuildCommittedRecord(r.getResult().States))
	case plan.StepDeleteRecord:
		return r.Store.DeleteRecord(ctx)
	}
	return fmt.Errorf("unknown step type %q", r.Type)
}

func (x *execution) writeRecord(ctx context.Context) error {
	x.storeMu.Lock()
	defer x.storeMu.Unlock()
	return x.Store.WriteRecord(ctx, x.result.Plan.BuildRecord(x.getResult().States))
}

func (x *execution) getObject(index int) *plan.Object { return &x.result.Plan.Objects[index] }

func (x *execution) getState(index int) plan.ObjectState {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.result.States[index]
}

// getResult returns a copy of the current result.
func (x *execution) getResult() Result {
	x.mu.Lock()
	defer x.mu.Unlock()
	return Result{x.result.Plan, slices.Clone(x.result.States)}
}

func (x *execution) updateState(index int, update func(*plan.ObjectState)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	update(&x.result.States[index])
}
