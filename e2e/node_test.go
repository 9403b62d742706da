//go:build node

package e2e

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/gkeup/gkeup/e2e/sandbox/guest"
)

// portableScenarios are the waiting scenarios that also run on the real node. The others need
// no container, or need a variable that only the simulated kubelet implements, or a timeout of seconds.
var portableScenarios = []string{"containers", "crash", "log-masking", "missing-config", "rollback"}

// TestNode replaces the simulated nodes of the shared cluster with a real one. make node runs it.
func TestNode(t *testing.T) {
	commandTimeout, pollTimeout = 9*time.Minute, 5*time.Minute // an emulated node on a busy machine needs minutes to start a pod
	cluster := must(startSharedCluster())(t)
	cluster.Kubelet.SetPools(nil)
	imageDir := filepath.Join(toolsDir, "..", "guest")
	if err := guest.Start(t.Context(), must(cluster.GetControlPlane())(t), imageDir, t.TempDir()); err != nil {
		t.Fatal(err)
	}
	files := must(filepath.Glob("testdata/node/*.txtar"))(t)
	for _, name := range portableScenarios {
		files = append(files, filepath.Join("testdata/script/waiting", name+".txtar"))
	}
	t.Run("scenarios", func(t *testing.T) { // it returns after its parallel subtests, while the guest still runs
		testscript.Run(t, testscript.Params{
			Files: files, Cmds: scriptCommands, RequireExplicitExec: true,
			Setup: func(env *testscript.Env) error {
				// A real container is Ready for a moment even if it exits at once, and emulation lengthens that moment.
				defer env.Setenv("INPUT_STABILIZATION_PERIOD", "20s")
				return setUpScript(env, false)
			},
		})
	})
}
