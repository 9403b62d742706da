package command

import (
	"context"

	"github.com/gkeup/gkeup/internal/report"
)

// publishTarget calls OnTargetResolved.
func publishTarget(r *run, in input) error {
	if r.OnTargetResolved == nil {
		return nil
	}
	return r.OnTargetResolved(Target{
		Cluster: r.name, HasClusterDocument: in.document != nil, HasResources: len(in.listResources()) > 0, Namespace: r.key.Namespace, Release: r.key.Name,
	})
}

// TearDownTarget destroys the release of saved and, if it had a Cluster document, its cluster.
// It skips whatever was not created with a ttl, and reads no manifests.
func TearDownTarget(ctx context.Context, saved Target, options Options, reporter *report.Reporter) (err error) {
	options.Cluster, options.Namespace, options.Release = saved.Cluster, saved.Namespace, saved.Release
	d := destruction{run: &run{session: newSession(options, reporter)}, shouldDestroy: isEphemeral, hadResources: saved.HasResources}
	if saved.Cluster.Project != "" && saved.Cluster.Cluster == "" {
		d.target, err = d.resolveGoogleTarget(ctx, saved.Cluster)
	} else {
		d.target, err = d.resolveTarget(ctx, nil)
	}
	if err != nil {
		return err
	}
	if err := readClusterForDeletion(ctx, d.run, "Destroy"); err != nil {
		return err
	}
	if d.isClusterAbsent() {
		return d.destroyResources(ctx)
	}
	if saved.HasClusterDocument && isEphemeral(d.cluster.GetExpiry()) {
		return d.destroyEphemeralCluster(ctx)
	}
	return d.connectAndDestroyRelease(ctx)
}
