package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/readiness"
	"github.com/gkeup/gkeup/internal/release"
	"github.com/gkeup/gkeup/internal/release/diff"
	"github.com/gkeup/gkeup/internal/release/images"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/sensitive"
	"github.com/gkeup/gkeup/internal/ssa"
)

// stateNames are the values of report.ObjectStatus.Status for an object that exists.
var stateNames = map[readiness.State]string{
	readiness.Ready: "ready", readiness.InProgress: "progressing", readiness.Failed: "failed", readiness.Unchecked: "unchecked",
}

// PlanStatus returns the plan of the current revision. Its rejections do not matter, because it is not executed.
func (p *Planner) PlanStatus(ctx context.Context) (*plan.Plan, error) {
	current := p.live.History.GetCurrent()
	desired := release.Describe(p.LoadRevision(ctx, current, "only fields that kubectl has set are checked for drift"), p.live)
	if current.RollbackOf != 0 {
		desired.Operation = plan.Rollback
	}
	if len(desired.ListObjects(plan.Managed)) == 0 {
		desired.Images = images.FormatItems(p.live.Record.Images)
	}
	p.RevertEdits = true // so that a manual edit is a difference
	built, err := p.Plan(ctx, desired, RestoreImages)
	if built == nil {
		return nil, err
	}
	return built, nil
}

// ListStatuses returns the status of each object of p, the result of PlanStatus, and a failure for each that is not ready. It records their drift.
func ListStatuses(ctx context.Context, client *kube.Client, p *plan.Plan, options readiness.Options, reporter *report.Reporter) ([]report.ObjectStatus, error) {
	objects := plan.Filter(p.Objects, func(object *plan.Object) bool { return isListed(object, p.Desired.Operation) })
	for _, object := range objects {
		if isRunning(object) {
			options.ReleaseObjects = append(options.ReleaseObjects, object.Live)
		}
	}
	results := readiness.CheckObjects(ctx, client, options.ReleaseObjects, options)
	statuses := make([]report.ObjectStatus, len(objects))
	var errs []error
	for i, object := range objects {
		status := report.ObjectStatus{Ref: object.ID.GetRef()}
		if isRunning(object) {
			status.Status, status.Message = stateNames[results[0].State], results[0].Message
			if kube.GetPodSpec(object.LiveContent()) != nil {
				status.Images = images.List(&unstructured.Unstructured{Object: sensitive.RedactObject(object.LiveContent())})
			}
			if drift := listDrift(object); len(drift.Fields) > 0 {
				status.Drift = drift.Fields
				reporter.RecordDrift(drift)
			}
			if failure := results[0].Failure; failure != nil {
				errs = append(errs, failure)
			}
			results = results[1:]
		} else {
			errs = append(errs, describeInactive(object, client.GetDiscovery(), &status))
		}
		statuses[i] = status
	}
	slices.SortStableFunc(statuses, func(x, y report.ObjectStatus) int {
		return cmp.Or(cmp.Compare(x.Kind, y.Kind), cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Name, y.Name))
	})
	return statuses, errors.Join(errs...)
}

// isListed omits what no longer says anything about the release: finished hooks, and the Jobs that a rollback has left.
func isListed(object *plan.Object, operation plan.Operation) bool {
	switch {
	case !object.IsRecorded() || object.Role == plan.CreateOnly && object.ID.GroupKind != kube.Namespace:
		return false
	case object.Recorded.IsRetained:
		return object.Live != nil
	case object.Recorded.IsHook:
		return object.Recorded.PendingEvents != "" && object.Live != nil || object.IsPersistentHook()
	}
	return operation != plan.Rollback || object.ID.GroupKind != kube.Job
}

// isRunning reports whether object exists as a part of the revision.
func isRunning(object *plan.Object) bool { return object.Live != nil && !object.Recorded.IsRetained }

// listDrift returns what a plan would change. Of an object whose declaration is unknown, it finds only manual edits.
func listDrift(object *plan.Object) report.Drift {
	drift := report.Drift{Ref: object.ID.GetRef(), Source: object.Source, Values: object.Fields}
	if live := object.LiveContent(); object.Role == plan.Unknown || object.Role == plan.Obsolete {
		applied := ssa.ExtractPrevious(live, live)
		edits := ssa.PredictWithoutDryRun(ssa.Request{Live: live, Desired: applied, IsDesiredApplied: true, RevertEdits: true}).Fields
		drift.Values = sensitive.MaskFields(edits, live, applied)
	}
	// A restart follows from the drift of another object.
	drift.Values = slices.DeleteFunc(slices.Clone(drift.Values), func(field report.Field) bool { return strings.Contains(field.Path, diff.TemplateRevisionsAnnotation) })
	for _, field := range drift.Values {
		drift.Fields = append(drift.Fields, field.Path)
	}
	return drift
}

// describeInactive sets the status of an object for which isRunning is false, and returns its failure, if any.
func describeInactive(object *plan.Object, discovery *kube.Discovery, status *report.ObjectStatus) error {
	readErr := object.ReadErr
	if object.Live == nil && discovery.IsGroupUnavailable(object.ID.Group) {
		readErr = fmt.Errorf("the API group %s is unavailable", object.ID.Group)
	}
	switch {
	case object.Live != nil:
		status.Status, status.Message = "retained", "no longer declared; allow_delete deletes it, and forget removes it from the release"
	case apierrors.IsForbidden(readErr):
		status.Status, status.Message = stateNames[readiness.Unchecked], "reading it is forbidden"
	case readErr != nil:
		status.Status, status.Message = stateNames[readiness.Unchecked], readErr.Error()
		return object.Desired.WrapRequestError("cannot be read", readErr)
	case object.Recorded.Succeeded != "" && !object.Recorded.IsHook:
		status.Status, status.Message = stateNames[readiness.Ready], "it succeeded and was deleted"
	default:
		status.Status = "missing"
		failure := object.Desired.NewFailure("NotFound", "it is not found, or is terminating")
		failure.Hint = "apply the manifests again"
		return failure
	}
	return nil
}
