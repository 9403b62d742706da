// Package snapshot holds what the planning passes know about a cluster. A pass that asks for
// a response which the Snapshot lacks gets an empty one, and the request is added to Missing.
package snapshot

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/ssa"
)

// Snapshot is the live state of the release Key.
type Snapshot struct {
	Key storage.Key
	// IsOffline means that there is no cluster to read: every object is planned as a create, with no dry run.
	IsOffline bool
	Discovery *kube.Discovery
	Record    plan.Record
	History   storage.History
	// HasRecord is true if the record exists, and HasStoredObjects if the record or the Lease does.
	HasRecord, HasStoredObjects bool
	// IsRecordRebuilt is true if Record has the labelled objects of a release whose record is missing or corrupt.
	IsRecordRebuilt bool
	// Namespace is the release namespace, or nil if it is absent.
	Namespace *unstructured.Unstructured

	// Objects holds the desired and the recorded objects that exist, and ReadErrors those whose existence is unknown.
	Objects    map[kube.ID]*kube.Live
	ReadErrors map[kube.ID]error
	Lists      map[kube.Query]kube.ListResult
	DryRuns    map[DryRunKey]ssa.Prediction
	// IsComparedLocally holds the objects whose DryRuns are local comparisons, because the user may not send a dry run.
	IsComparedLocally map[kube.ID]bool
	Missing           Requests
}

// Requests are independent of each other.
type Requests struct {
	Lists   map[kube.Query]bool
	DryRuns map[DryRunKey]ssa.Request
}

// New returns a Snapshot of a cluster that has nothing of the release key.
func New(key storage.Key, discovery *kube.Discovery) *Snapshot {
	return &Snapshot{
		Key: key, Discovery: discovery, Objects: map[kube.ID]*kube.Live{}, ReadErrors: map[kube.ID]error{},
		Lists: map[kube.Query]kube.ListResult{}, DryRuns: map[DryRunKey]ssa.Prediction{}, IsComparedLocally: map[kube.ID]bool{},
		Missing: Requests{map[kube.Query]bool{}, map[DryRunKey]ssa.Request{}},
	}
}

// IsComplete reports whether no response is missing.
func (s *Snapshot) IsComplete() bool { return len(s.Missing.Lists)+len(s.Missing.DryRuns) == 0 }

// IsNamespaceMissing reports whether the release namespace is absent or terminating.
func (s *Snapshot) IsNamespaceMissing() bool {
	return s.Namespace == nil || s.Namespace.GetDeletionTimestamp() != nil
}

// HasOwnLabel reports whether object has the label of the release.
func (s *Snapshot) HasOwnLabel(object *unstructured.Unstructured) bool {
	return kube.GetLabel(object, kube.ReleaseLabel) == s.Key.GetLabelValue()
}

// List returns the response to query.
func (s *Snapshot) List(query kube.Query) kube.ListResult {
	result, found := s.Lists[query]
	if !found && !s.IsOffline {
		s.Missing.Lists[query] = true
	}
	return result
}

// ListIfPermitted returns the objects of query, or none if listing them is forbidden.
func (s *Snapshot) ListIfPermitted(query kube.Query) ([]*unstructured.Unstructured, error) {
	result := s.List(query)
	if result.IsUnlistable() {
		return nil, nil
	}
	return result.Objects, result.Err
}

// NewConsumerQuery returns the list of the pods, or of one kind of workload, of namespace.
func NewConsumerQuery(resource kube.Resource, namespace string) kube.Query {
	return kube.Query{Resource: resource, Namespace: namespace, OmitManagedFields: true}
}

// DryRunType selects the function of package ssa that makes a dry run.
type DryRunType int

// The types of dry runs. Only the first two return more of a Prediction than its Rejection.
const (
	DryRunUpdate DryRunType = iota
	// DryRunUpdateWithLiveSizes is DryRunUpdate of a StatefulSet with the live sizes in its claim templates.
	DryRunUpdateWithLiveSizes
	// DryRunExpandClaim is a PUT of Request.Desired.
	DryRunExpandClaim
	DryRunCreate
	DryRunCreateInDefaultNamespace
	DryRunReplace
)

// DryRunKey identifies a dry run.
type DryRunKey struct {
	ID   kube.ID
	Type DryRunType
}

// DryRun returns the response for key. It calls newRequest only if that is missing.
func (s *Snapshot) DryRun(key DryRunKey, newRequest func() ssa.Request) (prediction ssa.Prediction, found bool) {
	prediction, found = s.DryRuns[key]
	if !found {
		s.Missing.DryRuns[key] = newRequest()
	}
	return prediction, found
}

// ResolveEntryID returns the identity of a recorded object. An object that was recorded
// before its CRD existed has a namespace even if its kind is cluster-scoped.
func (s *Snapshot) ResolveEntryID(entry plan.Entry) kube.ID {
	id := entry.GetID()
	if resource, isServed := s.Discovery.GetPreferredResource(id.GroupKind); isServed && !resource.Namespaced {
		id.Namespace = ""
	}
	return id
}

// NewPlaceholder returns an object that has only the identity and the chart of entry.
func (s *Snapshot) NewPlaceholder(entry plan.Entry) kube.Object {
	id := s.ResolveEntryID(entry)
	resource, isServed := s.Discovery.GetPreferredResource(id.GroupKind)
	if !isServed {
		resource = kube.Resource{GroupVersionKind: id.WithVersion("v1"), Namespaced: true}
	}
	return kube.Object{Unstructured: resource.NewObject(id.Namespace, id.Name), Chart: entry.GetChartRef()}
}

// Claim is a live claim of a StatefulSet.
type Claim struct {
	*unstructured.Unstructured
	Template              map[string]any
	Ordinal               int64
	IsCreatedByController bool
}

// ListClaims returns the live claims of set. It requests no list if set has no claim template.
func (s *Snapshot) ListClaims(set *unstructured.Unstructured) (claims []Claim, err error) {
	if len(kube.ListClaimTemplates(set)) == 0 {
		return nil, nil
	}
	list := s.List(kube.Query{Resource: kube.Claims, Namespace: set.GetNamespace()})
	for _, claim := range list.Objects {
		if template, ordinal := kube.FindClaimTemplate(set, claim.GetName()); template != nil && claim.GetDeletionTimestamp() == nil {
			isCreatedByController := kube.HasFieldOwner(claim, "kube-controller-manager", "spec", "accessModes")
			claims = append(claims, Claim{claim, template, ordinal, isCreatedByController})
		}
	}
	return claims, list.Err
}
