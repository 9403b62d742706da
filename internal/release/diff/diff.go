// Package diff holds the planning passes that decide which desired objects are written.
// It uses no network, clock or random source. Package release calls the passes in order.
package diff

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/release/snapshot"
)

// Options are the inputs of a run that the passes read.
type Options struct {
	AllowDelete, Rerun policy.Patterns
	Adopt, RevertEdits bool
	// Wait is the input of that name.
	Wait bool
	// IsEphemeral is true if the release has an expiry after the run.
	IsEphemeral bool
	// AddonKinds are the kinds whose CRDs the cluster's add-ons install.
	AddonKinds []schema.GroupKind
}

// AttachLiveState returns a copy of each of resolved with Live, Terminating, ReadErr, Recorded and IsNamespaceMissing set.
// It skips the objects whose Role forbids their write.
func AttachLiveState(resolved []plan.Object, live *snapshot.Snapshot) []*plan.Object {
	recorded := make(map[kube.ID]plan.Entry, len(live.Record.Entries))
	for _, entry := range live.Record.Entries {
		id := live.ResolveEntryID(entry)
		entry.Namespace = id.Namespace
		recorded[id] = entry
	}
	isMissing := ListMissingNamespaces(resolved, live)
	objects := make([]*plan.Object, len(resolved))
	for i, object := range resolved {
		object.Live = live.Objects[object.ID]
		object.ReadErr = live.ReadErrors[object.ID]
		object.Recorded = recorded[object.ID]
		object.IsNamespaceMissing = isMissing[object.ID.Namespace]
		if object.Live != nil && (object.Live.GetDeletionTimestamp() != nil || object.IsNamespaceMissing) {
			object.Terminating, object.Live = object.Live, nil
		}
		object.IsSkipped = object.Role.IsExcluded() || object.Role == plan.CreateOnly && object.Live != nil
		objects[i] = &object
	}
	return objects
}

// ListMissingNamespaces returns the namespaces among objects that are absent or terminating.
func ListMissingNamespaces(objects []plan.Object, live *snapshot.Snapshot) map[string]bool {
	isMissing := map[string]bool{}
	for i := range objects {
		if id := objects[i].ID; id.GroupKind == kube.Namespace {
			isMissing[id.Name] = live.Objects[id] == nil || live.Objects[id].GetDeletionTimestamp() != nil
		}
	}
	return isMissing
}
