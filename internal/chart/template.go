package chart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"runtime/metrics"
	"slices"
	"strings"
	"text/template"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
)

// The limits of one render, which docs/charts.md states.
const (
	maxStepCount      = 1_000_000
	maxSequenceLength = 1_000_000
	maxHeapGrowth     = 512 << 20
	renderTimeout     = 2 * time.Minute
)

// lookupFunction is the type of the template function lookup.
type lookupFunction func(apiVersion, kind, namespace, name string) (map[string]any, error)

// executeTemplates returns the chart's non-empty output files, except its notes, sorted by path.
// If lookUp is nil, lookup finds nothing.
func (r renderer) executeTemplates(ctx context.Context, revision Revision, g *generator, lookUp lookupFunction) ([]renderedFile, error) {
	c, capabilities := r.chart, r.cluster.getCapabilities()
	if required := c.tree.Metadata.KubeVersion; required != "" && r.cluster.isVersionKnown && !chartutil.IsCompatibleRange(required, capabilities.KubeVersion.String()) {
		return nil, c.newFailure("choose another version of the chart, or upgrade the cluster",
			"the cluster's version is %s, but the chart's kubeVersion is %q", capabilities.KubeVersion.Version, required)
	}
	values, err := util.ToRenderValuesWithSchemaValidation(c.tree, c.values, c.getReleaseOptions(r.Namespace, revision), capabilities, true)
	if err != nil {
		return nil, c.newFailure("", "cannot merge the values: %v", err)
	}
	functions := g.getFunctions(revision.Time)
	if lookUp != nil {
		functions["lookup"] = lookUp
	}
	texts, err := c.runEngine(ctx, functions, values)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), error(c.newFailure("", "cannot render the chart: %s", formatTemplateError(err))))
	}
	var files []renderedFile
	for _, path := range slices.Sorted(maps.Keys(texts)) {
		if !strings.HasSuffix(path, "NOTES.txt") && strings.TrimSpace(texts[path]) != "" {
			files = append(files, renderedFile{path, texts[path]})
		}
	}
	return files, nil
}

// runEngine renders within the limits. The engine cannot be interrupted in text that tpl evaluates, which is not
// instrumented. So it runs in a goroutine, which is abandoned if it exceeds maxHeapGrowth or renderTimeout.
func (c *Chart) runEngine(ctx context.Context, functions template.FuncMap, values common.Values) (map[string]string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, renderTimeout, fmt.Errorf("the templates did not finish within the limit of %s", renderTimeout))
	defer cancel()
	addLimitFunctions(ctx, functions)
	var texts map[string]string
	done := make(chan error, 1)
	go func() {
		var err error
		texts, err = engine.Engine{CustomTemplateFuncs: functions}.RenderWithContext(ctx, c.tree, values)
		done <- err
	}()
	for maxHeapBytes, ticks := getLiveHeapBytes()+maxHeapGrowth, time.Tick(20*time.Millisecond); getLiveHeapBytes() < maxHeapBytes; {
		select {
		case err := <-done:
			return texts, err
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-ticks:
		}
	}
	return nil, fmt.Errorf("the templates use more memory than the limit of %d MiB; a value that calls tpl on itself can cause this", maxHeapGrowth>>20)
}

func getLiveHeapBytes() uint64 {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}

// addLimitFunctions adds stepFunction, and replaces the functions that allocate as much as an argument requests.
func addLimitFunctions(ctx context.Context, functions template.FuncMap) {
	stepCount := 0
	functions[stepFunction] = func() (string, error) {
		if stepCount++; stepCount > maxStepCount {
			return "", fmt.Errorf("more loop iterations and template calls than the limit of %d", maxStepCount)
		}
		return "", ctx.Err()
	}
	functions["untilStep"] = listSequence
	functions["until"] = func(count int) ([]int, error) { return listSequence(0, count, cmp.Compare(count, 0)) }
	functions["repeat"] = func(count int, text string) (string, error) {
		if count > maxHeapGrowth/max(len(text), 1) {
			return "", errors.New("the result is larger than the memory limit")
		}
		return strings.Repeat(text, count), nil
	}
}

// listSequence returns the integers from start up to or down to stop, exclusive, in increments of step.
func listSequence(start, stop, step int) ([]int, error) {
	sequence := []int{}
	for next := start; step > 0 && next < stop || step < 0 && next > stop; next += step {
		if sequence = append(sequence, next); len(sequence) > maxSequenceLength {
			return nil, fmt.Errorf("the list is longer than the limit of %d items", maxSequenceLength)
		}
	}
	return sequence, nil
}

var (
	// quotedTextPattern matches the text that tpl evaluated, which is a value and may be a secret.
	quotedTextPattern = regexp.MustCompile(`(error during tpl function execution for|cannot parse template) "(?:[^"\\]|\\.)*"`)
	// columnPattern matches a column number, which instrumentation shifts.
	columnPattern = regexp.MustCompile(`(\.\w+:\d+):\d+`)
	// stepCallPattern matches the mention of stepFunction, which the user did not write.
	stepCallPattern = regexp.MustCompile(`executing "[^"]*" at <` + stepFunction + `>:\s+error calling ` + stepFunction + `: `)
)

// formatTemplateError returns the engine's message without quoted values. It omits the middle of a long call stack.
func formatTemplateError(err error) string {
	message := quotedTextPattern.ReplaceAllString(err.Error(), "$1 a value")
	message = columnPattern.ReplaceAllString(stepCallPattern.ReplaceAllString(message, ""), "$1")
	lines := strings.Split(strings.ReplaceAll(strings.TrimPrefix(message, "template: "), ": template: ", ":\n"), "\n")
	const edgeLineCount = 8
	if len(lines) > 2*edgeLineCount+1 {
		lines = slices.Replace(lines, edgeLineCount, len(lines)-edgeLineCount, "...")
	}
	return strings.Join(lines, "\n")
}

// TextOptions are the flags of `helm template` that RenderText supports.
type TextOptions struct {
	IncludeCRDs bool
	KubeVersion string
	APIVersions []string
}

// RenderText returns one YAML stream, as `helm template` does. It has no cluster in which to store
// generated values, so it returns a failure if the output depends on one.
func (c *Chart) RenderText(ctx context.Context, options TextOptions) (string, error) {
	cluster, err := NewCluster(nil, options.KubeVersion, func(string) {})
	if err != nil {
		return "", err
	}
	cluster.apiVersions = slices.Concat(common.DefaultVersionSet, options.APIVersions)
	r := renderer{RenderOptions{Namespace: cmp.Or(c.Ref.Namespace, "default")}, c, cluster}
	revision := Revision{Number: 1, IsInstall: true, Time: time.Now()}
	first := &generator{used: generatedValues{}, mask: cluster.mask}
	files, err := r.executeTemplates(ctx, revision, first, nil)
	if err == nil && (len(first.used) > 0 || first.isTimeUsed) {
		var otherFiles []renderedFile
		otherFiles, err = r.executeTemplates(ctx, revision.shiftTime(), &generator{used: generatedValues{}, excluded: first.used, mask: cluster.mask}, nil)
		if err == nil && !slices.Equal(files, otherFiles) {
			err = c.newFailure("declare it in a Chart document, or set those values explicitly", "the chart generates values that would change on every run")
		}
	}
	if options.IncludeCRDs {
		files = append(c.listCRDFiles(), files...)
	}
	var stream strings.Builder
	for _, file := range files {
		for _, document := range splitDocuments(file.text) {
			stream.WriteString("---\n" + strings.TrimSuffix(document, "\n") + "\n")
		}
	}
	return stream.String(), err
}
