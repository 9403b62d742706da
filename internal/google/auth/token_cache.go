// Package auth obtains and refreshes Google access tokens, and sends each only to its API's host.
package auth

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"cloud.google.com/go/auth"

	"github.com/gkeup/gkeup/internal/google/httpretry"
)

// maxUnauthorizedRetryCount limits the retries of a request, each with a new token, after HTTP 401.
const maxUnauthorizedRetryCount = 5

// TokenCache shares one access token between concurrent clients.
//
// It replaces the auth library's cache, which cannot be invalidated after HTTP 401 and treats
// a token as stale 225 s before its expiry; a federated token is valid for only 300 s.
type TokenCache struct {
	fetchToken func(context.Context) (*auth.Token, error)
	getTime    func() time.Time
	// lock is a channel so that a caller whose context is cancelled stops waiting for it.
	lock        chan struct{}
	token       *auth.Token
	refreshTime time.Time
}

func newTokenCache(fetchToken func(context.Context) (*auth.Token, error)) *TokenCache {
	return &TokenCache{fetchToken: fetchToken, getTime: time.Now, lock: make(chan struct{}, 1)}
}

// GetToken returns the cached token. It fetches a new one in the last third of the token's lifetime,
// at most 5 minutes before the expiry. Expiry is zero if it is unknown.
func (c *TokenCache) GetToken(ctx context.Context) (*auth.Token, error) {
	return c.getTokenExcept(ctx, nil)
}

// getTokenExcept is GetToken, but also fetches a new token if the cached one is rejectedToken.
func (c *TokenCache) getTokenExcept(ctx context.Context, rejectedToken *auth.Token) (*auth.Token, error) {
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if c.token != nil && c.token != rejectedToken && (c.token.Expiry.IsZero() || c.getTime().Before(c.refreshTime)) {
		return c.token, nil
	}
	token, err := c.fetchToken(ctx)
	if err != nil {
		return nil, err
	}
	c.token, c.refreshTime = token, token.Expiry.Add(-min(token.Expiry.Sub(c.getTime())/3, 5*time.Minute))
	return token, nil
}

// NewTransport wraps base to add the bearer token to requests for the scheme and host of api, and to no others.
func (c *TokenCache) NewTransport(api *url.URL, base http.RoundTripper) http.RoundTripper {
	return bearerTransport{c, api, base}
}

type bearerTransport struct {
	tokens *TokenCache
	api    *url.URL
	base   http.RoundTripper
}

func (b bearerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != b.api.Scheme || request.URL.Host != b.api.Host { // after a redirect
		return b.base.RoundTrip(request)
	}
	canRewind := request.GetBody != nil || request.Body == nil || request.Body == http.NoBody
	attempt := request.Clone(request.Context())
	var token *auth.Token
	for retryCount := 0; ; retryCount++ {
		var err error
		if token, err = b.tokens.getTokenExcept(request.Context(), token); err != nil {
			return nil, err
		}
		attempt.Header.Set("Authorization", "Bearer "+token.Value)
		response, err := b.base.RoundTrip(attempt)
		if err != nil || response.StatusCode != http.StatusUnauthorized || retryCount == maxUnauthorizedRetryCount || !canRewind {
			return response, err
		}
		response.Body.Close()
		if attempt, err = httpretry.CloneRequest(request); err != nil {
			return nil, err
		}
	}
}

// WrappedRoundTripper implements client-go's RoundTripperWrapper, which it uses to close idle connections.
func (b bearerTransport) WrappedRoundTripper() http.RoundTripper { return b.base }
