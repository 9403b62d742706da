package plan

import (
	"slices"
	"time"
)

// StepRunCanary creates the objects of Step.Canary, analyzes its pods, and deletes the objects, also after a failure or a cancellation.
const StepRunCanary StepType = "run-canary"

// Canary runs the new pod template of Stable beside its live pods, before Stable is written.
type Canary struct {
	Stable *Object
	// HeldConfigs are the changed ConfigMaps and Secrets that Stable reads. They are written after the canary, which reads copies.
	HeldConfigs []*Object
	// Prerequisites are the copies and the Service. They, Deployment and Checks have the Role Temporary, and are created in that order.
	Prerequisites []*Object
	Deployment    *Object
	Checks        []*Object
	// Duration is how long all PodCount pods must be ready.
	Duration time.Duration
	PodCount int64
}

// ListObjects returns the Temporary objects in the order of their creation.
func (c *Canary) ListObjects() []*Object {
	return slices.Concat(c.Prerequisites, []*Object{c.Deployment}, c.Checks)
}
