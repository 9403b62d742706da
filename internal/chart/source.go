// Package chart loads Helm charts and renders them in process. It records the results of the template
// functions that differ on each call and replays them, so that the same input gives the same objects.
package chart

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/gkeup/gkeup/internal/registry"
	"github.com/gkeup/gkeup/internal/task"
)

// ErrOffline is returned for a chart or a dependency that a Loader without a client would have to download.
var ErrOffline = errors.New("it must be downloaded")

// Location identifies a chart: by Path, or by Reference and Version.
type Location struct {
	// Path is a local directory or archive.
	Path string
	// Reference is oci://HOST/PATH, or a name in Repository. Version is an exact version or a range.
	Reference, Repository, Version string
}

// Loader loads charts. It downloads each index and each archive at most once, and is safe for concurrent use.
type Loader struct {
	client   *registry.Client
	indexes  resultCache[string, []byte]
	archives resultCache[Location, []byte]
}

// discardSDKLogs also redirects the log package. The SDK's messages can quote values.
var discardSDKLogs = sync.OnceFunc(func() { slog.SetDefault(slog.New(slog.DiscardHandler)) })

// NewLoader returns a Loader that downloads with client. With a nil client it loads only local charts.
func NewLoader(client *registry.Client) *Loader {
	discardSDKLogs()
	return &Loader{client: client}
}

// loadTree returns the chart at location with its dependencies. values are the user's, and
// depth is the number of charts through which a file:// dependency was reached.
func (l *Loader) loadTree(ctx context.Context, location Location, values map[string]any, depth int) (*chart.Chart, error) {
	if depth > archive.MaxChartDependencyDepth {
		return nil, fmt.Errorf("dependencies are nested deeper than the limit of %d levels", archive.MaxChartDependencyDepth)
	}
	loaded, err := l.loadFiles(ctx, location)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(location.Path)
	isDirectory := err == nil && info.IsDir()
	missing, err := listMissingDependencies(loaded, values, location.Path, isDirectory)
	if err != nil {
		return nil, err
	}
	subcharts, err := task.MapConcurrently(ctx, missing, func(dependency Location) (*chart.Chart, error) {
		subchart, err := l.loadTree(ctx, dependency, nil, depth+1)
		if err != nil && depth == 0 {
			err = fmt.Errorf("dependency %s: %w", dependency.Reference, err)
		}
		return subchart, err
	})
	if err == nil {
		attachSubcharts(loaded, subcharts)
	}
	return loaded, err
}

func (l *Loader) loadFiles(ctx context.Context, location Location) (*chart.Chart, error) {
	if location.Path != "" {
		return loader.Load(location.Path)
	}
	if l.client == nil {
		return nil, ErrOffline
	}
	content, err := l.archives.getOrCompute(location, func() ([]byte, error) { return l.downloadArchive(ctx, location) })
	if err != nil {
		return nil, err
	}
	return loader.LoadArchive(bytes.NewReader(content))
}

// listMissingDependencies returns the locations of the enabled dependencies that charts/ lacks. In a
// directory, a subchart outside the declared version range counts as missing; an archive must be complete.
func listMissingDependencies(parent *chart.Chart, values map[string]any, path string, isDirectory bool) (missing []Location, err error) {
	values = loader.MergeMaps(parent.Values, values)
	for _, dependency := range parent.Metadata.Dependencies {
		canDownload := isDirectory && dependency.Repository != ""
		isPresent := slices.ContainsFunc(parent.Dependencies(), func(subchart *chart.Chart) bool {
			return subchart.Name() == dependency.Name && (!canDownload || isVersionAllowed(dependency, subchart.Metadata.Version))
		})
		condition, _, _ := strings.Cut(strings.TrimSpace(dependency.Condition), ",")
		if isEnabled, _ := common.Values(values).PathValue(condition); isPresent || isEnabled == false {
			continue
		}
		if !canDownload {
			return nil, fmt.Errorf("dependency %s is in Chart.yaml, but not in charts/", dependency.Name)
		}
		location := Location{Reference: dependency.Name, Repository: dependency.Repository}
		if localPath, isLocal := strings.CutPrefix(dependency.Repository, "file://"); isLocal {
			if location.Path = localPath; !filepath.IsAbs(localPath) {
				location.Path = filepath.Join(path, localPath)
			}
		} else if location.Version, err = getLockedVersion(parent.Lock, dependency); err != nil {
			return nil, err
		}
		if !slices.Contains(missing, location) { // a chart with several aliases is loaded once
			missing = append(missing, location)
		}
	}
	return missing, nil
}

func isVersionAllowed(dependency *chart.Dependency, version string) bool {
	return dependency.Version == "" || chartutil.IsCompatibleRange(dependency.Version, version)
}

// getLockedVersion returns the version of dependency in lock, or its declared range if lock is nil.
func getLockedVersion(lock *chart.Lock, dependency *chart.Dependency) (string, error) {
	if lock == nil {
		return dependency.Version, nil
	}
	for _, locked := range lock.Dependencies {
		if locked != nil && locked.Name == dependency.Name && isVersionAllowed(dependency, locked.Version) {
			return locked.Version, nil
		}
	}
	return "", fmt.Errorf("dependency %s: Chart.lock has no version that matches %q; update or delete Chart.lock", dependency.Name, dependency.Version)
}

// attachSubcharts adds subcharts to parent, and removes outdated copies of them that charts/ held.
func attachSubcharts(parent *chart.Chart, subcharts []*chart.Chart) {
	current := slices.DeleteFunc(slices.Clone(parent.Dependencies()), func(existing *chart.Chart) bool {
		return slices.ContainsFunc(subcharts, func(subchart *chart.Chart) bool { return subchart.Name() == existing.Name() }) &&
			!slices.ContainsFunc(parent.Metadata.Dependencies, func(dependency *chart.Dependency) bool {
				return dependency.Name == existing.Name() && isVersionAllowed(dependency, existing.Metadata.Version)
			})
	})
	parent.SetDependencies(append(current, subcharts...)...)
}

// resultCache computes the result for each key once. Its zero value is ready for concurrent use.
type resultCache[Key comparable, Result any] struct{ calls sync.Map }

func (c *resultCache[Key, Result]) getOrCompute(key Key, compute func() (Result, error)) (Result, error) {
	call, _ := c.calls.LoadOrStore(key, sync.OnceValues(compute))
	return call.(func() (Result, error))()
}
