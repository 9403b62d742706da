// Package readiness computes the status of one object, and waits until objects and nodes are ready.
package readiness

import (
	"cmp"
	"fmt"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/diagnostics"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/outputs"
)

// State is the readiness of an object.
type State int

// The values of State.
const (
	InProgress State = iota
	Ready
	// Unchecked objects report no usable status, and do not block a wait.
	Unchecked
	Failed
)

// Status is the result of ComputeStatus. Reason is set only if State is Failed.
type Status struct {
	State           State
	Reason, Message string
}

func newInProgressStatus(format string, args ...any) Status {
	return Status{State: InProgress, Message: fmt.Sprintf(format, args...)}
}

const progressDeadlineExceeded = "ProgressDeadlineExceeded"

var (
	readyStatus      = Status{State: Ready}
	noStatus         = Status{State: Unchecked, Message: "it has no status"}
	unobservedStatus = newInProgressStatus("waiting for its controller")
)

// ComputeStatus is a pure function of object, as the server returned it.
func ComputeStatus(object *unstructured.Unstructured) Status {
	if isWaitDisabled(object) {
		return readyStatus
	}
	if rule, err := parseRule(kube.GetAnnotation(object, ruleAnnotation)); err == nil {
		return rule.computeStatus(object)
	}
	switch kube.GetGroupKind(object) {
	case kube.Job:
		return computeJobStatus(object)
	case kube.Pod:
		return computePodStatus(object)
	case kube.Deployment:
		return computeDeploymentStatus(object)
	case kube.ReplicationController:
		return computeAvailabilityStatus(object)
	case kube.StatefulSet, kube.DaemonSet:
		return computeRollingUpdateStatus(object)
	case kube.Service, kube.Ingress:
		return computeAddressStatus(object)
	case kube.Gateway:
		if status := computeConditionStatus(object, "Programmed", "True"); status.State != Ready {
			return status
		}
		return computeAddressStatus(object)
	case kube.APIService:
		return computeConditionStatus(object, "Available", "True")
	}
	if kube.IsCustom(kube.GetGroupKind(object)) {
		return computeCustomStatus(object)
	}
	return computeGenericStatus(object)
}

// computeGenericStatus applies the kstatus conventions.
func computeGenericStatus(object *unstructured.Unstructured) Status {
	switch result, err := kstatus.Compute(object); {
	case err != nil:
		return Status{State: Unchecked, Message: "its status does not follow the API conventions"}
	case result.Status == kstatus.FailedStatus:
		return Status{State: Failed, Reason: "Stalled", Message: result.Message}
	case result.Status != kstatus.CurrentStatus:
		return newInProgressStatus("%s", cmp.Or(result.Message, "not ready yet"))
	}
	return readyStatus
}

func getDesiredReplicas(workload *unstructured.Unstructured) int32 {
	return int32(kube.GetField[int64](workload.Object, "spec.replicas"))
}

func computeDeploymentStatus(deployment *unstructured.Unstructured) (status Status) {
	// Only the status is converted: the pod template and managedFields are most of the object.
	switch desired, actual := getDesiredReplicas(deployment), kube.ConvertTo[appsv1.DeploymentStatus](kube.GetMap(deployment.Object, "status")); {
	case kube.GetField[bool](deployment.Object, "spec.paused"):
		return Status{State: Unchecked, Message: "it is paused"}
	case !diagnostics.IsGenerationObserved(deployment):
		return unobservedStatus
	case actual.UpdatedReplicas < desired:
		status = newInProgressStatus("%d of %d pods updated", actual.UpdatedReplicas, desired)
	case actual.Replicas > actual.UpdatedReplicas:
		status = newInProgressStatus("old pods still running: %d", actual.Replicas-actual.UpdatedReplicas)
	case actual.AvailableReplicas < desired:
		status = newInProgressStatus("%d of %d pods available", actual.AvailableReplicas, desired)
	default:
		return readyStatus
	}
	if kube.GetCondition(deployment, "Progressing").Reason == progressDeadlineExceeded {
		return Status{State: Failed, Reason: progressDeadlineExceeded, Message: "the rollout missed its progress deadline: " + status.Message}
	}
	return status
}

// computeRollingUpdateStatus returns the status of a StatefulSet or DaemonSet.
func computeRollingUpdateStatus(workload *unstructured.Unstructured) Status {
	if diagnostics.IsUpdatedOnDelete(workload) {
		return computeOnDeleteStatus(workload)
	}
	status := computeGenericStatus(workload)
	if status.State == Ready && kube.GetGroupKind(workload) == kube.StatefulSet && kube.GetField[int64](workload.Object, "spec.minReadySeconds") > 0 {
		return computeAvailabilityStatus(workload) // kstatus counts ready pods, not available pods
	}
	return status
}

// computeOnDeleteStatus is InProgress while a pod is not ready. Only an inspection shows whether that pod is new, and has started.
func computeOnDeleteStatus(workload *unstructured.Unstructured) Status {
	getCount := func(path string) int64 { return kube.GetField[int64](workload.Object, path) }
	desiredCount := getCount("spec.replicas") + getCount("status.desiredNumberScheduled") // a StatefulSet has the first of each pair, and a DaemonSet the second
	readyCount := getCount("status.readyReplicas") + getCount("status.numberReady")
	if !diagnostics.IsGenerationObserved(workload) || readyCount < desiredCount {
		return newInProgressStatus("waiting for its new pods to start")
	}
	return Status{State: Unchecked, Message: diagnostics.OnDeleteMessage}
}

func computeAvailabilityStatus(workload *unstructured.Unstructured) Status {
	desired, available := getDesiredReplicas(workload), int32(kube.GetField[int64](workload.Object, "status.availableReplicas"))
	if !diagnostics.IsGenerationObserved(workload) || available < desired {
		return newInProgressStatus("%d of %d pods available", available, desired)
	}
	return readyStatus
}

func computeJobStatus(job *unstructured.Unstructured) Status {
	isFinished, hasSucceeded := kube.GetCompletion(job)
	switch failed := kube.GetCondition(job, "Failed"); {
	case hasSucceeded:
		return readyStatus
	case isFinished:
		return Status{State: Failed, Reason: cmp.Or(failed.Reason, "Failed"), Message: cmp.Or(failed.Message, "the Job failed")}
	case kube.GetField[bool](job.Object, "spec.suspend"):
		return Status{State: Unchecked, Message: "it is suspended"}
	}
	return newInProgressStatus("not complete yet")
}

// computePodStatus requires the Ready condition if restartPolicy is Always, and completion otherwise.
func computePodStatus(object *unstructured.Unstructured) Status {
	switch pod := kube.ConvertTo[corev1.Pod](object.Object); {
	case pod.Status.Phase == corev1.PodSucceeded && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways: // a graceful eviction or preemption
		return Status{State: Failed, Reason: cmp.Or(pod.Status.Reason, "Terminated"), Message: cmp.Or(pod.Status.Message, "the pod was terminated, and no controller replaces it")}
	case pod.Status.Phase == corev1.PodSucceeded:
		return readyStatus
	case pod.Status.Phase == corev1.PodFailed:
		return Status{State: Failed, Reason: cmp.Or(pod.Status.Reason, "Failed"), Message: cmp.Or(pod.Status.Message, "the pod failed")}
	case pod.Spec.RestartPolicy != corev1.RestartPolicyAlways:
		return newInProgressStatus("not complete yet")
	case pod.Status.ObservedGeneration != 0 && pod.Status.ObservedGeneration < pod.Generation: // Ready still describes the old image
		return newInProgressStatus("waiting for the new image")
	}
	return computeConditionStatus(object, "Ready", "True")
}

func computeConditionStatus(object *unstructured.Unstructured, conditionType, expected string) Status {
	switch condition := kube.GetCondition(object, conditionType); {
	case condition.ObservedGeneration != 0 && condition.ObservedGeneration < object.GetGeneration():
		return unobservedStatus
	case condition.Status == expected:
		return readyStatus
	case condition.Message+condition.Reason != "":
		return newInProgressStatus("%s is %s: %s", conditionType, condition.Status, cmp.Or(condition.Message, condition.Reason))
	}
	return newInProgressStatus("waiting for the condition %s=%s", conditionType, expected)
}

func computeAddressStatus(object *unstructured.Unstructured) Status {
	if pending := outputs.DescribePendingAddress(object); pending != "" && kube.IsLoadBalancer(object) {
		return newInProgressStatus("waiting for %s", pending)
	}
	return readyStatus
}
