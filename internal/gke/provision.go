package gke

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/gkeup/gkeup/internal/gke/spec"
	"github.com/gkeup/gkeup/internal/google/resource"
	"github.com/gkeup/gkeup/internal/google/schema"
	"github.com/gkeup/gkeup/internal/report"
)

// This file connects a cluster with the Google Cloud resources that the same run manages.

// decodeProvision sets d.provision from node, the document's provision field.
func (d *Document) decodeProvision(decoder *schema.Decoder, node *yaml.Node) {
	d.provision.Source = report.Source{File: d.Source.File, Line: node.Line}
	if node.Kind != yaml.SequenceNode {
		decoder.AddLineError(node.Line, "write provision: [network, nodeServiceAccount]", "provision must be a list")
		return
	}
	for _, item := range node.Content {
		switch item.Value {
		case "network":
			d.provision.Network = true
		case "nodeServiceAccount":
			d.provision.NodeServiceAccount = true
		default:
			decoder.AddLineError(item.Line, "", fmt.Sprintf("provision has %q, but must have only network and nodeServiceAccount", item.Value))
		}
	}
	for _, path := range d.spec.ListNetworkPaths() {
		if d.provision.Network {
			decoder.AddLineError(d.spec.GetSource(path).Line, "remove one of them", "spec."+path+" cannot be set with provision: [network]")
		}
	}
}

func (d *Document) getProvision() resource.Provision {
	p := d.provision
	p.Project, p.Location, p.Region, p.Cluster = d.Name.Project, d.Name.Location, spec.GetRegion(d.Name.Location), d.Name.Cluster
	return p
}

// ListProvisionedDocuments returns the documents that the provision field expands to for d.Name. d may be nil.
func (d *Document) ListProvisionedDocuments() []*resource.Document {
	if d == nil {
		return nil
	}
	return d.getProvision().ExpandDocuments()
}

// withProvisionedReferences returns a copy of d whose spec refers to the provisioned resources.
func (d *Document) withProvisionedReferences() *Document {
	expanded, p := *d, d.getProvision()
	if p.Network {
		expanded.spec = expanded.spec.WithPrivateNetwork(p.GetNetworkName())
	}
	if p.NodeServiceAccount {
		expanded.spec = expanded.spec.WithNodeServiceAccount(p.GetAccountEmail())
	}
	return &expanded
}

// ListReferences returns the paths of the cluster's network and subnetwork, and its node service accounts. c may be nil.
func (c *Cluster) ListReferences() []string {
	if c == nil {
		return nil
	}
	network, defaults := getOrZero(c.api.NetworkConfig), getOrZero(getOrZero(c.api.Autoscaling).AutoprovisioningNodePoolDefaults)
	references := []string{network.Network, network.Subnetwork, defaults.ServiceAccount}
	for _, pool := range c.api.NodePools {
		references = append(references, getOrZero(pool.Config).ServiceAccount)
	}
	return slices.DeleteFunc(references, func(reference string) bool { return reference == "" })
}

// HasResources reports whether the cluster has spec.ResourcesLabel. c may be nil.
func (c *Cluster) HasResources() bool {
	return getOrZero(c).api.ResourceLabels[spec.ResourcesLabel] != ""
}
