package release

import (
	"slices"

	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/canary"
	"github.com/gkeup/gkeup/internal/release/deletion"
	"github.com/gkeup/gkeup/internal/release/schedule"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/report"
)

// BuildCanaryRemoval returns the plan that prunes what an interrupted canary has left, and changes nothing else. Like Build, it may need further responses.
func BuildCanaryRemoval(live *snapshot.Snapshot, options Options) *plan.Plan {
	leftovers := plan.Filter(deletion.ListCandidates(nil, nil, live), func(candidate *plan.Object) bool { return candidate.Recorded.IsCanary })
	leftovers = deletion.Prune(deletion.NewDecider(nil, live, options.AllowDelete, false), plan.Desired{}, nil, leftovers).Candidates
	canary.DeleteLeftoversFirst(leftovers)
	p := plan.NewDeletion()
	p.Objects, p.Record, p.Messages = leftovers, live.Record, listWarnings(leftovers)
	p.Record.Entries = slices.Clip(slices.DeleteFunc(slices.Clone(live.Record.Entries), func(entry plan.Entry) bool { return entry.IsCanary }))
	var g schedule.Graph
	g.Append(plan.Step{Type: plan.StepLock})
	g.Append(plan.Step{Type: plan.StepDelete, Objects: plan.Filter(leftovers, func(object *plan.Object) bool { return object.Action == report.Delete })})
	g.Append(plan.Step{Type: plan.StepWriteRecord})
	p.Steps = g.Steps
	return p
}
