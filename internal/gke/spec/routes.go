package spec

//go:generate go test . -run TestDocs_FieldTables -update

import (
	"strings"
	"sync"

	"github.com/gkeup/gkeup/internal/google/schema"
)

// Method is a write method of the GKE API.
type Method string

// The write methods that gkeup calls.
const (
	CreateCluster        Method = "clusters.create"
	UpdateCluster        Method = "clusters.update"
	DeleteCluster        Method = "clusters.delete"
	SetLabels            Method = "clusters.setResourceLabels"
	SetMaintenancePolicy Method = "clusters.setMaintenancePolicy"
	SetNetworkPolicy     Method = "clusters.setNetworkPolicy"
	SetLegacyAbac        Method = "clusters.setLegacyAbac"
	CreatePool           Method = "nodePools.create"
	UpdatePool           Method = "nodePools.update"
	DeletePool           Method = "nodePools.delete"
	SetManagement        Method = "nodePools.setManagement"
	SetSize              Method = "nodePools.setSize"
)

// stage orders the calls that GKE rejects in another order.
type stage int

const (
	labelStage          stage = iota - 5 // first, so that a concurrent sweep sees the renewed ttl
	autoUpgradeStage                     // a release channel requires autoUpgrade on every pool
	releaseChannelStage                  // the channel determines the available versions
	controlPlaneStage                    // a pool version cannot exceed the control plane version
	prerequisiteStage
	defaultStage
	dependentStage
	serialPoolStage // pool changes through clusters.update, which cannot run concurrently
	poolStage
	finalStage
)

// route describes the request that updates a field.
type route struct {
	method Method
	// requestPath is the path of the field in the request.
	requestPath string
	// companionPaths are the fields that the request must contain even if they are unchanged.
	companionPaths string
	// Changed fields with the same non-empty batch share one request.
	batch string
	// mergeDepth is the number of message levels in which GKE retains omitted fields. There the request has only the document's fields.
	mergeDepth int
	// disableStage, unless it is defaultStage, replaces stage when the update disables or clears the field.
	stage, disableStage stage
	// planCustomUpdate, if set, replaces planMergedUpdate.
	planCustomUpdate func(*resource, fieldUpdate)
}

// newClusterRoute returns the route to the field "desired"+name of ClusterUpdate.
func newClusterRoute(name string) route {
	return route{method: UpdateCluster, requestPath: "update.desired" + name}
}

const (
	nodeDefaultsPath = "nodePoolDefaults.nodeConfigDefaults"
	machineBatch     = "machine"
)

// getIrregularClusterRoutes returns the exceptions to the rule that desiredFoo updates foo or networkConfig.foo.
func getIrregularClusterRoutes() map[string]route {
	return map[string]route{
		"resourceLabels":     {method: SetLabels, requestPath: "resourceLabels", stage: labelStage},
		"maintenancePolicy":  {method: SetMaintenancePolicy, requestPath: "maintenancePolicy", stage: finalStage},
		"networkPolicy":      {method: SetNetworkPolicy, requestPath: "networkPolicy", stage: dependentStage, disableStage: prerequisiteStage}, // requires its add-on
		"legacyAbac.enabled": {method: SetLegacyAbac, requestPath: "enabled"},

		"initialClusterVersion":       {method: UpdateCluster, requestPath: "update.desiredMasterVersion", stage: controlPlaneStage, planCustomUpdate: planControlPlaneUpgrade},
		"releaseChannel":              {method: UpdateCluster, requestPath: "update.desiredReleaseChannel", stage: releaseChannelStage},
		"locations":                   {method: UpdateCluster, requestPath: "update.desiredLocations", planCustomUpdate: planClusterLocations},
		"addonsConfig":                {method: UpdateCluster, requestPath: "update.desiredAddonsConfig", mergeDepth: 1},
		"loggingService":              {method: UpdateCluster, requestPath: "update.desiredLoggingService", companionPaths: "monitoringService", batch: "services", stage: prerequisiteStage},
		"monitoringService":           {method: UpdateCluster, requestPath: "update.desiredMonitoringService", companionPaths: "loggingService", batch: "services", stage: prerequisiteStage},
		"workloadIdentityConfig":      {method: UpdateCluster, requestPath: "update.desiredWorkloadIdentityConfig", stage: prerequisiteStage, disableStage: finalStage}, // pools depend on it
		"fleet":                       {method: UpdateCluster, requestPath: "update.desiredFleet", planCustomUpdate: planFleetUpdate},
		"gkeAutoUpgradeConfig":        {method: UpdateCluster, requestPath: "update.gkeAutoUpgradeConfig"},
		"autoscaling":                 {method: UpdateCluster, requestPath: "update.desiredClusterAutoscaling", planCustomUpdate: planAutoscalingUpdate},
		"monitoringConfig":            {method: UpdateCluster, requestPath: "update.desiredMonitoringConfig", mergeDepth: 1},
		"controlPlaneEndpointsConfig": {method: UpdateCluster, requestPath: "update.desiredControlPlaneEndpointsConfig", mergeDepth: 2},

		"enterpriseConfig.desiredTier":  newClusterRoute("EnterpriseConfig.desiredTier"),
		"enableK8sBetaApis.enabledApis": {method: UpdateCluster, requestPath: "update.desiredK8sBetaApis.enabledApis", planCustomUpdate: planBetaAPIsUpdate},

		// The public endpoint can be disabled only while authorized networks are enabled.
		"masterAuthorizedNetworksConfig":                {method: UpdateCluster, requestPath: "update.desiredMasterAuthorizedNetworksConfig", stage: prerequisiteStage, disableStage: dependentStage},
		"privateClusterConfig.enablePrivateEndpoint":    newClusterRoute("EnablePrivateEndpoint"),
		"privateClusterConfig.enablePrivateNodes":       newClusterRoute("DefaultEnablePrivateNodes"),
		"privateClusterConfig.masterGlobalAccessConfig": newClusterRoute("PrivateClusterConfig.masterGlobalAccessConfig"),

		"networkConfig.enableIntraNodeVisibility": newClusterRoute("IntraNodeVisibilityConfig.enabled"),
		"networkConfig.enableL4ilbSubsetting":     {method: UpdateCluster, requestPath: "update.desiredL4ilbSubsettingConfig.enabled", planCustomUpdate: planEnableOnlyUpdate},

		"ipAllocationPolicy.stackType":                 newClusterRoute("StackType"),
		"ipAllocationPolicy.autoIpamConfig":            newClusterRoute("AutoIpamConfig"),
		"ipAllocationPolicy.networkTierConfig":         newClusterRoute("NetworkTierConfig"),
		"ipAllocationPolicy.additionalIpRangesConfigs": newClusterRoute("AdditionalIpRangesConfig.additionalIpRangesConfigs"),
		"ipAllocationPolicy.additionalPodRangesConfig.podRangeNames": {
			method: UpdateCluster, requestPath: "update.additionalPodRangesConfig.podRangeNames", planCustomUpdate: planPodRangesUpdate,
		},

		"autopilot.clusterPolicyConfig":       newClusterRoute("AutopilotClusterPolicyConfig"),
		"autopilot.workloadPolicyConfig":      newClusterRoute("AutopilotWorkloadPolicyConfig"),
		"autopilot.privilegedAdmissionConfig": newClusterRoute("PrivilegedAdmissionConfig"),

		nodeDefaultsPath + ".containerdConfig":      newClusterRoute("ContainerdConfig"),
		nodeDefaultsPath + ".gcfsConfig":            newClusterRoute("GcfsConfig"),
		nodeDefaultsPath + ".hostMaintenancePolicy": newClusterRoute("HostMaintenancePolicy"),
		nodeDefaultsPath + ".loggingConfig":         newClusterRoute("NodePoolLoggingConfig"),
		nodeDefaultsPath + ".nodeKubeletConfig":     newClusterRoute("NodeKubeletConfig"),

		"nodePoolAutoConfig.linuxNodeConfig":     newClusterRoute("NodePoolAutoConfigLinuxNodeConfig"),
		"nodePoolAutoConfig.networkTags":         newClusterRoute("NodePoolAutoConfigNetworkTags"),
		"nodePoolAutoConfig.nodeKubeletConfig":   newClusterRoute("NodePoolAutoConfigKubeletConfig"),
		"nodePoolAutoConfig.resourceManagerTags": newClusterRoute("NodePoolAutoConfigResourceManagerTags"),
	}
}

// newPoolRoute returns the route to requestPath of UpdateNodePoolRequest.
func newPoolRoute(requestPath string) route {
	return route{method: UpdatePool, requestPath: requestPath, stage: poolStage}
}

// getIrregularPoolRoutes returns the exceptions to the rule that the request field foo updates foo or config.foo.
func getIrregularPoolRoutes() map[string]route {
	return map[string]route{
		"autoscaling":      {method: UpdateCluster, requestPath: "update.desiredNodePoolAutoscaling", stage: serialPoolStage},
		"management":       {method: SetManagement, requestPath: "management", stage: autoUpgradeStage, planCustomUpdate: planManagementUpdate},
		"initialNodeCount": {method: SetSize, requestPath: "nodeCount", stage: poolStage, planCustomUpdate: planPoolResize},
		"version":          {method: UpdatePool, requestPath: "nodeVersion", stage: poolStage, planCustomUpdate: planPoolUpgrade},
		"locations":        {method: UpdatePool, requestPath: "locations", stage: poolStage, planCustomUpdate: planPoolLocations},

		// One request, so that the nodes are recreated once.
		"config.machineType": {method: UpdatePool, requestPath: "machineType", batch: machineBatch, stage: poolStage},
		"config.diskType":    {method: UpdatePool, requestPath: "diskType", batch: machineBatch, stage: poolStage},
		"config.diskSizeGb":  {method: UpdatePool, requestPath: "diskSizeGb", batch: machineBatch, stage: poolStage},
		"config.bootDisk":    {method: UpdatePool, requestPath: "bootDisk", batch: machineBatch, stage: poolStage},

		// nodePools.update has these fields too, but gcloud and Terraform use clusters.update.
		"config.nodeImageConfig.image":        {method: UpdateCluster, requestPath: "update.desiredImage", companionPaths: "config.imageType config.nodeImageConfig.imageProject", batch: "image", stage: serialPoolStage},
		"config.nodeImageConfig.imageProject": {method: UpdateCluster, requestPath: "update.desiredImageProject", companionPaths: "config.imageType config.nodeImageConfig.image", batch: "image", stage: serialPoolStage},
		"config.imageType":                    {method: UpdateCluster, requestPath: "update.desiredImageType", batch: "image", stage: serialPoolStage},

		"config.labels":         newPoolRoute("labels.labels"),
		"config.resourceLabels": newPoolRoute("resourceLabels.labels"),
		"config.tags":           newPoolRoute("tags.tags"),
		"config.taints":         newPoolRoute("taints.taints"),

		"networkConfig.enablePrivateNodes":       newPoolRoute("nodeNetworkConfig.enablePrivateNodes"),
		"networkConfig.networkPerformanceConfig": newPoolRoute("nodeNetworkConfig.networkPerformanceConfig"),
	}
}

// fieldTable describes how the fields of a cluster or a pool are updated. In each map, the longest path prefix applies.
type fieldTable struct {
	root   schema.Field
	routes map[string]route
	// immutablePaths can be set only at creation.
	immutablePaths map[string]bool
	// A change to these paths recreates nodes, or restarts the control plane.
	nodeRecreationPaths, controlPlaneRestartPaths map[string]bool
}

var getClusterTable = sync.OnceValue(func() *fieldTable {
	table := &fieldTable{
		root: clusterSchema, routes: getIrregularClusterRoutes(),
		immutablePaths: newStringSet(`alphaClusterFeatureGates autopilot.enabled clusterIpv4Cidr confidentialNodes defaultMaxPodsConstraint description
			enableKubernetesAlpha enableTpu masterAuth masterIpv4CidrBlock name network networkConfig.datapathProvider networkConfig.dataplaneV2Config
			privateCluster subnetwork targetNodeVersion ` + ipEndpointsPath + `.privateEndpointSubnetwork ` +
			prefixPaths("privateClusterConfig", "masterIpv4CidrBlock privateEndpointSubnetwork") +
			prefixPaths("userManagedKeysConfig", "aggregationCa clusterCa etcdApiCa etcdPeerCa") +
			prefixPaths("ipAllocationPolicy", `allowRouteOverlap clusterIpv4Cidr clusterIpv4CidrBlock clusterSecondaryRangeName createSubnetwork
				ipv6AccessType nodeIpv4Cidr nodeIpv4CidrBlock podCidrOverprovisionConfig servicesIpv4Cidr servicesIpv4CidrBlock
				servicesSecondaryRangeName subnetworkName tpuIpv4CidrBlock useIpAliases useRoutes`)),
		nodeRecreationPaths: newStringSet(`addonsConfig.dnsCacheConfig networkPolicy nodePoolAutoConfig.nodeKubeletConfig shieldedNodes ` +
			prefixPaths("networkConfig", "enableIntraNodeVisibility inTransitEncryptionConfig") + prefixPaths(nodeDefaultsPath, "containerdConfig gcfsConfig")),
		controlPlaneRestartPaths: newStringSet(`addonsConfig authenticatorGroupsConfig autoscaling.enableNodeAutoprovisioning binaryAuthorization databaseEncryption
			enableK8sBetaApis initialClusterVersion legacyAbac loggingConfig loggingService podSecurityPolicyConfig shieldedNodes verticalPodAutoscaling workloadIdentityConfig`),
	}
	table.addRegularRoutes("ClusterUpdate", "networkConfig", func(name string) (string, route) {
		name = strings.ToUpper(name[:1]) + name[1:]
		return "desired" + name, newClusterRoute(name)
	})
	delete(table.routes, "privateClusterConfig") // desiredPrivateClusterConfig updates only masterGlobalAccessConfig.
	return table
})

var getPoolTable = sync.OnceValue(func() *fieldTable {
	table := &fieldTable{
		root: poolSchema, routes: getIrregularPoolRoutes(),
		immutablePaths: newStringSet(`autopilotConfig bestEffortProvisioning maxPodsConstraint name placementPolicy ` +
			prefixPaths("networkConfig", `acceleratorNetworkProfile additionalNodeNetworkConfigs additionalPodNetworkConfigs createPodRange datapathProvider
				network podCidrOverprovisionConfig podIpv4CidrBlock podRange subnetwork`) +
			prefixPaths("config", `advancedMachineFeatures bootDiskKmsKey enableConfidentialStorage ephemeralStorageConfig
				ephemeralStorageLocalSsdConfig gpuDirectConfig hostMaintenancePolicy localNvmeSsdBlockConfig localSsdCount
				localSsdEncryptionMode metadata minCpuPlatform nodeGroup oauthScopes preemptible reservationAffinity sandboxConfig
				secondaryBootDiskUpdateStrategy secondaryBootDisks serviceAccount shieldedInstanceConfig soleTenantConfig spot`)),
		nodeRecreationPaths: newStringSet(`version networkConfig queuedProvisioning ` + prefixPaths("config", `accelerators bootDisk confidentialNodes containerdConfig
			diskSizeGb diskType fastSocket flexStart gcfsConfig gvnic imageType kubeletConfig linuxNodeConfig loggingConfig machineType
			maxRunDuration nodeImageConfig resourceLabels storagePools windowsNodeConfig workloadMetadataConfig`)),
		controlPlaneRestartPaths: newStringSet(`autoscaling.enabled`),
	}
	table.addRegularRoutes("UpdateNodePoolRequest", "config", func(name string) (string, route) { return name, newPoolRoute(name) })
	return table
})

// prefixPaths returns the path list paths with each path below parentPath.
func prefixPaths(parentPath, paths string) string {
	return parentPath + "." + strings.Join(strings.Fields(paths), " "+parentPath+".") + " "
}

// addRegularRoutes adds a route for each mutable field of the root and of nestedMessage that has no route yet,
// if requestType has a field of the same type. mapField returns that field's name and the route.
func (t *fieldTable) addRegularRoutes(requestType, nestedMessage string, mapField func(name string) (string, route)) {
	for parentPath, parent := range map[string]schema.Field{"": t.root, nestedMessage: t.root.GetField(nestedMessage)} {
		for name, field := range parent.GetFields() {
			requestField, route := mapField(name)
			path := schema.JoinPath(parentPath, name)
			if _, hasRoute := t.routes[path]; !hasRoute && !field.IsOutputOnly && !t.immutablePaths[path] && (schema.Field{Type: requestType}).GetField(requestField).Type == field.Type {
				t.routes[path] = route
			}
		}
	}
}

// findRoute returns the route that updates path, and its key in routes. routePath is "" if path is immutable.
func (t *fieldTable) findRoute(path string) (routePath string, found route) {
	routePath, found = schema.FindLongestPrefix(t.routes, path)
	if immutablePath, _ := schema.FindLongestPrefix(t.immutablePaths, path); len(immutablePath) > len(routePath) {
		return "", route{}
	}
	return routePath, found
}
