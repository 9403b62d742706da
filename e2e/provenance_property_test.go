package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// provenanceTemplates has optional lines, which end in "# ?". SECRET stands for a random pipeline of a secret.
// The Secret also holds public words, and each mode of failure makes a template, the server or a container quote a secret.
const provenanceTemplates = `
{{- $lookup := (lookup "v1" "Secret" .Release.Namespace "login").data.password | b64dec }}
{{- $generated := randAlphaNum 16 }}
{{- if eq .Values.failure "in-template" }}{{ fail (print "cannot use " (SECRET) " here") }}{{ end }}
apiVersion: v1
kind: Secret
metadata: {name: storefront}
stringData:
  values.yaml: {{ dict "values" .Values "name" "storefront" "job" "migrate" | toYaml | toJson }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: storefront
  annotations:
    step: step-{{ .Values.step }}
    note: {{ SECRET | toJson }} # ?
  labels:
    tenant: {{ if eq .Values.failure "in-server" }}{{ print "-" (SECRET) | toJson }}{{ else }}public{{ end }}
data:
  public: visible-{{ .Values.step }}
  plain: {{ SECRET | toJson }} # ?
  url: {{ printf "postgres://app:%s@db" (SECRET) | toJson }} # ?
  file: {{ dict "login" (SECRET) "port" 5432 | toYaml | toJson }} # ?
  {{ SECRET | sha1sum | trunc 12 | print "key-" }}: value # ?
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: storefront}
spec:
  replicas: 0
  progressDeadlineSeconds: {{ mod (SECRET | adler32sum) 1000000007 | add1 }} # ?
  selector: {matchLabels: {app: storefront}}
  template:
    metadata:
      labels: {app: storefront}
      annotations:
        checksum: {{ SECRET | sha256sum | quote }}
    spec:
      containers:
        - name: app
          image: app:{{ SECRET | sha1sum }}
          args:
            - serve
            - {{ print "--password=" (SECRET) | toJson }} # ?
          env:
            - {name: FIXED, value: public}
            - {name: FIRST, value: {{ SECRET | toJson }} } # ?
{{- if eq .Values.failure "in-container" }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: job
          image: job:1
          env: [{name: LOGIN, value: {{ SECRET | toJson }} }, {name: SANDBOX_EXIT, value: "1"}, {name: SANDBOX_LOG, value: "rejected $(LOGIN)"}]
{{- end }}
`

var (
	secretSources   = []string{".Values.phrase", ".Values.phrase", "$lookup", "$generated"}
	secretFunctions = []string{
		"b64enc", "b32enc", "html", "urlquery", "js", "upper", "title", "sha256sum", "toJson", "toYaml", "quote", "swapcase", "nospace",
		`replace " " "_"`, "trunc 20", `wrapWith 24 "+"`, `dict "nested" | toYaml`, `list "item" | toJson`, `printf "%x"`, `encryptAES "key"`,
	}
	// runDetailPattern matches what differs between any two runs: resource versions, generated names and times.
	runDetailPattern = regexp.MustCompile(`=r\d+[\w.-]*|migrate-\w{5}\b|"(lb_ip|plan_digest|time|seconds|duration)": .*`)
)

func generateProvenanceTemplates(random *rand.Rand) string {
	var templates strings.Builder
	for line := range strings.Lines(provenanceTemplates) {
		if strings.HasSuffix(line, "# ?\n") && random.IntN(2) == 0 {
			continue
		}
		pipeline := pickOne(random, secretSources...)
		for range random.IntN(4) {
			pipeline += " | " + pickOne(random, secretFunctions...)
		}
		templates.WriteString(strings.Replace(line, "SECRET", pipeline, 1))
	}
	return templates.String()
}

// generatePassphrase returns words that toYaml folds, with characters that html and urlquery escape.
func generatePassphrase(random *rand.Rand) string {
	words := make([]string, 9)
	for i := range words {
		words[i] = fmt.Sprintf("w%09x", random.Uint64()>>28)
	}
	return strings.Join(words, " ") + " " + string(shuffleSlice(random, []byte("<&>")))
}

// provenanceTwins are two namespaces with the same history, whose secrets have different values.
type provenanceTwins [2]*testEnvironment

func (twins provenanceTwins) rotateSecrets(t *testing.T, random *rand.Rand) {
	for _, e := range twins {
		phrase, password := generatePassphrase(random), generatePassphrase(random)
		e.env, e.canarySecrets = append(e.env, "PHRASE="+phrase), append(e.canarySecrets, phrase[:10], password[:10])
		e.writeFile(t, "login.yaml", fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: %q}}", password))
		e.mustRunKubectl(t, "apply", "--server-side", "-f", "login.yaml")
	}
}

// runAndCompare runs gkeup in both namespaces, which must print the same result. It returns that of the first.
func (twins provenanceTwins) runAndCompare(t *testing.T, args ...string) runResult {
	t.Helper()
	var results [2]runResult
	var texts [2]string
	for i, e := range twins {
		results[i] = e.runGkeup(t.Context(), t, append(args, "--release=app", "--verbose")...)
		var document map[string]json.RawMessage
		if err := json.Unmarshal([]byte(results[i].Stdout), &document); err != nil {
			t.Fatal(err)
		}
		printed := fmt.Sprintf("%s\n%s\n%s", document["changes"], document["failures"], document["warnings"])
		texts[i] = runDetailPattern.ReplaceAllString(strings.ReplaceAll(printed, e.user.Owner, "NAMESPACE"), "")
	}
	if difference := cmp.Diff(texts[0], texts[1]); difference != "" {
		t.Fatalf("gkeup %v: the output depends on a secret:\n%s\n%s", args, difference, results[0].Log)
	}
	if log := results[0].Log; regexp.MustCompile(`(Map|Secret|ment|Job|Chart|pod)/[\w-]*\*\*\*|"name": "[\w-]*\*\*\*`).MatchString(log) {
		t.Fatalf("gkeup %v: a name is masked:\n%s", args, log)
	}
	return results[0]
}

// TestPropertyOutputIsIndependentOfSecrets passes secrets through random template functions into random fields, in runs that succeed, fail and roll back.
func TestPropertyOutputIsIndependentOfSecrets(t *testing.T) {
	t.Parallel()
	failureModes := []string{"in-template", "in-server", "in-container"}
	runPropertyCases(t, getCaseCount(len(failureModes), 90), 3, func(t *testing.T, random *rand.Rand) {
		_, suffix, _ := strings.CutLast(t.Name(), "-")
		index, _ := strconv.Atoi(suffix)
		twins := provenanceTwins{newSharedEnvironment(t), newSharedEnvironment(t)}
		for step, failure := range []string{"none", failureModes[index%len(failureModes)], "none"} {
			templates := generateProvenanceTemplates(random)
			for _, e := range twins {
				e.writeFile(t, "chart/Chart.yaml", "{apiVersion: v2, name: storefront, version: 1.0.0}")
				e.writeFile(t, "chart/templates/app.yaml", templates)
				e.writeFile(t, "values.yaml", fmt.Sprintf(`{phrase: "${PHRASE}", step: %d, failure: %s}`, step, failure))
			}
			twins.rotateSecrets(t, random)
			result := twins.runAndCompare(t, "apply", "-f", "chart", "--values=values.yaml", "--secrets=PHRASE", "--regenerate=Chart/app", "--rollback")
			expectedText := map[string]string{
				"in-template": "cannot use", "in-server": "Invalid value", "in-container": "rejected ", "none": fmt.Sprint("visible-", step),
			}[failure]
			if result.OK != (failure == "none") || !strings.Contains(result.Log, expectedText) || !strings.Contains(result.Log, "***") {
				t.Fatalf("step %d with the failure %s: expected %q and a masked value, actual:\n%s\n%s", step, failure, expectedText, result.Log, templates)
			}
		}
		if result := twins.runAndCompare(t, "rollback", "--revision=1"); !result.OK || !strings.Contains(result.Log, "visible-0") {
			t.Fatalf("expected a rollback to the first step, actual:\n%s", result.Log)
		}
	})
}
