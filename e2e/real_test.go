//go:build real

package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gkeup/gkeup/e2e/sandbox"
	"github.com/gkeup/gkeup/e2e/sandbox/identity"
)

// realCluster is a cluster in the project GKEUP_REAL_PROJECT, which Google bills. gkeup uses the credentials of the environment.
type realCluster struct {
	*testEnvironment
	targetArgs []string
}

// newRealCluster chooses a cluster name in location, and destroys that cluster when the test ends.
func newRealCluster(t *testing.T, location string) realCluster {
	name := "gkeup-" + strings.ToLower(rand.Text()[:8])
	c := realCluster{
		&testEnvironment{Sandbox: &sandbox.Sandbox{Tokens: identity.NewIssuer()}, dir: t.TempDir(), env: os.Environ()},
		[]string{"--project-id", os.Getenv("GKEUP_REAL_PROJECT"), "--location", location, "--cluster-name", name},
	}
	t.Cleanup(func() { // If this fails, sweep deletes the cluster after its ttl.
		c.writeSpec(t, "")
		if result := c.runGkeup(context.Background(), t, slices.Concat([]string{"destroy", "-f", "cluster.yaml", "--release", "example"}, c.targetArgs)...); !result.OK {
			t.Errorf("the cluster %s was not deleted:\n%s", name, result.Log)
		}
	})
	return c
}

// writeSpec writes cluster.yaml. Fields that spec omits keep the values of earlier steps.
func (c realCluster) writeSpec(t *testing.T, spec string) {
	c.writeFile(t, "cluster.yaml", "{apiVersion: container.googleapis.com/v1beta1, kind: Cluster, spec: {"+spec+"}}")
}

func (c realCluster) getArgs(command string, extraArgs ...string) []string {
	return slices.Concat([]string{command, "--release", "example", "--ttl", "5h"}, c.targetArgs, extraArgs)
}

// applySpec applies spec, asserts that the next plan is empty, and returns the log of the apply.
func (c realCluster) applySpec(t *testing.T, spec string, extraArgs ...string) string {
	t.Helper()
	c.writeSpec(t, spec)
	extraArgs = append(extraArgs, "-f", "cluster.yaml")
	applied := c.mustRunGkeup(t, c.getArgs("apply", extraArgs...)...)
	if planned := c.mustRunGkeup(t, c.getArgs("plan", extraArgs...)...); !applied.Changed || planned.Changed {
		t.Fatalf("expected a change and then an empty plan:\n%s\n%s", applied.Log, planned.Log)
	}
	return applied.Log
}

func (c realCluster) assertRejected(t *testing.T, spec, expectedMessage string) {
	t.Helper()
	c.writeSpec(t, spec)
	if result := c.runGkeup(t.Context(), t, c.getArgs("plan", "-f", "cluster.yaml")...); result.OK || !strings.Contains(result.Log, expectedMessage) {
		t.Errorf("expected a failure with %q:\n%s", expectedMessage, result.Log)
	}
}

// startOperation starts the change to spec, and returns after at most 60 s, while a real operation is still running.
func (c realCluster) startOperation(t *testing.T, spec string) {
	t.Helper()
	c.writeSpec(t, spec)
	assertContains(t, c.runGkeup(t.Context(), t, c.getArgs("apply", "-f", "cluster.yaml", "--cluster-timeout", "60s")...).Log, "started an operation to change")
}

func (c realCluster) exportDocument(t *testing.T) string {
	return c.mustRunProgram(t, binaryPath, append([]string{"export"}, c.targetArgs...)...)
}

// TestReal checks gkeup against real GKE, including the simulator's rules that no recording confirms.
// A zone as GKEUP_REAL_LOCATION also covers the unavailable control plane during its upgrade.
func TestReal(t *testing.T) {
	location := os.Getenv("GKEUP_REAL_LOCATION")
	if os.Getenv("GKEUP_REAL_PROJECT") == "" || location == "" {
		t.Fatal("set GKEUP_REAL_PROJECT and GKEUP_REAL_LOCATION")
	}
	t.Run("Standard", func(t *testing.T) {
		t.Parallel()
		c := newRealCluster(t, location)
		c.writeFile(t, "app.yaml", readFile(t, filepath.Join(repoDir, "manifests", "app.yaml")))
		for _, step := range []func(*testing.T){c.testCreation, c.testAddons, c.testServerOwnedValues, c.testRunningOperations, c.testNetworkIsolation} {
			step(t)
		}
	})
	t.Run("resources", func(t *testing.T) {
		t.Parallel()
		newRealCluster(t, location).testResources(t, regexp.MustCompile(`^\w+-\w+`).FindString(location))
	})
	t.Run("Autopilot", func(t *testing.T) {
		t.Parallel()
		c := newRealCluster(t, regexp.MustCompile(`^\w+-\w+`).FindString(location))
		c.applySpec(t, "autopilot: {enabled: true}")
		c.applySpec(t, "autoscaling: {defaultComputeClassConfig: {enabled: true}}")
		c.assertRejected(t, "autoscaling: {autoprovisioningNodePoolDefaults: {serviceAccount: other@example.com}}", "cannot change in place")
	})
}

// testResources creates, updates and destroys a provisioned cluster and every other kind. The record set needs an existing zone,
// whose name is GKEUP_REAL_DNS_ZONE and whose domain is GKEUP_REAL_DNS_DOMAIN.
func (c realCluster) testResources(t *testing.T, region string) {
	args := []string{
		"-f", filepath.Join(repoDir, "e2e", "testdata", "real", "resources.yaml"), "-f", filepath.Join(repoDir, "manifests", "app.yaml"),
		"--vars", "NAME=" + c.targetArgs[len(c.targetArgs)-1], "--vars", "REGION=" + region, "--vars", "PROJECT=" + os.Getenv("GKEUP_REAL_PROJECT"),
	}
	if zone := os.Getenv("GKEUP_REAL_DNS_ZONE"); zone != "" {
		args = append(args, "-f", filepath.Join(repoDir, "e2e", "testdata", "real", "record.yaml"), "--vars", "ZONE="+zone, "--vars", "DOMAIN="+os.Getenv("GKEUP_REAL_DNS_DOMAIN"))
	} else {
		t.Log("GKEUP_REAL_DNS_ZONE is not set, so no record set is tested")
	}
	for _, step := range []string{"STEP=40", "STEP=50"} {
		applied := c.mustRunGkeup(t, c.getArgs("apply", append(args, "--vars", step)...)...)
		if planned := c.mustRunGkeup(t, c.getArgs("plan", append(args, "--vars", step)...)...); !applied.Changed || planned.Changed {
			t.Fatalf("expected a change and then an empty plan:\n%s\n%s", applied.Log, planned.Log)
		}
	}
	destroyArgs := slices.Concat([]string{"destroy", "--release", "example", "--vars", "STEP=50"}, c.targetArgs, args)
	if result := c.mustRunGkeup(t, destroyArgs...); strings.Contains(result.Log, "is retained") || c.mustRunGkeup(t, destroyArgs...).Changed {
		t.Errorf("expected destroy to delete everything, and a second one to change nothing:\n%s", result.Log)
	}
}

func (c realCluster) testCreation(t *testing.T) {
	const pools = "nodePools: [{name: main, initialNodeCount: 1, management: {autoRepair: true}, config: {machineType: e2-standard-2, diskSizeGb: 30}}]"
	c.assertRejected(t, "subnetwork: gkeup-absent, "+pools, "gcloud compute networks subnets create gkeup-absent")
	c.applySpec(t, "releaseChannel: {channel: STABLE}, ipAllocationPolicy: {clusterIpv4CidrBlock: /16}, "+pools, "-f", "app.yaml")
	if result := c.mustRunGkeup(t, c.getArgs("apply", "-f", "app.yaml", "--wait-for-url", "http://${lb_ip}/")...); result.Changed || result.Outputs["lb_ip"] == "" {
		t.Errorf("expected no change and an address:\n%s", result.Log)
	}
	c.assertRejected(t, "networkConfig: {datapathProvider: ADVANCED_DATAPATH}", "cannot change in place")
}

func (c realCluster) testAddons(t *testing.T) {
	c.writeFile(t, "addons.yaml", `
{apiVersion: autoscaling.k8s.io/v1, kind: VerticalPodAutoscaler, metadata: {name: test, annotations: {gkeup/wait: "false"}},
 spec: {targetRef: {apiVersion: apps/v1, kind: Deployment, name: absent}}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: test, annotations: {gkeup/wait: "false"}}, spec: {}}`)
	c.applySpec(t, "verticalPodAutoscaling: {enabled: true}, networkConfig: {gatewayApiConfig: {channel: CHANNEL_STANDARD}}", "-f", "app.yaml", "-f", "addons.yaml")
}

func (c realCluster) testServerOwnedValues(t *testing.T) {
	const specFormat = `maintenancePolicy: {window: {dailyMaintenanceWindow: {startTime: "0%d:00"}, maintenanceExclusions: {minor: {startTime: 2026-01-01T00:00:00Z,
	  maintenanceExclusionOptions: {scope: NO_MINOR_UPGRADES, endTimeBehavior: UNTIL_END_OF_SUPPORT}}}}},
	  nodePools: [{name: main}, {name: gvisor, config: {machineType: e2-standard-2, sandboxConfig: {type: GVISOR},
	  labels: {step: "%[1]d"}, taints: [{key: step, value: "%[1]d", effect: NO_SCHEDULE}]}}]`
	for step := range 2 {
		c.applySpec(t, strings.ReplaceAll(fmt.Sprintf(specFormat, step+1), "\t", ""))
	}
}

func (c realCluster) testRunningOperations(t *testing.T) {
	deployChange := func(value string) string {
		c.writeFile(t, "config.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: test}, data: {value: "+value+"}}")
		c.writeSpec(t, "")
		return c.mustRunGkeup(t, c.getArgs("apply", "-f", "cluster.yaml", "-f", "app.yaml", "-f", "addons.yaml", "-f", "config.yaml")...).Log
	}
	c.startOperation(t, "nodePools: [{name: main, config: {diskSizeGb: 40}}]")
	if log := deployChange("nodes"); strings.Contains(log, "waiting for UPGRADE_NODES") {
		t.Errorf("expected the deploy not to wait for the node upgrade:\n%s", log)
	}
	minor := must(strconv.Atoi(regexp.MustCompile(`initialClusterVersion: "1\.(\d+)"`).FindStringSubmatch(c.exportDocument(t))[1]))(t)
	c.applySpec(t, "releaseChannel: {channel: RAPID}")
	c.startOperation(t, fmt.Sprintf("initialClusterVersion: 1.%d", minor+1))
	deployChange("control-plane")
}

// testNetworkIsolation is the last step, because private nodes cannot pull the example's image without Cloud NAT.
// The DNS endpoint keeps the control plane reachable for destroy.
func (c realCluster) testNetworkIsolation(t *testing.T) {
	c.applySpec(t, "controlPlaneEndpointsConfig: {dnsEndpointConfig: {allowExternalTraffic: true}, ipEndpointsConfig: {authorizedNetworksConfig: {enabled: true}}}")
	assertContains(t, c.exportDocument(t), "gcpPublicCidrsAccessEnabled: false")
	assertContains(t, c.applySpec(t, "networkConfig: {defaultEnablePrivateNodes: true}, nodePools: [{name: main}]"), "nodes will be recreated", "keep their public IP addresses")
}
