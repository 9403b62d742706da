package e2e

import (
	"path/filepath"
	"strings"
	"testing"
)

// TestCanaryRecipe runs the workflow and the manifests of docs/canary.md, with a shorter duration.
func TestCanaryRecipe(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.GKE.EnableEagerStart()
	setUpRecipeProject(t, s, productionProject)
	r, production := newRepository(t, s), createProductionCluster(t, s, "us-central1", "production")
	page := strings.Replace(readFile(t, filepath.Join(repoDir, "docs", "canary.md")), "duration: 5m", "duration: 1ms", 1)
	files := map[string]string{}
	for _, match := range documentedFilePattern.FindAllStringSubmatch(page, -1) {
		files[match[2]] = match[1]
		r.writeFile(t, match[2], match[1])
	}
	r.pendingWorkflows = []string{"canary.yml"}
	r.lintWorkflows(t)
	getStableVersion := func() string {
		return production.mustRunKubectl(t, "-n", "shop", "get", "deployments", "-o", "jsonpath=[{..workingDir}]")
	}
	setVersion := func(version, checkImage string) {
		edits := strings.NewReplacer("ports:", "workingDir: /"+version+"\n          ports:", "curl:8.11.1", checkImage)
		r.writeFile(t, "k8s/web.yaml", edits.Replace(files["k8s/web.yaml"]))
	}

	r.runWorkflow(t, "canary.yml", "push", "{}", true)
	setVersion("second", "curl:8.11.1")
	assertContains(t, r.runWorkflow(t, "canary.yml", "push", "{}", true), "1 of 4 pods (25%)", "its canary passed")
	setVersion("third", "curl:crash")
	assertContains(t, r.runWorkflow(t, "canary.yml", "push", "{}", false), "Job/web-canary-smoke-test", "its canary failed")
	assertContains(t, getStableVersion(), "[/second]")
	r.runWorkflow(t, "canary.yml", "workflow_dispatch", `{"inputs": {"urgent": "true"}}`, true)
	assertContains(t, getStableVersion(), "[/third]")
}
