package spec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/google/schema"
)

// This file has the restrictions that apply only to Autopilot clusters or to Dataplane V2.

const (
	autopilotPath               = "autopilot.enabled"
	datapathPath                = "networkConfig.datapathProvider"
	autoprovisionedDefaultsPath = "autoscaling.autoprovisioningNodePoolDefaults"
	// standardOnlyPaths cannot be set on an Autopilot cluster.
	standardOnlyPaths = `nodePools nodeConfig initialNodeCount networkPolicy.enabled binaryAuthorization.enabled
		defaultMaxPodsConstraint ipAllocationPolicy.useRoutes autoscaling.resourceLimits`
)

// autopilotValues has the only value that an Autopilot cluster accepts for each path.
var autopilotValues = map[string]any{
	"addonsConfig.dnsCacheConfig.enabled":                   true,
	"addonsConfig.gcePersistentDiskCsiDriverConfig.enabled": true,
	"addonsConfig.horizontalPodAutoscaling.disabled":        false,
	"addonsConfig.httpLoadBalancing.disabled":               false,
	"autoscaling.enableNodeAutoprovisioning":                true,
	"networkConfig.enableIntraNodeVisibility":               true,
	"shieldedNodes.enabled":                                 true,
	"verticalPodAutoscaling.enabled":                        true,
	datapathPath:                                            "ADVANCED_DATAPATH",
}

// autopilotImmutablePaths can be updated on a Standard cluster, but set only at creation on an Autopilot cluster.
var autopilotImmutablePaths = []string{
	autoprovisionedDefaultsPath + ".bootDiskKmsKey", autoprovisionedDefaultsPath + ".serviceAccount", "networkConfig.dnsConfig.additiveVpcScopeDnsDomain",
}

// findModeViolation returns the predicate of an error message if the mode of cluster,
// which is the desired or the live one, does not allow value at path. Otherwise it returns "".
func findModeViolation(cluster Message, path string, value any) string {
	isAutopilot, field := getBool(cluster, autopilotPath), clusterSchema.GetField(path)
	switch requiredValue, isFixed := autopilotValues[path]; {
	case isUnspecified(field, value):
	case isAutopilot && isFixed && value != requiredValue:
		return fmt.Sprintf("must be %v on an Autopilot cluster", requiredValue)
	case isAutopilot && path == "releaseChannel.channel" && schema.IsZeroValue(field, value):
		return "must name a channel on an Autopilot cluster"
	case isAutopilot && slices.Contains(strings.Fields(standardOnlyPaths), path) && !schema.IsZeroValue(field, value):
		return "cannot be set on an Autopilot cluster"
	case path == "networkPolicy.enabled" && value == true && getString(cluster, datapathPath) == "ADVANCED_DATAPATH":
		return "cannot be set with the datapath provider ADVANCED_DATAPATH, which always enforces network policies"
	}
	return ""
}

// validateMode checks the document against the mode that it declares.
func (s *Spec) validateMode() {
	for _, path := range slices.Concat(strings.Fields(standardOnlyPaths), schema.GetSortedKeys(autopilotValues), []string{"releaseChannel.channel"}) {
		if violation := findModeViolation(s.desired, path, getValue(s.desired, path)); violation != "" {
			s.AddErrorf(path, "remove it", "%s", violation)
		}
	}
}

// planAutoscalingUpdate omits the values that GKE sets on an Autopilot cluster, such as resourceLimits, as gcloud does.
func planAutoscalingUpdate(r *resource, update fieldUpdate) {
	if getValue(r.live, autoprovisionedDefaultsPath) == nil {
		addBooleanDefaults(r.root.GetField(update.path), getValue(r.desired, update.path))
	}
	request := getMessage(r.planMergedUpdate(update), update.requestPath)
	if getBool(r.live, autopilotPath) {
		retainedFields := append(schema.GetSortedKeys(getMessage(r.desired, update.path)), "enableNodeAutoprovisioning", "defaultComputeClassConfig")
		deleteValues(request, subtractList(schema.GetSortedKeys(request), retainedFields)...)
	}
}
