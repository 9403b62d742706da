package execute

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// recentExitPeriod is how long after a container exit its pod counts as crash-looping.
const recentExitPeriod = time.Minute

var errNotObserved = errors.New("its controller has not observed its latest generation")

// readStatefulSet returns the current state of set. With isObserved, it waits until the controller has seen the current spec.
func readStatefulSet(ctx context.Context, r stepRun, set *kube.Live, isObserved bool) (current *unstructured.Unstructured, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.client.Timeout)
	defer cancel()
	err = task.RetryWhile(ctx, func() (err error) {
		switch current, err = r.client.GetObject(ctx, set.Resource, set.GetNamespace(), set.GetName()); {
		case err != nil:
			return err
		case current == nil || current.GetUID() != set.GetUID():
			return set.NewFailure(report.Errored, "was deleted during the run")
		case isObserved && kube.GetField[int64](current.Object, "status.observedGeneration") < current.GetGeneration():
			return errNotObserved
		}
		return nil
	}, func(err error) bool { return errors.Is(err, errNotObserved) })
	if err != nil {
		return nil, set.WrapRequestError("cannot be read", err)
	}
	return current, nil
}

// detachClaims removes a StatefulSet from the owners of its claims, so that its deletion leaves them. It ignores other kinds.
func detachClaims(ctx context.Context, r stepRun, set *kube.Live) error {
	if len(kube.ListClaimTemplates(set.Unstructured)) == 0 {
		return nil
	}
	// Otherwise the controller would add the owner references again.
	_, err := r.client.PatchObject(ctx, set.Resource, set.Unstructured, kube.WithValue(nil, "Retain", "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted"))
	if err != nil {
		return set.WrapRequestError("its claim retention policy cannot be changed", err)
	}
	if _, err := readStatefulSet(ctx, r, set, true); err != nil {
		return err
	}
	isSet := func(owner metav1.OwnerReference) bool { return owner.UID == set.GetUID() }
	return task.RetryWhile(ctx, func() error {
		claims, _, err := r.client.ListObjects(ctx, kube.Query{Resource: kube.Claims, Namespace: set.GetNamespace(), MetadataOnly: true})
		if err != nil {
			return err
		}
		return task.ForEach(ctx, claims, func(claim *unstructured.Unstructured) (err error) {
			if owners := claim.GetOwnerReferences(); slices.ContainsFunc(owners, isSet) {
				_, err = r.client.PatchObject(ctx, kube.Claims, claim, map[string]any{"metadata": map[string]any{
					"resourceVersion": claim.GetResourceVersion(), "ownerReferences": slices.DeleteFunc(owners, isSet),
				}})
			}
			return err
		})
	}, apierrors.IsConflict)
}

// recreateStatefulSet replaces the live StatefulSet by a copy that has the desired claim templates and adopts
// its pods. The copy keeps the fields of other managers, such as an autoscaler's replicas or a restart annotation.
func recreateStatefulSet(ctx context.Context, r stepRun, object *plan.Object) (*unstructured.Unstructured, error) {
	current, err := readStatefulSet(ctx, r, object.Live, false)
	if err != nil {
		return nil, err
	}
	if err := detachClaims(ctx, r, object.Live); err != nil {
		return nil, err
	}
	if err := deleteQuietly(ctx, r, object.Live, r.client.DeleteAndOrphanDependents); err != nil {
		return nil, err
	}
	successor := kube.WithField(current, kube.GetMap(object.Desired.Object, "spec")["volumeClaimTemplates"], "spec", "volumeClaimTemplates")
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		successor = kube.WithField(successor, nil, "metadata", field)
	}
	// After a lost response, the retry finds that it exists.
	_, err = r.client.CreateObject(ctx, object.Resource, kube.WithField(successor, nil, "status"), kube.WriteOptions{})
	if err == nil || apierrors.IsAlreadyExists(err) {
		managers := kube.WithValue(nil, kube.GetMap(current.Object, "metadata")["managedFields"], "metadata", "managedFields")
		successor, err = r.client.PatchObject(ctx, object.Resource, successor, managers)
	}
	if err != nil {
		return nil, object.Desired.WrapRequestError("cannot be recreated; its pods keep running until the next run creates it", err)
	}
	return successor, nil
}

// deleteFailedPods deletes the pods that the StatefulSet controller would wait for instead of replacing them.
func deleteFailedPods(ctx context.Context, r stepRun) error {
	return task.ForEach(ctx, r.Objects, func(object *plan.Object) error {
		set := r.getState(object).Live
		current, err := readStatefulSet(ctx, r, set, true)
		if err != nil {
			return err
		}
		pods, err := listOwnedPods(ctx, r, set)
		if err != nil {
			return err
		}
		return r.client.DeleteAndWait(ctx, slices.DeleteFunc(pods, func(pod *kube.Live) bool {
			isUpdated := kube.GetLabel(pod.Unstructured, "controller-revision-hash") == kube.GetField[string](current.Object, "status.updateRevision")
			isHealthy := kube.GetCondition(pod.Unstructured, "Ready").IsTrue() && !hasRestarted(pod)
			return isUpdated || isHealthy || pod.GetDeletionTimestamp() != nil
		}), deletionProgress{Progress: r})
	})
}

// hasRestarted is true for a crash-looping pod also in the moment when it is Ready.
func hasRestarted(pod *kube.Live) bool {
	return slices.ContainsFunc(kube.GetMaps(pod.Unstructured.Object, "status.containerStatuses"), func(status map[string]any) bool {
		return time.Since(kube.GetTime(status, "lastState.terminated.finishedAt")) < recentExitPeriod
	})
}
