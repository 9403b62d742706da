package release

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/images"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/sensitive"
	"github.com/gkeup/gkeup/internal/ssa"
)

// minMergedWarningCount objects with the same warning get one line.
const minMergedWarningCount = 3

// prepareWrites gives each changed object the content that is sent, masks the secrets in its Change, and adds what its reviewer must know.
func prepareWrites(objects []*plan.Object, operation plan.Operation, live *snapshot.Snapshot) {
	for _, object := range plan.Filter(objects, func(object *plan.Object) bool { return object.Action != "" }) {
		_, object.Desired.Unstructured = sensitive.ReconcileMark(object.Desired.Unstructured, object.LiveContent())
		object.Fields = sensitive.MaskFields(object.Fields, object.LiveContent(), object.Desired.Unstructured)
		if object.Action == report.Create {
			object.Content = sensitive.RedactObject(object.Desired.Unstructured)
		}
		if live.IsComparedLocally[object.ID] && !object.IsUnchecked {
			object.MarkUnchecked("a dry run is forbidden")
		}
		if operation == plan.Rollback && object.ID.GroupKind == kube.Secret {
			noteRevertedKeys(object)
		}
		if object.Action == report.Create && !live.HasRecord && object.Chart.Name == "" {
			for _, image := range images.ListUntagged(object.Content) {
				object.Warnf("the image %s has no tag, so it means latest; add a tag, or set the input images", image)
			}
		}
	}
}

// noteRevertedKeys names the keys whose rotation a rollback undoes.
func noteRevertedKeys(secret *plan.Object) {
	paths := ssa.ListOverwrittenData(secret.Fields)
	if len(paths) > 0 {
		keys := report.JoinTruncated(paths, report.MaxListedNames, ", ")
		secret.Notes = append(secret.Notes, report.ReversionNotePrefix+keys+"; to keep the current values, set skip: Secret/"+secret.ID.Name)
	}
}

// listWarnings returns the Warnings of objects in the order of the manifests. It merges
// those that differ only in the name of their object, which then stands for the list of all.
func listWarnings(objects []*plan.Object) (warnings []report.LogEntry) {
	const placeholder = "\x00"
	getPattern := func(object *plan.Object, text string) string {
		return strings.ReplaceAll(text, ": "+object.ID.Kind+"/"+object.ID.Name, ": "+placeholder)
	}
	refs := map[string][]report.Ref{}
	for _, object := range objects {
		for _, text := range object.Warnings {
			refs[getPattern(object, text)] = append(refs[getPattern(object, text)], object.Ref)
		}
	}
	for _, object := range objects {
		for _, text := range object.Warnings {
			if same := refs[getPattern(object, text)]; len(same) >= minMergedWarningCount {
				if same[0] != object.Ref {
					continue
				}
				text = strings.ReplaceAll(getPattern(object, text), placeholder, report.FormatRefs(same)) + "; likewise " + report.FormatRefs(same[1:])
			}
			warnings = append(warnings, report.LogEntry{Ref: object.Ref, Source: object.Source, Text: text, Warning: true})
		}
	}
	slices.SortStableFunc(warnings, func(x, y report.LogEntry) int {
		return cmp.Or(cmp.Compare(x.Source.File, y.Source.File), cmp.Compare(x.Source.Line, y.Source.Line))
	})
	return warnings
}

// CompareRevisions returns the changes from the content before to after, with their secrets masked. It skips objects whose content is unknown.
func CompareRevisions(before, after plan.Desired, namespace string, secrets sensitive.Registry) (changes []report.Change) {
	getRef := func(object plan.DesiredObject) report.Ref {
		ref := object.GetRef()
		if ref.Namespace == namespace { // a revision has an object with or without its default namespace
			ref.Namespace = ""
		}
		return ref
	}
	remaining := map[report.Ref]plan.DesiredObject{}
	for _, object := range slices.Concat(before.Objects, after.Objects) {
		sensitive.RegisterValues(secrets, object.Unstructured)
	}
	for _, object := range before.Objects {
		remaining[getRef(object)] = object
	}
	for _, object := range after.Objects {
		previous, existed := remaining[getRef(object)]
		delete(remaining, getRef(object))
		change := report.Change{Action: report.Create, Ref: getRef(object), Source: object.Source, Chart: object.Chart}
		if existed && previous.Role != plan.Unknown && object.Role != plan.Unknown {
			from := ssa.Normalize(kube.WithField(previous.Unstructured, nil, "metadata", "namespace"))
			to := ssa.Normalize(kube.WithField(object.Unstructured, nil, "metadata", "namespace"))
			change.Action, change.Fields = report.Update, sensitive.MaskFields(ssa.Diff(from, to), from, to)
		}
		if !existed || len(change.Fields) > 0 {
			changes = append(changes, change)
		}
	}
	for _, object := range before.Objects {
		if _, isRemoved := remaining[getRef(object)]; isRemoved {
			changes = append(changes, report.Change{Action: report.Delete, Ref: getRef(object), Chart: object.Chart})
		}
	}
	return changes
}
