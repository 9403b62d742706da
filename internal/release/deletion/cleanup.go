package deletion

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/ssa"
)

// PlanHookCleanup decides the deletions that the delete policies of hooks ask for, and that of each delete hook.
// It clears the policies of a hook that must stay. A hook that an earlier run should have deleted gets the Action Delete.
func PlanHookCleanup(d *Decider, objects []*plan.Object) {
	for _, hook := range objects {
		isUninstalling := hook.Role == plan.Uninstalling
		isLeftOver := len(hook.DueEvents) == 0 && hook.Live != nil && d.live.HasOwnLabel(hook.LiveContent()) &&
			(isUninstalling || hook.Hook.DeleteOnSuccess && hook.Action == "" && hook.Role == plan.Managed && !isUnfinished(hook))
		hasPolicy := isUninstalling || hook.Hook.DeleteOnSuccess || hook.Hook.DeleteOnFailure
		if !isLeftOver && (!hasPolicy || len(hook.DueEvents) == 0) {
			continue
		}
		result := decideHookDeletion(d, hook)
		if result.denial != "" {
			hook.Hook.DeleteOnSuccess, hook.Hook.DeleteOnFailure = false, false
			hook.Warnf("%s", result.describeRetention())
			continue
		}
		hook.Destroys = append(hook.Destroys, result.destroys...)
		switch {
		case isLeftOver:
			hook.Action, hook.IsSkipped, hook.Fields = report.Delete, true, nil
			hook.Notes = []string{"it is a hook that is no longer needed"}
		case isUninstalling:
			hook.IsDeletedLast = true
			hook.Notes = append(hook.Notes, "deleted once the delete hooks have run")
		case hook.Hook.DeleteOnSuccess:
			hook.Notes = append(hook.Notes, "deleted once its event has succeeded")
		default:
			hook.Notes = append(hook.Notes, "deleted if it fails")
		}
	}
}

func isUnfinished(hook *plan.Object) bool {
	return kube.IsRunToCompletion(hook.ID) && !kube.HasSucceeded(hook.Live)
}

// decideHookDeletion decides the deletion of the object that hook is after this run's write.
func decideHookDeletion(d *Decider, hook *plan.Object) decision {
	if hook.Live != nil && !d.isDestroyed[hook.Live.GetUID()] {
		return d.decideDeletion(hook.LiveContent(), removal)
	}
	target := plan.NewTarget(hook.Desired.Unstructured)
	target.IsInUse, target.IsEphemeral = kube.DeletesClaimsOnDeletion(hook.Desired.Unstructured), d.isEphemeral
	if denial := d.CheckDeletion(target); denial != nil {
		return decision{denial: denial.Reason}
	}
	return decision{}
}

// CancelUnstartedJobs makes a rollback first delete each Job of a later revision whose containers have never started,
// because it could otherwise start after the rollback. objects include the prune candidates.
func CancelUnstartedJobs(d *Decider, objects []*plan.Object) {
	for _, job := range objects {
		live := job.LiveContent()
		if job.ID.GroupKind != kube.Job || live == nil || job.IsDesired() || job.Role.IsExcluded() || !kube.IsRunning(live) || !d.live.HasOwnLabel(live) {
			continue
		}
		if job.Role == plan.Managed && !job.IsHook() && len(ssa.DiffApplied(live, job.Desired.Unstructured)) == 0 {
			continue
		}
		pods := d.live.List(snapshot.NewConsumerQuery(kube.Pods, job.ID.Namespace))
		mayHaveStarted := pods.Err != nil || kube.GetField[int64](live.Object, "status.failed") > 0 ||
			slices.ContainsFunc(pods.Objects, func(pod *unstructured.Unstructured) bool {
				return metav1.IsControlledBy(pod, live) && hasStartedContainer(pod)
			})
		if mayHaveStarted || !d.live.IsComplete() {
			continue
		}
		if result := d.decideDeletion(live, removal); result.denial == "" {
			job.Action, job.Destroys, job.IsDeletedFirst = report.Delete, result.destroys, true
			job.Notes = []string{"it has not started, and must not start after the rollback"}
		}
	}
}

func hasStartedContainer(pod *unstructured.Unstructured) bool {
	return slices.ContainsFunc(kube.GetMaps(pod.Object, "status.containerStatuses"), func(status map[string]any) bool {
		return kube.GetMap(status, "state.waiting") == nil || kube.GetField[int64](status, "restartCount") > 0
	})
}

// ListHelmRevisions returns the deletion of each Secret of the Helm releases that charts adopt, oldest first.
func ListHelmRevisions(d *Decider, charts []plan.Chart) (secrets []*plan.Object) {
	for _, chart := range charts {
		for _, secret := range chart.HelmSecrets {
			if d.CheckDeletion(plan.NewTarget(secret.Unstructured)) == nil {
				secrets = append(secrets, &plan.Object{
					Action: report.Delete, Ref: secret.GetRef(), Chart: chart.Ref, Notes: []string{"a revision of the Helm release, which is adopted"},
					ID: kube.GetID(secret.Unstructured), Role: plan.Obsolete, Live: secret,
				})
			}
		}
	}
	return secrets
}
