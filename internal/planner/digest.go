package planner

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gkeup/gkeup/internal/chart"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/diff"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/sensitive"
	"github.com/gkeup/gkeup/internal/ssa"
	"github.com/gkeup/gkeup/internal/task"
)

// digestItem is what the digest covers of one object. It has no secret value, no resource version and no status.
type digestItem struct {
	Ref      report.Ref
	Destroys []report.Ref
	// IsRemoved is true for an object that leaves the release. UID is set if that deletes it.
	IsRemoved bool
	UID       types.UID
	// OldValues are those of the fields that differ, or nil if the object is created. The new values follow from Content and Images.
	OldValues map[string]any
	Content   map[string]any
	Images    []string
}

// ComputeDigest returns a digest of target, which describes the cluster and the release, and of all that p changes or stores.
// It uses no result of a dry run, so that a user who may only read gets the same digest. renders are the charts that p has rendered.
func ComputeDigest(ctx context.Context, target string, p *plan.Plan, renders []*chart.Rendered, secrets sensitive.Registry) (string, error) {
	lines, err := hashStepChanges(p, secrets)
	if err != nil {
		return "", err
	}
	isAffected := map[report.Ref]bool{}
	for _, object := range p.Objects {
		item, isCovered := newDigestItem(object)
		if !isCovered {
			continue
		}
		// The content and the name of a rendered object can have values that are generated anew in each run.
		if object.Role != plan.Obsolete && slices.ContainsFunc(renders, func(r *chart.Rendered) bool { return r.Ref == object.Chart }) {
			isAffected[object.Chart] = true
			item.Content, item.Ref.Name = nil, ""
		}
		lines = append(lines, hashJSON(item))
	}
	chartLines, err := task.MapConcurrently(ctx, renders, func(r *chart.Rendered) (string, error) {
		if !isAffected[r.Ref] {
			return "", nil
		}
		return hashChart(ctx, r, secrets)
	})
	lines = append(lines, chartLines...)
	slices.Sort(lines)
	return "sha256:" + hashJSON(fmt.Sprintln(target, p.Desired.Rerun, lines)), err
}

// newDigestItem omits what expires while a plan awaits its approval: a Job counts as run, whether or not an earlier one still exists.
func newDigestItem(object *plan.Object) (item digestItem, isCovered bool) {
	item = digestItem{Ref: object.Ref, Destroys: object.Destroys}
	isRunOnce, live := kube.IsRunToCompletion(object.ID), object.LiveContent()
	switch {
	case object.Patch != nil && object.Fields != nil: // the growth of a claim follows from its StatefulSet
		return item, false
	case object.Role == plan.Temporary: // it follows from its Deployment, and from the results of dry runs
		return item, false
	case object.Role == plan.Check:
	case object.Role == plan.Obsolete:
		item.IsRemoved = true
		if object.Action == report.Delete {
			item.UID = live.GetUID()
		}
		return item, object.Action != "" && (!isRunOnce || kube.IsRunning(live))
	case object.Role.IsExcluded(), !object.IsHook() && object.IsSkipped:
		return item, false
	case isRunOnce && !object.IsHook() && object.Action == "" && isJobUnchanged(object):
		return item, false
	case live != nil && !isRunOnce && !object.IsSkipped:
		// Only a local comparison returns the live object itself as its result.
		if object.Result == live && !object.IsHook() {
			return item, false
		}
		item.OldValues = map[string]any{}
		for _, field := range sensitive.MaskFields(listLocalChanges(object), live, object.Desired.Unstructured) {
			item.OldValues[field.Path] = field.From
		}
	}
	if object.Declared != nil {
		item.Content = sensitive.RedactSecretBytes(object.Declared)
		for _, container := range kube.ListContainers(kube.GetPodSpec(&unstructured.Unstructured{Object: item.Content})) {
			item.Images = append(item.Images, kube.GetField[string](container, "image"))
		}
	}
	return item, true
}

// isJobUnchanged reports whether no dry run could make job run. One can if job now declares a value that has been a default.
func isJobUnchanged(job *plan.Object) bool {
	live := job.LiveContent()
	return live == nil || job.Result == live || job.Fingerprint == job.Recorded.Succeeded && len(listLocalChanges(job)) == 0
}

// listLocalChanges returns the fields of object, which must exist, that differ in a comparison without a dry run.
func listLocalChanges(object *plan.Object) []report.Field {
	return ssa.PredictWithoutDryRun(diff.NewRequest(object)).Fields
}

func hashChart(ctx context.Context, rendered *chart.Rendered, secrets sensitive.Registry) (string, error) {
	objects, err := rendered.ListDigestObjects(ctx)
	var hashes []string
	for _, object := range objects {
		hashes = append(hashes, hashJSON(sensitive.RedactSecretBytes(sensitive.MarkObject(object.Unstructured, secrets))))
	}
	return hashJSON(hashes), err
}

func hashStepChanges(p *plan.Plan, secrets sensitive.Registry) (lines []string, _ error) {
	for _, step := range p.Steps {
		for _, change := range step.Changes {
			change.Source = report.Source{}
			content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&change)
			if err != nil {
				return nil, err
			}
			marked := sensitive.MarkObject(&unstructured.Unstructured{Object: map[string]any{"spec": content}}, secrets)
			lines = append(lines, hashJSON(sensitive.RedactSecretBytes(marked)))
		}
	}
	return lines, nil
}

func hashJSON[T any](value T) string {
	encoded, _ := json.Marshal(value) // it holds strings and decoded JSON
	return fmt.Sprintf("%x", sha256.Sum256(encoded))
}
