// Package deletion holds the planning passes that apply the deletion policy: every step that deletes an object,
// directly or not, is decided here. It uses no network, clock or random source.
package deletion

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/report"
)

// Decider applies the policy to the deletions of one plan, and remembers what those that it has permitted destroy.
type Decider struct {
	policy.Deletions
	live *snapshot.Snapshot
	// isEphemeral is true if the release has an expiry after the run.
	isEphemeral bool
	// staying holds the desired objects, other than the delete hooks.
	staying    map[kube.ID]*plan.Object
	isRecorded map[kube.ID]bool

	isDestroyed map[types.UID]bool
	// These fields cache indexes of list responses.
	volumesByClaim map[types.UID]*unstructured.Unstructured
	dependents     map[dependentsKey]dependentsIndex
}

// NewDecider returns the Decider for a run that deploys objects.
func NewDecider(objects []*plan.Object, live *snapshot.Snapshot, allowDelete policy.Patterns, isEphemeral bool) *Decider {
	d := &Decider{
		AllowDelete: allowDelete, live: live, isEphemeral: isEphemeral,
		staying:    plan.Index(plan.Filter(objects, func(object *plan.Object) bool { return object.Role != plan.Uninstalling })),
		isRecorded: map[kube.ID]bool{}, isDestroyed: map[types.UID]bool{}, dependents: map[dependentsKey]dependentsIndex{},
	}
	for _, entry := range live.Record.Entries {
		d.isRecorded[live.ResolveEntryID(entry)] = true
	}
	return d
}

// purpose is why an object would be deleted.
type purpose int

const (
	removal purpose = iota
	// replacement interrupts an object that is in use. Like rerun, it leaves the claims of a StatefulSet.
	replacement
	// rerun replaces a Job, a Pod or a hook.
	rerun
	// emptyNamespaceRemoval deletes a namespace that the release created, and that holds nothing else.
	emptyNamespaceRemoval
)

// decision is the policy's decision about one deletion.
type decision struct {
	// destroys lists what the deletion destroys beside its own object.
	destroys []report.Ref
	// denial says why it is not permitted, or is "".
	denial string
	// patterns are the allow_delete items that would permit it. It is empty if none would.
	patterns []string
	// isMerelyInUse is true if the only reason for the denial is that the object is in use. isUnknown is true if it is a failed read.
	isMerelyInUse, isUnknown bool
}

func (d decision) formatPatterns() string {
	return report.JoinTruncated(d.patterns, report.MaxListedNames, ", ")
}

// describeRetention returns the warning for an object that stays because of the denial.
func (d decision) describeRetention() string {
	if len(d.patterns) == 0 {
		return "kept: " + d.denial
	}
	return "kept: " + d.denial + "; to delete it, set allow_delete: " + d.formatPatterns()
}

// decideDeletion applies the policy to root and to everything that its deletion destroys.
func (d *Decider) decideDeletion(root *unstructured.Unstructured, why purpose) decision {
	target := plan.NewTarget(root)
	isProtectedItself := target.GetProtectionReason() != ""
	target.IsEphemeral = d.isEphemeral && target.Kind != kube.Namespace.Kind || why == emptyNamespaceRemoval
	effects, err := d.listEffects(root, target.IsEphemeral, why)
	if err != nil {
		return decision{denial: "what its deletion would destroy cannot be read: " + err.Error(), isUnknown: true}
	}
	target.IsInUse = why == replacement
	mayHoldForeignContent := plan.GetStage(root) == plan.StageFoundation && why != emptyNamespaceRemoval
	for _, e := range effects {
		target.IsEphemeral = target.IsEphemeral && (e.IsEphemeral || !mayHoldForeignContent)
		target.IsInUse = target.IsInUse || e.GetProtectionReason() != ""
	}
	result := d.decideEffects(effects)
	switch denial := d.CheckDeletion(target); {
	case denial == nil:
	case denial.Pattern == "":
		result.denial, result.patterns = denial.Reason, nil
	case result.denial == "":
		result.denial, result.patterns = denial.Reason, []string{denial.Pattern}
		result.isMerelyInUse = !isProtectedItself
		if result.isMerelyInUse && len(result.destroys) > 0 {
			result.denial = "its deletion would also delete " + report.FormatRefs(result.destroys)
		}
	case len(result.patterns) > 0:
		result.patterns = slices.Insert(result.patterns, 0, denial.Pattern)
	}
	if result.denial == "" {
		d.isDestroyed[root.GetUID()] = true
		for _, e := range effects {
			d.isDestroyed[e.uid] = true
		}
	}
	return result
}

func (d *Decider) decideEffects(effects []effect) (result decision) {
	var denied []report.Ref
	for _, e := range effects {
		result.destroys = append(result.destroys, e.Ref)
		if denial := d.CheckDeletion(e.Target); denial != nil {
			denied = append(denied, e.Ref)
			result.patterns = append(result.patterns, denial.Pattern)
		}
	}
	slices.SortFunc(result.destroys, func(x, y report.Ref) int { return strings.Compare(x.String(), y.String()) })
	result.patterns = slices.Compact(slices.Sorted(slices.Values(result.patterns)))
	if len(denied) > 0 {
		result.denial = "its deletion would also delete " + report.FormatRefs(denied)
	}
	if slices.ContainsFunc(denied, func(ref report.Ref) bool { return ref.Name == "*" }) {
		result.denial += " (* is whatever it owns of a kind that you may not list)"
	}
	if slices.Contains(result.patterns, "") {
		result.denial += ", and an annotation says never to delete one of them"
		result.patterns = nil
	}
	return result
}
