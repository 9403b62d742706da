// Package transform substitutes variables and container images in manifests.
package transform

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// Vars maps each NAME to the value of ${NAME}.
type Vars map[string]Var

// Var is the value of a variable.
type Var struct {
	Value string
	// Secret is true for a value from the secrets input.
	Secret bool
	// IsOptional is true for a value from a dotenv file, which can be shared. It is not reported if unused.
	IsOptional bool
}

// Expansion is the result of substituting variables in a string.
type Expansion struct {
	Text string
	// UsedNames were substituted. UnknownNames have no value, and remain in Text as placeholders.
	UsedNames, UnknownNames []string
	// SecretSpans are the parts of Text that secret variables filled.
	SecretSpans []report.Span
}

// ExpandText replaces each ${NAME} in text. An unknown name is an error.
func (v Vars) ExpandText(text string) (string, error) {
	expansion := v.ExpandKnown(text)
	if len(expansion.UnknownNames) > 0 {
		name := expansion.UnknownNames[0]
		return "", &report.Failure{Reason: report.Invalid, Message: "${" + name + "} has no value", Hint: v.FormatHint(name)}
	}
	return expansion.Text, nil
}

// ExpandKnown replaces the known names in one pass, so a placeholder inside a value is not expanded.
func (v Vars) ExpandKnown(text string) Expansion {
	expansion := Expansion{Text: text}
	if !strings.Contains(text, "${") {
		return expansion
	}
	var expanded strings.Builder
	copiedEnd := 0
	for _, match := range kube.PlaceholderPattern.FindAllStringIndex(text, -1) {
		name := strings.Trim(text[match[0]:match[1]], "${}")
		variable, isKnown := v[name]
		if !isKnown {
			expansion.UnknownNames = append(expansion.UnknownNames, name)
			continue
		}
		expansion.UsedNames = append(expansion.UsedNames, name)
		expanded.WriteString(text[copiedEnd:match[0]] + variable.Value)
		copiedEnd = match[1]
		if variable.Secret {
			expansion.SecretSpans = append(expansion.SecretSpans, report.Span{Start: expanded.Len() - len(variable.Value), End: expanded.Len()})
		}
	}
	expansion.Text = expanded.String() + text[copiedEnd:]
	return expansion
}

// FormatHint returns the remediation for a placeholder whose unknownName has no value.
func (v Vars) FormatHint(unknownName string) string {
	return cmp.Or(report.SuggestSpelling(unknownName, slices.Collect(maps.Keys(v))), fmt.Sprintf("add %s=VALUE to vars, or %[1]s to secrets", unknownName))
}
