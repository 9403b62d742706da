package resource

import (
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/google/schema"
	"github.com/gkeup/gkeup/internal/report"
)

// planGrants adds one step for each policy and phase. The Workload Identity pool of a project exists only after its first cluster,
// and a grant is recorded before it is added, unless the cluster can need it.
func (p *planner) planGrants() {
	for _, phase := range []Phase{FirstPhase, MiddlePhase} {
		grants := slices.DeleteFunc(p.listDeclaredGrants(), func(g Grant) bool {
			isForCluster := strings.HasPrefix(g.Member, "serviceAccount:") && !strings.Contains(g.Member, ".svc.id.goog[")
			isProvisioned := slices.ContainsFunc(p.documents, func(d Document) bool { return d.isProvisioned && d.Ref() == g.getRef() })
			return isForCluster != (phase == FirstPhase) || !p.isSelected(Document{kind: memberKind, name: g.Name, isProvisioned: isProvisioned})
		})
		for _, t := range groupGrants(p.documents, grants, false) {
			live, dependencies := p.live.policies[t.getPath()], []string{t.getPath(), getProject(t.getPath()), t.getPath() + PolicySuffix}
			_, isCreated := p.stepsByPath[t.getPath()]
			if live == nil && !isCreated && !p.live.isDisabled(t.getPath(), findPolicyKind(t.getPath()).api) {
				p.errs = append(p.errs, t.getDocument().newError("", "correct spec.resource, or declare it", "%s does not exist", t.getPath()))
			}
			for _, grant := range t.grants {
				account, isDeclared := p.findMemberDocument(grant.Member)
				if isDeclared {
					dependencies = append(dependencies, account.getPath())
				}
				isKnownToBeNew := live != nil && !grant.isInPolicy(live) // A disabled API hides a policy that can have the grant.
				if isKnownToBeNew && !p.isOwnedAccount(account) {
					p.Plan.Inventory = p.Plan.Inventory.Merge(Inventory{Projects: []string{getProject(grant.Resource)}, Grants: []Grant{grant}})
				}
			}
			p.addStep(t.getPath()+PolicySuffix, Step{Phase: phase, target: t, live: live}, dependencies...)
		}
	}
}

// OmitGrantsOf returns i without the grants that step was planned to add.
func (i Inventory) OmitGrantsOf(step Step) Inventory {
	t, _ := step.target.(policyTarget)
	i.Grants = slices.DeleteFunc(slices.Clone(i.Grants), func(grant Grant) bool {
		return !t.isRemoval && slices.Contains(t.grants, grant) && !grant.isInPolicy(step.live)
	})
	return i
}

// isOwnedAccount reports whether d is a service account that this run's owner created or will create. Its grants are removed with it.
func (p *planner) isOwnedAccount(d Document) bool {
	if d.kind != accountKind {
		return false
	}
	live := p.live.resources[d.getPath()]
	return live == nil || p.isOwner(getMarker(live))
}

// findMemberDocument returns the declared service account or pool that member depends on.
func (p *planner) findMemberDocument(member string) (Document, bool) {
	principal := principalPattern.FindStringSubmatch(member)
	for _, d := range p.documents {
		if d.getMember() == strings.ToLower(member) || d.kind == poolKind && principal != nil && principal[2] == d.name {
			return d, true
		}
	}
	return Document{}, false
}

// listDeclaredGrants returns the grants of all IAMMember documents. In a federated principal, a project's number replaces its ID.
func (p *planner) listDeclaredGrants() (grants []Grant) {
	for _, d := range p.documents {
		for _, grant := range d.listGrants() {
			if match := principalPattern.FindStringSubmatch(grant.Member); match != nil && p.live.services[match[1]] != nil {
				grant.Member = strings.Replace(grant.Member, "/projects/"+match[1], "/projects/"+getString(p.live.services[match[1]], projectNumberField), 1)
			}
			grants = append(grants, grant)
		}
	}
	return grants
}

// groupGrants returns one target for each resource of grants.
func groupGrants(documents []Document, grants []Grant, isRemoval bool) (targets []policyTarget) {
	sources, grantsByPath := map[string]report.Source{}, map[string][]Grant{}
	for _, d := range documents {
		if d.kind == memberKind {
			sources[d.name] = d.source
		}
	}
	for _, grant := range grants {
		grantsByPath[grant.Resource] = append(grantsByPath[grant.Resource], grant)
	}
	for _, resourcePath := range schema.GetSortedKeys(grantsByPath) {
		targets = append(targets, policyTarget{grantsByPath[resourcePath], isRemoval, sources})
	}
	return targets
}
