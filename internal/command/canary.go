package command

import (
	"context"
	"errors"

	"github.com/gkeup/gkeup/internal/execute"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/planner"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

// sweepCanary deletes the canary of the release of summary, unless its run still holds the lock.
func sweepCanary(ctx context.Context, sweep *run, summary storage.Summary) error {
	if storage.ResolvePendingStatus(ctx, sweep.store.Client(), summary.Key, summary.History).GetCurrent().Status == storage.StatusPending {
		return nil
	}
	r, err := openListedRelease(ctx, sweep, summary.Key)
	if err != nil {
		return err
	}
	defer r.releaseLock(ctx)
	_, err = r.executePlans(ctx, approval{confirm: r.ConfirmPlan}, func(ctx context.Context, _ execute.Result) (proposal, error) {
		if err := r.waitForOtherRun(ctx); err != nil {
			return proposal{}, err
		}
		if _, hasRecord := r.store.Record(); !hasRecord || r.store.IsRecordCorrupt() { // the write would make an incomplete record look valid
			return proposal{}, nil
		}
		p, err := planner.New(ctx, r.getPlannerOptions(), plan.Delete).PlanCanaryRemoval(ctx)
		return proposal{Plan: p}, err
	})
	return err
}

// markCanaries gives the objects of a canary the status "canary", and returns a failure for each
// canary that a killed run has left. p is the plan of the revision current, whose pending status is resolved.
func markCanaries(statuses []report.ObjectStatus, p *plan.Plan, current storage.Revision) error {
	isAbandoned, isCanary := current.Status != storage.StatusPending, map[report.Ref]bool{}
	message := "a run is analyzing it"
	if isAbandoned {
		message = "left by an interrupted run"
	}
	var errs []error
	for _, object := range p.Objects {
		isCanary[object.ID.GetRef()] = object.Recorded.IsCanary && object.Live != nil
		if isCanary[object.ID.GetRef()] && isAbandoned && object.ID.GroupKind == kube.Deployment {
			failure := object.Desired.NewFailure("CanaryAbandoned", "is a canary that receives requests, and that no run is analyzing")
			failure.Hint = "run apply or sweep, which delete it"
			errs = append(errs, failure)
		}
	}
	for i, status := range statuses {
		if isCanary[status.Ref] {
			statuses[i].Status, statuses[i].Message = "canary", message
		}
	}
	return errors.Join(errs...)
}
