package diff

import (
	"cmp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/ssa"
)

// GetAutoscalerQuery returns the list of the autoscalers that can target id, and whether
// MarkAutoscaled needs it. desired is the object's content, or nil if that is not known yet.
func GetAutoscalerQuery(id kube.ID, desired map[string]any) (_ kube.Query, isNeeded bool) {
	_, hasReplicas := kube.GetMap(desired, "spec")["replicas"]
	isNeeded = id.GroupKind == kube.Deployment || id.GroupKind == kube.StatefulSet || hasReplicas && id.Namespace != ""
	return kube.Query{Resource: kube.HPAs, Namespace: id.Namespace}, isNeeded
}

// MarkAutoscaled sets KeepReplicas on the objects that an autoscaler targets once obsolete is pruned.
func MarkAutoscaled(objects, obsolete []*plan.Object, live *snapshot.Snapshot) error {
	queries := map[kube.Query]bool{}
	for _, object := range objects {
		if query, isNeeded := GetAutoscalerQuery(object.ID, object.Desired.Object); isNeeded {
			queries[query] = true
		}
	}
	autoscalers := map[kube.ID]*unstructured.Unstructured{}
	for query := range queries {
		listed, err := live.ListIfPermitted(query)
		if err != nil {
			return err
		}
		for _, autoscaler := range listed {
			autoscalers[kube.GetID(autoscaler)] = autoscaler
		}
	}
	for _, object := range obsolete {
		delete(autoscalers, object.ID)
	}
	for _, object := range objects {
		if getScaleTarget(object.Desired.Unstructured) != nil { // also a ScaledObject, whose HPA comes later
			autoscalers[object.ID] = object.Desired.Unstructured
		}
	}
	isTarget := map[report.Ref]bool{}
	for id, autoscaler := range autoscalers {
		target := getScaleTarget(autoscaler)
		kind := cmp.Or(kube.GetField[string](target, "kind"), kube.Deployment.Kind)
		isTarget[report.Ref{Kind: kind, Namespace: id.Namespace, Name: kube.GetField[string](target, "name")}] = true
	}
	for _, object := range objects {
		// An HPA does not scale up from zero, so the manifests still stop and start a workload.
		wasStopped := object.Live != nil && hasZeroReplicas(object.LiveContent()) && ssa.OwnsReplicas(object.LiveContent())
		object.KeepReplicas = isTarget[object.ID.GetRef()] && !hasZeroReplicas(object.Desired.Unstructured) && !wasStopped
	}
	return nil
}

// getScaleTarget returns the reference to the workload that object scales, or nil. Flagger scales its target to 0 between rollouts.
func getScaleTarget(object *unstructured.Unstructured) map[string]any {
	if kube.GetGroupKind(object).String() == "Canary.flagger.app" {
		return kube.GetMap(object.Object, "spec.targetRef")
	}
	return kube.GetMap(object.Object, "spec.scaleTargetRef")
}

func hasZeroReplicas(workload *unstructured.Unstructured) bool {
	return kube.GetMap(workload.Object, "spec")["replicas"] == int64(0)
}
