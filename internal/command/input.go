package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/chart"
	"github.com/gkeup/gkeup/internal/gke"
	"github.com/gkeup/gkeup/internal/google/resource"
	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/manifest"
	"github.com/gkeup/gkeup/internal/manifest/sops"
	"github.com/gkeup/gkeup/internal/outputs"
	"github.com/gkeup/gkeup/internal/planner"
	"github.com/gkeup/gkeup/internal/readiness"
	"github.com/gkeup/gkeup/internal/registry"
	"github.com/gkeup/gkeup/internal/release/canary"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/ssa"
)

// input is what the manifests declare.
type input struct {
	manifest.Set
	// document is nil without a Cluster document. Its Name includes the inputs project_id, location and cluster_name.
	document *gke.Document
	// resources are the parsed Resources.
	resources []*resource.Document
	// charts and digests load in the background.
	charts  *chart.Set
	digests planner.Digests
}

func (in input) hasWorkloads() bool { return len(in.Objects)+len(in.Charts) > 0 }

// loadInput loads the manifests, and returns all errors in them and in the inputs that refer to them.
func loadInput(ctx context.Context, s session) (input, error) {
	files, err := s.resolveSecrets(ctx, s.getGoogleClient, s.Files)
	if err != nil {
		return input{}, err
	}
	in, loadErr := loadManifests(ctx, s, files, true)
	in.resources, err = parseResources(in)
	errs := []error{loadErr, err, s.validateReleaseKey()}
	if len(in.Charts) == 0 { // otherwise renderManifests validates them
		errs = append(errs, validateObjects(s, in.Objects), validateResources(s, in.resources, in.Objects))
	}
	if loadErr == nil && len(in.Charts) == 0 { // otherwise a dependency may be in a chart, or in a file that failed to load
		_, err := kube.ResolveDependencies(in.Objects)
		errs = append(errs, err)
	}
	return in, errors.Join(errs...)
}

// validateObjects returns the errors in gkeup's annotations, and in the inputs that refer to objects.
func validateObjects(s session, objects []kube.Object) error {
	errs := []error{validateURL(s, objects), validateLoadBalancer(s, objects)}
	for _, object := range objects {
		errs = append(errs, readiness.ValidateAnnotations(object), ssa.ValidateAnnotations(object), canary.ValidateAnnotations(object))
	}
	return errors.Join(errs...)
}

// loadOptionalInput is loadInput for the commands that need the manifests only for a Cluster document
// or, with needsObjects, for the objects of a run without a release.
func loadOptionalInput(ctx context.Context, s session, needsObjects bool) (_ input, err error) {
	files := s.Files
	if _, err := os.Stat(files.Paths[0]); !s.HasExplicitPaths && !needsObjects && (err != nil || s.Kubeconfig+s.Context != "") {
		return input{}, s.validateReleaseKey()
	}
	files.Images = nil
	if needsObjects {
		if files, err = s.resolveSecrets(ctx, s.getGoogleClient, files); err != nil {
			return input{}, err
		}
	}
	in, loadErr := loadManifests(ctx, s, files, needsObjects)
	errs := []error{s.validateReleaseKey()}
	for _, failure := range report.ListFailures(loadErr) {
		// The variables that only workloads use need not be given.
		if needsObjects || failure.Kind == "" || failure.Kind == s.Cluster.GetRef().Kind {
			errs = append(errs, &failure)
		}
	}
	return in, errors.Join(errs...)
}

func (s session) validateReleaseKey() error {
	return storage.Key{Namespace: s.Namespace, Name: s.Release}.Validate()
}

// loadManifests reads the files. With needsObjects, it also starts to load the charts and to resolve the images.
func loadManifests(ctx context.Context, s session, files manifest.Options, needsObjects bool) (in input, err error) {
	var registryClient *registry.Client
	files.Decrypt = sops.NewDecryptFunc(ctx, s.Environ, nil)
	if !files.Offline {
		registryClient, files.Decrypt = registry.NewClient(s.getGoogleToken), sops.NewDecryptFunc(ctx, s.Environ, s.getGoogleToken)
	}
	var items, pinned []string
	for _, image := range files.Images {
		items = append(items, image.String())
		if s.PinImages && !files.Offline {
			pinned = append(pinned, image.GetReplacement())
		}
	}
	in.digests = planner.StartResolvingDigests(ctx, pinned, registryClient, s.reporter)
	in.digests.Items = items
	files.RenderChart = chart.NewKustomizeRenderer(ctx, registryClient)
	set, err := manifest.LoadManifests(files, s.reporter)
	in.Set = set
	if err == nil && needsObjects {
		in.charts = chart.StartLoading(ctx, set, registryClient, s.reporter)
	}
	if set.Cluster == nil {
		return in, err
	}
	document, documentErr := gke.ParseDocument(set.Cluster.File, set.Cluster.Node)
	errs := []error{err, documentErr}
	mergeField := func(field, inputName, declared, given string) string {
		if declared != "" && given != "" && declared != given {
			errs = append(errs, &report.Failure{
				Ref: document.Name.GetRef(), Source: document.Source, Reason: report.Invalid, Hint: "remove one of them",
				Message: fmt.Sprintf("metadata.%s is %s, but the input %s is %s", field, declared, inputName, given),
			})
		}
		return cmp.Or(declared, given)
	}
	document.Name = gke.Name{
		Project:  mergeField("project", "project_id", document.Name.Project, s.Cluster.Project),
		Location: mergeField("location", "location", document.Name.Location, s.Cluster.Location),
		Cluster:  mergeField("name", "cluster_name", document.Name.Cluster, s.Cluster.Cluster),
	}
	in.document = document
	return in, errors.Join(append(errs, document.ValidateName())...)
}

// validateURL expands wait_for_url with placeholders for the outputs that the manifests will produce.
func validateURL(s session, objects []kube.Object) error {
	if s.WaitForURL == "" || slices.ContainsFunc(s.Outputs, func(spec outputs.Spec) bool { return s.WaitForURL == "${"+spec.Name+"}" }) {
		return nil
	}
	values := map[string]string{}
	for _, name := range append(s.newOutputRequest(s.Namespace).ListNames(objects), "cluster_name") {
		values[name] = "1"
	}
	_, err := outputs.ExpandURL(s.WaitForURL, values)
	if failure, isFailure := errors.AsType[*report.Failure](err); isFailure {
		failure.Hint = "it may use these outputs: " + strings.Join(slices.Sorted(maps.Keys(values)), ", ")
	}
	return err
}

func validateLoadBalancer(s session, objects []kube.Object) error {
	ref := s.LoadBalancer
	if ref.Name == "" {
		return nil
	}
	if !slices.Contains([]string{"service", "ingress", "gateway"}, strings.ToLower(ref.Kind)) {
		return newInputError("", "load_balancer is %s: name a Service, an Ingress or a Gateway", ref)
	}
	matches := slices.DeleteFunc(slices.Clone(objects), func(object kube.Object) bool {
		return object.GetName() != ref.Name || !strings.EqualFold(object.GetKind(), ref.Kind) || ref.Namespace != "" && object.GetNamespace() != ref.Namespace
	})
	if len(matches) == 1 && !kube.IsLoadBalancer(matches[0].Unstructured) {
		return matches[0].NewFailure(report.Invalid, "load_balancer names it, but its type is not LoadBalancer")
	}
	return nil
}
