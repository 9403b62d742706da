package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// TestPropertyModel_OnControlPlane runs the histories of internal/modeltest with the binary, on the shared cluster.
// That package is in the product's module, because it also runs them in process.
func TestPropertyModel_OnControlPlane(t *testing.T) {
	t.Parallel()
	e := newSharedEnvironment(t)
	const tags = "-tags=grpcnotrace,kustomize_disable_go_plugin_support" // those of the Makefile, to share its build cache
	cmd := exec.CommandContext(t.Context(), "go", "test", "-count=1", "-timeout=0", "-v", tags, "-run=TestPropertyModel", "./internal/modeltest")
	cmd.Dir = repoDir
	cmd.Env = append(os.Environ(), "GKEUP="+binaryPath, "GKEUP_MODEL_KUBECONFIG="+e.getKubeconfigPath(), "GKEUP_MODEL_ENV="+strings.Join(e.env, "\n"))
	output, err := cmd.CombinedOutput()
	if t.Logf("%s", output); err != nil {
		t.Fatal(err)
	}
}
