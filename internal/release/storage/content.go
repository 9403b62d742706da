package storage

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// ChunkStore reads and writes the Secrets that hold the content of a release's revisions.
type ChunkStore struct {
	Key
	client *kube.Client
}

// Chunks returns the ChunkStore of the release.
func (s *Store) Chunks() ChunkStore { return ChunkStore{s.Key, s.client} }

// Clusters store these names in the Secret of each chunk.
const (
	chunkSecretType = "gkeup/history"
	chunkLabel      = "gkeup/history"
	chunkKey        = "chunk.gz"
	// digestAnnotation is not part of the Secret's name, because the record lists that name,
	// and a digest would let a user who cannot read Secrets test guesses of their values.
	digestAnnotation = "gkeup/sha256"
)

// maxConcurrentUploads limits the number of chunks in memory.
const maxConcurrentUploads = 8

// listChunkSecrets returns the metadata of the release's chunk Secrets in namespaces. With an error, it returns those that it could list.
func (s ChunkStore) listChunkSecrets(ctx context.Context, namespaces []string) ([]*kube.Live, error) {
	lists, err := task.MapConcurrently(ctx, namespaces, func(namespace string) ([]*kube.Live, error) {
		labels := chunkLabel + "=" + s.getStorageLabelValue(namespace)
		return s.client.ListLiveObjects(ctx, kube.Query{Resource: kube.Secrets, Namespace: namespace, Labels: labels, MetadataOnly: true})
	})
	return slices.Concat(lists...), err
}

// uploadParts creates a Secret for each chunk of parts that is not in existing. It returns the names of all chunks in order, by namespace.
func (s ChunkStore) uploadParts(ctx context.Context, parts map[string]plan.Desired, existing []*kube.Live) (map[string][]string, error) {
	type chunkID struct{ namespace, digest string }
	namesByID := map[chunkID]string{}
	for _, secret := range existing {
		if isUnmodifiedChunk(secret) {
			namesByID[chunkID{secret.GetNamespace(), kube.GetAnnotation(secret.Unstructured, digestAnnotation)}] = secret.GetName()
		}
	}
	uploads, ctx := errgroup.WithContext(ctx)
	uploads.SetLimit(maxConcurrentUploads)
	names := map[string][]string{}
	var encodeErr error
	for namespace, part := range parts {
		err := encodeChunks(part, func(chunk []byte) {
			id := chunkID{namespace, computeDigest(chunk)}
			if namesByID[id] == "" {
				name := s.GetObjectName() + "." + strings.ToLower(rand.Text()[:10])
				namesByID[id] = name
				uploads.Go(func() error {
					return s.createChunkSecret(ctx, kube.Secrets.NewObject(namespace, name), id.digest, chunk)
				})
			}
			names[namespace] = append(names[namespace], namesByID[id])
		})
		encodeErr = cmp.Or(encodeErr, err)
	}
	if err := cmp.Or(uploads.Wait(), encodeErr); err != nil {
		return nil, err
	}
	return names, nil
}

// isUnmodifiedChunk reports whether secret is not terminating and gkeup still owns its data, so that its digest annotation is correct.
func isUnmodifiedChunk(secret *kube.Live) bool {
	return secret.GetDeletionTimestamp() == nil && kube.HasFieldOwner(secret.Unstructured, kube.FieldManager, "data", chunkKey)
}

func (s ChunkStore) createChunkSecret(ctx context.Context, secret *unstructured.Unstructured, digest string, chunk []byte) error {
	secret.SetLabels(map[string]string{chunkLabel: s.getStorageLabelValue(secret.GetNamespace())})
	secret.SetAnnotations(map[string]string{digestAnnotation: digest})
	secret.Object["type"], secret.Object["data"] = chunkSecretType, map[string]any{chunkKey: compressToBase64(chunk)}
	if _, err := s.client.CreateObject(ctx, kube.Secrets, secret, kube.WriteOptions{}); !apierrors.IsAlreadyExists(err) { // the result of a retry
		return err
	}
	return nil
}

func (s ChunkStore) deleteSecrets(ctx context.Context, secrets []*kube.Live) error {
	return task.ForEach(ctx, secrets, func(secret *kube.Live) error {
		_, err := s.client.DeleteObject(ctx, secret)
		return err
	})
}

// LoadRevision downloads the content of revision. It returns a failure if that was not stored, is corrupt or cannot be read. If only
// the part in another namespace is unavailable, as after the deletion of that, its objects are Unknown and partErr has the cause.
func (s ChunkStore) LoadRevision(ctx context.Context, revision Revision) (desired plan.Desired, partErr, err error) {
	if !revision.HasContent() {
		return desired, nil, s.newRevisionFailure(revision, report.Rejected,
			"has no stored objects: its run was interrupted, was forbidden to write Secrets, or had history_limit 0")
	}
	var parts []plan.Desired
	err = task.RunAll(ctx, func() (err error) {
		desired, err = s.loadPart(ctx, revision, s.Namespace)
		return err
	}, func() error {
		parts, partErr = task.MapConcurrently(ctx, slices.Sorted(maps.Keys(revision.OtherChunks)), func(namespace string) (plan.Desired, error) {
			return s.loadPart(ctx, revision, namespace)
		})
		return nil
	})
	if err != nil {
		return plan.Desired{}, nil, err
	}
	for _, part := range parts {
		mergePart(desired, part)
	}
	return addFormat2Charts(desired, revision.Charts), partErr, nil
}

func (s ChunkStore) loadPart(ctx context.Context, revision Revision, namespace string) (plan.Desired, error) {
	chunks, err := task.MapConcurrently(ctx, revision.listChunks(s.Namespace)[namespace], func(name string) ([]byte, error) {
		return s.loadChunk(ctx, revision, namespace, name)
	})
	if err != nil {
		return plan.Desired{}, err
	}
	part, err := decodeChunks(chunks)
	if err != nil {
		return part, s.newRevisionFailure(revision, report.Errored, "is corrupt: "+err.Error())
	}
	return part, nil
}

func (s ChunkStore) loadChunk(ctx context.Context, revision Revision, namespace, name string) ([]byte, error) {
	secret, err := s.client.GetObject(ctx, kube.Secrets, namespace, name)
	switch {
	case apierrors.IsForbidden(err):
		failure := s.newRevisionFailure(revision, report.Rejected, "cannot be read: getting Secrets in the namespace "+namespace+" is forbidden")
		failure.Hint = "use an identity that can get them"
		return nil, failure
	case err != nil:
		return nil, fmt.Errorf("reading revision %d: %w", revision.Number, err)
	case secret == nil:
		return nil, s.newRevisionFailure(revision, report.Errored, "is corrupt: Secret "+name+" is not found in the namespace "+namespace)
	}
	chunk, err := decompressField(kube.GetMap(secret.Object, "data"), chunkKey, maxChunkBytes)
	if err != nil || computeDigest(chunk) != kube.GetAnnotation(secret, digestAnnotation) {
		return nil, s.newRevisionFailure(revision, report.Errored, "is corrupt: the data of Secret "+name+" does not match its digest")
	}
	return chunk, nil
}

func (s ChunkStore) newRevisionFailure(revision Revision, reason, predicate string) *report.Failure {
	return &report.Failure{
		Ref: s.GetRef(), Reason: reason, Message: fmt.Sprintf("revision %d %s", revision.Number, predicate),
		Hint: "select another revision, or apply the manifests of this one",
	}
}
