package deletion

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/ssa"
)

// CheckWrites sets Destroys on each object whose write destroys something, and rejects it unless the policy permits that.
func CheckWrites(d *Decider, objects []*plan.Object) {
	for _, object := range objects {
		if !object.IsWritten() || object.IsRejected() {
			continue
		}
		if object.Action == report.Replace || object.Action == report.RunHook && kube.IsRunToCompletion(object.ID) {
			checkReplacement(d, object)
		}
		switch object.ID.GroupKind {
		case kube.StatefulSet:
			checkScaleDown(d, object)
		case kube.Secret:
			checkAdoptedSecret(d, object)
		case kube.CRD:
			checkRemovedFields(d, object)
		}
	}
}

func checkReplacement(d *Decider, object *plan.Object) {
	why := replacement
	if kube.IsRunToCompletion(object.ID) || object.IsHook() { // a hook's delete policy could delete it anyway
		why = rerun
	}
	result := d.decideDeletion(object.LiveContent(), why)
	object.Destroys = result.destroys
	reason := cmp.Or(object.ReplacementReason, "it runs again")
	hint := "undo the change, or give the object a new name"
	if len(result.patterns) > 0 {
		hint = "undo the change, or have the object deleted and created again with allow_delete: " + result.formatPatterns()
	}
	switch {
	case result.isMerelyInUse:
		object.Rejectf(hint, "%s", reason)
	case result.denial != "":
		object.Rejectf(hint, "%s, and %s", reason, result.denial)
	case object.ID.GroupKind == kube.Claim:
		rejectIfMounted(d, object)
	}
}

func rejectIfMounted(d *Decider, claim *plan.Object) {
	pods, err := d.live.ListIfPermitted(snapshot.NewConsumerQuery(kube.Pods, claim.ID.Namespace))
	if err != nil {
		claim.Failures = append(claim.Failures, err)
	}
	var refs []report.Ref
	for _, pod := range pods {
		if pod.GetDeletionTimestamp() == nil && slices.Contains(kube.ListClaimNames(pod), claim.ID.Name) {
			refs = append(refs, kube.GetID(pod).GetRef())
		}
	}
	if len(refs) > 0 {
		claim.Rejectf("undo the change, or stop these pods first",
			"%s, and it cannot be deleted while it is mounted by %s", claim.ReplacementReason, report.FormatRefs(refs))
	}
}

// hasOrdinal reports whether set runs a pod with this ordinal.
func hasOrdinal(set *unstructured.Unstructured, ordinal int64) bool {
	replicas, isDeclared := kube.GetMap(set.Object, "spec")["replicas"].(int64)
	if !isDeclared {
		replicas = 1
	}
	start := kube.GetField[int64](set.Object, "spec.ordinals.start")
	return start <= ordinal && ordinal < start+replicas
}

// checkScaleDown applies the policy to the claims of the pods that the write of a StatefulSet removes.
func checkScaleDown(d *Decider, set *plan.Object) {
	desired := set.Desired.Unstructured
	if !kube.DeletesClaimsOnScaleDown(desired) || set.KeepReplicas || set.InitialReplicas > 0 || set.IsNamespaceMissing {
		return
	}
	claims, err := d.live.ListClaims(desired)
	if err != nil {
		set.Failures = append(set.Failures, set.Desired.WrapRequestError("its claims cannot be listed", err))
	}
	c := newEffectCollector(d, desired)
	for _, claim := range claims {
		// Another field manager may own the replicas.
		if !hasOrdinal(cmp.Or(set.Result, desired), claim.Ordinal) && mayHavePod(d, set, claim.Ordinal) {
			c.addEffect(claim.Unstructured, d.isEphemeral && claim.IsCreatedByController)
		}
	}
	result := d.decideEffects(c.effects)
	set.Destroys = append(set.Destroys, result.destroys...)
	hint := "keep the replicas, or set persistentVolumeClaimRetentionPolicy.whenScaled to Retain"
	if len(result.patterns) > 0 {
		hint += "; to delete the claims, set allow_delete: " + result.formatPatterns()
	}
	if result.denial != "" {
		set.Rejectf(hint, "%s", strings.Replace(result.denial, "its deletion would also", "scaling it down would", 1))
	}
}

func mayHavePod(d *Decider, set *plan.Object, ordinal int64) bool {
	if set.Live != nil && hasOrdinal(set.LiveContent(), ordinal) {
		return true
	}
	pods := d.live.List(snapshot.NewConsumerQuery(kube.Pods, set.ID.Namespace))
	name := set.ID.Name + "-" + strconv.FormatInt(ordinal, 10)
	return pods.Err != nil || slices.ContainsFunc(pods.Objects, func(pod *unstructured.Unstructured) bool { return pod.GetName() == name })
}

// checkAdoptedSecret rejects a change of a value in the run that takes a Secret over from Helm, which may have generated it.
func checkAdoptedSecret(d *Decider, secret *plan.Object) {
	live := secret.LiveContent()
	if live == nil || kube.GetLabel(live, kube.ReleaseLabel) != "" || storage.GetHelmRelease(live).Name == "" {
		return
	}
	paths := ssa.ListOverwrittenData(secret.Fields)
	target := plan.NewTarget(live)
	target.IsInUse, target.HasKeepAnnotation = true, false
	if denial := d.CheckDeletion(target); denial != nil && len(paths) > 0 {
		secret.Rejectf("declare the live values; or, to lose them, set allow_delete: "+denial.Pattern,
			"taking it over from Helm would overwrite or remove %s", report.JoinTruncated(slices.Compact(paths), report.MaxListedNames, ", "))
	}
}
