package chart

import (
	"maps"
	"testing"
)

func TestRender_RejectsPatchThatMatchesInNoRevision(t *testing.T) {
	templates := formatSecret("b: x")
	templates["a.yaml"] = "{{ if .Release.IsInstall }}" + configMapHeader + "  a: rendered{{ end }}"
	in := &installation{spec: "  patches: [{patch: {kind: ConfigMap, metadata: {name: app}, data: {a: patched}}}]"}
	assertEqual(t, "patched", in.apply(t, templates)["app.a"])

	maps.Copy(templates, formatSecret("b: z"))
	assertEqual(t, map[string]string{"db.b": "z"}, in.apply(t, templates))

	delete(templates, "a.yaml")
	_, err := in.render(t, templates)
	assertErrorContains(t, err, "chart.yaml:7: Chart/app: the patch matches no object")
}
