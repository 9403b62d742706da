package deletion

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
)

// configOwners has the prune candidates of one namespace that own a Secret or ConfigMap,
// as an ExternalSecret does. The garbage collector deletes those with their owner.
type configOwners struct {
	owned map[report.Ref][]kube.ID
	err   error
	// consumers is nil until it is needed. It omits the owners' own pods.
	consumers *consumerIndex
}

// canOwnConfigs reports whether candidate is a custom resource whose deletion needs no allow_delete.
func canOwnConfigs(candidate *plan.Object) bool {
	return candidate.Live != nil && candidate.ID.Namespace != "" && kube.IsCustom(candidate.ID.GroupKind) &&
		plan.NewTarget(candidate.LiveContent()).GetProtectionReason() == ""
}

func (p *pruner) isConfigOwner(candidate *plan.Object) bool {
	return canOwnConfigs(candidate) && len(p.getConfigOwners(candidate.ID.Namespace).owned[candidate.Ref]) > 0
}

func (p *pruner) getConfigOwners(namespace string) *configOwners {
	if owners := p.configOwners[namespace]; owners != nil {
		return owners
	}
	refs := map[types.UID]report.Ref{}
	for _, candidate := range plan.Filter(p.candidates, canOwnConfigs) {
		refs[candidate.Live.GetUID()] = candidate.Ref
	}
	owners := &configOwners{owned: map[report.Ref][]kube.ID{}}
	for _, resource := range []kube.Resource{kube.Secrets, kube.ConfigMaps} {
		configs, err := p.live.ListIfPermitted(kube.Query{Resource: resource, Namespace: namespace, MetadataOnly: true, OmitManagedFields: true})
		owners.err = cmp.Or(owners.err, err)
		for _, config := range configs {
			for _, owner := range config.GetOwnerReferences() {
				if ref, isCandidate := refs[owner.UID]; isCandidate {
					owners.owned[ref] = append(owners.owned[ref], kube.ID{GroupKind: resource.GroupKind(), Namespace: namespace, Name: config.GetName()})
				}
			}
		}
	}
	p.configOwners[namespace] = owners
	return owners
}

// retainIfOwnedConfigIsUsed reports whether a pod or a workload may still need a Secret or ConfigMap that candidate owns.
func (p *pruner) retainIfOwnedConfigIsUsed(candidate *plan.Object) bool {
	if !canOwnConfigs(candidate) {
		return false
	}
	owners := p.getConfigOwners(candidate.ID.Namespace)
	err := owners.err
	for _, id := range owners.owned[candidate.Ref] {
		if owners.consumers == nil {
			owners.consumers = new(p.indexConsumers(id.Namespace, func(controller report.Ref) bool { return owners.owned[controller] != nil }))
		}
		if refs := owners.consumers.byID[id]; len(refs) > 0 {
			candidate.Warnf("kept: it owns %s/%s, which is still used by %s", id.Kind, id.Name, report.FormatRefs(refs))
			return true
		}
		err = cmp.Or(err, owners.consumers.err)
	}
	if err == nil || p.decider.AllowDelete.MatchesRef(candidate.Ref) {
		return false
	}
	p.retainUnknown(candidate, fmt.Sprintf("what it owns may be in use (%v); to delete it, set allow_delete: %s/%s", err, candidate.ID.Kind, candidate.ID.Name))
	return true
}
