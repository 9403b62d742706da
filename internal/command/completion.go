package command

import (
	"context"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

// ListReleaseNames returns the names of the releases in the target's namespace, for shell completion.
func ListReleaseNames(ctx context.Context, options Options) (names []string, err error) {
	t, client, err := newCompletionClient(ctx, options)
	if err != nil {
		return nil, err
	}
	releases, err := storage.ListReleases(ctx, client, t.key.Namespace)
	for _, summary := range releases {
		names = append(names, summary.Name)
	}
	return names, err
}

// ListNamespaceNames returns the names of the target's namespaces, for shell completion.
func ListNamespaceNames(ctx context.Context, options Options) (names []string, err error) {
	_, client, err := newCompletionClient(ctx, options)
	if err != nil {
		return nil, err
	}
	namespaces, _, err := client.ListObjects(ctx, kube.Query{Resource: kube.Namespaces})
	for _, namespace := range namespaces {
		names = append(names, namespace.GetName())
	}
	return names, err
}

// newCompletionClient returns a client for the target of options. It reads no manifests and logs nothing.
func newCompletionClient(ctx context.Context, options Options) (target, *kube.Client, error) {
	r, err := findCluster(ctx, newSession(options, report.NewReporter()), nil)
	if err != nil {
		return target{}, nil, err
	}
	client, _, err := r.newClient()
	return r.target, client, err
}
