package chart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/manifest"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/registry"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// Set loads the charts of the Chart documents in the background, and renders them on request.
type Set struct {
	files    manifest.Set
	reporter *report.Reporter
	// waitForCharts returns one chart for each of files.Charts. It is nil if an offline run cannot download it or decrypt its values.
	waitForCharts func() ([]*Chart, error)
	// loggedMessages keeps a repeated render from repeating its messages.
	loggedMessages map[string]bool
}

// StartLoading returns at once. With a nil client it skips the charts that would have to be downloaded.
func StartLoading(ctx context.Context, files manifest.Set, client *registry.Client, reporter *report.Reporter) *Set {
	s := &Set{files: files, reporter: reporter, loggedMessages: map[string]bool{}}
	loader := NewLoader(client)
	s.waitForCharts = sync.OnceValues(func() ([]*Chart, error) {
		return task.MapConcurrently(ctx, files.Charts, func(document manifest.Chart) (*Chart, error) {
			if document.HasEncryptedValues {
				return nil, nil
			}
			spec := newSpec(document)
			spec.Parser, spec.DecryptValues = documentParser{files, document}, files.DecryptDefaultValues
			chart, err := loader.LoadChart(ctx, spec)
			if errors.Is(err, ErrOffline) {
				return nil, nil
			}
			return chart, err
		})
	})
	go func() { _, _ = s.waitForCharts() }() // Render receives the result
	return s
}

func newSpec(document manifest.Chart) Spec {
	return Spec{
		Ref: document.GetRef(), Source: document.Source, Values: document.Values,
		Path: document.Path, Reference: document.Reference, Repository: document.Repository, Version: document.Version,
	}
}

// documentParser is the Parser for one Chart document.
type documentParser struct {
	files    manifest.Set
	document manifest.Chart
}

func (p documentParser) ParseTemplate(templatePath, text string) ([]kube.Object, error) {
	return p.files.ParseRenderedTemplate(p.document, templatePath, text)
}

func (p documentParser) ParseProbe(templatePath, text string) []kube.Object {
	return p.files.ParseProbe(p.document, templatePath, text)
}

// NewKustomizeRenderer returns the renderer for the helmCharts of kustomizations. client is nil if the run is offline.
func NewKustomizeRenderer(ctx context.Context, client *registry.Client) func(manifest.Chart, manifest.RenderOptions) (string, error) {
	loader := NewLoader(client)
	return func(document manifest.Chart, options manifest.RenderOptions) (string, error) {
		chart, err := loader.LoadChart(ctx, newSpec(document))
		if errors.Is(err, ErrOffline) {
			message := fmt.Sprintf("helmCharts: validate uses no network, and %s must be downloaded", cmp.Or(document.Path, document.Reference))
			return "", &report.Failure{Reason: report.Invalid, Message: message, Hint: "run plan instead"}
		}
		if err != nil {
			return "", err
		}
		return chart.RenderText(ctx, options)
	}
}

// Target is the cluster and the release that charts are rendered for.
type Target struct {
	Cluster *Cluster
	// Namespace is the default namespace of the Chart documents. It may be empty.
	Namespace string
	// Installations has what the cluster holds of each chart. A new chart has no entry.
	Installations map[report.Ref]Installation
	// Recorded and IsStateless are as in RenderOptions.
	Recorded          map[kube.ID]RecordedObject
	IsStateless       bool
	Rerun, Regenerate policy.Patterns
}

// Installation is what the cluster holds of one chart. Either field may be nil.
type Installation struct {
	Previous *State
	Release  *Release
}

// Rendered is the result of rendering one Chart document.
type Rendered struct {
	// Ref has its namespace.
	Ref      report.Ref
	Document manifest.Chart
	// Name and Version are those of Chart.yaml.
	Name, Version string
	// Result is nil if an offline run could not render the chart.
	*Result

	chart   *Chart
	options RenderOptions
}

// ListRefs returns the Ref of each Chart document. defaultNamespace may be empty.
func (s *Set) ListRefs(defaultNamespace string) (refs []report.Ref) {
	for _, document := range s.files.Charts {
		ref := document.GetRef()
		ref.Namespace = cmp.Or(ref.Namespace, defaultNamespace, metav1.NamespaceDefault)
		refs = append(refs, ref)
	}
	return refs
}

// Render renders all charts concurrently, and returns them in the order of their documents. It only reads from the cluster.
func (s *Set) Render(ctx context.Context, target Target) ([]*Rendered, error) {
	renders, err := s.newRenders(target)
	if err != nil || len(renders) == 0 {
		return nil, err
	}
	charts, err := s.waitForCharts()
	if err != nil {
		return nil, err
	}
	target.Cluster.AddCRDs(s.files.Objects)
	for i, chart := range charts {
		renders[i].chart = chart
		if chart != nil {
			target.Cluster.AddCRDs(chart.CRDs)
			renders[i].Name, renders[i].Version = chart.GetNameAndVersion()
			s.reporter.RegisterValue(renders[i].Name, report.PublicValue)
			s.reporter.RegisterValue(renders[i].Version, report.PublicValue)
		}
	}
	if err := renderUntilStable(ctx, target.Cluster, renders); err != nil {
		return nil, err
	}
	var errs []error
	for _, r := range renders {
		errs = append(errs, r.checkPatches(ctx))
		s.logResult(r)
	}
	return renders, errors.Join(errs...)
}

// checkPatches returns an error for each patch that matches no object of an install or of an upgrade.
// Without a cluster, whose capabilities can enable more objects, it adds a warning instead.
func (r *Rendered) checkPatches(ctx context.Context) error {
	if r.Result == nil || r.Document.CheckPatchesUsed() == nil {
		return nil
	}
	other := *r.output
	other.revision.IsInstall = !other.revision.IsInstall
	if probe, err := (prober{r.renderer}).executeProbe(ctx, &other, variation{}); err == nil {
		for _, file := range probe.files {
			prober{r.renderer}.parseProbe(file)
		}
	}
	err := r.Document.CheckPatchesUsed()
	if r.renderer.cluster.getObject != nil {
		return err
	}
	for _, failure := range report.ListFailures(err) {
		r.Warnings = append(r.Warnings, "the patch at "+failure.Source.String()+" matches no object that the chart renders without a cluster")
	}
	return nil
}

// newRenders returns one Rendered, with no result, for each Chart document. Each pattern of Regenerate must match one.
func (s *Set) newRenders(target Target) (renders []*Rendered, err error) {
	now := time.Now()
	refs := s.ListRefs(target.Namespace)
	for i, ref := range refs {
		installation := target.Installations[ref]
		renders = append(renders, &Rendered{Ref: ref, Document: s.files.Charts[i], options: RenderOptions{
			Namespace: ref.Namespace, Now: now, IsStateless: target.IsStateless, Recorded: target.Recorded,
			Previous: installation.Previous, Release: installation.Release,
			Rerun: target.Rerun.MatchesRef(ref), Regenerate: target.Regenerate.MatchesRef(ref),
		}})
	}
	for _, pattern := range target.Regenerate {
		if !slices.ContainsFunc(refs, policy.Patterns{pattern}.MatchesRef) {
			return nil, &report.Failure{Reason: report.Invalid, Message: "regenerate: " + pattern.String() + " matches no Chart document", Hint: "write Chart/NAME"}
		}
	}
	return renders, nil
}

// renderUntilStable renders again while the templates define CRDs that the capabilities lack. Otherwise the
// next run, which finds those CRDs in the cluster, would render other objects than this one.
func renderUntilStable(ctx context.Context, cluster *Cluster, renders []*Rendered) error {
	const maxPassCount = 4
	budget := semaphore.NewWeighted(maxRenderingBytes)
	for pass := 1; ; pass++ {
		err := task.ForEach(ctx, renders, func(r *Rendered) error {
			if r.chart == nil {
				return nil
			}
			weight := min(countTemplateBytes(r.chart.tree), maxRenderingBytes)
			if err := budget.Acquire(ctx, weight); err != nil {
				return err
			}
			defer budget.Release(weight)
			result, err := r.chart.Render(ctx, cluster, r.options)
			if err == nil && result.CountCRDs() >= r.CountCRDs() { // a chart may render a CRD only while the cluster lacks it
				r.Result = result
			}
			return err
		})
		hasNewKinds := false
		for _, r := range renders {
			hasNewKinds = r.Result != nil && cluster.AddCRDs(r.Objects) || hasNewKinds
		}
		if !hasNewKinds || pass == maxPassCount {
			return err
		}
	}
}

// logResult logs one line and the warnings of r.
func (s *Set) logResult(r *Rendered) {
	if r.Result == nil {
		s.reporter.LogInfof(r.Ref, "not rendered: the chart, a dependency or the key of its values needs the network; plan checks it")
		return
	}
	message := r.Name + " " + r.Version
	if r.options.Release != nil {
		message += ", adopts the Helm release"
	}
	if s.isFirstOccurrence(r.Ref, message) {
		s.reporter.LogInfof(r.Ref, "%s", message)
	}
	for _, warning := range r.Warnings {
		if s.isFirstOccurrence(r.Ref, warning) {
			s.reporter.LogWarningf(r.Document.Source, r.Ref, "%s", warning)
		}
	}
}

func (s *Set) isFirstOccurrence(ref report.Ref, message string) bool {
	key := ref.String() + " " + message
	isFirst := !s.loggedMessages[key]
	s.loggedMessages[key] = true
	return isFirst
}
