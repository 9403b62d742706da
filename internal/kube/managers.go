package kube

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v7/fieldpath"
)

// ManagerClass is the type of client behind a field manager.
type ManagerClass int

// The values of ManagerClass. An unknown field manager is a Controller.
const (
	Controller ManagerClass = iota
	Gkeup
	Person
	DeploymentTool
)

var (
	// creationManagers list the server's defaults together with the first content of an object.
	creationManagers = []string{"kubectl-create", "before-first-apply"}
	// kubectlApplyManagers are a DeploymentTool until gkeup has applied the object, and a Person afterwards.
	kubectlApplyManagers   = []string{"kubectl", "kubectl-client-side-apply"}
	deploymentToolManagers = []string{
		"helm", "Terraform", "HashiCorp", "kapp", "configsync.gke.io", "kube-addon-manager",
		"kustomize-controller", "helm-controller", "argocd-controller", "argocd-application-controller",
	}
	// interactiveManagerPrefixes start the names of the clients with which a person edits an object. Mozilla is any browser.
	interactiveManagerPrefixes = []string{"kubectl", "k9s", "GoogleCloudConsole", "Mozilla"}
)

// Manager is one entry of metadata.managedFields.
type Manager struct {
	Name  string
	Class ManagerClass
	// IsApply is true for a server-side apply, and false for any other write.
	IsApply bool
	// Subresource is empty for a write to the object itself.
	Subresource string
	// APIVersion is the version in which the entry names its fields.
	APIVersion string
	// Entry is the entry as the server returned it.
	Entry map[string]any

	fields map[string]any
}

// Managers is a list of entries of one object.
type Managers []Manager

// ListManagers returns the entries of metadata.managedFields, including those of the status.
func ListManagers(object *unstructured.Unstructured) Managers {
	entries := GetMaps(object.Object, "metadata.managedFields")
	managers := make(Managers, len(entries))
	for index, entry := range entries {
		managers[index] = Manager{
			Name: GetField[string](entry, "manager"), IsApply: entry["operation"] == "Apply",
			Subresource: GetField[string](entry, "subresource"), APIVersion: GetField[string](entry, "apiVersion"), Entry: entry,
			fields: GetMap(entry, "fieldsV1"),
		}
		if object.GetKind() == Secret.Kind {
			managers[index].fields = foldStringData(managers[index].fields)
		}
	}
	isAdopted := slices.ContainsFunc(managers, Manager.IsGkeupApply)
	for index, manager := range managers {
		managers[index].Class = classifyManager(manager, isAdopted)
	}
	return managers
}

// foldStringData moves the keys of stringData in the fields of a Secret to data. An apply owns them under the name that it sent.
func foldStringData(fields map[string]any) map[string]any {
	keys := maps.Clone(GetMap(fields, "f:stringData"))
	if keys == nil {
		return fields
	}
	maps.Copy(keys, GetMap(fields, "f:data"))
	return WithValue(WithValue(fields, nil, "f:stringData"), keys, "f:data")
}

func classifyManager(manager Manager, isAdopted bool) ManagerClass {
	isKubectlDeployment := slices.Contains(kubectlApplyManagers, manager.Name) && !isAdopted
	isDeployment := isKubectlDeployment || manager.IsCreation() || slices.Contains(deploymentToolManagers, manager.Name)
	hasInteractivePrefix := slices.ContainsFunc(interactiveManagerPrefixes, func(prefix string) bool { return strings.HasPrefix(manager.Name, prefix) })
	switch {
	case manager.Name == FieldManager:
		return Gkeup
	case isDeployment && manager.Subresource == "":
		return DeploymentTool
	case hasInteractivePrefix, manager.Name == "dashboard":
		return Person
	}
	return Controller
}

// IsGkeupApply reports whether m is the entry of gkeup's last apply.
func (m Manager) IsGkeupApply() bool {
	return m.Name == FieldManager && m.IsApply && m.Subresource == ""
}

// IsCreation reports whether m has the first content of the object, and does not distinguish it from the server's defaults.
func (m Manager) IsCreation() bool { return slices.Contains(creationManagers, m.Name) }

// IsSpecWriter reports whether m is not a write to the status subresource.
func (m Manager) IsSpecWriter() bool { return m.Subresource != "status" }

// Time returns when m last changed the object, by the server's clock, or the zero time.
func (m Manager) Time() time.Time { return GetTime(m.Entry, "time") }

// OwnsField reports whether m owns the field at path, which has only map keys, or a field below it.
func (m Manager) OwnsField(path ...string) bool {
	fields := m.fields
	for _, name := range path {
		fields, _ = fields["f:"+name].(map[string]any)
	}
	return fields != nil
}

// ParseFields returns the fields that m owns. The server has validated fieldsV1, so no error is reported.
func (m Manager) ParseFields() *fieldpath.Set {
	fields := fieldpath.NewSet()
	encoded, _ := json.Marshal(m.fields)
	_ = fields.FromJSON(bytes.NewReader(encoded))
	return fields
}

// Filter returns the entries for which matches returns true.
func (m Managers) Filter(matches func(Manager) bool) Managers {
	return slices.DeleteFunc(slices.Clone(m), func(manager Manager) bool { return !matches(manager) })
}

// CollectFields returns the union of the fields of the entries.
func (m Managers) CollectFields() *fieldpath.Set {
	fields := fieldpath.NewSet()
	for _, manager := range m {
		fields = fields.Union(manager.ParseFields())
	}
	return fields
}

// IsWrittenByGkeup reports whether gkeup has applied object, or created it with the release label. That is false
// for an object that a controller copied the label to, also if gkeup has patched it, as it does to expand a claim.
func IsWrittenByGkeup(object *unstructured.Unstructured) bool {
	return slices.ContainsFunc(ListManagers(object), func(manager Manager) bool {
		return manager.IsGkeupApply() || manager.Class == Gkeup && manager.OwnsField("metadata", "labels", ReleaseLabel)
	})
}

// HasFieldOwner reports whether the field manager managerName owns the field of object at path, or a field below it.
func HasFieldOwner(object *unstructured.Unstructured, managerName string, path ...string) bool {
	return slices.ContainsFunc(ListManagers(object), func(manager Manager) bool { return manager.Name == managerName && manager.OwnsField(path...) })
}
