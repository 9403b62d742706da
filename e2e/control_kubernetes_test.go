package e2e

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/gkeup/gkeup/e2e/sandbox"
	"github.com/gkeup/gkeup/e2e/sandbox/controlplane"
	"github.com/gkeup/gkeup/e2e/sandbox/identity"
)

func init() {
	registerSandboxCommands(map[string]sandboxCommand{
		"reset-request-log":        newInfallibleCommand(func(c *sandboxCall) { c.requestLogStart = time.Now() }),
		"list-requests":            newRequestListCommand(func(controlplane.Request) bool { return true }),
		"list-writes":              newRequestListCommand(controlplane.Request.IsWrite),
		"create-editor-kubeconfig": newClusterCommand(createEditorKubeconfig),
	})
	registerExclusiveSandboxCommands(map[string]sandboxCommand{
		"start-cluster": func(c *sandboxCall) error {
			cluster, err := c.StartCluster(cmp.Or(c.getArg(0), "own"))
			if err != nil {
				return err
			}
			return c.setUpNamespace(cluster)
		},
		"write-kubeconfig": newClusterCommand(func(c *sandboxCall, cluster *sandbox.Cluster) error {
			return os.WriteFile(c.getKubeconfigPath(), cluster.NewKubeconfig(c.user, "default"), 0o600)
		}),
		"restart-apiserver": newControlPlaneCommand(func(c *sandboxCall, plane *controlplane.ControlPlane) error {
			return plane.RestartAPIServer(c.ctx)
		}),
		"start-controllers": newControlPlaneCommand(func(c *sandboxCall, plane *controlplane.ControlPlane) error {
			return plane.StartControllers(c.ctx)
		}),
		"stop-controllers": newControlPlaneCommand(func(_ *sandboxCall, plane *controlplane.ControlPlane) error {
			plane.StopControllers()
			return nil
		}),
	})
}

// newControlPlaneCommand returns a command that calls action with the selected cluster's control plane.
func newControlPlaneCommand(action func(*sandboxCall, *controlplane.ControlPlane) error) sandboxCommand {
	return newClusterCommand(func(c *sandboxCall, cluster *sandbox.Cluster) error {
		plane, err := cluster.GetControlPlane()
		if err != nil {
			return err
		}
		return action(c, plane)
	})
}

// newRequestListCommand returns a command that prints gkeup's Kubernetes requests since requestLogStart that match filter.
func newRequestListCommand(filter func(controlplane.Request) bool) sandboxCommand {
	return func(c *sandboxCall) error {
		requests, err := c.ListRequests(c.user.Owner)
		for _, request := range requests {
			if request.Time.After(c.requestLogStart) && request.Agent == "gkeup" && filter(request) {
				c.printLines(fmt.Sprint(request.Verb, " ", request.URI, " ", request.Response.Code))
			}
		}
		return err
	}
}

// createEditorKubeconfig writes the kubeconfig of a user whose only role is "edit" in the scenario's namespace.
func createEditorKubeconfig(c *sandboxCall, cluster *sandbox.Cluster) error {
	editor := identity.User{Email: "editor-" + c.user.Email, Owner: c.user.Owner}
	c.Tokens.LimitUser(editor.Email)
	if err := os.WriteFile(c.ts.MkAbs(c.getArg(0)), cluster.NewKubeconfig(editor, editor.Owner), 0o600); err != nil {
		return err
	}
	return cluster.CreateObjects(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: editor, namespace: %s},
		roleRef: {kind: ClusterRole, name: edit}, subjects: [{kind: User, name: %q}]}`, editor.Owner, editor.Email))
}
