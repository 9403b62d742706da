package diagnostics

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gkeup/gkeup/internal/kube"
)

// eventDelay is how long after a probe its event can reach the server.
const eventDelay = 3 * time.Second

// diagnoseLiveness finds a running container whose last liveness probe has failed. The kubelet reports
// such a container Ready until it kills it, and records only failures, so a probe with no event has succeeded.
func (s Snapshot) diagnoseLiveness(p pod) Diagnosis {
	events := s.listEvents(p.object.Unstructured)
	for _, event := range slices.Backward(events) {
		if event.Reason != "Unhealthy" || !strings.Contains(event.Message, "Liveness probe failed") {
			continue
		}
		_, name, _ := strings.Cut(strings.TrimSuffix(event.InvolvedObject.FieldPath, "}"), "{")
		if !p.isProbeFailureCurrent(name, event, s.readAt) {
			continue
		}
		return Diagnosis{
			Reason: event.Reason, Message: fmt.Sprintf("container %q runs but fails its liveness probe", name), Events: diagnoseWarnings(events).Events,
			Hint: p.object.FormatKubectlCommand("describe"), ContradictsReady: true,
			pod: p.object.Unstructured, logOptions: kube.LogOptions{Container: name, LineCount: logLineCount},
		}
	}
	return Diagnosis{}
}

// isProbeFailureCurrent reports whether the liveness failure event concerns the current run of the container name, and no later probe is due by now.
func (p pod) isProbeFailureCurrent(name string, event *corev1.Event, now time.Time) bool {
	spec, failedAt := kube.GetPodSpec(p.object.Unstructured), getEventTime(event)
	isSameRun := slices.ContainsFunc(p.listContainerStatuses(), func(status corev1.ContainerStatus) bool {
		return status.Name == name && status.State.Running != nil && !failedAt.Before(status.State.Running.StartedAt.Time)
	})
	return isSameRun && slices.ContainsFunc(kube.ListContainers(spec), func(container map[string]any) bool {
		probe := kube.ConvertTo[corev1.Probe](kube.GetMap(container, "livenessProbe"))
		silenceSeconds := int64(probe.PeriodSeconds + probe.TimeoutSeconds)
		if event.Count >= probe.FailureThreshold { // the kubelet can be stopping the container
			silenceSeconds += kube.GetField[int64](spec, "terminationGracePeriodSeconds")
		}
		return container["name"] == name && now.Sub(failedAt) < time.Duration(silenceSeconds)*time.Second+eventDelay
	})
}
