package github

import (
	"cmp"
	"encoding/json"
	"fmt"
	"html"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gkeup/gkeup/internal/report"
)

// Size limits in bytes. GitHub's limits are 1 MiB for a summary and 65,536 characters for a comment.
const (
	maxSummarySize = 900_000
	maxCommentSize = 60_000
	maxContentSize = 20_000
	maxSpanLength  = 300
)

// fenceWidth is the approximate number of characters that a code block shows without scrolling.
const fenceWidth = 100

// markdownPage builds Markdown of at most maxSize bytes. Text from users or the cluster is written
// only in code spans and fences, where links, mentions and formatting have no effect.
type markdownPage struct {
	strings.Builder
	maxSize int
}

// formatSummary returns the step summary for the result of command.
func formatSummary(command string, result report.Result) string {
	p := &markdownPage{maxSize: maxSummarySize}
	p.writeReport(command, result)
	p.writeHistory(result.History)
	p.writeOutputs(result.Outputs)
	p.writeTimings(result.Timings)
	p.writeContent(result.Changes)
	return p.String()
}

// formatComment returns the pull request comment for the result of command. GitHub does not mask
// comments, so it omits logs, sensitive fields, the content of objects and user-defined outputs.
func formatComment(command string, result report.Result, runURL string) string {
	result.Failures, result.Changes = slices.Clone(result.Failures), slices.Clone(result.Changes)
	for i := range result.Failures {
		result.Failures[i].Logs = nil
	}
	for i, change := range result.Changes {
		result.Changes[i].Fields = slices.Clone(change.Fields)
		for k, field := range change.Fields {
			if field.Sensitive {
				result.Changes[i].Fields[k] = report.Field{Path: field.Path}
			}
		}
	}
	p := &markdownPage{maxSize: maxCommentSize}
	p.writeReport(command, result)
	if runURL != "" {
		fmt.Fprintf(p, "[The full log](%s)\n", runURL)
	}
	return p.String()
}

// writeReport limits each section to a fraction of maxSize; the changes get the remainder.
func (p *markdownPage) writeReport(command string, result report.Result) {
	fmt.Fprintf(p, "### %s\n\n", formatTitle(command, result))
	var labels []string
	if result.Release != "" {
		labels = append(labels, "Release "+formatCodeSpan(result.Release))
	}
	if result.Target != "" {
		labels = append(labels, "Target "+formatCodeSpan(result.Target))
	}
	p.WriteString(strings.Join(labels, " · ") + "\n\n")

	var failures, warnings []string
	for _, failure := range result.Failures {
		if len(failure.FormatHeadline()) > fenceWidth { // a code block does not wrap lines, and the cause is at the end
			failure.Message = "\n" + failure.Message
		}
		failures = append(failures, truncateText(strings.TrimSuffix(failure.FormatText(), "\n"), p.maxSize/8)+"\n")
	}
	for _, warning := range result.Warnings {
		warnings = append(warnings, truncateText(report.EscapeControlCharacters(warning), p.maxSize/40)+"\n")
	}
	p.writeCodeBlock("Failures", "text", joinWithinLimit(p.maxSize/3, failures))
	p.writeAddresses(result.Outputs["load_balancers"])
	p.writeCodeBlock("Changes", "diff", formatChanges(p.maxSize*3/4-p.Len(), result.Changes))
	p.writeCodeBlock("Drift", "text", joinWithinLimit(p.maxSize/20, slices.Collect(strings.Lines(report.FormatDrift(result.Drift)))))
	p.writeCodeBlock("Warnings", "text", joinWithinLimit(p.maxSize/10, warnings))
}

func formatTitle(command string, result report.Result) string {
	name := strings.TrimSpace("gkeup " + command)
	switch {
	case result.OK && command == "validate":
		return "✅ " + name + ": no errors"
	case result.OK && len(result.Drift) == 0 && (result.Releases != nil || result.Revisions != nil || result.Objects != nil):
		return "✅ " + name
	case result.OK && result.Preview && result.Changed:
		return "📋 " + name + ": " + report.FormatChangeCounts(result.Changes, true)
	case result.OK && !result.Changed && len(result.Drift) > 0:
		return "📋 " + name + ": drift"
	case result.OK:
		return "✅ " + name + ": " + cmp.Or(report.FormatChangeCounts(result.Changes, false), "no changes")
	case result.HasOnlyReason(report.Cancelled):
		return "🛑 " + name + " was cancelled"
	case result.HasOnlyReason(report.TimedOut):
		return "⌛ " + name + " timed out"
	}
	return "❌ " + name + " failed"
}

// formatChanges lists changes within maxSize bytes, in the order of a plan. Headlines have priority over details.
func formatChanges(maxSize int, changes []report.Change) string {
	planItems, footer := report.LayOutPlan(changes, false)
	footer = joinWithinLimit(maxSize/10, slices.Collect(strings.Lines(footer)))
	maxSize -= len(footer)
	const omitted = "    (details are in the log)\n"
	items, details := make([]string, len(changes)), make([]string, len(changes))
	remainingSize := maxSize
	for i, item := range planItems {
		items[i], details[i] = item.Headline, item.Details
		remainingSize -= len(items[i]) + min(len(details[i]), len(omitted))
	}
	for i, detail := range details {
		if extra := max(len(detail)-len(omitted), 0); extra == 0 || extra <= remainingSize {
			items[i], remainingSize = items[i]+detail, remainingSize-extra
		} else {
			items[i] += omitted
		}
	}
	return joinWithinLimit(maxSize, items) + footer
}

// joinWithinLimit concatenates the items that fit in maxSize bytes, and appends the count of the others.
func joinWithinLimit(maxSize int, items []string) string {
	var out strings.Builder
	for i, item := range items {
		if out.Len()+len(item) > maxSize {
			fmt.Fprintf(&out, "… and %d more, in the log\n", len(items)-i)
			break
		}
		out.WriteString(item)
	}
	return out.String()
}

func (p *markdownPage) writeAddresses(loadBalancers string) {
	var balancers []struct {
		report.Ref
		IP, Hostname string
	}
	_ = json.Unmarshal([]byte(loadBalancers), &balancers) // the output is absent if the run failed before it read the addresses
	var rows []string
	for _, balancer := range balancers {
		if address := cmp.Or(balancer.IP, balancer.Hostname); address != "" {
			rows = append(rows, formatRow(balancer.String(), address))
		}
	}
	p.writeTable([]string{"Load balancer", "Address"}, rows, p.maxSize/20)
}

func (p *markdownPage) writeHistory(history report.History) {
	if table := history.FormatTable(); table != nil {
		var rows []string
		for _, cells := range table[1:] {
			rows = append(rows, formatRow(cells...))
		}
		p.writeTable(table[0], rows, p.maxSize/3)
	}
}

// writeOutputs lists the outputs that no other section shows.
func (p *markdownPage) writeOutputs(outputs map[string]string) {
	var rows []string
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		isShown := strings.HasPrefix(name, "lb_ip_") || slices.Contains([]string{"changed", "load_balancers", "result", "kubeconfig", "document"}, name)
		if !isShown && outputs[name] != "" {
			rows = append(rows, formatRow(name, outputs[name]))
		}
	}
	p.writeTable([]string{"Output", "Value"}, rows, p.maxSize/20)
}

func (p *markdownPage) writeTimings(timings []report.Timing) {
	var parts []string
	for _, timing := range timings {
		parts = append(parts, fmt.Sprintf("%s %s · ", formatCodeSpan(timing.Phase), timing.Duration.Round(100*time.Millisecond)))
	}
	if len(parts) > 0 {
		p.WriteString("**Time** " + strings.TrimSuffix(joinWithinLimit(p.maxSize/40, parts), " · ") + "\n")
	}
}

// writeContent fills the rest of the page with one collapsed section for each created object.
func (p *markdownPage) writeContent(changes []report.Change) {
	const maxSectionCount = 200
	sectionCount, omittedCount := 0, 0
	for _, change := range changes {
		if change.Content == nil {
			continue
		}
		if sectionCount++; sectionCount > maxSectionCount || p.maxSize-p.Len() < 2*maxContentSize {
			omittedCount++
			continue
		}
		var lines strings.Builder
		for line := range strings.Lines(truncateText(change.FormatContent(), maxContentSize)) {
			lines.WriteString(report.EscapeControlCharacters(strings.TrimSuffix(line, "\n")) + "\n")
		}
		content, fence := computeFence(lines.String(), 3)
		name := html.EscapeString(report.EscapeControlCharacters(truncateText(change.String(), maxSpanLength)))
		fmt.Fprintf(p, "\n<details><summary><code>%s</code></summary>\n\n%syaml\n%s%s\n\n</details>\n", name, fence, content, fence)
	}
	if omittedCount > 0 {
		fmt.Fprintf(p, "\nThe content of %d more objects is omitted; `verbose` prints it in the log.\n", omittedCount)
	}
}

func (p *markdownPage) writeTable(header, rows []string, maxSize int) {
	if len(rows) > 0 {
		fmt.Fprintf(p, "| %s |\n%s|\n%s\n", strings.Join(header, " | "), strings.Repeat("|---", len(header)), joinWithinLimit(maxSize, rows))
	}
}

func formatRow(cells ...string) string {
	var row strings.Builder
	for _, cell := range cells {
		row.WriteString("| " + strings.ReplaceAll(formatCodeSpan(cell), "|", `\|`) + " ")
	}
	return row.String() + "|\n"
}

func (p *markdownPage) writeCodeBlock(heading, language, lines string) {
	if lines != "" {
		lines, fence := computeFence(lines, 3)
		fmt.Fprintf(p, "**%s**\n\n%s%s\n%s%s\n\n", heading, fence, language, lines, fence)
	}
}

func formatCodeSpan(text string) string {
	text, fence := computeFence(truncateText(report.EscapeControlCharacters(text), maxSpanLength), 1)
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}

var backticksPattern = regexp.MustCompile("`+")

// computeFence returns a fence of at least minLength backticks that is longer than any sequence in text.
// Renderers limit the length of a fence, so it also returns text with longer sequences cut to maxRunLength.
func computeFence(text string, minLength int) (truncated, fence string) {
	const maxRunLength = 32
	truncated = backticksPattern.ReplaceAllStringFunc(text, func(run string) string {
		run = run[:min(len(run), maxRunLength)]
		minLength = max(minLength, len(run)+1)
		return run
	})
	return truncated, strings.Repeat("`", minLength)
}

func truncateText(text string, maxSize int) string {
	if len(text) <= maxSize {
		return text
	}
	return strings.ToValidUTF8(text[:maxSize], "") + "…"
}
