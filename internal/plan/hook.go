package plan

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/policy"
)

// Hook holds the Helm hook annotations of an object. It has no Events for an ordinary object.
type Hook struct {
	Events []string
	Weight int
	// DeleteOnSuccess and DeleteOnFailure are the delete policies hook-succeeded and hook-failed.
	DeleteOnSuccess, DeleteOnFailure bool
}

// ParseHook ignores the annotations of a namespace or a CRD, which must exist for as long as its content does,
// and the delete policies of a protected object.
func ParseHook(object *unstructured.Unstructured) Hook {
	events := kube.GetHookEvents(object)
	if len(events) == 0 || GetStage(object) == StageFoundation {
		return Hook{}
	}
	weight, _ := strconv.Atoi(kube.GetAnnotation(object, "helm.sh/hook-weight")) // as in Helm, 0 if it is not an integer
	if IsProtected(object) {
		return Hook{Events: events, Weight: weight}
	}
	policies := strings.ToLower(kube.GetAnnotation(object, "helm.sh/hook-delete-policy"))
	return Hook{events, weight, strings.Contains(policies, "hook-succeeded"), strings.Contains(policies, "hook-failed")}
}

// ListEvents returns the hook's events of operation, pre before post.
func (h Hook) ListEvents(operation Operation) []string {
	events := []string{"pre-" + string(operation), "post-" + string(operation)}
	return slices.DeleteFunc(events, func(event string) bool { return !slices.Contains(h.Events, event) })
}

// HasEvent reports whether the hook runs before or after operation.
func (h Hook) HasEvent(operation Operation) bool { return len(h.ListEvents(operation)) > 0 }

// NewTarget returns object as the deletion policy sees it.
func NewTarget(object *unstructured.Unstructured) policy.Target {
	id := kube.GetID(object)
	return policy.Target{Ref: id.GetRef(), Group: id.Group, IsCustom: kube.IsCustom(id.GroupKind), HasKeepAnnotation: kube.HasKeepAnnotation(object)}
}

// IsProtected reports whether the content of object shows that its deletion needs consent.
func IsProtected(object *unstructured.Unstructured) bool {
	return policy.Deletions{}.CheckDeletion(NewTarget(object)) != nil || kube.DeletesClaimsOnDeletion(object)
}
