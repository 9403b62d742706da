package diagnostics

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
)

const (
	// StartupWindow is the longest run of a container whose exit counts as a startup crash.
	StartupWindow = time.Minute
	// stabilizationMargin is how much longer than its last run a restarted container must run.
	stabilizationMargin = 3 * time.Second
	// maxClockSkew is the assumed maximum difference between the local clock and the cluster's.
	maxClockSkew = time.Minute
)

// ListUnprobedContainers returns the names of the containers and sidecars of a long-running pod
// that can be Ready shortly before they exit: they have no readiness or startup probe, or a liveness probe that tests something else.
func ListUnprobedContainers(podSpec map[string]any) (names []string) {
	if podSpec["restartPolicy"] != string(corev1.RestartPolicyAlways) {
		return nil
	}
	sidecars := slices.DeleteFunc(kube.GetMaps(podSpec, "initContainers"), func(container map[string]any) bool { return container["restartPolicy"] != podSpec["restartPolicy"] })
	for _, container := range slices.Concat(sidecars, kube.GetMaps(podSpec, "containers")) {
		if !isReadinessConclusive(container) {
			names = append(names, kube.GetField[string](container, "name"))
		}
	}
	return names
}

func isReadinessConclusive(container map[string]any) bool {
	getHandler := func(probeName string) corev1.ProbeHandler {
		return kube.ConvertTo[corev1.Probe](kube.GetMap(container, probeName)).ProbeHandler
	}
	return slices.ContainsFunc([]string{"readinessProbe", "startupProbe"}, func(probeName string) bool {
		return container[probeName] != nil && (container["livenessProbe"] == nil || reflect.DeepEqual(getHandler(probeName), getHandler("livenessProbe")))
	})
}

// withRestartHistory returns d with the StartCount, StabilizationPeriod and PriorRunTime of the pods of workload.
func (d Diagnosis) withRestartHistory(workload *unstructured.Unstructured, readAt time.Time, pods ...pod) Diagnosis {
	var priorRunTimes []time.Duration
	appliedAt := GetApplyTime(workload)
	for _, p := range pods {
		unprobed := ListUnprobedContainers(kube.GetPodSpec(p.object.Unstructured))
		// Each of these times precedes the workload's readiness. The first two do not depend on the local clock.
		reference := slices.MaxFunc([]time.Time{appliedAt, kube.GetCondition(p.object.Unstructured, "Ready").LastTransitionTime, readAt.Add(-maxClockSkew)}, time.Time.Compare)
		for _, status := range p.listContainerStatuses() {
			if d.StartCount = max(d.StartCount, int(status.RestartCount)+1); !slices.Contains(unprobed, status.Name) {
				continue
			}
			startedAt := cmp.Or(status.State.Running, &corev1.ContainerStateRunning{}).StartedAt.Time
			priorRunTimes = append(priorRunTimes, reference.Sub(cmp.Or(startedAt, reference))-time.Second) // timestamps are truncated to seconds
			if exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); exit != nil {
				if runTime := exit.FinishedAt.Sub(exit.StartedAt.Time); runTime < StartupWindow {
					d.StabilizationPeriod = max(d.StabilizationPeriod, runTime+stabilizationMargin)
				}
			}
		}
	}
	if len(priorRunTimes) > 0 {
		d.PriorRunTime = max(0, slices.Min(priorRunTimes))
	}
	d.HasRunningPod = slices.ContainsFunc(pods, func(p pod) bool { return p.status.Phase == corev1.PodRunning })
	return d
}
