package resource

import (
	"context"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/google/client"
	"github.com/gkeup/gkeup/internal/report"
)

// maxServiceBatchSize is the limit of batchEnable; that of batchGet is higher.
const maxServiceBatchSize = 20

// projectNumberField is the key of the project's number in the live state of a servicesTarget, whose other keys are service names.
const projectNumberField = "projectNumber"

// servicesTarget enables APIs in one project. No target disables an API.
type servicesTarget struct {
	// Document is a Services document if the project has one, and otherwise has the source of the first document that implies an API.
	Document
	services []string
}

// collectServices returns the APIs that documents need, by project. clusterProject is "" without a Cluster document.
func collectServices(documents []Document, clusterProject string) map[string]*servicesTarget {
	targets := map[string]*servicesTarget{}
	addServices := func(d Document, project string, services ...string) {
		if targets[project] == nil {
			targets[project] = &servicesTarget{kind: servicesKind, name: project, project: project, source: d.source}
		}
		if d.kind == servicesKind {
			targets[project].Document = d
		}
		targets[project].services = slices.Compact(slices.Sorted(slices.Values(append(targets[project].services, services...))))
	}
	for _, d := range documents {
		switch d.kind {
		case recordKind: // The zone exists, so its API is enabled.
		case servicesKind:
			addServices(d, d.project, getList[string](d.spec, "services")...)
		case memberKind:
			resource := getString(d.spec, "resource")
			addServices(d, getProject(resource), findPolicyKind(resource).api.GetService())
			if match := principalPattern.FindStringSubmatch(getString(d.spec, "member")); match != nil && projectPattern.MatchString(match[1]) {
				addServices(d, match[1], client.IAM.GetService()) // The response has the project's number.
			}
		default:
			addServices(d, d.project, append(slices.Clone(d.kind.impliedServices), d.kind.api.GetService())...)
		}
	}
	if clusterProject != "" && len(documents) > 0 {
		addServices(Document{source: documents[0].source}, clusterProject, client.Container.GetService())
	}
	return targets
}

// getProject returns the project in the resource path.
func getProject(resourcePath string) string { return strings.Split(resourcePath, "/")[1] }

// readLive returns the state of each service by name, and the project's number.
func (t servicesTarget) readLive(ctx context.Context, c *client.Client) (message, error) {
	live := message{}
	for batch := range slices.Chunk(t.services, maxServiceBatchSize) {
		query := url.Values{}
		for _, service := range batch {
			query.Add("names", "projects/"+t.project+"/services/"+service)
		}
		response, err := client.Get[struct {
			Services []struct{ Name, State string }
		}](ctx, c, client.ServiceUsage, "projects/"+t.project+"/services:batchGet?"+query.Encode())
		if err != nil {
			return nil, t.wrapReadError("read the enabled APIs of "+t.project, servicesKind.readRole, err)
		}
		for _, service := range response.Services {
			live[path.Base(service.Name)], live[projectNumberField] = service.State, getProject(service.Name)
		}
	}
	return live, nil
}

func (t servicesTarget) planCalls(live message) (calls []call, err error) {
	disabled := slices.DeleteFunc(slices.Clone(t.services), func(service string) bool { return live[service] == "ENABLED" })
	for batch := range slices.Chunk(disabled, maxServiceBatchSize) {
		change := report.Change{Action: report.Update, Ref: t.Ref(), Source: t.source}
		for _, service := range batch {
			change.Fields = append(change.Fields, report.Field{Path: service, From: "DISABLED", To: "ENABLED"})
		}
		calls = append(calls, call{
			api: client.ServiceUsage, method: http.MethodPost, path: "projects/" + t.project + "/services:batchEnable", body: message{"serviceIds": batch},
			changes: []report.Change{change}, role: servicesKind.writeRole, propagatingNames: batch,
		})
	}
	return calls, nil
}
