package chart

import (
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"sort"
	"strconv"
	"strings"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// maxReleaseBytes limits the decompressed size of one revision that Helm stored.
const maxReleaseBytes = 64 << 20

// Release is a release that the Helm program has stored in the cluster.
type Release struct {
	// Secrets are its revisions, oldest first.
	Secrets []*kube.Live
	// Inventory holds the objects of the last deployed revision and of all later ones, without hooks.
	Inventory []kube.ID
	// Deployed has the objects and hooks of the last deployed revision, and ChartName and ChartVersion its chart. They are zero if there is none.
	Deployed                []kube.Object
	ChartName, ChartVersion string
	// Status, Number and values are those of the newest revision.
	Status string
	Number int
	values map[string]any
	// wasDeployed is false if no install has succeeded.
	wasDeployed bool
}

// GetUID returns the UID of the newest revision's Secret.
func (r *Release) GetUID() types.UID { return r.Secrets[len(r.Secrets)-1].GetUID() }

// IsInProgress reports whether a Helm command is running on the release, or was killed.
func (r *Release) IsInProgress() bool {
	return strings.HasPrefix(r.Status, "pending-") || r.Status == "uninstalling"
}

// ReadRelease returns the Helm release name in namespace, or nil if it is absent or uninstalled.
func (c *Cluster) ReadRelease(ctx context.Context, namespace, name string) (*Release, error) {
	secrets, err := c.client.ListLiveObjects(ctx, kube.Query{Resource: kube.Secrets, Namespace: namespace, Labels: "owner=helm,name=" + name})
	if err != nil || len(secrets) == 0 {
		return nil, err
	}
	slices.SortFunc(secrets, func(a, b *kube.Live) int { return cmp.Compare(getRevisionNumber(a), getRevisionNumber(b)) })
	newest := secrets[len(secrets)-1]
	release := &Release{Secrets: secrets, Status: kube.GetLabel(newest.Unstructured, "status"), Number: getRevisionNumber(newest)}
	if release.Status == "uninstalled" {
		return nil, nil
	}
	inventory := map[kube.ID]bool{}
	for _, secret := range slices.Backward(secrets) {
		revision, err := decodeRevision(secret.Unstructured)
		if err != nil {
			return nil, fmt.Errorf("decoding %s: %w", secret.GetRef(), err)
		}
		if secret == newest {
			release.values = revision.Config
		}
		objects, isValid := c.parseManifest(revision.listManifests(), report.Ref{Kind: "Chart", Namespace: namespace, Name: name})
		if !isValid { // the parser's error could quote a secret
			return nil, fmt.Errorf("decoding %s: its manifest is not valid YAML", secret.GetRef())
		}
		for _, object := range objects {
			if len(kube.GetHookEvents(object.Unstructured)) == 0 {
				inventory[kube.GetID(object.Unstructured)] = true
			}
		}
		if status := kube.GetLabel(secret.Unstructured, "status"); status == "deployed" || status == "superseded" {
			release.wasDeployed, release.Deployed = true, objects
			release.ChartName, release.ChartVersion = revision.Chart.Metadata.Name, revision.Chart.Metadata.Version
			break
		}
	}
	release.Inventory = slices.SortedFunc(maps.Keys(inventory), func(a, b kube.ID) int { return cmp.Compare(a.String(), b.String()) })
	return release, nil
}

func getRevisionNumber(secret *kube.Live) int {
	number, _ := strconv.Atoi(kube.GetLabel(secret.Unstructured, "version")) // a malformed label sorts first
	return number
}

// storedRevision is the part of Helm's stored revision that adoption reads.
type storedRevision struct {
	Config   map[string]any
	Manifest string
	Chart    struct {
		Metadata struct{ Name, Version string }
	}
	Hooks []struct {
		Manifest string
		Events   []string
	}
}

// listManifests returns the documents of r and of its hooks, except for the tests.
func (r storedRevision) listManifests() []string {
	documents := splitDocuments(r.Manifest)
	for _, hook := range r.Hooks {
		if !slices.Contains(hook.Events, "test") {
			documents = append(documents, hook.Manifest)
		}
	}
	return documents
}

func decodeRevision(secret *unstructured.Unstructured) (revision storedRevision, err error) {
	encoded := decodeBase64(kube.GetMap(secret.Object, "data")["release"])
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(reader, maxReleaseBytes)).Decode(&revision)
	}
	return revision, err
}

// parseManifest returns the objects of documents, with the items of each List, as objects of chart.
func (c *Cluster) parseManifest(documents []string, chart report.Ref) (objects []kube.Object, isValid bool) {
	for _, document := range documents {
		var content map[string]any
		if yaml.Unmarshal([]byte(document), &content) != nil {
			return nil, false
		}
		for _, item := range append(kube.GetMaps(content, "items"), content) {
			object := kube.Object{Unstructured: &unstructured.Unstructured{Object: item}, Chart: chart}
			if object.GetName() == "" { // a List, or a document with only comments
				continue
			}
			object.SetNamespace(cmp.Or(object.GetNamespace(), chart.Namespace))
			if !c.isNamespaced(kube.GetGroupKind(object.Unstructured)) {
				object.SetNamespace("")
			}
			objects = append(objects, object)
		}
	}
	return objects, true
}

// splitDocuments splits text as Helm does, which is also at a "---" that has text after it.
func splitDocuments(text string) []string {
	documentsByKey := releaseutil.SplitManifests(text)
	documents := slices.Collect(maps.Keys(documentsByKey))
	sort.Sort(releaseutil.BySplitManifestsOrder(documents))
	for i, key := range documents {
		documents[i] = documentsByKey[key]
	}
	return documents
}

// sortByInstallOrder stably sorts objects by kind as Helm does: the known kinds first, then the others by name.
func sortByInstallOrder(objects []kube.Object) {
	getRank := func(object kube.Object) uint { return uint(slices.Index(releaseutil.InstallOrder, object.GetKind())) } // -1 becomes the maximum
	slices.SortStableFunc(objects, func(a, b kube.Object) int {
		return cmp.Or(cmp.Compare(getRank(a), getRank(b)), cmp.Compare(a.GetKind(), b.GetKind()))
	})
}
