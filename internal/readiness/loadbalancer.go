package readiness

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/diagnostics"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/outputs"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// The status of a Service or Ingress has no observedGeneration. After an update it keeps
// the old address, and only events show whether the controller has accepted the change.

const (
	// minRejectionDelay is how long after an update of a load balancer its controller's warning is expected.
	minRejectionDelay = 3 * time.Second
	// addressChangeTimeout limits the wait for a requested address. The old one stays if it is the one that was reserved.
	addressChangeTimeout = 3 * time.Minute
)

// isUnverifiedLoadBalancer reports whether t is a Service or Ingress whose status can predate its spec.
func (t *trackedObject) isUnverifiedLoadBalancer() bool {
	return t.isUnverified && kube.IsLoadBalancer(t.Unstructured) && kube.GetGroupKind(t.Unstructured) != kube.Gateway && !hasRuleOverride(t.Unstructured)
}

// isReconfiguredLoadBalancer reports whether this run has changed the spec or the annotations of a load balancer.
func (t *trackedObject) isReconfiguredLoadBalancer() bool {
	hasChanged := func(path string) bool {
		return !reflect.DeepEqual(kube.GetMap(t.Previous.Object, path), kube.GetMap(t.Unstructured.Object, path))
	}
	return t.Previous != nil && t.isUnverifiedLoadBalancer() && (hasChanged("spec") || hasChanged("metadata.annotations"))
}

// getRejectionDelay returns how long t is observed for a warning. That is longer if a prune or a dependent follows.
func (w *waiter) getRejectionDelay(t *trackedObject) time.Duration {
	switch {
	case !t.isReconfiguredLoadBalancer():
		return 0
	case w.WaitForTermination:
		return max(minRejectionDelay, w.StabilizationPeriod)
	}
	return minRejectionDelay
}

// computeAddressChangeStatus returns the status of a load balancer that has an address, given the one that this run requested.
func (t *trackedObject) computeAddressChangeStatus() Status {
	switch {
	case t.Previous == nil || t.isSynced || !outputs.HasStaleAddress(t.Previous, t.Unstructured):
		return readyStatus
	case time.Since(t.AppliedAt) < addressChangeTimeout || t.isRejected:
		return newInProgressStatus("waiting for the new address")
	}
	return Status{State: Unchecked, Message: "its address has not changed after " + addressChangeTimeout.String()}
}

// canHaveResolvedWarning reports whether the release has since written an object that the rejected load balancer t can refer to.
// Timestamps have whole seconds, and only Services are written in the same stage.
func (w *waiter) canHaveResolvedWarning(t *trackedObject, warnedAt time.Time) bool {
	return slices.ContainsFunc(w.ReleaseObjects, func(live *kube.Live) bool {
		switch kind := kube.GetGroupKind(live.Unstructured); {
		case live.GetNamespace() != t.GetNamespace():
			return false
		case kind == kube.Service:
			return diagnostics.GetApplyTime(live.Unstructured).After(warnedAt)
		default:
			return (kind == kube.Secret || kube.IsCustom(kind)) && !diagnostics.GetApplyTime(live.Unstructured).Before(warnedAt)
		}
	})
}

// verifySelectors returns a failure for each LoadBalancer Service among objects whose selector matches neither
// a pod template of objects nor a pod. If objects have an operator's resource, it waits for the operator's pods.
func verifySelectors(ctx context.Context, client *kube.Client, objects []*kube.Live, progress report.Progress) error {
	var contents []*unstructured.Unstructured
	var services []kube.Object
	canCreatePods := false
	for _, live := range objects {
		contents = append(contents, live.Unstructured)
		canCreatePods = canCreatePods || isOperatorResource(kube.GetGroupKind(live.Unstructured))
		if kube.GetGroupKind(live.Unstructured) == kube.Service && kube.IsLoadBalancer(live.Unstructured) && !hasRuleOverride(live.Unstructured) {
			services = append(services, live.Object)
		}
	}
	retryCtx, cancel := context.WithTimeout(ctx, client.Timeout)
	defer cancel()
	var pending []report.Pending
	defer progress.SetPending(nil)
	return task.RetryWhile(retryCtx, func() error {
		pending = nil
		failures, err := diagnostics.CheckSelectors(ctx, client, services, contents)
		errs := []error{err}
		for _, failure := range failures {
			pending, errs = append(pending, report.Pending{Ref: failure.Ref, Message: failure.Message}), append(errs, failure)
		}
		progress.SetPending(pending)
		return errors.Join(errs...)
	}, func(error) bool { return canCreatePods && len(pending) > 0 })
}
