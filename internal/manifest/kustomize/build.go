// Package kustomize builds a kustomization in process, and maps each object to its source file and lines.
package kustomize

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/gkeup/gkeup/internal/manifest/document"
	"github.com/gkeup/gkeup/internal/manifest/sops"
	"github.com/gkeup/gkeup/internal/report"
)

// Options configures a build.
type Options struct {
	Limits *document.LimitTracker
	// Offline makes a reference to a URL or a repository an error.
	Offline   bool
	Decrypter *sops.Decrypter
	// RenderChart returns the documents of an item of helmCharts. If it is nil, helmCharts is an error.
	RenderChart func(chart HelmChart) ([]*yaml.Node, []*report.Failure)
}

// Result is the output of a build.
type Result struct {
	// Documents is incomplete if there are Errors.
	Documents []Document
	Errors    []*report.Failure
	// OpenedFiles contains the resolved path of each file that the build read.
	OpenedFiles map[string]bool
	// OmittedFiles are the manifests in the kustomization's directory tree that the build did not read.
	OmittedFiles []string
	// IsComponent is true if the kustomization has the kind Component.
	IsComponent bool
}

// Document is a built object. The line numbers in Root refer to File.
type Document struct {
	File string
	Root *yaml.Node
}

// libraryMutex guards the kustomize library's global state.
var libraryMutex sync.Mutex

// IsKustomization reports whether path has one of the file names that kustomize recognizes.
func IsKustomization(path string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path))
}

// BuildKustomization returns the same objects as kubectl kustomize for the kustomization file at path.
func BuildKustomization(path string, options Options) Result {
	libraryMutex.Lock()
	defer libraryMutex.Unlock()
	b, restoreCounts := newBuilder(path, options), options.Limits.SaveCounts()
	err := b.runFastPath()
	if err != nil && !options.Limits.IsExceeded() {
		restoreCounts()
		b = newBuilder(path, options)
		err = b.runLibrary()
	}
	if err == nil && b.Errors == nil {
		b.findOmittedFiles()
	} else if b.Errors == nil {
		b.Errors = append(b.Errors, b.sanitizeError(err))
	}
	return b.Result
}

func newBuilder(path string, options Options) *builder {
	return &builder{
		FileSystem: filesys.MakeFsOnDisk(), Options: options, OpenedFiles: map[string]bool{},
		path: path, rootDirectory: document.ResolvePath(filepath.Dir(path)),
		isResourceFile: map[string]bool{}, isSecretSource: map[string]bool{}, origins: map[originKey][]originCandidate{},
		inheritedNamespaces: map[string]string{}, renderedFiles: map[string][]byte{},
	}
}

// clusterSchema makes a strategic merge patch merge the Cluster document's node pools by name, instead of replacing the list.
const clusterSchema = `{"definitions": {"gkeup.Cluster": {
	"x-kubernetes-group-version-kind": [{"group": "` + ClusterGroup + `", "version": "v1beta1", "kind": "Cluster"}],
	"properties": {"spec": {"properties": {"nodePools": {
		"type": "array", "items": {"type": "object"}, "x-kubernetes-patch-strategy": "merge", "x-kubernetes-patch-merge-key": "name"
	}}}}
}}}`

// runLibrary sets Documents with the kustomize library.
func (b *builder) runLibrary() (err error) {
	if err := openapi.AddSchema([]byte(clusterSchema)); err != nil {
		return err
	}
	defer func() {
		if cause := recover(); cause != nil { // the library panics on some malformed patches
			err = fmt.Errorf("%v", cause)
		}
	}()
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified // kubectl's setting
	resources, err := krusty.MakeKustomizer(options).Run(b, b.rootDirectory)
	if err != nil {
		return err
	}
	for _, built := range resources.Resources() {
		if err := b.addResource(built); err != nil {
			return err
		}
	}
	return nil
}

// safeMessagePattern matches the library's messages that contain only file, field and object names.
var safeMessagePattern = regexp.MustCompile(strings.Join([]string{
	`json: unknown field "\w+"`,
	`(lstat|open) \S+: no such file or directory`,
	`no (matches for Id|resource matches strategic merge patch) [^\s;]+`,
	`may not add resource with an already registered id: \S+`,
	`security; file '[^']+' is not in or below '[^']+'`,
	`cycle detected: candidate root '[^']+' contains visited root '[^']+'`,
	`unable to find one of .* in directory '[^']+'`,
	`(add|remove|replace|move|copy) operation does not apply: doc is missing (path|key): "?[\w/~.-]+"?`,
	`missing metadata.name`,
	`must specify --enable-helm`,
	`external plugins disabled`,
	`no 'git' program on path`,
	`failed to run '\S*git \w+`,
}, "|"))

// sanitizeError converts the library's err, which can quote whole patches and objects.
// If the build read a Secret, only text that matches safeMessagePattern is kept.
func (b *builder) sanitizeError(err error) *report.Failure {
	message, hint := strings.TrimSpace(err.Error()), ""
	if matches := safeMessagePattern.FindAllString(message, -1); matches != nil {
		message = matches[len(matches)-1]
	} else if b.hasSecrets {
		message, hint = "its message is withheld because it may quote a Secret", "to see it: kubectl kustomize "+filepath.Dir(b.path)
	}
	if strings.Contains(message, "--enable-helm") || strings.Contains(message, "plugins disabled") {
		message, hint = "plugins and Helm generators other than helmCharts are not supported", "build it first: kustomize build --enable-helm DIRECTORY | gkeup apply -f -"
	}
	return document.NewError(report.Source{File: b.path}, hint, "kustomize failed: %s", message)
}

// findOmittedFiles sets OmittedFiles. It skips the directories of charts and unused kustomizations,
// and ignores I/O errors, because the result is used only for a warning.
func (b *builder) findOmittedFiles() {
	_ = filepath.WalkDir(b.rootDirectory, func(path string, entry fs.DirEntry, err error) error {
		switch isHidden := strings.HasPrefix(filepath.Base(path), "."); {
		case err != nil, path != b.rootDirectory && entry.IsDir() && (isHidden || b.hasUnusedKustomization(path) || b.Exists(filepath.Join(path, "Chart.yaml"))):
			return fs.SkipDir
		case entry.Type().IsRegular() && !isHidden && !b.OpenedFiles[path] && document.HasManifestExtension(path) && isManifestFile(path):
			b.OmittedFiles = append(b.OmittedFiles, b.getDisplayPath(path))
		}
		return nil
	})
}

func (b *builder) hasUnusedKustomization(directory string) bool {
	return slices.ContainsFunc(konfig.RecognizedKustomizationFileNames(), func(name string) bool {
		path := filepath.Join(directory, name)
		return b.Exists(path) && !b.OpenedFiles[path]
	})
}

// isManifestFile reports whether the first MiB of the file at path appears to be a manifest.
func isManifestFile(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	prefix, _ := io.ReadAll(io.LimitReader(file, 1<<20))
	return document.HasManifestKeyword(new(document.Parser).DecodeText(prefix))
}
