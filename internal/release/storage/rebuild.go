package storage

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/task"
)

// RebuildEntries returns the readable entries of the record, and an entry with Order 0 for each other object that has the release's
// label and gkeup's field manager. It lists each deletable resource of the client's discovery once, in all namespaces. Where that is
// forbidden, it lists the release namespace and otherNamespaces, and skips those that are forbidden too.
func RebuildEntries(ctx context.Context, s *Store, otherNamespaces []string) ([]plan.Entry, error) {
	namespaces := slices.Compact(slices.Sorted(slices.Values(append([]string{s.Namespace}, otherNamespaces...))))
	lists, err := task.MapConcurrently(ctx, s.client.GetDiscovery().ListDeletableResources(), func(resource kube.Resource) ([]*unstructured.Unstructured, error) {
		return listLabelledObjects(ctx, s, resource, namespaces)
	})
	if err != nil {
		return nil, err
	}
	entries := slices.Clone(s.record.Entries)
	isListed := map[kube.ID]bool{}
	for _, entry := range entries {
		isListed[entry.GetID()] = true
	}
	for _, object := range slices.Concat(lists...) {
		// Controllers copy labels to claims and EndpointSlices, but not field managers.
		if id := kube.GetID(object); !isListed[id] && kube.IsWrittenByGkeup(object) {
			entries = append(entries, plan.NewEntry(id))
		}
	}
	return entries, nil
}

func listLabelledObjects(ctx context.Context, s *Store, resource kube.Resource, fallbackNamespaces []string) ([]*unstructured.Unstructured, error) {
	query := kube.NewReleaseQuery(resource, "", s.GetLabelValue())
	query.MetadataOnly = true
	objects, _, err := s.client.ListObjects(ctx, query)
	if apierrors.IsForbidden(err) && resource.Namespaced {
		for _, query.Namespace = range fallbackNamespaces {
			var scoped []*unstructured.Unstructured
			if scoped, _, err = s.client.ListObjects(ctx, query); err != nil && !apierrors.IsForbidden(err) {
				break
			}
			objects = append(objects, scoped...)
		}
	}
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) { // NotFound: the CRD was deleted after discovery
		return objects, nil
	}
	return objects, err
}
