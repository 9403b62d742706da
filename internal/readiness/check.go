package readiness

import (
	"cmp"
	"context"

	"github.com/gkeup/gkeup/internal/diagnostics"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// CheckResult is the status of one object, corrected by its diagnosis.
type CheckResult struct {
	Status
	// Failure is nil if State is Ready or Unchecked.
	Failure *report.Failure
}

// CheckObjects evaluates objects once, and returns their results in the same order. It only reads, and
// omits from a diagnosis what it cannot read. Of options, it uses ReleaseObjects, CloudInfo and RegisterSecret.
func CheckObjects(ctx context.Context, client *kube.Client, objects []*kube.Live, options Options) []CheckResult {
	options.IsLastRunUnverified = true
	tracked, _ := newTrackedObjects(ctx, client, objects, options) // without its CRD, a custom resource is Unchecked
	var inspected []kube.Object
	for _, t := range tracked {
		if t.status.State == InProgress || t.hasFailed() || t.isReady() && (t.isLongRunning() || t.hasExternalBackend) {
			inspected = append(inspected, t.Object)
		}
	}
	diagnoses, results := diagnostics.InspectObjects(ctx, client, inspected, true), make([]CheckResult, len(tracked))
	builder := newFailureBuilder(client, options)
	for index, t := range tracked {
		switch t.diagnosis = diagnoses[kube.GetID(t.Unstructured)]; {
		case t.diagnosis.IsBenign:
			t.status = Status{State: Unchecked, Message: t.diagnosis.Message}
		case t.isReady() && t.diagnosis.ContradictsReady:
			t.status = Status{State: InProgress}
		}
		if results[index].Status = t.status; t.status.State == InProgress || t.hasFailed() {
			results[index].Message = t.formatMessage()
			results[index].Failure = builder.buildFailure(ctx, t, cmp.Or(t.status.Reason, t.diagnosis.Reason, "NotReady"), t.formatMessage())
		}
	}
	return results
}
