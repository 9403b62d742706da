package e2e

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gkeup/gkeup/e2e/sandbox"
	"github.com/gkeup/gkeup/e2e/sandbox/gkeapi"
	"github.com/gkeup/gkeup/e2e/sandbox/loop"
)

func init() {
	registerSandboxCommands(map[string]sandboxCommand{
		"list-gke-calls":           newInfallibleCommand(printGKECalls),
		"list-leaked-resources":    newInfallibleCommand(func(c *sandboxCall) { c.printLines(c.ListLeakedResources()...) }),
		"count-stale-connections":  newInfallibleCommand(func(c *sandboxCall) { c.printLines(strconv.Itoa(c.CountStaleConnections())) }),
		"list-token-exchanges":     newInfallibleCommand(func(c *sandboxCall) { c.printLines(c.Tokens.ListExchanges(c.user.Owner)...) }),
		"deny-permission":          newInfallibleCommand(func(c *sandboxCall) { c.Tokens.SetPermissionDenied(c.user.Owner, c.getArg(0), true) }),
		"allow-permission":         newInfallibleCommand(func(c *sandboxCall) { c.Tokens.SetPermissionDenied(c.user.Owner, c.getArg(0), false) }),
		"expire-tokens":            newInfallibleCommand(func(c *sandboxCall) { c.Tokens.ExpireTokens(c.user.Owner) }),
		"list-google-resources":    newInfallibleCommand(func(c *sandboxCall) { c.printLines(c.GKE.ListResources()...) }),
		"describe-google-resource": newInfallibleCommand(func(c *sandboxCall) { c.printLines(c.GKE.DescribeResource(c.getArg(0))) }),
		"add-secret-version":       addSecretVersion,
		"describe-cluster": func(c *sandboxCall) error {
			value, err := c.GKE.DescribeCluster(c.clusterName, c.getArg(0))
			c.printLines(value)
			return err
		},
		"list-cloud-resources": newClusterCommand(func(c *sandboxCall, cluster *sandbox.Cluster) error {
			c.printLines(cluster.ListCloudResources()...)
			return nil
		}),
		"count-connections": newClusterCommand(func(c *sandboxCall, cluster *sandbox.Cluster) error {
			c.printLines(strconv.Itoa(cluster.CountConnections()))
			return nil
		}),
	})
}

func init() {
	registerExclusiveSandboxCommands(map[string]sandboxCommand{
		"set-operation-duration": newDurationCommand(func(c *sandboxCall, duration time.Duration) { c.GKE.SetOperationDuration(duration) }),
		"set-node-delay":         newDurationCommand(func(c *sandboxCall, delay time.Duration) { c.SetNodeDelay(delay) }),
		"set-token-lifetime":     newDurationCommand(func(c *sandboxCall, lifetime time.Duration) { c.Tokens.SetTokenLifetime(lifetime) }),
		"set-propagation-delay":  newDurationCommand(func(c *sandboxCall, delay time.Duration) { c.GKE.SetPropagationDelay(delay) }),
		"empty-project":          newInfallibleCommand(func(c *sandboxCall) { c.GKE.EmptyProject(cmp.Or(c.getArg(0), sandbox.Project)) }),
		"finish-operations":      newInfallibleCommand(func(c *sandboxCall) { c.GKE.FinishOperations() }),
		"enable-eager-start":     newInfallibleCommand(func(c *sandboxCall) { c.GKE.EnableEagerStart() }),
		"inject-stockout":        newInfallibleCommand(func(c *sandboxCall) { c.GKE.InjectStockout() }),
		"ignore-next-update":     newInfallibleCommand(func(c *sandboxCall) { c.GKE.IgnoreNextUpdate() }),
		"delete-cluster":         func(c *sandboxCall) error { return c.GKE.DeleteCluster(c.clusterName) },
		"edit-cluster":           func(c *sandboxCall) error { return c.GKE.EditCluster(c.clusterName, c.getArg(0), c.getArg(1)) },
		"upgrade-cluster":        func(c *sandboxCall) error { return c.GKE.UpgradeCluster(c.clusterName, c.getArg(0)) },
		"auto-provision-pool":    func(c *sandboxCall) error { return c.GKE.AutoProvisionPool(c.clusterName, c.getArg(0)) },
		"rotate-endpoint":        newClusterCommand(func(_ *sandboxCall, cluster *sandbox.Cluster) error { return cluster.RotateEndpoint() }),
		"block-endpoint":         newReachabilityCommand(false),
		"unblock-endpoint":       newReachabilityCommand(true),
		"put-google-resource":    func(c *sandboxCall) error { return c.GKE.PutResource(c.getArg(0), c.getArg(1)) },
		"set-addon-delay": newClusterCommand(func(c *sandboxCall, cluster *sandbox.Cluster) error {
			return newDurationCommand(func(_ *sandboxCall, delay time.Duration) { cluster.SetAddonDelay(delay) })(c)
		}),
		"create-cluster": func(c *sandboxCall) error {
			return c.GKE.CreateCluster(gkeapi.Name{Project: sandbox.Project, Location: c.getArg(1), Cluster: c.getArg(0)}, c.ts.ReadFile(c.getArg(2)))
		},
		"start-operation": func(c *sandboxCall) error {
			duration, err := loop.ParseDuration(c.getArg(0))
			if err != nil {
				return err
			}
			return c.GKE.StartOperation(c.clusterName, cmp.Or(c.getArg(1), "UPGRADE_MASTER"), c.getArg(2), duration)
		},
	})
}

// addSecretVersion implements "add-secret-version SECRET VALUE [disabled|corrupted]". VALUE can contain Go escapes such as \n.
func addSecretVersion(c *sandboxCall) error {
	value, err := strconv.Unquote(`"` + c.getArg(1) + `"`)
	version := gkeapi.SecretVersion{Data: []byte(value), IsDisabled: c.getArg(2) == "disabled", IsCorrupted: c.getArg(2) == "corrupted"}
	c.GKE.AddSecretVersion("projects/"+sandbox.Project+"/secrets/"+c.getArg(0), version)
	return err
}

// printGKECalls prints the scenario's GKE API calls since requestLogStart, one per line.
func printGKECalls(c *sandboxCall) {
	for _, call := range c.GKE.ListCalls(c.user.Owner) {
		if call.Time.After(c.requestLogStart) {
			c.printLines(strings.Join(strings.Fields(fmt.Sprint(call.Method, " ", call.Path, " ", call.Code, " ", call.Body)), " "))
		}
	}
}

// newDurationCommand returns a command that calls action with its first argument, parsed as a duration.
func newDurationCommand(action func(*sandboxCall, time.Duration)) sandboxCommand {
	return func(c *sandboxCall) error {
		duration, err := loop.ParseDuration(c.getArg(0))
		if err == nil {
			action(c, duration)
		}
		return err
	}
}

func newReachabilityCommand(reachable bool) sandboxCommand {
	return newClusterCommand(func(_ *sandboxCall, cluster *sandbox.Cluster) error {
		cluster.SetReachable(reachable)
		return nil
	})
}
