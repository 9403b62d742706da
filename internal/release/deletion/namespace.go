package deletion

import (
	"cmp"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
)

// Kubernetes, GKE and its service mesh add these kinds and objects to namespaces.
var (
	generatedKinds   = []string{"Endpoints", "EndpointSlice"}
	generatedObjects = []string{
		"ServiceAccount/default", "ConfigMap/kube-root-ca.crt", "ResourceQuota/gke-resource-quotas", "ConfigMap/istio-ca-root-cert", "ConfigMap/istio-ca-crl",
	}
)

// addReleaseNamespace makes the release namespace a candidate of a destroy if the release created it. It has no entry.
func (p *pruner) addReleaseNamespace() {
	key := p.live.Key
	id := kube.NewNamespaceID(key.Namespace)
	if p.isFinal() && key.Name != "" && !p.decider.isRecorded[id] && key.HasCreatedNamespace(p.live.Namespace) {
		candidate := newCandidate(plan.NewEntry(id), kube.Namespaces.NewLive(p.live.Namespace))
		candidate.Entry.Name = ""
		p.candidates = append(p.candidates, candidate)
	}
}

// decideNamespace decides the deletion of a namespace by a destroy: allow_delete
// must cover it, unless the release created it and nothing else is left in it.
func (p *pruner) decideNamespace(candidate *plan.Object) {
	namespace := candidate.LiveContent()
	if candidate.ID.Name == p.live.Key.Namespace {
		candidate.Entry.Order = -int(plan.StageCount) // last, because it contains the record
	}
	// Delete hooks, finalizers and operators may still add or remove content.
	isBusy := len(p.objects) > 0 || slices.ContainsFunc(p.candidates, func(other *plan.Object) bool {
		return other.Action == report.Delete && other.ID.GroupKind != kube.Namespace
	})
	hasChartData := slices.ContainsFunc(p.candidates, func(claim *plan.Object) bool {
		isElsewhere := claim.ID.Namespace != candidate.ID.Name && slices.Contains([]string{p.live.Key.Namespace, claim.Chart.Namespace}, candidate.ID.Name)
		return claim.IsRetained() && claim.ID.GroupKind == kube.Claim && claim.Chart.Name != "" && isElsewhere
	})
	switch {
	case namespace.GetDeletionTimestamp() != nil:
		candidate.Action = report.Delete
	case p.decider.AllowDelete.MatchesRef(candidate.Ref) || !p.live.Key.HasCreatedNamespace(namespace):
		p.applyPolicy(candidate, removal)
	case isBusy:
		p.deferred = append(p.deferred, report.Change{Action: report.Delete, Ref: candidate.Ref, Notes: []string{"only if nothing else is left in it"}})
	case hasChartData:
		candidate.Warnf("kept: it holds the record or the generated values of a chart whose claims are retained")
	default:
		p.deleteIfEmpty(candidate)
	}
}

func (p *pruner) deleteIfEmpty(candidate *plan.Object) {
	content, err := p.decider.listNamespaceContent(candidate.ID.Name)
	var others []report.Ref
	for _, object := range content {
		if owners := object.GetOwnerReferences(); len(owners) == 0 || slices.ContainsFunc(owners, p.isForeignClusterScopedOwner) {
			others = append(others, kube.GetID(object).GetRef())
		}
	}
	switch {
	case len(others) > 0:
		patterns := cmp.Or(p.decider.decideDeletion(candidate.LiveContent(), removal).formatPatterns(), "Namespace/"+candidate.ID.Name)
		candidate.Warnf("kept: it still holds %s; to delete it, set allow_delete: %s", report.FormatRefs(others), patterns)
	case apierrors.IsForbidden(err):
		candidate.Warnf("kept: it may not be empty: %v", err)
	default:
		p.applyPolicy(candidate, emptyNamespaceRemoval)
	}
}

// listNamespaceContent returns the objects of a namespace, except those that are terminating, that the
// cluster generates, or that store this release. With an error, it returns those that could be listed.
func (d *Decider) listNamespaceContent(namespace string) (content []*unstructured.Unstructured, err error) {
	if d.live.Discovery.HasUnavailableGroup() {
		return nil, errors.New("an API is down; see kubectl get apiservices")
	}
	for _, resource := range d.live.Discovery.ListDeletableResources() {
		if !resource.Namespaced || slices.Contains(generatedKinds, resource.Kind) && !kube.IsCustom(resource.GroupKind()) {
			continue
		}
		list := d.live.List(kube.Query{Resource: resource, Namespace: namespace, MetadataOnly: true})
		if !apierrors.IsNotFound(list.Err) { // not found: this run has deleted its CRD
			err = cmp.Or(err, list.Err)
		}
		for _, object := range list.Objects {
			isGenerated := slices.Contains(generatedObjects, resource.GroupKind().String()+"/"+object.GetName())
			if object.GetDeletionTimestamp() == nil && !isGenerated && !d.live.Key.IsStorageObject(object) {
				content = append(content, object)
			}
		}
	}
	return content, err
}

// isForeignClusterScopedOwner reports whether owner would outlive the namespace. An owner in the namespace is evaluated itself.
func (p *pruner) isForeignClusterScopedOwner(owner metav1.OwnerReference) bool {
	id := kube.ID{GroupKind: schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind(), Name: owner.Name}
	resource, isServed := p.live.Discovery.GetPreferredResource(id.GroupKind)
	isLeaving := slices.ContainsFunc(p.candidates, func(candidate *plan.Object) bool { return candidate.ID == id && !candidate.IsRetained() })
	return isServed && !resource.Namespaced && id.GroupKind != kube.Namespace && !isLeaving
}

// isDeletableLater reports whether a later destroy or sweep needs the entry of a retained candidate.
// A permanent release needs none for its own namespace, which it finds again by its annotation.
func (p *pruner) isDeletableLater(candidate *plan.Object) bool {
	switch {
	case candidate.Live == nil:
		return true
	case kube.HasKeepAnnotation(candidate.LiveContent()):
		return false
	case candidate.ID == kube.NewNamespaceID(p.live.Key.Namespace):
		return p.decider.isEphemeral && !p.containsNeededObject(candidate.LiveContent())
	}
	return true
}
