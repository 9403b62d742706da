// Package spec decodes the spec of a Cluster document, compares it with a live cluster,
// and plans the API calls that reconcile the two. It uses no network and no clock.
//
// Clusters are represented as decoded JSON with a schema, because the client
// library's structs cannot distinguish a field that is false from one that is unset.
package spec

import (
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/google/schema"
)

// Message is an API message as decoded JSON.
type Message = schema.Message

var (
	clusterSchema = schema.Field{Type: "Cluster"}
	poolSchema    = schema.Field{Type: "NodePool"}
)

// getValue returns the value at the dotted path, or nil.
func getValue(message Message, path string) any {
	name, rest, isNested := strings.Cut(path, ".")
	if isNested {
		return getValue(schema.CastOrZero[Message](message[name]), rest)
	}
	return message[name]
}

// setValue stores value at the dotted path, and creates the missing parent messages.
func setValue(message Message, path string, value any) {
	name, rest, isNested := strings.Cut(path, ".")
	if !isNested {
		message[name] = value
		return
	}
	if message[name] == nil {
		message[name] = Message{}
	}
	setValue(schema.CastOrZero[Message](message[name]), rest, value)
}

// deleteValues deletes the values at the dotted paths.
func deleteValues(message Message, paths ...string) {
	for _, path := range paths {
		if name, rest, isNested := strings.Cut(path, "."); isNested {
			deleteValues(schema.CastOrZero[Message](message[name]), rest)
		} else {
			delete(message, name)
		}
	}
}

func getString(message Message, path string) string {
	return schema.CastOrZero[string](getValue(message, path))
}
func getBool(message Message, path string) bool {
	return schema.CastOrZero[bool](getValue(message, path))
}
func getInt(message Message, path string) int {
	return int(schema.CastOrZero[float64](getValue(message, path)))
}
func getMessage(message Message, path string) Message {
	return schema.CastOrZero[Message](getValue(message, path))
}

// getList returns the list at path with elements of type T, or nil if it is absent or empty.
func getList[T any](message Message, path string) []T {
	return schema.CastList[T](getValue(message, path))
}

// toJSONList converts elements to a non-nil list of decoded JSON values.
func toJSONList[T any](elements []T) []any {
	values := make([]any, len(elements))
	for index, element := range elements {
		values[index] = element
	}
	return values
}

// subtractList returns the elements of all that are not in excluded.
func subtractList(all, excluded []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(element string) bool { return slices.Contains(excluded, element) })
}

// newStringSet returns the set of the whitespace-separated words in text.
func newStringSet(text string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(text) {
		set[word] = true
	}
	return set
}

// copyMessage is schema.CopySettable for a message. The result is never nil.
func copyMessage(field schema.Field, message Message) Message {
	return schema.CastOrZero[Message](schema.CopySettable(field, message))
}
