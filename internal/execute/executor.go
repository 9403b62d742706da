// Package execute runs the steps of a Plan. Every write of a run starts here.
package execute

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/drain"
	"github.com/gkeup/gkeup/internal/gke"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/readiness"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

// Executor runs plans against one cluster and one release.
type Executor struct {
	Reporter *report.Reporter
	// Store is nil if the control plane has not been contacted. The plan then has no step that needs it.
	Store   *storage.Store
	Cluster Cluster
	// GetGoogleClient returns the client for a StepReconcileResource, also if the cluster is a kubeconfig's.
	GetGoogleClient func() (*gke.Client, error)
	Outputs         Outputs
	// Readiness configures the waits. The executor sets its ReleaseObjects and Progress.
	Readiness readiness.Options
	// Wait, MinNodes and HistoryLimit are the inputs of those names.
	Wait         bool
	MinNodes     *int
	HistoryLimit int
	Origin       storage.Origin
	// GetKnownNodes, unless it is nil, returns nodes that were listed earlier in the run.
	GetKnownNodes func() []*unstructured.Unstructured
}

// Cluster is the GKE cluster of a run. It is zero for a kubeconfig's.
type Cluster struct {
	Client *gke.Client
	Name   gke.Name
	// ApplyResult has the cluster as last read, and the result of an earlier plan's StepReconcileCluster, if any.
	gke.ApplyResult
	Timeout time.Duration
}

// Result is how far the execution of Plan has come.
type Result struct {
	Plan   *plan.Plan
	States plan.States
	// Reconciled is set by StepReconcileCluster.
	Reconciled *gke.ApplyResult
	// Replan is the step that has asked for a new plan, or nil.
	Replan *plan.Step
	// CanRollBack is true if the step that failed triggers the rollback input.
	CanRollBack bool
}

// NewResult returns the Result of p before its first step.
func NewResult(p *plan.Plan) Result { return Result{Plan: p, States: p.NewStates()} }

// ListLiveObjects returns the objects of the release that exist, as last observed.
func (r Result) ListLiveObjects() []*kube.Live {
	return r.collectLive(func(object *plan.Object) bool { return object.IsDesired() || object.Role.IsExcluded() })
}

// ListAppliedObjects returns the live objects that match their desired state.
func (r Result) ListAppliedObjects() []*kube.Live { return r.collectLive(r.States.IsApplied) }

func (r Result) collectLive(matches func(*plan.Object) bool) (objects []*kube.Live) {
	for _, object := range r.Plan.Objects {
		if live := r.States[object].Live; live != nil && object.Role != plan.CreateOnly && matches(object) {
			objects = append(objects, live)
		}
	}
	return objects
}

// execution is the state of one call of Execute.
type execution struct {
	Executor
	plan *plan.Plan
	// client and revisions are nil if Store is.
	client    *kube.Client
	revisions *storage.RevisionWriter
	// abortCtx also ends when another step fails. Waits use it; a write is never interrupted for that.
	abortCtx context.Context

	// mu guards the fields below, and storeMu the record in Store.
	mu, storeMu sync.Mutex
	result      Result
	// pending holds what each running step waits for.
	pending map[*plan.Step][]report.Pending
	// outputSources is set by StepWaitForOutputs, and cleanup by StepCleanUpCluster.
	outputSources []*kube.Live
	cleanup       *drain.Cleanup
}

// stepRun is the execution of one step. It is also the step's Progress, which merges the pending lists of concurrent steps.
type stepRun struct {
	*execution
	report.Progress
	*plan.Step
}

// SetPending replaces what the step waits for.
func (r stepRun) SetPending(pending []report.Pending) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending[r.Step] = pending
	var merged []report.Pending
	for _, step := range r.plan.Steps {
		merged = append(merged, r.pending[step]...)
	}
	r.Progress.SetPending(merged)
}

var (
	// errAborted ends the waits of the other steps once one step has failed.
	errAborted = errors.New("another step has failed")
	errReplan  = errors.New("the run needs a new plan")
)

var handlers = map[plan.StepType]func(context.Context, stepRun) error{
	plan.StepStartPhase: func(_ context.Context, r stepRun) error { r.Reporter.StartPhase(r.Phase); return nil },
	plan.StepReplan:     func(context.Context, stepRun) error { return errReplan },

	plan.StepReconcileCluster:  reconcileCluster,
	plan.StepReconcileResource: reconcileResource,
	plan.StepRetirePools:       retirePools,
	plan.StepCleanUpCluster:    cleanUpCluster,
	plan.StepDeleteCluster:     deleteCluster,

	plan.StepApply:              func(ctx context.Context, r stepRun) error { return writeObjects(ctx, r, applyObject) },
	plan.StepPatch:              func(ctx context.Context, r stepRun) error { return writeObjects(ctx, r, patchObject) },
	plan.StepDelete:             func(ctx context.Context, r stepRun) error { return deleteObjects(ctx, r, r.Objects) },
	plan.StepDeleteUnreferenced: deleteUnreferencedObjects,
	plan.StepDeleteFailedPods:   deleteFailedPods,
	plan.StepRunCanary:          runCanary,
	plan.StepFinishHooks:        finishHooks,
	plan.StepDeleteHooks:        func(ctx context.Context, r stepRun) error { return deleteHooks(ctx, r, r.Objects) },

	plan.StepWaitForNodes:    waitForNodes,
	plan.StepWaitForKinds:    waitForKinds,
	plan.StepWaitForDeletion: waitForTerminatingObjects,
	plan.StepWaitForJobs:     waitForJobs,
	plan.StepWaitForReady:    waitForReady,
	plan.StepWaitForOutputs:  waitForOutputs,
	plan.StepCheckFirewalls:  checkFirewalls,
	plan.StepVerify:          verifyObjects,

	plan.StepLock:             acquireLock,
	plan.StepStoreAdoption:    storeAdoption,
	plan.StepBeginRevision:    beginRevision,
	plan.StepStoreRevision:    func(ctx context.Context, r stepRun) error { r.revisions.StoreRevision(ctx); return nil },
	plan.StepWriteChartStates: writeChartStates,
	plan.StepWriteRecord:      writeRecord,
	plan.StepCommit:           commitRecord,
	plan.StepDeleteRevisions:  func(ctx context.Context, r stepRun) error { return r.Store.DeleteRevisions(ctx) },
	plan.StepDeleteRecord:     func(ctx context.Context, r stepRun) error { return r.Store.DeleteRecord(ctx) },
}

// Execute runs each step of p as soon as those in its After are complete. After a failure it starts no further
// step, ends the waits, and marks the run's revision as failed. It sets the outputs, and returns the Result, also with an error.
func (e Executor) Execute(ctx context.Context, p *plan.Plan) (Result, error) {
	abortCtx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	x := &execution{Executor: e, plan: p, abortCtx: abortCtx, result: NewResult(p), pending: map[*plan.Step][]report.Pending{}}
	if e.Store != nil {
		x.client, x.revisions = e.Store.Client(), storage.NewRevisionWriter(e.Store)
	}
	errs, done := make([]error, len(p.Steps)), map[*plan.Step]chan struct{}{}
	for _, step := range p.Steps {
		done[step] = make(chan struct{})
	}
	var running sync.WaitGroup
	for i, step := range p.Steps {
		running.Go(func() {
			defer close(done[step])
			for _, previous := range step.After {
				<-done[previous]
			}
			if abortCtx.Err() == nil {
				errs[i] = x.runStep(ctx, step, abort)
			}
		})
	}
	running.Wait()
	err := cmp.Or(errors.Join(errs...), context.Cause(ctx))
	finishRun(ctx, x, err == nil)
	return x.result, err
}

func (x *execution) runStep(ctx context.Context, step *plan.Step, abort context.CancelCauseFunc) error {
	err := handlers[step.Type](ctx, stepRun{x, x.Reporter, step})
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case err == nil, errors.Is(err, errAborted):
		return nil
	case errors.Is(err, errReplan):
		x.result.Replan, err = step, nil
	case step.OnFailure == plan.Warn && ctx.Err() == nil:
		report.WarnAbout(x.Reporter, err, "the cluster is deleted all the same")
		return nil
	case step.OnFailure == plan.StopAndRollBack:
		x.result.CanRollBack = true
	}
	abort(errAborted)
	return err
}

func (x *execution) getState(object *plan.Object) plan.ObjectState {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.result.States[object]
}

func (x *execution) updateState(object *plan.Object, update func(*plan.ObjectState)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	state := x.result.States[object]
	update(&state)
	x.result.States[object] = state
}

// copyResult returns the current result.
func (x *execution) copyResult() Result {
	x.mu.Lock()
	defer x.mu.Unlock()
	return Result{Plan: x.plan, States: maps.Clone(x.result.States)}
}

// collectLive returns the last observed state of each of objects, without the objects that do not exist.
func (x *execution) collectLive(objects []*plan.Object) (existing []*plan.Object, lives []*kube.Live) {
	existing = slices.DeleteFunc(slices.Clone(objects), func(object *plan.Object) bool { return x.getState(object).Live == nil })
	for _, object := range existing {
		lives = append(lives, x.getState(object).Live)
	}
	return existing, lives
}
