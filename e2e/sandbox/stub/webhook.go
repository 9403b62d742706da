package stub

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gkeup/gkeup/e2e/sandbox/web"
)

type jsonObject = map[string]any

// AutopilotWebhook is the webhook configuration of an Autopilot cluster; %s is the base URL of ServeAdmission.
const AutopilotWebhook = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: warden-mutating.config.common-webhooks.networking.gke.io}
webhooks:
  - name: warden-mutating.common-webhooks.networking.gke.io
    clientConfig: {url: "%s/raise-requests"}
    admissionReviewVersions: [v1]
    sideEffects: None
    rules:
      - {apiGroups: [apps, batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets, daemonsets, jobs]}
`

// ServeAdmission is an admission webhook. A path ending in /deny denies, one in /raise-requests raises the
// resource requests of a pod template as Autopilot does, and any other allows.
func ServeAdmission(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if json.NewDecoder(r.Body).Decode(&review) != nil || review.Request == nil {
		http.Error(w, "not an AdmissionReview", http.StatusBadRequest)
		return
	}
	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	switch path.Base(r.URL.Path) {
	case "deny":
		response.Allowed, response.Result = false, &metav1.Status{Message: "the sandbox's policy forbids this object"}
	case "raise-requests":
		if err := raiseRequests(review.Request, response); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
	}
	web.WriteJSON(w, http.StatusOK, admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response})
}

// raiseRequests also writes Autopilot's annotations. The first describes the last adjustment, so an update rewrites it.
func raiseRequests(request *admissionv1.AdmissionRequest, response *admissionv1.AdmissionResponse) (err error) {
	var workload struct {
		Metadata metav1.ObjectMeta
		Spec     struct{ Template corev1.PodTemplateSpec }
	}
	if err := json.Unmarshal(request.Object.Raw, &workload); err != nil {
		return err
	}
	var patch, input, output []jsonObject
	for i, container := range workload.Spec.Template.Spec.Containers {
		input = append(input, jsonObject{"name": container.Name, "requests": container.Resources.Requests.DeepCopy()})
		if applyMinimumResources(&container.Resources) {
			patch = append(patch, jsonObject{"op": "add", "path": fmt.Sprintf("/spec/template/spec/containers/%d/resources", i), "value": container.Resources})
		}
		output = append(output, jsonObject{"name": container.Name, "requests": container.Resources.Requests})
	}
	if patch == nil {
		return nil
	}
	adjustment, err := json.Marshal(jsonObject{"input": jsonObject{"containers": input}, "output": jsonObject{"containers": output}, "modified": true})
	if err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&workload.Metadata, "autopilot.gke.io/resource-adjustment", string(adjustment))
	metav1.SetMetaDataAnnotation(&workload.Metadata, "autopilot.gke.io/warden-version", "34.1.0")
	patch = append(patch, jsonObject{"op": "add", "path": "/metadata/annotations", "value": workload.Metadata.Annotations})
	response.Warnings = []string{fmt.Sprintf("autopilot-default-resources-mutator:Autopilot updated %s %s/%s: adjusted resources to meet requirements",
		request.Kind.Kind, request.Namespace, request.Name)}
	response.PatchType = new(admissionv1.PatchTypeJSONPatch)
	response.Patch, err = json.Marshal(patch)
	return err
}

func applyMinimumResources(resources *corev1.ResourceRequirements) (isModified bool) {
	if resources.Requests == nil {
		resources.Requests = corev1.ResourceList{}
	}
	for name, text := range map[corev1.ResourceName]string{"cpu": "500m", "memory": "2Gi", "ephemeral-storage": "1Gi"} {
		minimum := resource.MustParse(text)
		if minimum.Cmp(resources.Requests[name]) > 0 {
			resources.Requests[name], isModified = minimum, true
		}
		if limit, hasLimit := resources.Limits[name]; hasLimit && minimum.Cmp(limit) > 0 {
			resources.Limits[name] = minimum
		}
	}
	return isModified
}
