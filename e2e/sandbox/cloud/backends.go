package cloud

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gkeup/gkeup/e2e/sandbox/loop"
)

// backendPollInterval replaces the watches through which the real controllers observe Services and Gateways.
const backendPollInterval = time.Second

var (
	httpRoutes     = gateways.resource.GroupVersion().WithResource("httproutes")
	backendConfigs = schema.GroupVersionResource{Group: "cloud.google.com", Version: "v1", Resource: "backendconfigs"}
)

// checkIngressBackends returns ingress-gce's message for the first backend of an Ingress that is invalid, or "".
func (c *Cloud) checkIngressBackends(ctx context.Context, target *object) (string, error) {
	if target.GetKind() != "Ingress" {
		return "", nil
	}
	var ingress networkingv1.Ingress
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(target.Object, &ingress); err != nil {
		return "", err
	}
	backends := []*networkingv1.IngressServiceBackend{cmp.Or(ingress.Spec.DefaultBackend, &networkingv1.IngressBackend{}).Service}
	for _, rule := range ingress.Spec.Rules {
		for _, path := range cmp.Or(rule.HTTP, &networkingv1.HTTPIngressRuleValue{}).Paths {
			backends = append(backends, path.Backend.Service)
		}
	}
	for _, backend := range backends {
		if backend == nil {
			continue
		}
		name := ingress.Namespace + "/" + backend.Name
		switch service, err := c.clients.Core.Services(ingress.Namespace).Get(ctx, backend.Name, metav1.GetOptions{}); {
		case apierrors.IsNotFound(err):
			return fmt.Sprintf("could not find service %q", name), nil
		case err != nil:
			return "", err
		case !slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool {
			return port.Port == backend.Port.Number || port.Name != "" && port.Name == backend.Port.Name
		}):
			return fmt.Sprintf("could not find port %q in service %q", backend.Port.String(), name), nil
		case !c.hasBackendConfig(ctx, service):
			return fmt.Sprintf("error getting BackendConfig for port %q on service %q, err: no BackendConfig for service port exists.", backend.Port.String(), name), nil
		}
	}
	return "", nil
}

// hasBackendConfig reports whether the default BackendConfig of service exists, if it names one.
func (c *Cloud) hasBackendConfig(ctx context.Context, service *corev1.Service) bool {
	var names struct{ Default string }
	if json.Unmarshal([]byte(service.Annotations["cloud.google.com/backend-config"]), &names) != nil || names.Default == "" {
		return true
	}
	_, err := c.clients.Dynamic.Resource(backendConfigs).Namespace(service.Namespace).Get(ctx, names.Default, metav1.GetOptions{})
	return err == nil
}

func (c *Cloud) startRouteController(ctx context.Context) {
	loop.StartController(ctx, c.clients.Dynamic.Resource(httpRoutes), loop.Controller[*object]{ObjectType: &object{}, Reconcile: c.reconcileRoute})
}

// reconcileRoute writes a status entry for each parent Gateway that exists. As the
// Gateway API specifies, no controller reports on a reference to a nonexistent Gateway.
func (c *Cloud) reconcileRoute(ctx context.Context, route *object) (time.Duration, error) {
	resolvedRefs, err := c.resolveRouteBackends(ctx, route)
	if err != nil {
		return 0, err
	}
	var parents []any
	for _, parentRef := range listMaps(route.Object, "spec", "parentRefs") {
		namespace, _ := parentRef["namespace"].(string)
		if _, err := c.clients.Dynamic.Resource(gateways.resource).Namespace(cmp.Or(namespace, route.GetNamespace())).Get(ctx, fmt.Sprint(parentRef["name"]), metav1.GetOptions{}); err == nil {
			conditions := []any{newRouteCondition(route, "Accepted", "True", "Accepted", ""), resolvedRefs}
			parents = append(parents, jsonMap{"parentRef": parentRef, "controllerName": "networking.gke.io/gateway", "conditions": conditions})
		}
	}
	if current, _, _ := unstructured.NestedSlice(route.Object, "status", "parents"); len(parents) == 0 || reflect.DeepEqual(current, parents) {
		return backendPollInterval, nil
	}
	routeController := controller{resource: httpRoutes, component: gateways.component, cloud: c}
	return backendPollInterval, routeController.patchObject(ctx, route, jsonMap{"status": jsonMap{"parents": parents}}, "status")
}

// resolveRouteBackends returns the ResolvedRefs condition of route.
func (c *Cloud) resolveRouteBackends(ctx context.Context, route *object) (jsonMap, error) {
	for _, rule := range listMaps(route.Object, "spec", "rules") {
		for _, backendRef := range listMaps(rule, "backendRefs") {
			if _, err := c.clients.Core.Services(route.GetNamespace()).Get(ctx, fmt.Sprint(backendRef["name"]), metav1.GetOptions{}); apierrors.IsNotFound(err) {
				return newRouteCondition(route, "ResolvedRefs", "False", "BackendNotFound", err.Error()), nil
			} else if err != nil {
				return nil, err
			}
		}
	}
	return newRouteCondition(route, "ResolvedRefs", "True", "ResolvedRefs", ""), nil
}

// newRouteCondition has a constant lastTransitionTime, so that an unchanged status compares equal.
func newRouteCondition(route *object, conditionType, status, reason, message string) jsonMap {
	return jsonMap{"type": conditionType, "status": status, "reason": reason, "message": message,
		"observedGeneration": route.GetGeneration(), "lastTransitionTime": route.GetCreationTimestamp().UTC().Format(time.RFC3339)}
}

func listMaps(content jsonMap, path ...string) (maps []jsonMap) {
	items, _, _ := unstructured.NestedSlice(content, path...)
	for _, item := range items {
		maps = append(maps, item.(jsonMap))
	}
	return maps
}
