// Package policy decides whether something may be deleted. A user permits
// the deletion of a protected object with allow_delete, or by creating it with a ttl.
package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/report"
)

// ParseRef reads [NAMESPACE/]Kind/NAME.
func ParseRef(text string) (report.Ref, error) {
	parts := strings.Split(text, "/")
	switch {
	case slices.Contains(parts, ""):
	case len(parts) == 2:
		return report.Ref{Kind: parts[0], Name: parts[1]}, nil
	case len(parts) == 3:
		return report.Ref{Namespace: parts[0], Kind: parts[1], Name: parts[2]}, nil
	}
	return report.Ref{}, fmt.Errorf("%q names no object: write Kind/NAME or NAMESPACE/Kind/NAME", text)
}

// Patterns is the allow_delete input: objects named with shell wildcards.
// A pattern without a namespace matches in any.
type Patterns []report.Ref

// ParsePattern reads one item of allow_delete.
func ParsePattern(text string) (report.Ref, error) {
	if strings.Contains(text, report.MaskedValue) { // as a wildcard, it would match every object of the kind
		return report.Ref{}, fmt.Errorf("%q contains %s, which masks a secret in a log: write the object's real name", text, report.MaskedValue)
	}
	if _, err := path.Match(text, ""); err != nil {
		return report.Ref{}, fmt.Errorf("%q: %w", text, err)
	}
	return ParseRef(text)
}

// MatchesRef reports whether some pattern covers ref.
func (p Patterns) MatchesRef(ref report.Ref) bool {
	return slices.ContainsFunc(p, func(pattern report.Ref) bool {
		return matchesGlob(strings.ToLower(pattern.Kind), strings.ToLower(ref.Kind)) && matchesGlob(pattern.Name, ref.Name) &&
			(pattern.Namespace == "" || matchesGlob(pattern.Namespace, ref.Namespace))
	})
}

// HasExactRef reports whether ref is named with no wildcard, as a GKE cluster must be.
func (p Patterns) HasExactRef(ref report.Ref) bool {
	return slices.ContainsFunc(p, func(pattern report.Ref) bool {
		return strings.EqualFold(pattern.Kind, ref.Kind) && pattern.Name == ref.Name && pattern.Namespace == ref.Namespace
	})
}

func matchesGlob(pattern, name string) bool {
	ok, _ := path.Match(pattern, name) // ParsePattern has checked the syntax
	return ok
}

// MatchesObject reports whether some pattern covers ref, or chart, which is zero for an object of the plain manifests.
func (p Patterns) MatchesObject(ref, chart report.Ref) bool {
	return p.MatchesRef(ref) || chart.Name != "" && p.MatchesRef(chart)
}

// ListUnmatched returns the patterns that cover none of refs.
func (p Patterns) ListUnmatched(refs []report.Ref) Patterns {
	return slices.DeleteFunc(slices.Clone(p), func(pattern report.Ref) bool { return slices.ContainsFunc(refs, Patterns{pattern}.MatchesRef) })
}
