package readiness

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gkeup/gkeup/internal/diagnostics"
	"github.com/gkeup/gkeup/internal/kube"
)

var (
	managedCertificate = schema.GroupKind{Group: "networking.gke.io", Kind: "ManagedCertificate"}
	crds               = kube.Resource{GroupVersionKind: kube.CRD.WithVersion("v1"), Plural: "customresourcedefinitions"}
	readyColumnPattern = regexp.MustCompile(`^\.status\.conditions\[\?\(@\.type ?== ?['"]Ready['"]\)\]`)
)

func computeCustomStatus(object *unstructured.Unstructured) Status {
	switch {
	case diagnostics.IsRoute(object):
		return computeRouteStatus(object)
	case kube.GetGroupKind(object) == managedCertificate:
		return computeCertificateStatus(object)
	}
	status := computeConventionStatus(object)
	switch {
	case object.GetDeletionTimestamp() != nil:
		return newInProgressStatus("it is being deleted")
	case status.State == Unchecked && strings.HasSuffix(kube.GetGroupKind(object).Group, ".cnrm.cloud.google.com"):
		// Every Config Connector kind reports its health.
		return computeConditionStatus(object, "Ready", "True")
	}
	return status
}

func hasReadyCondition(object *unstructured.Unstructured) bool {
	return kube.GetCondition(object, "Ready").Status != ""
}

// computeRouteStatus requires every parent Gateway to accept the current generation of route.
func computeRouteStatus(route *unstructured.Unstructured) Status {
	if diagnostics.DiagnoseRoute(route).Reason != "" {
		return newInProgressStatus("the route is invalid")
	}
	formatParent := func(parentRef map[string]any) string {
		return fmt.Sprint(cmp.Or(kube.GetField[string](parentRef, "namespace"), route.GetNamespace()), "/", parentRef["name"], "/", parentRef["sectionName"])
	}
	isAccepted := map[string]bool{}
	for _, parent := range kube.GetMaps(route.Object, "status.parents") {
		if diagnostics.GetParentCondition(route, parent, "Accepted").IsTrue() {
			isAccepted[formatParent(kube.GetMap(parent, "parentRef"))] = true
		}
	}
	for _, parentRef := range kube.GetMaps(route.Object, "spec.parentRefs") {
		// A service mesh is not required to report on a route whose parent is a Service.
		if cmp.Or(kube.GetField[string](parentRef, "kind"), kube.Gateway.Kind) == kube.Gateway.Kind && !isAccepted[formatParent(parentRef)] {
			return newInProgressStatus("waiting for Gateway %s to accept it; check that the Gateway exists", parentRef["name"])
		}
	}
	if status := computeConventionStatus(route); status.State != Unchecked {
		return status
	}
	return readyStatus
}

// computeCertificateStatus does not wait for provisioning, which needs DNS records for an address that the run has yet to output.
func computeCertificateStatus(certificate *unstructured.Unstructured) Status {
	domains := kube.GetField[[]any](certificate.Object, "spec.domains")
	var domainStates []string
	for _, entry := range kube.GetMaps(certificate.Object, "status.domainStatus") {
		if !slices.Contains(domains, any(kube.GetField[string](entry, "domain"))) { // the status has no observedGeneration
			return Status{State: Unchecked, Message: "its status describes the previous domains"}
		}
		domainStates = append(domainStates, fmt.Sprintf("; %s is %s", entry["domain"], entry["status"]))
	}
	switch state := kube.GetField[string](certificate.Object, "status.certificateStatus"); state {
	case "Active":
		return readyStatus
	case "ProvisioningFailedPermanently":
		return Status{State: Failed, Reason: state, Message: "certificateStatus is " + state + strings.Join(domainStates, "") + "; correct the DNS records and delete the object"}
	default:
		return Status{State: Unchecked, Message: "certificateStatus is " + cmp.Or(state, "not set") + "; provisioning can take an hour"}
	}
}

// needsCRD reports whether only its CRD can tell if object, which has no Ready condition, will get one.
func needsCRD(object *unstructured.Unstructured) bool {
	return isOperatorResource(kube.GetGroupKind(object)) && !hasRuleOverride(object) && !hasReadyCondition(object)
}

// isOperatorResource reports whether kind is a custom resource, other than the configuration of a load balancer.
func isOperatorResource(kind schema.GroupKind) bool {
	return kube.IsCustom(kind) && !slices.Contains([]string{kube.Gateway.Group, managedCertificate.Group, "cloud.google.com"}, kind.Group)
}

func getCRDName(resource kube.Resource) string { return resource.Plural + "." + resource.Group }

// fetchCRD returns the CRD name, or nil if it does not exist or reading it is forbidden.
func fetchCRD(ctx context.Context, client *kube.Client, name string) (*unstructured.Unstructured, error) {
	crd, err := client.GetObject(ctx, crds, "", name)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("reading the CRD %s: %w", name, err)
	}
	return crd, nil
}

// findCRDVersion returns the entry of spec.versions that has the name version, or nil if crd is nil.
func findCRDVersion(crd *unstructured.Unstructured, version string) map[string]any {
	if crd == nil {
		return nil
	}
	for _, entry := range kube.GetMaps(crd.Object, "spec.versions") {
		if entry["name"] == version {
			return entry
		}
	}
	return nil
}

// declaresReadyCondition reports whether the version of a CRD has a printer column for the Ready condition, or lists it in its schema.
func declaresReadyCondition(version map[string]any) bool {
	const conditionTypes = "schema.openAPIV3Schema.properties.status.properties.conditions.items.properties.type.enum"
	return slices.Contains(kube.GetField[[]any](version, conditionTypes), "Ready") ||
		slices.ContainsFunc(kube.GetMaps(version, "additionalPrinterColumns"), func(column map[string]any) bool {
			return readyColumnPattern.MatchString(kube.GetField[string](column, "jsonPath"))
		})
}

// canHaveStatus reports whether the version of a CRD declares a status, or is nil because it cannot be read.
func canHaveStatus(version map[string]any) bool {
	return version == nil || kube.GetMap(version, "subresources.status") != nil || kube.GetMap(version, "schema.openAPIV3Schema.properties.status") != nil
}
