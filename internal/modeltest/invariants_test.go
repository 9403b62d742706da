package modeltest

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

var (
	// consentPattern matches the rejections that allowObjects resolves, and selectionPattern those of only and skip.
	consentPattern   = regexp.MustCompile(`would prune|in place|immutable`)
	selectionPattern = regexp.MustCompile(`matches no object|which this run leaves out`)
)

// checkOutcome checks that a run is rejected exactly if its plan is, and otherwise fails exactly if a container crashes.
func (m *model) checkOutcome(run *transition) {
	allowsObjects, hasCrash := slices.Contains(run.allowDelete, allowObjects), run.manifests.hasCrash()
	if len(run.plan.writes) > 0 {
		m.addViolationf("the plan wrote %v", run.plan.writes)
	}
	switch {
	case !run.plan.OK:
		m.coverage["rejection"]++
		message := run.plan.Failures[0].Message
		isJustified := !allowsObjects && consentPattern.MatchString(message) || run.selection.isPartial() && selectionPattern.MatchString(message)
		if !isJustified {
			m.addViolationf("the plan of a valid run was rejected: %v", run.plan.Failures)
		}
		if run.result.OK || slices.ContainsFunc(run.result.writes, func(w write) bool { return w.Kind != "Lease" }) {
			m.addViolationf("the plan was rejected, but the run has ok=%t and wrote %v", run.result.OK, run.result.writes)
		}
	case run.result.isKilled:
		m.coverage["killed "+string(run.action)]++
	case run.result.OK == hasCrash:
		m.addViolationf("ok=%t, expected %t; failures: %v", run.result.OK, !hasCrash, run.result.Failures)
	case hasCrash && run.target != nil && run.deployed == nil && allowsObjects:
		m.addViolationf("the failed run did not roll back: %v", run.result.Failures)
	case hasCrash && run.deployed != nil:
		m.coverage["rollback on failure"]++
	case hasCrash:
		m.coverage["failure"]++
	default:
		m.coverage[string(run.action)]++
	}
}

// checkWritesWerePlanned compares the writes of a run with the changes of its plan, and of the plan of its rollback. gkeup's own state is exempt.
func (m *model) checkWritesWerePlanned(run *transition) {
	unusedChanges := slices.Concat(run.plan.Changes, run.result.listRollbackChanges())
	for _, w := range run.result.writes {
		index := slices.IndexFunc(unusedChanges, func(c change) bool { return c.objectRef == w.objectRef && isWriteOf(c, w) })
		switch {
		case isStateName(w.Name):
		case index < 0:
			m.addViolationf("the write %s is not in the plan", w)
		case unusedChanges[index].Action == "update" && !strings.Contains(w.body, `"managedFields"`) && len(m.helmCharts) == 0: // an adoption takes several writes
			unusedChanges = slices.Delete(unusedChanges, index, index+1)
		}
	}
	for _, c := range run.plan.Changes {
		if run.result.OK && run.countWrites(c.getKey()) == 0 && !isStateName(c.Name) && c.Kind != "Release" && c.Kind != "Chart" {
			m.addViolationf("the plan has %s %s, but the run did not write it", c.Action, c.getKey())
		}
	}
}

// isWriteOf reports whether a change of the object of w explains it. Every Job is a hook, whose change includes its cleanup.
func isWriteOf(c change, w write) bool {
	switch c.Action {
	case "create":
		return w.isCreate || w.Kind == "Job"
	case "update":
		return !w.isCreate && !w.isDelete
	case "delete":
		return w.isDelete
	}
	return w.isCreate || w.isDelete
}

func isKept(object *unstructured.Unstructured) bool {
	return object.GetAnnotations()["helm.sh/resource-policy"] == "keep"
}

// checkDeletions checks each object whose UID has disappeared against the deletion policy.
func (m *model) checkDeletions(run *transition) {
	deletedCount := 0
	for ref, object := range run.before {
		if remaining := run.after[ref]; remaining != nil && remaining.GetUID() == object.GetUID() {
			continue
		}
		isClaim, declared := object.GetKind() == claimKind, run.manifests.renderObjects(m.t)[ref]
		switch {
		case isKept(object) && (declared == nil || isKept(declared)): // a failed apply can remove the annotation before its rollback
			m.addViolationf("%s was deleted, although it has the keep annotation", ref)
		case isClaim && (!slices.Contains(run.allowDelete, allowClaims) || run.after[ref] != nil):
			m.addViolationf("%s was replaced, or deleted without allow_delete", ref)
		case isClaim:
			m.coverage["deleted claim"]++
		case object.GetKind() != "Job" && m.isSettled && m.deployed.declared[ref] != nil && run.after[ref] == nil:
			deletedCount++
		}
	}
	if deletedCount > max(5, len(run.before)/2) && run.action != destroyAction && !slices.Contains(run.allowDelete, allowObjects) {
		m.addViolationf("%d of %d objects were pruned without allow_delete", deletedCount, len(run.before))
	}
}

// checkDeployedState compares the objects with the manifests and, after a rollback, with the objects after the run of its target.
func (m *model) checkDeployedState(run *transition) {
	for ref, declared := range run.deployed.declared {
		live := run.after[ref]
		switch {
		case live == nil:
			m.addViolationf("%s is declared, but absent", ref)
		case !hasDeclaredFields(declared, live):
			m.addViolationf("%s is %v, expected %v", ref, getComparableContent(live), getComparableContent(declared))
		case run.deployed == run.target:
			if diff := cmp.Diff(getComparableContent(run.target.live[ref]), getComparableContent(live)); diff != "" {
				m.addViolationf("%s after the rollback (-expected +actual):\n%s", ref, diff)
			}
		}
	}
	m.checkUndeclaredObjects(run, run.deployed.declared)
}

// checkUndeclaredObjects checks that only those objects outlive their declaration that the deletion policy retains.
func (m *model) checkUndeclaredObjects(run *transition, declared objectSet) {
	for ref, object := range run.after {
		_, belongsToHelm := m.helmCharts[getAppName(ref)]
		mustDeleteClaims := run.action == destroyAction && slices.Contains(run.allowDelete, allowClaims)
		switch {
		case declared[ref] != nil || belongsToHelm || object.GetKind() == "Job" || ref == forgettableRef && m.hasUnmanagedToken:
		case isKept(object):
			m.coverage["kept object"]++
		case object.GetKind() == claimKind && !mustDeleteClaims:
			m.coverage["retained claim"]++
		default:
			m.addViolationf("%s is not declared, but exists", ref)
		}
	}
}

// checkDestroyedState checks that the objects are deleted, and that only a retained claim keeps revisions or generated values.
func (m *model) checkDestroyedState(run *transition) {
	if !run.result.OK {
		return
	}
	m.checkUndeclaredObjects(run, nil)
	hasChartClaim := slices.ContainsFunc(appNames, run.after.hasClaim)
	for ref, secret := range m.state {
		isRevision := secret.GetLabels()["gkeup/history"] != ""
		isNeeded := hasChartClaim || len(m.helmCharts) > 0 || isRevision && run.after[claimKind+"/uploads"] != nil
		// Once a chart of another name has taken over the retained claim, nothing relates the old values to it.
		earlier := m.stateAfterDestroy[ref]
		isUnrelated := earlier != nil && earlier.GetResourceVersion() == secret.GetResourceVersion() && run.before["Deployment/web"] != nil
		if strings.HasPrefix(ref, "Secret/gkeup.") && !isNeeded && !isUnrelated {
			m.addViolationf("%s exists, although no claim needs it", ref)
		}
	}
	m.stateAfterDestroy = m.state
}

// checkStatusAgreesWithPlan checks that both commands name the same objects. They include changedRef, and there are none if it is "".
func (m *model) checkStatusAgreesWithPlan(changedRef string) {
	status := m.runGkeup(0, "status")
	var drifted, planned []string
	for _, object := range status.Objects {
		if len(object.Drift) > 0 || object.Status == "missing" {
			drifted = append(drifted, object.getKey())
		}
	}
	isRestarted := func(ref string) bool { return changedRef == "ConfigMap/settings" && ref == "Deployment/web" }
	drifted = slices.DeleteFunc(drifted, isRestarted)
	isExpected := changedRef == "" && status.OK && drifted == nil || slices.Contains(drifted, changedRef)
	if !isExpected || len(status.Objects) < len(m.deployed.declared) || len(status.writes) > 0 {
		m.addViolationf("status has ok=%t and drift in %q, expected %q; objects: %v; failures: %v", status.OK, drifted, changedRef, status.Objects, status.Failures)
	}
	if m.deployed.isFromHelm {
		return
	}
	plan := m.runWithManifests(0, m.deployed.manifests, "plan")
	for _, change := range plan.Changes {
		if changedRef == "" || change.Kind != "Job" && !isRestarted(change.getKey()) { // a repair also runs hooks and restarts pods
			planned = append(planned, change.getKey())
		}
	}
	slices.Sort(planned)
	if !plan.OK || !slices.Equal(planned, drifted) || plan.Changed != (changedRef != "") {
		m.addViolationf("the plan of the deployed manifests has %v, but status has drift in %q; failures: %v", plan.Changes, drifted, plan.Failures)
	}
	if changedRef != "" {
		m.coverage["drift"]++
	}
}

// toolKeyPattern matches the labels and annotations that gkeup, Helm and controllers set.
var toolKeyPattern = regexp.MustCompile(`^gkeup/|^meta\.helm\.sh/|kubernetes\.io/`)

// getComparableContent returns the fields of object that a revision determines.
func getComparableContent(object *unstructured.Unstructured) map[string]any {
	content := object.DeepCopy().Object
	for _, path := range []string{"status", "metadata", "spec.volumeName", "spec.template.metadata.annotations"} {
		unstructured.RemoveNestedField(content, strings.Split(path, ".")...)
	}
	for prefix, entries := range map[string]map[string]string{"label ": object.GetLabels(), "annotation ": object.GetAnnotations()} {
		for key, value := range entries {
			if !toolKeyPattern.MatchString(key) {
				content[prefix+key] = value
			}
		}
	}
	return content
}

// hasDeclaredFields reports whether live has the spec of declared, and exactly its other fields. checkPassword checks generated values.
func hasDeclaredFields(declared, live *unstructured.Unstructured) bool {
	expected, actual := getComparableContent(declared), getComparableContent(live)
	if live.GetKind() == "Secret" && slices.Contains(appNames, live.GetName()) {
		return true
	}
	delete(actual, "type") // a default of Secrets
	hasSameKeys := slices.Equal(slices.Sorted(maps.Keys(expected)), slices.Sorted(maps.Keys(actual)))
	return hasSameKeys && isSubset(expected, actual) && isSubset(actual["data"], expected["data"])
}

// isSubset reports whether the decoded JSON actual has every value of expected. The server omits zero values.
func isSubset(expected, actual any) bool {
	switch expected := expected.(type) {
	case map[string]any:
		fields, _ := actual.(map[string]any)
		return !slices.ContainsFunc(slices.Collect(maps.Keys(expected)), func(name string) bool { return !isSubset(expected[name], fields[name]) })
	case []any:
		items, _ := actual.([]any)
		return slices.EqualFunc(expected, items, isSubset)
	}
	return expected == actual || actual == nil && (expected == false || expected == int64(0))
}
