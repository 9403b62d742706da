package command

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gkeup/gkeup/internal/gke"
	"github.com/gkeup/gkeup/internal/google/resource"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/readiness"
	"github.com/gkeup/gkeup/internal/report"
)

// planGoogleCloud sets and reads the target, and plans the cluster and the other Google Cloud resources.
func (a *application) planGoogleCloud(ctx context.Context) error {
	if err := selectTarget(ctx, a.run, a.input); err != nil {
		return err
	}
	err := a.planCluster(ctx)
	mayEnableAPI := gke.IsAPIDisabled(err) && a.input.document != nil && len(a.input.listResources()) > 0
	if err == nil || mayEnableAPI {
		err = a.planDesiredResources(ctx)
	}
	if err == nil && mayEnableAPI { // The resources' plan knows whether the API is disabled or is still propagating.
		err = a.planCluster(ctx)
	}
	return err
}

// selectTarget sets the target of r, and adds the documents beside the release to its selection.
func selectTarget(ctx context.Context, r *run, in input) (err error) {
	if r.target, err = resolveInputTarget(ctx, r.session, in); err != nil {
		return err
	}
	if err := publishTarget(r, in); err != nil {
		return err
	}
	r.reporter.StartPhase("Plan")
	if r.TTL > 0 && r.Release == "" && in.hasWorkloads() {
		r.reporter.LogWarningf(report.Source{}, report.Ref{}, "the workloads get no expiry, because only a release can have one: name it with release")
	}
	if in.document != nil {
		r.Selection.OtherRefs = []report.Ref{r.name.GetRef()}
	}
	for _, document := range in.resources {
		r.Selection.OtherRefs = append(r.Selection.OtherRefs, document.Ref())
	}
	if in.hasWorkloads() {
		return nil
	}
	return r.Selection.CheckPatterns(nil)
}

// planCluster reads the cluster, and sets a.clusterPlan if the run has and selects a Cluster document.
func (a *application) planCluster(ctx context.Context) (err error) {
	switch {
	case a.input.needsOnlyProject(a.session):
		return nil
	case a.input.document == nil || !a.Selection.Includes(a.name.GetRef(), report.Ref{}):
		return a.readExistingCluster(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, a.ClusterTimeout)
	defer cancel()
	a.clusterPlan, err = a.google.PlanCluster(ctx, a.input.document, gke.PlanOptions{
		AllowDelete: a.AllowDelete, TTL: a.TTL, HasResources: len(a.input.listResources()) > 0, IsAPIDisabled: a.resources.IsClusterAPIDisabled,
		DeclaredPaths:  a.listDeclaredPaths(),
		ContainsSecret: func(text string) bool { return a.reporter.ContainsValue(text, report.SecretInput) },
		CountNodes: func(ctx context.Context, cluster *gke.Cluster) map[string]int {
			return countNodes(ctx, &run{session: a.session, google: a.google, cluster: cluster})
		},
	})
	if err != nil {
		return err
	}
	a.cluster = a.clusterPlan.Live
	for _, drift := range a.clusterPlan.Drift {
		a.reporter.RecordDrift(drift)
	}
	return nil
}

func (a *application) listDeclaredPaths() []string {
	return resource.ListPaths(a.input.listResources(), a.name.Project)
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
func checkGoogleResources(ctx context.Context, r *run, p *plan.Plan, declaredPaths []string) error {
	if r.google == nil || slices.ContainsFunc(p.Objects, func(object *plan.Object) bool { return slices.Contains(configConnectorKinds, object.ID.GroupKind) }) {
		return nil
	}
	var changed []gke.ChangedObject
	for _, object := range p.Objects {
		if object.IsWritten() && r.markShown(fmt.Sprint("references of ", object.Ref)) {
			changed = append(changed, gke.ChangedObject{Unstructured: object.Desired.Unstructured, Ref: object.Ref, Source: object.Source})
		}
	}
	return gke.Preflight{Client: r.google.Client, DeclaredPaths: declaredPaths}.CheckObjectReferences(ctx, r.name, changed)
}
