package gke

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/gkeup/gkeup/internal/report"
)

func encodeJSON(t *testing.T, value any) string {
	t.Helper()
	encoded, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

func parseYAMLDocument(t *testing.T, text string) (*Document, error) {
	t.Helper()
	var node yaml.Node
	if err := yaml.Unmarshal([]byte(text), &node); err != nil {
		t.Fatal(err)
	}
	return ParseDocument("c.yaml", node.Content[0])
}

func mustParseDocument(t *testing.T, text string) *Document {
	t.Helper()
	parsed, err := parseYAMLDocument(t, text)
	if err != nil {
		t.Fatalf("%v\nin %s", err, text)
	}
	return parsed
}

// formatFailures returns one line for each failure in err, with its hint.
func formatFailures(err error) string {
	var lines []string
	for _, failure := range report.ListFailures(err) {
		lines = append(lines, strings.TrimSuffix(failure.Error()+" | "+failure.Hint, " | "))
	}
	return strings.Join(lines, "\n")
}

func TestParseDocument_ReportsAllErrors(t *testing.T) {
	parsed, err := parseYAMLDocument(t, `apiVersion: container.googleapis.com/v1
kind: Cluster
status: {}
metadata:
  name: shop
  location: us-central1-a
  projekt: acme
spec:
  name: other
  locations: [us-central1-b, us-east1-b]
  endpoint: 10.0.0.1
  releaseChannel: {channel: stable}
  ipAllocationPolicy:
    clusterSecondaryRangeName: pods
    clusterIpv4CidrBlock: /14
    createSubnetwork: true
  autopilot: {enabled: true}
  nodePools:
    - name: main
      initialNodeCount: three
      config: {machinetype: e2-small, tags: web}
    - name: main
`)
	expected := `c.yaml:3: status is not a field of a Cluster document | the valid fields are apiVersion, kind, metadata, provision, spec
c.yaml:1: apiVersion must be container.googleapis.com/v1beta1
c.yaml:7: metadata.projekt is not a field of a Cluster document | did you mean project?
c.yaml:11: Cluster/shop: spec.endpoint is output only: Google sets it | remove it
c.yaml:12: Cluster/shop: spec.releaseChannel.channel is "stable", but must be one of UNSPECIFIED, RAPID, REGULAR, STABLE, EXTENDED | did you mean STABLE?
c.yaml:20: Cluster/shop: spec.nodePools[0].initialNodeCount is "three", but must be an integer
c.yaml:21: Cluster/shop: spec.nodePools[0].config.machinetype is not a field of NodeConfig | did you mean machineType?
c.yaml:21: Cluster/shop: spec.nodePools[0].config.tags must be a list
c.yaml:14: Cluster/shop: spec.ipAllocationPolicy.clusterSecondaryRangeName cannot be combined with spec.ipAllocationPolicy.createSubnetwork (c.yaml:16) | remove one of the two
c.yaml:15: Cluster/shop: spec.ipAllocationPolicy.clusterIpv4CidrBlock cannot be combined with spec.ipAllocationPolicy.clusterSecondaryRangeName (c.yaml:14) | remove one of the two
c.yaml:18: Cluster/shop: spec.nodePools cannot be set on an Autopilot cluster | remove it
c.yaml:22: Cluster/shop: spec.nodePools[1].name is "main", a duplicate of the pool at c.yaml:19
c.yaml:9: spec.name is "other", but the cluster's name is "shop" | remove spec.name
c.yaml:17: Cluster/shop: spec.autopilot.enabled requires a region, but the location is the zone us-central1-a (c.yaml:6) | use the region us-central1
c.yaml:10: Cluster/shop: spec.locations[1] is "us-east1-b", which is not a zone of the cluster's region us-central1 (c.yaml:6)`
	if diff := cmp.Diff(expected, formatFailures(errors.Join(err, parsed.ValidateName()))); diff != "" {
		t.Error(diff)
	}
}

func TestParseDocument_ValidationErrors(t *testing.T) {
	for document, expected := range map[string]string{
		`metadata: shop`:                                               "metadata must be a mapping",
		`metadata: {name: [a]}`:                                        "metadata.name must be a scalar",
		`metadata: {name: Shop}`:                                       `the cluster's name is "Shop"`,
		`metadata: {name: a/../b}`:                                     `the cluster's name is "a/../b"`,
		`metadata: {project: "a?b"}`:                                   `the cluster's project is "a?b"`,
		`metadata: {location: "-"}`:                                    `the cluster's location is "-"`,
		`spec: []`:                                                     "spec must be a mapping",
		`spec: {etag: x}`:                                              "output only",
		`spec: {locations: [~]}`:                                       "spec.locations[0] is empty",
		`spec: {network: a, network: b}`:                               "is also set on line 1",
		`spec: {legacyAbac: {enabled: 2}}`:                             "must be true or false",
		`spec: {legacyAbac: {enabled: ""}}`:                            "must be true or false",
		`spec: {initialClusterVersion: v1.3}`:                          "must be a version",
		`spec: {initialNodeCount: -1}`:                                 "must not be negative",
		`spec: {clusterIpv4Cidr: 10.0.0.0}`:                            "must be a CIDR range",
		`spec: {resourceLabels: {a: }}`:                                "has no value",
		`spec: {resourceLabels: {Team: a}}`:                            "lowercase letters",
		`spec: {masterAuth: {password: x}}`:                            "no basic authentication",
		`spec: {resourceLabels: {a: ` + strings.Repeat("a", 64) + `}}`: "at most 63",
		`spec: {autopilot: {enabled: true}, releaseChannel: {channel: UNSPECIFIED}}`: "must name a channel",
		`spec: {nodePools: [{}]}`: "spec.nodePools[0].name is missing",

		`spec: {resourceLabels: {gkeup-expires: x}}`:                                                      "sets from the ttl input",
		`spec: {nodeConfig: {oauthScopes: [storage-ro]}}`:                                                 "a scope is a URL",
		`spec: {loggingService: none, loggingConfig: {componentConfig: {enableComponents: [WORKLOADS]}}}`: "each reverts the other",
		`spec: {nodeConfig: {maxRunDuration: 5}}`:                                                         "must be a duration",
		`spec: {nodeConfig: {taints: [{key: a}]}}`:                                                        "requires spec.nodeConfig.taints[0].effect",
		`spec: {nodeConfig: {diskSizeGb: 50, bootDisk: {sizeGb: 60}}}`:                                    "aliases of one setting",
		`spec: {initialNodeCount: 1, nodePools: [{name: a}]}`:                                             "cannot be combined",
		`spec: {ipAllocationPolicy: {subnetworkName: a}}`:                                                 "requires spec.ipAllocationPolicy.createSubnetwork",
		`spec: {ipAllocationPolicy: {useRoutes: true, useIpAliases: true}}`:                               "cannot be combined",
		`spec: {subnetwork: a, ipAllocationPolicy: {createSubnetwork: true}}`:                             "cannot be combined",
		`spec: {ipAllocationPolicy: {allowRouteOverlap: true, clusterIpv4CidrBlock: /14}}`:                "use a complete CIDR range",
		`spec: {ipAllocationPolicy: {clusterSecondaryRangeName: a, servicesSecondaryRangeName: a}}`:       "names the same range",
		`spec: {nodePools: [{name: a, autoscaling: {minNodeCount: 3, maxNodeCount: 2}}]}`:                 "is greater than maxNodeCount",
		`spec: {nodePools: [{name: a, autoscaling: {minNodeCount: 1, totalMaxNodeCount: 2}}]}`:            "cannot be combined",
		`spec: {maintenancePolicy: {window: {recurringWindow: {window: {startTime: 2030-01-01}}}}}`:       "must be a time",
		`{metadata: {location: us-east1}, spec: {nodePools: [{name: a, locations: [us-west1-a]}]}}`:       "not a zone of",
		`spec: {nodeConfig: {linuxNodeConfig: {swapConfig: {bootDiskProfile: {swapSizePercent: 9}}}}}`:    "requires spec.nodeConfig.linuxNodeConfig.swapConfig.enabled",
	} {
		parsed, err := parseYAMLDocument(t, document)
		if actual := formatFailures(errors.Join(err, parsed.ValidateName())); !strings.Contains(actual, expected) || !strings.HasPrefix(actual, "c.yaml:1: ") {
			t.Errorf("%s\n actual %q\nexpected %q, on line 1", document, actual, expected)
		}
	}
}
