package ssa

import (
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v7/fieldpath"

	"github.com/gkeup/gkeup/internal/kube"
)

// isApplied reports whether owned, gkeup's fields in live, are exactly those of desired and have equal values. False
// means that a dry run is needed, so it applies no defaults, parses no quantities and never equates empty with absent.
func isApplied(desired, live *unstructured.Unstructured, owned *fieldpath.Set) bool {
	entries := kube.ListManagers(live).Filter(kube.Manager.IsGkeupApply)
	return len(entries) == 1 && entries[0].APIVersion == desired.GetAPIVersion() &&
		hasEqualFields(omitIdentity(desired), live.Object, owned)
}

// omitIdentity returns the content of object without the fields that managedFields never lists.
func omitIdentity(object *unstructured.Unstructured) map[string]any {
	return omitPaths(object.Object, [][]string{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "namespace"}})
}

// hasEqualChild compares the values desired and live of the child element of a node whose fields are owned.
func hasEqualChild(desired, live any, owned *fieldpath.Set, element fieldpath.PathElement) bool {
	nested, found := owned.Children.Get(element)
	if !found { // a scalar, an atomic value or an empty value
		return owned.Members.Has(element) && reflect.DeepEqual(desired, live)
	}
	switch desired := desired.(type) {
	case map[string]any:
		live, _ := live.(map[string]any)
		return hasEqualFields(desired, live, nested)
	case []any:
		live, _ := live.([]any)
		return hasEqualItems(desired, live, nested)
	}
	return false
}

func hasEqualFields(desired, live map[string]any, owned *fieldpath.Set) bool {
	for name, desiredValue := range desired {
		if liveValue, exists := live[name]; !exists || !hasEqualChild(desiredValue, liveValue, owned, fieldpath.FieldNameElement(name)) {
			return false
		}
	}
	return len(desired) == len(listElements(owned))
}

// hasEqualItems reports whether the owned items of live are those of desired, in the same order.
func hasEqualItems(desired, live []any, owned *fieldpath.Set) bool {
	matchItem, index := newItemMatcher(owned), 0
	for _, liveItem := range live {
		element, isOwned := matchItem(liveItem)
		if !isOwned {
			continue
		}
		if index == len(desired) {
			return false
		}
		if desiredElement, _ := matchItem(desired[index]); !element.Equals(desiredElement) || !hasEqualChild(desired[index], liveItem, owned, element) {
			return false
		}
		index++
	}
	return index == len(desired) && index == len(listElements(owned))
}
