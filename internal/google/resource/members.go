package resource

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/google/client"
	"github.com/gkeup/gkeup/internal/google/schema"
	"github.com/gkeup/gkeup/internal/report"
)

// policyKind describes the IAM policy methods of the resources whose paths match pattern.
type policyKind struct {
	pattern *regexp.Regexp
	api     client.API
	// readMethod is the HTTP method of getIamPolicy.
	readMethod, writeRole string
}

func newPathPattern(suffix string) *regexp.Regexp {
	return regexp.MustCompile(`^projects/` + projectSyntax + suffix + `$`)
}

var policyKinds = []policyKind{
	{newPathPattern(``), client.ResourceManager, http.MethodPost, "resourcemanager.projectIamAdmin"},
	{newPathPattern(`/serviceAccounts/[-\w.]+@[-\w.]+`), client.IAM, http.MethodPost, accountKind.writeRole},
	{newPathPattern(`/locations/[-\w]+/repositories/\w[-\w.]*`), client.ArtifactRegistry, http.MethodGet, repositoryKind.writeRole},
	{newPathPattern(`/secrets/[-\w]+`), client.SecretManager, http.MethodGet, "secretmanager.admin"},
}

// findPolicyKind returns the zero value if the resource at path has no supported policy.
func findPolicyKind(path string) policyKind {
	for _, k := range policyKinds {
		if k.pattern.MatchString(path) {
			return k
		}
	}
	return policyKind{}
}

var (
	memberPattern = regexp.MustCompile(`^(allUsers|allAuthenticatedUsers|(user|group|serviceAccount|domain|principal|principalSet):\S+|IAMServiceAccount/.+)$`)
	rolePattern   = regexp.MustCompile(`^((projects|organizations)/[^/\s]+/)?roles/[\w.]+$`)
	// documentRefPattern matches a reference to another document.
	documentRefPattern = regexp.MustCompile(`^(IAMServiceAccount|Repository)/(.+)$`)
	// principalPattern matches the project and the pool of a federated principal.
	principalPattern = regexp.MustCompile(`^principal(?:Set)?://iam\.googleapis\.com/projects/([^/]+)/locations/global/workloadIdentityPools/([^/]+)/`)
)

func (d *Document) validateMember() {
	addErrorf := d.decoder.AddErrorf
	if member := getString(d.spec, "member"); member != "" && !memberPattern.MatchString(member) {
		addErrorf("member", "", "is %q, but must be IAMServiceAccount/NAME, or a principal such as group:EMAIL or serviceAccount:EMAIL", member)
	}
	if path := getString(d.spec, "resource"); path != "" && !documentRefPattern.MatchString(path) && findPolicyKind(path).pattern == nil {
		addErrorf("resource", "",
			"is %q, but must be IAMServiceAccount/NAME, Repository/NAME, or the path of a project, service account, repository or secret", path)
	}
	for index, role := range getList[string](d.spec, "roles") {
		if !rolePattern.MatchString(role) {
			addErrorf(schema.JoinIndex("roles", index), "", "is %q, but must be a role such as roles/artifactregistry.reader", role)
		}
	}
	if condition, isSet := d.spec["condition"].(message); isSet && (getString(condition, "title") == "" || getString(condition, "expression") == "") {
		addErrorf("condition", "", "needs a title and an expression")
	}
}

// resolveMemberReferences rewrites resource to a path, and member to a principal. A reference names a document in the same project.
func (d Document) resolveMemberReferences(documents []Document) error {
	var errs []error
	d.spec["resource"] = cmp.Or(getString(d.spec, "resource"), "projects/"+d.project)
	for _, field := range []string{"member", "resource"} {
		ref := getString(d.spec, field)
		matches := slices.DeleteFunc(slices.Clone(documents), func(other Document) bool { return other.Ref().String() != ref || other.project != d.project })
		switch {
		case !documentRefPattern.MatchString(ref):
		case len(matches) != 1:
			errs = append(errs, d.newError(field, "declare it, or write its email address or path in full",
				"spec.%s is %s, which matches %d documents in the same project; expected 1", field, ref, len(matches)))
		case field == "member":
			d.spec[field] = "serviceAccount:" + formatAccountEmail(d.project, matches[0].name)
		default:
			d.spec[field] = matches[0].getPath()
		}
	}
	return errors.Join(errs...)
}

// Condition is the condition of a binding, or zero for none.
type Condition struct {
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`
	Expression  string `json:"expression,omitempty"`
}

func parseCondition(value any) Condition {
	m := schema.CastOrZero[message](value)
	return Condition{getString(m, "title"), getString(m, "description"), getString(m, "expression")}
}

// Grant is one role of one member on one resource. A release stores those that gkeup added, so its JSON form is a stored format.
type Grant struct {
	// Name is that of the IAMMember document.
	Name      string    `json:"name"`
	Resource  string    `json:"resource"`
	Member    string    `json:"member"`
	Role      string    `json:"role"`
	Condition Condition `json:"condition,omitzero"`
}

func (g Grant) getRef() report.Ref { return report.Ref{Kind: memberKind.name, Name: g.Name} }

// listGrants returns the grants of a resolved IAMMember document.
func (d Document) listGrants() (grants []Grant) {
	for _, role := range getList[string](d.spec, "roles") {
		grants = append(grants, Grant{d.name, getString(d.spec, "resource"), getString(d.spec, "member"), role, parseCondition(d.spec["condition"])})
	}
	return grants
}

// matchesBinding reports whether binding has the role and the condition of g.
func (g Grant) matchesBinding(binding message) bool {
	return binding["role"] == g.Role && parseCondition(binding["condition"]) == g.Condition
}

// matchesMember compares email addresses without regard to case, and federated principals exactly.
func (g Grant) matchesMember(member any) bool {
	return member == g.Member || !strings.HasPrefix(g.Member, "principal") && strings.EqualFold(schema.CastOrZero[string](member), g.Member)
}

func (g Grant) isInPolicy(policy message) bool {
	return slices.ContainsFunc(getList[message](policy, "bindings"), func(binding message) bool {
		return g.matchesBinding(binding) && slices.ContainsFunc(schema.CastOrZero[[]any](binding["members"]), g.matchesMember)
	})
}

// addToBindings returns bindings with g. It does not modify its argument.
func (g Grant) addToBindings(bindings []message) []message {
	bindings = slices.Clone(bindings)
	index := slices.IndexFunc(bindings, g.matchesBinding)
	if index >= 0 {
		bindings[index] = maps.Clone(bindings[index])
		bindings[index]["members"] = slices.Concat(schema.CastOrZero[[]any](bindings[index]["members"]), []any{g.Member})
		return bindings
	}
	binding := message{"role": g.Role, "members": []any{g.Member}}
	if g.Condition != (Condition{}) {
		condition := message{"title": g.Condition.Title, "description": g.Condition.Description, "expression": g.Condition.Expression}
		maps.DeleteFunc(condition, func(_ string, value any) bool { return value == "" })
		binding["condition"] = condition
	}
	return append(bindings, binding)
}

// removeFromBindings returns bindings without g. It does not modify its argument.
func (g Grant) removeFromBindings(bindings []message) (remaining []message) {
	for _, binding := range bindings {
		if g.matchesBinding(binding) {
			binding = maps.Clone(binding)
			binding["members"] = slices.DeleteFunc(slices.Clone(schema.CastOrZero[[]any](binding["members"])), g.matchesMember)
		}
		if !g.matchesBinding(binding) || len(schema.CastOrZero[[]any](binding["members"])) > 0 {
			remaining = append(remaining, binding)
		}
	}
	return remaining
}

// policyTarget adds grants to the policy of one resource or, with isRemoval, removes them.
type policyTarget struct {
	grants    []Grant
	isRemoval bool
	// sources is indexed by Grant.Name.
	sources map[string]report.Source
}

func (t policyTarget) getPath() string { return t.grants[0].Resource }

// getDocument returns the document that errors name.
func (t policyTarget) getDocument() Document {
	return Document{kind: memberKind, name: t.grants[0].Name, source: t.sources[t.grants[0].Name]}
}

// readLive requests version 3: an earlier version hides conditions, and writing it back would lose them.
func (t policyTarget) readLive(ctx context.Context, c *client.Client) (message, error) {
	k, path, body := findPolicyKind(t.getPath()), t.getPath()+":getIamPolicy", message(nil)
	if k.api == client.ResourceManager {
		body = message{"options": message{"requestedPolicyVersion": 3}}
	} else {
		path += "?options.requestedPolicyVersion=3"
	}
	policy, err := client.Send[message](ctx, c, k.api, k.readMethod, path, body)
	if client.IsNotFound(err) {
		return nil, nil
	}
	return policy, t.getDocument().wrapReadError("read the IAM policy of "+t.getPath(), "iam.securityReviewer", err)
}

// planCalls returns at most one call, which sends live back whole, with its etag, and with only the grants changed.
func (t policyTarget) planCalls(live message) ([]call, error) {
	policy := message{}
	maps.Copy(policy, live)
	var changes []report.Change
	for _, grant := range t.grants {
		if grant.isInPolicy(policy) != t.isRemoval {
			continue
		}
		action, editBindings := report.Create, grant.addToBindings
		if t.isRemoval {
			action, editBindings = report.Delete, grant.removeFromBindings
		}
		bindings := []any{}
		for _, binding := range editBindings(getList[message](policy, "bindings")) {
			bindings = append(bindings, binding)
		}
		policy["bindings"], policy["version"] = bindings, 3
		index := slices.IndexFunc(changes, func(change report.Change) bool { return change.Ref == grant.getRef() })
		if index < 0 {
			index = len(changes)
			changes = append(changes, report.Change{Action: action, Ref: grant.getRef(), Source: t.sources[grant.Name]})
		}
		changes[index].Notes = append(changes[index].Notes, grant.describe())
	}
	if changes == nil {
		return nil, nil
	}
	k := findPolicyKind(t.getPath())
	body := message{"policy": policy}
	return []call{{api: k.api, method: http.MethodPost, path: t.getPath() + ":setIamPolicy", body: body, changes: changes, role: k.writeRole}}, nil
}

func (g Grant) describe() string {
	text := g.Role + " for " + g.Member + " on " + g.Resource
	if g.Condition != (Condition{}) {
		text += " if " + g.Condition.Expression
	}
	return text
}
