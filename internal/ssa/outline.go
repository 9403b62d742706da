package ssa

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gkeup/gkeup/internal/kube"
)

// The server records one owner for a whole atomic list or map. To tell what a controller added to one from what an
// earlier manifest declared, each apply stores an outline of the declared values: their structure, with a checksum for each scalar.
// Neither annotation is ever a difference, so an object gets them with its next write.
const (
	// OutlineAnnotation has the outline of the declared values that can be atomic, as JSON.
	OutlineAnnotation = "gkeup/outline"
	// SharedFieldsAnnotation has the paths, one per line, of the atomic values that gkeup applied with a controller's additions.
	SharedFieldsAnnotation = "gkeup/shared-fields"

	// maxOutlineSize is an eighth of the server's limit for all annotations. A larger outline is not stored.
	maxOutlineSize = 32 << 10
)

// kindsWithoutOutline have no atomic value that a controller adds to.
var kindsWithoutOutline = []schema.GroupKind{kube.ConfigMap, kube.Secret, kube.Namespace, kube.Claim, kube.CRD}

// checksum is the outline of a scalar. Its 16 bits suffice to pair list items, and do not identify a secret.
type checksum = int64

// encodeOutline returns the value of OutlineAnnotation for desired, or "" if it has none.
func encodeOutline(desired *unstructured.Unstructured) string {
	if slices.Contains(kindsWithoutOutline, kube.GetGroupKind(desired)) {
		return ""
	}
	content := omitPaths(desired.Object, [][]string{{"apiVersion"}, {"kind"}, {"metadata"}, {"status"}})
	if goType, isBuiltIn := scheme.Scheme.AllKnownTypes()[desired.GroupVersionKind()]; isBuiltIn {
		content = selectAtomicValues(content, strategicpatch.PatchMetaFromStruct{T: goType})
	}
	encoded, _ := json.Marshal(createOutline(content)) // maps, lists and integers always encode
	if len(encoded) > maxOutlineSize {
		return ""
	}
	return string(encoded)
}

// decodeOutline returns the outline that live has, or nil if it is absent or malformed.
func decodeOutline(live *unstructured.Unstructured) (outline any) {
	if err := utiljson.Unmarshal([]byte(kube.GetAnnotation(live, OutlineAnnotation)), &outline); err != nil {
		return nil
	}
	return outline
}

// selectAtomicValues returns the part of fields, a struct of a built-in kind, that is atomic:
// its selectors, its references, and its lists that have no merge key.
func selectAtomicValues(fields map[string]any, goType strategicpatch.LookupPatchMeta) map[string]any {
	selected := map[string]any{}
	for name, child := range fields {
		var atomic any
		switch child := child.(type) {
		case map[string]any:
			if name == "selector" || strings.HasSuffix(name, "Selector") || strings.HasSuffix(name, "Ref") {
				atomic = child
			} else if childType, _, err := goType.LookupPatchMetadataForStruct(name); err == nil {
				atomic = selectAtomicValues(child, childType)
			}
		case []any:
			if itemType, patchMeta, err := goType.LookupPatchMetadataForSlice(name); err == nil {
				atomic = selectAtomicItems(child, itemType, patchMeta.GetPatchMergeKey())
			}
		}
		if countChildren(atomic) > 0 {
			selected[name] = atomic
		}
	}
	return selected
}

// selectAtomicItems is selectAtomicValues for a list. Each selected item keeps its field mergeKey.
func selectAtomicItems(items []any, goType strategicpatch.LookupPatchMeta, mergeKey string) (selected []any) {
	if mergeKey == "" {
		return items
	}
	for _, item := range items {
		fields, _ := item.(map[string]any)
		if atomic := selectAtomicValues(fields, goType); len(atomic) > 0 {
			selected = append(selected, kube.WithValue(atomic, fields[mergeKey], mergeKey))
		}
	}
	return selected
}

// createOutline returns node with a checksum in place of each scalar.
func createOutline(node any) any {
	switch node := node.(type) {
	case map[string]any:
		outline := make(map[string]any, len(node))
		for name, child := range node {
			outline[name] = createOutline(child)
		}
		return outline
	case []any:
		outline := make([]any, len(node))
		for index, item := range node {
			outline[index] = createOutline(item)
		}
		return outline
	}
	return checksum(uint16(crc32.ChecksumIEEE(fmt.Append(nil, node))))
}

// selectOutlinedValues returns the part of node that outline has.
func selectOutlinedValues(node, outline any) any {
	switch node := node.(type) {
	case map[string]any:
		selected, outlines := map[string]any{}, asMap(outline)
		for name, child := range node {
			if outlines[name] != nil {
				selected[name] = selectOutlinedValues(child, outlines[name])
			}
		}
		return selected
	case []any:
		selected := []any{}
		for index, itemOutline := range findItemOutlines(node, outline) {
			if itemOutline != nil {
				selected = append(selected, selectOutlinedValues(node[index], itemOutline))
			}
		}
		return selected
	}
	return node
}

// findItemOutlines returns, for each of items, its element of the list outline, or nil if the item has been added since.
func findItemOutlines(items []any, outline any) []any {
	outlines, found := asList(outline), make([]any, len(items))
	acceptAll := func(int, int, int) bool { return true }
	for outlineIndex, itemIndex := range pairItems(outlines, asList(createOutline(items)), acceptAll) {
		found[itemIndex] = outlines[outlineIndex]
	}
	return found
}

// pairItems maps indexes of patterns to distinct indexes of candidates; both lists are outlines. Among the candidates
// for which canPair returns true, a pattern gets the smallest that has all its scalars or, failing that, the one with the most of them.
func pairItems(patterns, candidates []any, canPair func(patternIndex, candidateIndex, commonCount int) bool) map[int]int {
	pairs, unpaired := map[int]int{}, map[int]map[string]bool{}
	for index, candidate := range candidates {
		unpaired[index] = collectScalars(map[string]bool{}, "", candidate)
	}
	// A pattern must not take a candidate with which it has no scalar in common from a later one that has.
	for _, minCommonCount := range []int{math.MaxInt, 1, 0} {
		for patternIndex, pattern := range patterns {
			if _, isPaired := pairs[patternIndex]; isPaired {
				continue
			}
			scalars := slices.Collect(maps.Keys(collectScalars(map[string]bool{}, "", pattern)))
			var best []int // the rank of a candidate, which ends with its index
			for index, candidate := range unpaired {
				commonCount := countMembers(scalars, candidate)
				rank := []int{-commonCount, len(candidate), index}
				isAccepted := commonCount >= min(minCommonCount, len(scalars)) && canPair(patternIndex, index, commonCount)
				if isAccepted && (best == nil || slices.Compare(rank, best) < 0) {
					best = rank
				}
			}
			if best != nil {
				pairs[patternIndex] = best[2]
				delete(unpaired, best[2])
			}
		}
	}
	return pairs
}

// collectScalars adds PATH=CHECKSUM to scalars for each scalar of outline, and returns scalars. A path has no list indexes.
func collectScalars(scalars map[string]bool, path string, outline any) map[string]bool {
	for name, child := range asMap(outline) {
		collectScalars(scalars, path+"."+name, child)
	}
	for _, item := range asList(outline) {
		collectScalars(scalars, path, item)
	}
	if sum, isScalar := outline.(checksum); isScalar {
		scalars[fmt.Sprint(path, "=", sum)] = true
	}
	return scalars
}

func countMembers(keys []string, set map[string]bool) (count int) {
	for _, key := range keys {
		if set[key] {
			count++
		}
	}
	return count
}
