package report

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// History is the result of the commands list, history and status. Each sets one of the lists, which is then not nil.
type History struct {
	Releases []ReleaseSummary `json:"releases,omitzero"`
	// Revisions are sorted newest first.
	Revisions []RevisionSummary `json:"revisions,omitzero"`
	Objects   []ObjectStatus    `json:"objects,omitzero"`
	// CurrentRevision is the revision that Objects belong to. It is zero if the release has none.
	CurrentRevision RevisionSummary `json:"current_revision,omitzero"`
}

// ReleaseSummary describes a release and its current revision. Revision is 0 if the release has no history.
type ReleaseSummary struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Revision  int       `json:"revision"`
	Status    string    `json:"status"`
	Time      time.Time `json:"time,omitzero"`
	Expiry    time.Time `json:"expires,omitzero"`
}

// RevisionSummary describes one revision of a release.
type RevisionSummary struct {
	Revision int       `json:"revision"`
	Status   string    `json:"status"`
	Time     time.Time `json:"time"`
	Actor    string    `json:"actor,omitempty"`
	Commit   string    `json:"commit,omitempty"`
	RunURL   string    `json:"run_url,omitempty"`
	// RollbackOf is the number of the revision that this one restored, or 0.
	RollbackOf int `json:"rollback_of,omitempty"`
	// Summary names the changes of the run that stored the revision.
	Summary string   `json:"summary,omitempty"`
	Images  []string `json:"images,omitempty"`
	// Charts have the form NAME=CHART@VERSION.
	Charts []string `json:"charts,omitempty"`
}

// ObjectStatus is the readiness of one object of a release.
type ObjectStatus struct {
	Ref
	Status  string `json:"status"`
	Message string `json:"message,omitempty"`
	// Drift lists the paths of the fields that were changed out of band.
	Drift []string `json:"drift,omitempty"`
	// Images are those of the live object.
	Images []string `json:"images,omitempty"`
}

// FormatTable returns a header row and one row per item, or nil if there is no item.
func (h History) FormatTable() (rows [][]string) {
	appendRow := func(header string, cells ...string) {
		if rows == nil {
			rows = [][]string{strings.Split(header, ",")}
		}
		for i := range cells {
			cells[i] = cmp.Or(cells[i], "-")
		}
		rows = append(rows, cells)
	}
	for _, r := range h.Releases {
		appendRow("NAMESPACE,RELEASE,REVISION,STATUS,TIME,EXPIRES",
			r.Namespace, r.Name, strconv.Itoa(r.Revision), r.Status, formatTimestamp(r.Time), cmp.Or(formatTimestamp(r.Expiry), "never"))
	}
	for _, r := range h.Revisions {
		status := r.Status
		if r.RollbackOf != 0 {
			status += fmt.Sprintf(" (rollback to %d)", r.RollbackOf)
		}
		appendRow("REVISION,STATUS,TIME,ACTOR,COMMIT,IMAGES,CHARTS,RUN,CHANGES",
			strconv.Itoa(r.Revision), status, formatTimestamp(r.Time), r.Actor, fmt.Sprintf("%.7s", r.Commit), formatCell(r.Images), formatCell(r.Charts), r.RunURL, r.Summary)
	}
	for _, o := range h.Objects {
		appendRow("OBJECT,STATUS,DRIFT,IMAGES,MESSAGE", o.String(), o.Status, formatCell(o.Drift), formatCell(o.Images), o.Message)
	}
	return rows
}

func formatTimestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

func formatCell(items []string) string { return JoinTruncated(items, 3, ", ") }
