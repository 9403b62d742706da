package e2e

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// convergenceTemplate is a document of testdata/convergence/objects.yaml.
type convergenceTemplate struct {
	lines          []string
	immutablePaths []string
}

// convergenceCase is the history of one object: writer creates first, and gkeup applies first and then second.
// Then a person patches the object with manual, and gkeup applies second with --revert-edits.
// Then a controller adds fields, and gkeup applies first and second again.
type convergenceCase struct {
	name                  string
	template              convergenceTemplate
	writer                string
	first, second, manual *unstructured.Unstructured
}

// convergenceWriters has the kubectl arguments with which each earlier tool creates objects.
var convergenceWriters = map[string][]string{
	"gkeup":          nil,
	"kubectl-create": {"create"},
	"kubectl-apply":  {"apply"},
	"server-side":    {"apply", "--server-side"},
	"flux":           {"apply", "--server-side", "--field-manager=kustomize-controller"},
	"argo":           {"apply", "--field-manager=argocd-controller"},
	"helm-3":         {"create", "--field-manager=helm"},
	"helm-4":         {"apply", "--server-side", "--field-manager=helm"},
}

var alternativesPattern = regexp.MustCompile(`<(.*)>`)

func readConvergenceTemplates(t *testing.T) []convergenceTemplate {
	const metadata = "metadata:\n  name: NAME\n  labels: <-|{}|{a: b}|{a: c, d: e}>\n  annotations: <-|-|{a: b}>"
	podSpec := strings.Split(readFile(t, "testdata/convergence/pod-spec.yaml"), "\n")
	var templates []convergenceTemplate
	for _, document := range strings.Split(readFile(t, "testdata/convergence/objects.yaml"), "---\n")[1:] {
		var template convergenceTemplate
		for line := range strings.SplitSeq(document+metadata, "\n") {
			if paths, isComment := strings.CutPrefix(line, "#"); isComment {
				template.immutablePaths = strings.Fields(paths)
			} else if indent, isPodSpec := strings.CutSuffix(line, "POD_SPEC"); isPodSpec {
				for _, podLine := range podSpec {
					template.lines = append(template.lines, indent+podLine)
				}
			} else {
				template.lines = append(template.lines, line)
			}
		}
		templates = append(templates, template)
	}
	return templates
}

func newConvergenceCase(t *testing.T, random *rand.Rand, template convergenceTemplate, name string) *convergenceCase {
	c := &convergenceCase{name: name, template: template, writer: pickOne(random, slices.Sorted(maps.Keys(convergenceWriters))...)}
	lines := template.pickAlternatives(random, template.lines, 1)
	c.first = parseConvergenceObject(t, lines, name)
	c.second = parseConvergenceObject(t, template.pickAlternatives(random, lines, pickOne(random, 0.15, 0.5)), name)
	c.manual = parseConvergenceObject(t, template.pickAlternatives(random, lines, 0.3), name)
	if random.IntN(2) == 0 {
		clearRandomField(random, c.second.Object)
	}
	return c
}

// pickAlternatives returns lines in which each line with alternatives is chosen again with the given probability.
func (t convergenceTemplate) pickAlternatives(random *rand.Rand, lines []string, probability float64) []string {
	lines = slices.Clone(lines)
	for i, line := range t.lines {
		if match := alternativesPattern.FindStringSubmatch(line); match != nil && random.Float64() < probability {
			lines[i] = ""
			if alternative := pickOne(random, strings.Split(match[1], "|")...); alternative != "-" {
				lines[i] = strings.Replace(line, match[0], alternative, 1)
			}
		}
	}
	return lines
}

func parseConvergenceObject(t *testing.T, lines []string, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(strings.ReplaceAll(strings.Join(lines, "\n"), "NAME", name)), &object.Object); err != nil {
		t.Fatal(err)
	}
	return object
}

// clearRandomField removes a field of content, or sets it to null or to the empty value of its type.
// It skips the identity of the object and the fields that keep its pods from running.
func clearRandomField(random *rand.Rand, content map[string]any) {
	var clearFunctions []func()
	var visit func(node any)
	visit = func(node any) {
		items, _ := node.([]any)
		for _, item := range items {
			visit(item)
		}
		fields, _ := node.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			if slices.Contains([]string{"apiVersion", "kind", "name", "schedulerName", "affinity", "suspend", "ingressClassName", "loadBalancerClass", "backend"}, name) {
				continue
			}
			visit(fields[name])
			if name != "metadata" {
				clearFunctions = append(clearFunctions, func() { delete(fields, name) }, func() { fields[name] = nil }, func() { fields[name] = getEmptyValue(fields[name]) })
			}
		}
	}
	if visit(content); len(clearFunctions) > 0 {
		pickOne(random, clearFunctions...)()
	}
}

func getEmptyValue(value any) any {
	switch value.(type) {
	case map[string]any:
		return map[string]any{}
	case []any:
		return []any{}
	case string:
		return ""
	}
	return nil
}

var (
	// generatedValuePattern matches the UID in the labels of a Job, and the name of a pod's token volume.
	generatedValuePattern = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|kube-api-access-\w+`)
	allocatedValuePattern = regexp.MustCompile(`("nodePort"|"healthCheckNodePort"):\d+|"127\.[\d.]+"`)
)

// getComparableContent returns object without its status, the metadata of the server and of tools, and allocated values.
func getComparableContent(t *testing.T, object *unstructured.Unstructured) map[string]any {
	content := maps.Clone(object.Object)
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	// A Job inherits the labels of its template only if it has none, and gkeup always sets one.
	maps.DeleteFunc(labels, func(key, _ string) bool {
		return strings.Contains(key, "/") || key == "controller-uid" || key == "job-name"
	})
	maps.DeleteFunc(annotations, func(key, _ string) bool { return strings.Contains(key, ".") || strings.Contains(key, "/") })
	content["metadata"] = map[string]any{"labels": maps.Collect(maps.All(labels)), "annotations": maps.Collect(maps.All(annotations))}
	delete(content, "status")
	encoded := generatedValuePattern.ReplaceAll(must(json.Marshal(content))(t), []byte("generated"))
	encoded = allocatedValuePattern.ReplaceAllFunc(encoded, func(match []byte) []byte {
		if key, _, isPort := strings.Cut(string(match), ":"); isPort {
			return []byte(key + `:"allocated"`)
		}
		return []byte(`"allocated"`)
	})
	var result map[string]any
	if err := json.Unmarshal(encoded, &result); err != nil {
		t.Fatal(err)
	}
	// The server records no owner for an empty list of type map or set, so such a list outlives its declaration.
	spec, _ := result["spec"].(map[string]any)
	maps.DeleteFunc(spec, func(name string, value any) bool {
		return (name == "routes" || name == "tags") && len(value.([]any)) == 0
	})
	return result
}
