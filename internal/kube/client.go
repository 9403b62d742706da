package kube

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// Client sends requests to one cluster. It is safe for concurrent use.
type Client struct {
	// Timeout limits each wait for a condition in the cluster.
	Timeout time.Duration

	rest      *rest.RESTClient
	discovery *atomic.Pointer[Discovery]
	sender    requestSender
}

// NewClientForConfig returns a client that has sent no request. It calls onWarning,
// possibly from several goroutines, once for each distinct warning.
func NewClientForConfig(config *rest.Config, timeout time.Duration, onWarning func(message string)) (*Client, error) {
	warnings := &warningHandler{onWarning: onWarning}
	config = dynamic.ConfigFor(config)
	config.QPS = -1 // the server enforces priority and fairness, and task.MaxConcurrency limits the fan-out
	config.UserAgent = "gkeup"
	config.WarningHandlerWithContext = warnings
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("creating the Kubernetes client: %w", err)
	}
	c := &Client{Timeout: timeout, rest: client, discovery: &atomic.Pointer[Discovery]{}}
	c.sender = requestSender{outageTimeout: timeout, hasConnected: func() bool { return c.GetDiscovery() != nil }, warnings: warnings}
	return c, nil
}

// WithWriteGuard returns a copy of the client whose writes fail with the error of guard, if it returns one.
func (c *Client) WithWriteGuard(guard func(context.Context) error) *Client {
	guarded := *c
	guarded.sender.writeGuard = guard
	return &guarded
}

// warningHandler deduplicates warnings.
type warningHandler struct {
	onWarning func(message string)
	reported  sync.Map
}

func (w *warningHandler) reportOnce(message string) {
	if _, isDuplicate := w.reported.LoadOrStore(message, true); !isDuplicate {
		w.onWarning(message)
	}
}

func (w *warningHandler) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	w.reportOnce("the server warns: " + text)
}
