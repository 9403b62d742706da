package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gkeup/gkeup/e2e/sandbox"
	"github.com/gkeup/gkeup/e2e/sandbox/proxy"
)

// TestPropertyClusterConverges applies a generated document and two edits of it. The plan after each
// must be empty, and the export of the result must create a cluster with the same export.
func TestPropertyClusterConverges(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.GKE.SetOperationDuration(0)
	putGeneratedClusterNetworks(t, s)
	var reached counterSet
	runPropertyCases(t, getCaseCount(12, 200), 4, func(t *testing.T, random *rand.Rand) {
		e, generateDocument, name := newTestEnvironment(s, t.TempDir()), newClusterDocumentGenerator(random), path.Base(t.Name())
		args := []string{"-f", "cluster.yaml", "--cluster-name", name, "--min-nodes", "0", "--allow-delete", "NodePool/*"}
		for edit := range 3 {
			document := generateDocument()
			t.Log(document)
			e.writeFile(t, "cluster.yaml", document)
			result := e.mustRunGkeup(t, append([]string{"apply"}, args...)...)
			if !result.Changed {
				t.Errorf("edit %d adds a pool, expected changed=true:\n%s", edit, result.Log)
			}
			for _, change := range result.Changes {
				reached.incrementCount(change.Action + " " + change.Kind)
			}
			e.assertNoOp(t, append([]string{"plan"}, args...)...)
		}

		exported := e.exportAndAssertNoOp(t, name, "us-central1")
		e.writeFile(t, "copy.yaml", strings.Replace(exported, "name: "+name+"\n", "name: "+name+"-copy\n", 1))
		e.mustRunGkeup(t, "apply", "-f", "copy.yaml", "--min-nodes", "0")
		_, expected, _ := strings.Cut(exported, "\nspec:")
		_, actual, _ := strings.Cut(e.exportAndAssertNoOp(t, name+"-copy", "us-central1"), "\nspec:")
		if diff := cmp.Diff(expected, actual); diff != "" {
			t.Errorf("the export of the copy differs (-expected +actual):\n%s", diff)
		}
	})
	for _, state := range []string{"create Cluster", "update Cluster", "create NodePool", "update NodePool"} {
		if !reached.hasCount(state) {
			t.Errorf("no run reported the change %q; the counts are %v", state, reached.getCounts())
		}
	}
}

// TestChaosGKEFaults injects a fault into 20% of the GKE requests. Each run must converge and report its changes,
// and GKE must accept no write twice.
func TestChaosGKEFaults(t *testing.T) {
	t.Parallel()
	var faults counterSet
	runPropertyCases(t, getCaseCount(3, 200), 4, func(t *testing.T, random *rand.Rand) {
		s, err := sandbox.New() // It starts no control plane, so it needs no slot from newSandbox.
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		putGeneratedClusterNetworks(t, s)
		s.Proxy.SetHook(newGKEFaultHook(random.Uint64(), &faults))
		e, generateDocument := newTestEnvironment(s, t.TempDir()), newClusterDocumentGenerator(random)
		args := []string{"apply", "-f", "cluster.yaml", "--cluster-name", "shop", "--min-nodes", "0", "--allow-delete", "NodePool/*"}
		for range 2 {
			e.writeFile(t, "cluster.yaml", generateDocument())
			previousCallCount := len(s.GKE.ListCalls(e.user.Owner))
			if result := e.mustRunGkeup(t, args...); !result.Changed {
				t.Errorf("expected changed=true:\n%s", result.Log)
			}
			acceptedWrites := map[string]bool{}
			for _, call := range s.GKE.ListCalls(e.user.Owner)[previousCallCount:] {
				if write := call.Path + call.Body; call.IsWrite() && call.Code == http.StatusOK {
					if acceptedWrites[write] {
						t.Errorf("GKE accepted a write twice: %s", write)
					}
					acceptedWrites[write] = true
				}
			}
			e.assertNoOp(t, args...)
		}
	})
	// A default run sends about 30 writes, so it cannot rely on any one kind of fault in them.
	if !faults.hasCount("any") || isFullRun && !faults.hasCount("lost write response") {
		t.Errorf("expected injected faults and, in a full run, a write whose response was lost; actual %v", faults.getCounts())
	}
}

func newGKEFaultHook(seed uint64, faults *counterSet) proxy.Hook {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 1))
	return func(w http.ResponseWriter, r proxy.Request, next http.Handler) {
		mu.Lock()
		fault := random.IntN(25)
		mu.Unlock()
		if fault < 5 {
			faults.incrementCount("any")
		}
		if r.IsWrite() && (fault == 3 || fault == 4) {
			faults.incrementCount("lost write response")
		}
		switch fault {
		case 0:
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case 1:
			w.WriteHeader(http.StatusUnauthorized)
		case 2:
			proxy.ResetStream()
		case 3:
			next.ServeHTTP(httptest.NewRecorder(), r.Request)
			proxy.ResetStream()
		case 4:
			next.ServeHTTP(httptest.NewRecorder(), r.Request)
			w.WriteHeader(http.StatusBadGateway)
		default:
			next.ServeHTTP(w, r.Request)
		}
	}
}

// exportAndAssertNoOp returns the export of a cluster, and fails the test unless its plan is empty.
func (e *testEnvironment) exportAndAssertNoOp(t *testing.T, name, location string) string {
	t.Helper()
	document := e.mustRunProgram(t, binaryPath, "export", "--cluster-name", name, "--location", location)
	e.writeFile(t, "exported.yaml", document)
	e.assertNoOp(t, "plan", "-f", "exported.yaml")
	return document
}

// putGeneratedClusterNetworks creates the networks and secondary ranges that immutableClusterSettings refers to.
func putGeneratedClusterNetworks(t *testing.T, s *sandbox.Sandbox) {
	for _, network := range []string{"default", "shop"} {
		networkErr := s.GKE.PutResource("projects/sandbox/global/networks/"+network, "{}")
		subnetErr := s.GKE.PutResource("projects/sandbox/regions/us-central1/subnetworks/"+network, `{"secondaryIpRanges": [{"rangeName": "pods"}, {"rangeName": "services"}, {"rangeName": "more"}]}`)
		if err := errors.Join(networkErr, subnetErr); err != nil {
			t.Fatal(err)
		}
	}
}

// clusterSetting has the variants of one independent part of a document. Any variant can be applied after any other.
type clusterSetting []string

// pickSettings returns one random variant of each setting, and omits a setting with probability 0.5.
func pickSettings(random *rand.Rand, settings []clusterSetting) string {
	var fields []string
	for _, variants := range settings {
		if random.IntN(2) == 0 {
			fields = append(fields, pickOne(random, variants...)+",\n  ")
		}
	}
	return strings.Join(fields, "")
}

func newBooleanSetting(format string) clusterSetting {
	return clusterSetting{fmt.Sprintf(format, true), fmt.Sprintf(format, false)}
}

var (
	immutableClusterSettings = []clusterSetting{
		{"network: projects/sandbox/global/networks/shop", "network: shop"},
		{
			"ipAllocationPolicy: {clusterSecondaryRangeName: pods, servicesSecondaryRangeName: services}",
			"ipAllocationPolicy: {clusterIpv4CidrBlock: /18, servicesIpv4CidrBlock: /22}",
			"ipAllocationPolicy: {createSubnetwork: true, nodeIpv4CidrBlock: /24}",
			"ipAllocationPolicy: {useIpAliases: false, additionalPodRangesConfig: {podRangeNames: [more]}}",
		},
		{"defaultMaxPodsConstraint: {maxPodsPerNode: 64}"},
		{"description: a shop"},
	}
	clusterSettings = []clusterSetting{
		{"resourceLabels: {}", "resourceLabels: {team: web}", "resourceLabels: {team: data, cost: 12}"},
		{
			"releaseChannel: {channel: REGULAR}, initialClusterVersion: 1.34",
			"releaseChannel: {channel: RAPID}, initialClusterVersion: 1.35",
			"releaseChannel: {channel: UNSPECIFIED}",
		},
		{"locations: [us-central1-b, us-central1-a]", "locations: [us-central1-c]", "locations: [us-central1-f, us-central1-a]"},
		{
			"addonsConfig: {httpLoadBalancing: {disabled: true}, gcePersistentDiskCsiDriverConfig: {enabled: false}}",
			"addonsConfig: {httpLoadBalancing: {}, dnsCacheConfig: {enabled: false}, gcsFuseCsiDriverConfig: {enabled: true}}",
		},
		{"networkPolicy: {enabled: true, provider: CALICO}", "networkPolicy: {enabled: false, provider: CALICO}"},
		{
			"maintenancePolicy: {window: {dailyMaintenanceWindow: {startTime: 03:00}, maintenanceExclusions: {}}}",
			"maintenancePolicy: {window: {recurringWindow: {recurrence: FREQ=DAILY, window: {startTime: 2030-01-01T01:00:00Z, endTime: 2030-01-01T09:00:00Z}}}}",
			"maintenancePolicy: {window: {maintenanceExclusions: {minor: {startTime: 2030-01-01T00:00:00Z, maintenanceExclusionOptions: {scope: NO_MINOR_UPGRADES, endTimeBehavior: UNTIL_END_OF_SUPPORT}}}}}",
			"maintenancePolicy: {window: {maintenanceExclusions: {sale: {startTime: 2030-11-01T00:00:00Z, endTime: 2030-11-09T00:00:00Z, maintenanceExclusionOptions: {scope: NO_UPGRADES}}}}}",
		},
		{
			"masterAuthorizedNetworksConfig: {enabled: true, cidrBlocks: [{cidrBlock: 127.0.0.0/8}, {cidrBlock: 10.0.0.0/8, displayName: office}]}",
			"masterAuthorizedNetworksConfig: {enabled: false}, privateClusterConfig: {enablePrivateEndpoint: false}",
			"privateClusterConfig: {enablePrivateEndpoint: true}, masterAuthorizedNetworksConfig: {enabled: true}",
			"controlPlaneEndpointsConfig: {dnsEndpointConfig: {allowExternalTraffic: true}, ipEndpointsConfig: {enablePublicEndpoint: false, authorizedNetworksConfig: {enabled: true, cidrBlocks: []}}}",
			"controlPlaneEndpointsConfig: {ipEndpointsConfig: {enablePublicEndpoint: true, globalAccess: true, authorizedNetworksConfig: {enabled: false}}}",
		},
		{
			"loggingService: none, monitoringService: none",
			"loggingConfig: {componentConfig: {enableComponents: [WORKLOADS, SYSTEM_COMPONENTS, APISERVER]}}",
			"loggingService: logging.googleapis.com/kubernetes, monitoringConfig: {managedPrometheusConfig: {enabled: false}}",
		},
		{
			"autoscaling: {enableNodeAutoprovisioning: true, resourceLimits: [{resourceType: cpu, maximum: 8}, {resourceType: memory, maximum: 64}]}",
			"autoscaling: {enableNodeAutoprovisioning: false, autoscalingProfile: OPTIMIZE_UTILIZATION}",
		},
		{"databaseEncryption: {state: ENCRYPTED, keyName: projects/acme/locations/us-central1/keyRings/r/cryptoKeys/k}", "databaseEncryption: {state: DECRYPTED}"},
		{
			"networkConfig: {enableIntraNodeVisibility: true, gatewayApiConfig: {channel: CHANNEL_STANDARD}}",
			"networkConfig: {defaultEnablePrivateNodes: true}",
			"networkConfig: {defaultEnablePrivateNodes: false}",
			"networkConfig: {enableIntraNodeVisibility: false, defaultSnatStatus: {disabled: true}, dnsConfig: {clusterDns: CLOUD_DNS}}",
		},
		{"nodePoolAutoConfig: {networkTags: {tags: [b, a]}}", "nodePoolAutoConfig: {networkTags: {tags: []}}"},
		{"workloadIdentityConfig: {workloadPool: acme.svc.id.goog}"},
		newBooleanSetting("legacyAbac: {enabled: %t}"),
		newBooleanSetting("shieldedNodes: {enabled: %t}"),
		newBooleanSetting("verticalPodAutoscaling: {enabled: %t}"),
		newBooleanSetting("costManagementConfig: {enabled: %t}"),
		newBooleanSetting("nodePoolDefaults: {nodeConfigDefaults: {gcfsConfig: {enabled: %t}}}"),
	}
	poolSettings = []clusterSetting{
		{"initialNodeCount: 0", "initialNodeCount: 1", "initialNodeCount: 2"},
		{"autoscaling: {enabled: true, minNodeCount: 0, maxNodeCount: 3}", "autoscaling: {enabled: true, totalMinNodeCount: 1, totalMaxNodeCount: 5}", "autoscaling: {enabled: false}"},
		{"upgradeSettings: {maxSurge: 0, maxUnavailable: 1}", "upgradeSettings: {maxSurge: 2}"},
		newBooleanSetting("management: {autoRepair: %t}"),
	}
	immutableNodeSettings = []clusterSetting{
		{"spot: true", "spot: false"},
		{"metadata: {role: web}"},
		{"shieldedInstanceConfig: {enableSecureBoot: true}"},
		{"localNvmeSsdBlockConfig: {localSsdCount: 1}"},
		{"oauthScopes: [https://www.googleapis.com/auth/devstorage.read_only]"},
		{"accelerators: [{acceleratorType: nvidia-l4, acceleratorCount: 1}]", "sandboxConfig: {type: GVISOR}"},
	}
	nodeSettings = []clusterSetting{
		{"machineType: e2-small", "machineType: n2-standard-4"},
		{"diskSizeGb: 50", "bootDisk: {sizeGb: 70}", "diskType: pd-ssd, bootDisk: {sizeGb: 30}"},
		{"imageType: ubuntu_containerd", "imageType: COS_CONTAINERD"},
		{"labels: {}", "labels: {tier: web}", "labels: {example.com/tier: true}"},
		{"resourceLabels: {}", "resourceLabels: {team: web}"},
		{"tags: []", "tags: [web, ssh]"},
		{"taints: []", "taints: [{key: a, effect: NO_SCHEDULE}]", "taints: [{key: b, effect: NO_EXECUTE}, {key: a, value: x, effect: NO_SCHEDULE}]"},
		{"kubeletConfig: {podPidsLimit: 2048, cpuCfsQuota: true}", "kubeletConfig: {cpuCfsQuota: false, cpuManagerPolicy: static}"},
		{"linuxNodeConfig: {sysctls: {net.core.somaxconn: 4096}}", "linuxNodeConfig: {sysctls: {}, swapConfig: {enabled: true, bootDiskProfile: {swapSizePercent: 10}}}", "linuxNodeConfig: {swapConfig: {enabled: false}}"},
	}
)

// newClusterDocumentGenerator returns a function that generates documents with the same immutable fields and one more pool each time.
func newClusterDocumentGenerator(random *rand.Rand) func() string {
	immutableFields, immutableNodeFields := pickSettings(random, immutableClusterSettings), pickSettings(random, immutableNodeSettings)
	var pools []string
	return func() string {
		pools = append(pools, fmt.Sprint("pool-", len(pools)))
		var poolDocuments []string
		for _, i := range random.Perm(len(pools)) {
			poolDocuments = append(poolDocuments, fmt.Sprintf("{name: %s,\n  %sconfig: {%s%s}}", pools[i], pickSettings(random, poolSettings), immutableNodeFields, pickSettings(random, nodeSettings)))
		}
		return fmt.Sprintf("apiVersion: container.googleapis.com/v1beta1\nkind: Cluster\nmetadata: {location: us-central1}\nspec: {\n  %s%snodePools: [%s]}\n",
			immutableFields, pickSettings(random, clusterSettings), strings.Join(poolDocuments, ",\n  "))
	}
}
