package storage

import (
	"context"
	"slices"
	"time"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
)

// Summary describes a release without its inventory.
type Summary struct {
	Key
	// Expiry is zero for a release that never expires, or whose expiry is corrupt.
	Expiry time.Time
	// History is empty if it is corrupt or in an unsupported format.
	History History
	// HasCanary is true if the inventory has an object of a canary.
	HasCanary bool
}

// ListReleases returns the releases of namespace, or of the whole cluster if it is empty.
func ListReleases(ctx context.Context, client *kube.Client, namespace string) ([]Summary, error) {
	configMaps, _, err := client.ListObjects(ctx, kube.Query{Resource: kube.ConfigMaps, Namespace: namespace, Labels: recordLabel})
	var summaries []Summary
	for _, configMap := range configMaps {
		if key := (Key{configMap.GetNamespace(), kube.GetLabel(configMap, recordLabel)}); configMap.GetName() == key.GetObjectName() {
			expiry, _ := decodeExpiry(configMap)
			history, _ := decodeOptionalKey[History](configMap, historyKey)
			entries, _ := decodeKey[[]plan.Entry](configMap, entriesKey)
			hasCanary := slices.ContainsFunc(entries, func(entry plan.Entry) bool { return entry.IsCanary })
			summaries = append(summaries, Summary{key, expiry, history, hasCanary})
		}
	}
	return summaries, err
}

// ResolvePendingStatus returns history with its pending revision marked as failed if the release's lock is free or has expired,
// which means that its run was killed. If the Lease cannot be read, the revision stays pending.
func ResolvePendingStatus(ctx context.Context, client *kube.Client, key Key, history History) History {
	if history.GetCurrent().Status != StatusPending {
		return history
	}
	lock := leaseLock{client: client, key: key}
	if lock.readLease(ctx) != nil || lock.getHolder() != "" && !lock.isExpired(kube.GetTime(lock.lease.Object, "spec.renewTime")) {
		return history
	}
	return history.replaceStatus(StatusPending, StatusFailed)
}
