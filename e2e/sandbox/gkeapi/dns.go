package gkeapi

import (
	"maps"
	"net/netip"
	"regexp"
	"strings"
)

var dnsPathPattern = regexp.MustCompile(`^(projects/[^/]+/managedZones(/[^/]+)?)(?:/(rrsets|changes)(/.+)?)?$`)

func (a *API) serveDNS(r resourceRequest) (jsonObject, error) {
	match := dnsPathPattern.FindStringSubmatch(r.path)
	if match == nil {
		return nil, errMethodNotFound
	}
	zonePath, collection := match[1], match[3]
	if collection == "" {
		return a.serveZones(r, r.getAction(match[2] == ""))
	}
	action, record := r.getAction(match[4] == ""), a.resources[r.path]
	switch err := a.checkPermission(r, "dns.resourceRecordSets", action); {
	case err != nil:
		return nil, err
	case a.resources[zonePath] == nil:
		return nil, newNotFoundError("The 'parameters.managedZone' resource named '%s' does not exist.", getLastSegment(zonePath))
	case collection == "changes" && action == "get":
		return jsonObject{"kind": "dns#change", "id": "1", "status": "done"}, nil
	case collection == "changes":
		change, err := r.decodeBody("Change")
		if err != nil {
			return nil, err
		}
		maps.Copy(change, jsonObject{"kind": "dns#change", "id": "1", "status": "pending"})
		return change, a.changeRecords(zonePath, getList[jsonObject](change, "deletions"), getList[jsonObject](change, "additions"))
	case action == "list" && r.query.Has("name"):
		return r.newPage("rrsets", a.listChildren(r.path+"/"+regexp.QuoteMeta(r.query.Get("name"))+"/"+r.query.Get("type")+".*")), nil
	case action == "list":
		return r.newPage("rrsets", a.listChildren(r.path+"/.+")), nil
	case record == nil && action != "create":
		return nil, newNotFoundError("The 'parameters.name' resource named '%s' does not exist.", match[4][1:])
	case action == "get":
		return record, nil
	case action == "delete":
		return jsonObject{}, a.changeRecords(zonePath, []jsonObject{record}, nil)
	}
	addition, err := r.decodeBody("ResourceRecordSet")
	if err != nil {
		return nil, err
	}
	var deletions []jsonObject
	if record != nil {
		deletions = append(deletions, record)
	}
	return addition, a.changeRecords(zonePath, deletions, []jsonObject{addition})
}

func (a *API) serveZones(r resourceRequest, action string) (jsonObject, error) {
	switch err := a.checkPermission(r, "dns.managedZones", action); {
	case err != nil:
		return nil, err
	case action == "list":
		return r.newPage("managedZones", a.listChildren(r.path+"/[^/]+")), nil
	case action == "create":
		zone, err := r.decodeBody("ManagedZone")
		a.resources[r.path+"/"+getString(zone, "name")] = zone
		return zone, err
	case a.resources[r.path] == nil:
		return nil, newNotFoundError("The 'parameters.managedZone' resource named '%s' does not exist.", getLastSegment(r.path))
	case action == "delete":
		delete(a.resources, r.path)
		return jsonObject{}, nil
	}
	return a.resources[r.path], nil
}

// changeRecords applies deletions, which must match exactly, and additions atomically.
func (a *API) changeRecords(zonePath string, deletions, additions []jsonObject) error {
	resources := maps.Clone(a.resources)
	getPath := func(record jsonObject) string {
		record["kind"] = "dns#resourceRecordSet"
		return zonePath + "/rrsets/" + getString(record, "name") + "/" + getString(record, "type")
	}
	for _, record := range deletions {
		if path := getPath(record); encodeJSON(resources[path]) != encodeJSON(record) {
			return newStaleVersionError("Precondition not met for 'entity.change.deletions[%s]'", path)
		}
		delete(resources, getPath(record))
	}
	for _, record := range additions {
		if resources[getPath(record)] != nil {
			return newAlreadyExistsError("The resource 'entity.change.additions[%s]' already exists", record["name"])
		}
		if !strings.HasSuffix("."+getString(record, "name"), "."+getString(a.resources[zonePath], "dnsName")) {
			return newInvalidError("Invalid value for 'entity.change.additions[%s].name'", record["name"])
		}
		for _, data := range getList[string](record, "rrdatas") {
			if address, _ := netip.ParseAddr(data); record["type"] == "A" && !address.Is4() {
				return newInvalidError("Invalid value for 'entity.change.additions[%s].rrdata': '%s'", record["name"], data)
			}
		}
		resources[getPath(record)] = record
	}
	a.resources = resources
	return nil
}
