package modeltest

import (
	"slices"
	"strings"
)

type installState int

const (
	notInstalled installState = iota
	installed
	// partlyInstalled follows a run that began to install or to remove a chart, and did not complete.
	partlyInstalled
)

// appState is what the model knows of the chart that has one of appNames.
type appState struct {
	installState installState
	// releaseName is the name of the Chart document, or "" if a rename did not complete.
	releaseName string
	// passwords are the values that the Secret may get without regenerate. If it is empty, any value is valid.
	passwords []string
	// isRegenerating is true from a regenerate that did not complete until the password changes or a run succeeds.
	isRegenerating bool
}

// getDesiredChart returns the values of an app that the run has deployed, or else has tried to.
func (run *transition) getDesiredChart(app string) (chartValues, bool) {
	if run.deployed != nil {
		return run.deployed.getChart(app)
	}
	if run.action == rollbackAction {
		return run.target.getChart(app)
	}
	chart, found := run.manifests.charts[app]
	return chart, found
}

func (run *transition) isRegenerating(app string) bool {
	return run.regenerate != "" && run.regenerate == run.manifests.charts[app].ReleaseName
}

// listTargetPasswords returns the password of an app in the target of a rollback, if it has one.
func (run *transition) listTargetPasswords(app string) []string {
	if _, found := run.target.getChart(app); found && run.selection.includesRef("Secret/"+app) {
		return []string{run.target.live.getPassword(app)}
	}
	return nil
}

// checkPassword checks that a password changes only by regenerate or a rollback, for as long as its Secret or its claim exists.
func (m *model) checkPassword(run *transition, name string) {
	app, previous, actual := m.apps[name], run.before.getPassword(name), run.after.getPassword(name)
	chart, _ := run.getDesiredChart(name)
	isRenamed := chart.ReleaseName != app.releaseName
	switch {
	case run.isRegenerating(name) && run.result.OK && previous == actual:
		m.addViolationf("regenerate did not change the password of %s", name)
	case run.isRegenerating(name):
		m.coverage["regenerate"]++
	case actual == "" || len(app.passwords) == 0 || app.isRegenerating || run.hasUnknownTarget || isRenamed && previous == "":
	case !slices.Contains(slices.Concat(app.passwords, run.listTargetPasswords(name)), actual):
		m.addViolationf("the password of %s is %s, expected one of %q", name, actual, app.passwords)
	case previous == "":
		m.coverage["password of a retained claim"]++
	case isRenamed:
		m.coverage["renamed chart"]++
	}
}

// findHookRun returns the body of the request that created the Job of an app for an event, such as "install", or "".
func (run *transition) findHookRun(app, event string) string {
	for _, w := range run.result.writes {
		if w.isCreate && (w.Name == app+"-pre-"+event || w.Name == app+"-post-"+event) {
			return w.body
		}
	}
	return ""
}

// checkHooks checks which hooks of an app have run. It makes no prediction for a chart that is renamed or partly installed.
func (m *model) checkHooks(run *transition, name string) {
	expected := m.predictHooks(run, name)
	for event, mustRun := range expected {
		if hasRun := run.findHookRun(name, event) != ""; hasRun != mustRun {
			m.addViolationf("the %s hook of %s has run: %t, expected %t", event, name, hasRun, mustRun)
		} else if hasRun {
			m.coverage[event+" hook"]++
		}
	}
	deployed, _ := m.deployed.getChart(name)
	if image := `"job:` + deployed.BackupVersion + `"`; expected["delete"] && !strings.Contains(run.findHookRun(name, "delete"), image) {
		m.addViolationf("the delete hook of %s did not run with the image %s", name, image)
	}
}

// predictHooks returns for some events whether their hook must run or must not.
func (m *model) predictHooks(run *transition, name string) map[string]bool {
	app, expected := m.apps[name], map[string]bool{}
	previous, wasDeployed := m.deployed.getChart(name)
	chart, isDeclared := run.getDesiredChart(name)
	isSameChart := isDeclared && chart.ReleaseName == app.releaseName && app.installState == installed
	if run.action != applyAction {
		expected["install"], expected["upgrade"] = false, false
	} else if isSameChart && !run.rollsBackOnFailure {
		expected["install"], expected["delete"] = false, false
	}
	isChanged := isSameChart && wasDeployed && m.isSettled && chart.Version != previous.Version
	isRolledBack := run.deployed != nil && run.deployed == run.target && !run.target.isFromHelm
	switch {
	case isRolledBack && isSameChart && (isChanged || run.countWrites("ConfigMap/"+name) > 1):
		expected["rollback"] = true
	case !run.result.OK || run.action == rollbackAction || run.selection.isPartial():
	case run.action == destroyAction && wasDeployed && m.isSettled && !m.deployed.isFromHelm:
		expected["delete"] = true
	case isDeclared && app.installState == notInstalled && (chart.ReleaseName == app.releaseName || !run.before.hasClaim(name)):
		expected["install"], expected["upgrade"] = true, false
	case isChanged:
		expected["upgrade"], expected["rollback"] = true, false
	}
	return expected
}

func (run *transition) countWrites(ref string) int {
	return len(slices.DeleteFunc(slices.Clone(run.result.writes), func(w write) bool { return w.getKey() != ref }))
}

func (m *model) updateAppState(run *transition, name string) {
	app, password := m.apps[name], run.after.getPassword(name)
	chart, isDeclared := run.getDesiredChart(name)
	isComplete := run.deployed != nil || run.result.OK && !run.selection.isPartial()
	if hasChanged := password != run.before.getPassword(name); password != "" && (isComplete || hasChanged) {
		app.passwords, app.isRegenerating = []string{password}, false
	} else {
		app.isRegenerating = app.isRegenerating || run.isRegenerating(name) || run.hasUnknownTarget
	}
	// A partial revision has the generated values of its run beside the older Secret that it has omitted.
	if previous := run.before.getPassword(name); run.hasUnknownTarget && previous != "" {
		app.passwords = append(app.passwords, previous)
	}
	if !isComplete && len(app.passwords) > 0 {
		app.passwords = append(app.passwords, run.listTargetPasswords(name)...)
	}
	if password == "" && !run.after.hasClaim(name) {
		app.passwords = nil
	}

	_, belongsToHelm := m.helmCharts[name]
	switch {
	case belongsToHelm && isDeclared && isComplete && run.result.OK:
		m.coverage["adoption"]++
	case belongsToHelm:
	case run.hasUnknownTarget:
		app.installState, app.releaseName = partlyInstalled, ""
	case isComplete && isDeclared:
		app.installState, app.releaseName = installed, chart.ReleaseName
	case isComplete:
		app.installState = notInstalled
	case isDeclared && chart.ReleaseName != app.releaseName:
		app.installState, app.releaseName = partlyInstalled, ""
	case isDeclared != (app.installState == installed):
		app.installState = partlyInstalled
	}
}
