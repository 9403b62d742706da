package spec

import (
	"cmp"
	"errors"
	"slices"

	"github.com/gkeup/gkeup/internal/google/schema"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/report"
)

// These cluster resource labels are stored formats.
const (
	// ExpiryLabel stores the expiry time.
	ExpiryLabel = "gkeup-expires"
	// ResourcesLabel marks an ephemeral cluster that has Google Cloud resources, which sweep must find without manifests.
	ResourcesLabel = "gkeup-resources"
)

// Options are the inputs of a plan other than the desired and the live cluster.
type Options struct {
	Cluster  report.Ref
	Location string
	// Deletions decides whether a pool may shrink, lose a zone or its local SSDs, or be deleted.
	Deletions policy.Deletions
	// Expiry is the desired value of ExpiryLabel, or "" for no label.
	Expiry string
	// HasResources adds ResourcesLabel to a cluster with an Expiry.
	HasResources bool
	// NodeCounts has the actual node count by pool name, or is nil if the nodes were not counted.
	NodeCounts map[string]int
	// ContainsSecret, if not nil, reports whether text contains a secret input.
	ContainsSecret func(text string) bool
}

// Call is one write request.
type Call struct {
	Method Method
	// Body is the request message, without the resource name.
	Body Message
	// Change describes the effect on the cluster or pool. Its Action is empty if the call is not reported, as for a ttl renewal.
	Change report.Change
	stage  stage
}

// GetChange returns c.Change.
func (c Call) GetChange() report.Change { return c.Change }

// Describe returns the purpose of c as a verb phrase.
func (c Call) Describe() string {
	switch {
	case c.Change.Fields != nil:
		return "change " + schema.FormatFields(c.Change.Fields...)
	case c.Change.Action == "":
		return "set gkeup's resource labels"
	}
	return string(c.Change.Action) + " " + c.Change.String()
}

// HasSameChange reports whether c and other change the same fields of the same resource to the same values.
func (c Call) HasSameChange(other Call) bool {
	return c.Method == other.Method && c.Change.Ref == other.Change.Ref && schema.FormatFields(c.Change.Fields...) == schema.FormatFields(other.Change.Fields...)
}

// Warning describes a difference from the document that the plan does not reconcile.
type Warning struct {
	report.Ref
	Source  report.Source
	Message string
}

// Plan has the calls that reconcile a live cluster with a Spec.
type Plan struct {
	// Calls are in the order that GKE requires.
	Calls []Call
	// RetiredPools are drained and deleted after the workloads are ready.
	RetiredPools []string
	Warnings     []Warning
	// Drift has the fields that Warnings report as retained.
	Drift      []report.Drift
	References References
	// NeedsNodeCounts is true if only Options.NodeCounts can determine whether a resize deletes nodes.
	NeedsNodeCounts bool
}

// GetNextCalls returns the first call and, in poolStage, the first call of every other pool. They can run concurrently.
func (p Plan) GetNextCalls() (next []Call) {
	for _, call := range p.Calls {
		hasSameTarget := slices.ContainsFunc(next, func(other Call) bool { return other.Change.Ref == call.Change.Ref })
		if len(next) == 0 || next[0].stage == poolStage && call.stage == poolStage && !hasSameTarget {
			next = append(next, call)
		}
	}
	return next
}

// MergeChanges returns one change for the cluster and one for each pool that calls modify.
func MergeChanges(calls []Call) (changes []report.Change) {
	for _, call := range calls {
		if call.Change.Action != "" {
			changes = report.MergeChange(changes, call.Change)
		}
	}
	return changes
}

// planner has the state of one PlanCalls invocation.
type planner struct {
	Plan
	Options
	spec *Spec
	// rawCluster is the unmodified API response, or nil if the cluster does not exist.
	rawCluster Message
	cluster    *resource
	// sensitiveFields is the desired value of sensitiveLabel.
	sensitiveFields string
	errs            []error
}

// PlanCalls returns the calls that reconcile rawCluster, which is nil if the cluster does not exist, with s.
// The error lists every rejected change.
func (s *Spec) PlanCalls(rawCluster Message, options Options) (Plan, error) {
	p := &planner{Options: options, spec: s, rawCluster: rawCluster}
	p.cluster = &resource{planner: p, fieldTable: getClusterTable(), ref: options.Cluster, getSource: s.GetSource, desired: s.addImpliedFields(options.Location)}
	if rawCluster != nil {
		p.cluster.live = normalizeCluster(rawCluster)
	}
	p.sensitiveFields = p.computeSensitiveLabel()
	p.restrictGoogleCloudAccess()
	p.addClusterReferences()
	if rawCluster == nil {
		p.planClusterCreation()
	} else {
		p.planClusterUpdate()
		p.planLabelUpdate(ExpiryLabel, p.Expiry)
		if p.Expiry != "" && p.HasResources {
			p.planLabelUpdate(ResourcesLabel, "true")
		}
		if p.planPools(); len(p.Calls) > 0 { // a run with no change may lack the permission to write
			p.planLabelUpdate(sensitiveLabel, p.sensitiveFields)
		}
	}
	slices.SortStableFunc(p.Calls, func(a, b Call) int { return cmp.Compare(a.stage, b.stage) })
	return p.Plan, errors.Join(p.errs...)
}

func (p *planner) planClusterCreation() {
	desired := p.cluster.desired
	if filterSetPaths(clusterSchema, desired, "autopilot.enabled nodePools initialNodeCount") == nil {
		p.cluster.addErrorf("", "add spec.nodePools, or set spec.autopilot.enabled", "the cluster does not exist, and cannot be created without a node pool")
	}
	addBooleanDefaults(clusterSchema, desired)
	content := copyMessage(clusterSchema, desired) // It omits ExpiryLabel, whose value differs between runs.
	// GKE accepts these two only in an update, which the next plan contains.
	deleteValues(desired, "ipAllocationPolicy.additionalPodRangesConfig", "ipAllocationPolicy.additionalIpRangesConfigs")
	if desired["loggingConfig"] != nil || desired["monitoringConfig"] != nil { // GKE rejects the legacy fields together with these.
		deleteValues(desired, "loggingService", "monitoringService")
	}
	desired["name"] = p.Cluster.Name
	immutableDefaults := immutableStandardDefaults
	if getBool(desired, autopilotPath) {
		immutableDefaults = immutableAutopilotDefaults
	}
	change := report.Change{Action: report.Create, Ref: p.Cluster, Source: p.spec.GetSource(""), Content: content, Notes: []string{p.cluster.formatImmutableSettings(immutableDefaults)}}
	if p.Expiry != "" {
		setValue(desired, "resourceLabels."+ExpiryLabel, p.Expiry)
		change.Notes = append(change.Notes, "ephemeral: it has a ttl")
	}
	if p.Expiry != "" && p.HasResources {
		setValue(desired, "resourceLabels."+ResourcesLabel, "true")
	}
	if p.sensitiveFields != "" {
		setValue(desired, "resourceLabels."+sensitiveLabel, p.sensitiveFields)
	}
	for _, pool := range p.listDeclaredPools() {
		change.Notes = append(change.Notes, "with the pool "+pool.ref.Name+": "+pool.formatPoolSize()+"; "+pool.formatImmutableSettings(immutablePoolDefaults))
		pool.addPoolReferences()
	}
	p.Calls = append(p.Calls, Call{Method: CreateCluster, Body: Message{"cluster": desired}, Change: change})
}

func (p *planner) planClusterUpdate() {
	const addonPath = "addonsConfig.networkPolicyConfig.disabled"
	r := p.cluster
	deleteValues(r.desired, "name", "nodePools", "nodeConfig", "initialNodeCount")
	if getBool(r.desired, "networkPolicy.enabled") && !getBool(r.live, "networkPolicy.enabled") {
		setDefault(r.desired, addonPath, false) // GKE rejects networkPolicy without its add-on.
	}
	r.planFieldUpdates()
}

// planLabelUpdate sets one of gkeup's labels, or removes it if value is "", in the call for the user's labels if the plan has one.
func (p *planner) planLabelUpdate(key, value string) {
	r, path := p.cluster, "resourceLabels."+key
	liveValue := getString(r.live, path)
	if liveValue == value {
		return
	}
	index := slices.IndexFunc(p.Calls, func(call Call) bool { return call.Method == SetLabels })
	if index < 0 {
		index = len(p.Calls)
		r.addCall(fieldUpdate{route: r.routes["resourceLabels"]}, r.getMergedValue("resourceLabels"))
		p.Calls[index].Change.Action = ""
	}
	call := &p.Calls[index]
	setValue(call.Body, path, value)
	if value == "" {
		deleteValues(call.Body, path)
		call.Change.Action = report.Update
		call.Change.Fields = append(call.Change.Fields, report.Field{Path: path, From: liveValue})
	}
}
