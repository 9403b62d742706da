package main

import (
	"fmt"
	"os"
	"path/filepath"
)

// listOfflineSuites returns the suites that need no cluster.
func listOfflineSuites() []suite {
	suites := []suite{{name: "offline/gkeup", run: measureValidation}}
	for _, size := range []struct {
		suiteName string
		count     int
	}{{"kustomize", *objectCount}, {"kustomize-10x", *objectCount * 10}} {
		for _, tool := range []struct{ name, script string }{{gkeupName, "gkeup validate -f app"}, {"kubectl", "kubectl kustomize app"}} {
			suites = append(suites, suite{name: size.suiteName + "/" + tool.name, run: func(e *benchmarkEnvironment) {
				e.writeManifests(generateManifests(size.count, 1))
				e.writeFile("app/kustomization.yaml", kustomization)
				e.measureScript("Kustomization of "+formatObjectCount(size.count), tool.name, tool.script)
			}})
		}
	}
	return suites
}

const kustomization = `resources: [all.yaml]
namespace: shop
labels: [{pairs: {team: shop}}]
images: [{name: example.com/app-0, newTag: "2"}]
`

func measureValidation(e *benchmarkEnvironment) {
	e.measureScript("Start-up (`--version`)", gkeupName, "gkeup --version")
	for _, count := range []int{*objectCount, *objectCount * 10} {
		e.writeManifests(generateManifests(count, 1))
		e.measureScript(formatObjectCount(count)+", validate", gkeupName, "gkeup validate -f app")
	}
	for _, count := range []int{generatedChartCount, generatedChartCount * 10} { // a new chart is rendered again to find its secret fields
		generateCharts(e, count)
		for i := range count {
			e.writeFile(fmt.Sprintf("charts/service-%d.yaml", i), "upstream: ${TOKEN}")
		}
		writeChartReleases(e, "1")
		e.measureScript(fmt.Sprint(count, " charts with a secret, validate"), gkeupName, "TOKEN=correct-horse gkeup validate -f charts.yaml --secrets TOKEN")
		panicOnError(os.RemoveAll(filepath.Join(e.Dir, "charts")))
	}
}
