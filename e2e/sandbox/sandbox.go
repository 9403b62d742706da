// Package sandbox serves the GKE API on loopback, with a real Kubernetes control plane behind each cluster.
package sandbox

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"

	"github.com/gkeup/gkeup/e2e/sandbox/controlplane"
	"github.com/gkeup/gkeup/e2e/sandbox/github"
	"github.com/gkeup/gkeup/e2e/sandbox/gkeapi"
	"github.com/gkeup/gkeup/e2e/sandbox/identity"
	"github.com/gkeup/gkeup/e2e/sandbox/pki"
	"github.com/gkeup/gkeup/e2e/sandbox/proxy"
	"github.com/gkeup/gkeup/e2e/sandbox/registry"
	"github.com/gkeup/gkeup/e2e/sandbox/stub"
	"github.com/gkeup/gkeup/e2e/sandbox/web"
)

// Project is the project in GetEnv, and Zone the location of the clusters that StartCluster creates.
const (
	Project = "sandbox"
	Zone    = "us-central1-a"
)

// Sandbox is one instance of the simulated Google and GitHub services.
type Sandbox struct {
	GKE    *gkeapi.API
	GitHub *github.API
	Tokens *identity.Issuer
	Proxy  *proxy.Proxy
	// Registry is the HTTP proxy for every non-loopback host.
	Registry *registry.Proxy
	// URL serves GKE at its root, and the other services below it.
	URL string
	// Dir is removed with the sandbox.
	Dir string

	toolsDir             string
	rootCA               *pki.CA // replaces the public certificate authorities
	secureURL            string  // the same services over TLS
	servers              []*http.Server
	cleanupProcess       *controlplane.Process
	staleConnectionCount atomic.Int64

	mu             sync.Mutex
	clusters       []*Cluster // including deleted ones
	nodeReadyDelay time.Duration
}

// FindToolsDir finds the .tools/bin of the checkout that the working directory is in.
func FindToolsDir() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		tools := filepath.Join(dir, ".tools", "bin")
		if _, err := os.Stat(tools); err == nil {
			return tools, nil
		}
	}
	return "", cmp.Or(err, errors.New(".tools/bin not found; run scripts/tools.sh kubernetes in the checkout"))
}

// silenceClientGo discards the log entry that client-go writes for every interrupted watch.
var silenceClientGo = sync.OnceFunc(func() { klog.SetSlogLogger(slog.New(slog.DiscardHandler)) })

// New starts a sandbox with no clusters.
func New() (_ *Sandbox, err error) {
	silenceClientGo()
	s := &Sandbox{Tokens: identity.NewIssuer(), Proxy: &proxy.Proxy{}, rootCA: pki.NewCA(), nodeReadyDelay: 200 * time.Millisecond}
	if s.toolsDir, err = FindToolsDir(); err != nil {
		return nil, err
	}
	if s.Dir, err = os.MkdirTemp("", "sandbox-"); err != nil {
		return nil, err
	}
	if s.cleanupProcess, err = controlplane.RemoveOnExit(s.Dir); err != nil {
		return nil, err
	}
	if s.Registry, err = registry.StartProxy(s.rootCA, s.Tokens); err != nil {
		s.cleanupProcess.Stop()
		return nil, err
	}
	s.GKE = gkeapi.New(s.Tokens, s.provisionCluster)
	if err := errors.Join(os.WriteFile(s.GetRootCAPath(), s.rootCA.PEM, 0o600), s.startServers()); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Sandbox) startServers() error {
	mux := http.NewServeMux()
	mux.Handle("/", s.Proxy.WrapHandler(proxy.GKE, s.GKE))
	mux.HandleFunc("POST /review", s.Tokens.ServeTokenReview)
	mux.HandleFunc("POST /admit/", stub.ServeAdmission)
	mux.HandleFunc("/gateway/v1/projects/{number}/locations/{location}/gkeMemberships/{cluster}/", s.serveConnectGateway)
	s.Tokens.RegisterHandlers(mux)
	s.GitHub = github.New(s.Tokens, mux)
	plainListener, err := net.Listen("tcp", anyPort)
	if err != nil {
		return err
	}
	s.URL, s.servers = "http://"+plainListener.Addr().String(), append(s.servers, web.StartServer(plainListener, mux))
	tlsListener, err := tls.Listen("tcp", anyPort, s.rootCA.NewServerConfig(loopback))
	if err != nil {
		return err
	}
	s.secureURL, s.servers = "https://"+tlsListener.Addr().String(), append(s.servers, web.StartServer(tlsListener, mux))
	return nil
}

// Close stops every server and process.
func (s *Sandbox) Close() {
	s.GKE.Close()
	for _, c := range s.ListClusters() {
		c.DeleteMachines()
		<-c.stopped
		c.closeEndpoints()
	}
	for _, server := range s.servers {
		server.Close()
	}
	s.Registry.Close()
	s.cleanupProcess.Stop()
}

// GetRootCAPath returns the path of the certificate that replaces the system's root certificates.
func (s *Sandbox) GetRootCAPath() string { return filepath.Join(s.Dir, "roots.pem") }

// GetEnv returns the environment variables that authenticate clients as user, and keep their requests on loopback.
func (s *Sandbox) GetEnv(user identity.User) []string {
	return append([]string{
		"CLOUDSDK_AUTH_ACCESS_TOKEN=" + s.Tokens.IssueToken(identity.Access, user), "CLOUDSDK_CORE_PROJECT=" + Project,
		"CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER=" + s.URL + "/", "CLOUDSDK_API_ENDPOINT_OVERRIDES_SERVICEUSAGE=" + s.URL + "/serviceusage/",
		"CLOUDSDK_API_ENDPOINT_OVERRIDES_ARTIFACTREGISTRY=" + s.URL + "/artifactregistry/", "CLOUDSDK_API_ENDPOINT_OVERRIDES_DNS=" + s.URL + "/dns/v1/",
		"CLOUDSDK_API_ENDPOINT_OVERRIDES_STS=" + s.URL + "/sts/", "CLOUDSDK_API_ENDPOINT_OVERRIDES_IAMCREDENTIALS=" + s.URL + "/iamcredentials/",
		"CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE=" + s.URL + "/compute/v1/", "CLOUDSDK_API_ENDPOINT_OVERRIDES_IAM=" + s.URL + "/iam/",
		"CLOUDSDK_API_ENDPOINT_OVERRIDES_CLOUDRESOURCEMANAGER=" + s.URL + "/cloudresourcemanager/",
		"CLOUDSDK_API_ENDPOINT_OVERRIDES_SECRETMANAGER=" + s.URL + "/secretmanager/",
		"CLOUDSDK_API_ENDPOINT_OVERRIDES_CONNECTGATEWAY=" + s.secureURL + "/gateway/",
		"CLOUDSDK_API_CLIENT_OVERRIDES_CONTAINER=v1beta1", "CLOUDSDK_CORE_DISABLE_PROMPTS=1", "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING=true",
		"CLOUDSDK_CORE_CHECK_GCE_METADATA=false", "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK=true", "CHECKPOINT_DISABLE=1",
		"GCE_METADATA_HOST=127.0.0.1:1", "GCE_METADATA_ROOT=127.0.0.1:1", "GCE_METADATA_IP=127.0.0.1:1", "NO_GCE_CHECK=True",
		"SSL_CERT_FILE=" + s.GetRootCAPath(),
	}, s.Registry.GetEnv(user.Owner)...)
}

// GetGitHubEnv returns the environment variables of a job with the permissions id-token and pull-requests.
func (s *Sandbox) GetGitHubEnv(user identity.User) []string {
	return []string{
		"GITHUB_API_URL=" + s.URL + "/github", "GITHUB_TOKEN=" + s.Tokens.IssueToken(identity.GitHub, user),
		"ACTIONS_ID_TOKEN_REQUEST_URL=" + s.URL + "/oidc?api-version=2.0", "ACTIONS_ID_TOKEN_REQUEST_TOKEN=" + s.Tokens.IssueToken(identity.Runner, user),
	}
}

// NewUser returns an administrator whose requests are logged under owner.
func NewUser(owner string) identity.User {
	return identity.User{Email: owner + "@" + Project + ".iam.gserviceaccount.com", Owner: owner}
}

// ListClusters returns all clusters, including deleted ones, oldest first.
func (s *Sandbox) ListClusters() []*Cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.clusters)
}

// GetCluster returns the newest cluster of that name, or of any name if it is empty. It may have been deleted.
func (s *Sandbox) GetCluster(name string) (*Cluster, error) {
	for _, c := range slices.Backward(s.ListClusters()) {
		if name == "" || c.Name.Cluster == name {
			return c, nil
		}
	}
	return nil, fmt.Errorf("cluster %q was never created", name)
}

// StartCluster creates a zonal cluster with two nodes, and returns when they are Ready.
func (s *Sandbox) StartCluster(name string) (*Cluster, error) {
	err := s.GKE.CreateCluster(gkeapi.Name{Project: Project, Location: Zone, Cluster: name}, `{"nodePools": [{"name": "main", "initialNodeCount": 2}]}`)
	if err != nil {
		return nil, err
	}
	c, err := s.GetCluster(name)
	if err != nil {
		return nil, err
	}
	return c, c.waitForNodes()
}

// SetNodeDelay sets the delay between a node's registration and its Ready condition, in every cluster.
func (s *Sandbox) SetNodeDelay(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.nodeReadyDelay = d
	for _, c := range s.clusters {
		c.Kubelet.SetNodeDelay(d)
	}
}

// ListLeakedResources returns the load balancers and disks of deleted clusters.
func (s *Sandbox) ListLeakedResources() []string {
	var leaks []string
	for _, c := range s.ListClusters() {
		if c.IsDeleted() {
			leaks = append(leaks, c.ListCloudResources()...)
		}
	}
	return leaks
}

// ListWrites returns the owner's write requests to both APIs, including rejected ones.
func (s *Sandbox) ListWrites(owner string) ([]string, error) {
	var writes []string
	for _, call := range s.GKE.ListCalls(owner) {
		if call.IsWrite() {
			writes = append(writes, call.Method+" "+call.Path)
		}
	}
	requests, err := s.ListRequests(owner)
	for _, request := range requests {
		if request.IsWrite() {
			writes = append(writes, request.Verb+" "+request.URI)
		}
	}
	return writes, err
}

// ListRequests returns the owner's requests to every control plane that has run.
func (s *Sandbox) ListRequests(owner string) ([]controlplane.Request, error) {
	var allRequests []controlplane.Request
	for _, c := range s.ListClusters() {
		if running := c.running.Load(); running != nil {
			requests, err := running.ListRequests(owner)
			if err != nil {
				return nil, err
			}
			allRequests = append(allRequests, requests...)
		}
	}
	return allRequests, nil
}
