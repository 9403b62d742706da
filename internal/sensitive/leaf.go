package sensitive

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// keySegment ends the path of a leaf that is a map key.
const keySegment = "~key"

var (
	dataKeys = []string{"data", "binaryData", "stringData"}
	// freeFormKeys are the fields of a container that hold arbitrary configuration.
	freeFormKeys = []string{"env", "args", "command", "httpHeaders"}
)

// leaf is a string, a number or a map key of an object.
type leaf struct {
	// path has one segment per map key and list item. An item is "name=NAME" if it has a name, and otherwise its index.
	// The slice is valid only during the call of the visitor.
	path  []string
	value any
}

// visitLeaves calls visit for the leaves of object that manifests can set, except its identity,
// its mark, the values of a Secret, which are always masked, and the schemas of a CRD.
func visitLeaves(object *unstructured.Unstructured, visit func(leaf)) {
	kind := kube.GetGroupKind(object)
	path := make([]string, 0, 16)
	for key, child := range object.Object {
		switch {
		case key == "apiVersion" || key == "kind" || key == "status":
		case key == "metadata":
			metadata := kube.GetMap(removeMark(object).Object, "metadata")
			visitNode(append(path, key, "labels"), metadata["labels"], visit)
			visitNode(append(path, key, "annotations"), metadata["annotations"], visit)
		case kind == kube.Secret && slices.Contains(dataKeys, key):
			for dataKey := range kube.GetMap(object.Object, key) {
				visit(leaf{[]string{"data", dataKey, keySegment}, dataKey})
			}
		default:
			visitNode(append(path, key), child, visit)
		}
	}
}

func visitNode(path []string, node any, visit func(leaf)) {
	switch typed := node.(type) {
	case string, int64, float64:
		visit(leaf{path, node})
	case []any:
		for index, item := range typed {
			segment := strconv.Itoa(index)
			if name := kube.GetItemName(item); name != "" {
				segment = "name=" + name
			}
			visitNode(append(path, segment), item, visit)
		}
	case map[string]any:
		for key, child := range typed {
			if key != "openAPIV3Schema" {
				visit(leaf{append(path, key, keySegment), key})
				visitNode(append(path, key), child, visit)
			}
		}
	}
}

func (l leaf) formatPath() string { return strings.Join(l.path, "/") }

func (l leaf) formatValue() string {
	if text, ok := l.value.(string); ok {
		return text
	}
	return fmt.Sprint(l.value)
}

func (l leaf) isKey() bool { return l.path[len(l.path)-1] == keySegment }

func (l leaf) isImage() bool { return l.path[len(l.path)-1] == "image" && l.isIdentifier() }

// isName reports whether l is a name, an image reference, a key of a Secret or ConfigMap, or a reference to such a key.
func (l leaf) isName() bool {
	if l.isKey() {
		return slices.Contains(dataKeys, l.path[0])
	}
	return l.isIdentifier() || l.path[len(l.path)-1] == "key" && slices.Contains(l.path, "valueFrom")
}

// isIdentifier reports whether l is a map key, a name or an image reference.
func (l leaf) isIdentifier() bool {
	return l.isKey() || report.IsIdentifierKey(l.path[len(l.path)-1]) && !slices.Contains(dataKeys, l.path[0])
}

// isFreeForm reports whether l is a value of a ConfigMap, of a custom resource, or under one of freeFormKeys.
func (l leaf) isFreeForm(kind schema.GroupKind) bool {
	if l.path[0] == "metadata" || l.isIdentifier() {
		return false
	}
	return kind == kube.ConfigMap || kube.IsCustom(kind) ||
		slices.ContainsFunc(l.path, func(segment string) bool { return slices.Contains(freeFormKeys, segment) }) && !slices.Contains(l.path, "valueFrom")
}

// isAnnotation reports whether l is the value of an annotation of the object that gkeup does not define.
func (l leaf) isAnnotation() bool {
	return len(l.path) == 3 && l.path[0] == "metadata" && l.path[1] == "annotations" && !strings.HasPrefix(l.path[2], "gkeup/")
}

// isObjectCopy reports whether l is an annotation in which a tool such as kapp stores an earlier state of the object.
func (l leaf) isObjectCopy() bool {
	text, _ := l.value.(string)
	return l.isAnnotation() && strings.HasPrefix(text, "{") && strings.Contains(text, `"metadata"`)
}
