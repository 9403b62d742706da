package diagnostics

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

const (
	// maxSelectorCount is the most workloads that are listed by selector; more share one list of their namespace.
	maxSelectorCount = 4
	// snapshotTimeout limits how long an unreachable server delays a failure report.
	snapshotTimeout = 20 * time.Second
	// maxTerminationOverrun is how long after its grace period a pod still counts as terminating. Later, its node is unreachable or a finalizer holds it.
	maxTerminationOverrun = time.Minute
)

// Snapshot is an index of pods, ReplicaSets and events.
type Snapshot struct {
	// children has the pods and ReplicaSets that are not terminating.
	children, terminatingPods objectsByController
	readAt                    time.Time
	// events has each object's events, oldest first.
	events map[report.Ref][]*corev1.Event
}

// objectsByController has objects by the UID of their controller, or "none", and then by name.
type objectsByController map[types.UID]map[string]*unstructured.Unstructured

func (index objectsByController) addObject(object *unstructured.Unstructured) {
	uid := cmp.Or(metav1.GetControllerOfNoCopy(object), &metav1.OwnerReference{UID: "none"}).UID
	if index[uid] == nil {
		index[uid] = map[string]*unstructured.Unstructured{}
	}
	index[uid][object.GetName()] = object
}

// NewSnapshot indexes objects, which may contain duplicates.
func NewSnapshot(objects []*unstructured.Unstructured) Snapshot {
	s := Snapshot{children: objectsByController{}, terminatingPods: objectsByController{}, readAt: time.Now(), events: map[report.Ref][]*corev1.Event{}}
	for _, object := range objects {
		if kube.GetGroupKind(object) == kube.Event {
			event := kube.ConvertTo[corev1.Event](object.Object)
			event.Message = strings.TrimSpace(event.Message)
			ref := report.Ref{Kind: event.InvolvedObject.Kind, Namespace: event.InvolvedObject.Namespace, Name: event.InvolvedObject.Name}
			s.events[ref] = append(s.events[ref], event)
		} else if deadline := object.GetDeletionTimestamp(); deadline == nil {
			s.children.addObject(object)
		} else if isFinished, _ := kube.GetCompletion(object); kube.GetGroupKind(object) == kube.Pod && !isFinished && s.readAt.Sub(deadline.Time) < maxTerminationOverrun {
			s.terminatingPods.addObject(object)
		}
	}
	for _, events := range s.events {
		slices.SortStableFunc(events, func(a, b *corev1.Event) int { return getEventTime(a).Compare(getEventTime(b)) })
	}
	return s
}

func getEventTime(event *corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.Time
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time)
}

// readSnapshot runs queries concurrently. With ignoreForbidden, a query that returns HTTP 403 has no results.
func readSnapshot(ctx context.Context, client *kube.Client, queries []kube.Query, ignoreForbidden bool) (Snapshot, error) {
	lists, err := task.MapConcurrently(ctx, queries, func(query kube.Query) ([]*unstructured.Unstructured, error) {
		objects, _, err := client.ListObjects(ctx, query)
		if ignoreForbidden && apierrors.IsForbidden(err) {
			return nil, nil
		}
		return objects, err
	})
	return NewSnapshot(slices.Concat(lists...)), err
}

// buildEventQueries selects the Warning events of namespace and, if objects need them, the Normal events of claims and Services.
func buildEventQueries(namespace string, objects []kube.Object) []kube.Query {
	// The events of cluster-scoped objects are in the default namespace.
	warnings := kube.Query{Resource: kube.Events, Namespace: cmp.Or(namespace, metav1.NamespaceDefault), Fields: "type=Warning", OmitManagedFields: true}
	queries := []kube.Query{warnings}
	addNormalEvents := func(kind string, isNeeded func(kube.Object) bool) {
		if slices.ContainsFunc(objects, isNeeded) {
			query := warnings
			query.Fields = "type=Normal,involvedObject.kind=" + kind
			queries = append(queries, query)
		}
	}
	addNormalEvents(kube.Claim.Kind, usesClaims)
	addNormalEvents(kube.Service.Kind, func(object kube.Object) bool {
		return len(kube.GetMaps(object.Object, "status.loadBalancer.ingress")) > 0
	})
	return queries
}

func usesClaims(object kube.Object) bool {
	kind := kube.GetGroupKind(object.Unstructured)
	return kind == kube.Claim || kind == kube.StatefulSet || len(kube.ListClaimNames(object.Unstructured)) > 0
}

// buildChildQueries selects the pods and ReplicaSets of the workloads among objects.
func buildChildQueries(namespace string, objects []kube.Object) (queries []kube.Query) {
	var selectors []string
	for _, object := range objects {
		if kube.GetPodSpec(object.Unstructured) != nil && kube.GetGroupKind(object.Unstructured) != kube.Pod {
			matchLabels, _, _ := unstructured.NestedStringMap(object.Object, "spec", "selector", "matchLabels") // owner references decide; labels only narrow the list
			selectors = append(selectors, labels.SelectorFromSet(matchLabels).String())
		}
	}
	if len(selectors) > maxSelectorCount {
		selectors = []string{""}
	}
	for _, selector := range selectors {
		queries = append(queries,
			kube.Query{Resource: kube.Pods, Namespace: namespace, Labels: selector, OmitManagedFields: true},
			kube.Query{Resource: kube.ReplicaSets, Namespace: namespace, Labels: selector, OmitManagedFields: true, MetadataOnly: true})
	}
	return queries
}

// listChildren returns the objects that owner controls, sorted by name.
func (s Snapshot) listChildren(owner *unstructured.Unstructured) []*unstructured.Unstructured {
	return slices.SortedFunc(maps.Values(s.children[owner.GetUID()]), func(a, b *unstructured.Unstructured) int { return strings.Compare(a.GetName(), b.GetName()) })
}

// GetApplyTime returns when gkeup last changed object, by the server's clock, or the zero time.
func GetApplyTime(object *unstructured.Unstructured) (changedAt time.Time) {
	for _, manager := range kube.ListManagers(object) {
		if manager.Class == kube.Gkeup && manager.Time().After(changedAt) {
			changedAt = manager.Time()
		}
	}
	return changedAt
}

// listEvents returns the events of object since gkeup last changed it, oldest first.
func (s Snapshot) listEvents(object *unstructured.Unstructured) []*corev1.Event {
	changedAt := GetApplyTime(object)
	return slices.DeleteFunc(slices.Clone(s.events[kube.GetID(object).GetRef()]), func(event *corev1.Event) bool {
		return event.InvolvedObject.UID != "" && event.InvolvedObject.UID != object.GetUID() || getEventTime(event).Before(changedAt)
	})
}

// CountReadyPods returns the number of Ready pods that owner controls, directly or through ReplicaSets.
func (s Snapshot) CountReadyPods(owner *unstructured.Unstructured) (count int64) {
	for _, child := range s.children[owner.GetUID()] {
		if count += s.CountReadyPods(child); kube.GetCondition(child, "Ready").IsTrue() {
			count++
		}
	}
	return count
}
