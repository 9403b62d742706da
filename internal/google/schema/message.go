package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gkeup/gkeup/internal/report"
)

// Message is an API message as decoded JSON, which distinguishes a field that is false from one that is unset.
type Message = map[string]any

// CastOrZero returns value as a T, or the zero T if value is nil or has another type.
func CastOrZero[T any](value any) T {
	typed, _ := value.(T)
	return typed
}

// CastList returns the elements of value, a list, each as by CastOrZero. It returns nil if there are none.
func CastList[T any](value any) (elements []T) {
	for _, element := range CastOrZero[[]any](value) {
		elements = append(elements, CastOrZero[T](element))
	}
	return elements
}

// GetSortedKeys returns the keys of entries in ascending order.
func GetSortedKeys[V any](entries map[string]V) []string { return slices.Sorted(maps.Keys(entries)) }

// JoinPath appends the field name to path.
func JoinPath(path, name string) string { return strings.Trim(path+"."+name, ".") }

// JoinIndex appends a list index to path.
func JoinIndex(path string, index int) string { return path + "[" + strconv.Itoa(index) + "]" }

// GetParentPath returns path without its last field name or index; "" for a top-level field.
func GetParentPath(path string) string { return path[:max(strings.LastIndexAny(path, ".["), 0)] }

// FindLongestPrefix returns the entry of table for path or its closest ancestor. prefix is "" if there is none.
func FindLongestPrefix[V any](table map[string]V, path string) (prefix string, entry V) {
	for ; path != ""; path = GetParentPath(path) {
		if entry, exists := table[path]; exists {
			return path, entry
		}
	}
	return "", entry
}

// CopySettable returns a deep copy of value without output-only fields and fields that the schema lacks.
func CopySettable(field Field, value any) any {
	switch value := value.(type) {
	case []any:
		copied := make([]any, len(value))
		for index, element := range value {
			copied[index] = CopySettable(field.GetElement(), element)
		}
		return copied
	case Message:
		copied := Message{}
		for name, child := range value {
			if field.IsMap {
				copied[name] = CopySettable(field.GetElement(), child)
			} else if childField, isKnown := field.GetFields()[name]; isKnown && !childField.IsOutputOnly {
				copied[name] = CopySettable(childField, child)
			}
		}
		return copied
	}
	return value
}

// IsZeroValue reports whether value is nil, empty or the zero of its type, or a message of only such values.
func IsZeroValue(field Field, value any) bool {
	switch value := value.(type) {
	case []any:
		return len(value) == 0
	case Message:
		for name, child := range value {
			if field.IsMap || !IsZeroValue(field.GetField(name), child) {
				return false
			}
		}
		return true
	}
	return value == nil || value == field.GetZeroValue()
}

// VisitMessages calls visit for every message in value, in pre-order. path is the path of value.
func VisitMessages(field Field, value any, path string, visit func(field Field, message Message, path string)) {
	switch value := value.(type) {
	case []any:
		for index, element := range value {
			VisitMessages(field.GetElement(), element, JoinIndex(path, index), visit)
		}
	case Message:
		if !field.IsMap {
			visit(field, value, path)
		}
		for _, name := range GetSortedKeys(value) {
			childField := field.GetElement()
			if !field.IsMap {
				childField = field.GetField(name)
			}
			VisitMessages(childField, value[name], JoinPath(path, name), visit)
		}
	}
}

// FormatFields returns the paths of fields with their old and new values, on one line.
func FormatFields(fields ...report.Field) string {
	var parts []string
	for _, field := range fields {
		parts = append(parts, fmt.Sprintf("%s (from %s to %s)", field.Path, FormatValue(field.From), FormatValue(field.To)))
	}
	return strings.Join(parts, ", ")
}

// FormatValue returns a decoded JSON value as JSON, or "unset" for nil.
func FormatValue(value any) string {
	if value == nil {
		return "unset"
	}
	encoded, _ := json.Marshal(value)
	return string(encoded)
}
