package plan

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gkeup/gkeup/internal/google/resource"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// Entry is one object in a release's inventory. It holds none of the object's content.
type Entry struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Order is the object's position in the apply order. Objects are deleted in reverse order.
	Order int `json:"order"`
	// Succeeded is the fingerprint of the last spec with which a Job completed, or of a hook as last declared.
	Succeeded string `json:"succeeded,omitempty"`
	// Generated is true if Name was derived from metadata.generateName.
	Generated bool `json:"generated,omitempty"`
	// Chart is NAMESPACE/NAME of the Chart document that the object belongs to.
	Chart  string `json:"chart,omitempty"`
	IsHook bool   `json:"hook,omitempty"`
	// PendingEvents lists, separated by commas, the events for which a hook is due and has not succeeded.
	PendingEvents string `json:"pendingEvents,omitempty"`
	// Uncommitted is set from the run that adds the entry until a run succeeds.
	Uncommitted string `json:"uncommitted,omitempty"`
	// IsRetained is true if the object is no longer declared.
	IsRetained bool `json:"retained,omitempty"`
	// IsCanary is true for a Temporary object.
	IsCanary bool `json:"canary,omitempty"`
	// UID identifies a claim of a deleted StatefulSet, which does not have the release's label.
	UID types.UID `json:"uid,omitempty"`
}

// The values of Entry.Uncommitted.
const (
	UncommittedCreation = "created"
	UncommittedAdoption = "adopted"
)

// GetChartRef returns the zero Ref for an object of the plain manifests.
func (e Entry) GetChartRef() report.Ref {
	if namespace, name, found := strings.Cut(e.Chart, "/"); found {
		return report.Ref{Kind: "Chart", Namespace: namespace, Name: name}
	}
	return report.Ref{}
}

// SetChartRef sets Chart, unless chart is zero.
func (e *Entry) SetChartRef(chart report.Ref) {
	if chart.Name != "" {
		e.Chart = chart.Namespace + "/" + chart.Name
	}
}

// NewEntry returns an entry that has only the identity id.
func NewEntry(id kube.ID) Entry {
	return Entry{Group: id.Group, Kind: id.Kind, Namespace: id.Namespace, Name: id.Name}
}

// GetID returns the identity of the entry's object.
func (e Entry) GetID() kube.ID {
	return kube.ID{Group: e.Group, Kind: e.Kind, Namespace: e.Namespace, Name: e.Name}
}

// Record is the state of a release. The fields that have a JSON name are stored together.
type Record struct {
	Entries []Entry `json:"-"`
	// Expiry is zero for a release that never expires.
	Expiry time.Time `json:"-"`
	// Images maps container images as written to the values that the images input had in the last successful run.
	Images map[string]string `json:"images,omitempty"`
	// Charts are those that may have a stored state. Formats 1 and 2 have them only in Entries.
	Charts []report.Ref `json:"charts,omitempty"`
	// Google has what destroy needs to find the Google Cloud resources of the release.
	Google resource.Inventory `json:"google,omitzero"`
	// TracksHooks is true if Entries lists every declared hook. Format 1 omits those that have not run.
	TracksHooks bool `json:"tracksHooks,omitempty"`
}

// ListCharts returns Charts, and the other charts that Entries name.
func (r Record) ListCharts() []report.Ref {
	charts := slices.Clone(r.Charts)
	for _, entry := range r.Entries {
		if chart := entry.GetChartRef(); chart.Name != "" && !slices.Contains(charts, chart) {
			charts = append(charts, chart)
		}
	}
	return charts
}

// BuildRecord returns the record of a run that has reached states. It lists an object
// before its creation and until it has left the release, so that a killed run orphans nothing.
func (p *Plan) BuildRecord(states States) Record {
	record := p.Record
	for _, object := range p.Objects {
		if entry, isListed := states.buildEntry(object); isListed {
			record.Entries = append(record.Entries, entry)
		}
	}
	return record
}

// BuildCommittedRecord is BuildRecord for a run that has succeeded.
func (p *Plan) BuildCommittedRecord(states States) Record {
	record := p.CommittedRecord
	for _, object := range p.Objects {
		entry, isListed := states.buildEntry(object)
		switch {
		case !isListed, object.LeavesAtCommit, object.Role == Uninstalling && states[object].Live == nil:
			continue
		case object.Role == Uninstalling:
			entry.PendingEvents, entry.IsRetained = "", true
		case object.Role == Obsolete:
			entry.PendingEvents = ""
		case !object.Role.IsExcluded():
			entry.PendingEvents, entry.Uncommitted = "", ""
		}
		record.Entries = append(record.Entries, entry)
	}
	return record
}

func (s States) buildEntry(object *Object) (entry Entry, isListed bool) {
	entry = object.Entry
	if s.HasNewResult(object) {
		entry.Succeeded = object.Fingerprint
	}
	if len(object.DueEvents) > 0 {
		entry.PendingEvents = strings.Join(object.DueEvents[s[object].FinishedEventCount:], ",")
	}
	hasLeft := s[object].IsDone && (object.Role == Obsolete || object.Role == Returned || object.Role == Temporary && s[object].Live == nil)
	return entry, entry.Name != "" && !hasLeft
}
