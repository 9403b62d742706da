package chart

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Revision holds the inputs of a render that change from one revision of a chart to the next.
type Revision struct {
	Number    int       `json:"number"`
	IsInstall bool      `json:"install,omitempty"`
	Time      time.Time `json:"time"`
}

// State is what the cluster stores for a chart between runs. Clusters hold its JSON form, which contains secrets.
type State struct {
	// Revision, Values, OrdinalValues, Lookups and Pins reproduce the output that has Digest.
	Revision Revision         `json:"revision"`
	Values   []generatedValue `json:"generated,omitempty"`
	// OrdinalValues are the results that v1.0.0 stored, by invocation.ordinalKey. A new revision moves those that it uses to Values.
	OrdinalValues map[string]json.RawMessage `json:"values,omitempty"`
	Lookups       []ownLookup                `json:"lookups,omitempty"`
	Pins          []pin                      `json:"pins,omitempty"`
	Digest        string                     `json:"digest"`
	// Provenance is nil if v1.0.0 stored the revision.
	Provenance *provenance `json:"provenance,omitempty"`
	// IsInstalled is true once an install has succeeded.
	IsInstalled bool `json:"installed,omitempty"`
	// IsAdopting is true until the Secrets of the adopted Helm release are deleted.
	IsAdopting bool `json:"adopting,omitempty"`
	// IsStale is true once a run may have written other values to the objects. Values then serve only the fields that have no live value.
	IsStale bool `json:"stale,omitempty"`
	// HelmUID identifies the Helm revision of an adoption that has not finished. It outlives an uninstall, as that revision does.
	HelmUID types.UID `json:"helmUID,omitempty"`
}

// Encode returns the stored form of s, which json.Unmarshal reads.
func (s *State) Encode() []byte {
	content, _ := json.Marshal(s) // every raw message is valid JSON
	return content
}

// IsFinished reports whether neither an install nor an adoption is in progress.
func (s *State) IsFinished() bool { return s.IsInstalled && !s.IsAdopting }

// BeginAdoption makes the next render continue the Helm release.
func (s *State) BeginAdoption(release *Release) {
	s.Revision.Number = max(s.Revision.Number, release.Number)
	s.IsInstalled, s.IsAdopting, s.HelmUID = release.wasDeployed, true, release.GetUID()
}

// MarkUninstalled makes the next render an install, which replays the generated values.
func (s *State) MarkUninstalled() { s.IsInstalled, s.IsAdopting, s.Digest = false, false, "" }

// MarkStale makes the next render prefer the generated values of the live objects.
func (s *State) MarkStale() { s.IsStale, s.Digest, s.Pins = true, "", nil }

// prefersLiveValues reports whether the live objects can have other generated values than the previous state.
func (o RenderOptions) prefersLiveValues() bool { return o.Previous == nil || o.Previous.IsStale }

// getReusableState returns a copy of the previous state without the values that must be generated again.
// Without a previous state, it returns one that continues the Helm release, if any.
func (r renderer) getReusableState() State {
	if r.Previous == nil {
		var state State
		if r.Release != nil {
			state.BeginAdoption(r.Release)
		}
		return state
	}
	state := *r.Previous
	state.IsStale = false
	isPinDue := slices.ContainsFunc(state.Pins, func(p pin) bool { return isDueForRenewal(p.getPEM(), r.Now) })
	isDiscarded := func(value json.RawMessage) bool {
		maskValue(value, r.cluster.mask) // a plan shows the values that it replaces
		_, certificate := decodeValue(value)
		// The signature of a signed certificate has a hash of its CA, so it is renewed with the CA.
		return r.Regenerate || certificate.Cert != "" && (isPinDue || isDueForRenewal(certificate.Cert, r.Now))
	}
	state.OrdinalValues = maps.Clone(state.OrdinalValues)
	maps.DeleteFunc(state.OrdinalValues, func(_ string, value json.RawMessage) bool { return isDiscarded(value) })
	state.Values = slices.DeleteFunc(slices.Clone(state.Values), func(value generatedValue) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(value.Results)), isDiscarded)
	})
	if r.Regenerate {
		state.Pins = nil
	}
	return state
}
