package resource

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/google/client"
	"github.com/gkeup/gkeup/internal/google/schema"
)

// kind describes how one kind of document maps to an API.
type kind struct {
	name string
	// api is zero for gkeup's own kinds. message is the type of spec, if that is not name.
	api     client.API
	message string
	// collection is the path below projects/PROJECT. {} is the value of the metadata field parentField.
	collection, parentField string
	// parentCollection lists the values of parentField, unless the API has an aggregated list.
	parentCollection string
	// idParameter is the query parameter that names a new resource, if the body does not.
	idParameter string
	namePattern *regexp.Regexp
	// requiredFields and patchFields are separated by spaces. A field that is in neither patchFields nor updateVerbs is immutable.
	requiredFields, patchFields string
	// updateVerbs has the custom method that updates a field.
	updateVerbs map[string]string
	// impliedServices are enabled in addition to api.
	impliedServices     []string
	readRole, writeRole string
	// deletionNote describes what a deletion destroys besides the resource.
	deletionNote string
}

var (
	computeNamePattern = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)
	poolNamePattern    = regexp.MustCompile(`^[-a-z0-9]{4,32}$`)
	labelNamePattern   = regexp.MustCompile(`^[a-zA-Z0-9][-\w.]{0,62}$`)
)

const leftoverNote = "firewall rules and network endpoint groups that GKE left in it are deleted too"

var (
	networkKind = &kind{
		name: "Network", api: client.Compute, collection: "global/networks", namePattern: computeNamePattern,
		patchFields: "routingConfig mtu enableUlaInternalIpv6 networkFirewallPolicyEnforcementOrder",
		readRole:    "compute.networkViewer", writeRole: "compute.networkAdmin", deletionNote: leftoverNote,
	}
	subnetworkKind = &kind{
		name: "Subnetwork", api: client.Compute, collection: "regions/{}/subnetworks", parentField: "location", namePattern: computeNamePattern,
		requiredFields: "network",
		patchFields:    "secondaryIpRanges logConfig enableFlowLogs stackType purpose role privateIpv6GoogleAccess allowSubnetCidrRoutesOverlap",
		updateVerbs:    map[string]string{"ipCidrRange": "expandIpCidrRange", "privateIpGoogleAccess": "setPrivateIpGoogleAccess"},
		readRole:       "compute.networkViewer", writeRole: "compute.networkAdmin", deletionNote: leftoverNote,
	}
	routerKind = &kind{
		name: "Router", api: client.Compute, collection: "regions/{}/routers", parentField: "location", namePattern: computeNamePattern,
		requiredFields: "network", patchFields: "description nats bgp bgpPeers interfaces md5AuthenticationKeys",
		readRole: "compute.networkViewer", writeRole: "compute.networkAdmin",
	}
	addressKind = &kind{
		name: "Address", api: client.Compute, collection: "regions/{}/addresses", parentField: "location", namePattern: computeNamePattern,
		updateVerbs: map[string]string{"labels": "setLabels"},
		readRole:    "compute.networkViewer", writeRole: "compute.networkAdmin", deletionNote: "the IP address cannot be recovered",
	}
	accountKind = &kind{
		name: "IAMServiceAccount", api: client.IAM, message: "ServiceAccount", collection: "serviceAccounts",
		namePattern: regexp.MustCompile(`^[a-z][-a-z0-9]{4,28}[a-z0-9]$`), patchFields: "displayName description",
		readRole: "iam.serviceAccountViewer", writeRole: "iam.serviceAccountAdmin", deletionNote: "its keys and all its roles stop working",
	}
	poolKind = &kind{
		name: "WorkloadIdentityPool", api: client.IAM, collection: "locations/global/workloadIdentityPools", idParameter: "workloadIdentityPoolId",
		namePattern: poolNamePattern, patchFields: "displayName description disabled inlineCertificateIssuanceConfig inlineTrustConfig",
		readRole: "iam.workloadIdentityPoolViewer", writeRole: "iam.workloadIdentityPoolAdmin", deletionNote: "every provider in it stops working",
	}
	providerKind = &kind{
		name: "WorkloadIdentityPoolProvider", api: client.IAM, collection: poolKind.collection + "/{}/providers",
		parentField: "pool", parentCollection: poolKind.collection, idParameter: "workloadIdentityPoolProviderId", namePattern: poolNamePattern,
		patchFields:     "displayName description disabled attributeMapping attributeCondition oidc aws saml x509",
		impliedServices: []string{"sts.googleapis.com", "iamcredentials.googleapis.com"},
		readRole:        poolKind.readRole, writeRole: poolKind.writeRole,
	}
	repositoryKind = &kind{
		name: "Repository", api: client.ArtifactRegistry, collection: "locations/{}/repositories", parentField: "location", parentCollection: "locations",
		idParameter: "repositoryId", namePattern: computeNamePattern, requiredFields: "format",
		patchFields: "description labels cleanupPolicies cleanupPolicyDryRun dockerConfig virtualRepositoryConfig vulnerabilityScanningConfig",
		readRole:    "artifactregistry.reader", writeRole: "artifactregistry.admin", deletionNote: "all its images and packages are deleted too",
	}
	recordKind = &kind{
		name: "ResourceRecordSet", api: client.DNS, collection: "managedZones/{}/rrsets", parentField: "zone", parentCollection: "managedZones",
		namePattern: labelNamePattern, requiredFields: "name type", patchFields: "ttl rrdatas routingPolicy",
		readRole: "dns.reader", writeRole: "dns.admin",
	}
	memberKind   = &kind{name: "IAMMember", namePattern: labelNamePattern, requiredFields: "member roles"}
	servicesKind = &kind{
		name: "Services", namePattern: labelNamePattern, requiredFields: "services",
		readRole: "serviceusage.serviceUsageViewer", writeRole: "serviceusage.serviceUsageAdmin",
	}
)

// resourceKinds are the kinds whose documents each describe one resource. Each follows those that it can refer to.
var resourceKinds = []*kind{networkKind, subnetworkKind, addressKind, routerKind, accountKind, poolKind, providerKind, repositoryKind, recordKind}

// getAPIVersion returns the apiVersion of the kind's documents.
func (k *kind) getAPIVersion() string {
	if k.api.Name == "" {
		return "gkeup/v1"
	}
	return k.api.GetService() + "/v1"
}

// getCollectionPath returns the path of the resources in project whose parentField is parent.
func (k *kind) getCollectionPath(project, parent string) string {
	return strings.Replace("projects/"+project+"/"+strings.Replace(k.collection, "{}", parent, 1), "/regions/global/", "/global/", 1)
}

// isMutable reports whether an update can change the top-level field.
func (k *kind) isMutable(field string) bool {
	return slices.Contains(strings.Fields(k.patchFields), field) || k.updateVerbs[field] != ""
}

// findKind returns nil if there is no kind with name.
func findKind(name string) *kind { return listKindsByName()[name] }

func listKindsByName() map[string]*kind {
	kinds := map[string]*kind{memberKind.name: memberKind, servicesKind.name: servicesKind}
	for _, k := range resourceKinds {
		kinds[k.name] = k
	}
	return kinds
}

func getString(m message, field string) string { return schema.CastOrZero[string](m[field]) }

// getList returns the elements of the list field.
func getList[T any](m message, field string) []T { return schema.CastList[T](m[field]) }
