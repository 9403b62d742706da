package command

import (
	"context"
	"errors"
	"slices"

	"github.com/gkeup/gkeup/internal/chart"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/release/plan"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// renderedCharts is the result of rendering all Chart documents. Its zero value has no charts.
type renderedCharts struct {
	// Objects are grouped by chart, each in Helm's install order.
	Objects  []kube.Object
	Charts   []plan.Chart
	Versions []storage.ChartVersion
	// SkippedRefs are the Charts that an offline run could not render.
	SkippedRefs []report.Ref

	key           storage.Key
	renders       []*chart.Rendered
	installations map[report.Ref]chart.Installation
}

// renderCharts only reads from the cluster, and sends no request if there is no chart.
func (s session) renderCharts(ctx context.Context, c connection, in input) (rendered renderedCharts, err error) {
	target := chart.Target{Namespace: c.key.Namespace, IsStateless: c.key.Name == "" && !s.Files.Offline, Rerun: s.Rerun, Regenerate: s.Regenerate}
	if refs := in.charts.ListRefs(c.key.Namespace); len(refs) > 0 {
		if err := s.readChartInputs(ctx, c, refs, &target); err != nil {
			return rendered, err
		}
	}
	renders, err := in.charts.Render(ctx, target)
	if err != nil || len(renders) == 0 {
		return rendered, err
	}
	rendered.key, rendered.installations = c.key, target.Installations
	for _, r := range renders {
		planned := plan.Chart{Ref: r.Ref, Source: r.Document.Source, DependsOn: r.Document.Annotations[kube.DependsOn]}
		if r.Result == nil {
			rendered.Charts, rendered.SkippedRefs = append(rendered.Charts, planned), append(rendered.SkippedRefs, r.Ref)
			continue
		}
		planned.IsInstall = !r.State.IsInstalled && !target.IsStateless
		if release := target.Installations[r.Ref].Release; release != nil {
			planned.AdoptedIDs = release.Inventory
		}
		rendered.Charts, rendered.Objects = append(rendered.Charts, planned), append(rendered.Objects, r.Objects...)
		rendered.Versions = append(rendered.Versions, storage.ChartVersion{Name: r.Ref.Name, Chart: r.Name, Version: r.Version})
		rendered.renders = append(rendered.renders, r)
	}
	errs := kube.FindDuplicates(slices.Concat(in.Objects, rendered.Objects), c.key.Namespace)
	if len(rendered.SkippedRefs) == 0 {
		errs = append(errs, in.CheckImagesUsed())
	}
	return rendered, errors.Join(append(errs, rendered.checkStateSizes())...)
}

// listDigestObjects returns Objects with a placeholder for each value that is known only after apply. It renders changed charts again.
func (c renderedCharts) listDigestObjects(ctx context.Context) ([]kube.Object, error) {
	objects, err := task.MapConcurrently(ctx, c.renders, func(r *chart.Rendered) ([]kube.Object, error) { return r.ListDigestObjects(ctx) })
	return slices.Concat(objects...), err
}
