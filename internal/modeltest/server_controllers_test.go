package modeltest

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// runController stores object with its final status, as an event after that of the write. It modifies object.
func (s *memoryServer) runController(key objectKey, object apiObject) error {
	switch object := object.(type) {
	case *appsv1.Deployment:
		object.Status = newDeploymentStatus(object)
	case *appsv1.StatefulSet:
		count := *object.Spec.Replicas
		object.Status = appsv1.StatefulSetStatus{
			ObservedGeneration: object.Generation, Replicas: count, ReadyReplicas: count, CurrentReplicas: count, UpdatedReplicas: count, AvailableReplicas: count,
		}
		if err := s.createClaim(object); err != nil {
			return err
		}
	case *batchv1.Job:
		object.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: corev1.ConditionTrue}}
		if isCrashing(object.Spec.Template) {
			object.Status.Conditions[0].Type = batchv1.JobFailed
		}
	case *corev1.PersistentVolumeClaim:
		object.Status.Phase = corev1.ClaimBound
	default:
		return nil
	}
	_, err := s.storeObject(key, object)
	return err
}

func isCrashing(template corev1.PodTemplateSpec) bool {
	return strings.HasSuffix(template.Spec.Containers[0].Image, ":"+crashVersion)
}

func newDeploymentStatus(deployment *appsv1.Deployment) appsv1.DeploymentStatus {
	count := *deployment.Spec.Replicas
	status := appsv1.DeploymentStatus{ObservedGeneration: deployment.Generation, Replicas: count, UpdatedReplicas: count}
	if isCrashing(deployment.Spec.Template) {
		missedAt := metav1.Unix(time.Now().Unix()+deployment.Generation, 0) // each rollout has its own deadline
		status.Conditions = []appsv1.DeploymentCondition{{
			Type: appsv1.DeploymentProgressing, Status: corev1.ConditionFalse, Reason: "ProgressDeadlineExceeded",
			LastTransitionTime: missedAt, LastUpdateTime: missedAt,
		}}
	} else {
		status.ReadyReplicas, status.AvailableReplicas = count, count
	}
	return status
}

// createClaim creates the claim of the first replica of statefulSet, unless it exists.
func (s *memoryServer) createClaim(statefulSet *appsv1.StatefulSet) error {
	claim := statefulSet.Spec.VolumeClaimTemplates[0].DeepCopy()
	key := objectKey{"persistentvolumeclaims", statefulSet.Namespace, claim.Name + "-" + statefulSet.Name + "-0"}
	if s.objects[key] != nil {
		return nil
	}
	claim.APIVersion, claim.Kind = "v1", claimKind
	claim.ObjectMeta = metav1.ObjectMeta{Name: key.name, Labels: statefulSet.Spec.Selector.MatchLabels}
	body, err := json.Marshal(claim)
	if err == nil {
		_, err = s.handleWrite(httptest.NewRequest(http.MethodPost, "/?fieldManager=kube-controller-manager", bytes.NewReader(body)), key)
	}
	return err
}
