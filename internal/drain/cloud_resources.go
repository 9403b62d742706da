package drain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

const (
	// maxDeletionPasses limits how often an object that a controller recreates is deleted.
	maxDeletionPasses = 3
	// endpointGroupTimeout covers two runs of GKE's garbage collector for network endpoint groups, whose interval is 2 minutes.
	endpointGroupTimeout = 5 * time.Minute
	reclaimPolicyField   = "persistentVolumeReclaimPolicy"
)

var endpointGroupKind = schema.GroupKind{Group: "networking.gke.io", Kind: "ServiceNetworkEndpointGroup"}

// CloudResources are the objects of a cluster, managed by gkeup or not, that are backed by a Google Cloud resource.
type CloudResources struct {
	loadBalancers, claims []*kube.Live
	// consumers are the workloads that mount claims.
	consumers []*kube.Live
	// volumes are deleted by their provisioner after their claims; retainedVolumes are not.
	volumes, retainedVolumes []*kube.Live
	// exposedVolumes are the retainedVolumes whose reclaim policy is Delete. The deletion of a workload could cascade to them.
	exposedVolumes []*kube.Live
	// endpointGroups are garbage-collected after the load balancers and Services that use them.
	endpointGroups []*kube.Live
}

// Cleanup is the result of DeleteCloudResources.
type Cleanup struct {
	Remaining  CloudResources
	IsComplete bool
}

// ListCloudResources lists the cloud resources in all namespaces, and asks the deletion policy which of them stay.
func ListCloudResources(ctx context.Context, client *kube.Client) (CloudResources, error) {
	kinds := []schema.GroupKind{kube.Gateway, kube.Ingress, kube.Service, kube.Claim, kube.Volume, endpointGroupKind}
	lists, err := task.MapConcurrently(ctx, kinds, func(kind schema.GroupKind) ([]*kube.Live, error) {
		resource, isServed := client.GetDiscovery().GetPreferredResource(kind)
		if !isServed {
			return nil, nil
		}
		objects, err := client.ListLiveObjects(ctx, kube.Query{Resource: resource})
		if kind == endpointGroupKind && apierrors.IsForbidden(err) { // they are only waited for, never deleted
			return nil, nil
		}
		return objects, err
	})
	r := classifyResources(slices.Concat(lists...))
	if err == nil {
		r.consumers, err = listClaimConsumers(ctx, client, r.claims)
	}
	return r, err
}

// isRetained applies the deletion policy to a claim or a volume. The consent for a cluster covers its content.
func isRetained(object *unstructured.Unstructured) bool {
	target := plan.NewTarget(object)
	target.IsEphemeral = true
	return policy.Deletions{}.CheckDeletion(target) != nil
}

// classifyResources requires the claims of objects to precede the volumes.
func classifyResources(objects []*kube.Live) (r CloudResources) {
	retainedClaimUIDs := map[string]bool{}
	for _, live := range objects {
		switch u, kind := live.Unstructured, live.Resource.GroupKind(); {
		case kube.IsLoadBalancer(u), hasStandaloneEndpointGroups(u):
			r.loadBalancers = append(r.loadBalancers, live)
		case kind == endpointGroupKind:
			r.endpointGroups = append(r.endpointGroups, live)
		case kind == kube.Claim && isRetained(u):
			retainedClaimUIDs[string(u.GetUID())] = true
		case kind == kube.Claim:
			r.claims = append(r.claims, live)
		case kind != kube.Volume:
		case kube.GetField[string](u.Object, "spec."+reclaimPolicyField) != "Delete" || kube.GetMap(u.Object, "spec.claimRef") == nil:
			r.retainedVolumes = append(r.retainedVolumes, live)
		case isRetained(u) || retainedClaimUIDs[kube.GetField[string](u.Object, "spec.claimRef.uid")]:
			r.retainedVolumes = append(r.retainedVolumes, live)
			r.exposedVolumes = append(r.exposedVolumes, live)
		default:
			r.volumes = append(r.volumes, live)
		}
	}
	return r
}

// hasStandaloneEndpointGroups reports whether u is a Service that has network endpoint groups without an Ingress.
func hasStandaloneEndpointGroups(u *unstructured.Unstructured) bool {
	return kube.GetGroupKind(u) == kube.Service && strings.Contains(kube.GetAnnotation(u, "cloud.google.com/neg"), "exposed_ports")
}

// ListChanges returns the writes that DeleteCloudResources will make.
func (r CloudResources) ListChanges() []report.Change {
	var changes []report.Change
	for _, volume := range r.exposedVolumes {
		changes = append(changes, report.Change{
			Action: report.Update, Ref: volume.GetRef(), Fields: []report.Field{{Path: "spec." + reclaimPolicyField, From: "Delete", To: "Retain"}},
			Notes: []string{"its disk stays, because of a keep annotation"},
		})
	}
	for _, live := range slices.Concat(r.loadBalancers, r.consumers, r.claims) {
		changes = append(changes, report.Change{Action: report.Delete, Ref: live.GetRef()})
	}
	return changes
}

// WarnAboutLeaks logs a warning for each resource that remains in the project if the cluster is deleted now.
func (r CloudResources) WarnAboutLeaks(progress report.Progress) {
	for _, volume := range r.retainedVolumes {
		progress.LogWarningf(report.Source{}, volume.GetRef(), "its disk %s is retained, and stays in the project", getDiskName(volume))
	}
	for _, live := range r.loadBalancers {
		progress.LogWarningf(report.Source{}, live.GetRef(), "its load balancer may leak")
	}
	for _, group := range r.endpointGroups {
		progress.LogWarningf(report.Source{}, group.GetRef(), "this network endpoint group may leak: a backend service may still use it")
	}
	for _, volume := range r.volumes {
		progress.LogWarningf(report.Source{}, volume.GetRef(), "its disk %s may leak", getDiskName(volume))
	}
}

func getDiskName(volume *kube.Live) string {
	spec := kube.GetMap(volume.Unstructured.Object, "spec")
	return cmp.Or(kube.GetField[string](spec, "csi.volumeHandle"), kube.GetField[string](spec, "gcePersistentDisk.pdName"), volume.GetName())
}

// DeleteCloudResources deletes the cluster's load balancers and claims, and waits for their
// finalizers. It returns the resources that remained at the last successful list, also with an error.
func DeleteCloudResources(ctx context.Context, client *kube.Client, progress report.Progress) (CloudResources, error) {
	r, err := ListCloudResources(ctx, client)
	for passCount := 0; err == nil && len(r.loadBalancers)+len(r.claims)+len(r.volumes) > 0; passCount++ {
		if passCount == maxDeletionPasses {
			return r, &report.Failure{
				Ref: slices.Concat(r.loadBalancers, r.claims, r.volumes)[0].GetRef(), Reason: report.Rejected,
				Message: fmt.Sprintf("still exists after %d deletion passes; a controller is recreating it", maxDeletionPasses),
				Hint:    "stop that controller, then destroy again",
			}
		}
		err = task.RunAll(ctx,
			func() error { return client.DeleteAndWait(ctx, r.loadBalancers, progress) },
			func() error { return r.deleteClaims(ctx, client, progress) })
		if remaining, listErr := ListCloudResources(ctx, client); listErr == nil {
			r = remaining
		} else {
			err = cmp.Or(err, listErr)
		}
	}
	if err != nil || len(r.endpointGroups) == 0 {
		return r, err
	}
	// A group that exists after this timeout is used by a load balancer outside the cluster.
	waitCtx, cancel := context.WithTimeout(ctx, endpointGroupTimeout)
	defer cancel()
	_ = client.WaitForDeletion(waitCtx, r.endpointGroups, progress) // the next list returns the remaining groups
	return ListCloudResources(ctx, client)
}

// deleteClaims protects the retained volumes, deletes the workloads that mount the claims and then the claims, and waits for their volumes.
func (r CloudResources) deleteClaims(ctx context.Context, client *kube.Client, progress report.Progress) error {
	err := task.ForEach(ctx, r.exposedVolumes, func(volume *kube.Live) error {
		if _, err := client.PatchObject(ctx, volume.Resource, volume.Unstructured, kube.WithValue(nil, "Retain", "spec", reclaimPolicyField)); err != nil {
			return volume.WrapRequestError("cannot be retained", err)
		}
		progress.RecordAppliedChanges(report.Change{Action: report.Update, Ref: volume.GetRef()})
		return nil
	})
	if err == nil {
		err = client.DeleteAndWait(ctx, r.consumers, progress)
	}
	if err == nil {
		err = client.DeleteAndWait(ctx, r.claims, progress)
	}
	if err == nil {
		err = client.WaitForDeletion(ctx, r.volumes, progress)
	}
	return err
}

// listClaimConsumers returns the root owners of the pods that mount one of claims. An owner would recreate any other object.
func listClaimConsumers(ctx context.Context, client *kube.Client, claims []*kube.Live) ([]*kube.Live, error) {
	if len(claims) == 0 {
		return nil, nil
	}
	claimIDs := map[kube.ID]bool{}
	for _, claim := range claims {
		claimIDs[kube.GetID(claim.Unstructured)] = true
	}
	pods, err := client.ListLiveObjects(ctx, kube.Query{Resource: kube.Pods, OmitManagedFields: true})
	if err != nil {
		return nil, err
	}
	return listRootOwners(ctx, client, slices.DeleteFunc(pods, func(pod *kube.Live) bool {
		return !slices.ContainsFunc(kube.ListClaimNames(pod.Unstructured), func(name string) bool {
			return claimIDs[kube.ID{GroupKind: kube.Claim, Namespace: pod.GetNamespace(), Name: name}]
		})
	}))
}
