package release

import (
	"slices"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/ssa"
)

// Restore returns the Desired of a rollback to the revision number, whose content is stored.
func Restore(stored plan.Desired, number int) plan.Desired {
	stored.Operation, stored.RollbackOf = plan.Rollback, number
	stored.Charts = slices.Clone(stored.Charts)
	for i, chart := range stored.Charts {
		stored.Charts[i].InitialState = chart.State
	}
	return stored
}

// Reconstruct stands in for the stored revision of a release that has none. It returns the Desired of a rollback to the
// state before failed, which has reached states: what that run updated has its earlier content, and what it created is absent.
func Reconstruct(failed *plan.Plan, states plan.States) plan.Desired {
	previous := plan.Desired{Operation: plan.Rollback}
	for _, object := range failed.Objects {
		switch {
		case object.Entry.Name == "", object.Entry.IsCanary, object.Entry.Uncommitted != "" && !object.IsRecorded():
		case isReversible(object, states) && object.Recorded.PendingEvents == "": // a restored hook counts as successful
			previous.Objects = append(previous.Objects, extractPrevious(object, states, plan.Managed))
		default:
			identity := object.Desired
			identity.Unstructured = kube.Resource{GroupVersionKind: object.Desired.GroupVersionKind(), Namespaced: true}.NewObject(object.ID.Namespace, object.ID.Name)
			if object.Live != nil {
				identity.SetAPIVersion(object.Live.GetAPIVersion())
			}
			previous.Objects = append(previous.Objects, plan.DesiredObject{Object: identity, Role: plan.Unknown})
		}
	}
	for _, chart := range failed.Desired.Charts {
		if !chart.IsInstall && len(chart.HelmSecrets) == 0 {
			previous.Charts = append(previous.Charts, plan.Chart{Ref: chart.Ref, Source: chart.Source, DependsOn: chart.DependsOn})
		}
	}
	return previous
}

// ReturnAdopted returns rollback with each object that failed has adopted, and that rollback lacks, in its earlier content.
func ReturnAdopted(rollback plan.Desired, failed *plan.Plan, states plan.States) plan.Desired {
	rollback.Objects = slices.Clone(rollback.Objects)
	for _, object := range failed.Objects {
		isAdopted := object.Entry.Uncommitted == plan.UncommittedAdoption && !object.IsRecorded()
		isIrreversibleKind := kube.IsRunToCompletion(object.ID) || object.Stage == plan.StageFoundation || object.IsHook()
		if isAdopted && !isIrreversibleKind && isReversible(object, states) {
			rollback.Objects = append(rollback.Objects, extractPrevious(object, states, plan.Returned))
		}
	}
	return rollback
}

// isReversible reports whether the run has written over an earlier state of object.
func isReversible(object *plan.Object, states plan.States) bool {
	isReplaced := object.Action == report.Replace && states[object].IsStarted
	return object.IsWritten() && object.Live != nil && (states[object].IsDone && object.Action == report.Update || isReplaced)
}

func extractPrevious(object *plan.Object, states plan.States, role plan.Role) plan.DesiredObject {
	after := object.Live
	if states[object].Live != nil {
		after = states[object].Live
	}
	previous := object.Desired
	previous.Unstructured = ssa.ExtractPrevious(object.LiveContent(), after.Unstructured)
	return plan.DesiredObject{Object: previous, Role: role}
}
