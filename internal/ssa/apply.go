// Package ssa predicts and performs the server-side apply of one object: dry runs, field ownership and diffs.
package ssa

import (
	"context"
	"reflect"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/task"
)

// Request describes the write of one object. No function modifies its objects.
type Request struct {
	Resource kube.Resource
	Desired  *unstructured.Unstructured
	// Live is nil for a create.
	Live *unstructured.Unstructured
	// KeepReplicas leaves spec.replicas of Live to an autoscaler.
	KeepReplicas bool
	// RevertEdits removes the undeclared fields that a person added.
	RevertEdits bool
	// IsApplySufficient is copied from the Prediction for Desired. False is always correct, but can cost Apply more dry runs.
	IsApplySufficient bool
	// IsDesiredApplied tells PredictWithoutDryRun that gkeup last applied this Desired, so that what admission changed in it is no difference.
	IsDesiredApplied bool
}

// getApplyObject returns the body of the apply request. If it depends on Live, it has the resource version of Live as a precondition.
func (r Request) getApplyObject() *unstructured.Unstructured {
	shared := resolveSharedFields(r.Desired, r.Live)
	object := withOutline(shared.desired, encodeOutline(r.Desired), strings.Join(shared.mergedPaths, "\n"))
	if r.KeepReplicas && r.Live != nil {
		object = kube.WithField(object, nil, "spec", "replicas")
	}
	if !shared.retained.Empty() || shared.desired != r.Desired && !reflect.DeepEqual(shared.desired, r.Desired) {
		object = r.withPrecondition(object.Object)
	}
	return object
}

// withPrecondition returns content, an object or a patch, with the resource version of Live.
func (r Request) withPrecondition(content map[string]any) *unstructured.Unstructured {
	// The client repeats a request after a conflict on a ResourceQuota, which admission reports for any object.
	if r.Resource.Plural != "resourcequotas" {
		content = kube.WithValue(content, r.Live.GetResourceVersion(), "metadata", "resourceVersion")
	}
	return &unstructured.Unstructured{Object: content}
}

func (r Request) readLive(ctx context.Context, client *kube.Client) (*unstructured.Unstructured, error) {
	return client.GetObject(ctx, r.Resource, r.Desired.GetNamespace(), r.Desired.GetName())
}

// Apply writes request.Desired, with the result that PredictUpdate predicts, and returns the server's response.
// Where a server-side apply alone has another result, patches of the content and of managedFields precede it.
func Apply(ctx context.Context, client *kube.Client, request Request) (*unstructured.Unstructured, error) {
	if request.Live != nil && !request.IsApplySufficient {
		var err error
		if request.Live, err = prepareApply(ctx, client, request); err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	result, err := applyWithRetry(ctx, client, request)
	if request.IsApplySufficient && isStaleVersionError(err) { // the same run has updated the CRD
		request.IsApplySufficient = false
		return Apply(ctx, client, request)
	}
	return result, err
}

// applyWithRetry sends the apply request. After a conflict with its precondition, it reads the object and resolves the shared fields again.
func applyWithRetry(ctx context.Context, client *kube.Client, request Request) (result *unstructured.Unstructured, err error) {
	isStale := false
	err = task.RetryWhile(ctx, func() (err error) {
		if isStale {
			if request.Live, err = request.readLive(ctx, client); err != nil {
				isStale = false
				return err
			}
		}
		object := request.getApplyObject()
		result, err = client.ApplyObject(ctx, request.Resource, object, kube.WriteOptions{})
		isStale = apierrors.IsConflict(err) && object.GetResourceVersion() != ""
		return err
	}, func(error) bool { return isStale })
	return result, err
}

// prepareApply patches the live object so that an apply of request.Desired gives its target. It returns the patched object, or nil if it was deleted.
func prepareApply(ctx context.Context, client *kube.Client, request Request) (*unstructured.Unstructured, error) {
	var (
		r      *resolver
		result resolution
	)
	// The target of an object is valid until more than its status changes.
	live, err := patchWithRetry(ctx, client, request, func(current Request) (_ map[string]any, err error) {
		if r == nil || len(Diff(r.request.Live, current.Live)) > 0 {
			r = newResolver(client, current)
			if result, err = r.resolveTarget(ctx); err != nil {
				r = nil
				return nil, err
			}
		}
		patch := current.addOutlineToPatch(result.patch)
		if isStaleVersionError(r.applyErr) {
			patch = kube.WithValue(patch, setEntryVersions(current.Live), "metadata", "managedFields")
		}
		return patch, nil
	})
	if live == nil {
		return nil, err
	}
	if request.Live = live; result.patch != nil {
		result.target = live
	}
	return patchWithRetry(ctx, client, request, func(current Request) (patch map[string]any, _ error) {
		if entries, isChanged := reassignFields(current, result); isChanged {
			patch = kube.WithValue(nil, entries, "metadata", "managedFields")
		}
		return patch, nil
	})
}

// addOutlineToPatch returns patch, unless it is nil, with the outline of the apply that follows
// it. The patch takes the atomic values that it changes from their controller, as that apply would.
func (r Request) addOutlineToPatch(patch map[string]any) map[string]any {
	if patch == nil {
		return nil
	}
	return copyOutline(r.getApplyObject(), &unstructured.Unstructured{Object: patch}).Object
}

// patchWithRetry sends the merge patch that createPatch returns for the live object, unless it is nil, with the resource version
// as a precondition. After a conflict it reads the object again. It returns the current object, or nil if that was deleted.
func patchWithRetry(ctx context.Context, client *kube.Client, request Request, createPatch func(Request) (map[string]any, error)) (*unstructured.Unstructured, error) {
	isStale := request.Live.GetAPIVersion() != request.Desired.GetAPIVersion()
	current := request
	err := task.RetryWhile(ctx, func() (err error) {
		if isStale {
			if current.Live, err = request.readLive(ctx, client); current.Live == nil {
				return err
			}
		}
		isStale = true
		patch, err := createPatch(current)
		if patch == nil {
			return err
		}
		current.Live, err = client.PatchObject(ctx, request.Resource, current.Live, current.withPrecondition(patch).Object)
		return err
	}, apierrors.IsConflict)
	if err != nil {
		return nil, err
	}
	return current.Live, nil
}

// setEntryVersions returns the managedFields of live with the API version of live in every entry.
func setEntryVersions(live *unstructured.Unstructured) (entries []map[string]any) {
	for _, manager := range kube.ListManagers(live) {
		entries = append(entries, kube.WithValue(manager.Entry, live.GetAPIVersion(), "apiVersion"))
	}
	return entries
}
