package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// convergenceBatch is a set of cases that share a namespace and each run of gkeup.
type convergenceBatch struct {
	*testEnvironment
	client dynamic.Interface
	cases  []*convergenceCase
}

type objectsByName map[string]*unstructured.Unstructured

func getFirstManifest(c *convergenceCase) *unstructured.Unstructured  { return c.first }
func getSecondManifest(c *convergenceCase) *unstructured.Unstructured { return c.second }

// TestPropertyResultIsIndependentOfHistory compares objects that have a history with what kubectl apply creates from their last manifest.
func TestPropertyResultIsIndependentOfHistory(t *testing.T) {
	t.Parallel()
	const casesPerTemplate = 4
	templates, batchCount := readConvergenceTemplates(t), getCaseCount(1, 32)
	setup := newSharedEnvironment(t)
	setup.mustRunKubectl(t, "apply", "--server-side", "-f", must(filepath.Abs("testdata/convergence/crd.yaml"))(t))
	setup.mustRunKubectl(t, "wait", "--for=condition=Established", "--timeout=2m", "crd/widgets.convergence.example.com")
	config := *setup.getControlPlane(t).Admin
	config.QPS = -1
	var caseCount, startedCount atomic.Int64
	runPropertyCases(t, batchCount, 2, func(t *testing.T, random *rand.Rand) {
		batch := &convergenceBatch{testEnvironment: newSharedEnvironment(t), client: must(dynamic.NewForConfig(&config))(t)}
		for i := range casesPerTemplate * len(templates) {
			batch.cases = append(batch.cases, newConvergenceCase(t, random, templates[i%len(templates)], fmt.Sprintf("%s-%03d", batch.user.Owner, i)))
		}
		batch.checkHistories(t)
		caseCount.Add(int64(len(batch.cases)))
		startedCount.Add(1)
	})
	t.Logf("%d valid cases", caseCount.Load())
	if minCount := startedCount.Load() * int64(getCaseCount(50, 63)); caseCount.Load() < minCount {
		t.Errorf("expected at least %d valid cases, actual: %d", minCount, caseCount.Load())
	}
}

func (b *convergenceBatch) checkHistories(t *testing.T) {
	b.mustRunKubectl(t, "wait", "--for=create", "--timeout=2m", "serviceaccount/default")
	b.createReader(t)
	freshFirst, freshSecond := b.dryRunFreshObjects(t, getFirstManifest), b.dryRunFreshObjects(t, getSecondManifest)
	defer b.deleteObjects(t)
	for writer, args := range convergenceWriters {
		cases := slices.DeleteFunc(slices.Clone(b.cases), func(c *convergenceCase) bool { return c.writer != writer })
		if args != nil && len(cases) > 0 {
			// An object that the tool rejects, for a null value, is created by gkeup.
			_ = b.newKubectlCommand(t, append(slices.Clone(args), "-f", b.writeManifests(t, cases, getFirstManifest))...).Run()
		}
	}

	created := b.readObjects(t)
	if len(created) < len(b.cases)/2 {
		t.Fatalf("expected at least %d objects to adopt, actual: %d", len(b.cases)/2, len(created))
	}
	adopted := b.applyAndCompare(t, "adoption", getFirstManifest, created, freshFirst)
	for name, before := range created {
		if template := getNestedValue(before.Object, "spec.template"); !reflect.DeepEqual(template, getNestedValue(adopted[name].Object, "spec.template")) {
			t.Errorf("adoption changed the pod template of %s", name)
		}
	}
	b.applyAndCompare(t, "update", getSecondManifest, adopted, freshSecond)
	for _, c := range b.cases {
		// The server rejects the edits of immutable fields.
		_, _ = b.getResource(c).Patch(t.Context(), c.name, types.MergePatchType, must(c.manual.MarshalJSON())(t), metav1.PatchOptions{FieldManager: "kubectl-patch"})
	}
	b.applyAndCompare(t, "revert", getSecondManifest, b.readObjects(t), freshSecond, "--revert-edits")
	b.mustRunGkeup(t, "plan", "--fail-on-change", "-f", b.writeManifests(t, b.cases, getSecondManifest))

	// After the first of these two updates, gkeup owns the atomic values that it has merged.
	if additionCount := b.runController(t); additionCount < len(b.cases)/3 {
		t.Fatalf("expected at least %d additions of the controller outside metadata, actual: %d", len(b.cases)/3, additionCount)
	}
	merged := b.applyAndCompare(t, "update beside a controller", getFirstManifest, b.readObjects(t), freshFirst)
	b.applyAndCompare(t, "second update beside a controller", getSecondManifest, merged, freshSecond, "--revert-edits")
}

// applyAndCompare applies the manifests to the objects before, compares the results with fresh and returns them.
func (b *convergenceBatch) applyAndCompare(t *testing.T, step string, getManifest func(*convergenceCase) *unstructured.Unstructured, before, fresh objectsByName, flags ...string) objectsByName {
	flags = append([]string{"-f", b.writeManifests(t, b.cases, getManifest)}, flags...)
	args := append([]string{"apply", "--wait=false"}, flags...)
	approvedArgs := slices.Clip(append(slices.Clone(args), "--plan-digest", b.compareReadOnlyPlan(t, step, flags)))
	var result runResult
	writes := must(b.recordWrites(func() { result = b.runGkeup(t.Context(), t, approvedArgs...) }))(t)
	if !result.OK {
		for _, failure := range result.Failures {
			if len(writes) > 0 || !strings.Contains(failure.Message, "in place") {
				t.Fatalf("%s: expected only rejections of immutable fields and no write, actual: %d writes and %v\n%s", step, len(writes), failure, b.describeCase(t, failure.Name))
			}
		}
		if result = b.runGkeup(t.Context(), t, append(approvedArgs, "--allow-delete", "*/*")...); !result.OK {
			t.Fatalf("%s: expected success with allow_delete, actual: %v\n%s", step, result.Failures, b.describeCase(t, fmt.Sprint(result.Failures)))
		}
	}
	if !result.Changed {
		t.Fatalf("%s: expected changes, actual: a no-op", step)
	}
	after := b.readObjects(t)
	for _, c := range b.cases {
		if err := c.checkResult(t, before[c.name], after[c.name], fresh[c.name]); err != nil {
			t.Errorf("%s: %v\n%s", step, err, b.describeCase(t, c.name))
		}
	}
	writes = must(b.recordWrites(func() { result = b.runGkeup(t.Context(), t, args...) }))(t)
	if !result.OK || result.Changed || len(writes) > 0 {
		t.Fatalf("%s: expected a no-op second run, actual: %v %v %q\n%s", step, result.Failures, result.Changes, writes, b.describeCase(t, fmt.Sprint(result.Failures, result.Changes)))
	}
	return after
}

// checkResult returns an error if after differs from fresh in more than a controller's additions, was
// replaced needlessly, or lost one of those or the cluster IP of before, which may be nil.
func (c *convergenceCase) checkResult(t *testing.T, before, after, fresh *unstructured.Unstructured) error {
	expected := getComparableContent(t, fresh)
	var expectedContent, actualContent any = expected, getComparableContent(t, after)
	if len(listControllerFields(t, after)) > 0 {
		expectedContent, actualContent = removeControllerFields("", expectedContent, new([]string)), removeControllerFields("", actualContent, new([]string))
	}
	if difference := cmp.Diff(expectedContent, actualContent); difference != "" {
		return fmt.Errorf("the object differs from a fresh one (-expected +actual):\n%s", difference)
	}
	if before == nil {
		return nil
	}
	if err := checkControllerFields(t, before, after); err != nil {
		return err
	}
	if before.GetUID() != after.GetUID() {
		previous := getComparableContent(t, before)
		if !slices.ContainsFunc(c.template.immutablePaths, func(path string) bool {
			return !reflect.DeepEqual(getNestedValue(previous, path), getNestedValue(expected, path))
		}) {
			return fmt.Errorf("the object was replaced, although %v did not change", c.template.immutablePaths)
		}
	} else if previous, actual := getNestedValue(before.Object, "spec.clusterIP"), getNestedValue(after.Object, "spec.clusterIP"); previous != nil && actual != nil && previous != actual {
		return fmt.Errorf("expected the cluster IP %v, actual: %v", previous, actual)
	}
	return nil
}

func getNestedValue(content map[string]any, path string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(content, strings.Split(path, ".")...)
	return value
}

// dryRunFreshObjects returns what kubectl apply would create. It discards the cases whose manifest is invalid.
func (b *convergenceBatch) dryRunFreshObjects(t *testing.T, getManifest func(*convergenceCase) *unstructured.Unstructured) objectsByName {
	// kubectl prints objects only if all are valid, but prints the name of each valid one.
	names, err := b.newKubectlCommand(t, "apply", "--dry-run=server", "-o", "name", "-f", b.writeManifests(t, b.cases, getManifest)).Output()
	if exit, hasExited := errors.AsType[*exec.ExitError](err); hasExited && len(names) > 0 {
		t.Logf("discarded cases:\n%s", exit.Stderr)
	} else {
		must(names, err)(t)
	}
	b.cases = slices.DeleteFunc(b.cases, func(c *convergenceCase) bool { return !strings.Contains(string(names), "/"+c.name+"\n") })
	output := must(b.newKubectlCommand(t, "apply", "--dry-run=server", "-o", "json", "-f", b.writeManifests(t, b.cases, getManifest)).Output())(t)
	var list unstructured.UnstructuredList
	if err := list.UnmarshalJSON(output); err != nil {
		t.Fatalf("decode the output of kubectl apply: %v", err)
	}
	objects := objectsByName{}
	for _, object := range list.Items {
		objects[object.GetName()] = &object
	}
	return objects
}

func (b *convergenceBatch) newKubectlCommand(t *testing.T, args ...string) *exec.Cmd {
	return b.newCommand(t.Context(), filepath.Join(toolsDir, "kubectl"), append(args, "--validate=false")...)
}

// writeManifests writes one manifest per case to a file, and returns its name.
func (b *convergenceBatch) writeManifests(t *testing.T, cases []*convergenceCase, getManifest func(*convergenceCase) *unstructured.Unstructured) string {
	var documents strings.Builder
	for _, c := range cases {
		fmt.Fprintf(&documents, "---\n%s", must(getManifest(c).MarshalJSON())(t))
	}
	b.writeFile(t, "objects.yaml", documents.String())
	return "objects.yaml"
}

func (b *convergenceBatch) getResource(c *convergenceCase) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(c.first.GroupVersionKind())
	if resource.Group == "storage.k8s.io" || resource.Group == "admissionregistration.k8s.io" {
		return b.client.Resource(resource)
	}
	return b.client.Resource(resource).Namespace(b.user.Owner)
}

// readObjects returns the objects of the cases that exist.
func (b *convergenceBatch) readObjects(t *testing.T) objectsByName {
	objects := objectsByName{}
	for _, c := range b.cases {
		if object, err := b.getResource(c).Get(t.Context(), c.name, metav1.GetOptions{}); err == nil {
			objects[c.name] = object
		} else if !apierrors.IsNotFound(err) {
			t.Fatal(err)
		}
	}
	return objects
}

func (b *convergenceBatch) deleteObjects(t *testing.T) {
	for _, c := range b.cases {
		err := b.getResource(c).Delete(t.Context(), c.name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
		if err != nil && !apierrors.IsNotFound(err) {
			t.Error(err)
		}
	}
}

// describeCase returns the history of the first case whose name occurs in text.
func (b *convergenceBatch) describeCase(t *testing.T, text string) string {
	for _, c := range b.cases {
		if strings.Contains(text, c.name) {
			return fmt.Sprintf("writer: %s\nfirst:  %s\nsecond: %s\nmanual: %s", c.writer, must(json.Marshal(c.first))(t), must(json.Marshal(c.second))(t), must(json.Marshal(c.manual))(t))
		}
	}
	return ""
}
