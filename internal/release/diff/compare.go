package diff

import (
	"errors"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/sensitive"
	"github.com/gkeup/gkeup/internal/ssa"
)

// comparer plans the write of one object at a time.
type comparer struct {
	Options
	live *snapshot.Snapshot
	// isPending holds the objects whose dry run is missing, so that no request is derived from their plan.
	isPending map[*plan.Object]bool
}

func newComparer(live *snapshot.Snapshot, options Options) comparer {
	return comparer{options, live, map[*plan.Object]bool{}}
}

// Compare sets the Action of each ordinary object and of each hook that exists, and the fields that describe it.
// The readers of ConfigMaps and Secrets come second, because a change of those restarts them.
func Compare(groups []*plan.Group, byID map[kube.ID]*plan.Object, live *snapshot.Snapshot, options Options) {
	c := newComparer(live, options)
	var liveReaders, newReaders []*plan.Object
	for _, group := range groups {
		for _, object := range group.Objects {
			switch {
			case object.IsRejected():
			case object.IsHook():
				c.compareHook(object, group.Operation)
			case !canRestart(object):
				c.assignAction(object)
			case object.Live != nil:
				liveReaders = append(liveReaders, object)
			default:
				newReaders = append(newReaders, object)
			}
		}
	}
	// The live readers come first, because they supply the revision of configuration that is created.
	revisions := newConfigRevisions(byID)
	for _, reader := range slices.Concat(liveReaders, newReaders) {
		ignoredChanges := revisions.updateReader(reader)
		if !slices.ContainsFunc(reader.Configs, func(config *plan.Object) bool { return c.isPending[config] }) {
			c.assignAction(reader)
		}
		if len(ignoredChanges) > 0 && reader.Action != report.Create && reader.Action != report.Replace {
			reader.Warnf("not run again, although it reads the change of %s; to run it, set rerun: Job/%s", report.FormatRefs(ignoredChanges), reader.ID.Name)
		}
	}
}

// isNamedByRerun reports whether the rerun input names the Job or hook object, or its chart.
func (o Options) isNamedByRerun(object *plan.Object) bool {
	return o.Rerun.MatchesRef(object.ID.GetRef()) || object.Chart.Name != "" && o.Rerun.MatchesRef(object.Chart)
}

func (c comparer) assignAction(object *plan.Object) {
	isJob := object.ID.GroupKind == kube.Job
	shouldRerun := isJob && c.isNamedByRerun(object)
	switch {
	case object.IsSkipped:
		return
	case object.Live != nil:
		c.planUpdate(object)
		if reason := getRerunReason(object.Live, shouldRerun); reason != "" && c.canReplace(object) {
			c.planReplacement(object, reason)
		}
	case isJob && object.Recorded.Succeeded == object.Fingerprint && !shouldRerun:
		object.IsSkipped = true // it succeeded, and its TTL deleted it
	default:
		c.planCreate(object)
	}
	if object.ID.GroupKind == kube.StatefulSet && object.Action != "" && !c.isPending[object] && !object.IsNamespaceMissing {
		c.planClaims(object)
	}
	if isJob && object.Action != "" {
		object.DefersTTL = c.shouldDeferTTL(object)
	}
}

// shouldDeferTTL reports whether its TTL could delete job before the record says that it has succeeded.
func (c comparer) shouldDeferTTL(job *plan.Object) bool {
	hasTTL := kube.GetMap(job.Desired.Object, "spec")[kube.JobTTLField] != nil
	isResultRecorded := job.Action == report.Update && job.Recorded.Succeeded == job.Fingerprint
	return hasTTL && !isResultRecorded && c.live.Key.Name != "" && c.Wait && job.GenerateName == ""
}

// getRerunReason returns why an unchanged Job or Pod is replaced, or "". live may be nil.
func getRerunReason(live *kube.Live, shouldRerun bool) string {
	if live == nil || !kube.IsRunToCompletion(kube.GetID(live.Unstructured)) {
		return ""
	}
	switch finished, succeeded := kube.GetCompletion(live.Unstructured); {
	case shouldRerun:
		return "rerun names it"
	case finished && !succeeded:
		return "it failed, and is run again"
	case finished && kube.GetField[string](live.Unstructured.Object, "spec.restartPolicy") == "Always": // a preempted server exits with code 0
		return "it has terminated, and is started again"
	}
	return ""
}

// canReplace reports whether planUpdate has accepted the object without replacing it.
func (c comparer) canReplace(object *plan.Object) bool {
	return object.Live != nil && !c.isPending[object] && object.Rejection == nil && object.Action != report.Replace
}

// CheckRerunPatterns returns an error for each pattern of rerun that matches no Job and no chart of groups.
func CheckRerunPatterns(groups []*plan.Group, rerun policy.Patterns) error {
	var refs []report.Ref
	for _, group := range groups {
		if group.IsChart() {
			refs = append(refs, group.Chart)
		}
		for _, object := range group.Objects {
			if object.ID.GroupKind == kube.Job && !object.Role.IsExcluded() {
				refs = append(refs, object.ID.GetRef())
			}
		}
	}
	var errs []error
	for _, pattern := range rerun.ListUnmatched(refs) {
		errs = append(errs, &report.Failure{Reason: report.Invalid, Message: "rerun: " + pattern.String() + " matches no Job or Chart", Hint: "write Job/NAME or Chart/NAME"})
	}
	return errors.Join(errs...)
}

// NewRequest returns the request that compares object with its live state.
func NewRequest(object *plan.Object) ssa.Request {
	request := ssa.Request{Resource: object.Resource, Live: object.LiveContent(), KeepReplicas: object.KeepReplicas, RevertEdits: object.RevertEdits}
	request.Desired, _ = sensitive.ReconcileMark(object.Desired.Unstructured, request.Live)
	return request
}

func (c comparer) dryRun(object *plan.Object, dryRunType snapshot.DryRunType) (prediction ssa.Prediction, found bool) {
	return c.live.DryRun(snapshot.DryRunKey{ID: object.ID, Type: dryRunType}, func() ssa.Request {
		request := NewRequest(object)
		if dryRunType == snapshot.DryRunUpdateWithLiveSizes {
			request.Desired = withLiveClaimSizes(request.Desired, request.Live)
		}
		return request
	})
}

func (c comparer) planCreate(object *plan.Object) {
	object.Action = report.Create
	if object.ID.GroupKind == kube.StatefulSet {
		c.keepRunningPods(object)
	}
	object.KeepReplicas = object.KeepReplicas && object.InitialReplicas > 0
	switch {
	case c.live.IsOffline:
	case object.DiscoveryErr != nil:
		object.Rejection = object.DiscoveryErr
	case object.IsNamespaceMissing:
		object.MarkUnchecked("its namespace does not exist yet")
		prediction, _ := c.dryRun(object, snapshot.DryRunCreateInDefaultNamespace)
		object.Rejection = prediction.Rejection
	case object.Terminating != nil:
		object.MarkUnchecked("the old one is still being deleted")
	default:
		prediction, _ := c.dryRun(object, snapshot.DryRunCreate)
		object.Rejection = prediction.Rejection
	}
}

func (c comparer) planUpdate(object *plan.Object) {
	object.RevertEdits = c.RevertEdits
	if object.DiscoveryErr != nil {
		object.Action, object.Rejection = report.Update, object.DiscoveryErr
		object.Fields = ssa.DiffApplied(object.LiveContent(), object.Desired.Unstructured)
		return
	}
	prediction, found := c.dryRun(object, snapshot.DryRunUpdate)
	switch {
	case !found:
		c.isPending[object] = true
		return
	case prediction.Live == nil:
		object.Live = nil
		c.planCreate(object)
		return
	case prediction.Live != object.LiveContent():
		object.Live = object.NewLive(prediction.Live)
	}
	object.Fields, object.Result = prediction.Fields, prediction.Result
	object.Rejection, object.IsApplySufficient = prediction.Rejection, prediction.IsApplySufficient
	object.ManualEdits = prediction.ManualEdits
	if len(object.Fields) > 0 || object.Rejection != nil {
		object.Action = report.Update
	}
	if len(prediction.ImmutableFields) > 0 && !c.planClaimGrowth(object) {
		c.planReplacement(object, strings.Join(prediction.ImmutableFields, ", ")+" cannot change in place")
	}
}

// planReplacement plans to delete and create the object. deletion.CheckWrites decides whether it may.
func (c comparer) planReplacement(object *plan.Object, reason string) {
	object.Action, object.KeepReplicas = report.Replace, false
	object.ReplacementReason = reason
	if reason != "" {
		object.Notes = append(object.Notes, reason)
	}
	prediction, _ := c.dryRun(object, snapshot.DryRunReplace)
	object.Rejection = prediction.Rejection
}

// RejectBlockedRollouts rejects each workload that a manual edit has stopped, which a wait could only report as ready.
func RejectBlockedRollouts(objects []*plan.Object) {
	const hint = "set revert_edits to restore it, or make that change in the manifests"
	const format = "was %s outside the manifests, so the declared revision would not run"
	for _, object := range objects {
		switch {
		case slices.Contains(object.ManualEdits, ssa.PausedPath) && kube.GetField[bool](object.Result.Object, "spec.paused"):
			object.Rejectf(hint, format, "paused")
		case slices.Contains(object.ManualEdits, ssa.ReplicasPath) && hasZeroReplicas(object.Result):
			object.Rejectf(hint, format, "scaled to 0")
		}
	}
}
