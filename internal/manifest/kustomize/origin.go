package kustomize

import (
	"cmp"
	"encoding/base64"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/resource"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/manifest/document"
)

// ClusterGroup is the API group of the Cluster document.
const ClusterGroup = "container.googleapis.com"

// IsGoogleResource reports whether a document of group and kind describes a Google Cloud resource other than a cluster.
func IsGoogleResource(group, kind string) bool {
	switch group {
	case "compute.googleapis.com", "iam.googleapis.com", "artifactregistry.googleapis.com", "dns.googleapis.com":
		return true
	}
	return group == "gkeup" && (kind == "IAMMember" || kind == "Services")
}

type originKey struct{ path, kind string }

// originCandidate is a document or a generator from which an object can originate.
type originCandidate struct {
	name string
	node *yaml.Node
}

func (b *builder) addOrigin(path, kind, name string, node *yaml.Node) {
	key := originKey{path, kind}
	b.origins[key] = append(b.origins[key], originCandidate{name, node})
}

// addResource adds built to Documents, with the line numbers of its origin.
func (b *builder) addResource(built *resource.Resource) error {
	origin, err := built.GetOrigin()
	if err == nil && !b.keepsOrigins {
		err = built.SetOrigin(nil)
	}
	if err != nil {
		return err
	}
	encoded, err := built.MarshalJSON()
	if err != nil {
		return err
	}
	roots, err := document.ParseJSON(encoded)
	if err != nil {
		return err
	}
	root := roots[0]
	file, source := b.findOrigin(cmp.Or(origin, &resource.Origin{}), root)
	walkAligned(root, source, source, func(node, _, nearest *yaml.Node) { node.Line = nearest.Line })
	walkAligned(root, built.YNode(), built.YNode(), restoreScalarStyle)
	if gvk := built.GetGvk(); gvk.Group == ClusterGroup || IsGoogleResource(gvk.Group, gvk.Kind) {
		removeAddedMetadata(root, source)
	}
	if origin != nil && origin.ConfiguredBy.Kind == "SecretGenerator" {
		decodePlaceholders(root)
	}
	b.Documents = append(b.Documents, Document{file, root})
	return nil
}

// restoreScalarStyle reverts two effects of the conversion of original to JSON: a placeholder
// is quoted, which changes the type of its value, and the version 1.30 becomes 1.3.
func restoreScalarStyle(node, original, _ *yaml.Node) {
	if original == nil || !document.IsPlain(original) {
		return
	}
	value, _ := document.DecodeScalar(node)
	if originalValue, _ := document.DecodeScalar(original); kube.PlaceholderPattern.MatchString(node.Value) {
		node.Style = 0
	} else if document.IsPlain(node) && value == originalValue {
		node.Value = original.Value
	}
}

// removeAddedMetadata removes from a Google Cloud document the metadata that kustomize adds to every object.
func removeAddedMetadata(cluster, source *yaml.Node) {
	for _, field := range []string{"namespace", "labels", "annotations"} {
		if metadata := document.FindNode(cluster, "metadata"); metadata != nil && document.FindNode(source, "metadata", field) == nil {
			*metadata = *document.OmitField(metadata, field)
		}
	}
}

// findOrigin returns the document or generator that produced object: the candidate
// with the longest name that is a substring of the object's, which can have a prefix and a suffix.
func (b *builder) findOrigin(origin *resource.Origin, object *yaml.Node) (file string, source *yaml.Node) {
	path := document.ResolvePath(filepath.Join(b.rootDirectory, cmp.Or(origin.ConfiguredIn, origin.Path)))
	if origin.Repo != "" || !b.OpenedFiles[path] {
		return b.path, &yaml.Node{}
	}
	source, maxLength, name := &yaml.Node{}, -1, document.GetText(object, "metadata", "name")
	for _, candidate := range b.origins[originKey{path, document.GetText(object, "kind")}] {
		if len(candidate.name) > maxLength && strings.Contains(name, candidate.name) {
			source, maxLength = candidate.node, len(candidate.name)
		}
	}
	return b.getDisplayPath(path), source
}

// walkAligned calls visit for node and each descendant, with its counterpart in a similar
// tree (or nil), and with the nearest counterpart: its own, or else its closest ancestor's.
func walkAligned(node, counterpart, nearest *yaml.Node, visit func(node, counterpart, nearest *yaml.Node)) {
	nearest = cmp.Or(counterpart, nearest)
	visit(node, counterpart, nearest)
	fields := map[string][2]*yaml.Node{}
	for key, value := range document.IterateFields(counterpart) {
		fields[key.Value] = [2]*yaml.Node{key, value}
	}
	for key, value := range document.IterateFields(node) {
		walkAligned(key, fields[key.Value][0], nearest, visit)
		walkAligned(value, fields[key.Value][1], nearest, visit)
	}
	for i, item := range document.GetItems(node) {
		walkAligned(item, findListItem(document.GetItems(counterpart), document.GetText(item, "name"), i), nearest, visit)
	}
}

// findListItem returns the item at index if it has name, or else the first item with name, because patches reorder lists.
func findListItem(items []*yaml.Node, name string, index int) *yaml.Node {
	hasName := func(item *yaml.Node) bool { return document.GetText(item, "name") == name }
	if index < len(items) && hasName(items[index]) {
		return items[index]
	}
	if i := slices.IndexFunc(items, hasName); i >= 0 && name != "" {
		return items[i]
	}
	return nil
}

// decodePlaceholders moves each value of a generated Secret that contains ${NAME}
// to stringData, because the generator encoded it before variables were substituted.
func decodePlaceholders(secret *yaml.Node) {
	data, stringData := document.FindNode(secret, "data"), &yaml.Node{Kind: yaml.MappingNode}
	if data == nil || document.FindNode(secret, "stringData") != nil {
		return
	}
	var encoded []*yaml.Node
	for key, value := range document.IterateFields(data) {
		if decoded, err := base64.StdEncoding.DecodeString(value.Value); err == nil && kube.PlaceholderPattern.Match(decoded) {
			value.Value = string(decoded)
			stringData.Content = append(stringData.Content, key, value)
		} else {
			encoded = append(encoded, key, value)
		}
	}
	data.Content = encoded
	secret.Content = append(secret.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: "stringData"}, stringData)
}
