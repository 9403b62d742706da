package execute

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/outputs"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/sensitive"
)

// Outputs sets the outputs that are read from objects.
type Outputs struct {
	outputs.Request
	Reporter *report.Reporter
	// URL is the input wait_for_url, which may refer to ClusterName. Timeout limits the wait for it.
	URL, ClusterName string
	Timeout          time.Duration
}

// Fetch returns objects and the others that outputs are read from, also with an error. With shouldWait, it waits for their values.
func (o Outputs) Fetch(ctx context.Context, client *kube.Client, objects []*kube.Live, shouldWait bool) ([]*kube.Live, error) {
	sources, err := o.FetchObjects(ctx, client, objects, shouldWait, o.Reporter)
	for _, source := range sources {
		if len(o.Specs) > 0 {
			sensitive.RegisterValues(o.Reporter, source.Unstructured)
		}
	}
	values, candidates := o.ComputeValues(sources)
	if len(candidates) > 0 {
		o.Reporter.LogWarningf(report.Source{}, report.Ref{}, "lb_ip is empty; set load_balancer to one of %s", strings.Join(candidates, ", "))
	}
	for _, spec := range o.Specs {
		if o.Reporter.ContainsValue(values[spec.Name], report.MarkedValue) {
			err = errors.Join(err, &report.Failure{Ref: spec.Object, Reason: report.Rejected, Message: "the output " + spec.Name + " would print a secret"})
		}
	}
	return sources, err
}

// Publish sets the outputs from sources. A later call replaces their values.
func (o Outputs) Publish(sources []*kube.Live) {
	values, _ := o.ComputeValues(sources)
	for name, value := range values {
		isUserDefined := slices.ContainsFunc(o.Specs, func(spec outputs.Spec) bool { return spec.Name == name })
		isSecret := o.Reporter.ContainsCredential(value) || isUserDefined && o.Reporter.ContainsValue(value, report.MarkedValue)
		if !isSecret {
			o.Reporter.SetOutput(name, value)
		}
	}
}

func waitForOutputs(ctx context.Context, r stepRun) (err error) {
	if r.client != nil {
		r.outputSources, err = r.Outputs.Fetch(ctx, r.client, r.copyResult().ListLiveObjects(), r.Wait)
	}
	if err != nil || r.Outputs.URL == "" {
		return err
	}
	r.Reporter.StartPhase("Wait for URL")
	values, _ := r.Outputs.ComputeValues(r.outputSources)
	values["cluster_name"] = r.Outputs.ClusterName
	address, err := outputs.ExpandURL(r.Outputs.URL, values)
	if err != nil {
		return err
	}
	return outputs.WaitForURL(ctx, address, r.Outputs.Timeout, r)
}
