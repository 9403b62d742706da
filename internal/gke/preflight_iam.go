package gke

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/gke/spec"
	"github.com/gkeup/gkeup/internal/google/client"
	"github.com/gkeup/gkeup/internal/google/resource"
	"github.com/gkeup/gkeup/internal/report"
)

// A missing binding is only a warning, because a group, a folder or the organization can grant the role.

type iamPolicy struct {
	Bindings []struct {
		Role    string
		Members []string
	}
}

// grantsRole reports whether a member with memberSuffix has a role that matches rolePattern, or a custom role.
func (p iamPolicy) grantsRole(memberSuffix string, rolePattern *regexp.Regexp) bool {
	for _, binding := range p.Bindings {
		if (rolePattern.MatchString(binding.Role) || !strings.HasPrefix(binding.Role, "roles/")) &&
			slices.ContainsFunc(binding.Members, func(member string) bool { return strings.HasSuffix(member, memberSuffix) }) {
			return true
		}
	}
	return false
}

// nodeRoles are the roles that a node service account needs. sufficientPattern also matches their equivalents.
var nodeRoles = []struct {
	role, purpose     string
	sufficientPattern *regexp.Regexp
}{
	{"roles/container.defaultNodeServiceAccount", "register and write logs and metrics", regexp.MustCompile(`/(owner|editor|container\.(defaultN|n)odeServiceAccount|logging\.logWriter)$`)},
	{"roles/artifactregistry.reader", "pull from Artifact Registry", regexp.MustCompile(`/(owner|editor|viewer|artifactregistry\.\w+)$`)},
}

var (
	workloadIdentityRolePattern = regexp.MustCompile(`/iam\.(workloadIdentityUser|serviceAccountTokenCreator)$`)
	userManagedAccountPattern   = regexp.MustCompile(`^([-a-z0-9]+)@([-a-z0-9]+)\.iam\.gserviceaccount\.com$`)
)

// getServiceAccountPath returns the IAM resource path of email, or "" if it is not a user-managed service account.
// The path has the project, because IAM can return 403 instead of 404 for the project wildcard.
func getServiceAccountPath(email string) string {
	if !userManagedAccountPattern.MatchString(email) {
		return ""
	}
	return userManagedAccountPattern.ReplaceAllString(email, "projects/$2/serviceAccounts/$0")
}

func newMissingAccountFinding(ref report.Ref, source report.Source, reason, email string) []report.Failure {
	return []report.Failure{{
		Ref: ref, Source: source, Reason: reason, Message: "the service account " + email + " does not exist",
		Hint: userManagedAccountPattern.ReplaceAllString(email, "run: gcloud iam service-accounts create $1 --project $2"),
	}}
}

// checkNodeServiceAccount checks that account exists and has nodeRoles in the cluster's project.
func (p Preflight) checkNodeServiceAccount(ctx context.Context, name Name, account spec.Reference) (findings []report.Failure) {
	if accountPath := getServiceAccountPath(account.Name); accountPath != "" && !p.isDeclared(accountPath) {
		if _, err := client.Get[struct{}](ctx, p.Client, client.IAM, accountPath); client.IsNotFound(err) {
			return newMissingAccountFinding(name.GetRef(), account.Source, report.Rejected, account.Name)
		}
	}
	if p.isDeclared("projects/" + name.Project + resource.PolicySuffix) {
		return nil
	}
	email, memberSuffix := account.Name, "serviceAccount:"+account.Name
	if account.Name == "" {
		email, memberSuffix = formatDefaultNodeAccount(name.Project), defaultNodeAccountSuffix
	}
	policy, err := client.Send[iamPolicy](ctx, p.Client, client.ResourceManager, http.MethodPost, "projects/"+name.Project+":getIamPolicy", spec.Message{})
	for _, entry := range nodeRoles {
		if err == nil && !policy.grantsRole(memberSuffix, entry.sufficientPattern) {
			findings = append(findings, report.Failure{
				Ref: name.GetRef(), Source: account.Source, Message: "the project's IAM policy grants the node service account no role to " + entry.purpose,
				Hint: fmt.Sprintf("unless it is granted elsewhere, run: gcloud projects add-iam-policy-binding %s --member serviceAccount:%s --role %s", name.Project, email, entry.role),
			})
		}
	}
	return findings
}

const defaultNodeAccountSuffix = "-compute@developer.gserviceaccount.com"

// formatDefaultNodeAccount returns a shell expression for the email address of the Compute Engine default service account.
func formatDefaultNodeAccount(project string) string {
	return "$(gcloud projects describe " + project + " --format 'value(projectNumber)')" + defaultNodeAccountSuffix
}

// checkWorkloadIdentityBinding checks that the Kubernetes ServiceAccount of object may impersonate the service account email.
func (p Preflight) checkWorkloadIdentityBinding(ctx context.Context, project string, object ChangedObject, email string) []report.Failure {
	if p.isDeclared(getServiceAccountPath(email) + resource.PolicySuffix) {
		return nil
	}
	member := fmt.Sprintf("serviceAccount:%s.svc.id.goog[%s/%s]", project, object.Ref.Namespace, object.Ref.Name)
	policy, err := client.Send[iamPolicy](ctx, p.Client, client.IAM, http.MethodPost, getServiceAccountPath(email)+":getIamPolicy", nil)
	switch {
	case client.IsNotFound(err) && !p.isDeclared(getServiceAccountPath(email)):
		return newMissingAccountFinding(object.Ref, object.Source, "", email)
	case err != nil || policy.grantsRole(member, workloadIdentityRolePattern):
		return nil
	}
	return []report.Failure{{
		Ref: object.Ref, Source: object.Source, Message: "the IAM policy of " + email + " has no Workload Identity binding for this ServiceAccount",
		Hint: fmt.Sprintf("unless the role is granted elsewhere, run: gcloud iam service-accounts add-iam-policy-binding %s --role roles/iam.workloadIdentityUser --member '%s'", email, member),
	}}
}
