package schedule

import (
	"slices"

	"github.com/gkeup/gkeup/internal/google/resource"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
)

// DeployResources returns steps, which deploy a cluster and a release, with those of resources in between.
// urlNeedsRecords puts the record sets before the wait for wait_for_url, which may name one of them.
func DeployResources(steps []*plan.Step, resources resource.Plan, urlNeedsRecords bool) []*plan.Step {
	outputsIndex := findStep(steps, plan.StepWaitForOutputs)
	steps = append(slices.Clone(steps), newResourceSteps((&Graph{Steps: steps}).ListLast(), resources, resource.LastPhase)...)
	if urlNeedsRecords {
		steps = insertResources(steps, outputsIndex, steps[outputsIndex].After, resources, resource.RecordPhase)
	} else {
		steps = insertAfter(steps, outputsIndex, resources, resource.RecordPhase)
	}
	// A grant is recorded before it is added.
	steps = insertAfter(steps, max(findStep(steps, plan.StepWaitForNodes), findStep(steps[:outputsIndex], plan.StepWriteRecord)), resources, resource.MiddlePhase)
	return insertAfter(steps, -1, resources, resource.FirstPhase)
}

// DestroyResources returns steps, which destroy a release and possibly its cluster, with those of resources in between.
// The record is deleted after the resources that it lists, and a network after its cluster.
func DestroyResources(steps []*plan.Step, resources resource.Plan) []*plan.Step {
	end := len(steps)
	for end > 0 && isFinal(steps[end-1]) {
		end--
	}
	g := &Graph{Steps: slices.Clone(steps[:end])}
	g.AppendGraph(newResourceSteps(nil, resources, resource.MiddlePhase))
	deletesCluster := findStep(steps, plan.StepDeleteCluster) >= 0
	if !deletesCluster {
		g.AppendGraph(newResourceSteps(nil, resources, resource.LastPhase))
	}
	for _, step := range steps[end:] {
		step.After = g.ListLast()
		g.Steps = append(g.Steps, step)
	}
	if deletesCluster {
		g.AppendGraph(newResourceSteps(nil, resources, resource.LastPhase))
	}
	return insertAfter(g.Steps, findStep(g.Steps, plan.StepLock), resources, resource.RecordPhase)
}

// isFinal reports whether step, at the end of a destruction, can delete or commit the release's record.
func isFinal(step *plan.Step) bool {
	finalTypes := []plan.StepType{plan.StepCommit, plan.StepReplan, plan.StepDeleteRevisions, plan.StepDeleteRecord, plan.StepDeleteCluster}
	return slices.Contains(finalTypes, step.Type) || step.Type == plan.StepDelete && step.Objects[0].ID.GroupKind == kube.Namespace
}

// findStep returns the index of the first step of stepType, or -1.
func findStep(steps []*plan.Step, stepType plan.StepType) int {
	return slices.IndexFunc(steps, func(step *plan.Step) bool { return step.Type == stepType })
}

// insertAfter inserts the steps of phase between steps[index] and those that follow it. The index -1 precedes all steps.
func insertAfter(steps []*plan.Step, index int, resources resource.Plan, phase resource.Phase) []*plan.Step {
	return insertResources(steps, index+1, slices.Clone(steps[max(index, 0):index+1]), resources, phase)
}

// insertResources inserts the steps of phase at index. They follow after, and precede the later steps that follow any of those.
func insertResources(steps []*plan.Step, index int, after []*plan.Step, resources resource.Plan, phase resource.Phase) []*plan.Step {
	inserted := newResourceSteps(after, resources, phase)
	for _, step := range steps[index:] {
		if len(step.After) == 0 && len(after) == 0 || slices.ContainsFunc(step.After, func(other *plan.Step) bool { return slices.Contains(after, other) }) {
			step.After = joinSteps(step.After, inserted)
		}
	}
	return slices.Insert(slices.Clone(steps), index, inserted...)
}

// newResourceSteps returns the steps of phase. Each follows after, and its dependencies in that phase.
func newResourceSteps(after []*plan.Step, resources resource.Plan, phase resource.Phase) []*plan.Step {
	g, added := &Graph{}, map[int][]*plan.Step{}
	if phase != resource.MiddlePhase && len(resources.ListChanges(phase)) > 0 {
		after = g.Add(after, plan.Step{Type: plan.StepStartPhase, Phase: "Google Cloud"})
	}
	for index, step := range resources.Steps {
		if step.Phase != phase {
			continue
		}
		previous := after
		for _, dependency := range step.After {
			previous = joinSteps(previous, added[dependency])
		}
		added[index] = g.Add(previous, plan.Step{Type: plan.StepReconcileResource, Changes: step.Changes, Resource: step})
	}
	return g.Steps
}
