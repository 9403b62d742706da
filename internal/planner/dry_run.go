package planner

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/diff"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/sensitive"
	"github.com/gkeup/gkeup/internal/ssa"
	"github.com/gkeup/gkeup/internal/task"
)

// webhookTimeout is how long a dry run is retried while a webhook outside the release is unavailable.
const webhookTimeout = time.Minute

// Comparison selects how an object that may differ from its live state is compared with it.
type Comparison int

// The comparisons.
const (
	// ByServer sends a dry run, whose rejection rejects the plan.
	ByServer Comparison = iota
	// ByServerIfPermitted compares locally where the user has no right to write.
	ByServerIfPermitted
	// Local sends no dry run. The Desired must be what the release has last applied.
	Local
)

type dryRunResponse struct {
	ssa.Prediction
	isLocal bool
}

func (p *Planner) sendDryRun(ctx context.Context, dryRunType snapshot.DryRunType, request ssa.Request, resolved []plan.Object) dryRunResponse {
	var prediction ssa.Prediction
	if p.Comparison != Local {
		deadline := time.Now().Add(min(webhookTimeout, p.Store.Client().Timeout))
		prediction.Rejection = task.RetryWhile(ctx, func() error {
			prediction = sendOnce(ctx, p.Store.Client(), dryRunType, request)
			return prediction.Rejection
		}, func(err error) bool {
			return kube.IsWebhookUnavailable(err) && !isCausedByOwnWebhook(err, resolved) && time.Now().Before(deadline)
		})
	}
	if prediction.Live != nil && prediction.Live != request.Live {
		sensitive.RegisterValues(p.Reporter, prediction.Live)
	}
	switch {
	case p.Comparison == ByServer, p.Comparison == ByServerIfPermitted && !isUnauthorized(prediction.Rejection):
		return dryRunResponse{Prediction: prediction}
	case dryRunType == snapshot.DryRunUpdate:
		request.IsDesiredApplied = p.Comparison == Local
		return dryRunResponse{ssa.PredictWithoutDryRun(request), true}
	}
	return dryRunResponse{isLocal: true}
}

// isUnauthorized distinguishes the authorizer's denial from that of an admission plugin, which has the same status code.
func isUnauthorized(err error) bool {
	return apierrors.IsForbidden(err) && kube.HasErrorSubstring(err, "cannot patch resource", "cannot create resource", "cannot update resource")
}

func isCausedByOwnWebhook(err error, resolved []plan.Object) bool {
	for i := range resolved {
		if diff.IsCausedByWebhook(err, &resolved[i]) {
			return true
		}
	}
	return false
}

func sendOnce(ctx context.Context, client *kube.Client, dryRunType snapshot.DryRunType, request ssa.Request) ssa.Prediction {
	switch dryRunType {
	case snapshot.DryRunCreate:
		return ssa.Prediction{Rejection: ssa.DryRunCreate(ctx, client, request)}
	case snapshot.DryRunCreateInDefaultNamespace:
		return ssa.Prediction{Rejection: ssa.DryRunCreateInDefaultNamespace(ctx, client, request)}
	case snapshot.DryRunExpandClaim:
		return ssa.Prediction{Rejection: ssa.DryRunUpdate(ctx, client, request)}
	case snapshot.DryRunReplace:
		return ssa.Prediction{Rejection: ssa.DryRunReplace(ctx, client, request)}
	}
	return ssa.PredictUpdate(ctx, client, request)
}
