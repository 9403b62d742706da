package modeltest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// revision is what the model knows of a successful revision.
type revision struct {
	manifests manifests
	// declared are the objects of the manifests, and live all objects just after the run.
	declared, live objectSet
	// isFromHelm is true if Helm rendered one of the charts.
	isFromHelm bool
}

func newRevision(t *testing.T, input manifests, live objectSet) *revision {
	return &revision{manifests: input, declared: input.renderObjects(t), live: live}
}

// getChart returns the values of an app. r may be nil.
func (r *revision) getChart(app string) (chart chartValues, found bool) {
	if r != nil {
		chart, found = r.manifests.charts[app]
	}
	return chart, found
}

// model executes a history on a cluster, and predicts from the documentation what each run may do.
type model struct {
	*cluster
	// live and state are the results of readObjects after the last operation.
	live, state objectSet
	// revisions are the successful revisions in the release's history. A value is nil if the model cannot predict it.
	revisions map[int]*revision
	// defaultTarget is the revision that a rollback restores by default, or 0 if the model cannot predict it.
	defaultTarget int
	// deployed is the last successful revision, or nil. isSettled is false if a later operation has changed an object.
	deployed  *revision
	isSettled bool
	apps      map[string]*appState
	// helmCharts are the charts that Helm has installed and that no successful run has adopted.
	helmCharts map[string]chartValues

	// stateAfterDestroy is the state after the last successful destroy.
	stateAfterDestroy objectSet

	// hasUnmanagedToken is true once a run has tried to forget forgettableRef, and hasForgotten while it is certain to be forgotten.
	hasUnmanagedToken, hasForgotten bool

	violations []string
	// coverage counts the situations that the history has reached.
	coverage map[string]int
}

// transition is one run of gkeup.
type transition struct {
	operation
	plan, result  runResult
	before, after objectSet
	// target is what a rollback of either kind restores, and nil if it has no known target.
	target           *revision
	hasUnknownTarget bool
	// deployed is the revision that the run has completed, or nil.
	deployed *revision
}

func newModel(c *cluster) *model {
	m := &model{cluster: c, revisions: map[int]*revision{}, apps: map[string]*appState{}, helmCharts: map[string]chartValues{}, coverage: map[string]int{}}
	for _, name := range appNames {
		m.apps[name] = &appState{}
	}
	return m
}

func (m *model) addViolationf(format string, args ...any) {
	m.violations = append(m.violations, fmt.Sprintf(format, args...))
}

// executeHistory stops after the first operation that violates an invariant, and returns the operations up to it.
func (m *model) executeHistory(history []operation) []operation {
	for index, o := range history {
		m.log = nil
		switch o.action {
		case applyAction:
			m.executeApply(o)
		case rollbackAction:
			m.executeRollback(o)
		case destroyAction:
			plan := m.runGkeup(0, o.getArgs("--dry-run")...)
			m.completeTransition(&transition{operation: o, plan: plan, result: m.runGkeup(o.killIndex, o.getArgs()...)})
		case helmAction:
			m.executeHelmInstall(o)
		case editAction, deleteAction:
			m.executeManualChange(o)
		}
		if len(m.violations) > 0 {
			return history[:index+1]
		}
	}
	return history
}

func (o operation) getArgs(extraFlags ...string) []string {
	return slices.Concat([]string{string(o.action)}, o.listFlags(), extraFlags)
}

func (m *model) executeApply(o operation) {
	o.manifests = o.manifests.clone()
	o.forgets = o.forgets && m.isSettled && m.deployed.declared[forgettableRef] != nil && o.manifests.versions["token"] == ""
	for name, installed := range m.helmCharts {
		if chart, isDeclared := o.manifests.charts[name]; isDeclared {
			chart.ReleaseName = installed.ReleaseName // only a Chart of that name adopts the release
			o.manifests.charts[name], o.regenerate = chart, ""
		}
	}
	run := &transition{operation: o, plan: m.runWithManifests(0, o.manifests, append([]string{"plan"}, o.listFlags()...)...)}
	if o.rollsBackOnFailure {
		run.target, run.hasUnknownTarget = m.deployed, m.deployed == nil && len(m.revisions) > 0
	}
	run.result = m.runWithManifests(o.killIndex, o.manifests, o.getArgs()...)
	m.completeTransition(run)
}

// executeRollback does nothing if the model knows no target, or if the target has objects that now belong to Helm.
func (m *model) executeRollback(o operation) {
	numbers := slices.DeleteFunc(slices.Sorted(maps.Keys(m.revisions)), func(number int) bool { return m.revisions[number] == nil })
	if len(numbers) == 0 {
		return
	}
	number := numbers[o.targetIndex%len(numbers)]
	flags := []string{"--revision", strconv.Itoa(number)}
	if o.targetIndex == 0 && m.revisions[m.defaultTarget] != nil {
		number, flags = m.defaultTarget, nil
	}
	for name := range m.helmCharts {
		if _, isDeclared := m.revisions[number].getChart(name); isDeclared {
			return
		}
	}
	run := &transition{operation: o, target: m.revisions[number], plan: m.runGkeup(0, o.getArgs(append(flags, "--dry-run")...)...)}
	run.result = m.runGkeup(o.killIndex, o.getArgs(flags...)...)
	m.completeTransition(run)
}

// executeHelmInstall does nothing if gkeup may still have an object or the generated values of the app.
func (m *model) executeHelmInstall(o operation) {
	for name, chart := range o.manifests.charts {
		if m.live.hasObjectOf(name) || m.apps[name].installState != notInstalled {
			continue
		}
		m.installWithHelm(chart)
		m.live, m.state = m.readObjects()
		m.helmCharts[name] = chart
		m.apps[name] = &appState{installState: installed, releaseName: chart.ReleaseName, passwords: []string{m.live.getPassword(name)}}
	}
}

// executeManualChange edits or deletes a ConfigMap of a settled release.
func (m *model) executeManualChange(o operation) {
	if !m.isSettled {
		return
	}
	refs := slices.DeleteFunc(slices.Sorted(maps.Keys(m.deployed.declared)), func(ref string) bool {
		return !strings.HasPrefix(ref, "ConfigMap/") || ref == "ConfigMap/frozen"
	})
	ref := refs[o.targetIndex%len(refs)]
	if name := m.live[ref].GetName(); o.action == editAction {
		m.patchObject("configmaps", name, `{"data": {"version": "edited"}}`)
	} else {
		requireNoError(m.t, m.getResource("configmaps").Delete(m.t.Context(), name, metav1.DeleteOptions{}))
	}
	m.live, m.state = m.readObjects()
	m.isSettled = false
	m.checkStatusAgreesWithPlan(ref)
}

// completeTransition reads the state after a run, checks the invariants and updates the model.
func (m *model) completeTransition(run *transition) {
	if !run.result.OK {
		m.waitForJobs()
	}
	run.before = m.live
	m.live, m.state = m.readObjects()
	run.after = m.live
	m.readNewRevisions(run)
	m.checkOutcome(run)
	m.checkWritesWerePlanned(run)
	m.checkDeletions(run)
	m.checkSelection(run)
	m.checkForgotten(run)
	if !run.plan.OK || len(m.violations) > 0 {
		return
	}
	for _, name := range appNames {
		m.checkPassword(run, name)
		m.checkHooks(run, name)
		m.updateAppState(run, name)
	}
	m.isSettled = run.deployed != nil
	switch {
	case run.deployed != nil:
		m.deployed = run.deployed
		m.checkDeployedState(run)
		m.checkStatusAgreesWithPlan("")
	case run.action == destroyAction:
		m.deployed = nil
		m.checkDestroyedState(run)
	case run.selection.isPartial(), run.hasUnknownTarget:
		m.deployed = nil
	}
	maps.DeleteFunc(m.helmCharts, func(_ string, chart chartValues) bool {
		return m.state["Secret/"+getHelmSecretName(chart.ReleaseName)] == nil
	})
}

// readNewRevisions updates m.revisions from gkeup history, and sets run.deployed. It also finds the commit of a killed run.
func (m *model) readNewRevisions(run *transition) {
	listed, known := m.runGkeup(0, "history").Revisions, m.revisions
	m.revisions, m.defaultTarget = map[int]*revision{}, 0
	isCommitted := run.result.OK
	for index, entry := range slices.Backward(listed) {
		if entry.Status != "deployed" && entry.Status != "superseded" {
			continue
		}
		if index > 0 && (listed[0].RollbackOf == 0 || listed[0].Status == "deployed") {
			m.defaultTarget = entry.Revision
		}
		_, isKnown := known[entry.Revision]
		switch {
		case run.action == destroyAction: // a killed destroy may have deleted the content
			m.revisions[entry.Revision] = nil
		case isKnown:
			m.revisions[entry.Revision] = known[entry.Revision]
		case run.selection.isPartial():
			m.revisions[entry.Revision] = nil
		case entry.RollbackOf != 0:
			isCommitted = true
			run.target = cmp.Or(known[entry.RollbackOf], m.revisions[entry.RollbackOf])
			run.hasUnknownTarget = run.target == nil
			m.revisions[entry.Revision] = run.target
		case index > 0 || m.isKilledBeforeAdoption(run):
			m.revisions[entry.Revision] = m.newAdoptionRevision(run)
		default:
			isCommitted = true
			m.revisions[entry.Revision] = newRevision(m.t, run.manifests, run.after)
			run.target = nil
		}
	}
	switch {
	case !isCommitted || run.action == destroyAction || run.selection.isPartial():
	case run.action == rollbackAction || run.manifests.hasCrash():
		run.deployed = run.target
	default:
		run.deployed = newRevision(m.t, run.manifests, run.after)
	}
}

// isKilledBeforeAdoption reports whether the newest revision can be Helm's state, which a run stores before it writes an object.
func (m *model) isKilledBeforeAdoption(run *transition) bool {
	hasWrittenObject := slices.ContainsFunc(run.result.writes, func(w write) bool { return !isStateName(w.Name) })
	return run.result.isKilled && !hasWrittenObject && len(m.helmCharts) > 0
}

// newAdoptionRevision returns the revision that holds Helm's state before an adoption, or nil if the model cannot predict it.
func (m *model) newAdoptionRevision(run *transition) *revision {
	if !m.isSettled {
		return nil
	}
	input := m.deployed.manifests.clone()
	for name, chart := range m.helmCharts {
		if _, isDeclared := run.manifests.charts[name]; isDeclared {
			input.charts[name] = chart
		}
	}
	adopted := newRevision(m.t, input, run.before)
	adopted.isFromHelm = true
	return adopted
}
