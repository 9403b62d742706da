package apply

import (
	"context"
	"slices"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/readiness"
)

// VerifyResult runs the final verification, readiness.VerifyObjects, on the applied objects of previous.
// It returns a Result with their latest states, also with an error.
func (e Executor) VerifyResult(ctx context.Context, previous Result) (Result, error) {
	options, applied := e.Readiness, previous.ListAppliedObjects()
	options.ReleaseObjects, options.Progress = applied, e.Progress
	latest, err := readiness.VerifyObjects(ctx, e.Store.Client(), applied, options)
	replacements := make(map[*kube.Live]*kube.Live, len(applied))
	for index, live := range applied {
		replacements[live] = latest[index]
	}
	result := Result{previous.Plan, slices.Clone(previous.States)}
	for index, state := range result.States {
		if live := replacements[state.Live]; live != nil {
			result.States[index].Live = live
		}
	}
	return result, err
}
