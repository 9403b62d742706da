package command

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/readiness"
	"github.com/gkeup/gkeup/internal/release/plan"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/sensitive"
)

// stateNames are the values of report.ObjectStatus.Status for an object that exists.
var stateNames = map[readiness.State]string{
	readiness.Ready: "ready", readiness.InProgress: "progressing", readiness.Failed: "failed", readiness.Unchecked: "unchecked",
}

// RunStatus reports the readiness, the drift and the outputs of the release, without a wait,
// a write or a dry run. It returns a failure for each object that is not ready.
func RunStatus(ctx context.Context, options Options, reporter *report.Reporter) error {
	options.Wait, options.WaitForURL = false, ""
	s := newSession(options, reporter)
	c, history, err := s.readRelease(ctx)
	if err != nil {
		return err
	}
	current := history.GetCurrent()
	if current.Number != 0 {
		reporter.LogInfof(c.key.GetRef(), "%s", describeRevision(current))
		reporter.SetOutput("revision", strconv.Itoa(current.Number))
	}
	planner := s.newPlanner(c).WithPrefetch(ctx)
	planner.Options.IsRollback = current.RollbackOf != 0
	objects, err := planner.InspectRelease(ctx, s.loadDeclaredObjects(ctx, c, current))
	if err != nil {
		return err
	}
	var existing []*kube.Live
	for _, object := range objects {
		if object.Live != nil {
			existing = append(existing, object.Live)
		}
	}
	readinessOptions := s.newExecutor(c).Readiness
	readinessOptions.ReleaseObjects = existing
	var results []readiness.CheckResult
	var checking sync.WaitGroup
	checking.Go(func() { results = readiness.CheckObjects(ctx, c.client, existing, readinessOptions) })
	drift := make([][]string, len(objects))
	for i, object := range objects {
		drift[i] = object.ListDrift()
	}
	checking.Wait()
	statuses, statusErr := s.listObjectStatuses(objects, drift, results)
	reporter.SetHistory(report.History{Objects: statuses, CurrentRevision: summarizeRevision(current)})
	sources, err := s.waitForOutputs(ctx, c, existing)
	s.publishOutputs(c.target, sources)
	return errors.Join(statusErr, err)
}

// loadDeclaredObjects returns the objects of revision, or nil if they were not stored or cannot be read.
func (s session) loadDeclaredObjects(ctx context.Context, c connection, revision storage.Revision) []kube.Object {
	if !revision.HasContent() {
		return nil
	}
	content, err := c.store.LoadContent(ctx, revision)
	s.logErrorAsWarning(err, "only fields that kubectl has set are checked for drift")
	for _, object := range content.Objects {
		sensitive.RegisterValues(s.reporter, object.Unstructured)
	}
	return content.Objects
}

// listObjectStatuses records the drift of objects, and returns their statuses and failures.
// drift has one element for each object, and results one for each live object.
func (s session) listObjectStatuses(objects []plan.InspectedObject, drift [][]string, results []readiness.CheckResult) ([]report.ObjectStatus, error) {
	statuses := make([]report.ObjectStatus, len(objects))
	var errs []error
	for i, object := range objects {
		var state readiness.State
		status := report.ObjectStatus{Ref: object.GetRef(), Drift: drift[i]}
		switch {
		case object.Live != nil:
			if state, status.Message = results[0].State, results[0].Message; results[0].Failure != nil {
				errs = append(errs, results[0].Failure)
			}
			results = results[1:]
		case apierrors.IsForbidden(object.ReadErr):
			state, status.Message = readiness.Unchecked, "reading it is forbidden"
		case object.ReadErr != nil:
			state, status.Message = readiness.Unchecked, object.ReadErr.Error()
			errs = append(errs, object.WrapRequestError("cannot be read", object.ReadErr))
		case object.HasSucceeded:
			state, status.Message = readiness.Ready, "it succeeded and was deleted"
		default:
			failure := object.NewFailure("NotFound", "it is not found, or is terminating")
			failure.Hint = "apply the manifests again"
			status.Status, errs = "missing", append(errs, failure)
		}
		if status.Status = cmp.Or(status.Status, stateNames[state]); len(drift[i]) > 0 {
			s.reporter.RecordDrift(status.Ref, object.Source, drift[i])
		}
		statuses[i] = status
	}
	return statuses, errors.Join(errs...)
}
