package diff

import (
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/ssa"
)

const rbacGroup = "rbac.authorization.k8s.io"

// admissionKinds are the kinds that admission reads, apart from RBAC.
var admissionKinds = []string{
	"CustomResourceDefinition", "Namespace", "ServiceAccount", "PriorityClass", "RuntimeClass", "StorageClass", "ResourceQuota", "LimitRange",
}

// ReportRejections turns each Rejection into a failure, unless an earlier write of the run may resolve it. It requires Entry.Order.
func ReportRejections(objects []*plan.Object, options Options) {
	admissionInputs := plan.Filter(objects, func(object *plan.Object) bool {
		return object.IsWritten() && (object.ID.Group == rbacGroup || slices.Contains(admissionKinds, object.ID.Kind))
	})
	for _, object := range objects {
		if object.Rejection == nil || object.IsSkipped || object.IsRejected() {
			continue
		}
		if reason := explainUncheckable(object, objects, admissionInputs, options); reason != "" {
			object.MarkUnchecked(reason)
			continue
		}
		object.Notes = append(object.Notes, "rejected")
		if object.DiscoveryErr != nil {
			object.Rejectf("", "%v", object.DiscoveryErr)
		} else {
			object.Failures = append(object.Failures, ssa.DescribeRejection(object.Desired, object.Rejection))
		}
	}
}

// explainUncheckable describes what may resolve the Rejection of object before its write, or returns "".
func explainUncheckable(object *plan.Object, objects, admissionInputs []*plan.Object, options Options) string {
	err := object.Rejection
	webhookIndex := slices.IndexFunc(objects, func(other *plan.Object) bool { return IsCausedByWebhook(err, other) })
	hasDependencies := len(object.DependsOn)+len(object.DependsOnCharts) > 0
	switch {
	case webhookIndex >= 0 && (kube.IsWebhookUnavailable(err) || objects[webhookIndex].Action != ""):
		return "the webhook " + objects[webhookIndex].ID.String() + " is not ready for it"
	case kube.HasErrorSubstring(err, "does not support dry run"):
		return "a webhook does not support dry runs"
	case kube.HasErrorSubstring(err, `serviceaccount "default" not found`):
		return "its namespace has no ServiceAccount yet"
	case object.ReadResource.Plural == "" && kube.IsCustom(object.ID.GroupKind) && (hasDependencies || slices.Contains(options.AddonKinds, object.ID.GroupKind)):
		return "the cluster does not serve its kind yet"
	}
	for _, input := range admissionInputs {
		isEarlier := input.Entry.Order <= object.Entry.Order || input.IsFoundation()
		if input != object && isEarlier && canResolveRejection(input, object) {
			return input.ID.String() + " is written first"
		}
	}
	return ""
}

func canResolveRejection(input, rejected *plan.Object) bool {
	err := rejected.Rejection
	switch {
	case input.ID.GroupKind == kube.CRD:
		return kube.GetDefinedKind(input.Desired.Unstructured) == rejected.ID.GroupKind && rejected.Resource.Plural != ""
	case !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err):
		return false
	case input.ID.GroupKind == kube.Namespace: // its labels select the admission policies
		return input.ID.Name == rejected.ID.Namespace && input.Action == report.Update
	case input.ID.Kind == "LimitRange":
		return input.ID.Namespace == rejected.ID.Namespace && kube.HasErrorSubstring(err, "usage per", "must specify")
	}
	// The message starts with the rejected object's name, which input often has too.
	message := strings.ToLower(err.Error())
	if _, cause, found := strings.Cut(message, " is forbidden: "); found {
		message = cause
	}
	namePattern := regexp.MustCompile(`[\s"/]` + regexp.QuoteMeta(strings.ToLower(input.ID.Name)) + `([\s",]|$)`)
	return strings.Contains(message, strings.TrimPrefix(strings.ToLower(input.ID.Kind), "resource")) && namePattern.MatchString(message)
}

// IsCausedByWebhook reports whether object is a webhook configuration or a CRD whose webhook caused err.
func IsCausedByWebhook(err error, object *plan.Object) bool {
	if object.ID.GroupKind != kube.CRD && object.ID.Group != kube.AdmissionGroup {
		return false
	}
	if !kube.IsWebhookUnavailable(err) && !kube.IsAdmissionDenied(err) {
		return false
	}
	if object.ID.GroupKind == kube.CRD {
		return kube.HasErrorSubstring(err, "conversion webhook for "+kube.GetDefinedKind(object.Desired.Unstructured).Group+"/")
	}
	return slices.ContainsFunc(kube.GetMaps(object.Desired.Object, "webhooks"), func(webhook map[string]any) bool {
		return kube.HasErrorSubstring(err, `webhook "`+kube.GetField[string](webhook, "name")+`"`)
	})
}
