package chart

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/opencontainers/go-digest"

	"github.com/gkeup/gkeup/internal/registry"
	"github.com/gkeup/gkeup/internal/report"
)

// The limits of a download, which docs/charts.md states.
const (
	maxArchiveBytes = 100 << 20
	maxIndexBytes   = 256 << 20
)

func (l *Loader) downloadArchive(ctx context.Context, location Location) ([]byte, error) {
	if name, isOCI := strings.CutPrefix(location.Reference, "oci://"); isOCI {
		return l.downloadFromRegistry(ctx, name, location.Version)
	}
	if prefix, isOCI := strings.CutPrefix(location.Repository, "oci://"); isOCI {
		return l.downloadFromRegistry(ctx, strings.TrimRight(prefix, "/")+"/"+location.Reference, location.Version)
	}
	return l.downloadFromRepository(ctx, location)
}

// downloadFromRegistry downloads version of name, which is HOST/PATH. With HOST/PATH@DIGEST, version is ignored.
func (l *Loader) downloadFromRegistry(ctx context.Context, name, version string) ([]byte, error) {
	if !strings.Contains(name, "@") {
		if _, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v")); err != nil {
			tags, err := l.client.ListTags(ctx, name)
			if err != nil {
				return nil, err
			}
			for i, tag := range tags {
				tags[i] = strings.ReplaceAll(tag, "_", "+")
			}
			index, err := selectVersion(tags, version)
			if err != nil {
				return nil, err
			}
			version = tags[index]
		}
		name += ":" + strings.ReplaceAll(version, "+", "_")
	}
	layer, err := l.client.GetChartLayer(ctx, name, maxArchiveBytes)
	if err != nil {
		return nil, err
	}
	return readThroughCache(digest.Digest(layer.Digest), layer.Download)
}

func (l *Loader) downloadFromRepository(ctx context.Context, location Location) ([]byte, error) {
	repositoryURL, err := registry.ResolveRepositoryURL(location.Repository)
	if err != nil {
		return nil, err
	}
	indexURL := repositoryURL.JoinPath("index.yaml")
	index, err := l.indexes.getOrCompute(indexURL.String(), func() ([]byte, error) { return l.client.DownloadFile(ctx, indexURL, maxIndexBytes) })
	if err != nil {
		return nil, err
	}
	entry, err := findIndexEntry(index, location.Reference, location.Version)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", indexURL.Redacted(), err)
	}
	reference, err := url.Parse(entry.URLs[0])
	if err != nil {
		return nil, err
	}
	archiveURL := indexURL.ResolveReference(reference) // a relative URL inherits the credentials
	if archiveURL.Scheme == "oci" {
		return l.downloadFromRegistry(ctx, archiveURL.Host+strings.TrimSuffix(archiveURL.Path, ":"+entry.Version), entry.Version)
	}
	if archiveURL.Scheme == indexURL.Scheme && archiveURL.Host == indexURL.Host {
		archiveURL.User, archiveURL.RawQuery = indexURL.User, cmp.Or(archiveURL.RawQuery, indexURL.RawQuery)
	}
	download := func() ([]byte, error) { return l.client.DownloadFile(ctx, archiveURL, maxArchiveBytes) }
	if entry.Digest == "" {
		return download()
	}
	return readThroughCache(digest.NewDigestFromEncoded(digest.SHA256, strings.ToLower(strings.TrimPrefix(entry.Digest, "sha256:"))), download)
}

// selectVersion returns the index of requested in versions, or else of the highest version in the range requested.
func selectVersion(versions []string, requested string) (int, error) {
	if index := slices.Index(versions, requested); index >= 0 {
		return index, nil
	}
	constraint, err := semver.NewConstraint(cmp.Or(requested, "*"))
	if err != nil {
		return 0, fmt.Errorf("version is %q, expected a semantic version or a range", requested)
	}
	var available []*semver.Version
	for _, text := range versions {
		if version, err := semver.NewVersion(text); err == nil {
			available = append(available, version)
		}
	}
	slices.SortFunc(available, func(a, b *semver.Version) int { return b.Compare(a) })
	names := make([]string, len(available))
	for i, version := range available {
		if names[i] = version.Original(); constraint.Check(version) {
			return slices.Index(versions, names[i]), nil
		}
	}
	return 0, fmt.Errorf("no version matches %q; available: %s", requested, cmp.Or(report.JoinTruncated(names, 5, ", "), "none"))
}

// readThroughCache returns the archive with the digest expected, from the user's cache directory or else from download.
// The cache only saves time, so its errors are ignored.
func readThroughCache(expected digest.Digest, download func() ([]byte, error)) ([]byte, error) {
	if err := expected.Validate(); err != nil {
		return nil, fmt.Errorf("the archive's digest %q: %w", expected, err)
	}
	cacheDirectory, cacheErr := os.UserCacheDir()
	path := filepath.Join(cacheDirectory, "gkeup", "charts", expected.Encoded()+".tgz")
	if content, err := os.ReadFile(path); err == nil && expected.Algorithm().FromBytes(content) == expected {
		return content, nil
	}
	content, err := download()
	if err != nil {
		return nil, err
	}
	if actual := expected.Algorithm().FromBytes(content); actual != expected {
		return nil, fmt.Errorf("the archive's digest is %s, expected %s", actual, expected)
	}
	if temporaryPath := path + "." + rand.Text(); cacheErr == nil && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		if os.WriteFile(temporaryPath, content, 0o600) != nil || os.Rename(temporaryPath, path) != nil {
			_ = os.Remove(temporaryPath)
		}
	}
	return content, nil
}
