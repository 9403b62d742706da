package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// TestHistoryRecipes runs the workflows of docs/history.md, with the manifests of docs/recipes.md.
func TestHistoryRecipes(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.GKE.EnableEagerStart()
	setUpRecipeProject(t, s, productionProject)
	setUpRecipeProject(t, s, stagingProject)
	r, production := newRepository(t, s), createProductionCluster(t, s, "us-central1", "production")
	setUpReadOnlyIdentity(t, s)
	r.pendingWorkflows = nil
	workflows := map[string]string{}
	page := readFile(t, filepath.Join(repoDir, "docs", "history.md"))
	for _, match := range regexp.MustCompile("(?s)```yaml\n(# .github/workflows/(\\S+)\n.*?)```").FindAllStringSubmatch(page, -1) {
		r.writeFile(t, ".github/workflows/"+match[2], match[1])
		r.pendingWorkflows, workflows[match[2]] = append(r.pendingWorkflows, match[2]), match[1]
	}
	r.lintWorkflows(t)
	getValue := func() string {
		return production.mustRunKubectl(t, "-n", "shop", "get", "configmap/settings", "-o", "jsonpath={.data.value}")
	}
	setValue := func(value string) {
		r.writeFile(t, "k8s/settings.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {value: "+value+"}}")
	}

	setValue("first")
	r.runWorkflow(t, "approve.yml", "push", "{}", true)
	setValue("second")
	assertContains(t, r.runWorkflow(t, "approve.yml", "push", "{}", true), "a dry run is forbidden")

	// A step of the apply job changes the manifests after the plan job, so the approved digest is outdated.
	const applyStep = "      - uses: gkeup/gkeup@v1\n        with:\n          plan_digest:"
	r.writeFile(t, ".github/workflows/approve.yml", strings.Replace(workflows["approve.yml"], applyStep, "      - run: sed -i s/second/third/ k8s/settings.yaml\n"+applyStep, 1))
	assertContains(t, r.runWorkflow(t, "approve.yml", "push", "{}", false), "plan_digest", `"third"`)
	assertContains(t, getValue(), "second")

	assertContains(t, r.runWorkflow(t, "rollback.yml", "workflow_dispatch", "{}", true), "deployed (rollback to 1)")
	assertContains(t, getValue(), "first")
	r.runWorkflow(t, "rollback.yml", "workflow_dispatch", `{"inputs": {"revision": "2"}}`, true)
	assertContains(t, getValue(), "second")
	assertContains(t, production.mustRunGkeup(t, "history", "-n", "shop", "--release", "shop").Stdout,
		`"actor": "nektos/act"`, `"commit": "`+mainCommit+`"`, `/acme/shop/actions/runs/`)
	if len(r.pendingWorkflows) > 0 {
		t.Errorf("expected every workflow to run, actual pending workflows: %v", r.pendingWorkflows)
	}
}
