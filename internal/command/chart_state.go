package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gkeup/gkeup/internal/chart"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// readChartInputs sets the templates' view of the cluster in target, and the installation of each of refs.
func (s session) readChartInputs(ctx context.Context, c connection, refs []report.Ref, target *chart.Target) (err error) {
	if c.store == nil {
		target.Cluster, err = chart.NewCluster(nil, "", s.reporter.RegisterSecret)
		return err
	}
	var states map[report.Ref]storage.ChartState
	var missingNamespaces map[string]bool
	err = task.RunAll(ctx, func() error {
		version, err := c.client.GetServerVersion(ctx)
		if err == nil {
			target.Cluster, err = chart.NewCluster(c.client, version, s.reporter.RegisterSecret)
		}
		return err
	}, func() (err error) {
		if c.key.Name != "" && !c.store.IsNamespaceMissing() {
			states, err = storage.ReadChartStates(ctx, c.client, c.key)
		}
		return err
	}, func() (err error) {
		missingNamespaces, err = findMissingNamespaces(ctx, c.store, refs)
		return err
	})
	if err != nil || c.key.Name == "" {
		return err
	}
	record, _ := c.store.GetRecord()
	inventory := map[kube.ID]bool{}
	for _, entry := range record.Entries {
		inventory[entry.GetID()] = !missingNamespaces[entry.Namespace]
	}
	target.IsInInventory = func(id kube.ID) bool { return inventory[id] }
	installations, err := task.MapConcurrently(ctx, refs, func(ref report.Ref) (found chart.Installation, err error) {
		if found.Previous, err = decodeChartState(states[ref]); err != nil {
			return found, err
		}
		if missingNamespaces[ref.Namespace] {
			if found.Previous != nil && found.Previous.IsInstalled {
				found.Previous.MarkUninstalled()
			}
			return found, nil
		}
		if found.Previous == nil || !found.Previous.IsFinished() {
			found.Release, err = readHelmRelease(ctx, target.Cluster, ref, s.Adopt)
		}
		if found.Release != nil && found.Previous != nil && !found.Previous.IsAdopting {
			found.Previous = nil // Helm has installed the chart since that state was stored
		}
		return found, err
	})
	target.Installations = map[report.Ref]chart.Installation{}
	for i, ref := range refs {
		target.Installations[ref] = installations[i]
	}
	return err
}

// findMissingNamespaces returns the namespaces of renders that are absent or terminating. One that cannot be read is assumed to exist.
func findMissingNamespaces(ctx context.Context, store *storage.Store, refs []report.Ref) (map[string]bool, error) {
	isMissing := map[string]bool{}
	for _, ref := range refs {
		isMissing[ref.Namespace] = false
	}
	names := slices.Collect(maps.Keys(isMissing))
	results, err := task.MapConcurrently(ctx, names, func(name string) (bool, error) {
		if name == store.Namespace {
			return store.IsNamespaceMissing(), nil
		}
		namespace, err := store.Client().GetObject(ctx, kube.Namespaces, "", name)
		if apierrors.IsForbidden(err) {
			return false, nil
		}
		return namespace == nil || namespace.GetDeletionTimestamp() != nil, err
	})
	for i, name := range names {
		isMissing[name] = results[i]
	}
	return isMissing, err
}

// decodeChartState returns nil for the zero ChartState.
func decodeChartState(stored storage.ChartState) (*chart.State, error) {
	if stored.Secret == nil {
		return nil, nil
	}
	state := &chart.State{}
	if json.Unmarshal(stored.Content, state) != nil { // the decoder's error could quote a secret
		failure := stored.Secret.NewFailure(report.Rejected, "the stored state of a chart is corrupt")
		failure.Hint = stored.Secret.FormatKubectlCommand("delete") + "; the next run takes the generated values from the live objects"
		return nil, failure
	}
	return state, nil
}

// readHelmRelease returns the Helm release that chart adopts, or nil. One with an unfinished command is rejected unless adopt is true.
func readHelmRelease(ctx context.Context, cluster *chart.Cluster, ref report.Ref, adopt bool) (*chart.Release, error) {
	release, err := cluster.ReadRelease(ctx, ref.Namespace, ref.Name)
	if err != nil {
		return nil, fmt.Errorf("cannot read the Helm release of %s: %w", ref, err)
	}
	if release != nil && release.IsInProgress() && !adopt {
		return nil, &report.Failure{
			Ref: ref, Reason: report.Rejected, Hint: "wait for that Helm command to finish; if it was killed, set adopt",
			Message: fmt.Sprintf("revision %d of the Helm release has the status %s", release.Number, release.Status),
		}
	}
	return release, nil
}

func (c renderedCharts) checkStateSizes() error {
	var errs []error
	for _, r := range c.renders {
		if size := len(r.State.Encode()); size > storage.MaxChartStateBytes {
			errs = append(errs, &report.Failure{Ref: r.Ref, Source: r.Document.Source, Reason: report.Invalid,
				Message: fmt.Sprintf("the chart's generated values have %d bytes, more than the limit of %d", size, storage.MaxChartStateBytes)})
		}
	}
	return errors.Join(errs...)
}

// hasUnsavedState reports whether saveState or finishState would write, so that the run needs the lock.
func (c renderedCharts) hasUnsavedState() bool {
	return c.key.Name != "" && slices.ContainsFunc(c.renders, func(r *chart.Rendered) bool { return r.IsChanged || !r.State.IsFinished() })
}

// saveState stores the generated values. Call it with the lock held, before the first write of an object that may contain one.
func (c renderedCharts) saveState(ctx context.Context, client *kube.Client) error {
	return task.ForEach(ctx, c.renders, func(r *chart.Rendered) error {
		if c.key.Name == "" || !r.IsChanged {
			return nil
		}
		return storage.WriteChartState(ctx, client, c.key, r.Ref, r.State.Encode())
	})
}

// finishState deletes the Secrets of adopted Helm releases, and marks the charts as installed. Call it once the run has succeeded.
func (c renderedCharts) finishState(ctx context.Context, client *kube.Client) error {
	return task.ForEach(ctx, c.renders, func(r *chart.Rendered) error {
		state := r.State
		if c.key.Name == "" || state.IsFinished() {
			return nil
		}
		if c.installations[r.Ref].Release != nil {
			for _, secret := range c.installations[r.Ref].Release.Secrets { // oldest first, so that an interrupted run leaves the current revision
				if _, err := client.DeleteObject(ctx, secret); err != nil {
					return secret.WrapRequestError("cannot delete the revision of the adopted Helm release", err)
				}
			}
		}
		state.IsInstalled, state.IsAdopting = true, false
		return storage.WriteChartState(ctx, client, c.key, r.Ref, state.Encode())
	})
}

// deleteChartState deletes the stored state of the release's charts that are not in declared. A chart in retained still has
// objects with data, such as a claim, so it keeps its generated values for its next install.
func deleteChartState(ctx context.Context, client *kube.Client, key storage.Key, declared, retained []report.Ref) error {
	if key.Name == "" {
		return nil
	}
	states, err := storage.ReadChartStates(ctx, client, key)
	if err != nil {
		return err
	}
	return task.ForEach(ctx, slices.Collect(maps.Keys(states)), func(ref report.Ref) error {
		if slices.Contains(declared, ref) {
			return nil
		}
		if !slices.Contains(retained, ref) {
			_, err := client.DeleteObject(ctx, states[ref].Secret)
			return err
		}
		state, err := decodeChartState(states[ref])
		if err != nil || !state.IsInstalled {
			return err
		}
		state.MarkUninstalled()
		return storage.WriteChartState(ctx, client, key, ref, state.Encode())
	})
}
