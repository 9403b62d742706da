package manifest

import (
	"errors"
	"sync/atomic"

	"go.yaml.in/yaml/v3"

	"github.com/gkeup/gkeup/internal/manifest/document"
	"github.com/gkeup/gkeup/internal/manifest/kustomize"
	"github.com/gkeup/gkeup/internal/report"
)

// patchItem is the schema of an item of a Chart document's spec.patches.
type patchItem struct {
	Path string `json:"path"`
	// Patch is YAML text, or the same without quotes. It is read from its node.
	Patch   any                    `json:"patch"`
	Target  *kustomize.PatchTarget `json:"target"`
	Options kustomize.PatchOptions `json:"options"`
}

// chartPatch is one document of a patchItem.
type chartPatch struct {
	*kustomize.Patch
	source report.Source
	isUsed atomic.Bool
}

// addPatches appends the patches of item, which was converted from node, to chart.
func (r *chunkResult) addPatches(chart *Chart, item patchItem, node *yaml.Node) {
	inline, file := document.FindNode(node, "patch"), r.newResult(r.File)
	roots := []*yaml.Node{inline}
	switch {
	case (inline == nil) == (item.Path == ""):
		r.AddErrorf(node.Line, "", "an item of spec.patches needs either patch or path")
		return
	case inline == nil:
		file.File = resolveRelativePath(r.File, item.Path)
		content, isRead := r.readChartFile(chart, file.File, r.GetSource(node.Line))
		if !isRead {
			return
		}
		text := file.DecodeText(content)
		roots, _ = r.decrypter.DecryptDocuments(&file.Parser, text, file.ParseText(text))
	case inline.Kind == yaml.ScalarNode:
		roots = file.ParseInline(inline)
	}
	if len(roots) == 0 && file.Errors == nil {
		r.AddErrorf(node.Line, "", "the patch is empty")
	}
	for _, root := range roots {
		c := converter{chunkResult: file, isPatch: true}
		content := c.convertChild(pathElement{anySchema, "patch", -1}, root, anySchema)
		chart.unknownNames = append(chart.unknownNames, c.unknownNames...)
		if patch, err := kustomize.NewPatch(content, item.Target, item.Options); err != nil {
			file.AddErrorf(root.Line, "", "%v", err)
		} else {
			chart.patches = append(chart.patches, &chartPatch{Patch: patch, source: file.GetSource(root.Line)})
		}
	}
	r.Errors = append(r.Errors, file.Errors...)
}

// applyPatches returns node, an object that renderedChart rendered, with the patches of that chart. It returns nil if one deletes the object or fails.
func (r *chunkResult) applyPatches(node *yaml.Node) *yaml.Node {
	for _, patch := range r.renderedChart.patches {
		if node == nil || !patch.Matches(node, r.renderedChart.Namespace) {
			continue
		}
		patch.isUsed.Store(true)
		ref := report.Ref{Kind: document.GetText(node, "kind"), Name: document.GetText(node, "metadata", "name")}
		var err error
		if node, err = patch.Apply(node); err != nil {
			r.AddErrorf(0, "", "the patch at %s cannot be applied to %s: %v", patch.source, ref, err)
			return nil
		}
	}
	return node
}

// CheckPatchesUsed returns an error for each patch that has matched no object in the renders so far.
func (c Chart) CheckPatchesUsed() error {
	var errs []error
	for _, patch := range c.patches {
		if !patch.isUsed.Load() {
			failure := document.NewError(patch.source, "gkeup plan --verbose shows the objects that the chart renders", "the patch matches no object of the chart")
			failure.Ref = c.GetRef()
			errs = append(errs, failure)
		}
	}
	return errors.Join(errs...)
}
