package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gkeup/gkeup/e2e/sandbox"
	"github.com/gkeup/gkeup/e2e/sandbox/gkeapi"
	"github.com/gkeup/gkeup/e2e/sandbox/identity"
)

const (
	databaseURL = "postgres://shop:not-to-be-shown@db/shop"
	mainCommit  = "1111111111111111111111111111111111111111"
	headCommit  = "2222222222222222222222222222222222222222"

	productionProject = "acme-production"
	stagingProject    = "acme-staging"
)

var documentedFilePattern = regexp.MustCompile("(?s)```yaml\n(# (\\S+)\n.*?)```")

// repository is a user's repository, whose workflows run under act.
type repository struct {
	*testEnvironment
	actionDir string
	// pendingWorkflows are the workflow files that the test has not run yet.
	pendingWorkflows []string
}

// newRepository writes the files of docs/recipes.md. It has no Google credentials, so its jobs must authenticate with OIDC.
func newRepository(t *testing.T, s *sandbox.Sandbox) *repository {
	r := &repository{testEnvironment: newTestEnvironment(s, t.TempDir()), actionDir: t.TempDir()}
	r.canarySecrets = []string{databaseURL}
	r.env = slices.DeleteFunc(r.env, func(variable string) bool {
		return regexp.MustCompile(`^(CLOUDSDK_AUTH_ACCESS_TOKEN|CLOUDSDK_CORE_PROJECT|KUBECONFIG)=`).MatchString(variable)
	})
	r.env = append(r.env, "HOME="+t.TempDir(), "ACT_DISABLE_VERSION_CHECK=1")

	// The copy of the action differs only in the default of the input binary.
	metadata := strings.Replace(readFile(t, filepath.Join(repoDir, "action.yml")), "\n  binary:\n", "\n  binary:\n    default: "+binaryPath+"\n", 1)
	if err := os.CopyFS(filepath.Join(r.actionDir, "action"), os.DirFS(filepath.Join(repoDir, "action"))); err != nil {
		t.Fatal(err)
	}
	(&testEnvironment{dir: r.actionDir}).writeFile(t, "action.yml", metadata)

	page := readFile(t, filepath.Join(repoDir, "docs", "recipes.md"))
	files := documentedFilePattern.FindAllStringSubmatch(page, -1)
	if len(files) != strings.Count(page, "```yaml") {
		t.Fatal("expected each YAML block of docs/recipes.md to start with a comment that names its file")
	}
	for _, file := range files {
		r.writeFile(t, file[2], file[1])
		if name, isWorkflow := strings.CutPrefix(file[2], ".github/workflows/"); isWorkflow {
			r.pendingWorkflows = append(r.pendingWorkflows, name)
		}
	}
	return r
}

// runWorkflow runs workflow under act, asserts that its success equals shouldSucceed, and returns its log.
func (r *repository) runWorkflow(t *testing.T, workflow, event, payload string, shouldSucceed bool) string {
	t.Helper()
	r.pendingWorkflows = slices.DeleteFunc(r.pendingWorkflows, func(name string) bool { return name == workflow })
	r.writeFile(t, "event.json", payload)
	args := []string{
		event, "-W", ".github/workflows/" + workflow, "-e", "event.json", "-P", "ubuntu-latest=-self-hosted",
		"--action-offline-mode", "--no-cache-server", "--container-daemon-socket", "-", "--local-repository", "gkeup/gkeup@v1=" + r.actionDir,
		"--var", "WIF_PROVIDER=" + identity.Provider, "--var", "PRODUCTION_PROJECT=" + productionProject, "--var", "STAGING_PROJECT=" + stagingProject,
		"-s", "REGISTRY_LOGIN={\n  \"auths\": {}\n}",
		"--env", "GITHUB_REPOSITORY=acme/shop", "--env", "SHA_REF=" + mainCommit,
	}
	for _, variable := range r.GetGitHubEnv(r.user) {
		if strings.HasPrefix(variable, "GITHUB_TOKEN=") {
			args = append(args, "-s", variable)
		} else {
			args = append(args, "--env", variable)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), commandTimeout)
	defer cancel()
	cmd := r.newCommand(ctx, filepath.Join(toolsDir, "act"), args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // act then terminates its steps
	log, err := cmd.CombinedOutput()
	if leak := r.checkSecretLeaks(string(log)); shouldSucceed != (err == nil) || leak != nil {
		t.Fatalf("%s: expected success=%t, actual error %v, secret leak %v\n%s", workflow, shouldSucceed, err, leak, log)
	}
	return string(log)
}

func newPullRequestEvent(action string) string {
	return fmt.Sprintf(`{"action": %q, "number": 7, "pull_request": {"number": 7, "head": {"sha": %q, "repo": {"full_name": "acme/shop"}}}}`, action, headCommit)
}

// setUpRecipeProject applies setup/project.yaml of docs/recipes.md to project, which is empty before, and adds its secrets.
func setUpRecipeProject(t *testing.T, s *sandbox.Sandbox, project string) {
	s.GKE.EmptyProject(project)
	administrator := newTestEnvironment(s, t.TempDir())
	administrator.writeDocumentedFiles(t, "recipes.md")
	administrator.mustRunGkeup(t, "apply", "-f", "setup/project.yaml", "--project-id", project)
	for _, secret := range []string{"database-url", "preview-database-url"} {
		s.GKE.AddSecretVersion("projects/"+project+"/secrets/"+secret, gkeapi.SecretVersion{Data: []byte(databaseURL)})
	}
}

// setUpReadOnlyIdentity applies setup/github.yaml and setup/plan.yaml of docs/recipes.md, which need both projects and the production cluster.
func setUpReadOnlyIdentity(t *testing.T, s *sandbox.Sandbox) {
	s.Tokens.LimitUser("planner@" + productionProject + ".iam.gserviceaccount.com")
	administrator := newTestEnvironment(s, t.TempDir())
	administrator.writeDocumentedFiles(t, "recipes.md")
	administrator.mustRunGkeup(t, "apply", "-f", "setup/github.yaml", "--project-id", productionProject,
		"--vars", "PRODUCTION="+productionProject, "--vars", "STAGING="+stagingProject, "--vars", "REPOSITORY_ID=42")
	administrator.mustRunGkeup(t, "apply", "-f", "setup/plan.yaml", "--project-id", productionProject,
		"--location", "us-central1", "--cluster-name", "production", "--namespace", "shop", "--vars", "PRODUCTION="+productionProject)
}

// createProductionCluster creates a cluster in the production project, and returns an environment for it.
func createProductionCluster(t *testing.T, s *sandbox.Sandbox, location, cluster string) *testEnvironment {
	name := gkeapi.Name{Project: productionProject, Location: location, Cluster: cluster}
	if err := s.GKE.CreateCluster(name, `{"nodePools": [{"name": "main", "initialNodeCount": 1}]}`); err != nil {
		t.Fatal(err)
	}
	return newClusterEnvironment(t, s, cluster)
}

// writeDocumentedFiles writes each YAML block of the page in docs that starts with a comment naming its file.
func (e *testEnvironment) writeDocumentedFiles(t *testing.T, page string) {
	for _, file := range documentedFilePattern.FindAllStringSubmatch(readFile(t, filepath.Join(repoDir, "docs", page)), -1) {
		e.writeFile(t, file[2], file[1])
	}
}

// newClusterEnvironment returns an environment whose kubeconfig selects cluster.
func newClusterEnvironment(t *testing.T, s *sandbox.Sandbox, cluster string) *testEnvironment {
	e := newTestEnvironment(s, t.TempDir())
	if err := e.setUpNamespace(must(s.GetCluster(cluster))(t)); err != nil {
		t.Fatal(err)
	}
	return e
}

// assertStagingOnly asserts that calls is not empty, and that the staging account made each call in the staging project.
func assertStagingOnly(t *testing.T, calls []gkeapi.Call) {
	t.Helper()
	if len(calls) == 0 || slices.ContainsFunc(calls, func(call gkeapi.Call) bool {
		return call.User.Email != "deploy@"+stagingProject+".iam.gserviceaccount.com" || !strings.Contains(call.Path, "/projects/"+stagingProject+"/")
	}) {
		t.Errorf("expected pull request workflows to use only %s, actual calls: %+v", stagingProject, calls)
	}
}

// TestRecipes runs the workflows of docs/recipes.md sequentially in one repository.
func TestRecipes(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.GKE.EnableEagerStart()
	r := newRepository(t, s)
	setUpRecipeProject(t, s, productionProject)
	setUpRecipeProject(t, s, stagingProject)
	r.lintWorkflows(t)

	log := r.runWorkflow(t, "deploy.yml", "push", "{}", true)
	if strings.Contains(log, "gcloud ") {
		t.Errorf("expected no warning about a missing Google Cloud resource:\n%s", log)
	}
	production, staging := newClusterEnvironment(t, s, "production"), newClusterEnvironment(t, s, "staging")
	address := production.mustRunKubectl(t, "-n", "shop", "get", "service/web", "-o", "jsonpath={.status.loadBalancer.ingress[0].ip}")
	assertContains(t, address, "127.")
	assertContains(t, log, "| Deployed to "+address+"\n", "| The shop is at "+address+"\n")

	deployCallCount := len(s.GKE.ListCalls(r.user.Owner))
	r.runWorkflow(t, "plan.yml", "pull_request", newPullRequestEvent("opened"), true)
	r.assertLastComment(t, 0, 0, "gkeup plan: 1 to update, 1 to replace", "! replace shop/Job/migrate", headCommit)

	r.runWorkflow(t, "preview.yml", "pull_request", newPullRequestEvent("opened"), true)
	r.assertLastComment(t, 1, 0, staging.mustRunKubectl(t, "-n", "pr-7", "get", "service/web", "-o", "jsonpath={.status.loadBalancer.ingress[0].ip}"))
	assertStagingOnly(t, s.GKE.ListCalls(r.user.Owner)[deployCallCount:])

	setUpReadOnlyIdentity(t, s)
	r.runWorkflow(t, "nightly.yml", "schedule", "{}", true)
	staging.mustRunKubectl(t, "-n", "pr-7", "get", "deployment/web")
	production.mustRunKubectl(t, "-n", "shop", "set", "image", "deployment/web", "web=other:1")
	assertContains(t, r.runWorkflow(t, "nightly.yml", "schedule", "{}", false), "fail_on_change is set")

	r.runWorkflow(t, "preview.yml", "pull_request", newPullRequestEvent("closed"), true)
	r.assertLastComment(t, 1, 1, "- delete pr-7/Deployment/web")
	if remaining := staging.mustRunKubectl(t, "get", "deployments,services", "-n", "pr-7", "-o", "name"); remaining != "" {
		t.Errorf("expected the preview to be deleted, actual objects: %s", remaining)
	}

	europe := createProductionCluster(t, s, "europe-west1", "europe")
	r.runWorkflow(t, "fleet.yml", "workflow_dispatch", "{}", true)
	for _, cluster := range []*testEnvironment{europe, production} {
		assertContains(t, cluster.mustRunKubectl(t, "-n", "shop", "get", "deployment/web", "-o", "jsonpath={..image}"), "registry.example.com/shop/web:"+mainCommit)
	}

	r.assertClusterTeardown(t, true)
	workflow := readFile(t, filepath.Join(r.dir, ".github/workflows/integration.yml"))
	r.writeFile(t, ".github/workflows/integration.yml", workflow+"      - run: exit 1\n")
	r.assertClusterTeardown(t, false)

	if len(r.pendingWorkflows) > 0 {
		t.Errorf("expected every workflow to run, actual pending workflows: %v", r.pendingWorkflows)
	}
}

// lintWorkflows runs actionlint. The workflows are rewritten to use a local action, because it reads action.yml only for one.
func (r *repository) lintWorkflows(t *testing.T) {
	local := newTestEnvironment(r.Sandbox, r.actionDir)
	local.writeFile(t, ".git/HEAD", "")
	for _, name := range r.pendingWorkflows {
		workflow := readFile(t, filepath.Join(r.dir, ".github/workflows", name))
		local.writeFile(t, ".github/workflows/"+name, strings.ReplaceAll(workflow, "gkeup/gkeup@v1", "./"))
	}
	if out, err := local.newCommand(t.Context(), filepath.Join(toolsDir, "actionlint")).CombinedOutput(); err != nil {
		t.Fatalf("actionlint: %v\n%s", err, out)
	}
}

// assertLastComment asserts the index, the edit count and the content of the newest comment.
func (r *repository) assertLastComment(t *testing.T, index, editCount int, parts ...string) {
	t.Helper()
	comments := r.GitHub.ListComments(r.user.Owner)
	if len(comments) != index+1 || comments[index].Edits != editCount || comments[index].Issue != 7 || r.checkSecretLeaks(comments[index].Body) != nil {
		t.Fatalf("expected comment %d to be the last, with %d edits and no secret; actual comments: %+v", index, editCount, comments)
	}
	assertContains(t, comments[index].Body, parts...)
}

// assertClusterTeardown asserts that integration.yml creates one usable cluster, and that its post step deletes it.
func (r *repository) assertClusterTeardown(t *testing.T, shouldSucceed bool) {
	t.Helper()
	initialCount := len(r.ListClusters())
	assertContains(t, r.runWorkflow(t, "integration.yml", "workflow_dispatch", "{}", shouldSucceed), " Ready ")
	if created := r.ListClusters()[initialCount:]; len(created) != 1 || !created[0].IsDeleted() {
		t.Fatalf("expected 1 created and deleted cluster, actual created count %d", len(created))
	}
}
