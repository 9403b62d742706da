package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

// RunHistory reports the revisions of the release, newest first.
func RunHistory(ctx context.Context, options Options, reporter *report.Reporter) error {
	s := newSession(options, reporter)
	_, history, err := s.readRelease(ctx)
	if err != nil {
		return err
	}
	revisions := []report.RevisionSummary{}
	for _, revision := range slices.Backward(history) {
		revisions = append(revisions, summarizeRevision(revision))
	}
	if len(revisions) == 0 {
		reporter.LogInfof(report.Ref{}, "No revisions: the next change of the release stores the first.")
	}
	reporter.SetHistory(report.History{Revisions: revisions})
	return nil
}

func summarizeRevision(revision storage.Revision) report.RevisionSummary {
	summary := report.RevisionSummary{
		Revision: revision.Number, Status: revision.Status, Time: revision.Time, RollbackOf: revision.RollbackOf,
		Actor: revision.Actor, Commit: revision.Commit, RunURL: revision.RunURL, Images: revision.Images,
	}
	for _, chart := range revision.Charts {
		summary.Charts = append(summary.Charts, fmt.Sprintf("%s=%s@%s", chart.Name, chart.Chart, chart.Version))
	}
	return summary
}

// describeRevision returns text such as "revision 3 (deployed, 2027-01-02T03:04:05Z, by octocat)".
func describeRevision(revision storage.Revision) string {
	return fmt.Sprintf("revision %d (%s, %s, by %s)", revision.Number, revision.Status, revision.Time.Format(time.RFC3339), cmp.Or(revision.Actor, "an unknown user"))
}

// readTargetWithoutManifests returns the target, whose cluster exists. It uses the manifests only for a Cluster document.
func (s session) readTargetWithoutManifests(ctx context.Context) (target, error) {
	in, err := s.loadOptionalInput(ctx, false)
	if err != nil {
		return target{}, err
	}
	t, err := s.resolveTarget(ctx, in.document)
	if err != nil {
		return t, err
	}
	return s.readExistingCluster(ctx, t)
}

// readReleaseTarget is readTargetWithoutManifests for a command that requires the input release.
func (s session) readReleaseTarget(ctx context.Context) (target, error) {
	if s.Release == "" {
		return target{}, newInputError("gkeup list shows the releases", "the input release is required")
	}
	return s.readTargetWithoutManifests(ctx)
}

// readRelease returns a connection whose store is read-only, and the history of the release, which must exist.
func (s session) readRelease(ctx context.Context) (connection, storage.History, error) {
	t, err := s.readReleaseTarget(ctx)
	if err != nil {
		return connection{}, nil, err
	}
	t.isReadOnly = true
	c, err := s.connectToCluster(ctx, t)
	if err != nil {
		return c, nil, err
	}
	if err := s.checkReleaseExists(ctx, c); err != nil {
		return c, nil, err
	}
	return c, storage.ResolvePendingStatus(ctx, c.client, t.key, c.store.History()), nil
}

// checkReleaseExists returns an error if the release has no record, and warns if that is corrupt.
func (s session) checkReleaseExists(ctx context.Context, c connection) error {
	if _, exists := c.store.GetRecord(); !exists {
		return &report.Failure{Ref: c.key.GetRef(), Reason: "NotFound", Message: "does not exist" + s.describeSimilarReleases(ctx, c), Hint: "check the inputs release and namespace"}
	}
	if c.store.IsRecordCorrupt() {
		s.reporter.LogWarningf(report.Source{}, c.key.GetRef(), "its record is corrupt; the next apply rebuilds it")
	}
	return nil
}
