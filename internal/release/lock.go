package release

import (
	"context"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/release/apply"
	"github.com/gkeup/gkeup/internal/release/plan"
)

// PlanUnderLock returns a plan that is valid while this run holds the release's lock, with its SetupSteps executed.
// It calls buildPlan again whenever another run has intervened. A no-op plan does not acquire the lock, nor does
// a nil plan, with which buildPlan declines the run. The caller releases the lock.
func PlanUnderLock(ctx context.Context, executor apply.Executor, buildPlan func() (*plan.Plan, error)) (apply.Result, error) {
	store := executor.Store
	acquireLock := func() (isStale bool, err error) {
		if isStale, err = store.AcquireLock(ctx); isStale && err == nil {
			err = store.Client().RefreshDiscovery(ctx) // the other run may have added CRDs
		}
		return isStale, err
	}
	if store.IsLockedByOther() { // its writes would invalidate the plan
		if _, err := acquireLock(); err != nil {
			return apply.Result{}, err
		}
	}
	for {
		p, err := buildPlan()
		if p == nil || err != nil {
			return apply.Result{}, err
		}
		result := apply.NewResult(p)
		if !p.HasWrites {
			return result, nil
		}
		if result, err = executor.ExecuteSteps(ctx, result, p.SetupSteps...); err != nil {
			return result, err
		}
		for _, live := range result.ListAppliedObjects() {
			if store.IsNamespaceMissing() && live.Resource == kube.Namespaces && live.GetName() == store.Namespace {
				store.SetNamespace(live.Unstructured)
			}
		}
		if store.IsNamespaceMissing() { // a destroy of what remains outside the namespace
			return result, nil
		}
		if isStale, err := acquireLock(); err != nil || !isStale {
			return result, err
		}
	}
}
