package gkeapi

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// computeKind describes one collection of Compute Engine.
type computeKind struct {
	message string
	// patchFields are the fields that PATCH can change, separated by spaces.
	patchFields string
	defaults    jsonObject
}

var computeKinds = map[string]computeKind{
	"networks": {"Network", "routingConfig mtu enableUlaInternalIpv6 networkFirewallPolicyEnforcementOrder", jsonObject{
		"networkFirewallPolicyEnforcementOrder": "AFTER_CLASSIC_FIREWALL", "routingConfig.routingMode": "REGIONAL", "routingConfig.bgpBestPathSelectionMode": "LEGACY",
	}},
	"subnetworks": {"Subnetwork", "secondaryIpRanges logConfig enableFlowLogs stackType purpose role privateIpv6GoogleAccess allowSubnetCidrRoutesOverlap", jsonObject{
		"allowSubnetCidrRoutesOverlap": false, "enableFlowLogs": false, "logConfig.enable": false, "privateIpGoogleAccess": false,
		"privateIpv6GoogleAccess": "DISABLE_GOOGLE_ACCESS", "purpose": "PRIVATE", "stackType": "IPV4_ONLY",
	}},
	"routers":               {"Router", "description nats bgp bgpPeers interfaces md5AuthenticationKeys", jsonObject{"encryptedInterconnectRouter": false}},
	"addresses":             {"Address", "", jsonObject{"addressType": "EXTERNAL", "networkTier": "PREMIUM", "description": "", "status": "RESERVED"}},
	"firewalls":             {message: "Firewall"},
	"networkEndpointGroups": {message: "NetworkEndpointGroup"},
}

var (
	computePathPattern   = regexp.MustCompile(`^(projects/[^/]+/(?:global|aggregated|regions/[^/]+|zones/[^/]+))/(\w+)(?:/([^/]+)(?:/(\w+))?)?$`)
	newNotReadyError     = newErrorConstructor(http.StatusBadRequest, "", "resourceNotReady")
	newInUseError        = newErrorConstructor(http.StatusBadRequest, "", "resourceInUseByAnotherResource")
	newStaleVersionError = newErrorConstructor(http.StatusPreconditionFailed, "", "conditionNotMet")
	referencePattern     = regexp.MustCompile(`projects/[^/"]+/(?:global|regions/[^/"]+)/(?:networks|subnetworks|addresses)/[^/"]+`)
)

func (a *API) serveCompute(r resourceRequest) (jsonObject, error) {
	match := computePathPattern.FindStringSubmatch(r.path)
	if match == nil {
		return nil, errMethodNotFound
	}
	scope, collection, name, verb := match[1], match[2], match[3], match[4]
	action, permissionPrefix := r.getAction(name == ""), "compute."+collection
	if collection == "addresses" && strings.HasSuffix(scope, "/global") {
		permissionPrefix = "compute.globalAddresses"
	}
	if err := a.checkPermission(r, permissionPrefix, cmp.Or(verb, action)); err != nil {
		return nil, err
	}
	path := scope + "/" + collection + "/" + name
	resource, isGroup := a.listInstanceGroups()[path].(jsonObject)
	if !isGroup {
		resource = a.findResource(path)
	}
	switch {
	case action == "list":
		return a.listComputeResources(r, scope, collection), nil
	case action == "create":
		return a.insertComputeResource(r, scope, collection)
	case resource == nil:
		return nil, newNotFoundError("The resource '%s' was not found", path)
	case action == "get":
		return resource, nil
	case a.hasRunningOperation(path):
		return nil, newNotReadyError("The resource '%s' is not ready", path)
	case action == "delete":
		return a.deleteComputeResource(r, scope, path)
	}
	updated := deepCopy(resource).(jsonObject)
	if err := updateComputeResource(r, computeKinds[collection], verb, updated); err != nil {
		return nil, err
	}
	if err := a.normalizeComputeResource(path, updated); err != nil {
		return nil, err
	}
	return a.startResourceOperation(r, scope, path, func() (jsonObject, error) {
		a.resources[path] = updated
		return nil, nil
	}), nil
}

func (a *API) listComputeResources(r resourceRequest, scope, collection string) jsonObject {
	if collection == "instanceGroupManagers" {
		groups := a.listInstanceGroups()
		var items []jsonObject
		for _, path := range getSortedKeys(groups) {
			if strings.HasPrefix(path, scope+"/") {
				items = append(items, groups[path].(jsonObject))
			}
		}
		return newListResponse("items", items)
	}
	if !strings.HasSuffix(scope, "/aggregated") {
		return r.newPage("items", a.listChildren(regexp.QuoteMeta(scope)+"/"+collection+"/[^/]+"))
	}
	page, scopes := r.newPage("items", a.listChildren("projects/"+r.project+"/.+/"+collection+"/[^/]+")), jsonObject{}
	for _, item := range getTyped[[]jsonObject](page, "items") {
		key := "global"
		if hasValue(item, "region") {
			key = "regions/" + getLastSegment(getString(item, "region"))
		}
		setValue(scopes, key+"."+collection, append(getTyped[[]any](scopes, key+"."+collection), item))
	}
	page["items"] = scopes
	return page
}

func (a *API) insertComputeResource(r resourceRequest, scope, collection string) (jsonObject, error) {
	kind := computeKinds[collection]
	resource, err := r.decodeBody(kind.message)
	if err != nil {
		return nil, err
	}
	path := scope + "/" + collection + "/" + getString(resource, "name")
	switch {
	case a.findResource(path) != nil:
		return nil, newAlreadyExistsError("The resource '%s' already exists", path)
	case collection == "networks" && !hasValue(resource, "autoCreateSubnetworks"):
		return nil, newInvalidError("Creation of legacy mode networks is deprecated. Please create a subnet mode network instead.")
	case resource["enableUlaInternalIpv6"] == false:
		delete(resource, "enableUlaInternalIpv6")
	case collection == "addresses":
		delete(resource, "labels")
		setDefaults(resource, jsonObject{"address": fmt.Sprintf("127.200.0.%d", 1+len(a.resourceOperations)%250)})
	}
	setDefaults(resource, kind.defaults)
	maps.Copy(resource, jsonObject{"kind": "compute#" + strings.ToLower(kind.message), "selfLink": computeRoot + path, "id": fmt.Sprint(1000 + len(a.resourceOperations))})
	if strings.Contains(scope, "/regions/") {
		resource["region"] = computeRoot + scope
	}
	if err := a.normalizeComputeResource(path, resource); err != nil {
		return nil, err
	}
	a.resources[path] = resource
	return a.startResourceOperation(r, scope, path, func() (jsonObject, error) { return nil, nil }), nil
}

// updateComputeResource applies PATCH, PUT or the custom method verb to resource.
func updateComputeResource(r resourceRequest, kind computeKind, verb string, resource jsonObject) error {
	requestMessages := map[string]string{
		"": kind.message, "setLabels": "RegionSetLabelsRequest",
		"expandIpCidrRange": "SubnetworksExpandIpCidrRangeRequest", "setPrivateIpGoogleAccess": "SubnetworksSetPrivateIpGoogleAccessRequest",
	}
	body, err := r.decodeBody(requestMessages[verb])
	switch {
	case err != nil:
		return err
	case verb == "setLabels" && body["labelFingerprint"] != resource["labelFingerprint"], verb == "" && body["fingerprint"] != resource["fingerprint"]:
		return newStaleVersionError("Invalid fingerprint.")
	case verb == "expandIpCidrRange" && !containsRange(getString(body, "ipCidrRange"), getString(resource, "ipCidrRange")):
		return newInvalidError("Invalid value for field 'resource.ipCidrRange': The new range must be a superset of the current one.")
	case verb != "":
		mergeObjects(resource, body, 1)
		return nil
	}
	for _, entry := range getList[jsonObject](resource, "secondaryIpRanges") {
		isKept := slices.ContainsFunc(getList[jsonObject](body, "secondaryIpRanges"), func(other jsonObject) bool { return maps.Equal(entry, other) })
		if hasValue(body, "secondaryIpRanges") && !isKept && strings.HasPrefix(getString(entry, "rangeName"), "gke-") {
			return newInUseError("The subnetwork's secondary range '%s' is already being used", entry["rangeName"])
		}
	}
	for field := range strings.FieldsSeq(kind.patchFields) {
		if body[field] != nil {
			mergeObjects(resource, jsonObject{field: body[field]}, 3)
		} else if r.method == http.MethodPut {
			delete(resource, field)
		}
	}
	return nil
}

func containsRange(outer, inner string) bool {
	outerRange, outerErr := netip.ParsePrefix(outer)
	innerRange, innerErr := netip.ParsePrefix(inner)
	return cmp.Or(outerErr, innerErr) == nil && outerRange.Overlaps(innerRange) && outerRange.Bits() <= innerRange.Bits()
}

// normalizeComputeResource rewrites the references of resource to URLs, checks them, and sets NAT defaults and fingerprints.
func (a *API) normalizeComputeResource(path string, resource jsonObject) error {
	expandReferences(resource)
	for _, reference := range referencePattern.FindAllString(encodeJSON(resource), -1) {
		if reference != path && a.findResource(reference) == nil {
			return newNotFoundError("The resource '%s' was not found", reference)
		} else if a.hasRunningOperation(reference) {
			return newNotReadyError("The resource '%s' is not ready", reference)
		}
	}
	if network := getString(resource, "network"); network != "" && !strings.HasPrefix(network, computeRoot) {
		return newInvalidError("Invalid value for field 'resource.network': '%s'. The URL is malformed.", network)
	}
	for _, nat := range getList[jsonObject](resource, "nats") {
		setDefaults(nat, jsonObject{"endpointTypes": []string{"ENDPOINT_TYPE_VM"}, "type": "PUBLIC", "effectiveTcpTimeWaitTimeoutSec": 120})
		if nat["natIpAllocateOption"] == "AUTO_ONLY" {
			setDefaults(nat, jsonObject{"autoNetworkTier": "PREMIUM"})
		}
	}
	switch resource["kind"] {
	case "compute#subnetwork":
		resource["fingerprint"] = computeFingerprint(resource)
	case "compute#address":
		resource["labelFingerprint"] = computeFingerprint(resource["labels"])
	}
	return nil
}

// expandReferences prefixes every partial URL in value with computeRoot.
func expandReferences(value any) any {
	switch value := value.(type) {
	case jsonObject:
		for name, child := range value {
			value[name] = expandReferences(child)
		}
	case []any:
		for index, child := range value {
			value[index] = expandReferences(child)
		}
	case string:
		if match := regexp.MustCompile(`^(?:https?://.*/compute/\w+/)?(projects/\S+)$`).FindStringSubmatch(value); match != nil {
			return computeRoot + match[1]
		}
		if path, isRange := strings.CutPrefix(value, "networkconnectivity.googleapis.com/"); isRange {
			return "https://networkconnectivity.googleapis.com/v1/" + path
		}
	}
	return value
}

// deleteComputeResource reports the blocker of a network in the operation, and that of another resource in the response.
func (a *API) deleteComputeResource(r resourceRequest, scope, path string) (jsonObject, error) {
	if err := a.findBlocker(path); err != nil && !strings.Contains(path, "/networks/") {
		return nil, err
	}
	return a.startResourceOperation(r, scope, path, func() (jsonObject, error) {
		err := a.findBlocker(path)
		if err == nil {
			delete(a.resources, path)
		}
		return nil, err
	}), nil
}

// findBlocker returns an error that names one user of the resource at path, or nil.
func (a *API) findBlocker(path string) error {
	users := map[string]jsonObject{}
	maps.Copy(users, a.resources)
	for _, c := range a.clusters {
		users["projects/"+c.Project+"/zones/"+c.Location+"/instances/gke-"+c.Cluster] = getTyped[jsonObject](c.state, "networkConfig")
	}
	for _, user := range slices.Sorted(maps.Keys(users)) {
		if user != path && slices.Contains(referencePattern.FindAllString(encodeJSON(users[user]), -1), path) {
			return newInUseError("The resource '%s' is already being used by '%s'", path, user)
		}
	}
	return nil
}

// attachCluster makes the changes that GKE makes in the network of a new cluster, if the API created that network.
// The firewall rule outlives the cluster.
func (a *API) attachCluster(c *cluster) {
	networkPath, subnet := getString(c.state, "networkConfig.network"), a.resources[getString(c.state, "networkConfig.subnetwork")]
	if pool := getString(c.state, "workloadIdentityConfig.workloadPool"); pool != "" {
		a.workloadPools[pool] = true
	}
	if subnet["selfLink"] == nil {
		return
	}
	if name := getString(c.state, "ipAllocationPolicy.clusterSecondaryRangeName"); strings.HasPrefix(name, "gke-") {
		podRange := jsonObject{"rangeName": name, "ipCidrRange": getString(c.state, "clusterIpv4Cidr"), "reservedInternalRange": "internalRanges/" + name}
		setValue(subnet, "secondaryIpRanges", append(getTyped[[]any](subnet, "secondaryIpRanges"), podRange))
		subnet["fingerprint"] = computeFingerprint(subnet)
	}
	firewall := "gke-" + c.Cluster + "-" + getString(c.state, "id")[:8] + "-mcsd"
	a.resources["projects/"+c.Project+"/global/firewalls/"+firewall] = jsonObject{"name": firewall, "network": computeRoot + networkPath}
}
