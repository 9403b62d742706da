package sensitive

import (
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/report"
)

// ListDifferences returns the entries of a mark for the fields of object that depend on a secret. probe is
// the same object as it renders with other secret values. If that is unknown, probe is nil, and every field counts.
func ListDifferences(object, probe *unstructured.Unstructured) (entries []string) {
	if probe == nil {
		return []string{allFields}
	}
	if probe == object {
		return nil
	}
	probeValues := map[string][]string{} // the items of a list can have the same name
	isInProbe := map[any]bool{}
	visitLeaves(probe, func(l leaf) {
		probeValues[l.formatPath()] = append(probeValues[l.formatPath()], l.formatValue())
		isInProbe[l.value] = true
	})
	visitLeaves(object, func(l leaf) {
		others := probeValues[l.formatPath()]
		if len(others) == 0 && !isInProbe[l.value] { // otherwise only a key or a name above it depends on the secret
			entries = append(entries, l.formatPath())
		} else if len(others) > 0 && !slices.Contains(others, l.formatValue()) {
			entries = append(entries, formatEntries(l, FindDifferentSpans(l.formatValue(), others[0]))...)
		}
	})
	slices.Sort(entries)
	return entries
}

// FindDifferentSpans returns, for each line of text that other lacks, the words between the prefix and
// the suffix that it shares with that line of other. It returns all of text if the line counts differ.
func FindDifferentSpans(text, other string) (spans []report.Span) {
	lines, otherLines := strings.Split(text, "\n"), strings.Split(other, "\n")
	if len(lines) != len(otherLines) {
		return []report.Span{{Start: 0, End: len(text)}}
	}
	offset := 0
	for i, line := range lines {
		if start, end := findDifferentWords(line, otherLines[i]); start < end {
			spans = append(spans, report.Span{Start: offset + start, End: offset + end})
		}
		offset += len(line) + 1
	}
	return spans
}

// findDifferentWords extends the range to whole words, because two hashes can share a few characters by chance.
func findDifferentWords(line, other string) (start, end int) {
	if line == other {
		return 0, 0
	}
	for start < min(len(line), len(other)) && line[start] == other[start] {
		start++
	}
	end = len(line)
	for otherEnd := len(other); min(end, otherEnd) > start && line[end-1] == other[otherEnd-1]; otherEnd-- {
		end--
	}
	isInWord := func(r rune) bool { return r > unicode.MaxASCII || unicode.IsLetter(r) || unicode.IsDigit(r) }
	return len(strings.TrimRightFunc(line[:start], isInWord)), len(line) - len(strings.TrimLeftFunc(line[end:], isInWord))
}
