// Package report defines the output of a run as data: changes, failures, progress and the result.
// Commands send these to one Reporter, which masks secrets and forwards them to views.
package report

import (
	"fmt"
	"slices"
	"time"
)

// Ref identifies an object in output and in inputs.
type Ref struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// String returns [NAMESPACE/]Kind/NAME, or "" for the zero Ref.
func (r Ref) String() string {
	switch {
	case r.Kind == "":
		return r.Name
	case r.Namespace == "":
		return r.Kind + "/" + r.Name
	}
	return r.Namespace + "/" + r.Kind + "/" + r.Name
}

// Source is a location in the manifests. An unknown File or Line is zero.
type Source struct {
	File string
	Line int
}

// String returns FILE:LINE, or FILE if Line is 0.
func (s Source) String() string {
	if s.Line == 0 {
		return s.File
	}
	return fmt.Sprintf("%s:%d", s.File, s.Line)
}

// MarshalText encodes s as s.String().
func (s Source) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Action is the operation that a plan performs on an object.
type Action string

// The actions of a plan.
const (
	Create  Action = "create"
	Update  Action = "update"
	Replace Action = "replace"
	Delete  Action = "delete"
	RunHook Action = "run"
)

// Change is the planned or applied action for one object.
type Change struct {
	Action Action `json:"action"`
	Ref
	Source Source  `json:"source,omitzero"`
	Fields []Field `json:"fields,omitempty"`
	// Notes describe side effects, such as "nodes will be recreated".
	Notes []string `json:"notes,omitempty"`
	// Destroys lists the other objects that the action deletes indirectly.
	Destroys []Ref `json:"destroys,omitempty"`
	// RecreatesNodes makes an update destructive.
	RecreatesNodes bool `json:"-"`
	// Chart is the chart that rendered the object, or zero.
	Chart Ref `json:"chart,omitzero"`
	// Content is the object that a create writes, as sensitive.RedactObject returns it.
	Content map[string]any `json:"content,omitempty"`
}

// MergeChange appends change to changes, unless they have one for its object. If that is an update, it gains the fields and the new notes of change.
func MergeChange(changes []Change, change Change) []Change {
	index := slices.IndexFunc(changes, func(other Change) bool { return other.Ref == change.Ref })
	if index < 0 {
		return append(changes, change)
	}
	if merged := &changes[index]; merged.Action == Update {
		newNotes := slices.DeleteFunc(slices.Clone(change.Notes), func(note string) bool { return slices.Contains(merged.Notes, note) })
		merged.Fields, merged.Notes = slices.Concat(merged.Fields, change.Fields), slices.Concat(merged.Notes, newNotes)
		merged.RecreatesNodes = merged.RecreatesNodes || change.RecreatesNodes
	}
	return changes
}

// IsDestructive reports whether c deletes or replaces an object, or recreates nodes.
func (c Change) IsDestructive() bool {
	return c.Action == Delete || c.Action == Replace || len(c.Destroys) > 0 || c.RecreatesNodes
}

// Drift lists the paths of an object's fields that differ from the manifests and that the run retains.
type Drift struct {
	Ref
	Source Source   `json:"source,omitzero"`
	Fields []string `json:"fields"`
	// Values, which only status sets, has the live value of a field in From and its declared one in To.
	Values []Field `json:"values,omitempty"`
}

// Field is one changed value. From and To are decoded JSON; nil means absent.
type Field struct {
	Path string `json:"path"`
	From any    `json:"from"`
	To   any    `json:"to"`
	// Sensitive values (env, args, ConfigMaps) are omitted from pull request comments.
	Sensitive bool `json:"-"`
}

// Pending is an object that a run is waiting for, with the reason.
type Pending struct {
	Ref
	Message string
}

// Timing is the duration of one phase.
type Timing struct {
	Phase    string
	Duration time.Duration
}

// Result is the outcome of a run.
type Result struct {
	OK      bool `json:"ok"`
	Changed bool `json:"changed"`
	// Changes were applied or, if Preview is set, planned.
	Changes  []Change          `json:"changes"`
	Drift    []Drift           `json:"drift,omitempty"`
	Failures []Failure         `json:"failures"`
	Warnings []string          `json:"warnings,omitempty"`
	Outputs  map[string]string `json:"outputs"`
	History

	Preview bool     `json:"-"`
	Verbose bool     `json:"-"`
	Target  string   `json:"-"`
	Release string   `json:"-"` // NAMESPACE/NAME, or empty
	Timings []Timing `json:"-"`
}

// HasOnlyReason reports whether r has failures and all of them have reason.
func (r Result) HasOnlyReason(reason string) bool {
	return len(r.Failures) > 0 && !slices.ContainsFunc(r.Failures, func(f Failure) bool { return f.Reason != reason })
}
