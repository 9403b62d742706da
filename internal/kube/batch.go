package kube

import (
	"context"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/task"
)

// ListResult is the response to a list request.
type ListResult struct {
	Objects         []*unstructured.Unstructured
	ResourceVersion string
	Err             error
}

// IsUnlistable reports whether the list is forbidden or unsupported, or its CRD has just been deleted.
func (r ListResult) IsUnlistable() bool {
	return apierrors.IsForbidden(r.Err) || apierrors.IsMethodNotSupported(r.Err) || apierrors.IsNotFound(r.Err)
}

// ListObjectsInBatch adds the response to each query to results. Queries that differ only in
// their namespace share a request; see forEachScope. It fails only if ctx ends.
func ListObjectsInBatch(ctx context.Context, c *Client, queries map[Query]bool, results map[Query]ListResult) error {
	type queryGroup struct {
		Query
		isClusterWide bool
	}
	groups := map[queryGroup][]string{}
	for query := range queries {
		namespace := query.Namespace
		query.Namespace = ""
		group := queryGroup{query, namespace == ""}
		groups[group] = append(groups[group], namespace)
	}
	var mu sync.Mutex
	return task.ForEach(ctx, slices.Collect(maps.Keys(groups)), func(group queryGroup) error {
		return forEachScope(ctx, group.Query, groups[group], func(query Query) error {
			objects, version, err := c.ListObjects(ctx, query)
			byNamespace := map[string][]*unstructured.Unstructured{query.Namespace: objects}
			namespaces := []string{query.Namespace}
			if query.Namespace == "" && !group.isClusterWide {
				if namespaces = groups[group]; apierrors.IsForbidden(err) {
					return err
				}
				for _, object := range objects {
					byNamespace[object.GetNamespace()] = append(byNamespace[object.GetNamespace()], object)
				}
			}
			mu.Lock()
			defer mu.Unlock()
			for _, query.Namespace = range namespaces {
				results[query] = ListResult{Objects: byNamespace[query.Namespace], ResourceVersion: version, Err: err}
			}
			return nil
		})
	})
}

// ListedKey identifies an object in the response to a query of one namespace.
type ListedKey struct {
	Query Query
	Name  string
}

// IndexLists returns the objects of lists. A forbidden list is not an error, because its objects can be read by name.
func IndexLists(lists map[Query]ListResult) (map[ListedKey]*unstructured.Unstructured, error) {
	index := map[ListedKey]*unstructured.Unstructured{}
	for query, list := range lists {
		if list.Err != nil && !list.IsUnlistable() {
			return nil, list.Err
		}
		for _, object := range list.Objects {
			index[ListedKey{query, object.GetName()}] = object
		}
	}
	return index, nil
}

// NewReleaseQuery returns the list of the objects in namespace whose ReleaseLabel is labelValue.
func NewReleaseQuery(resource Resource, namespace, labelValue string) Query {
	return Query{Resource: resource, Namespace: namespace, Labels: ReleaseLabel + "=" + labelValue}
}

// RereadObjects maps each of a release's objects to a copy with its current state, in which Unstructured is nil if
// it was deleted. It lists them by their ReleaseLabel, and reads by name those that no list returned.
func RereadObjects(ctx context.Context, c *Client, objects []*Live) (map[*Live]*Live, error) {
	getQuery := func(live *Live) Query {
		return NewReleaseQuery(live.Resource, live.GetNamespace(), GetLabel(live.Unstructured, ReleaseLabel))
	}
	queries, lists := map[Query]bool{}, map[Query]ListResult{}
	for _, live := range objects {
		queries[getQuery(live)] = true
	}
	if err := ListObjectsInBatch(ctx, c, queries, lists); err != nil {
		return nil, err
	}
	listed, err := IndexLists(lists)
	if err != nil {
		return nil, err
	}
	copies, err := task.MapConcurrently(ctx, objects, func(previous *Live) (_ *Live, err error) {
		live, query := new(*previous), getQuery(previous)
		if live.Unstructured = listed[ListedKey{query, previous.GetName()}]; live.Unstructured != nil {
			live.ObservedResourceVersion = lists[query].ResourceVersion
			return live, nil
		}
		if live.Unstructured, err = c.GetObject(ctx, previous.Resource, previous.GetNamespace(), previous.GetName()); err != nil {
			return nil, previous.WrapRequestError("cannot be read", err)
		}
		if live.Unstructured != nil {
			live.ObservedResourceVersion = live.GetResourceVersion()
		}
		return live, nil
	})
	if err != nil {
		return nil, err
	}
	current := make(map[*Live]*Live, len(objects))
	for index, live := range copies {
		current[objects[index]] = live
	}
	return current, nil
}
