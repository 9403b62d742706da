package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// lifecycleChart is the input of one comparison with Helm.
type lifecycleChart struct {
	// versions are the paths of a chart's directories or archives, oldest first.
	versions []string
	values   string
}

// lifecycleFeatures has the features of testdata/charts/lifecycle for the first two cases. Together they have all, and a hook takes seconds.
var lifecycleFeatures = map[string][]string{
	"case-000": {"database", "keep", "pre-install", "post-upgrade", "pre-rollback", "post-delete"},
	"case-001": {"checksum", "hook-config", "widget", "post-install", "pre-upgrade", "post-rollback", "pre-delete"},
}

// TestPropertyLifecycle_MatchesHelm compares generated charts.
func TestPropertyLifecycle_MatchesHelm(t *testing.T) {
	t.Parallel()
	clusters := startLifecycleClusters(t)
	runPropertyCases(t, getCaseCount(2, 40), 2, func(t *testing.T, random *rand.Rand) {
		features, namespace := lifecycleFeatures[filepath.Base(t.Name())], newOwner()
		if features == nil {
			features = pickSubset(random, slices.Concat(lifecycleFeatures["case-000"], lifecycleFeatures["case-001"])...)
		}
		policy := pickOne(random, "before-hook-creation", "hook-succeeded", "before-hook-creation,hook-succeeded")
		chart := lifecycleChart{values: fmt.Sprintf("{features: [%s], hookPolicy: %q}", strings.Join(features, ", "), policy)}
		t.Log(chart.values)
		for _, version := range []string{"1.0.0", "2.0.0"} {
			chart.versions = append(chart.versions, copyLifecycleChart(t, version, namespace+".example.com"))
		}
		comparison := newLifecycleComparison(t, clusters, namespace)
		comparison.compareLifecycle(t, chart)
		if expected := "install, same again, changed value, later version, rollback, second install, uninstall"; comparison.describeSteps() != expected {
			t.Errorf("compared the steps %q, expected %q", comparison.describeSteps(), expected)
		}
		if len(comparison.restarts) == 0 || slices.Contains(features, "pre-delete") && len(comparison.runs) == 0 {
			t.Errorf("observed the restarts %q and the runs %q, expected some", comparison.restarts, comparison.runs)
		}
	})
}

// copyLifecycleChart returns a copy of testdata/charts/lifecycle that has version, and whose CRD has group.
func copyLifecycleChart(t *testing.T, version, group string) string {
	destination := &testEnvironment{dir: t.TempDir()}
	if err := os.CopyFS(destination.dir, os.DirFS("testdata/charts/lifecycle")); err != nil {
		t.Fatal(err)
	}
	destination.writeFile(t, "Chart.yaml", "{apiVersion: v2, name: lifecycle, version: "+version+"}")
	for _, name := range []string{"crds/widget.yaml", "templates/objects.yaml"} {
		destination.writeFile(t, name, strings.ReplaceAll(readFile(t, filepath.Join(destination.dir, name)), "lifecycle.example.com", group))
	}
	return destination.dir
}

// TestLifecycle_MatchesHelmForRealCharts compares each chart of the directory GKEUP_CHARTS, in clusters of its own. See docs/reliability.md.
func TestLifecycle_MatchesHelmForRealCharts(t *testing.T) {
	root := os.Getenv("GKEUP_CHARTS")
	if root == "" {
		t.Skip("GKEUP_CHARTS is not set; see make charts")
	}
	subtests := map[string]func(*testing.T){}
	for _, entry := range must(os.ReadDir(root))(t) {
		if entry.IsDir() {
			subtests[entry.Name()] = func(t *testing.T) {
				comparison := newLifecycleComparison(t, startLifecycleClusters(t), "app")
				defer func() { t.Logf("compared: %s", comparison.describeSteps()) }()
				comparison.compareLifecycle(t, readLifecycleChart(t, filepath.Join(root, entry.Name())))
			}
		}
	}
	if len(subtests) == 0 {
		t.Fatalf("%s has no subdirectory, expected one for each chart", root)
	}
	runConcurrently(t, 2, subtests)
}

// readLifecycleChart reads a directory that is a chart, or that holds its versions in lexical order and an optional values.yaml.
func readLifecycleChart(t *testing.T, directory string) (chart lifecycleChart) {
	if _, err := os.Stat(filepath.Join(directory, "Chart.yaml")); err == nil {
		return lifecycleChart{versions: []string{directory}}
	}
	for _, path := range must(filepath.Glob(filepath.Join(directory, "*")))(t) {
		if filepath.Base(path) == "values.yaml" {
			chart.values = readFile(t, path)
		} else {
			chart.versions = append(chart.versions, path)
		}
	}
	if len(chart.versions) == 0 {
		t.Fatalf("%s has no chart", directory)
	}
	return chart
}

// valueChanges are values that many charts have. The step "changed value" uses the first that changes the objects.
var valueChanges = []string{
	"podAnnotations: {lifecycle: changed}", "replicaCount: 2", "replicas: 2", "commonLabels: {lifecycle: changed}", "podLabels: {lifecycle: changed}",
	"controller: {podAnnotations: {lifecycle: changed}}", "server: {annotations: {lifecycle: changed}}", "global: {podAnnotations: {lifecycle: changed}}",
}

// compareLifecycle runs the history through both tools. It omits a step that has no effect on chart, or that Helm rejects before it creates an object.
func (c *lifecycleComparison) compareLifecycle(t *testing.T, chart lifecycleChart) {
	first := installation{name: "first", namespace: c.namespace, chart: chart.versions[0], values: []string{chart.values}}
	installed := c.renderChart(t, first)
	c.compareUpgrade(t, "install", first)

	// Helm is not run: it would store a revision and run the upgrade hooks, whereas gkeup's no-op is intended.
	c.gkeup.assertNoOp(t, c.getApplyArgs(t, first)...)
	c.compareStep(t, "same again", first, nil, nil)

	upgradeIfChanged := func(step string, next installation) bool {
		rendered := c.renderChart(t, next)
		if rendered == nil || maps.Equal(rendered, installed) {
			return false
		}
		first, installed = next, rendered
		c.compareUpgrade(t, step, first)
		return true
	}
	hasChangedValue := slices.ContainsFunc(valueChanges, func(change string) bool {
		changed := first
		changed.values = []string{chart.values, change}
		return upgradeIfChanged("changed value", changed)
	})
	later := first
	later.chart = chart.versions[len(chart.versions)-1]
	if hasLaterVersion := upgradeIfChanged("later version", later); hasChangedValue || hasLaterVersion {
		c.isRolledBack = true
		c.compareStep(t, "rollback", first, []string{"rollback", first.name, "--wait"}, []string{"rollback"})
	}
	second := first
	second.name, second.namespace = "second", c.namespace+"-second"
	c.renderChart(t, second)
	c.compareUpgrade(t, "second install", second)
	c.isUninstalled = true
	c.compareStep(t, "uninstall", first, []string{"uninstall", first.name, "--wait"}, []string{"destroy"})
}
