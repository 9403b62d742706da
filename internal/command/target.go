package command

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gkeup/gkeup/internal/gke"
	"github.com/gkeup/gkeup/internal/release/storage"
	"github.com/gkeup/gkeup/internal/report"
)

// target is the cluster and the release of a run. Either google or kubeconfig is set.
type target struct {
	key        storage.Key
	kubeconfig *rest.Config
	// isReadOnly omits the release's Lease, which Kubernetes' view role cannot read.
	isReadOnly bool

	google *gke.Client
	name   gke.Name
	// cluster is the GKE cluster as last read, or nil if it is absent.
	cluster *gke.Cluster
}

func (t target) isClusterAbsent() bool { return t.google != nil && t.cluster == nil }

// resolveTarget selects the cluster without reading it. An incomplete GKE name is an error, never a reason to use the kubeconfig.
func (s session) resolveTarget(ctx context.Context, document *gke.Document) (t target, err error) {
	name := s.Cluster
	if document != nil {
		name = document.Name
	}
	switch {
	case document == nil && name == gke.Name{} && cmp.Or(s.Endpoint, "auto") == "auto" && s.Credentials.WorkloadIdentityProvider+s.Credentials.ServiceAccount == "":
		t, err = s.resolveKubeconfigTarget()
	case name.Cluster != "" && name.Location != "":
		if t, err = s.resolveGoogleTarget(ctx, name); err == nil {
			s.reporter.SetTarget(t.name.String())
			s.reporter.SetOutput("cluster_name", name.Cluster)
		}
		if err == nil && document != nil {
			document.Name = t.name
			err = document.ValidateName()
		}
	case document != nil:
		err = &report.Failure{
			Source: document.Source, Reason: report.Invalid, Message: "the Cluster document needs metadata.name and metadata.location",
			Hint: "set them there, or give cluster_name and location",
		}
	default:
		err = newInputError("give both, or add a Cluster document; to use a kubeconfig, give no Google input", "a GKE cluster needs cluster_name and location")
	}
	if err == nil && t.key.Name != "" {
		s.reporter.SetRelease(t.key.Namespace, t.key.Name)
	}
	return t, err
}

func (s session) resolveGoogleTarget(ctx context.Context, name gke.Name) (target, error) {
	if s.Kubeconfig+s.Context != "" {
		return target{}, newInputError("remove one of them", "kubeconfig and context cannot go with a Cluster document or a Google input")
	}
	google, err := s.getGoogleClient()
	if err == nil && name.Project == "" {
		name.Project, err = google.GetProject(ctx)
	}
	return target{key: storage.Key{Namespace: cmp.Or(s.Namespace, metav1.NamespaceDefault), Name: s.Release}, google: google, name: name}, err
}

func (s session) resolveKubeconfigTarget() (target, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = s.Kubeconfig, nil
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: s.Context})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return target{}, newInputError("add a Cluster document, or give cluster_name and location, or a kubeconfig", "no cluster to work on")
	} else if err != nil {
		return target{}, newInputError("", "the kubeconfig cannot be used: %v", err)
	}
	// ClientConfig has already validated what these two calls read.
	raw, _ := loader.RawConfig()
	namespace, _, _ := loader.Namespace()
	contextName := cmp.Or(s.Context, raw.CurrentContext, "in-cluster")
	s.reporter.RegisterCredential(config.BearerToken)
	s.reporter.RegisterCredential(config.Password)
	s.reporter.SetTarget(fmt.Sprintf("context %s (%s)", contextName, config.Host))
	if selected := raw.Contexts[contextName]; selected != nil {
		s.reporter.SetOutput("cluster_name", selected.Cluster)
	}
	if plugin := config.ExecProvider; plugin != nil {
		if _, err := exec.LookPath(plugin.Command); err != nil {
			return target{}, newInputError("install it; for GKE, give cluster_name and location instead, which need no plugin",
				"the kubeconfig authenticates with %s, which is not installed here", plugin.Command)
		}
	}
	return target{key: storage.Key{Namespace: cmp.Or(s.Namespace, namespace), Name: s.Release}, kubeconfig: config}, nil
}

// readCluster reads the target's GKE cluster, once that is neither being created nor deleted. It may be absent.
func (r *run) readCluster(ctx context.Context) (err error) {
	if r.google != nil {
		ctx, cancel := context.WithTimeout(ctx, r.ClusterTimeout)
		defer cancel()
		r.cluster, err = r.google.WaitForStableCluster(ctx, r.name)
	}
	return err
}

// readExistingCluster is readCluster, but an absent cluster is an error.
func (r *run) readExistingCluster(ctx context.Context) error {
	if err := r.readCluster(ctx); err != nil || !r.isClusterAbsent() {
		return err
	}
	return &report.Failure{
		Ref: r.name.GetRef(), Reason: "NotFound", Message: "there is no " + r.name.String(),
		Hint: "check the project, location and name; to create the cluster, add a Cluster document",
	}
}

// findCluster returns a run whose cluster exists. document may be nil.
func findCluster(ctx context.Context, s session, document *gke.Document) (r *run, err error) {
	r = &run{session: s}
	if r.target, err = s.resolveTarget(ctx, document); err != nil {
		return nil, err
	}
	return r, r.readExistingCluster(ctx)
}
