package command

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/gkeup/gkeup/internal/execute"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/planner"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/release"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

// RunRollback deploys the stored content of options.Revision or, if that is 0, of the newest successful
// revision before the current one. It changes neither the GKE cluster nor the release's expiry.
func RunRollback(ctx context.Context, options Options, reporter *report.Reporter) error {
	s := newSession(options, reporter)
	s.announceDryRun()
	r, err := openRelease(ctx, s, false)
	if err != nil {
		return err
	}
	defer r.releaseLock(ctx)
	revision, err := r.store.History().SelectRevision(r.store.Key, cmp.Or(r.Revision, r.store.History().GetRollbackTarget().Number))
	if err != nil {
		return err
	}
	reporter.StartPhase("Plan")
	reporter.LogInfof(r.key.GetRef(), "rolling back to %s", describeRevision(revision))
	desired, err := loadRollback(ctx, r, revision)
	if err == nil && !r.DryRun {
		err = r.publishConnection()
	}
	if err != nil {
		return err
	}
	desired.Forget = r.Forget
	return deployRollback(ctx, r, approval{confirm: r.ConfirmPlan}, desired, nil)
}

func loadRollback(ctx context.Context, r *run, revision storage.Revision) (plan.Desired, error) {
	stored, partErr, err := r.store.Chunks().LoadRevision(ctx, revision)
	report.WarnAbout(r.reporter, partErr, "the objects with secrets in that namespace are left unmodified")
	return release.Restore(stored, revision.Number), err
}

// deployRollback is the part that the command and the input share. inventory is planner.Options.Inventory.
func deployRollback(ctx context.Context, r *run, approval approval, desired plan.Desired, inventory []plan.Entry) error {
	_, err := r.executePlans(ctx, approval, func(ctx context.Context, _ execute.Result) (proposal, error) {
		if err := r.waitForOtherRun(ctx); err != nil {
			return proposal{}, err
		}
		options := r.getPlannerOptions()
		options.Selection, options.Inventory = r.Selection, inventory
		p, err := planner.New(ctx, options, plan.Rollback).Plan(ctx, desired, planner.RestoreImages)
		return proposal{Plan: p}, err
	})
	return err
}

// rollBackFailedRun implements the rollback input: it deploys the last successful revision of history, which is from before the run.
func rollBackFailedRun(ctx context.Context, r *run, history storage.History, failed execute.Result) error {
	deployed := history.GetDeployed()
	isBehind := deployed.HasContent() && deployed.Number != history.GetCurrent().Number
	if !isBehind && !failed.Plan.HasApplies() {
		return nil
	}
	r.reporter.StartPhase("Roll back")
	r.shown.Clear()
	desired := release.Reconstruct(failed.Plan, failed.States)
	if deployed.HasContent() {
		stored, err := loadRollback(ctx, r, deployed)
		report.WarnAbout(r.reporter, err, "restoring the values from before this run")
		if err == nil {
			desired = stored
		}
	}
	desired = release.ReturnAdopted(desired, failed.Plan, failed.States)
	desired.Forget = listForgotten(failed.Plan, desired)
	err := r.store.Client().RefreshDiscovery(ctx) // the failed run may have added CRDs
	if err == nil {
		err = deployRollback(ctx, r, approval{}, desired, failed.Plan.BuildRecord(failed.States).Entries)
	}
	if err == nil {
		r.reporter.LogInfof(report.Ref{}, "Rolled back.")
	}
	var errs []error
	for _, failure := range report.ListFailures(err) {
		failure.Message = "while rolling back: " + failure.Message
		errs = append(errs, &failure)
	}
	return errors.Join(errs...)
}

// listForgotten returns the objects that the failed run was to forget, and that restored does not declare. The rollback must not delete them either.
func listForgotten(failed *plan.Plan, restored plan.Desired) (refs policy.Patterns) {
	for _, object := range failed.Objects {
		if object.Role != plan.Obsolete || !failed.Desired.Forget.MatchesObject(object.Ref, object.Chart) {
			continue
		}
		isRestored := slices.ContainsFunc(restored.Objects, func(other plan.DesiredObject) bool {
			ref := other.GetRef()
			return ref.Kind == object.Kind && ref.Name == object.Name && cmp.Or(ref.Namespace, object.Namespace) == object.Namespace
		})
		if !isRestored {
			refs = append(refs, object.Ref)
		}
	}
	return refs
}
