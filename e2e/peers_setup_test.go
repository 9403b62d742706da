//go:build peers

package e2e

import (
	"encoding/json"
	"maps"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gkeup/gkeup/e2e/sandbox"
)

// setUpDifferences has the reason for each field, by suffix, in which the set-up requests of gcloud and gkeup differ.
var setUpDifferences = map[string]string{
	".description":               "It holds gkeup's ownership marker.",
	".serviceAccount":            "gcloud sends an empty message, and gkeup one with the description.",
	"routers .nats":              "gkeup creates the NAT gateway with its router. gcloud's second request is compared below.",
	".network":                   "gcloud sends a URL and gkeup a partial URL, as Terraform does in the recordings.",
	".routingConfig.routingMode": "gcloud sends the default, REGIONAL.",
	".disabled":                  "gcloud sends the default, false.",
	".enableMeshCaCompatibility": "gcloud sends false for this undocumented field.",
	".policy.etag":               "gcloud writes a policy once for each role, so its last write follows another version.",
	".serviceIds":                "gkeup sorts the list.",
	":enable ":                   "It is the test's own first command.",
}

// newSetUpEnvironment returns an environment with the files of docs/recipes.md, in a sandbox whose two projects are empty.
func newSetUpEnvironment(t *testing.T) *testEnvironment {
	s := must(sandbox.New())(t) // It starts no control plane, so it needs no slot from newSandbox.
	t.Cleanup(s.Close)
	s.GKE.SetOperationDuration(0)
	s.GKE.EmptyProject(productionProject)
	s.GKE.EmptyProject(stagingProject)
	e := newTestEnvironment(s, t.TempDir())
	e.writeDocumentedFiles(t, "recipes.md")
	return e
}

func (e *testEnvironment) forEachSetUpRun(run func(args ...string)) {
	run("apply", "-f", "setup/project.yaml", "--project-id", productionProject)
	run("apply", "-f", "setup/project.yaml", "--project-id", stagingProject)
	run("apply", "-f", "setup/github.yaml", "--project-id", productionProject,
		"--vars", "PRODUCTION="+productionProject, "--vars", "STAGING="+stagingProject, "--vars", "REPOSITORY_ID=42")
}

// testGcloudSetUp runs the one-time set-up with gcloud and with gkeup. gkeup must find nothing to change after gcloud,
// both must create the same resources and grants, and their requests must differ only in setUpDifferences.
func testGcloudSetUp(t *testing.T, _ *testEnvironment) {
	byGcloud, byGkeup := newSetUpEnvironment(t), newSetUpEnvironment(t)
	script := readFile(t, filepath.Join(repoDir, "e2e", "testdata", "gcloud-setup.sh"))
	// The script reads the project's number before it enables Resource Manager.
	byGcloud.mustRunProgram(t, "sh", "-ec", "gcloud services enable cloudresourcemanager.googleapis.com --project "+productionProject+"\n"+script)
	byGcloud.forEachSetUpRun(func(args ...string) { byGcloud.assertNoOp(t, args...) })
	byGkeup.forEachSetUpRun(func(args ...string) { byGkeup.mustRunGkeup(t, args...) })
	if diff := cmp.Diff(byGcloud.GKE.ListResources(), byGkeup.GKE.ListResources()); diff != "" {
		t.Errorf("resources and grants (-gcloud +gkeup):\n%s", diff)
	}
	expected, actual := flattenSetUpWrites(t, byGcloud), flattenSetUpWrites(t, byGkeup)
	const routers = "/compute/v1/projects/" + productionProject + "/regions/us-central1/routers"
	if nats := expected["PATCH "+routers+"/shop-nat .nats"]; nats == "" || nats != actual["POST "+routers+" .nats"] {
		t.Errorf("gcloud sent the NAT gateways %s, gkeup sent %s", nats, actual["POST "+routers+" .nats"])
	}
	maps.DeleteFunc(expected, func(key, _ string) bool { return strings.HasPrefix(key, "PATCH "+routers) }) // The rest repeats the router.
	gcloudUpdateCase{Differences: setUpDifferences}.assertDifferences(t, expected, actual)
}

// flattenSetUpWrites returns the fields of the writes in the production project, as flattenGKEWrites does. Of several writes
// to one path it has the last, except that the ID in the body distinguishes service accounts.
func flattenSetUpWrites(t *testing.T, e *testEnvironment) map[string]string {
	fields := map[string]string{}
	for _, call := range e.GKE.ListCalls(e.user.Owner) {
		if call.IsWrite() && call.Code == http.StatusOK && strings.Contains(call.Path, productionProject) {
			var body map[string]any
			if err := json.Unmarshal([]byte(call.Body), &body); err != nil {
				t.Fatal(err)
			}
			accountID, _ := body["accountId"].(string)
			path := strings.Replace(call.Path, "/projects/-/", "/projects/"+productionProject+"/", 1)
			addFlattenedFields(t, fields, call.Method+" "+path+" "+accountID, body)
		}
	}
	return fields
}

var (
	shellBlockPattern    = regexp.MustCompile("(?s)```sh\n(.*?)```")
	gcloudCommandPattern = regexp.MustCompile("(?m)(?:^ *|`|\\$\\()(gcloud(?: [a-z][-a-z]+){2,})")
)

// testDocumentedCommands runs the set-up script of docs/recipes.md. Any other documented gcloud command must be one of
// gcloud auth, which has no arguments and would need a browser, so gcloud only resolves its name.
func testDocumentedCommands(t *testing.T, _ *testEnvironment) {
	e := newSetUpEnvironment(t)
	script := shellBlockPattern.FindStringSubmatch(readFile(t, filepath.Join(repoDir, "docs", "recipes.md")))[1]
	for _, name := range []string{"production", "staging", "preview"} {
		e.writeFile(t, name+"-url.txt", databaseURL)
	}
	const stubs = `gh() { if [ "$1" = api ]; then echo 42; else echo "$@"; fi; }; gkeup() { "$0" "$@"; }` + "\n"
	output := e.mustRunProgram(t, "sh", "-ec", stubs+script, binaryPath)
	if !regexp.MustCompile(`WIF_PROVIDER --repo acme/shop --body projects/\d+/locations/global/`).MatchString(output) {
		t.Errorf("expected a provider with the project's number:\n%s", output)
	}
	var commands []string
	for _, page := range append(must(filepath.Glob(filepath.Join(repoDir, "docs", "*.md")))(t), filepath.Join(repoDir, "README.md")) {
		text := strings.Replace(readFile(t, page), script, "", 1)
		for _, match := range gcloudCommandPattern.FindAllStringSubmatch(text, -1) {
			commands = append(commands, match[1])
		}
	}
	slices.Sort(commands)
	for _, command := range slices.Compact(commands) {
		if !strings.HasPrefix(command, "gcloud auth ") {
			t.Errorf("no test runs the documented command %q", command)
		}
		e.mustRunProgram(t, "sh", "-ec", command+" -h")
	}
	if len(commands) == 0 {
		t.Error("expected the docs to name gcloud auth commands")
	}
}
