package execute

import (
	"context"
	"strconv"
	"strings"

	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

// WaitForOtherRun acquires the lock if another run holds it, because that run's writes would invalidate a plan.
func WaitForOtherRun(ctx context.Context, store *storage.Store) error {
	if !store.IsLockedByOther() {
		return nil
	}
	_, err := lockStore(ctx, store)
	return err
}

func lockStore(ctx context.Context, store *storage.Store) (isStale bool, err error) {
	isStale, err = store.AcquireLock(ctx)
	if isStale && err == nil {
		err = store.Client().RefreshDiscovery(ctx) // the other run may have added CRDs
	}
	return isStale, err
}

func acquireLock(ctx context.Context, r stepRun) error {
	for _, namespace := range r.Objects {
		r.Store.SetNamespace(r.getState(namespace).Live.Unstructured)
	}
	if r.Store.IsNamespaceMissing() { // a destroy of what remains outside the namespace
		return nil
	}
	isStale, err := lockStore(ctx, r.Store)
	if isStale && err == nil {
		return errReplan
	}
	return err
}

func beginRevision(_ context.Context, r stepRun) error {
	r.revisions.BeginRevision(r.newDraft(r.plan.Desired, report.SummarizeChanges(r.plan.ListChanges())))
	return nil
}

func (e Executor) newDraft(desired plan.Desired, summary string) storage.Draft {
	return storage.Draft{Desired: desired, Origin: e.Origin, Summary: summary, HistoryLimit: e.HistoryLimit}
}

func storeAdoption(ctx context.Context, r stepRun) error {
	r.revisions.BeginRevision(r.newDraft(*r.plan.Desired.BeforeAdoption, "as Helm had deployed it"))
	if err := writeRecord(ctx, r); err != nil {
		return err
	}
	r.revisions.StoreRevision(ctx)
	return r.revisions.Commit(ctx, r.plan.BuildRecord(r.copyResult().States))
}

func writeChartStates(ctx context.Context, r stepRun) error {
	return r.Store.WriteChartStates(ctx, r.StateSecrets, r.ObsoleteStateSecrets)
}

func writeRecord(ctx context.Context, r stepRun) error {
	r.storeMu.Lock()
	defer r.storeMu.Unlock()
	return r.Store.WriteRecord(ctx, r.plan.BuildRecord(r.copyResult().States))
}

func commitRecord(ctx context.Context, r stepRun) error {
	return r.revisions.Commit(ctx, r.plan.BuildCommittedRecord(r.copyResult().States))
}

// finishRun ends a revision that no step has committed, and sets the outputs of a plan that deploys something.
func finishRun(ctx context.Context, x *execution, isSuccessful bool) {
	if x.Store == nil || x.result.Replan != nil {
		return
	}
	x.revisions.FailRevision(ctx)
	if x.plan.IsDeletion() {
		return
	}
	if x.outputSources == nil {
		x.outputSources = x.result.ListLiveObjects()
	}
	x.Outputs.Publish(x.outputSources)
	if isSuccessful {
		x.Reporter.SetOutput("images", strings.Join(x.plan.Desired.Images, ","))
	}
	if number := x.Store.History().GetCurrent().Number; number > 0 {
		x.Reporter.SetOutput("revision", strconv.Itoa(number))
	}
}
