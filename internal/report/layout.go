package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// MaxPlanLineCount is the length to which a plan is shortened, unless it is verbose. No deletion or replacement is omitted for it.
const MaxPlanLineCount = 150

// A note or a change of a label or an annotation is printed once if this many objects have it.
const minRepeatedNoteCount, minRepeatedFieldCount = 3, 4

const crdKind = "CustomResourceDefinition"

// rank orders a plan by what a reviewer must see first.
type rank int

const (
	rankDeletion rank = iota
	rankReplacement
	// rankDisruption is a restart, a Job that runs, a reverted Secret or a removed field of a CRD.
	rankDisruption
	rankWorkload
	rankOther
	rankDefinition
)

func (c Change) getRank() rank {
	isWorkload := slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet", "CronJob", "Cluster", "NodePool"}, c.Kind)
	restarts := c.Kind != "CronJob" && slices.ContainsFunc(c.Fields, func(field Field) bool { return strings.HasPrefix(field.Path, "spec.template.") })
	hasWarningNote := slices.ContainsFunc(c.Notes, func(note string) bool {
		return strings.HasPrefix(note, RemovalNotePrefix) || strings.HasPrefix(note, ReversionNotePrefix)
	})
	switch {
	case c.Action == Delete:
		return rankDeletion
	case c.IsDestructive():
		return rankReplacement
	case restarts, hasWarningNote, (c.Kind == "Job" || c.Kind == "Pod") && c.Action != Update:
		return rankDisruption
	case isWorkload:
		return rankWorkload
	case c.Kind == crdKind:
		return rankDefinition
	}
	return rankOther
}

// PlanItem is one change as a plan shows it. Both texts end in a newline, unless Details is empty.
type PlanItem struct {
	Headline, Details string

	change Change
	rank   rank
	// isCounted replaces the item by a share in one line for its action and kind.
	isCounted bool
}

// LayOutPlan returns changes in the order of their risk, and a footer with what many of them have in common.
// Unless isVerbose, it omits the fields of CRDs.
func LayOutPlan(changes []Change, isVerbose bool) (items []PlanItem, footer string) {
	items = make([]PlanItem, len(changes))
	for i, change := range changes {
		items[i] = PlanItem{change: change, rank: change.getRank()}
		if change.Kind == crdKind && !isVerbose {
			items[i].change.Fields = nil
		}
	}
	slices.SortStableFunc(items, func(x, y PlanItem) int { return cmp.Compare(x.rank, y.rank) })
	if !isVerbose {
		footer = extractRepeatedFields(items) + extractRepeatedNotes(items)
	}
	for i, item := range items {
		items[i].Headline, items[i].Details = item.change.FormatHeadline(), item.change.FormatDetails(isVerbose)
	}
	return items, footer
}

// extractRepeatedFields removes the changes of labels and annotations that many items share, and returns their text.
func extractRepeatedFields(items []PlanItem) string {
	getText := func(field Field) string {
		if !strings.Contains(field.Path, "metadata.") {
			return ""
		}
		return field.formatDiff(false)
	}
	var texts []string
	counts := map[string]int{}
	for _, item := range items {
		for _, field := range item.change.Fields {
			text := getText(field)
			counts[text]++
			if counts[text] == minRepeatedFieldCount && text != "" {
				texts = append(texts, text)
			}
		}
	}
	for i, item := range items {
		items[i].change.Fields = slices.DeleteFunc(slices.Clone(item.change.Fields), func(field Field) bool { return slices.Contains(texts, getText(field)) })
	}
	slices.SortStableFunc(texts, func(x, y string) int { return counts[y] - counts[x] })
	var out strings.Builder
	for i, text := range texts {
		if i == 0 || counts[text] != counts[texts[i-1]] {
			fmt.Fprintf(&out, "In %d of the objects:\n", counts[text])
		}
		out.WriteString(text)
	}
	return out.String()
}

// extractRepeatedNotes removes the notes that many items share, and returns one line for each.
func extractRepeatedNotes(items []PlanItem) string {
	var notes []string
	refs := map[string][]Ref{}
	for _, item := range items {
		for _, note := range item.change.Notes {
			refs[note] = append(refs[note], item.change.Ref)
			if len(refs[note]) == minRepeatedNoteCount {
				notes = append(notes, note)
			}
		}
	}
	for i, item := range items {
		items[i].change.Notes = slices.DeleteFunc(slices.Clone(item.change.Notes), func(note string) bool { return len(refs[note]) >= minRepeatedNoteCount })
	}
	var out strings.Builder
	for _, note := range notes {
		out.WriteString(formatParagraph("Note: " + note + " (" + FormatRefs(refs[note]) + ")"))
	}
	return out.String()
}

// shortenPlan reduces items to about maxLineCount lines. It gives up the least first: the names
// of harmless changes, then their values, and then the values of the others, the longest diff first.
func shortenPlan(items []PlanItem, maxLineCount int) {
	isHarmless := func(item PlanItem) bool {
		return item.rank > rankWorkload || item.rank == rankWorkload && item.change.Action == Create
	}
	countHarmless := func() {
		if countLines(items) > maxLineCount {
			for i, item := range items {
				items[i].isCounted = isHarmless(item) && item.Details == ""
			}
		}
	}
	countHarmless()
	omitValues(items, maxLineCount, isHarmless)
	countHarmless()
	omitValues(items, maxLineCount, func(PlanItem) bool { return true })
}

// omitValues reduces the fields of matching items to their paths, until items have at most maxLineCount lines.
func omitValues(items []PlanItem, maxLineCount int, matches func(PlanItem) bool) {
	var candidates []*PlanItem
	for i, item := range items {
		if matches(item) && len(item.change.Fields) > 0 && item.change.Action != Create {
			candidates = append(candidates, &items[i])
		}
	}
	slices.SortStableFunc(candidates, func(x, y *PlanItem) int { return strings.Count(y.Details, "\n") - strings.Count(x.Details, "\n") })
	lineCount := countLines(items)
	for _, item := range candidates {
		if lineCount <= maxLineCount {
			return
		}
		var paths []string
		for _, field := range item.change.Fields {
			paths = append(paths, EscapeControlCharacters(field.Path))
		}
		item.change.Fields = nil
		details := item.change.FormatDetails(false)
		lineCount -= strings.Count(item.Details, "\n") - strings.Count(details, "\n")
		item.Headline, item.Details = strings.TrimSuffix(item.Headline, "\n")+": "+JoinTruncated(paths, 3, ", ")+"\n", details
	}
}

func countLines(items []PlanItem) int { return strings.Count(joinItems(items), "\n") }

// joinItems returns the text of items, with one line for the counted items of each action and kind.
func joinItems(items []PlanItem) string {
	type group struct {
		action Action
		kind   string
	}
	names := map[group][]string{}
	for _, item := range items {
		if key := (group{item.change.Action, item.change.Kind}); item.isCounted {
			names[key] = append(names[key], item.change.Name)
		}
	}
	var out strings.Builder
	isWritten := map[group]bool{}
	for _, item := range items {
		switch key := (group{item.change.Action, item.change.Kind}); {
		case !item.isCounted || len(names[key]) == 1:
			out.WriteString(item.Headline + item.Details)
		case !isWritten[key]:
			isWritten[key] = true
			line := fmt.Sprintf("%s %s %d of kind %s: %s", actionFormats[key.action].symbol, key.action, len(names[key]), key.kind, JoinTruncated(names[key], 3, ", "))
			out.WriteString(EscapeControlCharacters(line) + "\n")
		}
	}
	return out.String()
}
