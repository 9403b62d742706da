package images

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
)

// ListDeployedItems returns the output images for objects, which SetImages has returned: each of items, the input of that
// name, that they use, with its digest, and an item for each image without a tag that has the value of an earlier run.
func ListDeployedItems(items []string, digests map[string]string, objects []kube.Object) (deployed []string) {
	isUsed, isWritten := map[string]bool{}, map[string]bool{}
	for _, object := range objects {
		for written, override := range object.ImageOverrides {
			isUsed[override], isWritten[written] = true, true
		}
	}
	for _, item := range items {
		replacement := item[strings.IndexByte(item, '=')+1:]
		switch {
		case !isUsed[replacement]:
		case digests[replacement] == "":
			deployed = append(deployed, item)
		default:
			deployed = append(deployed, item+"@"+digests[replacement])
		}
	}
	stored := CollectStoredImages(objects)
	maps.DeleteFunc(stored, func(written, _ string) bool { return isWritten[written] })
	return append(deployed, FormatItems(stored)...)
}

// FormatItems returns the result of CollectStoredImages as items of the images input.
func FormatItems(stored map[string]string) (items []string) {
	for _, written := range slices.Sorted(maps.Keys(stored)) {
		if value := stored[written]; strings.HasPrefix(value, written+":") || strings.HasPrefix(value, written+"@") {
			items = append(items, value)
		} else {
			items = append(items, written+"="+value)
		}
	}
	return items
}

// ListUntagged returns the distinct images of the containers in content that have neither a tag nor a digest.
func ListUntagged(content map[string]any) []string {
	return slices.DeleteFunc(List(&unstructured.Unstructured{Object: content}), func(image string) bool { return hasVersion(image) || strings.Contains(image, "*") })
}

// List returns the distinct images of the containers of object.
func List(object *unstructured.Unstructured) []string { return slices.Compact(listImages(object)) }
