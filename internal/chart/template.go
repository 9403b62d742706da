package chart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/gkeup/gkeup/internal/report"
)

// executeTemplates returns an output with the chart's non-empty files, except its notes, sorted by path. With
// an error, the output has the inputs that were used until then, or is nil. wrapTemplateError makes that error a failure.
func (r renderer) executeTemplates(ctx context.Context, input renderInput) (*output, error) {
	c, capabilities := r.chart, r.cluster.getCapabilities()
	required := c.tree.Metadata.KubeVersion
	if required != "" && r.cluster.isVersionKnown && !chartutil.IsCompatibleRange(required, capabilities.KubeVersion.String()) {
		return nil, c.newFailure("choose another version of the chart, or upgrade the cluster",
			"the cluster's version is %s, but the chart's kubeVersion is %q", capabilities.KubeVersion.Version, required)
	}
	userValues := c.values
	if v := input.variation; v != nil && v.hasSecrets {
		userValues = c.resolveValues(v.replaceText)
	}
	values, err := util.ToRenderValuesWithSchemaValidation(c.tree, userValues, c.getReleaseOptions(r.Namespace, input.revision), capabilities, true)
	if err != nil {
		return nil, c.newFailure("", "cannot merge the values: %v", err)
	}
	current := &output{renderInput: input, values: map[call]results{}, ordinalKeys: map[call][]string{}, lookups: lookupView{}}
	current.hasSecretInput = c.secretPaths != ""
	texts, err := r.runEngine(ctx, current, values)
	if errors.Is(err, errAbandoned) {
		return nil, err
	}
	for _, path := range slices.Sorted(maps.Keys(texts)) {
		if !strings.HasSuffix(path, "NOTES.txt") && strings.TrimSpace(texts[path]) != "" {
			current.files = append(current.files, renderedFile{path, texts[path]})
		}
	}
	return current, err
}

// wrapTemplateError returns the failure for err, which executeTemplates returned with failed.
func (r renderer) wrapTemplateError(ctx context.Context, failed *output, err error) error {
	if _, isFailure := err.(*report.Failure); isFailure || ctx.Err() != nil { //nolint:errorlint // an error of lookup can wrap a failure
		return cmp.Or(context.Cause(ctx), err)
	}
	message := formatTemplateError(err)
	if failed != nil {
		message = prober{r}.maskTemplateError(ctx, failed, message)
	}
	return r.chart.newFailure("", "cannot render the chart: %s", message)
}

// runEngine renders within the limits, and records the inputs in current. The engine cannot be interrupted in text that tpl evaluates,
// which is not instrumented. So it runs in a goroutine, which is abandoned if it exceeds maxHeapGrowth or renderTimeout.
func (r renderer) runEngine(ctx context.Context, current *output, values common.Values) (map[string]string, error) {
	defer acquireRenderSlot()()
	ctx, cancel := context.WithTimeoutCause(ctx, renderTimeout, fmt.Errorf("they did not finish within the limit of %s", renderTimeout))
	defer cancel()
	functions := r.newFunctions(ctx, current)
	var texts map[string]string
	done := make(chan error, 1)
	go func() {
		var err error
		texts, err = engine.Engine{CustomTemplateFuncs: functions}.RenderWithContext(ctx, r.chart.tree, values)
		done <- err
	}()
	for maxHeapBytes, ticks := getLiveHeapBytes()+maxHeapGrowth, time.Tick(20*time.Millisecond); getLiveHeapBytes() < maxHeapBytes; {
		select {
		case err := <-done:
			return texts, err
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", errAbandoned, context.Cause(ctx))
		case <-ticks:
		}
	}
	return nil, fmt.Errorf("%w: they use more memory than the limit of %d MiB; a value that calls tpl on itself can cause this", errAbandoned, maxHeapGrowth>>20)
}

// newFunctions returns the template functions that replace Helm's and Sprig's in the render current.
func (r renderer) newFunctions(ctx context.Context, current *output) template.FuncMap {
	g := &generator{input: current.renderInput, output: current, mask: r.cluster.mask}
	functions := g.getFunctions()
	g.addFunctions(ctx, functions)
	addLimitFunctions(functions)
	functions["toYaml"] = r.chart.yamlCache.encodeYAML
	functions["lookup"] = func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		return r.lookUp(ctx, current, lookupKey{apiVersion, kind, namespace, name})
	}
	return functions
}

var (
	// quotedTextPattern matches the text that tpl evaluated, which is a value and may be a secret.
	quotedTextPattern = regexp.MustCompile(`(error during tpl function execution for|cannot parse template) "(?:[^"\\]|\\.)*"`)
	// columnPattern matches a column number, which instrumentation shifts.
	columnPattern = regexp.MustCompile(`(\.\w+:\d+):\d+`)
	// insertedCallPattern matches the mention of a call that instrumentTemplates inserted.
	insertedCallPattern = regexp.MustCompile(`executing "[^"]*" at <gkeupEnter[^>]*>:\s+error calling gkeupEnter\w+: `)
)

// formatTemplateError returns the engine's message without quoted values. It omits the middle of a long call stack.
func formatTemplateError(err error) string {
	message := quotedTextPattern.ReplaceAllString(err.Error(), "$1 a value")
	message = columnPattern.ReplaceAllString(insertedCallPattern.ReplaceAllString(message, ""), "$1")
	lines := strings.Split(strings.ReplaceAll(strings.TrimPrefix(message, "template: "), ": template: ", ":\n"), "\n")
	const edgeLineCount = 8
	if len(lines) > 2*edgeLineCount+1 {
		lines = slices.Replace(lines, edgeLineCount, len(lines)-edgeLineCount, "...")
	}
	return strings.Join(lines, "\n")
}
