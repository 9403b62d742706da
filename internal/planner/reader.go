package planner

import (
	"context"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/diff"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/sensitive"
	"github.com/gkeup/gkeup/internal/task"
)

// maxUnlistedGetCount objects of one resource are read by name. For more, a list of names first excludes the absent ones.
const maxUnlistedGetCount = 8

// reader fills in the Objects and ReadErrors of live. A no-op run needs only one round of lists.
type reader struct {
	store   *storage.Store
	live    *snapshot.Snapshot
	secrets sensitive.Registry
	// prefetched are the queries that have been started. waitForPrefetch returns their responses.
	prefetched      map[kube.Query]bool
	waitForPrefetch func() map[kube.Query]kube.ListResult
}

// lookup is an object to find. Its resource is served.
type lookup struct {
	id       kube.ID
	resource kube.Resource
	// desired is nil for an object that is only recorded.
	desired *plan.Object
	// isUnlabelled is true for an object that the release deletes although it does not have its label.
	isUnlabelled bool
}

func (l lookup) isImplicitNamespace() bool { return l.desired != nil && l.desired.Declared == nil }

// startReader starts the lists of the recorded objects in the background.
// With expectsWorkloads, it also lists their autoscalers.
func startReader(ctx context.Context, store *storage.Store, live *snapshot.Snapshot, secrets sensitive.Registry, expectsWorkloads bool) *reader {
	r := &reader{store: store, live: live, secrets: secrets, prefetched: map[kube.Query]bool{}}
	for _, recorded := range r.listLookups(nil, nil) {
		r.prefetched[r.newReleaseQuery(recorded)] = true
		if expectsWorkloads {
			addAutoscalerQuery(r.prefetched, recorded.id, nil)
		}
	}
	var listing sync.WaitGroup
	lists := map[kube.Query]kube.ListResult{}
	listing.Go(func() { _ = kube.ListObjectsInBatch(ctx, store.Client(), r.prefetched, lists) }) // list also fails if ctx ends
	r.waitForPrefetch = func() map[kube.Query]kube.ListResult {
		listing.Wait()
		return lists
	}
	return r
}

func (r *reader) newReleaseQuery(l lookup) kube.Query {
	return kube.NewReleaseQuery(l.resource, l.id.Namespace, r.store.GetLabelValue())
}

// listObjects adds the responses to queries to live.Lists. It sends those that were not prefetched.
func (r *reader) listObjects(ctx context.Context, queries map[kube.Query]bool) error {
	remaining := maps.Clone(queries)
	maps.DeleteFunc(remaining, func(query kube.Query, _ bool) bool { return r.prefetched[query] })
	if err := kube.ListObjectsInBatch(ctx, r.store.Client(), remaining, r.live.Lists); err != nil {
		return err
	}
	for query := range queries {
		if r.prefetched[query] {
			r.live.Lists[query] = r.waitForPrefetch()[query]
		}
	}
	return context.Cause(ctx)
}

// readObjects reads the desired and the recorded objects. If the record is corrupt or lost, it rebuilds that from the labels.
func (r *reader) readObjects(ctx context.Context, desired plan.Desired, resolved []plan.Object) error {
	isDestroy := desired.Operation == plan.Delete
	if err := r.readLookups(ctx, desired.Charts, resolved); err != nil || !r.shouldRebuildRecord(isDestroy) {
		return err
	}
	var namespaces []string
	for i := range resolved {
		if namespace := resolved[i].ID.Namespace; namespace != "" {
			namespaces = append(namespaces, namespace)
		}
	}
	entries, err := storage.RebuildEntries(ctx, r.store, namespaces)
	// A run that was killed after it created a declared release namespace has left only that.
	hasContent := slices.ContainsFunc(entries, func(entry plan.Entry) bool { return entry.GetID() != kube.NewNamespaceID(r.store.Namespace) })
	if err != nil || !r.live.HasRecord && !isDestroy && !hasContent {
		return err
	}
	r.live.Record.Entries, r.live.IsRecordRebuilt = entries, true
	return r.readLookups(ctx, desired.Charts, resolved)
}

// shouldRebuildRecord reports whether the record is corrupt, or is missing although the release may exist.
func (r *reader) shouldRebuildRecord(isDestroy bool) bool {
	if r.store.Name == "" || r.live.HasRecord {
		return r.store.IsRecordCorrupt()
	}
	for id, object := range r.live.Objects {
		if r.live.HasOwnLabel(object.Unstructured) && id.GroupKind != kube.Namespace {
			return true
		}
	}
	return isDestroy || r.live.HasStoredObjects || r.store.HasCreatedNamespace(r.live.Namespace)
}

func (r *reader) readLookups(ctx context.Context, charts []plan.Chart, resolved []plan.Object) error {
	lookups, queries := r.listLookups(resolved, charts), map[kube.Query]bool{}
	hasLabels := r.live.HasRecord || r.live.IsRecordRebuilt || r.store.Name == "" // a new release has labelled nothing
	for _, l := range lookups {
		if hasLabels && !l.isImplicitNamespace() {
			queries[r.newReleaseQuery(l)] = true
		}
		if l.desired != nil {
			addAutoscalerQuery(queries, l.id, l.desired.Desired.Object)
		}
	}
	if err := r.listObjects(ctx, queries); err != nil {
		return err
	}
	namespaces, others, err := r.findInLists(lookups)
	if err == nil {
		err = r.getObjects(ctx, namespaces)
	}
	if err != nil {
		return err
	}
	isMissing := diff.ListMissingNamespaces(resolved, r.live)
	return r.getObjects(ctx, slices.DeleteFunc(others, func(l lookup) bool { return isMissing[l.id.Namespace] }))
}

func addAutoscalerQuery(queries map[kube.Query]bool, id kube.ID, desired map[string]any) {
	if query, isNeeded := diff.GetAutoscalerQuery(id, desired); isNeeded {
		queries[query] = true
	}
}

// findInLists adds the objects that live.Lists has, and returns the namespaces and the other objects that must be read by name.
func (r *reader) findInLists(lookups []lookup) (namespaces, others []lookup, _ error) {
	live := r.live
	listed, err := kube.IndexLists(live.Lists)
	isPopulated := map[string]bool{}
	for key := range listed {
		isPopulated[key.Query.Namespace] = true
	}
	for _, l := range lookups {
		query := r.newReleaseQuery(l)
		list, isListed := live.Lists[query]
		switch object := listed[kube.ListedKey{Query: query, Name: l.id.Name}]; {
		case object != nil:
			r.addObject(l, object)
			live.Objects[l.id].ObservedResourceVersion = list.ResourceVersion
		case l.isImplicitNamespace() && isPopulated[l.id.Name] && l.id.Name != r.store.Namespace:
			r.addObject(l, kube.Namespaces.NewObject("", l.id.Name))
		case l.desired == nil && !l.isUnlabelled && isListed && list.Err == nil, l.desired != nil && l.desired.GenerateName != "":
		case l.id.GroupKind != kube.Namespace:
			others = append(others, l)
		case l.id.Name != r.store.Namespace || live.Namespace != nil && live.Namespace.GetUID() == "":
			namespaces = append(namespaces, l)
		case live.Namespace != nil:
			r.addObject(l, live.Namespace)
		}
	}
	return namespaces, others, err
}

// listLookups returns the desired, the recorded and the adopted objects whose kind is served.
func (r *reader) listLookups(resolved []plan.Object, charts []plan.Chart) (lookups []lookup) {
	isListed, resources := map[kube.ID]bool{}, map[schema.GroupKind]kube.Resource{}
	for i := range resolved {
		object := &resolved[i]
		isListed[object.ID] = true
		resources[object.ID.GroupKind] = object.ReadResource
		lookups = append(lookups, lookup{id: object.ID, resource: object.ReadResource, desired: object})
	}
	addLookup := func(id kube.ID, isUnlabelled bool) {
		resource, isShared := resources[id.GroupKind] // one list then covers both
		if !isShared {
			resource, _ = r.live.Discovery.GetPreferredResource(id.GroupKind)
		}
		if !isListed[id] {
			isListed[id] = true
			lookups = append(lookups, lookup{id: id, resource: resource, isUnlabelled: isUnlabelled})
		}
	}
	for _, entry := range r.live.Record.Entries {
		addLookup(r.live.ResolveEntryID(entry), entry.UID != "")
	}
	for _, chart := range charts {
		for _, id := range chart.AdoptedIDs {
			addLookup(id, true)
		}
	}
	return slices.DeleteFunc(lookups, func(l lookup) bool { return l.resource.Plural == "" })
}

// getObjects reads objects by name, whatever their labels.
func (r *reader) getObjects(ctx context.Context, lookups []lookup) error {
	lookups, err := r.omitAbsent(ctx, lookups)
	if err != nil {
		return err
	}
	var mu sync.Mutex
	return task.ForEach(ctx, lookups, func(l lookup) error {
		object, err := r.store.Client().GetObject(ctx, l.resource, l.id.Namespace, l.id.Name)
		if l.isImplicitNamespace() && apierrors.IsForbidden(err) { // a user who cannot read it cannot create it either
			object, err = kube.Namespaces.NewObject("", l.id.Name), nil
		}
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			r.live.ReadErrors[l.id] = err
		} else if object != nil {
			r.addObject(l, object)
		}
		return nil
	})
}

// omitAbsent lists the names of each resource that has many lookups, and returns the lookups without those that the lists lack.
func (r *reader) omitAbsent(ctx context.Context, lookups []lookup) ([]lookup, error) {
	getQuery := func(l lookup) kube.Query {
		return kube.Query{Resource: l.resource, Namespace: l.id.Namespace, MetadataOnly: true}
	}
	counts, queries, lists := map[kube.Resource]int{}, map[kube.Query]bool{}, map[kube.Query]kube.ListResult{}
	for _, l := range lookups {
		counts[l.resource]++
	}
	for _, l := range lookups {
		if counts[l.resource] > maxUnlistedGetCount {
			queries[getQuery(l)] = true
		}
	}
	if err := kube.ListObjectsInBatch(ctx, r.store.Client(), queries, lists); err != nil {
		return nil, err
	}
	listed, err := kube.IndexLists(lists)
	return slices.DeleteFunc(lookups, func(l lookup) bool {
		list, isListed := lists[getQuery(l)]
		return isListed && list.Err == nil && listed[kube.ListedKey{Query: getQuery(l), Name: l.id.Name}] == nil
	}), err
}

func (r *reader) addObject(l lookup, object *unstructured.Unstructured) {
	sensitive.RegisterValues(r.secrets, object)
	if l.desired != nil {
		r.live.Objects[l.id] = l.desired.NewLive(object)
	} else {
		r.live.Objects[l.id] = l.resource.NewLive(object)
	}
}
