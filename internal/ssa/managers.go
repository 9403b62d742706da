package ssa

import (
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v7/fieldpath"

	"github.com/gkeup/gkeup/internal/kube"
)

// isRolloutUndo matches kubectl rollout undo, which is the only update of a workload that kubectl sends under its bare name.
func isRolloutUndo(manager kube.Manager) bool {
	return manager.Name == "kubectl" && !manager.IsApply && manager.Subresource == "" && manager.OwnsField("spec", "template")
}

// isManualEdit matches the changes of a person, except for kubectl rollout, which requests a restart.
func isManualEdit(manager kube.Manager) bool {
	return manager.Class == kube.Person && manager.IsSpecWriter() && manager.Name != "kubectl-rollout"
}

// newSupersededMatcher matches those of managers that gkeup replaces, because they wrote an earlier version of the manifests.
func newSupersededMatcher(managers kube.Managers) func(kube.Manager) bool {
	isAdopted := slices.ContainsFunc(managers, kube.Manager.IsGkeupApply)
	return func(manager kube.Manager) bool {
		isPreviousTool := manager.Class == kube.DeploymentTool && !manager.IsCreation() && !isAdopted
		return manager.Class == kube.Gkeup && manager.Subresource == "" || isRolloutUndo(manager) || isPreviousTool
	}
}

// newApplyEntry returns the entry of managedFields for an apply of fields by gkeup.
func newApplyEntry(apiVersion string, fields *fieldpath.Set) map[string]any {
	encoded, _ := fields.ToJSON() // fields was parsed from JSON
	return map[string]any{
		"manager": kube.FieldManager, "operation": "Apply", "apiVersion": apiVersion, "fieldsType": "FieldsV1", "fieldsV1": json.RawMessage(encoded),
	}
}

// collectFields returns the union of the fields of the matching entries of object.
func collectFields(object *unstructured.Unstructured, matches func(kube.Manager) bool) *fieldpath.Set {
	return kube.ListManagers(object).Filter(matches).CollectFields()
}

func getOwnFields(object *unstructured.Unstructured) *fieldpath.Set {
	return collectFields(object, kube.Manager.IsGkeupApply)
}

// OwnsReplicas reports whether gkeup's last apply of live set spec.replicas.
func OwnsReplicas(live *unstructured.Unstructured) bool {
	return slices.ContainsFunc(kube.ListManagers(live), func(manager kube.Manager) bool {
		return manager.IsGkeupApply() && manager.OwnsField("spec", "replicas")
	})
}
