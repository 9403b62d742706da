package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	discovery "k8s.io/api/apidiscovery/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Resource is the REST endpoint of one kind and version.
type Resource struct {
	schema.GroupVersionKind
	Plural     string
	Namespaced bool
}

// Resources that every cluster serves, usable before discovery.
var (
	Claims       = newBuiltInResource(Claim, "persistentvolumeclaims", true)
	ConfigMaps   = newBuiltInResource(ConfigMap, "configmaps", true)
	Events       = newBuiltInResource(Event, "events", true)
	HPAs         = newBuiltInResource(HPA, "horizontalpodautoscalers", true)
	Leases       = newBuiltInResource(Lease, "leases", true)
	Namespaces   = newBuiltInResource(Namespace, "namespaces", false)
	Nodes        = newBuiltInResource(Node, "nodes", false)
	Pods         = newBuiltInResource(Pod, "pods", true)
	ReplicaSets  = newBuiltInResource(ReplicaSet, "replicasets", true)
	Secrets      = newBuiltInResource(Secret, "secrets", true)
	StatefulSets = newBuiltInResource(StatefulSet, "statefulsets", true)
)

func newBuiltInResource(kind schema.GroupKind, plural string, namespaced bool) Resource {
	return Resource{kind.WithVersion("v1"), plural, namespaced}
}

// NewObject returns an object of the resource that has only its identity.
func (r Resource) NewObject(namespace, name string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(r.GroupVersionKind)
	u.SetName(name)
	if r.Namespaced {
		u.SetNamespace(namespace)
	}
	return u
}

// NewLive returns a Live for u, which must be a current response of the server.
func (r Resource) NewLive(u *unstructured.Unstructured) *Live {
	return &Live{Unstructured: u, Resource: r, ObservedResourceVersion: u.GetResourceVersion()}
}

// getCollectionPath returns the URL path of the resource in namespace, or in all namespaces if it is empty.
func (r Resource) getCollectionPath(namespace string) string {
	root := path.Join("/apis", r.Group, r.Version)
	if r.Group == "" {
		root = path.Join("/api", r.Version)
	}
	if r.Namespaced && namespace != "" {
		return path.Join(root, "namespaces", namespace, r.Plural)
	}
	return path.Join(root, r.Plural)
}

// Discovery holds the resources that a cluster serves. The zero value has none.
type Discovery struct {
	served            map[schema.GroupKind][]Resource // the preferred version first
	deletable         []Resource
	unavailableGroups map[string]bool
	// staleKinds are those of the unavailable groups as last known. Each version also has one with an empty Kind.
	staleKinds []schema.GroupVersionKind
}

// GetDiscovery returns the result of the last successful RefreshDiscovery, or nil.
func (c *Client) GetDiscovery() *Discovery { return c.discovery.Load() }

// RefreshDiscovery reads aggregated discovery with two concurrent requests.
// It does not use client-go's discovery client, so that the requests are retried like all others.
func (c *Client) RefreshDiscovery(ctx context.Context) error {
	const accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList," +
		"application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json"
	var lists [2]discovery.APIGroupDiscoveryList
	var errs [2]error
	var requests sync.WaitGroup // task.ForEach would replace a network error with the deadline of ctx
	for i, root := range []string{"/api", "/apis"} {
		requests.Go(func() {
			body, err := c.sender.sendRead(ctx, c.rest.Get().AbsPath(root).SetHeader("Accept", accept))
			errs[i] = cmp.Or(err, json.Unmarshal(body, &lists[i]))
		})
	}
	requests.Wait()
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	if len(lists[0].Items) == 0 {
		return errors.New("the server has no aggregated discovery: gkeup needs Kubernetes 1.27 or later")
	}
	c.discovery.Store(NewDiscovery(append(lists[0].Items, lists[1].Items...)))
	return nil
}

// NewDiscovery returns the resources of groups, the items of an aggregated discovery response.
func NewDiscovery(groups []discovery.APIGroupDiscovery) *Discovery {
	d := &Discovery{served: map[schema.GroupKind][]Resource{}, unavailableGroups: map[string]bool{}}
	for _, group := range groups {
		for _, version := range group.Versions {
			if version.Freshness == discovery.DiscoveryFreshnessStale {
				d.addStaleVersion(group.Name, version)
				continue
			}
			for _, apiResource := range version.Resources {
				if apiResource.ResponseKind == nil {
					continue
				}
				kind := schema.GroupKind{Group: group.Name, Kind: apiResource.ResponseKind.Kind}
				resource := Resource{kind.WithVersion(version.Version), apiResource.Resource, apiResource.Scope == discovery.ScopeNamespace}
				if d.served[kind] == nil && slices.Contains(apiResource.Verbs, "list") && slices.Contains(apiResource.Verbs, "delete") &&
					(kind.Kind != Event.Kind || IsCustom(kind)) {
					d.deletable = append(d.deletable, resource)
				}
				d.served[kind] = append(d.served[kind], resource)
			}
		}
	}
	return d
}

func (d *Discovery) addStaleVersion(group string, version discovery.APIVersionDiscovery) {
	groupVersion := schema.GroupVersion{Group: group, Version: version.Version}
	d.unavailableGroups[group], d.staleKinds = true, append(d.staleKinds, groupVersion.WithKind(""))
	for _, resource := range version.Resources {
		if resource.ResponseKind != nil {
			d.staleKinds = append(d.staleKinds, groupVersion.WithKind(resource.ResponseKind.Kind))
		}
	}
}

// GetPreferredResource returns the resource of a kind in the version that the server prefers.
func (d *Discovery) GetPreferredResource(kind schema.GroupKind) (Resource, bool) {
	if served := d.served[kind]; len(served) > 0 {
		return served[0], true
	}
	return Resource{}, false
}

// GetResource returns the resource of a kind in one version, or an error that explains why it is not served.
func (d *Discovery) GetResource(kind schema.GroupVersionKind) (Resource, error) {
	served := d.served[kind.GroupKind()]
	for _, resource := range served {
		if resource.Version == kind.Version {
			return resource, nil
		}
	}
	switch {
	case d.unavailableGroups[kind.Group]:
		return Resource{}, fmt.Errorf("the API %s is down: see kubectl get apiservices", kind.GroupVersion())
	case len(served) > 0:
		return Resource{}, fmt.Errorf("the cluster does not serve %s in %s: use %s", kind.Kind, kind.GroupVersion(), served[0].GroupVersion())
	}
	if other, found := d.FindResourceByKind(kind.Kind); found {
		return Resource{}, fmt.Errorf("the cluster has no %s in %s: it has %s in %s", kind.Kind, kind.GroupVersion(), other.Kind, other.GroupVersion())
	}
	return Resource{}, fmt.Errorf("the cluster has no %s in %s, and no CRD in the manifests defines it", kind.Kind, kind.GroupVersion())
}

// FindResourceByKind returns a deletable resource by its case-insensitive kind. Built-in groups take precedence.
func (d *Discovery) FindResourceByKind(kind string) (Resource, bool) {
	for _, resource := range d.deletable {
		if strings.EqualFold(resource.Kind, kind) {
			return resource, true
		}
	}
	return Resource{}, false
}

// ListDeletableResources returns the preferred version of each resource that supports list and delete.
// It omits events, which the server does not cache, so that their list scans etcd.
func (d *Discovery) ListDeletableResources() []Resource { return d.deletable }

// IsGroupUnavailable reports whether the aggregated API server of group is unavailable, so that its objects are unknown.
func (d *Discovery) IsGroupUnavailable(group string) bool { return d.unavailableGroups[group] }

// HasUnavailableGroup reports whether ListDeletableResources can be incomplete.
func (d *Discovery) HasUnavailableGroup() bool { return len(d.unavailableGroups) > 0 }
