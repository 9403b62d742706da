package gkeapi

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net/http"
	"regexp"
	"strings"
	"time"
)

// This file simulates Service Usage, Resource Manager and Artifact Registry.

// getProjectNumber returns projectNumber for the sandbox's own project, and a hash for another.
func getProjectNumber(project string) string {
	if project == "sandbox" {
		return projectNumber
	}
	return fmt.Sprintf("9%011d", crc32.ChecksumIEEE([]byte(project)))
}

// EmptyProject makes project a new one: only Service Usage is enabled, and its policy has one owner. Other projects have every API enabled.
func (a *API) EmptyProject(project string) {
	a.withLock(func() {
		a.enableTimes[project] = map[string]time.Time{"serviceusage.googleapis.com": time.Now()}
		a.policies["projects/"+project] = jsonObject{"bindings": deepCopy([]jsonObject{{"role": "roles/owner", "members": []string{"user:owner@example.com"}}})}
	})
}

// checkServiceEnabled rejects a request to an API that is disabled, or whose activation is still propagating.
func (a *API) checkServiceEnabled(project, api string) error {
	enableTime, isEnabled := a.enableTimes[project][api+".googleapis.com"]
	if a.enableTimes[project] == nil || isEnabled && !time.Now().Before(enableTime) {
		return nil
	}
	return newErrorConstructor(http.StatusForbidden, "PERMISSION_DENIED", "accessNotConfigured")(
		"The API has not been used in project %s before or it is disabled. Enable it by visiting "+
			"https://console.developers.google.com/apis/api/%s.googleapis.com/overview?project=%[1]s then retry.", getProjectNumber(project), api)
}

func (a *API) describeService(project, service string) jsonObject {
	parent, state := "projects/"+getProjectNumber(project), "ENABLED"
	if _, isEnabled := a.enableTimes[project][service]; !isEnabled && a.enableTimes[project] != nil {
		state = "DISABLED"
	}
	return jsonObject{"name": parent + "/services/" + service, "parent": parent, "state": state, "config": jsonObject{"name": service}}
}

func (a *API) serveServices(r resourceRequest) (jsonObject, error) {
	action, names := "get", r.query["names"]
	if r.method == http.MethodPost {
		action = "enable"
	}
	if err := a.checkPermission(r, "serviceusage.services", action); err != nil {
		return nil, err
	}
	switch {
	case r.verb == "enable":
		return a.enableServices(r, getLastSegment(r.path))
	case r.verb == "batchEnable":
		var body struct{ ServiceIDs []string }
		if err := json.Unmarshal(r.body, &body); err != nil || len(body.ServiceIDs) > 20 {
			return nil, newBadRequestError("A request can enable at most 20 services.")
		}
		return a.enableServices(r, body.ServiceIDs...)
	case r.method != http.MethodGet:
		return nil, errMethodNotFound
	case !strings.HasSuffix(r.path, "/services"):
		return a.describeService(r.project, getLastSegment(r.path)), nil
	case r.verb == "":
		for service := range a.enableTimes[r.project] {
			names = append(names, service)
		}
	}
	var services []jsonObject
	for _, name := range names {
		services = append(services, a.describeService(r.project, getLastSegment(name)))
	}
	return newListResponse("services", services), nil
}

func (a *API) enableServices(r resourceRequest, services ...string) (jsonObject, error) {
	return a.startResourceOperation(r, "", r.path, func() (jsonObject, error) {
		for _, service := range services {
			if a.describeService(r.project, service)["state"] == "DISABLED" {
				a.enableTimes[r.project][service] = time.Now().Add(a.propagationDelay)
			}
		}
		return withType("google.api.serviceusage.v1.BatchEnableServicesResponse", nil), nil
	}), nil
}

func (a *API) serveProjects(r resourceRequest) (jsonObject, error) {
	if r.method != http.MethodGet || r.path != "projects/"+r.project {
		return nil, errMethodNotFound
	}
	project := jsonObject{"projectId": r.project, "projectNumber": getProjectNumber(r.project), "lifecycleState": "ACTIVE"}
	return project, a.checkPermission(r, "resourcemanager.projects", "get")
}

var repositoryPathPattern = regexp.MustCompile(`^(projects/[^/]+/locations/[^/]+)/repositories(/[^/]+)?$`)

func (a *API) serveRepositories(r resourceRequest) (jsonObject, error) {
	if r.path == "projects/"+r.project+"/locations" {
		var locations []jsonObject
		for _, id := range []string{"europe-west1", "us", "us-central1"} {
			locations = append(locations, jsonObject{"name": r.path + "/" + id, "locationId": id})
		}
		return r.newPage("locations", locations), nil
	}
	match := repositoryPathPattern.FindStringSubmatch(r.path)
	if match == nil {
		return nil, errMethodNotFound
	}
	action, repository := r.getAction(match[2] == ""), a.resources[r.path]
	switch err := a.checkPermission(r, "artifactregistry.repositories", action); {
	case err != nil:
		return nil, err
	case action == "list":
		return r.newPage("repositories", a.listChildren(r.path+"/[^/]+")), nil
	case action == "create":
		return a.createRepository(r, match[1])
	case repository == nil:
		return nil, newNotFoundError("Requested entity was not found.")
	case action == "delete":
		return a.startResourceOperation(r, match[1], r.path, func() (jsonObject, error) {
			delete(a.resources, r.path)
			delete(a.policies, r.path)
			return withType("google.protobuf.Empty", nil), nil
		}), nil
	case action == "update":
		body, err := r.decodeBody("Repository")
		if err == nil {
			err = applyUpdateMask(repository, body, r.query.Get("updateMask"), "description labels cleanupPolicies cleanupPolicyDryRun dockerConfig")
		}
		omitZeroValues(repository, "artifactregistry.Repository")
		return repository, err
	}
	return repository, nil
}

// createRepository makes the repository readable only when its operation is done.
func (a *API) createRepository(r resourceRequest, location string) (jsonObject, error) {
	path := r.path + "/" + r.query.Get("repositoryId") + r.query.Get("repository_id")
	repository, err := r.decodeBody("Repository")
	if err != nil {
		return nil, err
	}
	if a.resources[path] != nil || a.hasRunningOperation(path) {
		return nil, newAlreadyExistsError("the repository already exists")
	}
	omitZeroValues(repository, "artifactregistry.Repository")
	setDefaults(repository, jsonObject{"name": path, "mode": "STANDARD_REPOSITORY", "vulnerabilityScanningConfig.enablementState": "SCANNING_DISABLED"})
	return a.startResourceOperation(r, location, path, func() (jsonObject, error) {
		a.resources[path] = repository
		return withType("google.devtools.artifactregistry.v1.Repository", repository), nil
	}), nil
}
