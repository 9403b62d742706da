package chart

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
)

var (
	// violationPattern matches one line of a schema validation error: a JSON pointer and a message.
	violationPattern = regexp.MustCompile(`(?m)^\s*- at '(.*?)': (.*)$`)
	// quotedValuePattern matches the messages that quote the value, which may be a secret.
	quotedValuePattern = regexp.MustCompile(`^'.*' (does not match pattern .*|is not valid [\w-]+).*$`)
)

// validateValues checks the values against the schema of the chart and of each enabled subchart.
func (c *Chart) validateValues() error {
	values, err := util.CoalesceValues(c.tree, c.values)
	if err != nil {
		return c.newFailure("", "cannot merge the values: %v", err)
	}
	return c.validateSchemas(c.tree, values, nil)
}

// validateSchemas validates the values of current, which are at path in the values of the root chart.
func (c *Chart) validateSchemas(current *chart.Chart, values map[string]any, path []string) error {
	var errs []error
	if current.Schema != nil {
		err := util.ValidateAgainstSingleSchema(values, current.Schema)
		schemaPath := current.ChartFullPath() + "/values.schema.json"
		if _, isViolation := errors.AsType[util.JSONSchemaValidationError](err); isViolation {
			errs = c.listViolations(err, schemaPath, path)
		} else if err != nil && strings.Contains(err.Error(), "external schema $ref") {
			c.Warnings = append(c.Warnings, schemaPath+" is not checked: it has a $ref to another file or a URL")
		} else if err != nil {
			errs = append(errs, c.newFailure("", "%s is not a valid JSON schema: %v", schemaPath, err))
		}
	}
	for _, subchart := range current.Dependencies() {
		if subchartValues, isMap := values[subchart.Name()].(map[string]any); isMap {
			errs = append(errs, c.validateSchemas(subchart, subchartValues, append(slices.Clone(path), subchart.Name())))
		}
	}
	return errors.Join(errs...)
}

// listViolations returns at least one failure. Each names a field of the values and the file that sets it, but no value.
func (c *Chart) listViolations(err error, schemaPath string, prefix []string) (failures []error) {
	for _, match := range violationPattern.FindAllStringSubmatch(err.Error(), -1) {
		path := slices.Concat(prefix, strings.Split(match[1], "/")[1:])
		message := quotedValuePattern.ReplaceAllString(match[2], "the value $1")
		if message != "validation failed" { // the parent line of nested violations
			failures = append(failures, c.newFailure("see "+schemaPath, "%s: %s", c.describeField(path), message))
		}
	}
	if failures == nil {
		return []error{c.newFailure("", "the values do not match %s", schemaPath)}
	}
	return failures
}

// describeField returns path as templates write it, after the source location of the last values that set it.
func (c *Chart) describeField(path []string) string {
	name := strings.Join(append([]string{".Values"}, path...), ".")
	for _, values := range slices.Backward(c.Values) {
		if hasPath(values.Content, path) {
			return values.Source.String() + ": " + name
		}
	}
	return name
}

// hasPath reports whether value has the nested keys of path. It does not descend into lists, which are never merged.
func hasPath(value any, path []string) bool {
	fields, isMap := value.(map[string]any)
	if len(path) == 0 || !isMap {
		return true
	}
	child, found := fields[path[0]]
	return found && hasPath(child, path[1:])
}

// listExponentWarnings returns a warning for each large integer in values that one of files has in exponent notation.
func (c *Chart) listExponentWarnings(values map[string]any, path []string, files []renderedFile) (warnings []string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		switch value := values[key].(type) {
		case map[string]any:
			warnings = append(warnings, c.listExponentWarnings(value, append(slices.Clone(path), key), files)...)
		case float64:
			if math.Abs(value) < 1e6 || value != math.Trunc(value) {
				continue
			}
			if i := slices.IndexFunc(files, func(file renderedFile) bool { return strings.Contains(file.text, fmt.Sprint(value)) }); i >= 0 {
				warnings = append(warnings, fmt.Sprintf("%s is a large integer, which %s prints in exponent notation as Helm does; put it in quotes",
					c.describeField(append(slices.Clone(path), key)), files[i].path))
			}
		}
	}
	return warnings
}

// listChangedPaths returns the sorted paths, each after prefix, at which two sets of values differ.
func listChangedPaths(previous, current map[string]any, prefix string) (paths []string) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(previous)), maps.Keys(current))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		previousMap, _ := previous[key].(map[string]any)
		currentMap, _ := current[key].(map[string]any)
		if previousMap != nil || currentMap != nil {
			paths = append(paths, listChangedPaths(previousMap, currentMap, prefix+key+".")...)
		} else if !reflect.DeepEqual(previous[key], current[key]) {
			paths = append(paths, prefix+key)
		}
	}
	return paths
}
