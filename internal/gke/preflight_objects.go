package gke

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/gke/spec"
	"github.com/gkeup/gkeup/internal/google/client"
	"github.com/gkeup/gkeup/internal/report"
)

// ChangedObject is a Kubernetes object that a plan creates or updates.
type ChangedObject struct {
	*unstructured.Unstructured
	Ref    report.Ref
	Source report.Source
}

// CheckObjectReferences returns an error for each static IP address that objects name and that does not exist,
// and logs a warning for each missing Workload Identity binding. It sends no request for other objects.
func (p Preflight) CheckObjectReferences(ctx context.Context, name Name, objects []ChangedObject) error {
	var checks []resourceCheck
	for _, object := range objects {
		if email := object.GetAnnotations()["iam.gke.io/gcp-service-account"]; object.Ref.Kind == "ServiceAccount" && getServiceAccountPath(email) != "" {
			checks = append(checks, func(ctx context.Context) []report.Failure {
				return p.checkWorkloadIdentityBinding(ctx, name.Project, object, email)
			})
		}
		for _, address := range listStaticAddresses(object.Unstructured) {
			checks = append(checks, func(ctx context.Context) []report.Failure { return p.checkStaticAddress(ctx, name, object, address) })
		}
	}
	return p.runChecks(ctx, checks)
}

// staticAddress names a Compute Engine address in the cluster's project.
type staticAddress struct {
	name     string
	isGlobal bool
}

// listStaticAddresses returns the addresses that GKE's controllers look up by name for an Ingress, a Gateway or a Service.
func listStaticAddresses(object *unstructured.Unstructured) (addresses []staticAddress) {
	addNames := func(commaSeparatedNames string, isGlobal bool) {
		for name := range strings.FieldsSeq(strings.ReplaceAll(commaSeparatedNames, ",", " ")) {
			addresses = append(addresses, staticAddress{name, isGlobal})
		}
	}
	annotations := object.GetAnnotations()
	getSpecString := func(field string) string {
		value, _, _ := unstructured.NestedString(object.Object, "spec", field)
		return value
	}
	switch object.GroupVersionKind().GroupKind().String() {
	case "Service":
		if getSpecString("type") == "LoadBalancer" {
			addNames(annotations["networking.gke.io/load-balancer-ip-addresses"], false)
		}
	case "Ingress.networking.k8s.io":
		if class := annotations["kubernetes.io/ingress.class"]; class == "gce-internal" {
			addNames(annotations["kubernetes.io/ingress.regional-static-ip-name"], false)
		} else if class == "gce" || class == "" && getSpecString("ingressClassName") == "" {
			addNames(annotations["kubernetes.io/ingress.global-static-ip-name"], true)
		}
	case "Gateway.gateway.networking.k8s.io":
		class := getSpecString("gatewayClassName")
		field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "addresses")
		entries, _ := field.([]any)
		for _, entry := range entries {
			entry, _ := entry.(map[string]any)
			// A multi-cluster class can use an address of another project or region.
			if name, _ := entry["value"].(string); entry["type"] == "NamedAddress" && strings.HasPrefix(class, "gke-l7-") && !strings.HasSuffix(class, "-mc") && !strings.Contains(name, "/") {
				addNames(name, strings.HasPrefix(class, "gke-l7-global-") || class == "gke-l7-gxlb")
			}
		}
	}
	return addresses
}

func (p Preflight) checkStaticAddress(ctx context.Context, name Name, object ChangedObject, address staticAddress) []report.Failure {
	scopePath, scopeFlag := "regions/"+spec.GetRegion(name.Location), "--region "+spec.GetRegion(name.Location)
	if address.isGlobal {
		scopePath, scopeFlag = "global", "--global"
	}
	addressPath := "projects/" + name.Project + "/" + scopePath + "/addresses/" + address.name
	if p.isDeclared(addressPath) {
		return nil
	}
	if _, err := client.Get[struct{}](ctx, p.Client, client.Compute, addressPath); !client.IsNotFound(err) {
		return nil
	}
	return []report.Failure{{
		Ref: object.Ref, Source: object.Source, Reason: report.Rejected, Message: "the static IP address " + addressPath + " does not exist",
		Hint: fmt.Sprintf("run: gcloud compute addresses create %s --project %s %s", address.name, name.Project, scopeFlag),
	}}
}
