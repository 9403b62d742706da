package release

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/images"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/report"
)

// resolveExpiry returns the release's expiry after the run. Only an apply changes it.
func resolveExpiry(desired plan.Desired, objects []*plan.Object, live *snapshot.Snapshot, now time.Time) (time.Time, []report.LogEntry, error) {
	key, current := live.Key, live.Record.Expiry
	if key.Name == "" || desired.Operation != plan.Apply {
		return current, nil, nil
	}
	var warnings []report.LogEntry
	expiry, isIgnored := desired.TTL.ComputeExpiry(current, live.HasRecord || live.IsRecordRebuilt, now)
	if isIgnored {
		warnings = []report.LogEntry{{Text: "the release " + key.Name + " existed without an expiry, so ttl does not give it one", Warning: true}}
	}
	namespaced := plan.Filter(objects, func(object *plan.Object) bool { return object.ID.Namespace != "" })
	isInOwnNamespace := slices.ContainsFunc(namespaced, func(object *plan.Object) bool { return object.ID.Namespace == key.Namespace })
	if !expiry.IsZero() && len(namespaced) > 0 && !isInOwnNamespace {
		namespaced[0].Rejectf("remove the namespace from the manifests, or set the input namespace to it",
			"is in the namespace %s, and no object of this release with a ttl is in its namespace %s", namespaced[0].ID.Namespace, key.Namespace)
	}
	return expiry, warnings, desired.TTL.CheckGiven(key.GetRef(), current)
}

// assignEntries completes the Entry of each desired object, which has only its Order, or clears it if the object is not recorded.
func assignEntries(objects []*plan.Object, live *snapshot.Snapshot) {
	for _, object := range objects {
		// The release namespace needs no entry: its annotation identifies it.
		isOwnNamespace := object.ID.GroupKind == kube.Namespace && (object.IsRecorded() || object.ID.Name != live.Key.Namespace && !object.IsSkipped)
		switch {
		case object.Role.IsExcluded(), object.Role == plan.Returned:
			object.Entry = object.Recorded
		case object.Role == plan.CreateOnly && !isOwnNamespace, object.IsSkipped && object.GenerateName != "":
			object.Entry = plan.Entry{}
		default:
			object.Entry = newEntry(object, live)
		}
	}
}

func newEntry(object *plan.Object, live *snapshot.Snapshot) plan.Entry {
	entry := plan.NewEntry(object.ID)
	entry.SetChartRef(object.Chart)
	entry.Order, entry.Generated, entry.IsHook = object.Entry.Order, object.GenerateName != "", object.IsHook()
	entry.Succeeded, entry.Uncommitted = object.Recorded.Succeeded, object.Recorded.Uncommitted
	if object.IsHook() {
		entry.Succeeded = object.Fingerprint
	}
	switch {
	case object.IsRecorded(), object.IsSkipped:
	case object.Live == nil:
		entry.Uncommitted = plan.UncommittedCreation
	case !live.HasOwnLabel(object.LiveContent()) && object.Action != "":
		entry.Uncommitted = plan.UncommittedAdoption
	}
	return entry
}

// newPlan returns a Plan that has the desired objects and the records, and no steps.
// The images of a run are stored only by its commit, so that a later run without them never deploys a failed build.
func newPlan(desired plan.Desired, objects []*plan.Object, live *snapshot.Snapshot, expiry time.Time, retainedCharts []report.Ref) *plan.Plan {
	p := &plan.Plan{Desired: omitUndeployed(desired, objects), Objects: slices.Clone(objects)}
	p.Record = plan.Record{Expiry: expiry, Images: live.Record.Images, Charts: live.Record.ListCharts(), TracksHooks: true}
	p.CommittedRecord = plan.Record{Expiry: expiry, Images: map[string]string{}, Charts: retainedCharts, TracksHooks: true}
	for _, chart := range p.Desired.Charts {
		p.CommittedRecord.Charts = append(p.CommittedRecord.Charts, chart.Ref)
		if !slices.Contains(p.Record.Charts, chart.Ref) {
			p.Record.Charts = append(p.Record.Charts, chart.Ref)
		}
	}
	if desired.Operation == plan.Delete || len(desired.ListObjects(plan.Excluded, plan.Unknown)) > 0 {
		maps.Copy(p.CommittedRecord.Images, live.Record.Images)
	}
	maps.Copy(p.CommittedRecord.Images, images.CollectStoredImages(desired.ListObjects(plan.Managed)))
	return p
}

// omitUndeployed returns desired without the excluded objects and charts that the release has never had, or only retains.
func omitUndeployed(desired plan.Desired, objects []*plan.Object) plan.Desired {
	undeployed := plan.Filter(objects, func(object *plan.Object) bool {
		return object.Role.IsExcluded() && (object.Recorded.IsRetained || !object.IsRecorded() && object.GenerateName == "")
	})
	if len(undeployed) == 0 {
		return desired
	}
	isOmitted := map[*unstructured.Unstructured]bool{}
	for _, object := range undeployed {
		isOmitted[object.Declared] = true
	}
	desired.Objects = slices.DeleteFunc(slices.Clone(desired.Objects), func(object plan.DesiredObject) bool { return isOmitted[object.Unstructured] })
	desired.Charts = slices.DeleteFunc(slices.Clone(desired.Charts), func(chart plan.Chart) bool {
		return chart.State == nil && !slices.ContainsFunc(desired.Objects, func(object plan.DesiredObject) bool { return object.Chart == chart.Ref })
	})
	return desired
}

// compareRecords compares the record that p would commit with the stored one. isDesiredChanged is true if a difference shows
// a change of the Desired, such as that of a hook which does not run. What format 1 does not store is no difference.
func compareRecords(p *plan.Plan, live *snapshot.Snapshot) (isOutdated, isDesiredChanged bool) {
	stored, next := live.Record, p.BuildCommittedRecord(p.NewStates())
	previousEntries := make(map[kube.ID]plan.Entry, len(stored.Entries))
	for _, entry := range stored.Entries {
		previousEntries[live.ResolveEntryID(entry)] = entry
	}
	for _, entry := range next.Entries {
		previous, isRecorded := previousEntries[entry.GetID()]
		delete(previousEntries, entry.GetID())
		isRedeclared := entry.Chart != previous.Chart || entry.IsRetained != previous.IsRetained || entry.IsHook && entry.Succeeded != previous.Succeeded
		isDesiredChanged = isDesiredChanged || !isRecorded && !entry.IsHook || stored.TracksHooks && isRedeclared
		isOutdated = isOutdated || !entry.IsHook && entry.Succeeded != previous.Succeeded ||
			entry.Uncommitted != previous.Uncommitted || entry.PendingEvents != previous.PendingEvents
	}
	for _, forgotten := range previousEntries {
		isOutdated = true
		isDesiredChanged = isDesiredChanged || !forgotten.IsRetained
	}
	isOutdated = isOutdated || !live.HasRecord || live.IsRecordRebuilt || !next.Expiry.Equal(stored.Expiry) || !maps.Equal(next.Images, stored.Images)
	isOutdated = isOutdated || !next.Google.IsEqual(stored.Google)
	return isOutdated || isDesiredChanged, isDesiredChanged
}
