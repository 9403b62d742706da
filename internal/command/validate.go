package command

import (
	"context"

	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/planner"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

// RunValidate checks the manifests, with no network and no credentials.
func RunValidate(ctx context.Context, options Options, reporter *report.Reporter) error {
	options.Files.Offline = true
	s := newSession(options, reporter)
	in, err := loadInput(ctx, s)
	if err != nil {
		return err
	}
	offline := &run{session: s, key: storage.Key{Namespace: s.Namespace, Name: s.Release}}
	p, err := planManifests(ctx, s, planner.New(ctx, offline.getPlannerOptions(), plan.Apply), in)
	if err != nil {
		return err
	}
	if in.document != nil {
		reporter.LogInfof(in.document.Name.GetRef(), "valid")
	}
	if len(in.resources) > 0 {
		reporter.LogInfof(report.Ref{}, "Valid Google Cloud documents: %d", len(in.resources))
	}
	reporter.LogInfof(report.Ref{}, "Valid objects: %d", len(p.Desired.Objects))
	return nil
}
