package command

import (
	"context"
	"errors"
	"slices"

	"github.com/gkeup/gkeup/internal/chart"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/planner"
)

// renderManifests returns the Desired of in, and the charts that it has rendered.
func renderManifests(ctx context.Context, s session, p *planner.Planner, in input) (plan.Desired, []*chart.Rendered, error) {
	target := chart.Target{IsStateless: p.Key.Name == "" && !s.Files.Offline, Rerun: s.Rerun, Regenerate: s.Regenerate}
	desired, renders, err := p.Render(ctx, in.Objects, in.charts, target)
	desired.TTL, desired.Forget = s.TTL, s.Forget
	isComplete := !slices.ContainsFunc(renders, func(rendered *chart.Rendered) bool { return rendered.Result == nil })
	if err != nil || !isComplete {
		return desired, renders, err
	}
	desired.Rerun = s.Rerun
	if len(renders) == 0 { // loadInput has validated the objects
		return desired, renders, nil
	}
	objects := desired.ListObjects(plan.Managed)
	return desired, renders, errors.Join(in.CheckImagesUsed(), validateObjects(s, objects), validateResources(s, in.resources, objects))
}

// planManifests renders and plans in. The plan may come with an error, and is then for display only.
func planManifests(ctx context.Context, s session, p *planner.Planner, in input) (proposal, error) {
	desired, renders, err := renderManifests(ctx, s, p, in)
	if err != nil {
		return proposal{}, err
	}
	desired.UsesCanaries = s.Canary
	built, err := p.Plan(ctx, desired, in.digests.SetImages)
	return proposal{Plan: built, renders: renders}, err
}
