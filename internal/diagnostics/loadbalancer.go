package diagnostics

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

const (
	// maxRetryInterval is the longest backoff of GKE's load balancer controllers.
	maxRetryInterval = 1000 * time.Second
	// warningMargin is how much later than its backoff predicts a controller can repeat a warning.
	warningMargin = 30 * time.Second
)

// The reasons of the events with which GKE's controllers end a sync of a Service or Ingress.
var (
	syncSuccessReasons = []string{"EnsuredLoadBalancer", "SyncLoadBalancerSuccessful"}
	syncFailureReasons = []string{"Translate", "Sync", "SyncLoadBalancerFailed", "SyncExternalLoadBalancerFailed"}
)

// withSyncResult returns d with the result of the last sync among events, the events of the load balancer object since gkeup's last write.
func (d Diagnosis) withSyncResult(object *unstructured.Unstructured, events []*corev1.Event, now time.Time) Diagnosis {
	var succeededAt time.Time
	var warning *corev1.Event
	for _, event := range events {
		switch {
		case slices.Contains(syncSuccessReasons, event.Reason):
			succeededAt = getEventTime(event)
		case event.Type != corev1.EventTypeWarning, kube.HasAnySubstring(event.Message, "could not find service", "could not find port"): // see FindMissingBackend
		case slices.Contains(syncFailureReasons, event.Reason):
			warning = event
		}
	}
	if warning == nil || !isWarningCurrent(object, warning, succeededAt, now) {
		d.IsSynced = succeededAt.After(GetApplyTime(object))
		return d
	}
	d.ContradictsReady, d.RejectedAt = true, getEventTime(warning)
	hasAddress := len(kube.GetMaps(object.Object, "status.loadBalancer.ingress")) > 0
	if warning.Reason == "Translate" && d.TerminalAfter == 0 && hasAddress {
		d.TerminalAfter, d.Prerequisite = longGracePeriod, ReferencedObject
	}
	return d
}

// isWarningCurrent reports whether no success has followed warning, and its repetition is not overdue. An Ingress's controller reports no success,
// but it repeats a warning with exponential backoff, so after about as long as the error has lasted.
func isWarningCurrent(object *unstructured.Unstructured, warning *corev1.Event, succeededAt, now time.Time) bool {
	warnedAt := getEventTime(warning)
	hasLaterStatus := slices.ContainsFunc(kube.ListManagers(object), func(manager kube.Manager) bool {
		return !manager.IsSpecWriter() && !manager.Time().Before(warnedAt)
	})
	retryInterval := min(warnedAt.Sub(cmp.Or(warning.FirstTimestamp.Time, warnedAt)), maxRetryInterval)
	return !hasLaterStatus && succeededAt.Before(warnedAt) && now.Sub(warnedAt) < retryInterval+warningMargin
}

func diagnoseLoadBalancer(object *unstructured.Unstructured, events []*corev1.Event) Diagnosis {
	diagnosis := diagnoseWarnings(events)
	switch requestedIP := kube.GetField[string](object.Object, "spec.loadBalancerIP"); {
	case requestedIP != "" && strings.Contains(diagnosis.Message, "is neither static nor assigned") && strings.Contains(diagnosis.Message, requestedIP):
		diagnosis.TerminalAfter, diagnosis.Hint = shortGracePeriod, "reserve the address in the cluster's region (gcloud compute addresses create), or remove loadBalancerIP"
	case strings.Contains(diagnosis.Message, "doesn't translate to an existing static IP"):
		diagnosis.TerminalAfter, diagnosis.Prerequisite = longGracePeriod, ReferencedObject
		diagnosis.Hint = "reserve the address: gcloud compute addresses create " + kube.GetAnnotation(object, "kubernetes.io/ingress.global-static-ip-name") + " --global"
		if name := kube.GetAnnotation(object, "kubernetes.io/ingress.regional-static-ip-name"); name != "" {
			diagnosis.Hint = "reserve the address: gcloud compute addresses create " + name + " --region REGION --subnet SUBNET"
		}
	case diagnosis.Reason == "" && kube.GetGroupKind(object) == kube.Ingress && kube.GetAnnotation(object, ingressClassAnnotation) == "" &&
		strings.HasPrefix(kube.GetField[string](object.Object, "spec.ingressClassName"), "gce"):
		diagnosis.Reason, diagnosis.Message = "NoController", "GKE ignores spec.ingressClassName: use the annotation kubernetes.io/ingress.class"
	}
	return diagnosis
}

// ReportFirewallWarnings logs the Normal events in which GKE requests a firewall rule for a written load balancer
// among objects. In a Shared VPC the load balancer has an address, but receives no traffic until that rule exists.
func ReportFirewallWarnings(ctx context.Context, client *kube.Client, objects []*kube.Live, progress report.Progress) {
	ctx, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	written := slices.DeleteFunc(slices.Clone(objects), func(live *kube.Live) bool { return !live.Written || !kube.IsLoadBalancer(live.Unstructured) })
	queries := map[kube.Query]bool{}
	for _, live := range written {
		for _, reason := range []string{"LoadBalancerManualChange", "XPN"} {
			queries[kube.Query{Resource: kube.Events, Namespace: live.GetNamespace(), Fields: "reason=" + reason}] = true
		}
	}
	snapshot, _ := readSnapshot(ctx, client, slices.Collect(maps.Keys(queries)), true) // the warning is optional
	for _, live := range written {
		if events := snapshot.events[live.GetRef()]; len(events) > 0 {
			progress.LogWarningf(live.Source, live.GetRef(), "%s", events[len(events)-1].Message)
		}
	}
}
