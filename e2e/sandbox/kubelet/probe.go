package kubelet

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// missingPath is the one path that no container serves, and the one command that no image has.
const missingPath = "/missing"

// probeLiveness runs the liveness probe if it is due, and reports whether the container has been killed for failing it.
func (c *container) probeLiveness() (isKilled bool) {
	probe := c.spec.LivenessProbe
	if probe == nil || probe.HTTPGet == nil || probe.HTTPGet.Path != missingPath {
		return false
	}
	period := time.Duration(probe.PeriodSeconds) * time.Second
	if !c.podState.hasElapsed(c.startedAt, time.Duration(probe.InitialDelaySeconds)*time.Second+time.Duration(c.livenessFailureCount+1)*period) {
		return false
	}
	c.livenessFailureCount++
	c.recordEvent(corev1.EventTypeWarning, "Unhealthy", "Liveness probe failed: HTTP probe failed with statuscode: 404")
	c.podState.requeueAfter(period)
	if c.livenessFailureCount < probe.FailureThreshold {
		return false
	}
	c.recordEvent(corev1.EventTypeNormal, "Killing", fmt.Sprintf("Container %s failed liveness probe, will be restarted", c.spec.Name))
	c.recordExit(0, "Completed")
	return true
}

// failStart ends a run whose command does not exist. Such a run has no start time.
func (c *container) failStart() {
	message := fmt.Sprintf("failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create failed: "+
		"unable to start container process: exec: %[1]q: stat %[1]s: no such file or directory: unknown", missingPath)
	c.recordEvent(corev1.EventTypeWarning, "Failed", "Error: "+message)
	c.recordExit(128, "StartError")
	c.status.State.Terminated.Message, c.status.State.Terminated.StartedAt.Time = message, time.Unix(0, 0)
	if !c.isFinished {
		c.setWaiting("RunContainerError", message)
	}
}
