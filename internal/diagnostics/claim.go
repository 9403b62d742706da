package diagnostics

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
)

var (
	storageClasses   = kube.Resource{GroupVersionKind: kube.StorageClass.WithVersion("v1"), Plural: "storageclasses"}
	awaitingConsumer = Diagnosis{IsBenign: true, Message: "it is bound when a pod first uses it"}
)

func diagnoseClaim(name string, events []*corev1.Event) Diagnosis {
	diagnosis := diagnoseWarnings(events)
	for _, event := range events {
		switch isWarning := event.Type == corev1.EventTypeWarning; {
		case event.Reason == "WaitForFirstConsumer":
			diagnosis = awaitingConsumer
		case diagnosis.IsBenign && !isWarning: // the wait for the consuming pod covers provisioning
		case isWarning || !strings.Contains(diagnosis.Reason, "Failed"):
			diagnosis.IsBenign, diagnosis.Reason, diagnosis.Message = false, event.Reason, fmt.Sprintf("claim %s is not bound: %s", name, event.Message)
		}
	}
	if strings.Contains(diagnosis.Message, "storageclass") && strings.Contains(diagnosis.Message, "not found") {
		// A statically provisioned volume can still bind with a class name that has no StorageClass.
		diagnosis.TerminalAfter, diagnosis.Hint = longGracePeriod+shortGracePeriod, "kubectl get storageclasses"
	}
	return diagnosis
}

// listDelayedClasses returns the storage classes that bind a claim only for a pod. It is empty if they cannot be listed.
func listDelayedClasses(ctx context.Context, client *kube.Client) map[string]bool {
	classes, _, _ := client.ListObjects(ctx, kube.Query{Resource: storageClasses, OmitManagedFields: true}) // the claim's event then decides
	isDelayed := map[string]bool{}
	for _, class := range classes {
		isDelayed[class.GetName()] = class.Object["volumeBindingMode"] == string(storagev1.VolumeBindingWaitForFirstConsumer)
	}
	return isDelayed
}

// isUnusedClaim reports whether object is a claim that has neither a volume nor a scheduled pod.
func isUnusedClaim(object *unstructured.Unstructured) bool {
	return kube.GetGroupKind(object) == kube.Claim && kube.GetField[string](object.Object, "spec.volumeName") == "" &&
		kube.GetAnnotation(object, "volume.kubernetes.io/selected-node") == ""
}
