// Package kubelet simulates every node of a cluster. It runs no containers: it writes the statuses,
// events and logs of a kubelet, as configured by each container's SANDBOX_ variables.
package kubelet

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/gkeup/gkeup/e2e/sandbox/guest"
	"github.com/gkeup/gkeup/e2e/sandbox/loop"
)

// Program simulates the effect of a container's process on the cluster. It receives the image
// and the expanded arguments. An error makes the container exit with code 1.
type Program func(ctx context.Context, image string, args []string) error

// Kubelet simulates the nodes of one cluster.
type Kubelet struct {
	cluster            string
	core               typedcorev1.CoreV1Interface
	events, autoscaler record.EventRecorder
	runProgram         Program
	store              cache.Store

	mu            sync.Mutex
	pools         []Pool
	scaledSizes   map[string]int
	needsNodeSync bool
	nodeDelay     time.Duration
	pods          map[types.UID]*podState
	podCount      int
	evicted       map[string]bool
}

// New returns the Kubelet of cluster. SetPools can be called before Start.
func New(cluster string) *Kubelet {
	return &Kubelet{cluster: cluster, scaledSizes: map[string]int{}, pods: map[types.UID]*podState{}, evicted: map[string]bool{}}
}

// Start registers the first nodes, and runs nodes and pods until ctx ends.
func (k *Kubelet) Start(ctx context.Context, clients loop.Clients, program Program) {
	k.core, k.runProgram = clients.Core, program
	k.events, k.autoscaler = clients.NewEventRecorder(ctx, "kubelet"), clients.NewEventRecorder(ctx, "cluster-autoscaler")
	k.store = loop.StartController(ctx, k.core.Pods(""), loop.Controller[*corev1.Pod]{ObjectType: &corev1.Pod{}, Reconcile: k.syncPod, OnDelete: k.deletePodState})
	nodes := map[string]*nodeState{}
	k.reconcileNodes(ctx, nodes)
	go func() {
		for tick := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-tick {
			k.reconcileNodes(ctx, nodes)
		}
	}()
}

// ListPods returns every pod from the cache. The caller must not modify them.
func (k *Kubelet) ListPods() []*corev1.Pod {
	var pods []*corev1.Pod
	for _, pod := range k.store.List() {
		pods = append(pods, pod.(*corev1.Pod))
	}
	return pods
}

// IsListening reports whether the pod is Ready and would accept a connection.
func (k *Kubelet) IsListening(pod *corev1.Pod) bool {
	state := k.getPodState(pod)
	state.mu.Lock()
	defer state.mu.Unlock()
	for _, spec := range pod.Spec.Containers {
		if c := state.containers[spec.Name]; c == nil || !c.status.Ready || time.Since(c.startedAt) < c.behavior.listenDelay {
			return false
		}
	}
	return true
}

func (k *Kubelet) getPodState(pod *corev1.Pod) *podState {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.pods[pod.UID] == nil {
		k.podCount++
		ip := fmt.Sprintf("198.18.%d.%d", k.podCount/250%256, k.podCount%250+1)
		k.pods[pod.UID] = &podState{kubelet: k, ip: ip, startTime: metav1.Now().Rfc3339Copy(), containers: map[string]*container{}}
	}
	return k.pods[pod.UID]
}

func (k *Kubelet) deletePodState(pod *corev1.Pod) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.pods, pod.UID)
}

// isFirstEviction returns true once per name or generateName.
func (k *Kubelet) isFirstEviction(pod *corev1.Pod) bool {
	key := pod.Namespace + "/" + pod.GenerateName
	if pod.GenerateName == "" {
		key += pod.Name
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	first := !k.evicted[key]
	k.evicted[key] = true
	return first
}

func (k *Kubelet) syncPod(ctx context.Context, pod *corev1.Pod) (time.Duration, error) {
	switch pod.Spec.NodeName {
	case "":
		k.simulateScaleUp(pod)
		return 0, nil
	case guest.NodeName:
		return 0, nil
	}
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		if pod.DeletionTimestamp != nil {
			return 0, k.deletePod(ctx, pod)
		}
		return 0, nil
	}
	status, requeueDelay := k.getPodState(pod).updateState(ctx, pod)
	if equality.Semantic.DeepEqual(status, pod.Status) {
		return requeueDelay, nil
	}
	updated := *pod
	updated.Status = status
	_, err := k.core.Pods(pod.Namespace).UpdateStatus(ctx, &updated, metav1.UpdateOptions{})
	return requeueDelay, err
}

func (k *Kubelet) deletePod(ctx context.Context, pod *corev1.Pod) error {
	options := metav1.DeleteOptions{GracePeriodSeconds: new(int64), Preconditions: &metav1.Preconditions{UID: &pod.UID}}
	return ignoreNotFound(k.core.Pods(pod.Namespace).Delete(ctx, pod.Name, options))
}
