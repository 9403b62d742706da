package manifest

import (
	"hash/maphash"
	"reflect"

	"github.com/gkeup/gkeup/internal/kube"
)

// schemaInterner makes the equal parts of a CRD's schemas share their memory. Generated schemas repeat large
// parts, such as a pod template, and as maps they take ten times their size. No package modifies a schema.
type schemaInterner struct {
	seed  maphash.Seed
	nodes map[uint64]any
}

func internSchemas(crd map[string]any) {
	interner := schemaInterner{maphash.MakeSeed(), map[uint64]any{}}
	for _, version := range kube.GetMaps(crd, "spec.versions") {
		if version["schema"] != nil {
			version["schema"], _ = interner.internNode(version["schema"])
		}
	}
}

// internNode returns the first node that equals node, and its hash.
func (s schemaInterner) internNode(node any) (_ any, hash uint64) {
	var childHash uint64
	switch node := node.(type) {
	case map[string]any:
		for key, child := range node {
			node[key], childHash = s.internNode(child)
			hash += maphash.Comparable(s.seed, [2]uint64{maphash.String(s.seed, key), childHash})
		}
	case []any:
		for i, item := range node {
			node[i], childHash = s.internNode(item)
			hash = maphash.Comparable(s.seed, [2]uint64{hash, childHash})
		}
	default:
		hash = maphash.Comparable(s.seed, node)
	}
	if first, isKnown := s.nodes[hash]; isKnown && reflect.DeepEqual(first, node) {
		return first, hash
	}
	s.nodes[hash] = node
	return node, hash
}
