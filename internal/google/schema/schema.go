// Package schema describes the messages of Google's APIs, and decodes and compares them. Its embedded
// tables are generated from the client library's discovery documents, without the descriptions.
package schema

//go:generate go test . -run TestGeneratedFiles -update

import (
	"cmp"
	"embed"
	"encoding/json"
	"strings"
	"sync"
)

// The types of scalar fields. Any other type is a message name.
const (
	String   = "string"
	Boolean  = "boolean"
	Int32    = "int32"
	Int64    = "int64" // encoded as a JSON string
	Number   = "number"
	Duration = "duration" // seconds, such as "3600s"
	Time     = "time"     // RFC 3339
)

// Field is one field of a message. A Field with only a Type is the root of that message.
type Field struct {
	// ID is "Message.field".
	ID string `json:"-"`
	// API names the table that defines Type. It is "" or "container" for GKE.
	API  string `json:"-"`
	Type string `json:"type"`
	// IsList and IsMap mean that Type is the element type.
	IsList bool `json:"list,omitempty"`
	IsMap  bool `json:"map,omitempty"`
	// Enum has the allowed values. Except in Compute Engine, the first is the zero value, which responses omit.
	Enum         []string `json:"enum,omitempty"`
	IsOutputOnly bool     `json:"output,omitempty"`
}

// tableFiles has one table for each API. Only gkeup.json, which has gkeup's own kinds, is not generated.
//
//go:embed tables
var tableFiles embed.FS

// tables caches the messages of each API, which are decoded at their first use.
var tables sync.Map

func loadMessages(api string) map[string]map[string]Field {
	if cached, isCached := tables.Load(api); isCached {
		return cached.(map[string]map[string]Field)
	}
	var messages map[string]map[string]Field
	content, _ := tableFiles.ReadFile("tables/" + api + ".json") // The tests read every table.
	_ = json.Unmarshal(content, &messages)
	for message, fields := range messages {
		for name, field := range fields {
			field.ID, field.API = message+"."+name, api
			fields[name] = field
		}
	}
	tables.Store(api, messages)
	return messages
}

// GetFields returns the fields of the message f.Type by name, or nil for a scalar type.
func (f Field) GetFields() map[string]Field { return loadMessages(cmp.Or(f.API, "container"))[f.Type] }

// IsMessage reports whether f is a single message.
func (f Field) IsMessage() bool { return !f.IsList && !f.IsMap && f.GetFields() != nil }

// GetElement describes one element of the list or map f.
func (f Field) GetElement() Field {
	f.IsList, f.IsMap = false, false
	return f
}

// GetField returns the field at the dotted path below f, or the zero Field if there is none.
func (f Field) GetField(path string) Field {
	for name := range strings.SplitSeq(path, ".") {
		f = f.GetFields()[name]
	}
	return f
}

// GetZeroValue returns the value of a scalar that a response omits, as decoded JSON.
func (f Field) GetZeroValue() any {
	switch {
	case f.Enum != nil && f.API != "compute":
		return f.Enum[0]
	case f.Type == Boolean:
		return false
	case f.Type == Int32, f.Type == Number:
		return 0.0
	case f.Type == Int64:
		return "0"
	}
	return ""
}
