package kustomize

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/filters/imagetag"
	"sigs.k8s.io/kustomize/api/filters/labels"
	"sigs.k8s.io/kustomize/api/filters/namespace"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/kio"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/gkeup/gkeup/internal/manifest/document"
)

// The library's default field specs are internal to it. TestFastPath_MatchesLibrary compares each of these with them.
var (
	namespaceFields = slices.Concat(
		newFieldSpecs("//Namespace", true, "metadata/name"),
		newFieldSpecs("apiregistration.k8s.io//APIService", true, "spec/service/namespace"),
		newFieldSpecs("apiextensions.k8s.io//CustomResourceDefinition", false, "spec/conversion/webhook/clientConfig/service/namespace"),
	)
	metadataLabelFields = newFieldSpecs("//", true, "metadata/labels")
	templateLabelFields = slices.Concat(
		newFieldSpecs("/v1/ReplicationController //Deployment //ReplicaSet //DaemonSet apps//StatefulSet batch//Job", true, "spec/template/metadata/labels"),
		newFieldSpecs("batch//CronJob", true, "spec/jobTemplate/metadata/labels", "spec/jobTemplate/spec/template/metadata/labels"),
	)
	claimLabelFields    = newFieldSpecs("apps//StatefulSet", true, "spec/volumeClaimTemplates[]/metadata/labels")
	selectorLabelFields = slices.Concat(
		newFieldSpecs("/v1/Service /v1/ReplicationController", true, "spec/selector"),
		newFieldSpecs("//Deployment //ReplicaSet //DaemonSet apps//StatefulSet", true, "spec/selector/matchLabels"),
		newFieldSpecs("batch//Job policy//PodDisruptionBudget", false, "spec/selector/matchLabels"),
		newFieldSpecs("batch//CronJob", false, "spec/jobTemplate/spec/selector/matchLabels"),
		newFieldSpecs("networking.k8s.io//NetworkPolicy", false, "spec/podSelector/matchLabels", "spec/ingress/from/podSelector/matchLabels", "spec/egress/to/podSelector/matchLabels"),
		newFieldSpecs("apps//Deployment apps//StatefulSet", false,
			"spec/template/spec/affinity/podAffinity/preferredDuringSchedulingIgnoredDuringExecution/podAffinityTerm/labelSelector/matchLabels",
			"spec/template/spec/affinity/podAffinity/requiredDuringSchedulingIgnoredDuringExecution/labelSelector/matchLabels",
			"spec/template/spec/affinity/podAntiAffinity/preferredDuringSchedulingIgnoredDuringExecution/podAffinityTerm/labelSelector/matchLabels",
			"spec/template/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution/labelSelector/matchLabels",
			"spec/template/spec/topologySpreadConstraints/labelSelector/matchLabels"),
	)
	imageFields = newFieldSpecs("//", true,
		"spec/containers[]/image", "spec/initContainers[]/image", "spec/volumes[]/image/reference", "spec/template/spec/containers[]/image",
		"spec/template/spec/initContainers[]/image", "spec/template/spec/volumes[]/image/reference", "spec/jobTemplate/spec/template/spec/volumes[]/image/reference")
)

// newFieldSpecs returns a field spec for each of paths in each GROUP/VERSION/KIND of the space-separated selectors. An empty part matches any value.
func newFieldSpecs(selectors string, createsField bool, paths ...string) (specs types.FsSlice) {
	for selector := range strings.FieldsSeq(selectors) {
		parts := strings.Split(selector, "/")
		for _, path := range paths {
			specs = append(specs, types.FieldSpec{Group: parts[0], Version: parts[1], Kind: parts[2], Path: path, CreateIfNotPresent: createsField})
		}
	}
	return specs
}

// applyTransformers applies the namespace, labels and images of k to objects, in the library's order.
func applyTransformers(k *types.Kustomization, objects []*fastObject) error {
	var filters []kio.Filter
	if k.Namespace != "" {
		filters = append(filters, namespace.Filter{Namespace: k.Namespace, FsSlice: namespaceFields})
	}
	for _, label := range append(k.Labels, types.Label{Pairs: k.CommonLabels, IncludeSelectors: true}) { //nolint:staticcheck // deprecated, but common
		filters = append(filters, labels.Filter{Labels: label.Pairs, FsSlice: getLabelFields(label)})
	}
	imagePatterns := make([]*regexp.Regexp, len(k.Images))
	for i, image := range k.Images {
		var err error
		if imagePatterns[i], err = regexp.Compile("^" + image.Name + "([:@].*)?$"); err != nil {
			return err
		}
	}
	for _, object := range objects {
		if object.gvk.Group == ClusterGroup || IsGoogleResource(object.gvk.Group, object.gvk.Kind) { // these have no namespace or labels
			continue
		}
		if k.Namespace != "" {
			object.originalNamespace = cmp.Or(object.originalNamespace, object.getID().EffectiveNamespace())
		}
		if err := errors.Join(object.applyFilters(filters...), object.applyImages(k.Images, imagePatterns)); err != nil {
			return err
		}
	}
	return nil
}

func getLabelFields(label types.Label) types.FsSlice {
	fields := slices.Clone(metadataLabelFields)
	if label.IncludeSelectors {
		fields = append(fields, selectorLabelFields...)
	}
	if label.IncludeSelectors || label.IncludeTemplates {
		fields = append(fields, templateLabelFields...)
	}
	if label.IncludeSelectors || label.IncludeVolumeClaimTemplates {
		fields = append(fields, claimLabelFields...)
	}
	return fields
}

func (o *fastObject) applyFilters(filters ...kio.Filter) error {
	for _, filter := range filters {
		if _, err := filter.Filter([]*kyaml.RNode{kyaml.NewRNode(o.Root)}); err != nil {
			return err
		}
	}
	return nil
}

// applyImages applies each of images whose item in patterns matches an image of o. The
// check is an optimization: the library's filters compile a regular expression for each container.
func (o *fastObject) applyImages(images []types.Image, patterns []*regexp.Regexp) error {
	if len(images) == 0 {
		return nil
	}
	nodes := appendImageNodes(nil, o.Root)
	for i, image := range images {
		if slices.ContainsFunc(nodes, func(node *yaml.Node) bool { return patterns[i].MatchString(node.Value) }) {
			if err := o.applyFilters(imagetag.LegacyFilter{ImageTag: image}, imagetag.Filter{ImageTag: image, FsSlice: imageFields}); err != nil {
				return err
			}
		}
	}
	return nil
}

// appendImageNodes appends to nodes each value under parent that can be an image reference.
func appendImageNodes(nodes []*yaml.Node, parent *yaml.Node) []*yaml.Node {
	for key, value := range document.IterateFields(parent) {
		if key.Value == "image" || key.Value == "reference" {
			nodes = append(nodes, value)
		}
	}
	for _, child := range parent.Content {
		nodes = appendImageNodes(nodes, child)
	}
	return nodes
}
