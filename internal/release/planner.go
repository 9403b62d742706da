// Package release connects the pure planner to a cluster: it reads the live
// state, makes the requests that the planner needs, and plans under the lock.
package release

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/release/images"
	"github.com/gkeup/gkeup/internal/release/plan"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/sensitive"
	"github.com/gkeup/gkeup/internal/ssa"
	"github.com/gkeup/gkeup/internal/task"
)

// webhookTimeout is how long a dry run is retried while a webhook outside the release is unavailable.
const webhookTimeout = time.Minute

// Planner builds plans for the release of Store. It writes nothing.
type Planner struct {
	// Store is nil if there is no cluster to read. Every object is then planned as a create.
	Store   *storage.Store
	Options plan.Options
	// Secrets receives the sensitive values of the live objects.
	Secrets sensitive.Registry
	// SetImages, if not nil, returns objects with their final image references. stored is storage.Record.Images.
	SetImages func(ctx context.Context, objects []kube.Object, getLive func(kube.ID) *unstructured.Unstructured, stored map[string]string) ([]kube.Object, error)

	prefetch prefetch
}

// PlanApply plans to make the release hold the declared objects. It also returns those
// with their final image references. The Plan may come with an error; see plan.Build.
func (p Planner) PlanApply(ctx context.Context, declared []kube.Object) (*plan.Plan, []kube.Object, error) {
	p.Options.Now, p.Options.NameSeed = time.Now(), rand.Text()
	live, isNamespaceMissing := plan.LiveState{IsOffline: true, Discovery: &kube.Discovery{}}, cmp.Or(p.Options.Namespace, metav1.NamespaceDefault) != metav1.NamespaceDefault
	if p.Store != nil {
		live, isNamespaceMissing = p.newLiveState(), p.Store.IsNamespaceMissing()
	}
	desired, err := plan.ResolveDesired(declared, p.Options, live.Discovery, isNamespaceMissing)
	if err == nil && p.Store != nil {
		err = p.readLiveState(ctx, desired, &live)
	}
	if err != nil {
		return nil, nil, err
	}
	declared, isChanged, err := p.resolveImages(ctx, declared, desired, live)
	if isChanged {
		desired, err = plan.ResolveDesired(declared, p.Options, live.Discovery, isNamespaceMissing)
	}
	if err != nil {
		return nil, nil, err
	}
	p.Options.Images = images.CollectStoredImages(declared)
	built, err := p.buildPlan(ctx, desired, live)
	return built, declared, err
}

// resolveImages returns a copy of declared with the result of SetImages, which needs the namespaces of desired.
func (p Planner) resolveImages(ctx context.Context, declared []kube.Object, desired []plan.DesiredObject, live plan.LiveState) (_ []kube.Object, isChanged bool, _ error) {
	if p.SetImages == nil {
		return declared, false, nil
	}
	located := slices.Clone(declared)
	for i := range located {
		if namespace := desired[i].ID.Namespace; namespace != located[i].GetNamespace() {
			located[i].Unstructured = kube.WithField(located[i].Unstructured, namespace, "metadata", "namespace")
		}
	}
	updated, err := p.SetImages(ctx, located, func(id kube.ID) *unstructured.Unstructured {
		if object := live.Objects[id]; object != nil {
			return object.Unstructured
		}
		return nil
	}, live.Record.Images)
	for i := range updated {
		if updated[i].Unstructured == located[i].Unstructured {
			updated[i] = declared[i]
		} else {
			isChanged = true
		}
	}
	return updated, isChanged, err
}

// PlanDestroy plans to delete the recorded objects or, for a run without a release, the declared ones. The hooks run around that.
func (p Planner) PlanDestroy(ctx context.Context, declared, hooks []kube.Object) (*plan.Plan, error) {
	live := p.newLiveState()
	p.Options.NameSeed = rand.Text()
	if p.Store.Name == "" {
		desired, err := plan.ResolveDesired(declared, p.Options, live.Discovery, false)
		if err != nil {
			return nil, err
		}
		created, _, err := plan.Build(desired, plan.LiveState{IsOffline: true, Discovery: live.Discovery}, p.Options)
		if err != nil {
			return nil, err
		}
		live.Record = created.BuildCommittedRecord(created.GetInitialStates())
	}
	p.Options.IsDestroy, p.Options.Charts, p.Options.Images = true, nil, live.Record.Images
	desired, err := plan.ResolveDesired(hooks, p.Options, live.Discovery, false)
	if err == nil {
		err = p.readLiveState(ctx, desired, &live)
	}
	if err != nil {
		return nil, err
	}
	return p.buildPlan(ctx, desired, live)
}

// PlanPrune plans to delete only the objects ids of record, as far as the deletion policy permits.
func (p Planner) PlanPrune(ctx context.Context, record storage.Record, ids map[kube.ID]bool) (*plan.Plan, error) {
	live := p.newLiveState()
	live.Record, p.Options.PruneOnly, p.Options.Images = record, ids, record.Images
	if err := p.readLiveObjects(ctx, nil, &live); err != nil {
		return nil, err
	}
	return p.buildPlan(ctx, nil, live)
}

func (p Planner) readLiveState(ctx context.Context, desired []plan.DesiredObject, live *plan.LiveState) error {
	if err := p.readLiveObjects(ctx, desired, live); err != nil || !p.shouldRebuildRecord(*live) {
		return err
	}
	return p.rebuildRecord(ctx, desired, live)
}

func (p Planner) newLiveState() plan.LiveState {
	live := plan.LiveState{
		Discovery: p.Store.Client().GetDiscovery(), Namespace: p.Store.GetNamespace(), HasStoredObjects: p.Store.HasStoredObjects(),
		Objects: map[kube.ID]*kube.Live{}, ReadErrors: map[kube.ID]error{}, DryRuns: map[plan.DryRunKey]ssa.Prediction{},
	}
	live.Record, live.HasRecord = p.Store.GetRecord()
	return live
}

// buildPlan alternates between plan.Build and one concurrent round of the requests that it returns.
func (p Planner) buildPlan(ctx context.Context, desired []plan.DesiredObject, live plan.LiveState) (*plan.Plan, error) {
	for {
		built, requests, err := plan.Build(desired, live, p.Options)
		if requests.IsEmpty() {
			return built, err
		}
		keys := slices.Collect(maps.Keys(requests.DryRuns))
		var predictions []ssa.Prediction
		err = task.RunAll(ctx,
			func() error { return p.Store.Client().ListObjectsInBatch(ctx, requests.Lists, live.Lists) },
			func() (err error) {
				predictions, err = task.MapConcurrently(ctx, keys, func(key plan.DryRunKey) (ssa.Prediction, error) {
					return p.sendDryRun(ctx, key.Type, requests.DryRuns[key], desired), nil
				})
				return err
			})
		if err != nil {
			return nil, err
		}
		for i, key := range keys {
			live.DryRuns[key] = predictions[i]
		}
	}
}

func (p Planner) sendDryRun(ctx context.Context, dryRunType plan.DryRunType, request ssa.Request, desired []plan.DesiredObject) (prediction ssa.Prediction) {
	client := p.Store.Client()
	deadline := time.Now().Add(min(webhookTimeout, client.Timeout))
	prediction.Rejection = task.RetryWhile(ctx, func() error {
		switch dryRunType {
		case plan.DryRunCreate:
			return ssa.DryRunCreate(ctx, client, request)
		case plan.DryRunCreateInDefaultNamespace:
			return ssa.DryRunCreateInDefaultNamespace(ctx, client, request)
		case plan.DryRunExpandClaim:
			_, err := client.UpdateObject(ctx, request.Resource, request.Desired, kube.WriteOptions{DryRun: true})
			return err
		case plan.DryRunReplace:
			return ssa.DryRunReplace(ctx, client, request)
		}
		prediction = ssa.PredictUpdate(ctx, client, request)
		return prediction.Rejection
	}, func(err error) bool {
		_, isInRelease := plan.FindWebhookConfiguration(desired, err)
		return kube.IsWebhookUnavailable(err) && !isInRelease && time.Now().Before(deadline)
	})
	if prediction.Live != nil && prediction.Live != request.Live {
		sensitive.RegisterValues(p.Secrets, prediction.Live)
	}
	return prediction
}
