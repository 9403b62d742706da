package schedule

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/release/deletion"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/release/storage"
)

// Release holds the decisions about a release that the steps carry out.
type Release struct {
	Live   *snapshot.Snapshot
	Groups []*plan.Group
	Waves  *Waves
	// Objects are the desired objects, and HelmRevisions the Secrets of adopted Helm releases.
	Objects, HelmRevisions []*plan.Object
	Canaries               []*plan.Canary
	deletion.Pruning
	// InitialStates and FinalStates are the steps that write the charts' states before and after their objects. Either may be nil.
	InitialStates, FinalStates *plan.Step

	// HasChanges is true if an object changes, and HasWrites also if only the record or a chart's state does.
	HasChanges, HasWrites          bool
	StoresRevision, StoresAdoption bool
	// BeginsRevision marks the revision as pending in the first record write, so that the run after a kill still stores it.
	BeginsRevision bool

	AllowDelete policy.Patterns
	Wait        bool
	AddonKinds  []schema.GroupKind
}

// Deploy returns the steps of an apply or a rollback. The record is written first and committed last, so that a killed run is resumed.
func Deploy(r Release) []*plan.Step {
	g := &Graph{}
	unserved := plan.Filter(r.Objects, func(object *plan.Object) bool {
		return object.IsDesired() && object.ReadResource.Plural == "" && slices.Contains(r.AddonKinds, object.ID.GroupKind)
	})
	if len(unserved) > 0 {
		g.appendForObjects(plan.StepWaitForKinds, unserved)
		g.Append(plan.Step{Type: plan.StepReplan})
	}
	g.Append(plan.Step{Type: plan.StepWaitForNodes})
	if r.HasWrites {
		appendLock(g, r)
		if r.StoresAdoption {
			g.Append(plan.Step{Type: plan.StepStoreAdoption})
		}
		if r.BeginsRevision {
			g.Append(plan.Step{Type: plan.StepBeginRevision})
		}
		g.Append(plan.Step{Type: plan.StepWriteRecord})
	}
	g.OnFailure = plan.StopAndRollBack
	uploadStart := appendApplies(g, r)
	appendWaits(g, r)
	g.OnFailure = plan.Stop
	appendDeletions(g, r, plan.StepDeleteUnreferenced) // the rollout may have left old pods
	switch {
	case r.BeginsRevision:
		g.Add(uploadStart, plan.Step{Type: plan.StepStoreRevision})
	case r.StoresRevision: // a run that only repeats a failed one stores a revision only if it succeeds
		g.Append(plan.Step{Type: plan.StepLock})
		g.Append(plan.Step{Type: plan.StepBeginRevision})
		g.Append(plan.Step{Type: plan.StepWriteRecord})
		g.Append(plan.Step{Type: plan.StepStoreRevision})
	}
	if r.HasWrites || r.StoresRevision {
		g.Append(plan.Step{Type: plan.StepCommit})
	}
	return g.Steps
}

// Destroy returns the steps of a plan toward an empty Desired.
func Destroy(r Release) []*plan.Step {
	g := &Graph{}
	if !r.HasWrites {
		return nil
	}
	appendLock(g, r)
	hasNewEntry := slices.ContainsFunc(r.Candidates, func(object *plan.Object) bool { return object.Entry.UID != "" && !object.IsRecorded() })
	if r.Live.HasRecord && (len(r.Objects) > 0 || hasNewEntry) {
		g.Append(plan.Step{Type: plan.StepWriteRecord})
	}
	appendDeletions(g, r, plan.StepDelete)
	switch {
	case len(r.DeferredNamespaces) > 0:
		if !r.Live.HasRecord || len(r.Objects) > 0 { // without their entries, the next plan has no hooks
			g.Append(plan.Step{Type: plan.StepCommit})
		}
		g.Append(plan.Step{Type: plan.StepReplan, Changes: r.DeferredNamespaces})
	case r.DeletesReleaseNamespace:
	case r.RetainsDeletable:
		g.Append(plan.Step{Type: plan.StepCommit})
	default:
		g.Append(plan.Step{Type: plan.StepDeleteRevisions})
		g.Append(plan.Step{Type: plan.StepDeleteRecord})
	}
	return g.Steps
}

// appendLock also creates the release namespace, which the Lease needs.
func appendLock(g *Graph, r Release) {
	g.appendForObjects(plan.StepWaitForDeletion, plan.Filter(r.Objects, func(object *plan.Object) bool {
		return object.Terminating != nil && !object.IsSkipped && !object.IsNamespaceMissing
	}))
	namespaces := plan.Filter(r.Objects, r.isCreatedBeforeLock)
	g.appendForObjects(plan.StepApply, namespaces)
	g.Append(plan.Step{Type: plan.StepLock, Objects: namespaces})
}

func (r Release) isCreatedBeforeLock(object *plan.Object) bool {
	return r.Live.Key.Name != "" && object.ID == kube.NewNamespaceID(r.Live.Key.Namespace) && object.Live == nil && object.IsWritten()
}

// appendApplies returns what a step must follow to find the namespaces.
func appendApplies(g *Graph, r Release) (afterNamespaces []*plan.Step) {
	if slices.ContainsFunc(r.Objects, func(object *plan.Object) bool { return object.IsWritten() && object.Role != plan.Uninstalling }) {
		g.startPhase("Apply")
	}
	g.appendForObjects(plan.StepDelete, plan.Filter(slices.Concat(r.Objects, r.Candidates), func(object *plan.Object) bool {
		return object.IsDeletedFirst && (object.ID.GroupKind == kube.Job || object.Recorded.IsCanary)
	}))
	foundations := plan.Filter(r.Objects, func(object *plan.Object) bool {
		return object.IsFoundation() && object.IsWritten() && !r.isCreatedBeforeLock(object)
	})
	if r.InitialStates != nil { // generated values are stored in their chart's namespace, before any object that can contain one
		isNamespace := func(object *plan.Object) bool { return object.ID.GroupKind == kube.Namespace }
		g.appendForObjects(plan.StepApply, plan.Filter(foundations, isNamespace))
		g.Append(*r.InitialStates)
		foundations = slices.DeleteFunc(foundations, isNamespace)
	}
	g.appendForObjects(plan.StepApply, foundations)
	afterNamespaces = g.ListLast()
	isScheduled := appendCanaries(g, r)
	appendWrites(g, g.ListLast(), r, func(w *write) bool { return w.group.Operation != plan.Delete && !isScheduled[w] })
	return afterNamespaces
}

func appendWaits(g *Graph, r Release) {
	if r.Wait {
		g.startPhase("Wait")
		isPruning := slices.ContainsFunc(slices.Concat(r.Objects, r.Candidates), isDeleted)
		g.Append(plan.Step{Type: plan.StepWaitForReady, Objects: plan.Filter(r.Objects, isAwaitable), WaitsForTermination: isPruning})
	}
	afterWait := g.ListLast()
	afterOutputs := g.Add(afterWait, plan.Step{Type: plan.StepWaitForOutputs})
	if r.Wait {
		g.Add(afterWait, plan.Step{Type: plan.StepCheckFirewalls})
		g.Add(afterOutputs, plan.Step{Type: plan.StepVerify})
	}
}

// appendDeletions runs the delete hooks around the deletions. What such a hook may need is deleted after it: other hooks, and namespaces.
func appendDeletions(g *Graph, r Release, deleteType plan.StepType) {
	candidates := plan.Filter(r.Candidates, func(object *plan.Object) bool { return object.Action != "" && !object.IsDeletedFirst })
	finishedHooks := plan.Filter(r.Objects, func(object *plan.Object) bool { return isDeleted(object) && !object.IsDeletedFirst })
	if deleteType == plan.StepDeleteUnreferenced && slices.ContainsFunc(slices.Concat(candidates, finishedHooks, r.HelmRevisions), isDeleted) {
		g.startPhase("Prune")
	}
	hasDeleteHooks := slices.ContainsFunc(r.Groups, func(group *plan.Group) bool { return group.Operation == plan.Delete && len(group.Objects) > 0 })
	isNamespace := func(object *plan.Object) bool { return object.ID.GroupKind == kube.Namespace }
	isLate := func(object *plan.Object) bool { return hasDeleteHooks && object.Entry.IsHook }

	appendWrites(g, g.ListLast(), r, func(w *write) bool { return w.group.Operation == plan.Delete && w.position == preHook })
	appendPrune(g, deleteType, plan.Filter(candidates, func(object *plan.Object) bool { return !isLate(object) && !isNamespace(object) }))
	appendWrites(g, g.ListLast(), r, func(w *write) bool { return w.group.Operation == plan.Delete && w.position == postHook })
	g.appendForObjects(plan.StepDeleteHooks, plan.Filter(r.Objects, func(object *plan.Object) bool { return object.IsDeletedLast }))
	g.appendForObjects(plan.StepDelete, finishedHooks)
	appendPrune(g, deleteType, plan.Filter(candidates, isLate))
	for _, revision := range r.HelmRevisions { // one at a time, so that an interrupted run leaves the current revision
		g.appendForObjects(plan.StepDelete, []*plan.Object{revision})
	}
	if r.FinalStates != nil {
		g.Append(*r.FinalStates)
	}
	if r.DeletesReleaseNamespace && slices.ContainsFunc(r.Live.History, storage.Revision.SpansNamespaces) {
		g.Append(plan.Step{Type: plan.StepDeleteRevisions})
	}
	appendPrune(g, deleteType, plan.Filter(candidates, isNamespace))
}

// appendPrune deletes one stage at a time, because a finalizer may need a controller of an earlier stage.
func appendPrune(g *Graph, deleteType plan.StepType, candidates []*plan.Object) {
	for _, batch := range splitRuns(candidates, func(x, y *plan.Object) bool { return x.Entry.Order == y.Entry.Order }) {
		g.appendForObjects(plan.StepPatch, plan.Filter(batch, isPatched))
		g.appendForObjects(deleteType, plan.Filter(batch, isDeleted))
	}
}
