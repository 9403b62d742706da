package report

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// refPattern matches [NAMESPACE/]Kind/NAME as a whole word, and captures the namespace and the name.
var refPattern = regexp.MustCompile(`(?:^|[\s(])(?:([a-z0-9-]+)/)?[A-Z][A-Za-z0-9]+/([a-z0-9][a-z0-9.:-]*)`)

// IsIdentifierKey reports whether the JSON key holds an image reference or the name of an object.
// A Secret often holds a word of one, such as "postgres", so only a Credential is masked there.
func IsIdentifierKey(key string) bool {
	return key == "image" || key == "name" || key == "namespace" || strings.HasSuffix(key, "Name")
}

func (m *masker) maskName(name string) string { return m.maskText(name, nameScope) }

// maskMessage masks free text. The namespace and the name of an object reference in it are masked only as names are.
func (m *masker) maskMessage(message string) string {
	message = maskURLs(message)
	var names []Span
	for _, match := range refPattern.FindAllStringSubmatchIndex(message, -1) {
		names = append(names, Span{match[2], match[3]}, Span{match[4], match[5]})
	}
	spans := slices.DeleteFunc(m.findSpans(message, textScope), func(span Span) bool {
		isInName := slices.ContainsFunc(names, func(name Span) bool { return name.Start <= span.Start && span.End <= name.End })
		return isInName && len(m.findSpans(message[span.Start:span.End], nameScope)) == 0
	})
	return replaceSpans(message, spans)
}

func (m *masker) maskRef(ref Ref) Ref {
	ref.Namespace, ref.Name = m.maskName(ref.Namespace), m.maskName(ref.Name)
	return ref
}

// maskJSON returns a masked copy of node, the decoded JSON value of key.
func (m *masker) maskJSON(key string, node any, scope maskScope) any {
	switch node := node.(type) {
	case string:
		if IsIdentifierKey(key) {
			scope = identifierScope
		}
		return m.maskText(node, scope)
	case int, int64, float64:
		if text := fmt.Sprint(node); m.maskText(text, maskScope{substring: max(scope.substring, MarkedValue), word: scope.word}) != text {
			return MaskedValue
		}
	case []any:
		return mapSlice(node, func(item any) any { return m.maskJSON("", item, scope) })
	case map[string]any:
		masked := make(map[string]any, len(node))
		for childKey, child := range node {
			masked[m.maskName(childKey)] = m.maskJSON(childKey, child, scope)
		}
		return masked
	}
	return node
}

func (m *masker) maskField(field Field) Field {
	_, key, _ := strings.CutLast(field.Path, ".")
	if strings.HasPrefix(field.Path, "data.") {
		key = "" // the key of a ConfigMap is arbitrary
	}
	if field.From != nil && !reflect.DeepEqual(m.maskJSON(key, field.To, identifierScope), field.To) {
		field.From = MaskedValue // the value that a credential replaces is the previous credential
	}
	field.Path, field.From, field.To = m.maskName(field.Path), m.maskJSON(key, field.From, fieldScope), m.maskJSON(key, field.To, fieldScope)
	return field
}

func (m *masker) maskChange(change Change) Change {
	change.Ref, change.Chart, change.Destroys = m.maskRef(change.Ref), m.maskRef(change.Chart), mapSlice(change.Destroys, m.maskRef)
	change.Fields, change.Notes = mapSlice(change.Fields, m.maskField), mapSlice(change.Notes, m.maskName)
	if change.Content != nil {
		change.Content, _ = m.maskJSON("", change.Content, fieldScope).(map[string]any)
	}
	return change
}

func (m *masker) maskDrift(drift Drift) Drift {
	drift.Ref, drift.Fields = m.maskRef(drift.Ref), mapSlice(drift.Fields, m.maskMarkedText)
	drift.Values = mapSlice(drift.Values, m.maskField)
	return drift
}

// maskMarkedText masks text that consists of names, such as a field path, but may have been filled from a secret input.
func (m *masker) maskMarkedText(text string) string {
	return m.maskText(text, maskScope{substring: MarkedValue, word: nameScope.word})
}

func (m *masker) maskRevision(revision RevisionSummary) RevisionSummary {
	revision.Images = mapSlice(revision.Images, m.maskMarkedText)
	revision.Summary = m.maskName(revision.Summary)
	return revision
}

func (m *masker) maskHistory(history History) History {
	history.Releases = mapSlice(history.Releases, func(release ReleaseSummary) ReleaseSummary {
		release.Namespace, release.Name = m.maskName(release.Namespace), m.maskName(release.Name)
		return release
	})
	history.Revisions, history.CurrentRevision = mapSlice(history.Revisions, m.maskRevision), m.maskRevision(history.CurrentRevision)
	history.Objects = mapSlice(history.Objects, func(object ObjectStatus) ObjectStatus {
		object.Ref, object.Message, object.Drift = m.maskRef(object.Ref), m.maskMessage(object.Message), mapSlice(object.Drift, m.maskMarkedText)
		object.Images = mapSlice(object.Images, m.maskMarkedText)
		return object
	})
	return history
}

func (m *masker) maskFailure(failure Failure) Failure {
	failure.Ref, failure.Others = m.maskRef(failure.Ref), mapSlice(failure.Others, m.maskRef)
	failure.Message, failure.Hint, failure.Events = m.maskMessage(failure.Message), m.maskName(failure.Hint), mapSlice(failure.Events, m.maskMessage)
	failure.Logs = mapSlice(failure.Logs, func(line string) string { return m.maskText(maskURLs(line), logScope) })
	return failure
}

// mapSlice returns transform of each item. The result is nil if items is nil.
func mapSlice[T any](items []T, transform func(T) T) []T {
	results := slices.Clone(items)
	for i, item := range items {
		results[i] = transform(item)
	}
	return results
}
