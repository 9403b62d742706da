package planner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/distribution/reference"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/registry"
	"github.com/gkeup/gkeup/internal/release"
	"github.com/gkeup/gkeup/internal/release/images"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// digestTimeout limits the resolution of one tag, so that an unreachable registry delays a run only briefly.
const digestTimeout = 5 * time.Second

// ImageSetter gives the objects of desired their final image references, once p has read the live ones.
type ImageSetter func(ctx context.Context, p *Planner, desired *plan.Desired) (isChanged bool, err error)

// RestoreImages is the ImageSetter of a stored revision.
func RestoreImages(_ context.Context, p *Planner, desired *plan.Desired) (bool, error) {
	if len(desired.ImageDigests) == 0 {
		return false, nil
	}
	return p.updateObjects(desired, func(objects []kube.Object) ([]kube.Object, error) {
		return images.RestoreDigests(objects, images.State{Digests: desired.ImageDigests, GetLive: p.getLive}), nil
	})
}

// Digests resolves the tags of the images input in the background.
type Digests struct {
	// Items is the images input.
	Items []string
	// Wait blocks until it can return images.State.Digests. It returns an error for each tag that
	// its registry reports as absent. The first call logs other errors as warnings.
	Wait func() (map[string]string, error)
}

// StartResolvingDigests returns immediately. It resolves those of references that have a tag and no digest.
func StartResolvingDigests(ctx context.Context, references []string, client *registry.Client, reporter *report.Reporter) Digests {
	tags := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(references))), func(image string) bool {
		name, _ := reference.ParseNormalizedNamed(image) // ParseImage has validated it
		_, hasTag := name.(reference.Tagged)
		_, hasDigest := name.(reference.Digested)
		return !hasTag || hasDigest
	})
	resolved, errs := make([]string, len(tags)), make([]error, len(tags))
	var running sync.WaitGroup
	for i, tag := range tags {
		running.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, digestTimeout)
			defer cancel()
			name, _ := reference.ParseNormalizedNamed(tag)
			resolved[i], errs[i] = client.ResolveDigest(ctx, name.String())
		})
	}
	return Digests{Wait: sync.OnceValues(func() (map[string]string, error) {
		running.Wait()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		digests := map[string]string{}
		for i, tag := range tags {
			digests[tag] = resolved[i]
			errs[i] = reportRegistryError(tag, errs[i], reporter)
		}
		return digests, errors.Join(errs...)
	})}
}

// reportRegistryError returns a failure if err shows that tag does not exist, and logs any other err.
func reportRegistryError(tag string, err error, reporter *report.Reporter) error {
	var cause string
	switch {
	case err == nil:
		return nil
	case registry.IsNotFound(err):
		return &report.Failure{
			Reason: report.Invalid, Message: "images: " + tag + " does not exist in its registry", Hint: "push the image first, correct the tag, or set pin_images to false",
		}
	case registry.IsAccessDenied(err):
		cause = "the registry denied access"
	case errors.Is(err, context.DeadlineExceeded):
		cause = fmt.Sprint("the registry did not respond within ", digestTimeout)
	default:
		cause = err.Error()
	}
	reporter.LogWarningf(report.Source{}, report.Ref{}, "images: cannot resolve %s to a digest: %s; deploying by tag, except where that tag already has a digest", tag, cause)
	return nil
}

// SetImages is the ImageSetter of manifests.
func (d Digests) SetImages(ctx context.Context, p *Planner, desired *plan.Desired) (bool, error) {
	digests, err := d.Wait()
	if err != nil {
		return false, err
	}
	desired.ImageDigests = maps.Clone(digests)
	state := images.State{Digests: digests, GetLive: p.getLive, Stored: p.live.Record.Images}
	return p.updateObjects(desired, func(objects []kube.Object) (_ []kube.Object, err error) {
		if err := checkUnresolvedTags(objects, state); err != nil {
			return nil, err
		}
		state.Pods, err = p.listPods(ctx, images.ListPodNamespaces(objects, state))
		objects = images.SetImages(objects, state)
		desired.Images = images.ListDeployedItems(d.Items, digests, objects)
		return objects, err
	})
}

// checkUnresolvedTags returns a failure for each tag whose new build, if there is one, the run would skip.
func checkUnresolvedTags(objects []kube.Object, state images.State) error {
	var errs []error
	for _, tag := range slices.Sorted(maps.Keys(state.Digests)) {
		if state.Digests[tag] == "" && images.CanHaveMoved(tag, objects, state) {
			errs = append(errs, &report.Failure{
				Reason: report.Rejected, Message: "images: " + tag + " is already deployed and may have moved, but its registry did not resolve it",
				Hint: "let the runner reach and read the registry (roles/artifactregistry.reader, or docker login), " +
					"pass the digest or a tag with the commit hash, or set pin_images to false",
			})
		}
	}
	return errors.Join(errs...)
}

func (p *Planner) getLive(id kube.ID) *unstructured.Unstructured {
	if live := p.live.Objects[id]; live != nil {
		return live.Unstructured
	}
	return nil
}

func (p *Planner) listPods(ctx context.Context, namespaces []string) (map[string][]*unstructured.Unstructured, error) {
	lists, err := task.MapConcurrently(ctx, namespaces, func(namespace string) ([]*unstructured.Unstructured, error) {
		pods, _, err := p.Store.Client().ListObjects(ctx, kube.Query{Resource: kube.Pods, Namespace: namespace, OmitManagedFields: true})
		if apierrors.IsForbidden(err) { // the running digest is unknown, so the tag is pinned
			return nil, nil
		}
		return pods, err
	})
	if err != nil {
		return nil, fmt.Errorf("list pods to compare their image digests: %w", err)
	}
	pods := map[string][]*unstructured.Unstructured{}
	for i, namespace := range namespaces {
		pods[namespace] = lists[i]
	}
	return pods, nil
}

// updateObjects calls update with the Managed objects of desired, in their namespaces, and replaces those that it returns as copies.
func (p *Planner) updateObjects(desired *plan.Desired, update func([]kube.Object) ([]kube.Object, error)) (isChanged bool, _ error) {
	var indexes []int
	var located []kube.Object
	for i, object := range desired.Objects {
		if object.Role != plan.Managed {
			continue
		}
		if namespace := release.ResolveID(object.Object, p.live).Namespace; namespace != object.GetNamespace() {
			object.Unstructured = kube.WithField(object.Unstructured, namespace, "metadata", "namespace")
		}
		indexes = append(indexes, i)
		located = append(located, object.Object)
	}
	updated, err := update(located)
	desired.Objects = slices.Clone(desired.Objects)
	for i, object := range updated {
		if object.Unstructured != located[i].Unstructured {
			desired.Objects[indexes[i]].Object = object
			isChanged = true
		}
	}
	return isChanged, err
}
