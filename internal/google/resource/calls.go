package resource

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/google/client"
	"github.com/gkeup/gkeup/internal/google/schema"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/report"
)

// call is one write request.
type call struct {
	api          client.API
	method, path string
	body         message
	// changes has one element for each document that the call serves.
	changes []report.Change
	// role grants the permission for the call.
	role string
	// propagatingNames are the APIs and accounts that exist after the call, but that other requests may not see yet.
	propagatingNames []string
	// network is set if the call deletes that network or one of its subnetworks.
	network string
}

// GetChange implements reconcile.Call.
func (c call) GetChange() report.Change { return c.changes[0] }

// HasSameChange implements reconcile.Call.
func (c call) HasSameChange(other call) bool {
	return c.method == other.method && c.path == other.path && c.Describe() == other.Describe()
}

// Describe implements reconcile.Call.
func (c call) Describe() string {
	if change := c.GetChange(); change.Action == report.Update {
		return "change " + schema.FormatFields(change.Fields...)
	}
	return string(c.GetChange().Action) + " " + c.GetChange().String()
}

// mergeChanges returns one change for each document that calls serve.
func mergeChanges(calls []call) (changes []report.Change) {
	for _, c := range calls {
		for _, change := range c.changes {
			changes = report.MergeChange(changes, change)
		}
	}
	return changes
}

// target is what one step reconciles: a resource, an IAM policy, or the APIs of a project.
type target interface {
	// readLive returns nil if the target does not exist.
	readLive(ctx context.Context, c *client.Client) (message, error)
	// planCalls returns the calls from live to the desired state, in order. It sends no request.
	planCalls(live message) ([]call, error)
}

// resourceTarget creates or updates one resource or, with isDeletion, deletes it.
type resourceTarget struct {
	Document
	options    Options
	isDeletion bool
}

func (d Document) readLive(ctx context.Context, c *client.Client) (message, error) {
	if d.kind == recordKind {
		return recordSet{d}.readRecord(ctx, c)
	}
	return d.readPath(ctx, c, d.getPath())
}

// readPath returns the normalized message at path in the document's API, or nil if it does not exist.
func (d Document) readPath(ctx context.Context, c *client.Client, path string) (message, error) {
	live, err := client.Get[message](ctx, c, d.kind.api, path)
	if client.IsNotFound(err) {
		return nil, nil
	}
	return d.normalizeMessage(live), d.wrapReadError("read it", d.kind.readRole, err)
}

// isExisting reports whether live is neither absent nor soft-deleted, as a pool or a provider is for 30 days.
func isExisting(live message) bool {
	return live != nil && live["state"] != "DELETED" && live[absentField] == nil
}

func (t resourceTarget) planCalls(live message) ([]call, error) {
	owner := getMarker(live)
	switch {
	case t.isDeletion && (!isExisting(live) || !t.options.isOwner(owner)):
		return nil, nil
	case t.isDeletion:
		return []call{t.planDeletion(live)}, nil
	case live["state"] == "DELETED" && !t.options.isOwner(owner):
		return nil, t.newError("", "restore it with gcloud's undelete command, or use another name",
			"was deleted less than 30 days ago, so its name is reserved")
	case live["state"] == "DELETED":
		return []call{t.newCall(http.MethodPost, t.getPath()+":undelete", message{}, report.Change{Action: report.Create, Content: t.spec})}, nil
	case !isExisting(live):
		return []call{t.planCreation(live)}, nil
	}
	calls, err := t.planUpdates(live)
	if len(calls) > 0 && owner != nil && !t.options.isOwner(owner) && !t.options.Adopt {
		return nil, t.newError("", "change it in its owner's manifests, or set adopt",
			"would be changed, but another run owns it: %s", owner.formatDescription(""))
	}
	return calls, err
}

func (t resourceTarget) newCall(method, path string, body message, change report.Change) call {
	change.Ref, change.Source = t.Ref(), cmp.Or(change.Source, t.source)
	return call{api: t.kind.api, method: method, path: path, body: body, changes: []report.Change{change}, role: t.kind.writeRole}
}

func (t resourceTarget) planCreation(live message) call {
	body := maps.Clone(t.spec)
	body["description"] = t.options.newMarker(t.Document).formatDescription(getString(t.spec, "description"))
	change := report.Change{Action: report.Create, Content: t.spec, Notes: []string{t.getPath()}}
	if data := getList[string](t.spec, "rrdatas"); data != nil {
		change.Notes = append(change.Notes, "with the data "+strings.Join(data, ", "))
	}
	if t.options.IsEphemeral {
		change.Notes = append(change.Notes, "ephemeral: the run has a ttl")
	}
	c := t.newCall(http.MethodPost, t.getCollectionPath(), body, change)
	switch {
	case t.kind == recordKind:
		c.path, c.body = recordSet{t.Document}.planRecordCreation(body, live)
	case t.kind == accountKind:
		c.body, c.propagatingNames = message{"accountId": t.name, "serviceAccount": body}, []string{formatAccountEmail(t.project, t.name)}
	case t.kind.idParameter != "":
		c.path += "?" + t.kind.idParameter + "=" + t.name
	default:
		body["name"] = t.name
	}
	if t.kind == networkKind { // Without this field, the request is for a legacy network.
		body["autoCreateSubnetworks"] = body["autoCreateSubnetworks"] == true
	}
	return c
}

func (t resourceTarget) planDeletion(live message) call {
	c := t.newCall(http.MethodDelete, t.getPath(), nil, report.Change{Action: report.Delete, Notes: []string{t.getPath()}})
	if t.kind.deletionNote != "" {
		c.changes[0].Notes = append(c.changes[0].Notes, t.kind.deletionNote)
	}
	switch t.kind {
	case recordKind:
		c.method = http.MethodPost
		c.path, c.body = recordSet{t.Document}.planRecordDeletion(live)
	case networkKind:
		c.network = t.getPath()
	case subnetworkKind:
		c.network = getString(live, "network")
	}
	return c
}

// planUpdates returns one call for each top-level field that differs, because Compute Engine rejects some combinations.
func (t resourceTarget) planUpdates(live message) (calls []call, err error) {
	var errs []error
	desired := t.getDesiredMessage(live)
	for _, name := range schema.GetSortedKeys(desired) {
		diffs, immutableDiffs := t.diffField(name, desired[name], live[name])
		if len(immutableDiffs) > 0 {
			errs = append(errs, t.newError(name, "gkeup never replaces a resource: restore the value, or use another name",
				"%s cannot change in place", schema.FormatFields(immutableDiffs...)))
		} else if len(diffs) > 0 {
			change := report.Change{Action: report.Update, Source: t.getSource(name), Fields: diffs}
			errs = append(errs, t.checkCleanupPolicies(name, live, &change))
			calls = append(calls, t.newUpdateCall(name, mergeValues(t.getRootField().GetField(name), desired[name], live[name]), live, change))
		}
	}
	return calls, errors.Join(errs...)
}

// getDesiredMessage returns the spec, with the marker that the resource live retains.
// ttl: never removes the ephemeral flag, because destroy trusts it once the cluster is absent.
func (t resourceTarget) getDesiredMessage(live message) message {
	desired := maps.Clone(t.spec)
	liveText, owner := parseDescription(getString(live, "description"))
	text, isDeclared := desired["description"].(string)
	if !isDeclared {
		text = liveText
	}
	makesPermanent := t.options.MakesPermanent && t.options.isOwner(owner) && getMarker(live).isEphemeral
	if makesPermanent && t.kind.isMutable("description") {
		owner.isEphemeral = false
	} else if makesPermanent && t.kind == addressKind {
		labels, isDeclared := desired["labels"].(message)
		if !isDeclared {
			labels = schema.CastOrZero[message](live["labels"])
		}
		desired["labels"] = message{permanentLabel: "true"}
		maps.Copy(schema.CastOrZero[message](desired["labels"]), labels)
	}
	if t.kind != recordKind && (text != liveText || makesPermanent) {
		desired["description"] = owner.formatDescription(text)
	} else {
		delete(desired, "description")
	}
	return desired
}

// newUpdateCall returns the call that sets the top-level field name to value.
func (t resourceTarget) newUpdateCall(name string, value any, live message, change report.Change) call {
	body := message{name: value}
	c := t.newCall(http.MethodPatch, t.getPath(), body, change)
	switch verb := t.kind.updateVerbs[name]; {
	case verb != "":
		c.method, c.path = http.MethodPost, c.path+"/"+verb
		if name == "labels" {
			body["labelFingerprint"] = live["labelFingerprint"]
		}
	case t.kind == recordKind:
		c.body = recordSet{t.Document}.getPatchedRecord(live)
	case t.kind == accountKind:
		c.body = message{"serviceAccount": body, "updateMask": name}
	case t.kind.api != client.Compute:
		c.path += "?updateMask=" + name
	case live["fingerprint"] != nil:
		body["fingerprint"] = live["fingerprint"]
	}
	return c
}

// checkCleanupPolicies rejects a change of the field name after which a repository can delete images, unless the deletion policy permits it.
func (t resourceTarget) checkCleanupPolicies(name string, live message, change *report.Change) error {
	if !strings.HasPrefix(name, "cleanupPolic") {
		return nil
	}
	result := maps.Clone(live)
	maps.Copy(result, t.spec)
	deletesImages := slices.ContainsFunc(slices.Collect(maps.Values(schema.CastOrZero[message](result["cleanupPolicies"]))), func(entry any) bool {
		return schema.CastOrZero[message](entry)["action"] == "DELETE"
	})
	// The fields are updated one at a time, so the policies are harmless only if the dry run is already enabled.
	if !deletesImages || result["cleanupPolicyDryRun"] == true && (live["cleanupPolicyDryRun"] == true || name == "cleanupPolicyDryRun") {
		return nil
	}
	change.Notes = []string{"the cleanup policies can delete images"}
	if t.options.checkDeletion(t.Ref(), false) == nil {
		return nil
	}
	return t.newError(name, "add "+t.Ref().String()+" to allow_delete, or first apply cleanupPolicyDryRun: true",
		"the changed cleanup policies can delete images")
}

// checkDeletion returns nil if the deletion policy permits the deletion of ref.
func (o Options) checkDeletion(ref report.Ref, isEphemeral bool) *policy.Denial {
	var deletions policy.Deletions
	if o.AllowDelete.HasExactRef(ref) { // A wildcard never covers a Google Cloud resource.
		deletions.AllowDelete = policy.Patterns{ref}
	}
	return deletions.CheckDeletion(policy.Target{Ref: ref, Group: policy.GKEGroup, IsEphemeral: isEphemeral})
}
