package ssa

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v7/value"

	"github.com/gkeup/gkeup/internal/kube"
)

// Normalize returns desired without the values that mean "not set": nulls, empty strings and maps that the server
// does not store, placeholders that a controller fills in, and derived annotations. It does not modify desired.
func Normalize(desired *unstructured.Unstructured) *unstructured.Unstructured {
	content := omitAnnotations(desired, derivedAnnotations...).Object
	for key, annotation := range kube.GetMap(content, "metadata.annotations") {
		if annotation == nil { // the one null that kubectl apply does not omit
			content = kube.WithValue(content, "", "metadata", "annotations", key)
		}
	}
	normalized, _ := omitUnsetValues(content, scheme.Scheme.AllKnownTypes()[desired.GroupVersionKind()])
	content = normalized.(map[string]any)
	switch kube.GetGroupKind(desired).String() {
	case "ClusterRole.rbac.authorization.k8s.io":
		if content["aggregationRule"] != nil {
			content = kube.WithValue(content, nil, "rules")
		}
	case kube.APIService.String():
		content = omitBlankCABundle(content, "spec")
	case kube.CRD.String():
		content = omitBlankCABundle(content, "spec", "conversion", "webhook", "clientConfig")
	case "ValidatingWebhookConfiguration.admissionregistration.k8s.io", "MutatingWebhookConfiguration.admissionregistration.k8s.io":
		var webhooks []any
		for _, webhook := range kube.GetMaps(content, "webhooks") {
			webhooks = append(webhooks, omitBlankCABundle(webhook, "clientConfig"))
		}
		if webhooks != nil {
			content = kube.WithValue(content, webhooks, "webhooks")
		}
	}
	return &unstructured.Unstructured{Object: content}
}

func omitBlankCABundle(content map[string]any, parent ...string) map[string]any {
	const encodedNewline = "Cg==" // the placeholder that scaffolding tools write
	parent = append(parent, "caBundle")
	if bundle, _, _ := unstructured.NestedString(content, parent...); bundle == "" || bundle == encodedNewline {
		return kube.WithValue(content, nil, parent...)
	}
	return content
}

// omitUnsetValues returns node without unset values, and whether it had any. It copies only the maps and
// lists that change. nodeType is the Go type of node in a built-in kind, and nil in a custom resource.
func omitUnsetValues(node any, nodeType reflect.Type) (_ any, isChanged bool) {
	switch node := node.(type) {
	case map[string]any:
		result := node
		for name, child := range node {
			childType, isEmptyUnset := getChildType(nodeType, name)
			child, isChildChanged := omitUnsetValues(child, childType)
			fields, isMap := child.(map[string]any)
			isUnset := child == nil || isEmptyUnset && (child == "" || isMap && len(fields) == 0)
			if !isUnset && !isChildChanged {
				continue
			}
			if !isChanged {
				result, isChanged = maps.Clone(node), true
			}
			if result[name] = child; isUnset {
				delete(result, name)
			}
		}
		return result, isChanged
	case []any:
		result := node
		itemType, _ := getChildType(nodeType, "")
		for i, item := range node {
			if item, isItemChanged := omitUnsetValues(item, itemType); isItemChanged {
				if !isChanged {
					result, isChanged = slices.Clone(node), true
				}
				result[i] = item
			}
		}
		return result, isChanged
	}
	return node, false
}

// getChildType returns the type of the child name of parent, and whether an empty string or map there equals an absent field.
// That is false for the value of an environment variable and for atomic maps: declared as empty, they still override a manual edit.
func getChildType(parent reflect.Type, name string) (_ reflect.Type, isEmptyUnset bool) {
	if parent == nil {
		return nil, false
	}
	switch parent.Kind() {
	case reflect.Pointer:
		return getChildType(parent.Elem(), name)
	case reflect.Slice, reflect.Map:
		return parent.Elem(), false
	case reflect.Struct:
		if field, found := value.TypeReflectEntryOf(parent).Fields()[name]; found {
			zero := field.GetFrom(reflect.Zero(parent))
			isOverride := parent == reflect.TypeFor[corev1.EnvVar]() || name == "selector" || name == "nodeSelector"
			return zero.Type(), (zero.Kind() == reflect.String || zero.Kind() == reflect.Map) && field.CanOmit(zero) && !isOverride
		}
	}
	return nil, false
}
