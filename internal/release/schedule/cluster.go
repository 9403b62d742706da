package schedule

import (
	"slices"

	"github.com/gkeup/gkeup/internal/gke"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
)

// ReconcileCluster returns the steps that apply cluster, followed by preview. The
// workloads are planned again afterwards, because the changes affect their plan.
func ReconcileCluster(cluster *gke.Plan, preview []*plan.Step) []*plan.Step {
	g := &Graph{}
	changes, _ := splitClusterChanges(cluster)
	if len(cluster.Changes) > 0 {
		g.startPhase("Cluster")
	}
	g.Append(plan.Step{Type: plan.StepReconcileCluster, Changes: changes})
	g.Append(plan.Step{Type: plan.StepReplan})
	g.AppendGraph(preview)
	return g.Steps
}

// RetirePools returns steps, followed by the deletion of the pools that cluster retires.
func RetirePools(steps []*plan.Step, cluster *gke.Plan) []*plan.Step {
	g := &Graph{Steps: steps}
	if _, deletions := splitClusterChanges(cluster); len(deletions) > 0 {
		g.startPhase("Retire pools")
		g.Append(plan.Step{Type: plan.StepRetirePools, Changes: deletions})
	}
	return g.Steps
}

func splitClusterChanges(cluster *gke.Plan) (changes, poolDeletions []report.Change) {
	index := len(cluster.Changes) - len(cluster.RetiredPools)
	return cluster.Changes[:index], cluster.Changes[index:]
}

// WaitForCluster returns the steps of a run that has no workloads.
func WaitForCluster() []*plan.Step {
	g := &Graph{}
	g.Append(plan.Step{Type: plan.StepWaitForNodes})
	g.Append(plan.Step{Type: plan.StepWaitForOutputs})
	return g.Steps
}

// ClusterDeletion is the deletion of a GKE cluster.
type ClusterDeletion struct {
	Ref report.Ref
	// Release destroys the run's release, whose operators would otherwise recreate load balancers. It may be empty.
	Release []*plan.Step
	// Cleanup lists what holds the cluster's load balancers and disks. IsUnreachable omits their deletion.
	Cleanup       []report.Change
	IsUnreachable bool
	// IsForced deletes the cluster even if the earlier steps fail.
	IsForced bool
}

// DeleteCluster returns the steps of deletion. It omits those of the release that only keep its state.
func DeleteCluster(deletion ClusterDeletion) []*plan.Step {
	g := &Graph{Steps: slices.Clone(deletion.Release)}
	finalTypes := []plan.StepType{plan.StepCommit, plan.StepReplan, plan.StepDeleteRevisions, plan.StepDeleteRecord}
	for len(g.Steps) > 0 && slices.Contains(finalTypes, g.Steps[len(g.Steps)-1].Type) {
		g.Steps = g.Steps[:len(g.Steps)-1]
	}
	if !deletion.IsUnreachable {
		g.Append(plan.Step{Type: plan.StepCleanUpCluster, Changes: deletion.Cleanup})
	}
	for _, step := range g.Steps {
		if deletion.IsForced {
			step.OnFailure = plan.Warn
		}
	}
	g.Append(plan.Step{Type: plan.StepDeleteCluster, Changes: []report.Change{{Action: report.Delete, Ref: deletion.Ref}}})
	return g.Steps
}
