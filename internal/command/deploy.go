package command

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"

	"github.com/gkeup/gkeup/internal/diagnostics"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/readiness"
	"github.com/gkeup/gkeup/internal/release"
	"github.com/gkeup/gkeup/internal/release/apply"
	"github.com/gkeup/gkeup/internal/release/plan"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

// deployRelease plans and applies the workloads, waits for them, sets the outputs, prunes and
// stores the revision. It returns the applied objects. The caller releases the lock.
func (s session) deployRelease(ctx context.Context, c connection, in input, change clusterChange) ([]*kube.Live, error) {
	w, result, err := s.planDeployment(ctx, c, in, change)
	if err != nil {
		return nil, err
	}
	s.logPlanWarnings(w.Plan)
	history, executor := c.store.History(), s.newExecutor(c)
	executor.Readiness.IsLastRunUnverified = history.GetCurrent().Number > 0 && !history.GetCurrent().IsSuccessful()
	previous, _ := c.store.GetRecord()
	if err := w.charts.saveState(ctx, c.store.Client()); err != nil {
		return nil, err
	}
	if len(w.ListChanges()) > 0 {
		c.store.BeginRevision(ctx, w.draft)
	}
	result, deployErr := s.applyAndVerify(ctx, c, executor, result)
	if err = deployErr; err == nil {
		result, err = s.pruneAndCommit(ctx, c, w, previous, result)
	}
	err = errors.Join(err, s.finishRevision(ctx, c, w.draft, err == nil))
	// A conflict is another client's change, which a rollback would overwrite.
	if deployErr != nil && s.Rollback && in.rollbackOf == 0 && ctx.Err() == nil && !hasFailureReason(deployErr, readiness.ReasonConflict) {
		err = errors.Join(err, s.rollBackFailedRun(ctx, c, history, result))
	}
	return result.ListAppliedObjects(), err
}

// planDeployment returns a confirmed plan, with the lock held if it writes, once the nodes that it needs are Ready.
func (s session) planDeployment(ctx context.Context, c connection, in input, change clusterChange) (w workloadPlan, _ apply.Result, _ error) {
	getNodes := prefetchNodes(ctx, c)
	result, err := release.PlanUnderLock(ctx, s.newExecutor(c), func() (_ *plan.Plan, err error) {
		w, err = s.planWorkloads(ctx, c, in, func(_ *plan.Options, objects []kube.Object) error { return s.waitForAddonKinds(ctx, c, objects) })
		nodes := getNodes()
		if err != nil {
			return nil, err
		}
		s.publishOutputs(c.target, apply.NewResult(w.Plan).ListLiveObjects())
		if len(change.plan.Changes) == 0 { // otherwise it was checked before the cluster changed
			err = s.checkPlanDigest(ctx, c.target, nil, w)
		}
		if err := errors.Join(err, s.checkBlockedRollouts(w.Plan), s.checkGoogleResources(ctx, c.target, w.draft.Objects, w.ListChanges())); err != nil {
			return nil, err
		}
		if err := s.confirmChanges(ctx, w.ListChanges()); err != nil {
			return nil, err
		}
		return w.Plan, s.waitForNodes(ctx, c, s.getNodeRequirement(c.target, change, w.Plan), nodes)
	})
	return w, result, err
}

// checkBlockedRollouts rejects a run that could only report a stopped workload as ready.
func (s session) checkBlockedRollouts(p *plan.Plan) error {
	var errs []error
	for _, drift := range p.Drift {
		if drift.BlocksRollout != "" && s.Wait {
			errs = append(errs, &report.Failure{
				Ref: drift.Ref, Source: drift.Source, Reason: report.Rejected, Message: "was " + drift.BlocksRollout + " outside the manifests, so the declared revision would not run",
				Hint: "set revert_edits to restore it, or make that change in the manifests",
			})
		}
	}
	return errors.Join(errs...)
}

// applyAndVerify runs the part of a deployment that the rollback input covers. It sets the outputs even if it fails.
func (s session) applyAndVerify(ctx context.Context, c connection, executor apply.Executor, result apply.Result) (apply.Result, error) {
	if result.Plan.HasApplies() {
		s.reporter.StartPhase("Apply")
	}
	result, err := executor.ExecuteSteps(ctx, result, result.Plan.ApplySteps...)
	if err == nil && s.Wait {
		s.reporter.StartPhase("Wait")
		result, err = executor.ExecuteSteps(ctx, result, result.Plan.NewFinalWait())
	}
	sources := result.ListLiveObjects()
	if err == nil {
		var diagnosing sync.WaitGroup
		defer diagnosing.Wait()
		if applied := result.ListAppliedObjects(); s.Wait {
			diagnosing.Go(func() { diagnostics.ReportFirewallWarnings(ctx, c.client, applied, s.reporter) })
		}
		sources, err = s.waitForOutputs(ctx, c, sources)
	}
	if s.publishOutputs(c.target, sources); err != nil || !s.Wait {
		return result, err
	}
	return executor.VerifyResult(ctx, result)
}

// pruneAndCommit deletes the obsolete objects and chart state, and commits the record. previous is the record before the run.
func (s session) pruneAndCommit(ctx context.Context, c connection, w workloadPlan, previous storage.Record, result apply.Result) (apply.Result, error) {
	if w.HasAction(report.Delete) {
		s.reporter.StartPhase("Prune")
	}
	executor := s.newExecutor(c)
	result, err := executor.ExecuteSteps(ctx, result, w.PruneSteps...)
	if err == nil {
		err = w.charts.finishState(ctx, c.store.Client())
	}
	if err == nil && w.HasWrites && w.draft.RollbackOf == 0 {
		err = s.pruneChartState(ctx, c, previous, result, w.charts.Charts)
	}
	if err != nil {
		return result, err
	}
	return executor.ExecuteSteps(ctx, result, w.FinalSteps...)
}

// pruneChartState deletes the generated values of the charts that previous has and declared lacks, unless a claim of theirs is retained.
func (s session) pruneChartState(ctx context.Context, c connection, previous storage.Record, result apply.Result, declared []plan.Chart) error {
	var declaredRefs []report.Ref
	for _, chart := range declared {
		declaredRefs = append(declaredRefs, chart.Ref)
	}
	if len(plan.ListRecordedCharts(previous, func(entry storage.Entry) bool { return !slices.Contains(declaredRefs, entry.GetChartRef()) })) == 0 {
		return nil
	}
	retained := plan.ListRecordedCharts(result.Plan.BuildRecord(result.States), func(entry storage.Entry) bool {
		return !entry.IsHook && entry.GetID().GroupKind != kube.CRD && entry.GetID().GroupKind != kube.Namespace
	})
	return deleteChartState(ctx, c.store.Client(), c.key, declaredRefs, retained)
}

func (s session) finishRevision(ctx context.Context, c connection, draft storage.Draft, isSuccessful bool) error {
	number, err := c.store.FinishRevision(ctx, draft, isSuccessful)
	if number > 0 {
		s.reporter.SetOutput("revision", strconv.Itoa(number))
	}
	return err
}
