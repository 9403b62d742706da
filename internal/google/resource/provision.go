package resource

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/gkeup/gkeup/internal/report"
)

// This file expands the provision field of a Cluster document. Its names and values must never change: most are immutable.

// nodeRoles are the roles of a provisioned node service account.
var nodeRoles = []any{"roles/container.defaultNodeServiceAccount", "roles/artifactregistry.reader"}

// Provision is the provision field of a Cluster document.
type Provision struct {
	Network, NodeServiceAccount bool
	Source                      report.Source
	// Project, Location, Region and Cluster identify the cluster.
	Project, Location, Region, Cluster string
}

// formatName returns a prefix of the cluster's name, infix, and a hash that distinguishes clusters. The result has at most maxLength bytes.
func (p Provision) formatName(infix string, maxLength int) string {
	suffix := fmt.Sprintf("%s-%.3x", infix, sha256.Sum256([]byte(p.Location+"/"+p.Cluster)))
	return strings.TrimRight(p.Cluster[:min(len(p.Cluster), maxLength-len(suffix))], "-") + suffix
}

// GetNetworkName returns the name of the network, the subnetwork and the router.
func (p Provision) GetNetworkName() string { return p.formatName("", 63) }

func (p Provision) getAccountName() string { return p.formatName("-nodes", 30) }

// GetAccountEmail returns the email address of the node service account.
func (p Provision) GetAccountEmail() string { return formatAccountEmail(p.Project, p.getAccountName()) }

// ExpandDocuments returns the documents that p stands for.
func (p Provision) ExpandDocuments() (documents []*Document) {
	addDocument := func(k *kind, name, parent string, spec message) {
		documents = append(documents, &Document{source: p.Source, kind: k, name: name, project: p.Project, parent: parent, spec: spec, isProvisioned: true})
	}
	if name := p.GetNetworkName(); p.Network {
		addDocument(networkKind, name, "", message{"autoCreateSubnetworks": false})
		addDocument(subnetworkKind, name, p.Region, message{"network": name, "ipCidrRange": "10.0.0.0/20", "privateIpGoogleAccess": true})
		addDocument(routerKind, name, p.Region, message{"network": name, "nats": []any{
			message{"name": "nat", "natIpAllocateOption": "AUTO_ONLY", "sourceSubnetworkIpRangesToNat": "ALL_SUBNETWORKS_ALL_IP_RANGES"},
		}})
	}
	if name := p.getAccountName(); p.NodeServiceAccount {
		addDocument(accountKind, name, "", message{})
		addDocument(memberKind, name, "", newNodeMemberSpec(p.Project, name))
	}
	return documents
}

// newNodeMemberSpec returns the spec of the IAMMember document of the provisioned account name.
func newNodeMemberSpec(project, name string) message {
	return message{"resource": "projects/" + project, "member": "serviceAccount:" + formatAccountEmail(project, name), "roles": nodeRoles}
}
