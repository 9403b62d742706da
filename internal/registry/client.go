// Package registry reads OCI registries and HTTP chart repositories: image digests, tags and chart archives.
package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"time"

	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/errcode"
	"oras.land/oras-go/v2/registry/remote/retry"
)

const (
	// responseHeaderTimeout limits one attempt until its response starts.
	responseHeaderTimeout = 20 * time.Second
	// requestTimeout limits a request, including its retries and its body.
	requestTimeout = 5 * time.Minute
)

// Client is safe for concurrent use. It reads no credential before a server requires one.
type Client struct {
	httpClient     *http.Client
	authClient     *auth.Client
	getGoogleToken func(context.Context) (string, error)
	getFileStore   func() (credentials.Store, error)
}

// NewClient returns a client that authenticates to Google's registries with getGoogleToken, which may be nil.
// For other hosts, and if getGoogleToken fails, it uses the credential files of Helm and Docker.
func NewClient(getGoogleToken func(context.Context) (string, error)) *Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = responseHeaderTimeout
	c := &Client{
		httpClient:     &http.Client{Transport: retry.NewTransport(loopbackTransport{transport}), Timeout: requestTimeout},
		getGoogleToken: getGoogleToken, getFileStore: sync.OnceValues(openFileStore),
	}
	c.authClient = &auth.Client{Client: c.httpClient, Cache: auth.NewCache(), Credential: c.getCredential}
	c.authClient.SetUserAgent("gkeup")
	return c
}

// ResolveDigest returns the digest of the manifest or index that reference, HOST/REPOSITORY:TAG, points to.
func (c *Client) ResolveDigest(ctx context.Context, reference string) (string, error) {
	repository, err := c.openRepository(reference)
	if err != nil {
		return "", err
	}
	descriptor, err := repository.Resolve(ctx, repository.Reference.ReferenceOrDefault())
	return descriptor.Digest.String(), err
}

// ListTags returns the tags of the repository HOST/REPOSITORY.
func (c *Client) ListTags(ctx context.Context, name string) (tags []string, err error) {
	repository, err := c.openRepository(name)
	if err != nil {
		return nil, err
	}
	err = repository.Tags(ctx, "", func(page []string) error {
		tags = append(tags, page...)
		return nil
	})
	return tags, err
}

// IsNotFound reports whether err means that the repository, the tag or the file does not exist.
func IsNotFound(err error) bool {
	return errors.Is(err, errdef.ErrNotFound) || getStatusCode(err) == http.StatusNotFound
}

// IsAccessDenied reports whether err means that the server requires other credentials.
func IsAccessDenied(err error) bool {
	code := getStatusCode(err)
	return errors.Is(err, auth.ErrBasicCredentialNotFound) || code == http.StatusUnauthorized || code == http.StatusForbidden
}

// getStatusCode returns 0 unless err is an HTTP error response.
func getStatusCode(err error) int {
	if response, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return response.StatusCode
	}
	return 0
}

// userinfoPattern matches a reference with an @ that does not start its digest.
var userinfoPattern = regexp.MustCompile(`@[^@/]*/`)

func (c *Client) openRepository(reference string) (*remote.Repository, error) {
	if userinfoPattern.MatchString(reference) { // the library's error would quote it
		return nil, errors.New("an OCI reference cannot hold a user or a password: run docker login or helm registry login")
	}
	repository, err := remote.NewRepository(reference)
	if err == nil {
		repository.Client = c.authClient
	}
	return repository, err
}

func (c *Client) getCredential(ctx context.Context, host string) (auth.Credential, error) {
	if c.getGoogleToken != nil && IsGoogleHost(host) {
		if token, err := c.getGoogleToken(ctx); err == nil { // a public repository needs no token
			return auth.Credential{Username: "oauth2accesstoken", Password: token}, nil
		}
	}
	store, err := c.getFileStore()
	if err != nil {
		return auth.EmptyCredential, fmt.Errorf("reading the registry credentials of Helm and Docker: %w", err)
	}
	return credentials.Credential(store)(ctx, host)
}

// IsGoogleHost reports whether host is Artifact Registry or Container Registry.
func IsGoogleHost(host string) bool {
	return host == "gcr.io" || strings.HasSuffix(host, ".gcr.io") || strings.HasSuffix(host, "-docker.pkg.dev")
}

// openFileStore returns the credentials of `helm registry login`, then those of `docker login`. Absent files are empty.
func openFileStore() (credentials.Store, error) {
	home, _ := os.UserHomeDir() // a container may have none
	dockerPath := filepath.Join(cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(cmp.Or(home, "/"), ".docker")), "config.json")
	helmStore, helmErr := credentials.NewStore(getHelmConfigPath("HELM_REGISTRY_CONFIG", "registry/config.json"), credentials.StoreOptions{})
	dockerStore, dockerErr := credentials.NewStore(dockerPath, credentials.StoreOptions{})
	return credentials.NewStoreWithFallbacks(helmStore, dockerStore), errors.Join(helmErr, dockerErr)
}

// getHelmConfigPath returns the value of variable, or else the path of file in Helm's configuration directory.
func getHelmConfigPath(variable, file string) string {
	home, _ := os.UserHomeDir()
	base := map[string]string{"darwin": filepath.Join(home, "Library", "Preferences"), "windows": os.Getenv("APPDATA")}[runtime.GOOS]
	base = cmp.Or(os.Getenv("XDG_CONFIG_HOME"), base, filepath.Join(cmp.Or(home, "/"), ".config"))
	return cmp.Or(os.Getenv(variable), filepath.Join(cmp.Or(os.Getenv("HELM_CONFIG_HOME"), filepath.Join(base, "helm")), file))
}

// loopbackTransport repeats a request in plain HTTP if a loopback server does not speak TLS.
type loopbackTransport struct{ next http.RoundTripper }

func (t loopbackTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	host := request.URL.Hostname()
	if _, isPlain := errors.AsType[tls.RecordHeaderError](err); !isPlain || host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return response, err
	}
	request = request.Clone(request.Context())
	request.URL.Scheme = "http"
	return t.next.RoundTrip(request)
}
