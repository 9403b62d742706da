package e2e

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const secretsCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: logins.secrets.example.com}
spec:
  group: secrets.example.com
  scope: Namespaced
  names: {plural: logins, kind: Login}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

// secretsManifests has optional lines, which end in "# ?". In those, TEXT and NUMBER stand for a random value of that type.
const secretsManifests = `
apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data:
  fixed: public
  plain: "TEXT" # ?
  url: "postgres://app:TEXT@db/shop" # ?
  file: "[db]\nlogin TEXT\nport NUMBER\n" # ?
---
apiVersion: v1
kind: Secret
metadata:
  name: app
  annotations:
    fixed: public
    note: "TEXT" # ?
stringData:
  fixed: not-an-input
  password: "TEXT" # ?
---
apiVersion: v1
kind: Service
metadata:
  name: app
  annotations:
    fixed: public
    example.com/token: "TEXT" # ?
spec: {clusterIP: None}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
  labels:
    fixed: public
    tenant: "TEXT" # ?
spec:
  replicas: 0
  progressDeadlineSeconds: NUMBER # ?
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      serviceAccountName: "TEXT" # ?
      containers:
        - {name: sidecar, image: "sidecar:TEXT", command: [sh, -c, "exec run TEXT"]} # ?
        - name: app
          image: app:1
          args:
            - serve
            - --password=TEXT # ?
            - "TEXT" # ?
          env:
            - {name: FIXED, value: public}
            - {name: FIRST, value: "TEXT"} # ?
            - {name: SECOND, value: "Bearer TEXT"} # ?
            - {name: THIRD, valueFrom: {secretKeyRef: {name: app, key: fixed}}} # ?
---
apiVersion: secrets.example.com/v1
kind: Login
metadata: {name: app}
spec:
  pin: NUMBER # ?
  nested: {database: {password: "TEXT"}} # ?
  users:
    - {role: fixed}
    - {role: admin, password: "TEXT"} # ?
    - {role: reader, password: "TEXT"} # ?
`

var (
	secretsPlaceholderPattern = regexp.MustCompile(`TEXT|NUMBER`)
	secretsVariableNames      = map[string][]string{"TEXT": {"PASSWORD", "TOKEN"}, "NUMBER": {"PIN"}}
)

// generateSecretsManifests keeps each optional line with probability 1/2, and fills it with a variable or a public value.
func generateSecretsManifests(random *rand.Rand) string {
	var manifests strings.Builder
	for line := range strings.Lines(secretsManifests) {
		if !strings.HasSuffix(line, "# ?\n") || random.IntN(2) == 0 {
			manifests.WriteString(secretsPlaceholderPattern.ReplaceAllStringFunc(line, func(placeholder string) string {
				if random.IntN(4) == 0 {
					return "700"
				}
				return "${" + pickOne(random, secretsVariableNames[placeholder]...) + "}"
			}))
		}
	}
	return manifests.String()
}

// secretsHistory runs gkeup with changing manifests and secret values, and checks all output for any of the values.
type secretsHistory struct {
	*testEnvironment
	random *rand.Rand
	values map[string]string
}

func (h *secretsHistory) rotateSecrets(names ...string) {
	for _, name := range names {
		h.values[name] = fmt.Sprintf("s%016x", h.random.Uint64())
		if name == "PIN" {
			h.values[name] = fmt.Sprint(100_000_000 + h.random.IntN(900_000_000))
		}
		h.canarySecrets = append(h.canarySecrets, h.values[name])
	}
}

// runAndCheckOutput returns the output of gkeup, which must succeed and print no secret.
// The variables in secretNames are passed in secrets, and the others get a public value.
func (h *secretsHistory) runAndCheckOutput(t *testing.T, secretNames []string, args ...string) string {
	t.Helper()
	args = append(args, "--release=app", "--comment=7", "--history-limit=20", "--allow-delete=Login/app",
		"--format="+pickOne(h.random, "text", "json"), "--verbose="+pickOne(h.random, "true", "false"))
	cmd := h.newCommand(t.Context(), binaryPath, args...)
	cmd.Env = slices.Concat(cmd.Env, h.GetGitHubEnv(h.user), []string{"GITHUB_REPOSITORY=acme/shop"})
	for name, value := range h.values {
		if slices.Contains(secretNames, name) {
			cmd.Args, cmd.Env = append(cmd.Args, "--secrets="+name), append(cmd.Env, name+"="+value)
		} else {
			cmd.Args = append(cmd.Args, "--vars="+name+"=800")
		}
	}
	output, runErr := cmd.CombinedOutput()
	text := string(output)
	for _, comment := range h.GitHub.ListComments(h.user.Owner) {
		text += comment.Body
	}
	if err := h.checkSecretLeaks(text); err != nil || runErr != nil {
		t.Fatalf("gkeup %v: %v\n%s", cmd.Args[1:], errors.Join(err, runErr), text)
	}
	return text
}

// TestPropertySecretsAreNeverPrinted puts secrets in random fields, then moves, rotates and removes them.
// No current or previous value may occur in stdout, stderr, the step summary or the comment of any run.
func TestPropertySecretsAreNeverPrinted(t *testing.T) {
	t.Parallel()
	admin := newSharedEnvironment(t)
	admin.writeFile(t, "crd.yaml", secretsCRD)
	admin.mustRunGkeup(t, "apply", "-f", "crd.yaml")
	runPropertyCases(t, getCaseCount(4, 100), 4, func(t *testing.T, random *rand.Rand) {
		h := &secretsHistory{newSharedEnvironment(t), random, map[string]string{}}
		h.rotateSecrets("PASSWORD", "TOKEN", "PIN")
		allNames, maskedRunCount := slices.Sorted(maps.Keys(h.values)), 0
		for step := range 6 {
			if step == 0 || random.IntN(4) > 0 {
				h.writeFile(t, "manifests/app.yaml", generateSecretsManifests(random))
			}
			h.rotateSecrets(pickSubset(random, allNames...)...)
			secretNames := pickOne(random, allNames, allNames, pickSubset(random, allNames...))
			h.runAndCheckOutput(t, pickSubset(random, allNames...), "plan")
			if strings.Contains(h.runAndCheckOutput(t, secretNames, "apply"), "***") {
				maskedRunCount++
			}
			h.runAndCheckOutput(t, nil, pickOne(random, "status", "history", "rollback"), "--revision=1")
		}
		if h.runAndCheckOutput(t, nil, "destroy"); maskedRunCount == 0 {
			t.Error("expected at least 1 apply with a masked value, actual 0")
		}
	})
}
