package planner

import (
	"context"

	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release"
)

// PlanCanaryRemoval returns the plan of release.BuildCanaryRemoval.
func (p *Planner) PlanCanaryRemoval(ctx context.Context) (*plan.Plan, error) {
	err := p.reader.readLookups(ctx, nil, nil)
	for ; err == nil; err = p.sendMissingRequests(ctx, nil) {
		if built := release.BuildCanaryRemoval(p.live, p.Options.Options); p.live.IsComplete() {
			return built, nil
		}
	}
	return nil, err
}
