package ssa

import (
	"reflect"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v7/fieldpath"

	"github.com/gkeup/gkeup/internal/kube"
)

// sharedFields is a desired object, adjusted so that its apply keeps the ignored fields, and what
// controllers wrote where managedFields cannot protect it: inside atomic values, and over empty placeholders.
type sharedFields struct {
	desired *unstructured.Unstructured
	// retained are the fields that desired leaves to their current owners.
	retained *fieldpath.Set
	// mergedPaths are the atomic values of desired that contain a controller's additions.
	mergedPaths []string
}

// sharedNode is a node above or at an atomic value, with the fields below it.
type sharedNode struct {
	versions
	path fieldpath.Path
	// all has the fields of every manager, and applied those of gkeup.
	all, applied *fieldpath.Set
}

// sharedFieldResolver computes sharedFields.
type sharedFieldResolver struct {
	sharedFields
	root sharedNode
	// controlled has the fields that controllers own.
	controlled *fieldpath.Set
	// previouslyMergedPaths is from the SharedFieldsAnnotation of the live object.
	previouslyMergedPaths []string
	// mergeAtomicValue returns the value to apply. isShared is true if the live value can contain a controller's additions.
	mergeAtomicValue func(node sharedNode, isShared bool) any
}

// resolveSharedFields returns the sharedFields for an update of live, which may be nil, to desired.
func resolveSharedFields(desired, live *unstructured.Unstructured) sharedFields {
	isShared := live != nil && (kube.GetAnnotation(desired, IgnoreFieldsAnnotation) != "" ||
		kube.GetAnnotation(live, SharedFieldsAnnotation) != "" || slices.ContainsFunc(kube.ListManagers(live), isController))
	if !isShared {
		return sharedFields{desired: desired, retained: fieldpath.NewSet()}
	}
	return newSharedFieldResolver(desired, live).resolveObject()
}

func isGkeup(manager kube.Manager) bool { return manager.Class == kube.Gkeup }

func isController(manager kube.Manager) bool {
	return manager.Class == kube.Controller && manager.IsSpecWriter()
}

// grantsAccess reports whether an addition to a list of object can widen a permission. Such a list is always set as declared.
func grantsAccess(object *unstructured.Unstructured) bool {
	kind := kube.GetGroupKind(object)
	return kind.Group == rbacv1.GroupName || strings.HasSuffix(kind.Kind, "NetworkPolicy")
}

func newSharedFieldResolver(desired, live *unstructured.Unstructured) *sharedFieldResolver {
	ignored, _ := parseIgnoredPaths(desired) // ValidateAnnotations has reported the error
	outline := decodeOutline(live)
	r := &sharedFieldResolver{
		retained: fieldpath.NewSet(), controlled: fieldpath.NewSet(),
		root: sharedNode{
			versions: versions{desired.Object, live.Object, outline, ignored},
			all:      collectFields(live, kube.Manager.IsSpecWriter), applied: collectFields(live, isGkeup),
		},
		mergeAtomicValue: func(node sharedNode, isShared bool) any {
			// With no outline, an undeclared item is more likely from an earlier manifest than from a controller.
			return atomicMerge{keepsFields: isShared, keepsItems: isShared && outline != nil}.mergeNode(node.versions)
		},
	}
	if !grantsAccess(desired) {
		r.controlled = collectFields(live, isController)
		r.previouslyMergedPaths = strings.Split(kube.GetAnnotation(live, SharedFieldsAnnotation), "\n")
	}
	return r
}

func (r *sharedFieldResolver) resolveObject() sharedFields {
	r.desired = &unstructured.Unstructured{Object: r.resolveFields(r.root)}
	slices.Sort(r.mergedPaths)
	return r.sharedFields
}

// resolveNode returns the value to apply for node, or nil to omit it.
func (r *sharedFieldResolver) resolveNode(node sharedNode) any {
	var resolved any
	switch {
	case node.ignored.matchesNode():
		return r.resolveIgnoredNode(node)
	case node.all.Empty():
		return r.resolveAtomicValue(node)
	case asList(node.live) != nil && (node.desired == nil || asList(node.desired) != nil):
		resolved = r.resolveItems(node)
	case asMap(node.live) != nil && (node.desired == nil || asMap(node.desired) != nil):
		resolved = r.resolveFields(node)
	default:
		return node.desired
	}
	if countChildren(resolved) == 0 && !isEmpty(node.desired) {
		return nil
	}
	return resolved
}

func (r *sharedFieldResolver) resolveFields(node sharedNode) map[string]any {
	resolved := map[string]any{}
	for _, name := range node.listFieldNames() {
		if child := r.resolveNode(node.descendToChild(fieldpath.FieldNameElement(name), node.selectField(name))); child != nil {
			resolved[name] = child
		}
	}
	return resolved
}

// resolveItems resolves a list whose items have keys.
func (r *sharedFieldResolver) resolveItems(node sharedNode) []any {
	live, matchItem := asList(node.live), newItemMatcher(node.all)
	outlines, liveIndexes := findItemOutlines(live, node.outline), fieldpath.MakePathElementMap(len(live))
	for index, item := range live {
		element, _ := matchItem(item)
		liveIndexes.Insert(element, index)
	}
	resolved, isDeclared := []any{}, map[int]bool{}
	for index, item := range asList(node.desired) {
		element, _ := matchItem(item)
		child := versions{desired: item, ignored: node.ignored.selectItem(index, item)}
		if found, exists := liveIndexes.Get(element); exists {
			liveIndex := found.(int)
			child.live, child.outline, isDeclared[liveIndex] = live[liveIndex], outlines[liveIndex], true
		}
		if child.live != nil || child.ignored.matchesNode() { // a new item is being created, so its ignored fields are set
			item = r.resolveNode(node.descendToChild(element, child))
		}
		resolved = append(resolved, item)
	}
	for index, item := range live {
		if !isDeclared[index] && node.ignored.selectItem(index, item).matchesNode() {
			element, _ := matchItem(item)
			resolved = append(resolved, r.resolveIgnoredNode(node.descendToChild(element, versions{live: item})))
		}
	}
	return slices.DeleteFunc(resolved, func(item any) bool { return item == nil })
}

func (n sharedNode) descendToChild(element fieldpath.PathElement, child versions) sharedNode {
	return sharedNode{child, append(slices.Clip(n.path), element), n.all.WithPrefix(element), n.applied.WithPrefix(element)}
}

// resolveIgnoredNode returns the part of the live value that gkeup owns, because an apply that omits it would remove it.
func (r *sharedFieldResolver) resolveIgnoredNode(node sharedNode) any {
	r.retained.Insert(node.path)
	for path := range node.all.All() {
		r.retained.Insert(slices.Concat(node.path, path))
	}
	switch {
	case !node.applied.Empty():
		return selectFields(node.live, node.applied)
	case node.all.Empty() && r.root.applied.Has(node.path):
		return node.live
	}
	return nil
}

// resolveAtomicValue resolves a scalar, an atomic list or map, or a value that has no owner.
func (r *sharedFieldResolver) resolveAtomicValue(node sharedNode) any {
	isApplied := r.root.applied.Has(node.path)
	wasMerged := isApplied && slices.Contains(r.previouslyMergedPaths, node.path.String())
	isShared := wasMerged || r.controlled.Has(node.path)
	declared := node.desired
	if declared == nil {
		if !isShared || countChildren(node.live) == 0 || node.outline == nil && !wasMerged {
			return nil
		}
		node.desired = createEmptyValue(node.live) // the manifest no longer declares it, so only the additions remain
	}
	if node.desired == "" && isApplied { // gkeup wrote the live value, so the manifest is clearing it
		return declared
	}
	merged := r.mergeAtomicValue(node, isShared)
	switch {
	case reflect.DeepEqual(merged, declared):
	case !isApplied && reflect.DeepEqual(merged, node.live):
		r.retained.Insert(node.path)
		return nil
	case isShared:
		r.mergedPaths = append(r.mergedPaths, node.path.String())
	}
	return merged
}

// extractDeclared returns the identity of live and its values of fields. Of each atomic value
// that is shared with a controller, whoever owns it, it has the part that the last apply declared.
func extractDeclared(live *unstructured.Unstructured, fields *fieldpath.Set) *unstructured.Unstructured {
	r := newSharedFieldResolver(omitOutline(extractObject(live, fields)), live)
	r.root.ignored, r.root.applied = nil, r.root.all
	r.mergeAtomicValue = func(node sharedNode, isShared bool) any {
		switch {
		case !isShared, r.root.outline == nil, countChildren(node.live) == 0:
			return node.desired
		case node.outline == nil:
			return nil
		}
		return selectOutlinedValues(node.live, node.outline)
	}
	return r.resolveObject().desired
}

// ListSharedFields returns the fields whose change from applied, the result of an apply,
// to current is no drift: they are ignored, or a controller has only added to them.
func ListSharedFields(applied, current *unstructured.Unstructured) *fieldpath.Set {
	return resolveSharedFields(extractDeclared(applied, getOwnFields(applied)), current).retained
}

// withOutline returns object with the two annotations, or without one whose value is "".
func withOutline(object *unstructured.Unstructured, outline, sharedPaths string) *unstructured.Unstructured {
	for key, text := range map[string]string{OutlineAnnotation: outline, SharedFieldsAnnotation: sharedPaths} {
		if text != "" {
			object = kube.WithField(object, text, "metadata", "annotations", key)
		}
	}
	return object
}

// copyOutline returns target with the two annotations of source.
func copyOutline(source, target *unstructured.Unstructured) *unstructured.Unstructured {
	return withOutline(target, kube.GetAnnotation(source, OutlineAnnotation), kube.GetAnnotation(source, SharedFieldsAnnotation))
}

func omitOutline(object *unstructured.Unstructured) *unstructured.Unstructured {
	return omitAnnotations(object, OutlineAnnotation, SharedFieldsAnnotation)
}
