package kube

import (
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// AdmissionGroup is the API group of webhook configurations and admission policies.
const AdmissionGroup = "admissionregistration.k8s.io"

// JobTTLField is the field of a Job's spec that has the Job deleted after it has finished.
const JobTTLField = "ttlSecondsAfterFinished"

// ServiceAccount is the kind of a pod's identity.
var ServiceAccount = schema.GroupKind{Kind: "ServiceAccount"}

// crdDirectoryPattern matches the path of a file in crds/ of a chart or a subchart.
var crdDirectoryPattern = regexp.MustCompile(`^[^/]+(/charts/[^/]+)*/crds/`)

// IsInCRDDirectory reports whether o comes from a chart's crds/.
func (o Object) IsInCRDDirectory() bool { return crdDirectoryPattern.MatchString(o.Template) }

// NewNamespaceID returns the identity of the namespace name.
func NewNamespaceID(name string) ID { return ID{GroupKind: Namespace, Name: name} }

// GetDefinedKind returns the kind that crd defines.
func GetDefinedKind(crd *unstructured.Unstructured) schema.GroupKind {
	return schema.GroupKind{Group: GetField[string](crd.Object, "spec.group"), Kind: GetField[string](crd.Object, "spec.names.kind")}
}

// IsRunToCompletion reports whether id is that of a Job or a Pod.
func IsRunToCompletion(id ID) bool { return id.GroupKind == Job || id.GroupKind == Pod }

// HasSucceeded reports whether live is a Job or a Pod that has completed successfully. live may be nil.
func HasSucceeded(live *Live) bool {
	if live == nil {
		return false
	}
	_, succeeded := GetCompletion(live.Unstructured)
	return succeeded
}

// IsRunning reports whether object is a Job or a Pod that has neither succeeded nor failed.
func IsRunning(object *unstructured.Unstructured) bool {
	finished, _ := GetCompletion(object)
	return IsRunToCompletion(GetID(object)) && !finished
}

// ListClaimTemplates returns the claim templates of set, or nil if it is not a StatefulSet.
func ListClaimTemplates(set *unstructured.Unstructured) []map[string]any {
	if GetGroupKind(set) != StatefulSet {
		return nil
	}
	return GetMaps(set.Object, "spec.volumeClaimTemplates")
}

// DeletesClaimsOnDeletion reports whether set is a StatefulSet whose deletion deletes its claims.
func DeletesClaimsOnDeletion(set *unstructured.Unstructured) bool {
	return len(ListClaimTemplates(set)) > 0 && GetField[string](set.Object, "spec.persistentVolumeClaimRetentionPolicy.whenDeleted") == "Delete"
}

// DeletesClaimsOnScaleDown reports whether set is a StatefulSet that deletes the claims of the replicas that it removes.
func DeletesClaimsOnScaleDown(set *unstructured.Unstructured) bool {
	return len(ListClaimTemplates(set)) > 0 && GetField[string](set.Object, "spec.persistentVolumeClaimRetentionPolicy.whenScaled") == "Delete"
}

// ParseOrdinal returns the number that follows prefix in name.
func ParseOrdinal(name, prefix string) (ordinal int64, matches bool) {
	suffix, hasPrefix := strings.CutPrefix(name, prefix)
	ordinal, err := strconv.ParseInt(suffix, 10, 64)
	return ordinal, hasPrefix && err == nil && strconv.FormatInt(ordinal, 10) == suffix
}

// FindClaimTemplate returns the template of set from which the claim TEMPLATE-SET-ORDINAL with this name is created, or nil.
func FindClaimTemplate(set *unstructured.Unstructured, name string) (template map[string]any, ordinal int64) {
	for _, template := range ListClaimTemplates(set) {
		if ordinal, matches := ParseOrdinal(name, GetField[string](template, "metadata.name")+"-"+set.GetName()+"-"); matches {
			return template, ordinal
		}
	}
	return nil, 0
}

// ListRequiredObjects returns what a workload or a pod cannot start without. A finished pod still holds its claims.
func ListRequiredObjects(workload *unstructured.Unstructured) (ids []ID) {
	addID := func(kind schema.GroupKind, name string) {
		ids = append(ids, ID{GroupKind: kind, Namespace: workload.GetNamespace(), Name: name})
	}
	finished, _ := GetCompletion(workload)
	if !finished || GetGroupKind(workload) == Pod {
		for _, name := range ListClaimNames(workload) {
			addID(Claim, name)
		}
	}
	spec := GetPodSpec(workload)
	if finished || spec == nil {
		return ids
	}
	for _, reference := range ListPodReferences(spec) {
		if !reference.IsOptional {
			addID(reference.GroupKind, reference.Name)
		}
	}
	for _, secret := range GetMaps(spec, "imagePullSecrets") {
		addID(Secret, GetField[string](secret, "name"))
	}
	if name := GetField[string](spec, "serviceAccountName"); name != "default" { // a controller recreates that one
		addID(ServiceAccount, name)
	}
	return ids
}
