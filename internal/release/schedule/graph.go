package schedule

import (
	"slices"

	"github.com/gkeup/gkeup/internal/plan"
)

// Graph collects steps. Its zero value is empty.
type Graph struct {
	Steps []*plan.Step
	// OnFailure is that of each step that is added.
	OnFailure plan.FailureMode
}

// Add adds step after the steps after, and returns what a step must follow to follow it.
func (g *Graph) Add(after []*plan.Step, step plan.Step) []*plan.Step {
	step.After, step.OnFailure = after, g.OnFailure
	g.Steps = append(g.Steps, &step)
	return []*plan.Step{&step}
}

// Append adds a step that follows all others.
func (g *Graph) Append(step plan.Step) { g.Add(g.ListLast(), step) }

// AppendGraph makes the steps of another graph follow all of g.
func (g *Graph) AppendGraph(steps []*plan.Step) {
	last := g.ListLast()
	for _, step := range steps {
		if len(step.After) == 0 {
			step.After = last
		}
	}
	g.Steps = append(g.Steps, steps...)
}

// ListLast returns the steps that no other step follows.
func (g *Graph) ListLast() []*plan.Step {
	isFollowed := map[*plan.Step]bool{}
	for _, step := range g.Steps {
		for _, previous := range step.After {
			isFollowed[previous] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(g.Steps), func(step *plan.Step) bool { return isFollowed[step] })
}

// addForObjects is Add, but omits a step that has no objects.
func (g *Graph) addForObjects(after []*plan.Step, step plan.Step) []*plan.Step {
	if len(step.Objects) == 0 {
		return after
	}
	return g.Add(after, step)
}

// appendForObjects appends a step of stepType, unless objects is empty.
func (g *Graph) appendForObjects(stepType plan.StepType, objects []*plan.Object) {
	if len(objects) > 0 {
		g.Append(plan.Step{Type: stepType, Objects: objects})
	}
}

func (g *Graph) startPhase(name string) { g.Append(plan.Step{Type: plan.StepStartPhase, Phase: name}) }

// removeUnfollowed removes each of optional that only such steps follow.
func (g *Graph) removeUnfollowed(optional []*plan.Step) {
	isRemoved := map[*plan.Step]bool{}
	for _, step := range optional {
		isRemoved[step] = true
	}
	for _, step := range slices.Backward(g.Steps) {
		for _, previous := range step.After {
			isRemoved[previous] = isRemoved[previous] && isRemoved[step]
		}
	}
	g.Steps = slices.DeleteFunc(g.Steps, func(step *plan.Step) bool { return isRemoved[step] })
}

// joinSteps returns what a step must follow to follow both x and y.
func joinSteps(x, y []*plan.Step) []*plan.Step {
	joined := slices.Clone(x)
	for _, step := range y {
		if !slices.Contains(joined, step) {
			joined = append(joined, step)
		}
	}
	return joined
}
