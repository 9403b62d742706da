package kube

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// ReplaceCustomImages sets each image in the spec of a custom resource, outside its lists of containers, to the result of replace.
// It skips a field with a tag beside it, which holds only a repository. It writes to object only if an image changes.
func ReplaceCustomImages(object *unstructured.Unstructured, replace func(image string) string) {
	if !IsCustom(GetGroupKind(object)) {
		return
	}
	VisitFields(object.Object["spec"], func(parent map[string]any, key string) bool {
		image, isText := parent[key].(string)
		if isText && (key == "image" || key == "imageName") && parent["tag"] == nil && parent["imageTag"] == nil {
			if replacement := replace(image); replacement != image {
				parent[key] = replacement
			}
		}
		return key != "containers" && key != "initContainers"
	})
}
