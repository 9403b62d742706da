package chart

import (
	"fmt"
	"hash/fnv"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
)

// The functions that instrumentTemplates inserts. The first three return the value of scopeVariable, and siteFunction returns "".
const (
	enterFileFunction     = "gkeupEnterFile"
	enterTemplateFunction = "gkeupEnterTemplate"
	enterLoopFunction     = "gkeupEnterLoop"
	siteFunction          = "gkeupEnterSite"
	// scopeVariable is declared again in each loop, so the template language ends its scopes.
	scopeVariable = "$gkeupScope"
)

var (
	// siteKeywords occur in each action that may generate a value, itself or in another template.
	siteKeywords = []string{"include", "template", "block", "tpl", "rand", "gen", "uuidv4", "bcrypt", "htpasswd", "encryptAES", "shuffle", "ago"}
	// variablePattern matches the first variable that an action declares, and the comma after a loop's key.
	variablePattern = regexp.MustCompile(`^(?:range\s+)?(\$\w+)\s*(,|:?=)`)
)

// instrumentTemplates inserts calls into the templates of current and its subcharts, because a template function
// cannot see from where it is called, and a loop cannot be cancelled. It changes neither the output nor a line number.
func instrumentTemplates(current *chart.Chart) {
	templates := make([]*common.File, len(current.Templates)) // the aliases of a subchart share the original
	for i, file := range current.Templates {
		templates[i] = &common.File{Name: file.Name, Data: []byte(instrumentText(path.Join(current.ChartFullPath(), file.Name), string(file.Data)))}
	}
	current.Templates, current.Raw = templates, nil // Raw holds the originals
	for _, subchart := range current.Dependencies() {
		instrumentTemplates(subchart)
	}
}

// action is the text of a template from {{ to }}.
type action struct {
	precedingText, text string
	// body starts at the first word of text.
	body string
	// site identifies an action with one of siteKeywords within its file. It is "" for another action.
	site string
}

func (a action) isComment() bool { return strings.HasPrefix(a.body, "/*") }

func (a action) hasKeyword(keyword string) bool {
	rest, found := strings.CutPrefix(a.body, keyword)
	return found && strings.IndexAny(rest, " \t\r\n(\"`}") == 0
}

func (a action) mayGenerateValue() bool {
	return !a.isComment() && slices.ContainsFunc(siteKeywords, func(keyword string) bool { return strings.Contains(a.body, keyword) })
}

// getLabel returns the letters and digits before a in its line and of the variable that it declares, and the name of the template that it includes.
func (a action) getLabel() string {
	text := a.precedingText[strings.LastIndexByte(a.precedingText, '\n')+1:]
	if strings.HasPrefix(a.body, "$") {
		text += variablePattern.FindString(a.body)
	}
	_, rest, _ := strings.Cut(a.body, `include "`)
	included, _, _ := strings.Cut(rest, `"`)
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }), "") + " " + included
}

// instrumentText returns the text of the file at filePath with a scope for the file, each named template and each loop iteration.
func instrumentText(filePath, text string) string {
	actions, rest := splitActions(text)
	assignSites(actions)
	var result strings.Builder
	fmt.Fprintf(&result, "{{%s := %s %q}}", scopeVariable, enterFileFunction, filePath)
	for i, a := range actions {
		result.WriteString(a.precedingText)
		leftDelimiter, rightDelimiter := "{{", "}}" // an inserted action trims the white space that a would trim
		if strings.HasPrefix(a.text, "{{-") {
			leftDelimiter = "{{- "
		}
		if strings.HasSuffix(a.text, "-}}") {
			rightDelimiter = " -}}"
		}
		if a.site != "" {
			fmt.Fprintf(&result, "%s%s %s %q}}", leftDelimiter, siteFunction, scopeVariable, a.site)
		}
		result.WriteString(a.text)
		switch {
		case a.hasKeyword("range"):
			fmt.Fprintf(&result, "{{%s := %s %[1]s %[3]s .%[4]s", scopeVariable, enterLoopFunction, getLoopKey(a), rightDelimiter)
		case (a.hasKeyword("define") || a.hasKeyword("block")) && !isBodyEmpty(actions[i+1:]):
			fmt.Fprintf(&result, "{{%s := %s%s", scopeVariable, enterTemplateFunction, rightDelimiter)
		}
	}
	return result.String() + rest
}

// getLoopKey returns the variable that holds the key or the index in the range action a, or 0 if it declares none.
func getLoopKey(a action) string {
	if match := variablePattern.FindStringSubmatch(a.body); match != nil && match[2] == "," {
		return match[1]
	}
	return "0"
}

// isBodyEmpty reports whether the template that starts with actions has none but comments. An empty one must stay so, or it would replace an earlier one.
func isBodyEmpty(actions []action) bool {
	for _, a := range actions {
		if !a.isComment() {
			return a.hasKeyword("end")
		}
	}
	return true
}

// assignSites sets the site of actions from what edits elsewhere in the file leave unchanged: the
// label and the enclosing template. Equal ones are told apart by their position, so any edit of them changes all.
func assignSites(actions []action) {
	indexesByLabel, definition := map[string][]int{}, ""
	for i, a := range actions {
		if a.hasKeyword("define") {
			definition = strings.TrimRight(a.body, " -}")
		} else if a.mayGenerateValue() {
			label := definition + a.getLabel()
			indexesByLabel[label] = append(indexesByLabel[label], i)
		}
	}
	for label, indexes := range indexesByLabel {
		for position, i := range indexes {
			hash := fnv.New32a()
			fmt.Fprint(hash, label)
			if len(indexes) > 1 {
				fmt.Fprintln(hash, position, len(indexes), actions[i].precedingText)
			}
			actions[i].site = fmt.Sprintf("%x", hash.Sum32())
		}
	}
}

// splitActions returns the actions of text, and the text after the last.
func splitActions(text string) (actions []action, rest string) {
	for {
		start := strings.Index(text, "{{")
		if start < 0 {
			return actions, text
		}
		end := start + getActionLength(text[start:])
		actions = append(actions, action{precedingText: text[:start], text: text[start:end], body: strings.TrimLeft(text[start:end], "{- \t\r\n")})
		text = text[end:]
	}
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
