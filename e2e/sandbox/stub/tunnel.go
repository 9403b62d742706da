// Package stub simulates the effects of containers, which the sandbox does not run: the servers behind
// webhooks and APIServices, and the programs that create a webhook's certificate.
package stub

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gkeup/gkeup/e2e/sandbox/guest"
	"github.com/gkeup/gkeup/e2e/sandbox/kubelet"
	"github.com/gkeup/gkeup/e2e/sandbox/loop"
	"github.com/gkeup/gkeup/e2e/sandbox/pki"
	"github.com/gkeup/gkeup/e2e/sandbox/web"
)

// Cluster holds the dependencies of one cluster's stubs.
type Cluster struct {
	Clients loop.Clients
	Kubelet *kubelet.Kubelet
	// RootCA signs every serving certificate. The API server trusts it where no caBundle is given.
	RootCA *pki.CA
}

// ServeTunnel accepts the API server's connections to nodes and Services on listener, as Konnectivity
// does on GKE, until ctx is cancelled. It serves them in process, except those to the real node.
func (c Cluster) ServeTunnel(ctx context.Context, listener net.Listener) {
	backendListener := web.NewChannelListener()
	mux := http.NewServeMux()
	mux.Handle("/containerLogs/", c.Kubelet.NewHandler())
	mux.HandleFunc("/", serveBackend)
	backendServer := web.StartServer(backendListener, mux)
	backendServer.SetKeepAlivesEnabled(false) // so that each request checks that its pod still exists
	tunnelServer := web.StartServer(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, found := c.resolveServerName(ctx, r.URL.Hostname())
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		if r.URL.Hostname() == guest.NodeIP {
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
			web.ForwardConnection(conn, guest.KubeletAddress)
			return
		}
		if !found {
			fmt.Fprintf(conn, "HTTP/1.1 503 dial tcp %s: connect: connection refused\r\n\r\n", r.URL.Host)
			conn.Close()
			return
		}
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		backendListener.EnqueueConnection(tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{c.RootCA.IssueCertificate(name).TLS}}))
	}))
	context.AfterFunc(ctx, func() {
		tunnelServer.Close()
		backendServer.Close()
	})
}

// resolveServerName returns the TLS server name of ip, and whether ip is a node or a Service with a listening pod.
func (c Cluster) resolveServerName(ctx context.Context, ip string) (string, bool) {
	if ip == kubelet.NodeIP {
		return ip, true
	}
	list, err := c.Clients.Core.Services("").List(ctx, metav1.ListOptions{}) // older servers cannot select by address
	if err != nil {
		return "", false
	}
	i := slices.IndexFunc(list.Items, func(service corev1.Service) bool { return service.Spec.ClusterIP == ip })
	if i < 0 {
		return "", false
	}
	service := list.Items[i]
	selector := labels.SelectorFromSet(service.Spec.Selector)
	return service.Name + "." + service.Namespace + ".svc", slices.ContainsFunc(c.Kubelet.ListPods(), func(pod *corev1.Pod) bool {
		return pod.Namespace == service.Namespace && selector.Matches(labels.Set(pod.Labels)) && c.Kubelet.IsListening(pod)
	})
}

// serveBackend is the server of every pod: an admission webhook, and an aggregated API with one kind and no objects.
func serveBackend(w http.ResponseWriter, r *http.Request) {
	switch parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/"); {
	case r.Method == http.MethodPost:
		ServeAdmission(w, r)
	case parts[0] != "apis" || len(parts) < 3:
		http.NotFound(w, r)
	case len(parts) == 3:
		web.WriteJSON(w, http.StatusOK, metav1.APIResourceList{
			APIVersion: "v1", Kind: "APIResourceList",
			GroupVersion: parts[1] + "/" + parts[2],
			APIResources: []metav1.APIResource{{Name: "pods", Kind: "PodMetrics", Namespaced: true, Verbs: []string{"get", "list"}}},
		})
	default:
		web.WriteJSON(w, http.StatusOK, jsonObject{"apiVersion": parts[1] + "/" + parts[2], "kind": "PodMetricsList", "items": []jsonObject{}})
	}
}
