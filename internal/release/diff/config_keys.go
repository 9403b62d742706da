package diff

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
)

const (
	// keyRevisionsAnnotation has the keyRevisions of a ConfigMap or Secret, as "REVISION=KEY,KEY REVISION=KEY".
	keyRevisionsAnnotation = "gkeup/key-revisions"
	// allKeys stands for every key, present or not. It is no valid key.
	allKeys = "*"
	// maxKeyCount limits the size of keyRevisionsAnnotation. Beyond it, a change counts for every key.
	maxKeyCount = 200
)

// keyRevision is a configuration revision, and the keys that have not changed since. It has
// no keys if a gkeup that did not record them wrote it, and then stands for all other keys.
type keyRevision struct {
	revision string
	keys     []string
}

// keyRevisions are the changes of one ConfigMap or Secret, oldest first.
type keyRevisions []keyRevision

// parseKeyRevisions returns the changes that the annotations of config, which may be nil, record.
func parseKeyRevisions(config *unstructured.Unstructured) (revisions keyRevisions) {
	if config == nil {
		return nil
	}
	for entry := range strings.FieldsSeq(kube.GetAnnotation(config, keyRevisionsAnnotation)) {
		revision, keys, _ := strings.Cut(entry, "=")
		revisions = append(revisions, keyRevision{revision, strings.FieldsFunc(keys, func(r rune) bool { return r == ',' })})
	}
	if latest := kube.GetAnnotation(config, revisionAnnotation); revisions.findLatest([]string{allKeys}).revision != latest {
		return keyRevisions{{revision: latest}}
	}
	return revisions
}

func (r keyRevisions) String() string {
	var entries []string
	for _, change := range r {
		entries = append(entries, strings.TrimSuffix(change.revision+"="+strings.Join(change.keys, ","), "="))
	}
	return strings.Join(entries, " ")
}

// findLatest returns the last change of one of keys, or the zero value.
func (r keyRevisions) findLatest(keys []string) keyRevision {
	for _, change := range slices.Backward(r) {
		isRead := func(key string) bool { return key == allKeys || slices.Contains(keys, key) }
		if len(change.keys) == 0 || slices.Contains(keys, allKeys) || slices.ContainsFunc(change.keys, isRead) {
			return change
		}
	}
	return keyRevision{}
}

// withChange returns r with latest, and without the changes that it supersedes.
func (r keyRevisions) withChange(latest keyRevision) (result keyRevisions) {
	keyCount := len(latest.keys)
	for _, change := range r {
		remaining := slices.DeleteFunc(slices.Clone(change.keys), func(key string) bool { return slices.Contains(latest.keys, key) })
		if len(remaining) > 0 || len(change.keys) == 0 {
			result = append(result, keyRevision{change.revision, remaining})
			keyCount += len(remaining)
		}
	}
	if keyCount > maxKeyCount || slices.Contains(latest.keys, allKeys) {
		return keyRevisions{{latest.revision, []string{allKeys}}}
	}
	return append(result, latest)
}

// listChangedKeys returns the sorted keys whose data differs between before, which may be nil, and after.
func listChangedKeys(before, after *unstructured.Unstructured) []string {
	if before == nil {
		return []string{allKeys}
	}
	changed := map[string]bool{}
	for _, field := range []string{"data", "binaryData"} {
		oldData, newData := kube.GetMap(before.Object, field), kube.GetMap(after.Object, field)
		for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(oldData)), maps.Keys(newData)) {
			if oldData[key] != newData[key] {
				changed[key] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(changed))
}

// configUse is the keys of one ConfigMap or Secret that a pod reads.
type configUse struct {
	// startupKeys are read only when a container starts. The kubelet updates the files of the other keys.
	startupKeys, keys []string
}

// collectConfigUses returns the use of each ConfigMap and Secret that the pod template of workload refers to.
func collectConfigUses(workload *unstructured.Unstructured) map[kube.ID]configUse {
	spec, uses := kube.GetMap(kube.GetPodTemplate(workload), "spec"), map[kube.ID]configUse{}
	var mounts []map[string]any
	for _, container := range kube.ListContainers(spec) {
		mounts = append(mounts, kube.GetMaps(container, "volumeMounts")...)
	}
	for _, reference := range kube.ListPodReferences(spec) {
		id := kube.ID{GroupKind: reference.GroupKind, Namespace: workload.GetNamespace(), Name: reference.Name}
		use := uses[id]
		addKeys := func(subPath string, isReadAtStartup bool) {
			keys := listReadKeys(reference, subPath)
			use.keys = append(use.keys, keys...)
			if isReadAtStartup {
				use.startupKeys = append(use.startupKeys, keys...)
			}
		}
		if reference.VolumeName == "" {
			addKeys("", true)
		}
		for _, mount := range mounts {
			if subPath := kube.GetField[string](mount, "subPath"); mount["name"] == reference.VolumeName {
				addKeys(subPath, subPath != "" || mount["subPathExpr"] != nil)
			}
		}
		if len(use.keys) == 0 { // an operator or an injected sidecar can mount the volume
			addKeys("", false)
		}
		uses[id] = use
	}
	return uses
}

// listReadKeys returns the keys of reference that are at or below subPath, which is empty for all of them.
func listReadKeys(reference kube.PodReference, subPath string) (keys []string) {
	subPath = strings.TrimPrefix(path.Clean("/"+subPath), "/")
	if reference.KeysByPath == nil {
		return []string{cmp.Or(subPath, allKeys)}
	}
	for itemPath, key := range reference.KeysByPath {
		if subPath == "" || strings.HasPrefix(path.Clean(itemPath)+"/", subPath+"/") {
			keys = append(keys, key)
		}
	}
	return keys
}
