package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/gkeup/gkeup/e2e/sandbox/identity"
)

const uncheckedNote = "a dry run is forbidden"

// defaultChangePattern matches a change of only a default that depends on whether another field is declared. No local comparison can find it.
var defaultChangePattern = regexp.MustCompile(`\[\] \[spec.completions cannot change in place\]|\[\{spec.updateStrategy.rollingUpdate\}\]`)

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

// compareReadOnlyPlan asserts that the reader's plan names every object that a privileged plan changes, and marks any other as unchecked. It returns its digest.
func (b *convergenceBatch) compareReadOnlyPlan(t *testing.T, step string, args []string) string {
	args = append([]string{"plan", "--allow-delete", "*/*"}, args...)
	privileged := b.mustRunGkeup(t, args...)
	readOnly := b.mustRunGkeup(t, append(args, "--kubeconfig", "reader.yaml")...)
	if !strings.Contains(readOnly.Stdout, uncheckedNote) {
		t.Fatalf("%s: expected a plan with no dry run, actual: %s", step, readOnly.Log)
	}
	expected, actual := indexChanges(privileged), indexChanges(readOnly)
	for name, change := range expected {
		if _, isListed := actual[name]; !isListed && !defaultChangePattern.MatchString(change) {
			t.Errorf("%s: expected the read-only plan to have %s\n%s", step, change, b.describeCase(t, name))
		}
	}
	for name, change := range actual {
		if _, isChanged := expected[name]; !isChanged && !strings.Contains(change, uncheckedNote) {
			t.Errorf("%s: expected the additional change to be marked as unchecked: %s\n%s", step, change, b.describeCase(t, name))
		}
	}
	if readOnly.Outputs["plan_digest"] == "" {
		t.Fatalf("%s: expected a digest, actual: %s", step, readOnly.Log)
	}
	return readOnly.Outputs["plan_digest"]
}

// indexChanges returns the text of each change by the name of its object.
func indexChanges(result runResult) map[string]string {
	changes := map[string]string{}
	for _, change := range result.Changes {
		changes[change.Name] = fmt.Sprint(change)
	}
	return changes
}
