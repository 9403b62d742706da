package outputs

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// addressAnnotations name the reserved address of a Service or Ingress.
var addressAnnotations = []string{
	"networking.gke.io/load-balancer-ip-addresses", "kubernetes.io/ingress.global-static-ip-name", "kubernetes.io/ingress.regional-static-ip-name",
}

// loadBalancer is one item of the load_balancers output.
type loadBalancer struct {
	report.Ref
	IP       string `json:"ip"`
	Hostname string `json:"hostname"`
}

func newLoadBalancer(object *unstructured.Unstructured) loadBalancer {
	ips, hostnames := listAddresses(object)
	return loadBalancer{Ref: kube.GetID(object).GetRef(), IP: cmp.Or(ips...), Hostname: cmp.Or(hostnames...)}
}

// listAddresses returns the addresses in the status of a Service, Ingress or Gateway, IPv4 before IPv6.
func listAddresses(object *unstructured.Unstructured) (ips, hostnames []string) {
	for _, ingress := range kube.GetMaps(object.Object, "status.loadBalancer.ingress") {
		ips, hostnames = append(ips, kube.GetField[string](ingress, "ip")), append(hostnames, kube.GetField[string](ingress, "hostname"))
	}
	for _, address := range kube.GetMaps(object.Object, "status.addresses") {
		if value := kube.GetField[string](address, "value"); address["type"] == "Hostname" {
			hostnames = append(hostnames, value)
		} else {
			ips = append(ips, value)
		}
	}
	isEmpty := func(address string) bool { return address == "" }
	slices.SortStableFunc(ips, func(a, b string) int { return min(strings.Count(a, ":"), 1) - min(strings.Count(b, ":"), 1) })
	return slices.DeleteFunc(ips, isEmpty), slices.DeleteFunc(hostnames, isEmpty)
}

// DescribePendingAddress names the address that a load balancer has not been assigned yet, or returns "".
func DescribePendingAddress(object *unstructured.Unstructured) string {
	ips, hostnames := listAddresses(object)
	switch requestedIP := kube.GetField[string](object.Object, "spec.loadBalancerIP"); {
	case len(ips)+len(hostnames) == 0:
		return "an address"
	case requestedIP != "" && len(ips) > 0 && !slices.Contains(ips, requestedIP):
		return "the address " + requestedIP
	}
	return ""
}

// isInternal reports whether an annotation or class of object requests a load balancer inside the VPC.
func isInternal(object *unstructured.Unstructured) bool {
	return kube.HasAnySubstring(strings.ToLower(strings.Join([]string{
		kube.GetAnnotation(object, "networking.gke.io/load-balancer-type"), kube.GetAnnotation(object, "cloud.google.com/load-balancer-type"),
		kube.GetAnnotation(object, "kubernetes.io/ingress.class"),
		kube.GetField[string](object.Object, "spec.loadBalancerClass"), kube.GetField[string](object.Object, "spec.gatewayClassName"),
	}, " ")), "internal", "gke-l7-rilb")
}

// computeAddressValues returns the lb_* outputs. lb_ip is the address of selected or, if that
// is nil, of the only (external) load balancer. If there are several, it returns them as candidates.
func computeAddressValues(objects []*kube.Live, selected *unstructured.Unstructured) (values map[string]string, candidates []string) {
	all, external := []loadBalancer{}, []loadBalancer{}
	ipsByOutput := map[string][]string{}
	for _, live := range objects {
		if !kube.IsLoadBalancer(live.Unstructured) {
			continue
		}
		balancer := newLoadBalancer(live.Unstructured)
		if all = append(all, balancer); !isInternal(live.Unstructured) {
			external = append(external, balancer)
		}
		name := "lb_ip_" + strings.NewReplacer("-", "_", ".", "_").Replace(balancer.Name)
		ipsByOutput[name] = append(ipsByOutput[name], balancer.IP)
	}
	var primary loadBalancer
	switch {
	case selected != nil:
		primary = newLoadBalancer(selected)
	case len(all) == 1:
		primary = all[0]
	case len(external) == 1:
		primary = external[0]
	default:
		for _, balancer := range all {
			candidates = append(candidates, balancer.String())
		}
	}
	encoded, _ := json.Marshal(all) // a struct of strings always encodes
	values = map[string]string{"lb_ip": primary.IP, "lb_hostname": primary.Hostname, "load_balancers": string(encoded)}
	for name, ips := range ipsByOutput {
		if len(ips) == 1 {
			values[name] = ips[0]
		}
	}
	return values, candidates
}

// HasStaleAddress reports whether an annotation of the load balancer current requests
// another address than previous did, and its status still has the addresses of previous.
func HasStaleAddress(previous, current *unstructured.Unstructured) bool {
	// GKE keeps the address when such an annotation is removed.
	namesAnotherAddress := slices.ContainsFunc(addressAnnotations, func(key string) bool {
		name := kube.GetAnnotation(current, key)
		return name != "" && name != kube.GetAnnotation(previous, key)
	})
	previousIPs, _ := listAddresses(previous)
	currentIPs, _ := listAddresses(current)
	return (namesAnotherAddress || isInternal(previous) != isInternal(current)) && len(currentIPs) > 0 && slices.Equal(previousIPs, currentIPs)
}
