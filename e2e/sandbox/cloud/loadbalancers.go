package cloud

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"

	"github.com/gkeup/gkeup/e2e/sandbox/loop"
	"github.com/gkeup/gkeup/e2e/sandbox/web"
)

// The annotations that configure a load balancer; see docs/sandbox.md.
const (
	addressKey      = "sandbox/address"
	addressAfterKey = "sandbox/address-after"
	warningKey      = "sandbox/warning"
	serveAfterKey   = "sandbox/serve-after"
	deleteAfterKey  = "sandbox/delete-after"
	portKey         = "sandbox/port"
)

const (
	// staticAddressKey is GKE's annotation that names the reserved address of a Service. Every name exists.
	staticAddressKey   = "networking.gke.io/load-balancer-ip-addresses"
	addressChangeDelay = 4 * time.Second
)

var crds = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// loadBalancer is a cloud load balancer or a network endpoint group.
type loadBalancer struct {
	name, ip, addressName        string
	createdAt, deletionStartedAt time.Time
	// publishedState identifies the last status that was written.
	publishedState string
	// warmUpPeriod is the current value of sandbox/serve-after.
	warmUpPeriod atomic.Int64
	// closeServers is nil until startServers has run.
	closeServers context.CancelFunc
}

// controller reconciles one loadBalancerKind.
type controller struct {
	loadBalancerKind
	cloud  *Cloud
	events record.EventRecorder
}

func (c *Cloud) startLoadBalancerControllers(ctx context.Context) {
	startKind := func(k loadBalancerKind) {
		ctrl := controller{k, c, c.clients.NewEventRecorder(ctx, k.component)}
		loop.StartController(ctx, c.clients.Dynamic.Resource(k.resource), loop.Controller[*object]{ObjectType: &object{}, Reconcile: ctrl.reconcileObject})
	}
	startKind(services)
	startKind(ingresses)
	c.startWhenServed(ctx, gateways.resource, func() { startKind(gateways) })
	c.startWhenServed(ctx, httpRoutes, func() { c.startRouteController(ctx) })
	c.startWhenServed(ctx, endpointGroups, func() { c.startEndpointGroupControllers(ctx) })
}

// startWhenServed calls start once the CRD of resource is installed.
func (c *Cloud) startWhenServed(ctx context.Context, resource schema.GroupVersionResource, start func()) {
	start = sync.OnceFunc(start)
	loop.StartController(ctx, c.clients.Dynamic.Resource(crds), loop.Controller[*object]{
		ObjectType: &object{}, FieldSelector: "metadata.name=" + resource.GroupResource().String(),
		Reconcile: func(ctx context.Context, _ *object) (time.Duration, error) {
			_, err := c.clients.Dynamic.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
			if err == nil {
				start()
			}
			return 0, err
		},
	})
}

func (c controller) reconcileObject(ctx context.Context, target *object) (time.Duration, error) {
	isRequested, hasFinalizer := c.needsLoadBalancer(target) && target.GetDeletionTimestamp() == nil, slices.Contains(target.GetFinalizers(), c.finalizer)
	switch {
	case isRequested && hasFinalizer:
		return c.ensureLoadBalancer(ctx, target)
	case isRequested:
		c.events.Event(target, corev1.EventTypeNormal, c.ensuringReason, "Ensuring load balancer")
		return 0, c.setFinalizers(ctx, target, append(target.GetFinalizers(), c.finalizer))
	case hasFinalizer:
		return c.deleteLoadBalancer(ctx, target)
	}
	return 0, nil
}

func (c controller) ensureLoadBalancer(ctx context.Context, target *object) (requeueDelay time.Duration, err error) {
	if message, err := c.cloud.checkIngressBackends(ctx, target); message != "" || err != nil {
		if err == nil {
			c.events.Event(target, corev1.EventTypeWarning, "Translate", "Translation failed: invalid ingress spec: "+message)
		}
		return backendPollInterval, err
	}
	balancer := c.cloud.getLoadBalancer(target)
	warning, remaining := target.GetAnnotations()[warningKey], getDelay(target, addressAfterKey)-time.Since(balancer.createdAt)
	if name := target.GetAnnotations()[staticAddressKey]; name != "" && name != balancer.addressName {
		balancer.addressName, balancer.ip, balancer.createdAt = name, web.NewLoopbackIP(), time.Now()
		if balancer.publishedState != "" { // the forwarding rule is created again, and the status keeps the old address meanwhile
			balancer.createdAt = balancer.createdAt.Add(addressChangeDelay)
		}
	}
	if delay := time.Until(balancer.createdAt); delay > 0 {
		return delay, nil
	}
	// A loopback address simulates a reserved address.
	if ip := getSpecField(target, "loadBalancerIP"); strings.HasPrefix(ip, "127.") {
		balancer.ip = ip
	} else if ip != "" {
		warning, remaining = fmt.Sprintf("requested ip %q is neither static nor assigned to the LB", ip), loop.Never
	}
	var addresses []address
	if remaining <= 0 {
		addresses = listAddresses(target, balancer.ip)
		c.startServers(ctx, target, balancer)
	} else if requeueDelay = remaining; warning != "" {
		c.events.Event(target, corev1.EventTypeWarning, c.failureReason, c.failurePrefix+warning)
		requeueDelay = min(remaining, 2*time.Second)
	}
	state := fmt.Sprint(addresses, target.GetGeneration())
	if state == balancer.publishedState {
		return requeueDelay, nil
	}
	if err := c.patchObject(ctx, target, jsonMap{"status": c.buildStatus(target, addresses)}, "status"); err != nil {
		return 0, err
	}
	if balancer.publishedState = state; remaining <= 0 {
		c.events.Event(target, corev1.EventTypeNormal, c.ensuredReason, "Ensured load balancer")
	}
	return requeueDelay, nil
}

func (c controller) deleteLoadBalancer(ctx context.Context, target *object) (time.Duration, error) {
	balancer := c.cloud.getLoadBalancer(target)
	if balancer.deletionStartedAt.IsZero() {
		balancer.deletionStartedAt = time.Now()
		c.events.Event(target, corev1.EventTypeNormal, "DeletingLoadBalancer", "Deleting load balancer")
	}
	// The minimum delay makes a client that does not wait leak the load balancer.
	if remaining := cmp.Or(getDelay(target, deleteAfterKey), 300*time.Millisecond) - time.Since(balancer.deletionStartedAt); remaining > 0 {
		return remaining, nil
	}
	if balancer.closeServers != nil {
		balancer.closeServers()
	}
	c.cloud.forgetLoadBalancer(target)
	c.events.Event(target, corev1.EventTypeNormal, "DeletedLoadBalancer", "Deleted load balancer")
	return 0, c.setFinalizers(ctx, target, slices.DeleteFunc(target.GetFinalizers(), func(f string) bool { return f == c.finalizer }))
}

func (c *Cloud) getLoadBalancer(target *object) *loadBalancer {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.loadBalancers[target.GetUID()] == nil {
		name := target.GetNamespace() + "/" + target.GetKind() + "/" + target.GetName()
		c.loadBalancers[target.GetUID()] = &loadBalancer{name: name, ip: web.NewLoopbackIP(), createdAt: time.Now()}
	}
	return c.loadBalancers[target.GetUID()]
}

func (c *Cloud) forgetLoadBalancer(target *object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.loadBalancers, target.GetUID())
}

// startServers serves HTTP on each port of the load balancer that the process can bind.
func (c controller) startServers(ctx context.Context, target *object, balancer *loadBalancer) {
	if balancer.warmUpPeriod.Store(int64(getDelay(target, serveAfterKey))); balancer.closeServers != nil {
		return
	}
	ctx, balancer.closeServers = context.WithCancel(ctx)
	ports := []string{cmp.Or(target.GetAnnotations()[portKey], "80")}
	entries, _, _ := unstructured.NestedSlice(target.Object, "spec", c.portsField)
	for _, entry := range entries {
		ports = append(ports, fmt.Sprint(entry.(jsonMap)["port"]))
	}
	startedAt := time.Now()
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch age, warmUpPeriod := time.Since(startedAt), time.Duration(balancer.warmUpPeriod.Load()); {
		case r.Header.Get("Authorization") != "":
			http.Error(w, "credentials were sent to a load balancer", http.StatusBadRequest)
		case age < warmUpPeriod/2:
			http.NotFound(w, r)
		case age < warmUpPeriod:
			http.Error(w, "Server Error", http.StatusBadGateway)
		default:
			fmt.Fprintln(w, "Hello from", balancer.name)
		}
	})
	for _, port := range ports {
		if listener, err := net.Listen("tcp", net.JoinHostPort(balancer.ip, port)); err == nil {
			server := web.StartServer(listener, handler)
			context.AfterFunc(ctx, func() { server.Close() })
		}
	}
}

func (c controller) setFinalizers(ctx context.Context, target *object, finalizers []string) error {
	return c.patchObject(ctx, target, jsonMap{"metadata": jsonMap{"resourceVersion": target.GetResourceVersion(), "finalizers": finalizers}})
}

func (c controller) patchObject(ctx context.Context, target *object, patch jsonMap, subresource ...string) error {
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = c.cloud.clients.Dynamic.Resource(c.resource).Namespace(target.GetNamespace()).
		Patch(ctx, target.GetName(), types.MergePatchType, body, metav1.PatchOptions{FieldManager: c.component}, subresource...)
	return err
}

// getDelay parses the annotation key. An invalid duration is infinite, so that its test fails.
func getDelay(target *object, key string) time.Duration {
	d, err := loop.ParseDuration(target.GetAnnotations()[key])
	if err != nil {
		return loop.Never
	}
	return d
}
