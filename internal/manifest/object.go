package manifest

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/manifest/document"
)

var (
	// The output of kubectl get contains serverMetadata and serverAnnotations, and an apply request must not.
	serverMetadata    = []string{"creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"}
	serverAnnotations = []string{corev1.LastAppliedConfigAnnotation, "deployment.kubernetes.io/revision"}

	releaseHookEvents = []string{"pre-install", "post-install", "pre-upgrade", "post-upgrade", "pre-delete", "post-delete", "pre-rollback", "post-rollback"}
	testHookEvents    = []string{"test", "test-success"}
)

// addObject converts and validates node, an object of the type gvk.
func (r *chunkResult) addObject(node *yaml.Node, gvk schema.GroupVersionKind) {
	c := converter{chunkResult: r, isSecret: gvk.GroupKind() == kube.Secret}
	c.allowsUnknownFields, c.allowsPlaceholders = r.isCheckDisabled(node, checkFieldsAnnotation), r.isCheckDisabled(node, kube.CheckVariablesAnnotation)
	errorCount, warningCount, goType := len(r.Errors), len(r.warnings), getBuiltinType(gvk)
	if goType == nil && !c.allowsUnknownFields {
		r.checkUnknownKind(cmp.Or(document.FindNode(node, "kind"), node).Line, gvk)
	}
	content := c.convertMapping(document.OmitField(node, "status"), getSchema(cmp.Or(goType, customResourceType)))
	object := kube.Object{Unstructured: &unstructured.Unstructured{Object: content}, Source: r.GetSource(node.Line)}
	if !c.allowsPlaceholders {
		object.UnknownVariables = c.unknownNames
	}
	if r.renderedChart != nil {
		object.Template = r.File
	}
	object.SetGroupVersionKind(gvk)
	if len(r.options.Images) > 0 {
		kube.ReplaceCustomImages(object.Unstructured, func(image string) string { return c.overrideImage(node.Line, image) })
	}
	object.ImageOverrides = c.imageOverrides
	removeServerMetadata(content)
	r.checkName(node, object)
	if c.isSecret {
		c.finishSecret(node, object)
	}
	if gvk.GroupKind() == kube.CRD {
		internSchemas(content)
	}
	c.addImpliedAnnotations(object)
	c.checkSize(object)

	if reason := getHookSkipReason(kube.GetHookEvents(object.Unstructured)); reason != "" && !object.IsInCRDDirectory() {
		r.Errors, r.warnings = r.Errors[:errorCount], r.warnings[:warningCount]
		r.skippedHooks = append(r.skippedHooks, skippedHook{object.GetRef(), reason})
		return
	}
	for _, failure := range slices.Concat(r.Errors[errorCount:], r.warnings[warningCount:]) {
		failure.Ref = object.GetRef()
	}
	r.objects = append(r.objects, object)
}

// isCheckDisabled reports whether the object node, or the Chart document that rendered it, sets annotation to "false".
func (r *chunkResult) isCheckDisabled(node *yaml.Node, annotation string) bool {
	return document.GetText(node, "metadata", "annotations", annotation) == "false" || r.renderedChart != nil && r.renderedChart.Annotations[annotation] == "false"
}

// getHookSkipReason returns why a hook with events is dropped, or "" if it is kept or is not a hook.
func getHookSkipReason(events []string) string {
	isTest := func(event string) bool { return slices.Contains(testHookEvents, event) }
	otherEvents := slices.DeleteFunc(slices.Clone(events), isTest)
	switch {
	case len(events) > 0 && len(otherEvents) == 0:
		return "a Helm test hook"
	case slices.ContainsFunc(otherEvents, func(event string) bool { return !slices.Contains(releaseHookEvents, event) }):
		return "a Helm hook with an unknown event" // Helm drops it, even if it has other events
	}
	return ""
}

func removeServerMetadata(content map[string]any) {
	metadata := kube.GetMap(content, "metadata")
	for _, field := range serverMetadata {
		delete(metadata, field)
	}
	if annotations := kube.GetMap(metadata, "annotations"); len(annotations) > 0 {
		for _, name := range serverAnnotations {
			delete(annotations, name)
		}
		if len(annotations) == 0 {
			delete(metadata, "annotations")
		}
	}
}

// checkName rejects a name or namespace that no kind allows, or that would change the path of a request.
func (r *chunkResult) checkName(node *yaml.Node, object kube.Object) {
	nameNode := cmp.Or(document.FindNode(node, "metadata", "name"), document.FindNode(node, "metadata", "generateName"))
	switch name := object.GetRef().Name; {
	case nameNode == nil || document.IsNull(nameNode) || name == "" && nameNode.Kind == yaml.ScalarNode && r.expandVariables(nameNode.Value).Text == "":
		r.AddErrorf(node.Line, "", "metadata.name is missing or empty")
	case strings.Contains(name, "{{") && r.renderedChart == nil:
		r.AddTemplateError(nameNode.Line)
	case name == "." || name == ".." || strings.ContainsAny(name, "/%"):
		r.AddErrorf(nameNode.Line, "", "metadata.name must not contain / or %%, or be . or ..")
	}
	if namespace := object.GetNamespace(); namespace != "" && !kube.PlaceholderPattern.MatchString(namespace) && len(validation.IsDNS1123Label(namespace)) > 0 {
		r.AddErrorf(cmp.Or(document.FindNode(node, "metadata", "namespace"), node).Line, "use up to 63 lower-case letters, digits and dashes", "metadata.namespace is not a valid name")
	}
}
