package command

import (
	"context"

	"github.com/gkeup/gkeup/internal/report"
)

// RunExport returns an existing GKE cluster as a Cluster document.
func RunExport(ctx context.Context, options Options, reporter *report.Reporter) ([]byte, error) {
	if options.Cluster.Cluster == "" || options.Cluster.Location == "" {
		return nil, newInputError("", "export needs cluster_name and location")
	}
	r, err := findCluster(ctx, newSession(options, reporter), nil)
	if err != nil {
		return nil, err
	}
	return r.cluster.ExportDocument()
}
