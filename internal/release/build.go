// Package release computes the Plan of a release from a Desired and a Snapshot. It uses no network,
// clock or random source. Every command that changes or inspects a release is an input to Build.
package release

import (
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gkeup/gkeup/internal/google/resource"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/release/canary"
	"github.com/gkeup/gkeup/internal/release/deletion"
	"github.com/gkeup/gkeup/internal/release/diff"
	"github.com/gkeup/gkeup/internal/release/schedule"
	"github.com/gkeup/gkeup/internal/release/snapshot"
)

// Options are the inputs that apply to every plan of a run.
type Options struct {
	AllowDelete              policy.Patterns
	Adopt, RevertEdits, Wait bool
	// AddonKinds are the kinds whose CRDs the cluster's add-ons install.
	AddonKinds []schema.GroupKind
	// Google is added to the inventory of Google Cloud resources in the record.
	Google resource.Inventory
	// Now is the start of a TTL.
	Now time.Time
}

// Build runs the planning passes on resolved, the result of Resolve for desired. It returns nil while live is incomplete: the caller
// adds the missing responses and calls it again. The error joins every reason to reject the run; a Plan that comes with it is for display only.
func Build(desired plan.Desired, resolved []plan.Object, live *snapshot.Snapshot, options Options) (*plan.Plan, error) {
	objects, checks := canary.SplitChecks(diff.AttachLiveState(resolved, live))
	byID := plan.Index(objects)
	candidates := deletion.ListCandidates(byID, desired.Charts, live)
	expiry, messages, expiryErr := resolveExpiry(desired, objects, live, options.Now)
	diffOptions := diff.Options{
		AllowDelete: options.AllowDelete, Rerun: desired.Rerun, Adopt: options.Adopt, RevertEdits: options.RevertEdits,
		Wait: options.Wait, IsEphemeral: !expiry.IsZero(), AddonKinds: options.AddonKinds,
	}
	autoscaleErr := diff.MarkAutoscaled(objects, candidates, live)
	if !live.IsComplete() {
		return nil, nil
	}

	groups := diff.GroupObjects(objects, desired, live)
	messages = append(messages, diff.SkipSharedCRDs(objects, desired.Charts, live.Key, diffOptions)...)
	diff.CheckOwnership(objects, live.Key, diffOptions)
	decider := deletion.NewDecider(objects, live, options.AllowDelete, diffOptions.IsEphemeral)
	if desired.Operation == plan.Rollback {
		diff.ExcludeIrreversible(objects, options.AllowDelete)
	}
	diff.Compare(groups, byID, live, diffOptions)
	if desired.Operation == plan.Rollback {
		deletion.CancelUnstartedJobs(decider, slices.Concat(objects, candidates))
	}
	pruning := deletion.Prune(decider, desired, objects, candidates)
	if !live.IsComplete() {
		return nil, nil
	}

	diff.PlanHooks(groups, pruning.Candidates, live, diffOptions)
	deletion.CheckWrites(decider, objects)
	deletion.PlanHookCleanup(decider, objects)
	canaries, temporary := canary.Plan(desired, objects, checks, pruning.Candidates, live)
	states, statesErr := planChartStates(desired, objects, pruning, live)
	if !live.IsComplete() {
		return nil, nil
	}

	waves, err := schedule.AssignWaves(groups, byID)
	if err != nil {
		return nil, err
	}
	deletion.ResolvePortConflicts(decider, objects, pruning.Candidates)
	diff.ReportRejections(slices.Concat(objects, temporary), diffOptions)
	diff.CheckExcludedNeeds(objects, byID)
	errs := []error{expiryErr, autoscaleErr, statesErr, diff.CheckRerunPatterns(groups, desired.Rerun), deletion.CheckForget(desired, objects, pruning.Candidates)}
	if desired.Operation != plan.Delete {
		errs = append(errs, deletion.CheckMassPrune(decider, pruning.Candidates))
	}
	if options.Wait {
		diff.RejectBlockedRollouts(objects)
	}

	slices.SortStableFunc(objects, func(x, y *plan.Object) int { return x.Entry.Order - y.Entry.Order })
	assignEntries(objects, live)
	prepareWrites(objects, desired.Operation, live)
	p := newPlan(desired, objects, live, expiry, states.retainedCharts)
	p.Record.Google = live.Record.Google.Merge(options.Google)
	p.CommittedRecord.Google = p.Record.Google
	p.Objects = slices.Concat(temporary, p.Objects, checks)
	decisions := schedule.Release{
		Live: live, Groups: groups, Waves: waves, Objects: objects, HelmRevisions: deletion.ListHelmRevisions(decider, desired.Charts), Pruning: pruning,
		InitialStates: states.initial, FinalStates: states.final, AllowDelete: options.AllowDelete, Wait: options.Wait, AddonKinds: options.AddonKinds,
		Canaries: canaries,
	}
	addSteps(p, decisions, states.isDesiredChanged)
	p.Messages = slices.Concat(messages, listWarnings(p.Objects))
	for _, object := range p.Objects {
		errs = append(errs, object.Failures...)
	}
	return p, errors.Join(errs...)
}

// addSteps adds the objects that are not desired to p, decides what the run stores, and sets p.Steps.
func addSteps(p *plan.Plan, r schedule.Release, isChartStateChanged bool) {
	for _, object := range r.Objects {
		p.Objects = append(p.Objects, plan.Filter(object.Prerequisites, func(claim *plan.Object) bool { return claim.Patch != nil })...)
	}
	p.Objects = slices.Concat(p.Objects, r.Candidates, r.HelmRevisions)
	isNamed := r.Live.Key.Name != ""
	isRecordOutdated, isDesiredChanged := compareRecords(p, r.Live)
	r.HasChanges = len(p.ListChanges())+len(r.DeferredNamespaces) > 0
	r.HasWrites = r.HasChanges || r.InitialStates != nil || r.FinalStates != nil
	if p.IsDeletion() {
		r.HasWrites = r.HasWrites || r.RetainsDeletable && isNamed && isRecordOutdated || !r.RetainsDeletable && r.Live.HasStoredObjects
		p.Steps = schedule.Destroy(r)
		return
	}
	r.HasWrites = r.HasWrites || isNamed && isRecordOutdated
	// A rollback with no RollbackOf only undoes the writes of a failed run, so its Desired is partial.
	isStorable := isNamed && (p.Desired.Operation != plan.Rollback || p.Desired.RollbackOf != 0)
	r.BeginsRevision = isStorable && (r.HasChanges || isDesiredChanged || isChartStateChanged)
	completesEarlierRun := r.Live.History.IsLastRunUnsuccessful() || !p.Desired.IsPartial && r.Live.History.HasUnverifiedWrites()
	r.StoresRevision = r.BeginsRevision || isStorable && completesEarlierRun
	r.StoresAdoption = isStorable && p.Desired.BeforeAdoption != nil
	p.Steps = schedule.Deploy(r)
}
