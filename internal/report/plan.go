package report

import (
	"encoding/json/v2"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

const (
	// maxInlineWidth is the maximum length in bytes of a list or map that a plan prints on one line.
	maxInlineWidth = 80
	// maxInlineLength and maxDiffLength limit, in bytes, a one-line value and the diff of one field, unless verbose.
	maxInlineLength = 2 << 10
	maxDiffLength   = 64 << 10
)

// actionFormats holds each action's symbol in a plan and its past participle.
var actionFormats = map[Action]struct{ symbol, participle string }{
	Create: {"+", "created"}, Update: {"~", "updated"}, Replace: {"!", "replaced"}, Delete: {"-", "deleted"}, RunHook: {">", "started"},
}

// FormatPlan returns changes with their details, followed by the count per action. isVerbose
// adds the content of created objects, and disables the truncation of values and of the plan.
func FormatPlan(changes []Change, isVerbose bool) string {
	if len(changes) == 0 {
		return "No changes.\n"
	}
	return formatChanges(changes, isVerbose) + "Plan: " + FormatChangeCounts(changes, true) + ".\n"
}

func formatChanges(changes []Change, isVerbose bool) string {
	items, footer := LayOutPlan(changes, isVerbose)
	const reservedLineCount = 2
	if maxLineCount := MaxPlanLineCount - reservedLineCount - strings.Count(footer, "\n"); !isVerbose && countLines(items) > maxLineCount {
		shortenPlan(items, maxLineCount)
		footer += "This list is shortened; set verbose for all of it.\n"
	}
	return joinItems(items) + footer
}

// FormatChangeCounts counts changes by action, as "2 to create" if planned and as "2 created" if not.
func FormatChangeCounts(changes []Change, planned bool) string {
	counts := map[Action]int{}
	for _, change := range changes {
		counts[change.Action]++
	}
	var parts []string
	for _, action := range []Action{Create, Update, Replace, Delete, RunHook} {
		switch {
		case counts[action] == 0:
		case planned:
			parts = append(parts, fmt.Sprintf("%d to %s", counts[action], action))
		default:
			parts = append(parts, fmt.Sprintf("%d %s", counts[action], actionFormats[action].participle))
		}
	}
	return strings.Join(parts, ", ")
}

// FormatHeadline returns the line with the action and the object of c.
func (c Change) FormatHeadline() string {
	return fmt.Sprintf("%s %s %s\n", actionFormats[c.Action].symbol, c.Action, EscapeControlCharacters(c.String()))
}

// FormatDetails returns the lines below the headline: the indirect deletions, the fields and the notes.
// isVerbose is as for FormatPlan.
func (c Change) FormatDetails(isVerbose bool) string {
	var out strings.Builder
	for _, ref := range c.Destroys {
		out.WriteString(formatParagraph("    also deletes " + ref.String()))
	}
	if c.Action != Create {
		for _, field := range c.Fields {
			out.WriteString(field.formatDiff(isVerbose))
		}
	}
	for _, note := range c.Notes {
		out.WriteString(formatParagraph("    note: " + note))
	}
	if isVerbose {
		out.WriteString(quoteLines(c.FormatContent()))
	}
	return out.String()
}

// FormatContent returns c.Content as YAML, or "" if it is nil.
func (c Change) FormatContent() string {
	if c.Content == nil {
		return ""
	}
	return formatMultiline(c.Content)
}

// FormatDrift returns a headline and the field paths for each element of drift.
func FormatDrift(drift []Drift) string {
	var out strings.Builder
	for _, object := range drift {
		out.WriteString(formatParagraph("? drift " + object.String()))
		for _, field := range object.Values {
			out.WriteString(field.formatDiff(false))
		}
		for _, path := range object.Fields {
			if !slices.ContainsFunc(object.Values, func(field Field) bool { return field.Path == path }) {
				out.WriteString(formatParagraph("    " + path))
			}
		}
	}
	return out.String()
}

func (f Field) formatDiff(isVerbose bool) string {
	path := "    " + EscapeControlCharacters(f.Path) + ":"
	if reflect.DeepEqual(f.From, f.To) { // both values are masked or omitted
		return path + " (hidden value changes)\n"
	}
	if !isMultiline(f.From) && !isMultiline(f.To) {
		return path + " " + formatInline(f.From, isVerbose) + " -> " + formatInline(f.To, isVerbose) + "\n"
	}
	diff := formatUnifiedDiff(formatMultiline(f.From), formatMultiline(f.To))
	if isVerbose || len(diff) <= maxDiffLength {
		return path + "\n" + quoteLines(diff)
	}
	end := strings.LastIndexByte(diff[:maxDiffLength], '\n') + 1
	return fmt.Sprintf("%s\n%s    (%d more lines; set verbose to print them)\n", path, quoteLines(diff[:end]), strings.Count(diff[end:], "\n"))
}

func formatInline(value any, isVerbose bool) string {
	if value == nil {
		return "(none)"
	}
	suffix := ""
	if text, _ := value.(string); !isVerbose && len(text) > maxInlineLength {
		value, suffix = strings.ToValidUTF8(text[:maxInlineLength], ""), fmt.Sprintf("… (%d bytes; set verbose to print them)", len(text))
	}
	encoded, _ := json.Marshal(value, jsonOptions) // decoded JSON always encodes
	return EscapeControlCharacters(string(encoded)) + suffix
}

// isMultiline reports whether value is printed as a unified diff instead of inline.
func isMultiline(value any) bool {
	if text, ok := value.(string); ok {
		return strings.Contains(strings.TrimSuffix(text, "\n"), "\n")
	}
	return len(formatInline(value, true)) > maxInlineWidth
}

func formatMultiline(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case string:
		return value
	}
	text, _ := yaml.Marshal(value) // decoded JSON always encodes
	return string(text)
}
