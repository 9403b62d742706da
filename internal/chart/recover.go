package chart

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// listLiveFields returns the fields of each of calls, with their live values.
func (a *assignment) listLiveFields(ctx context.Context, calls []call) (map[call][]objectField, error) {
	var fields []objectField
	var owners []call
	for _, c := range calls {
		for _, f := range a.index.listFields(a.fields[c]) {
			fields, owners = append(fields, f), append(owners, c)
		}
	}
	err := a.readLiveValues(ctx, fields)
	fieldsByCall := map[call][]objectField{}
	for i, f := range fields {
		fieldsByCall[owners[i]] = append(fieldsByCall[owners[i]], f)
	}
	return fieldsByCall, err
}

// isNew reports whether c has generated its value in this run, or has replayed a stale one.
func (a *assignment) isNew(c call) bool {
	return a.prefersLiveValues() || a.sources[c] == nil && a.current.ordinalKeys[c] == nil
}

// recoverLiveValues gives each new random string the value that a live object has in its place, as after
// a Helm install or the loss of the state. It returns those calls.
func (a *assignment) recoverLiveValues(ctx context.Context) (isRecovered map[call]bool, err error) {
	tokens := slices.DeleteFunc(listTokens(a.current), func(t token) bool { return !a.isNew(t.call) })
	tokensByField := map[string][]token{}
	var calls []call
	for _, t := range tokens {
		for id := range a.fields[t.call] {
			tokensByField[id] = append(tokensByField[id], t)
		}
		calls = append(calls, t.call)
	}
	calls = slices.Compact(calls)
	fieldsByCall, err := a.listLiveFields(ctx, calls)
	if err != nil {
		return nil, err
	}
	replacements, isRecovered := map[call]results{}, map[call]bool{}
	for _, c := range calls {
		recovered := maps.Clone(a.current.values[c])
		for _, f := range fieldsByCall[c] {
			if a.isAssigned(f.getID()) {
				continue
			}
			for t, text := range matchTokens(f.getText(f.value), f.getText(f.liveValue), tokensByField[f.getID()]) {
				if t.call == c {
					recovered[t.index] = encodeJSON(text)
					replacements[c], isRecovered[c] = recovered, true
				}
			}
		}
	}
	if err := a.replaceResults(ctx, replacements); err != nil {
		return nil, err
	}
	return isRecovered, a.decideRemainingCalls(ctx)
}

// isAssigned reports whether the field id holds several stored values. A new call in it is an addition, which no live value belongs to.
func (a *assignment) isAssigned(id string) bool {
	return !a.prefersLiveValues() && slices.ContainsFunc(a.stored, func(value generatedValue) bool { return !value.IsUnused && value.Fields[id].IsShared })
}

// token is a form in which one random string can occur in a field.
type token struct {
	call        call
	index, text string
	isBase64    bool
}

// listTokens returns the plain and the base64 form of each random string of current that is too long to occur by chance.
func listTokens(current *output) (tokens []token) {
	for _, c := range current.calls {
		for index, value := range current.values[c] {
			if text, _ := decodeValue(value); isRandom(c.Signature) && len(text) >= minSecretLength {
				tokens = append(tokens, token{c, index, text, false}, token{c, index, encodeBase64(text), true})
			}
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
func matchTokens(renderedText, liveText string, tokens []token) map[token]string {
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
	values := map[token]string{}
	for i, text := range matcher.FindStringSubmatch(liveText) {
		if i == 0 {
			continue
		}
		t := captured[i-1]
		if t.isBase64 {
			text = decodeBase64(text)
		}
		if text != "" && text == strings.ToValidUTF8(text, "") {
			values[t] = text
		}
	}
	return values
}
