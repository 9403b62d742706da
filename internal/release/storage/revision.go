package storage

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/sensitive"
)

// The values of Revision.Status.
const (
	// StatusPending marks a revision whose run is in progress or was killed.
	StatusPending = "pending"
	// StatusDeployed marks the newest successful revision.
	StatusDeployed = "deployed"
	// StatusSuperseded marks an earlier successful revision.
	StatusSuperseded = "superseded"
	StatusFailed     = "failed"
)

// maxRevisionImages limits Revision.Images, because every run downloads the record.
const maxRevisionImages = 100

// Origin identifies the run that deployed a revision. Commit and RunURL are empty outside GitHub Actions.
type Origin struct {
	Actor  string `json:"actor,omitempty"`
	Commit string `json:"commit,omitempty"`
	RunURL string `json:"runURL,omitempty"`
}

// ChartVersion is the chart that a Chart document resolved to.
type ChartVersion struct {
	// Name is the name of the Chart document.
	Name    string `json:"name"`
	Chart   string `json:"chart"`
	Version string `json:"version"`
}

// Revision describes one run that changed a release. It is stored in the record, and holds no object content.
type Revision struct {
	Number int       `json:"revision"`
	Status string    `json:"status"`
	Time   time.Time `json:"time"`
	Origin
	// RollbackOf is the number of the revision that this one restores, or 0.
	RollbackOf int            `json:"rollbackOf,omitempty"`
	Images     []string       `json:"images,omitempty"`
	Charts     []ChartVersion `json:"charts,omitempty"`
	// Summary counts the changes of its run, without their values. It is empty in format 2.
	Summary string `json:"summary,omitempty"`
	// IsIncomplete marks a partial run after an unsuccessful one, whose writes to the other objects are in no successful revision.
	IsIncomplete bool `json:"incomplete,omitempty"`
	// Chunks are the names of the Secrets in the release namespace that hold the content, in order.
	Chunks []string `json:"chunks,omitempty"`
	// OtherChunks has those of other namespaces. It lists a namespace before the upload, so that a killed run orphans none.
	OtherChunks map[string][]string `json:"otherChunks,omitempty"`
}

// HasContent reports whether the revision's objects were stored.
func (r Revision) HasContent() bool { return len(r.Chunks) > 0 }

// IsSuccessful reports whether the revision's run succeeded.
func (r Revision) IsSuccessful() bool {
	return r.Status == StatusDeployed || r.Status == StatusSuperseded
}

// SpansNamespaces reports whether the revision may have chunks outside the release namespace.
func (r Revision) SpansNamespaces() bool { return len(r.OtherChunks) > 0 }

// listChunks returns Chunks and OtherChunks by namespace.
func (r Revision) listChunks(releaseNamespace string) map[string][]string {
	chunks := map[string][]string{releaseNamespace: r.Chunks}
	maps.Copy(chunks, r.OtherChunks)
	return chunks
}

// Draft is the input for a new revision.
type Draft struct {
	plan.Desired
	Origin
	// Summary counts the changes of the run.
	Summary string
	// HistoryLimit is the number of revisions to retain. If it is 0, no content is stored.
	HistoryLimit int
}

// History is the revisions of a release, oldest first.
type History []Revision

// GetCurrent returns the newest revision, or the zero Revision.
func (h History) GetCurrent() Revision {
	return h.findNewest(func(Revision) bool { return true })
}

// IsLastRunUnsuccessful reports whether there is a current revision, and it has failed or is pending.
func (h History) IsLastRunUnsuccessful() bool { return len(h) > 0 && !h.GetCurrent().IsSuccessful() }

// HasUnverifiedWrites reports whether no complete run has succeeded since an unsuccessful one.
func (h History) HasUnverifiedWrites() bool {
	return h.IsLastRunUnsuccessful() || h.GetCurrent().IsIncomplete
}

// GetDeployed returns the newest successful revision, or the zero Revision.
func (h History) GetDeployed() Revision { return h.findNewest(Revision.IsSuccessful) }

// GetNewestStored returns the newest revision that has content, or the zero Revision.
func (h History) GetNewestStored() Revision { return h.findNewest(Revision.HasContent) }

// GetNewestWithChart is GetNewestStored for the revisions that have a Chart with name. Every revision matches an empty name.
func (h History) GetNewestWithChart(name string) Revision {
	return h.findNewest(func(r Revision) bool {
		return r.HasContent() && (name == "" || slices.ContainsFunc(r.Charts, func(chart ChartVersion) bool { return chart.Name == name }))
	})
}

// GetByNumber returns the revision with number, or the zero Revision.
func (h History) GetByNumber(number int) Revision {
	return h.findNewest(func(r Revision) bool { return r.Number == number })
}

// GetRollbackTarget returns the newest successful revision before the current one, or the zero Revision.
// If the current revision is an unsuccessful rollback, it returns the target of that rollback, so that a retry completes it.
func (h History) GetRollbackTarget() Revision {
	current := h.GetCurrent()
	if current.RollbackOf != 0 && !current.IsSuccessful() {
		return h.GetByNumber(current.RollbackOf)
	}
	return h.findNewest(func(r Revision) bool { return r.Number < current.Number && r.IsSuccessful() })
}

func (h History) findNewest(isMatch func(Revision) bool) Revision {
	for _, revision := range slices.Backward(h) {
		if isMatch(revision) {
			return revision
		}
	}
	return Revision{}
}

// replaceStatus returns a copy of the history in which each revision with oldStatus has newStatus.
func (h History) replaceStatus(oldStatus, newStatus string) History {
	h = slices.Clone(h)
	for i := range h {
		if h[i].Status == oldStatus {
			h[i].Status = newStatus
		}
	}
	return h
}

// appendPending returns the history with a pending revision for draft. The caller holds the lock, so an earlier pending revision has failed.
func (h History) appendPending(draft Draft, otherNamespaces []string, now time.Time) History {
	revision := Revision{
		Number: h.GetCurrent().Number + 1, Status: StatusPending, Time: now.UTC().Truncate(time.Second), Origin: draft.Origin,
		RollbackOf: draft.RollbackOf, Summary: draft.Summary, Images: ListImages(draft.Desired), OtherChunks: map[string][]string{},
		IsIncomplete: draft.IsPartial && h.HasUnverifiedWrites(),
	}
	for _, chart := range draft.Charts {
		revision.Charts = append(revision.Charts, ChartVersion{chart.Ref.Name, chart.Name, chart.Version})
	}
	for _, namespace := range otherNamespaces {
		revision.OtherChunks[namespace] = nil
	}
	return append(h.replaceStatus(StatusPending, StatusFailed), revision)
}

// finishPending returns the history with the result of its pending revision. chunks is nil if its content was not stored.
func (h History) finishPending(isSuccessful bool, releaseNamespace string, chunks map[string][]string) History {
	if isSuccessful {
		h = h.replaceStatus(StatusDeployed, StatusSuperseded).replaceStatus(StatusPending, StatusDeployed)
	} else {
		h = h.replaceStatus(StatusPending, StatusFailed)
	}
	if chunks != nil {
		finished := &h[len(h)-1]
		finished.Chunks, finished.OtherChunks = chunks[releaseNamespace], maps.Clone(chunks)
		delete(finished.OtherChunks, releaseNamespace)
	}
	return h
}

// trimToLimit returns the history without its oldest revisions beyond limit. It always retains the
// current and the deployed revision, and the target of an unsuccessful rollback.
func (h History) trimToLimit(limit int) History {
	current := h.GetCurrent()
	required := []int{current.Number, h.GetDeployed().Number}
	if !current.IsSuccessful() {
		required = append(required, current.RollbackOf)
	}
	var retained History
	for i, revision := range h {
		if len(retained)+len(h)-i <= limit || slices.Contains(required, revision.Number) {
			retained = append(retained, revision)
		}
	}
	return retained
}

// ListImages returns the first maxRevisionImages of the distinct images of desired, sorted.
func ListImages(desired plan.Desired) []string {
	var images []string
	for _, object := range desired.ListObjects(plan.Managed, plan.Excluded) {
		if kube.GetPodSpec(object.Unstructured) == nil {
			continue
		}
		// The record is not a Secret, and history prints it without knowing the secret inputs.
		redacted := &unstructured.Unstructured{Object: sensitive.RedactObject(object.Unstructured)}
		for _, container := range kube.ListContainers(kube.GetPodSpec(redacted)) {
			if image := kube.GetField[string](container, "image"); image != "" {
				images = append(images, image)
			}
		}
	}
	slices.Sort(images)
	images = slices.Compact(images)
	return images[:min(len(images), maxRevisionImages)]
}
