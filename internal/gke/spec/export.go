package spec

import (
	"cmp"
	_ "embed"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/gkeup/gkeup/internal/google/schema"
)

//go:embed export_defaults.yaml
var exportDefaultsYAML []byte

// loadExportDefaults returns the values that ExportSpec omits, by field ID.
var loadExportDefaults = sync.OnceValue(func() Message {
	defaults := maps.Clone(impliedValues)
	_ = yaml.Unmarshal(exportDefaultsYAML, &defaults) // TestTables_ReferToExistingFields checks the file.
	return defaults
})

const (
	// derivedPaths are set in every live cluster, and duplicate other fields.
	derivedPaths = `name nodeConfig initialNodeCount clusterIpv4Cidr loggingService monitoringService clusterTelemetry protectConfig
		ipAllocationPolicy.subnetworkName ipAllocationPolicy.useIpAliases`
	// autopilotManagedPaths are set by GKE on an Autopilot cluster, and rejected in requests.
	autopilotManagedPaths = standardOnlyPaths + ` networkPolicy shieldedNodes workloadIdentityConfig verticalPodAutoscaling
		networkConfig.enableIntraNodeVisibility networkConfig.datapathProvider autoscaling.enableNodeAutoprovisioning autoscaling.autoscalingProfile
		addonsConfig.dnsCacheConfig addonsConfig.networkPolicyConfig addonsConfig.statefulHaConfig addonsConfig.gcePersistentDiskCsiDriverConfig`
)

// enabledByDefaultFields are enabled in a new cluster, so an export disables them explicitly if the live cluster lacks them.
var enabledByDefaultFields = newStringSet(`AddonsConfig.gcePersistentDiskCsiDriverConfig Cluster.shieldedNodes NodePool.management`)

// ExportSpec returns a minimal spec whose plan against rawCluster is empty, and which creates an equivalent cluster under another name.
// A field that has held a secret input has a placeholder for a variable.
func ExportSpec(rawCluster Message, project, location string) Message {
	live := normalizeCluster(rawCluster)
	sensitiveFields := getString(live, "resourceLabels."+sensitiveLabel)
	pools := listUserManagedPools(live)
	for _, pool := range pools {
		deleteInheritedFields(pool, live)
	}
	live["nodePools"] = toJSONList(pools)
	deleteGeneratedNames(live)
	for _, name := range []string{"network", "subnetwork"} {
		if strings.HasPrefix(getString(live, name), "projects/"+project+"/") { // Only a Shared VPC network needs its full path.
			live[name] = path.Base(getString(live, name))
		}
	}
	deleteInactiveEndpointFields(live)
	if slices.Equal(getList[string](live, "locations"), []string{location}) {
		delete(live, "locations")
	}
	live["initialClusterVersion"] = formatMinorVersion(getString(live, "initialClusterVersion"), 0)
	deleteValues(live, strings.Fields(derivedPaths)...)
	schema.VisitMessages(clusterSchema, live, "", func(parent schema.Field, message Message, _ string) {
		for _, alias := range fieldAliases[parent.Type] {
			if getValue(message, alias.currentPath) != nil {
				deleteValues(message, alias.legacyPath)
			}
		}
	})
	exported := schema.CastOrZero[Message](omitDefaults(clusterSchema, live, nil))
	setContextDependentFields(exported, live)
	if getBool(live, autopilotPath) {
		deleteValues(exported, strings.Fields(autopilotManagedPaths)...)
		maps.DeleteFunc(exported, func(_ string, value any) bool { return reflect.DeepEqual(value, Message{}) })
	}
	replaceSensitiveValues(exported, sensitiveFields)
	return exported
}

// setContextDependentFields sets the fields of exported whose defaults depend on the version or on other fields.
func setContextDependentFields(exported, live Message) {
	const dnsCachePath = "addonsConfig.dnsCacheConfig.enabled"
	setValue(exported, dnsCachePath, getBool(live, dnsCachePath))
	setValue(exported, "releaseChannel.channel", cmp.Or(getString(live, "releaseChannel.channel"), "UNSPECIFIED"))
	for _, pool := range getList[Message](exported, "nodePools") {
		if getString(live, "workloadIdentityConfig.workloadPool") != "" && getValue(pool, "config.workloadMetadataConfig") == nil {
			setValue(pool, "config.workloadMetadataConfig.mode", "GCE_METADATA")
		}
	}
}

// deleteInheritedFields deletes from pool the values that a new pool inherits from cluster.
func deleteInheritedFields(pool, cluster Message) {
	// Unset means false in a live pool, even if the cluster's default has changed since.
	setValue(pool, poolPrivateNodesPath, getBool(pool, poolPrivateNodesPath))
	for poolPath, clusterPath := range map[string]string{
		"locations":                "locations",
		"maxPodsConstraint":        "defaultMaxPodsConstraint",
		poolPrivateNodesPath:       privateNodesPath,
		"networkConfig.network":    "network",
		"networkConfig.subnetwork": "subnetwork",
		"networkConfig.podRange":   podRangeNamePath,
	} {
		if rules.IsSatisfied(poolSchema.GetField(poolPath), getValue(pool, poolPath), getValue(cluster, clusterPath)) {
			deleteValues(pool, poolPath)
		}
	}
	deleteValues(pool, "networkConfig.podIpv4CidrBlock") // podRange determines it.
	if !strings.HasPrefix(getString(pool, "config.imageType"), "CUSTOM") {
		deleteValues(pool, "config.nodeImageConfig")
	}
	if pool["version"] = formatMinorVersion(getString(pool, "version"), 0); pool["version"] == formatMinorVersion(getString(cluster, "initialClusterVersion"), 0) {
		delete(pool, "version")
	}
}

// deleteInactiveEndpointFields deletes the settings of disabled endpoint features, which GKE returns but rejects at creation.
func deleteInactiveEndpointFields(live Message) {
	if !getBool(live, authorizedNetworksPath+".enabled") {
		deleteValues(live, authorizedNetworksPath+".gcpPublicCidrsAccessEnabled")
	}
	if getValue(live, ipEndpointsPath+".enabled") == false {
		setValue(live, ipEndpointsPath, Message{"enabled": false})
		deleteValues(live, legacyAuthorizedNetworksPath, "privateClusterConfig.enablePrivateEndpoint")
	}
}

var generatedNamePattern = regexp.MustCompile(`-(pods|services|subnet)-[0-9a-f]{8}$|-pe-subnet$`)

// deleteGeneratedNames deletes the names of the subnets and ranges that GKE generated for this cluster.
// It keeps only the prefix length of such a range, because a second cluster cannot use the same addresses.
func deleteGeneratedNames(live Message) {
	clusterName := getString(live, "name")
	isGenerated := func(fieldPath string) bool { // GKE truncates the cluster name in generated names.
		value := getString(live, fieldPath)
		return strings.HasPrefix(path.Base(value), "gke-"+clusterName[:min(len(clusterName), 20)]) && generatedNamePattern.MatchString(value)
	}
	if isGenerated("subnetwork") || getBool(live, "ipAllocationPolicy.createSubnetwork") {
		delete(live, "subnetwork")
		setValue(live, "ipAllocationPolicy.createSubnetwork", true)
	}
	if isGenerated(ipEndpointsPath + ".privateEndpointSubnetwork") {
		deleteValues(live, ipEndpointsPath+".privateEndpointSubnetwork", "privateClusterConfig.privateEndpointSubnetwork")
	}
	for rangeKind, defaultPrefixLength := range map[string]string{"cluster": "/14", "services": "/20", "node": ""} {
		pathPrefix := "ipAllocationPolicy." + rangeKind
		namePath, blockPath := pathPrefix+"SecondaryRangeName", pathPrefix+"Ipv4CidrBlock"
		prefixLength := "/" + path.Base(getString(live, blockPath))
		if isGenerated(namePath) {
			deleteValues(live, namePath)
		}
		deleteValues(live, blockPath, pathPrefix+"Ipv4Cidr")
		if getString(live, namePath) == "" && prefixLength != defaultPrefixLength && prefixLengthPattern.MatchString(prefixLength) && getBool(live, "ipAllocationPolicy.useIpAliases") {
			setValue(live, blockPath, prefixLength)
		}
	}
	deleteValues(live, "ipAllocationPolicy.allowRouteOverlap") // It requires complete CIDR ranges.
}

// omitDefaults returns value without defaults and server entries, or nil if nothing remains. An absent value whose
// default is not zero becomes an explicit zero. parentDefault is the default from an enclosing message, or nil.
func omitDefaults(field schema.Field, value, parentDefault any) any {
	defaultValue, hasOwnDefault := loadExportDefaults()[field.ID]
	if value == nil {
		value = impliedValues[field.ID]
	}
	if !hasOwnDefault {
		defaultValue = parentDefault
	}
	switch {
	case hasOwnDefault && isDefaultValue(field, value, defaultValue):
		return nil
	case field.IsMessage() && (value != nil || defaultValue != nil):
		return omitMessageDefaults(field, schema.CastOrZero[Message](value), schema.CastOrZero[Message](defaultValue))
	case value == nil && defaultValue == true:
		return false
	case value == nil && field.IsList && !hasOwnDefault && defaultValue != nil:
		return []any{}
	case field.IsList:
		return omitListDefaults(field, schema.CastOrZero[[]any](value))
	case field.IsMap:
		return omitMapDefaults(field, schema.CastOrZero[Message](value))
	case schema.IsZeroValue(field, value) && field.Type != schema.Boolean: // GKE returns false only if it differs from unset.
		return nil
	}
	return value
}

func isDefaultValue(field schema.Field, value, defaultValue any) bool {
	if field.IsList { // Without an ID, the comparison includes server entries.
		field.ID = ""
	}
	return rules.IsSatisfied(field, defaultValue, value) && rules.IsSatisfied(field, value, defaultValue)
}

func omitMessageDefaults(parent schema.Field, message, defaults Message) any {
	result := Message{}
	for name, field := range parent.GetFields() {
		// An absent field can be newer than the cluster, so it does not generally mean "disabled".
		if message[name] == nil && defaults[name] == nil && !enabledByDefaultFields[field.ID] {
			continue
		}
		if value := omitDefaults(field, message[name], defaults[name]); value != nil {
			result[name] = value
		}
	}
	return replaceEmptyWithNil(result)
}

func omitMapDefaults(field schema.Field, entries Message) any {
	result := Message{}
	for key, value := range entries {
		switch {
		case isServerEntry(field, key) && (field.ID != "NodeConfig.metadata" || value == "true"):
		case field.GetElement().IsMessage():
			result[key] = omitMessageDefaults(field.GetElement(), schema.CastOrZero[Message](value), nil)
		default:
			result[key] = value
		}
	}
	return replaceEmptyWithNil(result)
}

func omitListDefaults(field schema.Field, elements []any) any {
	var result []any
	for _, element := range elements {
		if field.GetElement().IsMessage() {
			if isServerEntry(field, element) {
				continue
			}
			element = omitMessageDefaults(field.GetElement(), schema.CastOrZero[Message](element), nil)
		}
		if element != nil {
			result = append(result, element)
		}
	}
	if strings.HasSuffix(strings.ToLower(field.ID), "locations") {
		slices.SortFunc(result, func(a, b any) int { return cmp.Compare(schema.CastOrZero[string](a), schema.CastOrZero[string](b)) })
	}
	return replaceEmptyWithNil(result)
}

func replaceEmptyWithNil[T Message | []any](collection T) any {
	if len(collection) == 0 {
		return nil
	}
	return collection
}
