// Package schedule turns the decisions of the other passes into a graph of steps. It uses no network, clock or random source.
//
// The writes of a group go in waves, with a readiness wait only between two waves, and those of a wave go stage by stage.
package schedule

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
)

// The values of write.position.
const preHook, ordinary, postHook = -1, 0, 1

// write is one occurrence of an object in its group. A hook that runs before and after the other objects has two.
type write struct {
	*plan.Object
	group    *plan.Group
	position int
	// previous holds the writes of the group that are complete before this one: the preceding hooks, or the ordinary objects.
	previous []*write
	// peers holds the writes that have the same previous, including this one.
	peers []*write

	wave                  int
	isVisited, isAssigned bool
}

// Waves is the order of all writes that are not foundations.
type Waves struct {
	byGroup map[report.Ref][]*write
	// first holds the first write of each object.
	first        map[*plan.Object]*write
	byID         map[kube.ID]*plan.Object
	isDependency map[kube.ID]bool
	// followsConfigs places a workload no earlier than the configuration whose change restarts it.
	followsConfigs bool
	err            error
}

// AssignWaves gives each write the first wave after its dependencies and its group's previous writes, and sets Entry.Order.
func AssignWaves(groups []*plan.Group, byID map[kube.ID]*plan.Object) (*Waves, error) {
	w := newWaves(groups, byID, true)
	if w.err != nil { // that order yields to the declared dependencies
		w = newWaves(groups, byID, false)
	}
	for _, group := range groups {
		for _, object := range group.Objects {
			object.Entry.Order = int(object.Stage)
			if first := w.first[object]; first != nil {
				object.Entry.Order += first.wave * int(plan.StageCount)
			}
		}
	}
	return w, w.err
}

func newWaves(groups []*plan.Group, byID map[kube.ID]*plan.Object, followsConfigs bool) *Waves {
	w := &Waves{
		byGroup: map[report.Ref][]*write{}, first: map[*plan.Object]*write{}, byID: byID, isDependency: map[kube.ID]bool{}, followsConfigs: followsConfigs,
	}
	for _, group := range groups {
		w.byGroup[group.Chart] = listWrites(group)
		for _, current := range w.byGroup[group.Chart] {
			w.first[current.Object] = cmp.Or(w.first[current.Object], current)
			for _, id := range current.DependsOn {
				w.isDependency[id] = true
			}
		}
	}
	for _, group := range groups {
		w.getLastWave(w.byGroup[group.Chart])
	}
	return w
}

// listWrites returns the writes of group in order. Helm runs a chart's hooks one at a time: by weight, then by name,
// then in install order. Plain hooks of one weight run together.
func listWrites(group *plan.Group) (writes []*write) {
	for _, object := range group.Objects {
		for _, position := range listPositions(object, group.Operation) {
			writes = append(writes, &write{Object: object, group: group, position: position})
		}
	}
	isSerial := func(w *write) bool { return w.IsHook() && group.IsChart() }
	compare := func(x, y *write) int {
		order := cmp.Or(cmp.Compare(x.position, y.position), cmp.Compare(x.Hook.Weight, y.Hook.Weight))
		if order == 0 && isSerial(x) {
			return cmp.Compare(x.ID.Name, y.ID.Name)
		}
		return order
	}
	slices.SortStableFunc(writes, compare)
	var previous []*write
	for _, peers := range splitRuns(writes, func(x, y *write) bool { return compare(x, y) == 0 && !isSerial(x) }) {
		for _, peer := range peers {
			peer.previous, peer.peers = previous, peers
		}
		previous = peers
	}
	return writes
}

// listPositions places a hook that does not run at its first event, for the order of its entry.
func listPositions(object *plan.Object, operation plan.Operation) (positions []int) {
	switch {
	case object.IsFoundation():
		return nil
	case !object.IsHook():
		return []int{ordinary}
	}
	events := object.DueEvents
	if len(events) == 0 {
		events = append(object.Hook.ListEvents(operation), object.Hook.Events...)[:1]
	}
	for _, event := range events {
		if strings.HasPrefix(event, "pre-") {
			positions = append(positions, preHook)
		} else {
			positions = append(positions, postHook)
		}
	}
	return positions
}

// getLastWave returns -1 if writes is empty.
func (w *Waves) getLastWave(writes []*write) int {
	wave := -1
	for _, current := range writes {
		wave = max(wave, w.getWave(current))
	}
	return wave
}

// getWave returns 0 for nil, which is the write of a foundation.
func (w *Waves) getWave(current *write) int {
	if current == nil {
		return 0
	}
	if current.isVisited {
		if !current.isAssigned && w.err == nil {
			w.err = current.Desired.NewFailure(report.Invalid, "depends on an object that a chart's dependencies or Helm's hook annotations put later")
		}
		return current.wave
	}
	current.isVisited = true
	wave := w.getLastWave(current.previous) + 1
	for _, id := range current.DependsOn {
		wave = max(wave, w.getWave(w.first[w.byID[id]])+1)
	}
	for _, chart := range current.DependsOnCharts {
		wave = max(wave, 1, w.getLastWave(w.byGroup[chart])+1)
	}
	for _, config := range current.Configs {
		if w.followsConfigs {
			wave = max(wave, w.getWave(w.first[config]))
		}
	}
	// A webhook that preceded its server would block the writes that start the server.
	if current.Stage == plan.StageWebhooks && !current.IsHook() && !w.isDependency[current.ID] {
		wave = max(wave, w.getLastWave(filterWrites(current.peers, func(peer *write) bool { return peer.Stage == plan.StageWorkloads })))
	}
	current.wave, current.isAssigned = wave, true
	return wave
}

func filterWrites(writes []*write, matches func(*write) bool) []*write {
	return slices.DeleteFunc(slices.Clone(writes), func(w *write) bool { return !matches(w) })
}

// collectObjects returns the object of each of writes that matches.
func collectObjects(writes []*write, matches func(*write) bool) (objects []*plan.Object) {
	for _, current := range writes {
		if matches(current) {
			objects = append(objects, current.Object)
		}
	}
	return objects
}

// splitRuns splits items between each two neighbors for which isSameRun is false.
func splitRuns[T any](items []T, isSameRun func(x, y T) bool) (runs [][]T) {
	start := 0
	for i := range items {
		if i+1 == len(items) || !isSameRun(items[i], items[i+1]) {
			runs = append(runs, items[start:i+1])
			start = i + 1
		}
	}
	return runs
}
