// Package gke reconciles a GKE cluster with its Cluster document, and provides access to its control plane.
// Package spec plans the calls.
package gke

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/gkeup/gkeup/internal/google/auth"
	"github.com/gkeup/gkeup/internal/google/client"
	"github.com/gkeup/gkeup/internal/report"
)

// Credentials select the method of authentication to Google.
type Credentials = auth.Credentials

// Observer receives a Client's progress events, and every token before its first use.
type Observer interface {
	report.Progress
	RegisterCredential(value string)
}

// Client calls Google's APIs with one identity. It is safe for concurrent use.
type Client struct {
	*client.Client
	pollInterval time.Duration
}

// NewClient validates credentials and makes no request; the first request authenticates.
func NewClient(credentials Credentials, observer Observer) (*Client, error) {
	session, err := auth.NewSession(credentials, observer.RegisterCredential)
	_, endpointErr := auth.GetEndpoint(credentials.Getenv, client.Container.Name)
	if err := cmp.Or(err, endpointErr); err != nil {
		return nil, err
	}
	return &Client{Client: client.New(session, observer), pollInterval: time.Second}, nil
}

// GetProject returns the project of the environment or the credentials, or an error if they have none.
func (c *Client) GetProject(ctx context.Context) (string, error) {
	project, err := c.Session.GetProject(ctx)
	if err == nil && project == "" {
		err = &report.Failure{
			Reason: report.Invalid, Message: "no project is set, and the credentials have none",
			Hint: "set project_id, metadata.project in the Cluster document, or CLOUDSDK_CORE_PROJECT",
		}
	}
	return project, err
}

// GetToken returns an access token for Google's APIs and the control plane. expiry is zero if it is unknown.
func (c *Client) GetToken(ctx context.Context) (token string, expiry time.Time, err error) {
	current, err := c.Session.GetToken(ctx)
	return getOrZero(current).Value, getOrZero(current).Expiry, err
}

// GetAccessToken is GetToken without the expiry, for Artifact Registry and sops. It needs no project or cluster.
func (c *Client) GetAccessToken(ctx context.Context) (string, error) {
	token, _, err := c.GetToken(ctx)
	return token, err
}

// GetCluster reads a cluster in one request. It returns nil if the cluster does not exist.
func (c *Client) GetCluster(ctx context.Context, name Name) (*Cluster, error) {
	if err := name.validateParts(nil); err != nil {
		return nil, err
	}
	cluster, err := client.Get[Cluster](ctx, c.Client, client.Container, name.String())
	switch {
	case client.IsNotFound(err):
		return nil, nil
	case client.IsServiceDisabled(err):
		return nil, disabledAPIError{client.WrapRequestError(name.GetRef(), "read the cluster", err)}
	case err != nil:
		return nil, client.WrapRequestError(name.GetRef(), "read the cluster", err)
	}
	cluster.Name = name
	return &cluster, nil
}

// WaitForStableCluster is GetCluster, but waits while the status is PROVISIONING or STOPPING.
func (c *Client) WaitForStableCluster(ctx context.Context, name Name) (*Cluster, error) {
	return c.waitWhile(ctx, name, (*Cluster).isProvisioningOrStopping, isClusterOperation)
}

// WaitForControlPlane is called after a failed connection to the control plane of previous. If GKE is or was
// replacing that control plane, it waits and returns the current cluster. Otherwise it returns nil.
func (c *Client) WaitForControlPlane(ctx context.Context, previous *Cluster) (*Cluster, error) {
	if !previous.isZonal() {
		return nil, nil
	}
	wasReplaced := previous.mayBeReplacingControlPlane()
	current, err := c.waitWhile(ctx, previous.Name, func(cluster *Cluster) bool {
		wasReplaced = wasReplaced || cluster.mayBeReplacingControlPlane()
		return cluster.mayBeReplacingControlPlane()
	}, isClusterOperation)
	if !wasReplaced {
		return nil, err
	}
	return current, err
}

// waitWhile reads the cluster until it does not exist or isPending returns false.
// Between reads it waits for the running operations that isRelevant selects.
func (c *Client) waitWhile(ctx context.Context, name Name, isPending func(*Cluster) bool, isRelevant operationFilter) (*Cluster, error) {
	for hasWaited := false; ; hasWaited = true {
		cluster, err := c.GetCluster(ctx, name)
		if cluster == nil || !isPending(cluster) {
			return cluster, err
		}
		if hasWaited { // The status lags behind its operation, or listing operations is forbidden.
			err = client.SleepUntilTimeout(ctx, name.GetRef(), c.pollInterval, "status is "+cluster.api.Status)
		}
		if err == nil {
			err = c.waitForRunningOperations(ctx, name, isRelevant)
		}
		if err != nil {
			return nil, err
		}
	}
}

// ListClusters returns the clusters of project in all locations, and logs a warning for unavailable zones.
func (c *Client) ListClusters(ctx context.Context, project string) ([]*Cluster, error) {
	if err := (Name{Project: project}).validateParts(nil); err != nil {
		return nil, err
	}
	list, err := client.Get[struct {
		Clusters     []*Cluster
		MissingZones []string
	}](ctx, c.Client, client.Container, Name{Project: project, Location: "-"}.getLocationPath()+"/clusters")
	if err != nil {
		return nil, client.WrapRequestError(report.Ref{}, "list the clusters of "+project, err)
	}
	if len(list.MissingZones) > 0 {
		c.Progress.LogWarningf(report.Source{}, report.Ref{}, "GKE could not list the clusters in %s", strings.Join(list.MissingZones, ", "))
	}
	for _, cluster := range list.Clusters {
		cluster.Name.Project = project
	}
	return list.Clusters, nil
}
