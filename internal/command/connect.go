package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/gkeup/gkeup/internal/diagnostics"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/readiness"
	"github.com/gkeup/gkeup/internal/release/apply"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

const (
	// connectTimeout is how long a control plane has to send its first response.
	connectTimeout    = 25 * time.Second
	reasonUnreachable = "Unreachable"
)

// connection is a target whose control plane has responded.
type connection struct {
	target
	client *kube.Client
	// store has only the namespace if the target has no release name.
	store *storage.Store
}

// resolveEndpoint returns the address, CA and credentials of the target's control plane.
func (s session) resolveEndpoint(t target) (config *rest.Config, err error) {
	if config = t.kubeconfig; t.google != nil {
		if config, err = t.google.GetRESTConfig(t.cluster, s.Endpoint); err != nil {
			return nil, err
		}
	}
	s.reporter.SetOutput("cluster_endpoint", config.Host)
	return config, nil
}

func (s session) newClient(t target) (*kube.Client, *rest.Config, error) {
	config, err := s.resolveEndpoint(t)
	if err != nil {
		return nil, nil, err
	}
	client, err := kube.NewClientForConfig(config, s.Timeout, func(text string) { s.reporter.LogWarningf(report.Source{}, report.Ref{}, "%s", text) })
	return client, config, err
}

// connectToCluster reads the discovery document and the release's state in one round trip.
func (s session) connectToCluster(ctx context.Context, t target) (connection, error) {
	client, config, err := s.newClient(t)
	if err != nil {
		return connection{}, err
	}
	connectCtx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	c := connection{target: t, client: client}
	var opening sync.WaitGroup
	opening.Go(func() {
		if t.isReadOnly {
			c.store, err = storage.OpenReadOnly(connectCtx, client, t.key)
		} else {
			c.store, err = storage.Open(connectCtx, client, t.key, s.LockHolder, s.reporter)
		}
	})
	discoveryErr := client.RefreshDiscovery(connectCtx)
	if discoveryErr != nil {
		cancel()
	}
	if opening.Wait(); discoveryErr != nil {
		return s.reconnectAfterUpgrade(ctx, t, cmp.Or(context.Cause(ctx), s.wrapConnectionError(t, config.Host, discoveryErr)))
	}
	return c, err
}

func (s session) wrapConnectionError(t target, address string, err error) error {
	if failure, isFailure := errors.AsType[*report.Failure](err); isFailure {
		return failure
	}
	switch {
	case apierrors.IsUnauthorized(err), apierrors.IsForbidden(err):
		return &report.Failure{
			Reason: report.Rejected, Message: fmt.Sprintf("%s does not accept these credentials: %v", address, err),
			Hint: "check that they have not expired, and on GKE that the account has roles/container.developer",
		}
	case !kube.IsTransientError(err):
		return fmt.Errorf("connecting to %s: %w", address, err)
	}
	failure := &report.Failure{
		Reason: reasonUnreachable, Message: fmt.Sprintf("the control plane at %s cannot be reached: %v", address, err),
		Hint: "check that the cluster still exists, and that this machine has a route to it",
	}
	if t.cluster != nil {
		failure.Ref, failure.Hint = t.name.GetRef(), t.cluster.GetUnreachableHint(s.Endpoint)
	}
	return failure
}

// publishConnection sets the output cluster_endpoint and calls OnConnect, which writes the kubeconfig for later steps.
func (s session) publishConnection(t target) error {
	config, err := s.resolveEndpoint(t)
	if err != nil || s.OnConnect == nil {
		return err
	}
	return s.OnConnect(Connection{Config: config, Namespace: t.key.Namespace, Cluster: t.name})
}

func (s session) newExecutor(c connection) apply.Executor {
	return apply.Executor{Store: c.store, Progress: s.reporter, VerifiesWrites: s.Wait, Readiness: readiness.Options{
		CanAddNodes: c.cluster == nil || c.cluster.CanAddNodes(), CloudInfo: diagnostics.CloudInfo(c.cluster.GetCloudInfo()),
		StabilizationPeriod: s.StabilizationPeriod, RegisterSecret: s.reporter.RegisterSecret, Progress: s.reporter,
	}}
}
