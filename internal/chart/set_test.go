package chart

import (
	"maps"
	"testing"
)

func TestRender_RejectsPatchThatMatchesInNoRevision(t *testing.T) {
	templates := formatSecret("b: x")
	templates["a.yaml"] = "{{ if .Release.IsInstall }}" + configMapHeader + "  a: rendered{{ end }}"
	in := &installation{spec: "  patches: [{patch: {kind: ConfigMap, metadata: {name: app}, data: {a: patched}}}]"}
	assertEqual(t, "patched", in.applyTemplates(t, templates)["app.a"])

	maps.Copy(templates, formatSecret("b: z"))
	assertEqual(t, map[string]string{"db.b": "z"}, in.applyTemplates(t, templates))

	delete(templates, "a.yaml")
	_, err := in.renderTemplates(t, templates)
	assertErrorContains(t, err, "chart.yaml:7: Chart/app: the patch matches no object")
}
