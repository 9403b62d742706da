package release

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	discovery "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/ssa"
)

// apiVersions has the kinds that the fake cluster serves.
var apiVersions = map[string]string{
	"Namespace": "v1", "ConfigMap": "v1", "Secret": "v1", "Service": "v1", "Pod": "v1", "PersistentVolumeClaim": "v1",
	"Deployment": "apps/v1", "StatefulSet": "apps/v1", "Job": "batch/v1", "Database": "example.com/v1", "HTTPRoute": "gateway.networking.k8s.io/v1",
	"ValidatingWebhookConfiguration": "admissionregistration.k8s.io/v1",
}

var testKey = storage.Key{Namespace: "shop", Name: "app"}

func newTestDiscovery() *kube.Discovery {
	var groups []discovery.APIGroupDiscovery
	for kind, apiVersion := range apiVersions {
		gvk, scope := schema.FromAPIVersionAndKind(apiVersion, kind), discovery.ScopeNamespace
		if kube.IsClusterScoped(gvk.GroupKind()) {
			scope = discovery.ScopeCluster
		}
		groups = append(groups, discovery.APIGroupDiscovery{Name: gvk.Group, Versions: []discovery.APIVersionDiscovery{{
			Version: gvk.Version, Resources: []discovery.APIResourceDiscovery{{
				Resource: strings.ToLower(kind) + "s", ResponseKind: &metav1.GroupVersionKind{Kind: kind}, Scope: scope, Verbs: []string{"list", "delete"},
			}},
		}}})
	}
	return kube.NewDiscovery(groups)
}

// parseObject reads "[CHART:]Kind/NAME; ANNOTATIONS; FIELDS", where the last two are optional YAML flow mappings without braces.
func parseObject(t *testing.T, text string) kube.Object {
	t.Helper()
	parts := append(strings.Split(text, ";"), "", "")
	chart, ref, isInChart := strings.Cut(parts[0], ":")
	kind, name, _ := strings.Cut(cmp.Or(ref, chart), "/")
	if parts[2] == "" && slices.Contains([]string{"Deployment", "Job"}, kind) {
		parts[2] = "spec: {template: {spec: {}}}"
	}
	object := kube.Object{Unstructured: &unstructured.Unstructured{}}
	encoded, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: {name: %s, annotations: {%s}}, %s}", apiVersions[kind], kind, name, parts[1], parts[2]))
	if err := cmp.Or(err, object.UnmarshalJSON(encoded)); err != nil {
		t.Fatalf("parse %q: %v", text, err)
	}
	if isInChart {
		object.Chart = report.Ref{Kind: "Chart", Namespace: testKey.Namespace, Name: chart}
	}
	return object
}

// planCase is the input of Build, with objects in the notation of parseObject.
type planCase struct {
	// recorded objects were applied by the release, and foreign ones by nobody.
	declared, recorded, foreign     []string
	allowDelete, only, skip, forget string
	isEphemeral                     bool
	operation                       plan.Operation
	charts                          []plan.Chart
	// immutableFields are those of the fake server, by object name.
	immutableFields map[string]string
}

func (c planCase) newLiveState(t *testing.T) *snapshot.Snapshot {
	live := snapshot.New(testKey, newTestDiscovery())
	live.HasRecord, live.HasStoredObjects, live.Namespace = len(c.recorded) > 0, len(c.recorded) > 0, kube.Namespaces.NewObject("", testKey.Namespace)
	if c.isEphemeral {
		live.Record.Expiry = time.Unix(3600, 0)
	}
	for i, text := range slices.Concat(c.recorded, c.foreign) {
		object := parseObject(t, text)
		resource, _ := live.Discovery.GetResource(object.GroupVersionKind())
		if object.SetUID(types.UID(object.GetName())); resource.Namespaced {
			object.SetNamespace(testKey.Namespace)
		}
		manager, fields := "kube-controller-manager", `{"f:spec":{"f:accessModes":{}}}`
		if i < len(c.recorded) {
			object.SetLabels(map[string]string{kube.ReleaseLabel: testKey.GetLabelValue()})
			entry := plan.NewEntry(kube.GetID(object.Unstructured))
			entry.Order, manager = int(plan.GetStage(object.Unstructured)), kube.FieldManager
			entry.SetChartRef(object.Chart)
			entry.IsHook = len(kube.GetHookEvents(object.Unstructured)) > 0
			live.Record.Entries = append(live.Record.Entries, entry)
		}
		object.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: manager, Operation: metav1.ManagedFieldsOperationApply, FieldsV1: metav1.NewFieldsV1(fields)}})
		live.Objects[kube.GetID(object.Unstructured)] = resource.NewLive(object.Unstructured)
	}
	return live
}

// buildPlan calls Build until it needs no response. The fake server's dry run compares spec and data.
func (c planCase) buildPlan(t *testing.T) (*plan.Plan, error) {
	t.Helper()
	options, desired := Options{Wait: true, Now: time.Unix(0, 0), AllowDelete: parsePatterns(c.allowDelete)}, c.newDesired(t, c.declared)
	desired.Operation, desired.Forget = c.operation, parsePatterns(c.forget)
	if c.isEphemeral {
		desired.TTL = policy.TTL(time.Hour)
	}
	live := c.newLiveState(t)
	stored := func(storage.Revision) plan.Desired { return c.newDesired(t, c.recorded) }
	desired, err := Select(KeepDroppedHooks(desired, live, stored), c.newDesired(t, c.recorded), Selection{Only: parsePatterns(c.only), Skip: parsePatterns(c.skip)}, live)
	if err != nil {
		return nil, err
	}
	desired = AddDeleteHooks(desired, live, stored, options.AllowDelete)
	resolved, err := Resolve(desired, live, "")
	if err != nil {
		return nil, err
	}
	for {
		p, err := Build(desired, resolved, live, options)
		if live.IsComplete() {
			return p, err
		}
		for query := range live.Missing.Lists {
			var result kube.ListResult
			for _, id := range slices.SortedFunc(maps.Keys(live.Objects), func(x, y kube.ID) int { return cmp.Compare(x.Name, y.Name) }) {
				if id.GroupKind == query.GroupKind() && query.Labels == "" && cmp.Or(query.Namespace, id.Namespace) == id.Namespace {
					result.Objects = append(result.Objects, live.Objects[id].Unstructured)
				}
			}
			live.Lists[query] = result
		}
		for key, request := range live.Missing.DryRuns {
			live.DryRuns[key] = c.predictWrite(key, request)
		}
		clear(live.Missing.Lists)
		clear(live.Missing.DryRuns)
	}
}

// newDesired returns the Desired of objects, with c.charts and each other chart that an object names.
func (c planCase) newDesired(t *testing.T, objects []string) plan.Desired {
	desired := plan.Desired{Charts: slices.Clone(c.charts)}
	for _, text := range objects {
		object := parseObject(t, text)
		desired.Objects = append(desired.Objects, plan.DesiredObject{Object: object})
		if object.Chart.Name != "" && desired.FindChart(object.Chart) == nil {
			desired.Charts = append(desired.Charts, plan.Chart{Ref: object.Chart})
		}
	}
	return desired
}

func parsePatterns(text string) (patterns policy.Patterns) {
	for item := range strings.FieldsSeq(text) {
		pattern, _ := policy.ParsePattern(item)
		patterns = append(patterns, pattern)
	}
	return patterns
}

func (c planCase) predictWrite(key snapshot.DryRunKey, request ssa.Request) (prediction ssa.Prediction) {
	if key.Type != snapshot.DryRunUpdate && key.Type != snapshot.DryRunUpdateWithLiveSizes {
		return prediction
	}
	prediction = ssa.Prediction{Live: request.Live, Result: request.Desired}
	for _, path := range []string{"spec", "data"} {
		if from, to := request.Live.Object[path], request.Desired.Object[path]; !gocmp.Equal(from, to, cmpopts.EquateEmpty()) && to != nil {
			prediction.Fields = append(prediction.Fields, report.Field{Path: path, From: from, To: to})
		}
	}
	if field := c.immutableFields[key.ID.Name]; field != "" && len(prediction.Fields) > 0 {
		prediction.ImmutableFields, prediction.Rejection = []string{field}, fmt.Errorf("%s is immutable", field)
	}
	return prediction
}

// describeChanges returns one "ACTION NAME [+DESTROYED...]" for each change.
func describeChanges(p *plan.Plan) (lines []string) {
	for _, change := range p.ListChanges() {
		line := fmt.Sprint(change.Action, " ", change.Name)
		for _, ref := range change.Destroys {
			line += " +" + ref.Name
		}
		lines = append(lines, line)
	}
	return lines
}

// describeSteps returns "INDEX TYPE NAMES [after INDEXES]" for each step that has objects, up to the final wait.
// After is shown unless it is just the previous step.
func describeSteps(p *plan.Plan) (lines []string) {
	indexes := map[*plan.Step]int{}
	for _, step := range p.Steps {
		if step.Phase == "Wait" {
			break
		}
		if len(step.Objects) == 0 {
			continue
		}
		indexes[step] = len(lines) + 1
		words := []string{fmt.Sprint(indexes[step]), string(step.Type)}
		for _, object := range step.Objects {
			words = append(words, object.ID.Name)
		}
		for _, object := range step.Cleanup {
			words = append(words, "-"+object.ID.Name)
		}
		var after []int
		for _, previous := range step.After {
			after = append(after, indexes[previous])
		}
		if !slices.Equal(after, []int{len(lines)}) {
			words = append(words, fmt.Sprint("after ", after))
		}
		lines = append(lines, strings.Join(words, " "))
	}
	return lines
}

func assertLines(t *testing.T, expected, actual []string) {
	t.Helper()
	if difference := gocmp.Diff(expected, actual, cmpopts.EquateEmpty()); difference != "" {
		t.Errorf("-expected +actual:\n%s", difference)
	}
}

// assertMessage requires the error or a warning of p to contain expected, and no error if expected is "".
func assertMessage(t *testing.T, expected string, p *plan.Plan, err error) {
	t.Helper()
	actual := ""
	for _, failure := range report.ListFailures(err) {
		actual += failure.Error() + "; " + failure.Hint + "\n"
	}
	if p != nil && expected != "" {
		actual += fmt.Sprint(p.Messages)
	}
	if !strings.Contains(actual, expected) || expected == "" && err != nil {
		t.Errorf("expected a message with %q, actual: %s", expected, actual)
	}
}
