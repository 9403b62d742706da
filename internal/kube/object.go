// Package kube is the shared Kubernetes API layer: objects with their source locations,
// discovery, requests with retries and pagination, and watches that resume.
package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gkeup/gkeup/internal/report"
)

// Object is a Kubernetes object and its origin in the manifests.
type Object struct {
	*unstructured.Unstructured
	Source report.Source
	// Chart identifies the Chart document that rendered the object. It is zero for a plain manifest.
	Chart report.Ref
	// Template is the path of the chart template that rendered the object.
	Template string
	// ImageOverrides maps each container image as written to the value that the images input replaced it with.
	ImageOverrides map[string]string
	// UnknownVariables has each NAME of the manifests that remains in the object as ${NAME}, because it has no value.
	UnknownVariables []string
}

// GetRef returns the object's name in reports. An object without a name is shown by its generateName.
func (o Object) GetRef() report.Ref {
	ref := GetID(o.Unstructured).GetRef()
	if ref.Name == "" {
		ref.Name = o.GetGenerateName()
	}
	return ref
}

// NewFailure returns a failure about the object. The message names the chart and the template that rendered it, if any.
func (o Object) NewFailure(reason, format string, args ...any) *report.Failure {
	message := fmt.Sprintf(format, args...)
	if o.Template != "" {
		message += fmt.Sprintf(" (Chart/%s, template %s)", o.Chart.Name, o.Template)
	}
	return &report.Failure{Ref: o.GetRef(), Source: o.Source, Reason: reason, Message: message}
}

// WrapRequestError converts err into a failure about the object, with the message prefix operation.
// A failure or a cancellation is returned unchanged.
func (o Object) WrapRequestError(operation string, err error) error {
	if _, isFailure := errors.AsType[*report.Failure](err); isFailure || errors.Is(err, context.Canceled) {
		return err
	}
	if IsTransientError(err) {
		return o.NewFailure(report.Errored, "%s: %v", operation, err)
	}
	return o.NewFailure(report.Rejected, "%s: %v", operation, err)
}

// FormatKubectlCommand returns the command that runs verb on the object, for a hint.
func (o Object) FormatKubectlCommand(verb string) string {
	command := "kubectl"
	if namespace := o.GetNamespace(); namespace != "" {
		command += " -n " + namespace
	}
	return fmt.Sprintf("%s %s %s/%s", command, verb, strings.ToLower(o.GetKind()), o.GetName())
}

// ID is an object's identity, which does not depend on its API version.
type ID struct {
	schema.GroupKind
	Namespace, Name string
}

// GetID returns the identity of an object.
func GetID(u *unstructured.Unstructured) ID {
	return ID{u.GroupVersionKind().GroupKind(), u.GetNamespace(), u.GetName()}
}

// GetRef returns the object's name in reports.
func (id ID) GetRef() report.Ref {
	return report.Ref{Kind: id.Kind, Namespace: id.Namespace, Name: id.Name}
}

// String formats id as report.Ref does.
func (id ID) String() string { return id.GetRef().String() }

// FindDuplicates returns a failure for each object that has the ID of an earlier one.
// An object without a namespace is compared as if it were in defaultNamespace.
func FindDuplicates(objects []Object, defaultNamespace string) []error {
	var errs []error
	firstSources := make(map[ID]report.Source, len(objects))
	for _, object := range objects {
		id := GetID(object.Unstructured)
		id.Namespace = cmp.Or(id.Namespace, defaultNamespace)
		if source, found := firstSources[id]; !found {
			firstSources[id] = object.Source
		} else if id.Name != "" {
			failure := object.NewFailure(report.Invalid, "declared twice; the first is at %s", source)
			failure.Hint = "remove or rename one of them, or name only the files that belong together"
			errs = append(errs, failure)
		}
	}
	return errs
}
