package command

import (
	"context"
	"errors"
	"slices"

	"github.com/gkeup/gkeup/internal/execute"
	"github.com/gkeup/gkeup/internal/gke"
	"github.com/gkeup/gkeup/internal/google/resource"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/planner"
	"github.com/gkeup/gkeup/internal/readiness"
	"github.com/gkeup/gkeup/internal/release/schedule"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

// RunPlan reports what RunApply would change, and writes nothing.
func RunPlan(ctx context.Context, options Options, reporter *report.Reporter) error {
	options.DryRun = true
	return runApplication(ctx, newSession(options, reporter))
}

// RunApply reconciles the cluster, applies the workloads, waits until they run, and sets the outputs.
func RunApply(ctx context.Context, options Options, reporter *report.Reporter) error {
	return runApplication(ctx, newSession(options, reporter))
}

func runApplication(ctx context.Context, s session) (err error) {
	a := &application{run: &run{session: s}}
	a.announceDryRun()
	if !a.DryRun {
		a.newOutputs().Publish(nil)
	}
	if a.input, err = loadInput(ctx, a.session); err != nil {
		return err
	}
	if err := a.planGoogleCloud(ctx); err != nil {
		return err
	}
	a.isClusterPending = a.clusterPlan != nil
	defer a.releaseLock(ctx)
	result, err := a.executePlans(ctx, approval{a.PlanDigest, a.ConfirmPlan}, a.buildPlan)
	// A conflict is another client's change, which a rollback would overwrite.
	if result.CanRollBack && a.Rollback && ctx.Err() == nil && !hasFailureReason(err, readiness.ReasonConflict) {
		return errors.Join(err, rollBackFailedRun(ctx, a.run, a.history, result))
	}
	return err
}

// application is a run of the commands apply and plan.
type application struct {
	*run
	input input
	// clusterPlan is nil unless the run manages the cluster. isClusterPending is true until it has been applied.
	clusterPlan      *gke.Plan
	isClusterPending bool
	resources        resource.Plan
	// history is the release's when its workloads were last planned.
	history storage.History
}

// buildPlan returns the plan of what is left of the run. While the cluster's changes
// are pending, it previews the workloads, so that an error in them precedes every write.
func (a *application) buildPlan(ctx context.Context, previous execute.Result) (p proposal, err error) {
	if previous.Reconciled != nil { // the endpoint may have changed
		a.reconciled, a.cluster, a.store, a.isClusterPending = *previous.Reconciled, previous.Reconciled.Cluster, nil, false
	}
	if previous.Reconciled != nil && previous.Plan.HasStep(plan.StepReconcileResource) { // some of those steps are done
		if err := a.planDesiredResources(ctx); err != nil {
			return p, err
		}
	}
	switch {
	case a.isPreview() && len(a.clusterPlan.Changes) == 0:
		return proposal{Plan: &plan.Plan{Cluster: a.clusterPlan, Steps: schedule.ReconcileCluster(a.clusterPlan, nil)}, isPreliminary: true}, nil
	case a.input.hasWorkloads():
		p, err = a.planWorkloads(ctx)
	default:
		p, err = a.planClusterOnly(ctx)
	}
	if p.Plan == nil {
		return p, err
	}
	if a.clusterPlan != nil {
		p.Cluster, p.Steps = a.clusterPlan, schedule.RetirePools(p.Steps, a.clusterPlan)
	}
	if a.isClusterPending {
		p.Steps = schedule.ReconcileCluster(a.clusterPlan, p.Steps)
	}
	return p, errors.Join(err, a.addResourceSteps(ctx, p.Plan))
}

// isPreview reports whether the plan precedes the changes of the cluster in a run that makes them.
func (a *application) isPreview() bool { return a.isClusterPending && !a.DryRun }

// planClusterOnly leaves the release unmodified, because partial input must not empty it. It connects only if a step needs the control plane.
func (a *application) planClusterOnly(ctx context.Context) (proposal, error) {
	p := proposal{Plan: &plan.Plan{Steps: schedule.WaitForCluster()}}
	if a.isPreview() || a.isClusterAbsent() {
		return p, nil
	}
	if err := a.publishConnection(); err != nil || a.DryRun {
		return p, err
	}
	retiresPools := a.clusterPlan != nil && len(a.clusterPlan.RetiredPools) > 0
	if a.newExecutor().NeedsNodes(p.Plan) || retiresPools || len(a.Outputs) > 0 || a.LoadBalancer.Name != "" {
		a.key.Name = ""
		return p, a.connectToCluster(ctx)
	}
	return p, nil
}

func (a *application) planWorkloads(ctx context.Context) (proposal, error) {
	err := a.prepareConnection(ctx)
	if hasFailureReason(err, reasonUnreachable) && a.isClusterPending && len(a.clusterPlan.Changes) > 0 && a.PlanDigest == "" {
		report.WarnAbout(a.reporter, err, "the workloads are checked once the cluster has changed") // the change may open the endpoint
		_, err = a.input.digests.Wait()
		return proposal{Plan: &plan.Plan{Steps: schedule.WaitForCluster()}}, err
	}
	if err != nil {
		return proposal{}, err
	}
	options := a.getPlannerOptions()
	options.Selection, options.AddonKinds, options.Google = a.Selection, a.cluster.ListAddonKinds(), a.resources.Inventory
	if a.clusterPlan != nil {
		options.AddonKinds = slices.Concat(options.AddonKinds, a.clusterPlan.AddonKinds)
	}
	p, err := planManifests(ctx, a.session, planner.New(ctx, options, plan.Apply), a.input)
	if p.Plan == nil {
		return p, err
	}
	return p, errors.Join(err, checkGoogleResources(ctx, a.run, p.Plan, a.listDeclaredPaths()))
}

// prepareConnection connects to the cluster if that exists and, unless the plan is a preview, makes the release ready for it.
func (a *application) prepareConnection(ctx context.Context) error {
	if a.isClusterAbsent() {
		return nil
	}
	if a.store == nil {
		if err := a.connectToCluster(ctx); err != nil || a.isPreview() {
			return err
		}
		if err := a.publishConnection(); err != nil {
			return err
		}
	}
	if !a.DryRun {
		a.getKnownNodes = execute.PrefetchNodes(ctx, a.store)
	}
	err := a.waitForOtherRun(ctx)
	a.history = a.store.History()
	return err
}
