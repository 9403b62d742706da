// Package command implements gkeup's commands, by wiring their input to the planner and the executor.
package command

import (
	"context"
	"time"

	"k8s.io/client-go/rest"

	"github.com/gkeup/gkeup/internal/gke"
	"github.com/gkeup/gkeup/internal/manifest"
	"github.com/gkeup/gkeup/internal/outputs"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/release"
	"github.com/gkeup/gkeup/internal/report"
)

// Options holds the parsed inputs of a run.
type Options struct {
	Files manifest.Options
	// SecretReferences maps a variable name to projects/PROJECT/secrets/SECRET[/versions/VERSION]. The command reads the values.
	SecretReferences map[string]string
	PinImages        bool
	// HasExplicitPaths is false if Files.Paths is the default, which need not exist for destroy.
	HasExplicitPaths bool
	// Namespace and Release have their variables expanded.
	Namespace, Release string

	Cluster     gke.Name
	Credentials gke.Credentials
	Endpoint    string
	// Kubeconfig and Context select a kubeconfig target; if empty, kubectl's loading rules apply.
	Kubeconfig, Context string

	// MinNodes is nil unless min_nodes is set.
	MinNodes                *int
	Wait                    bool
	Timeout, ClusterTimeout time.Duration
	// StabilizationPeriod is 0 if the check is disabled.
	StabilizationPeriod time.Duration
	WaitForURL          string
	// LoadBalancer is zero unless load_balancer is set.
	LoadBalancer report.Ref
	Outputs      []outputs.Spec

	AllowDelete                          policy.Patterns
	TTL                                  policy.TTL
	Adopt, RevertEdits, Rollback, DryRun bool
	Rerun, Regenerate, Forget            policy.Patterns
	Selection                            release.Selection
	Canary, Verbose                      bool

	// Revision is the revision that rollback restores; 0 selects the newest successful one before the current one.
	Revision int
	// HistoryLimit is the number of revisions to keep; 0 stores none.
	HistoryLimit int
	// PlanDigest, unless it is "", must equal the digest of the plan that apply computes.
	PlanDigest string
	// Actor, Commit and RunURL are stored in a revision. Outside GitHub Actions, only Actor is set, to the user name.
	Actor, Commit, RunURL string

	// Getenv and Environ give the environment of the process.
	Getenv  func(string) string
	Environ []string

	// LockHolder identifies this run in the release's lock: a workflow run's URL, or user@host.
	LockHolder string
	// ConfirmPlan, if non-nil, is called before a destructive plan is applied; false cancels the run.
	ConfirmPlan func(context.Context) (bool, error)
	// OnTargetResolved, if non-nil, is called before the first request to the cluster. Its error ends the run.
	OnTargetResolved func(Target) error
	// OnConnect, if non-nil, is called by RunApply and RunPlan after the control plane has responded.
	OnConnect func(Connection) error
}

// Target is the cluster and the release of a run, with all defaults resolved.
type Target struct {
	// Cluster is zero if the target is from a kubeconfig.
	Cluster            gke.Name
	HasClusterDocument bool
	// HasResources is true if the run declares other Google Cloud resources. Cluster then has only a project if the run needs no cluster.
	HasResources       bool
	Namespace, Release string
}

// Connection holds the endpoint, credentials and default namespace of a run.
type Connection struct {
	Config    *rest.Config
	Namespace string
	// Cluster is zero if the target is from a kubeconfig.
	Cluster gke.Name
}
