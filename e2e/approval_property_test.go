package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// approvalTemplates mixes reviewed text with secret, generated and time-dependent bytes in the same fields.
const approvalTemplates = `
apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data:
  timed: "{{ now.UnixNano }} {{ .Values.timed }}"
  generated: "{{ randAlphaNum 16 }} {{ .Values.generated }}"
  encoded: {{ print .Values.password .Values.encoded | b64enc }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: "app:{{ .Values.tag }}", args: ["--login={{ .Values.password }}@{{ .Values.host }}"]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: "job:{{ .Values.upgradeHook }}"}]}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: backup, annotations: {helm.sh/hook: pre-delete}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: "job:{{ .Values.deleteHook }}"}]}}}
{{- range $name, $state := pick .Values "pruned" "kept" }}
{{- if eq $state "present" }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ $name }} }}
{{- end }}
{{- end }}
`

const approvalManifest = `{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}, data: {url: "db://app:${PASSWORD}@%s"}}`

// approvalCase is a release with a reviewed plan. Its values are those of the chart, and "plain" for the plain manifest.
type approvalCase struct {
	*testEnvironment
	values map[string]string
}

func (c approvalCase) runCommand(t *testing.T, changedValues map[string]string, args ...string) runResult {
	values := maps.Clone(c.values)
	maps.Copy(values, changedValues)
	text := `password: "${PASSWORD}"`
	for name, value := range values {
		text += fmt.Sprintf("\n%s: %s", name, value)
	}
	c.writeFile(t, "values.yaml", text)
	c.writeFile(t, "plain.yaml", fmt.Sprintf(approvalManifest, values["plain"]))
	return c.runGkeup(t.Context(), t, append(args, "-f=chart", "-f=plain.yaml", "--values=values.yaml", "--secrets=PASSWORD", "--release=app")...)
}

// assertRejected fails the test unless apply rejects digest without a write.
func (c approvalCase) assertRejected(t *testing.T, change string, changedValues map[string]string, digest string) {
	t.Helper()
	var result runResult
	writes, err := c.recordWrites(func() { result = c.runCommand(t, changedValues, "apply", "--plan-digest="+digest) })
	if err != nil || len(writes) > 0 || !strings.Contains(result.Log, "but the current plan has the digest") {
		t.Fatalf("%s: expected a rejected digest and no write, actual writes %q, error %v\n%s", change, writes, err, result.Log)
	}
}

// TestPropertyDigestCoversExactlyWhatWasReviewed changes something between plan and apply. Each case makes every
// change that must be rejected, one at a time, and then a random combination of those that must be accepted.
func TestPropertyDigestCoversExactlyWhatWasReviewed(t *testing.T) {
	t.Parallel()
	textNames := []string{"timed", "generated", "encoded", "tag", "host", "upgradeHook", "deleteHook", "plain"}
	runPropertyCases(t, getCaseCount(1, 40), 2, func(t *testing.T, random *rand.Rand) {
		c := approvalCase{newSharedEnvironment(t), map[string]string{"pruned": "present", "kept": "present"}}
		for _, name := range textNames {
			c.values[name] = "installed"
		}
		c.env = append(c.env, "PASSWORD=first-password")
		c.writeFile(t, "chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}")
		c.writeFile(t, "chart/templates/app.yaml", approvalTemplates)
		if result := c.runCommand(t, nil, "apply"); !result.OK {
			t.Fatalf("the install failed:\n%s", result.Log)
		}
		for _, name := range append(pickSubset(random, textNames...), "tag") {
			c.values[name] = "reviewed"
		}
		c.values["pruned"] = "absent"
		digest := c.runCommand(t, nil, "plan").Outputs["plan_digest"]

		changes := map[string]string{"pruned": "present", "kept": "absent"}
		for _, name := range textNames {
			changes[name] = "unreviewed"
		}
		for _, name := range slices.Sorted(maps.Keys(changes)) {
			c.assertRejected(t, name, map[string]string{name: changes[name]}, digest)
		}

		harmlessChanges := [][]string{
			{"delete", "job/migrate"}, // as its TTL would
			{"patch", "deployment/web", "--subresource=scale", "--field-manager=kube-controller-manager", "--type=merge", "-p", `{"spec": {"replicas": 2}}`},
			{"patch", "deployment/web", "--subresource=status", "--field-manager=operator", "--type=merge", "-p", `{"status": {"collisionCount": 1}}`},
		}
		for _, args := range shuffleSlice(random, harmlessChanges)[random.IntN(2):] {
			c.mustRunKubectl(t, args...)
		}
		if result := c.runCommand(t, nil, "apply", "--plan-digest="+digest); !result.OK || !result.Changed {
			t.Fatalf("expected the reviewed plan to be applied, actual:\n%s", result.Log)
		}
	})
}
