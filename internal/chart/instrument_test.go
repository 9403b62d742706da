package chart

import (
	"strings"
	"testing"
	"text/template"

	"pgregory.net/rapid"
)

// drawTemplate returns a valid template with trim markers, comments and quoted delimiters at random positions.
func drawTemplate(t *rapid.T, depth int) string {
	drawAction := func(body string) string {
		return rapid.SampledFrom([]string{"{{", "{{ ", "{{- ", "{{-\n"}).Draw(t, "left") + body + rapid.SampledFrom([]string{"}}", " }}", " -}}"}).Draw(t, "right")
	}
	var text strings.Builder
	for range rapid.IntRange(0, 4).Draw(t, "nodeCount") {
		switch kind := rapid.IntRange(0, min(depth, 1)*2+1).Draw(t, "kind"); kind {
		case 0:
			text.WriteString(rapid.SampledFrom([]string{" ", "\n  ", "a", `"`, "}}", "'", "{{/* {{ range 2 }} \" */}}", "{{- /* include \"a\" */ -}}"}).Draw(t, "text"))
		case 1:
			text.WriteString(drawAction(rapid.SampledFrom([]string{`include "a"`, `template "b"`, `"{{ range 2 }}\""`, "`}} {{ range \\`", `'"'`}).Draw(t, "body")))
		case 2:
			text.WriteString(drawAction("range 2") + drawTemplate(t, depth-1) + drawAction("end"))
		case 3:
			text.WriteString(drawAction("if false") + drawTemplate(t, depth-1) + drawAction(`else if include "a"`) + drawTemplate(t, depth-1) + drawAction("end"))
		}
	}
	return text.String()
}

func TestInstrumentText_KeepsOutputAndLineCount(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		executeTemplate := func(text string) string {
			functions := template.FuncMap{"include": func(name string) string { return name }}
			new(scopeTracker).addFunctions(t.Context(), functions)
			var output strings.Builder
			parsed, err := template.New("test").Funcs(functions).Parse(text)
			if err != nil || parsed.Execute(&output, nil) != nil {
				t.Fatalf("cannot execute %q: %v", text, err)
			}
			return output.String()
		}
		original := `{{define "b"}}` + strings.ReplaceAll(drawTemplate(t, 1), `template "b"`, "1") + `{{end}}` + drawTemplate(t, 3) + "."
		instrumented := instrumentText("a.yaml", original)
		if actual, expected := executeTemplate(instrumented), executeTemplate(original); actual != expected || strings.Count(original, "\n") != strings.Count(instrumented, "\n") {
			t.Fatalf("%q renders %q, expected %q as from %q", instrumented, actual, expected, original)
		}
	})
}
