package spec

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gkeup/gkeup/internal/google/schema"
)

// This file describes how GKE's responses differ from the requests that produced them.

const (
	ipEndpointsPath = "controlPlaneEndpointsConfig.ipEndpointsConfig"
	scopePrefix     = "https://www.googleapis.com/auth/"
)

// fieldAlias is a setting that has two fields.
type fieldAlias struct {
	legacyPath, currentPath string
	// valueMap maps legacy values to current values. It is nil if both fields have the same values.
	valueMap map[any]any
}

// fieldAliases are indexed by the message type that contains both fields.
var fieldAliases = map[string][]fieldAlias{
	"Cluster": {
		{legacyAuthorizedNetworksPath, authorizedNetworksPath, nil},
		{"privateClusterConfig.enablePrivateEndpoint", publicEndpointPath, map[any]any{true: false, false: true}},
		{"privateClusterConfig.masterGlobalAccessConfig.enabled", ipEndpointsPath + ".globalAccess", nil},
		{"privateClusterConfig.privateEndpointSubnetwork", ipEndpointsPath + ".privateEndpointSubnetwork", nil},
		{"privateClusterConfig.enablePrivateNodes", privateNodesPath, nil},
		{"masterIpv4CidrBlock", "privateClusterConfig.masterIpv4CidrBlock", nil},
	},
	"IPAllocationPolicy": {
		{"clusterIpv4Cidr", "clusterIpv4CidrBlock", nil},
		{"servicesIpv4Cidr", "servicesIpv4CidrBlock", nil},
		{"nodeIpv4Cidr", "nodeIpv4CidrBlock", nil},
	},
	"NodeConfig":             {{"diskSizeGb", "bootDisk.sizeGb", nil}, {"diskType", "bootDisk.diskType", nil}},
	"WorkloadMetadataConfig": {{"nodeMetadata", "mode", map[any]any{"EXPOSE": "GCE_METADATA", "GKE_METADATA_SERVER": "GKE_METADATA"}}},
	"WorkloadIdentityConfig": {{"identityNamespace", "workloadPool", nil}},
	"SandboxConfig":          {{"sandboxType", "type", map[any]any{"gvisor": "GVISOR"}}},
}

// convertValue converts a value of either field of a to the other, targetField. It returns nil if there is no equivalent.
func (a fieldAlias) convertValue(targetField schema.Field, value any) any {
	for legacyValue, currentValue := range a.valueMap {
		switch value {
		case legacyValue:
			return currentValue
		case currentValue:
			return legacyValue
		}
	}
	switch {
	case a.valueMap != nil:
		return nil
	case targetField.Type == schema.Int64:
		return strconv.Itoa(int(schema.CastOrZero[float64](value)))
	case targetField.Type == schema.Int32:
		number, _ := strconv.ParseFloat(schema.CastOrZero[string](value), 64) // The source field is an int64.
		return number
	}
	return schema.CopySettable(targetField, value)
}

// fillAliases sets the unset field of each alias pair in message from the other field.
func fillAliases(parent schema.Field, message Message, _ string) {
	for _, alias := range fieldAliases[parent.Type] {
		for _, paths := range [][2]string{{alias.legacyPath, alias.currentPath}, {alias.currentPath, alias.legacyPath}} {
			if source := getValue(message, paths[0]); source != nil && getValue(message, paths[1]) == nil {
				if value := alias.convertValue(parent.GetField(paths[1]), source); value != nil {
					setValue(message, paths[1], value)
				}
			}
		}
	}
}

// impliedValues has, by field ID, the effective value of a field that a response omits, if that is not its zero value.
var impliedValues = map[string]any{
	"AddonsConfig.cloudRunConfig":                     Message{"disabled": true},
	"AddonsConfig.istioConfig":                        Message{"disabled": true},
	"AutoprovisioningNodePoolDefaults.minCpuPlatform": "automatic",
	"AutoprovisioningNodePoolDefaults.serviceAccount": "default",
	"BinaryAuthorization.evaluationMode":              "DISABLED",
	"DatabaseEncryption.state":                        "DECRYPTED",
	"GatewayAPIConfig.channel":                        "CHANNEL_DISABLED",
	"IPAllocationPolicy.stackType":                    "IPV4",
	"LoggingVariantConfig.variant":                    "DEFAULT",
	"NetworkConfig.datapathProvider":                  "LEGACY_DATAPATH",
	"NodeConfig.minCpuPlatform":                       "automatic",
	"NodeConfig.serviceAccount":                       "default",
	"NodeKubeletConfig.cpuCfsQuota":                   true,
	"NodeKubeletConfig.cpuManagerPolicy":              "none",
	"WorkloadMetadataConfig.mode":                     "GCE_METADATA",
}

var (
	// In clearableFields, "" or the first enum value disables a feature. In other string fields it selects the server's default.
	clearableFields = newStringSet(`AuthenticatorGroupsConfig.securityGroup DatabaseEncryption.keyName Fleet.project Fleet.membershipType
		DNSConfig.additiveVpcScopeDnsDomain DNSConfig.clusterDns DNSConfig.clusterDnsDomain DNSConfig.clusterDnsScope
		GkeAutoUpgradeConfig.patchMode PubSub.topic ReleaseChannel.channel BigQueryDestination.datasetId
		WorkloadIdentityConfig.workloadPool WorkloadIdentityConfig.identityNamespace IstioConfig.auth MaintenanceExclusionOptions.scope`)
	// In defaultedIfZeroFields, false, 0 or an empty list selects the server's default. In other fields it is a value.
	defaultedIfZeroFields = newStringSet(`IPAllocationPolicy.useIpAliases IPAllocationPolicy.useRoutes Cluster.locations NodePool.locations
		NodeConfig.diskSizeGb BootDisk.sizeGb BootDisk.provisionedIops BootDisk.provisionedThroughput MaxPodsConstraint.maxPodsPerNode
		NodeConfig.oauthScopes AutoprovisioningNodePoolDefaults.oauthScopes AutoprovisioningNodePoolDefaults.diskSizeGb
		NodeKubeletConfig.maxParallelImagePulls PrivilegedAdmissionConfig.allowlistPaths`)
	// inputOnlyFields are parameters of a creation or an upgrade, which responses can omit.
	inputOnlyFields = newStringSet(`IPAllocationPolicy.createSubnetwork IPAllocationPolicy.nodeIpv4CidrBlock IPAllocationPolicy.nodeIpv4Cidr
		IPAllocationPolicy.allowRouteOverlap NodeNetworkConfig.createPodRange Cluster.privateCluster Cluster.rollbackSafeUpgrade`)
	// orderedLists are compared by index. All other lists are compared as sets.
	orderedLists = newStringSet(`InitScript.args RegistryHostConfig.hosts ResolvedConfEntry.value`)
	// atomicMessages are list element types without server defaults, so an omitted field is a zero value.
	atomicMessages = newStringSet(`NodeTaint CidrBlock ResourceLimit`)
)

// rules compare a document with GKE's response.
var rules = schema.Rules{
	ImpliedValues: impliedValues, InputOnlyFields: inputOnlyFields, OrderedLists: orderedLists, AtomicMessages: atomicMessages,
	IsUnspecified: isUnspecified, IsStringEquivalent: isStringEquivalent, IsServerEntry: isServerEntry, MergeValues: mergeValues,
}

// isUnspecified reports whether the desired value is equivalent to omitting field.
func isUnspecified(field schema.Field, desired any) bool {
	switch {
	case field.IsMessage():
		return len(schema.CastOrZero[Message](desired)) == 0
	case !schema.IsZeroValue(field, desired):
		return false
	}
	return desired == nil || defaultedIfZeroFields[field.ID] || field.Type == schema.String && !field.IsList && !field.IsMap && !clearableFields[field.ID]
}

// serverEntryPatterns has, by field ID, glob patterns for the keys of the entries that GKE adds to a map or list.
var serverEntryPatterns = map[string][]string{
	"Cluster.resourceLabels":    {"goog-*", ExpiryLabel, ResourcesLabel, sensitiveLabel},
	"NodeConfig.resourceLabels": {"goog-*"},
	"NodeConfig.metadata":       {"disable-legacy-endpoints"},
	"NodeConfig.labels":         {"sandbox.gke.io/*", "cloud.google.com/gke-*"},
	"NodeConfig.taints":         {"sandbox.gke.io/*", "cloud.google.com/gke-queued", "nvidia.com/gpu", "google.com/tpu", "kubernetes.io/arch", "node.kubernetes.io/os"},
	"NodeConfig.oauthScopes":    serverScopes,

	"AutoprovisioningNodePoolDefaults.oauthScopes": serverScopes,
}

var serverScopes = []string{scopePrefix + "logging.write", scopePrefix + "monitoring", scopePrefix + "monitoring.write"}

// isServerEntry reports whether entry, a map key or a list element of field, matches serverEntryPatterns.
func isServerEntry(field schema.Field, entry any) bool {
	key := schema.CastOrZero[string](entry) + getString(schema.CastOrZero[Message](entry), "key")
	return slices.ContainsFunc(serverEntryPatterns[field.ID], func(pattern string) bool {
		isMatch, _ := path.Match(pattern, key) // The patterns are valid constants.
		return isMatch
	})
}

// equivalentValues has pairs of strings that GKE returns interchangeably.
var equivalentValues = map[string]string{
	"ALL_OBJECTS_ENCRYPTION_ENABLED":         "ENCRYPTED",
	"FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR,SA,SU": "FREQ=DAILY",
}

func isCIDRField(field schema.Field) bool {
	return strings.HasSuffix(field.ID, "Ipv4Cidr") || strings.HasSuffix(strings.ToLower(field.ID), "ipv4cidrblock")
}

// isStringEquivalent reports whether live is desired or GKE's normalized form of it.
func isStringEquivalent(field schema.Field, desired, live string) bool {
	switch _, name, _ := strings.Cut(field.ID, "."); {
	case desired == "" || live == "":
		return desired == live
	case desired == live, equivalentValues[desired] == live, equivalentValues[live] == desired:
		return true
	case name == "imageType", name == "sandboxType", name == "minCpuPlatform":
		return strings.EqualFold(desired, live)
	case name == "network", strings.HasSuffix(strings.ToLower(name), "subnetwork"): // a name, a path or a URL
		return strings.HasSuffix(desired, "/"+live) || strings.HasSuffix(live, "/"+desired)
	case isCIDRField(field):
		return strings.HasPrefix(desired, "/") && strings.HasSuffix(live, desired)
	case field.ID == "Fleet.project": // GKE can return the project number for a project ID.
		return isNumeric(live) && !isNumeric(desired)
	case field.ID == "DailyMaintenanceWindow.startTime":
		return "0"+desired == live
	case field.Type == schema.Time:
		desiredTime, _ := time.Parse(time.RFC3339, desired) // decodeScalar has validated it.
		liveTime, err := time.Parse(time.RFC3339, live)
		return err == nil && desiredTime.Equal(liveTime)
	case field.Type == schema.Duration, strings.HasSuffix(name, "Age"), strings.HasSuffix(name, "Period"):
		desiredDuration, desiredErr := time.ParseDuration(desired)
		liveDuration, liveErr := time.ParseDuration(live)
		return desiredErr == nil && liveErr == nil && desiredDuration == liveDuration
	}
	return false
}

func isNumeric(text string) bool { return strings.Trim(text, "0123456789") == "" }

// normalizeCluster returns the settable fields of the API response rawCluster, at every path that a document can use for them.
func normalizeCluster(rawCluster Message) Message {
	live := copyMessage(clusterSchema, rawCluster)
	schema.VisitMessages(clusterSchema, live, "", fillAliases)
	for _, exclusion := range getMessage(live, "maintenancePolicy.window.maintenanceExclusions") { // GKE computes endTime for UNTIL_END_OF_SUPPORT.
		deleteInactiveFields(schema.Field{Type: "TimeWindow"}, schema.CastOrZero[Message](exclusion), schema.CastOrZero[Message](exclusion))
	}
	for targetPath, sourcePath := range map[string]string{
		"initialClusterVersion":             "currentMasterVersion",
		"network":                           "networkConfig.network", // The networkConfig fields include the project.
		"subnetwork":                        "networkConfig.subnetwork",
		"ipAllocationPolicy.subnetworkName": "subnetwork",
	} {
		if value := getString(rawCluster, sourcePath); value != "" {
			setValue(live, targetPath, value)
		}
	}
	if !getBool(live, "ipAllocationPolicy.useIpAliases") {
		setValue(live, "ipAllocationPolicy.useRoutes", true)
	}
	if getString(rawCluster, "masterAuth.clientCertificate") != "" {
		setValue(live, "masterAuth.clientCertificateConfig.issueClientCertificate", true)
	}
	if getBool(live, "binaryAuthorization.enabled") && getString(live, "binaryAuthorization.evaluationMode") == "" {
		setValue(live, "binaryAuthorization.evaluationMode", "PROJECT_SINGLETON_POLICY_ENFORCE")
	}
	delete(live, "privateCluster") // It is also true for public clusters.
	return live
}
