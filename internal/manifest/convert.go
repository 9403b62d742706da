package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/manifest/document"
	"github.com/gkeup/gkeup/internal/manifest/transform"
	"github.com/gkeup/gkeup/internal/report"
)

const newerServerHint = `if the cluster is newer than gkeup and supports it, annotate the object with ` + checkFieldsAnnotation + `: "false"`

// converter converts the nodes of one object to JSON values. In the same pass,
// it substitutes variables and images, and validates each value against its schema.
type converter struct {
	*chunkResult
	allowsUnknownFields bool
	allowsPlaceholders  bool
	isSecret            bool
	isPatch             bool     // its images and annotations are handled in the patched object
	hasVariables        bool     // one was substituted
	unknownNames        []string // of the placeholders that remain
	imageOverrides      map[string]string
	valuesOwner         *Chart        // set while a Chart document or a values file is converted
	path                []pathElement // of the current node
}

// pathElement selects the value at key in a mapping, or the item at index in a list.
type pathElement struct {
	parent *fieldSchema
	key    string
	index  int // -1 in a mapping
}

// addFieldErrorf adds an error whose message starts with the current path.
func (c *converter) addFieldErrorf(line int, hint, format string, args ...any) {
	c.AddErrorf(line, hint, "%s", c.prefixPath(fmt.Sprintf(format, args...)))
}

// prefixPath returns message with the current path before it.
func (c *converter) prefixPath(message string) string {
	var path strings.Builder
	for _, element := range c.path {
		switch {
		case element.index >= 0:
			fmt.Fprintf(&path, "[%d]", element.index)
		case document.IsIdentifier(element.key):
			path.WriteString("." + element.key)
		default:
			path.WriteString(".*")
		}
	}
	if path.Len() == 0 {
		return message
	}
	return path.String()[1:] + ": " + message
}

// convertChild converts node, which is at element below the current path.
func (c *converter) convertChild(element pathElement, node *yaml.Node, schema *fieldSchema) (value any) {
	c.path = append(c.path, element)
	switch {
	case node.Kind == yaml.ScalarNode:
		value = c.convertScalar(node, schema)
	case node.Kind == yaml.MappingNode && (schema.valueType == mapType || schema.valueType == anyType):
		value = c.convertMapping(node, schema)
	case node.Kind == yaml.SequenceNode && (schema.valueType == listType || schema.valueType == anyType):
		value = c.convertList(node, schema)
	default:
		c.addTypeError(node, schema)
	}
	c.path = c.path[:len(c.path)-1]
	return value
}

func (c *converter) convertMapping(node *yaml.Node, schema *fieldSchema) map[string]any {
	result := make(map[string]any, len(node.Content)/2)
	for key, value := range document.IterateFields(node) {
		expansion := c.expandVariables(key.Value)
		name := expansion.Text
		if _, exists := result[name]; len(expansion.UsedNames) > 0 && (exists || document.FindNode(node, name) != nil) {
			c.addFieldErrorf(key.Line, "", "a variable expands this key to a duplicate of another key")
		}
		if strings.HasPrefix(name, annotationPrefix) {
			c.checkAnnotationName(key.Line, name, schema)
		}
		valueSchema := cmp.Or(schema.fields[name], schema.element)
		if valueSchema == nil && schema.valueType == mapType && !c.allowsUnknownFields {
			c.addFieldErrorf(key.Line, c.suggestField(key.Value, schema), "unknown field %s", document.QuoteKey(key.Value))
		}
		result[name] = c.convertChild(pathElement{schema, key.Value, -1}, value, cmp.Or(valueSchema, anySchema))
	}
	return result
}

// suggestField returns the hint for name, which is not a field of parent: a spelling or an indentation error.
func (c *converter) suggestField(name string, parent *fieldSchema) string {
	fields := slices.Sorted(maps.Keys(parent.fields))
	if i := slices.IndexFunc(fields, func(field string) bool { return strings.EqualFold(field, name) }); i >= 0 {
		return fmt.Sprintf("did you mean %s?", fields[i])
	}
	for _, ancestor := range slices.Backward(c.path) {
		if ancestor.parent.fields[name] != nil {
			return fmt.Sprintf("check the indentation: %s may belong beside %s", name, ancestor.key)
		}
	}
	for _, field := range fields {
		if child := parent.fields[field]; cmp.Or(child.element, child).fields[name] != nil && field != "status" {
			return cmp.Or(report.SuggestSpelling(name, fields), fmt.Sprintf("check the indentation: %s may belong under %s", name, field))
		}
	}
	if c.valuesOwner != nil {
		return cmp.Or(report.SuggestSpelling(name, fields), "the valid fields are "+strings.Join(fields, ", "))
	}
	return cmp.Or(report.SuggestSpelling(name, fields), newerServerHint)
}

func (c *converter) convertList(node *yaml.Node, schema *fieldSchema) []any {
	itemSchema := cmp.Or(schema.element, anySchema)
	result := make([]any, len(node.Content))
	for i, item := range node.Content {
		result[i] = c.convertChild(pathElement{schema, "", i}, item, itemSchema)
	}
	if itemSchema.listKey != "" && len(result) > 1 {
		return c.resolveDuplicateItems(node, result, itemSchema)
	}
	return result
}

func (c *converter) convertScalar(node *yaml.Node, schema *fieldSchema) any {
	value, err := document.DecodeScalar(node)
	if err != nil {
		c.addFieldErrorf(node.Line, "put it in quotes", "the value %v", err)
		return nil
	}
	var expansion transform.Expansion
	if text, isString := value.(string); isString {
		switch expansion = c.expandVariables(text); {
		case len(expansion.UnknownNames) > 0 && c.shouldRejectPlaceholder(schema):
			c.addFieldErrorf(node.Line, c.transformer.Vars.FormatHint(expansion.UnknownNames[0]), "${%s} has no value", expansion.UnknownNames[0])
			return value
		case len(expansion.UnknownNames) > 0 && c.isSecret && schema.valueType == bytesType && !c.allowsPlaceholders && !strings.Contains(text, "\n"):
			return value // checkSecretFields reports it
		case c.isContainerImage():
			value = c.overrideImage(node.Line, expansion.Text)
		case c.valuesOwner != nil && len(expansion.UnknownNames) > 0:
			value, c.valuesOwner.unknownNames = expansion.Text, append(c.valuesOwner.unknownNames, expansion.UnknownNames...)
		case len(expansion.UsedNames) > 0:
			value = c.coerceExpansion(expansion, document.IsPlain(node), schema)
		}
	}
	c.hasVariables = c.hasVariables || expansion.UsedNames != nil
	c.unknownNames = append(c.unknownNames, expansion.UnknownNames...)
	if !schema.isValidScalar(value) {
		c.addTypeError(node, schema)
	}
	if c.valuesOwner != nil && schema.valueType == anyType {
		return c.convertChartValue(node, value, expansion)
	}
	return value
}

// isContainerImage reports whether the current path is the image of a container, in the pod template of any kind.
func (c *converter) isContainerImage() bool {
	n := len(c.path)
	isItemImage := n >= 3 && c.path[n-1].key == "image" && c.path[n-2].index >= 0
	return isItemImage && c.valuesOwner == nil && !c.isPatch && (c.path[n-3].key == "containers" || c.path[n-3].key == "initContainers")
}

func (c *converter) overrideImage(line int, image string) string {
	replacement, err := c.transformer.OverrideImage(image)
	if err != nil {
		c.addFieldErrorf(line, "write the full repository name here, or OLD=NEW in images", "%v", err)
	}
	if replacement == "" {
		return image
	}
	if c.imageOverrides == nil {
		c.imageOverrides = map[string]string{}
	}
	c.imageOverrides[image] = replacement
	return replacement
}

// shouldRejectPlaceholder reports whether the current path is a field in which no shell or application can expand ${NAME} later.
func (c *converter) shouldRejectPlaceholder(schema *fieldSchema) bool {
	last := c.path[len(c.path)-1]
	if c.valuesOwner != nil {
		return schema.valueType != anyType
	}
	isName := last.parent.fields != nil && (last.key == "name" || last.key == "namespace" || strings.HasSuffix(last.key, "Name"))
	return c.isContainerImage() || schema.valueType != anyType && schema.valueType != bytesType && (schema.valueType != stringType || isName)
}

// leadingZerosPattern matches a decimal integer that YAML reads as octal, and captures its sign and its significant digits.
var leadingZerosPattern = regexp.MustCompile(`^([-+]?)0+([0-9]+)$`)

// coerceExpansion converts expansion to the type of the current field, or returns its text. An untyped field is converted
// only if the scalar isPlain and the variable is not secret. There, and for any secret, a number must keep its
// exact text: 010 and 1234e56 are identifiers, and a secret is masked by its text.
func (c *converter) coerceExpansion(expansion transform.Expansion, isPlain bool, schema *fieldSchema) any {
	text, isTyped := expansion.Text, slices.Contains([]valueType{integerType, booleanType, intOrStringType}, schema.valueType)
	hasSecret := expansion.SecretSpans != nil
	if !isTyped && (schema.valueType != anyType || !isPlain || hasSecret) {
		return text
	}
	if key := c.path[len(c.path)-1].key; key != "mode" && key != "defaultMode" { // file modes are octal
		text = leadingZerosPattern.ReplaceAllString(text, "$1$2")
	}
	value, _ := document.DecodePlain(text)
	_, isBoolean := value.(bool)
	if isExact := fmt.Sprint(value) == expansion.Text; value != nil && schema.isValidScalar(value) && (isExact || !hasSecret && (isTyped || isBoolean)) {
		return value
	}
	return expansion.Text
}

// addTypeError reports that node does not have the type of schema.
func (c *converter) addTypeError(node *yaml.Node, schema *fieldSchema) {
	actual, hint := ", not "+describeType(node), ""
	unquoted, err := document.DecodePlain(node.Value)
	switch isScalar := node.Kind == yaml.ScalarNode; {
	case isScalar && schema.valueType == bytesType && c.isSecret:
		actual, hint = "", "put plain text under stringData"
	case isScalar && kube.PlaceholderPattern.MatchString(node.Value):
		actual, hint = "", "check the variable's value; it cannot be a list or a mapping"
	case isScalar && schema.valueType == stringType:
		hint = "put it in quotes"
	case isScalar && !document.IsPlain(node) && err == nil && schema.isValidScalar(unquoted):
		hint = "remove the quotes"
	case schema.valueType == listType:
		hint = `start each item with "- "`
	case schema.valueType == mapType:
		hint = `write "key: value", with a space after the colon and no dash before the key`
	case schema.valueType == stringType:
		hint = `put a value in quotes if it contains ": " or starts with [ or {`
	default:
		actual = ""
	}
	c.addFieldErrorf(node.Line, hint, "must be %s%s", schema.valueType, actual)
}

// describeType names the type of node, without its value.
func describeType(node *yaml.Node) string {
	switch node.Kind {
	case yaml.MappingNode:
		return string(mapType)
	case yaml.SequenceNode:
		return string(listType)
	}
	switch value, _ := document.DecodeScalar(node); value.(type) {
	case nil:
		return "empty"
	case bool:
		return "a boolean (as unquoted on, off, yes and no are)"
	case string:
		return string(stringType)
	}
	return "a number"
}
