package chart

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	// maxUnusedValueBytes limits the values that a state keeps for when their fields are rendered again.
	maxUnusedValueBytes = 128 << 10
	// maxCallCount limits the calls in all renders of one assignment.
	maxCallCount = 4 * maxGeneratedValueCount
)

// generatedValue is the result of a call, and the fields that it belongs to. Clusters hold its JSON form.
type generatedValue struct {
	Call    call      `json:"call"`
	Results results   `json:"results"`
	Fields  fieldUses `json:"fields,omitempty"`
	// IsUnused is true if Fields are those of an earlier revision.
	IsUnused bool `json:"unused,omitempty"`
}

// indexResults returns the results of values by call. The first of two values with the same call takes precedence.
func indexResults(values []generatedValue) map[call]results {
	resultsByCall := map[call]results{}
	for _, value := range slices.Backward(values) {
		resultsByCall[value.Call] = value.Results
	}
	return resultsByCall
}

// assignment gives each call of a new revision the stored value of the fields that it writes to. An edit of
// a template can change the identity of a call, or give it to another, so that identity decides only within a field.
type assignment struct {
	renderer
	stored []generatedValue
	// current is the render with the values that are assigned so far, and index has its fields.
	current *output
	index   fieldIndex
	// fields has an entry for each call that is decided. sources has the stored value of such a call, unless it has a new one.
	fields  map[call]fieldUses
	sources map[call]*generatedValue
}

// assignValues returns the assignment for first, a render that has replayed stored by the identities of its calls.
func (r renderer) assignValues(ctx context.Context, stored []generatedValue, first *output) (*assignment, error) {
	a := &assignment{renderer: r, stored: stored, current: first, fields: map[call]fieldUses{}, sources: map[call]*generatedValue{}}
	if len(stored)+len(first.calls) == 0 {
		return a, nil
	}
	a.index = indexFields(first)
	return a, a.decideRemainingCalls(ctx)
}

// decideRemainingCalls decides in the order of the calls, because a replaced value changes the signature of the later ones that take it as an argument.
func (a *assignment) decideRemainingCalls(ctx context.Context) error {
	for calls := a.listUndecidedCalls(); calls != nil; calls = a.listUndecidedCalls() {
		if len(a.fields) > maxCallCount {
			return a.chart.newFailure("", "the calls that generate values differ in every render")
		}
		if err := a.decideCalls(ctx, calls); err != nil {
			return err
		}
	}
	return nil
}

// listUndecidedCalls returns the undecided calls that have the signature of the first.
func (a *assignment) listUndecidedCalls() (calls []call) {
	for _, c := range a.current.calls {
		if a.fields[c] == nil && (calls == nil || c.Signature == calls[0].Signature) {
			calls = append(calls, c)
		}
	}
	return calls
}

// decideCalls finds the fields and the sources of calls, and renders again if one has replayed another value than its source.
func (a *assignment) decideCalls(ctx context.Context, calls []call) error {
	var candidates []*generatedValue
	replayed := map[call]*generatedValue{}
	for i, value := range a.stored {
		if value.Call.Signature == calls[0].Signature {
			candidates = append(candidates, &a.stored[i])
			if replayed[value.Call] == nil {
				replayed[value.Call] = &a.stored[i]
			}
		}
	}
	if a.areFieldsUnchanged(calls, replayed, candidates) {
		for _, c := range calls {
			a.fields[c], a.sources[c] = replayed[c].Fields, replayed[c]
		}
		return nil
	}
	fields, err := prober{a.renderer}.traceCalls(ctx, a.current, calls)
	if err != nil {
		return err
	}
	maps.Copy(a.fields, fields)
	maps.Copy(a.sources, selectSources(calls, fields, candidates))
	replacements := map[call]results{}
	for _, c := range calls {
		if source := a.sources[c]; source == nil && replayed[c] != nil {
			replacements[c] = nil
		} else if source != replayed[c] {
			replacements[c] = source.Results
		}
	}
	return a.replaceResults(ctx, replacements)
}

// areFieldsUnchanged reports whether each of calls has replayed a value that is still in its fields, which then need no probe.
func (a *assignment) areFieldsUnchanged(calls []call, replayed map[call]*generatedValue, candidates []*generatedValue) bool {
	for _, c := range calls {
		if value := replayed[c]; value == nil || value.IsUnused || len(value.Fields) == 0 {
			return false
		}
	}
	for _, value := range candidates {
		for id, use := range value.Fields {
			if hash := a.index.computeHash(id); !value.IsUnused && hash != use.Hash && (hash != "" || a.current.values[value.Call] != nil) {
				return false
			}
		}
	}
	return true
}

// selectSources returns the value among candidates for each of calls that has one. A field that holds
// one value decides. Within a field that holds several, and for a value that is in no field, the call decides.
func selectSources(calls []call, fields map[call]fieldUses, candidates []*generatedValue) map[call]*generatedValue {
	candidatesByField, candidatesByCall := map[string][]*generatedValue{}, map[call]*generatedValue{}
	for _, value := range slices.Backward(candidates) { // the values that are in use come first, and take precedence
		candidatesByCall[value.Call] = value
		for id := range value.Fields {
			candidatesByField[id] = append(candidatesByField[id], value)
		}
	}
	sources, isTaken := map[call]*generatedValue{}, map[*generatedValue]bool{}
	selectByField := func(isMatch func(c call, id string, value *generatedValue) bool) {
		for _, c := range calls {
			for _, id := range slices.Sorted(maps.Keys(fields[c])) {
				for _, value := range slices.Backward(candidatesByField[id]) {
					if sources[c] == nil && isMatch(c, id, value) {
						sources[c], isTaken[value] = value, true
					}
				}
			}
		}
	}
	isExclusive := func(c call, id string, value *generatedValue) bool {
		return !fields[c][id].IsShared && !value.Fields[id].IsShared
	}
	selectByField(func(c call, id string, value *generatedValue) bool {
		return isExclusive(c, id, value) && !value.IsUnused
	})
	selectByField(func(c call, _ string, value *generatedValue) bool {
		return !isTaken[value] && value.Call.Site == c.Site && value.Call.Elements == c.Elements
	})
	// A value that has left a document may have belonged to any of its lines.
	selectByField(func(c call, id string, value *generatedValue) bool {
		return isExclusive(c, id, value) && !fields[c][id].isDocument
	})
	for _, c := range calls {
		if value := candidatesByCall[c]; value != nil && sources[c] == nil && !isTaken[value] && (len(fields[c]) == 0 || len(value.Fields) == 0) {
			sources[c] = value
		}
	}
	return sources
}

// replaceResults renders again with replacements, if there are any. A call whose replacement is nil gets a new value.
func (a *assignment) replaceResults(ctx context.Context, replacements map[call]results) (err error) {
	if len(replacements) == 0 {
		return nil
	}
	input := a.current.renderInput
	input.recorded = indexResults(a.stored)
	maps.Copy(input.recorded, a.current.values)
	maps.Copy(input.recorded, replacements)
	ordinalKeys := a.current.ordinalKeys
	if a.current, err = a.renderObjects(ctx, input); err != nil {
		return err
	}
	maps.Copy(a.current.ordinalKeys, ordinalKeys)
	a.index = indexFields(a.current)
	return nil
}

// checkFields returns a failure for each existing field in which another random value would replace a stored one.
// The calls in isRecovered have taken their values from the live fields.
func (a *assignment) checkFields(isRecovered map[call]bool) error {
	callsByField := map[string][]call{}
	for _, c := range a.current.calls {
		for id := range a.fields[c] {
			callsByField[id] = append(callsByField[id], c)
		}
	}
	errsByField := map[string]error{}
	for i := range a.stored {
		value := &a.stored[i]
		for id, use := range value.Fields {
			isKept := slices.ContainsFunc(callsByField[id], func(c call) bool { return a.sources[c] == value })
			if isKept || value.IsUnused || use.IsMetadata || !isRandom(value.Call.Signature) || a.index[id] == nil {
				continue
			}
			if slices.ContainsFunc(callsByField[id], func(c call) bool { return !isRecovered[c] && a.mayReplace(c, value, id) }) {
				errsByField[id] = a.newOverwriteFailure(a.index[id][0], "the templates now fill that field from another call")
			}
		}
	}
	var errs []error
	for _, id := range slices.Sorted(maps.Keys(errsByField)) {
		errs = append(errs, errsByField[id])
	}
	return errors.Join(errs...)
}

// mayReplace reports whether c is new in the field id, and may stand where value stood: a call for another loop element does not.
func (a *assignment) mayReplace(c call, value *generatedValue, id string) bool {
	if source := a.sources[c]; !isRandom(c.Signature) || source != nil && source.Fields[id].Hash != "" {
		return false
	}
	isShared := value.Fields[id].IsShared || a.fields[c][id].IsShared
	isInLoop := c.Elements != "" && value.Call.Elements != "" && !strings.Contains(c.Elements+value.Call.Elements, unnamedElementPrefix)
	return !isShared || !isInLoop || c.Elements == value.Call.Elements
}

func (r renderer) newOverwriteFailure(f objectField, cause string) error {
	hint := fmt.Sprintf("set the live value explicitly in the values, or replace every generated value with regenerate: Chart/%s", r.chart.Ref.Name)
	return r.chart.newFailure(hint, "%s would overwrite a generated value in %s of %s: %s", f.object.Template, f.path, f.object.GetRef(), cause)
}

// listValues returns the values to store: those of the current render, then the random ones whose fields may be rendered again.
func (a *assignment) listValues() (values []generatedValue) {
	var unused []generatedValue
	isTaken := map[*generatedValue]bool{}
	for _, c := range a.current.calls {
		source := a.sources[c]
		isTaken[source] = true
		value := generatedValue{Call: c, Results: a.current.values[c], Fields: fieldUses{}}
		for id, use := range a.fields[c] {
			use.Hash = a.index.computeHash(id)
			value.Fields[id] = use
		}
		if source != nil {
			value.Results = maps.Clone(source.Results) // a loop may have fewer iterations for now
			maps.Copy(value.Results, a.current.values[c])
		}
		if source != nil && len(value.Fields) == 0 {
			value.Fields, value.IsUnused = source.Fields, true
		}
		values = append(values, value)
	}
	byteCount := 0
	for i, value := range a.stored {
		if isTaken[&a.stored[i]] || !isRandom(value.Call.Signature) || len(value.Fields) == 0 {
			continue
		}
		value.IsUnused = true
		if byteCount += len(encodeJSON(value)); byteCount <= maxUnusedValueBytes {
			unused = append(unused, value)
		}
	}
	return append(values, unused...)
}
