package kube

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// PodReference is a pod's reference to a ConfigMap or Secret whose data its containers can read.
type PodReference struct {
	schema.GroupKind
	Name       string
	IsOptional bool
	// VolumeName is the volume that mounts the object. It is empty for env and envFrom.
	VolumeName string
	// KeysByPath has the keys that a volume projects, or the key of a variable under the path "". It is nil for all keys.
	KeysByPath map[string]string
}

// ListPodReferences returns the references in env, envFrom and the volumes of podSpec. An object can occur more than once.
func ListPodReferences(podSpec map[string]any) (references []PodReference) {
	addReferences := func(parent map[string]any, volumeName string, kind schema.GroupKind, paths ...string) {
		for _, path := range paths {
			source := GetMap(parent, path)
			if name := cmp.Or(GetField[string](source, "name"), GetField[string](source, "secretName")); name != "" {
				references = append(references, PodReference{kind, name, GetField[bool](source, "optional"), volumeName, getKeysByPath(source)})
			}
		}
	}
	for _, container := range ListContainers(podSpec) {
		for _, variable := range slices.Concat(GetMaps(container, "env"), GetMaps(container, "envFrom")) {
			addReferences(variable, "", ConfigMap, "valueFrom.configMapKeyRef", "configMapRef")
			addReferences(variable, "", Secret, "valueFrom.secretKeyRef", "secretRef")
		}
	}
	for _, volume := range GetMaps(podSpec, "volumes") {
		for _, source := range append(GetMaps(volume, "projected.sources"), volume) {
			addReferences(source, GetField[string](volume, "name"), ConfigMap, "configMap")
			addReferences(source, GetField[string](volume, "name"), Secret, "secret")
		}
	}
	return references
}

func getKeysByPath(source map[string]any) map[string]string {
	items := GetMaps(source, "items")
	if source["key"] != nil {
		items = append(items, source)
	}
	if len(items) == 0 {
		return nil
	}
	keys := map[string]string{}
	for _, item := range items {
		keys[GetField[string](item, "path")] = GetField[string](item, "key")
	}
	return keys
}
