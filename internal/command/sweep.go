package command

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/gkeup/gkeup/internal/gke"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// RunSweep destroys what has expired: the releases of the target or, given only a project, its clusters.
// It also deletes the canaries that killed runs have left in the other releases of the target.
func RunSweep(ctx context.Context, options Options, reporter *report.Reporter) error {
	options.Release = ""
	s := newSession(options, reporter)
	if s.Cluster.Project != "" && s.Cluster.Location+s.Cluster.Cluster == "" && !s.HasExplicitPaths {
		return sweepClusters(ctx, s)
	}
	r, _, err := startDeletion(ctx, s, "Sweep", false)
	if err != nil || r.isClusterAbsent() {
		return err
	}
	if err := r.connectToCluster(ctx); err != nil {
		return err
	}
	releases, err := storage.ListReleases(ctx, r.store.Client(), s.Namespace)
	if err != nil {
		return err
	}
	byNamespace := map[string][]storage.Summary{}
	var withCanary []storage.Summary
	for _, summary := range releases {
		if isExpired(summary.Expiry) {
			byNamespace[summary.Namespace] = append(byNamespace[summary.Namespace], summary)
		} else if summary.HasCanary {
			withCanary = append(withCanary, summary)
		}
	}
	canaryErr := sweepItems(ctx, s, withCanary, func(summary storage.Summary) error { return sweepCanary(ctx, r, summary) })
	return errors.Join(canaryErr, sweepItems(ctx, s, slices.Sorted(maps.Keys(byNamespace)), func(namespace string) error {
		releases := byNamespace[namespace]
		if len(releases) > 1 {
			object, _ := r.store.Client().GetObject(ctx, kube.Namespaces, "", namespace) // after an error, the next sweep deletes the namespace
			if index := slices.IndexFunc(releases, func(summary storage.Summary) bool { return summary.HasCreatedNamespace(object) }); index >= 0 {
				releases[index], releases[len(releases)-1] = releases[len(releases)-1], releases[index]
			}
		}
		return sweepNamespace(ctx, r, releases)
	}))
}

// sweepItems runs concurrently, unless the user is prompted or shown a list.
func sweepItems[T any](ctx context.Context, s session, items []T, sweepItem func(T) error) error {
	if s.ConfirmPlan == nil && !s.DryRun {
		return task.ForEach(ctx, items, sweepItem)
	}
	var errs []error
	for _, item := range items {
		errs = append(errs, sweepItem(item))
	}
	return errors.Join(errs...)
}

// sweepNamespace destroys the last of releases after the others, so that it can delete the namespace that it created.
func sweepNamespace(ctx context.Context, r *run, releases []storage.Summary) error {
	sweepOne := func(summary storage.Summary) error { return sweepRelease(ctx, r, summary) }
	lastIndex := len(releases) - 1
	return errors.Join(sweepItems(ctx, r.session, releases[:lastIndex], sweepOne), sweepOne(releases[lastIndex]))
}

func sweepRelease(ctx context.Context, sweep *run, summary storage.Summary) error {
	sweep.reporter.LogInfof(summary.GetRef(), "expired at %s", summary.Expiry.Format(time.RFC3339))
	r, err := openListedRelease(ctx, sweep, summary.Key)
	if err != nil {
		return err
	}
	return destruction{run: r, shouldDestroy: isExpired}.destroyRelease(ctx)
}

// openListedRelease returns a copy of sweep, the run that has listed the releases, for the release key.
func openListedRelease(ctx context.Context, sweep *run, key storage.Key) (r *run, err error) {
	r = new(*sweep)
	r.key = key
	r.store, err = storage.Open(ctx, sweep.store.Client(), key, r.LockHolder, r.reporter)
	return r, err
}

func sweepClusters(ctx context.Context, s session) error {
	s.announceDryRun()
	project, err := s.resolveGoogleTarget(ctx, s.Cluster)
	if err != nil {
		return err
	}
	s.reporter.SetTarget("projects/" + s.Cluster.Project)
	s.reporter.StartPhase("Sweep")
	clusters, err := project.google.ListClusters(ctx, s.Cluster.Project)
	if err != nil {
		return err
	}
	clusters = slices.DeleteFunc(clusters, func(cluster *gke.Cluster) bool { return !isExpired(cluster.GetExpiry()) })
	return sweepItems(ctx, s, clusters, func(cluster *gke.Cluster) error {
		// Each cluster has its own session, because their objects may have the same names.
		r := &run{session: newSession(s.Options, s.reporter), key: project.key, google: project.google, name: cluster.Name}
		if err := r.readCluster(ctx); err != nil || r.isClusterAbsent() || !isExpired(r.cluster.GetExpiry()) { // deleted or renewed since the list
			return err
		}
		s.reporter.LogInfof(r.name.GetRef(), "expired at %s", r.cluster.GetExpiry().Format(time.RFC3339))
		return destruction{run: r, shouldDestroy: isExpired}.destroyEphemeralCluster(ctx)
	})
}
