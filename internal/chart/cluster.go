package chart

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gkeup/gkeup/internal/kube"
)

// Cluster is the view that templates have of a cluster: capabilities and lookup. It reads each object once.
// All methods except AddCRDs are safe for concurrent use.
type Cluster struct {
	client         *kube.Client
	mask           func(string)
	kubeVersion    common.KubeVersion
	isVersionKnown bool
	// apiVersions holds GROUP/VERSION and GROUP/VERSION/KIND.
	apiVersions common.VersionSet
	// isNamespacedByKind holds the kinds that the run's CRDs define.
	isNamespacedByKind map[schema.GroupKind]bool
	// getObject returns the content of an object or nil, or a list if the key has no name. It is nil if there is no cluster.
	getObject func(context.Context, lookupKey) (map[string]any, error)
	contents  resultCache[lookupKey, map[string]any]
}

// NewCluster returns the view through client, whose discovery must be current. With a nil client, the cluster has the
// stable built-in kinds and no objects. kubeVersion may be empty. mask receives each secret value that a render reads or generates.
func NewCluster(client *kube.Client, kubeVersion string, mask func(string)) (*Cluster, error) {
	c := &Cluster{client: client, mask: mask, kubeVersion: common.DefaultCapabilities.KubeVersion, isNamespacedByKind: map[schema.GroupKind]bool{}}
	if c.isVersionKnown = kubeVersion != ""; c.isVersionKnown {
		parsed, err := common.ParseKubeVersion(kubeVersion)
		if err != nil {
			return nil, fmt.Errorf("parsing the Kubernetes version %q: %w", kubeVersion, err)
		}
		c.kubeVersion = *parsed
	}
	if client != nil {
		c.getObject = c.requestObject
		c.addKinds(client.GetDiscovery().ListServedKinds())
		return c, nil
	}
	kinds := []schema.GroupVersionKind{{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"}}
	for kind := range scheme.Scheme.AllKnownTypes() {
		if strings.Trim(kind.Version, "v0123456789") == "" {
			kinds = append(kinds, kind)
		}
	}
	c.addKinds(kinds)
	return c, nil
}

// addKinds reports whether one of kinds was new.
func (c *Cluster) addKinds(kinds []schema.GroupVersionKind) bool {
	previousCount := len(c.apiVersions)
	for _, kind := range kinds {
		c.apiVersions = append(c.apiVersions, kind.GroupVersion().String(), kind.GroupVersion().String()+"/"+kind.Kind)
	}
	slices.Sort(c.apiVersions)
	c.apiVersions = slices.Compact(c.apiVersions)
	return len(c.apiVersions) > previousCount
}

// AddCRDs adds the kinds that the CRDs among objects define to the capabilities, and reports whether one was new.
func (c *Cluster) AddCRDs(objects []kube.Object) bool {
	var kinds []schema.GroupVersionKind
	for _, object := range objects {
		if !isCRD(object) {
			continue
		}
		kind := schema.GroupKind{Group: kube.GetField[string](object.Object, "spec.group"), Kind: kube.GetField[string](object.Object, "spec.names.kind")}
		c.isNamespacedByKind[kind] = kube.GetField[string](object.Object, "spec.scope") == "Namespaced"
		for _, version := range kube.GetMaps(object.Object, "spec.versions") {
			if version["served"] == true {
				kinds = append(kinds, kind.WithVersion(kube.GetField[string](version, "name")))
			}
		}
	}
	return c.addKinds(kinds)
}

func isCRD(object kube.Object) bool { return kube.GetGroupKind(object.Unstructured) == kube.CRD }

func (c *Cluster) getCapabilities() *common.Capabilities {
	return &common.Capabilities{KubeVersion: c.kubeVersion, APIVersions: c.apiVersions, HelmVersion: common.DefaultCapabilities.HelmVersion}
}

func (c *Cluster) isNamespaced(kind schema.GroupKind) bool {
	if isNamespaced, found := c.isNamespacedByKind[kind]; found {
		return isNamespaced
	}
	if c.client != nil {
		if resource, found := c.client.GetDiscovery().GetPreferredResource(kind); found {
			return resource.Namespaced
		}
	}
	return !kube.IsClusterScoped(kind)
}

// getLiveContent returns the content of the live object with the identity of object, or nil. The caller must not modify it.
func (c *Cluster) getLiveContent(ctx context.Context, object kube.Object) (map[string]any, error) {
	if object.GetName() == "" || c.client != nil && !c.isServed(object.GroupVersionKind()) { // the planner reports the kind
		return nil, nil
	}
	content, err := c.readContent(ctx, lookupKey{object.GetAPIVersion(), object.GetKind(), object.GetNamespace(), object.GetName()})
	if err != nil {
		return nil, object.WrapRequestError("cannot read the generated values of the live object", err)
	}
	return content, nil
}

func (c *Cluster) isServed(kind schema.GroupVersionKind) bool {
	_, err := c.client.GetDiscovery().GetResource(kind)
	return err == nil
}

// readContent returns the result of getObject, which it calls once for each key. The caller must not modify it.
func (c *Cluster) readContent(ctx context.Context, key lookupKey) (map[string]any, error) {
	if c.getObject == nil {
		return nil, nil
	}
	kind := schema.FromAPIVersionAndKind(key.APIVersion, key.Kind)
	if _, isInRun := c.isNamespacedByKind[kind.GroupKind()]; isInRun && c.client != nil && !c.isServed(kind) {
		return nil, nil
	}
	return c.contents.getOrCompute(key, func() (map[string]any, error) {
		content, err := c.getObject(ctx, key)
		for _, item := range append(kube.GetMaps(content, "items"), content) {
			for _, value := range kube.GetMap(item, "data") {
				if key.isSecret() {
					c.mask(decodeBase64(value))
				}
			}
		}
		return content, err
	})
}

// requestObject implements getObject with client.
func (c *Cluster) requestObject(ctx context.Context, key lookupKey) (map[string]any, error) {
	resource, err := c.client.GetDiscovery().GetResource(schema.FromAPIVersionAndKind(key.APIVersion, key.Kind))
	if err != nil {
		return nil, err
	}
	if key.Name != "" {
		object, err := c.client.GetObject(ctx, resource, key.Namespace, key.Name)
		if object == nil {
			return nil, err
		}
		return object.Object, nil
	}
	objects, _, err := c.client.ListObjects(ctx, kube.Query{Resource: resource, Namespace: key.Namespace})
	if err != nil {
		return nil, err
	}
	items := make([]any, len(objects))
	for i, object := range objects {
		items[i] = object.Object
	}
	return map[string]any{"apiVersion": key.APIVersion, "kind": key.Kind + "List", "metadata": map[string]any{}, "items": items}, nil
}

// decodeBase64 returns "" unless value is a string in base64.
func decodeBase64(value any) string {
	encoded, _ := value.(string)
	return kube.DecodeBase64(encoded)
}
