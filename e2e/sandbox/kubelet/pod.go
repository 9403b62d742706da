package kubelet

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gkeup/gkeup/e2e/sandbox/loop"
)

// retryInterval is the polling interval for a missing ConfigMap or Secret.
const retryInterval = 500 * time.Millisecond

// podState is the authoritative state of a pod, from which its status is built.
type podState struct {
	kubelet   *Kubelet
	ip        string
	startTime metav1.Time

	mu                   sync.Mutex
	pod                  *corev1.Pod
	containers           map[string]*container
	isMounted, isEvicted bool
	stopRequestedAt      time.Time
	requeueDelay         time.Duration
}

// updateState makes every transition that is due. It returns the status and the delay until the next transition, or 0.
func (r *podState) updateState(ctx context.Context, pod *corev1.Pod) (corev1.PodStatus, time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pod, r.requeueDelay = pod, 0
	initContainers, appContainers := r.trackContainers(pod.Spec.InitContainers, true), r.trackContainers(pod.Spec.Containers, false)
	all := slices.Concat(initContainers, appContainers)
	isStopped := r.isEvicted || pod.DeletionTimestamp != nil && r.hasShutdownFinished(all)
	if !isStopped && pod.DeletionTimestamp == nil && r.mountVolumes(ctx) {
		r.runContainers(ctx, initContainers, appContainers)
	}
	phase := computePhase(initContainers, appContainers)
	if isStopped || r.isEvicted || phase == corev1.PodSucceeded || phase == corev1.PodFailed {
		for _, c := range all {
			c.stopContainer()
		}
		if phase = computePhase(initContainers, appContainers); phase != corev1.PodSucceeded || r.isEvicted {
			phase = corev1.PodFailed
		}
	}
	return r.buildStatus(phase, initContainers, appContainers), r.requeueDelay
}

func (r *podState) runContainers(ctx context.Context, initContainers, appContainers []*container) {
	for _, c := range initContainers {
		if c.updateState(ctx); !c.isInitialized() {
			return
		}
	}
	for _, c := range appContainers {
		c.updateState(ctx)
		if c.behavior.evictOnce && r.kubelet.isFirstEviction(r.pod) {
			r.isEvicted = true
			r.kubelet.events.Event(r.pod, corev1.EventTypeWarning, "Evicted", evictionMessage)
		}
	}
}

const evictionMessage = "The node was low on resource: memory. Threshold quantity: 100Mi, available: 92Mi. "

// hasElapsed reports whether the duration d has passed after since. If not, it requeues the pod for that time.
func (r *podState) hasElapsed(since time.Time, d time.Duration) bool {
	remaining := d - time.Since(since)
	if remaining > 0 {
		r.requeueAfter(remaining)
	}
	return remaining <= 0
}

func (r *podState) requeueAfter(d time.Duration) {
	if r.requeueDelay == 0 || d < r.requeueDelay {
		r.requeueDelay = d
	}
}

func (r *podState) hasShutdownFinished(containers []*container) bool {
	if r.stopRequestedAt.IsZero() {
		r.stopRequestedAt = time.Now()
	}
	gracePeriod := time.Duration(*r.pod.DeletionGracePeriodSeconds) * time.Second
	return !slices.ContainsFunc(containers, func(c *container) bool {
		if c.behavior.shutdownDelay == loop.Never { // as on an unreachable node
			return true
		}
		return !r.hasElapsed(r.stopRequestedAt, min(c.behavior.shutdownDelay, gracePeriod))
	})
}

func (r *podState) trackContainers(specs []corev1.Container, isInit bool) []*container {
	var containers []*container
	for _, spec := range specs {
		if r.containers[spec.Name] == nil {
			r.containers[spec.Name] = newContainer(r, spec, isInit)
		}
		c := r.containers[spec.Name]
		c.updateSpec(spec)
		containers = append(containers, c)
	}
	return containers
}

func computePhase(initContainers, appContainers []*container) corev1.PodPhase {
	switch {
	case slices.ContainsFunc(initContainers, func(c *container) bool { return c.hasFailed() && !c.isSidecar() }):
		return corev1.PodFailed
	case slices.ContainsFunc(appContainers, func(c *container) bool { return c.startedAt.IsZero() }):
		return corev1.PodPending
	case slices.ContainsFunc(appContainers, func(c *container) bool { return !c.isFinished }):
		return corev1.PodRunning
	case slices.ContainsFunc(appContainers, (*container).hasFailed):
		return corev1.PodFailed
	}
	return corev1.PodSucceeded
}

func (r *podState) buildStatus(phase corev1.PodPhase, initContainers, appContainers []*container) corev1.PodStatus {
	status := *r.pod.Status.DeepCopy()
	status.Phase, status.StartTime, status.ObservedGeneration = phase, &r.startTime, r.pod.Generation
	status.HostIP, status.HostIPs = NodeIP, []corev1.HostIP{{IP: NodeIP}}
	if r.isMounted {
		status.PodIP, status.PodIPs = r.ip, []corev1.PodIP{{IP: r.ip}}
	}
	if r.isEvicted {
		status.Reason, status.Message = "Evicted", evictionMessage
		setCondition(&status, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue,
			Reason: corev1.PodReasonTerminationByKubelet, Message: evictionMessage})
	}
	var incomplete, unready []string
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for _, c := range initContainers {
		status.InitContainerStatuses = append(status.InitContainerStatuses, *c.status.DeepCopy())
		if !c.isInitialized() {
			incomplete = append(incomplete, c.spec.Name)
		}
		if c.isSidecar() && !c.status.Ready {
			unready = append(unready, c.spec.Name)
		}
	}
	for _, c := range appContainers {
		status.ContainerStatuses = append(status.ContainerStatuses, *c.status.DeepCopy())
		if !c.status.Ready {
			unready = append(unready, c.spec.Name)
		}
	}
	setCondition(&status, newPodCondition(corev1.PodInitialized, incomplete, "ContainersNotInitialized", "incomplete"))
	for _, kind := range []corev1.PodConditionType{corev1.PodReady, corev1.ContainersReady} {
		ready := newPodCondition(kind, unready, "ContainersNotReady", "unready")
		if reason := reasonsByFinalPhase[phase]; reason != "" {
			ready.Reason, ready.Message = reason, ""
		}
		setCondition(&status, ready)
	}
	return status
}

var reasonsByFinalPhase = map[corev1.PodPhase]string{corev1.PodSucceeded: "PodCompleted", corev1.PodFailed: "PodFailed"}

func newPodCondition(kind corev1.PodConditionType, containerNames []string, reason, adjective string) corev1.PodCondition {
	if len(containerNames) == 0 {
		return corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue}
	}
	message := fmt.Sprintf("containers with %s status: %s", adjective, containerNames)
	return corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, Reason: reason, Message: message}
}

func setCondition(status *corev1.PodStatus, c corev1.PodCondition) {
	c.LastTransitionTime = metav1.Now().Rfc3339Copy()
	i := slices.IndexFunc(status.Conditions, func(old corev1.PodCondition) bool { return old.Type == c.Type })
	if i < 0 {
		status.Conditions = append(status.Conditions, c)
		return
	}
	if status.Conditions[i].Status == c.Status {
		c.LastTransitionTime = status.Conditions[i].LastTransitionTime
	}
	status.Conditions[i] = c
}
