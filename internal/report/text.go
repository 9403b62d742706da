package report

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// MaxListedNames is the maximum number of objects that one message lists.
const MaxListedNames = 5

// EscapeControlCharacters replaces each non-graphic character of text, except tab, with its Go escape sequence.
func EscapeControlCharacters(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) || r == '\t' {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// quoteLines prefixes each line of text with "|", so that untrusted text cannot imitate a log line.
func quoteLines(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString("    | " + EscapeControlCharacters(strings.TrimSuffix(line, "\n")) + "\n")
	}
	return out.String()
}

// formatParagraph returns the first line of text, followed by the other lines as quoteLines formats them.
func formatParagraph(text string) string {
	first, rest, _ := strings.Cut(text, "\n")
	return EscapeControlCharacters(first) + "\n" + quoteLines(rest)
}

// String returns "FILE:LINE: OBJECT: TEXT", without the empty parts.
func (l LogEntry) String() string {
	return (&Failure{Ref: l.Ref, Source: l.Source, Message: l.Text}).Error()
}

// FormatHeadline returns the source location, the object, "failed" or "timed out", and the message.
func (f *Failure) FormatHeadline() string {
	subject := f.String()
	switch {
	case f.Reason == TimedOut:
		subject += " timed out"
	case subject != "" && f.Reason != Invalid && f.Reason != Cancelled:
		subject += " failed"
	case subject == "" && f.Source.File == "":
		subject = "error"
	}
	return LogEntry{Name: strings.TrimSpace(subject), Source: f.Source, Text: f.Message}.String()
}

// FormatText returns the headline, the events, the logs and the hint.
func (f *Failure) FormatText() string {
	var out strings.Builder
	out.WriteString(formatParagraph(f.FormatHeadline()))
	if len(f.Others) > 0 {
		out.WriteString(formatParagraph("  likewise: " + formatList(f.Others, ", ")))
	}
	for _, event := range f.Events {
		out.WriteString(formatParagraph("  event: " + event))
	}
	if len(f.Logs) > 0 {
		out.WriteString("  last log lines:\n" + quoteLines(strings.Join(f.Logs, "\n")))
	}
	if f.Hint != "" {
		out.WriteString(formatParagraph("  next: " + f.Hint))
	}
	return out.String()
}

// String returns "OBJECT: MESSAGE".
func (p Pending) String() string { return LogEntry{Ref: p.Ref, Text: p.Message}.String() }

func formatList[T fmt.Stringer](items []T, separator string) string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = EscapeControlCharacters(item.String())
	}
	return JoinTruncated(names, MaxListedNames, separator)
}

// JoinTruncated joins the first maxCount names with separator, and appends the count of the others.
func JoinTruncated(names []string, maxCount int, separator string) string {
	if len(names) > maxCount {
		names = append(names[:maxCount:maxCount], fmt.Sprintf("and %d more", len(names)-maxCount))
	}
	return strings.Join(names, separator)
}

// FormatText returns the drift and the plan if result is a preview, and otherwise the outputs as name=value lines.
func FormatText(result Result) string {
	if !result.OK && len(result.Changes) == 0 && (result.Preview || result.HasOnlyReason(Invalid)) {
		return "" // the run did not determine whether anything would change
	}
	if result.Preview {
		return FormatDrift(result.Drift) + FormatPlan(result.Changes, result.Verbose)
	}
	return formatOutputs(result.Outputs)
}

// FormatHistoryText returns the table of result.History in aligned columns, the changes of a revision and, for status, the drift and the outputs.
func FormatHistoryText(result Result) string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range result.FormatTable() {
		cells := mapSlice(row, func(cell string) string { return strings.ReplaceAll(EscapeControlCharacters(cell), "\t", " ") })
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // a strings.Builder returns no error
	if len(result.Changes) > 0 {
		out.WriteString("\n" + formatChanges(result.Changes, result.Verbose))
	}
	if len(result.Drift) > 0 {
		out.WriteString("\n" + FormatDrift(result.Drift))
	}
	if result.Objects != nil {
		outputs := maps.Clone(result.Outputs)
		delete(outputs, "changed")
		out.WriteString("\n" + formatOutputs(outputs))
	}
	return out.String()
}

func formatOutputs(outputs map[string]string) string {
	var out strings.Builder
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		out.WriteString(EscapeControlCharacters(name+"="+outputs[name]) + "\n")
	}
	return out.String()
}

// SuggestSpelling returns a hint that names the element of choices with the smallest edit distance to word, or "" if none is close.
func SuggestSpelling(word string, choices []string) (hint string) {
	const maxWordLength = 100 // the edit distance is quadratic in the length
	if len(word) > maxWordLength {
		return ""
	}
	minDistance := len(word)/3 + 2
	for _, choice := range slices.Sorted(slices.Values(choices)) {
		if distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(choice)); distance < minDistance {
			hint, minDistance = "did you mean "+choice+"?", distance
		}
	}
	return hint
}
