package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

// stablePodCount is spec.replicas in testdata/chaos/canary.yaml, whose rollout permits no unavailable pod.
const stablePodCount = 2

var chaosPods = schema.GroupVersionResource{Version: "v1", Resource: "pods"}

// TestChaosCanary kills a run with a canary before and after each of its writes. The next run deploys the new or the old version.
func TestChaosCanary(t *testing.T) {
	t.Parallel()
	shared := newProxiedSandbox(t)
	if _, err := shared.StartCluster(chaosClusterName); err != nil {
		t.Fatal(err)
	}
	scenario := &chaosScenario{getSandbox: func(*testing.T) *proxiedSandbox { return shared }, steps: []scenarioStep{
		{command: formatCanaryCommand(1)},
		{command: formatCanaryCommand(2), expected: stateSnapshot{"created and deleted": "DELETE deployments/web-canary", "deployments/web": "web:2"}},
	}}
	scenario.recordBaseline(t)
	points := shuffleSlice(rand.New(rand.NewPCG(getSeed(t), 0)), scenario.listKillPoints(1))
	t.Logf("%d kill points", len(points))
	cases := map[string]func(*testing.T){}
	for index := range getCaseCount(2, 2*len(points)) {
		cases[fmt.Sprintf("%03d", index)] = func(t *testing.T) { killCanaryRun(t, newChaosClient(t, shared), points[index/2], 1+index%2) }
	}
	runConcurrently(t, 6, cases)
}

func formatCanaryCommand(version int) string {
	return fmt.Sprint("apply -f canary.yaml --vars VERSION=", version)
}

func killCanaryRun(t *testing.T, c *chaosClient, point killPoint, nextVersion int) {
	c.mustRunGkeup(t, c.buildArgs(formatCanaryCommand(1))...)
	getMinReadyCount := watchStablePods(t, c)
	c.takeWrites()
	c.runUntilKilled(t, point, c.buildArgs(formatCanaryCommand(2)))
	args := c.buildArgs(formatCanaryCommand(nextVersion))
	result := c.mustRunGkeup(t, args...)

	states := c.readObjectStates(t)
	for name, state := range states {
		if strings.Contains(name+state, "web-canary") { // the state of the record has its entries
			t.Errorf("expected no object or entry of the canary, actual %s: %s\n%s", name, state, result.Log)
		}
	}
	assertContains(t, states["deployments/web"], fmt.Sprint("web:", nextVersion), "2 of 2 ready")
	assertContains(t, states["configmaps/settings"], fmt.Sprintf(`"VERSION":"%d"`, nextVersion))
	if actual := getMinReadyCount(); actual != stablePodCount {
		t.Errorf("expected a minimum of %d ready stable pods, actual %d", stablePodCount, actual)
	}
	c.assertNoOp(t, args...)
}

// watchStablePods follows every change of the pods of web. The result ends that, and returns the lowest number of ready pods.
func watchStablePods(t *testing.T, c *chaosClient) (getMinReadyCount func() int) {
	client, options := c.getAdminClient(t, chaosPods), metav1.ListOptions{LabelSelector: "app=web,!gkeup/track"}
	list := must(client.List(t.Context(), options))(t)
	options.ResourceVersion = list.GetResourceVersion()
	watcher := must(client.Watch(t.Context(), options))(t)
	readyPods := map[string]bool{}
	observePod := func(pod *unstructured.Unstructured, isDeleted bool) {
		delete(readyPods, pod.GetName())
		if !isDeleted && isServingPod(pod) {
			readyPods[pod.GetName()] = true
		}
	}
	for _, pod := range list.Items {
		observePod(&pod, false)
	}
	minCount := make(chan int, 1)
	go func() {
		count := len(readyPods)
		for event := range watcher.ResultChan() {
			if pod, isPod := event.Object.(*unstructured.Unstructured); isPod && event.Type != watch.Error {
				observePod(pod, event.Type == watch.Deleted)
				count = min(count, len(readyPods))
			}
		}
		minCount <- count
	}()
	return func() int {
		if len(minCount) > 0 {
			t.Error("the watch of the stable pods ended before the last run")
		}
		watcher.Stop()
		return <-minCount
	}
}

func isServingPod(object *unstructured.Unstructured) bool {
	var pod corev1.Pod
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &pod)
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
			return err == nil && pod.DeletionTimestamp == nil
		}
	}
	return false
}
