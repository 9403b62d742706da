package diff

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/ssa"
)

// ExcludeIrreversible leaves out of a rollback what it cannot or must not undo: Jobs, CRDs,
// the growth of claims, and replicas whose claims a scale-down would delete without consent.
func ExcludeIrreversible(objects []*plan.Object, allowDelete policy.Patterns) {
	for _, object := range objects {
		desired, live := object.Desired.Unstructured, object.LiveContent()
		restartPolicy := kube.GetField[string](kube.GetPodSpec(desired), "restartPolicy")
		switch {
		case object.IsHook(), object.IsSkipped:
		case kube.IsRunToCompletion(object.ID) && (restartPolicy == "Never" || restartPolicy == "OnFailure"):
			object.IsSkipped = true
			object.Warnf("not run again by a rollback")
		case live == nil:
		case object.ID.GroupKind == kube.CRD:
			object.IsSkipped = true
			if len(ssa.DiffApplied(live, desired)) > 0 {
				object.Warnf("not rolled back, because an older schema can make stored objects unreadable")
			}
		case object.ID.GroupKind == kube.Claim:
			object.Desired.Unstructured = &unstructured.Unstructured{Object: withLargerSize(desired.Object, live.Object)}
		case len(kube.ListClaimTemplates(desired)) > 0:
			object.Desired.Unstructured = withLargerClaimTemplates(desired, live)
			keepReplicasWithClaims(object, allowDelete)
		}
	}
}

func keepReplicasWithClaims(set *plan.Object, allowDelete policy.Patterns) {
	desired := set.Desired.Unstructured
	desiredCount, isDeclared := kube.GetMap(desired.Object, "spec")["replicas"].(int64)
	liveCount := kube.GetField[int64](set.LiveContent().Object, "spec.replicas")
	templateName := kube.GetField[string](kube.ListClaimTemplates(desired)[0], "metadata.name")
	lastClaim := report.Ref{Kind: kube.Claim.Kind, Namespace: set.ID.Namespace, Name: fmt.Sprint(templateName, "-", set.ID.Name, "-", liveCount-1)}
	if isDeclared && desiredCount < liveCount && kube.DeletesClaimsOnScaleDown(desired) && !allowDelete.MatchesRef(lastClaim) {
		set.Desired.Unstructured = kube.WithField(desired, liveCount, "spec", "replicas")
		set.Warnf("keeps %d replicas, because a scale-down would delete claims that allow_delete does not cover", liveCount)
	}
}

// withLargerClaimTemplates applies withLargerSize to each claim template of the StatefulSet desired.
func withLargerClaimTemplates(desired, live *unstructured.Unstructured) *unstructured.Unstructured {
	liveByName := map[string]map[string]any{}
	for _, template := range kube.ListClaimTemplates(live) {
		liveByName[kube.GetField[string](template, "metadata.name")] = template
	}
	var templates []any
	for _, template := range kube.ListClaimTemplates(desired) {
		templates = append(templates, withLargerSize(template, liveByName[kube.GetField[string](template, "metadata.name")]))
	}
	return kube.WithField(desired, templates, "spec", "volumeClaimTemplates")
}

// withLargerSize returns the desired claim or template with the live size, if that is larger.
func withLargerSize(desired, live map[string]any) map[string]any {
	if isLarger(live, desired) {
		return withClaimSize(desired, getClaimSize(live))
	}
	return desired
}
