package readiness

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// VerifyObjects is the final verification before prune. applied has every object of the release, as WaitForObjects returned it.
// It returns nil once one read of all objects shows each with the same UID and applied fields, and ready; until then it waits again.
// Each LoadBalancer Service must also select pods. latest is as for WaitForObjects.
func VerifyObjects(ctx context.Context, client *kube.Client, applied []*kube.Live, options Options) (latest []*kube.Live, err error) {
	if latest, err = waitForStableObjects(ctx, client, applied, options); err != nil {
		return latest, err
	}
	return latest, verifySelectors(ctx, client, latest, options.Progress)
}

// waitForStableObjects makes no request if no object was written or awaited, because the run's initial read is then current.
func waitForStableObjects(ctx context.Context, client *kube.Client, applied []*kube.Live, options Options) (latest []*kube.Live, err error) {
	if latest = slices.Clone(applied); !slices.ContainsFunc(applied, func(live *kube.Live) bool { return live.Written || live.WasAwaited }) {
		return latest, nil
	}
	options.WaitForTermination = false
	for deadline := time.Now().Add(client.Timeout); ; {
		changedIndexes, err := refreshObjects(ctx, client, latest)
		if err != nil {
			return latest, err
		}
		var changed []*kube.Live
		for _, index := range changedIndexes {
			changed = append(changed, latest[index])
		}
		w, err := newWaiter(ctx, client, changed, options)
		if err != nil || len(w.pending) == 0 {
			return latest, err
		}
		if time.Now().After(deadline) {
			return latest, w.tracked[0].NewFailure(report.TimedOut, "the objects were not all ready at the same time within %s: %s", client.Timeout, w.tracked[0].formatMessage())
		}
		err = w.waitForPending(ctx)
		for i, index := range changedIndexes {
			latest[index] = w.latest[i]
		}
		if err != nil {
			return latest, err
		}
	}
}

// refreshObjects replaces each element of objects that has changed with its current state, and returns the indexes of those
// whose readiness must be evaluated again. It returns every conflict. It skips finished objects and those with gkeup/wait: "false".
func refreshObjects(ctx context.Context, client *kube.Client, objects []*kube.Live) (changedIndexes []int, err error) {
	unfinished := slices.DeleteFunc(slices.Clone(objects), func(live *kube.Live) bool {
		return isWaitDisabled(live.Unstructured) || hasRunToCompletion(live.Unstructured)
	})
	current, err := kube.RereadObjects(ctx, client, unfinished)
	if err != nil {
		return nil, err
	}
	var conflicts []error
	for index, previous := range objects {
		live, isRead := current[previous]
		if !isRead || live.Unstructured != nil && live.GetResourceVersion() == previous.GetResourceVersion() {
			continue
		}
		if err := checkConflict(previous, live.Unstructured, objects); err != nil {
			conflicts = append(conflicts, err)
		} else if !isOnlyScaling(previous, live) {
			live.WasAwaited = true
			objects[index], changedIndexes = live, append(changedIndexes, index)
		}
	}
	return changedIndexes, errors.Join(conflicts...)
}

// hasRunToCompletion reports whether object is a Job or Pod that has finished and may be garbage-collected.
func hasRunToCompletion(object *unstructured.Unstructured) bool {
	kind := kube.GetGroupKind(object)
	isFinished, _ := kube.GetCompletion(object)
	return (kind == kube.Job || kind == kube.Pod) && (isFinished || hasRuleOverride(object) && ComputeStatus(object).State == Ready)
}

// isOnlyScaling reports whether a workload differs from previous only in its replica count, and has lost no ready pod.
// Waiting for every autoscaler to be idle at the same time need not end in a large release.
func isOnlyScaling(previous, current *kube.Live) bool {
	before, after := getDesiredReplicas(previous.Unstructured), getDesiredReplicas(current.Unstructured)
	return before != after && kube.GetField[int64](current.Unstructured.Object, "status.readyReplicas") >= int64(min(before, after)) &&
		hasEqualContent(kube.WithField(previous.Unstructured, nil, "spec", "replicas"), kube.WithField(current.Unstructured, nil, "spec", "replicas"))
}
