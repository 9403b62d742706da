package command

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/execute"
	"github.com/gkeup/gkeup/internal/google/resource"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/release/schedule"
	"github.com/gkeup/gkeup/internal/report"
)

// This file adds the Google Cloud resources beside the cluster to the plans of apply and destroy.

// parseResources returns the Google Cloud documents of in, other than the Cluster document, and their errors.
func parseResources(in input) (documents []*resource.Document, _ error) {
	var errs []error
	for _, declared := range in.Resources {
		document, err := resource.ParseDocument(declared.File, declared.Node)
		documents, errs = append(documents, document), append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return documents, nil
}

// validateResources returns the errors between the Google Cloud documents, and in the outputs that they use.
func validateResources(s session, documents []*resource.Document, objects []kube.Object) error {
	var outputNames []string
	if len(objects) > 0 {
		outputNames = s.newOutputRequest(s.Namespace).ListNames(objects)
	}
	return resource.Validate(documents, s.Cluster.Project, append(outputNames, "cluster_name"))
}

// listResources returns the declared and the provisioned documents. The target must be resolved.
func (in input) listResources() []*resource.Document {
	return slices.Concat(in.resources, in.document.ListProvisionedDocuments())
}

// needsOnlyProject reports whether the run has nothing but Google Cloud documents, and names no cluster.
func (in input) needsOnlyProject(s session) bool {
	return len(in.Resources) > 0 && in.document == nil && !in.hasWorkloads() && s.Cluster.Cluster+s.Kubeconfig+s.Context == ""
}

// resolveInputTarget is resolveTarget, but the target of a run that needs only a project has no cluster name, so its cluster is absent.
func resolveInputTarget(ctx context.Context, s session, in input) (target, error) {
	if !in.needsOnlyProject(s) {
		return s.resolveTarget(ctx, in.document)
	}
	t, err := s.resolveGoogleTarget(ctx, s.Cluster)
	if err == nil {
		s.reporter.SetTarget("projects/" + t.name.Project)
	}
	return t, err
}

// planResources adds what all commands share to options, and plans documents.
func planResources(ctx context.Context, r *run, documents []*resource.Document, options resource.Options) (resource.Plan, error) {
	google, err := r.getGoogleClient()
	if err != nil {
		return resource.Plan{}, err
	}
	options.Project, options.AllowDelete = r.name.Project, r.AllowDelete
	if r.google == nil {
		options.Project, _ = google.GetProject(ctx) // PlanResources rejects a document that has no project.
	}
	if r.name.Cluster != "" {
		options.Owner.Cluster = r.name.Project + "/" + r.name.Location + "/" + r.name.Cluster
	}
	if r.key.Name != "" {
		options.Owner.Release = r.key.Namespace + "/" + r.key.Name
	}
	ctx, cancel := context.WithTimeout(ctx, r.ClusterTimeout)
	defer cancel()
	return resource.PlanResources(ctx, google.Client, documents, options)
}

// allowsResourceDeletion reports whether allow_delete names a Google Cloud kind. With a kubeconfig, such a kind is a custom resource.
func allowsResourceDeletion(r *run) bool { return r.google != nil && resource.IsNamedIn(r.AllowDelete) }

// planDesiredResources sets a.resources. It sends no request if neither the manifests nor allow_delete have such a kind.
func (a *application) planDesiredResources(ctx context.Context) error {
	documents := a.input.listResources()
	if len(documents) == 0 && !allowsResourceDeletion(a.run) {
		return nil
	}
	previousInventory := a.resources.Inventory
	planned, err := planResources(ctx, a.run, documents, resource.Options{
		ManagesCluster: a.input.document != nil, ClusterReferences: a.cluster.ListReferences(), Adopt: a.Adopt,
		IsEphemeral:    a.TTL > 0 && (a.cluster == nil || isEphemeral(a.cluster.GetExpiry()) || a.Release != ""),
		MakesPermanent: a.TTL == policy.Never,
		IsSelected:     func(ref report.Ref) bool { return a.Selection.Includes(ref, report.Ref{}) },
	})
	a.resources = planned
	a.resources.Inventory = previousInventory.Merge(planned.Inventory)
	return err
}

// addResourceSteps adds a.resources to p, with the changes that the record sets have for the current outputs.
func (a *application) addResourceSteps(ctx context.Context, p *plan.Plan) (err error) {
	resources := a.resources
	if slices.ContainsFunc(resources.Steps, resource.Step.UsesOutputs) {
		var client *kube.Client
		if a.store != nil {
			client = a.store.Client()
		}
		// An output that has no value yet remains a placeholder, and its step reports the error.
		values, _ := a.newOutputs().FetchValues(ctx, client, execute.NewResult(p).ListLiveObjects(), false)
		resources, err = resources.ExpandOutputs(values)
	}
	p.Steps = schedule.DeployResources(p.Steps, resources, a.WaitForURL != "" && !strings.Contains(a.WaitForURL, "${"))
	p.Messages = append(p.Messages, resources.Warnings...)
	return err
}

// addResourceDeletions adds to p the deletion of the resources that the release or, with deletesCluster, the cluster owns.
// It sends no request unless the manifests, allow_delete, the record or the cluster's labels show that there can be some.
func (d destruction) addResourceDeletions(ctx context.Context, p *plan.Plan, deletesCluster bool) error {
	var record plan.Record
	if d.store != nil {
		record, _ = d.store.Record()
	}
	documents := d.input.listResources()
	mayHaveResources := d.hadResources || len(documents)+len(record.Google.Projects) > 0 || deletesCluster && d.cluster.HasResources()
	if !mayHaveResources && !allowsResourceDeletion(d.run) {
		return nil
	}
	options := resource.Options{IsDestroy: true, ManagesCluster: deletesCluster, Inventory: record.Google, IsEphemeral: isEphemeral(record.Expiry)}
	if !deletesCluster {
		options.ClusterReferences = d.cluster.ListReferences()
	}
	if deletesCluster || d.key.Name == "" { // Without a cluster, only the markers tell whether a ttl applies.
		options.IsEphemeral = options.IsEphemeral || d.isClusterAbsent() || d.cluster != nil && isEphemeral(d.cluster.GetExpiry())
	}
	resources, err := planResources(ctx, d.run, documents, options)
	p.Steps, p.CommittedRecord.Google = schedule.DestroyResources(p.Steps, resources), resources.Inventory
	p.Messages = append(p.Messages, resources.Warnings...)
	return err
}

// destroyResources deletes the resources of a target whose cluster is absent.
func (d destruction) destroyResources(ctx context.Context) error {
	_, err := d.executePlans(ctx, approval{confirm: d.ConfirmPlan}, func(ctx context.Context, _ execute.Result) (proposal, error) {
		p := plan.NewDeletion()
		return proposal{Plan: p}, d.addResourceDeletions(ctx, p, true)
	})
	return err
}
