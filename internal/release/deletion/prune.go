package deletion

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

// ListCandidates returns an Obsolete object for each entry of the record, and each object
// of an adopted Helm release, that desiredByID lacks. Until Prune decides otherwise, it is retained.
func ListCandidates(desiredByID map[kube.ID]*plan.Object, charts []plan.Chart, live *snapshot.Snapshot) (candidates []*plan.Object) {
	byID := map[kube.ID]*plan.Object{}
	for _, entry := range live.Record.Entries {
		id := live.ResolveEntryID(entry)
		if desiredByID[id] != nil {
			continue
		}
		entry.Namespace = id.Namespace
		candidate := newCandidate(entry, live.Objects[id])
		candidate.Recorded, candidate.ReadErr = entry, live.ReadErrors[id]
		if live.IsRecordRebuilt && entry.Order == 0 && candidate.Live != nil {
			candidate.Entry.Order = int(plan.GetStage(candidate.LiveContent()))
		}
		byID[id] = candidate
		candidates = append(candidates, candidate)
	}
	for _, chart := range charts {
		for _, id := range chart.AdoptedIDs {
			object := live.Objects[id]
			isOfRelease := object != nil && storage.GetHelmRelease(object.Unstructured) == storage.Key{Namespace: chart.Ref.Namespace, Name: chart.Ref.Name}
			if isOfRelease && desiredByID[id] == nil && byID[id] == nil {
				candidates = append(candidates, newUnlabelledCandidate(object, chart.Ref, int(plan.GetStage(object.Unstructured))))
			}
		}
	}
	return candidates
}

func newCandidate(entry plan.Entry, live *kube.Live) *plan.Object {
	id := entry.GetID()
	entry.IsRetained = true
	identity := kube.Resource{GroupVersionKind: id.WithVersion("v1"), Namespaced: true}.NewObject(id.Namespace, id.Name)
	return &plan.Object{
		Ref: id.GetRef(), Chart: entry.GetChartRef(), ID: id, Role: plan.Obsolete, Desired: kube.Object{Unstructured: identity}, Live: live, Entry: entry,
	}
}

// newUnlabelledCandidate returns a candidate whose entry identifies live by its UID, because it does not have the release's label.
func newUnlabelledCandidate(live *kube.Live, chart report.Ref, order int) *plan.Object {
	entry := plan.NewEntry(kube.GetID(live.Unstructured))
	entry.Order, entry.UID = order, live.GetUID()
	entry.SetChartRef(chart)
	return newCandidate(entry, live)
}

// pruner decides the prune candidates of one plan.
type pruner struct {
	decider             *Decider
	live                *snapshot.Snapshot
	desired             plan.Desired
	objects, candidates []*plan.Object
	consumers           map[string]consumerIndex
	configOwners        map[string]*configOwners
	deferred            []report.Change
}

// Pruning is the result of Prune.
type Pruning struct {
	// Candidates are in the order of their deletions. One without an Action is retained or, if it has no Entry, forgotten.
	Candidates []*plan.Object
	// DeferredNamespaces are the deletions that a second plan decides, once this one has emptied the namespaces.
	DeferredNamespaces []report.Change
	// DeletesReleaseNamespace is true if the record is deleted with its namespace.
	DeletesReleaseNamespace bool
	// RetainsDeletable is true if an object stays that a later destroy or sweep could delete.
	RetainsDeletable bool
}

// Prune sets the Action, the Entry and the Warnings of candidates, and adds the claims that outlive a deleted StatefulSet.
// It decides the workloads first, then what they reference and its owners, and then the CRDs and the namespaces that contain both.
func Prune(d *Decider, desired plan.Desired, objects, candidates []*plan.Object) Pruning {
	p := &pruner{decider: d, live: d.live, desired: desired, objects: objects, candidates: candidates, consumers: map[string]consumerIndex{}}
	p.configOwners = map[string]*configOwners{}
	p.addReleaseNamespace()
	getRank := func(candidate *plan.Object) int {
		kind := candidate.ID.GroupKind
		return slices.Index([]bool{p.isConfigOwner(candidate), IsReferenceable(kind), kind == kube.CRD, kind == kube.Namespace}, true)
	}
	for rank := -1; rank <= 3; rank++ {
		for _, candidate := range p.candidates { // decideCandidate appends claims, which have a later rank
			if candidate.Action == "" && getRank(candidate) == rank {
				p.decideCandidate(candidate)
			}
		}
	}
	slices.SortStableFunc(p.candidates, func(x, y *plan.Object) int { return y.Entry.Order - x.Entry.Order })
	pruning := Pruning{Candidates: p.candidates, DeferredNamespaces: p.deferred}
	for _, candidate := range p.candidates {
		if candidate.IsRetained() && candidate.Live != nil && d.isDestroyed[candidate.Live.GetUID()] {
			candidate.Entry, candidate.Warnings = plan.Entry{}, nil // the policy has permitted its deletion with its namespace, CRD or owner
		}
		isReleaseNamespace := candidate.ID == kube.NewNamespaceID(p.live.Key.Namespace)
		pruning.DeletesReleaseNamespace = pruning.DeletesReleaseNamespace || isReleaseNamespace && candidate.Action == report.Delete
		pruning.RetainsDeletable = pruning.RetainsDeletable || candidate.IsRetained() && p.isDeletableLater(candidate)
	}
	return pruning
}

// isFinal is true for a destroy, which has no later run.
func (p *pruner) isFinal() bool { return p.desired.Operation == plan.Delete }

func (p *pruner) decideCandidate(candidate *plan.Object) {
	live, entry := candidate.LiveContent(), candidate.Entry
	_, isServed := p.live.Discovery.GetPreferredResource(candidate.ID.GroupKind)
	isRollback := p.desired.Operation == plan.Rollback
	switch {
	case p.desired.Forget.MatchesObject(candidate.Ref, candidate.Chart):
		p.disownCandidate(candidate, "forget names it")
	case p.live.Discovery.IsGroupUnavailable(candidate.ID.Group):
		p.retainUnknown(candidate, "its API is down")
	case candidate.ReadErr != nil:
		p.retainUnknown(candidate, "it cannot be read: "+candidate.ReadErr.Error())
	case !isServed && !p.isFinal(): // its CRD was deleted, or a restarting server has not loaded it yet
	case live == nil, !p.ownsCandidate(candidate):
		candidate.Entry = plan.Entry{}
	case p.isUsedAgain(candidate):
		candidate.LeavesAtCommit = true
	case entry.Uncommitted == plan.UncommittedAdoption && !p.isFinal():
		p.disownCandidate(candidate, "the run that adopted it failed")
	case kube.HasKeepAnnotation(live):
		candidate.Warnf("kept: its annotation says never to delete it")
	case p.containsNeededObject(live):
		candidate.Warnf("kept: its deletion would delete other objects of the release")
	case candidate.ID.GroupKind == kube.Job && kube.IsRunning(live) && entry.Generated && !p.isFinal():
	case candidate.ID.GroupKind == kube.Job && kube.IsRunning(live) && isRollback:
		candidate.Warnf("kept: a rollback stops no running Job")
	case candidate.ID.GroupKind == kube.CRD && isRollback:
		candidate.Warnf("kept: a rollback deletes no CRD")
	case candidate.ID.GroupKind == kube.Namespace && p.isFinal():
		p.decideNamespace(candidate)
	case candidate.ID.GroupKind == kube.Claim && entry.UID != "" && !p.isFinal() && !p.decider.isEphemeral:
		if !candidate.IsRecorded() {
			candidate.Warnf("kept: it holds data; destroy deletes it with allow_delete: %s/%s", candidate.ID.Kind, candidate.ID.Name)
		}
	case !p.retainIfReferenced(candidate):
		p.applyPolicy(candidate, removal)
	}
}

// disownCandidate removes the entry of candidate, and the release's label if it has that.
func (p *pruner) disownCandidate(candidate *plan.Object, reason string) {
	if candidate.Live == nil || !p.live.HasOwnLabel(candidate.LiveContent()) {
		candidate.Entry = plan.Entry{}
		return
	}
	candidate.Action = report.Update
	candidate.Notes = []string{"leaves the release, because " + reason}
	candidate.Patch = map[string]any{"metadata": map[string]any{"labels": map[string]any{kube.ReleaseLabel: nil}}}
}

// ownsCandidate reports whether the live object is the recorded one. Controllers copy labels, but not gkeup's entry in managedFields.
func (p *pruner) ownsCandidate(candidate *plan.Object) bool {
	live := candidate.LiveContent()
	if candidate.Entry.UID == "" {
		return p.live.HasOwnLabel(live) && kube.IsWrittenByGkeup(live) || candidate.Entry.Name == ""
	}
	return candidate.Entry.UID == live.GetUID() && kube.GetLabel(live, kube.ReleaseLabel) == ""
}

// isUsedAgain reports whether candidate is the retained claim of a StatefulSet that exists once the run has succeeded.
func (p *pruner) isUsedAgain(candidate *plan.Object) bool {
	return candidate.ID.GroupKind == kube.Claim && candidate.Entry.UID != "" && slices.ContainsFunc(p.objects, func(set *plan.Object) bool {
		template, _ := kube.FindClaimTemplate(set.Desired.Unstructured, candidate.ID.Name)
		return template != nil && set.ID.Namespace == candidate.ID.Namespace && (set.Live != nil || !set.Role.IsExcluded())
	})
}

// retainIfReferenced reports whether a pod or a workload may still need candidate.
func (p *pruner) retainIfReferenced(candidate *plan.Object) bool {
	if !IsReferenceable(candidate.ID.GroupKind) {
		return p.retainIfOwnedConfigIsUsed(candidate)
	}
	switch consumers := p.getConsumers(candidate.ID.Namespace); {
	case len(consumers.byID[candidate.ID]) > 0:
		candidate.Warnf("kept: it is still used by %s", report.FormatRefs(consumers.byID[candidate.ID]))
	case consumers.err != nil && !p.decider.AllowDelete.MatchesRef(candidate.Ref):
		p.retainUnknown(candidate, fmt.Sprintf("the pods that may use it cannot be listed (%v); to delete it, set allow_delete: %s/%s",
			consumers.err, candidate.ID.Kind, candidate.ID.Name))
	default:
		return false
	}
	return true
}

func (p *pruner) applyPolicy(candidate *plan.Object, why purpose) {
	switch result := p.decider.decideDeletion(candidate.LiveContent(), why); {
	case result.isUnknown:
		p.retainUnknown(candidate, result.denial)
	case result.denial != "" && p.isFinal():
		candidate.Warnf("%s", result.describeRetention())
	case result.denial != "":
		candidate.Warnf("%s; to leave it outside the release, set forget: %s/%s", result.describeRetention(), candidate.ID.Kind, candidate.ID.Name)
	default:
		candidate.Action, candidate.Destroys = report.Delete, result.destroys
		candidate.Entry.IsRetained = candidate.Recorded.IsRetained
		p.addClaimCandidates(candidate)
	}
}

// retainUnknown retains an object whose deletion depends on a failed read. That fails a destroy.
func (p *pruner) retainUnknown(candidate *plan.Object, cause string) {
	candidate.Warnf("kept: %s", cause)
	if p.isFinal() {
		candidate.Rejectf("", "cannot be deleted: %s", cause)
	}
}

// addClaimCandidates records the claims that outlive a deleted StatefulSet, so that they are listed and can be deleted.
func (p *pruner) addClaimCandidates(set *plan.Object) {
	claims, _ := p.live.ListClaims(set.LiveContent()) // a claim that cannot be listed is not deleted either
	for _, claim := range claims {
		id := kube.GetID(claim.Unstructured)
		if claim.IsCreatedByController && !p.decider.isRecorded[id] && !p.decider.isDestroyed[claim.GetUID()] && p.decider.staying[id] == nil {
			p.candidates = append(p.candidates, newUnlabelledCandidate(kube.Claims.NewLive(claim.Unstructured), set.Chart, set.Entry.Order-1))
		}
	}
}

// containsNeededObject reports whether the deletion of a namespace or a CRD would delete an object that must stay.
func (p *pruner) containsNeededObject(container *unstructured.Unstructured) bool {
	var containsID func(kube.ID) bool
	switch kube.GetGroupKind(container) {
	case kube.Namespace:
		if !p.isFinal() && container.GetName() == p.live.Key.Namespace {
			return true
		}
		containsID = func(id kube.ID) bool { return id.Namespace == container.GetName() }
	case kube.CRD:
		containsID = func(id kube.ID) bool { return id.GroupKind == kube.GetDefinedKind(container) }
	default:
		return false
	}
	return slices.ContainsFunc(slices.Concat(p.objects, p.candidates), func(object *plan.Object) bool {
		isKept := object.Live != nil && (kube.HasKeepAnnotation(object.LiveContent()) || object.Patch != nil)
		return containsID(object.ID) && (p.decider.staying[object.ID] != nil || isKept)
	})
}

// CheckForget returns an error for a pattern of forget that matches a desired object, or that matches
// no candidate while another is deleted, as it would after a typo. Otherwise a run can be repeated with it.
func CheckForget(desired plan.Desired, objects, candidates []*plan.Object) error {
	var errs []error
	isPruning := slices.ContainsFunc(candidates, func(candidate *plan.Object) bool { return candidate.Action == report.Delete })
	for i, pattern := range desired.Forget {
		matches := func(object *plan.Object) bool {
			return object.Role != plan.CreateOnly && desired.Forget[i:i+1].MatchesObject(object.Ref, object.Chart)
		}
		switch {
		case slices.ContainsFunc(candidates, matches):
		case slices.ContainsFunc(objects, matches):
			errs = append(errs, &report.Failure{
				Reason: report.Invalid, Message: "forget: " + pattern.String() + " matches only objects that are still declared", Hint: "remove them from the manifests",
			})
		case isPruning:
			errs = append(errs, &report.Failure{
				Reason: report.Invalid, Message: "forget: " + pattern.String() + " matches no object of the release, and this run deletes others",
				Hint: "correct or remove the pattern",
			})
		}
	}
	return errors.Join(errs...)
}
