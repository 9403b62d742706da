package spec

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/gkeup/gkeup/internal/google/schema"
	"github.com/gkeup/gkeup/internal/report"
)

// Lists of paths in this package are strings of whitespace-separated paths.
const (
	podRangeNamePath     = "ipAllocationPolicy.clusterSecondaryRangeName"
	serviceRangeNamePath = "ipAllocationPolicy.servicesSecondaryRangeName"
	rangeNamePaths       = podRangeNamePath + " " + serviceRangeNamePath
	// ipAliasPaths are valid only with useIpAliases, and therefore imply it.
	ipAliasPaths = rangeNamePaths + " ipAllocationPolicy.clusterIpv4CidrBlock ipAllocationPolicy.servicesIpv4CidrBlock ipAllocationPolicy.createSubnetwork"
)

// conflictingFields has, by message type, pairs of path lists. GKE rejects any path of the first list together with any of the second.
var conflictingFields = map[string][][2]string{
	"Cluster": {
		{"nodePools", "nodeConfig initialNodeCount"},
		{"ipAllocationPolicy.useRoutes", "ipAllocationPolicy.useIpAliases " + rangeNamePaths + " ipAllocationPolicy.createSubnetwork"},
		{"ipAllocationPolicy.createSubnetwork", "subnetwork " + rangeNamePaths},
		{podRangeNamePath, "ipAllocationPolicy.clusterIpv4CidrBlock ipAllocationPolicy.clusterIpv4Cidr clusterIpv4Cidr"},
		{serviceRangeNamePath, "ipAllocationPolicy.servicesIpv4CidrBlock ipAllocationPolicy.servicesIpv4Cidr"},
		{"ipAllocationPolicy.clusterIpv4CidrBlock", "clusterIpv4Cidr"},
	},
	"NodeConfig":               {{"spot", "preemptible"}},
	"NodePoolAutoscaling":      {{"minNodeCount maxNodeCount", "totalMinNodeCount totalMaxNodeCount"}},
	"MaintenanceWindow":        {{"dailyMaintenanceWindow", "recurringWindow recurringMaintenanceWindow"}, {"recurringWindow", "recurringMaintenanceWindow"}},
	"SwapConfig":               {{"bootDiskProfile", "dedicatedLocalSsdProfile ephemeralLocalSsdProfile"}, {"dedicatedLocalSsdProfile", "ephemeralLocalSsdProfile"}},
	"BootDiskProfile":          {{"swapSizeGib", "swapSizePercent"}},
	"EphemeralLocalSsdProfile": {{"swapSizeGib", "swapSizePercent"}},
	"BlueGreenSettings":        {{"autoscaledRolloutPolicy", "standardRolloutPolicy"}},
	"StandardRolloutPolicy":    {{"batchNodeCount", "batchPercentage"}},
}

// requiredFields has, by message type, pairs of a path list and the path that each of them requires.
var requiredFields = map[string][][2]string{
	"IPAllocationPolicy": {{"subnetworkName nodeIpv4CidrBlock", "createSubnetwork"}},
	"SwapConfig":         {{"bootDiskProfile dedicatedLocalSsdProfile ephemeralLocalSsdProfile", "enabled"}},
	"NodeTaint":          {{"key", "effect"}, {"value effect", "key"}},
}

// NameSyntax describes NamePattern for error messages.
const NameSyntax = "at most 40 lowercase letters, digits and hyphens, starting with a letter and not ending with a hyphen"

var (
	// NamePattern matches a valid cluster or node pool name.
	NamePattern         = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$`)
	prefixLengthPattern = regexp.MustCompile(`^/([0-9]|[12][0-9]|3[0-2])$`)
	labelPattern        = regexp.MustCompile(`^[-_\p{Ll}\p{Lo}\p{N}]*$`) // A {0,63} repetition would cost 10 ms at start-up.
)

// GetRegion returns the region of location, which is a zone or a region.
func GetRegion(location string) string {
	parts := strings.SplitN(location, "-", 3)
	return strings.Join(parts[:min(len(parts), 2)], "-")
}

// validateSpec checks the constraints that GKE enforces beyond field types.
func (s *Spec) validateSpec() {
	schema.VisitMessages(clusterSchema, s.desired, "", func(parent schema.Field, message Message, path string) {
		deleteInactiveFields(parent, message, message)
		s.validateCombinations(parent, message, path)
		s.resolveAliases(parent, message, path)
		for _, name := range schema.GetSortedKeys(message) {
			if violation := findValueViolation(parent.GetField(name), message[name]); violation != "" {
				s.AddErrorf(schema.JoinPath(path, name), "", "%s", violation)
			}
		}
	})
	s.validateMode()
	s.validatePoolNames()
	s.validateIPRanges()
	for _, kind := range []string{"logging", "monitoring"} {
		servicePath, componentsPath := kind+"Service", kind+"Config.componentConfig.enableComponents"
		if getString(s.desired, servicePath) == "none" && filterSetPaths(clusterSchema, s.desired, componentsPath) != nil {
			s.addConflictError(servicePath, componentsPath, "each reverts the other: keep one")
		}
	}
}

func (s *Spec) addConflictError(path, otherPath, hint string) {
	s.AddErrorf(path, hint, "cannot be combined with spec.%s (%s)", otherPath, s.GetSource(otherPath))
}

// filterSetPaths returns the paths of the list paths at which message has a non-zero value, or nil.
func filterSetPaths(parent schema.Field, message Message, paths string) (setPaths []string) {
	for path := range strings.FieldsSeq(paths) {
		if !schema.IsZeroValue(parent.GetField(path), getValue(message, path)) {
			setPaths = append(setPaths, path)
		}
	}
	return setPaths
}

func (s *Spec) validateCombinations(parent schema.Field, message Message, path string) {
	for _, pair := range conflictingFields[parent.Type] {
		if left := filterSetPaths(parent, message, pair[0]); left != nil {
			for _, right := range filterSetPaths(parent, message, pair[1]) {
				s.addConflictError(schema.JoinPath(path, right), schema.JoinPath(path, left[0]), "remove one of the two")
			}
		}
	}
	for _, pair := range requiredFields[parent.Type] {
		if left := filterSetPaths(parent, message, pair[0]); left != nil && filterSetPaths(parent, message, pair[1]) == nil {
			s.AddErrorf(schema.JoinPath(path, left[0]), "", "requires spec.%s", schema.JoinPath(path, pair[1]))
		}
	}
	if parent.Type == "NodePoolAutoscaling" {
		for _, limits := range [][2]string{{"minNodeCount", "maxNodeCount"}, {"totalMinNodeCount", "totalMaxNodeCount"}} {
			if maxCount := getInt(message, limits[1]); maxCount > 0 && getInt(message, limits[0]) > maxCount {
				s.AddErrorf(schema.JoinPath(path, limits[0]), "", "is greater than %s (%s)", limits[1], s.GetSource(schema.JoinPath(path, limits[1])))
			}
		}
	}
}

// resolveAliases leaves one field of each alias pair in message, because GKE rejects a request with both.
// It adds an error if the two values differ.
func (s *Spec) resolveAliases(parent schema.Field, message Message, path string) {
	for _, alias := range fieldAliases[parent.Type] {
		legacyValue, currentValue, field := getValue(message, alias.legacyPath), getValue(message, alias.currentPath), parent.GetField(alias.currentPath)
		switch {
		case legacyValue == nil || currentValue == nil:
		case isUnspecified(field, currentValue):
			deleteValues(message, alias.currentPath)
		default:
			if !isUnspecified(parent.GetField(alias.legacyPath), legacyValue) && !rules.IsSatisfied(field, alias.convertValue(field, legacyValue), currentValue) {
				s.addConflictError(schema.JoinPath(path, alias.legacyPath), schema.JoinPath(path, alias.currentPath), "they are aliases of one setting: keep one")
			}
			deleteValues(message, alias.legacyPath)
		}
	}
}

// findValueViolation returns the predicate of an error message for an invalid value of field, or "".
func findValueViolation(field schema.Field, value any) string {
	text := schema.CastOrZero[string](value)
	switch {
	case schema.IsZeroValue(field, value):
	case field.ID == "Cluster.initialClusterVersion", field.ID == "NodePool.version":
		if text != "latest" && text != "-" && parseVersion(text) == nil {
			return fmt.Sprintf("is %q, but must be a version such as 1.34, 1.34.2 or 1.34.2-gke.100, or latest", text)
		}
	case isCIDRField(field):
		if _, err := netip.ParsePrefix(text); err != nil && !prefixLengthPattern.MatchString(text) {
			return fmt.Sprintf("is %q, but must be a CIDR range such as 10.4.0.0/14, or a prefix length such as /14", text)
		}
	case strings.HasSuffix(field.ID, "NodeCount") && schema.CastOrZero[float64](value) < 0:
		return "must not be negative"
	case strings.HasSuffix(field.ID, ".oauthScopes"):
		for _, scope := range schema.CastOrZero[[]any](value) {
			if !strings.Contains(schema.CastOrZero[string](scope), "://") {
				return fmt.Sprintf("contains %q, but a scope is a URL, such as %scloud-platform", scope, scopePrefix)
			}
		}
	case strings.HasSuffix(field.ID, ".resourceLabels"):
		return findLabelViolation(schema.CastOrZero[Message](value))
	case field.ID == "MasterAuth.username", field.ID == "MasterAuth.password":
		return "cannot be set: GKE has no basic authentication since 1.19"
	}
	return ""
}

func findLabelViolation(labels Message) string {
	for _, key := range schema.GetSortedKeys(labels) {
		if input := map[string]string{ExpiryLabel: "ttl", sensitiveLabel: "secrets"}[key]; input != "" {
			return "contains " + key + ", which gkeup sets from the " + input + " input"
		}
		for _, text := range []string{key, schema.CastOrZero[string](labels[key])} {
			if !labelPattern.MatchString(text) || utf8.RuneCountInString(text) > 63 {
				return fmt.Sprintf("contains %q, but a Google Cloud label has at most 63 lowercase letters, digits, hyphens and underscores", text)
			}
		}
	}
	return ""
}

func (s *Spec) validatePoolNames() {
	pathByName := map[string]string{}
	for index, pool := range getList[Message](s.desired, "nodePools") {
		switch name, path := getString(pool, "name"), schema.JoinIndex("nodePools", index)+".name"; {
		case name == "":
			s.AddErrorf(path, "pools are matched by name", "is missing")
		case !NamePattern.MatchString(name):
			s.AddErrorf(path, "", "is %q, but must be %s", name, NameSyntax)
		case pathByName[name] != "":
			s.AddErrorf(path, "", "is %q, a duplicate of the pool at %s", name, s.GetSource(pathByName[name]))
		default:
			pathByName[name] = path
		}
	}
}

func (s *Spec) validateIPRanges() {
	if name := getString(s.desired, podRangeNamePath); name != "" && name == getString(s.desired, serviceRangeNamePath) {
		s.AddErrorf(serviceRangeNamePath, "", "names the same range as spec.%s (%s)", podRangeNamePath, s.GetSource(podRangeNamePath))
	}
	const overlapPath = "ipAllocationPolicy.allowRouteOverlap"
	for _, path := range filterSetPaths(clusterSchema, s.desired, ipAliasPaths) {
		if getBool(s.desired, overlapPath) && prefixLengthPattern.MatchString(getString(s.desired, path)) {
			s.addConflictError(path, overlapPath, "use a complete CIDR range, not a prefix length")
		}
	}
}

// ValidateLocation returns the validation errors that depend on location. locationSource describes where it is set.
func (s *Spec) ValidateLocation(cluster report.Ref, location, locationSource string) error {
	s.Ref = cluster
	region := GetRegion(location)
	if getBool(s.desired, autopilotPath) && region != location {
		s.AddErrorf(autopilotPath, "use the region "+region, "requires a region, but the location is the zone %s (%s)", location, locationSource)
	}
	schema.VisitMessages(clusterSchema, s.desired, "", func(_ schema.Field, message Message, path string) {
		for _, name := range []string{"locations", "autoprovisioningLocations"} {
			for index, zone := range getList[string](message, name) {
				if GetRegion(zone) != region || zone == region {
					s.AddErrorf(schema.JoinIndex(schema.JoinPath(path, name), index), "", "is %q, which is not a zone of the cluster's region %s (%s)", zone, region, locationSource)
				}
			}
		}
	})
	return s.TakeErrors()
}
