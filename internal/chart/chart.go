package chart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"path/filepath"
	"slices"
	"sync"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/manifest"
	"github.com/gkeup/gkeup/internal/registry"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// Spec is the content of a Chart document, except its namespace, which may depend on the cluster.
type Spec struct {
	Location
	// Ref names the document in errors. Its Name is the Helm release name.
	Ref    report.Ref
	Source report.Source
	// Values are merged in order, so the last takes precedence.
	Values []manifest.ChartValues
	// Parser is nil for a chart that only RenderText renders.
	Parser Parser
	// DecryptValues is as manifest.Set.DecryptDefaultValues.
	DecryptValues func(path string, content []byte) (values []manifest.ChartValues, isSkipped bool, err error)
}

// Parser converts the text that the file templatePath rendered to objects, which have that Template.
type Parser interface {
	ParseTemplate(templatePath, text string) ([]kube.Object, error)
	// ParseProbe omits the objects that it cannot parse, and has no side effect.
	ParseProbe(templatePath, text string) []kube.Object
}

// Chart is a loaded chart with validated values. It is immutable, so it can be rendered repeatedly and concurrently.
type Chart struct {
	Spec
	// CRDs are the objects in the crds/ directories of the chart and its enabled subcharts.
	CRDs []kube.Object
	// Warnings are the problems that do not prevent rendering.
	Warnings []string

	tree *chart.Chart
	// values are the user's, merged, in the types that templates receive.
	values map[string]any
	// secretPaths is a hash of the paths in values that hold a secret input, or "" if there is none.
	secretPaths string
	yamlCache   yamlCache
	parsedFiles sync.Map // of parsedFile, by path
}

// LoadChart loads the chart of spec with its dependencies, and validates its values.
// It returns an error that wraps ErrOffline, or failures at spec.Source.
func (l *Loader) LoadChart(ctx context.Context, spec Spec) (_ *Chart, err error) {
	c := &Chart{Spec: spec}
	if c.tree, err = l.loadTree(ctx, spec.Location, c.mergeValues(), 0); err != nil {
		return nil, c.wrapLoadError(err)
	}
	if err := c.decryptDefaults(c.tree); err != nil {
		return nil, err
	}
	c.values, c.secretPaths = c.resolveValues(func(secret string) string { return secret }), hashSecretPaths(c.mergeValues())
	if c.tree.Metadata.Type == "library" {
		return nil, c.newFailure("name an application chart that depends on it", "%s is a library chart", c.tree.Name())
	}
	if err := chartutil.ProcessDependencies(c.tree, c.values); err != nil {
		return nil, c.newFailure("", "cannot apply the values to the dependencies: %v", err)
	}
	instrumentTemplates(c.tree)
	return c, task.RunAll(ctx, c.validateValues, func() (err error) {
		c.CRDs, err = c.parseFiles(ctx, c.listCRDFiles())
		return err
	})
}

// GetNameAndVersion returns the name and the version in the chart's Chart.yaml.
func (c *Chart) GetNameAndVersion() (name, version string) {
	return c.tree.Name(), c.tree.Metadata.Version
}

func (c *Chart) newFailure(hint, format string, args ...any) *report.Failure {
	return &report.Failure{Ref: c.Ref, Source: c.Source, Reason: report.Invalid, Message: fmt.Sprintf(format, args...), Hint: hint}
}

func (c *Chart) wrapLoadError(err error) error {
	if errors.Is(err, ErrOffline) || errors.Is(err, context.Canceled) {
		return err
	}
	failure := c.newFailure("", "cannot load the chart %s: %v", cmp.Or(c.Path, c.Reference), err)
	switch {
	case registry.IsAccessDenied(err):
		failure.Reason = report.Rejected
		failure.Hint = "check the chart's name. Google's registries require roles/artifactregistry.reader; " +
			"for other hosts, run docker login, helm registry login or helm repo add, or put USER:${PASSWORD}@ in the repository URL"
	case registry.IsNotFound(err):
		failure.Hint = "check spec.chart, spec.repository and spec.version"
	}
	return failure
}

// renderedFile is the output of one template, or the content of one file in crds/.
type renderedFile struct{ path, text string }

var fileHashSeed = maphash.MakeSeed()

func (f renderedFile) computeHash() uint64 { return maphash.String(fileHashSeed, f.text) }

func (c *Chart) listCRDFiles() (files []renderedFile) {
	for _, crd := range c.tree.CRDObjects() {
		files = append(files, renderedFile{filepath.ToSlash(crd.Filename), string(crd.File.Data)})
	}
	slices.SortStableFunc(files, func(a, b renderedFile) int { return cmp.Compare(a.path, b.path) })
	return files
}

// parseFiles returns the objects of files in order, with their Template and Source. It returns none if Parser is nil.
func (c *Chart) parseFiles(ctx context.Context, files []renderedFile) ([]kube.Object, error) {
	if c.Parser == nil {
		return nil, nil
	}
	objectsByFile, err := task.MapConcurrently(ctx, files, c.parseFile)
	return slices.Concat(objectsByFile...), err
}

// parsedFile holds the objects of the renderedFile that has hash.
type parsedFile struct {
	hash    uint64
	objects []kube.Object
}

// parseFile reuses the objects of the last render if the text is the same. The caller must not modify them.
func (c *Chart) parseFile(file renderedFile) ([]kube.Object, error) {
	hash := file.computeHash()
	if last, isParsed := c.parsedFiles.Load(file.path); isParsed && last.(parsedFile).hash == hash {
		return last.(parsedFile).objects, nil
	}
	defer acquireRenderSlot()()
	objects, err := c.Parser.ParseTemplate(file.path, file.text)
	for i := range objects {
		objects[i].Source = c.Source
		replaceNullStrings(objects[i])
	}
	var errs []error
	for _, failure := range report.ListFailures(err) {
		failure.Message = file.path + ": " + failure.Message
		failure.Source, failure.Ref = c.Source, cmp.Or(failure.Ref, c.Ref)
		errs = append(errs, &failure)
	}
	if err == nil {
		c.parsedFiles.Store(file.path, parsedFile{hash, objects})
	}
	return objects, errors.Join(errs...)
}

// replaceNullStrings sets the null values in the string maps of object to "". That is what the
// server stores when Helm sends a key with no value, whereas gkeup omits such a key of a plain manifest.
func replaceNullStrings(object kube.Object) {
	paths := []string{"metadata.labels", "metadata.annotations"}
	if kind := kube.GetGroupKind(object.Unstructured); kind == kube.ConfigMap || kind == kube.Secret {
		paths = append(paths, "data", "binaryData")
	}
	for _, path := range paths {
		entries := kube.GetMap(object.Object, path)
		for key, value := range entries {
			if value == nil {
				entries[key] = ""
			}
		}
	}
}

// getReleaseOptions returns the .Release of revision in namespace.
func (c *Chart) getReleaseOptions(namespace string, revision Revision) common.ReleaseOptions {
	return common.ReleaseOptions{Name: c.Ref.Name, Namespace: namespace, Revision: revision.Number, IsInstall: revision.IsInstall, IsUpgrade: !revision.IsInstall}
}
