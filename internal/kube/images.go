package kube

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// ReplaceCustomImages sets each image in the spec of a custom resource, outside its lists of containers, to the result of replace.
// It skips a field with a tag beside it, which holds only a repository. It writes to object only if an image changes.
func ReplaceCustomImages(object *unstructured.Unstructured, replace func(image string) string) {
	if IsCustom(GetGroupKind(object)) {
		replaceImageFields(object.Object["spec"], replace)
	}
}

func replaceImageFields(node any, replace func(string) string) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			replaceImageFields(item, replace)
		}
	case map[string]any:
		for key, child := range node {
			image, isText := child.(string)
			if isText && (key == "image" || key == "imageName") && node["tag"] == nil && node["imageTag"] == nil {
				if replacement := replace(image); replacement != image {
					node[key] = replacement
				}
			} else if key != "containers" && key != "initContainers" {
				replaceImageFields(child, replace)
			}
		}
	}
}
