package gke

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gkeup/gkeup/internal/gke/spec"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/report"
)

// PlanOptions are the inputs that affect a cluster plan.
type PlanOptions struct {
	AllowDelete policy.Patterns
	TTL         policy.TTL
	// DeclaredPaths is Preflight.DeclaredPaths.
	DeclaredPaths []string
	// HasResources is true if the run declares Google Cloud resources. IsAPIDisabled is true if it must first enable GKE's API.
	HasResources, IsAPIDisabled bool
	// ContainsSecret, if set, reports whether text contains a secret input.
	ContainsSecret func(text string) bool
	// CountNodes, if set, returns the node count by pool name, or nil on failure.
	// It is called only if a resize could delete nodes.
	CountNodes func(context.Context, *Cluster) map[string]int
}

// Plan is the set of changes that ApplyPlan makes to a cluster.
type Plan struct {
	// Live is nil if the cluster does not exist.
	Live *Cluster
	// Changes includes the deletion of RetiredPools.
	Changes []report.Change
	// RetiredPools are the pools that the caller drains and deletes after the workloads are ready.
	RetiredPools []string
	// Drift has the pool settings that differ from the document and are retained.
	Drift []report.Drift
	// AddonKinds are the kinds whose CRDs the add-ons install that are enabled after the plan is applied.
	AddonKinds []schema.GroupKind

	document  *Document
	options   PlanOptions
	startTime time.Time
}

// PlanCluster compares document with the live cluster. It sends no write, and one request if nothing is to be
// created. It logs a warning for each difference that it ignores, and returns all rejected changes as errors.
func (c *Client) PlanCluster(ctx context.Context, document *Document, options PlanOptions) (*Plan, error) {
	ref := document.Name.GetRef()
	document = document.withProvisionedReferences()
	live, err := c.readDeclaredCluster(ctx, document, options)
	if err != nil {
		return nil, err
	}
	plan := &Plan{Live: live, document: document, options: options, startTime: time.Now(), AddonKinds: live.listAddonKindsAfter(document.spec)}
	specPlan, err := plan.planCalls(ctx, live)
	if live != nil {
		err = errors.Join(err, options.TTL.CheckGiven(ref, live.GetExpiry()))
	}
	if err == nil {
		err = Preflight{c.Client, options.DeclaredPaths}.checkClusterReferences(ctx, document.Name, specPlan.References, live == nil)
	}
	if err != nil {
		return nil, err
	}
	if _, isTTLIgnored := plan.computeExpiryLabel(live); isTTLIgnored {
		c.Progress.LogWarningf(document.Source, ref, "ttl is ignored: the cluster was created without a ttl")
	}
	if getOrZero(live).api.Status == "DEGRADED" {
		c.Progress.LogWarningf(document.Source, ref, "%s", spec.FormatStatus(live.raw))
	}
	for _, warning := range specPlan.Warnings {
		c.Progress.LogWarningf(warning.Source, warning.Ref, "%s", warning.Message)
	}
	plan.Changes, plan.RetiredPools, plan.Drift = spec.MergeChanges(specPlan.Calls), specPlan.RetiredPools, specPlan.Drift
	for _, pool := range plan.RetiredPools {
		notes := []string{"drained and deleted after the workloads are ready"}
		plan.Changes = append(plan.Changes, report.Change{Action: report.Delete, Ref: spec.NewPoolRef(pool), Notes: notes})
	}
	return plan, nil
}

// readDeclaredCluster returns nil if the cluster does not exist and can be created.
func (c *Client) readDeclaredCluster(ctx context.Context, document *Document, options PlanOptions) (*Cluster, error) {
	if options.IsAPIDisabled {
		return nil, nil
	}
	live, err := c.WaitForStableCluster(ctx, document.Name)
	if err == nil && live == nil {
		err = checkLocationConflict(ctx, c, document)
	}
	return live, err
}

// checkLocationConflict rejects a location that changed between a zone and its region, which would create
// a second cluster with the same name. It logs a warning for such a cluster in another zone of the region.
func checkLocationConflict(ctx context.Context, c *Client, document *Document) error {
	name, region, source := document.Name, spec.GetRegion(document.Name.Location), document.metadataSources["location"]
	clusters, err := c.ListClusters(ctx, name.Project)
	for _, other := range clusters {
		switch otherLocation := other.Name.Location; {
		case other.Name.Cluster != name.Cluster, otherLocation == name.Location, spec.GetRegion(otherLocation) != region, other.api.Status == "STOPPING":
		case otherLocation == region || name.Location == region:
			return &report.Failure{
				Ref: name.GetRef(), Source: source, Reason: report.Rejected,
				Message: "the cluster exists in " + otherLocation + " and cannot move to " + name.Location + ": there is no upgrade path, and a second cluster would be created",
				Hint:    "keep the location and add zones with spec.locations, or use another name for the new cluster",
			}
		default:
			c.Progress.LogWarningf(source, name.GetRef(), "a cluster with the same name exists in %s and is not modified", otherLocation)
		}
	}
	return err
}

// computeExpiryLabel returns the desired value of spec.ExpiryLabel, or "" for no label. live may be nil.
func (p *Plan) computeExpiryLabel(live *Cluster) (label string, isTTLIgnored bool) {
	snapshot := getOrZero(live)
	expiry, isTTLIgnored := p.options.TTL.ComputeExpiry(snapshot.GetExpiry(), live != nil, p.startTime)
	switch {
	case !expiry.IsZero():
		return expiry.Format(expiryLayout), false
	case p.options.TTL == policy.Never:
		return "", false
	}
	return snapshot.api.ResourceLabels[spec.ExpiryLabel], isTTLIgnored // A value in another format was not written by gkeup.
}

// planCalls returns the calls from live, which may be nil, to the document.
func (p *Plan) planCalls(ctx context.Context, live *Cluster) (spec.Plan, error) {
	if live != nil && live.IsFailed() {
		return spec.Plan{}, newFailedClusterError(live)
	}
	name := p.document.Name
	expiryLabel, _ := p.computeExpiryLabel(live)
	options := spec.Options{
		Cluster: name.GetRef(), Location: name.Location, Deletions: policy.Deletions{AllowDelete: p.options.AllowDelete},
		Expiry: expiryLabel, HasResources: p.options.HasResources, ContainsSecret: p.options.ContainsSecret,
	}
	plan, err := p.document.spec.PlanCalls(getOrZero(live).raw, options)
	if !plan.NeedsNodeCounts || p.options.CountNodes == nil {
		return plan, err
	}
	options.NodeCounts = p.options.CountNodes(ctx, live)
	return p.document.spec.PlanCalls(live.raw, options)
}
