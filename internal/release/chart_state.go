package release

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/gkeup/gkeup/internal/chart"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/deletion"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

// chartStates is the plan for the Secrets that hold the charts' generated values and install state.
type chartStates struct {
	key storage.Key
	// initial precedes the charts' objects, and final follows the prune. Either is nil if it has nothing to write.
	initial, final *plan.Step
	// retainedCharts are not desired, and keep their generated values for the data that they have left.
	retainedCharts   []report.Ref
	isDesiredChanged bool
}

// planChartStates makes the state of each desired chart follow desired, and lets that of any other live as long as its data.
func planChartStates(desired plan.Desired, objects []*plan.Object, pruning deletion.Pruning, live *snapshot.Snapshot) (chartStates, error) {
	s := chartStates{key: live.Key}
	var errs []error
	for _, desiredChart := range desired.Charts {
		if len(desiredChart.State) > storage.MaxChartStateBytes {
			message := fmt.Sprintf("the chart's generated values have %d bytes, more than the limit of %d", len(desiredChart.State), storage.MaxChartStateBytes)
			errs = append(errs, &report.Failure{Ref: desiredChart.Ref, Source: desiredChart.Source, Reason: report.Invalid, Message: message})
		}
		if live.Key.Name != "" {
			written := plan.Filter(objects, func(object *plan.Object) bool { return object.Chart == desiredChart.Ref && object.IsWritten() })
			errs = append(errs, s.planDesired(desiredChart, written, desired.Operation, live))
		}
	}
	for _, ref := range live.Record.ListCharts() {
		switch {
		case desired.FindChart(ref) != nil || live.Key.Name == "":
		case len(pruning.DeferredNamespaces) > 0: // the second plan decides
			s.retainedCharts = append(s.retainedCharts, ref)
		default:
			errs = append(errs, s.planRemoved(ref, desired, objects, pruning, live))
		}
	}
	return s, errors.Join(errs...)
}

func (s *chartStates) planDesired(desired plan.Chart, written []*plan.Object, operation plan.Operation, live *snapshot.Snapshot) error {
	// A revision without a state can restore other values than the stored ones.
	invalidatesState := operation == plan.Rollback && slices.ContainsFunc(written, func(object *plan.Object) bool {
		return object.ID.GroupKind == kube.Secret || object.Action == report.Create
	})
	if desired.InitialState == nil && !invalidatesState {
		return nil
	}
	stored, state, err := ReadChartState(live.Key, desired.Ref, live.List)
	if err != nil {
		return err
	}
	if desired.InitialState == nil {
		if state != nil {
			state.MarkStale()
			state.IsInstalled = state.IsInstalled || !state.IsAdopting // the rollback restores its objects
			s.initial = withDeletions(s.withWrite(s.initial, desired.Ref, state.Encode()), stored.Misplaced)
		}
		return nil
	}
	isChanged := state == nil || !bytes.Equal(state.Encode(), desired.InitialState)
	if isChanged || stored.Misplaced != nil && len(written) > 0 {
		s.initial = withDeletions(s.withWrite(s.initial, desired.Ref, desired.InitialState), stored.Misplaced)
	}
	if !bytes.Equal(desired.State, desired.InitialState) {
		s.final = withDeletions(s.withWrite(s.final, desired.Ref, desired.State), stored.Misplaced)
	}
	s.isDesiredChanged = s.isDesiredChanged || isChanged
	return nil
}

func (s *chartStates) planRemoved(ref report.Ref, desired plan.Desired, objects []*plan.Object, pruning deletion.Pruning, live *snapshot.Snapshot) error {
	isRetained := slices.ContainsFunc(objects, func(object *plan.Object) bool {
		isKeptByRollback := object.Chart == ref && (object.Role == plan.Managed || object.Role == plan.Returned) // a failed install has reused it
		return object.Live != nil && (isKeptByRollback || object.Role.IsExcluded() && object.Recorded.GetChartRef() == ref)
	})
	isForgotten := false
	for _, object := range pruning.Candidates {
		canHoldData := !object.Recorded.IsHook && object.ID.GroupKind != kube.CRD && object.ID.GroupKind != kube.Namespace
		if object.Chart == ref && canHoldData {
			isRetained = isRetained || object.IsRetained()
			isForgotten = isForgotten || object.Live != nil && desired.Forget.MatchesObject(object.Ref, ref)
		}
	}
	if pruning.DeletesReleaseNamespace && ref.Namespace == live.Key.Namespace {
		return nil
	}
	stored, state, err := ReadChartState(live.Key, ref, live.List)
	belongsToHelm := state != nil && state.HelmUID != ""
	switch {
	case !isRetained && !isForgotten && !belongsToHelm:
		s.final = withDeletions(s.final, stored.Secret, stored.Misplaced)
		if stored.Content != nil { // a corrupt state is deleted too
			return nil
		}
	case state != nil && (state.IsInstalled || state.IsAdopting):
		state.MarkUninstalled()
		s.final = withDeletions(s.withWrite(s.final, ref, state.Encode()), stored.Misplaced)
	}
	if isRetained {
		s.retainedCharts = append(s.retainedCharts, ref)
	}
	return err
}

// withWrite returns step, which may be nil, with the write of content as the state of the chart ref.
func (s *chartStates) withWrite(step *plan.Step, ref report.Ref, content []byte) *plan.Step {
	if step == nil {
		step = &plan.Step{Type: plan.StepWriteChartStates}
	}
	step.StateSecrets = append(step.StateSecrets, s.key.NewChartState(ref, content))
	return step
}

// withDeletions returns step, which may be nil, with the deletion of each of secrets that is not nil.
func withDeletions(step *plan.Step, secrets ...*kube.Live) *plan.Step {
	for _, secret := range secrets {
		if secret == nil {
			continue
		}
		if step == nil {
			step = &plan.Step{Type: plan.StepWriteChartStates}
		}
		step.ObsoleteStateSecrets = append(step.ObsoleteStateSecrets, secret)
	}
	return step
}

// ReadChartState finds the state of the chart ref in the responses that list returns. state is nil if there is none.
func ReadChartState(key storage.Key, ref report.Ref, list func(kube.Query) kube.ListResult) (stored storage.ChartState, state *chart.State, err error) {
	stored, err = key.FindChartState(ref, list)
	if err != nil || stored.Content == nil {
		return stored, nil, err
	}
	state = &chart.State{}
	if json.Unmarshal(stored.Content, state) != nil { // the decoder's error could quote a secret
		secret := cmp.Or(stored.Secret, stored.Misplaced)
		failure := secret.NewFailure(report.Rejected, "the stored state of a chart is corrupt")
		failure.Hint = secret.FormatKubectlCommand("delete") + "; the next run takes the generated values from the live objects"
		return stored, nil, failure
	}
	return stored, state, nil
}
