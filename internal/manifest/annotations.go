package manifest

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

const (
	annotationPrefix = "gkeup/"
	// checkFieldsAnnotation, set to "false", leaves an object's unknown fields and kind to the server, which can be newer than gkeup.
	checkFieldsAnnotation = "gkeup/check-fields"
	restartAnnotation     = "gkeup/restart-on-change"
)

// annotationUse is who sets an annotation, and who reads it.
type annotationUse int

const (
	// readByLoader is set by users, and applies while a file is converted.
	readByLoader annotationUse = iota + 1
	// readFromObject is set by users. A Chart document passes it to its objects.
	readFromObject
	// writtenByGkeup occurs in manifests that were exported from a cluster.
	writtenByGkeup
)

// knownAnnotations has every annotation that starts with annotationPrefix.
var knownAnnotations = map[string]annotationUse{
	checkFieldsAnnotation:         readByLoader,
	kube.CheckVariablesAnnotation: readByLoader,

	"gkeup/canary":          readFromObject,
	"gkeup/canary-check":    readFromObject,
	"gkeup/canary-duration": readFromObject,
	"gkeup/ignore-fields":   readFromObject,
	"gkeup/ready-when":      readFromObject,
	restartAnnotation:       readFromObject,
	"gkeup/wait":            readFromObject,

	"gkeup/chart-name":       writtenByGkeup,
	"gkeup/chart-namespace":  writtenByGkeup,
	"gkeup/config-revisions": writtenByGkeup,
	"gkeup/created-by":       writtenByGkeup,
	"gkeup/images":           writtenByGkeup,
	"gkeup/key-revisions":    writtenByGkeup,
	"gkeup/outline":          writtenByGkeup,
	"gkeup/revision":         writtenByGkeup,
	"gkeup/sensitive-fields": writtenByGkeup,
	"gkeup/shared-fields":    writtenByGkeup,
}

// generatedNamePattern matches the hash that a generator of kustomize appends to a name.
var generatedNamePattern = regexp.MustCompile(`-[bcdfghkmt2456789]{10}$`)

// checkAnnotationName adds an error if the current node, of schema, holds the annotations of an object or a template, and name is unknown.
func (c *converter) checkAnnotationName(line int, name string, schema *fieldSchema) {
	n := len(c.path)
	isAnnotation := n >= 2 && c.path[n-1].key == "annotations" && c.path[n-2].key == "metadata"
	isCheckedLater := c.isPatch || c.valuesOwner != nil && schema.valueType == anyType
	if !isAnnotation || isCheckedLater || knownAnnotations[name] != 0 {
		return
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(knownAnnotations)), func(known string) bool { return knownAnnotations[known] == writtenByGkeup })
	hint := cmp.Or(report.SuggestSpelling(name, names), "gkeup's annotations are "+strings.Join(names, ", "))
	c.addFieldErrorf(line, hint, "unknown annotation %q", name)
}

// addImpliedAnnotations gives object those annotations of its Chart document that it does not set itself. It also makes the
// readers of a generated ConfigMap or Secret restart if a variable changes it, because the hash in its name does not cover variables.
func (c *converter) addImpliedAnnotations(object kube.Object) {
	annotations := map[string]string{}
	if c.renderedChart != nil {
		annotations = c.renderedChart.Annotations
	} else if kind := kube.GetGroupKind(object.Unstructured); kind == kube.ConfigMap || kind == kube.Secret {
		if c.hasVariables && generatedNamePattern.MatchString(object.GetName()) {
			annotations[restartAnnotation] = "true"
		}
	}
	for name, value := range annotations {
		if knownAnnotations[name] == readFromObject && kube.GetAnnotation(object.Unstructured, name) == "" {
			object.Object = kube.WithValue(object.Object, value, "metadata", "annotations", name)
		}
	}
}
