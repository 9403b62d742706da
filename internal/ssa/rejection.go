package ssa

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v7/fieldpath"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// immutablePattern matches the server's messages for an immutable field, which have the status code of any invalid value.
var immutablePattern = regexp.MustCompile(`is immutable( after creation.*| when .*)?$|(?s)spec is immutable after creation|may not change once set|cannot change roleRef|` +
	`updates to statefulset spec for fields other than|pod updates may not (change|add or remove)|updates to \w+ are forbidden|may not be changed in an update|` +
	`field cannot be (set once created|cleared once set|modified once set)|is immutable for unsuspended job`)

// mutableSpecFields lists, by kind, the mutable fields of the specs that the server rejects only as a whole.
var mutableSpecFields = map[schema.GroupKind][]string{
	kube.StatefulSet: {"replicas", "ordinals", "template", "updateStrategy", "revisionHistoryLimit", "persistentVolumeClaimRetentionPolicy", "minReadySeconds"},
	kube.Claim:       {"resources", "volumeAttributesClassName"},
}

// specFieldPattern matches the start of a path up to the field below spec.
var specFieldPattern = regexp.MustCompile(`^spec\.([\w-]+)`)

// listInvalidFields returns the causes of err if the server's own validation returned it.
func listInvalidFields(err error) []metav1.StatusCause {
	var status apierrors.APIStatus
	if !apierrors.IsInvalid(err) || !errors.As(err, &status) || status.Status().Details == nil || kube.IsAdmissionDenied(err) {
		return nil
	}
	return status.Status().Details.Causes
}

// omitInvalidFields returns fields without those at or below a cause of err. A cause in a list item stands for the whole list.
func omitInvalidFields(fields *fieldpath.Set, err error) *fieldpath.Set {
	for _, cause := range listInvalidFields(err) {
		parent, _, _ := strings.Cut(cause.Field, "[")
		fields = fields.RecursiveDifference(newFieldSet(parent))
	}
	return fields
}

func isValidationError(err error) bool { return len(listInvalidFields(err)) > 0 }

func isImmutableCause(cause metav1.StatusCause) bool {
	return immutablePattern.MatchString(cause.Message)
}

func isImmutableError(err error) bool {
	return slices.ContainsFunc(listInvalidFields(err), isImmutableCause)
}

// isStaleVersionError reports whether an apply failed to convert the object to another API version that
// managedFields names, because the CRD no longer has that version, or its schema lacks a field of the object.
func isStaleVersionError(err error) bool {
	isManifestError := kube.HasErrorSubstring(err, "failed to create typed patch object")
	return !isManifestError && kube.HasErrorSubstring(err, "request to convert CR to an invalid group/version", "field not declared in schema")
}

// listImmutableFields returns the paths of the immutable fields because of which the server rejected the changes with err.
// If isCreateValid, the server accepts the same object as a new one, so every cause concerns the update, whatever its message.
func listImmutableFields(kind schema.GroupKind, changes []report.Field, err error, isCreateValid bool) []string {
	hasData := kind == kube.Claim || kind == kube.Volume // a smaller size is no reason to replace them
	var paths []string
	for _, cause := range listInvalidFields(err) {
		switch {
		case !isImmutableCause(cause) && (!isCreateValid || hasData):
		case cause.Field == "spec" || cause.Field == "" || cause.Field == "<nil>":
			paths = append(paths, listChangedSpecFields(kind, changes)...)
		default:
			paths = append(paths, cause.Field)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func listChangedSpecFields(kind schema.GroupKind, changes []report.Field) []string {
	var paths []string
	for _, change := range changes {
		if match := specFieldPattern.FindStringSubmatch(change.Path); match != nil && !slices.Contains(mutableSpecFields[kind], match[1]) {
			paths = append(paths, match[0])
		}
	}
	if len(paths) == 0 {
		return []string{"spec"}
	}
	return paths
}

// DescribeRejection returns the report.Failure, with a hint, for the error err of a write or dry run of object.
func DescribeRejection(object kube.Object, err error) error {
	described := object.WrapRequestError("the server refuses it", err)
	failure, isFailure := errors.AsType[*report.Failure](described)
	switch {
	case !isFailure:
	case kube.IsTransientError(err):
		return object.WrapRequestError("cannot be applied", err)
	case kube.IsWebhookUnavailable(err):
		failure.Hint = "see why the webhook's server is not answering"
	case kube.HasErrorSubstring(err, `namespaces "`+object.GetNamespace()+`" not found`):
		failure.Hint = "add the Namespace to the files"
	case apierrors.IsForbidden(err) && kube.HasErrorSubstring(err, " cannot "):
		failure.Hint = "grant the missing permission, with IAM (roles/container.developer, or .admin for RBAC objects) or RBAC"
	case kube.HasErrorSubstring(err, "can not be less than previous value", "can not be less than status.capacity"):
		failure.Hint = "a volume cannot shrink: declare at least its current size, or copy the data to a claim with a new name"
	case kube.HasErrorSubstring(err, "must appear in spec.versions"):
		failure.Hint = "keep the version in spec.versions until its objects are migrated and it is removed from status.storedVersions"
	}
	return described
}
