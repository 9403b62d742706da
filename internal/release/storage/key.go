package storage

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

const (
	// UnnamedLabelValue is the kube.ReleaseLabel of a run without a release. The value of a release contains a dot, so they cannot collide.
	UnnamedLabelValue = "unnamed"
	// CreatedByAnnotation is the annotation of a namespace that holds the label value of the release that created it.
	CreatedByAnnotation = "gkeup/created-by"
)

// Key identifies a release. Name is empty for a run without a release.
type Key struct{ Namespace, Name string }

// Validate returns an error if Namespace or Name is set and is not a DNS label.
func (k Key) Validate() error {
	for _, input := range []struct{ name, value string }{{"namespace", k.Namespace}, {"release", k.Name}} {
		if input.value != "" && len(validation.IsDNS1123Label(input.value)) > 0 {
			return &report.Failure{Reason: report.Invalid, Message: fmt.Sprintf(
				"%s is %q: expected at most 63 lower-case letters, digits and hyphens, with no leading or trailing hyphen", input.name, input.value)}
		}
	}
	return nil
}

// GetLabelValue returns the value of kube.ReleaseLabel on the release's objects.
func (k Key) GetLabelValue() string {
	if k.Name == "" {
		return UnnamedLabelValue
	}
	value := k.Namespace + "." + k.Name
	if len(value) <= content.LabelValueMaxLength {
		return value
	}
	return fmt.Sprintf("%s.%.8x", strings.TrimRight(value[:46], "-."), sha256.Sum256([]byte(value)))
}

// GetRef returns the release's name in reports and in allow_delete.
func (k Key) GetRef() report.Ref {
	return report.Ref{Kind: "Release", Namespace: k.Namespace, Name: k.Name}
}

// GetObjectName returns the name of the release's record ConfigMap and of its Lease.
func (k Key) GetObjectName() string { return "gkeup." + k.Name }

// HasCreatedNamespace reports whether the release created namespace, which may be nil.
func (k Key) HasCreatedNamespace(namespace *unstructured.Unstructured) bool {
	return namespace != nil && kube.GetAnnotation(namespace, CreatedByAnnotation) == k.GetLabelValue()
}

// IsStorageObject reports whether u is the release's record, its Lease, or a Secret of its revisions or of a chart's state.
func (k Key) IsStorageObject(u *unstructured.Unstructured) bool {
	switch kube.GetGroupKind(u) {
	case kube.Secret:
		value := k.getStorageLabelValue(u.GetNamespace())
		return k.Name != "" && (kube.GetLabel(u, chunkLabel) == value || kube.GetLabel(u, chartStateLabel) == value)
	case kube.ConfigMap, kube.Lease:
		return u.GetNamespace() == k.Namespace && u.GetName() == k.GetObjectName()
	}
	return false
}

// getStorageLabelValue returns the value that identifies the release in the labels of its Secrets in namespace.
func (k Key) getStorageLabelValue(namespace string) string {
	if namespace == k.Namespace {
		return k.Name
	}
	return k.GetLabelValue()
}

// GetHelmRelease returns the Helm release that owns live, or the zero Key.
func GetHelmRelease(live *unstructured.Unstructured) Key {
	return Key{kube.GetAnnotation(live, "meta.helm.sh/release-namespace"), kube.GetAnnotation(live, "meta.helm.sh/release-name")}
}

// newObject returns the release's ConfigMap or Lease with only its identity set.
func (k Key) newObject(resource kube.Resource) kube.Object {
	return kube.Object{Unstructured: resource.NewObject(k.Namespace, k.GetObjectName())}
}
