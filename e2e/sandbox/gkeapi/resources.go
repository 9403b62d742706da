package gkeapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gkeup/gkeup/e2e/sandbox/identity"
)

// This file has what the APIs other than GKE share: routing, permissions, lists and operations.

// resourceRequest is a request to one of those APIs.
type resourceRequest struct {
	user identity.User
	// path is the resource path, such as "projects/P/global/networks/N". verb is the custom method after a colon.
	api, method, path, verb, project string
	query                            url.Values
	body                             []byte
}

var resourceURLPattern = regexp.MustCompile(`^/(\w+)/(?:v\d\w*|beta)/(operations/[^:]+|projects/([^/:]+)[^:]*)(?::(\w+))?$`)

// resourceHandlers is indexed by the name of the API.
var resourceHandlers = map[string]func(*API, resourceRequest) (jsonObject, error){
	"compute": (*API).serveCompute, "iam": (*API).serveIAM, "artifactregistry": (*API).serveRepositories, "dns": (*API).serveDNS,
	"serviceusage": (*API).serveServices, "cloudresourcemanager": (*API).serveProjects, "secretmanager": (*API).serveSecrets,
}

var errMethodNotFound = newNotFoundError("Method not found.")

// serveOtherAPIs serves the Google APIs other than GKE, each below its name.
func (a *API) serveOtherAPIs(user identity.User, method string, address *url.URL, body []byte) (jsonObject, error) {
	match := resourceURLPattern.FindStringSubmatch(strings.TrimSuffix(address.Path, "/"))
	if match == nil || resourceHandlers[match[1]] == nil {
		return nil, errMethodNotFound
	}
	r := resourceRequest{user: user, api: match[1], method: method, path: match[2], project: match[3], verb: match[4], query: address.Query(), body: body}
	if _, email, isAccount := strings.Cut(r.path, "projects/-/serviceAccounts/"); isAccount {
		r.project = getAccountProject(email)
		r.path = "projects/" + r.project + "/serviceAccounts/" + email
	}
	if err := a.checkServiceEnabled(r.project, r.api); err != nil {
		return nil, err
	}
	if operation := a.resourceOperations[strings.TrimSuffix(r.path, "/wait")]; operation != nil {
		return operation.message, nil // The wait method can return before the operation is done.
	}
	if strings.HasSuffix(r.verb, "IamPolicy") {
		return a.servePolicy(r)
	}
	return resourceHandlers[r.api](a, r)
}

// checkPermission returns an error unless the user has the permission PREFIX.ACTION. Denying "write" denies every action but reads.
func (a *API) checkPermission(r resourceRequest, prefix, action string) error {
	isRead := strings.HasPrefix(action, "get") || action == "list"
	if a.tokens.HasPermission(r.user, prefix+"."+action) && (isRead || a.tokens.HasPermission(r.user, "write")) {
		return nil
	}
	return newForbiddenError("Required '%s.%s' permission for '%s'", prefix, action, r.path)
}

// getAction returns the name of the request's standard method. isCollection is true if its path names no single resource.
func (r resourceRequest) getAction(isCollection bool) string {
	if isCollection {
		return map[string]string{http.MethodGet: "list", http.MethodPost: "create"}[r.method]
	}
	return cmp.Or(r.verb, map[string]string{http.MethodGet: "get", http.MethodDelete: "delete"}[r.method], "update")
}

// decodeBody validates the body as the message kind of the request's API. Compute Engine ignores unknown fields, which Terraform sends.
func (r resourceRequest) decodeBody(kind string) (jsonObject, error) {
	return request{body: r.body, ignoresUnknownFields: r.api == "compute"}.decodeBody(r.api + "." + kind)
}

// findVisible returns the stored resource at path, unless its creation is still propagating.
func (a *API) findVisible(path string) jsonObject {
	if time.Now().Before(a.visibleTimes[path]) {
		return nil
	}
	return a.resources[path]
}

// listChildren returns the stored resources whose paths match the regular expression pattern, sorted by path.
func (a *API) listChildren(pattern string) (items []jsonObject) {
	compiled := regexp.MustCompile("^" + pattern + "$")
	for _, path := range slices.Sorted(maps.Keys(a.resources)) {
		if compiled.MatchString(path) && a.findVisible(path) != nil {
			items = append(items, a.resources[path])
		}
	}
	return items
}

// maxPageSize is smaller than Google's, so that scenarios cover pagination.
const maxPageSize = 5

// newPage returns the page of items that the request selects, in field.
func (r resourceRequest) newPage(field string, items []jsonObject) jsonObject {
	start, _ := strconv.Atoi(r.query.Get("pageToken"))
	start = min(start, len(items))
	page := newListResponse(field, items[start:min(start+maxPageSize, len(items))])
	if start+maxPageSize < len(items) {
		page["nextPageToken"] = strconv.Itoa(start + maxPageSize)
	}
	return page
}

// applyUpdateMask copies the top-level fields that mask names from body to resource. It rejects a field that is not in mutableFields.
func applyUpdateMask(resource, body jsonObject, mask, mutableFields string) error {
	for field := range strings.SplitSeq(mask, ",") {
		field, _, _ = strings.Cut(field, ".")
		index := slices.IndexFunc(strings.Fields(mutableFields), func(name string) bool { return field == name || field == toSnakeCase(name) })
		if index < 0 {
			return newBadRequestError("Invalid update_mask: the field %q cannot be updated.", field)
		}
		name := strings.Fields(mutableFields)[index]
		setValue(resource, name, body[name])
	}
	return nil
}

// resourceOperation is a Compute Engine operation or a long-running operation. It completes at the first request after its end.
type resourceOperation struct {
	message jsonObject
	target  string
	end     time.Time
	// applyEffect is nil once the operation is done.
	applyEffect func() (response jsonObject, err error)
}

// startResourceOperation returns the message of a new operation on the resource at target, in the collection parent/operations.
func (a *API) startResourceOperation(r resourceRequest, parent, target string, applyEffect func() (jsonObject, error)) jsonObject {
	name := fmt.Sprintf("operation-%06d", len(a.resourceOperations)+1)
	path := strings.TrimPrefix(parent+"/operations/"+name, "/")
	message := jsonObject{"name": path}
	if r.api == "compute" {
		message = jsonObject{
			"kind": "compute#operation", "name": name, "status": "RUNNING", "progress": 0, "selfLink": computeRoot + path, "targetLink": computeRoot + target,
			"operationType": cmp.Or(map[string]string{http.MethodDelete: "delete", http.MethodPatch: "patch"}[r.method], "insert"),
		}
		if strings.Contains(parent, "/regions/") {
			message["region"] = computeRoot + parent
		}
	}
	a.resourceOperations[path] = &resourceOperation{message, target, time.Now().Add(a.duration), applyEffect}
	return deepCopy(message).(jsonObject)
}

// completeResourceOperations applies the effects of the operations that end before now.
func (a *API) completeResourceOperations(now time.Time) {
	for _, path := range slices.Sorted(maps.Keys(a.resourceOperations)) {
		op := a.resourceOperations[path]
		if op.applyEffect == nil || now.Before(op.end) {
			continue
		}
		response, err := op.applyEffect()
		failure, isFailed := errors.AsType[*apiError](err)
		op.applyEffect = nil
		switch {
		case op.message["kind"] == nil:
			op.message["done"], op.message["response"] = true, response
		case isFailed:
			op.message["httpErrorStatusCode"] = failure.code
			op.message["error"] = jsonObject{"errors": []jsonObject{{"code": strings.ToUpper(toSnakeCase(failure.reason)), "message": failure.message}}}
			fallthrough
		default:
			op.message["status"], op.message["progress"] = "DONE", 100
		}
	}
}

// hasRunningOperation reports whether an operation on the resource at path is not done.
func (a *API) hasRunningOperation(path string) bool {
	for _, op := range a.resourceOperations {
		if op.applyEffect != nil && op.target == path {
			return true
		}
	}
	return false
}

// withType returns a copy of message as a protobuf Any.
func withType(typeName string, message jsonObject) jsonObject {
	typed := jsonObject{"@type": "type.googleapis.com/" + typeName}
	maps.Copy(typed, message)
	return typed
}

// SetPropagationDelay sets how long an enabled API and a new service account remain unknown to later requests.
func (a *API) SetPropagationDelay(delay time.Duration) {
	a.withLock(func() { a.propagationDelay = delay })
}

// DescribeResource returns the stored resource at path as JSON, or "null".
func (a *API) DescribeResource(path string) (description string) {
	a.withLock(func() { description = encodeJSON(a.resources[path]) })
	return description
}

// ListResources returns the path of each resource that exists, and a line for each member of each binding in a stored IAM policy.
func (a *API) ListResources() (lines []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.completeResourceOperations(time.Now())
	for path, resource := range a.resources {
		if resource != nil && resource["state"] != "DELETED" {
			lines = append(lines, path)
		}
	}
	for path, policy := range a.policies {
		for _, binding := range getList[jsonObject](policy, "bindings") {
			for _, member := range getList[string](binding, "members") {
				lines = append(lines, strings.TrimSpace(fmt.Sprint(path, " ", binding["role"], " ", member, " ", getString(binding, "condition.title"))))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

// PutResource stores the JSON message of the resource at path, such as "projects/P/global/networks/N". "null" deletes it.
// The message of a project or a service account contains its IAM policy in the field "bindings".
func (a *API) PutResource(path, message string) error {
	var resource jsonObject
	if err := json.Unmarshal([]byte(message), &resource); err != nil {
		return err
	}
	a.withLock(func() {
		a.resources[path] = resource
		if delete(a.policies, path); hasValue(resource, "bindings") {
			a.policies[path] = jsonObject{"bindings": resource["bindings"], "auditConfigs": resource["auditConfigs"]}
		}
	})
	return nil
}
