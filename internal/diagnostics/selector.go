package diagnostics

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// labelledPod has the labels of a pod or a pod template, and the name of the object that they are from.
type labelledPod struct {
	name   string
	labels labels.Set
}

// CheckSelectors returns a failure for each of services whose selector matches no pod template of releaseObjects and no pod.
// It lists pods only if no template matches, and accepts a Service whose pods it may not
// list, or whose namespace has neither, because that Service is deployed ahead of its workload.
func CheckSelectors(ctx context.Context, client *kube.Client, services []kube.Object, releaseObjects []*unstructured.Unstructured) ([]*report.Failure, error) {
	var failures []*report.Failure
	for namespace, members := range groupByNamespace(services) {
		candidates := collectLabelledPods(releaseObjects, namespace)
		isMatched := func(service kube.Object) bool { return hasMatchingPod(getSelector(service), candidates) }
		if members = slices.DeleteFunc(members, isMatched); len(members) == 0 {
			continue
		}
		pods, _, err := client.ListObjects(ctx, kube.Query{Resource: kube.Pods, Namespace: namespace, MetadataOnly: true, OmitManagedFields: true})
		if apierrors.IsForbidden(err) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("listing the pods of the namespace %s: %w", namespace, err)
		}
		for _, pod := range pods {
			if pod.GetDeletionTimestamp() == nil {
				candidates = append(candidates, labelledPod{"Pod/" + pod.GetName(), pod.GetLabels()})
			}
		}
		if len(candidates) == 0 {
			continue
		}
		for _, service := range slices.DeleteFunc(members, isMatched) {
			failures = append(failures, newSelectorFailure(service, candidates))
		}
	}
	return failures, nil
}

// collectLabelledPods returns the pod templates among objects that are in namespace.
func collectLabelledPods(objects []*unstructured.Unstructured, namespace string) (pods []labelledPod) {
	for _, object := range objects {
		if template := kube.GetPodTemplate(object); template != nil && object.GetNamespace() == namespace {
			podLabels, _, _ := unstructured.NestedStringMap(template, "metadata", "labels")
			pods = append(pods, labelledPod{object.GetKind() + "/" + object.GetName(), podLabels})
		}
	}
	return pods
}

func getSelector(service kube.Object) labels.Set {
	selector, _, _ := unstructured.NestedStringMap(service.Object, "spec", "selector")
	return selector
}

// hasMatchingPod is true for an empty selector, with which the endpoints are written by another client.
func hasMatchingPod(selector labels.Set, pods []labelledPod) bool {
	return len(selector) == 0 || slices.ContainsFunc(pods, func(pod labelledPod) bool { return selector.AsSelectorPreValidated().Matches(pod.labels) })
}

func newSelectorFailure(service kube.Object, pods []labelledPod) *report.Failure {
	selector := getSelector(service)
	nearest := slices.MaxFunc(pods, func(a, b labelledPod) int { return scoreLabels(selector, a.labels) - scoreLabels(selector, b.labels) })
	failure := service.NewFailure("NoEndpoints", "its selector %s matches no pod and no pod template of the release; the nearest labels are %s, of %s",
		selector, nearest.labels, nearest.name)
	failure.Hint = `correct spec.selector; if the pods are deployed later, annotate the Service with gkeup/wait: "false"`
	return failure
}

// scoreLabels counts the leading characters that podLabels has of each KEY=VALUE of selector.
func scoreLabels(selector, podLabels labels.Set) (score int) {
	for key, value := range selector {
		longest := 0
		for podKey, podValue := range podLabels {
			expected, actual := key+"="+value, podKey+"="+podValue
			length := 0
			for length < min(len(expected), len(actual)) && expected[length] == actual[length] {
				length++
			}
			longest = max(longest, length)
		}
		score += longest
	}
	return score
}
