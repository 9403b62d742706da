package ssa

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
)

func parseWidget(t *testing.T, metadata, value string) *unstructured.Unstructured {
	t.Helper()
	return parseObject(t, fmt.Sprintf("{apiVersion: example.com/v1, kind: Widget, metadata: {name: a, %s}, spec: {value: %s}}", metadata, value))
}

// parseLiveWidget returns a Widget whose atomic spec.value gkeup applied as previous, and manager then changed to value.
func parseLiveWidget(t *testing.T, previous, manager, value string) *unstructured.Unstructured {
	t.Helper()
	entries := "managedFields: [{manager: gkeup, operation: Apply}, {manager: " + manager + ", fieldsV1: {f:spec: {f:value: {}}}}]"
	live := parseWidget(t, entries, value)
	if previous == "" {
		return live
	}
	return withOutline(live, encodeOutline(parseWidget(t, "", previous)), "")
}

func TestResolveSharedFields_MergesAtomicValue(t *testing.T) {
	const (
		rule     = "{path: /a, backends: [{name: stable}, {name: canary}]}"
		weighted = "{path: /a, backends: [{name: stable, weight: 95}, {name: canary, weight: 5}]}"
		header   = "{header: x, backends: [{name: canary}]}"
		omitted  = "null"
	)
	moved, movedWeighted := strings.Replace(rule, "/a", "/b", 1), strings.Replace(weighted, "/a", "/b", 1)
	formatList := func(items ...string) string { return "[" + strings.Join(items, ", ") + "]" }
	for name, test := range map[string]struct{ previous, live, desired, expected string }{
		"added fields":                   {formatList(rule), formatList(weighted), formatList(rule), omitted},
		"added fields, changed item":     {formatList(rule), formatList(weighted), formatList(moved), formatList(movedWeighted)},
		"added fields, inserted item":    {formatList(rule), formatList(weighted), formatList(moved, rule), formatList(moved, weighted)},
		"added fields, shifted item":     {"[{key: a}]", "[{key: a, weight: 5}]", "[{key: b}, {key: a, op: c}]", "[{key: b}, {key: a, op: c, weight: 5}]"},
		"added item":                     {formatList(rule), formatList(header, rule), formatList(moved), formatList(header, moved)},
		"added item is declared":         {"[a]", "[a, b]", "[b, a]", "[b, a]"},
		"part of added item is declared": {"[]", "[{key: a, op: b}]", "[{op: b}]", "[{op: b}, {key: a, op: b}]"},
		"removed item":                   {"[{path: /c}, " + rule + "]", "[{path: /c, weight: 1}, " + weighted + "]", formatList(rule), formatList(weighted)},
		"extended item":                  {"[{key: a}]", "[{key: a}, {key: gpu}]", "[{key: a, effect: x}]", "[{key: a, effect: x}, {key: gpu}]"},
		"replaced scalar item":           {"[a, b]", "[a, c]", "[a, b]", "[a, b]"},
		"removed key":                    {"{app: a, tier: b}", "{app: a, tier: b, hash: c}", "{app: a}", "{app: a, hash: c}"},
		"overwritten key":                {"{app: a}", "{app: b, hash: c}", "{app: a}", "{app: a, hash: c}"},
		"overwritten key is released":    {"{app: a, weight: 100}", "{app: a, weight: 95}", "{app: a}", omitted},
		"no longer declared":             {"[a]", "[a, b]", "null", "[b]"},
		"placeholder":                    {"''", "filled", "''", omitted},
		"nested placeholder":             {"[{name: a, token: ''}]", "[{name: a, token: x}]", "[{name: a, token: ''}]", omitted},
		"empty list":                     {"[]", "[a]", "[]", omitted},
		"overwritten scalar":             {"a", "b", "a", "a"},
		"no outline, added fields":       {"", formatList(weighted), formatList(rule), omitted},
		"no outline, removed item":       {"", "[{path: /c}, " + weighted + "]", formatList(rule), formatList(weighted)},
	} {
		t.Run(name, func(t *testing.T) {
			desired := Normalize(parseWidget(t, "", test.desired))
			shared := resolveSharedFields(desired, parseLiveWidget(t, test.previous, "operator", test.live))
			assertEqual(t, kube.GetMap(parseWidget(t, "", test.expected).Object, "spec")["value"], kube.GetMap(shared.desired.Object, "spec")["value"])
			assertEqual(t, test.expected == omitted, !shared.retained.Empty())
		})
	}
}

func TestResolveSharedFields_RestoresManualEditsAndPermissions(t *testing.T) {
	desired := parseWidget(t, "", "[a]")
	assertEqual(t, desired, resolveSharedFields(desired, parseLiveWidget(t, "[a]", "kubectl-edit", "[a, b]")).desired)
	desired.SetAPIVersion("rbac.authorization.k8s.io/v1")
	assertEqual(t, desired, resolveSharedFields(desired, parseLiveWidget(t, "[a]", "operator", "[a, b]")).desired)
}

func TestResolveSharedFields_KeepsIgnoredFields(t *testing.T) {
	for path, test := range map[string]struct{ live, desired, expected string }{
		"spec.value":              {"[a]", "[b]", "null"},
		"spec.value[*].weight":    {"[{name: a, weight: 95}]", "[{name: a, weight: 100}, {name: b, weight: 0}]", "[{name: a, weight: 95}, {name: b, weight: 0}]"},
		"spec.value[b].weight":    {"[{name: a, weight: 9}, {name: b, weight: 5}]", "[{name: a}, {name: b}]", "[{name: a}, {name: b, weight: 5}]"},
		"spec.value[0].weight":    {"[{port: 1}]", "[{port: 2, weight: 1}]", "[{port: 2}]"},
		`spec.value["a.b/c"], .x`: {"{a.b/c: 1, d: 1}", "{d: 2}", "{a.b/c: 1, d: 2}"},
	} {
		t.Run(path, func(t *testing.T) {
			desired := parseWidget(t, "annotations: {gkeup/ignore-fields: '"+path+"'}", test.desired)
			actual := resolveSharedFields(desired, parseLiveWidget(t, test.desired, "kubectl-edit", test.live)).desired
			assertEqual(t, kube.GetMap(parseWidget(t, "", test.expected).Object, "spec")["value"], kube.GetMap(actual.Object, "spec")["value"])
		})
	}
}

func TestValidateAnnotations_RejectsInvalidPath(t *testing.T) {
	for path, expected := range map[string]string{
		"/spec/replicas":                   "expected a form such as",
		"spec.rules[*":                     "expected a form such as",
		"metadata.labels":                  "expected one label or annotation",
		"metadata.labels[gkeup/release]":   "expected one label or annotation",
		"kind":                             "identity",
		`metadata.annotations["a.b/c"], a`: "<nil>",
	} {
		object := kube.Object{Unstructured: parseWidget(t, "annotations: {gkeup/ignore-fields: '"+path+"'}", "1")}
		if actual := fmt.Sprint(ValidateAnnotations(object)); !strings.Contains(actual, expected) {
			t.Errorf("%s: error = %s, expected %q", path, actual, expected)
		}
	}
}

func TestExtractPrevious_OmitsAdditionsOfController(t *testing.T) {
	before := parseLiveWidget(t, "[{name: a}]", "operator", "[{name: a, weight: 5}, {name: b}]")
	after := parseWidget(t, "managedFields: [{manager: gkeup, operation: Apply, fieldsV1: {f:spec: {f:value: {}}}}]", "[]")
	assertEqual(t, parseWidget(t, "", "[{name: a}]"), ExtractPrevious(before, after))
	assertEqual(t, parseWidget(t, "", "[{name: a}]"), ExtractPrevious(before, before)) // the apply has left the value to the controller
}

func TestEncodeOutline_SelectsAtomicValuesOfBuiltInKind(t *testing.T) {
	pod := parseObject(t, "{apiVersion: v1, kind: Pod, spec: {hostname: a, nodeSelector: {b: c}, containers: [{name: d, args: [e]}, {name: f, image: g}]}}")
	expected := createOutline(parseObject(t, "{spec: {nodeSelector: {b: c}, containers: [{name: d, args: [e]}]}}").Object)
	assertEqual(t, expected, decodeOutline(withOutline(pod, encodeOutline(pod), "")))
}
