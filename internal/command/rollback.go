package command

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/gkeup/gkeup/internal/gke"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

// RunRollback deploys the stored objects of options.Revision or, if that is 0, of the newest successful
// revision before the current one. It changes neither the GKE cluster nor the release's expiry.
func RunRollback(ctx context.Context, options Options, reporter *report.Reporter) error {
	options.TTL, options.Rerun, options.PlanDigest = 0, nil, ""
	s := newSession(options, reporter)
	if s.DryRun {
		reporter.RecordPlannedChanges()
	}
	t, err := s.readReleaseTarget(ctx)
	if err != nil {
		return err
	}
	c, err := s.connectToCluster(ctx, t)
	if err != nil {
		return err
	}
	defer c.store.ReleaseLock(ctx)
	in, err := s.loadRollbackInput(ctx, c)
	if err != nil {
		return err
	}
	if s.DryRun {
		w, err := s.planWorkloads(ctx, c, in, nil)
		return s.publishPlan(ctx, t, nil, w, err)
	}
	if err := s.publishConnection(t); err != nil {
		return err
	}
	_, err = s.deployRelease(ctx, c, in, clusterChange{plan: &gke.Plan{}})
	return err
}

func (s session) loadRollbackInput(ctx context.Context, c connection) (input, error) {
	if err := s.checkReleaseExists(ctx, c); err != nil {
		return input{}, err
	}
	revision, err := selectRevision(c.key, c.store.History(), s.Revision)
	if err != nil {
		return input{}, err
	}
	s.reporter.StartPhase("Plan")
	s.reporter.LogInfof(c.key.GetRef(), "rolling back to %s", describeRevision(revision))
	content, err := c.store.LoadContent(ctx, revision)
	return newRevisionInput(revision, content), err
}

// selectRevision returns the revision with number or, if that is 0, the default rollback target.
func selectRevision(key storage.Key, history storage.History, number int) (storage.Revision, error) {
	if revision := history.GetByNumber(cmp.Or(number, history.GetRollbackTarget().Number)); revision.Number != 0 {
		return revision, nil
	}
	var numbers []string
	for _, revision := range history {
		numbers = append(numbers, strconv.Itoa(revision.Number))
	}
	failure := &report.Failure{Ref: key.GetRef(), Reason: "NotFound", Hint: "select a revision from gkeup history, or apply the earlier manifests"}
	switch current, stored := history.GetCurrent().Number, strings.Join(numbers, ", "); {
	case current == 0:
		failure.Message, failure.Hint = "has no revisions; its next change stores the first", "apply the earlier manifests"
	case number == 0:
		failure.Message = fmt.Sprintf("has no successful revision before revision %d; stored revisions: %s", current, stored)
	case number < current:
		failure.Message = fmt.Sprintf("revision %d was pruned by history_limit; stored revisions: %s", number, stored)
	default:
		failure.Message = fmt.Sprintf("revision %d does not exist; stored revisions: %s", number, stored)
	}
	return storage.Revision{}, failure
}
