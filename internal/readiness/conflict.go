package readiness

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v7/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v7/value"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/ssa"
)

// ReasonConflict is the reason of a failure about an object that another client changed or deleted during the run.
const ReasonConflict = "Conflict"

const scaledToZeroMessage = "spec.replicas was set to 0 by another client during the run"

var replicasPath, pausedPath = fieldpath.MakePathOrDie("spec", "replicas"), fieldpath.MakePathOrDie("spec", "paused")

// fieldOwner is a field manager with its parsed fields. The zero value stands for a field that has no owner.
type fieldOwner struct {
	kube.Manager
	fields *fieldpath.Set
}

func (o fieldOwner) isController() bool { return o.Name != "" && o.Class == kube.Controller }

// fieldChange is a field whose value differs between two versions of an object. An absent value is nil.
type fieldChange struct {
	path          fieldpath.Path
	before, after any
}

// checkConflict returns an error if current, which is nil after a deletion, is no longer the object or the spec of applied.
// The error names fields and field managers, but no value.
func checkConflict(applied *kube.Live, current *unstructured.Unstructured, releaseObjects []*kube.Live) error {
	var message string
	switch {
	case current == nil, current.GetDeletionTimestamp() != nil && applied.GetDeletionTimestamp() == nil:
		message = "the object was deleted during the run"
	case current.GetUID() != applied.GetUID():
		message = "the object was deleted and created again during the run"
	case hasEqualContent(applied.Unstructured, current):
		return nil
	default:
		if message = describeConflictingChange(applied.Unstructured, current, releaseObjects); message == "" {
			return nil
		}
	}
	return newConflictFailure(applied, message)
}

// CheckAppliedObject returns a conflict if another client paused a Deployment, or scaled a workload to 0, between
// the read of planned and the apply that returned applied. An apply does not revert a field that the manifests omit.
func CheckAppliedObject(planned *unstructured.Unstructured, applied *kube.Live, listReleaseObjects func() []*kube.Live) error {
	if planned == nil || kube.GetPodSpec(planned) == nil {
		return nil
	}
	current := applied.Unstructured
	isDeclared := func(name string) bool { return kube.HasFieldOwner(current, kube.FieldManager, "spec", name) }
	isPaused := kube.GetField[bool](current.Object, "spec.paused") && !kube.GetField[bool](planned.Object, "spec.paused") && !isDeclared("paused")
	isStopped := getDesiredReplicas(current) == 0 && getDesiredReplicas(planned) > 0 && !isDeclared("replicas")
	if !isPaused && !isStopped {
		return nil
	}
	owners, shared := listFieldOwners(current), ssa.ListSharedFields(current, current)
	switch {
	case isPaused && !shared.Has(pausedPath):
		return newConflictFailure(applied, fmt.Sprintf("spec.paused was changed by the field manager %q during the run", findOwner(owners, pausedPath).Name))
	case isStopped && !shared.Has(replicasPath) && !findOwner(owners, replicasPath).isController() && !isScaleTarget(planned, listReleaseObjects()):
		return newConflictFailure(applied, scaledToZeroMessage)
	}
	return nil
}

func newConflictFailure(applied *kube.Live, message string) error {
	failure := applied.NewFailure(ReasonConflict, "%s", message)
	failure.Hint = "if the change was intended, make it in the manifests; to restore the manifests, run again with revert_edits; " +
		"if a controller made it, list the field in the annotation gkeup/ignore-fields"
	return failure
}

// hasEqualContent reports whether a and b differ at most in their status and in server-generated metadata.
func hasEqualContent(a, b *unstructured.Unstructured) bool {
	getContent := func(object *unstructured.Unstructured) map[string]any {
		metadata := []any{kube.GetMap(object.Object, "metadata.labels"), kube.GetMap(object.Object, "metadata.annotations")}
		return kube.WithValue(kube.WithValue(object.Object, nil, "status"), metadata, "metadata")
	}
	return reflect.DeepEqual(getContent(a), getContent(b))
}

// describeConflictingChange describes a change to a field that gkeup applied, or to a spec field
// that a person has set since, or returns "". Other fields belong to controllers.
func describeConflictingChange(applied, current *unstructured.Unstructured, releaseObjects []*kube.Live) (removal string) {
	appliedFields := kube.ListManagers(applied).Filter(func(manager kube.Manager) bool { return manager.Class == kube.Gkeup }).CollectFields()
	fields := appliedFields.Union(fieldpath.NewSet(replicasPath)) // scaling to 0 through the scale subresource leaves it with no owner
	owners := listFieldOwners(current)
	for _, owner := range owners {
		if owner.Class != kube.Controller {
			fields = fields.Union(owner.fields)
		}
	}
	fields = fields.RecursiveDifference(ssa.ListSharedFields(applied, current))
	for _, change := range listChanges(nil, fields, applied.Object, current.Object) {
		owner := findOwner(owners, change.path)
		switch path := strings.TrimPrefix(change.path.String(), "."); {
		case change.path.Equals(replicasPath) && isEmptyValue(change.after) && !owner.isController():
			if !isEmptyValue(change.before) && !isScaleTarget(applied, releaseObjects) {
				return scaledToZeroMessage
			}
		case isTolerated(applied, change, owner, hasPath(appliedFields, change.path)):
		case owner.Name == "":
			removal = cmp.Or(removal, path+" was removed by another client during the run") // a later change can name the manager
		default:
			return fmt.Sprintf("%s was changed by the field manager %q during the run", path, owner.Name)
		}
	}
	return removal
}

// isScaleTarget reports whether an autoscaler among releaseObjects that can scale to 0, such as a ScaledObject, has workload as its scaleTargetRef.
func isScaleTarget(workload *unstructured.Unstructured, releaseObjects []*kube.Live) bool {
	return slices.ContainsFunc(releaseObjects, func(live *kube.Live) bool {
		isHPA := kube.GetGroupKind(live.Unstructured) == kube.HPA
		return !isHPA && live.GetNamespace() == workload.GetNamespace() && kube.GetField[string](live.Unstructured.Object, "spec.scaleTargetRef.name") == workload.GetName()
	})
}

// isTolerated reports whether the declared revision is still in effect after change. owner is zero for a removal.
func isTolerated(object *unstructured.Unstructured, change fieldChange, owner fieldOwner, wasApplied bool) bool {
	path, kind := change.path.String(), kube.GetGroupKind(object)
	switch {
	case strings.HasPrefix(path, ".status"):
		return true
	case !wasApplied: // only an added spec field matters, except for kubectl rollout restart and kubectl scale
		return !strings.HasPrefix(path, ".spec") || strings.HasSuffix(path, "kubectl.kubernetes.io/restartedAt") || change.path.Equals(replicasPath)
	case owner.Class != kube.Controller:
		return false
	case isEmptyValue(change.before): // a placeholder that a controller fills in, or that its typed update drops
		return true
	case owner.Name == "":
		return false
	}
	// Autoscalers and queueing controllers own these fields. Operators normalize custom resources, and configure the other kinds.
	return change.path.Equals(replicasPath) || path == ".spec.suspend" || strings.HasPrefix(path, ".metadata") ||
		kube.IsCustom(kind) || kind == kube.CRD || kind == kube.APIService || kind.Group == "admissionregistration.k8s.io" || object.Object["aggregationRule"] != nil
}

func isEmptyValue(node any) bool {
	reflected := reflect.ValueOf(node)
	return node == nil || reflected.IsZero() || (reflected.Kind() == reflect.Map || reflected.Kind() == reflect.Slice) && reflected.Len() == 0
}

func listFieldOwners(object *unstructured.Unstructured) (owners []fieldOwner) {
	for _, manager := range kube.ListManagers(object).Filter(kube.Manager.IsSpecWriter) {
		owners = append(owners, fieldOwner{manager, manager.ParseFields()})
	}
	return owners
}

// findOwner returns one of owners that owns path, preferably not gkeup, or the zero value.
func findOwner(owners []fieldOwner, path fieldpath.Path) (found fieldOwner) {
	for _, owner := range owners {
		if hasPath(owner.fields, path) && (found.Name == "" || found.Class == kube.Gkeup) {
			found = owner
		}
	}
	return found
}

// hasPath reports whether fields contains path or a field below it.
func hasPath(fields *fieldpath.Set, path fieldpath.Path) bool {
	nested := fields
	for _, element := range path {
		nested = nested.WithPrefix(element)
	}
	return fields.Has(path) || !nested.Empty()
}

// listChanges compares the members of fields in before and after, which are the values at prefix. An added or removed list item is one change.
func listChanges(prefix fieldpath.Path, fields *fieldpath.Set, before, after any) (changes []fieldChange) {
	elements := slices.AppendSeq(slices.Collect(fields.Members.All()), fields.Children.All())
	slices.SortFunc(elements, fieldpath.PathElement.Compare)
	for _, element := range slices.CompactFunc(elements, fieldpath.PathElement.Equals) {
		change := fieldChange{append(slices.Clip(prefix), element), getChild(before, element), getChild(after, element)}
		nested, hasNested := fields.Children.Get(element)
		switch {
		case reflect.DeepEqual(change.before, change.after):
		case hasNested && (element.FieldName != nil || change.before != nil && change.after != nil):
			changes = append(changes, listChanges(change.path, nested, change.before, change.after)...)
		default:
			changes = append(changes, change)
		}
	}
	return changes
}

// getChild returns the map entry or list item of node that element selects, or nil.
func getChild(node any, element fieldpath.PathElement) any {
	if element.FieldName != nil {
		entries, _ := node.(map[string]any)
		return entries[*element.FieldName]
	}
	items, _ := node.([]any)
	for _, item := range items {
		entries, _ := item.(map[string]any)
		if element.Value != nil && value.Equals(*element.Value, value.NewValueInterface(item)) ||
			element.Key != nil && !slices.ContainsFunc(*element.Key, func(key value.Field) bool {
				return !value.Equals(key.Value, value.NewValueInterface(entries[key.Name]))
			}) {
			return item
		}
	}
	return nil
}
