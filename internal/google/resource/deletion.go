package resource

import (
	"path"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/report"
)

// planRecordDeletions adds the steps for the record sets in deleted, and returns their paths. A record set is
// deleted first, because it must not point at a released address, which another customer can get.
func (p *planner) planRecordDeletions(deleted []Document) (paths []string) {
	for _, d := range deleted {
		if d.kind == recordKind {
			p.addDeletionStep(d, RecordPhase)
			paths = append(paths, d.getPath())
		}
	}
	return paths
}

// planDeletions adds the steps for the other resources in deleted, each after those that refer to it.
func (p *planner) planDeletions(deleted []Document) {
	dependents := map[string][]string{}
	for _, t := range groupGrants(p.documents, p.listAccountGrants(deleted), true) {
		key := t.getPath() + PolicySuffix
		p.addStep(key, Step{Phase: LastPhase, target: t, live: p.live.policies[t.getPath()]}, key)
		for _, grant := range t.grants {
			dependents[strings.ToLower(grant.Member)] = append(dependents[strings.ToLower(grant.Member)], key)
		}
	}
	for _, d := range deleted {
		if d.kind != recordKind {
			p.addDeletionStep(d, LastPhase, slices.Concat(dependents[d.getPath()], dependents[d.getMember()])...)
			for _, reference := range d.listReferences(p.live.resources[d.getPath()]) {
				dependents[reference] = append(dependents[reference], d.getPath())
			}
		}
	}
}

func (p *planner) addDeletionStep(d Document, phase Phase, dependencies ...string) {
	t := resourceTarget{Document: d, options: p.Options, isDeletion: true}
	p.addStep(d.getPath(), Step{Phase: phase, target: t, live: p.live.resources[d.getPath()]}, dependencies...)
}

// getMember returns the principal of a service account in lower case, or "" for another kind.
func (d Document) getMember() string {
	if d.kind != accountKind {
		return ""
	}
	return "serviceaccount:" + path.Base(d.getPath())
}

// selectDeletions returns the resources to delete, each before those that it refers to, and adds a warning for each that is retained.
func (p *planner) selectDeletions() (deleted []Document) {
	usersByPath := p.findUsers()
	for _, k := range slices.Backward(resourceKinds) {
		for _, d := range p.live.listDocuments(k) {
			live := p.live.resources[d.getPath()]
			owner := getMarker(live)
			isDesired := !p.IsDestroy && d.source != report.Source{}
			user := p.findUser(d, usersByPath)
			switch {
			case isDesired || !isExisting(live) || !p.isSelected(d):
			case !p.isOwner(owner):
				if d.source != (report.Source{}) {
					p.addWarningf(d, "is retained: this run's owner did not create it")
				}
			case user != "":
				p.addWarningf(d, "is retained: %s uses it", user)
			case !p.canDelete(d, owner):
				p.addWarningf(d, "is retained; to delete it, add %s to allow_delete", d.Ref())
			default:
				deleted = append(deleted, d)
				continue
			}
			for _, reference := range d.listReferences(live) {
				usersByPath[reference] = d.Ref().String()
			}
		}
	}
	return deleted
}

// findUsers returns, by resource path or email address, what uses it after the run: the cluster or a desired document.
func (p *planner) findUsers() map[string]string {
	usersByPath := map[string]string{}
	for _, d := range p.documents {
		member := strings.TrimPrefix(getString(d.spec, "member"), "serviceAccount:")
		for _, reference := range append(d.listReferences(d.spec), member, getString(d.spec, "resource")) {
			if !p.IsDestroy {
				usersByPath[reference] = d.Ref().String()
			}
		}
	}
	for _, reference := range p.ClusterReferences {
		usersByPath[reference] = "the cluster"
	}
	return usersByPath
}

// findUser returns what uses d, or "". Nodes use the routers of their network, although they do not refer to them.
func (p *planner) findUser(d Document, usersByPath map[string]string) string {
	switch {
	case d.kind == routerKind && p.IsDestroy && slices.Contains(p.ClusterReferences, getString(p.live.resources[d.getPath()], "network")):
		return "the cluster"
	case d.kind == accountKind && usersByPath[path.Base(d.getPath())] != "":
		return usersByPath[path.Base(d.getPath())]
	}
	return usersByPath[d.getPath()]
}

// canDelete consults the deletion policy. A provisioned resource is part of its cluster, and only destroy deletes an ephemeral one.
func (p *planner) canDelete(d Document, owner *marker) bool {
	isEphemeral := p.IsDestroy && p.IsEphemeral && owner.isEphemeral
	return p.checkDeletion(d.Ref(), isEphemeral) == nil || p.IsDestroy && owner.isProvisioned && p.checkDeletion(p.getClusterRef(), false) == nil
}

// listAccountGrants returns the declared and provisioned grants of the accounts in deleted. Google would retain them, marked as deleted.
func (p *planner) listAccountGrants(deleted []Document) []Grant {
	grants := p.listDeclaredGrants()
	for _, d := range deleted {
		grants = append(grants, listProvisionedGrants(d, p.live.resources[d.getPath()])...)
	}
	return slices.DeleteFunc(grants, func(grant Grant) bool { return !isMemberDeleted(grant, deleted) || isResourceDeleted(grant, deleted) })
}

// listProvisionedGrants returns the grants of the resource live, if it is a provisioned service account.
func listProvisionedGrants(d Document, live message) []Grant {
	if owner := getMarker(live); d.kind != accountKind || owner == nil || !owner.isProvisioned {
		return nil
	}
	return Document{name: d.name, spec: newNodeMemberSpec(d.project, d.name)}.listGrants()
}

func isMemberDeleted(grant Grant, deleted []Document) bool {
	return slices.ContainsFunc(deleted, func(d Document) bool { return d.getMember() == strings.ToLower(grant.Member) })
}

func isResourceDeleted(grant Grant, deleted []Document) bool {
	return slices.ContainsFunc(deleted, func(d Document) bool { return d.getPath() == grant.Resource })
}

// planRecordedGrantRemovals adds the steps that remove the grants in the stored inventory, and a warning for each other that remains.
func (p *planner) planRecordedGrantRemovals(deleted []Document) {
	var removed []Grant
	for _, t := range groupGrants(p.documents, Inventory{Grants: p.listDeclaredGrants()}.Merge(p.Options.Inventory).Grants, true) {
		for _, grant := range t.grants {
			d := Document{kind: memberKind, name: grant.Name, source: t.sources[grant.Name]}
			isRecorded := slices.Contains(p.Options.Inventory.Grants, grant)
			switch {
			case !grant.isInPolicy(p.live.policies[grant.Resource]), isResourceDeleted(grant, deleted):
			case !isRecorded && isMemberDeleted(grant, deleted):
			case !isRecorded:
				p.addWarningf(d, "%s is retained: no release has recorded that gkeup added it, and its member is not deleted", grant.describe())
			case p.checkDeletion(grant.getRef(), p.IsEphemeral) != nil:
				p.addWarningf(d, "%s is retained; to remove it, add %s to allow_delete", grant.describe(), d.Ref())
			default:
				removed = append(removed, grant)
			}
		}
	}
	remaining := slices.DeleteFunc(slices.Clone(p.Options.Inventory.Grants), func(grant Grant) bool { return slices.Contains(removed, grant) })
	p.Plan.Inventory = Inventory{p.Options.Inventory.Projects, remaining}
	for _, t := range groupGrants(p.documents, removed, true) {
		p.addStep(t.getPath()+PolicySuffix, Step{Phase: MiddlePhase, target: t, live: p.live.policies[t.getPath()]})
	}
}
