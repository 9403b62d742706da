package release

import (
	"context"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/release/plan"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/sensitive"
	"github.com/gkeup/gkeup/internal/task"
)

// maxUnlistedGetCount objects of one resource are read by name. For more, a list of names first excludes the absent ones.
const maxUnlistedGetCount = 8

// objectLookup is an object to find. Its resource is served.
type objectLookup struct {
	id       kube.ID
	resource kube.Resource
	// desired is nil for an object that is only recorded.
	desired *plan.DesiredObject
	// isUnlabelled is true for an object that the release deletes although it does not have its label.
	isUnlabelled bool
}

func (l objectLookup) isImplicitNamespace() bool { return l.desired != nil && l.desired.IsImplicit }

// readLiveObjects fills in the Objects, ReadErrors and first Lists of live. A no-op run needs only one round of lists.
func (p Planner) readLiveObjects(ctx context.Context, desired []plan.DesiredObject, live *plan.LiveState) (err error) {
	lookups := listLookups(desired, p.Options, live)
	queries := plan.ListAutoscalerQueries(desired)
	if live.HasRecord || live.IsRecordRebuilt || p.Store.Name == "" { // a new release has labelled nothing
		for _, lookup := range lookups {
			if !lookup.isImplicitNamespace() {
				queries[p.newReleaseQuery(lookup)] = true
			}
		}
	}
	if live.Lists, err = p.listObjects(ctx, queries); err != nil {
		return err
	}
	listed, err := kube.IndexLists(live.Lists)
	if err != nil {
		return err
	}
	isPopulated := map[string]bool{}
	for key := range listed {
		isPopulated[key.Query.Namespace] = true
	}
	var namespaces, others []objectLookup
	for _, lookup := range lookups {
		query := p.newReleaseQuery(lookup)
		list, isListed := live.Lists[query]
		switch object := listed[kube.ListedKey{Query: query, Name: lookup.id.Name}]; {
		case object != nil:
			p.addLiveObject(live, lookup, object)
			live.Objects[lookup.id].ObservedResourceVersion = list.ResourceVersion
		case lookup.isImplicitNamespace() && isPopulated[lookup.id.Name]:
			p.addLiveObject(live, lookup, kube.Namespaces.NewObject("", lookup.id.Name))
		case lookup.desired == nil && !lookup.isUnlabelled && isListed && list.Err == nil, lookup.desired != nil && lookup.desired.GenerateName != "":
		case lookup.id.GroupKind != kube.Namespace:
			others = append(others, lookup)
		case lookup.id.Name != p.Store.Namespace || live.Namespace != nil && live.Namespace.GetUID() == "":
			namespaces = append(namespaces, lookup)
		case live.Namespace != nil:
			p.addLiveObject(live, lookup, live.Namespace)
		}
	}
	if err := p.getObjects(ctx, namespaces, live); err != nil {
		return err
	}
	isMissing := map[string]bool{}
	for _, object := range desired {
		if namespace := live.Objects[object.ID]; object.ID.GroupKind == kube.Namespace {
			isMissing[object.ID.Name] = namespace == nil || namespace.GetDeletionTimestamp() != nil
		}
	}
	return p.getObjects(ctx, slices.DeleteFunc(others, func(lookup objectLookup) bool { return isMissing[lookup.id.Namespace] }), live)
}

// listLookups returns the desired, the recorded and the adopted objects whose kind is served.
func listLookups(desired []plan.DesiredObject, options plan.Options, live *plan.LiveState) (lookups []objectLookup) {
	isListed, resources := map[kube.ID]bool{}, map[schema.GroupKind]kube.Resource{}
	for i, object := range desired {
		isListed[object.ID], resources[object.ID.GroupKind] = true, object.ReadResource
		lookups = append(lookups, objectLookup{id: object.ID, resource: object.ReadResource, desired: &desired[i]})
	}
	addLookup := func(id kube.ID, isUnlabelled bool) {
		resource, isShared := resources[id.GroupKind] // one list then covers both
		if !isShared {
			resource, _ = live.Discovery.GetPreferredResource(id.GroupKind)
		}
		if !isListed[id] && (options.PruneOnly == nil || options.PruneOnly[id]) {
			isListed[id], lookups = true, append(lookups, objectLookup{id: id, resource: resource, isUnlabelled: isUnlabelled})
		}
	}
	for _, entry := range live.Record.Entries {
		addLookup(plan.ResolveEntryID(entry, live.Discovery), entry.UID != "")
	}
	for _, chart := range options.Charts {
		for _, id := range chart.AdoptedIDs {
			addLookup(id, true)
		}
	}
	return slices.DeleteFunc(lookups, func(lookup objectLookup) bool { return lookup.resource.Plural == "" })
}

// getObjects reads objects by name, whatever their labels.
func (p Planner) getObjects(ctx context.Context, lookups []objectLookup, live *plan.LiveState) error {
	client := p.Store.Client()
	getQuery := func(lookup objectLookup) kube.Query {
		return kube.Query{Resource: lookup.resource, Namespace: lookup.id.Namespace, MetadataOnly: true}
	}
	counts, queries, lists := map[kube.Resource]int{}, map[kube.Query]bool{}, map[kube.Query]kube.ListResult{}
	for _, lookup := range lookups {
		counts[lookup.resource]++
	}
	for _, lookup := range lookups {
		if counts[lookup.resource] > maxUnlistedGetCount {
			queries[getQuery(lookup)] = true
		}
	}
	if err := client.ListObjectsInBatch(ctx, queries, lists); err != nil {
		return err
	}
	listed, err := kube.IndexLists(lists)
	if err != nil {
		return err
	}
	var mu sync.Mutex
	return task.ForEach(ctx, lookups, func(lookup objectLookup) error {
		if list, isListed := lists[getQuery(lookup)]; isListed && list.Err == nil && listed[kube.ListedKey{Query: getQuery(lookup), Name: lookup.id.Name}] == nil {
			return nil
		}
		object, err := client.GetObject(ctx, lookup.resource, lookup.id.Namespace, lookup.id.Name)
		if lookup.isImplicitNamespace() && apierrors.IsForbidden(err) { // a user who cannot read it cannot create it either
			object, err = kube.Namespaces.NewObject("", lookup.id.Name), nil
		}
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			live.ReadErrors[lookup.id] = err
		} else if object != nil {
			p.addLiveObject(live, lookup, object)
		}
		return nil
	})
}

func (p Planner) addLiveObject(live *plan.LiveState, lookup objectLookup, object *unstructured.Unstructured) {
	if sensitive.RegisterValues(p.Secrets, object); lookup.desired != nil {
		live.Objects[lookup.id] = lookup.desired.NewLive(object)
	} else {
		live.Objects[lookup.id] = lookup.resource.NewLive(object)
	}
}

// rebuildRecord gives live the entries of the release's labelled objects, and reads those.
func (p Planner) rebuildRecord(ctx context.Context, desired []plan.DesiredObject, live *plan.LiveState) error {
	var namespaces []string
	for _, object := range desired {
		if object.ID.Namespace != "" {
			namespaces = append(namespaces, object.ID.Namespace)
		}
	}
	entries, err := p.Store.RebuildEntries(ctx, namespaces)
	// A run that was killed after it created a declared release namespace has left only that.
	if err != nil || !live.HasRecord && !p.Options.IsDestroy && !slices.ContainsFunc(entries, func(entry storage.Entry) bool {
		return entry.GetID() != kube.ID{GroupKind: kube.Namespace, Name: p.Store.Namespace}
	}) {
		return err
	}
	live.Record.Entries, live.IsRecordRebuilt = entries, true
	return p.readLiveObjects(ctx, desired, live)
}

// shouldRebuildRecord reports whether the record is corrupt, or is missing although the release may exist.
func (p Planner) shouldRebuildRecord(live plan.LiveState) bool {
	if p.Store.Name == "" || live.HasRecord || p.Options.PruneOnly != nil {
		return p.Store.IsRecordCorrupt()
	}
	for id, object := range live.Objects {
		if kube.GetLabel(object.Unstructured, kube.ReleaseLabel) == p.Store.GetLabelValue() && id.GroupKind != kube.Namespace {
			return true
		}
	}
	return p.Options.IsDestroy || live.HasStoredObjects || p.Store.HasCreatedNamespace(live.Namespace)
}
