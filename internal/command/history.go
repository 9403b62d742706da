package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// RunHistory reports the revisions of the release, newest first, or options.Revision with its changes.
func RunHistory(ctx context.Context, options Options, reporter *report.Reporter) error {
	r, err := openRelease(ctx, newSession(options, reporter), true)
	if err != nil {
		return err
	}
	history := storage.ResolvePendingStatus(ctx, r.store.Client(), r.key, r.store.History())
	if options.Revision != 0 {
		return reportRevision(ctx, r, history)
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

// reportRevision reports the difference between the content of r.Revision and of its predecessor.
func reportRevision(ctx context.Context, r *run, history storage.History) error {
	if _, err := r.store.History().SelectRevision(r.store.Key, r.Revision); err != nil {
		return err
	}
	r.reporter.SetHistory(report.History{Revisions: []report.RevisionSummary{summarizeRevision(history.GetByNumber(r.Revision))}})
	numbers := []int{r.Revision, r.Revision - 1}
	contents, err := task.MapConcurrently(ctx, numbers, func(number int) (plan.Desired, error) {
		if number == 0 {
			return plan.Desired{}, nil
		}
		revision, err := r.store.History().SelectRevision(r.store.Key, number)
		if err != nil {
			return plan.Desired{}, err
		}
		content, partErr, err := r.store.Chunks().LoadRevision(ctx, revision)
		report.WarnAbout(r.reporter, partErr, "the objects with secrets in that namespace are not compared")
		return content, err
	})
	if err == nil {
		r.reporter.RecordPlannedChanges(release.CompareRevisions(contents[1], contents[0], r.key.Namespace, r.reporter)...)
	}
	return err
}

func summarizeRevision(revision storage.Revision) report.RevisionSummary {
	summary := report.RevisionSummary{
		Revision: revision.Number, Status: revision.Status, Time: revision.Time, RollbackOf: revision.RollbackOf, Summary: revision.Summary,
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

// findDeclaredCluster returns a run whose cluster exists. It uses the manifests only for a Cluster document.
func findDeclaredCluster(ctx context.Context, s session) (*run, error) {
	in, err := loadOptionalInput(ctx, s, false)
	if err != nil {
		return nil, err
	}
	return findCluster(ctx, s, in.document)
}

// openRelease returns a connected run whose release exists. It warns if the record is corrupt.
func openRelease(ctx context.Context, s session, isReadOnly bool) (*run, error) {
	if s.Release == "" {
		return nil, newInputError("gkeup list shows the releases", "the input release is required")
	}
	r, err := findDeclaredCluster(ctx, s)
	if err != nil {
		return nil, err
	}
	r.isReadOnly = isReadOnly
	if err := r.connectToCluster(ctx); err != nil {
		return nil, err
	}
	if _, exists := r.store.Record(); !exists {
		return nil, &report.Failure{
			Ref: r.key.GetRef(), Reason: "NotFound", Message: "does not exist" + describeSimilarReleases(ctx, r), Hint: "check the inputs release and namespace",
		}
	}
	if r.store.IsRecordCorrupt() {
		s.reporter.LogWarningf(report.Source{}, r.key.GetRef(), "its record is corrupt; the next apply rebuilds it")
	}
	return r, nil
}

// describeSimilarReleases returns a sentence part that names the releases which a mistyped key may have meant, or "".
func describeSimilarReleases(ctx context.Context, r *run) string {
	releases, err := storage.ListReleases(ctx, r.store.Client(), "")
	if err != nil { // the list only improves a message
		releases, _ = storage.ListReleases(ctx, r.store.Client(), r.key.Namespace)
	}
	var names []string
	for _, summary := range releases {
		if summary.Name == r.key.Name || summary.Namespace == r.key.Namespace {
			names = append(names, summary.GetRef().String())
		}
	}
	if len(names) == 0 {
		return ""
	}
	return "; similar releases: " + report.JoinTruncated(names, report.MaxListedNames, ", ")
}
