package modeltest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// action is a command of gkeup, or a change that another tool makes.
type action string

const (
	applyAction    action = "apply"
	rollbackAction action = "rollback"
	destroyAction  action = "destroy"
	helmAction     action = "helm install"
	editAction     action = "kubectl patch"
	deleteAction   action = "kubectl delete"
)

// The items of allow_delete that histories use. None names a Chart, which would skip its delete hooks.
const (
	allowClaims  = claimKind + "/*"
	allowObjects = "ConfigMap/* Secret/* Deployment/* StatefulSet/* Job/*"
)

// operation is one element of a history. It is valid in every state, so any subsequence of a history is a history.
type operation struct {
	action action
	// manifests are those of an apply, or the one chart that Helm installs.
	manifests manifests
	// targetIndex selects, modulo their count, one of the revisions to roll back to or of the objects to change. For a rollback, 0 omits --revision.
	targetIndex int
	allowDelete []string
	// regenerate is the name of a Chart, or "".
	regenerate         string
	rollsBackOnFailure bool
	selection          selection
	// forgets names forgettableRef in forget, if the apply would prune it.
	forgets bool
	// killIndex, unless it is 0, kills the run before that write, counted from 1.
	killIndex int
}

func (o operation) listFlags() (flags []string) {
	for _, items := range o.allowDelete {
		for item := range strings.FieldsSeq(items) {
			flags = append(flags, "--allow-delete", item)
		}
	}
	if o.regenerate != "" {
		flags = append(flags, "--regenerate", "Chart/"+o.regenerate)
	}
	if o.rollsBackOnFailure {
		flags = append(flags, "--rollback")
	}
	if o.selection.isPartial() {
		flags = append(flags, "--"+o.selection.input, o.selection.pattern)
	}
	if o.forgets {
		flags = append(flags, "--forget", forgettableRef)
	}
	return flags
}

func (o operation) String() string {
	words := append([]string{string(o.action)}, o.listFlags()...)
	if o.targetIndex > 0 {
		words = append(words, fmt.Sprintf("(target index %d)", o.targetIndex))
	}
	if o.killIndex > 0 {
		words = append(words, fmt.Sprintf("(killed before write %d)", o.killIndex))
	}
	return strings.Join(words, " ") + o.manifests.String()
}

// historyGenerator edits its manifests a little for each apply, as a user does.
type historyGenerator struct {
	*rand.Rand
	current manifests
}

func (g *historyGenerator) pickOne[T any](choices ...T) T { return choices[g.IntN(len(choices))] }
func (g *historyGenerator) hasChance(percent int) bool    { return g.IntN(100) < percent }
func (g *historyGenerator) pickVersion() string           { return g.pickOne("1", "2", "3") }

// generateHistory returns about operationCount random operations. It ends with a successful apply and a destroy, which show what earlier ones left.
func generateHistory(random *rand.Rand, operationCount int) (history []operation) {
	initial := manifests{versions: map[string]string{"web": "1", "settings": "1", "token": "1"}, charts: map[string]chartValues{}}
	g := &historyGenerator{Rand: random, current: initial}
	for range 4 {
		g.editManifests()
	}
	for len(history) < operationCount-2 {
		history = append(history, g.generateOperations(len(history))...)
	}
	return append(history,
		operation{action: applyAction, manifests: g.current.clone(), allowDelete: []string{allowObjects}},
		operation{action: destroyAction, allowDelete: g.pickOne(nil, []string{allowClaims})})
}

func (g *historyGenerator) generateOperations(index int) []operation {
	o := operation{allowDelete: g.pickOne(nil, []string{allowObjects}, []string{allowObjects}, []string{allowObjects, allowClaims})}
	if g.hasChance(20) {
		o.killIndex = 1 + g.IntN(12)
	}
	switch choice := g.IntN(100); {
	case choice < 10:
		chart := g.generateChart(g.pickOne(appNames...))
		g.current.charts[chart.Name] = g.pickOne(chart, g.generateChart(chart.Name))
		return []operation{{action: helmAction, manifests: manifests{charts: map[string]chartValues{chart.Name: chart}}}, g.completeApply(o)}
	case choice < 60 || index == 0:
		return []operation{g.completeApply(o)}
	case choice < 82:
		o.action, o.targetIndex, o.selection = rollbackAction, g.pickOne(0, 1+g.IntN(10)), g.pickSelection()
	case choice < 90:
		o.action = destroyAction
	default:
		o = operation{action: g.pickOne(editAction, deleteAction), targetIndex: 1 + g.IntN(10)}
	}
	return []operation{o}
}

func (g *historyGenerator) completeApply(o operation) operation {
	for range g.IntN(4) {
		g.editManifests()
	}
	o.action, o.manifests = applyAction, g.current.clone()
	if o.selection = g.pickSelection(); o.selection.isPartial() {
		return o
	}
	o.forgets = g.hasChance(70)
	chart, hasChart := o.manifests.charts[g.pickOne(appNames...)]
	if hasChart && g.hasChance(25) {
		o.regenerate = chart.ReleaseName
	}
	if !g.hasChance(25) {
		return o
	}
	o.rollsBackOnFailure = g.hasChance(60)
	if hasChart && g.hasChance(50) {
		chart.Version = crashVersion
		o.manifests.charts[chart.Name] = chart
	} else {
		o.manifests.versions["web"] = crashVersion
	}
	return o
}

func (g *historyGenerator) pickSelection() selection {
	if g.hasChance(85) {
		return selection{}
	}
	return selection{g.pickOne("only", "skip"), g.pickOne(selectionPatterns...)}
}

func (g *historyGenerator) generateChart(name string) chartValues {
	return chartValues{
		Name: name, ReleaseName: name, Version: g.pickVersion(), BackupVersion: "1", KeepsClaim: g.hasChance(25), DeletesHooks: g.hasChance(50),
		HookEvents: []string{g.pickOne("pre-install", "post-install"), g.pickOne("pre-upgrade", "post-upgrade"), "pre-rollback", "pre-delete"},
	}
}

func (g *historyGenerator) editManifests() {
	name := g.pickOne(appNames...)
	chart, hasChart := g.current.charts[name]
	switch choice := g.IntN(100); {
	case choice < 35:
		g.current.versions[g.pickOne("web", "settings", "token", "token", "frozen", "frozen", "frozen", "kept", "uploads")] = g.pickVersion()
		return
	case choice < 48:
		delete(g.current.versions, g.pickOne("token", "token", "frozen", "kept", "uploads"))
		return
	case !hasChart:
		chart = g.generateChart(name)
	case choice < 60:
		delete(g.current.charts, name)
		return
	case choice < 68:
		chart.ReleaseName = g.pickOne(name+"-a", name+"-b")
	case choice < 78:
		chart.BackupVersion = g.pickVersion()
	default:
		chart.Version = g.pickVersion()
	}
	g.current.charts[name] = chart
}

// shrinkHistory removes operations from history for as long as isFailing returns true.
func shrinkHistory(history []operation, isFailing func([]operation) bool) []operation {
	for index := range slices.Backward(history) {
		if candidate := slices.Delete(slices.Clone(history), index, index+1); isFailing(candidate) {
			history = candidate
		}
	}
	return history
}
