package gke

import (
	"context"
	"strings"

	container "google.golang.org/api/container/v1beta1"

	"github.com/gkeup/gkeup/internal/gke/spec"
	"github.com/gkeup/gkeup/internal/google/client"
)

// httpRoutes gives the HTTP method and path template of each write method.
var httpRoutes = map[spec.Method]string{
	spec.CreateCluster:        "POST {location}/clusters",
	spec.UpdateCluster:        "PUT {cluster}",
	spec.DeleteCluster:        "DELETE {cluster}",
	spec.SetLabels:            "POST {cluster}:setResourceLabels",
	spec.SetMaintenancePolicy: "POST {cluster}:setMaintenancePolicy",
	spec.SetNetworkPolicy:     "POST {cluster}:setNetworkPolicy",
	spec.SetLegacyAbac:        "POST {cluster}:setLegacyAbac",
	spec.CreatePool:           "POST {cluster}/nodePools",
	spec.UpdatePool:           "PUT {cluster}/nodePools/{pool}",
	spec.DeletePool:           "DELETE {cluster}/nodePools/{pool}",
	spec.SetManagement:        "POST {cluster}/nodePools/{pool}:setManagement",
	spec.SetSize:              "POST {cluster}/nodePools/{pool}:setSize",
}

// startOperation sends call once, without retries, and returns the operation that it started.
func (c *Client) startOperation(ctx context.Context, name Name, call spec.Call) (*container.Operation, error) {
	parameters := strings.NewReplacer("{location}", name.getLocationPath(), "{cluster}", name.String(), "{pool}", call.Change.Name)
	method, path, _ := strings.Cut(parameters.Replace(httpRoutes[call.Method]), " ")
	return client.Send[*container.Operation](ctx, c.Client, client.Container, method, path, call.Body)
}
