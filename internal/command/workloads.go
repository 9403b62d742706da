package command

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/release"
	"github.com/gkeup/gkeup/internal/release/plan"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/sensitive"
)

// workloadPlan is the plan of a release, and what it was computed from.
type workloadPlan struct {
	// Plan is nil if there are no workloads, or if an error prevented planning.
	*plan.Plan
	// draft has the rendered objects: first those of the plain manifests, then those of charts.
	draft  storage.Draft
	charts renderedCharts
}

func (s session) newPlanner(c connection) release.Planner {
	return release.Planner{Store: c.store, Secrets: s.reporter, Options: plan.Options{
		Key: c.key, AllowDelete: s.AllowDelete, TTL: s.TTL, Adopt: s.Adopt, RevertEdits: s.RevertEdits, SkipsWait: !s.Wait,
	}}
}

// renderObjects returns the objects of the plain manifests and of the charts, with their sensitive fields marked.
func (s session) renderObjects(ctx context.Context, c connection, in input) ([]kube.Object, renderedCharts, error) {
	var charts renderedCharts
	if in.charts != nil {
		var err error
		if charts, err = s.renderCharts(ctx, c, in); err != nil {
			return nil, charts, err
		}
	}
	objects := slices.Concat(in.Objects, charts.Objects)
	for i := range objects {
		if in.rollbackOf == 0 { // a stored revision has its marks
			objects[i].Unstructured = sensitive.MarkObject(objects[i].Unstructured, s.reporter)
		}
		sensitive.RegisterValues(s.reporter, objects[i].Unstructured)
	}
	if len(in.Charts) == 0 || len(charts.SkippedRefs) > 0 {
		return objects, charts, nil
	}
	return objects, charts, s.validateObjects(objects)
}

// planWorkloads renders and plans in. If c has no store, it plans every object as a create. configure, which
// may be nil, runs after rendering. The plan may come with an error, and is then for display only.
func (s session) planWorkloads(ctx context.Context, c connection, in input, configure func(*plan.Options, []kube.Object) error) (workloadPlan, error) {
	planner := s.newPlanner(c).WithPrefetch(ctx)
	objects, charts, err := s.renderObjects(ctx, c, in)
	if err != nil {
		return workloadPlan{}, err
	}
	planner.Options.Charts, planner.Options.IsRollback = charts.Charts, in.rollbackOf != 0
	if len(charts.SkippedRefs) == 0 {
		planner.Options.Rerun = s.Rerun
	}
	if configure != nil {
		if err := configure(&planner.Options, objects); err != nil {
			return workloadPlan{}, err
		}
	}
	if in.images.getDigests != nil {
		planner.SetImages = func(ctx context.Context, objects []kube.Object, getLive func(kube.ID) *unstructured.Unstructured, stored map[string]string) ([]kube.Object, error) {
			return in.images.applyImages(ctx, c.client, objects, getLive, stored)
		}
	}
	w := workloadPlan{charts: charts, draft: s.newDraft(storage.Content{Charts: slices.Concat(in.chartVersions, charts.Versions)}, in.rollbackOf)}
	if w.Plan, w.draft.Objects, err = planner.PlanApply(ctx, objects); w.Plan != nil && charts.hasUnsavedState() {
		w.Plan = new(*w.Plan)
		w.HasWrites = true
	}
	return w, err
}

func (s session) newDraft(content storage.Content, rollbackOf int) storage.Draft {
	return storage.Draft{
		Content: content, Actor: s.Actor, Commit: s.Commit, RunURL: s.RunURL, RollbackOf: rollbackOf, HistoryLimit: s.HistoryLimit,
	}
}

// newRevisionInput returns the input that deploys the content of a stored revision.
func newRevisionInput(revision storage.Revision, content storage.Content) input {
	return input{rollbackOf: revision.Number, chartVersions: content.Charts, Objects: content.Objects}
}
