// Package identity issues and verifies access tokens, and simulates the services that return them:
// GitHub's OIDC endpoint, Google's STS and IAM Credentials.
package identity

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/gkeup/gkeup/e2e/sandbox/web"
)

// The Kubernetes groups of the test users. Neither is exempt from API Priority and Fairness.
const (
	AuditedGroup = "sandbox:audited"
	AdminGroup   = "sandbox:admins"
)

// User is the principal of a token.
type User struct {
	Email string
	// Owner identifies the user's test. Token exchange and impersonation preserve it.
	Owner string
}

// Kind determines which API accepts a token.
type Kind string

// The kinds of token, each with the prefix of its real counterpart.
const (
	Access  Kind = "ya29."
	GitHub  Kind = "ghs_"
	Runner  Kind = "runner."
	idToken Kind = "eyJhbGciOiJub25lIn0."
)

// getPrefix returns 30 bytes, so that the base64 of a token starts with that of its prefix.
func (k Kind) getPrefix() string { return (string(k) + "SANDBOXTOKENSANDBOXTOKENSANDBOX")[:30] }

type grant struct {
	User
	kind     Kind
	audience string
	expires  time.Time
}

// Issuer stores every token of a sandbox.
type Issuer struct {
	mu        sync.Mutex
	grants    map[string]grant
	lifetime  time.Duration
	denied    map[[2]string]bool
	exchanges map[string][]string
	limited   sync.Map // a set of emails
}

// NewIssuer returns an Issuer whose exchanged tokens are valid for 1 hour.
func NewIssuer() *Issuer {
	return &Issuer{grants: map[string]grant{}, lifetime: time.Hour, denied: map[[2]string]bool{}, exchanges: map[string][]string{}}
}

// IssueToken returns a token of user that is valid for 1 year.
func (i *Issuer) IssueToken(kind Kind, user User) string {
	return i.addGrant(grant{User: user, kind: kind, expires: time.Now().AddDate(1, 0, 0)})
}

func (i *Issuer) addGrant(g grant) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	token := g.kind.getPrefix() + rand.Text() + "." + rand.Text()
	i.grants[token] = g
	return token
}

// VerifyToken returns the user of a token that is of this kind and has not expired.
func (i *Issuer) VerifyToken(kind Kind, token string) (User, bool) {
	g, ok := i.findGrant(kind, token)
	return g.User, ok
}

func (i *Issuer) findGrant(kind Kind, token string) (grant, bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	g := i.grants[token]
	return g, g.kind == kind && time.Now().Before(g.expires)
}

// SetTokenLifetime sets the lifetime of subsequent tokens from STS and IAM Credentials.
func (i *Issuer) SetTokenLifetime(d time.Duration) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.lifetime = d
}

// ExpireTokens invalidates all existing access tokens of owner.
func (i *Issuer) ExpireTokens(owner string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for token, g := range i.grants {
		if g.Owner == owner && g.kind == Access {
			g.expires = time.Now()
			i.grants[token] = g
		}
	}
}

// ListTokenPrefixes returns the text with which every token of each kind starts, and which no other text contains.
func ListTokenPrefixes() (prefixes []string) {
	for _, kind := range []Kind{Access, GitHub, Runner, idToken} {
		prefixes = append(prefixes, kind.getPrefix())
	}
	return prefixes
}

// SetPermissionDenied revokes or restores permission for the users of owner.
func (i *Issuer) SetPermissionDenied(owner, permission string, denied bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.denied[[2]string{owner, permission}] = denied
}

// LimitUser excludes every token of email from AdminGroup, like an account that has no GKE role with Kubernetes permissions.
func (i *Issuer) LimitUser(email string) {
	i.limited.Store(email, true)
}

// HasPermission reports whether the user has the permission.
func (i *Issuer) HasPermission(user User, permission string) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return !i.denied[[2]string{user.Owner, permission}]
}

// ServeTokenReview is the API server's token webhook.
func (i *Issuer) ServeTokenReview(w http.ResponseWriter, r *http.Request) {
	var review authenticationv1.TokenReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if user, ok := i.VerifyToken(Access, review.Spec.Token); ok {
		groups := []string{AuditedGroup}
		if _, isLimited := i.limited.Load(user.Email); !isLimited {
			groups = append(groups, AdminGroup)
		}
		review.Status.Authenticated = true
		review.Status.User = authenticationv1.UserInfo{Username: user.Email, UID: user.Owner, Groups: groups}
	}
	web.WriteJSON(w, http.StatusOK, review)
}
