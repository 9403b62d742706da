package e2e

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// installation is one release of a chart. Both tools use the same names, each in its own cluster.
type installation struct {
	name, namespace, chart string
	// values are the contents of the values files.
	values []string
}

// lifecycleComparison runs each step with Helm and then with gkeup, and compares the effects.
type lifecycleComparison struct {
	helm, gkeup *lifecycleObserver
	namespace   string
	// generatedFields are the keys of flattenObjects whose values differ between two renders.
	generatedFields map[string]bool
	// isRolledBack and isUninstalled are set before those steps.
	isRolledBack, isUninstalled bool
	// steps have been compared. restarts and runs are what gkeup caused in them.
	steps, restarts, runs []string
}

// startLifecycleClusters returns a sandbox with the clusters helm and gkeup.
func startLifecycleClusters(t *testing.T) *proxiedSandbox {
	proxied := newProxiedSandbox(t)
	must(proxied.StartCluster("helm"))(t)
	must(proxied.StartCluster("gkeup"))(t)
	return proxied
}

func newLifecycleComparison(t *testing.T, proxied *proxiedSandbox, namespace string) *lifecycleComparison {
	return &lifecycleComparison{
		helm: newLifecycleObserver(t, proxied, "helm", namespace), gkeup: newLifecycleObserver(t, proxied, "gkeup", namespace),
		namespace: namespace, generatedFields: map[string]bool{},
	}
}

func (c *lifecycleComparison) describeSteps() string { return strings.Join(c.steps, ", ") }

func (i installation) writeValuesFiles(t *testing.T, e *testEnvironment) (flags []string) {
	for index, content := range i.values {
		name := fmt.Sprintf("values-%d.yaml", index)
		e.writeFile(t, name, content)
		flags = append(flags, "--values", name)
	}
	return flags
}

func (c *lifecycleComparison) getApplyArgs(t *testing.T, i installation) []string {
	return slices.Concat([]string{"apply", "-f", i.chart, "--release", i.name, "-n", i.namespace}, i.writeValuesFiles(t, c.gkeup.testEnvironment))
}

// renderChart returns the fields of helm template that are not generated, or nil if it fails. It adds the others to generatedFields.
func (c *lifecycleComparison) renderChart(t *testing.T, i installation) map[string]string {
	args := slices.Concat([]string{"template", i.name, i.chart, "-n", i.namespace, "--kube-version", "1.34.0"}, i.writeValuesFiles(t, c.helm.testEnvironment))
	var renders [2]map[string]string
	for index := range renders {
		output, err := c.helm.newCommand(t.Context(), filepath.Join(toolsDir, "helm"), args...).Output()
		if err != nil {
			return nil
		}
		renders[index] = flattenObjects(decodeRenderedObjects(t, output))
	}
	for key, value := range renders[0] {
		if renders[1][key] != value {
			c.generatedFields[key], c.generatedFields[i.namespace+"/"+key] = true, true
			delete(renders[0], key)
		}
	}
	return renders[0]
}

func (c *lifecycleComparison) compareUpgrade(t *testing.T, step string, i installation) {
	helmArgs := []string{"upgrade", "--install", i.name, i.chart, "--wait", "--disable-openapi-validation"}
	c.compareStep(t, step, i, append(helmArgs, i.writeValuesFiles(t, c.helm.testEnvironment)...), c.getApplyArgs(t, i))
}

// compareStep runs both commands, unless they are nil. allow_delete names exactly what Helm has deleted.
func (c *lifecycleComparison) compareStep(t *testing.T, step string, i installation, helmArgs, gkeupArgs []string) {
	flags := []string{"-n", i.namespace, "--timeout", "3m"}
	var helmErr error
	var helmOutput []byte
	if helmArgs != nil {
		args := slices.Concat(helmArgs, flags, []string{"--qps", "1000", "--burst-limit", "2000"})
		helmOutput, helmErr = c.helm.newCommand(t.Context(), filepath.Join(toolsDir, "helm"), args...).CombinedOutput()
	}
	expected := c.helm.observeEffects(t)
	if helmErr != nil && step == "second install" && len(expected.created) == 0 {
		t.Logf("Helm rejects a second installation: %.300s", helmOutput)
		return
	} else if helmErr != nil {
		t.Skipf("%s cannot be judged, because Helm fails: %.1000s", step, helmOutput)
	}
	flags = append(flags, "--release", i.name)
	log := ""
	if gkeupArgs != nil {
		args := slices.Concat(gkeupArgs, flags)
		for _, ref := range expected.deleted {
			args = append(args, "--allow-delete", ref)
		}
		result := c.gkeup.runGkeup(t.Context(), t, args...)
		if log = strings.TrimSuffix(result.Log, result.Stdout); !result.OK {
			t.Fatalf("%s: Helm succeeds, but gkeup fails:\n%s", step, log)
		}
	}
	actual := c.gkeup.observeEffects(t)
	if differences := c.listDifferences(expected, actual); len(differences) > 0 {
		t.Fatalf("%s differs from Helm:\n%s\n\n%s", step, strings.Join(differences, "\n"), log)
	}
	if step != "uninstall" {
		c.gkeup.mustRunGkeup(t, slices.Concat([]string{"status", "--fail-on-change"}, flags)...)
	}
	c.steps, c.restarts, c.runs = append(c.steps, step), append(c.restarts, actual.restarted...), append(c.runs, actual.runs...)
}

// listDifferences omits the differences that docs/charts.md lists as intended.
func (c *lifecycleComparison) listDifferences(expected, actual lifecycleEffects) (differences []string) {
	compareLists := func(subject string, expected, actual []string) {
		if !slices.Equal(expected, actual) {
			differences = append(differences, fmt.Sprintf("%s: Helm %q, gkeup %q", subject, expected, actual))
		}
	}
	expectedObjects, actualObjects := c.filterObjects(expected.objects), c.filterObjects(actual.objects)
	maps.DeleteFunc(actualObjects, func(ref string, object observedChartObject) bool { // Helm omits a CRD that a later version adds to crds/
		return object.isUnmanagedCRD && len(c.steps) > 0 && expectedObjects[ref].content == nil
	})
	compareLists("objects that only one has", listMissingKeys(expectedObjects, actualObjects), nil)
	compareLists("objects that only one has", nil, listMissingKeys(actualObjects, expectedObjects))
	compareLists("objects that lost their UID", expected.deleted, actual.deleted)
	compareLists("Jobs and Pods that ran", expected.runs, actual.runs)

	// Helm restarts pods whose template has a generated value, and gkeup those whose configuration has changed.
	isExempt := func(workload string) bool {
		return slices.Contains(actual.reconfigured, workload) || slices.ContainsFunc(slices.Collect(maps.Keys(c.generatedFields)), func(key string) bool {
			return strings.HasPrefix(key, workload+" .spec.template.") && slices.Contains(expected.restarted, workload)
		})
	}
	compareLists("workloads that restarted",
		slices.DeleteFunc(slices.Clone(expected.restarted), isExempt), slices.DeleteFunc(slices.Clone(actual.restarted), isExempt))

	// Helm never upgrades a CRD of crds/, and gkeup never rolls one back.
	maps.DeleteFunc(expectedObjects, func(ref string, object observedChartObject) bool {
		isExempt := object.isUnmanagedCRD || c.isRolledBack && strings.HasPrefix(ref, "CustomResourceDefinition/")
		return isExempt || actualObjects[ref].content == nil
	})
	maps.DeleteFunc(actualObjects, func(ref string, _ observedChartObject) bool { return expectedObjects[ref].content == nil })
	expectedFields, actualFields := flattenObjects(expectedObjects), flattenObjects(actualObjects)
	for _, key := range slices.Sorted(slices.Values(append(listMissingKeys(actualFields, expectedFields), slices.Collect(maps.Keys(expectedFields))...))) {
		isGenerated := c.generatedFields[key] && expectedFields[key] != "" && actualFields[key] != ""
		if expectedFields[key] != actualFields[key] && !isGenerated {
			differences = append(differences, fmt.Sprintf("%s (-Helm +gkeup): %.1000s", key, cmp.Diff(expectedFields[key], actualFields[key])))
		}
	}
	return differences
}

// filterObjects omits hooks after a rollback or an uninstall, both of which leave them unmodified in Helm.
func (c *lifecycleComparison) filterObjects(objects map[string]observedChartObject) map[string]observedChartObject {
	objects = maps.Clone(objects)
	if c.isRolledBack || c.isUninstalled {
		maps.DeleteFunc(objects, func(_ string, object observedChartObject) bool { return object.isHook })
	}
	return objects
}

// listMissingKeys returns the sorted keys of entries that other lacks.
func listMissingKeys[Value any](entries, other map[string]Value) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(entries)), func(key string) bool {
		_, found := other[key]
		return found
	})
}
