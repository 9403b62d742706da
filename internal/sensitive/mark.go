// Package sensitive tracks which fields of an object hold secret inputs, so that their values stay masked
// in later runs. The mark is an annotation: it changes atomically with the values, needs no release, and
// is restored by a rollback. No function modifies its arguments or calls a server.
package sensitive

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// MarkAnnotation holds the JSON list of the paths of an object's sensitive fields. An empty list
// means that it has none. Without the annotation, the origin of its values is unknown.
// The list also has PATH#START:END for each byte range of a value that is only partly secret.
const MarkAnnotation = "gkeup/sensitive-fields"

// allFields is the entry of a mark that covers every value but names: which of them hold a secret is unknown.
const allFields = "*"

// maxMarkLength keeps the mark far below the server's 256 KiB for all annotations. A longer one becomes allFields.
const maxMarkLength = 64 << 10

// spanPattern matches the suffix of an entry of a mark that has a byte range.
var spanPattern = regexp.MustCompile(`#\d+:\d+\b`)

// Registry holds the secret values of a run. *report.Reporter implements it.
type Registry interface {
	RegisterValue(value string, level report.Sensitivity)
	FindValues(text string, minLevel report.Sensitivity) []report.Span
}

// MarkObject returns desired with the fields that contain a secret input of registry added to its mark.
// That is complete for plain manifests, in which a secret is only substituted. For templates, see ListDifferences.
func MarkObject(desired *unstructured.Unstructured, registry Registry) *unstructured.Unstructured {
	var entries []string
	kind := kube.GetGroupKind(desired)
	visitLeaves(desired, func(l leaf) {
		if spans := findSecrets(l, kind, registry); len(spans) > 0 {
			entries = append(entries, formatEntries(l, spans)...)
		}
	})
	return AddMark(desired, entries)
}

// findSecrets returns the secret parts of l, a leaf of an object of kind. A name often contains a word of an encrypted file, such
// as "postgres", so only a credential counts there. The exceptions are the whole tag of an image, and a whole value of a
// custom resource, in which a field such as userName need not name an object.
func findSecrets(l leaf, kind schema.GroupKind, registry Registry) []report.Span {
	text := l.formatValue()
	spans := registry.FindValues(text, report.SecretInput)
	if len(spans) == 0 || !l.isIdentifier() {
		return spans
	}
	last := spans[len(spans)-1]
	isTag := l.isImage() && strings.Contains(text, ":") && last.Start <= strings.LastIndexByte(text, ':')+1
	isCustomValue := kube.IsCustom(kind) && !l.isImage() && !l.isKey() && last.Start == 0
	if last.End == len(text) && (isTag || isCustomValue) {
		return spans
	}
	return registry.FindValues(text, report.Credential)
}

// AddMark returns object with entries, which come from ListDifferences, added to its mark.
func AddMark(object *unstructured.Unstructured, entries []string) *unstructured.Unstructured {
	existing, _ := readMark(object)
	return setMark(object, append(existing, entries...))
}

// formatEntries returns the entries of a mark for l, with one for each distinct part of its value among spans.
func formatEntries(l leaf, spans []report.Span) []string {
	text, entries := l.formatValue(), []string{l.formatPath()}
	isListed := map[string]bool{text: true}
	for _, span := range spans {
		if part := text[span.Start:span.End]; !isListed[part] {
			isListed[part], entries = true, append(entries, fmt.Sprintf("%s#%d:%d", entries[0], span.Start, span.End))
		}
	}
	return entries
}

// ReconcileMark returns the object to compare with live, which may be nil, and the object to write if they differ.
// A field stays marked for as long as it keeps its value, and a live object without a mark is not written only to add one.
func ReconcileMark(desired, live *unstructured.Unstructured) (compared, written *unstructured.Unstructured) {
	if live == nil || kube.GetAnnotation(live, MarkAnnotation) == kube.GetAnnotation(desired, MarkAnnotation) {
		return desired, desired
	}
	if _, isMarked := readMark(live); !isMarked {
		return removeMark(desired), desired
	}
	paths, isMarked := readMark(desired)
	if !isMarked && hasFreeFormFields(desired) { // a mark would declare values of unknown origin public
		return desired, desired
	}
	liveValues, liveFields := map[any]bool{}, readMarkedFields(live)
	delete(liveFields, allFields)
	liveFields.visitMarkedLeaves(live, func(l leaf) { liveValues[l.value] = true })
	visitLeaves(desired, func(l leaf) {
		if liveValues[l.value] && liveFields.hasLeaf(l) {
			paths = append(paths, formatEntries(l, liveFields.getSpans(l))...)
		}
	})
	written = setMark(desired, paths)
	return written, written
}

// readMark returns the paths in the mark of object. A malformed mark counts as absent.
func readMark(object *unstructured.Unstructured) (paths []string, isMarked bool) {
	mark := kube.GetAnnotation(object, MarkAnnotation)
	if mark == "" || json.Unmarshal([]byte(mark), &paths) != nil {
		return nil, false
	}
	return paths, true
}

// markedFields has a key for each entry of a mark. The value of a path is its byte ranges.
type markedFields map[string][]report.Span

func readMarkedFields(object *unstructured.Unstructured) markedFields {
	entries, _ := readMark(object)
	fields := make(markedFields, len(entries))
	for _, entry := range entries {
		fields[entry] = nil
	}
	for _, entry := range entries {
		var span report.Span
		path, suffix, _ := strings.CutLast(entry, "#")
		if _, err := fmt.Sscanf(suffix, "%d:%d", &span.Start, &span.End); err == nil {
			fields[path] = append(fields[path], span)
		}
	}
	return fields
}

func (m markedFields) hasLeaf(l leaf) bool {
	if len(m) == 0 { // the usual case, which needs no path
		return false
	}
	_, isMarked := m[l.formatPath()]
	_, hasAllFields := m[allFields]
	return isMarked || hasAllFields && (l.isImage() || !l.isIdentifier())
}

// getSpans omits the ranges that a manual edit has left outside the value of l.
func (m markedFields) getSpans(l leaf) []report.Span {
	return slices.DeleteFunc(slices.Clone(m[l.formatPath()]), func(span report.Span) bool {
		return span.Start < 0 || span.Start >= span.End || span.End > len(l.formatValue())
	})
}

// listSecretParts returns the text of each of getSpans.
func (m markedFields) listSecretParts(l leaf) (parts []string) {
	for _, span := range m.getSpans(l) {
		parts = append(parts, l.formatValue()[span.Start:span.End])
	}
	return parts
}

func (m markedFields) visitMarkedLeaves(object *unstructured.Unstructured, visit func(leaf)) {
	if len(m) > 0 {
		visitLeaves(object, func(l leaf) {
			if m.hasLeaf(l) {
				visit(l)
			}
		})
	}
}

// setMark omits an empty mark from the kinds for which MaskFields treats it like an absent one.
func setMark(object *unstructured.Unstructured, paths []string) *unstructured.Unstructured {
	slices.Sort(paths)
	mark, _ := json.Marshal(append([]string{}, slices.Compact(paths)...)) // strings always encode
	if len(paths) == 0 && !hasFreeFormFields(object) {
		return removeMark(object)
	}
	if len(mark) > maxMarkLength {
		return setMark(object, []string{allFields})
	}
	return kube.WithField(object, string(mark), "metadata", "annotations", MarkAnnotation)
}

func removeMark(object *unstructured.Unstructured) *unstructured.Unstructured {
	annotations := kube.GetMap(object.Object, "metadata.annotations")
	switch _, found := annotations[MarkAnnotation]; {
	case !found:
		return object
	case len(annotations) == 1:
		return kube.WithField(object, nil, "metadata", "annotations")
	}
	return kube.WithField(object, nil, "metadata", "annotations", MarkAnnotation)
}

// hasFreeFormFields reports whether the kind of object has fields for which leaf.isFreeForm is true.
func hasFreeFormFields(object *unstructured.Unstructured) bool {
	kind := kube.GetGroupKind(object)
	return kind == kube.ConfigMap || kube.IsCustom(kind) || kube.GetPodSpec(object) != nil
}
