package chart

import (
	"context"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/task"
)

// maxSingleProbeCount is the number of calls up to which traceCalls renders once for each.
const maxSingleProbeCount = 8

// fieldUse describes a field that a generated value was written to. Clusters hold its JSON form.
type fieldUse struct {
	// Hash covers the whole field, as it was rendered.
	Hash string `json:"hash"`
	// IsShared is true if the field also holds the value of another call with the same signature.
	IsShared bool `json:"shared,omitempty"`
	// IsMetadata is true for a name, a label or an annotation.
	IsMetadata bool `json:"metadata,omitempty"`
	// isDocument is true for a field of several lines.
	isDocument bool
}

func newFieldUse(f objectField) fieldUse {
	return fieldUse{IsMetadata: f.isMetadata(), isDocument: strings.Contains(f.getText(f.value), "\n")}
}

// fieldUses are the fields of one generated value, by objectField.getID.
type fieldUses map[string]fieldUse

// traceCalls returns the fields of base that depend on each of calls, which have one signature. Their hashes are not set.
// Metadata counts only for a value that is nowhere else, because a checksum annotation depends on unrelated values.
func (r prober) traceCalls(ctx context.Context, base *output, calls []call) (map[call]fieldUses, error) {
	fieldsByCall, err := r.findExclusiveFields(ctx, base, calls)
	if err != nil {
		return nil, err
	}
	remaining := slices.DeleteFunc(slices.Clone(calls), func(c call) bool { return fieldsByCall[c] != nil })
	lists, err := task.MapConcurrently(ctx, remaining, func(c call) ([]objectField, error) {
		return r.listDependentFields(ctx, base, variation{hasCall: func(other call) bool { return other == c }})
	})
	callCounts := map[string]int{}
	for i, c := range remaining {
		fieldsByCall[c] = fieldUses{}
		for _, f := range lists[i] {
			if _, isCounted := fieldsByCall[c][f.getID()]; !isCounted {
				callCounts[f.getID()]++
			}
			fieldsByCall[c][f.getID()] = newFieldUse(f)
		}
	}
	for i, c := range remaining {
		isOnlyInMetadata := !slices.ContainsFunc(lists[i], func(f objectField) bool { return !f.isMetadata() })
		for id, use := range fieldsByCall[c] {
			use.IsShared = callCounts[id] > 1 || len(remaining) < len(calls)
			fieldsByCall[c][id] = use
			if use.IsMetadata && !isOnlyInMetadata {
				delete(fieldsByCall[c], id)
			}
		}
	}
	return fieldsByCall, err
}

// findExclusiveFields returns the fields that depend on exactly one of calls, or none if there are few calls. For each bit
// of a call's index, one probe varies the calls that have it set and another the rest. So the probes that change such a field spell that index.
func (r prober) findExclusiveFields(ctx context.Context, base *output, calls []call) (map[call]fieldUses, error) {
	fieldsByCall := map[call]fieldUses{}
	if len(calls) <= maxSingleProbeCount {
		return fieldsByCall, nil
	}
	indexes := map[call]int{}
	for index, c := range calls {
		indexes[c] = index
	}
	uses := fieldUses{}
	bitsByID := map[string][2]int{} // the bits whose probe changed the field, by the value of the bit
	for bit := range bits.Len(uint(len(calls) - 1)) {
		for value := range 2 {
			fields, err := r.listDependentFields(ctx, base, variation{hasCall: func(c call) bool {
				index, isTraced := indexes[c]
				return isTraced && index>>bit&1 == value
			}})
			if err != nil {
				return nil, err
			}
			for _, f := range slices.DeleteFunc(fields, objectField.isMetadata) {
				changed := bitsByID[f.getID()]
				changed[value] |= 1 << bit
				bitsByID[f.getID()], uses[f.getID()] = changed, newFieldUse(f)
			}
		}
	}
	for id, changed := range bitsByID {
		if index := changed[1]; changed[0]&index == 0 && index < len(calls) {
			if fieldsByCall[calls[index]] == nil {
				fieldsByCall[calls[index]] = fieldUses{}
			}
			fieldsByCall[calls[index]][id] = uses[id]
		}
	}
	return fieldsByCall, nil
}

// fieldIndex holds the fields of one render by objectField.getID.
type fieldIndex map[string][]objectField

func indexFields(current *output) fieldIndex {
	index := fieldIndex{}
	for _, f := range listFields(current.objects) {
		index[f.getID()] = append(index[f.getID()], f)
	}
	return index
}

// computeHash returns "" for a field that the render lacks.
func (x fieldIndex) computeHash(id string) (hash string) {
	for _, f := range x[id] {
		hash = hashText(fmt.Sprint(hash, " ", f.value))
	}
	return hash
}

// listFields returns the fields of uses, in no particular order.
func (x fieldIndex) listFields(uses fieldUses) (fields []objectField) {
	for id := range uses {
		fields = append(fields, x[id]...)
	}
	return fields
}
