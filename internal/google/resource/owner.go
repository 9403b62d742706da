package resource

import (
	"regexp"
	"strings"

	"github.com/gkeup/gkeup/internal/google/schema"
)

// These are stored formats.
const (
	markerPrefix = "[gkeup"
	// permanentLabel overrides the marker of an address, whose description is immutable.
	permanentLabel = "gkeup-permanent"
)

// Owner identifies the runs that manage a resource. A part is "" if the run has none.
type Owner struct {
	// Cluster is PROJECT/LOCATION/NAME, and Release is NAMESPACE/NAME.
	Cluster, Release string
}

// marker is the suffix of the description of a resource that gkeup created. The create request carries it.
type marker struct {
	Owner
	// isProvisioned is true if the resource belongs to the Cluster document, and not to a release.
	isProvisioned, isEphemeral bool
}

var markerPattern = regexp.MustCompile(`(?s)^(.*?) ?\[gkeup(?: cluster=(\S+))?(?: release=(\S+))?( provisioned)?( ephemeral)?\]$`)

// parseDescription returns the user's part of description, and its marker or nil.
func parseDescription(description string) (text string, _ *marker) {
	match := markerPattern.FindStringSubmatch(description)
	if match == nil {
		return description, nil
	}
	return match[1], &marker{Owner{match[2], match[3]}, match[4] != "", match[5] != ""}
}

// getMarker returns the marker of the resource live, or nil.
func getMarker(live message) *marker {
	_, m := parseDescription(getString(live, "description"))
	if m != nil && schema.CastOrZero[message](live["labels"])[permanentLabel] != nil {
		m.isEphemeral = false
	}
	return m
}

// formatDescription appends m, which may be nil, to text.
func (m *marker) formatDescription(text string) string {
	if m == nil {
		return text
	}
	parts := []string{text, markerPrefix}
	for _, part := range []struct {
		text  string
		isSet bool
	}{{"cluster=" + m.Cluster, m.Cluster != ""}, {"release=" + m.Release, m.Release != ""}, {"provisioned", m.isProvisioned}, {"ephemeral", m.isEphemeral}} {
		if part.isSet {
			parts = append(parts, part.text)
		}
	}
	return strings.TrimPrefix(strings.Join(parts, " "), " ") + "]"
}

// newMarker returns the marker of a resource that this run creates for d.
func (o Options) newMarker(d Document) *marker {
	m := &marker{Owner: o.Owner, isProvisioned: d.isProvisioned, isEphemeral: o.IsEphemeral}
	if d.isProvisioned {
		m.Release = ""
	}
	return m
}

// isOwner reports whether m, which may be nil, names this run. A run that deletes a cluster owns the resources of all its releases.
func (o Options) isOwner(m *marker) bool {
	switch {
	case m == nil || m.Cluster != o.Owner.Cluster:
		return false
	case m.isProvisioned:
		return o.ManagesCluster
	}
	return m.Release == o.Owner.Release || o.IsDestroy && o.ManagesCluster && m.Cluster != ""
}
