package chart

import (
	"fmt"
	"path"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
)

// The functions that instrumentTemplates inserts. All of them return "".
const (
	enterFunction = "gkeupEnterFile"
	leaveFunction = "gkeupLeaveFile"
	stepFunction  = "gkeupCountStep"
)

// instrumentTemplates inserts calls into the templates of current and its subcharts, because a template function
// cannot see which file calls it, and a loop cannot be cancelled. It changes neither the output nor a line number.
func instrumentTemplates(current *chart.Chart) {
	templates := make([]*common.File, len(current.Templates)) // the aliases of a subchart share the original
	for i, file := range current.Templates {
		text := insertStepCalls(string(file.Data))
		if !strings.HasPrefix(path.Base(file.Name), "_") {
			leaveDelimiter := "{{"
			if strings.HasSuffix(text, "{") {
				leaveDelimiter = " {{- "
			}
			text = fmt.Sprintf("{{%s %q}}%s%s%s}}", enterFunction, path.Join(current.ChartFullPath(), file.Name), text, leaveDelimiter, leaveFunction)
		}
		templates[i] = &common.File{Name: file.Name, Data: []byte(text)}
	}
	current.Templates = templates
	for _, subchart := range current.Dependencies() {
		instrumentTemplates(subchart)
	}
}

// insertStepCalls returns text with a call of stepFunction in each loop iteration and before each call of a template.
func insertStepCalls(text string) string {
	var result strings.Builder
	for {
		start := strings.Index(text, "{{")
		if start < 0 {
			return result.String() + text
		}
		end := start + getActionLength(text[start:])
		action := text[start:end]
		body := strings.TrimLeft(action, "{- \t\r\n")
		result.WriteString(text[:start])
		switch {
		case hasKeyword(body, "range") && strings.HasSuffix(action, "-}}"):
			result.WriteString(action + "{{" + stepFunction + " -}}")
		case hasKeyword(body, "range"):
			result.WriteString(action + "{{" + stepFunction + "}}")
		case !hasKeyword(body, "template") && !strings.Contains(body, `include "`):
			result.WriteString(action)
		case strings.HasPrefix(action, "{{-"):
			result.WriteString("{{- " + stepFunction + "}}" + action)
		default:
			result.WriteString("{{" + stepFunction + "}}" + action)
		}
		text = text[end:]
	}
}

func hasKeyword(body, keyword string) bool {
	rest, found := strings.CutPrefix(body, keyword)
	return found && strings.IndexAny(rest, " \t\r\n(") == 0
}

// getActionLength returns the length of the action at the start of text, or len(text) if it is not closed.
// Delimiters in comments and in quotes do not close it.
func getActionLength(text string) int {
	terminator := "" // of the comment or literal that index is in
	for index := 2; index < len(text); index++ {
		rest := text[index:]
		switch {
		case rest[0] == '\\' && (terminator == `"` || terminator == "'"):
			index++
		case terminator != "":
			if strings.HasPrefix(rest, terminator) {
				terminator = ""
			}
		case strings.HasPrefix(rest, "}}"):
			return index + 2
		case strings.HasPrefix(rest, "/*"):
			terminator, index = "*/", index+1
		case rest[0] == '"' || rest[0] == '\'' || rest[0] == '`':
			terminator = rest[:1]
		}
	}
	return len(text)
}
