package plan

import (
	"slices"

	"github.com/gkeup/gkeup/internal/gke"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// Plan is what a run will write, delete and wait for. It is not modified once it is built.
type Plan struct {
	// Steps is the graph of the whole run. Each step comes after those that it follows.
	Steps []*Step
	// Cluster is nil unless the manifests have a Cluster document.
	Cluster *gke.Plan

	// Desired has the final image references. It has no objects in a run with no workloads.
	Desired Desired
	// Objects are the desired objects in the order of their writes, and then the others in the order of their deletions.
	Objects []*Object
	// Record and CommittedRecord are the release's state during and after the run, without the entries of Objects.
	Record, CommittedRecord Record
	// Messages are logged with the plan. They include the Warnings of Objects.
	Messages []report.LogEntry
}

// NewDeletion returns a plan that deploys nothing, and has no steps yet.
func NewDeletion() *Plan { return &Plan{Desired: Desired{Operation: Delete}} }

// IsDeletion reports whether the plan deploys nothing.
func (p *Plan) IsDeletion() bool { return p.Desired.Operation == Delete }

// ListChanges returns the planned changes. The deletions of steps, such as that of a node pool, come last.
func (p *Plan) ListChanges() []report.Change {
	var changes, deletions []report.Change
	for _, step := range p.Steps {
		for _, change := range step.Changes {
			if change.Action == report.Delete {
				deletions = append(deletions, change)
			} else {
				changes = append(changes, change)
			}
		}
	}
	for _, object := range p.Objects {
		switch change := object.Change; {
		case change.Action != "":
			changes = append(changes, change)
		case len(object.DueEvents) > 0 && (object.Hook.DeleteOnSuccess || object.IsDeletedLast): // an interrupted run has started the hook
			change.Action = report.Delete
			changes = append(changes, change)
		}
	}
	return append(changes, deletions...)
}

// HasApplies reports whether the plan writes an object other than by deleting it.
func (p *Plan) HasApplies() bool {
	return slices.ContainsFunc(p.Objects, func(object *Object) bool { return object.Action != "" && object.Action != report.Delete })
}

// HasStep reports whether the plan has a step of stepType.
func (p *Plan) HasStep(stepType StepType) bool {
	return slices.ContainsFunc(p.Steps, func(step *Step) bool { return step.Type == stepType })
}

// ObjectState is the progress of a run for one Object.
type ObjectState struct {
	// Live is the object as last observed, or nil if it does not exist.
	Live *kube.Live
	// IsStarted is set before the first request of the object's Action, and IsDone after the last.
	IsStarted, IsDone bool
	// FinishedEventCount counts the DueEvents whose hooks have all succeeded.
	FinishedEventCount int
	// IsTTLPending is true from the write of an object with DefersTTL until the write of its TTL.
	IsTTLPending bool
}

// States is the progress of a run for each Object.
type States map[*Object]ObjectState

// NewStates returns the states of Objects before any step has run.
func (p *Plan) NewStates() States {
	states := make(States, len(p.Objects))
	for _, object := range p.Objects {
		states[object] = ObjectState{Live: object.Live}
	}
	return states
}

// IsApplied reports whether object exists and matches its Desired.
func (s States) IsApplied(object *Object) bool {
	state := s[object]
	return object.IsDesired() && state.Live != nil && (object.Action == "" || state.IsDone)
}

// HasNewResult reports whether object is a Job that has succeeded with content for which the stored record has no success.
func (s States) HasNewResult(object *Object) bool {
	return !object.IsHook() && object.Fingerprint != "" && object.Fingerprint != object.Recorded.Succeeded &&
		s.IsApplied(object) && kube.HasSucceeded(s[object].Live)
}
