package gkeapi

import (
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// schemaText has a line for each message: its name, then NAME:TYPE for each field. NAME ends in !
// if it is output only; TYPE starts with [] for a list or {} for a map, and an enum's values each
// end in |. TestSchema derives it from the client library's discovery documents.
// The messages of an API other than GKE have its name as a prefix.
//
//go:embed schema.txt
var schemaText string

type field struct {
	kind     string
	readOnly bool
}

var loadMessages = sync.OnceValue(func() map[string]map[string]field {
	all := map[string]map[string]field{}
	for line := range strings.Lines(schemaText) {
		words := strings.Fields(line)
		fields := map[string]field{}
		for _, word := range words[1:] {
			name, kind, _ := strings.Cut(word, ":")
			name, readOnly := strings.CutSuffix(name, "!")
			fields[name] = field{kind, readOnly}
		}
		all[words[0]] = fields
	}
	return all
})

// explicitZeroFields are returned even if they have their zero value.
var explicitZeroFields = []string{
	"allowExternalTraffic", "enableK8sTokensViaDns", "enableK8sCertsViaDns", "enablePublicEndpoint", "IPEndpointsConfig.enabled",
	"gcpPublicCidrsAccessEnabled", "NodeNetworkConfig.enablePrivateNodes", "insecureKubeletReadonlyPortEnabled", "SwapConfig.enabled",
	"vulnerabilityMode", "workloadVulnerabilityMode", "hpaProfile",
	"cpuCfsQuota", // not in any recording; a BoolValue that defaults to true
}

// decoder validates a request against the schema, as Google's API front end does.
type decoder struct {
	// ignoresUnknownFields is set for v1, whose messages differ slightly.
	ignoresUnknownFields bool
}

// decodeValue returns value in canonical form, without output-only fields.
func (d decoder) decodeValue(value any, kind, path string) (any, error) {
	typeErr := newInvalidError("Invalid value at '%s' (%s), %s", toSnakeCase(path), getTypeName(kind), encodeJSON(value))
	if fields, isMessage := loadMessages()[kind]; isMessage || strings.HasPrefix(kind, "{}") {
		if entries, ok := value.(jsonObject); ok {
			return d.decodeEntries(entries, fields, strings.TrimPrefix(kind, "{}"), path)
		}
		return nil, typeErr
	}
	if element, isList := strings.CutPrefix(kind, "[]"); isList {
		items, ok := value.([]any)
		if !ok {
			return nil, typeErr
		}
		for i := range items {
			var err error
			if items[i], err = d.decodeValue(items[i], element, fmt.Sprintf("%s[%d]", path, i)); err != nil {
				return nil, err
			}
		}
		return items, nil
	}
	if scalar, ok := decodeScalar(value, kind); ok {
		return scalar, nil
	}
	return nil, typeErr
}

// decodeEntries decodes a message or, if fields is nil, a map whose values have the type element.
func (d decoder) decodeEntries(entries jsonObject, fields map[string]field, element, path string) (jsonObject, error) {
	decoded := jsonObject{}
	for _, name := range getSortedKeys(entries) {
		f, known := fields[name]
		if fields == nil {
			f, known = field{kind: element}, true
		}
		if !known && !d.ignoresUnknownFields {
			return nil, newInvalidError("Invalid JSON payload received. Unknown name %q at '%s': Cannot find field.", name, toSnakeCase(path))
		}
		if !known || f.readOnly || entries[name] == nil {
			continue
		}
		var err error
		if decoded[name], err = d.decodeValue(entries[name], f.kind, strings.TrimPrefix(path+"."+name, ".")); err != nil {
			return nil, err
		}
	}
	return decoded, nil
}

func decodeScalar(value any, kind string) (any, bool) {
	text, isText := value.(string)
	if number, ok := value.(float64); ok {
		text = strconv.FormatFloat(number, 'f', -1, 64)
	}
	switch kind {
	case "any":
		return value, true
	case "string":
		return value, isText
	case "boolean":
		_, ok := value.(bool)
		return value, ok
	case "int64":
		_, err := strconv.ParseInt(text, 10, 64)
		return text, err == nil
	case "integer":
		n, err := strconv.ParseInt(text, 10, 32)
		return float64(n), err == nil
	case "number":
		n, err := strconv.ParseFloat(text, 64)
		return n, err == nil
	}
	return value, text != "" && slices.Contains(strings.Split(kind, "|"), text)
}

// omitZeroValues deletes zero values from message, as proto3 JSON encoding does. It keeps empty messages.
func omitZeroValues(message jsonObject, kind string) {
	for name, value := range message {
		f := loadMessages()[kind][name]
		element := strings.TrimLeft(f.kind, "[]{}")
		zero := false
		switch v := value.(type) {
		case jsonObject:
			children := []any{v}
			if element != f.kind {
				children, zero = getValues(v), len(v) == 0
			}
			omitElementZeroValues(children, element)
		case []any:
			zero = len(v) == 0
			omitElementZeroValues(v, element)
		case string:
			zero = v == "" || f.kind == "int64" && v == "0" || strings.HasPrefix(f.kind, v+"|")
		default:
			zero = v == false || v == 0.0 || v == nil
		}
		if zero && !slices.Contains(explicitZeroFields, name) && !slices.Contains(explicitZeroFields, kind+"."+name) {
			delete(message, name)
		}
	}
}

func omitElementZeroValues(items []any, kind string) {
	for _, item := range items {
		if message, ok := item.(jsonObject); ok {
			omitZeroValues(message, kind)
		}
	}
}

var uppercasePattern = regexp.MustCompile(`[A-Z]`)

func toSnakeCase(path string) string {
	return strings.ToLower(uppercasePattern.ReplaceAllString(path, "_$0"))
}

func getTypeName(kind string) string {
	if strings.Contains(kind, "|") {
		return "TYPE_ENUM"
	}
	return "TYPE_" + strings.ToUpper(strings.TrimLeft(kind, "[]{}"))
}
