package ssa

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// maxRereadCount limits how often an object that changes during its dry run is read again.
const maxRereadCount = 4

// Prediction is the effect that Apply would have on an existing object.
type Prediction struct {
	// Live is the object as last read, or nil if it has been deleted.
	Live *unstructured.Unstructured
	// Result is the object after Apply. It is nil if Live is nil or Rejection is set.
	Result *unstructured.Unstructured
	// Fields is the difference between Live and Result, and empty for a no-op. With Rejection, it is the difference from the last apply.
	Fields []report.Field
	// ManualEdits are the paths of the undeclared fields that a person set and that Apply retains. It is empty with RevertEdits.
	ManualEdits []string
	// ImmutableFields are the paths because of which Rejection is set, if only a replacement can change them.
	ImmutableFields []string
	// Rejection is the error of the dry run.
	Rejection error
	// IsApplySufficient is true if Apply needs no dry run of its own. The caller copies it to the Request for Apply.
	IsApplySufficient bool
}

// getDryRunObject is getApplyObject with no precondition, and with the outline of Live, which is never a difference.
// It declares the live spec.replicas until Apply has given up their ownership.
func (r Request) getDryRunObject() *unstructured.Unstructured {
	object := copyOutline(r.Live, resolveSharedFields(r.Desired, r.Live).desired)
	switch {
	case !r.KeepReplicas:
		return object
	case OwnsReplicas(r.Live):
		return kube.WithField(object, kube.GetMap(r.Live.Object, "spec")["replicas"], "spec", "replicas")
	}
	return kube.WithField(object, nil, "spec", "replicas")
}

// PredictLocally returns the prediction and true if request is certainly a no-op. False means that a dry run is needed.
func PredictLocally(request Request) (Prediction, bool) {
	desired, live, owners := request.getDryRunObject(), request.Live, classifyFields(request)
	if !isApplied(desired, live, owners.applied) {
		return Prediction{}, false
	}
	if foreign := owners.getRemovableFields(request.RevertEdits).Difference(owners.applied); !foreign.Empty() &&
		!listUndeclaredFields(live.Object, desired.Object, owners.all).Intersection(foreign).Empty() {
		return Prediction{}, false
	}
	return Prediction{Live: live, Result: live, ManualEdits: owners.listManualEdits(live, desired, live)}, true
}

// PredictUpdate returns the effect of Apply on request.Live. It sends no request if PredictLocally succeeds.
func PredictUpdate(ctx context.Context, client *kube.Client, request Request) Prediction {
	for rereadCount := 0; request.Live != nil; rereadCount++ {
		prediction, isNoOp := PredictLocally(request)
		if isNoOp {
			return prediction
		}
		prediction = predictWithDryRun(ctx, client, request)
		if rereadCount == maxRereadCount || !prediction.isStale() {
			return prediction
		}
		live, err := request.readLive(ctx, client)
		if err != nil {
			return newResolver(client, request).describeRejectedUpdate(err)
		}
		request.Live = live
	}
	return Prediction{}
}

// isStale reports whether a write since Live was read can appear as a difference.
func (p Prediction) isStale() bool {
	if p.Rejection != nil {
		return apierrors.IsConflict(p.Rejection) || apierrors.IsNotFound(p.Rejection)
	}
	return len(p.Fields) > 0 && p.Result.GetResourceVersion() != p.Live.GetResourceVersion()
}

func predictWithDryRun(ctx context.Context, client *kube.Client, request Request) Prediction {
	r, live := newResolver(client, request), request.Live
	result, err := r.resolveTarget(ctx)
	if err != nil {
		return r.describeRejectedUpdate(err)
	}
	_, needsTransfer := reassignFields(request, result)
	prediction := Prediction{
		Live: live, Result: result.target, Fields: Diff(live, result.target),
		ManualEdits: r.owners.listManualEdits(live, r.desired, result.target), IsApplySufficient: result.patch == nil && !needsTransfer,
	}
	return prediction.addOwnerChanges(request)
}

// addOwnerChanges returns p with its remaining manual edits as changes, if request reverts edits.
// They equal the defaults, so only a write that removes their field manager stops them from being reported.
func (p Prediction) addOwnerChanges(request Request) Prediction {
	if request.RevertEdits {
		for _, path := range p.ManualEdits {
			p.Fields = append(p.Fields, report.Field{Path: path + " (owner)", From: "manual edit"})
		}
		p.ManualEdits = nil
	}
	return p
}

// describeRejectedUpdate returns the prediction for the error err of resolveTarget.
func (r *resolver) describeRejectedUpdate(err error) Prediction {
	live, kind := r.request.Live, kube.GetGroupKind(r.desired)
	var changes []report.Field
	if r.created == nil || kind == kube.Service { // a dry run allocates placeholder addresses
		changes = DiffApplied(live, r.desired)
	} else { // both sides have the server's defaults
		fields := r.owners.superseded.Union(getOwnFields(r.created))
		changes = Diff(extractObject(live, fields), extractObject(kube.WithField(r.created, live.GetName(), "metadata", "name"), fields))
	}
	return Prediction{Live: live, Fields: changes, ImmutableFields: listImmutableFields(kind, changes, err, r.created != nil), Rejection: err}
}
