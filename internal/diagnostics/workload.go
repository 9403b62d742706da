package diagnostics

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
)

// OnDeleteMessage is why a workload for which IsUpdatedOnDelete is true is not checked.
const OnDeleteMessage = "its pods are updated only when deleted"

// IsUpdatedOnDelete reports whether a StatefulSet or DaemonSet has the OnDelete strategy. Its new pods must
// start, but need not become ready: that strategy is for servers that a person initializes or unseals.
func IsUpdatedOnDelete(workload *unstructured.Unstructured) bool {
	return kube.GetField[string](workload.Object, "spec.updateStrategy.type") == "OnDelete"
}

// diagnoseWorkload diagnoses the current revision. The result is terminal only if every pod of that revision has an error.
func (s Snapshot) diagnoseWorkload(workload *unstructured.Unstructured) Diagnosis {
	owner, pods := s.findCurrentRevision(workload)
	if owner == nil {
		return Diagnosis{}
	}
	diagnosis := s.diagnoseRevision(workload, owner, pods)
	for _, controller := range append(s.listChildren(workload), workload) {
		for _, pod := range s.terminatingPods[controller.GetUID()] {
			if controller != owner || !hasCurrentTemplate(workload, pod) {
				diagnosis.TerminatingPodCount++
			}
		}
	}
	return diagnosis
}

// diagnoseRevision returns the most severe diagnosis among pods, which owner controls.
func (s Snapshot) diagnoseRevision(workload, owner *unstructured.Unstructured, pods []pod) (worst Diagnosis) {
	hasPods := len(s.children[owner.GetUID()]) > 0
	if IsUpdatedOnDelete(workload) && hasPods && !slices.ContainsFunc(pods, func(p pod) bool { return !p.hasStarted(s.readAt) }) {
		return Diagnosis{IsBenign: true, Message: OnDeleteMessage}
	}
	if blocked := s.diagnoseBlockedRollout(workload); blocked.Reason != "" {
		return blocked
	}
	if len(pods) == 0 {
		return diagnosePodCreation(s.listEvents(owner))
	}
	areAllFailing := true
	for _, p := range pods {
		diagnosis := s.diagnosePod(p)
		areAllFailing = areAllFailing && (diagnosis.TerminalAfter != 0 || diagnosis.ExitCount > 0)
		if diagnosis.getSeverity() > worst.getSeverity() {
			worst = diagnosis
		}
	}
	if worst.Reason == "" {
		worst = diagnoseWarnings(s.listEvents(owner))
	}
	if !areAllFailing || kube.GetGroupKind(workload) == kube.Job && worst.ExitCount > 0 { // backoffLimit bounds a Job's exits
		worst.TerminalAfter = 0
	}
	return worst.withRestartHistory(workload, s.readAt, pods...)
}

// IsGenerationObserved reports whether status.observedGeneration has reached metadata.generation.
func IsGenerationObserved(object *unstructured.Unstructured) bool {
	return kube.GetField[int64](object.Object, "status.observedGeneration") >= object.GetGeneration()
}

// findCurrentRevision returns the pods of the current template of workload and their controller.
// owner is nil until the workload's controller has observed that template.
func (s Snapshot) findCurrentRevision(workload *unstructured.Unstructured) (owner *unstructured.Unstructured, pods []pod) {
	kind := kube.GetGroupKind(workload)
	if owner = workload; kind != kube.Job && !IsGenerationObserved(workload) {
		return nil, nil
	}
	if replicaSets := s.listChildren(workload); kind == kube.Deployment && len(replicaSets) > 0 {
		owner = slices.MaxFunc(replicaSets, func(a, b *unstructured.Unstructured) int { return cmp.Compare(getRevision(a), getRevision(b)) })
		if getRevision(owner) < getRevision(workload) {
			return nil, nil
		}
	}
	for _, child := range s.listChildren(owner) {
		if isEvicted, _ := kube.GetCompletion(child); hasCurrentTemplate(workload, child) && (!isEvicted || kind == kube.Job) {
			pods = append(pods, newPod(child))
		}
	}
	return owner, pods
}

// hasCurrentTemplate reports whether pod was created from the current template of a StatefulSet or DaemonSet. It is true for other kinds.
func hasCurrentTemplate(workload, pod *unstructured.Unstructured) bool {
	switch kube.GetGroupKind(workload) {
	case kube.StatefulSet:
		return kube.GetLabel(pod, appsv1.StatefulSetRevisionLabel) == kube.GetField[string](workload.Object, "status.updateRevision")
	case kube.DaemonSet:
		return kube.GetLabel(pod, "pod-template-generation") == kube.GetAnnotation(workload, appsv1.DeprecatedTemplateGeneration)
	}
	return true
}

func getRevision(object *unstructured.Unstructured) int {
	revision, _ := strconv.Atoi(kube.GetAnnotation(object, "deployment.kubernetes.io/revision"))
	return revision
}

// diagnoseBlockedRollout finds a failing pod of an old revision, which an OrderedReady StatefulSet never replaces.
func (s Snapshot) diagnoseBlockedRollout(workload *unstructured.Unstructured) Diagnosis {
	if kube.GetGroupKind(workload) != kube.StatefulSet || kube.GetField[string](workload.Object, "spec.podManagementPolicy") == string(appsv1.ParallelPodManagement) {
		return Diagnosis{}
	}
	for _, child := range slices.DeleteFunc(s.listChildren(workload), func(child *unstructured.Unstructured) bool { return hasCurrentTemplate(workload, child) }) {
		if cause := s.diagnosePod(newPod(child)); cause.Reason != "" {
			blocked := Diagnosis{
				Reason: "StuckRollout", Hint: kube.Object{Unstructured: child}.FormatKubectlCommand("delete"),
				Message: fmt.Sprintf("the rollout is blocked by pod %s of the old revision, which is not ready: %s", child.GetName(), cause.Message),
			}
			if cause.ExitCount > 0 || cause.TerminalAfter != 0 && cause.Prerequisite == NoPrerequisite {
				blocked.TerminalAfter = longGracePeriod
			}
			return blocked
		}
	}
	return Diagnosis{}
}

// creationErrorPrefix matches the part of a FailedCreate message that differs between attempts. StatefulSets have their own form.
var creationErrorPrefix = regexp.MustCompile(`^(\(combined from similar events\): )?(Error creating|[Cc]reate Pod \S+ in StatefulSet \S+ failed error): (pods "[^"]*" is forbidden: )?`)

// diagnosePodCreation diagnoses a workload that has no pods from the events of their controller.
func diagnosePodCreation(events []*corev1.Event) Diagnosis {
	diagnosis := diagnoseWarnings(events)
	if diagnosis.Reason != "FailedCreate" {
		return diagnosis
	}
	diagnosis.Message = "pod creation was rejected: " + creationErrorPrefix.ReplaceAllString(diagnosis.Message, "")
	switch {
	case kube.HasAnySubstring(diagnosis.Message, "exceeded quota"):
		diagnosis.TerminalAfter, diagnosis.Prerequisite = longGracePeriod, QuotaCapacity
	case kube.HasAnySubstring(diagnosis.Message, "not found", "was found"):
		diagnosis.TerminalAfter, diagnosis.Prerequisite = longGracePeriod, ReferencedObject
		if match := missingServiceAccountPattern.FindStringSubmatch(diagnosis.Message); match != nil {
			diagnosis.missingReference = reference{resource: serviceAccounts, name: match[1]}
		}
	case kube.HasAnySubstring(diagnosis.Message, "violates PodSecurity", "denied", "failed quota", "insufficient quota to", "is invalid", "usage per"):
		diagnosis.TerminalAfter = shortGracePeriod
	}
	return diagnosis
}
