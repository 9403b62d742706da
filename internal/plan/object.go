package plan

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// Object is one object of a release, and the decisions about it. Its Action is empty if it does not change.
// Each planning pass documents which fields it sets.
type Object struct {
	report.Change
	ID   kube.ID
	Role Role
	// Desired is what is written. For an Obsolete object it has only the identity.
	Desired kube.Object
	// Declared is the content as the manifests have it. It is nil for an object that they do not declare.
	Declared *unstructured.Unstructured
	// Resource receives the writes. Its Plural is empty if neither the server nor a desired CRD defines the kind.
	Resource kube.Resource
	// ReadResource is a served version of the kind, or zero. DiscoveryErr is set if the declared version is not served.
	ReadResource kube.Resource
	DiscoveryErr error
	// GenerateName is the prefix that the name was derived from, if any.
	GenerateName string
	Hook         Hook
	Stage        Stage
	// Fingerprint identifies the content of a Job or a hook after its deletion.
	Fingerprint string
	// DependsOn and DependsOnCharts are what kube.DependsOn names, on the object or on its chart.
	DependsOn       []kube.ID
	DependsOnCharts []report.Ref

	// Live is nil if the object is absent or ReadErr is set. Its UID is the precondition of a deletion.
	Live    *kube.Live
	ReadErr error
	// Terminating is an object of the same name that is still being deleted.
	Terminating *kube.Live
	// IsNamespaceMissing is true if the run creates the object's namespace.
	IsNamespaceMissing bool
	// Recorded is the stored entry, and Entry the one that this run stores. Either is zero if there is none.
	Recorded, Entry Entry
	// LeavesAtCommit keeps Entry only in the record of an unfinished run.
	LeavesAtCommit bool

	// Rejection is the error of the dry run, until it is reported or attributed to an earlier write of the run.
	Rejection error
	// Failures reject the run.
	Failures []error
	Warnings []string
	// ManualEdits are the undeclared fields that a person set, and that the run retains.
	ManualEdits []string
	// DueEvents are the events for which a hook runs, in order.
	DueEvents []string
	// Configs are the desired ConfigMaps and Secrets whose change restarts the object.
	Configs []*Object `json:"-"`
	// Prerequisites are patched or deleted just before the object is written: claims that grow, or the holders of its ports.
	Prerequisites []*Object `json:"-"`
	// ReplacementReason says why the Action is Replace.
	ReplacementReason string
	// IsDeletedFirst moves a deletion before the writes. IsDeletedLast deletes a delete hook once all have run.
	IsDeletedFirst, IsDeletedLast bool
	// Patch is the JSON merge patch of a StepPatch.
	Patch map[string]any
	// Result is the object after its update, as far as that is known.
	Result *unstructured.Unstructured

	// KeepReplicas, RevertEdits and IsApplySufficient are passed to ssa.Apply.
	KeepReplicas, RevertEdits, IsApplySufficient bool
	// InitialReplicas, unless it is 0, is the replica count of a StatefulSet that is created around its running pods.
	InitialReplicas int64
	// DefersTTL withholds a Job's ttlSecondsAfterFinished until its result is recorded, because a deleted Job has no result.
	DefersTTL bool
	// KeepPods makes the update of a StatefulSet a recreation that leaves its pods running.
	KeepPods bool
	// IsSkipped objects stay in the release, but this run neither writes nor waits for them.
	IsSkipped bool
	// IsUnchecked is true if no dry run accepted the write.
	IsUnchecked bool
}

// Group is a chart or, with a zero Chart, the plain manifests. Hooks run around the other objects of their group.
type Group struct {
	Chart     report.Ref
	Operation Operation
	Objects   []*Object
	// IsResumed is true if an earlier run has started the install.
	IsResumed bool
}

// IsChart is false for the plain manifests.
func (g *Group) IsChart() bool { return g.Chart.Name != "" }

// IsHook reports whether the object has hook events.
func (o *Object) IsHook() bool { return len(o.Hook.Events) > 0 }

// IsOrdinary is false for hooks, namespaces and CRDs.
func (o *Object) IsOrdinary() bool { return !o.IsHook() && o.Stage != StageFoundation }

// IsFoundation is true for the namespaces and CRDs that are written before everything else, in any group.
func (o *Object) IsFoundation() bool {
	return o.Stage == StageFoundation && len(o.DependsOn)+len(o.DependsOnCharts) == 0
}

// IsPersistentHook reports whether the hook is created by an install and then stays, so that its absence is drift.
func (o *Object) IsPersistentHook() bool {
	return o.Hook.HasEvent(Install) && !kube.IsRunToCompletion(o.ID) && !o.Hook.DeleteOnSuccess && o.GenerateName == ""
}

// IsRecorded reports whether the stored record lists the object.
func (o *Object) IsRecorded() bool { return o.Recorded.Name != "" }

// IsRetained reports whether the object, an Obsolete one, stays in the cluster and in the committed record.
func (o *Object) IsRetained() bool { return o.Action == "" && o.Entry != Entry{} && !o.LeavesAtCommit }

// IsDesired reports whether this run makes the object exist, and waits for it.
func (o *Object) IsDesired() bool { return o.Role != Obsolete && !o.IsSkipped }

// IsWritten reports whether the run applies the object.
func (o *Object) IsWritten() bool { return o.IsDesired() && o.Action != "" }

// LiveContent returns nil if the object does not exist.
func (o *Object) LiveContent() *unstructured.Unstructured {
	if o.Live == nil {
		return nil
	}
	return o.Live.Unstructured
}

// NewLive returns content, which the server has just returned for the object, with the object's source location.
func (o *Object) NewLive(content *unstructured.Unstructured) *kube.Live {
	live := o.ReadResource.NewLive(content)
	live.Source, live.Chart, live.Template = o.Source, o.Chart, o.Desired.Template
	return live
}

// SetAnnotation sets an annotation of Desired, and leaves Declared unmodified.
func (o *Object) SetAnnotation(key, value string) {
	o.Desired.Unstructured = kube.WithField(o.Desired.Unstructured, value, "metadata", "annotations", key)
}

// Rejectf rejects the run because of the object, with hint as the remediation.
func (o *Object) Rejectf(hint, format string, args ...any) {
	failure := o.Desired.NewFailure(report.Rejected, format, args...)
	failure.Hint = hint
	o.Failures = append(o.Failures, failure)
}

// IsRejected reports whether the object has Failures.
func (o *Object) IsRejected() bool { return len(o.Failures) > 0 }

// Warnf adds to Warnings.
func (o *Object) Warnf(format string, args ...any) {
	o.Warnings = append(o.Warnings, fmt.Sprintf(format, args...))
}

// MarkUnchecked discards the result of the dry run, for reason.
func (o *Object) MarkUnchecked(reason string) {
	o.IsUnchecked = true
	o.IsApplySufficient = false
	o.Rejection = nil
	o.Notes = append(o.Notes, "not checked by the server: "+reason)
}

// Filter returns the objects that match.
func Filter(objects []*Object, matches func(*Object) bool) (matching []*Object) {
	for _, object := range objects {
		if matches(object) {
			matching = append(matching, object)
		}
	}
	return matching
}

// Index returns objects by their ID. Of two with the same ID, it has the one that is not CreateOnly.
func Index(objects []*Object) map[kube.ID]*Object {
	byID := make(map[kube.ID]*Object, len(objects))
	for _, object := range objects {
		if byID[object.ID] == nil || object.Role != CreateOnly {
			byID[object.ID] = object
		}
	}
	return byID
}
