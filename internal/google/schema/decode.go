package schema

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/gkeup/gkeup/internal/report"
)

// Decoder decodes one YAML document, stores the source line of every field of its spec, and collects validation errors.
type Decoder struct {
	// Ref is the object that errors name.
	Ref  report.Ref
	File string
	// lineByPath has keys such as "nodePools[0].config.spot". The key "" is the spec itself.
	lineByPath map[string]int
	errs       []error
}

// GetSource returns the source location of path in the spec or, if path is unset, of its closest ancestor.
func (d *Decoder) GetSource(path string) report.Source {
	prefix, _ := FindLongestPrefix(d.lineByPath, path)
	return report.Source{File: d.File, Line: d.lineByPath[prefix]}
}

// AddErrorf adds an error whose message starts with "spec." and path.
func (d *Decoder) AddErrorf(path, hint, format string, args ...any) {
	d.AddLineError(d.GetSource(path).Line, hint, JoinPath("spec", path)+" "+fmt.Sprintf(format, args...))
}

// AddLineError adds an error at line.
func (d *Decoder) AddLineError(line int, hint, message string) {
	d.errs = append(d.errs, &report.Failure{Ref: d.Ref, Source: report.Source{File: d.File, Line: line}, Reason: report.Invalid, Message: message, Hint: hint})
}

// TakeErrors returns the errors that were added since the last call, joined.
func (d *Decoder) TakeErrors() error {
	defer func() { d.errs = nil }()
	return errors.Join(d.errs...)
}

// DecodeFields returns the non-null values of node by key, and adds an error for each key that is not in allowedKeys.
// node is a document of kind if pathPrefix is "", and otherwise a mapping of scalars in it.
func (d *Decoder) DecodeFields(kind string, node *yaml.Node, pathPrefix string, allowedKeys ...string) map[string]*yaml.Node {
	if node.Kind != yaml.MappingNode {
		d.AddLineError(node.Line, "", strings.TrimSuffix(pathPrefix, ".")+" must be a mapping")
		return nil
	}
	values := map[string]*yaml.Node{}
	for pair := range slices.Chunk(node.Content, 2) {
		switch key, value := pair[0], pair[1]; {
		case !slices.Contains(allowedKeys, key.Value):
			hint := cmp.Or(report.SuggestSpelling(key.Value, allowedKeys), "the valid fields are "+strings.Join(allowedKeys, ", "))
			d.AddLineError(key.Line, hint, pathPrefix+key.Value+" is not a field of a "+kind+" document")
		case pathPrefix != "" && value.Kind != yaml.ScalarNode:
			d.AddLineError(key.Line, "", pathPrefix+key.Value+" must be a scalar")
		case value.ShortTag() != "!!null":
			values[key.Value] = value
		}
	}
	return values
}

// DecodeSpec decodes node as the message root. The result is never nil; after an error it contains the valid fields.
func (d *Decoder) DecodeSpec(root Field, node *yaml.Node) Message {
	d.lineByPath = map[string]int{"": node.Line}
	if message, isMessage := d.decodeNode(root, node, "").(Message); isMessage {
		return message
	}
	return Message{}
}

// decodeNode returns nil if node is null or invalid.
func (d *Decoder) decodeNode(field Field, node *yaml.Node, path string) any {
	expectedKind, kindName := yaml.ScalarNode, "a scalar"
	switch {
	case field.IsList:
		expectedKind, kindName = yaml.SequenceNode, "a list"
	case field.IsMap, field.IsMessage():
		expectedKind, kindName = yaml.MappingNode, "a mapping"
	}
	switch {
	case node.ShortTag() == "!!null":
	case node.Kind != expectedKind:
		d.AddErrorf(path, "", "must be %s", kindName)
	case expectedKind == yaml.SequenceNode:
		return d.decodeList(field, node, path)
	case expectedKind == yaml.MappingNode:
		return d.decodeMapping(field, node, path)
	case field.Enum != nil && !slices.Contains(field.Enum, node.Value):
		d.AddErrorf(path, report.SuggestSpelling(node.Value, field.Enum), "is %q, but must be one of %s", node.Value, strings.Join(field.Enum, ", "))
	default:
		value, typeName, err := decodeScalar(field, node.Value)
		if err == nil {
			return value
		}
		d.AddErrorf(path, "", "is %q, but must be %s", node.Value, typeName)
	}
	return nil
}

func (d *Decoder) decodeList(field Field, node *yaml.Node, path string) []any {
	values := []any{}
	for _, element := range node.Content {
		elementPath := JoinIndex(path, len(values))
		d.lineByPath[elementPath] = element.Line
		if value := d.decodeNode(field.GetElement(), element, elementPath); value != nil {
			values = append(values, value)
		} else if element.ShortTag() == "!!null" {
			d.AddErrorf(elementPath, "", "is empty")
		}
	}
	return values
}

func (d *Decoder) decodeMapping(parent Field, node *yaml.Node, path string) Message {
	message, lineByKey := Message{}, map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		name, fieldPath := pair[0].Value, JoinPath(path, pair[0].Value)
		d.lineByPath[fieldPath] = pair[0].Line
		field, isKnown := parent.GetFields()[name]
		if parent.IsMap {
			field, isKnown = parent.GetElement(), true
		}
		switch {
		case lineByKey[name] != 0:
			d.AddErrorf(fieldPath, "", "is also set on line %d", lineByKey[name])
		case !isKnown:
			d.AddErrorf(fieldPath, report.SuggestSpelling(name, GetSortedKeys(parent.GetFields())), "is not a field of %s", parent.Type)
		case field.IsOutputOnly:
			d.AddErrorf(fieldPath, "remove it", "is output only: Google sets it")
		case parent.IsMap && pair[1].ShortTag() == "!!null":
			d.AddErrorf(fieldPath, `write "" for an empty string`, "has no value")
		default:
			if value := d.decodeNode(field, pair[1], fieldPath); value != nil {
				message[name] = value
			}
		}
		lineByKey[name] = pair[0].Line
	}
	if fields := parent.GetFields(); parent.IsMessage() && len(lineByKey) == 0 && (len(fields) == 1 || parent.Type == "DefaultComputeClassConfig") {
		for name, field := range fields {
			if field.Type == Boolean { // Google encodes a message whose only flag is false as {}.
				message[name] = false
			}
		}
	}
	return message
}

// decodeScalar parses text by the type of field, not by its YAML tag, so that the version 1.30 does not become 1.3.
// typeName describes the expected type for an error message.
func decodeScalar(field Field, text string) (value any, typeName string, err error) {
	switch field.Type {
	case Boolean:
		var flag bool
		err := (&yaml.Node{Kind: yaml.ScalarNode, Value: text}).Decode(&flag)
		if text == "" {
			err = strconv.ErrSyntax
		}
		return flag, "true or false", err
	case Int32:
		number, err := strconv.ParseInt(text, 10, 32)
		return float64(number), "an integer", err
	case Int64:
		number, err := strconv.ParseInt(text, 10, 64)
		return strconv.FormatInt(number, 10), "an integer", err
	case Number:
		number, err := strconv.ParseFloat(text, 64)
		if math.IsNaN(number) || math.IsInf(number, 0) {
			err = strconv.ErrRange
		}
		return number, "a number", err
	case Duration:
		duration, err := time.ParseDuration(text)
		return strconv.FormatFloat(duration.Seconds(), 'f', -1, 64) + "s", "a duration such as 3600s or 1h", err
	case Time:
		_, err := time.Parse(time.RFC3339, text)
		return text, "a time such as 2030-01-31T00:00:00Z", err
	}
	return text, "", nil
}
