package command

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// RunList reports the releases of options.Namespace or, if that is empty, of the cluster.
func RunList(ctx context.Context, options Options, reporter *report.Reporter) error {
	options.Release = ""
	r, err := findDeclaredCluster(ctx, newSession(options, reporter))
	if err == nil {
		err = r.connectToCluster(ctx)
	}
	if err != nil {
		return err
	}
	client := r.store.Client()
	summaries, err := storage.ListReleases(ctx, client, options.Namespace)
	if apierrors.IsForbidden(err) && options.Namespace == "" {
		reporter.LogWarningf(report.Source{}, report.Ref{}, "listing ConfigMaps in all namespaces is forbidden, so only the namespace %s is listed", r.key.Namespace)
		summaries, err = storage.ListReleases(ctx, client, r.key.Namespace)
	}
	if err != nil {
		return err
	}
	releases, err := task.MapConcurrently(ctx, summaries, func(summary storage.Summary) (report.ReleaseSummary, error) {
		current := storage.ResolvePendingStatus(ctx, client, summary.Key, summary.History).GetCurrent()
		return report.ReleaseSummary{
			Namespace: summary.Namespace, Name: summary.Name, Expiry: summary.Expiry,
			Revision: current.Number, Status: cmp.Or(current.Status, "unknown"), Time: current.Time,
		}, nil
	})
	if len(releases) == 0 {
		reporter.LogInfof(report.Ref{}, "No releases.")
	}
	reporter.SetHistory(report.History{Releases: releases})
	return err
}
