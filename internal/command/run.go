package command

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/chart"
	"github.com/gkeup/gkeup/internal/diagnostics"
	"github.com/gkeup/gkeup/internal/execute"
	"github.com/gkeup/gkeup/internal/gke"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/planner"
	"github.com/gkeup/gkeup/internal/readiness"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

// run is a session's work on one target.
type run struct {
	session
	target
	// store is nil until connectToCluster has succeeded. It has only the namespace if the target has no release name.
	store *storage.Store
	// reconciled is the result of the run's changes to the GKE cluster.
	reconciled    gke.ApplyResult
	getKnownNodes func() []*unstructured.Unstructured
}

// proposal is a plan and the charts that were rendered for it. Plan is nil if there is nothing to do.
type proposal struct {
	*plan.Plan
	renders []*chart.Rendered
	// isPreliminary marks a plan that changes nothing, and only precedes the one that plan_digest applies to.
	isPreliminary bool
}

// planFunc builds a plan. previous is zero, or the result of the plan that has asked for a new one.
type planFunc func(ctx context.Context, previous execute.Result) (proposal, error)

// approval is what a plan needs before its execution. Its zero value approves every plan.
type approval struct {
	digest  string
	confirm func(context.Context) (bool, error)
}

// executePlans reviews and executes the plans of buildPlan, until one does not ask for another. A dry run only reports the first.
func (r *run) executePlans(ctx context.Context, approval approval, buildPlan planFunc) (result execute.Result, _ error) {
	for {
		p, err := buildPlan(ctx, result)
		switch {
		case p.Plan != nil && r.DryRun:
			return result, r.publishPlan(ctx, p, err)
		case p.Plan == nil || err != nil:
			return execute.Result{}, err
		}
		if err := r.reviewPlan(ctx, p, approval); err != nil {
			return execute.Result{}, err
		}
		result, err = r.newExecutor().Execute(ctx, p.Plan)
		if err != nil || result.Replan == nil {
			return result, err
		}
		if result.Replan.Type == plan.StepReplan && !p.isPreliminary { // the next plan is the rest of the approved one
			approval.digest = ""
		}
	}
}

// reviewPlan shows what is new in p, and returns an error unless it has approval.
func (r *run) reviewPlan(ctx context.Context, p proposal, approval approval) error {
	if approval.digest != "" && !p.isPreliminary {
		if err := r.checkDigest(ctx, p, approval.digest); err != nil {
			return err
		}
	}
	changes := slices.DeleteFunc(p.ListChanges(), func(change report.Change) bool {
		firstPlan, _ := r.shown.LoadOrStore(fmt.Sprint(change.Action, " ", change.Ref, " ", change.Source), p.Plan)
		return firstPlan != p.Plan
	})
	r.reporter.ShowPlan(changes)
	r.logMessages(p.Plan)
	if approval.confirm == nil || !slices.ContainsFunc(changes, report.Change.IsDestructive) {
		return nil
	}
	isConfirmed, err := approval.confirm(ctx)
	if err == nil && !isConfirmed {
		return &report.Failure{Reason: report.Cancelled, Message: "the plan was declined"}
	}
	return err
}

func (r *run) checkDigest(ctx context.Context, p proposal, expected string) error {
	actual, err := r.computeDigest(ctx, p)
	if err != nil || actual == expected {
		return err
	}
	r.reporter.ShowPlan(p.ListChanges())
	return &report.Failure{
		Reason: report.Rejected, Message: fmt.Sprintf("plan_digest is %s, but the current plan has the digest %s; nothing was written", expected, actual),
		Hint: "the manifests, the inputs or the cluster changed after the plan was made: plan and review again",
	}
}

func (r *run) computeDigest(ctx context.Context, p proposal) (string, error) {
	cluster := r.name.String()
	if r.kubeconfig != nil {
		cluster = r.kubeconfig.Host
	}
	return planner.ComputeDigest(ctx, fmt.Sprintln(cluster, r.key, r.TTL), p.Plan, p.renders, r.reporter)
}

// publishPlan reports the plan of a run that writes nothing. It returns planErr or its own error.
func (r *run) publishPlan(ctx context.Context, p proposal, planErr error) error {
	r.reporter.RecordPlannedChanges(p.ListChanges()...)
	r.logMessages(p.Plan)
	if p.IsDeletion() { // it has no outputs
		return planErr
	}
	if r.store != nil {
		r.newOutputs().Publish(execute.NewResult(p.Plan).ListLiveObjects())
	}
	if planErr != nil {
		return planErr
	}
	if slices.ContainsFunc(p.Objects, func(object *plan.Object) bool { return object.ReadErr != nil && object.Role.IsExcluded() }) {
		r.reporter.LogWarningf(report.Source{}, report.Ref{}, "plan_digest is not set, because the plan could not read every object")
		return nil
	}
	digest, err := r.computeDigest(ctx, p)
	r.reporter.SetOutput("plan_digest", digest)
	return err
}

// logMessages logs the messages and the drift of p that no earlier plan had.
func (r *run) logMessages(p *plan.Plan) {
	messages := slices.Clone(p.Messages)
	for _, object := range p.Objects {
		if len(object.ManualEdits) > 0 {
			r.reporter.RecordDrift(report.Drift{Ref: object.Ref, Source: object.Source, Fields: object.ManualEdits})
			text := "keeps manual edits: " + strings.Join(object.ManualEdits, ", ") + " (revert_edits removes them)"
			messages = append(messages, report.LogEntry{Ref: object.Ref, Source: object.Source, Text: text, Warning: true})
		}
	}
	for _, message := range messages {
		switch {
		case !r.markShown(fmt.Sprint(message.Ref, message.Source, message.Text)):
		case message.Warning:
			r.reporter.LogWarningf(message.Source, message.Ref, "%s", message.Text)
		default:
			r.reporter.LogInfof(message.Ref, "%s", message.Text)
		}
	}
}

func (r *run) getPlannerOptions() planner.Options {
	options := planner.Options{
		AllowDelete: r.AllowDelete, Adopt: r.Adopt, RevertEdits: r.RevertEdits, Wait: r.Wait,
		Key: r.key, Store: r.store, Reporter: r.reporter,
	}
	if r.DryRun {
		options.Comparison = planner.ByServerIfPermitted
	}
	return options
}

func (r *run) newExecutor() execute.Executor {
	executor := execute.Executor{
		Reporter: r.reporter, Store: r.store, Outputs: r.newOutputs(), Wait: r.Wait, MinNodes: r.MinNodes, GetKnownNodes: r.getKnownNodes,
		GetGoogleClient: r.getGoogleClient,
		Cluster:         execute.Cluster{Client: r.google, Name: r.name, ApplyResult: r.reconciled, Timeout: r.ClusterTimeout},
		HistoryLimit:    r.HistoryLimit, Origin: storage.Origin{Actor: r.Actor, Commit: r.Commit, RunURL: r.RunURL},
		Readiness: readiness.Options{
			CanAddNodes: r.cluster == nil || r.cluster.CanAddNodes(), CloudInfo: diagnostics.CloudInfo(r.cluster.GetCloudInfo()),
			StabilizationPeriod: r.StabilizationPeriod, RegisterSecret: r.reporter.RegisterSecret, Progress: r.reporter,
		},
	}
	executor.Cluster.Cluster = r.cluster
	if r.store != nil {
		executor.Readiness.IsLastRunUnverified = r.store.History().HasUnverifiedWrites()
	}
	return executor
}

func (r *run) newOutputs() execute.Outputs {
	return execute.Outputs{Request: r.newOutputRequest(r.key.Namespace), Reporter: r.reporter, URL: r.WaitForURL, ClusterName: r.name.Cluster, Timeout: r.Timeout}
}

// waitForOtherRun precedes a plan that will be executed.
func (r *run) waitForOtherRun(ctx context.Context) error {
	if r.DryRun {
		return nil
	}
	return execute.WaitForOtherRun(ctx, r.store)
}

func (r *run) releaseLock(ctx context.Context) {
	if r.store != nil {
		r.store.ReleaseLock(ctx)
	}
}
