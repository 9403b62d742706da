// Package plan defines what a run deploys (Desired) and what it does (Plan). It holds data, and sends no request.
package plan

import (
	"slices"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/report"
)

// Operation is the second word of a Helm hook event, as in pre-install.
type Operation string

// The operations. The planner resolves Apply to Install or Upgrade for each Group.
const (
	Apply    Operation = ""
	Install  Operation = "install"
	Upgrade  Operation = "upgrade"
	Rollback Operation = "rollback"
	Delete   Operation = "delete"
)

// Desired is everything that a run deploys. A revision stores its first four fields.
type Desired struct {
	// Objects are in manifest order, and include the hooks of all events.
	Objects []DesiredObject
	Charts  []Chart
	// ImageDigests maps each REPO:TAG of the images input to the digest that it resolved to.
	ImageDigests map[string]string
	// Images is the output of that name.
	Images []string

	// Operation is Apply, Rollback or Delete. RollbackOf is the number of the revision that a Rollback restores, or 0.
	Operation  Operation
	RollbackOf int
	TTL        policy.TTL
	// Rerun names the Jobs and charts that run although they are unchanged, and Forget the objects that leave the release.
	Rerun, Forget policy.Patterns
	// UsesCanaries is the input canary of an apply.
	UsesCanaries bool
	// IsPartial is true if the input only or skip is set.
	IsPartial bool
	// IsStateless is true if the run has no release, and so no record.
	IsStateless bool
	// BeforeAdoption, unless it is nil, is stored as a revision first. It has what the adopted Helm releases had deployed.
	BeforeAdoption *Desired
}

// DesiredObject is one object of a Desired.
type DesiredObject struct {
	kube.Object
	Role Role
}

// Role is what a run may do to an object.
type Role int

// The roles. A revision stores Managed and Excluded objects as Managed, and Unknown ones as they are.
const (
	// Managed objects are created, updated and recorded.
	Managed Role = iota
	// Excluded objects are neither written nor pruned. Unknown ones are too, and have only their identity.
	Excluded
	Unknown
	// CreateOnly objects are created if they are absent, and never updated.
	CreateOnly
	// Returned objects get the content that they had before a failed run adopted them, and leave the release.
	Returned
	// Uninstalling objects are the delete hooks of what the run removes. They are deleted after they have run.
	Uninstalling
	// Obsolete objects are recorded and not desired: the prune candidates.
	Obsolete
	// Temporary objects exist only during a Canary. They are recorded for that time, and no revision stores them.
	Temporary
	// Check objects are the declared Jobs that a Canary runs as Temporary copies. They are neither written nor recorded.
	Check
)

// IsExcluded reports whether r is Excluded or Unknown.
func (r Role) IsExcluded() bool { return r == Excluded || r == Unknown }

// WithRole returns a DesiredObject for each of objects.
func WithRole(role Role, objects ...kube.Object) []DesiredObject {
	desired := make([]DesiredObject, len(objects))
	for i, object := range objects {
		desired[i] = DesiredObject{object, role}
	}
	return desired
}

// ListObjects returns the objects that have one of roles.
func (d Desired) ListObjects(roles ...Role) (objects []kube.Object) {
	for _, object := range d.Objects {
		if slices.Contains(roles, object.Role) {
			objects = append(objects, object.Object)
		}
	}
	return objects
}

// FindChart returns the chart ref, or nil.
func (d Desired) FindChart(ref report.Ref) *Chart {
	if index := slices.IndexFunc(d.Charts, func(chart Chart) bool { return chart.Ref == ref }); index >= 0 {
		return &d.Charts[index]
	}
	return nil
}

// Chart is a Chart document. Its objects have its Ref in kube.Object.Chart.
type Chart struct {
	Ref    report.Ref
	Source report.Source
	// Name and Version are those of Chart.yaml.
	Name, Version string
	// DependsOn is the value of its kube.DependsOn annotation.
	DependsOn string
	// State holds its generated values and install state once the run has succeeded. It is nil if they are unknown.
	State []byte

	// InitialState is stored before the first object is written. A revision stores neither it nor the fields below.
	InitialState []byte
	// IsInstall is true until an install of the chart has succeeded in a named release.
	IsInstall bool
	// AdoptedIDs is the inventory of the Helm release that the chart adopts, and HelmSecrets its revisions, oldest first.
	AdoptedIDs  []kube.ID
	HelmSecrets []*kube.Live
}
