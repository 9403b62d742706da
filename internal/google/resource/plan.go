package resource

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/google/client"
	"github.com/gkeup/gkeup/internal/google/schema"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/report"
)

// Options are the inputs of a plan other than the documents.
type Options struct {
	// Project is that of the documents without metadata.project.
	Project string
	Owner   Owner
	// IsDestroy plans the deletion of everything that Owner created.
	IsDestroy bool
	// ManagesCluster is true if the run applies a Cluster document or, with IsDestroy, if the cluster does not remain.
	ManagesCluster bool
	// IsEphemeral is true if a ttl applies to the cluster or the release. MakesPermanent is true for ttl: never.
	IsEphemeral, MakesPermanent bool
	// Adopt permits updates of a resource that has another owner.
	Adopt       bool
	AllowDelete policy.Patterns
	// IsSelected, if set, reports whether the inputs only and skip select a document.
	IsSelected func(report.Ref) bool
	// ClusterReferences are the paths of the network and subnetwork, and the node service accounts, of a cluster that remains.
	ClusterReferences []string
	// Inventory is what earlier runs stored. Only IsDestroy reads it.
	Inventory Inventory
}

// Inventory is what a release stores, so that it can be destroyed without its manifests. Its JSON form is a stored format.
type Inventory struct {
	Projects []string `json:"projects,omitempty"`
	// Grants are those that gkeup added. A binding has no description that could hold a marker.
	Grants []Grant `json:"grants,omitempty"`
}

// Merge returns the union of i and other.
func (i Inventory) Merge(other Inventory) Inventory {
	merged := Inventory{slices.Compact(slices.Sorted(slices.Values(slices.Concat(i.Projects, other.Projects)))), slices.Clone(i.Grants)}
	for _, grant := range other.Grants {
		if !slices.Contains(merged.Grants, grant) {
			merged.Grants = append(merged.Grants, grant)
		}
	}
	return merged
}

// IsEqual reports whether i and other have the same elements in the same order.
func (i Inventory) IsEqual(other Inventory) bool {
	return slices.Equal(i.Projects, other.Projects) && slices.Equal(i.Grants, other.Grants)
}

// Phase places a step relative to the cluster and the workloads, which are created in that order and deleted in reverse.
type Phase int

// The phases of a run.
const (
	// FirstPhase precedes the creation of the cluster.
	FirstPhase Phase = iota
	// In the MiddlePhase, the cluster and the release's record exist, and the workloads are not written yet, or are already deleted.
	MiddlePhase
	// In the RecordPhase, the workloads are running: it follows a rollout, and precedes all other deletions.
	RecordPhase
	// LastPhase follows all other steps.
	LastPhase
)

// Step reconciles one resource, one IAM policy, or the APIs of one project.
type Step struct {
	Phase Phase
	// After has the indexes in Plan.Steps of the earlier steps that this one follows, besides those of earlier phases.
	After []int
	// Changes is empty only for a record set that matches the current outputs, which the run can still change.
	Changes []report.Change

	target target
	live   message
}

// Plan is the set of changes to Google Cloud resources.
type Plan struct {
	Steps []Step
	// Inventory is what the release should add to its stored one before the MiddlePhase or, with IsDestroy, what remains of that.
	Inventory Inventory
	Warnings  []report.LogEntry
	// IsClusterAPIDisabled is true if GKE's API is disabled in Options.Project, which then has no cluster.
	IsClusterAPIDisabled bool
}

// ListChanges returns the changes of the steps in phases, or of all steps if none is given.
func (p Plan) ListChanges(phases ...Phase) (changes []report.Change) {
	for _, step := range p.Steps {
		if phases == nil || slices.Contains(phases, step.Phase) {
			changes = append(changes, step.Changes...)
		}
	}
	return changes
}

// ExpandOutputs returns p with the changes that its record sets have for the current values of outputs.
func (p Plan) ExpandOutputs(outputs map[string]string) (Plan, error) {
	var errs []error
	p.Steps = slices.Clone(p.Steps)
	for index, step := range p.Steps {
		expanded, err := step.expandOutputs(outputs)
		p.Steps[index].Changes, errs = expanded.Changes, append(errs, err)
	}
	return p, errors.Join(errs...)
}

// UsesOutputs reports whether s writes a record set that refers to outputs.
func (s Step) UsesOutputs() bool {
	t, isResource := s.target.(resourceTarget)
	return isResource && !t.isDeletion && len(t.listPlaceholders()) > 0
}

func (s Step) expandOutputs(outputs map[string]string) (Step, error) {
	if !s.UsesOutputs() {
		return s, nil
	}
	t := s.target.(resourceTarget)
	t.Document = t.expandOutputs(outputs)
	calls, err := t.planCalls(s.live)
	s.target, s.Changes = t, mergeChanges(calls)
	return s, err
}

// PlanResources compares documents with the live resources. It sends no write, and one concurrent round of reads if nothing changes.
// It returns all rejected changes as errors.
func PlanResources(ctx context.Context, c *client.Client, documents []*Document, options Options) (Plan, error) {
	resolved, err := resolveDocuments(documents, options.Project)
	if err != nil {
		return Plan{}, markInvalid(err)
	}
	live, err := readLiveState(ctx, c, resolved, options)
	if err != nil {
		return Plan{}, err
	}
	return buildPlan(resolved, live, options)
}

// planner has the state of one buildPlan invocation.
type planner struct {
	Plan
	Options
	live      *liveState
	documents []Document
	// stepsByPath has the index of the step for a resource's path or, for its APIs, a project's ID.
	stepsByPath map[string]int
	errs        []error
}

// buildPlan computes the plan from live. It sends no request.
func buildPlan(documents []Document, live *liveState, options Options) (Plan, error) {
	p := &planner{Options: options, live: live, documents: documents, stepsByPath: map[string]int{}}
	p.Warnings, p.IsClusterAPIDisabled = live.warnings, live.isDisabled("projects/"+options.Project, client.Container)
	deleted := p.selectDeletions()
	deletedRecords := p.planRecordDeletions(deleted)
	if options.IsDestroy {
		p.planRecordedGrantRemovals(deleted)
	} else {
		p.planServices()
		p.planResources(deletedRecords)
		p.planGrants()
	}
	p.planDeletions(deleted)
	return p.Plan, errors.Join(p.errs...)
}

// addStep adds a step, unless t has no changes. The step follows those of the paths in dependencies.
func (p *planner) addStep(key string, step Step, dependencies ...string) {
	calls, err := step.target.planCalls(step.live)
	if step.UsesOutputs() {
		err = nil // ExpandOutputs determines whether there is a change to reject.
	} else if len(calls) == 0 {
		p.errs = append(p.errs, err)
		return
	}
	for _, dependency := range dependencies {
		if index, hasStep := p.stepsByPath[dependency]; hasStep && !slices.Contains(step.After, index) {
			step.After = append(step.After, index)
		}
	}
	step.Changes, p.stepsByPath[key] = mergeChanges(calls), len(p.Steps)
	p.Steps, p.errs = append(p.Steps, step), append(p.errs, err)
}

func (p *planner) addWarningf(d Document, format string, args ...any) {
	p.Warnings = append(p.Warnings, report.LogEntry{Ref: d.Ref(), Source: d.source, Text: fmt.Sprintf(format, args...), Warning: true})
}

// isSelected reports whether the run may write d. A provisioned resource is selected with its cluster.
func (p *planner) isSelected(d Document) bool {
	ref := d.Ref()
	if d.isProvisioned {
		ref = p.getClusterRef()
	}
	return p.IsSelected == nil || p.IsSelected(ref)
}

func (p *planner) getClusterRef() report.Ref {
	return report.Ref{Kind: "Cluster", Name: path.Base(p.Owner.Cluster)}
}

func (p *planner) planServices() {
	if !slices.ContainsFunc(p.documents, p.isSelected) {
		return
	}
	for _, project := range schema.GetSortedKeys(p.live.serviceTargets) {
		if live := p.live.services[project]; live != nil {
			p.addStep(project, Step{target: *p.live.serviceTargets[project], live: live})
		}
	}
}

// planResources adds a step for each document that differs. A record set follows deletedRecords, one of which can have its name.
func (p *planner) planResources(deletedRecords []string) {
	for _, k := range resourceKinds {
		for _, d := range p.documents {
			if d.kind != k || !p.isSelected(d) {
				continue
			}
			live := p.live.resources[d.getPath()]
			step, dependencies := Step{target: resourceTarget{Document: d, options: p.Options}, live: live}, append(d.listReferences(d.spec), d.project)
			if k == recordKind {
				step.Phase, dependencies = RecordPhase, deletedRecords
			}
			p.addStep(d.getPath(), step, dependencies...)
			p.Plan.Inventory = p.Plan.Inventory.Merge(Inventory{Projects: []string{d.project}})
			p.warnAboutUndeclaredEntries(d, live)
		}
	}
}

// warnAboutUndeclaredEntries reports the entries of keyed lists that an owned resource retains, except those that GKE added.
func (p *planner) warnAboutUndeclaredEntries(d Document, live message) {
	for _, name := range schema.GetSortedKeys(live) {
		key := listKeys[d.getRootField().GetField(name).ID]
		for _, entry := range getList[message](live, name) {
			if key != "" && p.isOwner(getMarker(live)) && findEntry(d.spec[name], key, entry) == nil && !strings.HasPrefix(getString(entry, key), "gke-") {
				p.addWarningf(d, "%s[%s] is not in the document and is retained; declare it, or remove it with gcloud", name, entry[key])
			}
		}
	}
}

// PolicySuffix turns the path of a resource into a key for its IAM policy.
const PolicySuffix = ":policy"

// ListPaths returns the path of each resource that documents declare, and the key of each policy that they add to.
func ListPaths(documents []*Document, project string) (paths []string) {
	resolved, _ := resolveDocuments(documents, project) // PlanResources reports the errors.
	for _, d := range resolved {
		if d.kind == memberKind {
			paths = append(paths, getString(d.spec, "resource")+PolicySuffix)
		} else {
			paths = append(paths, d.getPath())
		}
	}
	return paths
}
