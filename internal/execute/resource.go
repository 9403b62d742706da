package execute

import (
	"context"

	"github.com/gkeup/gkeup/internal/google/resource"
	"github.com/gkeup/gkeup/internal/kube"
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
	ctx, cancel := context.WithTimeout(ctx, r.Cluster.Timeout)
	defer cancel()
	return resource.ApplyStep(ctx, google.Client, r.Resource, values)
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
