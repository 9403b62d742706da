package kube

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/report"
)

const (
	// CheckVariablesAnnotation with the value "false" allows ${NAME} as literal text in an object.
	CheckVariablesAnnotation = "gkeup/check-variables"
	// PlaceholderHint is the remediation for a placeholder that is intended as literal text.
	PlaceholderHint = "if the text is literal, annotate the object or its Chart document with " + CheckVariablesAnnotation + `: "false"`
)

// PlaceholderPattern matches ${NAME}.
var PlaceholderPattern = regexp.MustCompile(`\$\{[A-Za-z_][A-Za-z0-9_]*\}`)

// CheckPlaceholders returns an error for each field of desired in which a ${NAME} would replace a value of live: a variable
// that is missing from the inputs would overwrite it. It returns nil for a nil live, and if desired opts out with CheckVariablesAnnotation.
func CheckPlaceholders(desired Object, live *unstructured.Unstructured) error {
	if live == nil || GetAnnotation(desired.Unstructured, CheckVariablesAnnotation) == "false" {
		return nil
	}
	isSecret := GetGroupKind(desired.Unstructured) == Secret
	if !isSecret && len(desired.UnknownVariables) == 0 {
		return nil
	}
	var errs []error
	visitTextPairs("", desired.Object, live.Object, func(path, text, liveText string) {
		isSecretData := isSecret && strings.HasPrefix(path, "data.")
		if isSecretData {
			text, liveText = DecodeBase64(text), DecodeBase64(liveText)
		}
		for _, placeholder := range PlaceholderPattern.FindAllString(text, -1) {
			name := strings.Trim(placeholder, "${}")
			if !strings.Contains(liveText, placeholder) && (isSecretData || slices.Contains(desired.UnknownVariables, name) && isFilled(text, placeholder, liveText)) {
				failure := desired.NewFailure(report.Invalid, "%s: the variable %s has no value, and its placeholder would replace the live value", path, name)
				failure.Hint = "add " + name + " to secrets or vars; " + PlaceholderHint
				errs = append(errs, failure)
				return
			}
		}
	})
	return errors.Join(errs...)
}

// isFilled reports whether liveText has a line of text with a value in the position of placeholder. A line that
// a script gains, or in which it only adds braces to $NAME, has none.
func isFilled(text, placeholder, liveText string) bool {
	if strings.Contains(liveText, "$"+strings.Trim(placeholder, "${}")) {
		return false
	}
	if !strings.Contains(strings.TrimSpace(text), "\n") && !strings.ContainsAny(text, " ;") { // a URL or a flag, and no command
		return true
	}
	for line := range strings.Lines(text) {
		if !strings.Contains(line, placeholder) {
			continue
		}
		constants := PlaceholderPattern.Split(strings.TrimSpace(line), -1)
		for i, constant := range constants {
			constants[i] = regexp.QuoteMeta(constant)
		}
		if isMatch, _ := regexp.MatchString(`(?ms)^\s*`+strings.Join(constants, ".*")+`\s*$`, liveText); isMatch { // binary text is no pattern, and has no match
			return true
		}
	}
	return false
}

// visitTextPairs calls visit for each string under node that is a different, non-empty string under live. It pairs list items by name, or else by index.
func visitTextPairs(path string, node, live any, visit func(path, text, liveText string)) {
	switch node := node.(type) {
	case string:
		if liveText, _ := live.(string); liveText != "" && liveText != node {
			visit(strings.TrimPrefix(path, "."), node, liveText)
		}
	case map[string]any:
		liveFields, _ := live.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(node)) {
			visitTextPairs(path+"."+key, node[key], liveFields[key], visit)
		}
	case []any:
		liveItems, _ := live.([]any)
		for index, item := range node {
			label, liveIndex := strconv.Itoa(index), index
			if name := GetItemName(item); name != "" {
				label, liveIndex = name, slices.IndexFunc(liveItems, func(liveItem any) bool { return GetItemName(liveItem) == name })
			}
			if liveIndex >= 0 && liveIndex < len(liveItems) {
				visitTextPairs(path+"["+label+"]", item, liveItems[liveIndex], visit)
			}
		}
	}
}
