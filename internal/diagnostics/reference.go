package diagnostics

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gkeup/gkeup/internal/kube"
)

// reference names an object that a pod requires and, optionally, one of its keys.
type reference struct {
	resource  kube.Resource
	name, key string
}

// The kubelet's error messages, and the resource that each of its terms denotes.
var (
	missingObjectPattern    = regexp.MustCompile(`(secret|configmap) "([^"]+)" not found`)
	missingEnvKeyPattern    = regexp.MustCompile(`couldn't find key (\S+) in (Secret|ConfigMap) [^/\s]+/(\S+)`)
	missingVolumeKeyPattern = regexp.MustCompile(`for volume "([^"]+)" : .*?references non-existent (secret|config) key: ([-.\w]+)`)
	resourcesByTerm         = map[string]kube.Resource{
		"secret": kube.Secrets, "Secret": kube.Secrets, "config": kube.ConfigMaps, "configmap": kube.ConfigMaps, "ConfigMap": kube.ConfigMaps,
	}
)

var (
	serviceAccounts              = kube.Resource{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("ServiceAccount"), Plural: "serviceaccounts", Namespaced: true}
	missingServiceAccountPattern = regexp.MustCompile(`serviceaccount "([^"]+)" not found`)
)

// withMissingReference returns d with the Secret or ConfigMap that its message reports as missing, if any.
func (d Diagnosis) withMissingReference(p pod) Diagnosis {
	if match := missingObjectPattern.FindStringSubmatch(d.Message); match != nil {
		d.missingReference = reference{resourcesByTerm[match[1]], match[2], ""}
	} else if match := missingEnvKeyPattern.FindStringSubmatch(d.Message); match != nil {
		d.missingReference = reference{resourcesByTerm[match[2]], match[3], match[1]}
	} else if match := missingVolumeKeyPattern.FindStringSubmatch(d.Message); match != nil {
		d.missingReference = p.findVolumeSource(match[1], resourcesByTerm[match[2]], match[3])
	}
	if missing := d.missingReference; missing.name != "" {
		d.TerminalAfter, d.Prerequisite = longGracePeriod, ReferencedObject
		d.Hint = fmt.Sprintf("add it to the manifests, or mark the reference to %s/%s optional", missing.resource.Kind, missing.name)
	}
	return d
}

// findVolumeSource returns the object from which the volume volumeName projects key; the kubelet's message omits its name.
func (p pod) findVolumeSource(volumeName string, resource kube.Resource, key string) reference {
	for _, source := range kube.ListPodReferences(kube.GetPodSpec(p.object.Unstructured)) {
		if source.VolumeName == volumeName && source.Kind == resource.Kind && slices.Contains(slices.Collect(maps.Values(source.KeysByPath)), key) {
			return reference{resource, source.Name, key}
		}
	}
	return reference{}
}

// isMissing reads the object, because the error message can be minutes old. It returns false if the request fails.
func (r reference) isMissing(ctx context.Context, client *kube.Client, namespace string) bool {
	object, err := client.GetObject(ctx, r.resource, namespace, r.name)
	if object == nil {
		return err == nil
	}
	return r.key != "" && kube.GetMap(object.Object, "data")[r.key] == nil && kube.GetMap(object.Object, "binaryData")[r.key] == nil
}
