package chart

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// migrateOrdinalValues checks the values that calls have replayed from State.OrdinalValues, which have no fields, against the live
// objects. An edit since they were stored may have shifted the ordinals. A call that fails the check gets a new value, so
// that the live one is recovered or pinned. It returns the ordinal values that no call has replayed.
func (a *assignment) migrateOrdinalValues(ctx context.Context, pins []pin) (map[string]json.RawMessage, error) {
	unused := maps.Clone(a.current.ordinalValues)
	maps.DeleteFunc(unused, func(key string, _ json.RawMessage) bool { return !isRandom(key) })
	var calls []call
	hasNewCall := false
	for _, c := range a.current.calls {
		for _, key := range a.current.ordinalKeys[c] {
			delete(unused, key)
		}
		if isRandom(c.Signature) && a.sources[c] == nil {
			calls, hasNewCall = append(calls, c), hasNewCall || a.isNew(c)
		}
	}
	if len(a.current.ordinalKeys) == 0 {
		return unused, nil
	}
	fieldsByCall, err := a.listLiveFields(ctx, calls)
	if err != nil {
		return nil, err
	}
	liveFields := slices.DeleteFunc(slices.Concat(slices.Collect(maps.Values(fieldsByCall))...), func(f objectField) bool { return f.liveValue == nil })
	unconfirmed := slices.DeleteFunc(calls, func(c call) bool {
		return a.current.ordinalKeys[c] == nil || len(fieldsByCall[c]) == 0 || isConfirmed(fieldsByCall[c], a.current.values[c], pins)
	})
	isShifted := len(liveFields) > 0 && (hasNewCall || len(unused) > 0) || slices.ContainsFunc(unconfirmed, func(c call) bool {
		return isContradicted(fieldsByCall[c], a.current.values[c], liveFields)
	})
	replacements := map[call]results{}
	for _, c := range unconfirmed {
		if isShifted || a.isInOtherField(c) {
			replacements[c] = nil
			delete(a.current.ordinalKeys, c)
		}
	}
	a.current.ordinalValues = nil
	return unused, a.replaceResults(ctx, replacements)
}

// isConfirmed reports whether one of fields holds values in the cluster too, or is pinned.
func isConfirmed(fields []objectField, values results, pins []pin) bool {
	return slices.ContainsFunc(fields, func(f objectField) bool {
		return f.liveValue == f.value || containsAny(f.getText(f.liveValue), listTexts(values)) || slices.ContainsFunc(pins, f.isPinnedBy)
	})
}

// isContradicted reports whether the cluster shows that values, which are not confirmed, do not belong to fields.
func isContradicted(fields []objectField, values results, liveFields []objectField) bool {
	return slices.ContainsFunc(fields, func(f objectField) bool {
		isElsewhere := slices.ContainsFunc(liveFields, func(other objectField) bool { return other.liveValue == f.value })
		return isElsewhere || f.liveValue != nil && containsAny(f.getText(f.value), listTexts(values))
	})
}

// isInOtherField reports whether a value of c is in a field that c does not write, to which lookup has copied it.
func (a *assignment) isInOtherField(c call) bool {
	texts := listTexts(a.current.values[c])
	for id, fields := range a.index {
		if _, isOwn := a.fields[c][id]; !isOwn && !fields[0].isMetadata() && containsAny(fields[0].getText(fields[0].value), texts) {
			return true
		}
	}
	return false
}

// listTexts returns the strings in values that are too long to occur by chance.
func listTexts(values results) (texts []string) {
	for _, value := range values {
		if text, _ := decodeValue(value); len(text) >= minSecretLength {
			texts = append(texts, text)
		}
	}
	return texts
}

func containsAny(text string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
