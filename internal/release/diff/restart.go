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
// and a pod template holds the last revision that changed a key that it reads.
// So a restart is still pending after a kill between the
// two writes, adoption restarts nothing, and no hash of a secret is stored.
const (
	restartAnnotation  = "gkeup/restart-on-change"
	revisionAnnotation = "gkeup/revision"
	// TemplateRevisionsAnnotation is the annotation of a pod template whose change restarts the workload.
	TemplateRevisionsAnnotation = "gkeup/config-revisions"
	// revisionPrefix starts each new revision. One without it was written with format 1, when only
	// Deployments restarted by default, so it marks no pending restart of another kind.
	revisionPrefix = "r"
)

func canRestart(object *plan.Object) bool {
	if kube.IsCustom(object.ID.GroupKind) {
		return kube.GetPodTemplate(object.Desired.Unstructured) != nil
	}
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

// configRevisions assigns the configuration revisions of one plan.
type configRevisions struct {
	byID map[kube.ID]*plan.Object
	// changes has the new revision of each ConfigMap or Secret that changes.
	changes map[*plan.Object]keyRevision
	// isWorkloadDependency holds the objects for which a long-running workload has depends-on.
	isWorkloadDependency map[kube.ID]bool
}

func newConfigRevisions(byID map[kube.ID]*plan.Object) configRevisions {
	r := configRevisions{byID, map[*plan.Object]keyRevision{}, map[kube.ID]bool{}}
	for _, object := range byID {
		if len(object.DependsOn) > 0 && kube.GetPodTemplate(object.Desired.Unstructured) != nil && object.ID.GroupKind != kube.Job {
			for _, id := range object.DependsOn {
				r.isWorkloadDependency[id] = true
			}
		}
	}
	return r
}

// updateReader sets the Configs of reader, and the revisions in its pod template.
// It returns the Secrets that change without running the Job reader again.
func (r configRevisions) updateReader(reader *plan.Object) (ignoredChanges []report.Ref) {
	uses, liveRevisions := collectConfigUses(reader.Desired.Unstructured), parseTemplateRevisions(reader.LiveContent())
	var pairs, followedPairs []string
	for _, id := range slices.SortedFunc(maps.Keys(uses), func(x, y kube.ID) int { return cmp.Compare(x.String(), y.String()) }) {
		// A live revision stays even if restarts are disabled, because its removal would be a restart.
		name, config := id.Kind+"/"+id.Name, r.byID[id]
		revision := liveRevisions[name]
		if keys := selectWatchedKeys(reader, config, uses[id]); len(keys) > 0 {
			reader.Configs = append(reader.Configs, config)
			switch latest := r.updateConfig(config, reader).findLatest(keys); {
			case !canRestartFor(reader, latest):
			case !r.ignoresConfig(reader, config):
				revision = latest.revision
				followedPairs = append(followedPairs, name+"="+revision)
			case latest.revision == r.changes[config].revision:
				ignoredChanges = append(ignoredChanges, config.Ref)
			}
		}
		if revision != liveRevisions[name] && reader.Live != nil {
			reader.Notes = append(reader.Notes, "restarts, because "+name+" changed")
		}
		if revision != "" {
			pairs = append(pairs, name+"="+revision)
		}
	}
	if len(pairs) > 0 {
		path := []string{"spec", "template", "metadata", "annotations", TemplateRevisionsAnnotation}
		reader.Desired.Unstructured = kube.WithField(reader.Desired.Unstructured, strings.Join(pairs, ","), path...)
	}
	if reader.ID.GroupKind == kube.Job { // it also runs again after its TTL has deleted it
		r.migrateJobResult(reader)
		reader.Fingerprint = addRevisionsToFingerprint(reader.Fingerprint, followedPairs)
	}
	return ignoredChanges
}

// selectWatchedKeys returns the keys of use whose change concerns reader. config is nil if the manifests do not have it.
func selectWatchedKeys(reader, config *plan.Object, use configUse) []string {
	setting := getRestartSetting(reader)
	switch {
	case config == nil, config.IsHook() && !config.IsPersistentHook(), setting == "false":
		return nil
	case setting == "true", getRestartSetting(config) == "true", reader.ID.GroupKind == kube.Job:
		return use.keys
	}
	return use.startupKeys
}

func getRestartSetting(object *plan.Object) string {
	return kube.GetAnnotation(object.Desired.Unstructured, restartAnnotation)
}

// canRestartFor is false for a change by an earlier gkeup that did not restart the kind of reader, since no restart is pending then.
func canRestartFor(reader *plan.Object, change keyRevision) bool {
	switch {
	case change.revision == "", kube.IsCustom(reader.ID.GroupKind):
		return len(change.keys) > 0
	case strings.HasPrefix(change.revision, revisionPrefix):
		return true
	}
	return reader.ID.GroupKind == kube.Deployment || reader.ID.GroupKind != kube.Job && getRestartSetting(reader) == "true"
}

// ignoresConfig reports whether reader is a Job that a change of the Secret config does not run again. A rotated
// password is no reason to repeat a restore. A Job that a workload depends on, such as a migration, is written to be repeated.
func (r configRevisions) ignoresConfig(reader, config *plan.Object) bool {
	return reader.ID.GroupKind == kube.Job && config.ID.GroupKind == kube.Secret && !r.isWorkloadDependency[reader.ID] && getRestartSetting(reader) != "true"
}

// updateConfig returns the changes of a ConfigMap or Secret. If its data changes, the new
// revision has a resource version from before the change, which is the same in every plan.
func (r configRevisions) updateConfig(config, reader *plan.Object) keyRevisions {
	changesData := config.Action == report.Create || ssa.ChangesData(config.Fields)
	_, isAssigned := r.changes[config]
	if before := cmp.Or(config.Live, reader.Live); changesData && before != nil && !isAssigned {
		keys := listChangedKeys(config.LiveContent(), cmp.Or(config.Result, config.Desired.Unstructured))
		r.changes[config] = keyRevision{revisionPrefix + before.GetResourceVersion(), keys}
		config.SetAnnotation(revisionAnnotation, r.changes[config].revision)
		config.SetAnnotation(keyRevisionsAnnotation, parseKeyRevisions(config.LiveContent()).withChange(r.changes[config]).String())
	}
	return parseKeyRevisions(config.Desired.Unstructured)
}

// migrateJobResult converts the success of job in a record of format 2, whose fingerprint has the revisions of all its Secrets.
func (r configRevisions) migrateJobResult(job *plan.Object) {
	var pairs, followedPairs []string
	for _, config := range job.Configs {
		revision := parseKeyRevisions(config.LiveContent()).findLatest([]string{allKeys}).revision
		if strings.HasPrefix(revision, revisionPrefix) {
			pairs = append(pairs, config.ID.Kind+"/"+config.ID.Name+"="+revision)
			if !r.ignoresConfig(job, config) {
				followedPairs = append(followedPairs, pairs[len(pairs)-1])
			}
		}
	}
	if job.Recorded.Succeeded == addRevisionsToFingerprint(job.Fingerprint, pairs) {
		job.Recorded.Succeeded = addRevisionsToFingerprint(job.Fingerprint, followedPairs)
	}
}

func addRevisionsToFingerprint(fingerprint string, pairs []string) string {
	if len(pairs) == 0 {
		return fingerprint
	}
	return ComputeFingerprint(append(slices.Clip(pairs), fingerprint))
}

// parseTemplateRevisions returns the revisions of a pod template by Kind/NAME. workload may be nil.
func parseTemplateRevisions(workload *unstructured.Unstructured) map[string]string {
	revisions := map[string]string{}
	if workload == nil {
		return revisions
	}
	text, _ := kube.GetMap(workload.Object, "spec.template.metadata.annotations")[TemplateRevisionsAnnotation].(string)
	for pair := range strings.SplitSeq(text, ",") {
		key, revision, _ := strings.Cut(pair, "=")
		revisions[key] = revision
	}
	return revisions
}
