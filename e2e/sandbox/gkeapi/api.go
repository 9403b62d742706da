// Package gkeapi simulates the GKE API, container/v1beta1, with the defaults, normalization and errors
// of the real API. It also serves the parts of Compute Engine, IAM, Service Usage, Artifact Registry, Cloud DNS and
// Secret Manager that gkeup uses. docs/gke-simulator.md lists the rules and their sources.
package gkeapi

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gkeup/gkeup/e2e/sandbox/identity"
	"github.com/gkeup/gkeup/e2e/sandbox/web"
)

const projectNumber = "123456789012"

// Call is an entry of the request log.
type Call struct {
	Time               time.Time
	User               identity.User
	Method, Path, Body string
	Code               int
}

// IsWrite reports whether the call can modify a resource.
func (c Call) IsWrite() bool {
	return c.Method != http.MethodGet && !strings.HasSuffix(c.Path, ":getIamPolicy") && !strings.HasSuffix(c.Path, "/wait")
}

// API has the state of all projects, and implements http.Handler.
type API struct {
	tokens    *identity.Issuer
	provision func(Name) (Machines, error)
	closed    chan struct{}

	mu         sync.Mutex
	clusters   []*cluster
	operations []*operation
	calls      []Call
	// These maps are indexed by resource path. visibleTimes has the end of a new resource's propagation.
	resources, policies map[string]jsonObject
	resourceOperations  map[string]*resourceOperation
	visibleTimes        map[string]time.Time
	secrets             map[string][]SecretVersion

	// enableTimes has, for each project that EmptyProject reset, the time from which each API is usable.
	enableTimes map[string]map[string]time.Time
	// workloadPools has the Workload Identity pools that clusters have created.
	workloadPools map[string]bool

	duration, propagationDelay                         time.Duration
	isEagerStart, failsNextCreation, ignoresNextUpdate bool
}

// New returns an API without clusters. It calls provision for each cluster that is created.
func New(tokens *identity.Issuer, provision func(Name) (Machines, error)) *API {
	return &API{
		tokens: tokens, provision: provision, closed: make(chan struct{}), duration: 100 * time.Millisecond,
		resources: map[string]jsonObject{}, secrets: map[string][]SecretVersion{}, policies: map[string]jsonObject{},
		resourceOperations: map[string]*resourceOperation{}, visibleTimes: map[string]time.Time{},
		enableTimes: map[string]map[string]time.Time{}, workloadPools: map[string]bool{},
	}
}

// Close stops the timers of the running operations.
func (a *API) Close() { close(a.closed) }

// request is a parsed HTTP request.
type request struct {
	Name
	// route is the HTTP method and the path template, such as "PUT clusters/*/nodePools/*".
	route string
	// verb is the custom method after the colon. item is the pool name.
	verb, item string
	body       []byte
	decoder
}

var resourcePathPattern = regexp.MustCompile(`^/(v1|v1beta1)/projects/([^/]+)/(?:locations|zones)/([^/]+)/(\w+)(?:/([^/:]+))?(?:/(nodePools)(?:/([^/:]+))?)?(?::(\w+))?$`)

var locationPattern = regexp.MustCompile(`^[a-z]+-[a-z]+\d+(-[a-z])?$`)

// routes has the required IAM permission and the handler of each route.
var routes = map[string]struct {
	permission string
	handler    func(*API, request) (jsonObject, error)
}{
	"GET serverConfig":              {"container.clusters.list", func(*API, request) (jsonObject, error) { return getServerConfig(), nil }},
	"GET operations":                {"container.operations.list", (*API).listOperations},
	"GET operations/*":              {"container.operations.get", (*API).getOperation},
	"GET clusters":                  {"container.clusters.list", (*API).listClusters},
	"POST clusters":                 {"container.clusters.create", (*API).createCluster},
	"GET clusters/*":                {"container.clusters.get", (*API).getCluster},
	"PUT clusters/*":                {"container.clusters.update", (*API).updateCluster},
	"POST clusters/*:":              {"container.clusters.update", (*API).updateCluster},
	"DELETE clusters/*":             {"container.clusters.delete", (*API).deleteCluster},
	"GET clusters/*/nodePools":      {"container.clusters.get", (*API).listPools},
	"POST clusters/*/nodePools":     {"container.clusters.update", (*API).createPool},
	"GET clusters/*/nodePools/*":    {"container.clusters.get", (*API).getPool},
	"PUT clusters/*/nodePools/*":    {"container.clusters.update", (*API).updatePool},
	"POST clusters/*/nodePools/*:":  {"container.clusters.update", (*API).updatePool},
	"DELETE clusters/*/nodePools/*": {"container.clusters.update", (*API).deletePool},
}

// ServeHTTP implements http.Handler.
func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	user, isAuthenticated := a.tokens.VerifyToken(identity.Access, web.GetBearerToken(r))
	a.mu.Lock()
	var response jsonObject
	if isAuthenticated {
		response, err = a.routeRequest(user, r.Method, r.URL, body)
	} else {
		err = newUnauthenticatedError("Request had invalid authentication credentials. Expected OAuth 2 access token, login cookie or other valid authentication credential.")
	}
	code := http.StatusOK
	if err != nil {
		responseErr := &apiError{http.StatusInternalServerError, "INTERNAL", "backendError", err.Error()}
		errors.As(err, &responseErr)
		code, response = responseErr.code, responseErr.toResponseBody()
	}
	a.calls = append(a.calls, Call{time.Now(), user, r.Method, r.URL.Path, strings.TrimSpace(string(body)), code})
	encoded := json.RawMessage(encodeJSON(response))
	a.mu.Unlock()
	web.WriteJSON(w, code, encoded)
}

func (a *API) routeRequest(user identity.User, method string, address *url.URL, body []byte) (jsonObject, error) {
	a.completeResourceOperations(time.Now())
	m := resourcePathPattern.FindStringSubmatch(address.Path)
	if m == nil {
		return a.serveOtherAPIs(user, method, address, body)
	}
	if err := a.checkServiceEnabled(m[2], "container"); err != nil {
		return nil, err
	}
	r := request{Name: Name{m[2], m[3], m[5]}, route: method + " " + m[4], item: m[7], verb: m[8], body: body, ignoresUnknownFields: m[1] == "v1"}
	for i, segment := range []string{"/*", "/nodePools", "/*", ":"} {
		if m[5+i] != "" {
			r.route += segment
		}
	}
	route, known := routes[r.route]
	switch {
	case !known:
		return nil, newNotFoundError("Method not found.")
	case !a.tokens.HasPermission(user, "billing"):
		return nil, newForbiddenError("This API method requires billing to be enabled. Please enable billing on project #%s then retry.", projectNumber)
	case !a.tokens.HasPermission(user, route.permission), method != http.MethodGet && !a.tokens.HasPermission(user, "write"):
		return nil, newForbiddenError("Required %q permission(s) for \"projects/%s\".", route.permission, r.Project)
	case !locationPattern.MatchString(r.Location) && (r.Location != "-" || method != http.MethodGet):
		return nil, newForbiddenError("Permission denied on 'locations/%s' (or it may not exist).", r.Location)
	case method == http.MethodPost && r.verb == "" && !a.tokens.HasPermission(user, "iam.serviceAccounts.actAs"):
		return nil, newBadRequestError("The user does not have access to service account \"default\". Ask a project owner to grant you the iam.serviceAccountUser role on the service account.")
	case r.route == "POST clusters" && !a.tokens.HasPermission(user, "compute.subnetworks.use"):
		return nil, newForbiddenError("Google Compute Engine: Required 'compute.subnetworks.use' permission for the cluster's subnetwork.")
	}
	return route.handler(a, r)
}

// decodeBody decodes the body as the message type kind.
func (r request) decodeBody(kind string) (jsonObject, error) {
	var body jsonObject
	if loadMessages()[kind] == nil {
		return nil, newNotFoundError("Method not found.")
	}
	if err := json.Unmarshal(r.body, &body); err != nil {
		return nil, newInvalidError("Invalid JSON payload received. %v", err)
	}
	return r.decodeEntries(body, loadMessages()[kind], "", "")
}

// matchesCluster reports whether c is in the request's project and location; the location "-" matches all.
func (r request) matchesCluster(c *cluster) bool {
	return slices.Contains([]string{c.Project, projectNumber}, r.Project) && slices.Contains([]string{c.Location, "-"}, r.Location)
}
