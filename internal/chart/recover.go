package chart

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// preserveLiveValues keeps a new revision from replacing the generated values that live objects hold: those of an adopted
// Helm release, and those whose key has changed because a template was edited. It updates state.Values and state.Pins,
// and returns the output for them, and the values that it took from live objects.
func (r renderer) preserveLiveValues(ctx context.Context, state *State, current *output) (_ *output, recovered generatedValues, err error) {
	probe := current // an output in which every random value is new
	if r.Previous != nil && slices.ContainsFunc(slices.Collect(maps.Keys(current.values)), isRandomKey) {
		derivedValues := filterValues(state.Values, func(key string, _ json.RawMessage) bool { return !isRandomKey(key) })
		if probe, err = r.renderObjects(ctx, state.Revision, derivedValues, current.values); err != nil {
			return nil, nil, err
		}
	}
	recovered, replaced, err := r.recoverRandomValues(ctx, probe)
	if err != nil {
		return nil, nil, err
	}
	previousValues := state.Values
	state.Values = mergeValues(mergeValues(state.Values, replaced), recovered)
	if !maps.EqualFunc(previousValues, state.Values, slices.Equal) {
		if current, err = r.renderObjects(ctx, state.Revision, state.Values, nil); err != nil {
			return nil, nil, err
		}
	}
	if r.Previous == nil {
		state.Pins, err = r.createPins(ctx, state.Revision, current, recovered)
	} else {
		state.Pins, err = r.updatePins(state.Pins, current, probe)
	}
	return current, recovered, err
}

// recoverRandomValues matches the fields that contain a random string of probe against the live objects. recovered has the
// live values to use. replaced has a new value for each key whose stored value now belongs to another call.
func (r renderer) recoverRandomValues(ctx context.Context, probe *output) (recovered, replaced generatedValues, err error) {
	tokens := listTokens(probe.values)
	if len(tokens) == 0 {
		return nil, nil, nil
	}
	allFields := listFields(probe.objects)
	fields := slices.DeleteFunc(slices.Clone(allFields), func(f objectField) bool {
		_, index := findFirstToken(f.getText(f.value), tokens)
		return index < 0
	})
	if err := r.readLiveValues(ctx, fields); err != nil {
		return nil, nil, err
	}
	var stored generatedValues
	if r.Previous != nil {
		stored = r.Previous.Values
	}
	recovered, replaced = generatedValues{}, generatedValues{}
	for _, f := range fields {
		for key, value := range matchTokens(f.getText(f.value), f.getText(f.liveValue), tokens) {
			// A live value that was never stored, in place of one that was, is a manual edit, which the plan reverts.
			if recovered[key] == nil && (stored[key] == nil || containsValue(stored, value)) {
				recovered[key] = value
			}
		}
	}
	for _, t := range tokens {
		// A call that was inserted into a file takes the ordinal of a later one, whose value may now come from lookup.
		storedText, _ := decodeValue(stored[t.key])
		if storedText != "" && recovered[t.key] == nil && hasText(fields, t.text) && (containsValue(recovered, stored[t.key]) || hasText(allFields, storedText)) {
			replaced[t.key] = probe.values[t.key]
		}
	}
	return recovered, replaced, nil
}

func containsValue(values generatedValues, value json.RawMessage) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(values)), func(other json.RawMessage) bool { return slices.Equal(other, value) })
}

func hasText(fields []objectField, text string) bool {
	return slices.ContainsFunc(fields, func(f objectField) bool { return strings.Contains(f.getText(f.value), text) })
}

// token is a form in which the random string of key can occur in a field.
type token struct {
	key, text string
	isBase64  bool
}

// listTokens returns the plain and the base64 form of each random string that is too long to occur by chance.
func listTokens(values generatedValues) (tokens []token) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if text, _ := decodeValue(values[key]); isRandomKey(key) && len(text) >= minSecretLength {
			tokens = append(tokens, token{key, text, false}, token{key, base64.StdEncoding.EncodeToString([]byte(text)), true})
		}
	}
	return tokens
}

// findFirstToken returns the token that occurs first in text, and its index, which is -1 if none occurs.
func findFirstToken(text string, tokens []token) (first token, firstIndex int) {
	firstIndex = -1
	for _, t := range tokens {
		if index := strings.Index(text, t.text); index >= 0 && (firstIndex < 0 || index < firstIndex) {
			first, firstIndex = t, index
		}
	}
	return first, firstIndex
}

// matchTokens returns the values that liveText has where renderedText has tokens. It returns none if the rest of the texts differs.
func matchTokens(renderedText, liveText string, tokens []token) generatedValues {
	var pattern strings.Builder
	var captured []token
	for t, index := findFirstToken(renderedText, tokens); index >= 0; t, index = findFirstToken(renderedText, tokens) {
		group := `(.+?)`
		if strings.Contains(t.text, "\n") {
			group = `((?s:.+?))`
		}
		pattern.WriteString(regexp.QuoteMeta(renderedText[:index]) + group)
		captured, renderedText = append(captured, t), renderedText[index+len(t.text):]
	}
	matcher, err := regexp.Compile("^" + pattern.String() + regexp.QuoteMeta(renderedText) + "$")
	if err != nil { // the text is binary
		return nil
	}
	values := generatedValues{}
	for i, text := range matcher.FindStringSubmatch(liveText) {
		if i == 0 {
			continue
		}
		t := captured[i-1]
		if t.isBase64 {
			text = decodeBase64(text)
		}
		if text != "" && text == strings.ToValidUTF8(text, "") {
			values[t.key], _ = json.Marshal(text) // a string always encodes
		}
	}
	return values
}
