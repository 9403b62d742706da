// Package client sends JSON requests to Google's REST APIs, and converts their errors to failures.
// The generated clients are not used, because their structs omit false, 0 and empty lists, and Compute Engine's is 10 MB of source.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/api/googleapi"

	"github.com/gkeup/gkeup/internal/google/auth"
	"github.com/gkeup/gkeup/internal/google/httpretry"
	"github.com/gkeup/gkeup/internal/google/schema"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// propagationTimeout is how long an enabled API or a new service account can remain unknown to other requests.
const propagationTimeout = 5 * time.Minute

// API is a version of one of Google's REST APIs.
type API struct{ Name, VersionPath string }

// The APIs that gkeup calls. The root URL of an API without a VersionPath includes the version.
var (
	ArtifactRegistry = API{"artifactregistry", "v1"}
	Compute          = API{"compute", ""}
	Container        = API{"container", "v1beta1"}
	DNS              = API{"dns", ""}
	IAM              = API{"iam", "v1"}
	ResourceManager  = API{"cloudresourcemanager", "v1"}
	SecretManager    = API{"secretmanager", "v1"}
	ServiceUsage     = API{"serviceusage", "v1"}
)

// GetService returns the name under which a project enables the API.
func (a API) GetService() string { return a.Name + ".googleapis.com" }

// Client calls Google's APIs with one identity. It is safe for concurrent use.
type Client struct {
	Session  *auth.Session
	Progress report.Progress

	mutex sync.Mutex
	// pendingMessages has the progress of each running operation, because Progress.SetPending takes them all at once.
	pendingMessages map[report.Ref]string
	// propagationDeadlines is indexed by the arguments of ExpectPropagation.
	propagationDeadlines map[string]time.Time
}

// New returns a client that authenticates with session.
func New(session *auth.Session, progress report.Progress) *Client {
	return &Client{Session: session, Progress: progress, pendingMessages: map[report.Ref]string{}, propagationDeadlines: map[string]time.Time{}}
}

// SetPendingMessage reports why ref is pending. An empty message removes ref from the pending list.
func (c *Client) SetPendingMessage(ref report.Ref, message string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.pendingMessages[ref] = message
	var pending []report.Pending
	for ref, message := range c.pendingMessages {
		if message != "" {
			pending = append(pending, report.Pending{Ref: ref, Message: message})
		}
	}
	slices.SortFunc(pending, func(a, b report.Pending) int { return cmp.Compare(a.String(), b.String()) })
	c.Progress.SetPending(pending)
}

// ExpectPropagation declares that the API or the service account name exists, although Google can still report otherwise.
// For propagationTimeout, Send repeats a request that is rejected for that reason.
func (c *Client) ExpectPropagation(name string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.propagationDeadlines[name] = cmp.Or(c.propagationDeadlines[name], time.Now().Add(propagationTimeout))
}

// isPropagationError reports whether err, the result of a request for path, denies the existence of a name that is propagating.
func (c *Client) isPropagationError(path string, err error) bool {
	response := GetErrorResponse(err)
	isMissing := response.Code == http.StatusNotFound || response.Code == http.StatusBadRequest && strings.Contains(response.Message, "does not exist")
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for name, deadline := range c.propagationDeadlines {
		isAccount := strings.Contains(name, "@")
		isDenied := isAccount && isMissing || !isAccount && IsServiceDisabled(err)
		if isDenied && strings.Contains(path+response.Message, name) && time.Now().Before(deadline) {
			return true
		}
	}
	return false
}

// Get sends a GET request for path.
func Get[Response any](ctx context.Context, c *Client, api API, path string) (Response, error) {
	return Send[Response](ctx, c, api, http.MethodGet, path, nil)
}

// Send sends body as JSON, unless it is nil, and decodes the response. path can have a query. An HTTP error is a *googleapi.Error.
// A read is retried after transient errors. A write is repeated only after a propagation error.
func Send[Response any](ctx context.Context, c *Client, api API, method, path string, body schema.Message) (decoded Response, err error) {
	var content []byte
	ref, isLogged := report.Ref{Name: api.GetService()}, false
	err = task.RetryWithBackoff(ctx, httpretry.NewBackoff(), func() (err error) {
		content, err = c.sendOnce(ctx, api, method, path, body)
		return err
	}, func(err error) (bool, time.Duration) {
		isPropagating := c.isPropagationError(path, err)
		if isPropagating && !isLogged {
			isLogged = true
			c.Progress.LogInfof(ref, "waiting for a change to propagate: %s", GetErrorResponse(err).Message)
		}
		return isPropagating, 0
	})
	if err != nil || len(content) == 0 {
		return decoded, err
	}
	if err := json.Unmarshal(content, &decoded); err != nil {
		return decoded, fmt.Errorf("decoding the response: %w", err)
	}
	return decoded, nil
}

func (c *Client) sendOnce(ctx context.Context, api API, method, path string, body schema.Message) ([]byte, error) {
	root, err := auth.GetEndpoint(c.Session.Getenv, api.Name)
	if err != nil {
		return nil, err
	}
	var encodedBody []byte
	if body != nil {
		encodedBody, _ = json.Marshal(body) // A Message contains only JSON values.
	}
	path, query, _ := strings.Cut(path, "?")
	address := root.JoinPath(api.VersionPath, path)
	address.RawQuery = strings.TrimPrefix(query+"&prettyPrint=false", "&")
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(encodedBody))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "User-Agent": {"gkeup"}}
	transport := httpretry.Transport{Timeout: 10 * time.Second, RetryWrites: strings.HasSuffix(path, ":getIamPolicy")}
	response, err := auth.NewHTTPClient(c.Session.NewTransport(root, transport)).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if err := googleapi.CheckResponse(response); err != nil {
		return nil, err
	}
	return io.ReadAll(response.Body)
}
