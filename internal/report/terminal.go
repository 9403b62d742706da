package report

import (
	"fmt"
	"io"
	"strings"
	"time"
)

// heartbeatInterval is the interval at which a log that is not a terminal lists the awaited objects.
const heartbeatInterval = 30 * time.Second

// Terminal colors, as SGR parameters.
const (
	bold   = "1"
	faint  = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
)

// Terminal is the View for a terminal or a plain log. Each event is one write.
type Terminal struct {
	Stdout, Stderr io.Writer
	// Format renders the Result as text for Stdout, such as FormatText. If it is nil, Stdout receives JSON.
	Format func(Result) string
	// Verbose applies to the plan on Stderr.
	Verbose bool
	// Live redraws the awaited objects below the log, instead of printing them every heartbeatInterval.
	Live bool
	// Color enables colors for phases, warnings, failures and the plan on Stderr.
	Color bool

	waitStart, lastHeartbeat time.Time
	footer                   string // the awaited objects, as currently drawn
}

// RegisterSecret does nothing, because the Reporter has masked all text.
func (*Terminal) RegisterSecret(string) {}

// ShowTarget prints the cluster's name.
func (t *Terminal) ShowTarget(name string) { t.writeLog(formatParagraph("Target: " + name)) }

// StartPhase prints a heading.
func (t *Terminal) StartPhase(name string) {
	t.writeLog(t.applyColor(bold, formatParagraph("==> "+name)))
}

// WriteLogEntry prints a progress message or a warning.
func (t *Terminal) WriteLogEntry(entry LogEntry) {
	if entry.Warning {
		t.writeLog(t.applyColor(yellow, formatParagraph("warning: "+entry.String())))
	} else {
		t.writeLog(formatParagraph(entry.String()))
	}
}

// ShowPlan prints the changes that are about to be applied.
func (t *Terminal) ShowPlan(changes []Change) {
	colors := map[byte]string{'+': green, '~': yellow, '!': red, '-': red, '>': green}
	var out strings.Builder
	for line := range strings.Lines(FormatPlan(changes, t.Verbose)) {
		out.WriteString(t.applyColor(colors[line[0]], line))
	}
	t.writeLog(out.String())
}

// ShowPending redraws the footer if Live is set, and otherwise prints pending every heartbeatInterval.
func (t *Terminal) ShowPending(pending []Pending) {
	if len(pending) == 0 {
		t.waitStart = time.Time{}
		t.redrawFooter("", "")
		return
	}
	now := time.Now()
	if t.waitStart.IsZero() {
		t.waitStart, t.lastHeartbeat = now, now
	}
	if !t.Live && now.Sub(t.lastHeartbeat) < heartbeatInterval {
		return
	}
	t.lastHeartbeat = now
	text := fmt.Sprintf("Still waiting after %s for:\n  - %s\n", now.Sub(t.waitStart).Round(time.Second), formatList(pending, "\n  - "))
	if t.Live {
		t.redrawFooter("", t.applyColor(faint, text))
	} else {
		t.writeLog(text)
	}
}

// ShowResult prints result to Stdout, then its drift and failures to Stderr, so that they end the log.
func (t *Terminal) ShowResult(result Result) {
	t.ShowPending(nil)
	if t.Format == nil {
		_ = WriteJSON(t.Stdout, result) // a failed write to stdout cannot be reported
	} else {
		fmt.Fprint(t.Stdout, t.Format(result))
	}
	var out strings.Builder
	if !result.Preview && result.Objects == nil { // stdout has the drift of a plan and of status
		out.WriteString(FormatDrift(result.Drift))
	}
	for _, failure := range result.Failures {
		headline, rest, _ := strings.Cut(failure.FormatText(), "\n")
		out.WriteString(t.applyColor(red, headline+"\n") + rest)
	}
	t.writeLog(out.String())
}

func (t *Terminal) writeLog(text string) { t.redrawFooter(text, t.footer) }

// redrawFooter erases the current footer, appends text to the log, and draws footer below it.
func (t *Terminal) redrawFooter(text, footer string) {
	if t.footer != "" {
		text = fmt.Sprintf("\r\x1b[%dA\x1b[J", strings.Count(t.footer, "\n")) + text
	}
	if footer != "" {
		text += "\x1b[?7l" + footer + "\x1b[?7h" // auto-wrap off, so that each line occupies one row
	}
	t.footer = footer
	if text != "" {
		fmt.Fprint(t.Stderr, text)
	}
}

// applyColor wraps lines, which end in a newline, in the SGR sequence for color.
func (t *Terminal) applyColor(color, lines string) string {
	if !t.Color || color == "" {
		return lines
	}
	return "\x1b[" + color + "m" + strings.TrimSuffix(lines, "\n") + "\x1b[0m\n"
}
