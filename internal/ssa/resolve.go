package ssa

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v7/fieldpath"

	"github.com/gkeup/gkeup/internal/kube"
)

// dryRunName is the name under which a dry run creates a copy of an existing object.
const dryRunName = "gkeup-dry-run"

// serverPaths are the fields that an update does not set.
var serverPaths = [][]string{
	{"status"}, {"metadata", "managedFields"}, {"metadata", "resourceVersion"}, {"metadata", "generation"},
	{"metadata", "uid"}, {"metadata", "creationTimestamp"},
}

var metadataField = newFieldSet("metadata")

// resolver finds the target of an update: the object that a create of desired would give, plus the
// fields that fieldOwners retains. It knows no defaults, and learns from dry runs which values the server derives.
type resolver struct {
	client  *kube.Client
	request Request
	desired *unstructured.Unstructured
	owners  fieldOwners
	// applied is the result of the dry-run apply, or nil if it failed with applyErr.
	applied  *unstructured.Unstructured
	applyErr error
	// declared are gkeup's fields in applied.
	declared *fieldpath.Set
	// merged is applied or, if that is unusable, a local merge of desired into the live object.
	merged map[string]any
	// undeclared are the fields of merged that desired lacks.
	undeclared *fieldpath.Set
	// created is the result of a dry-run create of desired. It is set only after an update was invalid, and if the create is valid.
	created *unstructured.Unstructured
}

// resolution is the target of an update.
type resolution struct {
	target *unstructured.Unstructured
	// patch is the merge patch that changes the live object into target, or nil if an apply does so.
	patch map[string]any
	// isApplyResult is true if a dry-run apply with the current field ownership gave target.
	isApplyResult bool
}

func newResolver(client *kube.Client, request Request) *resolver {
	return &resolver{client: client, request: request, desired: request.getDryRunObject(), owners: classifyFields(request)}
}

// resolveTarget returns the target, or the error with which the server rejects it.
func (r *resolver) resolveTarget(ctx context.Context) (resolution, error) {
	live := r.request.Live
	if err := checkHeadlessService(live, r.desired, r.owners.superseded); err != nil {
		return resolution{}, err
	}
	r.mergeDesired(ctx)
	result, err := resolution{target: r.applied, isApplyResult: r.applied != nil}, r.applyErr
	if err == nil && r.applied.GetUID() == live.GetUID() || isValidationError(err) && !isImmutableError(err) || isStaleVersionError(err) {
		result, err = r.removeStaleFields(ctx)
	}
	if !isValidationError(err) {
		return result, err
	}
	r.created, _ = r.client.ApplyObject(ctx, r.request.Resource, kube.WithField(r.desired, dryRunName, "metadata", "name"), dryRunOptions)
	if r.created == nil {
		return result, err
	}
	// A removed field stays if a new object gets the same value, as with the default storage class of a claim.
	stale := r.listStaleFields()
	if defaults := listEqualFields(live.Object, r.created.Object, stale.Difference(omitInvalidFields(stale, err))); !defaults.Empty() {
		r.owners.controlled = r.owners.controlled.Union(defaults)
		return r.removeStaleFields(ctx)
	}
	return result, err
}

// mergeDesired sets applied, applyErr, declared, merged and undeclared.
func (r *resolver) mergeDesired(ctx context.Context) {
	r.declared = fieldpath.NewSet()
	if r.applied, r.applyErr = r.client.ApplyObject(ctx, r.request.Resource, r.desired, dryRunOptions); r.applyErr == nil {
		r.declared, r.merged = getOwnFields(r.applied), r.applied.Object
	}
	keys := r.owners.all.Union(r.declared)
	if r.applyErr != nil || r.hasLostEmptyValue(keys) {
		r.merged = mergeValues(r.request.Live.Object, r.desired.Object, keys.Difference(r.listReleasedItemFields())).(map[string]any)
	}
	r.merged = omitPaths(r.merged, serverPaths)
	r.undeclared = listUndeclaredFields(r.merged, r.desired.Object, keys).Difference(r.declared)
}

// listReleasedItemFields returns the fields that desired no longer declares in a list item that it still has. A key among them is now a default.
func (r *resolver) listReleasedItemFields() *fieldpath.Set {
	released := fieldpath.NewSet()
	for path := range r.owners.applied.Difference(r.declared).All() {
		if item := path[:len(path)-1]; len(item) > 0 && item[len(item)-1].Key != nil && r.declared.Has(item) {
			released.Insert(path)
		}
	}
	return released
}

// hasLostEmptyValue reports whether applied lacks a map or list that desired declares as empty. An apply removes it together with its last entry.
func (r *resolver) hasLostEmptyValue(keys *fieldpath.Set) bool {
	applied, _ := omitUnsetValues(r.applied.Object, nil) // in a field with no schema, the apply leaves a null
	return !listUndeclaredFields(r.desired.Object, applied.(map[string]any), keys).Intersection(listParents(r.owners.applied)).Empty()
}

// listParents returns the maps and lists that contain one of fields.
func listParents(fields *fieldpath.Set) *fieldpath.Set {
	return addAncestors(fields).Difference(fields.Leaves())
}

// listStaleFields returns the fields of merged that only earlier manifests or reverted edits contain.
func (r *resolver) listStaleFields() *fieldpath.Set {
	return r.undeclared.Intersection(r.owners.getRemovableFields(r.request.RevertEdits))
}

// removeStaleFields returns merged without its stale fields, and with its derived fields computed again.
func (r *resolver) removeStaleFields(ctx context.Context) (resolution, error) {
	live, stale := r.request.Live, r.listStaleFields()
	unowned := r.undeclared.Difference(stale).Difference(r.owners.manual).Difference(r.owners.controlled).RecursiveDifference(metadataField)
	unchanged := listEqualFields(live.Object, r.merged, unowned)
	unowned = unowned.Difference(listNodePorts(unchanged))
	if r.applied != nil && stale.Empty() && (unowned.Empty() || !r.canChangeDerivedFields()) {
		return resolution{target: r.applied, isApplyResult: true}, nil
	}
	// In most updates, every unowned field is a default that the change does not affect.
	result, err := r.dryRunWithout(ctx, stale.Union(unowned))
	if err == nil && result.patch == nil {
		return result, nil
	}
	retained, probeErr := r.listUnderivedFields(ctx, unchanged.Intersection(unowned))
	if probeErr != nil {
		return resolution{}, probeErr
	}
	removed := stale.Union(unowned.Difference(retained))
	switch {
	case removed.Empty() && r.applied != nil:
		return resolution{target: r.applied, isApplyResult: true}, nil
	case !retained.Empty():
		result, err = r.dryRunWithout(ctx, removed)
	}
	if isValidationError(err) && !isImmutableError(err) {
		return r.removeConflictingFields(ctx, removed, err)
	}
	return result, err
}

// canChangeDerivedFields reports whether applied changes a value outside metadata and status, or which of them are declared.
func (r *resolver) canChangeDerivedFields() bool {
	paths := [][]string{{"metadata"}, {"status"}}
	return !reflect.DeepEqual(omitPaths(r.request.Live.Object, paths), omitPaths(r.applied.Object, paths)) ||
		!r.declared.RecursiveDifference(metadataField).Equals(r.owners.applied.RecursiveDifference(metadataField))
}

// dryRunWithout dry-runs the update of the live object to merged without the fields removed.
func (r *resolver) dryRunWithout(ctx context.Context, removed *fieldpath.Set) (resolution, error) {
	candidate := removeFields(r.merged, r.desired.Object, removed).(map[string]any)
	patch := r.createPatch(resetIPFamilyPolicy(candidate, r.request.Live, r.listStaleFields()))
	target, err := r.client.DryRunPatchObject(ctx, r.request.Resource, r.request.Live, patch)
	if err == nil && r.applied != nil && len(Diff(r.applied, target)) == 0 {
		return resolution{target: target, isApplyResult: true}, nil
	}
	return resolution{target: target, patch: patch}, err
}

func (r *resolver) createPatch(candidate map[string]any) map[string]any {
	return createMergePatch(omitPaths(r.request.Live.Object, serverPaths), omitPaths(candidate, serverPaths))
}

// listUnderivedFields returns those of fields that the server does not restore when a dry run removes them from
// the live object, or whose removal it rejects. They were allocated, or set only when the object was created.
func (r *resolver) listUnderivedFields(ctx context.Context, fields *fieldpath.Set) (*fieldpath.Set, error) {
	live := r.request.Live
	// A default that the manifest now declares must not affect what the server derives for the live object.
	owned := r.owners.superseded.Union(r.owners.manual).Union(r.owners.controlled).Difference(listParents(r.declared))
	defaults := listUndeclaredFields(live.Object, extractObject(live, owned).Object, r.owners.all.Union(r.declared)).Intersection(r.declared).RecursiveDifference(metadataField)
	// A map that an earlier manifest declared as empty stays in the probe, because the server derives its content.
	declaredMaps := mergeValues(selectFields(live.Object, r.owners.superseded), r.desired.Object, r.owners.all)
	for probed := fields.Union(defaults); !probed.Intersection(fields).Empty(); {
		patch := r.createPatch(removeFields(live.Object, declaredMaps, probed).(map[string]any))
		result, err := r.client.DryRunPatchObject(ctx, r.request.Resource, live, patch)
		switch {
		case err == nil:
			return fields.Difference(listEqualFields(live.Object, result.Object, probed)), nil
		case kube.IsTransientError(err) || kube.IsWebhookUnavailable(err):
			return nil, err
		}
		remaining := omitInvalidFields(probed, err)
		if remaining.Equals(probed) {
			break
		}
		probed = remaining
	}
	return fields, nil
}

// removeConflictingFields handles retained fields that make the declared ones invalid, such as another member of a union.
// It removes all retained fields, then restores each one that the server accepts. If their removal does not help, it returns rejection.
func (r *resolver) removeConflictingFields(ctx context.Context, removed *fieldpath.Set, rejection error) (resolution, error) {
	conflicting := listUndeclaredRoots(r.desired.Object, r.undeclared.Difference(removed).RecursiveDifference(metadataField))
	if conflicting.Empty() {
		return resolution{}, rejection
	}
	result, err := r.dryRunWithout(ctx, removed.Union(conflicting))
	if err != nil {
		return resolution{}, rejection
	}
	for path := range conflicting.Copy().All() {
		remaining := conflicting.Difference(fieldpath.NewSet(path))
		if remaining.Empty() {
			break
		}
		if restored, err := r.dryRunWithout(ctx, removed.Union(remaining)); err == nil {
			result, conflicting = restored, remaining
		} else if !isValidationError(err) {
			return resolution{}, err
		}
	}
	return result, nil
}
