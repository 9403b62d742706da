package plan

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
)

// Stage orders writes by kind. There is no readiness wait between two stages.
type Stage int

// The stages, in the order of their writes.
const (
	StageFoundation Stage = iota // namespaces and CRDs
	StageConfiguration
	StageWorkloads
	StageWebhooks
	StageCustomResources
	StageCount
)

// GetStage returns the stage in which object is written.
func GetStage(object *unstructured.Unstructured) Stage {
	switch kind := kube.GetGroupKind(object); {
	case kind == kube.Namespace || kind == kube.CRD:
		return StageFoundation
	case kind.Group == kube.AdmissionGroup || kind == kube.APIService:
		return StageWebhooks
	case kube.IsCustom(kind):
		return StageCustomResources
	case kube.GetPodSpec(object) != nil:
		return StageWorkloads
	case kind == kube.Secret && object.Object["type"] == "kubernetes.io/service-account-token":
		return StageWorkloads // a controller deletes it if its ServiceAccount does not exist yet
	}
	return StageConfiguration
}
