package report

import (
	"fmt"
	"strings"
	"testing"
)

func TestFormatPlan_StartsWithRisksAndPrintsRepetitionsOnce(t *testing.T) {
	label := Field{Path: "metadata.labels.version", From: "1", To: "2"}
	changes := []Change{
		{Action: Update, Kind: crdKind, Name: "quiet", Fields: []Field{{Path: "spec.versions", From: 1, To: 2}}},
		{Action: Update, Kind: crdKind, Name: "lossy", Fields: []Field{{Path: "spec.versions", From: 1, To: 2}}, Notes: []string{RemovalNotePrefix + "spec.size"}},
		{Action: Update, Kind: "Deployment", Name: "scaled", Fields: []Field{label, {Path: "spec.replicas", From: 1, To: 2}}},
		{Action: Update, Kind: "Deployment", Name: "restarted", Fields: []Field{label, {Path: "spec.template.spec.hostname", To: "a"}}},
		{Action: Replace, Kind: "Job", Name: "migrate"},
		{Action: Delete, Kind: "Service", Name: "old"},
	}
	for _, name := range []string{"a", "b", "c"} {
		changes = append(changes, Change{Action: Update, Kind: "Service", Name: name, Fields: []Field{label}, Notes: []string{"not checked"}})
	}
	assertText(t, FormatPlan(changes, false), `- delete Service/old
! replace Job/migrate
~ update CustomResourceDefinition/lossy
    note: removes spec.size
~ update Deployment/restarted
    spec.template.spec.hostname: (none) -> "a"
~ update Deployment/scaled
    spec.replicas: 1 -> 2
~ update Service/a
~ update Service/b
~ update Service/c
~ update CustomResourceDefinition/quiet
In 5 of the objects:
    metadata.labels.version: "1" -> "2"
Note: not checked (Service/a, Service/b, Service/c)
Plan: 7 to update, 1 to replace, 1 to delete.
`)
}

func TestFormatPlan_ShortensAllButDeletionsAndWorkloads(t *testing.T) {
	changes := []Change{{Action: Update, Ref: webRef, Fields: []Field{{Path: "spec.template.spec.hostname", From: "a", To: "b"}}}}
	for i := range 400 {
		changes = append(changes, Change{Action: Update, Kind: "ConfigMap", Name: fmt.Sprint("settings-", i), Fields: []Field{{Path: "data.key", From: i, To: i + 1}}})
	}
	for i := range 100 {
		changes = append(changes, Change{Action: Delete, Kind: "Service", Name: fmt.Sprint("old-", i)})
	}
	actual := FormatPlan(changes, false)
	if lineCount, deletionCount := strings.Count(actual, "\n"), strings.Count(actual, "- delete Service/"); lineCount > MaxPlanLineCount || deletionCount != 100 {
		t.Errorf("expected at most %d lines with 100 deletions, actual %d with %d", MaxPlanLineCount, lineCount, deletionCount)
	}
	for _, expected := range []string{`hostname: "a" -> "b"`, "~ update 400 of kind ConfigMap: settings-0, settings-1, settings-2, and 397 more", "set verbose"} {
		if !strings.Contains(actual, expected) {
			t.Errorf("expected %q in:\n%s", expected, actual)
		}
	}
	if count := strings.Count(FormatPlan(changes, true), "data.key"); count != 400 {
		t.Errorf("expected 400 values in a verbose plan, actual %d", count)
	}
}
