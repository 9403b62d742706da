package diagnostics

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gkeup/gkeup/internal/kube"
)

// disruptionReportDelay is how long after its termination grace period a kubelet may take to report that it has evicted a pod.
const disruptionReportDelay = 5 * time.Second

// RegressionDetector finds the pods of a workload that restart or lose their readiness. Its zero value has observed no pod.
type RegressionDetector struct {
	// readySince holds when each pod first had all its containers ready, by the node's clock. unreadySince is by the local clock.
	readySince, unreadySince map[types.UID]time.Time
}

// InspectPods reads the pods of workload, and returns how many are ready. The Diagnosis has a Reason if one has regressed.
func (d *RegressionDetector) InspectPods(ctx context.Context, client *kube.Client, workload kube.Object) (readyCount int64, _ Diagnosis, _ error) {
	snapshot, err := ReadPods(ctx, client, []kube.Object{workload})
	if err != nil {
		return 0, Diagnosis{}, err
	}
	readyCount, diagnosis := d.observePods(snapshot, workload.Unstructured)
	if diagnosis.Reason != "" {
		events, _ := readSnapshot(ctx, client, buildEventQueries(workload.GetNamespace(), nil), true) // the diagnosis holds without them
		diagnosis.Events = diagnoseWarnings(events.listEvents(diagnosis.pod)).Events
	}
	return readyCount, diagnosis, nil
}

// observePods ignores the pods that are deleted, evicted or preempted.
func (d *RegressionDetector) observePods(s Snapshot, workload *unstructured.Unstructured) (readyCount int64, _ Diagnosis) {
	if d.readySince == nil {
		d.readySince, d.unreadySince = map[types.UID]time.Time{}, map[types.UID]time.Time{}
	}
	_, pods := s.findCurrentRevision(workload)
	for _, p := range pods {
		if kube.GetCondition(p.object.Unstructured, string(corev1.DisruptionTarget)).IsTrue() {
			continue
		}
		if diagnosis := d.diagnoseRegression(p, s.readAt); diagnosis.Reason != "" {
			diagnosis.pod = p.object.Unstructured
			return 0, diagnosis
		}
		if kube.GetCondition(p.object.Unstructured, string(corev1.PodReady)).IsTrue() {
			readyCount++
		}
	}
	return readyCount, Diagnosis{}
}

// diagnoseRegression uses the condition ContainersReady, which the failure of a node leaves unchanged. A kubelet reports an eviction only
// once the containers have stopped, so a pod that is still not ready counts only after its grace period. It receives no requests meanwhile.
func (d *RegressionDetector) diagnoseRegression(p pod, now time.Time) Diagnosis {
	for _, status := range p.listContainerStatuses() {
		if status.RestartCount > 0 {
			status.Ready = false
			diagnosis := p.diagnoseExit(status)
			if diagnosis.Reason == "" { // the node has discarded the exited container
				diagnosis.Reason, diagnosis.Message = "CrashLoopBackOff", fmt.Sprintf("container %q restarted", status.Name)
			}
			return diagnosis
		}
	}
	uid, condition := p.object.GetUID(), kube.GetCondition(p.object.Unstructured, string(corev1.ContainersReady))
	readySince, wasReady := d.readySince[uid]
	_, wasUnready := d.unreadySince[uid]
	gracePeriod := time.Duration(kube.GetField[int64](p.object.Object, "spec.terminationGracePeriodSeconds")) * time.Second
	switch {
	case !wasReady && condition.IsTrue():
		d.readySince[uid] = condition.LastTransitionTime
	case !wasReady:
	case condition.IsTrue() && (wasUnready || !condition.LastTransitionTime.Equal(readySince)):
		return p.diagnoseReadinessLoss()
	case condition.IsTrue():
	case !wasUnready:
		d.unreadySince[uid] = now
	case now.Sub(d.unreadySince[uid]) > gracePeriod+disruptionReportDelay:
		return p.diagnoseReadinessLoss()
	}
	return Diagnosis{}
}

// diagnoseReadinessLoss selects the log of a container that is not ready or, if all have recovered, of the first.
func (p pod) diagnoseReadinessLoss() Diagnosis {
	diagnosis := Diagnosis{Reason: "Unhealthy", Message: "a pod lost its readiness", logOptions: kube.LogOptions{LineCount: logLineCount}}
	for i, status := range p.status.ContainerStatuses {
		if i == 0 || !status.Ready {
			diagnosis.logOptions.Container = status.Name
		}
	}
	return diagnosis
}
