package kustomize

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/gkeup/gkeup/internal/manifest/document"
	"github.com/gkeup/gkeup/internal/manifest/sops"
	"github.com/gkeup/gkeup/internal/report"
)

// builder is the state of one build, and the file system that the library reads. It intercepts
// each read to enforce the limits, to report errors with line numbers, and to record the files in use.
type builder struct {
	filesys.FileSystem
	Options
	Result
	path          string // of the kustomization file, as the user named it
	rootDirectory string // resolved

	// isResourceFile has the resolved path of each resource (true) and patch (false). Other files are data.
	isResourceFile      map[string]bool
	isSecretSource      map[string]bool   // by resolved path: the files and envs of secretGenerator
	inheritedNamespaces map[string]string // by directory: the namespace of the nearest kustomization that includes it
	renderedFiles       map[string][]byte // by path: the output of helmCharts
	objectCount         int64
	origins             map[originKey][]originCandidate
	keepsOrigins        bool // the user's kustomization requests origin annotations
	hasSecrets          bool
}

var (
	// remotePattern matches a reference that the library treats as a URL or a repository, after an optional "KEY=".
	remotePattern = regexp.MustCompile(`(?i)^(git::|([^=]*=)?(https?|ssh|file)://|[a-z][a-z0-9-]*@|github\.com[/:])`)

	// Field names are in lower case, because the library ignores their case.
	resourceFields = []string{"resources", "bases", "components", "generators", "transformers", "validators"}
	fileFields     = []string{"path", "paths", "files", "env", "envs", "crds", "configurations", "patchesstrategicmerge"}
)

// getDisplayPath converts a resolved path to one that starts as the user's path does.
func (b *builder) getDisplayPath(path string) string {
	if relative, err := filepath.Rel(b.rootDirectory, path); err == nil {
		return filepath.Join(filepath.Dir(b.path), relative)
	}
	return path
}

// ReadFile implements filesys.FileSystem.
func (b *builder) ReadFile(path string) ([]byte, error) {
	if text, isRendered := b.renderedFiles[path]; isRendered {
		return text, nil
	}
	parser := &document.Parser{Limits: b.Limits, File: b.getDisplayPath(path)}
	content, err := b.Limits.ReadFile(path, parser.File, 0)
	if err != nil {
		return nil, err
	}
	b.OpenedFiles[path] = true
	if _, isManifest := b.isResourceFile[path]; IsKustomization(path) {
		content = b.prepareKustomization(parser, path, parser.DecodeText(content))
	} else if isManifest {
		content = b.prepareManifest(parser, path, parser.DecodeText(content))
	} else if b.isSecretSource[path] {
		content = b.Decrypter.DecryptData(parser, content)
	}
	b.hasSecrets = b.hasSecrets || slices.ContainsFunc([]string{"Secret", "secretGenerator", "stringData"}, func(keyword string) bool {
		return bytes.Contains(content, []byte(keyword))
	})
	if b.Errors = append(b.Errors, parser.Errors...); b.Errors != nil || b.Limits.IsExceeded() {
		return nil, os.ErrInvalid
	}
	return content, nil
}

// prepareManifest validates and decrypts the text of a resource or patch file, and records the origins in it.
func (b *builder) prepareManifest(parser *document.Parser, path string, text []byte) []byte {
	roots := parser.ParseText(text)
	if slices.ContainsFunc(roots, sops.IsEncrypted) {
		roots = b.Decrypter.DecryptManifests(parser, text, roots)
		text, b.hasSecrets = encodeDocuments(parser, roots), true
	}
	if b.isResourceFile[path] {
		b.countObjects(path, roots)
	}
	for _, root := range roots {
		for _, object := range append([]*yaml.Node{root}, document.GetItems(document.FindNode(root, "items"))...) {
			b.addOrigin(path, document.GetText(object, "kind"), document.GetText(object, "metadata", "name"), object)
			if document.GetText(object, "apiVersion") == "builtin" { // the configuration of a generator or transformer
				b.checkReferences(parser, "", object)
			}
		}
	}
	return text
}

// countObjects adds the objects in roots, from the file at path, to objectCount. It reports whether the run is within all limits.
func (b *builder) countObjects(path string, roots []*yaml.Node) bool {
	for _, root := range roots {
		if !document.IsNull(root) {
			b.objectCount += int64(max(1, len(document.GetItems(document.FindNode(root, "items")))))
		}
	}
	return b.Limits.CheckObjectCount(b.objectCount, report.Source{File: b.getDisplayPath(path)})
}

// prepareKustomization validates the text of a kustomization, and returns it with helmCharts
// replaced by their output and, for the root kustomization, the option that records each object's file.
func (b *builder) prepareKustomization(parser *document.Parser, path string, text []byte) []byte {
	roots, kustomization := parser.ParseText(text), &types.Kustomization{}
	if len(roots) == 0 {
		return text
	}
	b.inspectKustomization(parser, path, roots[0])
	if parser.Errors != nil || b.Limits.IsExceeded() || kustomization.Unmarshal(text) != nil {
		return text // the library reports the error of Unmarshal
	}
	if len(kustomization.HelmCharts) > 0 && b.RenderChart != nil {
		b.inflateCharts(parser, path, roots[0], kustomization)
	} else if filepath.Dir(path) != b.rootDirectory {
		return text
	}
	if filepath.Dir(path) == b.rootDirectory {
		b.IsComponent = kustomization.Kind == types.ComponentKind
		b.keepsOrigins = slices.Contains(kustomization.BuildMetadata, types.OriginAnnotations)
		kustomization.BuildMetadata = append(kustomization.BuildMetadata, types.OriginAnnotations)
	}
	modified, _ := json.Marshal(kustomization) // Unmarshal decoded it from JSON
	return modified
}

// inspectKustomization validates the paths in root, and records the role of each.
func (b *builder) inspectKustomization(parser *document.Parser, path string, root *yaml.Node) {
	resolveReference := func(name string) string { return document.ResolvePath(filepath.Join(filepath.Dir(path), name)) }
	b.checkReferences(parser, "", root)
	for key, value := range document.IterateFields(root) {
		for _, item := range document.GetItems(value) {
			switch field := strings.ToLower(key.Value); {
			case slices.Contains(resourceFields, field):
				if decoded, _ := document.DecodeScalar(item); decoded != item.Value {
					parser.AddErrorf(item.Line, "put it in quotes", "%s must list paths", key.Value)
				} else if !remotePattern.MatchString(item.Value) && !isInline(item.Value) && !filepath.IsAbs(item.Value) && !b.Exists(resolveReference(item.Value)) {
					parser.AddErrorf(item.Line, "", "%s lists %s, which does not exist", key.Value, item.Value)
				}
				b.isResourceFile[resolveReference(item.Value)] = true
				b.inheritedNamespaces[resolveReference(item.Value)] = cmp.Or(document.GetText(root, "namespace"), b.inheritedNamespaces[filepath.Dir(path)])
			case strings.HasPrefix(field, "patches"):
				b.isResourceFile[resolveReference(item.Value+document.GetText(item, "path"))] = false
			case field == "configmapgenerator":
				b.addOrigin(path, "ConfigMap", document.GetText(item, "name"), item)
			case field == "secretgenerator":
				b.addOrigin(path, "Secret", document.GetText(item, "name"), item)
				for _, source := range listGeneratorSources(item) {
					b.isSecretSource[resolveReference(source)] = true
				}
			}
		}
	}
}

// listGeneratorSources returns the paths that an item of secretGenerator reads.
func listGeneratorSources(generator *yaml.Node) (paths []string) {
	for key, value := range document.IterateFields(generator) {
		if slices.Contains(fileFields, strings.ToLower(key.Value)) {
			for _, source := range append([]*yaml.Node{value}, document.GetItems(value)...) {
				paths = append(paths, source.Value[strings.Index(source.Value, "=")+1:]) // after an optional "KEY="
			}
		}
	}
	return paths
}

// isInline reports whether a list item of a kustomization is a document instead of a path.
func isInline(item string) bool { return strings.Contains(item, "\n") || strings.HasPrefix(item, "{") }

// checkReferences applies the limits to each inline document under node, the value of field. If the build is offline, it also adds an
// error for each URL or repository: the library accepts no HTTP client, so it must not read the reference.
func (b *builder) checkReferences(parser *document.Parser, field string, node *yaml.Node) {
	isReference := slices.Contains(resourceFields, field) || slices.Contains(fileFields, field)
	switch {
	case field == "patch" || isReference && isInline(node.Value) || field == "patchesstrategicmerge" && strings.Contains(node.Value, ": "):
		for _, root := range parser.ParseEmbedded(node) {
			if document.GetText(root, "apiVersion") == "builtin" {
				b.checkReferences(parser, "", root)
			}
		}
	case b.Offline && isReference && remotePattern.MatchString(node.Value):
		parser.AddErrorf(node.Line, "check it with plan, or keep a copy in the repository with kustomize localize",
			"the kustomization has a remote reference, and validate does not use the network")
	}
	for key, value := range document.IterateFields(node) {
		if key.Value != "valuesInline" {
			b.checkReferences(parser, strings.ToLower(key.Value), value)
		}
	}
	for _, item := range document.GetItems(node) {
		b.checkReferences(parser, field, item)
	}
}
