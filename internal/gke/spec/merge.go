package spec

import (
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/google/schema"
)

// mergeValues returns the settable part of live, overridden by desired.
// GKE replaces some messages and merges others; this value is correct for both.
func mergeValues(field schema.Field, desired, live any) any {
	switch {
	case desired == nil, live != nil && isUnspecified(field, desired):
		return schema.CopySettable(field, live)
	case field.IsList:
		return mergeLists(field, schema.CastOrZero[[]any](desired), schema.CastOrZero[[]any](live))
	case field.IsMap:
		return mergeMaps(field, schema.CastOrZero[Message](desired), schema.CastOrZero[Message](live))
	case field.IsMessage():
		merged := copyCompatibleFields(field, schema.CastOrZero[Message](desired), schema.CastOrZero[Message](live))
		for name, value := range schema.CastOrZero[Message](desired) {
			merged[name] = mergeValues(field.GetField(name), value, merged[name])
		}
		return merged
	}
	return desired
}

// mergeMaps returns the entries of desired and the server entries of live.
func mergeMaps(field schema.Field, desired, live Message) Message {
	merged := Message{}
	for key, value := range live {
		if isServerEntry(field, key) {
			merged[key] = value
		}
	}
	for key, value := range desired {
		if merged[key] = value; field.GetElement().IsMessage() {
			merged[key] = mergeValues(field.GetElement(), value, live[key])
		}
	}
	return merged
}

// mergeLists returns the elements of desired, and the strings of live that GKE added, such as OAuth scopes.
func mergeLists(field schema.Field, desired, live []any) []any {
	merged := schema.CastOrZero[[]any](schema.CopySettable(field, desired))
	for _, element := range live {
		if _, isString := element.(string); isString && isServerEntry(field, element) && !slices.Contains(desired, element) {
			merged = append(merged, element)
		}
	}
	return merged
}

// mutuallyExclusiveFields has, by message type, pairs of fields that express one setting. A request can contain only one of each pair.
var mutuallyExclusiveFields = map[string][][2]string{
	"BinaryAuthorization":                 {{"enabled", "evaluationMode"}},
	"AdvancedDatapathObservabilityConfig": {{"enableRelay", "relayMode"}},
	"WorkloadIdentityConfig":              {{"workloadPool", "identityProvider"}},
}

// inactiveFields has, by message type, the paths that GKE rejects or discards while conditionPath has conditionValue.
var inactiveFields = map[string][]struct {
	conditionPath  string
	conditionValue any
	paths          string
}{
	"AuthenticatorGroupsConfig":      {{"enabled", false, "securityGroup"}},
	"ClusterAutoscaling":             {{"enableNodeAutoprovisioning", false, "resourceLimits autoprovisioningLocations"}},
	"DatabaseEncryption":             {{"state", "DECRYPTED", "keyName"}},
	"MasterAuthorizedNetworksConfig": {{"enabled", false, "cidrBlocks"}},
	"NetworkPolicy":                  {{"enabled", false, "provider"}},
	"NodePoolAutoscaling":            {{"enabled", false, "minNodeCount maxNodeCount totalMinNodeCount totalMaxNodeCount locationPolicy"}},
	"PubSub":                         {{"enabled", false, "topic filter"}},
	"SwapConfig":                     {{"enabled", false, "bootDiskProfile dedicatedLocalSsdProfile ephemeralLocalSsdProfile encryptionConfig"}},
	"TimeWindow":                     {{"maintenanceExclusionOptions.endTimeBehavior", "UNTIL_END_OF_SUPPORT", "endTime"}},
	"UpgradeSettings":                {{"strategy", "BLUE_GREEN", "maxSurge maxUnavailable"}, {"strategy", "SURGE", "blueGreenSettings"}},
}

// deleteInactiveFields deletes from message the settings of the features that desired disables.
func deleteInactiveFields(field schema.Field, desired, message Message) {
	for _, rule := range inactiveFields[field.Type] {
		if getValue(desired, rule.conditionPath) == rule.conditionValue {
			deleteValues(message, strings.Fields(rule.paths)...)
		}
	}
}

// copyCompatibleFields returns a copy of live without the fields that conflict with desired.
func copyCompatibleFields(field schema.Field, desired, live Message) Message {
	if desired["enabled"] == false && live["enabled"] == true { // gcloud and Terraform send only enabled: false.
		return Message{}
	}
	compatible := copyMessage(field, live)
	for _, pair := range conflictingFields[field.Type] {
		for side, paths := range pair {
			if filterSetPaths(field, desired, paths) != nil {
				deleteValues(compatible, strings.Fields(pair[1-side])...)
			}
		}
	}
	exclusivePairs := slices.Clone(mutuallyExclusiveFields[field.Type])
	for _, alias := range fieldAliases[field.Type] {
		exclusivePairs = append(exclusivePairs, [2]string{alias.legacyPath, alias.currentPath})
		if desired[alias.legacyPath] == nil && live[alias.currentPath] != nil {
			deleteValues(compatible, alias.legacyPath)
		}
	}
	for _, pair := range exclusivePairs {
		for side, name := range pair {
			if desired[name] != nil {
				deleteValues(compatible, pair[1-side])
			}
		}
	}
	deleteInactiveFields(field, desired, compatible)
	return compatible
}
