package kube

import (
	"encoding/base64"
	"maps"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// ConvertTo returns content as the API struct T, such as appsv1.Deployment. The server and manifest
// validation both check built-in kinds against these structs, so a conversion error is not reported.
func ConvertTo[T any](content map[string]any) *T {
	typed := new(T)
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(content, typed)
	return typed
}

// GetField returns the field at a dotted path of decoded JSON without copying
// it, or the zero value if it is absent or of another type.
func GetField[T any](tree map[string]any, path string) T {
	key, rest, isNested := strings.Cut(path, ".")
	for ; isNested && tree != nil; key, rest, isNested = strings.Cut(rest, ".") {
		tree, _ = tree[key].(map[string]any)
	}
	value, _ := tree[key].(T)
	return value
}

// GetMap is GetField for a JSON object.
func GetMap(tree map[string]any, path string) map[string]any {
	return GetField[map[string]any](tree, path)
}

// GetTime is GetField for an RFC 3339 timestamp.
func GetTime(tree map[string]any, path string) time.Time {
	parsed, _ := time.Parse(time.RFC3339, GetField[string](tree, path))
	return parsed
}

// GetMaps returns the objects in the list at a dotted path.
func GetMaps(tree map[string]any, path string) []map[string]any {
	var items []map[string]any
	for _, item := range GetField[[]any](tree, path) {
		if m, ok := item.(map[string]any); ok {
			items = append(items, m)
		}
	}
	return items
}

// GetItemName returns the name field of item, an element of a list in decoded JSON, or "".
func GetItemName(item any) string {
	fields, _ := item.(map[string]any)
	return GetField[string](fields, "name")
}

// VisitFields calls visit for each key of each map in node, which is decoded JSON. It descends into a value if visit returns true.
func VisitFields(node any, visit func(parent map[string]any, key string) bool) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			VisitFields(item, visit)
		}
	case map[string]any:
		for key, child := range node {
			if visit(node, key) {
				VisitFields(child, visit)
			}
		}
	}
}

// DecodeBase64 returns the decoded value of encoded, or "" if it is not valid base64.
func DecodeBase64(encoded string) string {
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return ""
	}
	return string(decoded)
}

// GetAnnotation returns one annotation, or "".
func GetAnnotation(u *unstructured.Unstructured, key string) string {
	value, _ := GetMap(u.Object, "metadata.annotations")[key].(string)
	return value
}

// GetLabel returns one label, or "".
func GetLabel(u *unstructured.Unstructured, key string) string {
	value, _ := GetMap(u.Object, "metadata.labels")[key].(string)
	return value
}

// WithValue returns a copy of tree that has value at path, or no field there if value is nil. It copies only the maps on path.
func WithValue(tree map[string]any, value any, path ...string) map[string]any {
	if len(path) > 1 {
		child, exists := tree[path[0]].(map[string]any)
		if !exists && value == nil {
			return tree
		}
		value = WithValue(child, value, path[1:]...)
	}
	copied := make(map[string]any, len(tree)+1)
	maps.Copy(copied, tree)
	if copied[path[0]] = value; value == nil {
		delete(copied, path[0])
	}
	return copied
}

// WithField is WithValue for an object.
func WithField(u *unstructured.Unstructured, value any, path ...string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: WithValue(u.Object, value, path...)}
}

// GetPodTemplate returns the map that has the metadata and spec of the pods of a built-in workload,
// or of a custom resource that has containers in spec.template.spec. It returns nil for any other object.
func GetPodTemplate(u *unstructured.Unstructured) map[string]any {
	switch kind := GetGroupKind(u); {
	case kind == Pod:
		return u.Object
	case kind == CronJob:
		return GetMap(u.Object, "spec.jobTemplate.spec.template")
	case GetPodSpec(u) != nil, IsCustom(kind) && GetField[[]any](u.Object, "spec.template.spec.containers") != nil:
		return GetMap(u.Object, "spec.template")
	}
	return nil
}
