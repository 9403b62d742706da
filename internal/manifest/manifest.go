// Package manifest converts the user's files to Kubernetes objects. It finds and parses the
// files, builds kustomizations, substitutes variables and images, and validates the result offline.
//
// Each document is parsed once, to a node tree with line numbers, from which the values are
// derived by kubectl's rules. Errors never quote a value, because any value can be secret.
package manifest

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/manifest/document"
	"github.com/gkeup/gkeup/internal/manifest/sops"
	"github.com/gkeup/gkeup/internal/manifest/transform"
	"github.com/gkeup/gkeup/internal/report"
)

// Options selects the manifests and their transforms.
type Options struct {
	// Paths are files, directories, one chart, glob patterns, or "-" for Stdin.
	Paths []string
	Stdin io.Reader
	// Vars contains the vars and secrets inputs.
	Vars   transform.Vars
	Images []transform.Image
	// Names are other inputs that can contain ${NAME}. A variable that they use is not reported as unused.
	Names []string
	// Namespace is the default namespace of objects, or "" if it is not known yet.
	Namespace string
	// Offline makes a remote reference in a kustomization an error, and leaves a file with a remote SOPS key encrypted.
	Offline bool
	// Release and ValuesFiles are the name and the values of a chart in Paths.
	Release     string
	ValuesFiles []string
	// Decrypt decrypts a SOPS file. If it is nil, such a file is an error.
	Decrypt sops.DecryptFunc
	// RenderChart renders an item of a kustomization's helmCharts to one YAML stream, without a cluster. If it is nil, helmCharts is an error.
	RenderChart func(chart Chart, options RenderOptions) (string, error)
}

// Set is the content of the manifests.
type Set struct {
	// Objects are in file order, with their namespace as written.
	Objects []kube.Object
	// Cluster is nil if there is no Cluster document.
	Cluster *GoogleDocument
	// Resources are the other Google Cloud documents, in file order.
	Resources []*GoogleDocument
	// Charts are in file order, and are not rendered yet.
	Charts []Chart

	loader *loader
}

// GoogleDocument describes a cluster or another Google Cloud resource. Packages gke and resource validate its content.
type GoogleDocument struct {
	File string
	// Node is a mapping without aliases, merge keys or placeholders.
	// Plain scalars stay plain, so that the schema determines their type.
	Node *yaml.Node
}

func (d *GoogleDocument) getSource() report.Source {
	return report.Source{File: d.File, Line: d.Node.Line}
}

// LoadManifests reads options.Paths and returns all validation errors, joined.
// With an error, the Set contains the documents that could be read, for further validation.
func LoadManifests(options Options, reporter *report.Reporter) (Set, error) {
	transformer, imagesErr := transform.NewTransformer(options.Vars, options.Images)
	l := &loader{options: options, transformer: transformer, limits: &document.LimitTracker{}, reporter: reporter}
	l.decrypter = &sops.Decrypter{Decrypt: options.Decrypt, Offline: options.Offline, Reporter: reporter}
	found := findInputs(options.Paths, l.limits)
	inputs := l.readInputs(found.inputs)
	if l.limits.IsExceeded() {
		return Set{loader: l}, l.limits.GetFailure()
	}

	c := collector{loader: l, reporter: reporter, errs: found.errs, skippedPaths: found.skippedPaths}
	for _, in := range inputs {
		c.addInput(in)
	}
	c.errs = slices.Concat(c.errs, kube.FindDuplicates(c.Objects, options.Namespace), checkCharts(c.Charts, inputs, options))
	// An invalid or encrypted file can contain what appears to be missing.
	if len(c.errs) == 0 && !l.decrypter.HasSkippedFiles() {
		if c.errs = checkEmptyPaths(options.Paths, inputs); c.errs == nil {
			c.checkUnusedInputs()
		}
	}
	if slices.Sort(c.skippedPaths); len(c.skippedPaths) > 0 {
		reporter.LogInfof(report.Ref{}, "Skipped (hidden, or not manifests): %s", formatPaths(slices.Compact(c.skippedPaths)))
	}
	return c.Set, errors.Join(append(c.errs, imagesErr)...)
}

// collector merges the results of all inputs, in file order.
type collector struct {
	Set
	reporter     *report.Reporter
	errs         []error
	skippedPaths []string
}

// checkUnusedInputs warns about unused variables, and rejects unused images unless a chart can use them.
func (c *collector) checkUnusedInputs() {
	for _, text := range c.loader.options.Names {
		c.loader.transformer.ExpandVariables(text)
	}
	for _, name := range c.loader.transformer.ListUnusedVars() {
		c.reporter.LogWarningf(report.Source{}, report.Ref{}, "the variable %s is not used: no manifest contains ${%[1]s}", name)
	}
	if len(c.Charts) == 0 {
		c.errs = append(c.errs, c.CheckImagesUsed())
	}
}

func (c *collector) addInput(in *input) {
	if !in.isExplicit && !slices.ContainsFunc(in.results, func(r *chunkResult) bool { return r.IsManifest }) {
		c.skippedPaths = append(c.skippedPaths, in.path)
		return
	}
	for _, result := range in.results {
		c.addResult(result)
	}
	if omitted := in.build.OmittedFiles; len(omitted) > 0 {
		c.reporter.LogWarningf(report.Source{File: in.path}, report.Ref{}, "not in the kustomization, so not applied: %s", formatPaths(omitted))
	}
}

func (c *collector) addResult(result *chunkResult) {
	c.errs = append(c.errs, result.ListErrors()...)
	result.reportSecretsAndWarnings()
	for _, hook := range result.skippedHooks {
		c.reporter.LogInfof(hook.ref, "skipped: %s", hook.reason)
	}
	c.Charts = append(c.Charts, result.charts...)
	c.Resources = append(c.Resources, result.resources...)
	c.Objects = append(c.Objects, result.objects...)
	for _, cluster := range result.clusters {
		if c.Cluster = cmp.Or(c.Cluster, cluster); c.Cluster != cluster {
			c.errs = append(c.errs, document.NewError(cluster.getSource(), "use a separate run for each cluster",
				"a second Cluster document; the first is at %s", c.Cluster.getSource()))
		}
	}
}

// checkEmptyPaths returns an error for each of paths that contains no manifest. The step
// that generates its files may have failed, and its objects would be pruned.
func checkEmptyPaths(paths []string, inputs []*input) (errs []error) {
	hasManifests := map[string]bool{}
	for _, in := range inputs {
		if slices.ContainsFunc(in.results, func(r *chunkResult) bool { return len(r.objects)+len(r.clusters)+len(r.resources)+len(r.charts) > 0 }) {
			for _, path := range in.matchedPaths {
				hasManifests[path] = true
			}
		}
	}
	for _, path := range paths {
		if !hasManifests[path] {
			errs = append(errs, document.NewError(report.Source{File: getDisplayName(path)},
				"a manifest is YAML or JSON with apiVersion and kind; in a directory, its name ends in .yaml, .yml or .json, and a chart needs a Chart document", "no manifests found"))
		}
	}
	if len(paths) == 0 {
		errs = append(errs, document.NewError(report.Source{}, "set manifests (-f) to a file or directory", "no manifests found"))
	}
	return errs
}

func formatPaths(paths []string) string { return report.JoinTruncated(paths, 20, ", ") }
