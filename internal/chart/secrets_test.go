package chart

import (
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/manifest"
	"github.com/gkeup/gkeup/internal/manifest/transform"
	"github.com/gkeup/gkeup/internal/sensitive"
)

func newSecretInstallation(password string) *installation {
	return &installation{values: `{password: "${PASSWORD}", user: app}`, vars: transform.Vars{"PASSWORD": {Value: password, Secret: true}}}
}

func formatConfig(lines ...string) map[string]string {
	return map[string]string{"config.yaml": configMapHeader + "  " + strings.Join(lines, "\n  ")}
}

func TestRender_MarksOnlyTheFieldsThatDependOnASecret(t *testing.T) {
	result, err := newSecretInstallation("app").renderTemplates(t, formatConfig(
		`hash: x{{ sha256sum .Values.password }}`, `user: {{ .Values.user }}`, `token: x{{ uuidv4 }}`, `suffix: x{{ randAlpha 5 | len }}`))
	assertNoError(t, err)
	expected := map[string]any{"hash": "***", "user": "app", "token": "***", "suffix": "x5"}
	assertEqual(t, expected, kube.GetMap(sensitive.RedactObject(result.Objects[0].Unstructured), "data"))
}

func TestRender_MarksEveryFieldIfTheProbeFails(t *testing.T) {
	result, err := newSecretInstallation("hunter2").renderTemplates(t, formatConfig(`{{- if ne .Values.password "hunter2" }}{{ fail "" }}{{ end }}`, `user: app`))
	assertNoError(t, err)
	assertEqual(t, map[string]any{"user": "***"}, kube.GetMap(sensitive.RedactObject(result.Objects[0].Unstructured), "data"))
}

func TestRender_MarksAValueThatBecomesSecret(t *testing.T) {
	in, templates := newSecretInstallation("hunter2"), formatConfig(`hash: x{{ sha256sum .Values.password }}`)
	in.vars["PASSWORD"] = transform.Var{Value: "hunter2"}
	in.applyTemplates(t, templates)
	in.vars["PASSWORD"] = transform.Var{Value: "hunter2", Secret: true}
	result, err := in.renderTemplates(t, templates)
	assertNoError(t, err)
	assertEqual(t, `["data/hash"]`, kube.GetAnnotation(result.Objects[0].Unstructured, sensitive.MarkAnnotation))
	assertEqual(t, 1, result.State.Revision.Number)
}

func TestRender_RendersOnceInANoOpRun(t *testing.T) {
	const data = "  token: x{{ uuidv4 }}{{ .Values.counter.Add 1 | and false }}"
	chart, err := loadTestChart(t, map[string]string{"templates/config.yaml": configMapHeader + data}, "")
	assertNoError(t, err)
	chart.tree.Values = map[string]any{"counter": renderCounter{}}
	installed, err := renderTestChart(t, chart, "", RenderOptions{})
	assertNoError(t, err)
	if installCount := renderCount.Swap(0); installCount < 2 {
		t.Errorf("expected a render and a probe in the first run, actual %d renders", installCount)
	}
	repeated, err := renderTestChart(t, chart, "", RenderOptions{Previous: &installed.State})
	assertNoError(t, err)
	assertEqual(t, 1, renderCount.Load())
	assertEqual(t, `["data/token"]`, kube.GetAnnotation(repeated.Objects[0].Unstructured, sensitive.MarkAnnotation))
}

// renderCounter adds to renderCount, which is global because each render copies the values.
type renderCounter struct{}

var renderCount atomic.Int32

func (renderCounter) Add(count int32) int32 { return renderCount.Add(count) }

func TestRender_MasksSecretInTemplateError(t *testing.T) {
	for template, expected := range map[string]string{
		`{{ fail (print "bad " (.Values.password | b32enc | trimAll "=") " given") }}`:        "bad *** given",
		`{{ if eq .Values.password "hunter2" }}{{ fail (b32enc .Values.password) }}{{ end }}`: "the message is withheld",
	} {
		_, err := newSecretInstallation("hunter2").renderTemplates(t, map[string]string{"a.yaml": template})
		assertErrorContains(t, err, expected)
	}
}

func TestRenderText_RegistersFieldsThatDependOnASecret(t *testing.T) {
	chart, err := loadTestChart(t, map[string]string{"templates/a.yaml": configMapHeader + "  a: {{ b32enc .Values.password }}\n  b: a-public-value"}, "")
	assertNoError(t, err)
	chart.Values[0].Content = map[string]any{"password": manifest.SecretValue{Value: "hunter2"}}
	chart, err = NewLoader(nil).LoadChart(t.Context(), chart.Spec)
	assertNoError(t, err)
	var registered []string
	_, err = chart.RenderText(t.Context(), manifest.RenderOptions{RegisterSecret: func(text string) { registered = append(registered, text) }})
	assertNoError(t, err)
	assertEqual(t, []string{"NB2W45DFOIZA===="}, registered)
}

func TestListDigestObjects_CoversAllButSecretGeneratedAndTimeDependentBytes(t *testing.T) {
	for name, expression := range map[string]string{
		"time":           `{{ now.UnixNano }} {{ .Values.allow }}`,
		"generated":      `{{ uuidv4 }} {{ randInt 0 2 }} {{ .Values.allow }}`,
		"encoded secret": `{{ print .Values.password .Values.allow | b64enc }}`,
		"argument":       `{{ encryptAES "key" .Values.allow }}`,
	} {
		encodeDigestObjects := func(password, allow string) string {
			in := newSecretInstallation(password)
			in.values = `{password: "${PASSWORD}", allow: ` + allow + "}"
			result, err := in.renderTemplates(t, formatConfig("file: x"+expression))
			assertNoError(t, err)
			objects, err := result.ListDigestObjects(t.Context())
			assertNoError(t, err)
			encoded, err := json.Marshal(objects[0].Object)
			assertNoError(t, err)
			return string(encoded)
		}
		t.Run(name, func(t *testing.T) {
			reviewed := encodeDigestObjects("hunter2", "10.0.0.0/16")
			assertEqual(t, reviewed, encodeDigestObjects("a longer password", "10.0.0.0/16"))
			assertDistinct(t, reviewed, encodeDigestObjects("hunter2", "0.0.0.0/0"))
		})
	}
}

func TestRender_KeepsTheDigitsOfAVariable(t *testing.T) {
	in := &installation{values: "build: ${BUILD}", vars: transform.Vars{"BUILD": {Value: "12345678"}}}
	actual := in.applyTemplates(t, formatConfig(`quoted: {{ quote .Values.build }}`, `tag: {{ printf "app:%s" .Values.build }}`,
		`sum: "{{ add .Values.build 1 }}"`, `number: {{ toYaml .Values | quote }}`))
	assertEqual(t, map[string]string{"app.quoted": "12345678", "app.tag": "app:12345678", "app.sum": "12345679", "app.number": "build: 12345678"}, actual)
	assertEqual[any](t, "12345678", resolveValue(json.Number("12345678"), "latest", nil))
	assertEqual[any](t, int64(12345678), resolveValue(json.Number("12345678"), 1.0, nil))
}
