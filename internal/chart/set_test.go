package chart

import "testing"

func TestRender_RejectsPatchThatMatchesInNoRevision(t *testing.T) {
	templates := map[string]string{"a.yaml": "{{ if .Release.IsInstall }}" + configMapHeader + "  a: rendered{{ end }}", "b.yaml": formatSecret("b: x")["secret.yaml"]}
	in := &installation{spec: "  patches: [{patch: {kind: ConfigMap, metadata: {name: app}, data: {a: patched}}}]"}
	assertEqual(t, "patched", in.apply(t, templates)["app.a"])

	templates["b.yaml"] = formatSecret("b: z")["secret.yaml"]
	assertEqual(t, map[string]string{"db.b": "z"}, in.apply(t, templates))

	delete(templates, "a.yaml")
	_, err := in.render(t, templates)
	assertErrorContains(t, err, "chart.yaml:7: Chart/app: the patch matches no object")
}
