// Package images computes the image references to deploy: it adds digests to the tags of the images
// input, and gives an image with no tag the value that the input last set. It performs no I/O.
package images

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
)

// Annotation holds a JSON object that maps container images as written to their deployed references.
// It has the images with no tag, and the pinned images of a Job or Pod, which may be deleted before the next run.
const Annotation = "gkeup/images"

// State is what the registries and the cluster report.
type State struct {
	// Digests maps each REPO:TAG to pin to its digest, or to "" if the registry is unavailable.
	Digests map[string]string
	// GetLive returns nil for an object that does not exist.
	GetLive func(kube.ID) *unstructured.Unstructured
	// Stored is the result of CollectStoredImages in the release's previous run.
	Stored map[string]string
	// Pods holds the pods of the namespaces that ListPodNamespaces returns.
	Pods map[string][]*unstructured.Unstructured
}

// ListPodNamespaces returns the namespaces in which a live object has a resolved tag without its digest.
// Only the pods can show whether that object already runs the digest.
func ListPodNamespaces(objects []kube.Object, state State) []string {
	namespaces := map[string]bool{}
	for _, object := range objects {
		for _, tag := range object.ImageOverrides {
			if state.Digests[tag] != "" && slices.Contains(listImages(state.GetLive(kube.GetID(object.Unstructured))), tag) {
				namespaces[object.GetNamespace()] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(namespaces))
}

// SetImages returns objects with their final image references and Annotation. It copies the objects that it changes.
func SetImages(objects []kube.Object, state State) []kube.Object {
	// A run without a release has no record, so its new objects take their values from its live ones.
	lastValues := map[string]string{}
	for _, object := range objects {
		maps.Copy(lastValues, readAnnotation(state.GetLive(kube.GetID(object.Unstructured))))
	}
	maps.Copy(lastValues, state.Stored)

	result := slices.Clone(objects)
	for i, object := range objects {
		if len(object.ImageOverrides)+len(lastValues) > 0 {
			result[i].Unstructured = setObjectImages(object, state, lastValues)
		}
	}
	return result
}

func setObjectImages(object kube.Object, state State, lastValues map[string]string) *unstructured.Unstructured {
	live := state.GetLive(kube.GetID(object.Unstructured))
	replacements, annotated := map[string]string{}, map[string]string{}
	for _, image := range listImages(object.Unstructured) {
		if last := lastValues[image]; last != "" && !hasVersion(image) {
			// One object may run a tag without the digest that the others have.
			if own := readAnnotation(live)[image]; trimDigest(own) == last || own == trimDigest(last) {
				last = own
			}
			replacements[image], annotated[image] = last, last
		}
	}
	for _, written := range slices.Sorted(maps.Keys(object.ImageOverrides)) {
		override := object.ImageOverrides[written]
		deployed := pinImage(object, live, override, lastValues[written], state)
		replacements[override] = deployed
		delete(annotated, override)
		if !hasVersion(written) || isRunOnce(object) && deployed != override {
			annotated[written] = deployed
		}
	}
	if len(replacements) == 0 {
		return object.Unstructured
	}
	changed := object.DeepCopy()
	visitContainers(changed.Object, func(container map[string]any, image string) { container["image"] = cmp.Or(replacements[image], image) })
	kube.ReplaceCustomImages(changed, func(image string) string { return cmp.Or(replacements[image], image) })
	if len(annotated) == 0 {
		return changed
	}
	encoded, _ := json.Marshal(annotated) // a map of strings always encodes
	return kube.WithField(changed, string(encoded), "metadata", "annotations", Annotation)
}

// pinImage returns the reference to deploy for tag in object. lastValue is the release's previous reference, or "".
func pinImage(object kube.Object, live *unstructured.Unstructured, tag, lastValue string, state State) string {
	digest, shouldPin := state.Digests[tag]
	if !shouldPin {
		return tag
	}
	previous := append(listImages(live), lastValue)
	index := slices.IndexFunc(previous, func(image string) bool { return trimDigest(image) == tag })
	if digest == "" {
		if index >= 0 {
			return previous[index] // a registry outage must not cause a rollout
		}
		return tag
	}
	// A Job that its TTL deleted has no lastValue if it ran by tag.
	ranByTag := index >= 0 && previous[index] == tag || live == nil && lastValue == ""
	if ranByTag && (live != nil || isRunOnce(object)) && isRunningDigest(object, live, state.Pods[object.GetNamespace()], tag, digest) {
		return tag
	}
	return tag + "@" + digest
}

// CollectStoredImages returns the union of the objects' annotations, for the release's record.
// The value of a Job or Pod takes precedence, because the record is its only source after it is deleted.
func CollectStoredImages(objects []kube.Object) map[string]string {
	stored, runOnceValues := map[string]string{}, map[string]string{}
	for _, object := range objects {
		if isRunOnce(object) {
			maps.Copy(runOnceValues, readAnnotation(object.Unstructured))
		} else {
			maps.Copy(stored, readAnnotation(object.Unstructured))
		}
	}
	maps.Copy(stored, runOnceValues)
	return stored
}

// readAnnotation returns nil if object is nil, or if its Annotation is absent or malformed.
func readAnnotation(object *unstructured.Unstructured) (values map[string]string) {
	if object == nil {
		return nil
	}
	if text := kube.GetAnnotation(object, Annotation); text == "" || json.Unmarshal([]byte(text), &values) != nil {
		return nil
	}
	return values
}

func isRunOnce(object kube.Object) bool {
	kind := kube.GetGroupKind(object.Unstructured)
	return kind == kube.Job || kind == kube.Pod
}

// hasVersion reports whether image has a tag or a digest. A colon before the last slash is a registry's port.
func hasVersion(image string) bool {
	return strings.LastIndexByte(image, ':') > strings.LastIndexByte(image, '/')
}

func trimDigest(image string) string {
	trimmed, _, _ := strings.Cut(image, "@")
	return trimmed
}

// RestoreDigests returns the objects of a stored revision with the digest that state has for each tag. A revision
// has a bare tag where the pods already ran its digest, so the tag stays only while the live object still has it.
func RestoreDigests(objects []kube.Object, state State) []kube.Object {
	result := slices.Clone(objects)
	for i, object := range objects {
		liveImages := listImages(state.GetLive(kube.GetID(object.Unstructured)))
		needsDigest := func(image string) bool { return state.Digests[image] != "" && !slices.Contains(liveImages, image) }
		if isRunOnce(object) && len(kube.GetHookEvents(object.Unstructured)) == 0 || !slices.ContainsFunc(listImages(object.Unstructured), needsDigest) {
			continue
		}
		result[i].Unstructured = object.DeepCopy()
		visitContainers(result[i].Object, func(container map[string]any, image string) {
			if needsDigest(image) {
				container["image"] = image + "@" + state.Digests[image]
			}
		})
	}
	return result
}
