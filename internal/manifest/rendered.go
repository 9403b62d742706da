package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/manifest/document"
	"github.com/gkeup/gkeup/internal/manifest/kustomize"
	"github.com/gkeup/gkeup/internal/report"
)

// RenderOptions are the settings of an item of a kustomization's helmCharts.
type RenderOptions struct {
	IncludeCRDs bool
	KubeVersion string
	APIVersions []string
	// RegisterSecret receives each part of the output that depends on a secret input.
	RegisterSecret func(string)
}

// ParseRenderedTemplate returns the validated objects in text, the output of chart's template at templatePath.
// It applies Options.Images, masks the values of Secrets and drops test hooks, but substitutes no variables.
// Sources have no line, because the lines of text are not the template's. It is safe for concurrent use.
func (s Set) ParseRenderedTemplate(chart Chart, templatePath, text string) ([]kube.Object, error) {
	result := s.parseRendered(chart, templatePath, text)
	if result.Limits.IsExceeded() {
		result.Errors = []*report.Failure{result.Limits.GetFailure()}
	}
	for _, failure := range slices.Concat(result.Errors, result.warnings) {
		if failure.Source.Line > 0 {
			failure.Message += fmt.Sprintf(" (line %d of the rendered output)", failure.Source.Line)
		}
		failure.Source.Line = 0
	}
	for i := range result.objects {
		result.objects[i].Source.Line = 0
	}
	result.reportSecretsAndWarnings()
	return result.objects, errors.Join(result.ListErrors()...)
}

// ParseProbe is ParseRenderedTemplate for output that is only compared: it ignores validation errors, and logs and masks nothing.
func (s Set) ParseProbe(chart Chart, templatePath, text string) []kube.Object {
	return s.parseRendered(chart, templatePath, text).objects
}

func (s Set) parseRendered(chart Chart, templatePath, text string) *chunkResult {
	result := s.loader.newResult(templatePath)
	result.Limits, result.renderedChart = &document.LimitTracker{}, &chart // a chart is rendered several times in a run
	result.addDocuments(result.ParseRendered(text)...)
	return result
}

// CheckImagesUsed returns an error for each item of Options.Images that matched no container.
// LoadManifests calls it unless there are Charts. In that case, call it after all charts were rendered.
func (s Set) CheckImagesUsed() error {
	if s.loader.decrypter.HasSkippedFiles() {
		return nil
	}
	return s.loader.transformer.CheckImagesUsed()
}

// renderKustomizeChart implements kustomize.Options.RenderChart.
func (l *loader) renderKustomizeChart(item kustomize.HelmChart) (roots []*yaml.Node, errs []*report.Failure) {
	r := l.newResult(item.Source.File)
	chart := &Chart{Name: cmp.Or(item.ReleaseName, "release-name"), Namespace: l.transformer.ExpandVariables(item.Namespace).Text, Source: item.Source, Version: item.Version}
	localPath := filepath.Join(item.ChartHome, item.Name)
	if item.Repo != "" { // kustomize prefers a copy that it downloaded earlier
		localPath = filepath.Join(item.ChartHome, item.Name+"-"+item.Version, item.Name)
	}
	if _, err := os.Stat(resolveRelativePath(r.File, localPath)); err == nil || item.Repo == "" {
		r.setChartLocation(chart, localPath, "", item.Source.Line)
	} else {
		r.setChartLocation(chart, item.Name, item.Repo, item.Source.Line)
	}
	r.addKustomizeValues(chart, item)
	if r.Errors != nil {
		return nil, r.Errors
	}
	text, err := l.options.RenderChart(*chart, RenderOptions{
		IncludeCRDs: item.IncludeCRDs, KubeVersion: item.KubeVersion, APIVersions: item.ApiVersions, RegisterSecret: l.reporter.RegisterSecretInput,
	})
	for _, failure := range report.ListFailures(err) {
		failure.Source = cmp.Or(failure.Source, item.Source)
		r.Errors = append(r.Errors, &failure)
	}
	output := document.Parser{Limits: l.limits}
	roots = output.ParseRendered(text)
	for _, failure := range output.Errors {
		r.AddErrorf(item.Source.Line, failure.Hint, "%s (line %d of the rendered output)", failure.Message, failure.Source.Line)
	}
	return roots, r.Errors
}

// addKustomizeValues appends the values of item to chart, in the order that its valuesMerge selects.
func (r *chunkResult) addKustomizeValues(chart *Chart, item kustomize.HelmChart) {
	if item.ValuesFile != "" && (item.ValuesMerge != "replace" || item.InlineValues == nil) {
		r.addValuesFile(chart, resolveRelativePath(r.File, item.ValuesFile), item.Source)
	}
	if item.InlineValues != nil {
		r.addValues(chart, item.InlineValues)
	}
	switch item.ValuesMerge {
	case "", "override", "replace":
	case "merge":
		if slices.Reverse(chart.Values); item.ValuesFile == "" {
			r.AddErrorf(item.Source.Line, "set valuesFile, or remove valuesMerge", "valuesMerge: merge requires a valuesFile")
		}
	default:
		r.AddErrorf(item.Source.Line, "", "valuesMerge must be override, merge or replace")
	}
	for _, path := range item.AdditionalValuesFiles {
		r.addValuesFile(chart, resolveRelativePath(r.File, path), item.Source)
	}
}
