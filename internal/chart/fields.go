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

// isMetadata reports whether f is a name, a label or an annotation.
func (f objectField) isMetadata() bool { return strings.Contains(f.path, "/metadata/") }

// isPodAnnotation reports whether f is an annotation of a pod template, which charts change to restart the pods.
func (f objectField) isPodAnnotation() bool {
	return strings.Contains(f.path, "/template/metadata/annotations/")
}

// getID identifies f from one revision to the next. The unnamed items of a list share one ID, because an insertion shifts them.
func (f objectField) getID() string {
	segments := strings.Split(f.path, "/")
	for i, segment := range segments {
		if _, err := strconv.Atoi(segment); err == nil && segments[1] != "data" {
			segments[i] = "*"
		}
	}
	return f.object.GetRef().String() + " " + strings.Join(segments, "/")
}

// getObjectFields is getFields for an object. CRDs are large and hold only one kind
// of generated value, the CA of a conversion webhook, so their schemas are omitted.
func getObjectFields(object kube.Object) map[string]field {
	if !isCRD(object) {
		return getFields(object.Object)
	}
	fields := map[string]field{}
	addFields(fields, "/spec/conversion", kube.GetMap(object.Object, "spec.conversion"), nil)
	addFields(fields, "/metadata", kube.GetMap(object.Object, "metadata"), nil)
	return fields
}

// listObjectFields returns the fields of objects[index], sorted by path.
func listObjectFields(objects []kube.Object, index int) (list []objectField) {
	fields := getObjectFields(objects[index])
	for _, path := range slices.Sorted(maps.Keys(fields)) {
		list = append(list, objectField{field: fields[path], object: objects[index], objectIndex: index, path: path})
	}
	return list
}

// listFields returns the fields of objects, sorted by object and path.
func listFields(objects []kube.Object) (list []objectField) {
	for index := range objects {
		list = append(list, listObjectFields(objects, index)...)
	}
	return list
}

// listDifferentFields returns the fields of objects that have another value in the counterpart at the same index, if that is not zero.
func listDifferentFields(objects, counterparts []kube.Object) (different []objectField) {
	for index, counterpart := range counterparts {
		if counterpart.Unstructured == nil || counterpart.Unstructured == objects[index].Unstructured {
			continue
		}
		otherFields := getObjectFields(counterpart)
		for _, f := range listObjectFields(objects, index) {
			if f.otherValue = otherFields[f.path].value; f.otherValue != f.value {
				different = append(different, f)
			}
		}
	}
	return different
}

// setFields returns objects in which each of fields has its otherValue. It copies the objects that it changes.
func setFields(objects []kube.Object, fields []objectField) []kube.Object {
	objects = slices.Clone(objects)
	copiedFields := map[int]map[string]field{}
	for _, f := range fields {
		if copiedFields[f.objectIndex] == nil {
			objects[f.objectIndex].Unstructured = objects[f.objectIndex].DeepCopy()
			copiedFields[f.objectIndex] = getObjectFields(objects[f.objectIndex])
		}
		copiedFields[f.objectIndex][f.path].setValue(f.otherValue)
	}
	return objects
}

// readLiveValues sets the liveValue of fields. It reads their objects concurrently.
func (r renderer) readLiveValues(ctx context.Context, fields []objectField) error {
	indexesByObject := map[int][]int{}
	for i, f := range fields {
		indexesByObject[f.objectIndex] = append(indexesByObject[f.objectIndex], i)
	}
	return task.ForEach(ctx, slices.Sorted(maps.Keys(indexesByObject)), func(objectIndex int) error {
		indexes := indexesByObject[objectIndex]
		content, err := r.cluster.getLiveContent(ctx, fields[indexes[0]].object)
		liveFields := getFields(content)
		for _, i := range indexes {
			fields[i].liveValue = liveFields[fields[i].path].value
		}
		return err
	})
}
