package storage

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// failureWriteTimeout limits the time that a failed run spends on storing its revision.
const failureWriteTimeout = 10 * time.Second

// contentUpload stores the content of a pending revision in the background. The other fields are set when done is closed.
type contentUpload struct {
	cancel func()
	done   chan struct{}
	// existing are the chunk Secrets from before the upload.
	existing []*kube.Live
	chunks   []string
	err      error
}

// History returns the release's revisions. The caller must not modify them.
func (s *Store) History() History { return s.history }

// BeginRevision adds a pending revision to the history, and starts the upload of its content, which the caller must
// no longer modify. Call it with the lock, and then WriteRecord, before the first write of an object.
func (s *Store) BeginRevision(ctx context.Context, draft Draft) {
	if s.Name == "" || s.upload != nil {
		return
	}
	shouldListChunks := draft.HistoryLimit > 0 || slices.ContainsFunc(s.history, Revision.HasContent)
	s.history = s.history.appendPending(draft, time.Now())
	ctx, cancel := context.WithCancel(ctx)
	upload := &contentUpload{cancel: cancel, done: make(chan struct{})}
	s.upload = upload
	go func() {
		defer close(upload.done)
		if shouldListChunks {
			upload.existing, upload.err = s.listChunkSecrets(ctx)
		}
		if upload.err == nil && draft.HistoryLimit > 0 {
			upload.chunks, upload.err = s.uploadChunks(ctx, draft.Objects, upload.existing)
		}
	}()
}

// FinishRevision stores the result of the pending revision, deletes the revisions beyond draft.HistoryLimit, and returns the
// number of the current revision, or 0. Without a pending revision it sends no request, unless a successful run follows
// an unsuccessful revision: it then stores draft, which is what now runs. A failure to store content is only a warning.
func (s *Store) FinishRevision(ctx context.Context, draft Draft, isSuccessful bool) (number int, err error) {
	if current := s.history.GetCurrent(); s.upload == nil {
		if !isSuccessful || current.Number == 0 || current.IsSuccessful() {
			return current.Number, nil
		}
		if canWrite, err := s.acquireLockForWrite(ctx); !canWrite {
			return current.Number, err
		}
		s.BeginRevision(ctx, draft)
	}
	if isSuccessful {
		err = s.finishPendingRevision(ctx, draft.HistoryLimit, true)
	} else { // the run already has an error, and the next run marks a pending revision as failed
		ctx, cancel := context.WithTimeout(ctx, failureWriteTimeout)
		defer cancel()
		_ = s.finishPendingRevision(ctx, draft.HistoryLimit, false)
	}
	return s.history.GetCurrent().Number, err
}

func (s *Store) finishPendingRevision(ctx context.Context, historyLimit int, isSuccessful bool) error {
	upload := s.upload
	defer context.AfterFunc(ctx, upload.cancel)()
	<-upload.done
	upload.cancel()
	s.upload = nil
	if s.record.configMap == nil || s.record.isCorrupt || s.history.GetCurrent().Status != StatusPending { // the record was not written, or was deleted
		return nil
	}
	s.history = s.history.finishPending(isSuccessful, upload.chunks).trimToLimit(historyLimit)
	if err := s.WriteRecord(ctx, s.record.Record); err != nil {
		return err
	}
	if upload.err != nil && historyLimit > 0 && ctx.Err() == nil {
		s.progress.LogWarningf(report.Source{}, s.GetRef(), "revision %d cannot be a rollback target, because its objects were not stored: %v; "+
			"allow list, create and delete on Secrets, or set history_limit to 0", s.history.GetCurrent().Number, upload.err)
	}
	isReferenced := map[string]bool{}
	for _, revision := range s.history {
		for _, name := range revision.Chunks {
			isReferenced[name] = true
		}
	}
	unreferenced := slices.DeleteFunc(upload.existing, func(secret *kube.Live) bool { return isReferenced[secret.GetName()] })
	if err := s.deleteChunkSecrets(ctx, unreferenced); err != nil && ctx.Err() == nil { // the next revision retries
		s.progress.LogWarningf(report.Source{}, s.GetRef(), "revisions beyond history_limit were not deleted: %v", err)
	}
	return nil
}

// deleteHistory deletes all chunk Secrets. If that is forbidden, it only warns, as BeginRevision does not require them either.
func (s *Store) deleteHistory(ctx context.Context) error {
	secrets, err := s.listChunkSecrets(ctx)
	if apierrors.IsForbidden(err) && !slices.ContainsFunc(s.history, Revision.HasContent) {
		return nil
	}
	if err == nil {
		err = s.deleteChunkSecrets(ctx, secrets)
	}
	if failures := report.ListFailures(err); apierrors.IsForbidden(err) || len(failures) > 0 && failures[0].Reason == report.Rejected {
		s.progress.LogWarningf(report.Source{}, s.GetRef(), "the Secrets with the label %s=%s were not deleted: %s", chunkLabel, s.Name, failures[0].Message)
		return nil
	}
	return err
}
