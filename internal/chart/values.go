package chart

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/manifest"
)

var (
	// violationPattern matches one line of a schema validation error: a JSON pointer and a message.
	violationPattern = regexp.MustCompile(`(?m)^\s*- at '(.*?)': (.*)$`)
	// quotedValuePattern matches the messages that quote the value, which may be a secret.
	quotedValuePattern = regexp.MustCompile(`^'.*' (does not match pattern .*|is not valid [\w-]+).*$`)
)

// mergeValues returns the merged Content of Values.
func (c *Chart) mergeValues() (merged map[string]any) {
	for _, values := range c.Values {
		merged = loader.MergeMaps(merged, values.Content)
	}
	return merged
}

// resolveValues returns the merged values in the types that templates receive, with the result of replaceSecret for each secret.
func (c *Chart) resolveValues(replaceSecret func(string) string) map[string]any {
	resolved, _ := resolveValue(c.mergeValues(), c.tree.Values, replaceSecret).(map[string]any)
	return resolved
}

// resolveValue converts node, for which the chart has defaultValue. A large integer from a variable takes the type
// of that default. Without one it stays a json.Number, which prints its digits, and which both toYaml and printf "%s" accept.
func resolveValue(node, defaultValue any, replaceSecret func(string) string) any {
	switch node := node.(type) {
	case manifest.SecretValue:
		return node.ReplaceSecrets(replaceSecret)
	case json.Number:
		if _, isText := defaultValue.(string); isText {
			return node.String()
		}
		if integer, err := node.Int64(); err == nil && defaultValue != nil {
			return integer
		}
	case []any:
		resolved := make([]any, len(node))
		for i, item := range node {
			resolved[i] = resolveValue(item, nil, replaceSecret)
		}
		return resolved
	case map[string]any:
		defaults, _ := defaultValue.(map[string]any)
		resolved := make(map[string]any, len(node))
		for key, child := range node {
			resolved[key] = resolveValue(child, defaults[key], replaceSecret)
		}
		return resolved
	}
	return node
}

// hashSecretPaths returns "" if values hold no secret input.
func hashSecretPaths(values map[string]any) string {
	fields := getFields(values)
	maps.DeleteFunc(fields, func(_ string, f field) bool {
		_, isSecret := f.value.(manifest.SecretValue)
		return !isSecret
	})
	if len(fields) == 0 {
		return ""
	}
	return hashText(fmt.Sprint(slices.Sorted(maps.Keys(fields))))
}

// decryptDefaults moves the content of an encrypted values.yaml to the start of Values, where its secrets are tracked.
// It returns a failure for that of a subchart, whose defaults rank below those of its parent.
func (c *Chart) decryptDefaults(current *chart.Chart) error {
	errs := []error{}
	for _, subchart := range current.Dependencies() {
		errs = append(errs, c.decryptDefaults(subchart))
	}
	index := slices.IndexFunc(current.Raw, func(file *common.File) bool { return file.Name == "values.yaml" })
	if err := errors.Join(errs...); err != nil || index < 0 || kube.GetField[string](current.Values, "sops.mac") == "" {
		return err
	}
	path := current.ChartFullPath() + "/values.yaml"
	if !current.IsRoot() || c.DecryptValues == nil {
		return c.newFailure("move its encrypted values to a values file of your own", "%s is encrypted with SOPS, and cannot be decrypted there", path)
	}
	defaults, isSkipped, err := c.DecryptValues(path, current.Raw[index].Data)
	if isSkipped {
		return ErrOffline
	}
	c.Values, current.Values = slices.Concat(defaults, c.Values), map[string]any{}
	return err
}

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
