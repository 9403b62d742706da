package resource

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/gkeup/gkeup/internal/google/client"
	"github.com/gkeup/gkeup/internal/google/schema"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// liveState is what a plan depends on. A nil message is an absent resource.
type liveState struct {
	// resources, policies and documents are indexed by resource path. documents has the declared resources, and the listed ones with a marker.
	resources, policies map[string]message
	documents           map[string]Document
	// services and serviceTargets are indexed by project. A project is not in services if its APIs cannot be read.
	services       map[string]message
	serviceTargets map[string]*servicesTarget
	warnings       []report.LogEntry
}

// isDisabled reports whether api is known to be disabled in the project of resourcePath.
func (s *liveState) isDisabled(resourcePath string, api client.API) bool {
	return s.services[getProject(resourcePath)][api.GetService()] == "DISABLED"
}

// listDocuments returns the documents of k, sorted by path.
func (s *liveState) listDocuments(k *kind) (documents []Document) {
	for _, resourcePath := range schema.GetSortedKeys(s.documents) {
		if s.documents[resourcePath].kind == k {
			documents = append(documents, s.documents[resourcePath])
		}
	}
	return documents
}

// reader fills a liveState.
type reader struct {
	*liveState
	Options
	client *client.Client
	// servicesRead is closed when liveState.services is complete.
	servicesRead chan struct{}
	mutex        sync.Mutex
}

// readLiveState reads documents, their policies and their projects' APIs, and lists the other resources of the same kinds.
func readLiveState(ctx context.Context, c *client.Client, documents []Document, options Options) (*liveState, error) {
	clusterProject := ""
	if options.ManagesCluster {
		clusterProject = options.Project
	}
	r := &reader{Options: options, client: c, servicesRead: make(chan struct{}), liveState: &liveState{
		resources: map[string]message{}, policies: map[string]message{}, documents: map[string]Document{},
		services: map[string]message{}, serviceTargets: collectServices(documents, clusterProject),
	}}
	reads := []func() error{func() error { return r.readServices(ctx, documents) }}
	var grants []Grant
	if options.IsDestroy {
		grants = slices.DeleteFunc(slices.Clone(options.Inventory.Grants), func(g Grant) bool { return findPolicyKind(g.Resource).pattern == nil })
	}
	for _, d := range documents {
		grants = append(grants, d.listGrants()...)
		if slices.Contains(resourceKinds, d.kind) {
			r.documents[d.getPath()] = d
			reads = append(reads, func() error { return r.readResource(ctx, d) })
		}
	}
	reads = append(reads, func() error { return r.readPolicies(ctx, documents, grants) })
	for _, scope := range listScopes(documents, options) {
		reads = append(reads, func() error { return r.listScope(ctx, scope) })
	}
	if err := task.RunAll(ctx, reads...); err != nil {
		return nil, err
	}
	r.expectPropagation(clusterProject)
	grants = nil
	for _, d := range r.listDocuments(accountKind) {
		if live := r.resources[d.getPath()]; r.isOwner(getMarker(live)) && r.policies["projects/"+d.project] == nil {
			grants = append(grants, listProvisionedGrants(d, live)...)
		}
	}
	return r.liveState, r.readPolicies(ctx, documents, grants)
}

// expectPropagation covers GKE's API and the declared accounts, which a killed run can have created seconds ago.
func (r *reader) expectPropagation(clusterProject string) {
	if r.services[clusterProject][client.Container.GetService()] == "ENABLED" {
		r.client.ExpectPropagation(client.Container.GetService())
	}
	for _, d := range r.listDocuments(accountKind) {
		if d.spec != nil && r.resources[d.getPath()] != nil && !r.IsDestroy {
			r.client.ExpectPropagation(path.Base(d.getPath()))
		}
	}
}

func (r *reader) withLock(action func()) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	action()
}

// readServices ignores a denied request if the APIs are only implied, so that a run in a prepared project needs no role for them.
func (r *reader) readServices(ctx context.Context, documents []Document) error {
	defer close(r.servicesRead)
	return task.ForEach(ctx, schema.GetSortedKeys(r.serviceTargets), func(project string) error {
		t := r.serviceTargets[project]
		needsNumber := slices.ContainsFunc(documents, func(d Document) bool {
			match := principalPattern.FindStringSubmatch(getString(d.spec, "member"))
			return match != nil && match[1] == project
		})
		live, err := t.readLive(ctx, r.client)
		if client.GetStatusCode(getCause(err)) == http.StatusForbidden && !needsNumber && (t.spec == nil || r.IsDestroy) {
			return nil
		}
		r.withLock(func() { r.services[project] = live })
		return err
	})
}

// readTarget treats the resource at resourcePath as absent if its api is disabled, and waits if that was enabled recently.
func (r *reader) readTarget(ctx context.Context, t target, resourcePath string, api client.API) (message, error) {
	live, err := t.readLive(ctx, r.client)
	if !client.IsServiceDisabled(getCause(err)) {
		return live, err
	}
	<-r.servicesRead
	services := r.services[getProject(resourcePath)]
	response := client.GetErrorResponse(getCause(err)).Message
	// The response can also name another project: that of the credentials.
	isSameProject := strings.Contains(response, " "+getProject(resourcePath)+" ") || strings.Contains(response, " "+getString(services, projectNumberField)+" ")
	switch {
	case r.isDisabled(resourcePath, api):
		return nil, nil
	case services[api.GetService()] == "ENABLED" && isSameProject:
		r.client.ExpectPropagation(api.GetService())
		return t.readLive(ctx, r.client)
	}
	return nil, err
}

func (r *reader) readResource(ctx context.Context, d Document) error {
	live, err := r.readTarget(ctx, resourceTarget{Document: d}, d.getPath(), d.kind.api)
	r.withLock(func() { r.resources[d.getPath()] = live })
	if err == nil && d.kind == recordKind && !isExisting(live) && !r.IsDestroy {
		return recordSet{d}.checkZone(ctx, r.client)
	}
	return err
}

func (r *reader) readPolicies(ctx context.Context, documents []Document, grants []Grant) error {
	return task.ForEach(ctx, groupGrants(documents, grants, false), func(t policyTarget) error {
		live, err := r.readTarget(ctx, t, t.getPath(), findPolicyKind(t.getPath()).api)
		r.withLock(func() { r.policies[t.getPath()] = live })
		return err
	})
}

// scope is a collection to list. If parent is "", it is all collections of the kind in the project.
type scope struct {
	kind            *kind
	project, parent string
}

// listScopes returns the collections of documents. It covers whole projects for destroy, and for the kinds that allow_delete names.
func listScopes(documents []Document, options Options) (scopes []scope) {
	projects := slices.Clone(options.Inventory.Projects)
	for _, d := range documents {
		projects = append(projects, d.project)
	}
	if projectPattern.MatchString(options.Project) {
		projects = append(projects, options.Project)
	}
	slices.Sort(projects)
	for _, k := range resourceKinds {
		if options.IsDestroy || k.isNamedIn(options.AllowDelete) {
			for _, project := range slices.Compact(slices.Clone(projects)) {
				scopes = append(scopes, scope{k, project, ""})
			}
			continue
		}
		for _, d := range documents {
			s := scope{k, d.project, d.parent}
			if k.parentCollection == "" {
				s.parent = ""
			}
			if d.kind == k && !slices.Contains(scopes, s) {
				scopes = append(scopes, s)
			}
		}
	}
	return scopes
}

func (k *kind) isNamedIn(refs []report.Ref) bool {
	return slices.ContainsFunc(refs, func(ref report.Ref) bool { return strings.EqualFold(ref.Kind, k.name) })
}

// listScope adds the marked resources of s. A denied list deletes nothing, and is reported only if allow_delete names the kind.
func (r *reader) listScope(ctx context.Context, s scope) error {
	err := r.listCollections(ctx, s)
	failure := Document{kind: s.kind, name: "*"}.wrapReadError("list them in "+s.project, s.kind.readRole, getFirstFailure(err))
	switch code := client.GetStatusCode(err); {
	case code == http.StatusNotFound, client.IsServiceDisabled(err):
	case code != http.StatusForbidden:
		return failure
	case s.kind.isNamedIn(r.AllowDelete):
		denial := report.ListFailures(failure)[0]
		r.withLock(func() {
			r.warnings = append(r.warnings, report.LogEntry{Ref: denial.Ref, Text: denial.Message + "; " + denial.Hint, Warning: true})
		})
	}
	return nil
}

func (r *reader) listCollections(ctx context.Context, s scope) error {
	if s.parent == "" && s.kind.parentCollection != "" {
		parents, err := listItems(ctx, r.client, s.kind.api, "projects/"+s.project+"/"+s.kind.parentCollection)
		return errors.Join(err, task.ForEach(ctx, parents, func(parent message) error {
			return r.listCollections(ctx, scope{s.kind, s.project, path.Base(getString(parent, "name"))})
		}))
	}
	collectionPath := s.kind.getCollectionPath(s.project, s.parent)
	if s.kind.api == client.Compute && s.kind.parentField != "" {
		collectionPath = "projects/" + s.project + "/aggregated/" + path.Base(s.kind.collection)
	}
	items, err := listItems(ctx, r.client, s.kind.api, collectionPath)
	r.withLock(func() { r.addListedItems(s, items) })
	return err
}

// addListedItems adds the items that have a marker and are not declared.
func (s *liveState) addListedItems(listed scope, items []message) {
	itemsByName := map[string]message{}
	for _, item := range items {
		itemsByName[getString(item, "name")+getString(item, "type")] = item
	}
	for _, item := range items {
		d := Document{kind: listed.kind, project: listed.project, parent: listed.parent}
		d.name, _, _ = strings.Cut(path.Base(getString(item, "name")), "@")
		if d.kind.api == client.Compute {
			d.parent = path.Base(cmp.Or(getString(item, "region"), "global"))
		}
		if d.kind == recordKind {
			d.spec = message{"name": item["name"], "type": item["type"]}
			item = attachMarker(item, itemsByName[formatMarkerName(item)+"TXT"])
			d.name, _ = parseDescription(getString(item, "description"))
		}
		if _, isDeclared := s.documents[d.getPath()]; !isDeclared && getMarker(item) != nil {
			s.documents[d.getPath()], s.resources[d.getPath()] = d, d.normalizeMessage(item)
		}
	}
}

// itemFields has the response field of each collection whose name differs from it.
var itemFields = map[string]string{"networks": "items", "serviceAccounts": "accounts", "providers": "workloadIdentityPoolProviders"}

// listItems returns the items of all pages of a list or an aggregated list.
func listItems(ctx context.Context, c *client.Client, api client.API, collectionPath string) (items []message, err error) {
	field, query := cmp.Or(itemFields[path.Base(collectionPath)], path.Base(collectionPath)), url.Values{}
	if api == client.IAM {
		query.Set("pageSize", "100") // The default is 20.
	}
	for {
		page, err := client.Get[message](ctx, c, api, collectionPath+"?"+query.Encode())
		if err != nil {
			return nil, err
		}
		items = append(items, getList[message](page, field)...)
		for _, scopedList := range schema.CastOrZero[message](page["items"]) {
			items = append(items, getList[message](schema.CastOrZero[message](scopedList), field)...)
		}
		if page["nextPageToken"] == nil || page["nextPageToken"] == "" {
			return items, nil
		}
		query.Set("pageToken", getString(page, "nextPageToken"))
	}
}

// IsNamedIn reports whether allowDelete names a kind of this package, so that a run without such documents must still plan.
func IsNamedIn(allowDelete []report.Ref) bool {
	return slices.ContainsFunc(resourceKinds, func(k *kind) bool { return k.isNamedIn(allowDelete) })
}
