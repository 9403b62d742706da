package ssa

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// IgnoreFieldsAnnotation lists the paths that are set at creation, and afterwards neither written nor drift.
const IgnoreFieldsAnnotation = "gkeup/ignore-fields"

const wildcard = "*"

// segmentPattern matches the first segment of a path: .NAME, ["KEY"], ['KEY'] or [ITEM].
var segmentPattern = regexp.MustCompile(`^(?:\.([\w-]+|\*)|\["([^"]+)"\]|\['([^']+)'\]|\[([\w./-]+|\*)\])`)

// pathPatterns are paths below one node. A segment is a map key, the name or the index of a list item, or the wildcard.
type pathPatterns [][]string

// ValidateAnnotations returns an error if gkeup/ignore-fields has an invalid path.
func ValidateAnnotations(object kube.Object) error {
	if _, err := parseIgnoredPaths(object.Unstructured); err != nil {
		return object.NewFailure(report.Invalid, "%s: %v", IgnoreFieldsAnnotation, err)
	}
	return nil
}

// parseIgnoredPaths returns the paths in the annotation of object, or nil and an error for the first invalid one.
func parseIgnoredPaths(object *unstructured.Unstructured) (patterns pathPatterns, err error) {
	isSeparator := func(r rune) bool { return strings.ContainsRune(", \t\r\n", r) }
	for text := range strings.FieldsFuncSeq(kube.GetAnnotation(object, IgnoreFieldsAnnotation), isSeparator) {
		segments, err := parsePath(text)
		if err != nil {
			return nil, fmt.Errorf("path %s: %w", text, err)
		}
		patterns = append(patterns, segments)
	}
	return patterns, nil
}

func parsePath(text string) (segments []string, err error) {
	for rest := "." + strings.TrimPrefix(text, "."); rest != ""; {
		match := segmentPattern.FindStringSubmatch(rest)
		if match == nil {
			return nil, errors.New(`expected a form such as spec.rules[*].weight or data["tls.crt"]`)
		}
		segments = append(segments, strings.Join(match[1:], ""))
		rest = rest[len(match[0]):]
	}
	isMetadataKey := len(segments) == 3 && segments[2] != wildcard && !strings.HasPrefix(segments[2], "gkeup/")
	switch root := segments[0]; {
	case root == "metadata" && !isMetadataKey:
		return nil, errors.New(`in metadata, expected one label or annotation that is not gkeup's, such as metadata.annotations["example.com/key"]`)
	case root == "apiVersion", root == "kind", root == wildcard:
		return nil, errors.New("the identity of an object cannot be ignored")
	case root == "stringData": // it is sent as data
		segments[0] = "data"
	}
	return segments, nil
}

// matchesNode reports whether a path ends at the node.
func (p pathPatterns) matchesNode() bool {
	return slices.ContainsFunc(p, func(segments []string) bool { return len(segments) == 0 })
}

// selectChild returns the paths below the child that has one of names.
func (p pathPatterns) selectChild(names ...string) (nested pathPatterns) {
	for _, segments := range p {
		if len(segments) > 0 && (segments[0] == wildcard || slices.Contains(names, segments[0])) {
			nested = append(nested, segments[1:])
		}
	}
	return nested
}

// selectItem returns the paths below the list item at index.
func (p pathPatterns) selectItem(index int, item any) pathPatterns {
	return p.selectChild(strconv.Itoa(index), kube.GetItemName(item))
}
