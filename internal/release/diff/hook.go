package diff

import (
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/ssa"
)

// compareHook plans the update of a hook that exists and that operation writes, and skips the hooks of other events.
// A hook object that outlives its event is part of the revision: it is repaired if it is absent, and a rollback restores it.
func (c comparer) compareHook(hook *plan.Object, operation plan.Operation) {
	isRestored := operation == plan.Rollback && hook.Hook.HasEvent(plan.Upgrade) && !hook.Hook.DeleteOnSuccess && !kube.IsRunToCompletion(hook.ID)
	switch {
	case hook.IsSkipped:
	case hook.Live == nil:
		hook.IsSkipped = !hook.Hook.HasEvent(operation) && !hook.IsPersistentHook()
	case hook.Hook.HasEvent(operation), isRestored:
		c.planUpdate(hook)
	default:
		hook.IsSkipped = true
		if hook.IsPersistentHook() {
			warnAboutUnappliedChange(hook)
		}
	}
}

func warnAboutUnappliedChange(hook *plan.Object) {
	var paths []string
	for _, field := range ssa.DiffApplied(hook.LiveContent(), hook.Desired.Unstructured) {
		if !strings.HasPrefix(field.Path, "metadata") {
			paths = append(paths, field.Path)
		}
	}
	if len(paths) > 0 {
		hook.Warnf("not updated, because it is a hook of the install only; it differs in %s", report.JoinTruncated(paths, report.MaxListedNames, ", "))
	}
}

// PlanHooks sets the DueEvents and the Action of each hook. It requires the actions of all other objects, including obsolete.
func PlanHooks(groups []*plan.Group, obsolete []*plan.Object, live *snapshot.Snapshot, options Options) {
	c := newComparer(live, options)
	for _, group := range groups {
		ownObsolete := plan.Filter(obsolete, func(object *plan.Object) bool { return object.Chart == group.Chart })
		isPruned := slices.ContainsFunc(ownObsolete, func(object *plan.Object) bool {
			return object.Action == report.Delete && !object.Recorded.IsHook && !object.Recorded.IsRetained
		})
		isPending := listPendingEvents(slices.Concat(group.Objects, ownObsolete))
		isDue := c.listDueEvents(group, isPending, isPruned)
		for _, hook := range group.Objects {
			if hook.IsHook() && !hook.IsSkipped && !hook.IsRejected() {
				hook.DueEvents = slices.DeleteFunc(hook.Hook.ListEvents(group.Operation), func(event string) bool { return !isDue[event] })
				c.assignHookAction(hook, group, isPending)
			}
		}
		if len(isDue) == 0 && group.Operation != plan.Delete {
			retainGeneratedHooks(group, ownObsolete)
		}
	}
}

// listPendingEvents returns the events that were due in an earlier run, and have not succeeded.
func listPendingEvents(objects []*plan.Object) map[string]bool {
	isPending := map[string]bool{}
	for _, object := range objects {
		for event := range strings.SplitSeq(object.Recorded.PendingEvents, ",") {
			isPending[event] = true
		}
	}
	return isPending
}

// listDueEvents returns the events of group whose hooks run. An install that is resumed does not repeat an event that has succeeded.
func (c comparer) listDueEvents(group *plan.Group, isPending map[string]bool, isPruned bool) map[string]bool {
	isDue := map[string]bool{}
	isInstall := group.Operation == plan.Install
	shouldRerun := group.IsChart() && c.Rerun.MatchesRef(group.Chart)
	isChanged := isPruned
	for _, object := range group.Objects {
		if !object.IsHook() {
			isChanged = isChanged || object.Action != "" && object.Role != plan.CreateOnly
			continue
		}
		isHookChanged := !object.IsSkipped && (c.isHookChanged(object) || c.Rerun.MatchesRef(object.ID.GetRef()))
		isChanged = isChanged || isHookChanged
		isNew := isInstall && !object.IsRecorded() && object.Live == nil && object.GenerateName == ""
		for _, event := range object.Hook.ListEvents(group.Operation) {
			if isHookChanged || isNew || isPending[event] {
				isDue[event] = true
			}
		}
	}
	if shouldRerun || isInstall && !group.IsResumed || !isInstall && isChanged {
		isDue["pre-"+string(group.Operation)] = true
		isDue["post-"+string(group.Operation)] = true
	}
	return isDue
}

// isHookChanged reports whether a hook that compareHook has not skipped differs from its last run, or must be repaired.
func (c comparer) isHookChanged(hook *plan.Object) bool {
	switch {
	case isSettledHook(hook):
		return false
	case hook.Live != nil:
		return hook.Action != "" || getRerunReason(hook.Live, false) != ""
	case hook.GenerateName != "":
		return false
	case hook.IsPersistentHook():
		return true
	case !hook.IsRecorded():
		return c.live.Record.TracksHooks
	}
	return hook.Recorded.Succeeded != hook.Fingerprint && (hook.Recorded.Succeeded != "" || hook.ID.GroupKind == kube.Job)
}

// isSettledHook reports whether hook is a Job or a Pod that is declared as recorded and is not pending. Its live object
// says nothing about the release then: after a rollback, it is that of the revision which was rolled back.
func isSettledHook(hook *plan.Object) bool {
	return kube.IsRunToCompletion(hook.ID) && hook.IsRecorded() && hook.Recorded.Succeeded == hook.Fingerprint && hook.Recorded.PendingEvents == ""
}

func (c comparer) assignHookAction(hook *plan.Object, group *plan.Group, isPending map[string]bool) {
	isRunOnce, shouldRerun := kube.IsRunToCompletion(hook.ID), c.isNamedByRerun(hook)
	canReuse := isRunOnce && hook.Action == "" && !shouldRerun
	isResumedInstall := group.Operation == plan.Install && group.IsResumed
	switch {
	case hook.Live == nil && (len(hook.DueEvents) > 0 || hook.IsPersistentHook() && group.Operation != plan.Delete):
		c.planCreate(hook)
	case len(hook.DueEvents) == 0 && isSettledHook(hook):
		hook.IsSkipped = true
		hook.Action, hook.Fields, hook.Notes = "", nil, nil
	case len(hook.DueEvents) == 0:
		hook.IsSkipped = hook.Live == nil || isRunOnce
	case canReuse && kube.IsRunning(hook.LiveContent()) && len(hook.DueEvents) == 1 && isPending[hook.DueEvents[0]]:
		// An interrupted run has started it.
	case canReuse && kube.HasSucceeded(hook.Live) && isResumedInstall && len(hook.Hook.ListEvents(plan.Install)) == 1:
		// It has succeeded in this install.
	case isRunOnce && c.canReplace(hook):
		reason := getRerunReason(hook.Live, shouldRerun)
		c.planReplacement(hook, reason)
		if reason == "" {
			hook.Action = report.RunHook
		}
	case hook.Action == "":
		hook.Action = report.RunHook
	}
}

// retainGeneratedHooks keeps the hooks that an earlier run named from generateName, because this run creates no successors.
func retainGeneratedHooks(group *plan.Group, obsolete []*plan.Object) {
	for _, object := range obsolete {
		hasSuccessor := slices.ContainsFunc(group.Objects, func(hook *plan.Object) bool {
			return hook.GenerateName != "" && strings.HasPrefix(object.ID.Name, hook.GenerateName)
		})
		if object.Recorded.IsHook && object.Recorded.Generated && hasSuccessor {
			object.Action, object.Entry = "", object.Recorded
		}
	}
}
