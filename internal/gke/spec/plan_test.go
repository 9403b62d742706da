package spec

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	jsonyaml "sigs.k8s.io/yaml"

	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/report"
)

var clusterRef = report.Ref{Kind: "Cluster", Name: "shop"}

func mustDecodeSpec(t *testing.T, text string) *Spec {
	t.Helper()
	var node yaml.Node
	if err := yaml.Unmarshal([]byte(text), &node); err != nil {
		t.Fatal(err)
	}
	s, err := Decode("c.yaml", clusterRef, node.Content[0])
	if err != nil {
		t.Fatalf("%v\nin %s", err, text)
	}
	return s
}

func parseMessage(t *testing.T, text string) (m Message) {
	t.Helper()
	if err := jsonyaml.Unmarshal([]byte(text), &m); err != nil {
		t.Fatal(err)
	}
	return m
}

// planCase has a desired spec and a live cluster ("" if absent) as YAML without the outer braces, and the expected plan.
type planCase struct {
	name, desired, live, allowDelete, location, expiry string
	expected                                           []string
}

func (c planCase) assertPlan(t *testing.T) {
	var live Message
	if c.live != "" {
		live = parseMessage(t, "{"+c.live+"}")
	}
	options := Options{Cluster: clusterRef, Location: "us-east1", Expiry: c.expiry}
	for text := range strings.FieldsSeq(c.allowDelete) {
		pattern, _ := policy.ParsePattern(text)
		options.Deletions.AllowDelete = append(options.Deletions.AllowDelete, pattern)
	}
	if c.location != "" {
		options.Location = c.location
	}
	plan, err := mustDecodeSpec(t, "{"+c.desired+"}").PlanCalls(live, options)
	var actual []string
	for _, call := range plan.Calls {
		body, _ := json.Marshal(call.Body)
		actual = append(actual, fmt.Sprintf("%s %s %s", call.Method, call.Change.Name, strings.ReplaceAll(string(body), `"`, "")))
	}
	for _, pool := range plan.RetiredPools {
		actual = append(actual, "retire "+pool)
	}
	for _, warning := range plan.Warnings {
		actual = append(actual, "warn "+warning.Name+": "+warning.Message)
	}
	for _, failure := range report.ListFailures(err) {
		actual = append(actual, "reject "+failure.Name+": "+failure.Message)
	}
	if diff := cmp.Diff(c.expected, actual); diff != "" {
		t.Errorf("(-expected +actual):\n%s", diff)
	}
}

func assertPlans(t *testing.T, cases []planCase) {
	for _, c := range cases {
		t.Run(c.name, c.assertPlan)
	}
}

func withPool(fields string) string { return "nodePools: [{name: a, " + fields + "}]" }

func TestPlanCalls_IgnoresServerNormalization(t *testing.T) {
	const gpu = "{key: nvidia.com/gpu, value: present, effect: NO_SCHEDULE}"
	assertPlans(t, []planCase{
		{name: "false", desired: "legacyAbac: {enabled: false}, networkPolicy: {}", live: "legacyAbac: {}"},
		{name: "omitted", desired: "addonsConfig: {}", live: "addonsConfig: {dnsCacheConfig: {enabled: true}}, futureField: 1"},
		{name: "server default", desired: `ipAllocationPolicy: {useIpAliases: false}, network: ""`, live: "ipAllocationPolicy: {useIpAliases: true}, network: n"},
		{name: "routes", desired: "ipAllocationPolicy: {useRoutes: true}", live: "name: shop"},
		{name: "network", desired: "network: projects/p/global/networks/vpc, subnetwork: sub", live: "network: vpc, networkConfig: {subnetwork: projects/p/regions/r/subnetworks/sub}"},
		{name: "range size", desired: "ipAllocationPolicy: {clusterIpv4CidrBlock: /20, createSubnetwork: true, subnetworkName: s, nodeIpv4CidrBlock: /22}", live: "subnetwork: s, ipAllocationPolicy: {useIpAliases: true, clusterIpv4CidrBlock: 10.0.0.0/20}"},
		{name: "zone order", desired: "locations: [us-east1-b, us-east1-c]", live: "locations: [us-east1-c, us-east1-b]"},
		{name: "own zone", location: "us-east1-b", desired: "locations: [us-east1-c]", live: "locations: [us-east1-b, us-east1-c]"},
		{name: "unquoted version", desired: "initialClusterVersion: 1.30, " + withPool("version: 1.30"), live: "currentMasterVersion: 1.30.5-gke.9, " + withPool("version: 1.30.2-gke.1")},
		{name: "upgraded by GKE", desired: "initialClusterVersion: 1.30.5-gke.99, " + withPool("version: 1.9"), live: "currentMasterVersion: 1.30.5-gke.100, " + withPool("version: 1.10.0-gke.1")},
		{name: "latest", desired: "initialClusterVersion: latest, " + withPool(`version: "-"`), live: "currentMasterVersion: 1.30.5-gke.9, " + withPool("version: 1.29.0-gke.1")},
		{name: "number for int64", desired: "defaultMaxPodsConstraint: {maxPodsPerNode: 64}", live: `defaultMaxPodsConstraint: {maxPodsPerNode: "64"}`},
		{name: "image case", desired: withPool("config: {imageType: cos_containerd}"), live: withPool("config: {imageType: COS_CONTAINERD}")},
		{name: "field alias", desired: withPool("config: {bootDisk: {sizeGb: 50}}") + ", privateClusterConfig: {enablePrivateEndpoint: true}", live: withPool("config: {diskSizeGb: 50}") + ", controlPlaneEndpointsConfig: {ipEndpointsConfig: {enablePublicEndpoint: false}}"},
		{name: "durations", desired: withPool("config: {maxRunDuration: 1h, kubeletConfig: {imageMinimumGcAge: 2m}}"), live: withPool("config: {maxRunDuration: 3600s, kubeletConfig: {imageMinimumGcAge: 2m0s}}")},
		{name: "daily window", desired: "maintenancePolicy: {window: {dailyMaintenanceWindow: {startTime: 3:00}}}", live: `maintenancePolicy: {window: {dailyMaintenanceWindow: {startTime: "03:00", duration: PT4H}}}`},
		{name: "recurring window", desired: "maintenancePolicy: {window: {recurringWindow: {recurrence: FREQ=DAILY, window: {startTime: 2030-01-01T01:00:00+01:00}}}}", live: `maintenancePolicy: {window: {recurringWindow: {recurrence: "FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR,SA,SU", window: {startTime: "2030-01-01T00:00:00Z"}}}}`},
		{name: "encryption", desired: "databaseEncryption: {state: ALL_OBJECTS_ENCRYPTION_ENABLED}", live: "databaseEncryption: {state: ENCRYPTED}"},
		{name: "implied", desired: "addonsConfig: {cloudRunConfig: {disabled: true}}, networkConfig: {datapathProvider: LEGACY_DATAPATH}", live: "name: shop"},
		{name: "server entries", desired: withPool("config: {taints: [], labels: {}, metadata: {}, resourceLabels: {}, oauthScopes: [https://s]}"), live: withPool(`config: {taints: [` + gpu + `], labels: {sandbox.gke.io/runtime: gvisor}, metadata: {disable-legacy-endpoints: "true"}, resourceLabels: {goog-gke-x: z}, oauthScopes: [https://s, ` + scopePrefix + `monitoring]}`)},
		{name: "auto-provisioned pool", desired: withPool(""), allowDelete: "NodePool/*", live: "nodePools: [{name: a}, {name: nap-1, autoscaling: {autoprovisioned: true}}]"},
		{name: "Autopilot", desired: "autopilot: {enabled: true}, nodePools: []", allowDelete: "NodePool/*", live: "autopilot: {enabled: true}, " + withPool("")},
		{name: "pools omitted", desired: "", allowDelete: "NodePool/*", live: withPool("")},
		{name: "autoscaled", desired: withPool("initialNodeCount: 3"), allowDelete: "NodePool/a", live: withPool("initialNodeCount: 1, autoscaling: {enabled: true}")},
		{name: "settings of disabled features", desired: "databaseEncryption: {state: DECRYPTED, keyName: k}, " + withPool("autoscaling: {enabled: false, maxNodeCount: 3}"), live: withPool("")},
		{name: "expiry label", desired: "resourceLabels: {}", expiry: "e", live: "resourceLabels: {gkeup-expires: e}"},
	})
}

func TestPlanCalls_Creation(t *testing.T) {
	assertPlans(t, []planCase{
		{name: "implications", location: "us-east1-b", expiry: "e", desired: "locations: [us-east1-c], ipAllocationPolicy: {createSubnetwork: true, additionalPodRangesConfig: {podRangeNames: [r]}}, " + withPool("initialNodeCount: 0"), expected: []string{
			"clusters.create shop {cluster:{ipAllocationPolicy:{createSubnetwork:true,useIpAliases:true},locations:[us-east1-c,us-east1-b],name:shop,nodePools:[{initialNodeCount:0,name:a}],resourceLabels:{gkeup-expires:e}}}"}},
		{name: "one alias", desired: "initialNodeCount: 1, nodeConfig: {diskSizeGb: 50, bootDisk: {sizeGb: 50}}, loggingConfig: {}, monitoringService: none", expected: []string{
			"clusters.create shop {cluster:{initialNodeCount:1,loggingConfig:{},name:shop,nodeConfig:{bootDisk:{sizeGb:50}}}}"}},
	})
	if _, err := mustDecodeSpec(t, "{}").PlanCalls(nil, Options{Cluster: clusterRef}); err == nil || !strings.Contains(err.Error(), "without a node pool") {
		t.Errorf("a cluster with no pool: actual %v, expected a rejection", err)
	}
}

func TestPlanCalls_CreationContentOmitsExpiry(t *testing.T) {
	plan, err := mustDecodeSpec(t, "{resourceLabels: {a: b}, initialNodeCount: 1}").PlanCalls(nil, Options{Cluster: clusterRef, Expiry: "e"})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(parseMessage(t, "{resourceLabels: {a: b}, initialNodeCount: 1}"), plan.Calls[0].Change.Content); diff != "" {
		t.Errorf("(-expected +actual):\n%s", diff)
	}
}

func TestPlanCalls_ClusterUpdates(t *testing.T) {
	const update = "clusters.update shop {update:"
	assertPlans(t, []planCase{
		{name: "true to false", desired: "shieldedNodes: {enabled: false}, networkConfig: {enableMultiNetworking: false}", live: "shieldedNodes: {enabled: true}, networkConfig: {enableMultiNetworking: true}", expected: []string{
			update + "{desiredEnableMultiNetworking:false}}", update + "{desiredShieldedNodes:{enabled:false}}}"}},
		{name: "empty message is false", desired: "addonsConfig: {httpLoadBalancing: {}}", live: "addonsConfig: {httpLoadBalancing: {disabled: true}, kubernetesDashboard: {disabled: true}}", expected: []string{
			update + "{desiredAddonsConfig:{httpLoadBalancing:{disabled:false}}}}"}},
		{name: "merged by the server", desired: "controlPlaneEndpointsConfig: {dnsEndpointConfig: {allowExternalTraffic: true}}", live: "controlPlaneEndpointsConfig: {dnsEndpointConfig: {endpoint: x}, ipEndpointsConfig: {enabled: true, enablePublicEndpoint: false}}", expected: []string{
			update + "{desiredControlPlaneEndpointsConfig:{dnsEndpointConfig:{allowExternalTraffic:true}}}}"}},
		{name: "replaced by the server", desired: "networkConfig: {dnsConfig: {clusterDnsDomain: d}}", live: "networkConfig: {dnsConfig: {clusterDns: CLOUD_DNS}}", expected: []string{
			update + "{desiredDnsConfig:{clusterDns:CLOUD_DNS,clusterDnsDomain:d}}}"}},
		{name: "a security group enables groups", desired: "authenticatorGroupsConfig: {securityGroup: g}", live: "name: shop", expected: []string{
			update + "{desiredAuthenticatorGroupsConfig:{enabled:true,securityGroup:g}}}"}},
		{name: "new auto-provisioning defaults", desired: "autoscaling: {enableNodeAutoprovisioning: true, autoprovisioningNodePoolDefaults: {management: {autoRepair: false}}}", live: "name: shop", expected: []string{
			update + "{desiredClusterAutoscaling:{autoprovisioningNodePoolDefaults:{management:{autoRepair:false,autoUpgrade:true}},enableNodeAutoprovisioning:true}}}"}},
		{name: "only the public endpoint is disabled", desired: "privateClusterConfig: {enablePrivateEndpoint: true}", live: "masterAuthorizedNetworksConfig: {enabled: true, gcpPublicCidrsAccessEnabled: true, cidrBlocks: [{cidrBlock: c}]}", expected: []string{
			update + "{desiredMasterAuthorizedNetworksConfig:{cidrBlocks:[{cidrBlock:c}],enabled:true,gcpPublicCidrsAccessEnabled:false}}}", update + "{desiredEnablePrivateEndpoint:true}}"}},
		{name: "private nodes disabled", desired: "privateClusterConfig: {enablePrivateNodes: false}, " + withPool(""), live: "networkConfig: {defaultEnablePrivateNodes: true}, " + withPool("networkConfig: {enablePrivateNodes: true}"), expected: []string{
			update + "{desiredDefaultEnablePrivateNodes:false}}", "warn a: its nodes stay private; to change that, declare the pool with networkConfig.enablePrivateNodes: false"}},
		{name: "label removed", desired: "resourceLabels: {a: b}", expiry: "e", live: "labelFingerprint: f, resourceLabels: {a: b, c: d, gkeup-expires: e}", expected: []string{
			"clusters.setResourceLabels shop {labelFingerprint:f,resourceLabels:{a:b,gkeup-expires:e}}"}},
		{name: "ttl renewed", expiry: "new", live: "labelFingerprint: f, resourceLabels: {a: b, gkeup-expires: old}", expected: []string{
			"clusters.setResourceLabels shop {labelFingerprint:f,resourceLabels:{a:b,gkeup-expires:new}}"}},
		{name: "ttl cleared", desired: "resourceLabels: {}", live: "labelFingerprint: f, resourceLabels: {a: b, gkeup-expires: old}", expected: []string{
			"clusters.setResourceLabels shop {labelFingerprint:f,resourceLabels:{}}"}},
		{name: "another kind of window", desired: "maintenancePolicy: {window: {recurringWindow: {recurrence: R}}}", live: `maintenancePolicy: {resourceVersion: v, window: {dailyMaintenanceWindow: {startTime: x}, maintenanceExclusions: {e: {endTime: t}}}}`, expected: []string{
			"clusters.setMaintenancePolicy shop {maintenancePolicy:{resourceVersion:v,window:{maintenanceExclusions:{e:{endTime:t}},recurringWindow:{recurrence:R}}}}"}},
		{name: "services share a request", desired: "loggingService: none", live: "loggingService: l, monitoringService: m", expected: []string{
			update + "{desiredLoggingService:none,desiredMonitoringService:m}}"}},
		{name: "inactive fields", desired: "databaseEncryption: {state: DECRYPTED}, binaryAuthorization: {evaluationMode: DISABLED}", live: "databaseEncryption: {state: ENCRYPTED, keyName: k}, binaryAuthorization: {enabled: true}", expected: []string{
			update + "{desiredBinaryAuthorization:{evaluationMode:DISABLED}}}", update + "{desiredDatabaseEncryption:{state:DECRYPTED}}}"}},
		{name: "new APIs only", desired: "enableK8sBetaApis: {enabledApis: [a, b]}", live: "enableK8sBetaApis: {enabledApis: [a]}", expected: []string{
			update + "{desiredK8sBetaApis:{enabledApis:[b]}}}"}},
		{name: "pod range removed", desired: "ipAllocationPolicy: {additionalPodRangesConfig: {podRangeNames: []}}", live: "ipAllocationPolicy: {additionalPodRangesConfig: {podRangeNames: [a]}}", expected: []string{
			update + "{removedAdditionalPodRangesConfig:{podRangeNames:[a]}}}"}},
	})
}

func TestPlanCalls_Order(t *testing.T) {
	const update = "clusters.update shop {update:"
	assertPlans(t, []planCase{
		{name: "network policy on", desired: "networkPolicy: {enabled: true}", live: "addonsConfig: {networkPolicyConfig: {disabled: true}}", expected: []string{
			update + "{desiredAddonsConfig:{networkPolicyConfig:{disabled:false}}}}", "clusters.setNetworkPolicy shop {networkPolicy:{enabled:true}}"}},
		{name: "network policy off", desired: "networkPolicy: {enabled: false}, addonsConfig: {networkPolicyConfig: {disabled: true}}", live: "networkPolicy: {enabled: true, provider: CALICO}", expected: []string{
			"clusters.setNetworkPolicy shop {networkPolicy:{enabled:false}}", update + "{desiredAddonsConfig:{networkPolicyConfig:{disabled:true}}}}"}},
		{name: "versions, then maintenance", desired: "maintenancePolicy: {window: {dailyMaintenanceWindow: {startTime: x}}}, initialClusterVersion: 1.31, " + withPool("version: 1.31"), live: "currentMasterVersion: 1.30.1-gke.1, maintenancePolicy: {resourceVersion: v}, " + withPool("version: 1.30.1-gke.1"), expected: []string{
			update + "{desiredMasterVersion:1.31}}", "nodePools.update a {nodeVersion:1.31}",
			"clusters.setMaintenancePolicy shop {maintenancePolicy:{resourceVersion:v,window:{dailyMaintenanceWindow:{startTime:x}}}}"}},
		{name: "joining a channel", desired: "releaseChannel: {channel: STABLE}, " + withPool("management: {autoUpgrade: true}"), live: withPool("management: {autoRepair: true}"), expected: []string{
			"nodePools.setManagement a {management:{autoRepair:true,autoUpgrade:true}}", update + "{desiredReleaseChannel:{channel:STABLE}}}"}},
		{name: "leaving a channel", desired: "releaseChannel: {channel: UNSPECIFIED}, " + withPool("management: {autoUpgrade: false}"), live: "releaseChannel: {channel: STABLE}, " + withPool("management: {autoUpgrade: true}"), expected: []string{
			update + "{desiredReleaseChannel:{channel:UNSPECIFIED}}}", "nodePools.setManagement a {management:{autoUpgrade:false}}"}},
		{name: "workload identity on", desired: "workloadIdentityConfig: {workloadPool: w}, " + withPool("config: {workloadMetadataConfig: {mode: GKE_METADATA}}"), live: withPool("config: {workloadMetadataConfig: {mode: GCE_METADATA, nodeMetadata: EXPOSE}}"), expected: []string{
			update + "{desiredWorkloadIdentityConfig:{workloadPool:w}}}", "nodePools.update a {workloadMetadataConfig:{mode:GKE_METADATA}}"}},
		{name: "workload identity off", desired: `workloadIdentityConfig: {workloadPool: ""}, ` + withPool("config: {workloadMetadataConfig: {mode: GCE_METADATA}}"), live: "workloadIdentityConfig: {workloadPool: w}, " + withPool("config: {workloadMetadataConfig: {mode: GKE_METADATA}}"), expected: []string{
			"nodePools.update a {workloadMetadataConfig:{mode:GCE_METADATA}}", update + "{desiredWorkloadIdentityConfig:{workloadPool:}}}"}},
		{name: "public endpoint off", desired: "masterAuthorizedNetworksConfig: {enabled: true}, controlPlaneEndpointsConfig: {ipEndpointsConfig: {enablePublicEndpoint: false}}", live: "controlPlaneEndpointsConfig: {ipEndpointsConfig: {enablePublicEndpoint: true}}", expected: []string{
			update + "{desiredMasterAuthorizedNetworksConfig:{enabled:true,gcpPublicCidrsAccessEnabled:false}}}", update + "{desiredControlPlaneEndpointsConfig:{ipEndpointsConfig:{enablePublicEndpoint:false}}}}"}},
	})
}

func TestPlanCalls_Pools(t *testing.T) {
	const gpu = "{effect: NO_SCHEDULE, key: nvidia.com/gpu, value: present}"
	assertPlans(t, []planCase{
		{name: "reordered, and one more", desired: "nodePools: [{name: c}, {name: b}, {name: a}]", live: "nodePools: [{name: a}, {name: b}]", expected: []string{"nodePools.create c {nodePool:{name:c}}"}},
		{name: "undeclared", desired: withPool(""), allowDelete: "NodePool/c", live: "nodePools: [{name: a}, {name: b}, {name: c}]", expected: []string{
			"retire c", "warn b: the pool is not in the document and is retained; to drain and delete it, add NodePool/b to allow_delete"}},
		{name: "shorthand", desired: "initialNodeCount: 2, nodeConfig: {tags: [t]}", live: "nodePools: [{name: default-pool, initialNodeCount: 1}]", expected: []string{
			"nodePools.update default-pool {tags:{tags:[t]}}", "nodePools.setSize default-pool {nodeCount:2}"}},
		{name: "shrink", desired: withPool("initialNodeCount: 0"), allowDelete: "NodePool/a", live: withPool("initialNodeCount: 2"), expected: []string{"nodePools.setSize a {nodeCount:0}"}},
		{name: "one node recreation", desired: withPool("config: {machineType: m, diskSizeGb: 50, bootDisk: {provisionedIops: 9}}"), live: withPool("config: {diskSizeGb: 10}"), expected: []string{
			"nodePools.update a {bootDisk:{provisionedIops:9,sizeGb:50},machineType:m}"}},
		{name: "server entries", desired: withPool("config: {taints: [{key: k, effect: NO_EXECUTE}], resourceLabels: {}}"), live: withPool("config: {taints: [{key: k, value: v, effect: NO_EXECUTE}, " + gpu + "], resourceLabels: {goog-gke-x: z, mine: m}}"), expected: []string{
			"nodePools.update a {resourceLabels:{labels:{goog-gke-x:z}}}",
			"nodePools.update a {taints:{taints:[{effect:NO_EXECUTE,key:k}]}}"}},
		{name: "a declared GPU taint", desired: withPool("config: {taints: [" + gpu + "]}"), live: withPool("config: {taints: [" + gpu + "]}")},
		{name: "image type", desired: withPool("config: {imageType: UBUNTU_CONTAINERD}"), live: withPool(""), expected: []string{
			"clusters.update a {update:{desiredImageType:UBUNTU_CONTAINERD,desiredNodePoolId:a}}"}},
		{name: "custom image", desired: withPool("config: {nodeImageConfig: {image: new}}"), live: withPool("config: {imageType: CUSTOM_CONTAINERD, nodeImageConfig: {image: old, imageProject: p}}"), expected: []string{
			"clusters.update a {update:{desiredImage:new,desiredImageProject:p,desiredImageType:CUSTOM_CONTAINERD,desiredNodePoolId:a}}"}},
		{name: "from Hyperdisk", desired: withPool("config: {bootDisk: {diskType: pd-ssd}}"), live: withPool(`config: {bootDisk: {diskType: hyperdisk-balanced, provisionedIops: "9"}}`), expected: []string{
			"nodePools.update a {bootDisk:{diskType:pd-ssd}}"}},
		{name: "autoscaling off, then a size", desired: withPool("initialNodeCount: 2, autoscaling: {enabled: false}"), live: withPool("initialNodeCount: 1, autoscaling: {enabled: true, maxNodeCount: 5}"), expected: []string{
			"clusters.update a {update:{desiredNodePoolAutoscaling:{enabled:false},desiredNodePoolId:a}}", "nodePools.setSize a {nodeCount:2}"}},
		{name: "limits per pool", desired: withPool("autoscaling: {totalMaxNodeCount: 9}"), live: withPool("autoscaling: {enabled: true, minNodeCount: 1, maxNodeCount: 5}"), expected: []string{
			"clusters.update a {update:{desiredNodePoolAutoscaling:{enabled:true,totalMaxNodeCount:9},desiredNodePoolId:a}}"}},
		{name: "not newer than the control plane", desired: withPool("version: 1.31"), live: "currentMasterVersion: 1.31.1-gke.1, " + withPool("version: 1.30.1-gke.1"), expected: []string{"nodePools.update a {nodeVersion:1.31.1-gke.1}"}},
		{name: "a false whose default is true", desired: withPool("config: {kubeletConfig: {cpuCfsQuota: false}}"), live: withPool(""), expected: []string{"nodePools.update a {kubeletConfig:{cpuCfsQuota:false}}"}},
	})
}

func TestPlanCalls_Zones(t *testing.T) {
	const desired, live = "locations: [us-east1-b, us-east1-d]", "locations: [us-east1-b, us-east1-c], "
	const addZoneCall = "clusters.update shop {update:{desiredLocations:[us-east1-b,us-east1-c,us-east1-d]}}"
	assertPlans(t, []planCase{
		{name: "retained", desired: desired, live: live + withPool(""), expected: []string{addZoneCall, "warn shop: the nodes in us-east1-c are retained; to delete them, add NodePool/a to allow_delete"}},
		{name: "deleted", desired: desired, live: live + withPool(""), allowDelete: "NodePool/a", expected: []string{addZoneCall, "clusters.update shop {update:{desiredLocations:[us-east1-b,us-east1-d]}}"}},
		{name: "pool zones", desired: withPool("locations: [us-east1-d]"), live: withPool("locations: [us-east1-b]"), expected: []string{
			"nodePools.update a {locations:[us-east1-b,us-east1-d]}", "warn a: the nodes in us-east1-b are retained; to delete them, add NodePool/a to allow_delete"}},
		{name: "pool zones would be overwritten", desired: "locations: [us-east1-b, us-east1-c, us-east1-d]", live: live + withPool("locations: [us-east1-f]"), expected: []string{
			addZoneCall, "reject shop: changing the cluster's locations would overwrite the locations of NodePool/a and delete nodes"}},
	})
}

func TestPlanCalls_RejectedChanges(t *testing.T) {
	const immutableSuffix = " cannot change in place: GKE sets it at creation only"
	assertPlans(t, []planCase{
		{name: "no policy", desired: "ipAllocationPolicy: {clusterSecondaryRangeName: pods}", live: "name: shop", expected: []string{
			`reject shop: ipAllocationPolicy.clusterSecondaryRangeName (from unset to "pods")` + immutableSuffix, "reject shop: ipAllocationPolicy.useIpAliases (from false to true)" + immutableSuffix}},
		{name: "another project's network", desired: "network: projects/b/global/networks/v", live: "network: v, networkConfig: {network: projects/a/global/networks/v}", expected: []string{
			`reject shop: network (from "projects/a/global/networks/v" to "projects/b/global/networks/v")` + immutableSuffix}},
		{name: "pool", desired: withPool("config: {spot: true, metadata: {a.b: c}}"), live: withPool(""), expected: []string{
			`reject a: config.metadata.a.b (from unset to "c")` + immutableSuffix, "reject a: config.spot (from false to true)" + immutableSuffix}},
		{name: "two minors", desired: "initialClusterVersion: 1.32", live: "currentMasterVersion: 1.30.1-gke.1", expected: []string{
			"reject shop: the control plane cannot upgrade from 1.30.1-gke.1 to 1.32: GKE upgrades one minor version at a time"}},
		{name: "irreversible", desired: "enableK8sBetaApis: {enabledApis: []}, networkConfig: {enableL4ilbSubsetting: false}, fleet: {project: b}", live: "enableK8sBetaApis: {enabledApis: [a]}, networkConfig: {enableL4ilbSubsetting: true}, fleet: {project: a}", expected: []string{
			`reject shop: enableK8sBetaApis.enabledApis (from ["a"] to []) cannot change in place: GKE cannot disable a beta API`,
			`reject shop: fleet.project (from "a" to "b") cannot change in one step`,
			"reject shop: networkConfig.enableL4ilbSubsetting (from true to false) cannot change in place: GKE cannot disable it"}},
		{name: "pool newer than the control plane", desired: withPool("version: 1.31"), live: "currentMasterVersion: 1.30.1-gke.1, " + withPool("version: 1.30.1-gke.1"), expected: []string{
			"nodePools.update a {nodeVersion:1.31}", "reject a: version 1.31 is newer than the control plane version 1.30.1-gke.1"}},
		{name: "failed pool", desired: withPool(""), live: withPool("status: ERROR, conditions: [{message: out of stock}]"), expected: []string{"reject a: status is ERROR: out of stock"}},
		{name: "pools on Autopilot", desired: withPool(""), live: "autopilot: {enabled: true}", expected: []string{"reject shop: node pools cannot be declared: GKE manages the pools of an Autopilot cluster"}},
	})
}

func TestPlan_MergedChangesAndConcurrentCalls(t *testing.T) {
	plan, err := mustDecodeSpec(t, "nodePools: [{name: a, config: {machineType: m, diskType: d, tags: [t]}}, {name: b}]").
		PlanCalls(parseMessage(t, "{resourceLabels: {gkeup-expires: old}, nodePools: [{name: a}]}"), Options{Cluster: clusterRef, Expiry: "new"})
	if err != nil {
		t.Fatal(err)
	}
	source := report.Source{File: "c.yaml", Line: 1}
	expected := []report.Change{ // The ttl renewal is not a change.
		{Action: report.Update, Ref: NewPoolRef("a"), Source: source, Notes: []string{"nodes will be recreated"}, RecreatesNodes: true, Fields: []report.Field{
			{Path: "config.diskType", To: "d"}, {Path: "config.machineType", To: "m"}, {Path: "config.tags", To: []any{"t"}},
		}},
		{Action: report.Create, Ref: NewPoolRef("b"), Source: source, Content: Message{"name": "b"}, Notes: []string{"0 x the default machine type per zone", `immutable after creation: config.serviceAccount="default" (default), config.spot=false (default)`}},
	}
	if diff := cmp.Diff(expected, MergeChanges(plan.Calls)); diff != "" {
		t.Error(diff)
	}
	if next := plan.GetNextCalls(); len(next) != 1 || next[0].Method != SetLabels {
		t.Errorf("actual %v, expected only the cluster call", next)
	}
	plan.Calls = plan.Calls[1:]
	if next := plan.GetNextCalls(); len(next) != 2 || next[0].Change.Ref == next[1].Change.Ref {
		t.Errorf("actual %v, expected one call for each pool", next)
	}
}

func TestPlanCalls_SideEffects(t *testing.T) {
	for desired, expected := range map[string][]string{
		"addonsConfig: {dnsCacheConfig: {enabled: true}}":                                     {nodeRecreationNote, controlPlaneRestartNote},
		"addonsConfig: {gcsFuseCsiDriverConfig: {enabled: true}}":                             {controlPlaneRestartNote},
		"shieldedNodes: {enabled: true}":                                                      {nodeRecreationNote, controlPlaneRestartNote},
		"loggingConfig: {componentConfig: {enableComponents: [APISERVER]}}":                   {controlPlaneRestartNote},
		"nodePoolAutoConfig: {nodeKubeletConfig: {insecureKubeletReadonlyPortEnabled: true}}": {nodeRecreationNote},
		withPool("config: {resourceLabels: {a: b}}"):                                          {nodeRecreationNote},
		withPool("config: {labels: {a: b}, tags: [t]}"):                                       nil,
	} {
		plan, err := mustDecodeSpec(t, desired).PlanCalls(parseMessage(t, withPool("")), Options{Cluster: clusterRef})
		if err != nil {
			t.Fatal(err)
		}
		change := MergeChanges(plan.Calls)[0]
		if !slices.Equal(change.Notes, expected) || change.IsDestructive() != slices.Contains(expected, nodeRecreationNote) {
			t.Errorf("%s: actual notes %q, destructive=%t; expected notes %q", desired, change.Notes, change.IsDestructive(), expected)
		}
	}
}

func TestGetExpectedNodeCounts(t *testing.T) {
	s := mustDecodeSpec(t, "nodePools: [{name: fixed, initialNodeCount: 2}, {name: old, initialNodeCount: 3}, {name: new, initialNodeCount: 3}]")
	live := parseMessage(t, `{locations: [a, b], nodePools: [{name: fixed, locations: [a, b, c]},
		{name: old, autoscaling: {enabled: true, minNodeCount: 1, maxNodeCount: 9}}, {name: new, autoscaling: {enabled: true, totalMaxNodeCount: 5}}]}`)
	actual := s.GetExpectedNodeCounts(live, func(pool string) bool { return pool == "new" })
	if diff := cmp.Diff(map[string]int{"fixed": 6, "old": 2, "new": 5}, actual); diff != "" {
		t.Error(diff)
	}
}

func TestExportSpec(t *testing.T) {
	const commonLive = "currentMasterVersion: 1.34.1-gke.1, name: shop, shieldedNodes: {enabled: true}, addonsConfig: {gcePersistentDiskCsiDriverConfig: {enabled: true}}, releaseChannel: {channel: RAPID}, "
	const autopilotExport = `initialClusterVersion: "1.34", releaseChannel: {channel: RAPID}, `
	const commonExport = autopilotExport + "addonsConfig: {dnsCacheConfig: {enabled: false}}, "
	for name, c := range map[string]struct{ live, expected string }{
		"disabled defaults": {
			"currentMasterVersion: 1.34.1-gke.1, addonsConfig: {}, loggingConfig: {componentConfig: {}}, nodePools: [{name: a, version: 1.33.1-gke.1, config: {shieldedInstanceConfig: {}}}]",
			`initialClusterVersion: "1.34", releaseChannel: {channel: UNSPECIFIED}, shieldedNodes: {enabled: false}, ipAllocationPolicy: {useRoutes: true},
			addonsConfig: {dnsCacheConfig: {enabled: false}, gcePersistentDiskCsiDriverConfig: {enabled: false}}, loggingConfig: {componentConfig: {enableComponents: []}},
			nodePools: [{name: a, version: "1.33", management: {autoRepair: false, autoUpgrade: false}, config: {shieldedInstanceConfig: {enableIntegrityMonitoring: false}}}]`,
		},
		"generated names": {
			commonLive + `subnetwork: gke-shop-subnet-0123abcd, resourceLabels: {gkeup-expires: e, a: b}, ipAllocationPolicy: {useIpAliases: true,
			clusterSecondaryRangeName: gke-shop-pods-0123abcd, clusterIpv4CidrBlock: 10.0.0.0/18, servicesIpv4CidrBlock: 34.118.224.0/20}`,
			commonExport + "resourceLabels: {a: b}, ipAllocationPolicy: {createSubnetwork: true, clusterIpv4CidrBlock: /18}",
		},
		"shared ranges": {
			commonLive + `networkConfig: {network: projects/host/global/networks/v}, ipAllocationPolicy: {useIpAliases: true, clusterSecondaryRangeName: pods, clusterIpv4CidrBlock: 10.0.0.0/18}`,
			commonExport + "network: projects/host/global/networks/v, ipAllocationPolicy: {clusterSecondaryRangeName: pods}",
		},
		"a pool older than the cluster's defaults": {
			commonLive + `ipAllocationPolicy: {useIpAliases: true}, workloadIdentityConfig: {workloadPool: w}, networkConfig: {defaultEnablePrivateNodes: true},
			nodePools: [{name: a, version: 1.34.1-gke.1, management: {autoRepair: true, autoUpgrade: true}}]`,
			commonExport + `workloadIdentityConfig: {workloadPool: w}, networkConfig: {defaultEnablePrivateNodes: true},
			nodePools: [{name: a, networkConfig: {enablePrivateNodes: false}, config: {workloadMetadataConfig: {mode: GCE_METADATA}}}]`,
		},
		"Autopilot": {
			commonLive + `autopilot: {enabled: true}, ipAllocationPolicy: {useIpAliases: true}, nodePools: [{name: gk3}], verticalPodAutoscaling: {enabled: true},
			autoscaling: {enableNodeAutoprovisioning: true, resourceLimits: [{resourceType: cpu, maximum: "9"}]}`,
			autopilotExport + "autopilot: {enabled: true}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			live := parseMessage(t, "{"+c.live+"}")
			actual := ExportSpec(live, "acme", "us-east1")
			if diff := cmp.Diff(parseMessage(t, "{"+c.expected+"}"), actual); diff != "" {
				t.Error(diff)
			}
			text, _ := json.Marshal(actual)
			if plan, err := mustDecodeSpec(t, string(text)).PlanCalls(live, Options{Expiry: getString(live, "resourceLabels."+ExpiryLabel)}); err != nil || plan.Calls != nil {
				t.Errorf("the export plans %v, %v", plan.Calls, err)
			}
		})
	}
}

func TestPlanCalls_ReportsRetainedPoolSettings(t *testing.T) {
	const sizeWarning = "warn a: has more nodes than initialNodeCount %d, and retains them; to delete them, add NodePool/a to allow_delete"
	assertPlans(t, []planCase{
		{name: "resized manually", desired: withPool("initialNodeCount: 1"), live: withPool("initialNodeCount: 5"), expected: []string{fmt.Sprintf(sizeWarning, 1)}},
		{
			name: "grown by a disabled autoscaler", desired: withPool("initialNodeCount: 3"),
			live: "currentNodeCount: 9, " + withPool("initialNodeCount: 1, locations: [z]"), expected: []string{fmt.Sprintf(sizeWarning, 3)},
		},
		{name: "removed lines", desired: withPool(""), live: withPool("config: {tags: [ssh], labels: {a: b}, taints: [{key: batch, effect: NO_SCHEDULE}]}"), expected: []string{
			"warn a: retains config.labels, which the document omits; to clear it, set config.labels: {}, and otherwise declare it",
			"warn a: retains config.tags, which the document omits; to clear it, set config.tags: [], and otherwise declare it",
			"warn a: retains config.taints, which the document omits; to clear it, set config.taints: [], and otherwise declare it",
		}},
		{name: "entries of GKE", desired: withPool(""), live: withPool("config: {labels: {sandbox.gke.io/runtime: gvisor}, taints: [{key: nvidia.com/gpu}]}")},
	})
}
