package kube

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GetServerVersion returns the API server's version, such as v1.34.1-gke.100.
func (c *Client) GetServerVersion(ctx context.Context) (string, error) {
	var version struct{ GitVersion string }
	body, err := c.sender.sendRead(ctx, c.rest.Get().AbsPath("/version"))
	if err == nil {
		err = json.Unmarshal(body, &version)
	}
	if err != nil {
		return "", fmt.Errorf("reading the server version: %w", err)
	}
	return version.GitVersion, nil
}

// ListServedKinds returns every kind in every served version, in no particular order.
// It includes an API that is down, so that an outage does not change what a chart renders.
func (d *Discovery) ListServedKinds() (kinds []schema.GroupVersionKind) {
	for _, resources := range d.served {
		for _, resource := range resources {
			kinds = append(kinds, resource.GroupVersionKind)
		}
	}
	return append(kinds, d.staleKinds...)
}
