package ssa

import (
	"reflect"

	"github.com/gkeup/gkeup/internal/kube"
)

// versions are the states of one node of an object. Each is nil if the node is absent from it.
type versions struct {
	desired, live any
	// outline is from the last apply.
	outline any
	// ignored are the paths of gkeup/ignore-fields below the node.
	ignored pathPatterns
}

func (v versions) selectField(name string) versions {
	return versions{asMap(v.desired)[name], asMap(v.live)[name], asMap(v.outline)[name], v.ignored.selectChild(name)}
}

// listFieldNames returns the keys of the desired and the live map.
func (v versions) listFieldNames() (names []string) {
	for name := range asMap(v.desired) {
		names = append(names, name)
	}
	for name := range asMap(v.live) {
		if _, isDeclared := asMap(v.desired)[name]; !isDeclared {
			names = append(names, name)
		}
	}
	return names
}

// wasDeclared reports whether the last apply declared the node and, if it is a scalar, its live value.
func (v versions) wasDeclared() bool {
	sum, isScalar := v.outline.(checksum)
	return v.outline != nil && (!isScalar || createOutline(v.live) == sum)
}

// atomicMerge is a three-way merge of a value that the server replaces as a whole.
type atomicMerge struct {
	// keepsFields and keepsItems retain the map entries and the list items that no manifest has declared.
	keepsFields, keepsItems bool
}

// mergeNode returns the desired value with the live values that m retains or that are ignored. It returns nil for an absent value.
func (m atomicMerge) mergeNode(node versions) any {
	isUnset := node.desired == nil || node.desired == ""
	if node.ignored.matchesNode() || isUnset && node.live != nil && m.keepsFields && !node.wasDeclared() {
		return node.live
	}
	switch node.desired.(type) {
	case map[string]any:
		merged := map[string]any{}
		for _, name := range node.listFieldNames() {
			if child := m.mergeNode(node.selectField(name)); child != nil {
				merged[name] = child
			}
		}
		return merged
	case []any:
		return m.mergeItems(node)
	}
	return node.desired
}

// mergeItems returns the desired items in their order. A retained item precedes the declared item that follows it in the live list.
func (m atomicMerge) mergeItems(node versions) []any {
	desired, live := asList(node.desired), asList(node.live)
	outlines := findItemOutlines(live, node.outline)
	isAdded := func(liveIndex int) bool { return m.keepsItems && outlines[liveIndex] == nil }
	pairs := pairItems(asList(createOutline(desired)), asList(createOutline(live)), func(desiredIndex, liveIndex, commonCount int) bool {
		desiredName, liveName := kube.GetItemName(desired[desiredIndex]), kube.GetItemName(live[liveIndex])
		switch {
		case desiredName != "" && liveName != "":
			return desiredName == liveName
		case isAdded(liveIndex):
			return reflect.DeepEqual(desired[desiredIndex], live[liveIndex])
		}
		return commonCount > 0 || desiredIndex == liveIndex
	})
	isPaired := map[int]bool{}
	for _, liveIndex := range pairs {
		isPaired[liveIndex] = true
	}
	precedingItems := map[int][]any{}
	var pending []any
	for index, item := range live {
		if isPaired[index] {
			precedingItems[index], pending = pending, nil
		} else if isAdded(index) || node.ignored.selectItem(index, item).matchesNode() {
			pending = append(pending, item)
		}
	}
	merged := []any{}
	for index, item := range desired {
		if liveIndex, exists := pairs[index]; exists {
			merged = append(merged, precedingItems[liveIndex]...)
			item = m.mergeNode(versions{item, live[liveIndex], outlines[liveIndex], node.ignored.selectItem(index, item)})
		}
		merged = append(merged, item)
	}
	return append(merged, pending...)
}
