package report

import (
	"slices"
	"strings"
)

// These prefixes start the notes of a Change that a plan's text treats specially.
const (
	// RemovalNotePrefix starts the list of what an update removes from a CRD.
	RemovalNotePrefix = "removes "
	// ReversionNotePrefix starts the list of the keys of a Secret that a rollback restores.
	ReversionNotePrefix = "reverts "
)

// FormatRefs returns the distinct Kind/NAME of refs, sorted and truncated.
func FormatRefs(refs []Ref) string {
	names := make([]string, len(refs))
	for i, ref := range refs {
		names[i] = ref.Kind + "/" + ref.Name
	}
	slices.Sort(names)
	return JoinTruncated(slices.Compact(names), MaxListedNames, ", ")
}

// SummarizeChanges returns one short line, such as "update ConfigMap/a, Deployment/web; delete Service/old". It has no value.
func SummarizeChanges(changes []Change) string {
	const maxNameCount = 3
	var parts []string
	for _, action := range []Action{Delete, Replace, Update, Create, RunHook} {
		var names []string
		for _, change := range changes {
			if change.Action == action {
				names = append(names, change.Kind+"/"+change.Name)
			}
		}
		if len(names) > 0 {
			parts = append(parts, string(action)+" "+JoinTruncated(names, maxNameCount, ", "))
		}
	}
	return strings.Join(parts, "; ")
}

// WarnAbout reports an error that does not stop the run, with its consequence. err may be nil.
func WarnAbout(progress Progress, err error, consequence string) {
	for _, failure := range ListFailures(err) {
		progress.LogWarningf(failure.Source, failure.Ref, "%s; %s", failure.Message, consequence)
	}
}
