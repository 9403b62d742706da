package manifest

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gkeup/gkeup/internal/manifest/document"
	"github.com/gkeup/gkeup/internal/manifest/transform"
	"github.com/gkeup/gkeup/internal/report"
)

// minExponentInteger is the lowest integer that a template prints in exponent notation if it is a float64.
const minExponentInteger = 1_000_000

// ChartValues is one document of a values file, or the inline values, with its variables substituted.
type ChartValues struct {
	Source report.Source
	// Content has the types that Helm decodes, in which every number is a float64, and two more:
	// SecretValue, and json.Number for a large integer that a variable filled.
	Content map[string]any
}

// SecretValue is a scalar of a chart's values that holds a secret input.
type SecretValue struct {
	// Value is a string or a float64.
	Value any
	// Spans are the secret parts of a string. If there are none, all of Value is secret.
	Spans []report.Span
}

// ReplaceSecrets returns Value with the result of replace for each secret part. A number becomes 1 unless that result is a number.
func (s SecretValue) ReplaceSecrets(replace func(secret string) string) any {
	if number, isNumber := s.Value.(float64); isNumber {
		if replaced, err := strconv.ParseFloat(replace(strconv.FormatFloat(number, 'f', -1, 64)), 64); err == nil {
			return replaced
		}
		return 1.0
	}
	text, _ := s.Value.(string)
	if s.Spans == nil {
		return replace(text)
	}
	var replaced strings.Builder
	copiedEnd := 0
	for _, span := range s.Spans {
		replaced.WriteString(text[copiedEnd:span.Start] + replace(text[span.Start:span.End]))
		copiedEnd = span.End
	}
	return replaced.String() + text[copiedEnd:]
}

// convertChartValue returns the scalar of ChartValues.Content for value, which node and its expansion decode to.
func (c *converter) convertChartValue(node *yaml.Node, value any, expansion transform.Expansion) any {
	if integer, isInteger := value.(int64); isInteger {
		if expansion.UsedNames != nil && max(integer, -integer) >= minExponentInteger {
			return json.Number(strconv.FormatInt(integer, 10))
		}
		value = float64(integer)
	}
	if _, isBoolean := value.(bool); isBoolean || value == nil {
		return value
	}
	if c.decrypter.IsSecret(c.getLastKey(), node.Value) {
		return SecretValue{Value: value}
	}
	if expansion.SecretSpans != nil {
		return SecretValue{value, expansion.SecretSpans}
	}
	return value
}

// getLastKey returns the key of the current node, or of the list that contains it.
func (c *converter) getLastKey() string {
	for _, element := range slices.Backward(c.path) {
		if element.index < 0 {
			return element.key
		}
	}
	return ""
}

// DecryptDefaultValues returns the plain content of the encrypted values.yaml of a chart, which errors name by path.
// It is incomplete if isSkipped, because Options.Offline prevented decryption.
func (s Set) DecryptDefaultValues(path string, content []byte) (values []ChartValues, isSkipped bool, err error) {
	result, chart := s.loader.newResult(path), &Chart{}
	result.renderedChart = chart // variables are not substituted in the files of a chart
	result.addValuesText(chart, content)
	return chart.Values, chart.HasEncryptedValues, errors.Join(result.ListErrors()...)
}

// readChartFile returns the content of the file at path, which chart lists at reference, or adds an error.
func (r *chunkResult) readChartFile(chart *Chart, path string, reference report.Source) (content []byte, isRead bool) {
	chart.filePaths = append(chart.filePaths, document.ResolvePath(path))
	content, err := r.limits.ReadFile(path, path, 0)
	if err != nil {
		failure := newReadError(path, err)
		if reference.File != "" {
			failure = document.NewError(reference, "the path is relative to this file", "the file %s %s", path, failure.Message)
		}
		r.Errors = append(r.Errors, failure)
	}
	return content, err == nil
}

// addValuesFile appends the documents of the values file at path, which is listed at reference, to the values of chart.
func (r *chunkResult) addValuesFile(chart *Chart, path string, reference report.Source) {
	content, isRead := r.readChartFile(chart, path, reference)
	if !isRead {
		return
	}
	if len(content) == 0 { // the step that generates it may have failed
		r.reporter.LogWarningf(report.Source{File: path}, report.Ref{}, "the values file is empty")
	}
	file := r.newResult(path)
	file.addValuesText(chart, content)
	r.Errors = append(r.Errors, file.Errors...)
}

// addValuesText appends the documents in content, which may be encrypted, to the values of chart.
func (r *chunkResult) addValuesText(chart *Chart, content []byte) {
	text := r.DecodeText(content)
	roots, isSkipped := r.decrypter.DecryptDocuments(&r.Parser, text, r.ParseValues(text))
	chart.HasEncryptedValues = chart.HasEncryptedValues || isSkipped
	for _, root := range roots {
		r.addValues(chart, root)
	}
}

// addValues appends the document root to the values of chart.
func (r *chunkResult) addValues(chart *Chart, root *yaml.Node) {
	if root.Kind == yaml.MappingNode {
		c := converter{chunkResult: r, valuesOwner: chart}
		chart.Values = append(chart.Values, ChartValues{r.GetSource(root.Line), c.convertMapping(root, anySchema)})
	} else if !document.IsNull(root) {
		r.AddErrorf(root.Line, `write "key: value", with a space after the colon`, "chart values must be a mapping, not %s", describeType(root))
	}
}
