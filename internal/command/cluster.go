package command

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gkeup/gkeup/internal/gke"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/readiness"
	"github.com/gkeup/gkeup/internal/report"
)

// planCluster sets and reads the target of r. It returns nil without a Cluster document, or if the run does not select that.
func planCluster(ctx context.Context, r *run, in input) (_ *gke.Plan, err error) {
	if r.target, err = r.resolveTarget(ctx, in.document); err != nil {
		return nil, err
	}
	if err := publishTarget(r, in.document); err != nil {
		return nil, err
	}
	r.reporter.StartPhase("Plan")
	if r.TTL > 0 && r.Release == "" && in.hasWorkloads() {
		r.reporter.LogWarningf(report.Source{}, report.Ref{}, "the workloads get no expiry, because only a release can have one: name it with release")
	}
	if in.document != nil {
		r.Selection.OtherRefs = []report.Ref{r.name.GetRef()}
	}
	if !in.hasWorkloads() {
		if err := r.Selection.CheckPatterns(nil); err != nil {
			return nil, err
		}
	}
	if in.document == nil || !r.Selection.Includes(r.name.GetRef(), report.Ref{}) {
		return nil, r.readExistingCluster(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, r.ClusterTimeout)
	defer cancel()
	clusterPlan, err := r.google.PlanCluster(ctx, in.document, gke.PlanOptions{
		AllowDelete: r.AllowDelete, TTL: r.TTL,
		ContainsSecret: func(text string) bool { return r.reporter.ContainsValue(text, report.SecretInput) },
		CountNodes: func(ctx context.Context, cluster *gke.Cluster) map[string]int {
			return countNodes(ctx, &run{session: r.session, target: target{google: r.google, cluster: cluster}})
		},
	})
	if err == nil {
		r.cluster = clusterPlan.Live
	}
	return clusterPlan, err
}

// countNodes reads the size of each pool from the control plane, because GKE does not report it. It returns nil on an error.
func countNodes(ctx context.Context, r *run) (counts map[string]int) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	client, _, err := r.newClient()
	if err == nil {
		counts, err = readiness.CountNodesByPool(ctx, client)
	}
	report.WarnAbout(r.reporter, err, "the pools' nodes were not counted")
	return counts
}

// configConnectorKinds create the Google Cloud resources that other objects refer to.
var configConnectorKinds = []schema.GroupKind{
	{Group: "compute.cnrm.cloud.google.com", Kind: "ComputeAddress"}, {Group: "iam.cnrm.cloud.google.com", Kind: "IAMServiceAccount"},
}

// checkGoogleResources checks the Google Cloud resources that the written objects of p refer to.
// It checks each object once per run, and none if the manifests can create such resources through Config Connector.
func checkGoogleResources(ctx context.Context, r *run, p *plan.Plan) error {
	if r.google == nil || slices.ContainsFunc(p.Objects, func(object *plan.Object) bool { return slices.Contains(configConnectorKinds, object.ID.GroupKind) }) {
		return nil
	}
	var changed []gke.ChangedObject
	for _, object := range p.Objects {
		if object.IsWritten() && r.markShown(fmt.Sprint("references of ", object.Ref)) {
			changed = append(changed, gke.ChangedObject{Unstructured: object.Desired.Unstructured, Ref: object.Ref, Source: object.Source})
		}
	}
	return r.google.CheckObjectReferences(ctx, r.name, changed)
}
