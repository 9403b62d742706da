package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote/errcode"
	"sigs.k8s.io/yaml"
)

const maxManifestBytes = 4 << 20

// ChartLayer is the archive of a chart in an OCI registry.
type ChartLayer struct {
	// Digest is the archive's own, as ALGORITHM:HEX.
	Digest string
	// Download returns the archive, verified against Digest.
	Download func() ([]byte, error)
}

// GetChartLayer reads the manifest of reference, HOST/REPOSITORY:TAG or HOST/REPOSITORY@DIGEST.
// It returns an error if the artifact is no Helm chart, or if its archive is larger than maxBytes.
func (c *Client) GetChartLayer(ctx context.Context, reference string, maxBytes int64) (ChartLayer, error) {
	repository, err := c.openRepository(reference)
	if err != nil {
		return ChartLayer{}, err
	}
	descriptor, body, err := repository.FetchReference(ctx, repository.Reference.Reference)
	if err != nil {
		return ChartLayer{}, err
	}
	defer body.Close()
	text, err := content.ReadAll(io.LimitReader(body, maxManifestBytes), descriptor)
	var manifest ocispec.Manifest
	if err != nil || json.Unmarshal(text, &manifest) != nil {
		return ChartLayer{}, errors.Join(fmt.Errorf("%s has no valid manifest", reference), err)
	}
	for _, layer := range manifest.Layers {
		if layer.MediaType != "application/vnd.cncf.helm.chart.content.v1.tar+gzip" && layer.MediaType != "application/tar+gzip" {
			continue
		}
		if layer.Size > maxBytes {
			return ChartLayer{}, newSizeError(reference, maxBytes)
		}
		return ChartLayer{layer.Digest.String(), func() ([]byte, error) { return content.FetchAll(ctx, repository, layer) }}, nil
	}
	return ChartLayer{}, fmt.Errorf("%s is not a Helm chart: it has no chart layer", reference)
}

// DownloadFile returns the body of target, which must not exceed maxBytes. The user information
// of target is sent as basic authentication, and is in no error.
func (c *Client) DownloadFile(ctx context.Context, target *url.URL, maxBytes int64) ([]byte, error) {
	publicURL := *target
	publicURL.User = nil
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, publicURL.String(), nil)
	if err != nil {
		return nil, err
	}
	if password, _ := target.User.Password(); target.User != nil {
		request.SetBasicAuth(target.User.Username(), password)
	}
	request.Header.Set("User-Agent", "gkeup")
	if !strings.HasSuffix(target.Path, ".yaml") { // a server may label an archive as gzip-encoded, and the transport would then unpack it
		request.Header.Set("Accept-Encoding", "identity")
	}
	response, err := c.httpClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, &errcode.ErrorResponse{Method: request.Method, URL: &publicURL, StatusCode: response.StatusCode}
	}
	if response.ContentLength > maxBytes {
		return nil, newSizeError(publicURL.String(), maxBytes)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBytes+1))
	if int64(len(body)) > maxBytes {
		return nil, newSizeError(publicURL.String(), maxBytes)
	}
	return body, err
}

func newSizeError(name string, maxBytes int64) error {
	return fmt.Errorf("%s is larger than the limit of %d MiB", name, maxBytes>>20)
}

// ResolveRepositoryURL parses the URL of a chart repository, or the @NAME or alias:NAME of one in Helm's
// repositories.yaml. A URL without user information gets the credentials that this file has for it.
func ResolveRepositoryURL(repository string) (*url.URL, error) {
	var config struct {
		Repositories []struct{ Name, URL, Username, Password string }
	}
	path := getHelmConfigPath("HELM_REPOSITORY_CONFIG", "repositories.yaml")
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if yaml.Unmarshal(text, &config) != nil { // the parser's error could quote a password
		return nil, fmt.Errorf("%s is not a valid list of Helm repositories", path)
	}
	var user *url.Userinfo
	for _, entry := range config.Repositories {
		if repository == "@"+entry.Name || repository == "alias:"+entry.Name || strings.TrimRight(repository, "/") == strings.TrimRight(entry.URL, "/") {
			if repository = entry.URL; entry.Username != "" {
				user = url.UserPassword(entry.Username, entry.Password)
			}
		}
	}
	parsed, err := url.Parse(repository)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, fmt.Errorf("the repository is neither an https://, http:// or oci:// URL nor a name in %s", path)
	}
	if parsed.User == nil {
		parsed.User = user
	}
	return parsed, nil
}
