// The race detector would make each history several times slower. The sample on a real control plane has it in the binary.
//go:build !race

package modeltest

import (
	"math/rand/v2"
	"os"
	"runtime/debug"
	"testing"
)

// requiredCoverage lists the situations that the histories of a run in memory must reach.
var requiredCoverage = []string{
	"apply", "rollback", "destroy", "killed apply", "killed rollback", "killed destroy", "failure", "rollback on failure", "rejection", "drift",
	"regenerate", "renamed chart", "adoption", "password of a retained claim", "retained claim", "deleted claim", "kept object",
	"only", "skip", "forget",
	"install hook", "upgrade hook", "rollback hook", "delete hook",
}

// TestPropertyModel runs histories in memory. If GKEUP_MODEL_KUBECONFIG is set, as by the e2e tests, it runs fewer with the binary $GKEUP on that cluster.
func TestPropertyModel(t *testing.T) {
	if kubeconfig := os.Getenv("GKEUP_MODEL_KUBECONFIG"); kubeconfig != "" {
		coverage := runHistories(t, getCaseCount(4, 60), 4, func(t *testing.T, history []operation) *model { return executeWithBinary(t, kubeconfig, history) })
		requireCoverage(t, coverage, "apply", "destroy", "install hook", "delete hook")
		return
	}
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // the heap is small, and collections would take a third of the time
	requireCoverage(t, runHistories(t, getCaseCount(120, 3000), 2, executeAndShrink), requiredCoverage...)
}

// TestModel_PassesHistoriesThatFoundFaults is valid while generateHistory is unchanged.
func TestModel_PassesHistoriesThatFoundFaults(t *testing.T) {
	for name, source := range map[string]*rand.PCG{
		"rollback to Helm's revision, then to one without the chart": rand.NewPCG(11, 22),
		"destroy during an adoption":                                 rand.NewPCG(11, 163),
		"partial run after a killed install":                         rand.NewPCG(11, 255),
		"failed adoption beside a retained claim":                    rand.NewPCG(11, 567),
		"killed rollback of a rename":                                rand.NewPCG(12, 716),
		"destroy after a partial adoption":                           rand.NewPCG(12, 961),
		"rename after a failed install":                              rand.NewPCG(13, 174),
		"killed partial rename":                                      rand.NewPCG(13, 1207),
		"rollback to a partial run after a killed regenerate":        rand.NewPCG(21, 1177),
		"failed hook before a rollback without a revision":           rand.NewPCG(21, 2283),
		"rollback to a revision with the claim of a removed chart":   rand.NewPCG(22, 850),
		"keep annotation that a failed run removes":                  rand.NewPCG(22, 1459),
		"rollback of a failed install beside a kept claim":           rand.NewPCG(22, 2588),
	} {
		t.Run(name, func(t *testing.T) { executeAndShrink(t, generateHistory(rand.New(source), operationCount)) })
	}
}

func TestModel_RetainsPasswordOfUnfinishedAdoption(t *testing.T) {
	charts := map[string]chartValues{"files": {Name: "files", ReleaseName: "files", Version: "1", BackupVersion: "1", KeepsClaim: true}}
	executeAndShrink(t, []operation{
		{action: helmAction, manifests: manifests{charts: charts}},
		{action: applyAction, manifests: manifests{map[string]string{"web": crashVersion}, charts}},
		{action: destroyAction, allowDelete: []string{allowObjects}},
		{action: applyAction, manifests: manifests{map[string]string{"web": "1"}, charts}},
	})
}

func TestModel_StoresRevisionOfKilledRename(t *testing.T) {
	events := []string{"pre-install", "pre-upgrade", "pre-rollback", "pre-delete"}
	newManifests := func(releaseName string) manifests {
		chart := chartValues{Name: "db", ReleaseName: releaseName, Version: "1", BackupVersion: "1", HookEvents: events}
		return manifests{map[string]string{"web": "1"}, map[string]chartValues{"db": chart}}
	}
	for killIndex := 1; killIndex <= 8; killIndex++ {
		executeAndShrink(t, []operation{
			{action: applyAction, manifests: newManifests("db")},
			{action: applyAction, manifests: newManifests("db-b"), killIndex: killIndex},
			{action: applyAction, manifests: newManifests("db-b")},
			{action: destroyAction},
		})
	}
}

func TestModel_RepeatsFailedInstallHookAfterRollback(t *testing.T) {
	for _, partialRuns := range [][]selection{nil, {{"only", "Deployment/web"}}} {
		for _, deletesHooks := range []bool{false, true} {
			newManifests := func(webVersion, hookVersion string) manifests {
				chart := chartValues{Name: "files", ReleaseName: "files", Version: hookVersion, BackupVersion: "1", HookEvents: []string{"pre-install"}, DeletesHooks: deletesHooks}
				return manifests{map[string]string{"web": webVersion}, map[string]chartValues{"files": chart}}
			}
			history := []operation{{action: applyAction, manifests: newManifests("1", crashVersion)}}
			for _, partial := range partialRuns {
				history = append(history, operation{action: applyAction, manifests: newManifests("2", "1"), selection: partial})
			}
			executeAndShrink(t, append(history,
				operation{action: applyAction, manifests: newManifests(crashVersion, "1"), allowDelete: []string{allowObjects}, rollsBackOnFailure: true},
				operation{action: applyAction, manifests: newManifests("1", crashVersion)}))
		}
	}
}
