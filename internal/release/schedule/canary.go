package schedule

import (
	"maps"
	"math"
	"slices"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/canary"
	"github.com/gkeup/gkeup/internal/report"
)

// appendCanaries adds the canaries, each after only the writes that it needs, and returns those writes. The
// canaries run concurrently, except that one which needs the promotion of another runs in a later round.
func appendCanaries(g *Graph, r Release) (isScheduled map[*write]bool) {
	isScheduled = map[*write]bool{}
	for remaining := slices.Clone(r.Canaries); len(remaining) > 0; {
		isHeld, isNeeded := map[*plan.Object]bool{}, map[*write]bool{}
		for _, c := range remaining {
			for _, object := range append(slices.Clone(c.HeldConfigs), c.Stable) {
				isHeld[object] = object.IsWritten()
			}
		}
		var round, blocked []*plan.Canary
		for _, c := range remaining {
			needs := r.collectNeeds(c)
			if slices.ContainsFunc(needs, func(n need) bool { return isHeld[n.Object] }) {
				blocked = append(blocked, c)
				continue
			}
			round = append(round, c)
			for _, n := range needs {
				isNeeded[n.write] = true
			}
		}
		if len(round) == 0 {
			rejectBlockedCanary(blocked[0], r.collectNeeds(blocked[0]), isHeld)
			break
		}
		appendWrites(g, g.ListLast(), r, func(w *write) bool { return isNeeded[w] && !isScheduled[w] })
		maps.Copy(isScheduled, isNeeded)
		appendCanaryRound(g, r, round)
		remaining = blocked
	}
	return isScheduled
}

func appendCanaryRound(g *Graph, r Release, round []*plan.Canary) {
	g.startPhase("Canary")
	start := g.ListLast()
	for _, c := range round {
		dependencies := plan.Filter(r.Objects, func(object *plan.Object) bool {
			return isAwaitable(object) && slices.ContainsFunc(c.ListObjects(), func(temporary *plan.Object) bool {
				return slices.Contains(temporary.DependsOn, object.ID) || slices.Contains(temporary.DependsOnCharts, object.Chart)
			})
		})
		after := g.addForObjects(start, plan.Step{Type: plan.StepWaitForReady, Objects: dependencies, WaitsForTermination: true, HasDependents: true})
		g.Add(after, plan.Step{Type: plan.StepRunCanary, Objects: c.ListObjects(), Canary: c})
	}
	g.startPhase("Promote")
}

func rejectBlockedCanary(c *plan.Canary, needs []need, isHeld map[*plan.Object]bool) {
	held := needs[slices.IndexFunc(needs, func(n need) bool { return isHeld[n.Object] })]
	hint := "give the new configuration a new name, as a kustomize generator does; or, " + canary.SkipHint
	if held.IsHook() {
		c.Stable.Rejectf(hint, "cannot have a canary: it reads %s, which is a hook and would change before the canary", held.ID)
		return
	}
	c.Stable.Rejectf(hint, "cannot have a canary: %s precedes it and needs the change of %s, which must follow it", held.by.ID, held.ID)
}

// need is a write that precedes a canary, because the object by needs it.
type need struct {
	*write
	by *plan.Object
}

// collectNeeds returns what precedes c, directly or not: the pre hooks of its group, its dependencies, the
// objects that its pods reference, and the new roles and bindings, which they may need although they do not name them.
func (r Release) collectNeeds(c *plan.Canary) (needs []need) {
	isSeen := map[*write]bool{}
	var addNeeds func(current *write)
	addNeeds = func(current *write) {
		for _, needed := range r.listDirectNeeds(current) {
			if needed != nil && !isSeen[needed] {
				isSeen[needed] = true
				needs = append(needs, need{needed, current.Object})
				addNeeds(needed)
			}
		}
	}
	stable := r.Waves.first[c.Stable]
	permissions := filterWrites(stable.peers, func(w *write) bool { return w.ID.Group == "rbac.authorization.k8s.io" && w.Action == report.Create })
	for _, temporary := range c.ListObjects() {
		addNeeds(&write{Object: temporary, group: stable.group, previous: slices.Concat(stable.previous, permissions), wave: math.MaxInt})
	}
	return needs
}

// listDirectNeeds returns nil for a foundation, which has no write. The hooks of one event are never separated.
func (r Release) listDirectNeeds(current *write) []*write {
	needs := slices.Clone(current.previous)
	if current.IsHook() {
		needs = append(needs, filterWrites(r.Waves.byGroup[current.group.Chart], func(w *write) bool { return w.position == current.position })...)
	}
	for _, id := range current.DependsOn {
		needs = append(needs, r.Waves.first[r.Waves.byID[id]])
	}
	for _, chart := range current.DependsOnCharts {
		needs = append(needs, r.Waves.byGroup[chart]...)
	}
	if !current.IsWritten() {
		return needs
	}
	referenced := kube.ListRequiredObjects(current.Desired.Unstructured)
	for _, reference := range kube.ListPodReferences(kube.GetPodSpec(current.Desired.Unstructured)) { // it has the optional ones too
		referenced = append(referenced, kube.ID{GroupKind: reference.GroupKind, Namespace: current.ID.Namespace, Name: reference.Name})
	}
	for _, id := range referenced {
		// A pre hook reads the old data of an object of a later wave, as it does without a canary.
		if needed := r.Waves.first[r.Waves.byID[id]]; needed != nil && needed.wave <= current.wave {
			needs = append(needs, needed)
		}
	}
	return needs
}
