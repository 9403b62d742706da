package schema

import (
	"slices"

	"github.com/gkeup/gkeup/internal/report"
)

// Rules describe how the responses of an API differ from the requests that produced them. Keys are field IDs.
type Rules struct {
	// ImpliedValues has the effective value of a field that a response omits, if that is not its zero value.
	ImpliedValues map[string]any
	// InputOnlyFields can be missing from a response. OrderedLists are compared by index, and all other lists as sets.
	InputOnlyFields, OrderedLists map[string]bool
	// AtomicMessages are list element types without server defaults, so an omitted field is a zero value.
	AtomicMessages map[string]bool
	// IsUnspecified reports whether the desired value is equivalent to omitting field.
	IsUnspecified func(field Field, desired any) bool
	// IsStringEquivalent reports whether live is desired or the server's normalized form of it.
	IsStringEquivalent func(field Field, desired, live string) bool
	// IsServerEntry reports whether the server adds entry, a map key or a list element of field.
	IsServerEntry func(field Field, entry any) bool
	// MergeValues returns the value that an update sends for a list.
	MergeValues func(field Field, desired, live any) any
}

// DiffValues returns the scalars, map entries and lists that desired specifies and live does not match, or nil.
// path is the path of field.
func (r Rules) DiffValues(field Field, desired, live any, path string) (diffs []report.Field) {
	if live == nil {
		live = r.ImpliedValues[field.ID]
	}
	switch {
	case r.IsUnspecified(field, desired), live == nil && r.InputOnlyFields[field.ID]:
	case field.IsMap:
		return r.diffMaps(field, CastOrZero[Message](desired), CastOrZero[Message](live), path)
	case field.IsList:
		if !r.isListSatisfied(field, CastOrZero[[]any](desired), CastOrZero[[]any](live)) {
			return []report.Field{{Path: path, From: live, To: r.MergeValues(field, desired, live)}}
		}
	case field.IsMessage():
		desired, live := CastOrZero[Message](desired), CastOrZero[Message](live)
		for _, name := range GetSortedKeys(desired) {
			diffs = append(diffs, r.DiffValues(field.GetField(name), desired[name], live[name], JoinPath(path, name))...)
		}
	default:
		if live == nil && field.Type != String {
			live = field.GetZeroValue()
		}
		if !r.isScalarEquivalent(field, desired, live) {
			return []report.Field{{Path: path, From: live, To: desired}}
		}
	}
	return diffs
}

// IsSatisfied reports whether live matches everything that desired specifies.
func (r Rules) IsSatisfied(field Field, desired, live any) bool {
	return r.DiffValues(field, desired, live, "") == nil
}

func (r Rules) isScalarEquivalent(field Field, desired, live any) bool {
	switch text, isString := desired.(string); {
	case IsZeroValue(field, desired) && IsZeroValue(field, live):
		return true
	case isString:
		return r.IsStringEquivalent(field, text, CastOrZero[string](live))
	case field.Type == Number: // GKE stores these in single precision.
		return float32(CastOrZero[float64](desired)) == float32(CastOrZero[float64](live))
	}
	return desired == live
}

func (r Rules) diffMaps(field Field, desired, live Message, path string) (diffs []report.Field) {
	for _, key := range GetSortedKeys(desired) {
		if live[key] != nil && field.GetElement().IsMessage() {
			diffs = append(diffs, r.DiffValues(field.GetElement(), desired[key], live[key], JoinPath(path, key))...)
		} else if live[key] == nil || desired[key] != live[key] {
			diffs = append(diffs, report.Field{Path: JoinPath(path, key), From: live[key], To: desired[key]})
		}
	}
	for _, key := range GetSortedKeys(live) {
		if desired[key] == nil && !r.IsServerEntry(field, key) {
			diffs = append(diffs, report.Field{Path: JoinPath(path, key), From: live[key]})
		}
	}
	return diffs
}

// isElementSatisfied compares one element of the list field.
func (r Rules) isElementSatisfied(field Field, desired, live any) bool {
	switch {
	case r.AtomicMessages[field.Type]:
		return !slices.ContainsFunc(GetSortedKeys(field.GetFields()), func(name string) bool {
			return !r.isScalarEquivalent(field.GetField(name), CastOrZero[Message](desired)[name], CastOrZero[Message](live)[name])
		})
	case field.GetElement().IsMessage():
		return r.IsSatisfied(field.GetElement(), desired, live)
	}
	return desired == live
}

// isListSatisfied compares two lists as sets, ignoring server entries in live, unless field is in r.OrderedLists.
func (r Rules) isListSatisfied(field Field, desired, live []any) bool {
	if r.OrderedLists[field.ID] {
		return slices.EqualFunc(desired, live, func(d, l any) bool { return r.isElementSatisfied(field, d, l) })
	}
	isMissing := func(d any) bool {
		return !slices.ContainsFunc(live, func(l any) bool { return r.isElementSatisfied(field, d, l) })
	}
	isExtra := func(l any) bool {
		return !r.IsServerEntry(field, l) && !slices.ContainsFunc(desired, func(d any) bool { return r.isElementSatisfied(field, d, l) })
	}
	return !slices.ContainsFunc(desired, isMissing) && !slices.ContainsFunc(live, isExtra)
}
