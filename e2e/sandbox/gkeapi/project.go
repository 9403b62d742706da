package gkeapi

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// This file connects clusters with the resources that they refer to.

const defaultNodeAccount = projectNumber + "-compute@developer.gserviceaccount.com"

var subnetworkPathPattern = regexp.MustCompile(`^(projects/[^/]+)/regions/[^/]+/subnetworks/([^/]+)$`)

// findResource returns the resource at path, or nil. Unless PutResource overrides them, every project has
// an auto mode network named "default", and grants roles/editor to the Compute Engine default service account.
func (a *API) findResource(path string) jsonObject {
	if resource, isStored := a.resources[path]; isStored {
		return resource
	}
	switch match := subnetworkPathPattern.FindStringSubmatch(path); {
	case strings.HasSuffix(path, "/global/networks/default"):
		return jsonObject{"autoCreateSubnetworks": true}
	case match != nil && getBool(a.findResource(match[1]+"/global/networks/"+match[2]), "autoCreateSubnetworks"):
		return jsonObject{"network": computeRoot + match[1] + "/global/networks/" + match[2]}
	case strings.Count(path, "/") == 1:
		return jsonObject{"bindings": []jsonObject{{"role": "roles/editor", "members": []string{"serviceAccount:" + defaultNodeAccount}}}}
	}
	return nil
}

// validateReferences rejects c if its network, subnet, secondary ranges or node service accounts do not exist.
// GKE creates the resources whose names start with "gke-".
func (a *API) validateReferences(c *cluster) error {
	networkPath, subnetPath := getString(c.state, "networkConfig.network"), getString(c.state, "networkConfig.subnetwork")
	subnet := a.findResource(subnetPath)
	rules := []rule{
		{a.findResource(networkPath) == nil, `Project "` + strings.Split(networkPath, "/")[1] + `" has no network named "` + getLastSegment(networkPath) + `".`},
		{subnet == nil && !getBool(c.state, "ipAllocationPolicy.createSubnetwork"), `Subnetwork "` + subnetPath + `" does not exist.`},
	}
	policy := getTyped[jsonObject](c.state, "ipAllocationPolicy")
	for _, name := range append(getList[string](policy, "additionalPodRangesConfig.podRangeNames"), getString(policy, "clusterSecondaryRangeName"), getString(policy, "servicesSecondaryRangeName")) {
		exists := slices.ContainsFunc(getList[jsonObject](subnet, "secondaryIpRanges"), func(entry jsonObject) bool { return entry["rangeName"] == name })
		rules = append(rules, rule{name != "" && !exists && !strings.HasPrefix(name, "gke-"),
			`Pod secondary range "` + name + `" not found in network "` + computeRoot + networkPath + `", subnetwork "` + getLastSegment(subnetPath) + `".`})
	}
	for _, config := range append(c.listPools(), jsonObject{"config": getValue(c.state, "autoscaling.autoprovisioningNodePoolDefaults")}) {
		email := cmp.Or(getString(config, "config.serviceAccount"), "default")
		rules = append(rules, rule{email != "default" && a.findServiceAccount(email) == nil, `Service account "` + email + `" does not exist.`})
	}
	return checkRules(rules...)
}

// listInstanceGroups returns the instance group managers of all pools by path. Terraform reads pool sizes from them.
func (a *API) listInstanceGroups() jsonObject {
	groups := jsonObject{}
	for _, c := range a.clusters {
		for _, pool := range c.listPools() {
			for _, link := range getList[string](pool, "instanceGroupUrls") {
				groups[strings.TrimPrefix(link, computeRoot)] = jsonObject{
					"name": getLastSegment(link), "selfLink": link, "targetSize": getInt(pool, "initialNodeCount"),
					"instanceGroup": strings.Replace(link, "instanceGroupManagers", "instanceGroups", 1),
				}
			}
		}
	}
	return groups
}
