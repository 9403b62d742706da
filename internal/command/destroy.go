package command

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/release"
	"github.com/gkeup/gkeup/internal/release/apply"
	"github.com/gkeup/gkeup/internal/release/plan"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/sensitive"
)

// expiryFilter reports whether a release or a cluster with this expiry is to be destroyed. It is evaluated under the lock.
type expiryFilter func(expiry time.Time) bool

func isAnyExpiry(time.Time) bool        { return true }
func isEphemeral(expiry time.Time) bool { return !expiry.IsZero() }
func isExpired(expiry time.Time) bool   { return policy.IsExpired(expiry, time.Now()) }

// destroyRequest selects what is destroyed of a release.
type destroyRequest struct {
	shouldDestroy expiryFilter
	// input declares the objects of a run without a release.
	input input
	// isExplicit is true if the user named the release, so that its absence is worth a message.
	isExplicit bool
}

// RunDestroy deletes the release and, given a Cluster document, the cluster. It succeeds if they are absent.
func RunDestroy(ctx context.Context, options Options, reporter *report.Reporter) error {
	s := newSession(options, reporter)
	in, t, err := s.readTargetForDeletion(ctx, "Destroy", s.Release == "")
	request := destroyRequest{isAnyExpiry, in, true}
	switch {
	case err != nil || t.isClusterAbsent():
		return err
	case in.document == nil:
		return s.connectAndDestroyRelease(ctx, t, request)
	case s.canDeleteCluster(t, false):
		c, err := s.connectToCluster(ctx, t)
		if err != nil {
			return s.destroyUnreachableCluster(ctx, t, err)
		}
		return s.destroyCluster(ctx, c, in)
	case s.canDeleteCluster(t, isEphemeral(t.cluster.GetExpiry())):
		return s.destroyEphemeralCluster(ctx, t, request)
	}
	return &report.Failure{
		Ref: t.name.GetRef(), Source: in.document.Source, Reason: report.Rejected, Message: "destroy would delete it, and allow_delete does not name it",
		Hint: "set allow_delete: " + t.name.GetRef().String() + "; to remove only the release, give cluster_name and location, and files without the Cluster document",
	}
}

// readTargetForDeletion returns the input and the target, whose cluster may be absent, and starts the named phase.
func (s session) readTargetForDeletion(ctx context.Context, phase string, needsObjects bool) (in input, t target, err error) {
	if s.DryRun {
		s.reporter.RecordPlannedChanges()
	}
	if in, err = s.loadOptionalInput(ctx, needsObjects); err != nil {
		return in, t, err
	}
	if t, err = s.resolveTarget(ctx, in.document); err != nil {
		return in, t, err
	}
	switch t, err = s.readCluster(ctx, t); {
	case err != nil:
	case t.isClusterAbsent():
		s.reporter.LogInfof(t.name.GetRef(), "does not exist")
	default:
		s.reporter.StartPhase(phase)
	}
	return in, t, err
}

// confirmDeletions reports whether to make the changes. A dry run only records them.
func (s session) confirmDeletions(ctx context.Context, changes []report.Change) (bool, error) {
	if s.DryRun {
		s.reporter.RecordPlannedChanges(changes...)
		return false, nil
	}
	err := s.confirmChanges(ctx, changes)
	return err == nil, err
}

func (s session) canDeleteCluster(t target, isEphemeral bool) bool {
	return policy.Deletions{AllowDelete: s.AllowDelete}.CheckDeletion(policy.Target{Ref: t.name.GetRef(), Group: policy.GKEGroup, IsEphemeral: isEphemeral}) == nil
}

// planDestroy returns the plan under the release's lock, or with no lock in a dry run. Its Plan is nil if the release is not to be destroyed.
func (s session) planDestroy(ctx context.Context, c connection, request destroyRequest, runsHooks bool) (apply.Result, error) {
	buildPlan := func() (_ *plan.Plan, err error) {
		record, hasRecord := c.store.GetRecord()
		if !request.shouldDestroy(record.Expiry) {
			if hasRecord {
				s.reporter.LogInfof(report.Ref{}, "The workloads stay: they have no ttl, or it was renewed.")
			}
			return nil, nil
		}
		planner := s.newPlanner(c)
		var declared, hooks []kube.Object
		if c.key.Name == "" {
			var charts renderedCharts
			declared, charts, err = s.renderObjects(ctx, c, request.input)
			planner.Options.Charts = charts.Charts
		}
		if err == nil && runsHooks {
			hooks, err = s.listDeleteHooks(ctx, c, declared)
		}
		if err != nil {
			return nil, err
		}
		return planner.PlanDestroy(ctx, declared, hooks)
	}
	if !s.DryRun {
		return release.PlanUnderLock(ctx, s.newExecutor(c), buildPlan)
	}
	p, err := buildPlan()
	return apply.Result{Plan: p}, err
}

// listDeleteHooks returns the delete hooks among declared or, for a named release, in its newest stored revision.
// It omits those of a chart, or of a release, that allow_delete names exactly.
func (s session) listDeleteHooks(ctx context.Context, c connection, declared []kube.Object) ([]kube.Object, error) {
	record, _ := c.store.GetRecord()
	revision := c.store.History().GetCurrent()
	if !revision.HasContent() {
		revision = c.store.History().GetDeployed()
	}
	if revision.HasContent() && slices.ContainsFunc(record.Entries, func(entry storage.Entry) bool { return entry.IsHook }) {
		content, err := c.store.LoadContent(ctx, revision)
		if ctx.Err() != nil {
			return nil, err
		}
		s.logErrorAsWarning(err, "its delete hooks do not run")
		declared = content.Objects
	}
	return slices.DeleteFunc(slices.Clone(declared), func(object kube.Object) bool {
		owner := cmp.Or(object.Chart, c.key.GetRef())
		sensitive.RegisterValues(s.reporter, object.Unstructured)
		return !plan.IsDeleteHook(object) || s.AllowDelete.HasExactRef(owner) || s.AllowDelete.HasExactRef(report.Ref{Kind: owner.Kind, Name: owner.Name})
	}), nil
}

func (s session) connectAndDestroyRelease(ctx context.Context, t target, request destroyRequest) error {
	c, err := s.connectToCluster(ctx, t)
	if err != nil {
		return err
	}
	return s.destroyRelease(ctx, c, request)
}

// destroyRelease deletes the release's objects. Further plans then delete its hooks and the namespaces that have become empty.
func (s session) destroyRelease(ctx context.Context, c connection, request destroyRequest) error {
	defer c.store.ReleaseLock(ctx)
	for isFirstPlan := true; ; isFirstPlan = false {
		result, err := s.planDestroy(ctx, c, request, isFirstPlan)
		if result.Plan == nil || err != nil {
			return err
		}
		p := result.Plan
		s.logPlanWarnings(p)
		if isFirstPlan && request.isExplicit && c.key.Name != "" && !p.HasWrites && len(p.Warnings) == 0 {
			s.reporter.LogWarningf(report.Source{}, c.key.GetRef(), "does not exist%s", s.describeSimilarReleases(ctx, c))
		}
		if isConfirmed, err := s.confirmDeletions(ctx, p.ListChanges()); !isConfirmed || !p.HasWrites {
			return err
		}
		previous, _ := c.store.GetRecord()
		if result, err = s.newExecutor(c).ExecuteSteps(ctx, result, p.PruneSteps...); err != nil {
			return err
		}
		if len(p.FinalSteps) > 0 { // otherwise the release namespace is deleted, or a further plan follows
			if err := s.pruneChartState(ctx, c, previous, result, nil); err != nil {
				return err
			}
		}
		if _, err := s.newExecutor(c).ExecuteSteps(ctx, result, p.FinalSteps...); err != nil || !p.NeedsSecondPlan {
			return err
		}
	}
}

// describeSimilarReleases returns a sentence part that names the releases which a mistyped key may have meant, or "".
func (s session) describeSimilarReleases(ctx context.Context, c connection) string {
	releases, err := storage.ListReleases(ctx, c.client, "")
	if err != nil { // the list only improves a message
		releases, _ = storage.ListReleases(ctx, c.client, c.key.Namespace)
	}
	var names []string
	for _, summary := range releases {
		if summary.Name == c.key.Name || summary.Namespace == c.key.Namespace {
			names = append(names, summary.GetRef().String())
		}
	}
	if len(names) == 0 {
		return ""
	}
	return "; similar releases: " + report.JoinTruncated(names, report.MaxListedNames, ", ")
}
