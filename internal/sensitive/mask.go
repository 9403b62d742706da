package sensitive

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

var (
	dataPathPattern     = regexp.MustCompile(`^(` + strings.Join(dataKeys, "|") + `)\b`)
	freeFormPathPattern = regexp.MustCompile(`(^|\.)(` + strings.Join(freeFormKeys, "|") + `)\b`)
	listIndexPattern    = regexp.MustCompile(`/\d+\b`)
)

// MaskFields returns fields, the difference between live and desired, with the values of Secrets and of marked
// fields masked. If live has no mark, it also masks the old values of env, args, ConfigMaps and custom resources.
// It sets Field.Sensitive, and omits a change of the mark unless that is the only change. live may be nil.
func MaskFields(fields []report.Field, live, desired *unstructured.Unstructured) []report.Field {
	if len(fields) > 1 {
		fields = slices.DeleteFunc(slices.Clone(fields), func(f report.Field) bool { return strings.Contains(f.Path, MarkAnnotation) })
	}
	if len(fields) == 0 {
		return nil
	}
	values := collectSensitiveValues(live, desired)
	masked := make([]report.Field, len(fields))
	for i, field := range fields {
		if strings.Contains(field.Path, MarkAnnotation) { // its byte ranges show the lengths of secrets
			field.From, field.To = omitSpans(field.From), omitSpans(field.To)
		}
		isData := dataPathPattern.MatchString(field.Path)
		field.Sensitive = field.Sensitive || isData || freeFormPathPattern.MatchString(field.Path) || hasFreeFormKey(field.From) || hasFreeFormKey(field.To)
		if isData && kube.GetGroupKind(desired) == kube.Secret {
			field.From, field.To = maskAllValues(field.From), maskAllValues(field.To)
		}
		field.Path = values.maskIdentifiers(field.Path)
		field.From, field.To = values.maskOldValue(field.From, field.To), values.maskNode(field.To)
		masked[i] = field
	}
	if slices.ContainsFunc(masked, func(f report.Field) bool { return strings.Contains(f.Path, report.MaskedValue) }) {
		// The order of two secret keys would show which is the greater.
		slices.SortStableFunc(masked, func(a, b report.Field) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	}
	return masked
}

func omitSpans(mark any) any {
	if text, isText := mark.(string); isText {
		return spanPattern.ReplaceAllString(text, "#")
	}
	return mark
}

// RedactObject returns the content of object without its mark, and with the values of a Secret and of marked
// fields masked whole. The result may share maps with object.
func RedactObject(object *unstructured.Unstructured) map[string]any {
	values := newSensitiveValues()
	readMarkedFields(object).visitMarkedLeaves(object, values.addLeaf)
	return values.redactObject(object)
}

// RedactSecretBytes is RedactObject for a digest: it keeps the public part of a field that is only partly secret.
func RedactSecretBytes(object *unstructured.Unstructured) map[string]any {
	values, marked := newSensitiveValues(), readMarkedFields(object)
	marked.visitMarkedLeaves(object, func(l leaf) {
		values.addLeaf(l)
		var replacements []string
		for _, part := range marked.listSecretParts(l) {
			replacements = append(replacements, part, report.MaskedValue)
		}
		if replacements != nil {
			values.leaves[l.value] = strings.NewReplacer(replacements...).Replace(l.formatValue())
		}
	})
	return values.redactObject(object)
}

func (v *sensitiveValues) redactObject(object *unstructured.Unstructured) map[string]any {
	content := removeMark(object).Object
	for key, annotation := range kube.GetMap(content, "metadata.annotations") {
		if l := (leaf{[]string{"metadata", "annotations", key}, annotation}); l.isObjectCopy() {
			v.addLeaf(l)
		}
	}
	for _, key := range dataKeys {
		if content[key] != nil && kube.GetGroupKind(object) == kube.Secret {
			content = kube.WithValue(content, maskAllValues(content[key]), key)
		}
	}
	content, _ = v.maskNode(content).(map[string]any)
	return content
}

// RegisterValues adds to registry the values of object that must be masked in messages and logs: the data
// of a Secret and the marked fields. It registers the other names and images as public. object may be nil.
func RegisterValues(registry Registry, object *unstructured.Unstructured) {
	if object == nil {
		return
	}
	if kube.GetGroupKind(object) == kube.Secret {
		for _, value := range kube.GetMap(object.Object, "data") {
			encoded, _ := value.(string)
			if decoded, err := base64.StdEncoding.DecodeString(encoded); err == nil {
				registry.RegisterValue(string(decoded), report.SecretValue)
			}
		}
		for _, value := range kube.GetMap(object.Object, "stringData") {
			text, _ := value.(string)
			registry.RegisterValue(text, report.SecretValue)
		}
	}
	registry.RegisterValue(object.GetName(), report.PublicValue)
	registry.RegisterValue(object.GetNamespace(), report.PublicValue)
	marked := readMarkedFields(object)
	_, hasAllFields := marked[allFields]
	delete(marked, allFields)
	visitLeaves(object, func(l leaf) {
		switch {
		case marked.hasLeaf(l):
			for _, text := range append(marked.listSecretParts(l), l.formatValue()) {
				registry.RegisterValue(text, report.MarkedValue)
			}
		case l.isName():
			registry.RegisterValue(l.formatValue(), report.PublicValue)
		case hasAllFields && l.isFreeForm(kube.GetGroupKind(object)):
			registry.RegisterValue(l.formatValue(), report.SecretValue)
		}
	})
}

// sensitiveValues is the set of leaf values to mask in the diff of one object. Matching by value
// is independent of how a diff addresses list items, and covers the copies that the server derives.
type sensitiveValues struct {
	// leaves has the text that replaces each value.
	leaves map[any]string
	// identifiers are the sensitive map keys and item names, which also occur in field paths.
	identifiers []string
}

func newSensitiveValues() *sensitiveValues { return &sensitiveValues{leaves: map[any]string{}} }

func (v *sensitiveValues) addLeaf(l leaf) {
	v.leaves[l.value] = report.MaskedValue
	if l.isIdentifier() {
		v.identifiers = append(v.identifiers, l.formatValue())
	}
}

// collectSensitiveValues returns the marked values of both objects, the old values of the fields that desired
// marks, and each value of unknown origin that the other object does not have as a public value.
func collectSensitiveValues(live, desired *unstructured.Unstructured) *sensitiveValues {
	values, desiredFields := newSensitiveValues(), readMarkedFields(desired)
	isPublic := map[any]bool{}
	var unknownValues []any
	classifyLeaves := func(object *unstructured.Unstructured, isUnknown func(leaf) bool) {
		marked := readMarkedFields(object)
		visitLeaves(object, func(l leaf) {
			switch {
			case l.isObjectCopy() || marked.hasLeaf(l) || desiredFields.hasLeaf(l):
				values.addLeaf(l)
			case isUnknown(l):
				unknownValues = append(unknownValues, l.value)
			case !l.isKey():
				isPublic[l.value] = true
			}
		})
	}
	kind := kube.GetGroupKind(desired)
	_, isDesiredMarked := readMark(desired) // false in a rollback to an object that had no mark
	classifyLeaves(desired, func(l leaf) bool { return !isDesiredMarked && l.isFreeForm(kind) })
	if live != nil {
		classifyLeaves(live, newUnknownOriginPredicate(live))
	}
	for _, value := range unknownValues {
		if !isPublic[value] {
			values.leaves[value] = report.MaskedValue
		}
	}
	return values
}

// newUnknownOriginPredicate returns a function that reports whether an unmarked leaf of live may still be a secret.
func newUnknownOriginPredicate(live *unstructured.Unstructured) func(leaf) bool {
	kind := kube.GetGroupKind(live)
	paths, isMarked := readMark(live)
	// `kubectl rollout undo` restores the pod template of a StatefulSet or DaemonSet, but not the mark.
	isMarkCurrent := isMarked && !slices.ContainsFunc(kube.ListManagers(live), func(m kube.Manager) bool { return m.Name == "kubectl" && m.Subresource == "" })
	// A manual edit can move a marked list item to another index.
	markedLists := map[string]bool{}
	for _, path := range paths {
		markedLists[listIndexPattern.ReplaceAllString(path, "/*")] = true
	}
	return func(l leaf) bool {
		return !isMarkCurrent && l.isFreeForm(kind) || kind == kube.Secret && l.isAnnotation() ||
			len(markedLists) > 0 && markedLists[listIndexPattern.ReplaceAllString(l.formatPath(), "/*")]
	}
}

// maskNode returns node, which is decoded JSON, with the values in v masked.
func (v *sensitiveValues) maskNode(node any) any {
	if len(v.leaves) == 0 {
		return node
	}
	switch typed := node.(type) {
	case string, int64, float64:
		if replacement := v.leaves[node]; replacement != "" {
			return replacement
		}
	case []any:
		masked := make([]any, len(typed))
		for i, item := range typed {
			masked[i] = v.maskNode(item)
		}
		return masked
	case map[string]any:
		masked := make(map[string]any, len(typed))
		for key, child := range typed {
			masked[v.maskIdentifiers(key)] = v.maskNode(child)
		}
		return masked
	}
	return node
}

// maskOldValue is maskNode for from, except that it keeps the lines which a public multi-line value to also has.
func (v *sensitiveValues) maskOldValue(from, to any) any {
	fromText, _ := from.(string)
	toText, _ := to.(string)
	if !strings.Contains(fromText, "\n") || v.leaves[fromText] == "" || toText == "" || v.leaves[toText] != "" {
		return v.maskNode(from)
	}
	isPublicLine := map[string]bool{}
	for line := range strings.Lines(toText) {
		isPublicLine[line] = true
	}
	var masked strings.Builder
	for line := range strings.Lines(fromText) {
		if !isPublicLine[line] {
			line = report.MaskedValue + "\n"
		}
		masked.WriteString(line)
	}
	return masked.String()
}

func (v *sensitiveValues) maskIdentifiers(text string) string {
	for _, identifier := range v.identifiers {
		text = strings.ReplaceAll(text, identifier, report.MaskedValue)
	}
	return text
}

// maskAllValues masks node or, if node is a map, each of its values. It keeps nil.
func maskAllValues(node any) any {
	switch typed := node.(type) {
	case nil:
		return nil
	case map[string]any:
		masked := make(map[string]any, len(typed))
		for key := range typed {
			masked[key] = report.MaskedValue
		}
		return masked
	}
	return report.MaskedValue
}

func hasFreeFormKey(node any) bool {
	switch node := node.(type) {
	case []any:
		return slices.ContainsFunc(node, hasFreeFormKey)
	case map[string]any:
		for key, child := range node {
			if slices.Contains(freeFormKeys, key) || hasFreeFormKey(child) {
				return true
			}
		}
	}
	return false
}
