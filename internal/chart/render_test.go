package chart

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/manifest"
	"github.com/gkeup/gkeup/internal/report"
)

const configMapHeader = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app}\ndata:\n"

// testParser decodes YAML without validating it.
type testParser struct{}

func (p testParser) ParseProbe(path, text string) []kube.Object {
	objects, _ := p.ParseTemplate(path, text)
	return objects
}

func (testParser) ParseTemplate(path, text string) (objects []kube.Object, err error) {
	for _, document := range splitDocuments(text) {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(document), &object.Object); err != nil {
			return nil, err
		}
		objects = append(objects, kube.Object{Unstructured: object, Template: path})
	}
	return objects, nil
}

// loadTestChart loads a chart that has files, and a default Chart.yaml, with the user values in valuesText.
func loadTestChart(t *testing.T, files map[string]string, valuesText string) (*Chart, error) {
	t.Helper()
	directory := t.TempDir()
	if files["Chart.yaml"] == "" {
		files["Chart.yaml"] = "{apiVersion: v2, name: app, version: 1.0.0}"
	}
	for name, text := range files {
		path := filepath.Join(directory, name)
		assertNoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		assertNoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
	values := manifest.ChartValues{Source: report.Source{File: "prod.yaml"}}
	assertNoError(t, yaml.Unmarshal([]byte(valuesText), &values.Content))
	return NewLoader(nil).LoadChart(t.Context(), Spec{
		Path: directory, Ref: report.Ref{Kind: "Chart", Name: "app"}, Source: report.Source{File: "chart.yaml", Line: 3},
		Values: []manifest.ChartValues{values}, Parser: testParser{},
	})
}

// renderTestChart renders offline. It passes options.Previous through its stored form.
func renderTestChart(t *testing.T, chart *Chart, kubeVersion string, options RenderOptions) (*Result, error) {
	t.Helper()
	cluster, err := NewCluster(nil, kubeVersion, func(string) {})
	assertNoError(t, err)
	if options.Namespace = "shop"; options.Now.IsZero() {
		options.Now = time.Now()
	}
	if previous := options.Previous; previous != nil {
		options.Previous = &State{}
		assertNoError(t, json.Unmarshal(previous.Encode(), options.Previous))
	}
	return chart.Render(t.Context(), cluster, options)
}

// renderData renders a ConfigMap with the template data, and returns its data and the state after a successful run.
func renderData(t *testing.T, data, valuesText string, options RenderOptions) (map[string]any, *Result) {
	t.Helper()
	chart, err := loadTestChart(t, map[string]string{"templates/config.yaml": configMapHeader + data}, valuesText)
	assertNoError(t, err)
	result, err := renderTestChart(t, chart, "", options)
	assertNoError(t, err)
	result.State.IsInstalled = true
	return kube.GetMap(result.Objects[0].Object, "data"), result
}

func assertNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertErrorContains(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Fatalf("error is %v, expected one that contains %q", err, expected)
	}
}

func TestRender_ReplaysEveryNonDeterministicFunction(t *testing.T) {
	const data = `
  {{- $key := genPrivateKey "ecdsa" }}{{ $ca := genCA "ca" 30 }}
  {{- range $name, $value := dict "a" (randAlphaNum 20) "b" (randAlphaNum 20) "c" (randAlpha 20) "d" (randAscii 20) "e" (randNumeric 20)
    "f" (randBytes 20) "g" (randInt 0 1000000000) "h" uuidv4 "i" $key "j" $ca.Cert "k" (genCAWithKey "ca" 30 $key).Cert
    "l" (genSelfSignedCert "s" nil nil 30).Key "m" (genSelfSignedCertWithKey "s" nil nil 30 $key).Cert
    "n" (genSignedCert "s" nil (list "a" "b") 30 $ca).Cert "o" (genSignedCertWithKey "s" nil nil 30 $ca $key).Cert
    "p" (bcrypt "x") "q" (htpasswd "u" "x") "r" (encryptAES "k" "x") "s" (shuffle "abcdefghijklmnopqrst") "t" (tpl "{{ randAlpha 30 }}" $) }}
  key-{{ $name }}: {{ toString $value | toJson }}
  {{- end }}
  order: "{{ keys .Values }} {{ values .Values }}"
  version: {{ .Values.version | quote }}`
	const values = "{version: a, k1: 1, k2: 2, k3: 3, k4: 4, k5: 5, k6: 6, k7: 7, k8: 8}"
	first, installed := renderData(t, data, values, RenderOptions{})
	if first["key-a"] == first["key-b"] {
		t.Errorf("two equal calls both returned %v, expected independent values", first["key-a"])
	}
	second, unchanged := renderData(t, data, values, RenderOptions{Previous: &installed.State})
	if diff := cmp.Diff(first, second); diff != "" || unchanged.IsChanged {
		t.Errorf("second render: IsChanged is %t, diff:\n%s", unchanged.IsChanged, diff)
	}
	upgraded, _ := renderData(t, data, "version: b", RenderOptions{Previous: &installed.State})
	regenerated, _ := renderData(t, data, values, RenderOptions{Previous: &installed.State, Regenerate: true})
	for name, expected := range first {
		if strings.HasPrefix(name, "key-") && (upgraded[name] != expected || regenerated[name] == expected) {
			t.Errorf("%s is %v after an upgrade and %v after regenerate; expected only the first to equal %v", name, upgraded[name], regenerated[name], expected)
		}
	}
}

func TestRender_StartsARevisionOnlyForAChange(t *testing.T) {
	const data = `  release: "{{ .Release.Revision }} {{ .Release.IsInstall }} {{ now.Year }} {{ .Values.version }}"`
	var previous *State
	for i, step := range []struct {
		values, expected string
		rerun, isFailure bool
	}{
		{values: "version: a", expected: "1 true 2030 a", isFailure: true},
		{values: "version: b", expected: "1 true 2031 b"},
		{values: "version: b", expected: "1 true 2031 b"},
		{values: "version: c", expected: "2 false 2033 c"},
		{values: "{version: c, unused: true}", expected: "2 false 2033 c"},
		{values: "version: c", expected: "3 false 2035 c", rerun: true},
	} {
		actual, result := renderData(t, data, step.values, RenderOptions{Previous: previous, Rerun: step.rerun, Now: time.Date(2030+i, 6, 1, 0, 0, 0, 0, time.UTC)})
		if actual["release"] != step.expected {
			t.Errorf("step %d rendered %q, expected %q", i, actual["release"], step.expected)
		}
		previous, result.State.IsInstalled = &result.State, !step.isFailure
	}
}

func TestRender_RenewsCertificatesBeforeTheyExpire(t *testing.T) {
	const data = `{{- $ca := genCA "ca" 300 }}
  ca: {{ quote $ca.Cert }}
  short: {{ (genSignedCert "short" nil nil 30 $ca).Cert | quote }}
  long: {{ (genSignedCert "long" nil nil 3000 $ca).Cert | quote }}
  password: {{ randAlpha 12 }}`
	first, installed := renderData(t, "\n"+data, "", RenderOptions{})
	for dayCount, expected := range map[int]string{19: "", 21: "short", 201: "ca long short"} {
		later, _ := renderData(t, "\n"+data, "", RenderOptions{Previous: &installed.State, Now: time.Now().AddDate(0, 0, dayCount)})
		if actual := strings.Join(listChangedPaths(first, later, ""), " "); actual != expected {
			t.Errorf("renewed after %d days: %q, expected %q", dayCount, actual, expected)
		}
	}
}

func TestRender_IgnoresGKEVersionSuffixInKubeVersion(t *testing.T) {
	chart, err := loadTestChart(t, map[string]string{
		"Chart.yaml":            `{apiVersion: v2, name: app, version: 1.0.0, kubeVersion: ">=1.27.0"}`,
		"templates/config.yaml": configMapHeader + `  text: "{{ .Capabilities.KubeVersion.Version }} {{ .Capabilities.APIVersions.Has "policy/v1/PodDisruptionBudget" }}"`,
	}, "")
	assertNoError(t, err)
	result, err := renderTestChart(t, chart, "v1.34.1-gke.100", RenderOptions{})
	assertNoError(t, err)
	if actual, expected := kube.GetField[string](result.Objects[0].Object, "data.text"), "v1.34.1-gke.100 true"; actual != expected {
		t.Errorf("rendered %q, expected %q", actual, expected)
	}
	_, err = renderTestChart(t, chart, "v1.26.9-gke.100", RenderOptions{})
	assertErrorContains(t, err, `the cluster's version is v1.26.9-gke.100, but the chart's kubeVersion is ">=1.27.0"`)
}

func TestRender_RejectsRunawayTemplates(t *testing.T) {
	for template, expected := range map[string]string{
		`{{ range 1000000000000 }}{{ end }}`:                              "app/templates/a.yaml:1: more loop iterations",
		`{{ until 1000000000000 }}`:                                       "the list is longer than the limit",
		`{{ repeat 1000000000000 "a" }}`:                                  "larger than the limit of 64 MiB",
		`{{ indent 3000000000 "a" }}`:                                     "larger than the limit of 64 MiB",
		`{{ repeat 100000 "\n" | nindent 100000 }}`:                       "larger than the limit of 64 MiB",
		`{{ randAlpha 3000000000 }}`:                                      "larger than the limit of 1 MiB",
		`{{ seq 3000000000 }}`:                                            "the list is longer than the limit",
		`{{ range 3000 }}{{ uuidv4 }}{{ end }}`:                           "more generated values than the limit",
		`{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}`: "nested reference",
		`{{ define "a" }}{{ if . }}{{ template "a" sub . 1 }}{{ template "a" sub . 1 }}{{ end }}{{ end }}{{ template "a" 60 }}`: "more loop iterations",
	} {
		chart, err := loadTestChart(t, map[string]string{"templates/a.yaml": template}, "")
		assertNoError(t, err)
		_, err = renderTestChart(t, chart, "", RenderOptions{})
		assertErrorContains(t, err, expected)
		if len(err.Error()) > 2000 {
			t.Errorf("%s: the error has %d bytes, expected at most 2000", template, len(err.Error()))
		}
	}
}

func TestLoadChart_SchemaErrorsNameTheFileAndOmitTheValue(t *testing.T) {
	_, err := loadTestChart(t, map[string]string{
		"values.yaml":                  "replicas: none",
		"values.schema.json":           `{"properties": {"replicas": {"type": "integer"}}}`,
		"charts/db/Chart.yaml":         "{apiVersion: v2, name: db, version: 1.0.0}",
		"charts/db/values.schema.json": `{"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"password": {"pattern": "^[a-z]+$"}, "host": {"format": "ipv4"}}}`,
	}, `db: {password: "hunter'2\"", host: hunter3}`)
	assertErrorContains(t, err, "chart.yaml:3: Chart/app: .Values.replicas: got string, want integer")
	assertErrorContains(t, err, "prod.yaml: .Values.db.password: the value does not match pattern")
	assertErrorContains(t, err, "prod.yaml: .Values.db.host: the value is not valid ipv4")
	if strings.Contains(err.Error(), "hunter") {
		t.Errorf("the error quotes a value: %v", err)
	}
}
