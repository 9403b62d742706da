package modeltest

import (
	"path"
	"strings"
)

// selection is the input only or skip. Its zero value selects every object.
type selection struct{ input, pattern string }

// selectionPatterns name a chart with a wildcard, so that they also match it after a rename.
var selectionPatterns = []string{"Chart/db*", "Chart/files*", "Secret/*", "ConfigMap/*", "Deployment/web"}

func (s selection) isPartial() bool { return s.input != "" }

// includesRef reports whether a run may write the object KIND/NAME.
func (s selection) includesRef(ref string) bool {
	isMatch, _ := path.Match(s.pattern, ref) // the patterns are valid
	if app := getAppName(ref); app != "" && strings.HasPrefix(s.pattern, "Chart/"+app) {
		isMatch = true
	}
	return !s.isPartial() || isMatch == (s.input == "only")
}

// checkSelection checks that a partial run writes no other object, and that it deploys the selected ones if it succeeds.
func (m *model) checkSelection(run *transition) {
	if !run.selection.isPartial() {
		return
	}
	for _, w := range run.result.writes {
		if !isStateName(w.Name) && !run.selection.includesRef(w.getKey()) {
			m.addViolationf("the write %s is not selected", w)
		}
	}
	if !run.result.OK {
		return
	}
	m.coverage[run.selection.input]++
	declared := run.manifests.renderObjects(m.t)
	if run.action == rollbackAction {
		declared = run.target.declared
	}
	for ref, object := range declared {
		if live := run.after[ref]; run.selection.includesRef(ref) && (live == nil || !hasDeclaredFields(object, live)) {
			m.addViolationf("%s is selected, but differs from its declaration", ref)
		}
	}
}

// forgettableRef is the object that the input forget names.
const forgettableRef = "Secret/token"

// checkForgotten checks that no run writes a forgotten object, until one declares it again.
func (m *model) checkForgotten(run *transition) {
	m.hasUnmanagedToken = m.hasUnmanagedToken || run.forgets
	mayDeclare := run.action == rollbackAction || run.rollsBackOnFailure || run.manifests.versions["token"] != ""
	switch {
	case mayDeclare && run.plan.OK:
		m.hasForgotten = false
	case m.hasForgotten && run.countWrites(forgettableRef) > 0, run.forgets && run.after[forgettableRef] == nil:
		m.addViolationf("%s is forgotten, but was written or deleted", forgettableRef)
	case run.forgets && run.result.OK:
		m.hasForgotten = true
		m.coverage["forget"]++
	}
}
