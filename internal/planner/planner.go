// Package planner connects the pure planning passes to a cluster: it renders the
// charts, reads the live state, and sends the requests that the passes need. It writes nothing.
package planner

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/sensitive"
	"github.com/gkeup/gkeup/internal/ssa"
	"github.com/gkeup/gkeup/internal/task"
)

// Options configure the plans of one release.
type Options struct {
	release.Options
	Key storage.Key
	// Store is nil if there is no cluster to read. Every object is then planned as a create.
	Store      *storage.Store
	Reporter   *report.Reporter
	Selection  release.Selection
	Comparison Comparison
	// Inventory stands in for the entries of the record in a run without a release.
	Inventory []plan.Entry
}

// Planner builds one plan.
type Planner struct {
	Options
	live   *snapshot.Snapshot
	reader *reader
	// revisions caches loadRevision by number.
	revisions map[int]plan.Desired
}

// New returns a Planner for operation. It starts to list the recorded objects, so that this overlaps with the preparation of the Desired.
func New(ctx context.Context, options Options, operation plan.Operation) *Planner {
	p := &Planner{Options: options, live: snapshot.New(options.Key, &kube.Discovery{}), revisions: map[int]plan.Desired{}}
	p.Now = time.Now()
	live, store := p.live, options.Store
	if store == nil {
		live.IsOffline = true
		if cmp.Or(options.Key.Namespace, metav1.NamespaceDefault) == metav1.NamespaceDefault {
			live.Namespace = kube.Namespaces.NewObject("", metav1.NamespaceDefault)
		}
		return p
	}
	live.Discovery, live.Namespace, live.History = store.Client().GetDiscovery(), store.NamespaceObject(), store.History()
	live.Record, live.HasRecord = store.Record()
	live.HasStoredObjects = store.HasStoredObjects()
	if options.Key.Name == "" {
		live.Record.Entries = options.Inventory
	}
	p.reader = startReader(ctx, store, live, options.Reporter, operation != plan.Delete)
	return p
}

// Plan returns the plan from the live state to desired, whose images it sets with digests.
// A Plan that comes with an error is for display only, and may be nil.
func (p *Planner) Plan(ctx context.Context, desired plan.Desired, setImages ImageSetter) (*plan.Plan, error) {
	desired, err := p.addStoredObjects(ctx, desired)
	if err != nil {
		return nil, err
	}
	for _, object := range desired.Objects {
		sensitive.RegisterValues(p.Reporter, object.Unstructured)
	}
	nameSeed := rand.Text()
	resolved, err := release.Resolve(desired, p.live, nameSeed)
	if err == nil && p.reader != nil {
		err = p.reader.readObjects(ctx, desired, resolved)
	}
	if err != nil {
		return nil, err
	}
	isChanged, err := setImages(ctx, p, &desired)
	if isChanged && err == nil {
		resolved, err = release.Resolve(desired, p.live, nameSeed)
	}
	if err != nil {
		return nil, err
	}
	if p.Comparison == ByServerIfPermitted {
		p.excludeUnreadable(resolved)
	}
	for {
		built, err := release.Build(desired, resolved, p.live, p.Options.Options)
		if p.live.IsComplete() {
			return built, err
		}
		if err := p.sendMissingRequests(ctx, resolved); err != nil {
			return nil, err
		}
	}
}

// excludeUnreadable leaves the objects that the user may not read out of a plan that will not be executed.
func (p *Planner) excludeUnreadable(resolved []plan.Object) {
	for i, object := range resolved {
		if object.Role == plan.Managed && apierrors.IsForbidden(p.live.ReadErrors[object.ID]) {
			resolved[i].Role = plan.Excluded
			resolved[i].Warnings = []string{"not checked: reading it is forbidden"}
		}
	}
}

// addStoredObjects applies the transformations of desired that need earlier revisions. They load one only if they apply.
func (p *Planner) addStoredObjects(ctx context.Context, desired plan.Desired) (_ plan.Desired, err error) {
	load := func(consequence string) release.RevisionLoader {
		return func(revision storage.Revision) plan.Desired { return p.LoadRevision(ctx, revision, consequence) }
	}
	loadUnwritten := load("the next revision lacks the objects that this run does not write")
	if desired.Operation == plan.Apply && p.Comparison != Local {
		desired = release.KeepDroppedHooks(desired, p.live, loadUnwritten)
	}
	if p.Selection.IsPartial() {
		desired, err = release.Select(desired, loadUnwritten(p.live.History.GetNewestStored()), p.Selection, p.live)
	}
	if p.Comparison != Local {
		desired = release.AddDeleteHooks(desired, p.live, load("its delete hooks do not run"), p.AllowDelete)
	}
	return release.CompleteAdoption(desired, p.live, loadUnwritten), cmp.Or(context.Cause(ctx), err)
}

// LoadRevision returns what is available of the content of revision. It reports an error as a warning, with its consequence.
func (p *Planner) LoadRevision(ctx context.Context, revision storage.Revision, consequence string) plan.Desired {
	if desired, isLoaded := p.revisions[revision.Number]; isLoaded || !revision.HasContent() {
		return desired
	}
	desired, partErr, err := p.Store.Chunks().LoadRevision(ctx, revision)
	if ctx.Err() == nil {
		report.WarnAbout(p.Reporter, cmp.Or(err, partErr), consequence)
	}
	p.revisions[revision.Number] = desired
	return desired
}

// AssumeDeployed makes declared stand in for the record and the revision that a run without a release lacks.
func (p *Planner) AssumeDeployed(declared plan.Desired) error {
	empty := snapshot.New(p.Key, p.live.Discovery)
	empty.IsOffline, empty.Namespace = true, kube.Namespaces.NewObject("", p.Key.Namespace)
	resolved, err := release.Resolve(declared, empty, "")
	if err != nil {
		return err
	}
	created, err := release.Build(declared, resolved, empty, release.Options{})
	if err != nil {
		return err
	}
	p.live.Record.Entries = created.BuildCommittedRecord(created.NewStates()).Entries
	p.revisions[0] = declared
	return nil
}

// sendMissingRequests sends the requests that Build has asked for in one concurrent round.
func (p *Planner) sendMissingRequests(ctx context.Context, resolved []plan.Object) error {
	missing := p.live.Missing
	keys := slices.Collect(maps.Keys(missing.DryRuns))
	var responses []dryRunResponse
	err := task.RunAll(ctx,
		func() error { return kube.ListObjectsInBatch(ctx, p.Store.Client(), missing.Lists, p.live.Lists) },
		func() (err error) {
			responses, err = task.MapConcurrently(ctx, keys, func(key snapshot.DryRunKey) (dryRunResponse, error) {
				return p.sendDryRun(ctx, key.Type, missing.DryRuns[key], resolved), nil
			})
			return err
		})
	if err != nil {
		return err
	}
	for i, key := range keys {
		p.live.DryRuns[key] = responses[i].Prediction
		p.live.IsComparedLocally[key.ID] = responses[i].isLocal
	}
	p.live.Missing = snapshot.Requests{Lists: map[kube.Query]bool{}, DryRuns: map[snapshot.DryRunKey]ssa.Request{}}
	return nil
}
