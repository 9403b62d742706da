package kubelet

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/reference"
)

// A real kubelet backs off from 10 seconds to 5 minutes.
const (
	initialBackOff = 500 * time.Millisecond
	maxBackOff     = 4 * time.Second
)

// container is the state of one container across its restarts.
type container struct {
	podState *podState
	spec     corev1.Container
	isInit   bool
	behavior behavior
	status   corev1.ContainerStatus
	// isFinished is true once the container has exited and will not be restarted.
	isFinished                    bool
	startedAt, exitedAt, probedAt time.Time
	firstPullAt, lastPullAt       time.Time
	pullCount                     int
	livenessFailureCount          int32
	logs                          map[string]string // by container ID
}

func newContainer(state *podState, spec corev1.Container, isInit bool) *container {
	c := &container{podState: state, spec: spec, isInit: isInit, logs: map[string]string{}}
	c.status = corev1.ContainerStatus{Name: spec.Name, Image: spec.Image, Started: new(false)}
	c.setWaiting("ContainerCreating", "")
	if len(state.pod.Spec.InitContainers) > 0 {
		c.setWaiting("PodInitializing", "")
	}
	return c
}

// updateSpec stores spec, and restarts the container if its image has changed.
func (c *container) updateSpec(spec corev1.Container) {
	if spec.Image != c.spec.Image && c.status.State.Running != nil {
		c.recordExit(0, "Completed")
	}
	c.spec, c.status.Image = spec, spec.Image
}

func (c *container) isSidecar() bool {
	return c.isInit && c.spec.RestartPolicy != nil && *c.spec.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// isLongRunning reports whether the container is restarted after every exit.
func (c *container) isLongRunning() bool {
	return c.isSidecar() || !c.isInit && c.podState.pod.Spec.RestartPolicy == corev1.RestartPolicyAlways
}

func (c *container) hasFailed() bool { return c.isFinished && c.status.State.Terminated.ExitCode != 0 }

func (c *container) isInitialized() bool {
	return c.isFinished && !c.hasFailed() || c.isSidecar() && c.status.State.Running != nil
}

func (c *container) updateState(ctx context.Context) {
	if c.isFinished || c.status.State.Running == nil && !c.tryStart(ctx) {
		return
	}
	if slices.Contains(c.spec.Command, missingPath) {
		c.failStart()
		return
	}
	if c.probeLiveness() {
		return
	}
	isBlocked := c.isBlockedByConfigMap(ctx)
	code, reason, shouldExit := c.behavior.getExit(c.status.RestartCount, c.isLongRunning())
	if !isBlocked && shouldExit && c.podState.hasElapsed(c.startedAt, c.behavior.runDuration) {
		c.recordExit(code, reason)
		return
	}
	c.status.Ready = !isBlocked && (!c.isInit || c.isSidecar()) && c.podState.hasElapsed(c.startedAt, c.behavior.readyDelay)
	if !c.status.Ready && c.isLongRunning() && c.podState.hasElapsed(c.probedAt, time.Second) {
		c.probedAt = time.Now()
		c.recordEvent(corev1.EventTypeWarning, "Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: 503")
		c.podState.requeueAfter(time.Second)
	}
}

// isBlockedByConfigMap reports whether the ConfigMap named by SANDBOX_WAIT_FOR does not exist yet.
func (c *container) isBlockedByConfigMap(ctx context.Context) bool {
	if c.behavior.awaitedConfigMap == "" {
		return false
	}
	if _, err := c.podState.readSource(ctx, configSource{name: c.behavior.awaitedConfigMap}); err != nil {
		c.podState.requeueAfter(retryInterval)
		return true
	}
	c.behavior.awaitedConfigMap = ""
	return false
}

func (c *container) tryStart(ctx context.Context) bool {
	if !c.startedAt.IsZero() && !c.hasBackOffElapsed() {
		return false
	}
	env, configErr := c.podState.resolveEnvironment(ctx, c.spec)
	behavior, err := parseBehavior(c.spec.Image, env)
	if c.behavior = behavior; !c.tryPullImage() {
		return false
	}
	if configErr != nil {
		err = configErr
	}
	if err != nil {
		c.setWaiting("CreateContainerConfigError", err.Error())
		c.recordEvent(corev1.EventTypeWarning, "Failed", "Error: "+err.Error())
		c.podState.requeueAfter(retryInterval)
		return false
	}
	if !c.startedAt.IsZero() {
		c.status.RestartCount++
	}
	var args []string
	for _, arg := range c.spec.Args {
		args = append(args, expandVariables(arg, env))
	}
	if err := c.podState.kubelet.runProgram(ctx, c.spec.Image, args); err != nil {
		c.behavior.exit, c.behavior.log = "1", err.Error()
	}
	c.startedAt, c.probedAt, c.livenessFailureCount = time.Now(), time.Now(), 0
	c.setState(corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now().Rfc3339Copy()}})
	c.status.ContainerID, c.status.ImageID = "containerd://"+rand.Text(), formatImageID(c.spec.Image, env["SANDBOX_DIGEST"])
	c.logs[c.status.ContainerID] = c.behavior.log
	return true
}

// hasBackOffElapsed reports whether an exited container can restart. The first restart has no back-off.
func (c *container) hasBackOffElapsed() bool {
	if !c.podState.hasElapsed(c.exitedAt, initialBackOff/5) {
		return false
	}
	delay := computeBackOff(int(c.status.RestartCount))
	if c.status.RestartCount == 0 || c.podState.hasElapsed(c.exitedAt, delay) {
		return true
	}
	if c.status.State.Terminated != nil || c.status.State.Waiting.Reason == "RunContainerError" {
		c.setWaiting("CrashLoopBackOff", fmt.Sprintf("back-off %s restarting failed container=%s pod=%s", delay, c.spec.Name, c.formatPodName()))
		c.recordEvent(corev1.EventTypeWarning, "BackOff", fmt.Sprintf("Back-off restarting failed container %s in pod %s", c.spec.Name, c.formatPodName()))
	}
	return false
}

func computeBackOff(failureCount int) time.Duration {
	return min(initialBackOff<<min(max(failureCount-1, 0), 8), maxBackOff)
}

// tryPullImage alternates between ErrImagePull and ImagePullBackOff until pullFailureDuration has elapsed.
func (c *container) tryPullImage() bool {
	if c.firstPullAt.IsZero() {
		c.firstPullAt = time.Now()
	}
	if c.podState.hasElapsed(c.firstPullAt, c.behavior.pullFailureDuration) {
		return true
	}
	cause := formatPullError(c.spec.Image, c.behavior.pull)
	switch {
	case c.podState.hasElapsed(c.lastPullAt, initialBackOff+computeBackOff(c.pullCount)):
		c.pullCount++
		c.lastPullAt = time.Now()
		c.setWaiting("ErrImagePull", cause)
		c.recordEvent(corev1.EventTypeNormal, "Pulling", fmt.Sprintf("Pulling image %q", c.spec.Image))
		c.recordEvent(corev1.EventTypeWarning, "Failed", fmt.Sprintf("Failed to pull image %q: %s", c.spec.Image, cause))
		c.recordEvent(corev1.EventTypeWarning, "Failed", "Error: ErrImagePull")
		c.podState.requeueAfter(initialBackOff)
	case c.podState.hasElapsed(c.lastPullAt, initialBackOff) && c.status.State.Waiting.Reason == "ErrImagePull":
		message := fmt.Sprintf("Back-off pulling image %q", c.spec.Image)
		c.setWaiting("ImagePullBackOff", message+": ErrImagePull: "+cause)
		c.recordEvent(corev1.EventTypeNormal, "BackOff", message)
		c.recordEvent(corev1.EventTypeWarning, "Failed", "Error: ImagePullBackOff")
	}
	return false
}

func (c *container) recordExit(code int32, reason string) {
	c.exitedAt = time.Now()
	c.setState(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: code, Reason: reason, ContainerID: c.status.ContainerID,
		StartedAt: c.status.State.Running.StartedAt, FinishedAt: metav1.Now().Rfc3339Copy(),
	}})
	c.isFinished = !c.isLongRunning() && (code == 0 || c.podState.pod.Spec.RestartPolicy == corev1.RestartPolicyNever)
	c.status.Ready = c.isInit && c.isFinished && code == 0
	if !c.isFinished {
		c.podState.requeueAfter(initialBackOff / 5)
	}
}

// stopContainer terminates the container with its pod: with exit code 0 if it is long-running, otherwise by a signal.
func (c *container) stopContainer() {
	switch {
	case c.status.State.Running == nil:
		return
	case c.podState.isEvicted:
		c.recordExit(137, "Error")
	case c.isLongRunning():
		c.recordExit(0, "Completed")
	default:
		c.recordExit(143, "Error")
	}
	c.isFinished = true
}

func (c *container) setWaiting(reason, message string) {
	c.setState(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}})
}

func (c *container) setState(state corev1.ContainerState) {
	if c.status.State.Terminated != nil {
		c.status.LastTerminationState = c.status.State
	}
	c.status.State, c.status.Ready, c.status.Started = state, false, new(state.Running != nil)
}

func (c *container) formatPodName() string {
	return fmt.Sprintf("%s_%s(%s)", c.podState.pod.Name, c.podState.pod.Namespace, c.podState.pod.UID)
}

func (c *container) recordEvent(kind, reason, message string) {
	ref, err := reference.GetPartialReference(scheme.Scheme, c.podState.pod, "spec.containers{"+c.spec.Name+"}")
	if err != nil {
		return
	}
	if c.isInit {
		ref.FieldPath = "spec.initContainers{" + c.spec.Name + "}"
	}
	c.podState.kubelet.events.Event(ref, kind, reason, message)
}
