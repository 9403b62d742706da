package diff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

// CheckOwnership rejects the objects that the release key may not write, and carries gkeup's annotations over to the others.
func CheckOwnership(objects []*plan.Object, key storage.Key, options Options) {
	for _, object := range objects {
		if object.Live != nil {
			copyLiveAnnotation(object, revisionAnnotation)
			copyLiveAnnotation(object, keyRevisionsAnnotation)
			copyLiveAnnotation(object, storage.CreatedByAnnotation)
		}
		switch {
		case object.IsSkipped:
			continue
		case object.ReadErr != nil:
			object.Failures = append(object.Failures, object.Desired.WrapRequestError("cannot be read", object.ReadErr))
		case object.Live != nil:
			checkAdoption(object, key, options)
		case object.ID.GroupKind == kube.Namespace:
			object.SetAnnotation(storage.CreatedByAnnotation, key.GetLabelValue())
		}
		if err := kube.CheckPlaceholders(object.Desired, object.LiveContent()); err != nil {
			object.Failures = append(object.Failures, err)
		}
	}
}

func checkAdoption(object *plan.Object, key storage.Key, options Options) {
	live := object.LiveContent()
	owner := kube.GetLabel(live, kube.ReleaseLabel)
	isOwn := owner == key.GetLabelValue()
	switch {
	// An ephemeral release records each object before it creates it, so a labelled object without an entry is older.
	case isOwn && (object.IsRecorded() || !options.IsEphemeral):
	case key.HasCreatedNamespace(live) && (isOwn || owner == ""):
	case options.IsEphemeral:
		object.Rejectf("give it another name or namespace, or remove it from the manifests", "exists already, and a release with a ttl adopts nothing")
	case owner != "" && owner != storage.UnnamedLabelValue && (!options.Adopt || key.Name == ""):
		object.Rejectf("to move it here, name this release and set adopt", "belongs to the release %s", strings.Replace(owner, ".", "/", 1))
	case owner == "" && !options.Adopt:
		if tool := describeOtherTool(object, key); tool != "" {
			object.Rejectf("give it another name, or stop that tool from managing it and set adopt", "belongs to %s", tool)
		}
	}
}

// describeOtherTool returns the deploy tool whose ownership marks the live object has, or "".
// The Helm release with the name of the object's chart, or of the release key, is not another tool.
func describeOtherTool(object *plan.Object, key storage.Key) string {
	live := object.LiveContent()
	if name := cmp.Or(kube.GetLabel(live, "kustomize.toolkit.fluxcd.io/name"), kube.GetLabel(live, "helm.toolkit.fluxcd.io/name")); name != "" {
		return fmt.Sprintf("the Flux resource %q", name)
	}
	if id := cmp.Or(kube.GetAnnotation(live, "argocd.argoproj.io/tracking-id"), kube.GetLabel(live, "argocd.argoproj.io/instance")); id != "" {
		name, _, _ := strings.Cut(id, ":")
		return fmt.Sprintf("the Argo CD application %q", name)
	}
	if kube.GetAnnotation(live, "configmanagement.gke.io/managed") == "enabled" {
		return "Config Sync"
	}
	if mode := kube.GetLabel(live, "addonmanager.kubernetes.io/mode"); mode != "" {
		return "the add-on manager, in the mode " + mode
	}
	ownRelease := storage.Key{Namespace: cmp.Or(object.Chart.Namespace, key.Namespace), Name: cmp.Or(object.Chart.Name, key.Name)}
	if release := storage.GetHelmRelease(live); release.Name != "" && release != ownRelease {
		return "the Helm release " + release.Namespace + "/" + release.Name
	}
	return ""
}

func copyLiveAnnotation(object *plan.Object, key string) {
	if value := kube.GetAnnotation(object.LiveContent(), key); value != "" {
		object.SetAnnotation(key, value)
	}
}

// SkipSharedCRDs makes an object of a chart's crds/ CreateOnly, as all are in Helm, unless the release key or a Helm release
// that it adopts has installed it. An ephemeral release owns none, because others may come to need it. It returns one line for each chart.
func SkipSharedCRDs(objects []*plan.Object, charts []plan.Chart, key storage.Key, options Options) (messages []report.LogEntry) {
	for _, chart := range charts {
		var skipped []report.Ref
		for _, object := range objects {
			switch {
			case object.Chart != chart.Ref || object.IsSkipped || !object.Desired.IsInCRDDirectory():
			case object.Live == nil && options.IsEphemeral:
				object.Role = plan.CreateOnly
				object.Desired.Unstructured = kube.WithField(object.Desired.Unstructured, nil, "metadata", "labels", kube.ReleaseLabel)
			case object.Live != nil && !isInstalledBy(object.LiveContent(), chart, key, options):
				object.Role, object.IsSkipped = plan.CreateOnly, true
				skipped = append(skipped, object.Ref)
			}
		}
		if len(skipped) > 0 {
			messages = append(messages, report.LogEntry{Ref: chart.Ref, Text: "crds/ is skipped where the release does not own the object: " + report.FormatRefs(skipped)})
		}
	}
	return messages
}

// isInstalledBy reports whether live belongs to the release key, or to a release that it adopts. Helm marks no object of crds/.
func isInstalledBy(live *unstructured.Unstructured, chart plan.Chart, key storage.Key, options Options) bool {
	if owner := kube.GetLabel(live, kube.ReleaseLabel); owner != "" {
		return owner == key.GetLabelValue() || !options.IsEphemeral && (options.Adopt || owner == storage.UnnamedLabelValue)
	}
	writers := kube.ListManagers(live).Filter(func(manager kube.Manager) bool { return manager.OwnsField("spec", "versions") })
	hasOtherWriter := slices.ContainsFunc(writers, func(manager kube.Manager) bool { return manager.Name != "helm" })
	return len(chart.HelmSecrets) > 0 && len(writers) > 0 && !hasOtherWriter
}
