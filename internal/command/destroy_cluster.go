package command

import (
	"context"
	"errors"
	"slices"

	"github.com/gkeup/gkeup/internal/drain"
	"github.com/gkeup/gkeup/internal/execute"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/schedule"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

// destroyEphemeralCluster destroys a cluster that has a ttl. If it holds another unexpired release, only the target's release is destroyed.
func (d destruction) destroyEphemeralCluster(ctx context.Context) error {
	ref := d.name.GetRef()
	switch err := d.connectToCluster(ctx); {
	case hasFailureReason(err, reasonUnreachable) && isExpired(d.cluster.GetExpiry()), err != nil && d.cluster.IsFailed():
		return d.destroyCluster(ctx, err)
	case hasFailureReason(err, reasonUnreachable):
		return errors.Join(err, &report.Failure{
			Ref: ref, Reason: report.Rejected, Message: "is not deleted: it has not expired, and its releases cannot be listed",
			Hint: "to delete it with every release in it, set allow_delete: " + ref.String(),
		})
	case err != nil:
		return err
	}
	releases, err := storage.ListReleases(ctx, d.store.Client(), "")
	if err != nil {
		return err
	}
	for _, summary := range releases {
		if !isExpired(summary.Expiry) && (summary.Key != d.key || !d.shouldDestroy(summary.Expiry)) {
			d.reporter.LogInfof(ref, "stays, because it holds %s", summary.GetRef())
			return d.destroyRelease(ctx)
		}
	}
	return d.destroyCluster(ctx, nil)
}

// destroyCluster deletes the release, the objects whose cloud resources would leak, and the cluster. connectErr is the result of
// connect. An ephemeral or failed cluster is deleted even if the rest fails, because it would otherwise incur costs indefinitely.
func (d destruction) destroyCluster(ctx context.Context, connectErr error) error {
	defer d.releaseLock(ctx)
	d.shouldDestroy = isAnyExpiry
	_, err := d.executePlans(ctx, approval{confirm: d.ConfirmPlan}, func(ctx context.Context, _ execute.Result) (proposal, error) {
		deletion := schedule.ClusterDeletion{
			Ref: d.name.GetRef(), IsUnreachable: connectErr != nil, IsForced: isEphemeral(d.cluster.GetExpiry()) || d.cluster.IsFailed(),
		}
		p, err := plan.NewDeletion(), connectErr
		if err == nil {
			p, deletion.Cleanup, err = d.planCleanup(ctx)
		}
		if err != nil && (!deletion.IsForced || ctx.Err() != nil) {
			return proposal{}, err
		}
		report.WarnAbout(d.reporter, err, "the cluster is deleted all the same")
		deletion.Release = p.Steps
		p.Steps = schedule.DeleteCluster(deletion)
		return proposal{Plan: p}, d.addResourceDeletions(ctx, p, true)
	})
	return err
}

// planCleanup returns the plan that destroys the release, which is empty if that fails, and the other changes that precede the deletion of the cluster.
func (d destruction) planCleanup(ctx context.Context) (*plan.Plan, []report.Change, error) {
	p, planErr := d.planRelease(ctx, execute.Result{})
	if planErr != nil {
		p = plan.NewDeletion()
	}
	resources, err := drain.ListCloudResources(ctx, d.store.Client())
	isListed := map[report.Ref]bool{}
	for _, change := range p.ListChanges() {
		isListed[change.Ref] = true
	}
	return p, slices.DeleteFunc(resources.ListChanges(), func(change report.Change) bool { return isListed[change.Ref] }), errors.Join(planErr, err)
}
