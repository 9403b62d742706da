package auth

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/gkeup/gkeup/internal/report"
)

// GetEndpoint returns the root URL of a Google API such as "container":
// the value of CLOUDSDK_API_ENDPOINT_OVERRIDES_<API>, or else https://<api>.googleapis.com/.
// As in gcloud, the root URLs of "compute" and "dns" include the version.
func GetEndpoint(getenv func(string) string, api string) (*url.URL, error) {
	service, _, _ := strings.Cut(api, ".") // a regional endpoint is SERVICE.LOCATION.rep
	variable := "CLOUDSDK_API_ENDPOINT_OVERRIDES_" + strings.ToUpper(service)
	defaultRoot := "https://" + api + ".googleapis.com/"
	if api == "compute" || api == "dns" {
		defaultRoot += api + "/v1/"
	}
	root, err := url.Parse(strings.TrimSuffix(cmp.Or(getenv(variable), defaultRoot), "/") + "/")
	if err != nil || root.Host == "" || root.Scheme != "https" && root.Scheme != "http" {
		return nil, &report.Failure{Reason: report.Invalid, Message: fmt.Sprintf("%s must be a URL such as %s", variable, defaultRoot)}
	}
	return root, nil
}

// NewHTTPClient returns a client that follows no redirect: Google's APIs send none, and a request can contain a credential.
func NewHTTPClient(transport http.RoundTripper) *http.Client {
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// overrideTransport rewrites the URLs of requests to the token services. The override is applied
// in a transport because a credentials file contains the URLs of these services.
type overrideTransport struct {
	rootsByHost map[string]*url.URL
	base        http.RoundTripper
}

func (o overrideTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if root := o.rootsByHost[request.URL.Host]; root != nil {
		request = request.Clone(request.Context())
		request.URL.Scheme, request.URL.Host, request.Host = root.Scheme, root.Host, root.Host
		request.URL.Path, request.URL.RawPath = strings.TrimSuffix(root.Path, "/")+request.URL.Path, ""
	}
	return o.base.RoundTrip(request)
}
