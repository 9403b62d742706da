package deletion

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/report"
)

// IsReferenceable reports whether a pod can depend on an object of this kind.
func IsReferenceable(kind schema.GroupKind) bool {
	return slices.Contains([]schema.GroupKind{kube.ConfigMap, kube.Secret, kube.Claim, kube.ServiceAccount}, kind)
}

// listConsumerQueries returns the lists of the pods and the workloads of namespace, the pods first.
func listConsumerQueries(discovery *kube.Discovery, namespace string) []kube.Query {
	queries := []kube.Query{snapshot.NewConsumerQuery(kube.Pods, namespace)}
	for _, kind := range []schema.GroupKind{kube.Deployment, kube.StatefulSet, kube.DaemonSet, kube.CronJob, kube.Job} {
		if resource, isServed := discovery.GetPreferredResource(kind); isServed {
			queries = append(queries, snapshot.NewConsumerQuery(resource, namespace))
		}
	}
	return queries
}

// IndexConsumers maps each ConfigMap, Secret, ServiceAccount and claim to those of workloads that need it.
// isIgnored receives each of workloads, and a list of it and its controllers.
func IndexConsumers(workloads []*unstructured.Unstructured, isIgnored func(consumer *unstructured.Unstructured, controllers []report.Ref) bool) map[kube.ID][]report.Ref {
	byRef := map[report.Ref]*unstructured.Unstructured{}
	for _, workload := range workloads {
		byRef[kube.GetID(workload).GetRef()] = workload
	}
	consumers := map[kube.ID][]report.Ref{}
	for _, workload := range workloads {
		if workload.GetDeletionTimestamp() != nil || isIgnored(workload, listControllers(workload, byRef)) {
			continue
		}
		for _, id := range kube.ListRequiredObjects(workload) {
			consumers[id] = append(consumers[id], kube.GetID(workload).GetRef())
		}
	}
	return consumers
}

// listControllers returns object and the chain of its controllers. It derives a pod's Deployment from the name of its ReplicaSet.
func listControllers(object *unstructured.Unstructured, byRef map[report.Ref]*unstructured.Unstructured) []report.Ref {
	chain := []report.Ref{kube.GetID(object).GetRef()}
	for current := object; current != nil && len(chain) <= len(byRef); current = byRef[chain[len(chain)-1]] {
		owner := metav1.GetControllerOfNoCopy(current)
		if owner == nil {
			break
		}
		chain = append(chain, report.Ref{Kind: owner.Kind, Namespace: object.GetNamespace(), Name: owner.Name})
		if name, hasHash := strings.CutSuffix(owner.Name, "-"+kube.GetLabel(current, "pod-template-hash")); hasHash && owner.Kind == kube.ReplicaSet.Kind {
			chain = append(chain, report.Ref{Kind: kube.Deployment.Kind, Namespace: object.GetNamespace(), Name: name})
		}
	}
	return chain
}

// consumerIndex is IndexConsumers of one namespace, as it will be once the desired workloads have rolled out.
type consumerIndex struct {
	byID map[kube.ID][]report.Ref
	err  error
}

// getConsumers requires the actions of the prune candidates that are not referenceable.
func (p *pruner) getConsumers(namespace string) consumerIndex {
	if _, found := p.consumers[namespace]; !found {
		p.consumers[namespace] = p.indexConsumers(namespace, func(report.Ref) bool { return false })
	}
	return p.consumers[namespace]
}

// indexConsumers omits the workloads that are deleted, and those with a controller that isIgnored matches.
func (p *pruner) indexConsumers(namespace string, isIgnored func(controller report.Ref) bool) (index consumerIndex) {
	var live, declared []*unstructured.Unstructured
	for i, query := range listConsumerQueries(p.live.Discovery, namespace) {
		list := p.live.List(query)
		live = append(live, list.Objects...)
		if i == 0 || !list.IsUnlistable() {
			index.err = cmp.Or(index.err, list.Err)
		}
	}
	isDeleted := map[report.Ref]bool{}
	for _, candidate := range p.candidates {
		if ref := candidate.Ref; ref.Namespace == namespace || ref.Namespace == "" {
			ref.Namespace = namespace
			isDeleted[ref] = candidate.Action == report.Delete || candidate.Live == nil && candidate.Entry.Name == ""
		}
	}
	rolledOut := map[report.Ref]*plan.Object{}
	for _, object := range p.objects {
		if object.ID.Namespace == namespace && !object.IsSkipped && kube.GetPodSpec(object.Desired.Unstructured) != nil {
			rolledOut[object.ID.GetRef()] = object
			if !object.IsHook() {
				declared = append(declared, object.Desired.Unstructured)
			}
		}
	}
	index.byID = IndexConsumers(live, func(consumer *unstructured.Unstructured, controllers []report.Ref) bool {
		return slices.ContainsFunc(controllers, func(controller report.Ref) bool {
			object := rolledOut[controller]
			return isDeleted[controller] || isIgnored(controller) || object != nil && (kube.GetID(consumer) == object.ID || replacesAllPods(object.Desired.Unstructured))
		})
	})
	for id, refs := range IndexConsumers(declared, func(*unstructured.Unstructured, []report.Ref) bool { return false }) {
		index.byID[id] = append(index.byID[id], refs...)
	}
	return index
}

// replacesAllPods reports whether no pod of an earlier template outlives the rollout of workload.
func replacesAllPods(workload *unstructured.Unstructured) bool {
	spec := kube.GetMap(workload.Object, "spec")
	return kube.GetGroupKind(workload) != kube.CronJob && !kube.GetField[bool](spec, "paused") &&
		kube.GetField[string](spec, "updateStrategy.type") != "OnDelete" && kube.GetField[int64](spec, "updateStrategy.rollingUpdate.partition") == 0
}
