package ssa

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v7/fieldpath"
)

// PredictWithoutDryRun is PredictUpdate for a caller that may not write. It sends no request, so it never sets Rejection, and
// it knows neither the defaults of a new field nor what admission would change. request.Live must not be nil.
func PredictWithoutDryRun(request Request) Prediction {
	if prediction, isNoOp := PredictLocally(request); isNoOp {
		return prediction
	}
	live, owners := request.Live, classifyFields(request)
	desired := request.getDryRunObject()
	merged := mergeValues(live.Object, addKnownDefaults(desired, live).Object, owners.all)
	stale := listUndeclaredFields(merged, desired.Object, owners.all).Intersection(owners.getRemovableFields(request.RevertEdits))
	if request.IsDesiredApplied {
		merged = restoreOwnedValues(merged, live, owners)
		stale = stale.Difference(owners.applied)
	}
	result := &unstructured.Unstructured{Object: asMap(removeFields(merged, desired.Object, stale))}
	stored := convertToStoredForm(result)
	return Prediction{
		Live: live, Result: result, Fields: Diff(convertToStoredForm(live), stored), ManualEdits: owners.listManualEdits(live, desired, stored),
	}.addOwnerChanges(request)
}

// addKnownDefaults returns desired with what the server added to the atomic values of gkeup's last apply of live.
func addKnownDefaults(desired, live *unstructured.Unstructured) *unstructured.Unstructured {
	r := newSharedFieldResolver(desired, live)
	r.root.ignored, r.controlled, r.previouslyMergedPaths = nil, fieldpath.NewSet(), nil
	r.mergeAtomicValue = func(node sharedNode, _ bool) any {
		return atomicMerge{keepsFields: node.outline != nil && r.root.applied.Has(node.path)}.mergeNode(node.versions)
	}
	return r.resolveObject().desired
}

// restoreOwnedValues returns merged with the live value of each field that gkeup still owns. Any
// other client's change would have taken the field, so only defaulting or admission made them differ.
func restoreOwnedValues(merged any, live *unstructured.Unstructured, owners fieldOwners) any {
	return mergeValues(merged, selectFields(live.Object, owners.applied.Leaves()), owners.all)
}

// convertToStoredForm returns an object of a built-in kind as the server
// encodes it: with canonical quantities, and without the zero values that it omits.
func convertToStoredForm(object *unstructured.Unstructured) *unstructured.Unstructured {
	typed, err := scheme.Scheme.New(object.GroupVersionKind())
	if err != nil { // a custom resource is stored as it is
		return object
	}
	content := omitPaths(object.Object, serverPaths)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content, typed); err != nil {
		return object
	}
	content, _ = runtime.DefaultUnstructuredConverter.ToUnstructured(typed) // an API type always converts
	return &unstructured.Unstructured{Object: content}
}
