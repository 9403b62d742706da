package kube

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

const gkeupApplyEntry = "{manager: gkeup, operation: Apply}"

func parseManagedObject(t *testing.T, entries string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{kind: Pod, metadata: {managedFields: ["+entries+"]}}"), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestListManagers_ClassifiesFirstEntry(t *testing.T) {
	for entries, expected := range map[string]ManagerClass{
		"{manager: gkeup, operation: Update}":                      Gkeup,
		"{manager: kubectl-edit}":                                  Person,
		"{manager: GoogleCloudConsole}":                            Person,
		"{manager: kubectl, subresource: scale}":                   Person,
		"{manager: kubectl-client-side-apply}":                     DeploymentTool,
		"{manager: kubectl-client-side-apply}, " + gkeupApplyEntry: Person,
		"{manager: kubectl-create}, " + gkeupApplyEntry:            DeploymentTool,
		"{manager: helm}, " + gkeupApplyEntry:                      DeploymentTool,
		"{manager: configsync.gke.io, operation: Apply}":           DeploymentTool,
		"{manager: helm-controller, subresource: status}":          Controller,
		"{manager: dashboard-operator}":                            Controller,
	} {
		if actual := ListManagers(parseManagedObject(t, entries))[0].Class; actual != expected {
			t.Errorf("%s: class = %d, expected %d", entries, actual, expected)
		}
	}
}

func TestIsWrittenByGkeup(t *testing.T) {
	const labelFields = "fieldsV1: {f:metadata: {f:labels: {f:gkeup/release: {}}}}"
	for entries, expected := range map[string]bool{
		gkeupApplyEntry: true,
		"{manager: gkeup, operation: Update, " + labelFields + "}":                                          true,
		"{manager: kube-controller-manager, " + labelFields + "}, {manager: gkeup, fieldsV1: {f:spec: {}}}": false,
	} {
		if actual := IsWrittenByGkeup(parseManagedObject(t, entries)); actual != expected {
			t.Errorf("%s: IsWrittenByGkeup = %t, expected %t", entries, actual, expected)
		}
	}
}
