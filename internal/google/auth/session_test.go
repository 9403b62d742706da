package auth

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gkeup/gkeup/internal/report"
)

const (
	provider = "projects/1/locations/global/workloadIdentityPools/github/providers/shop"
	account  = "deploy@acme.iam.gserviceaccount.com"
)

// fakeServer simulates GitHub's OIDC service, STS, IAM Credentials, and an API that echoes the bearer token.
type fakeServer struct {
	*httptest.Server
	env map[string]string

	mu                sync.Mutex
	exchangeCount     int
	errorStatuses     map[string]int // by URL path or by token
	registeredSecrets []string
}

func newFakeServer(t *testing.T) *fakeServer {
	server := &fakeServer{errorStatuses: map[string]int{}}
	server.Server = httptest.NewServer(server)
	t.Cleanup(server.Close)
	server.env = map[string]string{
		"ACTIONS_ID_TOKEN_REQUEST_URL": server.URL + "/oidc?v=2", "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "runner",
		"CLOUDSDK_API_ENDPOINT_OVERRIDES_STS": server.URL + "/sts/", "CLOUDSDK_API_ENDPOINT_OVERRIDES_IAMCREDENTIALS": server.URL + "/iam/",
	}
	return server
}

const impersonationPath = "/iam/v1/projects/-/serviceAccounts/" + account + ":generateAccessToken"

func (f *fakeServer) ServeHTTP(writer http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	switch status := f.errorStatuses[r.URL.Path] + f.errorStatuses[token]; {
	case status != 0:
		http.Error(writer, `{"error": "denied"}`, status)
	case r.URL.Path == "/oidc" && token == "runner" && r.FormValue("audience") == "https://iam.googleapis.com/"+provider:
		fmt.Fprint(writer, `{"value": "jwt"}`)
	case r.URL.Path == "/sts/v1/token" && token == "" && r.FormValue("subject_token") == "jwt" && r.FormValue("audience") == "//iam.googleapis.com/"+provider:
		f.exchangeCount++
		fmt.Fprintf(writer, `{"access_token": "federated-%d", "token_type": "Bearer", "expires_in": 10}`, f.exchangeCount)
	case r.URL.Path == impersonationPath:
		fmt.Fprintf(writer, `{"accessToken": "account-of-%s", "expireTime": %q}`, token, time.Now().Add(time.Hour).Format(time.RFC3339))
	case r.URL.Path == "/api":
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(writer, "%s %s", token, body)
	case r.URL.Path == "/moved":
		http.Redirect(writer, r, r.FormValue("to"), http.StatusTemporaryRedirect)
	default:
		http.Error(writer, "unexpected request", http.StatusBadRequest)
	}
}

func (f *fakeServer) newSession(t *testing.T, provider, account string) *Session {
	t.Helper()
	session, err := NewSession(Credentials{provider, account, func(name string) string { return f.env[name] }}, func(secret string) { f.registeredSecrets = append(f.registeredSecrets, secret) })
	if err != nil {
		t.Fatal(err)
	}
	return session
}

// callAPI sends a POST request to path, and returns the response body or the failure.
func (f *fakeServer) callAPI(t *testing.T, session *Session, path string) string {
	t.Helper()
	api, _ := url.Parse(f.URL)
	writer, err := (&http.Client{Transport: session.NewTransport(api, http.DefaultTransport)}).Post(f.URL+path, "", strings.NewReader("body"))
	if err != nil {
		failure := report.ListFailures(err)[0]
		return failure.Message + " | " + failure.Hint
	}
	defer writer.Body.Close()
	echo, _ := io.ReadAll(writer.Body)
	return string(echo)
}

func TestSession_AuthenticationMethods(t *testing.T) {
	for name, testCase := range map[string]struct{ provider, account, variable, expected string }{
		"keyless":                 {provider, "", "", "federated-1"},
		"keyless, as an account":  {"//iam.googleapis.com/" + provider, account, "", "account-of-federated-1"},
		"keyless before a token":  {provider, "", "CLOUDSDK_AUTH_ACCESS_TOKEN", "federated-1"},
		"a token":                 {"", "", "CLOUDSDK_AUTH_ACCESS_TOKEN", "static"},
		"a token, as an account":  {"", account, "CLOUDSDK_AUTH_ACCESS_TOKEN", "account-of-static"},
		"the auth action's file":  {"", "", "GOOGLE_APPLICATION_CREDENTIALS", "federated-1"},
		"gcloud's file variable":  {"", "", "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE", "federated-1"},
		"the file, as an account": {"", account, "GOOGLE_GHA_CREDS_PATH", "account-of-federated-1"},
	} {
		t.Run(name, func(t *testing.T) {
			server := newFakeServer(t)
			if server.env[testCase.variable] = server.writeCredentialsFile(t); testCase.variable == "CLOUDSDK_AUTH_ACCESS_TOKEN" {
				server.env[testCase.variable] = "static\n"
			}
			if actual := server.callAPI(t, server.newSession(t, testCase.provider, testCase.account), "/api"); actual != testCase.expected+" body" {
				t.Errorf("actual %q, expected the token %q", actual, testCase.expected)
			}
			if !slices.Contains(server.registeredSecrets, testCase.expected) {
				t.Errorf("%q is not in the registered secrets %q", testCase.expected, server.registeredSecrets)
			}
		})
	}
}

// writeCredentialsFile writes an external_account file as google-github-actions/auth does, and returns its path.
func (f *fakeServer) writeCredentialsFile(t *testing.T) string {
	content, _ := json.Marshal(map[string]any{
		"type": "external_account", "audience": "//iam.googleapis.com/" + provider,
		"subject_token_type": "urn:ietf:params:oauth:token-type:jwt", "token_url": "https://sts.googleapis.com/v1/token",
		"credential_source": map[string]any{
			"url":     f.URL + "/oidc?audience=https://iam.googleapis.com/" + provider,
			"headers": map[string]string{"Authorization": "Bearer runner"},
			"format":  map[string]string{"type": "json", "subject_token_field_name": "value"},
		},
	})
	file := filepath.Join(t.TempDir(), "credentials.json")
	if err := os.WriteFile(file, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestTokenCache_ReusesAndRefreshes(t *testing.T) {
	server := newFakeServer(t)
	session, start := server.newSession(t, provider, ""), time.Now()
	session.getTime = func() time.Time { return start }
	var requests sync.WaitGroup
	for range 20 {
		requests.Go(func() { server.callAPI(t, session, "/api") })
	}
	requests.Wait()
	if server.exchangeCount != 1 {
		t.Errorf("20 requests made %d exchanges, expected 1", server.exchangeCount)
	}
	session.getTime = func() time.Time { return session.token.Expiry.Add(-2 * time.Second) }
	if actual := server.callAPI(t, session, "/api"); actual != "federated-2 body" {
		t.Errorf("2 s before the expiry: actual %q, expected a new token", actual)
	}
}

func TestTransport_ReplacesRejectedToken(t *testing.T) {
	server := newFakeServer(t)
	server.errorStatuses["federated-1"] = http.StatusUnauthorized
	if actual := server.callAPI(t, server.newSession(t, provider, ""), "/api"); actual != "federated-2 body" {
		t.Errorf("actual %q, expected the second token", actual)
	}
	server.errorStatuses["/api"] = http.StatusUnauthorized
	if actual := server.callAPI(t, server.newSession(t, provider, ""), "/api"); !strings.Contains(actual, "denied") {
		t.Errorf("actual %q, expected the persistent 401 response", actual)
	}
}

func TestTransport_OmitsTokenAfterRedirect(t *testing.T) {
	server, otherServer := newFakeServer(t), newFakeServer(t)
	if actual := server.callAPI(t, server.newSession(t, provider, ""), "/moved?to="+otherServer.URL+"/api"); actual != " body" {
		t.Errorf("the other server received %q, expected no token", actual)
	}
}

func TestSession_ErrorHints(t *testing.T) {
	for path, expected := range map[string]string{
		"/oidc":           "`id-token: write`",
		"/sts/v1/token":   "attribute condition",
		impersonationPath: "roles/iam.workloadIdentityUser",
	} {
		server := newFakeServer(t)
		server.errorStatuses[path] = http.StatusForbidden
		if actual := server.callAPI(t, server.newSession(t, provider, account), "/api"); !strings.Contains(actual, expected) {
			t.Errorf("%s: actual %q, expected %q", path, actual, expected)
		}
	}
}

func TestNewSession_ReportsAllInvalidInputs(t *testing.T) {
	env := map[string]string{"CLOUDSDK_API_ENDPOINT_OVERRIDES_STS": "localhost"}
	_, err := NewSession(Credentials{"projects/acme/x", "a/b", func(name string) string { return env[name] }}, nil)
	for _, expected := range []string{"projects/NUMBER", "`id-token: write`", "service_account must be", "OVERRIDES_STS must be a URL"} {
		if !strings.Contains(fmt.Sprint(err), expected) {
			t.Errorf("%q is missing from %v", expected, err)
		}
	}
}

func TestGetProject(t *testing.T) {
	server := newFakeServer(t)
	assertProject := func(account, expected string) {
		t.Helper()
		if actual, err := server.newSession(t, provider, account).GetProject(t.Context()); actual != expected || err != nil {
			t.Errorf("actual %q, %v; expected %q", actual, err, expected)
		}
	}
	assertProject("", "")
	assertProject(account, "acme")
	server.env["CLOUDSDK_CORE_PROJECT"] = "named"
	assertProject(account, "named")
}
