package manifest

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/manifest/transform"
	"github.com/gkeup/gkeup/internal/report"
)

// formatChart returns a Chart document whose spec has the lines, starting on line 5.
func formatChart(lines ...string) string {
	return formatObject("gkeup/v1", "Chart", "db", "spec:\n  "+strings.Join(lines, "\n  "))
}

func TestChart_ParsesDocumentAndValues(t *testing.T) {
	fileTree{
		"m/db.yaml":                formatChart("chart: db", `valuesFiles: [values.yaml, "values-${ENV}.yaml", empty.yaml]`, "values:", "  replicas: ${N}", "  pin: ${PIN}"),
		"m/values.yaml":            "kind: StatefulSet\nenabled: on\ncontainers: [{image: app}]\n---\nscript: echo ${HOME}\nold: repeated\nold: null",
		"m/values-prod.yaml":       "\ufeffhost: ${ENV}.example\r\n",
		"m/empty.yaml":             "",
		"m/db/Chart.yaml":          "apiVersion: v2",
		"m/db/templates/pod.yaml":  "{{- if .Values.a }}\nkind: Pod",
		"m/unused/Chart.yaml":      "apiVersion: v2",
		"m/unused/templates/a.yml": formatConfigMap("a"),
	}.writeFiles(t)
	for _, paths := range [][]string{{"m"}, {"m/*.yaml", "m/d*/../db.yaml"}} {
		options := newImageOptions(t, "app:2")
		options.Paths, options.Vars = paths, transform.Vars{"ENV": {Value: "prod"}, "N": {Value: "3"}, "PIN": {Value: "1234", Secret: true}}
		result := loadWithOptions(options)
		result.assertObjects(t)
		assertEqual(t, 1, len(result.Charts))
		assertEqual(t, "m/db.yaml:1 Chart/db m/db", fmt.Sprint(result.Charts[0].Source, " ", result.Charts[0].GetRef(), " ", result.Charts[0].Path))
		assertEqual(t, []ChartValues{
			{report.Source{File: "m/values.yaml", Line: 1}, map[string]any{"kind": "StatefulSet", "enabled": true, "containers": []any{map[string]any{"image": "app"}}}},
			{report.Source{File: "m/values.yaml", Line: 5}, map[string]any{"script": "echo ${HOME}", "old": nil}},
			{report.Source{File: "m/values-prod.yaml", Line: 1}, map[string]any{"host": "prod.example"}},
			{report.Source{File: "m/db.yaml", Line: 8}, map[string]any{"replicas": 3.0, "pin": SecretValue{"1234", []report.Span{{Start: 0, End: 4}}}}},
		}, result.Charts[0].Values)
		if log := result.log.String(); strings.Contains(log, "not used") || !strings.Contains(log, "m/empty.yaml: the values file is empty") {
			t.Errorf("expected a warning for the empty file and no unused variable, actual log: %s", log)
		}
	}
}

func TestChart_ParsesRemoteLocations(t *testing.T) {
	for spec, expected := range map[string][2]string{
		"chart: pg\n  repository: https://charts.example": {"pg", "https://charts.example"},
		"chart: pg\n  repository: oci://r.example/a/":     {"oci://r.example/a/pg", ""},
		"chart: oci://r.example/pg":                       {"oci://r.example/pg", ""},
	} {
		result := loadText(formatChart(spec, "version: ^1.2"), Options{})
		result.assertErrors(t)
		assertEqual(t, expected, [2]string{result.Charts[0].Reference, result.Charts[0].Repository})
	}
}

func TestChart_ReportsValidationErrors(t *testing.T) {
	const remote = "chart: oci://r.example/pg\n  version: 1.0.0"
	fileTree{"list.yaml": "- a", "tab.yaml": "a:\n\tb: s7777777"}.writeFiles(t)
	for text, expected := range map[string]string{
		formatChart("version: 1.0.0"):                               ":1: Chart/db: spec.chart is missing",
		formatChart("chart: oci://r.example/pg"):                    ":5: Chart/db: a remote chart requires a version",
		formatChart("chart: pg"):                                    ":5: Chart/db: the chart pg cannot be read...needs a repository",
		formatChart("chart: pg", "repository: bitnami"):             ":5: ...must start with https://",
		formatChart("chart: https://charts.example/pg.tgz"):         ":5: ...must start with oci://",
		formatChart("chart: oci://r.example/pg", "version: 1.10"):   ":6: ...spec.version: must be a string...put it in quotes",
		formatChart("chart: oci://r.example/pg", "version: ${V}"):   ":6: ...spec.version: ${V} has no value",
		formatChart(remote, "valueFiles: []"):                       `:7: ...unknown field "valueFiles" | did you mean valuesFiles?`,
		formatChart(remote, "timeout: 5m"):                          "the valid fields are chart, patches, repository",
		formatChart(remote, "values: [a]"):                          ":7: ...spec.values: must be a mapping",
		formatChart(remote, "valuesFiles: [absent.yaml]"):           ":7: Chart/db: the file absent.yaml cannot be read",
		formatChart(remote, "valuesFiles: [list.yaml]"):             "list.yaml:1: Chart/db: chart values must be a mapping, not a list",
		formatChart(remote, "valuesFiles: [tab.yaml]"):              "tab.yaml:2: Chart/db: not valid YAML: a tab in the indentation |",
		strings.Replace(formatChart(remote), "db", "My_DB", 1):      "at most 53 lower-case",
		strings.Replace(formatChart(remote), "/v1", "/v1alpha1", 1): "write apiVersion: gkeup/v1",
		joinDocuments(formatChart(remote), formatChart(remote)):     ":8: Chart/db: declared twice; the first is at <stdin>:1",
		strings.Replace(formatChart(remote), "{name: db}", "{}", 1): "metadata.name is missing",
		strings.Replace(formatChart(remote), "db", "db, nam: a", 1): `unknown field "nam"`,
	} {
		loadText(text, Options{}).assertErrors(t, expected)
	}
}

func TestChart_AcceptsShortForm(t *testing.T) {
	fileTree{"web/Chart.yaml": "apiVersion: v2", "other.tgz": "", "a.yaml": "a: ${V}", "m/Chart.yaml": formatChart("chart: ../web")}.writeFiles(t)
	for _, path := range []string{"web", "web/Chart.yaml"} {
		options := newVarOptions("b")
		options.Paths, options.Release, options.ValuesFiles = []string{path}, "shop", []string{"a.yaml"}
		result := loadWithOptions(options)
		result.assertErrors(t)
		assertEqual(t, "shop web map[a:b]", fmt.Sprint(result.Charts[0].Name, " ", result.Charts[0].Path, " ", result.Charts[0].Values[0].Content))
	}
	assertEqual(t, "other", loadPaths("other.tgz").Charts[0].Name)
	assertEqual(t, "db", loadPaths("m").Charts[0].Name)
	loadPaths("web", "other.tgz").assertErrors(t, "other.tgz: manifests lists a second chart")
	loadWithOptions(Options{Paths: []string{"m"}, ValuesFiles: []string{"a.yaml"}}).assertErrors(t, "values is set, but manifests lists no chart")
	loadWithOptions(Options{Paths: []string{"web"}, ValuesFiles: []string{"absent.yaml"}}).assertErrors(t, "absent.yaml: Chart/web: cannot be read")
}

func TestParseRenderedTemplate_FollowsHelm(t *testing.T) {
	options := newImageOptions(t, "app:2")
	options.Vars = transform.Vars{"V": {Value: "x"}}
	result := loadText(formatChart("chart: .", `values: {a: "${V}"}`), options)
	result.assertErrors(t)
	assertMatches(t, formatErrors(result.CheckImagesUsed()), []string{"app matches no container"})

	formatHook := func(name, events string) string {
		return formatObject("v1", "Pod", name+", annotations: {helm.sh/hook: '"+events+"'}", "")
	}
	text := "\n  " + formatPod("image: app", `args: ["${V}"]`, "env: [{name: A, value: a}, {name: A, value: b}]") + "---" +
		joinDocuments(formatConfigMap("c, labels: {a: old, a: new}"), "# comment\n", formatSecret("stringData: {a: 'hunter2 ${OTHER}'}"),
			formatHook("delete", "Pre-Delete"), formatHook("test", "test")+"invalid: true\n", formatHook("unknown", "pre-install,crd-install"))
	for range 2 {
		objects, err := result.ParseRenderedTemplate(result.Charts[0], "db/templates/a.yaml", text)
		requireNoError(t, err)
		result.Objects = objects
	}
	result.assertObjects(t, "db/templates/a.yaml Pod/p", "db/templates/a.yaml ConfigMap/c", "db/templates/a.yaml Secret/s", "db/templates/a.yaml Pod/delete")
	assertEqual(t, map[string]any{"name": "app", "image": "app:2", "args": []any{"${V}"}, "env": []any{map[string]any{"name": "A", "value": "b"}}}, getFirstContainer(result))
	assertEqual(t, map[string]string{"app": "app:2"}, result.Objects[0].ImageOverrides)
	assertEqual(t, "new", kube.GetLabel(result.Objects[1].Unstructured, "a"))
	requireNoError(t, result.CheckImagesUsed())
	result.reporter.LogInfof(report.Ref{}, "value: hunter2 ${OTHER}")
	result.assertLogLines(t, `db/templates/a.yaml...the name "A" is repeated; the last entry is used (line 10 of`, "value: ***")

	_, err := result.ParseRenderedTemplate(result.Charts[0], "db/templates/a.yaml", joinDocuments(formatConfigMap("a"), formatPod("imagee: a")))
	assertMatches(t, formatErrors(err), []string{`db/templates/a.yaml: Pod/p: ...unknown field "imagee" (line 12 of the rendered output)`})
}

func TestParseRenderedTemplate_RejectsUnknownVariablesFromValues(t *testing.T) {
	secret := formatSecret("data: {password: JHtQV30=}") // ${PW}
	result := loadText(formatChart("chart: .", `values: {password: "${PW}"}`), Options{})
	chart := result.Charts[0]
	_, err := result.ParseRenderedTemplate(chart, "a.yaml", secret)
	assertMatches(t, formatErrors(err), []string{"Secret/s: data: ${PW} has no value"})

	chart.Annotations = map[string]string{kube.CheckVariablesAnnotation: "false"}
	objects, err := result.ParseRenderedTemplate(chart, "a.yaml", secret)
	requireNoError(t, err)
	assertEqual(t, chart.Annotations, objects[0].GetAnnotations())
}

func TestKustomize_RendersHelmCharts(t *testing.T) {
	const base = "helmCharts:\n- name: web\n  releaseName: shop\n  valuesFile: a.yaml\n  valuesInline: {b: '${V}'}\n  additionalValuesFiles: [c.yaml]\n  skipHooks: true\n  includeCRDs: true\n"
	newOverlayTree(fileTree{
		"k/base/kustomization.yaml": base, "k/base/app.yaml": "", "k/base/a.yaml": "a: 1", "k/base/c.yaml": "c: 3", "k/base/charts/web/Chart.yaml": "apiVersion: v2",
		"k/prod/kustomization.yaml": "namespace: prod\nresources: [../base]\npatches: [{patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: patched}}'}]",
	}).writeFiles(t)
	options := newVarOptions("2")
	options.Paths = []string{"k/prod"}
	options.RenderChart = func(chart Chart, renderOptions RenderOptions) (string, error) {
		assertEqual(t, "prod/Chart/shop k/base/charts/web true", fmt.Sprint(chart.GetRef(), " ", chart.Path, " ", renderOptions.IncludeCRDs))
		assertEqual(t, "map[a:1] map[b:2] map[c:3]", fmt.Sprint(chart.Values[0].Content, chart.Values[1].Content, chart.Values[2].Content))
		return joinDocuments(formatConfigMap("a"), formatConfigMap("b, namespace: kube-system"), formatConfigMap("c, annotations: {helm.sh/hook: pre-install}"), ""), nil
	}
	result := loadWithOptions(options)
	result.assertObjects(t, "k/prod/kustomization.yaml kube-system/ConfigMap/b", "k/prod/kustomization.yaml prod/ConfigMap/a")
	assertEqual(t, "patched", kube.GetField[string](result.Objects[1].Object, "data.a"))
	assertEqual(t, nil, result.Objects[0].GetAnnotations())

	options.RenderChart = func(Chart, RenderOptions) (string, error) { return "", errors.New("template error") }
	loadWithOptions(options).assertErrors(t, "k/base/kustomization.yaml:2: template error")
}

func TestChart_EscapesVariablesInUserInformation(t *testing.T) {
	result := loadText(formatChart("chart: pg", "version: 1.0.0", `repository: "https://robot:${V}@charts.example/a"`), newVarOptions("a/b#c%41 +:@?"))
	result.assertErrors(t)
	repository, err := url.Parse(result.Charts[0].Repository)
	requireNoError(t, err)
	password, _ := repository.User.Password()
	assertEqual(t, "a/b#c%41 +:@? charts.example", password+" "+repository.Host)
}

func TestParseRenderedTemplate_AppliesPatches(t *testing.T) {
	fileTree{
		"m/db.yaml": formatChart("chart: ../db", "patches:",
			"- path: sidecar.yaml",
			"- patch: |", "    {apiVersion: v1, kind: ConfigMap, metadata: {name: unused}, $patch: delete}",
			"- target: {kind: ConfigMap, labelSelector: tier=web}", `  patch: [{op: add, path: /data, value: {note: "${V}"}}]`,
			"- {target: {name: old-.*}, options: {allowNameChange: true}, patch: {kind: Any, metadata: {name: renamed}}}",
			"- patch: {apiVersion: v1, kind: ConfigMap, metadata: {name: typo}}"),
		"m/sidecar.yaml": "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {containers: [{name: proxy, image: proxy}]}",
		"db/Chart.yaml":  "apiVersion: v2",
	}.writeFiles(t)
	options := newImageOptions(t, "proxy:2")
	options.Paths, options.Vars = []string{"m"}, transform.Vars{"V": {Value: `a": "b`}}
	result := loadWithOptions(options)
	result.assertObjects(t)
	text := joinDocuments(formatPod("image: app"), formatConfigMap("unused"), formatConfigMap("web, labels: {tier: web}"), formatConfigMap("old-name"))
	objects, err := result.ParseRenderedTemplate(result.Charts[0], "a.yaml", text)
	requireNoError(t, err)
	result.Objects = objects
	result.assertObjects(t, "a.yaml Pod/p", "a.yaml ConfigMap/web", "a.yaml ConfigMap/renamed")
	expectedContainers := []map[string]any{{"name": "proxy", "image": "proxy:2"}, {"name": "app", "image": "app"}}
	assertEqual(t, expectedContainers, kube.GetMaps(objects[0].Object, "spec.containers"))
	assertEqual(t, map[string]any{"note": `a": "b`}, kube.GetMap(objects[1].Object, "data"))
	assertMatches(t, formatErrors(result.Charts[0].CheckPatchesUsed()), []string{"m/db.yaml:13: Chart/db: the patch matches no object"})
}

func TestChart_RejectsInvalidPatches(t *testing.T) {
	for item, expected := range map[string]string{
		"{target: {kind: Pod}}":               "needs either patch or path",
		"{path: absent.yaml}":                 "the file absent.yaml cannot be read",
		"{patch: ''}":                         "the patch is empty",
		"{patch: '{a: ['}":                    "not valid",
		"{patch: [{op: remove, path: /a}]}":   "a JSON patch needs a target",
		"{patch: {spec: {}}}":                 "needs kind and metadata.name",
		"{patch: {a: b}, target: {name: (}}":  "the target is invalid",
		"{patch: {a: b}, target: {knd: Pod}}": `unknown field "knd"`,
	} {
		loadText(formatChart("chart: .", "patches: ["+item+"]"), Options{}).assertErrors(t, ":6: Chart/db: ..."+expected)
	}
	result := loadText(formatChart("chart: .", "patches: [{target: {kind: Pod}, patch: [{op: remove, path: /spec/absent}]}]"), Options{})
	_, err := result.ParseRenderedTemplate(result.Charts[0], "a.yaml", formatPod("image: app"))
	assertMatches(t, formatErrors(err), []string{"the patch at <stdin>:6 cannot be applied to Pod/p"})
}

func TestAnnotations_AreKnownAndPassFromAChartToItsObjects(t *testing.T) {
	chart := strings.Replace(formatChart("chart: ."), "db", `db, annotations: {gkeup/wait: "false", team: a}`, 1)
	result := loadText(chart, Options{})
	text := joinDocuments(formatConfigMap("a"), formatConfigMap(`b, annotations: {gkeup/wait: "true"}`))
	objects, err := result.ParseRenderedTemplate(result.Charts[0], "a.yaml", text)
	requireNoError(t, err)
	assertEqual(t, map[string]string{"gkeup/wait": "false"}, objects[0].GetAnnotations())
	assertEqual(t, map[string]string{"gkeup/wait": "true"}, objects[1].GetAnnotations())

	const expected = `annotations: unknown annotation "gkeup/wiat"...did you mean gkeup/wait?`
	misspelled := formatConfigMap("a, annotations: {gkeup/wiat: a}")
	template := formatObject("example.com/v1", "Widget", "a", "spec: {template: {metadata: {annotations: {gkeup/wiat: a}}}}")
	for _, text := range []string{strings.Replace(chart, "wait", "wiat", 1), misspelled, template} {
		loadText(text, Options{}).assertErrors(t, expected)
	}
	_, err = result.ParseRenderedTemplate(result.Charts[0], "a.yaml", misspelled)
	assertMatches(t, formatErrors(err), []string{expected})
}
