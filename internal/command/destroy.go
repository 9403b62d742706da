package command

import (
	"context"
	"time"

	"github.com/gkeup/gkeup/internal/execute"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/planner"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/report"
)

// expiryFilter reports whether a release or a cluster with this expiry is to be destroyed. It is evaluated under the lock.
type expiryFilter func(expiry time.Time) bool

func isAnyExpiry(time.Time) bool        { return true }
func isEphemeral(expiry time.Time) bool { return !expiry.IsZero() }
func isExpired(expiry time.Time) bool   { return policy.IsExpired(expiry, time.Now()) }

// destruction is a run that deletes a release, and possibly its cluster.
type destruction struct {
	*run
	shouldDestroy expiryFilter
	// input declares the objects of a run without a release.
	input input
	// isExplicit is true if the user named the release, so that its absence is worth a message.
	isExplicit bool
	// hadResources is true if the run that is torn down declared Google Cloud resources.
	hadResources bool
}

// RunDestroy deletes the release and, given a Cluster document, the cluster. It succeeds if they are absent.
func RunDestroy(ctx context.Context, options Options, reporter *report.Reporter) error {
	r, in, err := startDeletion(ctx, newSession(options, reporter), "Destroy", options.Release == "")
	if err == nil {
		in.resources, err = parseResources(in)
	}
	if err != nil {
		return err
	}
	d := destruction{run: r, shouldDestroy: isAnyExpiry, input: in, isExplicit: true}
	if r.isClusterAbsent() {
		return d.destroyResources(ctx)
	}
	if in.document == nil {
		return d.connectAndDestroyRelease(ctx)
	}
	deletions, cluster := policy.Deletions{AllowDelete: r.AllowDelete}, policy.Target{Ref: r.name.GetRef(), Group: policy.GKEGroup}
	if deletions.CheckDeletion(cluster) == nil {
		return d.destroyCluster(ctx, r.connectToCluster(ctx))
	}
	if isEphemeral(r.cluster.GetExpiry()) {
		return d.destroyEphemeralCluster(ctx)
	}
	return &report.Failure{
		Ref: cluster.Ref, Source: in.document.Source, Reason: report.Rejected, Message: "destroy would delete it, and allow_delete does not name it",
		Hint: "set allow_delete: " + cluster.String() + "; to remove only the release, give cluster_name and location, and files without the Cluster document",
	}
}

// startDeletion returns the input and a run whose cluster may be absent, and starts the named phase.
func startDeletion(ctx context.Context, s session, phase string, needsObjects bool) (r *run, in input, err error) {
	s.announceDryRun()
	if in, err = loadOptionalInput(ctx, s, needsObjects); err != nil {
		return nil, in, err
	}
	r = &run{session: s}
	if r.target, err = resolveInputTarget(ctx, s, in); err != nil {
		return nil, in, err
	}
	return r, in, readClusterForDeletion(ctx, r, phase)
}

func readClusterForDeletion(ctx context.Context, r *run, phase string) error {
	if r.google != nil && r.name.Cluster == "" { // the run needs only a project
		r.reporter.StartPhase(phase)
		return nil
	}
	switch err := r.readCluster(ctx); {
	case err != nil:
		return err
	case r.isClusterAbsent():
		r.reporter.LogInfof(r.name.GetRef(), "does not exist")
	default:
		r.reporter.StartPhase(phase)
	}
	return nil
}

func (d destruction) connectAndDestroyRelease(ctx context.Context) error {
	if err := d.connectToCluster(ctx); err != nil {
		return err
	}
	return d.destroyRelease(ctx)
}

// destroyRelease deletes the release's objects. A second plan then deletes the namespaces that have become empty.
func (d destruction) destroyRelease(ctx context.Context) error {
	defer d.releaseLock(ctx)
	_, err := d.executePlans(ctx, approval{confirm: d.ConfirmPlan}, func(ctx context.Context, previous execute.Result) (proposal, error) {
		p, err := d.planRelease(ctx, previous)
		isAbsent := err == nil && p != nil && len(p.Steps)+len(p.Messages) == 0
		if isAbsent && previous.Plan == nil && d.isExplicit && d.key.Name != "" {
			d.reporter.LogWarningf(report.Source{}, d.key.GetRef(), "does not exist%s", describeSimilarReleases(ctx, d.run))
		}
		if err == nil && p != nil && (previous.Replan == nil || previous.Replan.Type == plan.StepLock) {
			err = d.addResourceDeletions(ctx, p, false)
		}
		return proposal{Plan: p}, err
	})
	return err
}

// planRelease returns the plan toward an empty Desired, or nil if the release is not to be destroyed.
func (d destruction) planRelease(ctx context.Context, previous execute.Result) (*plan.Plan, error) {
	if err := d.waitForOtherRun(ctx); err != nil {
		return nil, err
	}
	if record, hasRecord := d.store.Record(); !d.shouldDestroy(record.Expiry) {
		if hasRecord {
			d.reporter.LogInfof(report.Ref{}, "The workloads stay: they have no ttl, or it was renewed.")
		}
		return nil, nil
	}
	options := d.getPlannerOptions()
	if previous.Plan != nil {
		options.Inventory = previous.Plan.BuildCommittedRecord(previous.States).Entries
	}
	p := planner.New(ctx, options, plan.Delete)
	if d.key.Name == "" && previous.Plan == nil && d.input.hasWorkloads() {
		declared, _, err := renderManifests(ctx, d.session, p, d.input)
		if err == nil {
			err = p.AssumeDeployed(declared)
		}
		if err != nil {
			return nil, err
		}
	}
	return p.Plan(ctx, plan.Desired{Operation: plan.Delete}, planner.RestoreImages)
}
