package spec

import (
	"slices"

	"github.com/gkeup/gkeup/internal/google/schema"
)

// This file adds the desired values that other fields of the document imply.

const (
	authorizedNetworksPath       = ipEndpointsPath + ".authorizedNetworksConfig"
	legacyAuthorizedNetworksPath = "masterAuthorizedNetworksConfig"
	publicEndpointPath           = ipEndpointsPath + ".enablePublicEndpoint"
	privateNodesPath             = "networkConfig.defaultEnablePrivateNodes"
	poolPrivateNodesPath         = "networkConfig.enablePrivateNodes"
)

// addImpliedFields returns a copy of the desired cluster with the fields that its other fields and location imply.
func (s *Spec) addImpliedFields(location string) Message {
	desired := copyMessage(clusterSchema, s.desired)
	if filterSetPaths(clusterSchema, desired, ipAliasPaths) != nil && !getBool(desired, "ipAllocationPolicy.useRoutes") {
		setValue(desired, "ipAllocationPolicy.useIpAliases", true)
	}
	if zones := getList[string](desired, "locations"); zones != nil && GetRegion(location) != location && !slices.Contains(zones, location) {
		desired["locations"] = toJSONList(append(zones, location))
	}
	if getString(desired, "authenticatorGroupsConfig.securityGroup") != "" {
		setDefault(desired, "authenticatorGroupsConfig.enabled", true)
	}
	return desired
}

// setDefault sets path to value unless message already has a value there.
func setDefault(message Message, path string, value any) {
	if getValue(message, path) == nil {
		setValue(message, path, value)
	}
}

// getDeclaredValue returns the document's value for the cluster field at path or for its alias, or nil.
func (s *Spec) getDeclaredValue(path string) any {
	declared := copyMessage(clusterSchema, s.desired)
	fillAliases(clusterSchema, declared, "")
	return getValue(declared, path)
}

// restrictGoogleCloudAccess disables gcpPublicCidrsAccessEnabled, unless the document sets it, when the plan enables
// authorized networks or disables the public endpoint. The field is true on every cluster without authorized networks,
// and then admits all Google Cloud public IP addresses. Clients can depend on it once those are enabled, so that gets a warning.
func (p *planner) restrictGoogleCloudAccess() {
	const accessField = ".gcpPublicCidrsAccessEnabled"
	r, path := p.cluster, legacyAuthorizedNetworksPath
	if getValue(r.desired, authorizedNetworksPath) != nil {
		path = authorizedNetworksPath
	}
	enablesNetworks, hasNetworks := getBool(r.desired, path+".enabled"), getBool(r.live, path+".enabled")
	disablesPublicEndpoint := p.spec.getDeclaredValue(publicEndpointPath) == false && getValue(r.live, publicEndpointPath) != false
	switch {
	case getValue(r.desired, path+accessField) != nil:
	case enablesNetworks && !hasNetworks, hasNetworks && disablesPublicEndpoint:
		setValue(r.desired, path+accessField, false)
	case enablesNetworks && getBool(r.live, path+accessField):
		r.addWarningf(path, "%s is true, so every Google Cloud public IP address can connect to the control plane; set it to false, or to true to keep that access", path+accessField)
	}
}

// inheritPrivateNodes makes the existing pool r private if the document enables private nodes
// for the cluster and sets no value for the pool. GKE applies the cluster's value only to new pools.
func (r *resource) inheritPrivateNodes() {
	if r.spec.getDeclaredValue(privateNodesPath) == true {
		setDefault(r.desired, poolPrivateNodesPath, true)
	}
}

// warnAboutUnaffectedPools names the pools whose nodes do not follow a change to the cluster's private nodes setting.
func (p *planner) warnAboutUnaffectedPools(declaredPools []*resource) {
	isPrivate, isDeclared := p.spec.getDeclaredValue(privateNodesPath).(bool)
	if !isDeclared || isPrivate == getBool(p.cluster.live, privateNodesPath) {
		return
	}
	message := "its nodes stay private; to change that, declare the pool with networkConfig.enablePrivateNodes: false"
	if isPrivate {
		message = "its nodes keep their public IP addresses; to change that, add the pool to the document"
	}
	for _, pool := range listUserManagedPools(p.cluster.live) {
		ref := getPoolRef(pool)
		hasOwnValue := slices.ContainsFunc(declaredPools, func(r *resource) bool { return r.ref == ref && getValue(r.desired, poolPrivateNodesPath) != nil })
		if getBool(pool, poolPrivateNodesPath) != isPrivate && !hasOwnValue && !slices.Contains(p.RetiredPools, ref.Name) {
			p.Warnings = append(p.Warnings, Warning{ref, p.spec.GetSource(privateNodesPath), message})
		}
	}
}

// trueByDefaultFields has, by message type, the booleans that GKE sets to true only if a request omits the whole message.
var trueByDefaultFields = map[string][]string{
	"NodeManagement":         {"autoRepair", "autoUpgrade"},
	"ShieldedInstanceConfig": {"enableIntegrityMonitoring"},
}

// addBooleanDefaults sets the omitted trueByDefaultFields in value, which a request creates.
func addBooleanDefaults(field schema.Field, value any) {
	schema.VisitMessages(field, value, "", func(parent schema.Field, message Message, _ string) {
		for _, name := range trueByDefaultFields[parent.Type] {
			setDefault(message, name, true)
		}
	})
}
