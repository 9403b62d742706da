// Package storage reads and writes the state that a release keeps in its namespace:
// the record, a ConfigMap with the inventory, the expiry and the history; the content
// of each revision, in Secrets; and the lock, a Lease. docs/storage.md specifies the format.
package storage

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// CleanupGracePeriod is how long each cleanup request may continue after a cancellation.
const CleanupGracePeriod = 1500 * time.Millisecond

// Store caches the record, the Lease and the namespace of one release. For a Key without
// a Name it has only the namespace, and its write methods do nothing. Only the client
// that Client returns is safe for concurrent use.
type Store struct {
	Key
	client   *kube.Client
	progress report.Progress
	lock     *leaseLock
	record   storedRecord
	// history is what the next WriteRecord stores.
	history   History
	namespace *unstructured.Unstructured // nil if absent
	// isSuperseded is set once a write has found that another run wrote the release after this run read it.
	isSuperseded bool
}

// Open reads the Lease, the record and the namespace of key concurrently. It needs no discovery.
// lockHolder identifies this run in the Lease, and progress receives the events of a wait for the lock.
func Open(ctx context.Context, client *kube.Client, key Key, lockHolder string, progress report.Progress) (*Store, error) {
	s := &Store{Key: key, progress: progress, lock: newLeaseLock(client, key, lockHolder, progress)}
	s.client = client.WithWriteGuard(s.lock.checkOwnership)
	return s, s.readState(ctx, func() error { return s.lock.readLease(ctx) })
}

// OpenForPlan is Open for a run that takes no lock, and whose user need not be allowed to read the Lease.
func OpenForPlan(ctx context.Context, client *kube.Client, key Key) (*Store, error) {
	s := &Store{Key: key, client: client, lock: &leaseLock{client: client, key: key}}
	return s, s.readState(ctx, func() error {
		_ = s.lock.readLease(ctx) // it only shows that a release without a record has existed
		return nil
	})
}

func (s *Store) readState(ctx context.Context, readLease func() error) error {
	reads := []func() error{func() error { return s.readNamespace(ctx) }}
	if s.Name != "" {
		reads = append(reads, readLease, func() error { return s.reloadRecord(ctx) })
	}
	err := task.RunAll(ctx, reads...)
	s.resetStateIfNamespaceMissing()
	return err
}

// OpenReadOnly reads only the record of key, which Kubernetes' view role permits. The caller must not lock or write.
func OpenReadOnly(ctx context.Context, client *kube.Client, key Key) (*Store, error) {
	s := &Store{Key: key, client: client, namespace: kube.Namespaces.NewObject("", key.Namespace), lock: &leaseLock{}}
	return s, s.reloadRecord(ctx)
}

// Client returns a client whose writes fail once this run has lost the lock.
func (s *Store) Client() *kube.Client { return s.client }

// Record returns the record as last read or written. The caller must not modify its entries.
func (s *Store) Record() (record plan.Record, exists bool) {
	return s.record.Record, s.record.configMap != nil
}

// History returns the release's revisions. The caller must not modify them.
func (s *Store) History() History { return s.history }

// IsRecordCorrupt reports whether a part of the record could not be decoded. Record then returns the other parts.
func (s *Store) IsRecordCorrupt() bool { return s.record.isCorrupt }

// NamespaceObject returns the release namespace, or nil if it is absent. It has no UID if reading it is forbidden.
func (s *Store) NamespaceObject() *unstructured.Unstructured { return s.namespace }

// SetNamespace replaces the cached release namespace after the caller has created it.
func (s *Store) SetNamespace(namespace *unstructured.Unstructured) { s.namespace = namespace }

// IsNamespaceMissing reports whether the release namespace is absent or terminating.
func (s *Store) IsNamespaceMissing() bool {
	return s.namespace == nil || s.namespace.GetDeletionTimestamp() != nil
}

// HasStoredObjects reports whether the record or the Lease exists.
func (s *Store) HasStoredObjects() bool {
	return s.record.configMap != nil || s.lock.isHeld() || s.lock.lease != nil
}

// IsLockedByOther reports whether another run held the lock when the Lease was last read.
func (s *Store) IsLockedByOther() bool { return !s.lock.isHeld() && s.lock.getHolder() != "" }

// AcquireLock waits for the lock. isStale is true if another run may have changed the release since it
// was read: the cached state is then current again, and earlier plans are invalid. If that run deleted
// the namespace, the lock is not acquired.
func (s *Store) AcquireLock(ctx context.Context) (isStale bool, err error) {
	if s.Name == "" || s.lock.isHeld() {
		return false, nil
	}
	var current storedRecord
	err = task.RunAll(ctx,
		func() (err error) { isStale, err = s.lock.acquireLease(ctx); return err },
		// Open read the Lease and the record concurrently, so another run may have ended between the two reads.
		func() (err error) { current, err = s.readRecord(ctx); return err })
	switch {
	case errors.Is(err, errNamespaceMissing):
		return true, s.reopenAfterNamespaceDeletion(ctx)
	case err != nil || !isStale && getResourceVersion(current.configMap) == getResourceVersion(s.record.configMap):
		return false, err
	}
	if err = s.reloadRecord(ctx); err != nil {
		return true, err
	}
	if err = s.readNamespace(ctx); err == nil {
		s.resetStateIfNamespaceMissing()
	}
	return true, err
}

// reopenAfterNamespaceDeletion clears the cached state, and acquires the lock if another run has recreated the namespace.
func (s *Store) reopenAfterNamespaceDeletion(ctx context.Context) error {
	previous := s.namespace
	s.record, s.history, s.lock.lease = storedRecord{}, nil, nil
	if err := s.readNamespace(ctx); err != nil || s.IsNamespaceMissing() {
		return err
	}
	if previous != nil && previous.GetUID() == s.namespace.GetUID() { // a user who cannot read it cannot create it either
		return errNamespaceMissing
	}
	_, err := s.AcquireLock(ctx)
	return err
}

// ReleaseLock releases the lock if this run holds it. It continues for CleanupGracePeriod after ctx is cancelled.
func (s *Store) ReleaseLock(ctx context.Context) { s.lock.releaseLease(ctx) }

// StopLockRenewal returns an error if this run has lost the lock, and otherwise stops renewing the Lease
// without releasing it. Call it before deleting the release namespace, which deletes the Lease.
func (s *Store) StopLockRenewal(ctx context.Context) error {
	err := s.lock.checkOwnership(ctx)
	if err == nil {
		s.lock.stopRenewal()
	}
	return err
}

// WriteRecord stores record and the history, if either has changed. It continues for CleanupGracePeriod after ctx is
// cancelled. It acquires the lock if necessary; if the state is then stale, this and later calls write nothing.
func (s *Store) WriteRecord(ctx context.Context, record plan.Record) error {
	if s.Name == "" || s.record.isUnchangedBy(record, s.history) {
		return nil
	}
	if canWrite, err := s.acquireLockForWrite(ctx); !canWrite {
		return err
	}
	ctx, cancel := task.NewGracePeriodContext(ctx, CleanupGracePeriod)
	defer cancel()
	configMap, err := encodeRecord(s.Key, record, s.history)
	if err != nil {
		return err
	}
	configMap, err = compareAndSwap(ctx, s.client, kube.ConfigMaps, s.record.configMap, configMap)
	if isWriteConflict(err) { // after a lost response, the retry conflicts with the first attempt
		if current, readErr := s.readRecord(ctx); readErr == nil && current.isUnchangedBy(record, s.history) {
			configMap, err = current.configMap, nil
		}
	}
	if err != nil {
		return s.newObject(kube.ConfigMaps).WrapRequestError("the release's record cannot be written", err)
	}
	record.Entries = sortEntries(record.Entries)
	s.record = storedRecord{Record: record, history: s.history, configMap: configMap}
	return nil
}

// acquireLockForWrite acquires the lock if necessary. canWrite is false, also in later calls, if the cached state was stale.
func (s *Store) acquireLockForWrite(ctx context.Context) (canWrite bool, err error) {
	if s.isSuperseded {
		return false, nil
	}
	isStale, err := s.AcquireLock(ctx)
	if s.isSuperseded = err != nil || isStale; s.isSuperseded {
		s.ReleaseLock(ctx)
	}
	return !s.isSuperseded, err
}

// DeleteRecord deletes the record and then the Lease. It fails if this run has lost the lock.
func (s *Store) DeleteRecord(ctx context.Context) error {
	if s.Name == "" {
		return nil
	}
	s.history = nil
	if s.record.configMap != nil {
		if _, err := s.client.DeleteObject(ctx, kube.ConfigMaps.NewLive(s.record.configMap)); err != nil {
			return err
		}
	}
	if err := s.StopLockRenewal(ctx); err != nil || s.lock.lease == nil {
		return err
	}
	_, err := s.client.DeleteObject(ctx, kube.Leases.NewLive(s.lock.lease))
	return err
}

func (s *Store) reloadRecord(ctx context.Context) (err error) {
	s.record, err = s.readRecord(ctx)
	s.history = s.record.history
	return err
}

func (s *Store) readRecord(ctx context.Context) (stored storedRecord, err error) {
	if stored.configMap, err = s.client.GetObject(ctx, kube.ConfigMaps, s.Namespace, s.GetObjectName()); stored.configMap != nil {
		stored, err = decodeRecord(stored.configMap)
	}
	if err != nil {
		return storedRecord{}, s.newObject(kube.ConfigMaps).WrapRequestError("the release's record cannot be read", err)
	}
	return stored, nil
}

// readNamespace caches the release namespace. If reading it is forbidden, it is assumed to exist.
func (s *Store) readNamespace(ctx context.Context) (err error) {
	if s.namespace, err = s.client.GetObject(ctx, kube.Namespaces, "", s.Namespace); apierrors.IsForbidden(err) {
		s.namespace, err = kube.Namespaces.NewObject("", s.Namespace), nil
	}
	return err
}

// resetStateIfNamespaceMissing stops lease renewal and clears the cached record and Lease
// if the release namespace is absent or terminating.
func (s *Store) resetStateIfNamespaceMissing() {
	if s.IsNamespaceMissing() {
		s.lock.stopRenewal()
		s.record, s.history, s.lock.lease = storedRecord{}, nil, nil
	}
}

// compareAndSwap writes next only if the server still has previous. A nil previous requires the object to be absent.
func compareAndSwap(ctx context.Context, client *kube.Client, resource kube.Resource, previous, next *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if previous == nil {
		return client.CreateObject(ctx, resource, next, kube.WriteOptions{})
	}
	next.SetResourceVersion(previous.GetResourceVersion())
	return client.UpdateObject(ctx, resource, next, kube.WriteOptions{})
}

func isWriteConflict(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

// getResourceVersion returns "" for a nil object.
func getResourceVersion(object *unstructured.Unstructured) string {
	if object == nil {
		return ""
	}
	return object.GetResourceVersion()
}
