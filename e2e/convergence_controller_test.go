package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"
)

// controllerMark is in every key or value that the controller of the convergence property adds, and in no manifest.
const controllerMark = "added-by-controller"

// addControllerFields adds to granular maps, to atomic maps and lists, and to the items of atomic lists.
func addControllerFields(object *unstructured.Unstructured) {
	addKey := func(path string) {
		_ = unstructured.SetNestedField(object.Object, "a", append(strings.Split(path, "."), controllerMark)...) // every parent is a map
	}
	prependItem := func(path string, item map[string]any) {
		items, _ := getNestedValue(object.Object, path).([]any)
		_ = unstructured.SetNestedSlice(object.Object, append([]any{item}, items...), strings.Split(path, ".")...)
	}
	addToPodSpec := func(path string) {
		addKey(path + ".nodeSelector")
		prependItem(path+".tolerations", map[string]any{"key": controllerMark, "operator": "Exists"})
	}
	addKey("metadata.labels")
	switch object.GetKind() {
	case "Deployment", "StatefulSet", "DaemonSet":
		addToPodSpec("spec.template.spec")
	case "CronJob":
		addToPodSpec("spec.jobTemplate.spec.template.spec")
	case "Service":
		if getNestedValue(object.Object, "spec.selector") != nil { // a first selector changes what the server allocates
			addKey("spec.selector")
		}
	case "ServiceAccount":
		prependItem("imagePullSecrets", map[string]any{"name": controllerMark})
	case "Ingress":
		prependItem("spec.rules", map[string]any{"host": controllerMark + ".example.com"})
	case "Widget":
		addKey("spec.selector")
		rules, _ := getNestedValue(object.Object, "spec.rules").([]any)
		for _, rule := range rules {
			if fields := rule.(map[string]any); fields["backend"] == "stable" {
				fields[controllerMark] = "a"
			}
		}
	}
}

// runController updates every object as a controller would, and returns the number of additions outside metadata.
func (b *convergenceBatch) runController(t *testing.T) (additionCount int) {
	for _, c := range b.cases {
		err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			object := must(b.getResource(c).Get(t.Context(), c.name, metav1.GetOptions{}))(t)
			addControllerFields(object)
			updated, err := b.getResource(c).Update(t.Context(), object, metav1.UpdateOptions{FieldManager: "operator"})
			if err == nil {
				additionCount += len(listControllerFields(t, updated)) - 1
			}
			return err
		})
		// Some objects, such as a Widget with no spec, cannot take an addition.
		if err != nil && !apierrors.IsInvalid(err) {
			t.Fatalf("update %s as a controller: %v\n%s", c.name, err, b.describeCase(t, c.name))
		}
	}
	return additionCount
}

// listControllerFields returns the sorted paths, without list indexes, of the controller's additions to object.
func listControllerFields(t *testing.T, object *unstructured.Unstructured) (paths []string) {
	removeControllerFields("", getComparableContent(t, object), &paths)
	slices.Sort(paths)
	return paths
}

// removeControllerFields returns node without the controller's additions, and without empty
// maps and lists, which it may have created. It appends the path of each addition to paths.
func removeControllerFields(path string, node any, paths *[]string) any {
	switch node := node.(type) {
	case map[string]any:
		fields := map[string]any{}
		for name, child := range node {
			if name == controllerMark {
				*paths = append(*paths, path)
			} else if child = removeControllerFields(path+"."+name, child, paths); child != nil {
				fields[name] = child
			}
		}
		if len(fields) == 0 {
			return nil
		}
		return fields
	case []any:
		var items []any
		for _, item := range node {
			fields, _ := item.(map[string]any)
			if slices.ContainsFunc(slices.Collect(maps.Values(fields)), isControllerValue) {
				*paths = append(*paths, path)
			} else {
				items = append(items, removeControllerFields(path, item, paths))
			}
		}
		if len(items) == 0 {
			return nil
		}
		return items
	}
	return node
}

func isControllerValue(value any) bool {
	text, _ := value.(string)
	return strings.HasPrefix(text, controllerMark)
}

// checkControllerFields returns an error if after, unless it has replaced before, lacks one of the controller's additions to before.
func checkControllerFields(t *testing.T, before, after *unstructured.Unstructured) error {
	expected, actual := listControllerFields(t, before), listControllerFields(t, after)
	if before.GetUID() == after.GetUID() && !slices.Equal(expected, actual) {
		return fmt.Errorf("expected the controller's additions at %q, actual: %q", expected, actual)
	}
	return nil
}
