package manifest

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/manifest/document"
	"github.com/gkeup/gkeup/internal/manifest/kustomize"
	"github.com/gkeup/gkeup/internal/manifest/sops"
	"github.com/gkeup/gkeup/internal/manifest/transform"
	"github.com/gkeup/gkeup/internal/report"
)

// chunkResult collects the output of one chunk of a file. Only one goroutine writes to it.
type chunkResult struct {
	document.Parser
	*loader
	renderedChart *Chart // set if the text is the output of one of its templates

	objects      []kube.Object
	clusters     []*GoogleDocument
	resources    []*GoogleDocument
	charts       []Chart
	skippedHooks []skippedHook
	secretValues []string
	warnings     []*report.Failure
}

type skippedHook struct {
	ref    report.Ref
	reason string
}

// expandVariables substitutes the variables in text. The output of a chart stays unmodified,
// and there only a placeholder that came from the chart's values is an unknown variable.
func (r *chunkResult) expandVariables(text string) transform.Expansion {
	if r.renderedChart == nil {
		return r.transformer.ExpandVariables(text)
	}
	expansion := transform.Vars(nil).ExpandKnown(text)
	expansion.UnknownNames = slices.DeleteFunc(expansion.UnknownNames, func(name string) bool { return !slices.Contains(r.renderedChart.unknownNames, name) })
	return expansion
}

// reportSecretsAndWarnings masks secretValues, and logs each warning once in a run.
func (r *chunkResult) reportSecretsAndWarnings() {
	for _, value := range r.secretValues {
		r.reporter.RegisterSecret(value)
	}
	for _, warning := range r.warnings {
		if _, isLogged := r.loggedWarnings.LoadOrStore(warning.Error(), true); !isLogged {
			r.reporter.LogWarningf(warning.Source, warning.Ref, "%s", warning.Message)
		}
	}
}

func (r *chunkResult) addDocuments(roots ...*yaml.Node) {
	for _, root := range roots {
		if !document.IsNull(root) && r.Limits.AddObjects(1, r.GetSource(root.Line)) {
			r.addNode(root, "", "")
		}
	}
}

// addNode adds a document, or an item of a typed list, which provides defaultAPIVersion and defaultKind.
func (r *chunkResult) addNode(node *yaml.Node, defaultAPIVersion, defaultKind string) {
	r.IsManifest = r.IsManifest || hasManifestFields(node)
	apiVersion := cmp.Or(r.expandVariables(document.GetText(node, "apiVersion")).Text, defaultAPIVersion)
	kind := cmp.Or(r.expandVariables(document.GetText(node, "kind")).Text, defaultKind)
	version, err := schema.ParseGroupVersion(apiVersion)
	switch gvk := version.WithKind(kind); {
	case sops.IsEncrypted(node):
		r.AddErrorf(node.Line, "encrypt the whole file with sops, and edit it only with sops", "this document has SOPS metadata, but is not a valid encrypted file")
	case node.Kind != yaml.MappingNode:
		r.AddErrorf(node.Line, "put --- between objects, or list them under items in a List", "this is %s, not a Kubernetes object", describeType(node))
	case apiVersion == "" || kind == "":
		r.addMissingTypeError(node, map[string]string{"apiVersion": apiVersion, "kind": kind})
	case err != nil || version.Version == "" || strings.ContainsAny(apiVersion+kind, " ${"):
		r.AddErrorf(node.Line, "write them as in apiVersion: apps/v1 and kind: Deployment", "apiVersion or kind is malformed")
	case gvk.Group == "kustomize.config.k8s.io":
		r.AddErrorf(node.Line, "save it as kustomization.yaml, and pass its directory", "a kustomization cannot be applied as an object")
	case (gvk.Group == kustomize.ClusterGroup || gvk.Group == "gkeup" || kustomize.IsGoogleResource(gvk.Group, kind)) && r.renderedChart != nil:
		r.AddErrorf(node.Line, "move it to a manifest", "a chart cannot render a %s document", gvk.Group)
	case apiVersion == chartAPIVersion && kind == chartKind:
		r.addChartDocument(node)
	case kustomize.IsGoogleResource(gvk.Group, kind): // a record set can refer to outputs, which the run substitutes
		r.resources = append(r.resources, &GoogleDocument{File: r.File, Node: r.substituteTree(node, kind == "ResourceRecordSet")})
	case gvk.Group == "gkeup":
		r.AddErrorf(node.Line, "write apiVersion: gkeup/v1", "the group gkeup has only the version v1 and the kinds Chart, IAMMember and Services")
	case gvk.Group == kustomize.ClusterGroup && kind != "Cluster":
		r.AddErrorf(node.Line, "write kind: Cluster, and put node pools under spec.nodePools", "%s has no other kind than Cluster", gvk.Group)
	case gvk.Group == kustomize.ClusterGroup:
		r.clusters = append(r.clusters, &GoogleDocument{File: r.File, Node: r.expandTree(node)})
	case isList(node, gvk):
		r.addList(node, gvk)
	case r.renderedChart == nil:
		r.addObject(node, gvk)
	default:
		if patched := r.applyPatches(node); patched != nil {
			r.addObject(patched, gvk)
		}
	}
}

// hasManifestFields distinguishes a manifest, valid or not, from a YAML file with another purpose.
func hasManifestFields(node *yaml.Node) bool {
	for key := range document.IterateFields(node) {
		if strings.EqualFold(key.Value, "apiVersion") || strings.EqualFold(key.Value, "kind") {
			return true
		}
	}
	return document.FindNode(node, "metadata", "name") != nil || strings.Contains(node.Value, "apiVersion") ||
		slices.ContainsFunc(document.GetItems(node), func(item *yaml.Node) bool { return document.FindNode(item, "apiVersion") != nil })
}

// addMissingTypeError reports which of apiVersion and kind is empty in values, at the line of a misspelled key if there is one.
func (r *chunkResult) addMissingTypeError(node *yaml.Node, values map[string]string) {
	missing := slices.DeleteFunc([]string{"apiVersion", "kind"}, func(field string) bool { return values[field] != "" })
	line, hint := node.Line, "every manifest needs both apiVersion and kind"
	for key := range document.IterateFields(node) {
		if suggestion := report.SuggestSpelling(key.Value, missing); suggestion != "" && !slices.Contains(missing, key.Value) {
			line, hint = key.Line, suggestion
		}
	}
	r.AddErrorf(line, hint, "the document has no %s", strings.Join(missing, " and no "))
}

// isList distinguishes a list of objects from a custom kind such as AllowList, which has a name.
func isList(node *yaml.Node, gvk schema.GroupVersionKind) bool {
	hasName := document.GetText(node, "metadata", "name") != "" || document.GetText(node, "metadata", "generateName") != ""
	return gvk.Kind == "List" || strings.HasSuffix(gvk.Kind, "List") && (getBuiltinType(gvk) != nil || !hasName && document.FindNode(node, "items") != nil)
}

func (r *chunkResult) addList(node *yaml.Node, gvk schema.GroupVersionKind) {
	items := document.FindNode(node, "items")
	apiVersion, kind := gvk.GroupVersion().String(), strings.TrimSuffix(gvk.Kind, "List")
	if kind == "" {
		apiVersion = ""
	}
	if items == nil || items.Kind != yaml.SequenceNode && !document.IsNull(items) {
		r.AddErrorf(node.Line, "", "a %s needs a list under items", gvk.Kind)
	} else if r.Limits.AddObjects(len(items.Content)-1, r.GetSource(node.Line)) {
		for _, item := range items.Content {
			r.addNode(item, apiVersion, kind)
		}
	}
}

// expandTree returns a copy of node with its variables substituted. An unknown variable is an error.
func (r *chunkResult) expandTree(node *yaml.Node) *yaml.Node { return r.substituteTree(node, false) }

// substituteTree is expandTree, but with allowsUnknownNames it leaves the placeholder of an unknown variable in place.
func (r *chunkResult) substituteTree(node *yaml.Node, allowsUnknownNames bool) *yaml.Node {
	expanded := *node
	expanded.Anchor, expanded.Content = "", nil
	for _, child := range node.Content {
		expanded.Content = append(expanded.Content, r.substituteTree(child, allowsUnknownNames))
	}
	expansion := r.expandVariables(node.Value)
	for _, name := range expansion.UnknownNames {
		if !allowsUnknownNames {
			r.AddErrorf(node.Line, r.transformer.Vars.FormatHint(name), "${%s} has no value", name)
		}
	}
	if expanded.Value = expansion.Text; len(expansion.UsedNames) > 0 && document.IsPlain(node) {
		if document.IsNull(&expanded) { // an empty variable must not remove its field
			expanded.Style = yaml.DoubleQuotedStyle
		}
		expanded.Tag = ""
		expanded.Tag = expanded.ShortTag()
	}
	return &expanded
}
