package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/ssa"
)

const (
	helmNameAnnotation      = "meta.helm.sh/release-name"
	helmNamespaceAnnotation = "meta.helm.sh/release-namespace"
)

// checkOwnership rejects the objects that this release may not write, and carries gkeup's annotations over to the others.
func (b *builder) checkOwnership() {
	for _, object := range b.objects {
		switch err := b.live.ReadErrors[object.ID]; {
		case object.isSkipped:
			continue
		case err != nil:
			b.errs, object.isRejected = append(b.errs, object.WrapRequestError("cannot be read", err)), true
		case object.live != nil:
			b.checkAdoption(object)
			object.copyLiveAnnotation(stampAnnotation)
			object.copyLiveAnnotation(storage.CreatedByAnnotation)
		case object.ID.GroupKind == kube.Namespace:
			object.setAnnotation(storage.CreatedByAnnotation, b.GetLabelValue())
		}
		b.errs = append(b.errs, kube.CheckSecretPlaceholders(object.Object, object.getLiveContent()))
	}
}

func (b *builder) checkAdoption(object *plannedObject) {
	live := object.live.Unstructured
	_, isRecorded := b.recorded[object.ID]
	switch owner := kube.GetLabel(live, kube.ReleaseLabel); {
	// An ephemeral release records each object before it creates it, so a labelled object without an entry is older.
	case owner == b.GetLabelValue() && (isRecorded || !b.isEphemeral()), b.HasCreatedNamespace(live) && (owner == "" || owner == b.GetLabelValue()):
	case b.isEphemeral():
		b.rejectObjectf(object, "give it another name or namespace, or remove it from the manifests", "exists already, and a release with a ttl adopts nothing")
	case owner != "" && owner != storage.UnnamedLabelValue && (!b.Adopt || b.Name == ""):
		b.rejectObjectf(object, "to move it here, name this release and set adopt", "belongs to the release %s", strings.Replace(owner, ".", "/", 1))
	case owner == "" && !b.Adopt:
		if tool := b.describeOtherTool(object); tool != "" {
			b.rejectObjectf(object, "give it another name, or stop that tool from managing it and set adopt", "belongs to %s", tool)
		}
	}
}

// describeOtherTool returns the deploy tool whose ownership marks the live object has, or "".
// The Helm release with the name of the object's chart, or of this release, is not another tool.
func (b *builder) describeOtherTool(object *plannedObject) string {
	live := object.live.Unstructured
	if name := cmp.Or(kube.GetLabel(live, "kustomize.toolkit.fluxcd.io/name"), kube.GetLabel(live, "helm.toolkit.fluxcd.io/name")); name != "" {
		return fmt.Sprintf("the Flux resource %q", name)
	}
	if id := cmp.Or(kube.GetAnnotation(live, "argocd.argoproj.io/tracking-id"), kube.GetLabel(live, "argocd.argoproj.io/instance")); id != "" {
		name, _, _ := strings.Cut(id, ":")
		return fmt.Sprintf("the Argo CD application %q", name)
	}
	ownRelease := storage.Key{Namespace: cmp.Or(object.Chart.Namespace, b.Namespace), Name: cmp.Or(object.Chart.Name, b.Name)}
	if release := getHelmRelease(live); release.Name != "" && release != ownRelease {
		return "the Helm release " + release.Namespace + "/" + release.Name
	}
	return ""
}

// getHelmRelease returns the zero Key if live has no ownership marks of Helm.
func getHelmRelease(live *unstructured.Unstructured) storage.Key {
	return storage.Key{Namespace: kube.GetAnnotation(live, helmNamespaceAnnotation), Name: kube.GetAnnotation(live, helmNameAnnotation)}
}

// checkAdoptedSecret rejects a change of a value in the run that takes a Secret over from Helm, which may have generated it.
func (b *builder) checkAdoptedSecret(object *plannedObject) {
	live := object.live.Unstructured
	if object.ID.GroupKind != kube.Secret || kube.GetLabel(live, kube.ReleaseLabel) != "" || getHelmRelease(live).Name == "" {
		return
	}
	var paths []string
	for _, field := range object.fields {
		if ssa.IsDataPath(field.Path) && field.From != nil {
			paths = append(paths, field.Path)
		}
	}
	target := newTarget(live)
	target.IsInUse, target.HasKeepAnnotation = true, false
	if denial := (policy.Deletions{AllowDelete: b.AllowDelete}).CheckDeletion(target); denial != nil && len(paths) > 0 {
		b.rejectObjectf(object, "declare the live values; or, to lose them, set allow_delete: "+denial.Pattern,
			"taking it over from Helm would overwrite or remove %s", report.JoinTruncated(slices.Compact(paths), report.MaxListedNames, ", "))
	}
}

func (o *plannedObject) copyLiveAnnotation(key string) {
	if value := kube.GetAnnotation(o.live.Unstructured, key); value != "" {
		o.setAnnotation(key, value)
	}
}
