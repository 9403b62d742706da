package ssa

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v7/fieldpath"

	"github.com/gkeup/gkeup/internal/kube"
)

// The paths in Prediction.ManualEdits of a workload that a person has scaled or paused.
const (
	ReplicasPath = "spec.replicas"
	PausedPath   = "spec.paused"
)

var (
	replicasField    = newFieldSet(ReplicasPath)
	pausedField      = newFieldSet(PausedPath)
	restartedAtField = fieldpath.NewSet(fieldpath.MakePathOrDie("spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"))
	lastAppliedField = fieldpath.NewSet(fieldpath.MakePathOrDie("metadata", "annotations", corev1.LastAppliedConfigAnnotation))
	scalableKinds    = []schema.GroupKind{kube.Deployment, kube.StatefulSet, kube.ReplicaSet, kube.ReplicationController}
)

// fieldOwners classifies the fields of a live object by what happens to them if the manifests do not declare them.
// A field in none of superseded, manual and controlled is retained unless the server derives it from other fields.
type fieldOwners struct {
	// all are the fields of every manager.
	all *fieldpath.Set
	// applied are the fields of gkeup's last apply.
	applied *fieldpath.Set
	// superseded are applied, and the fields of the entries that gkeup replaces. They are removed.
	superseded *fieldpath.Set
	// manual fields were set by a person. They are retained and reported, or removed with RevertEdits.
	manual *fieldpath.Set
	// controlled fields belong to a controller. They are retained, even if they are also superseded.
	controlled *fieldpath.Set
}

func classifyFields(request Request) fieldOwners {
	empty := fieldpath.NewSet()
	owners := fieldOwners{all: empty, applied: empty, superseded: empty, manual: empty, controlled: empty}
	managers := kube.ListManagers(request.Live).Filter(kube.Manager.IsSpecWriter)
	isSuperseded := newSupersededMatcher(managers)
	for _, manager := range managers {
		fields := manager.ParseFields()
		owners.all = owners.all.Union(fields)
		if manager.IsGkeupApply() {
			owners.applied = fields
		}
		switch {
		case isSuperseded(manager):
			owners.superseded = owners.superseded.Union(fields)
		case isManualEdit(manager):
			owners.manual = owners.manual.Union(fields)
		case manager.Class != kube.DeploymentTool:
			owners.controlled = owners.controlled.Union(fields)
		}
	}
	owners.classifyWorkloadFields(request)
	owners.controlled = owners.controlled.Union(resolveSharedFields(request.Desired, request.Live).retained)
	owners.manual = owners.manual.Difference(owners.superseded).Difference(owners.controlled).Difference(lastAppliedField)
	return owners
}

// classifyWorkloadFields handles the fields whose manager does not show who set them. In particular,
// the server records no manager when the scale subresource changes a spec.replicas that has no owner.
func (o *fieldOwners) classifyWorkloadFields(request Request) {
	markManual := func(field *fieldpath.Set) {
		o.manual, o.controlled = o.manual.Union(field), o.controlled.Difference(field)
	}
	o.controlled = o.controlled.Union(restartedAtField.Difference(o.applied))
	spec, isScalable := kube.GetMap(request.Live.Object, "spec"), slices.Contains(scalableKinds, kube.GetGroupKind(request.Live))
	switch replicas := spec["replicas"]; {
	case request.KeepReplicas:
		o.controlled = o.controlled.Union(replicasField)
	case !isScalable:
	case replicas == int64(1):
		o.manual = o.manual.Difference(replicasField)
	case !o.controlled.Intersection(replicasField).Empty():
	case replicas == int64(0) || o.all.Intersection(replicasField).Empty():
		markManual(replicasField)
	}
	if isScalable && spec["paused"] == true {
		markManual(pausedField)
	}
}

// getRemovableFields returns the fields that Apply removes unless the manifests declare them.
func (o fieldOwners) getRemovableFields(revertEdits bool) *fieldpath.Set {
	if revertEdits {
		return o.superseded.Union(o.manual).Difference(o.controlled)
	}
	return o.superseded.Difference(o.controlled)
}

// listManualEdits returns the paths of the manual fields of live that desired lacks and that result retains.
func (o fieldOwners) listManualEdits(live, desired, result *unstructured.Unstructured) []string {
	if o.manual.Empty() {
		return nil
	}
	edits := listUndeclaredFields(live.Object, desired.Object, o.all).Intersection(o.manual)
	return formatPaths("", listEqualFields(live.Object, result.Object, edits))
}

// ExtractPrevious returns the desired object whose Apply restores before, given the result after of a later Apply.
func ExtractPrevious(before, after *unstructured.Unstructured) *unstructured.Unstructured {
	removed := subtractFields(collectFields(before, kube.Manager.IsSpecWriter), collectFields(after, kube.Manager.IsSpecWriter))
	return extractDeclared(before, getOwnFields(before).Union(getOwnFields(after)).Union(removed))
}

// reassignFields returns the managedFields with which an apply changes request.Live into result.target, and whether they
// differ from the current ones. An apply removes a field only if gkeup is its one owner, so gkeup's entry
// absorbs the entries that it supersedes, and loses the undeclared fields that the target retains.
func reassignFields(request Request, result resolution) (entries []map[string]any, isChanged bool) {
	live, owners := request.Live, classifyFields(request)
	managers := kube.ListManagers(live)
	isSuperseded := newSupersededMatcher(managers)
	var absorbed kube.Managers
	for _, manager := range managers {
		if isSuperseded(manager) || request.RevertEdits && isManualEdit(manager) {
			absorbed = append(absorbed, manager)
		} else {
			entries = append(entries, manager.Entry)
		}
	}
	undeclared := listUndeclaredFields(omitOutline(live).Object, request.getApplyObject().Object, owners.all)
	retained := listEqualFields(live.Object, result.target.Object, undeclared)
	if result.isApplyResult { // the apply must still remove a field that the server restores, because other defaults can depend on that
		retained = retained.Difference(owners.applied.Difference(owners.controlled))
	}
	fields := subtractFields(absorbed.CollectFields(), retained).RecursiveDifference(retained)
	isChanged = !fields.Equals(owners.applied) || len(absorbed) > len(absorbed.Filter(kube.Manager.IsGkeupApply))
	return append(entries, newApplyEntry(live.GetAPIVersion(), fields)), isChanged
}
