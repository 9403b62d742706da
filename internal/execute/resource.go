package execute

import (
	"context"
	"errors"

	"github.com/gkeup/gkeup/internal/google/resource"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// reconcileResource applies one step of the Google Cloud plan within the cluster's timeout.
func reconcileResource(ctx context.Context, r stepRun) error {
	var values map[string]string
	google, err := r.GetGoogleClient()
	if err == nil && r.Resource.UsesOutputs() {
		values, err = r.Outputs.FetchValues(ctx, r.client, r.copyResult().ListLiveObjects(), r.Wait)
	}
	if err != nil {
		return err
	}
	stepCtx, cancel := context.WithTimeout(ctx, r.Cluster.Timeout)
	defer cancel()
	err = resource.ApplyStep(stepCtx, google.Client, r.Resource, values)
	if failure, isFailure := errors.AsType[*report.Failure](err); isFailure && failure.Reason == report.Rejected {
		return errors.Join(err, forgetRejectedGrants(ctx, r))
	}
	return err
}

// forgetRejectedGrants removes the step's grants from the record. An administrator often adds them next, and destroy must retain those.
func forgetRejectedGrants(ctx context.Context, r stepRun) error {
	if r.Resource.Phase != resource.MiddlePhase || r.Store == nil {
		return nil
	}
	r.storeMu.Lock()
	defer r.storeMu.Unlock()
	record, _ := r.Store.Record()
	remaining := record.Google.OmitGrantsOf(r.Resource)
	if remaining.IsEqual(record.Google) {
		return nil
	}
	record.Google = remaining
	return r.Store.WriteRecord(ctx, record)
}

// FetchValues is Fetch, but returns the values of the outputs by name. client may be nil.
func (o Outputs) FetchValues(ctx context.Context, client *kube.Client, objects []*kube.Live, shouldWait bool) (values map[string]string, err error) {
	if client != nil {
		objects, err = o.Fetch(ctx, client, objects, shouldWait)
	}
	values, _ = o.ComputeValues(objects)
	values["cluster_name"] = o.ClusterName
	return values, err
}
