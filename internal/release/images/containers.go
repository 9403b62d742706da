package images

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
)

// visitContainers calls visit with each item of a containers or initContainers list in node that has an image.
func visitContainers(node any, visit func(container map[string]any, image string)) {
	kube.VisitFields(node, func(parent map[string]any, key string) bool {
		if key == "containers" || key == "initContainers" {
			for _, container := range kube.GetMaps(parent, key) {
				if image, isString := container["image"].(string); isString {
					visit(container, image)
				}
			}
		}
		return key != "managedFields" && key != "status"
	})
}

// listImages returns the sorted images of object, or nil if object is nil.
func listImages(object *unstructured.Unstructured) (images []string) {
	if object != nil {
		visitContainers(object.Object, func(_ map[string]any, image string) { images = append(images, image) })
		kube.ReplaceCustomImages(object, func(image string) string {
			images = append(images, image)
			return image
		})
	}
	slices.Sort(images)
	return images
}

// isRunningDigest reports whether the pods of live have pulled tag, and all of them got digest.
// For a Job whose pods are deleted, it examines the other pods that have tag.
func isRunningDigest(object kube.Object, live *unstructured.Unstructured, pods []*unstructured.Unstructured, tag, digest string) bool {
	ownDigests, allDigests := map[string]bool{}, map[string]bool{}
	for _, pod := range pods {
		for _, pulled := range listPulledDigests(pod, tag) {
			if allDigests[pulled] = true; live != nil && isPodOf(pod, live) {
				ownDigests[pulled] = true
			}
		}
	}
	if len(ownDigests) == 0 && isRunOnce(object) {
		ownDigests = allDigests
	}
	return maps.Equal(ownDigests, map[string]bool{digest: true})
}

// isPodOf reports whether pod is workload, or has all labels of its pod template.
func isPodOf(pod, workload *unstructured.Unstructured) bool {
	if kube.GetGroupKind(workload) == kube.Pod {
		return pod.GetName() == workload.GetName()
	}
	for key, value := range kube.GetMap(workload.Object, "spec.template.metadata.labels") {
		if kube.GetLabel(pod, key) != value {
			return false
		}
	}
	return true
}

// listPulledDigests returns the digest of each container of pod whose image is tag and has been pulled. A terminating pod has none.
func listPulledDigests(pod *unstructured.Unstructured, tag string) (digests []string) {
	if pod.GetDeletionTimestamp() != nil {
		return nil
	}
	statuses := slices.Concat(kube.GetMaps(pod.Object, "status.initContainerStatuses"), kube.GetMaps(pod.Object, "status.containerStatuses"))
	visitContainers(pod.Object["spec"], func(container map[string]any, image string) {
		for _, status := range statuses {
			if imageID := kube.GetField[string](status, "imageID"); image == tag && imageID != "" && status["name"] == container["name"] {
				digests = append(digests, imageID[strings.LastIndexByte(imageID, '@')+1:])
			}
		}
	})
	return digests
}
