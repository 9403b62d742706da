package chart

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/task"
)

// field is one scalar in the content of an object. Its zero value is an absent field.
type field struct {
	value    any
	setValue func(any)
}

// getFields returns the scalars of content by path, such as /spec/containers/app/image. An item of
// a list is identified by its name if it has a unique one, and otherwise by its index.
func getFields(content map[string]any) map[string]field {
	fields := map[string]field{}
	addFields(fields, "", content, nil)
	return fields
}

func addFields(fields map[string]field, path string, value any, setValue func(any)) {
	switch container := value.(type) {
	case map[string]any:
		for key, child := range container {
			addFields(fields, path+"/"+key, child, func(next any) { container[key] = next })
		}
	case []any:
		isUsed := map[string]bool{"": true}
		for index, child := range container {
			item, _ := child.(map[string]any)
			key, _ := item["name"].(string)
			if isUsed[key] {
				key = strconv.Itoa(index)
			}
			isUsed[key] = true
			addFields(fields, path+"/"+key, child, func(next any) { container[index] = next })
		}
	default:
		fields[path] = field{value, setValue}
	}
}

// objectField is a field of the rendered object at objectIndex.
type objectField struct {
	field
	object      kube.Object
	objectIndex int
	path        string
	// otherValue is the field's value in the render that it was compared with, and liveValue in the cluster. Both may be nil.
	otherValue, liveValue any
}

func (f objectField) isSecretData() bool {
	return kube.GetGroupKind(f.object.Unstructured) == kube.Secret && strings.HasPrefix(f.path, "/data/")
}

// getText returns value, which is one of the field's values, as text. It decodes the data of a Secret.
func (f objectField) getText(value any) string {
	if f.isSecretData() {
		return decodeBase64(value)
	}
	text, _ := value.(string)
	return text
}

// listFields returns the fields of objects, sorted by object and path. CRDs are large and hold only one
// kind of generated value, the CA of a conversion webhook, so their schemas are omitted.
func listFields(objects []kube.Object) (list []objectField) {
	for index, object := range objects {
		fields := map[string]field{}
		if isCRD(object) {
			addFields(fields, "/spec/conversion", kube.GetMap(object.Object, "spec.conversion"), nil)
			addFields(fields, "/metadata", kube.GetMap(object.Object, "metadata"), nil)
		} else {
			fields = getFields(object.Object)
		}
		for _, path := range slices.Sorted(maps.Keys(fields)) {
			list = append(list, objectField{field: fields[path], object: object, objectIndex: index, path: path})
		}
	}
	return list
}

// listDifferentFields returns the fields of objects that have another value in otherObjects. Objects are paired by index.
func listDifferentFields(objects, otherObjects []kube.Object) (different []objectField) {
	type key struct {
		objectIndex int
		path        string
	}
	otherValues := map[key]any{}
	for _, other := range listFields(otherObjects) {
		otherValues[key{other.objectIndex, other.path}] = other.value
	}
	for _, f := range listFields(objects) {
		if f.otherValue = otherValues[key{f.objectIndex, f.path}]; f.otherValue != f.value {
			different = append(different, f)
		}
	}
	return different
}

// listDependentFields returns the fields of current that depend on the time of revision, or on a generated
// value that is not in fixedValues. It finds them by rendering again with other values and another time.
func (r renderer) listDependentFields(ctx context.Context, revision Revision, current *output, fixedValues generatedValues) ([]objectField, error) {
	if !current.isTimeUsed && len(mergeValues(fixedValues, current.values)) == len(fixedValues) {
		return nil, nil
	}
	other, err := r.renderObjects(ctx, revision.shiftTime(), fixedValues, current.values)
	if err != nil {
		return nil, err
	}
	return listDifferentFields(current.objects, other.objects), nil
}

// readLiveValues sets the liveValue of fields, which are grouped by object. It reads the objects concurrently.
func (r renderer) readLiveValues(ctx context.Context, fields []objectField) error {
	var groups [][]objectField
	for start, end := 0, 1; start < len(fields); end++ {
		if end == len(fields) || fields[end].objectIndex != fields[start].objectIndex {
			groups, start = append(groups, fields[start:end]), end
		}
	}
	return task.ForEach(ctx, groups, func(group []objectField) error {
		content, err := r.cluster.getLiveContent(ctx, group[0].object)
		liveFields := getFields(content)
		for i := range group {
			group[i].liveValue = liveFields[group[i].path].value
		}
		return err
	})
}
