package gkeapi

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	// undocumentedFieldPattern matches a field that gcloud sends, and that the discovery document lacks.
	undocumentedFieldPattern = regexp.MustCompile(`"enableMeshCaCompatibility": *false`)
	accountPathPattern       = regexp.MustCompile(`^projects/[^/]+/serviceAccounts(/[^/]+)?$`)
	poolPathPattern          = regexp.MustCompile(`^(projects/[^/]+/locations/global/workloadIdentityPools)(/[^/]+)?(/providers)?(/[^/]+)?$`)
	accountPattern           = regexp.MustCompile(`^[a-z][-a-z0-9]{4,28}[a-z0-9]@([^.]+)\.iam\.gserviceaccount\.com$`)
	// identityPoolPattern matches the project and the pool of a principal, or the pool of a Kubernetes service account.
	identityPoolPattern = regexp.MustCompile(`^principal(?:Set)?://iam\.googleapis\.com/projects/([^/]+)/locations/global/workloadIdentityPools/([^/]+)/|^serviceAccount:(.+\.svc\.id\.goog)\[`)
)

// getAccountProject returns the project in the email address of a user-managed service account.
func getAccountProject(email string) string {
	_, domain, _ := strings.Cut(email, "@")
	return strings.TrimSuffix(domain, ".iam.gserviceaccount.com")
}

// findServiceAccount returns the service account with email in any project, or nil.
func (a *API) findServiceAccount(email string) jsonObject {
	for path := range a.resources {
		if strings.HasSuffix(path, "/serviceAccounts/"+email) {
			return a.findVisible(path)
		}
	}
	return nil
}

func (a *API) serveIAM(r resourceRequest) (jsonObject, error) {
	if match := poolPathPattern.FindStringSubmatch(r.path); match != nil {
		return a.servePools(r, match[1]+match[2], match[3] != "")
	}
	match := accountPathPattern.FindStringSubmatch(r.path)
	if match == nil {
		return nil, errMethodNotFound
	}
	action, account := r.getAction(match[1] == ""), a.findVisible(r.path)
	switch err := a.checkPermission(r, "iam.serviceAccounts", action); {
	case err != nil:
		return nil, err
	case action == "list":
		return r.newPage("accounts", a.listChildren(r.path+"/[^/]+")), nil
	case action == "create":
		return a.createServiceAccount(r)
	case account == nil:
		return nil, newNotFoundError("Unknown service account")
	case action == "delete":
		a.deleteServiceAccount(r.path)
		return jsonObject{}, nil
	case action == "update":
		body, err := r.decodeBody("PatchServiceAccountRequest")
		if err != nil {
			return nil, err
		}
		patch := getTyped[jsonObject](body, "serviceAccount")
		response := jsonObject{"name": r.path}
		_ = applyUpdateMask(response, patch, getString(body, "updateMask"), "displayName description") // The next call returns the same error.
		return response, applyUpdateMask(account, patch, getString(body, "updateMask"), "displayName description")
	}
	return account, nil
}

func (a *API) createServiceAccount(r resourceRequest) (jsonObject, error) {
	body, err := r.decodeBody("CreateServiceAccountRequest")
	email := getString(body, "accountId") + "@" + r.project + ".iam.gserviceaccount.com"
	path := r.path + "/" + email
	switch {
	case err != nil:
		return nil, err
	case !accountPattern.MatchString(email):
		return nil, newBadRequestError("The account ID %q does not have a length between 6 and 30.", getString(body, "accountId"))
	case len(getString(body, "serviceAccount.description")) > 256:
		return nil, newBadRequestError("The description is longer than 256 bytes.")
	case a.resources[path] != nil:
		return nil, newAlreadyExistsError("Service account %s already exists within project projects/%s.", body["accountId"], r.project)
	}
	account := jsonObject{"name": path, "email": email, "projectId": r.project, "uniqueId": "1" + getProjectNumber(email), "etag": "MDEwMjE5MjA="}
	maps.Copy(account, getTyped[jsonObject](body, "serviceAccount"))
	a.resources[path], a.visibleTimes[path] = account, time.Now().Add(a.propagationDelay)
	return account, nil
}

// deleteServiceAccount leaves the account in every binding, marked as deleted.
func (a *API) deleteServiceAccount(path string) {
	member := "serviceAccount:" + getLastSegment(path)
	for _, policy := range a.policies {
		for _, binding := range getList[jsonObject](policy, "bindings") {
			members := getTyped[[]any](binding, "members")
			if index := slices.Index(members, any(member)); index >= 0 {
				members[index] = "deleted:" + member + "?uid=" + getString(a.resources[path], "uniqueId")
			}
		}
	}
	delete(a.resources, path)
	delete(a.policies, path)
}

// servePools serves workload identity pools and their providers. Both remain readable after their deletion.
func (a *API) servePools(r resourceRequest, poolPath string, isProvider bool) (jsonObject, error) {
	kind, mutableFields := "WorkloadIdentityPool", "displayName description disabled"
	if isProvider {
		kind, mutableFields = kind+"Provider", mutableFields+" attributeMapping attributeCondition oidc aws saml x509"
	}
	collection := "w" + kind[1:] + "s"
	action, resource := r.getAction(strings.HasSuffix(r.path, "Pools") || strings.HasSuffix(r.path, "/providers")), a.resources[r.path]
	var body jsonObject
	err := a.checkPermission(r, "iam."+collection, action)
	if err == nil && (action == "create" || action == "update") {
		r.body = undocumentedFieldPattern.ReplaceAll(r.body, []byte(`"mode": null`))
		body, err = r.decodeBody(kind)
	}
	path := r.path
	switch {
	case err != nil:
		return nil, err
	case isProvider && a.resources[poolPath] == nil, resource == nil && action != "list" && action != "create":
		return nil, newNotFoundError("Requested entity was not found.")
	case action == "get":
		return resource, nil
	case action == "list":
		return r.newPage(collection, slices.DeleteFunc(a.listChildren(path+"/[^/]+"), func(item jsonObject) bool { return item["state"] == "DELETED" })), nil
	case action == "create":
		if path += "/" + r.query.Get("w"+kind[1:]+"Id"); a.resources[path] != nil {
			return nil, newAlreadyExistsError("Requested entity already exists")
		}
		maps.Copy(body, jsonObject{"name": strings.Replace(path, r.project, getProjectNumber(r.project), 1), "state": "ACTIVE"})
		a.resources[path] = body
	case action == "update":
		err = applyUpdateMask(resource, body, r.query.Get("updateMask"), mutableFields)
	default:
		resource["state"] = map[string]string{"delete": "DELETED", "undelete": "ACTIVE"}[action]
	}
	if err != nil {
		return nil, err
	}
	omitZeroValues(a.resources[path], "iam."+kind)
	return a.startResourceOperation(r, path, path, func() (jsonObject, error) { return withType("google.iam.v1."+kind, a.resources[path]), nil }), nil
}

// getPolicy returns a copy of the IAM policy of the resource at path.
func (a *API) getPolicy(path string) jsonObject {
	policy := jsonObject{}
	if stored, isStored := a.policies[path]; isStored {
		setValue(policy, "bindings", stored["bindings"])
		setValue(policy, "auditConfigs", stored["auditConfigs"])
	} else {
		setValue(policy, "bindings", a.findResource(path)["bindings"])
	}
	policy["etag"], policy["version"] = base64.StdEncoding.EncodeToString([]byte(computeFingerprint(policy))), 1
	if strings.Contains(encodeJSON(policy), `"condition"`) {
		policy["version"] = 3
	}
	return policy
}

var policyPermissionPrefixes = map[string]string{
	"cloudresourcemanager": "resourcemanager.projects", "iam": "iam.serviceAccounts",
	"artifactregistry": "artifactregistry.repositories", "secretmanager": "secretmanager.secrets",
}

// servePolicy serves getIamPolicy and setIamPolicy for every API.
func (a *API) servePolicy(r resourceRequest) (jsonObject, error) {
	var body jsonObject
	_ = json.Unmarshal(r.body, &body) // A read can have no body.
	policy, requestedVersion := a.getPolicy(r.path), r.query.Get("options.requestedPolicyVersion")
	switch err := a.checkPermission(r, policyPermissionPrefixes[r.api], r.verb); {
	case err != nil:
		return nil, err
	case a.findVisible(r.path) == nil && a.secrets[r.path] == nil && r.path != "projects/"+r.project:
		return nil, newNotFoundError("Requested entity was not found.")
	case r.verb == "setIamPolicy":
		err := a.setPolicy(r.path, policy, body)
		return a.getPolicy(r.path), err
	case requestedVersion == "3" || getInt(body, "options.requestedPolicyVersion") == 3:
		return policy, nil
	}
	for _, binding := range getList[jsonObject](policy, "bindings") {
		if hasValue(binding, "condition") {
			binding["role"] = getString(binding, "role") + "_withcond_" + computeFingerprint(binding["condition"])
			delete(binding, "condition")
		}
	}
	policy["version"] = 1
	return policy, nil
}

// setPolicy replaces the policy current. As in Google's APIs, a request without an etag overwrites it.
func (a *API) setPolicy(path string, current, body jsonObject) error {
	policy := getTyped[jsonObject](body, "policy")
	hasConditions := current["version"] == 3 && hasValue(policy, "etag") || strings.Contains(encodeJSON(policy), `"condition"`)
	switch {
	case hasValue(policy, "etag") && policy["etag"] != current["etag"]:
		return newAbortedError("There were concurrent policy changes. Please retry the whole read-modify-write with exponential backoff.")
	case hasConditions && getInt(policy, "version") != 3:
		return newBadRequestError("Specified policy version (1) must be at least 3 based on the policy's contents.")
	}
	bindings := []any{}
	for _, binding := range getList[jsonObject](policy, "bindings") {
		for _, member := range getList[string](binding, "members") {
			if err := a.checkMember(member); err != nil && !strings.Contains(encodeJSON(current), encodeJSON(member)) {
				return err
			}
		}
		if len(getList[string](binding, "members")) > 0 {
			bindings = append(bindings, binding)
		}
	}
	a.policies[path] = jsonObject{"bindings": bindings, "auditConfigs": current["auditConfigs"]}
	if strings.Contains(strings.ToLower(getString(body, "updateMask")), "audit") {
		a.policies[path]["auditConfigs"] = policy["auditConfigs"]
	}
	return nil
}

// checkMember rejects a user-managed service account or an identity pool that does not exist.
func (a *API) checkMember(member string) error {
	if email := strings.TrimPrefix(member, "serviceAccount:"); accountPattern.MatchString(email) && a.findServiceAccount(email) == nil {
		return newBadRequestError("Service account %s does not exist.", email)
	}
	match := identityPoolPattern.FindStringSubmatch(member)
	if match == nil {
		return nil
	}
	pool := cmp.Or(match[2], match[3])
	exists := a.workloadPools[pool] && (match[1] == "" || match[1] == getProjectNumber(strings.TrimSuffix(pool, ".svc.id.goog")))
	for _, resource := range a.resources {
		exists = exists || resource["name"] == "projects/"+match[1]+"/locations/global/workloadIdentityPools/"+pool
	}
	if !exists {
		return newBadRequestError("Identity Pool does not exist (%s). Please check that you specified a valid resource name.", pool)
	}
	return nil
}
