package ssa

import (
	"iter"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v7/fieldpath"

	"github.com/gkeup/gkeup/internal/kube"
)

// The functions in this file operate on decoded JSON and modify no argument. They need no schema:
// a field set from managedFields, the parameter keys, contains the list keys and ends at atomic values.

// iterateChildren yields the fields of a map or the items of a list, and nothing for any other node.
func iterateChildren(node any, keys *fieldpath.Set) iter.Seq2[fieldpath.PathElement, any] {
	return func(yield func(fieldpath.PathElement, any) bool) {
		switch node := node.(type) {
		case map[string]any:
			for name, child := range node {
				if !yield(fieldpath.FieldNameElement(name), child) {
					return
				}
			}
		case []any:
			matchItem := newItemMatcher(keys)
			for _, item := range node {
				if element, _ := matchItem(item); !yield(element, item) {
					return
				}
			}
		}
	}
}

func indexChildren(node any, keys *fieldpath.Set) *fieldpath.PathElementMap {
	children := fieldpath.MakePathElementMap(0)
	for element, child := range iterateChildren(node, keys) {
		children.Insert(element, child)
	}
	return &children
}

// mapChildren returns a copy of node in which each child is the result of convert, or is omitted if convert returns false.
func mapChildren(node any, keys *fieldpath.Set, convert func(fieldpath.PathElement, any) (any, bool)) any {
	fields, items := map[string]any{}, []any{}
	for element, child := range iterateChildren(node, keys) {
		if child, include := convert(element, child); include && element.FieldName != nil {
			fields[*element.FieldName] = child
		} else if include {
			items = append(items, child)
		}
	}
	switch node.(type) {
	case map[string]any:
		return fields
	case []any:
		return items
	}
	return node
}

// asMap returns node, or nil if it is not a map.
func asMap(node any) map[string]any {
	fields, _ := node.(map[string]any)
	return fields
}

// asList returns node, or nil if it is not a list.
func asList(node any) []any {
	items, _ := node.([]any)
	return items
}

// countChildren returns the length of a map or list, and 0 for any other node.
func countChildren(node any) int { return len(asMap(node)) + len(asList(node)) }

// isEmpty reports whether node is an empty map or list.
func isEmpty(node any) bool {
	return (asMap(node) != nil || asList(node) != nil) && countChildren(node) == 0
}

// createEmptyValue returns an empty list if node is a list, and otherwise an empty map.
func createEmptyValue(node any) any {
	if asList(node) != nil {
		return []any{}
	}
	return map[string]any{}
}

// selectFields returns the part of node that fields contains.
func selectFields(node any, fields *fieldpath.Set) any {
	return mapChildren(node, fields, func(element fieldpath.PathElement, child any) (any, bool) {
		if nested, found := fields.Children.Get(element); found {
			return selectFields(child, nested), true
		}
		return child, fields.Members.Has(element)
	})
}

// extractObject returns an object with the identity of source and its values of fields.
func extractObject(source *unstructured.Unstructured, fields *fieldpath.Set) *unstructured.Unstructured {
	content := selectFields(source.Object, fields).(map[string]any)
	extracted := &unstructured.Unstructured{Object: kube.WithValue(content, source.GetName(), "metadata", "name")}
	extracted.SetGroupVersionKind(source.GroupVersionKind())
	extracted.SetNamespace(source.GetNamespace())
	return extracted
}

// removeFields returns node without fields. A map or list that becomes empty is removed too, unless desired contains it.
func removeFields(node, desired any, fields *fieldpath.Set) any {
	desiredChildren := indexChildren(desired, fields)
	return mapChildren(node, fields, func(element fieldpath.PathElement, child any) (any, bool) {
		nested, found := fields.Children.Get(element)
		if isRemoved := fields.Members.Has(element); isRemoved || !found {
			return child, !isRemoved
		}
		desiredChild, isDeclared := desiredChildren.Get(element)
		child = removeFields(child, desiredChild, nested)
		return child, isDeclared || countChildren(child) > 0
	})
}

// listUndeclaredFields returns the leaves of node that desired lacks. An undeclared list item is one leaf.
func listUndeclaredFields(node, desired any, keys *fieldpath.Set) *fieldpath.Set {
	fields, desiredChildren := fieldpath.NewSet(), indexChildren(desired, keys)
	for element, child := range iterateChildren(node, keys) {
		desiredChild, isDeclared := desiredChildren.Get(element)
		nestedKeys := keys.WithPrefix(element)
		_, isList := child.([]any)
		isAtomic := countChildren(child) == 0 || isLeaf(keys, element) || isList && nestedKeys.Empty()
		if !isDeclared && (isAtomic || element.FieldName == nil) {
			fields.Members.Insert(element)
		} else if !isAtomic {
			setChildFields(fields, element, listUndeclaredFields(child, desiredChild, nestedKeys))
		}
	}
	return fields
}

// listUndeclaredRoots returns, for each path of undeclared, its shortest prefix that desired lacks.
func listUndeclaredRoots(desired any, undeclared *fieldpath.Set) *fieldpath.Set {
	roots, desiredChildren := fieldpath.NewSet(), indexChildren(desired, undeclared)
	for _, element := range listElements(undeclared) {
		if desiredChild, isDeclared := desiredChildren.Get(element); isDeclared {
			setChildFields(roots, element, listUndeclaredRoots(desiredChild, undeclared.WithPrefix(element)))
		} else {
			roots.Members.Insert(element)
		}
	}
	return roots
}

// listEqualFields returns the members of fields that exist in both first and second, with equal values.
func listEqualFields(first, second any, fields *fieldpath.Set) *fieldpath.Set {
	equal, secondChildren := fieldpath.NewSet(), indexChildren(second, fields)
	for element, firstChild := range iterateChildren(first, fields) {
		secondChild, exists := secondChildren.Get(element)
		if exists && fields.Members.Has(element) && reflect.DeepEqual(firstChild, secondChild) {
			equal.Members.Insert(element)
		}
		if nested, found := fields.Children.Get(element); found {
			setChildFields(equal, element, listEqualFields(firstChild, secondChild, nested))
		}
	}
	return equal
}

func setChildFields(fields *fieldpath.Set, element fieldpath.PathElement, nested *fieldpath.Set) {
	if !nested.Empty() {
		*fields.Children.Descend(element) = *nested
	}
}

// mergeValues returns live with the values of desired, as a server-side apply that removes no field would.
func mergeValues(live, desired any, keys *fieldpath.Set) any {
	if _, isList := desired.([]any); isList && keys.Empty() {
		return desired
	}
	liveChildren := indexChildren(live, keys)
	merged := mapChildren(desired, keys, func(element fieldpath.PathElement, child any) (any, bool) {
		if liveChild, exists := liveChildren.Get(element); exists && !isLeaf(keys, element) {
			return mergeValues(liveChild, child, keys.WithPrefix(element)), true
		}
		return child, true
	})
	switch merged := merged.(type) {
	case map[string]any:
		liveFields, _ := live.(map[string]any)
		result := make(map[string]any, len(liveFields))
		maps.Copy(result, liveFields)
		maps.Copy(result, merged)
		return result
	case []any:
		return insertUndeclaredItems(merged, live, keys)
	}
	return merged
}

// insertUndeclaredItems returns declared with the other items of live, each before the declared item that follows it in live.
func insertUndeclaredItems(declared []any, live any, keys *fieldpath.Set) []any {
	declaredItems, precedingItems := indexChildren(declared, keys), fieldpath.MakePathElementMap(0)
	var pending []any
	for element, item := range iterateChildren(live, keys) {
		if _, isDeclared := declaredItems.Get(element); isDeclared {
			precedingItems.Insert(element, pending)
			pending = nil
		} else {
			pending = append(pending, item)
		}
	}
	result := []any{}
	for element, item := range iterateChildren(declared, keys) {
		preceding, _ := precedingItems.Get(element)
		items, _ := preceding.([]any)
		result = append(append(result, items...), item)
	}
	return append(result, pending...)
}

// createMergePatch returns the JSON merge patch that changes from into to.
func createMergePatch(from, to map[string]any) map[string]any {
	patch := map[string]any{}
	for name := range from {
		if _, exists := to[name]; !exists {
			patch[name] = nil
		}
	}
	for name, toValue := range to {
		fromMap, fromIsMap := from[name].(map[string]any)
		toMap, toIsMap := toValue.(map[string]any)
		switch {
		case reflect.DeepEqual(from[name], toValue):
		case fromIsMap && toIsMap:
			patch[name] = createMergePatch(fromMap, toMap)
		default:
			patch[name] = toValue
		}
	}
	return patch
}

func omitPaths(content map[string]any, paths [][]string) map[string]any {
	for _, path := range paths {
		content = kube.WithValue(content, nil, path...)
	}
	return content
}

// omitAnnotations returns object without the annotations keys, and without an annotation map that is then empty.
func omitAnnotations(object *unstructured.Unstructured, keys ...string) *unstructured.Unstructured {
	for _, key := range keys {
		switch annotations := kube.GetMap(object.Object, "metadata.annotations"); {
		case annotations[key] == nil:
		case len(annotations) == 1:
			object = kube.WithField(object, nil, "metadata", "annotations")
		default:
			object = kube.WithField(object, nil, "metadata", "annotations", key)
		}
	}
	return object
}
