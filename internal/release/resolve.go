package release

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/diff"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/sensitive"
	"github.com/gkeup/gkeup/internal/ssa"
)

// Resolve returns the objects of desired, which it does not modify, with their resource, namespace, name, label and
// dependencies, and then the namespaces that no manifest declares. nameSeed determines the suffixes for metadata.generateName.
func Resolve(desired plan.Desired, live *snapshot.Snapshot, nameSeed string) ([]plan.Object, error) {
	definedResources := listDefinedResources(desired)
	objects := make([]plan.Object, len(desired.Objects))
	var errs []error
	for i, declared := range desired.Objects {
		objects[i] = plan.Object{Source: declared.Source, Chart: declared.Chart, Role: declared.Role, Desired: declared.Object, Declared: declared.Unstructured}
		resolveResource(&objects[i], live.Discovery, definedResources)
		resolveMetadata(&objects[i], live, fmt.Sprint(nameSeed, i))
		errs = append(errs, diff.ValidateAnnotations(objects[i].Desired))
	}
	objects, err := mergeDuplicates(objects)
	errs = append(errs, err)
	// A stored revision was valid. What it lacks of its dependencies was not selected, or is not needed by a delete hook.
	if err := resolveDependencies(objects, desired.Charts); desired.Operation == plan.Apply {
		errs = append(errs, err)
	}
	if desired.Operation != plan.Delete {
		objects = addImplicitNamespaces(objects, desired.Charts, live)
	}
	return objects, errors.Join(errs...)
}

// ResolveID returns the identity that object has in the release of live.
func ResolveID(object kube.Object, live *snapshot.Snapshot) kube.ID {
	id := kube.GetID(object.Unstructured)
	id.Namespace = cmp.Or(id.Namespace, live.Key.Namespace)
	if resource, isServed := live.Discovery.GetPreferredResource(id.GroupKind); isServed && !resource.Namespaced || kube.IsClusterScoped(id.GroupKind) {
		id.Namespace = ""
	}
	return id
}

// listDefinedResources returns the resources that the CRDs of desired will serve.
func listDefinedResources(desired plan.Desired) map[schema.GroupVersionKind]kube.Resource {
	resources := map[schema.GroupVersionKind]kube.Resource{}
	for _, crd := range desired.Objects {
		if kube.GetGroupKind(crd.Unstructured) != kube.CRD {
			continue
		}
		spec := kube.GetMap(crd.Object.Object, "spec")
		for _, version := range kube.GetMaps(spec, "versions") {
			kind := kube.GetDefinedKind(crd.Unstructured).WithVersion(kube.GetField[string](version, "name"))
			resources[kind] = kube.Resource{GroupVersionKind: kind, Plural: kube.GetField[string](spec, "names.plural"), Namespaced: spec["scope"] != "Cluster"}
		}
	}
	return resources
}

func resolveResource(object *plan.Object, discovery *kube.Discovery, definedResources map[schema.GroupVersionKind]kube.Resource) {
	kind := object.Declared.GroupVersionKind()
	object.Resource, object.DiscoveryErr = discovery.GetResource(kind)
	if object.DiscoveryErr == nil {
		object.ReadResource = object.Resource
		return
	}
	object.ReadResource, _ = discovery.GetPreferredResource(kind.GroupKind()) // the object may exist in another version
	undefined := kube.Resource{GroupVersionKind: kind, Namespaced: !kube.IsClusterScoped(kind.GroupKind())}
	object.Resource = cmp.Or(definedResources[kind], undefined)
}

// resolveMetadata sets the label, the namespace and the name, and what follows from the content.
func resolveMetadata(object *plan.Object, live *snapshot.Snapshot, nameSeed string) {
	declared := object.Declared
	object.Hook, object.Stage = plan.ParseHook(declared), plan.GetStage(declared)
	if kube.GetGroupKind(declared) == kube.Job {
		object.Fingerprint = diff.ComputeFingerprint(declared.Object["spec"])
	} else if object.IsHook() {
		object.Fingerprint = diff.ComputeFingerprint(sensitive.RedactObject(declared))
	}
	// WithField copies the metadata, so the setters below do not modify declared.
	content := kube.WithField(declared, nil, "metadata", "generateName")
	if object.Role != plan.Returned {
		content = kube.WithField(content, live.Key.GetLabelValue(), "metadata", "labels", kube.ReleaseLabel)
	}
	content.SetNamespace(cmp.Or(content.GetNamespace(), live.Key.Namespace))
	if !object.Resource.Namespaced {
		content.SetNamespace("")
	}
	if content.GetName() == "" {
		// A name from the server could not be recorded first, and a retried request would create a second object.
		hash := sha256.Sum256([]byte(nameSeed))
		object.GenerateName = declared.GetGenerateName()
		content.SetName(fmt.Sprintf("%.58s%.5s", object.GenerateName, strings.ToLower(base32.StdEncoding.EncodeToString(hash[:]))))
	}
	object.ID = kube.GetID(content)
	object.Desired.Unstructured = ssa.Normalize(content)
	object.Ref = object.ID.GetRef()
	object.Name = cmp.Or(object.GenerateName, object.ID.Name)
}

// mergeDuplicates resolves the objects with one ID that Helm accepts, and returns an error for the others. An object of crds/ yields
// to any other. If a chart renders an object as a hook too, the later write has its content, and the earlier only creates it.
func mergeDuplicates(objects []plan.Object) (merged []plan.Object, err error) {
	merged = make([]plan.Object, 0, len(objects))
	indexes := make(map[kube.ID]int, len(objects))
	var errs []error
	for _, object := range objects {
		index, isDuplicate := indexes[object.ID]
		if !isDuplicate {
			indexes[object.ID] = len(merged)
			merged = append(merged, object)
			continue
		}
		other := merged[index]
		isHookOfSameChart := object.Chart.Name != "" && object.Chart == other.Chart && (object.IsHook() || other.IsHook())
		switch {
		case object.Desired.IsInCRDDirectory():
		case other.Desired.IsInCRDDirectory():
			merged[index] = object
		case isHookOfSameChart && !kube.IsRunToCompletion(object.ID):
			earlier, later := orderWrites(other, object)
			merged[index] = later
			merged = append(merged, earlier)
		default:
			errs = append(errs, kube.FindDuplicates([]kube.Object{other.Desired, object.Desired}, "")...)
		}
	}
	return merged, errors.Join(errs...)
}

// orderWrites returns x and y in the order in which an install or an upgrade writes them. Neither is then deleted as a hook.
func orderWrites(x, y plan.Object) (earlier, later plan.Object) {
	getRank := func(object *plan.Object) int {
		events := slices.Concat(object.Hook.ListEvents(plan.Install), object.Hook.ListEvents(plan.Upgrade))
		isPost := slices.ContainsFunc(events, func(event string) bool { return strings.HasPrefix(event, "post-") })
		return -slices.Index([]bool{isPost, !object.IsHook(), len(events) > 0, true}, true)
	}
	if getRank(&x) > getRank(&y) {
		x, y = y, x
	}
	if x.Role == plan.Managed {
		x.Role = plan.CreateOnly
	}
	x.Hook.DeleteOnSuccess, x.Hook.DeleteOnFailure = false, false
	y.Hook.DeleteOnSuccess, y.Hook.DeleteOnFailure = false, false
	return x, y
}

// resolveDependencies sets DependsOn and DependsOnCharts of the objects that the run may write.
func resolveDependencies(objects []plan.Object, charts []plan.Chart) error {
	vertices := make([]kube.Object, len(objects))
	for i := range objects {
		vertices[i] = objects[i].Desired
		if role := objects[i].Role; role.IsExcluded() || role == plan.Uninstalling {
			vertices[i].Unstructured = kube.WithField(vertices[i].Unstructured, nil, "metadata", "annotations", kube.DependsOn)
		}
	}
	chartIndexes := map[report.Ref]int{}
	for _, chart := range charts {
		resource := kube.Resource{GroupVersionKind: schema.FromAPIVersionAndKind("gkeup/v1", chart.Ref.Kind), Namespaced: true}
		document := resource.NewObject(chart.Ref.Namespace, chart.Ref.Name)
		document.SetAnnotations(map[string]string{kube.DependsOn: chart.DependsOn})
		chartIndexes[chart.Ref] = len(vertices)
		vertices = append(vertices, kube.Object{Unstructured: document, Source: chart.Source})
	}
	edges, err := kube.ResolveDependencies(vertices)
	for i := range objects {
		object, targets := &objects[i], edges[i]
		if chartIndex, isInChart := chartIndexes[object.Chart]; isInChart && object.Stage != plan.StageFoundation {
			targets = slices.Concat(targets, edges[chartIndex])
		}
		for _, target := range targets {
			if target < len(objects) {
				object.DependsOn = append(object.DependsOn, objects[target].ID)
			} else {
				object.DependsOnCharts = append(object.DependsOnCharts, charts[target-len(objects)].Ref)
			}
		}
	}
	return err
}

// addImplicitNamespaces adds the release namespace if it is missing and needed, and the namespace of each chart that the run deploys.
func addImplicitNamespaces(objects []plan.Object, charts []plan.Chart, live *snapshot.Snapshot) []plan.Object {
	key := live.Key
	addNamespace := func(name string) {
		id, namespace := kube.NewNamespaceID(name), kube.Namespaces.NewObject("", name)
		if slices.ContainsFunc(objects, func(object plan.Object) bool { return object.ID == id }) {
			return
		}
		if name != key.Namespace {
			namespace.SetLabels(map[string]string{kube.ReleaseLabel: key.GetLabelValue()})
		}
		objects = append(objects, plan.Object{
			Ref: id.GetRef(), ID: id, Role: plan.CreateOnly, Desired: kube.Object{Unstructured: namespace}, Resource: kube.Namespaces, ReadResource: kube.Namespaces,
		})
	}
	isNeeded := key.Name != "" || slices.ContainsFunc(objects, func(object plan.Object) bool { return object.ID.Namespace == key.Namespace })
	if isNeeded && live.IsNamespaceMissing() {
		addNamespace(key.Namespace)
	}
	for _, chart := range charts {
		isDeployed := chart.InitialState != nil || slices.ContainsFunc(objects, func(object plan.Object) bool {
			return object.Chart == chart.Ref && !object.Role.IsExcluded()
		})
		if isDeployed && !slices.Contains([]string{key.Namespace, "default", "kube-system"}, chart.Ref.Namespace) {
			addNamespace(chart.Ref.Namespace)
		}
	}
	return objects
}
