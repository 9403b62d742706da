package diff

import (
	"reflect"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/ssa"
)

const claimSizePath = "spec.resources.requests.storage"

// isLarger reports whether the claim or template x requests more storage than y.
func isLarger(x, y map[string]any) bool {
	xSize, xErr := resource.ParseQuantity(getClaimSize(x))
	ySize, yErr := resource.ParseQuantity(getClaimSize(y))
	return xErr == nil && yErr == nil && xSize.Cmp(ySize) > 0
}

func getClaimSize(claim map[string]any) string {
	if bytes := kube.GetField[int64](claim, claimSizePath); bytes != 0 {
		return strconv.FormatInt(bytes, 10)
	}
	return kube.GetField[string](claim, claimSizePath)
}

func withClaimSize(claim map[string]any, size string) map[string]any {
	return kube.WithValue(claim, size, strings.Split(claimSizePath, ".")...)
}

// withLiveClaimSizes returns desired with the live size in each claim template that grows.
func withLiveClaimSizes(desired, live *unstructured.Unstructured) *unstructured.Unstructured {
	var templates []any
	liveTemplates := kube.ListClaimTemplates(live)
	for i, template := range kube.ListClaimTemplates(desired) {
		if i < len(liveTemplates) && isLarger(template, liveTemplates[i]) {
			template = withClaimSize(template, getClaimSize(liveTemplates[i]))
		}
		templates = append(templates, template)
	}
	return kube.WithField(desired, templates, "spec", "volumeClaimTemplates")
}

// planClaimGrowth plans a StatefulSet whose only immutable change is a larger claim template: the claims are expanded,
// and the StatefulSet is recreated around its running pods. It returns false for any other object.
func (c comparer) planClaimGrowth(set *plan.Object) bool {
	desired := set.Desired.Unstructured
	if reflect.DeepEqual(kube.ListClaimTemplates(desired), kube.ListClaimTemplates(withLiveClaimSizes(desired, set.LiveContent()))) {
		return false
	}
	prediction, found := c.dryRun(set, snapshot.DryRunUpdateWithLiveSizes)
	c.isPending[set] = !found
	if len(prediction.ImmutableFields) > 0 {
		return false
	}
	set.Action, set.KeepPods, set.IsApplySufficient = report.Update, true, false
	set.Result, set.Rejection = prediction.Result, prediction.Rejection
	set.Notes = append(set.Notes, "its claims are expanded, and it is recreated without a restart of its pods")
	return true
}

// keepRunningPods sets the InitialReplicas of a recorded StatefulSet that is absent, if the manifests leave its replica
// count to others. Its pods outlive it if a run is killed while it recreates the StatefulSet.
func (c comparer) keepRunningPods(set *plan.Object) {
	_, isDeclared := kube.GetMap(set.Desired.Object, "spec")["replicas"]
	if !set.IsRecorded() || set.IsNamespaceMissing || isDeclared && !set.KeepReplicas {
		return
	}
	pods, err := c.live.ListIfPermitted(snapshot.NewConsumerQuery(kube.Pods, set.ID.Namespace))
	if err != nil {
		set.Failures = append(set.Failures, set.Desired.WrapRequestError("its pods cannot be listed", err))
	}
	firstOrdinal := kube.GetField[int64](set.Desired.Object, "spec.ordinals.start")
	for _, pod := range pods {
		ordinal, matches := kube.ParseOrdinal(pod.GetName(), set.ID.Name+"-")
		isOrphan := metav1.GetControllerOfNoCopy(pod) == nil || set.Terminating != nil && metav1.IsControlledBy(pod, set.Terminating)
		if matches && isOrphan && pod.GetDeletionTimestamp() == nil {
			set.InitialReplicas = max(set.InitialReplicas, ordinal-firstOrdinal+1)
		}
	}
}

// planClaims adds the claims that grow to the Prerequisites of a StatefulSet, and keeps an ephemeral release from adopting claims.
func (c comparer) planClaims(set *plan.Object) {
	isRecreated := set.KeepPods || set.Action == report.Replace
	mayAdoptClaims := c.IsEphemeral && (!set.IsRecorded() || set.Action == report.Replace)
	if !isRecreated && !mayAdoptClaims {
		return
	}
	claims, err := c.live.ListClaims(set.Desired.Unstructured)
	if err != nil {
		set.Failures = append(set.Failures, set.Desired.WrapRequestError("its claims cannot be listed", err))
	}
	for _, claim := range claims {
		if mayAdoptClaims && !c.isOwnClaim(set, claim) {
			set.Rejectf("give it another name or namespace", "would use the existing claim %s, and a release with a ttl adopts nothing", claim.GetName())
			return
		}
		if isRecreated && isLarger(claim.Template, claim.Object) {
			c.planExpansion(set, claim)
		}
	}
}

// isOwnClaim reports whether claim belongs to the live set, or to a predecessor in the release.
func (c comparer) isOwnClaim(set *plan.Object, claim snapshot.Claim) bool {
	for _, entry := range c.live.Record.Entries {
		if entry.UID == claim.GetUID() {
			return true
		}
	}
	if set.Live == nil {
		return false
	}
	template, _ := kube.FindClaimTemplate(set.LiveContent(), claim.GetName())
	return template != nil
}

func (c comparer) planExpansion(set *plan.Object, claim snapshot.Claim) {
	id, size := kube.GetID(claim.Unstructured), getClaimSize(claim.Template)
	prediction, _ := c.live.DryRun(snapshot.DryRunKey{ID: id, Type: snapshot.DryRunExpandClaim}, func() ssa.Request {
		expanded := &unstructured.Unstructured{Object: withClaimSize(claim.Object, size)}
		// Without a resource version, the update is unconditional.
		return ssa.Request{Resource: kube.Claims, Desired: kube.WithField(expanded, nil, "metadata", "resourceVersion")}
	})
	switch {
	case prediction.Rejection == nil:
		set.Prerequisites = append(set.Prerequisites, &plan.Object{
			Action: report.Update, Ref: id.GetRef(), Source: set.Source, Chart: set.Chart,
			Fields: []report.Field{{Path: claimSizePath, From: getClaimSize(claim.Object), To: size}},
			ID:     id, Role: plan.Obsolete, Live: kube.Claims.NewLive(claim.Unstructured), Patch: withClaimSize(nil, size),
		})
	case set.KeepPods:
		set.Rejectf("undo the change, or set allowVolumeExpansion on the claim's StorageClass",
			"its claim %s cannot be expanded to %s: %v", claim.GetName(), size, prediction.Rejection)
	default:
		set.Notes = append(set.Notes, "its claim "+claim.GetName()+" cannot be expanded, and keeps its size")
	}
}
