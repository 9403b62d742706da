package main

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	chartsTitle         = "Charts"
	generatedChartCount = 6
	// defaultValueCount pads values.yaml to the size of a public chart's.
	defaultValueCount = 300
)

// chartTemplates render 40 objects, with named templates, tpl, lookup and a generated password.
//
//go:embed all:templates
var chartTemplates embed.FS

func listChartSuites() []suite {
	suites := []suite{
		{name: "charts/gkeup", run: func(e *benchmarkEnvironment) {
			measureCharts(e, gkeupName, "gkeup apply -f charts.yaml --release charts"+noStabilizationFlag)
		}},
		{name: "charts/helmfile", run: func(e *benchmarkEnvironment) { measureCharts(e, "helmfile", "helmfile sync --wait --skip-deps") }},
	}
	if *pluginsDir == "" {
		return suites
	}
	return append(suites, suite{name: "charts/helm-diff", run: func(e *benchmarkEnvironment) {
		e.env = append(e.env, "HELM_PLUGINS="+*pluginsDir)
		measureCharts(e, "helm-diff", "helmfile apply --wait --skip-deps --skip-diff-on-install")
	}})
}

func measureCharts(e *benchmarkEnvironment, tool, script string) {
	if *chartsDir == "" {
		generateCharts(e, generatedChartCount)
	} else {
		panicOnError(os.CopyFS(filepath.Join(e.Dir, "charts"), os.DirFS(*chartsDir)))
	}
	e.startCluster()
	writeChartReleases(e, "1")
	e.measureChange(chartsTitle+", first install", tool, script, true)
	e.measureChange(chartsTitle+noChange, tool, script, false)
	writeChartReleases(e, "2")
	e.measureChange(chartsTitle+oneValueChanged, tool, script, true)
}

// generateCharts writes count charts. Every third one has a hook Job.
func generateCharts(e *benchmarkEnvironment, count int) {
	var defaults strings.Builder
	for i := range defaultValueCount {
		fmt.Fprintf(&defaults, "  option%d: {enabled: false, timeout: 30s, hosts: [a, b]}\n", i)
	}
	for i := range count {
		dir := fmt.Sprint("charts/service-", i)
		panicOnError(os.CopyFS(filepath.Join(e.Dir, dir, "templates"), must(fs.Sub(chartTemplates, "templates"))))
		e.writeFile(dir+"/Chart.yaml", fmt.Sprintf("{apiVersion: v2, name: service-%d, version: 1.0.0, appVersion: '1'}", i))
		e.writeFile(dir+"/values.yaml", fmt.Sprintf(chartValuesTemplate, i%3 == 0, &defaults))
	}
}

const chartValuesTemplate = `components: [api, worker, scheduler, gateway, exporter]
hook: %t
podAnnotations: {}
upstream: "http://{{ .Release.Name }}-api.{{ .Release.Namespace }}.svc"
resources: {requests: {cpu: 10m, memory: 32Mi}}
options:
%s`

// writeChartReleases declares each directory in charts as a release in its own namespace, for gkeup and for helmfile.
// charts/NAME.yaml, if present, has its values. The first chart gets revision as a value in podAnnotations.
func writeChartReleases(e *benchmarkEnvironment, revision string) {
	var documents, releases strings.Builder
	values := fmt.Sprintf("{podAnnotations: {benchmark-revision: %q}}", revision)
	for _, chartFile := range must(filepath.Glob(e.Dir + "/charts/*/Chart.yaml")) {
		name := filepath.Base(filepath.Dir(chartFile))
		valuesFile := "charts/" + name + ".yaml"
		if _, err := os.Stat(filepath.Join(e.Dir, valuesFile)); err != nil {
			e.writeFile(valuesFile, "{}")
		}
		fmt.Fprintf(&documents, "---\n{apiVersion: gkeup/v1, kind: Chart, metadata: {name: %[1]s, namespace: %[1]s}, spec: {chart: ./charts/%[1]s, valuesFiles: [%s], values: %s}}\n",
			name, valuesFile, values)
		fmt.Fprintf(&releases, "  - {name: %[1]s, namespace: %[1]s, chart: ./charts/%[1]s, values: [%s, %s], disableOpenAPIValidation: true}\n", name, valuesFile, values)
		values = "{}"
	}
	e.writeFile("charts.yaml", documents.String())
	e.writeFile("helmfile.yaml", "releases:\n"+releases.String())
}
