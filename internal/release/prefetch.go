package release

import (
	"context"
	"sync"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/release/plan"
)

// WithPrefetch starts the lists of the recorded objects in the background, so that they overlap with the preparation
// of the desired objects. The returned Planner uses their responses, and so is valid for only one plan.
func (p Planner) WithPrefetch(ctx context.Context) Planner {
	if p.Store == nil {
		return p
	}
	live, queries := p.newLiveState(), map[kube.Query]bool{}
	for _, lookup := range listLookups(nil, p.Options, &live) {
		queries[p.newReleaseQuery(lookup)] = true
		if query, isScalable := plan.GetAutoscalerQuery(lookup.id); isScalable {
			queries[query] = true
		}
	}
	var listing sync.WaitGroup
	lists := map[kube.Query]kube.ListResult{}
	listing.Go(func() { _ = p.Store.Client().ListObjectsInBatch(ctx, queries, lists) }) // listObjects also fails if ctx ends
	p.prefetch = prefetch{queries, func() map[kube.Query]kube.ListResult { listing.Wait(); return lists }}
	return p
}

// prefetch holds lists that have been started. The zero value has none.
type prefetch struct {
	queries        map[kube.Query]bool
	waitForResults func() map[kube.Query]kube.ListResult
}

// listObjects returns the responses to queries. It sends those that were not prefetched.
func (p Planner) listObjects(ctx context.Context, queries map[kube.Query]bool) (map[kube.Query]kube.ListResult, error) {
	remaining, lists := map[kube.Query]bool{}, map[kube.Query]kube.ListResult{}
	for query := range queries {
		if !p.prefetch.queries[query] {
			remaining[query] = true
		}
	}
	if err := p.Store.Client().ListObjectsInBatch(ctx, remaining, lists); err != nil {
		return nil, err
	}
	for query := range queries {
		if p.prefetch.queries[query] {
			lists[query] = p.prefetch.waitForResults()[query]
		}
	}
	return lists, context.Cause(ctx)
}

func (p Planner) newReleaseQuery(lookup objectLookup) kube.Query {
	return kube.NewReleaseQuery(lookup.resource, lookup.id.Namespace, p.Store.GetLabelValue())
}
