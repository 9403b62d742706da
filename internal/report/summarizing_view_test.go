package report

import (
	"fmt"
	"strings"
	"testing"
)

func TestSummarizingView_CountsChartsAndRepeatedLines(t *testing.T) {
	var output strings.Builder
	r := NewReporter(NewSummarizingView(&Terminal{Stdout: &output, Stderr: &output, Format: FormatText}))
	chart := Ref{Kind: "Chart", Name: "db"}
	changes := []Change{
		{Action: RunHook, Kind: "Job", Name: "migrate", Chart: chart},
		{Action: Update, Kind: "Service", Name: "db", Chart: chart},
		{Action: Replace, Kind: "Pod", Name: "db", Chart: chart},
	}
	var logLines strings.Builder
	for i := range 300 {
		changes = append(changes, Change{Action: Create, Kind: "Role", Name: fmt.Sprint(i)})
		if i < maxRepeatedLineCount {
			fmt.Fprintf(&logLines, "Role/%d: created\n", i)
		}
	}
	r.ShowPlan(changes)
	r.RecordAppliedChanges(changes...)
	r.StartPhase("Wait")
	r.LogInfof(changes[2].Ref, "no node fits")
	r.LogInfof(changes[2].Ref, "ready")
	r.FinishRun(nil)
	assertText(t, output.String(), `! replace Pod/db
> run Job/migrate
~ update Service/db
+ create 300 of kind Role: 0, 1, 2, and 297 more
This list is shortened; set verbose for all of it.
Plan: 300 to create, 1 to update, 1 to replace, 1 to run.
Job/migrate: started
`+logLines.String()+`Chart/db: 1 updated, 1 replaced
250 more created (set verbose to list them)
==> Wait
Pod/db: no node fits
Chart/db: 1 ready
changed=true
`)
}
