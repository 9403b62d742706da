package diagnostics

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/task"
)

// InspectObjects reads the pods and events of objects and returns their diagnoses. It omits an
// object whose namespace cannot be read. With canAddNodes, no scheduling failure is terminal.
func InspectObjects(ctx context.Context, client *kube.Client, objects []kube.Object, canAddNodes bool) map[kube.ID]Diagnosis {
	ctx, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	canNodesRecover := sync.OnceValue(func() bool { return hasNodeConditionTaint(ctx, client) })
	canGainNode := func(d Diagnosis) bool {
		return canAddNodes || strings.Contains(d.Message, "untolerated taint") && canNodesRecover()
	}
	getDelayedClasses := sync.OnceValue(func() map[string]bool { return listDelayedClasses(ctx, client) })
	byNamespace := groupByNamespace(objects)
	results, _ := task.MapConcurrently(ctx, slices.Collect(maps.Keys(byNamespace)), func(namespace string) (map[kube.ID]Diagnosis, error) {
		return inspectNamespace(ctx, client, namespace, byNamespace[namespace], canGainNode) // the caller inspects again after an error
	})
	diagnoses := map[kube.ID]Diagnosis{}
	for _, result := range results {
		maps.Copy(diagnoses, result)
	}
	for _, object := range objects {
		// The controller may drop the event of such a claim, and repeats it only every five minutes once the claim is old.
		id, className := kube.GetID(object.Unstructured), kube.GetField[string](object.Object, "spec.storageClassName")
		if d := diagnoses[id]; !d.IsBenign && d.Reason == "" && isUnusedClaim(object.Unstructured) && getDelayedClasses()[className] {
			diagnoses[id] = awaitingConsumer
		}
	}
	return diagnoses
}

// inspectNamespace diagnoses objects, and then checks each terminal diagnosis against the current state, because events can be stale.
func inspectNamespace(ctx context.Context, client *kube.Client, namespace string, objects []kube.Object, canGainNode func(Diagnosis) bool) (map[kube.ID]Diagnosis, error) {
	snapshot, err := readSnapshot(ctx, client, slices.Concat(buildChildQueries(namespace, objects), buildEventQueries(namespace, objects)), true)
	if err != nil {
		return nil, err
	}
	readCapacity := sync.OnceValues(func() (Snapshot, error) { return readSnapshot(ctx, client, buildCapacityQueries(namespace), true) })
	listServices := sync.OnceValues(func() ([]*unstructured.Unstructured, error) {
		objects, _, err := client.ListObjects(ctx, kube.Query{Resource: services, Namespace: namespace, OmitManagedFields: true})
		return objects, err
	})
	diagnoses := map[kube.ID]Diagnosis{}
	for _, object := range objects {
		d, isTransient := snapshot.DiagnoseObject(object.Unstructured), false
		switch {
		case d.missingReference.name != "":
			isTransient = !d.missingReference.isMissing(ctx, client, namespace)
		case d.Prerequisite == QuotaCapacity:
			capacity, err := readCapacity()
			isTransient = err != nil || len(capacity.terminatingPods) > 0 || hasQuotaRecovered(ctx, client, namespace, d.Message)
		case d.Prerequisite == NodeCapacity:
			capacity, err := readCapacity()
			d, isTransient = d.withAutoscalerEvent(capacity), err != nil || len(capacity.terminatingPods) > 0 || canGainNode(d)
		case isGKEIngress(object.Unstructured):
			if existing, err := listServices(); err == nil {
				d = d.withMissingBackend(FindMissingBackend(object.Unstructured, existing))
			} else if kube.IsTransientError(err) {
				continue
			}
		}
		if isTransient {
			d.TerminalAfter = 0
		}
		diagnoses[kube.GetID(object.Unstructured)] = d
	}
	return diagnoses, nil
}

// ReadPods returns a snapshot of the pods and ReplicaSets of workloads.
func ReadPods(ctx context.Context, client *kube.Client, workloads []kube.Object) (Snapshot, error) {
	var queries []kube.Query
	for namespace, members := range groupByNamespace(workloads) {
		queries = append(queries, buildChildQueries(namespace, members)...)
	}
	return readSnapshot(ctx, client, queries, false)
}

func groupByNamespace(objects []kube.Object) map[string][]kube.Object {
	groups := map[string][]kube.Object{}
	for _, object := range objects {
		groups[object.GetNamespace()] = append(groups[object.GetNamespace()], object)
	}
	return groups
}
