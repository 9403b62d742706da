package resource

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	jsonyaml "sigs.k8s.io/yaml"

	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/report"
)

// parseDocuments parses lines of the form "Kind METADATA | SPEC", whose mappings have no outer braces.
func parseDocuments(t *testing.T, lines ...string) (documents []*Document, err error) {
	t.Helper()
	for index, line := range lines {
		kindName, rest, _ := strings.Cut(line, " ")
		metadata, spec, _ := strings.Cut(rest, " | ")
		apiVersion := "compute.googleapis.com/v1"
		if k := findKind(kindName); k != nil {
			apiVersion = k.getAPIVersion()
		}
		var node yaml.Node
		text := fmt.Sprintf("%s{apiVersion: %s, kind: %s, metadata: {%s}, spec: {%s}}", strings.Repeat("\n", index), apiVersion, kindName, metadata, spec)
		if err := yaml.Unmarshal([]byte(text), &node); err != nil {
			t.Fatal(err)
		}
		d, parseErr := ParseDocument("r.yaml", node.Content[0])
		documents, err = append(documents, d), errors.Join(err, parseErr)
	}
	return documents, err
}

func parseMessage(t *testing.T, text string) (m message) {
	t.Helper()
	if err := jsonyaml.Unmarshal([]byte("{"+text+"}"), &m); err != nil {
		t.Fatal(err)
	}
	return m
}

// planCase is a plan in the project acme. live has YAML without outer braces by path; a key ending in PolicySuffix is a policy.
type planCase struct {
	name, allowDelete string
	documents         []string
	live              map[string]string
	options           Options
	// expected has each call as "PHASE AFTER METHOD PATH BODY", then the warnings and the rejections.
	expected []string
}

func (c planCase) newLiveState(t *testing.T, documents []Document) *liveState {
	live := &liveState{resources: map[string]message{}, policies: map[string]message{}, documents: map[string]Document{}}
	for _, d := range documents {
		live.documents[d.getPath()] = d
	}
	for key, text := range c.live {
		resourcePath, isPolicy := strings.CutSuffix(strings.TrimSuffix("projects/acme/"+key, "/"), PolicySuffix)
		resourcePath = strings.TrimSuffix(resourcePath, "/")
		if isPolicy {
			live.policies[resourcePath] = parseMessage(t, text)
			continue
		}
		live.resources[resourcePath] = live.documents[resourcePath].normalizeMessage(parseMessage(t, text))
	}
	return live
}

func (c planCase) assertPlan(t *testing.T) {
	parsed, parseErr := parseDocuments(t, c.documents...)
	documents, err := resolveDocuments(parsed, "acme")
	if err := errors.Join(parseErr, err); err != nil {
		t.Fatal(err)
	}
	for text := range strings.FieldsSeq(c.allowDelete) {
		pattern, _ := policy.ParsePattern(text)
		c.options.AllowDelete = append(c.options.AllowDelete, pattern)
	}
	plan, err := buildPlan(documents, c.newLiveState(t, documents), c.options)
	var actual []string
	for _, step := range plan.Steps {
		calls, _ := step.target.planCalls(step.live)
		for _, next := range calls {
			body, _ := json.Marshal(next.body)
			line := fmt.Sprintf("%d %v %s %s %s", step.Phase, step.After, next.method, next.path, body)
			actual = append(actual, strings.NewReplacer(`"`, "", `\`, "", "projects/acme/", "", "@acme.iam.gserviceaccount.com", "@", " null", "").Replace(line))
		}
	}
	for _, warning := range plan.Warnings {
		actual = append(actual, "warn "+warning.Ref.String()+": "+warning.Text)
	}
	if err != nil {
		actual = nil
	}
	for _, failure := range report.ListFailures(err) {
		actual = append(actual, "reject "+failure.Error())
	}
	if diff := cmp.Diff(c.expected, actual); diff != "" {
		t.Errorf("(-expected +actual):\n%s", diff)
	}
}

func assertPlans(t *testing.T, cases []planCase) {
	for _, c := range cases {
		t.Run(c.name, c.assertPlan)
	}
}
