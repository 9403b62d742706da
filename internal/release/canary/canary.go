// Package canary holds the planning pass that gives a changed Deployment a canary: temporary objects that run
// its new pod template beside its live pods. It uses no network, clock or random source.
package canary

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/fields"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/ssa"
)

// SkipHint is the remediation of a rejected or an aborted canary.
const SkipHint = "to deploy without a canary, set the input canary to false"

// planner holds the input of Plan.
type planner struct {
	live                        *snapshot.Snapshot
	objects, checks, candidates []*plan.Object
	byID                        map[kube.ID]*plan.Object
	// isPlanned holds the Temporary objects of the earlier canaries.
	isPlanned   map[kube.ID]bool
	isStateless bool
}

// Plan returns a canary for each annotated Deployment among objects whose pods or configuration change, and rejects each that cannot
// have one. temporary has the objects of all canaries. It requires the actions of objects and of the prune candidates, and the checks of SplitChecks.
func Plan(desired plan.Desired, objects, checks, candidates []*plan.Object, live *snapshot.Snapshot) (canaries []*plan.Canary, temporary []*plan.Object) {
	p := planner{live, objects, checks, candidates, nil, map[kube.ID]bool{}, desired.IsStateless}
	for _, stable := range objects {
		s, _ := parseSettings(stable.Desired) // ValidateAnnotations has reported the error
		if s.size == 0 || stable.IsSkipped || !desired.UsesCanaries {
			continue
		}
		if p.byID == nil { // most releases have no canary
			p.byID = plan.Index(objects)
		}
		isDue := p.isDue(stable)
		reason := p.findPermanentObstacle(stable, s)
		if reason == "" && isDue {
			reason = p.findIncompatibleChange(stable)
		}
		switch {
		case reason != "":
			stable.Rejectf("remove "+sizeAnnotation+"; or, "+SkipHint, "cannot have a canary: %s", reason)
		case isDue && !stable.IsRejected():
			c := p.planCanary(stable, s)
			canaries, temporary = append(canaries, c), append(temporary, c.ListObjects()...)
		}
	}
	if desired.Operation != plan.Delete {
		DeleteLeftoversFirst(candidates)
	}
	return canaries, temporary
}

// isDue reports whether stable has pods before and after the run, and their template or the data that they read changes.
func (p planner) isDue(stable *plan.Object) bool {
	if stable.Live == nil || stable.IsHook() || getReplicas(stable) == 0 {
		return false
	}
	spec := kube.GetMap(getFinalContent(stable).Object, "spec")
	if spec["replicas"] == int64(0) || spec["paused"] == true {
		return false
	}
	changesTemplate := slices.ContainsFunc(stable.Fields, func(field report.Field) bool { return strings.HasPrefix(field.Path, "spec.template") })
	return changesTemplate || slices.ContainsFunc(kube.ListPodReferences(kube.GetPodSpec(stable.LiveContent())), func(reference kube.PodReference) bool {
		config := p.byID[kube.ID{GroupKind: reference.GroupKind, Namespace: stable.ID.Namespace, Name: reference.Name}]
		return config != nil && p.isChangedUnder(stable, config)
	})
}

// isChangedUnder reports whether the write of config would change what the live pods of stable, or other live pods, read.
func (p planner) isChangedUnder(stable, config *plan.Object) bool {
	switch {
	case !config.IsWritten():
		return false
	case config.Action == report.Create:
		return slices.ContainsFunc(kube.ListPodReferences(kube.GetPodSpec(stable.LiveContent())), func(reference kube.PodReference) bool {
			return reference.GroupKind == config.ID.GroupKind && reference.Name == config.ID.Name
		})
	}
	return ssa.ChangesData(config.Fields)
}

func getReplicas(deployment *plan.Object) int64 {
	return kube.GetField[int64](deployment.LiveContent().Object, "spec.replicas")
}

func (p planner) planCanary(stable *plan.Object, s settings) *plan.Canary {
	c := &plan.Canary{Stable: stable, Duration: s.duration, PodCount: s.computePodCount(getReplicas(stable))}
	b := builder{planner: p, Canary: c, copies: map[*plan.Object]*plan.Object{}}
	c.Deployment = b.newDeployment()
	totalCount := c.PodCount + getReplicas(stable)
	c.Deployment.Notes = []string{fmt.Sprintf("canary of Deployment/%s for %s, with %d of %d pods (%.0f%%); deleted before that is written",
		stable.ID.Name, s.duration, c.PodCount, totalCount, 100*float64(c.PodCount)/float64(totalCount))}
	if len(s.checks) > 0 {
		service := b.newService()
		c.Prerequisites = append(c.Prerequisites, service)
		for _, ref := range s.checks {
			c.Checks = append(c.Checks, b.newCheck(p.findCheck(ref), service))
		}
	}
	for _, object := range c.ListObjects() {
		p.checkCreation(stable, object)
	}
	return c
}

func (p planner) findCheck(ref report.Ref) *plan.Object {
	if index := slices.IndexFunc(p.checks, func(check *plan.Object) bool { return check.Ref == ref }); index >= 0 {
		return p.checks[index]
	}
	return nil
}

// checkCreation rejects stable if another object has the name of temporary, and otherwise sets the Rejection of temporary.
// A prune candidate with that name is deleted first, and temporary has its entry.
func (p planner) checkCreation(stable, temporary *plan.Object) {
	id := temporary.ID
	existing := p.live.List(kube.Query{
		Resource: temporary.Resource, Namespace: id.Namespace, Fields: fields.OneTermEqualSelector("metadata.name", id.Name).String(), MetadataOnly: true,
	})
	index := slices.IndexFunc(p.candidates, func(candidate *plan.Object) bool { return candidate.ID == id })
	if index >= 0 {
		p.candidates[index].Entry, p.candidates[index].Recorded.IsCanary = plan.Entry{}, true
	}
	switch {
	case index >= 0 && p.candidates[index].Action == report.Delete:
		temporary.MarkUnchecked("an object of that name is deleted first")
	case existing.Err != nil:
		stable.Failures = append(stable.Failures, temporary.Desired.WrapRequestError("cannot be read", existing.Err))
	case len(existing.Objects) > 0 || p.byID[id] != nil || p.isPlanned[id]:
		stable.Rejectf("rename or delete that; or, "+SkipHint, "cannot have a canary: it needs the name of %s, which is in use", id)
	default:
		prediction, _ := p.live.DryRun(snapshot.DryRunKey{ID: id, Type: snapshot.DryRunCreate}, func() ssa.Request {
			return ssa.Request{Resource: temporary.Resource, Desired: temporary.Desired.Unstructured}
		})
		temporary.Rejection = prediction.Rejection
	}
	p.isPlanned[id] = true
}

// DeleteLeftoversFirst moves the deletion of the prune candidates that an interrupted canary has left before all writes.
func DeleteLeftoversFirst(candidates []*plan.Object) {
	for _, candidate := range candidates {
		if candidate.Recorded.IsCanary && candidate.Action == report.Delete {
			candidate.IsDeletedFirst, candidate.Notes = true, []string{"left by the canary of an interrupted run"}
		}
	}
}
