package diff

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
)

// CheckExcludedNeeds rejects each written object that needs an excluded one which the cluster lacks.
func CheckExcludedNeeds(objects []*plan.Object, byID map[kube.ID]*plan.Object) {
	absent := plan.Filter(objects, func(object *plan.Object) bool {
		hasRun := object.Recorded.Succeeded != "" && kube.IsRunToCompletion(object.ID)
		return object.Role.IsExcluded() && object.Live == nil && object.ReadErr == nil && !hasRun
	})
	if len(absent) == 0 {
		return
	}
	definitions := map[schema.GroupKind]kube.ID{}
	for _, crd := range absent {
		if crd.ID.GroupKind == kube.CRD {
			definitions[kube.GetDefinedKind(crd.Desired.Unstructured)] = crd.ID
		}
	}
	for _, object := range plan.Filter(objects, (*plan.Object).IsWritten) {
		needed := slices.Concat(object.DependsOn, kube.ListRequiredObjects(object.Desired.Unstructured))
		needed = append(needed, kube.NewNamespaceID(object.ID.Namespace), definitions[object.ID.GroupKind])
		var missing []report.Ref
		for _, other := range absent {
			if byID[other.ID] == other && slices.Contains(needed, other.ID) || !other.IsHook() && slices.Contains(object.DependsOnCharts, other.Chart) {
				missing = append(missing, other.Ref)
			}
		}
		if len(missing) > 0 {
			object.Rejectf("add that to only, or remove it from skip", "needs %s, which this run leaves out and the cluster lacks", report.FormatRefs(missing))
		}
	}
}
