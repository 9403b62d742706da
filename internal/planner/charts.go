package planner

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gkeup/gkeup/internal/chart"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/sensitive"
	"github.com/gkeup/gkeup/internal/task"
)

// Render returns the Desired that has objects and the rendered charts, with the sensitive fields marked.
// It sets the fields of target that describe the cluster, and sends no request if there is no chart.
func (p *Planner) Render(ctx context.Context, objects []kube.Object, charts *chart.Set, target chart.Target) (plan.Desired, []*chart.Rendered, error) {
	target.Namespace = p.Key.Namespace
	if err := p.readChartInputs(ctx, charts.ListRefs(p.Key.Namespace), &target); err != nil {
		return plan.Desired{}, nil, err
	}
	renders, err := charts.Render(ctx, target)
	desired := plan.Desired{Objects: plan.WithRole(plan.Managed, objects...), IsStateless: target.IsStateless}
	for _, rendered := range renders {
		addChart(&desired, rendered, target)
	}
	for i, object := range desired.Objects {
		desired.Objects[i].Unstructured = sensitive.MarkObject(object.Unstructured, p.Reporter)
	}
	return desired, renders, err
}

func addChart(desired *plan.Desired, rendered *chart.Rendered, target chart.Target) {
	added := plan.Chart{
		Ref: rendered.Ref, Source: rendered.Document.Source, Name: rendered.Name, Version: rendered.Version, DependsOn: rendered.Document.Annotations[kube.DependsOn],
	}
	if rendered.Result != nil {
		finished := rendered.State
		finished.IsInstalled, finished.IsAdopting, finished.HelmUID = true, false, ""
		added.InitialState, added.State = rendered.State.Encode(), finished.Encode()
		added.IsInstall = !rendered.State.IsInstalled && !target.IsStateless
		desired.Objects = append(desired.Objects, plan.WithRole(plan.Managed, rendered.Objects...)...)
	}
	installation := target.Installations[rendered.Ref]
	if helm := installation.Release; helm != nil {
		added.AdoptedIDs, added.HelmSecrets = helm.Inventory, helm.Secrets
	}
	desired.Charts = append(desired.Charts, added)
	// A previous state shows that an earlier attempt has stored Helm's revision.
	if helm := installation.Release; helm != nil && helm.Deployed != nil && installation.Previous == nil {
		if desired.BeforeAdoption == nil {
			desired.BeforeAdoption = &plan.Desired{}
		}
		before := desired.BeforeAdoption
		before.Objects = append(before.Objects, plan.WithRole(plan.Managed, helm.Deployed...)...)
		before.Charts = append(before.Charts, plan.Chart{Ref: added.Ref, Source: added.Source, Name: helm.ChartName, Version: helm.ChartVersion})
	}
}

// readChartInputs sets the templates' view of the cluster in target, and the installation of each of refs.
func (p *Planner) readChartInputs(ctx context.Context, refs []report.Ref, target *chart.Target) (err error) {
	if len(refs) == 0 {
		return nil
	}
	if p.Store == nil {
		target.Cluster, err = chart.NewCluster(nil, "", p.Reporter.RegisterSecret)
		return err
	}
	client := p.Store.Client()
	err = task.RunAll(ctx, func() error {
		version, err := client.GetServerVersion(ctx)
		if err == nil {
			target.Cluster, err = chart.NewCluster(client, version, p.Reporter.RegisterSecret)
		}
		return err
	}, func() error { return p.listChartStates(ctx, refs) })
	if err != nil || p.Key.Name == "" {
		return err
	}
	installations, err := task.MapConcurrently(ctx, refs, func(ref report.Ref) (installation, error) { return p.readInstallation(ctx, target.Cluster, ref) })
	target.Installations = map[report.Ref]chart.Installation{}
	isMissing := map[string]bool{}
	for i, ref := range refs {
		target.Installations[ref] = installations[i].Installation
		isMissing[ref.Namespace] = isMissing[ref.Namespace] || installations[i].isNamespaceMissing
	}
	target.Recorded = map[kube.ID]chart.RecordedObject{}
	for _, entry := range p.live.Record.Entries {
		isApplied := !isMissing[entry.Namespace] && !entry.IsRetained && entry.Uncommitted != plan.UncommittedCreation
		target.Recorded[entry.GetID()] = chart.RecordedObject{Chart: entry.GetChartRef(), IsApplied: isApplied}
	}
	return err
}

// listChartStates adds the lists of the charts' states to the snapshot, where the planning passes find them too.
func (p *Planner) listChartStates(ctx context.Context, refs []report.Ref) error {
	isNeeded := map[kube.Query]bool{}
	for _, ref := range refs {
		for _, query := range p.Key.ListChartStateQueries(ref) {
			p.live.Lists[query] = kube.ListResult{}
			if p.Key.Name != "" && (query.Namespace != p.Key.Namespace || !p.live.IsNamespaceMissing()) {
				isNeeded[query] = true
			}
		}
	}
	lists := map[kube.Query]kube.ListResult{}
	err := kube.ListObjectsInBatch(ctx, p.Store.Client(), isNeeded, lists)
	maps.Copy(p.live.Lists, lists)
	return err
}

type installation struct {
	chart.Installation
	isNamespaceMissing bool
}

func (p *Planner) readInstallation(ctx context.Context, cluster *chart.Cluster, ref report.Ref) (found installation, err error) {
	stored, previous, err := release.ReadChartState(p.Key, ref, func(query kube.Query) kube.ListResult { return p.live.Lists[query] })
	if err != nil {
		return found, err
	}
	found.Previous = previous
	if stored.Secret == nil && (previous != nil || slices.Contains(p.live.Record.ListCharts(), ref)) {
		found.isNamespaceMissing, err = p.isNamespaceMissing(ctx, ref.Namespace)
	}
	switch {
	case err != nil, ref.Namespace == p.Key.Namespace && p.live.IsNamespaceMissing():
	case found.isNamespaceMissing && previous != nil:
		previous.MarkUninstalled()
	case previous == nil || !previous.IsFinished():
		found.Release, err = readHelmRelease(ctx, cluster, ref, p.Adopt)
	}
	switch {
	case found.Release == nil, previous == nil, previous.IsAdopting:
	case previous.HelmUID == found.Release.GetUID(): // the chart was removed before its adoption finished
		previous.BeginAdoption(found.Release)
	default: // Helm has installed the chart since that state was stored
		found.Previous = nil
	}
	return found, err
}

// isNamespaceMissing reports whether the namespace name is absent or terminating. One that cannot be read is assumed to exist.
func (p *Planner) isNamespaceMissing(ctx context.Context, name string) (bool, error) {
	if name == p.Key.Namespace {
		return p.live.IsNamespaceMissing(), nil
	}
	namespace, err := p.Store.Client().GetObject(ctx, kube.Namespaces, "", name)
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	return namespace == nil || namespace.GetDeletionTimestamp() != nil, err
}

// readHelmRelease returns the Helm release that the chart ref adopts, or nil. One with an unfinished command is rejected unless adopt is true.
func readHelmRelease(ctx context.Context, cluster *chart.Cluster, ref report.Ref, adopt bool) (*chart.Release, error) {
	found, err := cluster.ReadRelease(ctx, ref.Namespace, ref.Name)
	if err != nil {
		return nil, fmt.Errorf("cannot read the Helm release of %s: %w", ref, err)
	}
	if found != nil && found.IsInProgress() && !adopt {
		return nil, &report.Failure{
			Ref: ref, Reason: report.Rejected, Hint: "wait for that Helm command to finish; if it was killed, set adopt",
			Message: fmt.Sprintf("revision %d of the Helm release has the status %s", found.Number, found.Status),
		}
	}
	return found, nil
}
