package canary

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
)

// findPermanentObstacle returns why no change of stable can have a canary, or "". It applies to a
// new or an unchanged Deployment too, so that the run which adds the annotation reports it.
func (p planner) findPermanentObstacle(stable *plan.Object, s settings) string {
	desired := stable.Desired.Unstructured
	podSpec := kube.GetPodSpec(desired)
	switch {
	case p.isStateless:
		return "the input release is not set, so nothing would record the canary of a killed run"
	case kube.GetField[string](desired.Object, "spec.strategy.type") == "Recreate":
		return "its strategy is Recreate, so two versions must not run at the same time"
	case getPodLabels(desired).Has(trackLabel):
		return "its pods have the label " + trackLabel + ", which identifies the pods of a canary"
	}
	for _, container := range kube.ListContainers(podSpec) {
		for _, port := range kube.GetMaps(container, "ports") {
			if kube.GetField[int64](port, "hostPort") != 0 || podSpec["hostNetwork"] == true {
				return fmt.Sprintf("its container %q binds a port of the node", container["name"])
			}
		}
	}
	for _, name := range kube.ListClaimNames(desired) {
		modes := p.findAccessModes(kube.ID{GroupKind: kube.Claim, Namespace: stable.ID.Namespace, Name: name})
		if len(modes) > 0 && !slices.Contains(modes, corev1.ReadWriteMany) && !slices.Contains(modes, corev1.ReadOnlyMany) {
			return fmt.Sprintf("it mounts the claim %s, which is %s", name, modes[0])
		}
	}
	for _, ref := range s.checks {
		if p.findCheck(ref) == nil {
			return fmt.Sprintf("%s names %s, which is not in the manifests", checkAnnotation, ref)
		}
	}
	return ""
}

// findAccessModes returns nil for a claim that is neither declared nor listed. A pod that cannot mount it aborts the canary.
func (p planner) findAccessModes(id kube.ID) []corev1.PersistentVolumeAccessMode {
	var claims []*unstructured.Unstructured
	if declared := p.byID[id]; declared != nil {
		claims = append(claims, getFinalContent(declared))
	} else {
		claims = p.live.List(kube.Query{Resource: kube.Claims, Namespace: id.Namespace}).Objects
	}
	for _, claim := range claims {
		if claim.GetName() == id.Name {
			return kube.ConvertTo[corev1.PersistentVolumeClaim](claim.Object).Spec.AccessModes
		}
	}
	return nil
}

// findIncompatibleChange returns why the live Services would not send requests to the canary as they will to the new pods, or "".
func (p planner) findIncompatibleChange(stable *plan.Object) string {
	if stable.Action == report.Replace {
		return "its selector changes"
	}
	for _, service := range p.objects {
		if service.Live == nil || !service.IsWritten() || !selectsPods(service.LiveContent(), stable.LiveContent()) {
			continue
		}
		before, after := getServiceSpec(service.LiveContent()), getServiceSpec(getFinalContent(service))
		if !maps.Equal(before.Selector, after.Selector) {
			return fmt.Sprintf("the selector of %s changes in the same run", service.ID)
		}
		for _, port := range before.Ports {
			if !slices.ContainsFunc(after.Ports, func(other corev1.ServicePort) bool { return getTargetPort(other) == getTargetPort(port) }) {
				return fmt.Sprintf("the target of port %d of %s changes in the same run", port.Port, service.ID)
			}
		}
	}
	return ""
}

// selectsPods reports whether service is a Service that selects the pods of deployment.
func selectsPods(service, deployment *unstructured.Unstructured) bool {
	if kube.GetGroupKind(service) != kube.Service || service.GetNamespace() != deployment.GetNamespace() {
		return false
	}
	selector := getServiceSpec(service).Selector
	return len(selector) > 0 && labels.SelectorFromSet(selector).Matches(getPodLabels(deployment))
}

func getServiceSpec(service *unstructured.Unstructured) *corev1.ServiceSpec {
	return kube.ConvertTo[corev1.ServiceSpec](kube.GetMap(service.Object, "spec"))
}

func getTargetPort(port corev1.ServicePort) intstr.IntOrString {
	return cmp.Or(port.TargetPort, intstr.FromInt32(port.Port))
}

func getPodLabels(deployment *unstructured.Unstructured) labels.Set {
	podLabels, _, _ := unstructured.NestedStringMap(deployment.Object, "spec", "template", "metadata", "labels")
	return podLabels
}
