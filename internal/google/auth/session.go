package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/auth/credentials/externalaccount"
	"cloud.google.com/go/auth/credentials/impersonate"
	"github.com/sethvargo/go-githubactions"

	"github.com/gkeup/gkeup/internal/google/httpretry"
	"github.com/gkeup/gkeup/internal/report"
)

// IAMPropagationNote is the suffix of a hint that recommends an IAM change.
const IAMPropagationNote = " (an IAM change takes up to 5 minutes to propagate)"

const (
	cloudPlatformScope = "https://www.googleapis.com/auth/cloud-platform"
	// With userEmailScope, a cluster identifies a service account by its email address, as RBAC subjects do.
	userEmailScope = "https://www.googleapis.com/auth/userinfo.email"
)

var (
	providerPattern       = regexp.MustCompile(`^projects/\d+/locations/global/workloadIdentityPools/[-a-z0-9]+/providers/[-a-z0-9]+$`)
	serviceAccountPattern = regexp.MustCompile(`^([-.\w]+@[-.\w]+|\d+)$`)
)

// Credentials select the authentication method. In order of precedence: WorkloadIdentityProvider,
// CLOUDSDK_AUTH_ACCESS_TOKEN, a credentials file named by the environment, Application Default Credentials.
type Credentials struct {
	// WorkloadIdentityProvider exchanges GitHub's OIDC token for a Google access token.
	WorkloadIdentityProvider string
	// ServiceAccount, if set, is impersonated.
	ServiceAccount string
	Getenv         func(string) string
}

// Session is the Google identity of one run.
type Session struct {
	*TokenCache
	Credentials
	client         *http.Client
	registerSecret func(secret string)
}

// NewSession validates c and makes no request. Every token is passed to registerSecret before its first use.
func NewSession(c Credentials, registerSecret func(secret string)) (*Session, error) {
	c.WorkloadIdentityProvider = strings.TrimPrefix(strings.TrimPrefix(c.WorkloadIdentityProvider, "https:"), "//iam.googleapis.com/")
	transport := overrideTransport{map[string]*url.URL{}, httpretry.Transport{Timeout: 10 * time.Second, RetryWrites: true}}
	errs := c.validateInputs()
	for _, api := range []string{"sts", "iamcredentials"} {
		root, err := GetEndpoint(c.Getenv, api)
		transport.rootsByHost[api+".googleapis.com"], errs = root, append(errs, err)
	}
	s := &Session{Credentials: c, client: NewHTTPClient(transport), registerSecret: registerSecret}
	s.TokenCache = newTokenCache(s.fetchCallerToken)
	if c.ServiceAccount != "" {
		callerClient := NewHTTPClient(s.NewTransport(&url.URL{Scheme: "https", Host: "iamcredentials.googleapis.com"}, transport))
		s.TokenCache = newTokenCache(func(ctx context.Context) (*auth.Token, error) { return s.fetchImpersonatedToken(ctx, callerClient) })
	}
	return s, errors.Join(errs...)
}

func (c Credentials) validateInputs() (errs []error) {
	addError := func(message, hint string) {
		errs = append(errs, &report.Failure{Reason: report.Invalid, Message: message, Hint: hint})
	}
	if c.WorkloadIdentityProvider != "" {
		if !providerPattern.MatchString(c.WorkloadIdentityProvider) {
			addError("workload_identity_provider must be projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/NAME",
				"use the project number, not the project ID")
		}
		if c.Getenv("ACTIONS_ID_TOKEN_REQUEST_URL") == "" || c.Getenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN") == "" {
			addError("workload_identity_provider requires GitHub's OIDC token, and this job lacks the permission `id-token: write`",
				"add `permissions: {id-token: write, contents: read}` to the job; GitHub never grants it to a pull request from a fork")
		}
	}
	if c.ServiceAccount != "" && !serviceAccountPattern.MatchString(c.ServiceAccount) {
		addError("service_account must be an email address such as deploy@PROJECT.iam.gserviceaccount.com", "")
	}
	return errs
}

// GetProject returns the project of the environment, the service account or the default credentials, or "".
func (s *Session) GetProject(ctx context.Context) (string, error) {
	_, domain, _ := strings.Cut(s.ServiceAccount, "@")
	accountProject, isUserManagedAccount := strings.CutSuffix(domain, ".iam.gserviceaccount.com")
	switch envProject := cmp.Or(s.Getenv("CLOUDSDK_CORE_PROJECT"), s.Getenv("GOOGLE_CLOUD_PROJECT"), s.Getenv("GCLOUD_PROJECT")); {
	case envProject != "":
		return envProject, nil
	case isUserManagedAccount:
		return accountProject, nil
	case s.WorkloadIdentityProvider != "", s.getStaticToken() != "":
		return "", nil
	}
	defaultCredentials, err := s.detectDefaultCredentials()
	if err != nil {
		return "", err
	}
	return defaultCredentials.ProjectID(ctx)
}

func (s *Session) getStaticToken() string {
	return strings.TrimSpace(s.Getenv("CLOUDSDK_AUTH_ACCESS_TOKEN"))
}

// fetchCallerToken returns a token of the identity before impersonation.
// It constructs the library's credentials on every call, to bypass their cache.
func (s *Session) fetchCallerToken(ctx context.Context) (*auth.Token, error) {
	if s.WorkloadIdentityProvider != "" {
		return s.fetchFederatedToken(ctx)
	}
	if staticToken := s.getStaticToken(); staticToken != "" {
		s.registerSecret(staticToken)
		return &auth.Token{Value: staticToken}, nil
	}
	defaultCredentials, err := s.detectDefaultCredentials()
	if err != nil {
		return nil, err
	}
	return s.fetchProviderToken(ctx, defaultCredentials, "with the default credentials", "renew them; on a workstation, run `gcloud auth application-default login`")
}

func (s *Session) detectDefaultCredentials() (*auth.Credentials, error) {
	defaultCredentials, err := credentials.DetectDefault(&credentials.DetectOptions{
		Scopes: []string{cloudPlatformScope, userEmailScope}, Client: s.client,
		//nolint:staticcheck // The deprecation concerns untrusted files. This one is the caller's own, and can be of any credential type.
		CredentialsFile: cmp.Or(s.Getenv("GOOGLE_APPLICATION_CREDENTIALS"), s.Getenv("CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE"), s.Getenv("GOOGLE_GHA_CREDS_PATH")),
	})
	if err != nil {
		return nil, &report.Failure{
			Reason: report.Rejected, Message: "cannot authenticate to Google: " + err.Error(),
			Hint: "in GitHub Actions, set workload_identity_provider; elsewhere, run `gcloud auth application-default login` or set CLOUDSDK_AUTH_ACCESS_TOKEN",
		}
	}
	return defaultCredentials, nil
}

func (s *Session) fetchFederatedToken(ctx context.Context) (*auth.Token, error) {
	provider, err := externalaccount.NewCredentials(&externalaccount.Options{
		Audience:         "//iam.googleapis.com/" + s.WorkloadIdentityProvider,
		SubjectTokenType: "urn:ietf:params:oauth:token-type:jwt", SubjectTokenProvider: oidcTokenProvider{s},
		TokenURL: "https://sts.googleapis.com/v1/token", Scopes: []string{cloudPlatformScope}, Client: s.client,
	})
	if err != nil {
		return nil, err
	}
	return s.fetchProviderToken(ctx, provider, "through "+s.WorkloadIdentityProvider,
		"check that the provider exists, and that its attribute condition accepts this repository and branch"+IAMPropagationNote)
}

// oidcTokenProvider requests a new GitHub OIDC token for each exchange, because one is valid for 5 minutes.
type oidcTokenProvider struct{ *Session }

func (p oidcTokenProvider) SubjectToken(ctx context.Context, options *externalaccount.RequestOptions) (string, error) {
	runner := githubactions.New(githubactions.WithGetenv(p.Getenv), githubactions.WithHTTPClient(p.client))
	p.registerSecret(p.Getenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN"))
	token, err := runner.GetIDToken(ctx, "https:"+options.Audience)
	if err != nil {
		return "", &report.Failure{
			Reason: report.Rejected, Message: "cannot get GitHub's OIDC token: " + err.Error(),
			Hint: "check that the job has the permission `id-token: write`",
		}
	}
	p.registerSecret(token)
	return token, nil
}

func (s *Session) fetchImpersonatedToken(ctx context.Context, callerClient *http.Client) (*auth.Token, error) {
	provider, err := impersonate.NewCredentials(&impersonate.CredentialsOptions{
		TargetPrincipal: s.ServiceAccount, Scopes: []string{cloudPlatformScope, userEmailScope}, Client: callerClient,
	})
	if err != nil {
		return nil, err
	}
	role := "roles/iam.serviceAccountTokenCreator"
	if s.WorkloadIdentityProvider != "" {
		role = "roles/iam.workloadIdentityUser"
	}
	return s.fetchProviderToken(ctx, provider, "as "+s.ServiceAccount, "the caller needs "+role+" on that service account"+IAMPropagationNote)
}

// fetchProviderToken gets a token from provider and registers it as a secret.
// An error that is not yet a Failure becomes one, with methodDescription in its message and with hint.
func (s *Session) fetchProviderToken(ctx context.Context, provider auth.TokenProvider, methodDescription, hint string) (*auth.Token, error) {
	token, err := provider.Token(ctx)
	switch failure, isFailure := errors.AsType[*report.Failure](err); {
	case err == nil:
		s.registerSecret(token.Value)
		return token, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case isFailure:
		return nil, failure
	case errors.As(err, &httpretry.NetworkError{}):
		hint = "check the network connection, and retry"
	}
	message := strings.Join(strings.Fields(err.Error()), " ") // It can contain a multi-line response body.
	return nil, &report.Failure{Reason: report.Rejected, Message: fmt.Sprintf("cannot authenticate to Google %s: %s", methodDescription, message), Hint: hint}
}
