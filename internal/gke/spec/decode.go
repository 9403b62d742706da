package spec

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/gkeup/gkeup/internal/gke/schema"
	"github.com/gkeup/gkeup/internal/report"
)

// Spec is the desired state of a cluster, with the source line of every field.
type Spec struct {
	desired Message
	file    string
	// lineByPath has keys such as "nodePools[0].config.spot". The key "" is the spec itself.
	lineByPath map[string]int
}

// GetSource returns the source location of path or, if path is unset, of its closest ancestor.
func (s *Spec) GetSource(path string) report.Source {
	prefix, _ := findLongestPrefix(s.lineByPath, path)
	return report.Source{File: s.file, Line: s.lineByPath[prefix]}
}

// GetName returns spec.name, which a document may set in addition to metadata.name.
func (s *Spec) GetName() string { return getString(s.desired, "name") }

// validator collects the validation errors of a Spec.
type validator struct {
	*Spec
	ref  report.Ref
	errs []error
}

// addErrorf adds an error whose message starts with "spec." and path.
func (v *validator) addErrorf(path, hint, format string, args ...any) {
	v.errs = append(v.errs, &report.Failure{
		Ref: v.ref, Source: v.GetSource(path), Reason: report.Invalid, Hint: hint,
		Message: joinPath("spec", path) + " " + fmt.Sprintf(format, args...),
	})
}

// Decode decodes node with the API schema and returns all validation errors.
// The Spec is never nil; after an error it contains the valid fields.
func Decode(file string, cluster report.Ref, node *yaml.Node) (*Spec, error) {
	v := validator{Spec: &Spec{desired: Message{}, file: file, lineByPath: map[string]int{"": node.Line}}, ref: cluster}
	if desired, isMessage := v.decodeNode(clusterSchema, node, "").(Message); isMessage {
		v.desired = desired
	}
	v.validateSpec()
	return v.Spec, errors.Join(v.errs...)
}

// decodeNode returns nil if node is null or invalid.
func (v *validator) decodeNode(field schema.Field, node *yaml.Node, path string) any {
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
		v.addErrorf(path, "", "must be %s", kindName)
	case expectedKind == yaml.SequenceNode:
		return v.decodeList(field, node, path)
	case expectedKind == yaml.MappingNode:
		return v.decodeMapping(field, node, path)
	case field.Enum != nil && !slices.Contains(field.Enum, node.Value):
		v.addErrorf(path, report.SuggestSpelling(node.Value, field.Enum), "is %q, but must be one of %s", node.Value, strings.Join(field.Enum, ", "))
	default:
		value, typeName, err := decodeScalar(field, node.Value)
		if err == nil {
			return value
		}
		v.addErrorf(path, "", "is %q, but must be %s", node.Value, typeName)
	}
	return nil
}

func (v *validator) decodeList(field schema.Field, node *yaml.Node, path string) []any {
	values := []any{}
	for _, element := range node.Content {
		elementPath := joinIndex(path, len(values))
		v.lineByPath[elementPath] = element.Line
		if value := v.decodeNode(field.GetElement(), element, elementPath); value != nil {
			values = append(values, value)
		} else if element.ShortTag() == "!!null" {
			v.addErrorf(elementPath, "", "is empty")
		}
	}
	return values
}

func (v *validator) decodeMapping(parent schema.Field, node *yaml.Node, path string) Message {
	message, lineByKey := Message{}, map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		name, fieldPath := pair[0].Value, joinPath(path, pair[0].Value)
		v.lineByPath[fieldPath] = pair[0].Line
		field, isKnown := parent.GetFields()[name]
		if parent.IsMap {
			field, isKnown = parent.GetElement(), true
		}
		switch {
		case lineByKey[name] != 0:
			v.addErrorf(fieldPath, "", "is also set on line %d", lineByKey[name])
		case !isKnown:
			v.addErrorf(fieldPath, report.SuggestSpelling(name, getSortedKeys(parent.GetFields())), "is not a field of %s", parent.Type)
		case field.IsOutputOnly:
			v.addErrorf(fieldPath, "remove it; `gkeup export` prints a cluster without output-only fields", "is output only: GKE sets it")
		case parent.IsMap && pair[1].ShortTag() == "!!null":
			v.addErrorf(fieldPath, `write "" for an empty string`, "has no value")
		default:
			if value := v.decodeNode(field, pair[1], fieldPath); value != nil {
				message[name] = value
			}
		}
		lineByKey[name] = pair[0].Line
	}
	if fields := parent.GetFields(); parent.IsMessage() && len(lineByKey) == 0 && (len(fields) == 1 || parent.Type == "DefaultComputeClassConfig") {
		for name, field := range fields {
			if field.Type == schema.Boolean { // GKE encodes a message whose only flag is false as {}.
				message[name] = false
			}
		}
	}
	return message
}

// decodeScalar parses text by the type of field, not by its YAML tag, so that the version 1.30 does not become 1.3.
// typeName describes the expected type for an error message.
func decodeScalar(field schema.Field, text string) (value any, typeName string, err error) {
	switch field.Type {
	case schema.Boolean:
		var flag bool
		err := (&yaml.Node{Kind: yaml.ScalarNode, Value: text}).Decode(&flag)
		if text == "" {
			err = strconv.ErrSyntax
		}
		return flag, "true or false", err
	case schema.Int32:
		number, err := strconv.ParseInt(text, 10, 32)
		return float64(number), "an integer", err
	case schema.Int64:
		number, err := strconv.ParseInt(text, 10, 64)
		return strconv.FormatInt(number, 10), "an integer", err
	case schema.Number:
		number, err := strconv.ParseFloat(text, 64)
		if math.IsNaN(number) || math.IsInf(number, 0) {
			err = strconv.ErrRange
		}
		return number, "a number", err
	case schema.Duration:
		duration, err := time.ParseDuration(text)
		return strconv.FormatFloat(duration.Seconds(), 'f', -1, 64) + "s", "a duration such as 3600s or 1h", err
	case schema.Time:
		_, err := time.Parse(time.RFC3339, text)
		return text, "a time such as 2030-01-31T00:00:00Z", err
	}
	return text, "", nil
}
