package manifest

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/manifest/document"
	"github.com/gkeup/gkeup/internal/report"
)

const (
	chartAPIVersion = "gkeup/v1"
	chartKind       = "Chart"
	// maxChartNameLength is Helm's limit on the name of a release.
	maxChartNameLength = 53
)

// Chart is a Chart document, the short form of one, or an item of a kustomization's helmCharts.
type Chart struct {
	// Name is .Release.Name. Namespace is .Release.Namespace, or "" for the run's.
	Name, Namespace string
	Annotations     map[string]string
	Source          report.Source
	// Path is the directory or archive of a local chart, or "" for a remote chart.
	Path string
	// Reference is oci://HOST/PATH, or a chart name in the HTTP Repository. Version can be a range.
	Reference, Repository, Version string
	// Values are in merge order: a later item overrides an earlier one.
	Values []ChartValues
	// HasEncryptedValues is true if Values is incomplete, because Options.Offline prevented decryption.
	HasEncryptedValues bool

	patches      []*chartPatch
	filePaths    []string // resolved, of the values and patches
	unknownNames []string // of the placeholders that remain in Values and patches
}

// GetRef returns the chart's name in reports.
func (c Chart) GetRef() report.Ref {
	return report.Ref{Kind: chartKind, Namespace: c.Namespace, Name: c.Name}
}

// chartDocument is the schema of a Chart document.
type chartDocument struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name        string            `json:"name"`
		Namespace   string            `json:"namespace"`
		Labels      map[string]string `json:"labels"` // unused; kustomize adds them
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Chart       string         `json:"chart"`
		Repository  string         `json:"repository"`
		Version     string         `json:"version"`
		ValuesFiles []string       `json:"valuesFiles"`
		Values      map[string]any `json:"values"`
		Patches     []patchItem    `json:"patches"`
	} `json:"spec"`
}

// addChartDocument validates the Chart document node, and reads its values files.
func (r *chunkResult) addChartDocument(node *yaml.Node) {
	errorCount, chart := len(r.Errors), &Chart{Source: r.GetSource(node.Line)}
	c := converter{chunkResult: r, valuesOwner: chart}
	content := c.convertMapping(node, getSchema(chartDocumentType))
	if len(r.Errors) == errorCount {
		values := kube.GetMap(content, "spec.values")
		parsed := kube.ConvertTo[chartDocument](kube.WithValue(content, nil, "spec", "values")) // they are not only JSON
		chart.Annotations, chart.Version = parsed.Metadata.Annotations, parsed.Spec.Version
		r.checkName(node, kube.Object{Unstructured: &unstructured.Unstructured{Object: content}})
		repository := r.expandRepository(document.GetText(node, "spec", "repository"))
		r.setChartLocation(chart, parsed.Spec.Chart, repository, cmp.Or(document.FindNode(node, "spec", "chart"), node).Line)
		for i, item := range document.GetItems(document.FindNode(node, "spec", "valuesFiles")) {
			r.addValuesFile(chart, resolveRelativePath(r.File, parsed.Spec.ValuesFiles[i]), r.GetSource(item.Line))
		}
		if values != nil {
			chart.Values = append(chart.Values, ChartValues{r.GetSource(document.FindNode(node, "spec", "values").Line), values})
		}
		for i, item := range document.GetItems(document.FindNode(node, "spec", "patches")) {
			r.addPatches(chart, parsed.Spec.Patches[i], item)
		}
	}
	chart.Name, chart.Namespace = kube.GetField[string](content, "metadata.name"), kube.GetField[string](content, "metadata.namespace")
	r.addChart(chart, errorCount)
}

// userinfoPattern captures the parts of a URL before, in and after its user information.
var userinfoPattern = regexp.MustCompile(`^(\w+://)([^/@]*)(@.*)$`)

// expandRepository substitutes the variables in the URL text. A value in its user information is literal, so it is escaped.
func (r *chunkResult) expandRepository(text string) string {
	parts := userinfoPattern.FindStringSubmatch(text)
	if parts == nil {
		return r.expandVariables(text).Text
	}
	userinfo := kube.PlaceholderPattern.ReplaceAllStringFunc(parts[2], func(placeholder string) string {
		return strings.NewReplacer("+", "%20", "%3A", ":").Replace(url.QueryEscape(r.expandVariables(placeholder).Text))
	})
	return parts[1] + userinfo + r.expandVariables(parts[3]).Text
}

// addShortFormChart adds the local chart at path, with the name and values files in Options.
func (r *chunkResult) addShortFormChart(path string) {
	name := strings.TrimSuffix(filepath.Base(document.ResolvePath(path)), chartArchiveExtension)
	chart := &Chart{Name: cmp.Or(r.options.Release, name), Source: r.GetSource(0), Path: path}
	for _, valuesPath := range r.options.ValuesFiles {
		r.addValuesFile(chart, valuesPath, report.Source{})
	}
	r.addChart(chart, 0)
}

// addChart adds chart, and attributes to it the errors from the index firstError.
func (r *chunkResult) addChart(chart *Chart, firstError int) {
	if len(r.Errors) == firstError && (len(chart.Name) > maxChartNameLength || len(validation.IsDNS1123Subdomain(chart.Name)) > 0) {
		r.AddErrorf(chart.Source.Line, "set metadata.name, or release for a chart without a Chart document",
			"the name of a chart's release must have at most %d lower-case letters, digits, dashes and dots", maxChartNameLength)
	}
	for _, failure := range r.Errors[firstError:] {
		failure.Ref = chart.GetRef()
	}
	r.charts = append(r.charts, *chart)
}

// setChartLocation sets the Path, or the Reference and Repository, of chart from the fields of a document at line.
func (r *chunkResult) setChartLocation(chart *Chart, name, repository string, line int) {
	switch {
	case name == "":
		r.AddErrorf(line, "write a chart name with a repository, oci://HOST/PATH, or a local path", "spec.chart is missing or empty")
	case strings.Contains(name, "://") && (repository != "" || !strings.HasPrefix(name, "oci://")):
		r.AddErrorf(line, "write the chart's name and its repository, or only oci://HOST/PATH", "the chart is a URL, which must start with oci:// and have no repository")
	case strings.HasPrefix(name, "oci://"):
		chart.Reference = name
	case strings.HasPrefix(repository, "oci://"):
		chart.Reference = strings.TrimSuffix(repository, "/") + "/" + name
	case strings.HasPrefix(repository, "https://"), strings.HasPrefix(repository, "http://"):
		chart.Reference, chart.Repository = name, repository
	case repository != "":
		r.AddErrorf(line, "write the URL that helm repo list prints", "the repository must start with https://, http:// or oci://")
	default:
		chart.Path = resolveRelativePath(r.File, name)
		if _, err := os.Stat(chart.Path); err != nil {
			r.AddErrorf(line, "a local path is relative to this file; a remote chart needs a repository", "the chart %s cannot be read: %v", chart.Path, errors.Unwrap(err))
		}
	}
	if chart.Reference != "" && chart.Version == "" {
		r.AddErrorf(line, `set version, for example "1.2.3" or "^1.2"`, "a remote chart requires a version")
	}
}

// resolveRelativePath converts path, which is relative to the directory of file, to one relative to the working directory.
func resolveRelativePath(file, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file), path)
}

// removeChartFiles returns inputs without those that are not explicit, and are a values file, a patch or a file of a local chart.
func removeChartFiles(inputs []*input) []*input {
	var prefixes []string
	for _, in := range inputs {
		for _, result := range in.results {
			for _, chart := range result.charts {
				if prefixes = append(prefixes, chart.filePaths...); chart.Path != "" {
					prefixes = append(prefixes, document.ResolvePath(chart.Path))
				}
			}
		}
	}
	return slices.DeleteFunc(inputs, func(in *input) bool {
		return !in.isExplicit && !slices.ContainsFunc(in.results, func(r *chunkResult) bool { return r.charts != nil }) &&
			slices.ContainsFunc(prefixes, func(prefix string) bool { return document.IsWithin(in.resolvedPath, prefix) })
	})
}

// checkCharts rejects two charts with the same namespace and name, and an invalid use of the short form.
func checkCharts(charts []Chart, inputs []*input, options Options) (errs []error) {
	var objects []kube.Object
	for _, chart := range charts {
		metadata := map[string]any{"name": chart.Name, "namespace": chart.Namespace}
		content := map[string]any{"apiVersion": chartAPIVersion, "kind": chartKind, "metadata": metadata}
		objects = append(objects, kube.Object{Unstructured: &unstructured.Unstructured{Object: content}, Source: chart.Source})
	}
	shortForms := slices.DeleteFunc(slices.Clone(inputs), func(in *input) bool { return !in.isChart })
	if len(shortForms) > 1 {
		return []error{document.NewError(report.Source{File: shortForms[1].path}, "write a Chart document for each chart", "manifests lists a second chart; the first is %s", shortForms[0].path)}
	}
	if len(shortForms) == 0 && len(options.ValuesFiles) > 0 {
		errs = append(errs, document.NewError(report.Source{}, "in a Chart document, list the files under spec.valuesFiles", "values is set, but manifests lists no chart directory or archive"))
	}
	return append(errs, kube.FindDuplicates(objects, options.Namespace)...)
}
