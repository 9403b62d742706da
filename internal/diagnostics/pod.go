package diagnostics

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

const (
	// terminalExitCount is reached about 15 s after a container's first exit.
	terminalExitCount = 3
	logLineCount      = 20
	computeClassLabel = "cloud.google.com/compute-class"
)

// pod is a Pod with its typed status.
type pod struct {
	object kube.Object
	status *corev1.PodStatus
}

func newPod(object *unstructured.Unstructured) pod {
	return pod{kube.Object{Unstructured: object}, kube.ConvertTo[corev1.PodStatus](kube.GetMap(object.Object, "status"))}
}

func (p pod) listContainerStatuses() []corev1.ContainerStatus {
	return slices.Concat(p.status.InitContainerStatuses, p.status.ContainerStatuses)
}

func (s Snapshot) diagnosePod(p pod) Diagnosis {
	switch {
	case p.status.Phase == corev1.PodSucceeded:
		return Diagnosis{}
	case kube.GetCondition(p.object.Unstructured, "Ready").IsTrue():
		return s.diagnoseLiveness(p)
	}
	warnings, worst := diagnoseWarnings(s.listEvents(p.object.Unstructured)), s.diagnoseScheduling(p)
	for _, status := range p.listContainerStatuses() {
		if diagnosis := p.diagnoseContainer(status, warnings); diagnosis.getSeverity() > worst.getSeverity() {
			worst = diagnosis
		}
	}
	if worst.Reason == "" && warnings.Reason != "FailedScheduling" {
		if worst = warnings; worst.Reason == "FailedMount" && p.status.Phase == corev1.PodPending {
			worst = worst.withMissingReference(p)
		}
	}
	worst.pod, worst.Events = p.object.Unstructured, slices.Compact(slices.Concat(worst.Events, warnings.Events))
	worst.Hint = cmp.Or(worst.Hint, p.object.FormatKubectlCommand("describe"))
	return worst
}

func (s Snapshot) diagnoseScheduling(p pod) Diagnosis {
	scheduled := kube.GetCondition(p.object.Unstructured, string(corev1.PodScheduled))
	if scheduled.Status != "False" {
		return Diagnosis{}
	}
	diagnosis := Diagnosis{Reason: scheduled.Reason, Message: "a pod is unschedulable: " + scheduled.Message}
	if kube.HasAnySubstring(scheduled.Message, "PersistentVolumeClaim", "persistentvolumeclaim", "VolumeBinding") {
		for _, name := range kube.ListClaimNames(p.object.Unstructured) {
			if claim := diagnoseClaim(name, s.events[report.Ref{Kind: kube.Claim.Kind, Namespace: p.object.GetNamespace(), Name: name}]); claim.Reason != "" {
				return claim
			}
		}
	} else if scheduled.Reason == corev1.PodReasonUnschedulable && !p.isAwaitingNode() {
		diagnosis.TerminalAfter, diagnosis.Prerequisite = longGracePeriod, NodeCapacity
		diagnosis.Hint = "lower the pod's requests, check its node selector and tolerations, or add nodes"
	}
	return diagnosis
}

// isAwaitingNode reports whether preemption is in progress, or the pod selects a ComputeClass, for which GKE creates nodes outside the cluster's pools.
func (p pod) isAwaitingNode() bool {
	spec := kube.GetPodSpec(p.object.Unstructured)
	return p.status.NominatedNodeName != "" || strings.Contains(fmt.Sprint(spec["nodeSelector"], kube.GetMap(spec, "affinity.nodeAffinity")), computeClassLabel)
}

// hasStarted reports whether all containers of the pod are running, and none has just been restarted.
func (p pod) hasStarted(now time.Time) bool {
	return p.status.Phase == corev1.PodRunning && !slices.ContainsFunc(p.status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		return status.State.Running == nil || status.RestartCount > 0 && now.Sub(status.State.Running.StartedAt.Time) < longGracePeriod
	})
}

// diagnoseContainer diagnoses one container of the pod; warnings summarizes the pod's Warning events.
func (p pod) diagnoseContainer(status corev1.ContainerStatus, warnings Diagnosis) Diagnosis {
	waiting := cmp.Or(status.State.Waiting, &corev1.ContainerStateWaiting{})
	diagnosis := Diagnosis{Reason: waiting.Reason, Message: fmt.Sprintf("container %q cannot start: %s", status.Name, cmp.Or(waiting.Message, waiting.Reason))}
	switch waiting.Reason {
	case "ErrImagePull", "ImagePullBackOff":
		return diagnoseImagePull(status.Image, append(slices.Clone(warnings.Events), waiting.Message))
	case "InvalidImageName", "ErrImageNeverPull":
		diagnosis.TerminalAfter = noGracePeriod
		return diagnosis
	case "CreateContainerConfigError":
		if kube.HasAnySubstring(waiting.Message, "runAsNonRoot", "non-root policy") {
			diagnosis.TerminalAfter = noGracePeriod
		}
		return diagnosis.withMissingReference(p)
	case "CreateContainerError":
		return diagnosis
	}
	if diagnosis = p.diagnoseExit(status); diagnosis.Reason == "" && !status.Ready && status.State.Running != nil && warnings.Reason == "Unhealthy" {
		diagnosis.Reason, diagnosis.Message = warnings.Reason, fmt.Sprintf("container %q runs but is not ready", status.Name)
		diagnosis.logOptions = kube.LogOptions{Container: status.Name, LineCount: logLineCount}
	}
	return diagnosis
}

// diagnoseImagePull classifies the last of messages that contains the registry's response.
func diagnoseImagePull(image string, messages []string) Diagnosis {
	diagnosis := Diagnosis{Reason: "ImagePullBackOff", Message: fmt.Sprintf("image %s cannot be pulled", image)}
	for _, message := range slices.Backward(messages) {
		switch {
		case !kube.HasAnySubstring(message, "rpc error", "failed to pull", "failed to resolve", "manifest unknown"):
			continue
		case kube.HasAnySubstring(message, "no match for platform"): // containerd also reports this as "not found"
			diagnosis.Message, diagnosis.TerminalAfter = fmt.Sprintf("image %s is not built for the node's platform", image), shortGracePeriod
			diagnosis.Hint = "build it for that platform, as with docker build --platform linux/amd64"
		case kube.HasAnySubstring(message, "code = NotFound", ": not found", "manifest unknown"):
			diagnosis.Message, diagnosis.TerminalAfter = fmt.Sprintf("image %s was not found", image), shortGracePeriod
			diagnosis.Hint = "check the image's name and tag, and that it was pushed"
		case kube.HasAnySubstring(message, "401 Unauthorized", "403 Forbidden", "pull access denied"): // not terminal: an IAM change takes minutes to propagate
			diagnosis.Hint = formatRegistryAccessHint(image)
		case kube.HasAnySubstring(message, "i/o timeout", "context deadline exceeded", "network is unreachable"): // not terminal: it can be an outage
			diagnosis.Message, diagnosis.Hint = diagnosis.Message+": the node cannot reach the registry (private nodes need Cloud NAT)", natHint
		}
		break
	}
	return diagnosis
}

func (p pod) diagnoseExit(status corev1.ContainerStatus) Diagnosis {
	exit, isPrevious := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated), status.State.Terminated == nil
	if exit == nil || status.Ready || !isPrevious && exit.ExitCode == 0 && status.RestartCount == 0 {
		return Diagnosis{}
	}
	diagnosis := Diagnosis{
		Reason: "CrashLoopBackOff", Message: fmt.Sprintf("container %q exited with code %d", status.Name, exit.ExitCode),
		Hint: p.object.FormatKubectlCommand("logs") + " -c " + status.Name, ExitCount: int(status.RestartCount) + 1, ContradictsReady: true,
		logOptions: kube.LogOptions{Container: status.Name, LineCount: logLineCount, Previous: isPrevious},
	}
	if isPrevious {
		diagnosis.Hint += " --previous"
	}
	switch exit.Reason {
	case "OOMKilled":
		diagnosis.Reason, diagnosis.Message = exit.Reason, diagnosis.Message+" (OOMKilled)"
		diagnosis.Hint = "raise its memory limit, or read its log: " + diagnosis.Hint
	case "StartError", "ContainerCannotRun":
		diagnosis.Message += ": " + exit.Message
	}
	if status.State.Running != nil {
		diagnosis.ExitCount = max(diagnosis.ExitCount-1, 1)
	} else if diagnosis.ExitCount >= terminalExitCount {
		diagnosis.TerminalAfter, diagnosis.Message = noGracePeriod, diagnosis.Message+" and is crash-looping"
	}
	return diagnosis
}
