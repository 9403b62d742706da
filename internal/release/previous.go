package release

import (
	"cmp"
	"slices"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

// This file adds to a Desired what only an earlier revision has.

// RevisionLoader returns the content of a revision, or the zero Desired if that is not available.
type RevisionLoader func(storage.Revision) plan.Desired

// KeepDroppedHooks returns desired with the hook objects that a chart no longer renders, which Helm leaves too: a chart
// often renders a key only for its install. It calls load only if the record has such a hook.
func KeepDroppedHooks(desired plan.Desired, live *snapshot.Snapshot, load RevisionLoader) plan.Desired {
	isDropped := map[kube.ID]bool{}
	for _, entry := range live.Record.Entries {
		id := live.ResolveEntryID(entry)
		isLasting := entry.IsHook && !entry.Generated && !entry.IsRetained && !kube.IsRunToCompletion(id)
		if isLasting && desired.FindChart(entry.GetChartRef()) != nil && !desired.Forget.MatchesObject(id.GetRef(), entry.GetChartRef()) {
			isDropped[id] = true
		}
	}
	for _, object := range desired.Objects {
		if len(isDropped) > 0 {
			delete(isDropped, ResolveID(object.Object, live))
		}
	}
	if len(isDropped) == 0 {
		return desired
	}
	desired.Objects = slices.Clone(desired.Objects)
	for _, object := range listDeployed(load(live.History.GetNewestStored()), live) {
		hook := plan.ParseHook(object.Unstructured)
		isWritten := object.Role == plan.Unknown || hook.HasEvent(plan.Install) || hook.HasEvent(plan.Upgrade)
		if isDropped[ResolveID(object.Object, live)] && isWritten && !hook.DeleteOnSuccess {
			desired.Objects = append(desired.Objects, excludeObject(object))
		}
	}
	return desired
}

// AddDeleteHooks returns desired with the delete hooks of each group that the run uninstalls,
// from the newest revision that has the group. allowDelete skips those of a chart or a release that it names exactly.
func AddDeleteHooks(desired plan.Desired, live *snapshot.Snapshot, load RevisionLoader, allowDelete policy.Patterns) plan.Desired {
	var hooks []kube.Object
	isAdded := map[kube.ID]bool{}
	for _, chart := range listUninstalled(desired, live) {
		owner := cmp.Or(chart, live.Key.GetRef())
		if allowDelete.HasExactRef(owner) || allowDelete.HasExactRef(report.Ref{Kind: owner.Kind, Name: owner.Name}) {
			continue
		}
		objects := load(live.History.GetNewestWithChart(chart.Name)).ListObjects(plan.Managed)
		objects = slices.DeleteFunc(objects, func(object kube.Object) bool { return object.Chart != chart })
		if isRenamed(objects, desired, live) {
			continue
		}
		for _, object := range objects {
			id := ResolveID(object, live) // two names of a renamed chart can have the same hook
			if plan.ParseHook(object.Unstructured).HasEvent(plan.Delete) && (id.Name == "" || !isAdded[id]) {
				isAdded[id] = true
				hooks = append(hooks, object)
			}
		}
	}
	desired.Objects = slices.Concat(desired.Objects, plan.WithRole(plan.Uninstalling, hooks...))
	return desired
}

// isRenamed reports whether desired has one of the objects that a chart last had. The record cannot
// tell, because a run that did not complete a rename has already moved their entries to the new name.
func isRenamed(objects []kube.Object, desired plan.Desired, live *snapshot.Snapshot) bool {
	isOwned := map[kube.ID]bool{}
	for _, object := range objects {
		id := ResolveID(object, live)
		isOwned[id] = id.Name != "" && id.GroupKind != kube.Namespace && id.GroupKind != kube.CRD
	}
	return slices.ContainsFunc(desired.Objects, func(object plan.DesiredObject) bool { return isOwned[ResolveID(object.Object, live)] })
}

// listUninstalled returns the charts that have recorded hooks and that desired lacks, and for a destroy the zero Ref if the plain
// manifests have hooks. It omits a chart that is forgotten, or that no successful run has installed.
func listUninstalled(desired plan.Desired, live *snapshot.Snapshot) (charts []report.Ref) {
	for _, entry := range live.Record.Entries {
		chart := entry.GetChartRef()
		isRemoved := desired.Operation == plan.Delete || chart.Name != "" && desired.FindChart(chart) == nil
		if entry.IsHook && !entry.IsRetained && isRemoved && !slices.Contains(charts, chart) {
			charts = append(charts, chart)
		}
	}
	if len(charts) == 0 || desired.Operation == plan.Delete {
		return charts
	}
	return slices.DeleteFunc(charts, func(chart report.Ref) bool {
		var isUncommitted, isCommitted bool
		for _, entry := range live.Record.Entries {
			id := live.ResolveEntryID(entry)
			switch {
			case entry.GetChartRef() != chart || id.GroupKind == kube.Namespace || id.GroupKind == kube.CRD:
			case desired.Forget.MatchesObject(id.GetRef(), chart):
				return true
			case !entry.IsHook && !entry.IsRetained:
				isUncommitted = isUncommitted || entry.Uncommitted != ""
				isCommitted = isCommitted || entry.Uncommitted == ""
			}
		}
		return isUncommitted && !isCommitted
	})
}

// CompleteAdoption adds the rest of the release to the BeforeAdoption of desired, so that a rollback to it prunes nothing else.
func CompleteAdoption(desired plan.Desired, live *snapshot.Snapshot, load RevisionLoader) plan.Desired {
	if desired.BeforeAdoption == nil {
		return desired
	}
	deployed := load(live.History.GetDeployed())
	before := plan.Desired{Objects: slices.Clone(desired.BeforeAdoption.Objects), Charts: slices.Clone(desired.BeforeAdoption.Charts), ImageDigests: deployed.ImageDigests}
	isOmitted := map[kube.ID]bool{}
	for _, entry := range live.Record.Entries {
		isOmitted[live.ResolveEntryID(entry)] = entry.IsRetained // it is part of no revision
	}
	for _, object := range before.Objects {
		isOmitted[ResolveID(object.Object, live)] = true
	}
	for _, object := range listDeployed(deployed, live) {
		if !isOmitted[ResolveID(object.Object, live)] {
			before.Objects = append(before.Objects, object)
		}
	}
	for _, chart := range deployed.Charts {
		if before.FindChart(chart.Ref) == nil {
			before.Charts = append(before.Charts, chart)
		}
	}
	desired.BeforeAdoption = &before
	return desired
}

// Describe returns the Desired whose plan is the status of the release: the content of revision, which may be zero.
func Describe(revision plan.Desired, live *snapshot.Snapshot) plan.Desired {
	if len(revision.Objects) == 0 {
		revision.Objects = listDeployed(revision, live)
	}
	return revision
}
