package command

import (
	"context"

	"github.com/gkeup/gkeup/internal/gke"
	"github.com/gkeup/gkeup/internal/readiness"
	"github.com/gkeup/gkeup/internal/report"
)

// planCluster resolves and reads the target. The plan is empty without a Cluster document.
func (s session) planCluster(ctx context.Context, in input) (target, *gke.Plan, error) {
	t, err := s.resolveTarget(ctx, in.document)
	if err == nil {
		err = s.publishTarget(t, in.document)
	}
	if err != nil {
		return t, nil, err
	}
	s.reporter.StartPhase("Plan")
	if s.TTL > 0 && s.Release == "" && in.hasWorkloads() {
		s.reporter.LogWarningf(report.Source{}, report.Ref{}, "the workloads get no expiry, because only a release can have one: name it with release")
	}
	if in.document == nil {
		t, err = s.readExistingCluster(ctx, t)
		return t, &gke.Plan{AddonKinds: t.cluster.ListAddonKinds()}, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.ClusterTimeout)
	defer cancel()
	clusterPlan, err := t.google.PlanCluster(ctx, in.document, gke.PlanOptions{
		AllowDelete: s.AllowDelete, TTL: s.TTL,
		ContainsSecret: func(text string) bool { return s.reporter.ContainsValue(text, report.SecretInput) },
		CountNodes: func(ctx context.Context, cluster *gke.Cluster) map[string]int {
			return s.countNodes(ctx, target{google: t.google, cluster: cluster})
		},
	})
	if err == nil {
		t.cluster = clusterPlan.Live
	}
	return t, clusterPlan, err
}

// countNodes reads the size of each pool from the control plane, because GKE does not report it. It returns nil on an error.
func (s session) countNodes(ctx context.Context, t target) (counts map[string]int) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	client, _, err := s.newClient(t)
	if err == nil {
		counts, err = readiness.CountNodesByPool(ctx, client)
	}
	s.logErrorAsWarning(err, "the pools' nodes were not counted")
	return counts
}

// reconcileCluster applies clusterPlan, except for the deletion of pools. The workloads
// are planned first, so that an error in them is reported before GKE is changed.
func (s session) reconcileCluster(ctx context.Context, in input, t target, clusterPlan *gke.Plan) (gke.ApplyResult, error) {
	if in.document == nil {
		return gke.ApplyResult{Cluster: t.cluster}, nil
	}
	if len(clusterPlan.Changes) > 0 {
		if err := s.confirmClusterChanges(ctx, in, t, clusterPlan); err != nil {
			return gke.ApplyResult{}, err
		}
		s.reporter.StartPhase("Cluster")
	}
	ctx, cancel := context.WithTimeout(ctx, s.ClusterTimeout)
	defer cancel()
	return t.google.ApplyPlan(ctx, clusterPlan)
}

func (s session) confirmClusterChanges(ctx context.Context, in input, t target, clusterPlan *gke.Plan) error {
	w, err := s.previewWorkloads(ctx, in, t, clusterPlan)
	if err != nil {
		return err
	}
	if err := s.checkPlanDigest(ctx, t, clusterPlan.Changes, w); err != nil {
		return err
	}
	return s.confirmChanges(ctx, w.appendChanges(clusterPlan.Changes))
}
