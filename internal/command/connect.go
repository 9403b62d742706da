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

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

const (
	// connectTimeout is how long a control plane has to send its first response.
	connectTimeout    = 25 * time.Second
	reasonUnreachable = "Unreachable"
)

// resolveEndpoint returns the address, CA and credentials of the target's control plane.
func (r *run) resolveEndpoint() (config *rest.Config, err error) {
	config = r.kubeconfig
	if r.google != nil {
		if config, err = r.google.GetRESTConfig(r.cluster, r.Endpoint); err != nil {
			return nil, err
		}
	}
	r.reporter.SetOutput("cluster_endpoint", config.Host)
	return config, nil
}

func (r *run) newClient() (*kube.Client, *rest.Config, error) {
	config, err := r.resolveEndpoint()
	if err != nil {
		return nil, nil, err
	}
	client, err := kube.NewClientForConfig(config, r.Timeout, func(text string) { r.reporter.LogWarningf(report.Source{}, report.Ref{}, "%s", text) })
	return client, config, err
}

// connectToCluster sets r.store. It reads the discovery document and the release's state in one round trip.
func (r *run) connectToCluster(ctx context.Context) error {
	client, config, err := r.newClient()
	if err != nil {
		return err
	}
	connectCtx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	var store *storage.Store
	var opening sync.WaitGroup
	opening.Go(func() {
		switch {
		case r.isReadOnly:
			store, err = storage.OpenReadOnly(connectCtx, client, r.key)
		case r.DryRun:
			store, err = storage.OpenForPlan(connectCtx, client, r.key)
		default:
			store, err = storage.Open(connectCtx, client, r.key, r.LockHolder, r.reporter)
		}
	})
	discoveryErr := client.RefreshDiscovery(connectCtx)
	if discoveryErr != nil {
		cancel()
	}
	opening.Wait()
	if discoveryErr != nil {
		return reconnectAfterUpgrade(ctx, r, cmp.Or(context.Cause(ctx), wrapConnectionError(r, config.Host, discoveryErr)))
	}
	if err == nil {
		r.store = store
	}
	return err
}

// reconnectAfterUpgrade connects again if connectErr occurred while GKE was replacing a zonal control plane.
// It waits for that operation within ClusterTimeout. In all other cases it returns connectErr.
func reconnectAfterUpgrade(ctx context.Context, r *run, connectErr error) error {
	if r.cluster == nil || !hasFailureReason(connectErr, reasonUnreachable) {
		return connectErr
	}
	waitCtx, cancel := context.WithTimeout(ctx, r.ClusterTimeout)
	defer cancel()
	cluster, err := r.google.WaitForControlPlane(waitCtx, r.cluster)
	if err != nil || cluster == nil {
		return cmp.Or(err, connectErr)
	}
	r.cluster = cluster
	return r.connectToCluster(ctx)
}

func wrapConnectionError(r *run, address string, err error) error {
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
	if r.cluster != nil {
		failure.Ref, failure.Hint = r.name.GetRef(), r.cluster.GetUnreachableHint(r.Endpoint)
	}
	return failure
}

// publishConnection sets the output cluster_endpoint and calls OnConnect, which writes the kubeconfig for later steps.
func (r *run) publishConnection() error {
	config, err := r.resolveEndpoint()
	if err != nil || r.OnConnect == nil {
		return err
	}
	return r.OnConnect(Connection{Config: config, Namespace: r.key.Namespace, Cluster: r.name})
}
