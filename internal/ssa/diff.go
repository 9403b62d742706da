package ssa

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// ignoredPaths change with every write.
var ignoredPaths = [][]string{{"status"}, {"metadata", "managedFields"}, {"metadata", "resourceVersion"}, {"metadata", "generation"}}

// derivedAnnotations describe the last write: gkeup, the server or Autopilot's webhook computes them from the rest of the object.
var derivedAnnotations = []string{
	OutlineAnnotation, SharedFieldsAnnotation, "deprecated.daemonset.template.generation",
	"autopilot.gke.io/resource-adjustment", "autopilot.gke.io/warden-version",
}

// imagesAnnotationPath repeats the changes of images, so it is shown only if nothing else changes.
const imagesAnnotationPath = `metadata.annotations["gkeup/images"]`

// perKeyPaths are the maps that are compared key by key even if one side lacks them.
var perKeyPaths = []string{"data", "binaryData", "metadata.labels", "metadata.annotations", "spec.template.metadata.annotations"}

var plainNamePattern = regexp.MustCompile(`^[\w-]+$`)

// Diff returns the fields in which two states of an object differ. The values are not masked.
func Diff(before, after *unstructured.Unstructured) []report.Field {
	fields := diffValues("", getComparedContent(before), getComparedContent(after))
	if len(fields) > 1 {
		fields = slices.DeleteFunc(fields, func(field report.Field) bool { return field.Path == imagesAnnotationPath })
	}
	return fields
}

func getComparedContent(object *unstructured.Unstructured) map[string]any {
	object = omitAnnotations(object, derivedAnnotations...)
	object = omitAnnotations(object, corev1.LastAppliedConfigAnnotation) // it repeats the whole object, including its secrets
	return omitPaths(object.Object, ignoredPaths)
}

// DiffApplied returns the difference between desired and the fields of live that gkeup or an earlier deploy tool declared.
func DiffApplied(live, desired *unstructured.Unstructured) []report.Field {
	owners := classifyFields(Request{Desired: desired, Live: live})
	// An Update entry also lists the server's defaults, so its undeclared fields are not shown as removed.
	declared := collectFields(live, func(manager kube.Manager) bool { return manager.IsApply && manager.Class != kube.Controller })
	undeclared := listUndeclaredFields(live.Object, desired.Object, owners.all).Difference(declared)
	return Diff(extractObject(live, subtractFields(owners.superseded.RecursiveDifference(undeclared), undeclared)), desired)
}

// ChangesData reports whether one of fields is in the data of a ConfigMap or Secret.
func ChangesData(fields []report.Field) bool { return slices.ContainsFunc(fields, isDataField) }

// ListOverwrittenData returns the paths of those fields that change or remove a value in the data of a ConfigMap or Secret.
func ListOverwrittenData(fields []report.Field) (paths []string) {
	for _, field := range fields {
		if isDataField(field) && field.From != nil {
			paths = append(paths, field.Path)
		}
	}
	return paths
}

func isDataField(field report.Field) bool {
	return strings.HasPrefix(field.Path, "data") || strings.HasPrefix(field.Path, "binaryData") || strings.HasPrefix(field.Path, "stringData")
}

func diffValues(path string, from, to any) []report.Field {
	if reflect.DeepEqual(from, to) {
		return nil
	}
	fromMap, fromIsMap := from.(map[string]any)
	toMap, toIsMap := to.(map[string]any)
	if fromIsMap && toIsMap || (fromIsMap || toIsMap) && slices.Contains(perKeyPaths, path) {
		return diffChildren(path, fromMap, toMap, formatFieldPath)
	}
	fromList, fromIsList := from.([]any)
	toList, toIsList := to.([]any)
	if fromIsList && toIsList {
		if fields := diffLists(path, fromList, toList); fields != nil {
			return fields
		}
	}
	return []report.Field{{Path: path, From: from, To: to}}
}

func diffChildren(path string, from, to map[string]any, formatPath func(parent, name string) string) []report.Field {
	names := slices.AppendSeq(slices.Collect(maps.Keys(from)), maps.Keys(to))
	slices.Sort(names)
	var fields []report.Field
	for _, name := range slices.Compact(names) {
		fields = append(fields, diffValues(formatPath(path, name), from[name], to[name])...)
	}
	return fields
}

// diffLists pairs objects by name, or else by index. It returns nil for lists that are shown whole.
func diffLists(path string, from, to []any) []report.Field {
	fromNames, fromItems := indexByName(from)
	toNames, toItems := indexByName(to)
	if fromItems != nil && toItems != nil {
		fields := diffChildren(path, fromItems, toItems, formatItemPath)
		fromNames = slices.DeleteFunc(fromNames, func(name string) bool { return toItems[name] == nil })
		toNames = slices.DeleteFunc(toNames, func(name string) bool { return fromItems[name] == nil })
		if !slices.Equal(fromNames, toNames) {
			fields = append(fields, report.Field{Path: path + " (order)", From: strings.Join(fromNames, ", "), To: strings.Join(toNames, ", ")})
		}
		return fields
	}
	if len(from) != len(to) {
		return nil
	}
	var fields []report.Field
	for i := range from {
		if _, isObject := from[i].(map[string]any); !isObject {
			return nil
		}
		fields = append(fields, diffValues(fmt.Sprintf("%s[%d]", path, i), from[i], to[i])...)
	}
	return fields
}

// indexByName returns the names and items of list, or nil unless every item has a unique name.
func indexByName(list []any) (names []string, items map[string]any) {
	items = map[string]any{}
	for _, item := range list {
		name := kube.GetItemName(item)
		if name == "" || items[name] != nil {
			return nil, nil
		}
		names, items[name] = append(names, name), item
	}
	return names, items
}

func formatFieldPath(parent, name string) string {
	if !plainNamePattern.MatchString(name) {
		return fmt.Sprintf("%s[%q]", parent, name)
	}
	return strings.TrimPrefix(parent+"."+name, ".")
}

func formatItemPath(parent, name string) string { return parent + "[" + name + "]" }
