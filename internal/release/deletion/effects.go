package deletion

import (
	"cmp"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/policy"
)

// effect is an object that a deletion destroys indirectly.
type effect struct {
	policy.Target
	// uid is empty if the Target stands for all objects of a kind that cannot be listed. Its name is then "*".
	uid types.UID
}

// effectCollector finds what the deletion of one object destroys.
type effectCollector struct {
	*Decider
	effects []effect
	isSeen  map[types.UID]bool
	err     error
}

func newEffectCollector(d *Decider, root *unstructured.Unstructured) *effectCollector {
	return &effectCollector{Decider: d, isSeen: map[types.UID]bool{root.GetUID(): true}}
}

// listEffects returns what the deletion of root destroys: the content of a namespace, the instances of a CRD, dependents
// by owner reference, a StatefulSet's claims, and a claim's volume. It omits what an earlier decision already destroys.
func (d *Decider) listEffects(root *unstructured.Unstructured, isEphemeral bool, why purpose) ([]effect, error) {
	c := newEffectCollector(d, root)
	var content []*unstructured.Unstructured
	switch kind := kube.GetGroupKind(root); {
	case kind == kube.StatefulSet && (why == replacement || why == rerun):
		return nil, nil
	case kind == kube.Namespace:
		content, c.err = d.listNamespaceContent(root.GetName())
	case kind == kube.CRD:
		resource, isServed := d.live.Discovery.GetPreferredResource(kube.GetDefinedKind(root))
		if !isServed && kube.GetCondition(root, "Established").IsTrue() {
			return nil, errors.New("the server serves no version of its kind")
		} else if isServed {
			instances := d.live.List(kube.Query{Resource: resource, MetadataOnly: true})
			content, c.err = instances.Objects, instances.Err
		}
	default:
		c.addDependents(root, isEphemeral)
	}
	for _, object := range content {
		// The controllers' own objects, such as pods, are implied by their owners.
		if len(object.GetOwnerReferences()) == 0 || plan.NewTarget(object).GetProtectionReason() != "" && !isOwnedByPod(object) {
			c.addEffect(object, d.isEphemeral && d.live.HasOwnLabel(object) && d.isRecorded[kube.GetID(object)])
		}
	}
	return c.effects, c.err
}

// isOwnedByPod is true for the claim of an ephemeral volume, whose data ends with its pod.
func isOwnedByPod(object *unstructured.Unstructured) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.Kind == kube.Pod.Kind })
}

func (c *effectCollector) addEffect(object *unstructured.Unstructured, isEphemeral bool) {
	if uid := object.GetUID(); !c.isSeen[uid] && !c.isDestroyed[uid] && object.GetDeletionTimestamp() == nil {
		target := plan.NewTarget(object)
		// A desired object is protected from a side effect whatever its kind and its ttl.
		target.IsInUse = c.staying[kube.GetID(object)] != nil
		target.IsEphemeral = isEphemeral && !target.IsInUse
		c.isSeen[uid] = true
		c.effects = append(c.effects, effect{target, uid})
		c.addDependents(object, isEphemeral)
	}
}

func (c *effectCollector) addDependents(owner *unstructured.Unstructured, isEphemeral bool) {
	switch kube.GetGroupKind(owner) {
	case kube.Pod:
		return
	case kube.Claim:
		c.addVolume(owner)
	case kube.StatefulSet:
		if kube.DeletesClaimsOnDeletion(owner) { // the controller may not have set the owner references yet
			claims, err := c.live.ListClaims(owner)
			c.err = cmp.Or(c.err, err)
			for _, claim := range claims {
				c.addEffect(claim.Unstructured, isEphemeral && claim.IsCreatedByController)
			}
		}
	}
	isOperatorResource := isProtectedCustomKind(kube.GetGroupKind(owner))
	index := c.getDependents(dependentsKey{owner.GetNamespace(), isOperatorResource})
	// A user who may not list claims can still delete what no controller gives a claim.
	if index.err != nil && (!apierrors.IsForbidden(index.err) || isOperatorResource) {
		c.err = cmp.Or(c.err, index.err)
	}
	for _, dependent := range index.byOwner[owner.GetUID()] {
		c.addEffect(dependent, isEphemeral && !dependent.GetCreationTimestamp().Time.Before(owner.GetCreationTimestamp().Time))
	}
	for _, unlisted := range index.unlisted {
		if !isEphemeral && !slices.Contains(c.effects, unlisted) {
			c.effects = append(c.effects, unlisted)
		}
	}
}

// addVolume adds the volume that the reclaim policy deletes with claim. The consent for a claim covers a volume that was provisioned for it.
func (c *effectCollector) addVolume(claim *unstructured.Unstructured) {
	volumesByClaim, err := c.getVolumesByClaim()
	c.err = cmp.Or(c.err, err)
	if volume := volumesByClaim[claim.GetUID()]; volume != nil && !c.isDestroyed[volume.GetUID()] {
		target := plan.NewTarget(volume)
		target.IsEphemeral = kube.GetAnnotation(volume, "pv.kubernetes.io/provisioned-by") != "" && kube.GetLabel(volume, kube.ReleaseLabel) == ""
		c.effects = append(c.effects, effect{target, volume.GetUID()})
	}
}

// getVolumesByClaim returns the volumes with the reclaim policy Delete. It is empty for a user who may not list volumes.
func (d *Decider) getVolumesByClaim() (map[types.UID]*unstructured.Unstructured, error) {
	resource, isServed := d.live.Discovery.GetPreferredResource(kube.Volume)
	if !isServed || d.volumesByClaim != nil {
		return d.volumesByClaim, nil
	}
	volumes, err := d.live.ListIfPermitted(kube.Query{Resource: resource, OmitManagedFields: true})
	if err != nil {
		return nil, err
	}
	d.volumesByClaim = map[types.UID]*unstructured.Unstructured{}
	for _, volume := range volumes {
		if kube.GetField[string](volume.Object, "spec.persistentVolumeReclaimPolicy") == "Delete" {
			d.volumesByClaim[types.UID(kube.GetField[string](volume.Object, "spec.claimRef.uid"))] = volume
		}
	}
	return d.volumesByClaim, nil
}

// dependentsKey selects the objects that are searched for owner references.
type dependentsKey struct {
	// namespace is "" for a cluster-scoped owner.
	namespace string
	// isOperatorResource extends the search from claims to StatefulSets and to all protected custom resources.
	isOperatorResource bool
}

type dependentsIndex struct {
	byOwner map[types.UID][]*unstructured.Unstructured
	// unlisted has an effect for each custom kind whose list is forbidden.
	unlisted []effect
	err      error
}

func (d *Decider) getDependents(key dependentsKey) dependentsIndex {
	if index, found := d.dependents[key]; found {
		return index
	}
	index := dependentsIndex{byOwner: map[types.UID][]*unstructured.Unstructured{}}
	resources := []kube.Resource{kube.Claims}
	for _, resource := range d.live.Discovery.ListDeletableResources() {
		canHoldData := isProtectedCustomKind(resource.GroupKind()) || resource.GroupKind() == kube.StatefulSet
		if key.isOperatorResource && canHoldData && (resource.Namespaced || key.namespace == "") {
			resources = append(resources, resource)
		}
	}
	for _, resource := range resources {
		list := d.live.List(kube.Query{Resource: resource, Namespace: key.namespace, MetadataOnly: true})
		switch {
		case !kube.IsCustom(resource.GroupKind()) || !list.IsUnlistable():
			index.err = cmp.Or(index.err, list.Err)
		case apierrors.IsForbidden(list.Err):
			index.unlisted = append(index.unlisted, effect{Target: plan.NewTarget(resource.NewObject(key.namespace, "*"))})
		}
		for _, object := range list.Objects {
			for _, owner := range object.GetOwnerReferences() {
				index.byOwner[owner.UID] = append(index.byOwner[owner.UID], object)
			}
		}
	}
	d.dependents[key] = index
	return index
}

func isProtectedCustomKind(kind schema.GroupKind) bool {
	target := policy.Target{Kind: kind.Kind, Group: kind.Group, IsCustom: kube.IsCustom(kind)}
	return target.IsCustom && target.GetProtectionReason() != ""
}
