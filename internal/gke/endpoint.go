package gke

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"regexp"

	container "google.golang.org/api/container/v1beta1"
	"k8s.io/client-go/rest"

	"github.com/gkeup/gkeup/internal/google/auth"
	"github.com/gkeup/gkeup/internal/report"
)

// The values of the endpoint input, except "auto".
const (
	dnsEndpoint     = "dns"
	publicEndpoint  = "public"
	privateEndpoint = "private"
	gatewayEndpoint = "gateway"
)

// endpointConfig describes the endpoints of a control plane. The host of a disabled endpoint is empty.
type endpointConfig struct {
	dnsHost, publicHost, privateHost string
	allowsExternalDNSTraffic         bool
	hasAuthorizedNetworks            bool
}

func (c *Cluster) getEndpointConfig() endpointConfig {
	endpoints, legacy := getOrZero(c.api.ControlPlaneEndpointsConfig), getOrZero(c.api.PrivateClusterConfig)
	dns, ip := getOrZero(endpoints.DnsEndpointConfig), getOrZero(endpoints.IpEndpointsConfig)
	if endpoints.IpEndpointsConfig == nil {
		ip = container.IPEndpointsConfig{Enabled: c.api.Endpoint != dns.Endpoint, EnablePublicEndpoint: !legacy.EnablePrivateEndpoint}
	}
	config := endpointConfig{
		dnsHost: dns.Endpoint, allowsExternalDNSTraffic: dns.AllowExternalTraffic,
		hasAuthorizedNetworks: getOrZero(cmp.Or(ip.AuthorizedNetworksConfig, c.api.MasterAuthorizedNetworksConfig)).Enabled,
	}
	switch { // Cluster.endpoint is the first enabled one of the public IP, the private IP and the DNS name.
	case ip.Enabled && ip.EnablePublicEndpoint:
		config.publicHost, config.privateHost = cmp.Or(c.api.Endpoint, ip.PublicEndpoint), cmp.Or(ip.PrivateEndpoint, legacy.PrivateEndpoint)
	case ip.Enabled:
		config.privateHost = cmp.Or(ip.PrivateEndpoint, c.api.Endpoint)
	}
	return config
}

// resolveEndpoint maps "auto" and "" to the endpoint that is most likely reachable from outside the VPC.
func (e endpointConfig) resolveEndpoint(endpoint string) string {
	switch {
	case endpoint != "auto" && endpoint != "":
		return endpoint
	case e.publicHost != "" && !e.hasAuthorizedNetworks:
		return publicEndpoint
	case e.dnsHost != "" && e.allowsExternalDNSTraffic:
		return dnsEndpoint
	case e.publicHost != "":
		return publicEndpoint
	case e.privateHost != "":
		return privateEndpoint
	}
	return dnsEndpoint
}

// GetRESTConfig returns the URL and CA of the control plane, with a transport that refreshes the access token.
// endpoint is "auto", "dns", "public", "private" or "gateway".
func (c *Client) GetRESTConfig(cluster *Cluster, endpoint string) (*rest.Config, error) {
	encodedCA := getOrZero(cluster.api.MasterAuth).ClusterCaCertificate
	if cluster.IsFailed() && encodedCA == "" {
		return nil, newFailedClusterError(cluster)
	}
	endpoints := cluster.getEndpointConfig()
	endpoint = endpoints.resolveEndpoint(endpoint)
	host := map[string]string{dnsEndpoint: endpoints.dnsHost, publicEndpoint: endpoints.publicHost, privateEndpoint: endpoints.privateHost}[endpoint]
	serverURL, config := &url.URL{Scheme: "https", Host: host}, &rest.Config{}
	var err error
	switch {
	case endpoint == gatewayEndpoint:
		serverURL, err = c.getGatewayURL(cluster)
	case host == "":
		err = &report.Failure{
			Ref: cluster.Name.GetRef(), Reason: report.Rejected, Message: "the " + endpoint + " endpoint is disabled",
			Hint: "set endpoint to another value, or enable this one in spec.controlPlaneEndpointsConfig",
		}
	case endpoint != dnsEndpoint: // The DNS endpoint and the gateway have certificates from a public CA.
		if config.CAData, err = base64.StdEncoding.DecodeString(encodedCA); err != nil {
			err = fmt.Errorf("decoding the CA certificate of %s: %w", cluster.Name.GetRef(), err)
		}
	}
	if err != nil {
		return nil, err
	}
	config.Host = serverURL.String()
	config.Wrap(func(base http.RoundTripper) http.RoundTripper { return c.Session.NewTransport(serverURL, base) })
	return config, nil
}

var (
	membershipPattern       = regexp.MustCompile(`projects/([^/]+)/locations/([-a-z0-9]+)/memberships/([^/]+)$`)
	dnsProjectNumberPattern = regexp.MustCompile(`-(\d+)\.[^.]+\.gke\.goog$`)
)

// getGatewayURL returns the Connect Gateway URL of cluster.
func (c *Client) getGatewayURL(cluster *Cluster) (*url.URL, error) {
	match := membershipPattern.FindStringSubmatch(getOrZero(cluster.api.Fleet).Membership)
	if match == nil {
		return nil, &report.Failure{
			Ref: cluster.Name.GetRef(), Reason: report.Rejected, Message: "Connect Gateway requires a fleet membership, and the cluster has none", Hint: "set spec.fleet.project",
		}
	}
	project, location, membership := match[1], match[2], match[3]
	// The gateway requires the project number, which the Cluster message contains only in its DNS name.
	if number := dnsProjectNumberPattern.FindStringSubmatch(cluster.getEndpointConfig().dnsHost); number != nil && project == cluster.Name.Project {
		project = number[1]
	}
	root, err := auth.GetEndpoint(c.Session.Getenv, "connectgateway")
	if err != nil {
		return nil, err
	}
	if root.Host == "connectgateway.googleapis.com" && location != "global" {
		root.Host = location + "-" + root.Host
	}
	return root.JoinPath("v1/projects", project, "locations", location, "gkeMemberships", membership), nil
}

// GetUnreachableHint returns the probable cause of a connection failure to endpoint, and its remediation.
func (c *Cluster) GetUnreachableHint(endpoint string) string {
	const dnsHint = "set spec.controlPlaneEndpointsConfig.dnsEndpointConfig.allowExternalTraffic to use the DNS endpoint, which is protected by IAM"
	endpoints := c.getEndpointConfig()
	switch endpoint = endpoints.resolveEndpoint(endpoint); {
	case endpoint == gatewayEndpoint:
		return "Connect Gateway requires the connectgateway.googleapis.com API and roles/gkehub.gatewayEditor"
	case endpoint == dnsEndpoint && !endpoints.allowsExternalDNSTraffic:
		return "the DNS endpoint rejects external traffic: " + dnsHint
	case endpoint == dnsEndpoint:
		return "the DNS endpoint requires the permission container.clusters.connect, and egress to *.gke.goog on port 443"
	case endpoint == privateEndpoint:
		return "the private endpoint is reachable only from authorized networks in the cluster's VPC: run gkeup there, or " + dnsHint
	case endpoints.hasAuthorizedNetworks:
		return "the cluster accepts only its authorized networks, which may not include this machine: add its IP address, or " + dnsHint
	case c.api.Status != "RUNNING":
		return "the cluster's status is " + c.api.Status + ", so its control plane may be unavailable"
	}
	return "the public endpoint is open to all addresses: check for a firewall or proxy on this machine's network"
}
