package schedule

import (
	"cmp"
	"slices"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
)

// writeScheduler adds the steps of a set of writes. The groups run concurrently, except where one depends on another.
type writeScheduler struct {
	Release
	graph *Graph
	// start is what a group first follows, and tails what its next step follows.
	start []*plan.Step
	tails map[report.Ref][]*plan.Step
	// completions holds what a step must follow to follow the first write of an object.
	completions map[*plan.Object][]*plan.Step
	// barriers are the waits that only precede writes. A run omits those that no write follows, so a no-op waits for nothing.
	barriers []*plan.Step
}

// appendWrites adds the steps of the writes that match. They follow after.
func appendWrites(graph *Graph, after []*plan.Step, release Release, matches func(*write) bool) {
	s := &writeScheduler{Release: release, graph: graph, start: after, tails: map[report.Ref][]*plan.Step{}, completions: map[*plan.Object][]*plan.Step{}}
	var writes []*write
	for _, group := range release.Groups {
		writes = append(writes, filterWrites(release.Waves.byGroup[group.Chart], matches)...)
	}
	slices.SortStableFunc(writes, func(x, y *write) int { return cmp.Compare(x.wave, y.wave) })
	for _, wave := range splitRuns(writes, func(x, y *write) bool { return x.wave == y.wave }) {
		s.addWave(splitRuns(wave, func(x, y *write) bool { return x.group == y.group }))
	}
	graph.removeUnfollowed(s.barriers)
}

// addWave takes the writes of each group. It adds their steps stage by stage, so that a workload can follow
// configuration of another group, and the charts that of the plain manifests, which come first.
func (s *writeScheduler) addWave(batches [][]*write) {
	for _, batch := range batches {
		s.addBarriers(batch)
		s.addStage(batch, plan.StageFoundation)
		s.addStage(batch, plan.StageConfiguration)
		if batch[0].wave == 0 && !batch[0].group.IsChart() {
			s.start = s.tails[report.Ref{}]
		}
	}
	for stage := plan.StageWorkloads; stage < plan.StageCount; stage++ {
		for _, batch := range batches {
			s.addStage(batch, stage)
		}
	}
	for _, batch := range batches {
		s.addHookWaits(batch)
	}
}

// addStep continues the steps of group. It omits a step that has no objects.
func (s *writeScheduler) addStep(group *plan.Group, step plan.Step) {
	s.tails[group.Chart] = s.graph.addForObjects(s.tails[group.Chart], step)
}

func (s *writeScheduler) followSteps(group *plan.Group, steps []*plan.Step) {
	s.tails[group.Chart] = joinSteps(s.tails[group.Chart], steps)
}

func (s *writeScheduler) addBarrier(group *plan.Group, step plan.Step) {
	isAwaited := map[*plan.Object]bool{}
	step.Type = plan.StepWaitForReady
	step.Objects = plan.Filter(step.Objects, func(object *plan.Object) bool {
		isFirst := !isAwaited[object]
		isAwaited[object] = true
		return isFirst && isAwaitable(object)
	})
	if len(step.Objects) > 0 {
		s.addStep(group, step)
		s.barriers = append(s.barriers, s.tails[group.Chart]...)
	}
}

// isAwaitable excludes hooks, because the steps that run a hook also wait for it.
func isAwaitable(object *plan.Object) bool {
	return object.IsDesired() && !object.IsHook() && object.Role != plan.CreateOnly
}

// addBarriers adds the waits that precede the writes of batch.
func (s *writeScheduler) addBarriers(batch []*write) {
	first, group := batch[0], batch[0].group
	if _, isStarted := s.tails[group.Chart]; !isStarted {
		s.tails[group.Chart] = s.start
	}
	var dependencies []*plan.Object
	isFollowed := map[report.Ref]bool{}
	for _, current := range batch {
		for _, id := range current.DependsOn {
			dependencies = append(dependencies, s.Waves.byID[id])
			s.followSteps(group, s.completions[s.Waves.byID[id]])
		}
		for _, chart := range current.DependsOnCharts {
			if !isFollowed[chart] {
				isFollowed[chart] = true
				dependencies = append(dependencies, plan.Filter(s.Objects, func(object *plan.Object) bool { return object.Chart == chart })...)
				s.followSteps(group, s.tails[chart])
			}
		}
	}
	s.addBarrier(group, plan.Step{Objects: dependencies, WaitsForTermination: true, HasDependents: true})
	followsOrdinary := len(first.previous) > 0 && first.previous[0].position == ordinary
	hasPostWrite := slices.ContainsFunc(s.Waves.byGroup[group.Chart], func(w *write) bool { return w.position == postHook && w.IsWritten() })
	if followsOrdinary && hasPostWrite && (s.Wait || !group.IsChart()) {
		s.addBarrier(group, plan.Step{Objects: collectObjects(first.previous, func(*write) bool { return true }), CanExpire: group.IsChart()})
	}
	s.addStep(group, plan.Step{Type: plan.StepWaitForJobs, Objects: collectObjects(batch, func(w *write) bool {
		isReplaced := w == s.Waves.first[w.Object] && (w.Action == report.Replace || w.Action == report.RunHook)
		return isReplaced && w.ID.GroupKind == kube.Job && kube.IsRunning(w.LiveContent()) && !s.AllowDelete.MatchesRef(w.ID.GetRef())
	})})
}

// addStage adds the steps that write one stage of batch.
func (s *writeScheduler) addStage(batch []*write, stage plan.Stage) {
	group := batch[0].group
	written := collectObjects(batch, func(w *write) bool { return w.Stage == stage && w.IsWritten() })
	var prerequisites []*plan.Object
	for _, object := range written {
		prerequisites = append(prerequisites, object.Prerequisites...)
		for _, config := range object.Configs {
			if config.IsWritten() {
				s.followSteps(group, s.completions[config])
			}
		}
	}
	// One wait until the CRDs are established costs less than the retries of all their instances.
	s.addStep(group, plan.Step{Type: plan.StepWaitForReady, Objects: s.listDefinitions(written)})
	s.addStep(group, plan.Step{Type: plan.StepDelete, Objects: plan.Filter(prerequisites, isDeleted)})
	s.addStep(group, plan.Step{Type: plan.StepPatch, Objects: plan.Filter(prerequisites, isPatched)})
	s.addStep(group, plan.Step{Type: plan.StepApply, Objects: written})
	s.addStep(group, plan.Step{Type: plan.StepDeleteFailedPods, Objects: plan.Filter(written, func(object *plan.Object) bool {
		return group.Operation == plan.Rollback && object.ID.GroupKind == kube.StatefulSet
	})})
	s.setCompletions(filterWrites(batch, func(w *write) bool { return w.Stage == stage }))
}

func (s *writeScheduler) setCompletions(writes []*write) {
	for _, current := range writes {
		if current == s.Waves.first[current.Object] {
			s.completions[current.Object] = s.tails[current.Chart]
		}
	}
}

// listDefinitions returns the CRDs that the run writes first, and that define the unserved kinds of objects.
func (s *writeScheduler) listDefinitions(objects []*plan.Object) []*plan.Object {
	unserved := plan.Filter(objects, func(object *plan.Object) bool { return object.DiscoveryErr != nil })
	if len(unserved) == 0 {
		return nil
	}
	return plan.Filter(s.Objects, func(crd *plan.Object) bool {
		if crd.ID.GroupKind != kube.CRD || !crd.IsFoundation() || !crd.IsWritten() {
			return false
		}
		kind := kube.GetDefinedKind(crd.Desired.Unstructured)
		return slices.ContainsFunc(unserved, func(object *plan.Object) bool { return object.ID.GroupKind == kind })
	})
}

// addHookWaits waits for the hooks of batch and, after the last hook of an event, adds the steps that finish it.
func (s *writeScheduler) addHookWaits(batch []*write) {
	group, wave := batch[0].group, batch[0].wave
	if batch[0].position == ordinary {
		return
	}
	hooks := filterWrites(s.Waves.byGroup[group.Chart], func(w *write) bool { return w.position == batch[0].position && len(w.DueEvents) > 0 })
	s.addStep(group, plan.Step{
		Type: plan.StepWaitForReady,
		// As in Helm, a chart's hook that is neither a Job nor a Pod is complete once it exists.
		Objects: collectObjects(hooks, func(w *write) bool { return w.wave == wave && (!group.IsChart() || kube.IsRunToCompletion(w.ID)) }),
		Cleanup: collectObjects(hooks, func(w *write) bool {
			return w.wave < wave && w.Hook.DeleteOnSuccess || w.wave == wave && w.Hook.DeleteOnFailure
		}),
	})
	if s.Waves.getLastWave(hooks) == wave {
		s.addStep(group, plan.Step{Type: plan.StepFinishHooks, Objects: collectObjects(hooks, func(*write) bool { return true })})
		s.addStep(group, plan.Step{Type: plan.StepDeleteHooks, Objects: collectObjects(hooks, func(w *write) bool { return w.Hook.DeleteOnSuccess })})
	}
	s.setCompletions(batch)
}

func isDeleted(object *plan.Object) bool { return object.Action == report.Delete }
func isPatched(object *plan.Object) bool { return object.Patch != nil }
