//go:build peers

package e2e

import (
	"cmp"
	"flag"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gkeup/gkeup/e2e/sandbox"
	"github.com/gkeup/gkeup/e2e/sandbox/identity"
)

// TestPeers runs gcloud and Terraform against the simulator, exports the clusters that they create,
// and compares the update requests of gcloud and gkeup.
func TestPeers(t *testing.T) {
	if slices.ContainsFunc(must(net.Interfaces())(t), func(i net.Interface) bool { return i.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp }) {
		rerunOnLoopback(t)
		return
	}
	s := newSandbox(t)
	s.GKE.SetOperationDuration(0)
	for name, test := range map[string]func(*testing.T, *testEnvironment){
		"gcloud creates": testGcloudCreation, "gcloud describes": testGcloudDescription, "gcloud updates": testGcloudUpdates, "Terraform creates": testTerraformCreation,
		"gcloud sets up projects": testGcloudSetUp, "documented gcloud commands": testDocumentedCommands,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newTestEnvironment(s, t.TempDir()))
		})
	}
}

// rerunOnLoopback runs the test in a network namespace with only a loopback interface, because both clients contact Google.
func rerunOnLoopback(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "unshare", "--map-root-user", "--net", "sh", "-c", `ip link set lo up && exec "$@"`,
		"sh", os.Args[0], "-test.run", cmp.Or(flag.Lookup("test.run").Value.String(), "^TestPeers$"), "-test.timeout", "0", "-test.v").CombinedOutput()
	if t.Logf("%s", out); err != nil {
		t.Fatal(err)
	}
}

func (e *testEnvironment) runGcloudClusters(t *testing.T, args string) string {
	t.Helper()
	return e.mustRunProgram(t, filepath.Join(toolsDir, "gcloud"), strings.Fields("container clusters "+args)...)
}

func testGcloudCreation(t *testing.T, e *testEnvironment) {
	e.runGcloudClusters(t, `create by-gcloud --region us-central1 --async --num-nodes 2 --machine-type e2-standard-4 --labels team=web
		--enable-ip-alias --cluster-ipv4-cidr /18 --enable-autoscaling --min-nodes 1 --max-nodes 4 --node-taints a=b:NoSchedule
		--enable-master-authorized-networks --master-authorized-networks 10.0.0.0/8 --workload-pool sandbox.svc.id.goog`)
	assertContains(t, e.exportAndAssertNoOp(t, "by-gcloud", "us-central1"), "machineType: e2-standard-4", "team: web", "clusterIpv4CidrBlock: /18",
		"maxNodeCount: 4", "effect: NO_SCHEDULE", "cidrBlock: 10.0.0.0/8", "workloadPool: sandbox.svc.id.goog")
}

func testTerraformCreation(t *testing.T, e *testEnvironment) {
	e.env = append(e.env, "GOOGLE_OAUTH_ACCESS_TOKEN="+e.Tokens.IssueToken(identity.Access, e.user),
		"GOOGLE_CONTAINER_CUSTOM_ENDPOINT="+e.URL+"/v1/", "GOOGLE_COMPUTE_CUSTOM_ENDPOINT="+e.URL+"/compute/v1/")
	e.writeFile(t, "main.tf", `
provider "google" {
  project         = "`+sandbox.Project+`"
  universe_domain = "sim.invalid" # otherwise the provider calls a fixed Google host
}
resource "google_container_cluster" "main" {
  name                     = "by-terraform"
  location                 = "us-central1-a"
  initial_node_count       = 1
  remove_default_node_pool = true
  resource_labels          = { team = "data" }
  release_channel { channel = "STABLE" }
}
resource "google_container_node_pool" "workers" {
  name       = "workers"
  cluster    = google_container_cluster.main.id
  node_count = 2
  node_config {
    machine_type = "n2-standard-4"
    spot         = true
  }
}
`)
	terraform := filepath.Join(toolsDir, "terraform")
	e.mustRunProgram(t, terraform, "init", "-plugin-dir", filepath.Join(toolsDir, "..", "plugins"))
	e.mustRunProgram(t, terraform, "apply", "-auto-approve")
	assertContains(t, e.exportAndAssertNoOp(t, "by-terraform", "us-central1-a"), "team: data", "channel: STABLE", "name: workers", "spot: true", "initialNodeCount: 2")
}

func testGcloudDescription(t *testing.T, e *testEnvironment) {
	e.mustRunGkeup(t, "apply", "-f", filepath.Join(repoDir, "manifests", "cluster.yaml"), "--min-nodes", "0")
	assertContains(t, e.runGcloudClusters(t, "describe demo --region us-central1"), "status: RUNNING", "useIpAliases: true", "machineType: e2-small", "name: main")
}
