package deletion

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
)

// anyChild is the segment of a removedField's path for each item of a list, or each value of a map.
const anyChild = "*"

// removedField is a property that one schema has and the next one prunes.
type removedField struct {
	path []string
	// defaultValue is what the old schema gives an object that omits the field, or nil.
	defaultValue any
}

// checkRemovedFields names the fields and versions that the update of crd removes. The server prunes
// a removed field from every stored object, so that needs consent if an object has a value for it.
func checkRemovedFields(d *Decider, crd *plan.Object) {
	if crd.Live == nil {
		return
	}
	var removed, lost []string
	for _, version := range kube.GetMaps(crd.LiveContent().Object, "spec.versions") {
		name := kube.GetField[string](version, "name")
		successor := findVersion(crd.Desired.Unstructured, name)
		if successor == nil {
			removed = append(removed, "the version "+name)
			// Without a conversion webhook, the server converts an object by pruning it with the other version's schema.
			if kube.GetField[string](crd.Desired.Object, "spec.conversion.strategy") == "Webhook" || !isStoredVersion(crd.LiveContent(), name) {
				continue
			}
			successor = findVersion(crd.Desired.Unstructured, "")
		}
		fields := listRemovedFields(kube.GetMap(version, "schema.openAPIV3Schema"), kube.GetMap(successor, "schema.openAPIV3Schema"), nil)
		for _, field := range fields {
			removed = append(removed, strings.Join(field.path, "."))
		}
		lost = append(lost, describeLostValues(d, crd, name, fields)...)
	}
	if len(removed) > 0 {
		removed = slices.Compact(slices.Sorted(slices.Values(removed)))
		crd.Notes = append(crd.Notes, report.RemovalNotePrefix+report.JoinTruncated(removed, report.MaxListedNames, ", "))
	}
	target := plan.NewTarget(crd.LiveContent())
	target.HasKeepAnnotation = false
	if denial := d.CheckDeletion(target); denial != nil && len(lost) > 0 {
		crd.Rejectf("remove these values, or keep the fields; to lose them, set allow_delete: "+denial.Pattern,
			"its new schema would drop %s", report.JoinTruncated(slices.Compact(slices.Sorted(slices.Values(lost))), report.MaxListedNames, ", "))
	}
}

// findVersion returns the version name of crd or, if name is empty, its storage version. It returns nil if there is none.
func findVersion(crd *unstructured.Unstructured, name string) map[string]any {
	for _, version := range kube.GetMaps(crd.Object, "spec.versions") {
		if version["name"] == name || name == "" && version["storage"] == true {
			return version
		}
	}
	return nil
}

func isStoredVersion(crd *unstructured.Unstructured, name string) bool {
	return slices.Contains(kube.GetField[[]any](crd.Object, "status.storedVersions"), any(name))
}

// listRemovedFields compares two OpenAPI schemas of the value at path. It skips status, which a controller derives.
func listRemovedFields(before, after map[string]any, path []string) (fields []removedField) {
	if len(before) == 0 || len(after) == 0 {
		return nil
	}
	acceptsAnyField := after["x-kubernetes-preserve-unknown-fields"] == true || after["additionalProperties"] != nil
	beforeProperties, afterProperties := kube.GetMap(before, "properties"), kube.GetMap(after, "properties")
	for _, name := range slices.Sorted(maps.Keys(beforeProperties)) {
		property, _ := beforeProperties[name].(map[string]any)
		successor, isKept := afterProperties[name].(map[string]any)
		propertyPath := append(slices.Clip(path), name)
		switch {
		case len(path) == 0 && slices.Contains([]string{"apiVersion", "kind", "metadata", "status"}, name):
		case isKept:
			fields = append(fields, listRemovedFields(property, successor, propertyPath)...)
		case !acceptsAnyField:
			fields = append(fields, removedField{propertyPath, property["default"]})
		}
	}
	for _, key := range []string{"items", "additionalProperties"} {
		fields = append(fields, listRemovedFields(kube.GetMap(before, key), kube.GetMap(after, key), append(slices.Clip(path), anyChild))...)
	}
	return fields
}

// describeLostValues returns "PATH of OBJECT" for each of fields that an instance of crd has in version.
func describeLostValues(d *Decider, crd *plan.Object, version string, fields []removedField) (lost []string) {
	resource, err := d.live.Discovery.GetResource(kube.GetDefinedKind(crd.LiveContent()).WithVersion(version))
	if len(fields) == 0 || err != nil || !isStoredVersion(crd.LiveContent(), version) {
		return nil
	}
	instances := d.live.List(kube.Query{Resource: resource, OmitManagedFields: true})
	if instances.Err != nil {
		return []string{"fields of objects that cannot be listed (" + instances.Err.Error() + ")"}
	}
	for _, instance := range instances.Objects {
		for _, field := range fields {
			if hasValue(instance.Object, field.path, field.defaultValue) {
				lost = append(lost, strings.Join(field.path, ".")+" of "+kube.GetID(instance).String())
			}
		}
	}
	return lost
}

// hasValue reports whether node has a value other than defaultValue at path.
func hasValue(node any, path []string, defaultValue any) bool {
	if len(path) == 0 {
		return node != nil && !reflect.DeepEqual(node, defaultValue)
	}
	var children []any
	switch node := node.(type) {
	case []any:
		children = node
	case map[string]any:
		children = []any{node[path[0]]}
		if path[0] == anyChild {
			children = slices.Collect(maps.Values(node))
		}
	}
	return slices.ContainsFunc(children, func(child any) bool { return hasValue(child, path[1:], defaultValue) })
}
