package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gkeup/gkeup/e2e/sandbox/identity"
)

// createReader writes reader.yaml, the kubeconfig of a user who may only get and list.
func (b *convergenceBatch) createReader(t *testing.T) {
	reader := identity.User{Email: "reader-" + b.user.Email, Owner: b.user.Owner}
	b.Tokens.LimitUser(reader.Email)
	b.writeFile(t, "reader.yaml", string(must(b.GetCluster(""))(t).NewKubeconfig(reader, reader.Owner)))
	b.writeFile(t, "role.yaml", `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: `+reader.Email+`},
  rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list]}]}`)
	b.mustRunKubectl(t, "create", "-f", "role.yaml")
	b.mustRunKubectl(t, "create", "clusterrolebinding", reader.Email, "--clusterrole", reader.Email, "--user", reader.Email)
}

// compareReadOnlyPlan asserts that the reader's plan names the objects that a privileged plan changes, and returns its digest.
func (b *convergenceBatch) compareReadOnlyPlan(t *testing.T, step string, args []string) string {
	args = append([]string{"plan", "--allow-delete", "*/*"}, args...)
	privileged := b.mustRunGkeup(t, args...)
	readOnly := b.mustRunGkeup(t, append(args, "--kubeconfig", "reader.yaml")...)
	if !strings.Contains(readOnly.Stdout, "a dry run is forbidden") {
		t.Fatalf("%s: expected a plan with no dry run, actual: %s", step, readOnly.Log)
	}
	if difference := cmp.Diff(listChangedNames(privileged), listChangedNames(readOnly)); difference != "" {
		t.Errorf("%s: the changed objects differ (-privileged +read-only):\n%s\n%s", step, difference, b.describeCase(t, difference))
	}
	if readOnly.Outputs["plan_digest"] == "" {
		t.Fatalf("%s: expected a digest, actual: %s", step, readOnly.Log)
	}
	return readOnly.Outputs["plan_digest"]
}

func listChangedNames(result runResult) []string {
	var names []string
	for _, change := range result.Changes {
		names = append(names, fmt.Sprint(change.Kind, "/", change.Name))
	}
	slices.Sort(names)
	return names
}
