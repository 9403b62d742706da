package diff

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/ssa"
)

// The write that changes the data of a ConfigMap or Secret also sets its configuration revision, a resource version,
// and the pod templates that read it hold the revisions. So a restart is still pending after a kill between the
// two writes, adoption restarts nothing, and no hash of a secret is stored.
const (
	restartAnnotation           = "gkeup/restart-on-change"
	revisionAnnotation          = "gkeup/revision"
	templateRevisionsAnnotation = "gkeup/config-revisions"
	// revisionPrefix starts each new revision. One without it was written with format 1, when only
	// Deployments restarted by default, so it marks no pending restart of another kind.
	revisionPrefix = "r"
)

func canRestart(object *plan.Object) bool {
	return slices.Contains([]schema.GroupKind{kube.Deployment, kube.StatefulSet, kube.DaemonSet, kube.Job}, object.ID.GroupKind)
}

// ValidateAnnotations returns an error for an invalid value of gkeup/restart-on-change.
func ValidateAnnotations(object kube.Object) error {
	if value := kube.GetAnnotation(object.Unstructured, restartAnnotation); value != "" && value != "true" && value != "false" {
		return object.NewFailure(report.Invalid, `%s is %q, expected "true" or "false"`, restartAnnotation, value)
	}
	return nil
}

// ComputeFingerprint returns a plan.Object.Fingerprint. Records store it, so it must not change.
func ComputeFingerprint[T any](content T) string {
	encoded, _ := json.Marshal(content) // it was decoded from JSON
	return fmt.Sprintf("%.16x", sha256.Sum256(encoded))
}

// listConfigReferences returns the ConfigMaps and Secrets that a workload reads. The value is true if
// a container reads it only at its start, and false if the kubelet updates the mounted files.
func listConfigReferences(workload *unstructured.Unstructured) map[kube.ID]bool {
	spec, hasSubPath := kube.GetPodSpec(workload), map[string]bool{}
	for _, container := range kube.ListContainers(spec) {
		for _, mount := range kube.GetMaps(container, "volumeMounts") {
			if kube.GetField[string](mount, "subPath")+kube.GetField[string](mount, "subPathExpr") != "" {
				hasSubPath[kube.GetField[string](mount, "name")] = true
			}
		}
	}
	references := map[kube.ID]bool{}
	for _, reference := range kube.ListPodReferences(spec) {
		id := kube.ID{GroupKind: reference.GroupKind, Namespace: workload.GetNamespace(), Name: reference.Name}
		references[id] = references[id] || reference.VolumeName == "" || hasSubPath[reference.VolumeName]
	}
	return references
}

// configRevisions assigns the configuration revisions of one plan.
type configRevisions struct {
	byID       map[kube.ID]*plan.Object
	isAssigned map[*plan.Object]bool
}

// updateReader sets the Configs of reader, and the revisions in its pod template.
func (r configRevisions) updateReader(reader *plan.Object) {
	references := listConfigReferences(reader.Desired.Unstructured)
	setting := kube.GetAnnotation(reader.Desired.Unstructured, restartAnnotation)
	isJob := reader.ID.GroupKind == kube.Job
	followsFormat1 := !isJob && (setting == "true" || reader.ID.GroupKind == kube.Deployment)
	liveRevisions := parseTemplateRevisions(reader.LiveContent())
	var pairs, configPairs []string
	for _, id := range slices.SortedFunc(maps.Keys(references), func(x, y kube.ID) int { return cmp.Compare(x.String(), y.String()) }) {
		// A live revision stays even if restarts are disabled, because its removal would be a restart.
		key, config := id.Kind+"/"+id.Name, r.byID[id]
		revision := liveRevisions[key]
		isEnabled := setting == "true" || setting == "" && (references[id] || isJob)
		if isEnabled && config != nil && (!config.IsHook() || config.IsPersistentHook()) {
			reader.Configs = append(reader.Configs, config)
			current := r.updateConfig(config, reader)
			if strings.HasPrefix(current, revisionPrefix) || current != "" && followsFormat1 {
				revision = current
				configPairs = append(configPairs, key+"="+current)
			}
			if revision != liveRevisions[key] && reader.Live != nil {
				reader.Notes = append(reader.Notes, "restarts, because "+key+" changed")
			}
		}
		if revision != "" {
			pairs = append(pairs, key+"="+revision)
		}
	}
	if len(pairs) > 0 {
		path := []string{"spec", "template", "metadata", "annotations", templateRevisionsAnnotation}
		reader.Desired.Unstructured = kube.WithField(reader.Desired.Unstructured, strings.Join(pairs, ","), path...)
	}
	if isJob && len(configPairs) > 0 { // it also runs again after its TTL has deleted it
		reader.Fingerprint = ComputeFingerprint(append(configPairs, reader.Fingerprint))
	}
}

// updateConfig returns the revision of a ConfigMap or Secret. If its data changes, the new
// revision has a resource version from before the change, which is the same in every plan.
func (r configRevisions) updateConfig(config, reader *plan.Object) string {
	changesData := config.Action == report.Create || slices.ContainsFunc(config.Fields, func(field report.Field) bool { return ssa.IsDataPath(field.Path) })
	if before := cmp.Or(config.Live, reader.Live); changesData && before != nil && !r.isAssigned[config] {
		config.SetAnnotation(revisionAnnotation, revisionPrefix+before.GetResourceVersion())
		r.isAssigned[config] = true
	}
	return kube.GetAnnotation(config.Desired.Unstructured, revisionAnnotation)
}

// parseTemplateRevisions returns the revisions of a pod template by Kind/NAME. workload may be nil.
func parseTemplateRevisions(workload *unstructured.Unstructured) map[string]string {
	revisions := map[string]string{}
	if workload == nil {
		return revisions
	}
	text, _ := kube.GetMap(workload.Object, "spec.template.metadata.annotations")[templateRevisionsAnnotation].(string)
	for pair := range strings.SplitSeq(text, ",") {
		key, revision, _ := strings.Cut(pair, "=")
		revisions[key] = revision
	}
	return revisions
}
