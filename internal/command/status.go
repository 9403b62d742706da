package command

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/gkeup/gkeup/internal/execute"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/planner"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

// RunStatus reports the readiness, the drift and the outputs of the release from a plan of its current
// revision, without a wait, a write or a dry run. It returns a failure for each object that is not ready.
func RunStatus(ctx context.Context, options Options, reporter *report.Reporter) error {
	r, err := openRelease(ctx, newSession(options, reporter), true)
	if err != nil {
		return err
	}
	client := r.store.Client()
	current := storage.ResolvePendingStatus(ctx, client, r.key, r.store.History()).GetCurrent()
	if current.Number != 0 {
		reporter.LogInfof(r.key.GetRef(), "%s", describeRevision(current))
		reporter.SetOutput("revision", strconv.Itoa(current.Number))
	}
	plannerOptions := r.getPlannerOptions()
	plannerOptions.Comparison = planner.Local
	p, err := planner.New(ctx, plannerOptions, plan.Apply).PlanStatus(ctx)
	if err != nil {
		return err
	}
	statuses, statusErr := planner.ListStatuses(ctx, client, p, r.newExecutor().Readiness, reporter)
	statusErr = errors.Join(statusErr, markCanaries(statuses, p, current))
	reporter.SetHistory(report.History{Objects: statuses, CurrentRevision: summarizeRevision(current)})
	reporter.SetOutput("images", strings.Join(p.Desired.Images, ","))
	outputs := r.newOutputs()
	sources, err := outputs.Fetch(ctx, client, execute.NewResult(p).ListLiveObjects(), false)
	outputs.Publish(sources)
	return errors.Join(statusErr, err)
}
