package diff

import (
	"slices"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

// GroupObjects groups objects by chart, with the plain manifests first, and determines the operation of each group.
func GroupObjects(objects []*plan.Object, desired plan.Desired, live *snapshot.Snapshot) (groups []*plan.Group) {
	byChart := map[report.Ref]*plan.Group{}
	getGroup := func(chart report.Ref) *plan.Group {
		if byChart[chart] == nil {
			byChart[chart] = &plan.Group{Chart: chart}
			groups = append(groups, byChart[chart])
		}
		return byChart[chart]
	}
	getGroup(report.Ref{})
	for _, chart := range desired.Charts {
		getGroup(chart.Ref)
	}
	for _, object := range objects {
		group := getGroup(object.Chart)
		group.Objects = append(group.Objects, object)
	}
	for _, group := range groups {
		assignOperation(group, desired, live)
	}
	return groups
}

func assignOperation(group *plan.Group, desired plan.Desired, live *snapshot.Snapshot) {
	hasFailedInstallHook := slices.ContainsFunc(group.Objects, func(object *plan.Object) bool {
		isInstallOnly := object.Hook.HasEvent(plan.Install) && !object.Hook.HasEvent(plan.Upgrade)
		return isInstallOnly && kube.IsRunToCompletion(object.ID) && object.Live != nil && live.HasOwnLabel(object.LiveContent()) && !kube.HasSucceeded(object.Live)
	})
	group.IsResumed = hasFailedInstallHook || slices.ContainsFunc(group.Objects, func(object *plan.Object) bool {
		return object.Recorded.Uncommitted == plan.UncommittedCreation
	})
	chart := desired.FindChart(group.Chart)
	hasInstallState := group.IsChart() && live.Key.Name != ""
	switch {
	case slices.ContainsFunc(group.Objects, func(object *plan.Object) bool { return object.Role == plan.Uninstalling }):
		group.Operation = plan.Delete
	case desired.Operation != plan.Apply:
		group.Operation = desired.Operation
	case chart != nil && chart.IsInstall, !hasInstallState && (hasFailedInstallHook || !isInstalled(group)):
		group.Operation = plan.Install
	default:
		group.Operation = plan.Upgrade
	}
}

// isInstalled reports whether the live objects of group show that an install has succeeded. An object that was merely
// prepared for it, such as a Secret, shows nothing. Nor does a cluster-scoped one that has outlived the namespace.
func isInstalled(group *plan.Group) bool {
	witnesses := plan.Filter(group.Objects, func(object *plan.Object) bool { return object.IsOrdinary() && object.ID.Namespace != "" })
	if len(witnesses) == 0 {
		witnesses = plan.Filter(group.Objects, (*plan.Object).IsOrdinary)
	}
	if len(witnesses) == 0 {
		witnesses = group.Objects
	}
	return slices.ContainsFunc(witnesses, func(object *plan.Object) bool {
		switch {
		case object.Recorded.Uncommitted == plan.UncommittedCreation:
			return false
		case object.Live == nil: // a hook or a Job may have been deleted after it succeeded
			return object.Recorded.Succeeded != ""
		}
		isWorkload := kube.GetPodSpec(object.Desired.Unstructured) != nil
		isMarked := kube.GetLabel(object.LiveContent(), kube.ReleaseLabel) != "" && object.Recorded.Uncommitted == ""
		return isWorkload || isMarked || storage.GetHelmRelease(object.LiveContent()).Name != ""
	})
}
