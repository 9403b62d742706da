package storage

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
)

// failureWriteTimeout limits the time that a failed run spends on storing its revision.
const failureWriteTimeout = 10 * time.Second

// RevisionWriter stores the revisions of one run in a Store, one at a time.
type RevisionWriter struct {
	store   *Store
	pending *pendingRevision // nil unless a revision has begun
}

// NewRevisionWriter returns a writer that has no pending revision.
func NewRevisionWriter(store *Store) *RevisionWriter { return &RevisionWriter{store: store} }

// pendingRevision is the revision of this run, until it is finished.
type pendingRevision struct {
	historyLimit int
	parts        map[string]plan.Desired
	// namespaces are those in which any revision may have chunks. It is empty if none has content.
	namespaces []string

	// StoreRevision sets the remaining fields. existing are the chunk Secrets from before the upload.
	existing []*kube.Live
	chunks   map[string][]string
	err      error
}

// BeginRevision adds a pending revision to the history, which the next WriteRecord stores. It sends no request.
func (w *RevisionWriter) BeginRevision(draft Draft) {
	s := w.store
	w.pending = &pendingRevision{historyLimit: draft.HistoryLimit}
	if draft.HistoryLimit > 0 {
		w.pending.parts = splitByNamespace(draft.Desired, s.Namespace)
	}
	otherNamespaces := slices.DeleteFunc(slices.Sorted(maps.Keys(w.pending.parts)), func(namespace string) bool { return namespace == s.Namespace })
	s.history = s.history.appendPending(draft, otherNamespaces, time.Now())
	if draft.HistoryLimit > 0 || slices.ContainsFunc(s.history, Revision.HasContent) {
		w.pending.namespaces = s.history.listChunkNamespaces(s.Namespace)
	}
}

// StoreRevision uploads the content of the pending revision. It may run concurrently with WriteRecord. Commit reports its error as a warning.
func (w *RevisionWriter) StoreRevision(ctx context.Context) {
	pending, chunks := w.pending, w.store.Chunks()
	pending.existing, pending.err = chunks.listChunkSecrets(ctx, pending.namespaces)
	if pending.err == nil {
		pending.chunks, pending.err = chunks.uploadParts(ctx, pending.parts, pending.existing)
	}
}

// Commit is WriteRecord for a run that has succeeded. It finishes the pending revision, if any, and deletes those beyond the history limit.
func (w *RevisionWriter) Commit(ctx context.Context, record plan.Record) error {
	if w.pending == nil {
		return w.store.WriteRecord(ctx, record)
	}
	return w.finishRevision(ctx, record, true)
}

// FailRevision marks the pending revision, if any, as failed. After an error, the next run does that.
func (w *RevisionWriter) FailRevision(ctx context.Context) {
	s := w.store
	isStored := s.record.history.GetCurrent().Status == StatusPending && s.record.history.GetCurrent().Number == s.history.GetCurrent().Number
	if w.pending != nil && isStored && !s.record.isCorrupt {
		ctx, cancel := context.WithTimeout(ctx, failureWriteTimeout)
		defer cancel()
		_ = w.finishRevision(ctx, s.record.Record, false)
	}
	w.pending, s.history = nil, s.record.history
}

func (w *RevisionWriter) finishRevision(ctx context.Context, record plan.Record, isSuccessful bool) error {
	s := w.store
	pending, unfinished := w.pending, s.history
	s.history = s.history.finishPending(isSuccessful, s.Namespace, pending.chunks).trimToLimit(pending.historyLimit)
	if err := s.WriteRecord(ctx, record); err != nil {
		s.history = unfinished
		return err
	}
	w.pending = nil
	if pending.err != nil && pending.historyLimit > 0 && ctx.Err() == nil {
		s.progress.LogWarningf(report.Source{}, s.GetRef(), "revision %d cannot be a rollback target, because its objects were not stored: %v; "+
			"allow list, create and delete on Secrets, or set history_limit to 0", s.history.GetCurrent().Number, pending.err)
	}
	isReferenced := map[report.Ref]bool{}
	for _, revision := range s.history {
		for namespace, names := range revision.listChunks(s.Namespace) {
			for _, name := range names {
				isReferenced[report.Ref{Kind: kube.Secret.Kind, Namespace: namespace, Name: name}] = true
			}
		}
	}
	unreferenced := slices.DeleteFunc(pending.existing, func(secret *kube.Live) bool { return isReferenced[secret.GetRef()] })
	if err := s.Chunks().deleteSecrets(ctx, unreferenced); err != nil && ctx.Err() == nil { // the next revision retries
		s.progress.LogWarningf(report.Source{}, s.GetRef(), "revisions beyond history_limit were not deleted: %v", err)
	}
	return nil
}

func (h History) listChunkNamespaces(releaseNamespace string) []string {
	namespaces := []string{releaseNamespace}
	for _, revision := range h {
		namespaces = slices.AppendSeq(namespaces, maps.Keys(revision.OtherChunks))
	}
	return slices.Compact(slices.Sorted(slices.Values(namespaces)))
}

// DeleteRevisions deletes all chunk Secrets. If that is forbidden, it only warns, as StoreRevision does not require them either.
func (s *Store) DeleteRevisions(ctx context.Context) error {
	if s.Name == "" {
		return nil
	}
	secrets, err := s.Chunks().listChunkSecrets(ctx, s.history.listChunkNamespaces(s.Namespace))
	if apierrors.IsForbidden(err) && !slices.ContainsFunc(s.history, Revision.HasContent) {
		return nil
	}
	err = cmp.Or(s.Chunks().deleteSecrets(ctx, secrets), err)
	if failures := report.ListFailures(err); apierrors.IsForbidden(err) || len(failures) > 0 && failures[0].Reason == report.Rejected {
		s.progress.LogWarningf(report.Source{}, s.GetRef(), "the Secrets with the label %s=%s were not deleted: %s", chunkLabel, s.Name, failures[0].Message)
		return nil
	}
	return err
}
