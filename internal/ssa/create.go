package ssa

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gkeup/gkeup/internal/kube"
)

var dryRunOptions = kube.WriteOptions{DryRun: true}

// DryRunCreate returns the error with which the server would reject the creation of request.Desired.
func DryRunCreate(ctx context.Context, client *kube.Client, request Request) error {
	_, err := client.ApplyObject(ctx, request.Resource, request.Desired, dryRunOptions)
	return err
}

// DryRunCreateInDefaultNamespace validates an object whose namespace does not exist yet.
// It returns only the errors that request.Desired would have in any namespace.
func DryRunCreateInDefaultNamespace(ctx context.Context, client *kube.Client, request Request) error {
	_, err := client.CreateObject(ctx, request.Resource, kube.WithField(request.Desired, metav1.NamespaceDefault, "metadata", "namespace"), dryRunOptions)
	if kube.IsSchemaError(err) || apierrors.IsInvalid(err) && !kube.IsAdmissionDenied(err) {
		return err
	}
	return nil
}

// DryRunReplace returns the error with which the server would reject request.Desired after the live object is deleted.
func DryRunReplace(ctx context.Context, client *kube.Client, request Request) error {
	_, err := client.CreateObject(ctx, request.Resource, request.Desired, dryRunOptions)
	// The server checks the name last, and the deletion frees the ports and the quota of the live object.
	if apierrors.IsAlreadyExists(err) || kube.HasErrorSubstring(err, "already allocated", "exceeded quota") {
		return nil
	}
	return err
}

// DryRunUpdate returns the error with which the server would reject a PUT of request.Desired.
func DryRunUpdate(ctx context.Context, client *kube.Client, request Request) error {
	_, err := client.UpdateObject(ctx, request.Resource, request.Desired, dryRunOptions)
	return err
}
