package spec

import (
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/google/schema"
	"github.com/gkeup/gkeup/internal/report"
)

// This file has the values of route.planCustomUpdate.

// planControlPlaneUpgrade treats the version as a minimum: GKE upgrades automatically, and accepts a patch downgrade.
func planControlPlaneUpgrade(r *resource, update fieldUpdate) {
	desired, live := getString(r.desired, update.path), getString(r.live, update.path)
	switch nextMinor := formatMinorVersion(live, 1); {
	case compareVersions(desired, live) <= 0:
	case compareVersions(desired, nextMinor) > 0:
		r.addErrorf(update.path, "apply "+nextMinor+" first", "the control plane cannot upgrade from %s to %s: GKE upgrades one minor version at a time", live, desired)
	default:
		body := r.addCall(update, desired, r.listPoolVersionNotes(desired)...)
		if rollbackSafeUpgrade := r.desired["rollbackSafeUpgrade"]; rollbackSafeUpgrade != nil {
			setValue(body, r.routes["rollbackSafeUpgrade"].requestPath, rollbackSafeUpgrade)
		}
	}
}

func planPoolUpgrade(r *resource, update fieldUpdate) {
	if compareVersions(getString(r.desired, update.path), getString(r.live, update.path)) > 0 {
		r.addCall(update, r.resolvePoolVersion())
	}
}

// resolvePoolVersion returns the pool version to request. It adds an error if that is newer than the control plane's.
func (r *resource) resolvePoolVersion() string {
	const path = "initialClusterVersion"
	desired, liveControlPlane, desiredControlPlane := getString(r.desired, "version"), getString(r.cluster.live, path), getString(r.cluster.desired, path)
	switch order := compareVersions(desired, liveControlPlane); {
	case parseVersion(desired) != nil && order == 0 && liveControlPlane != "":
		return liveControlPlane // GKE resolves 1.34 to its newest patch, which can be newer than the control plane.
	case order > 0 && (parseVersion(desiredControlPlane) == nil || compareVersions(desired, desiredControlPlane) > 0):
		r.addErrorf("version", "increase spec."+path+" as well", "version %s is newer than the control plane version %s", desired, liveControlPlane)
	}
	return desired
}

// planManagementUpdate enables autoUpgrade before the cluster joins a release channel, and disables it after the cluster leaves one.
func planManagementUpdate(r *resource, update fieldUpdate) {
	if getValue(r.desired, "management.autoUpgrade") == false {
		update.stage = poolStage
	}
	r.planMergedUpdate(update)
}

// planPoolResize treats initialNodeCount as a minimum unless canDeleteNodes allows shrinking, and ignores it if the pool autoscales.
func planPoolResize(r *resource, update fieldUpdate) {
	if getBool(schema.CastOrZero[Message](r.getMergedValue("autoscaling")), "enabled") {
		return
	}
	desiredCount := getInt(r.desired, update.path)
	isIncrease := desiredCount > getInt(r.live, update.path)
	maxNodeCount, isExact := r.estimateNodeCount()
	if isIncrease && maxNodeCount <= desiredCount*max(len(getList[string](r.live, "locations")), 1) {
		r.addCall(update, r.desired[update.path])
		return
	}
	isDeletionUnknown := isIncrease && !isExact
	r.NeedsNodeCounts = r.NeedsNodeCounts || isDeletionUnknown
	switch isAllowed := r.canDeleteNodes(r.ref); {
	case isAllowed && isDeletionUnknown:
		r.addCall(update, r.desired[update.path], "nodes may be deleted")
	case isAllowed:
		r.addCall(update, r.desired[update.path], "nodes will be deleted")
	case isDeletionUnknown:
		r.addErrorf(update.path, "allow this run to connect to the control plane and list nodes, or add "+r.ref.String()+" to allow_delete",
			"a resize to %d would delete nodes if the pool is larger, and its nodes cannot be counted", desiredCount)
	default:
		r.addDriftf(update.path, "has more nodes than %s %d, and retains them; to delete them, add %s to allow_delete", update.path, desiredCount, r.ref)
	}
}

// estimateNodeCount returns an upper bound of the pool's node count. It can exceed initialNodeCount,
// which an autoscaler does not update; the API reports a current count only for the whole cluster.
func (r *resource) estimateNodeCount() (maxNodeCount int, isExact bool) {
	if r.NodeCounts != nil {
		return r.NodeCounts[r.ref.Name], true
	}
	maxNodeCount, pools := getInt(r.rawCluster, "currentNodeCount"), getList[Message](r.cluster.live, "nodePools")
	for _, pool := range pools {
		if getPoolRef(pool) != r.ref && !getBool(pool, "autoscaling.enabled") {
			maxNodeCount -= getInt(pool, "initialNodeCount") * len(getList[string](pool, "locations"))
		}
	}
	return maxNodeCount, len(pools) == 1
}

func planPoolLocations(r *resource, update fieldUpdate) {
	var protectedPools []string
	if !r.canDeleteNodes(r.ref) {
		protectedPools = []string{r.ref.String()}
	}
	r.planZoneChanges(update, protectedPools)
}

// planClusterLocations checks every pool, because desiredLocations overwrites the locations of all pools.
func planClusterLocations(r *resource, update fieldUpdate) {
	desiredZones, liveZones := getList[string](r.desired, update.path), getList[string](r.live, update.path)
	var protectedPools []string
	for _, pool := range listUserManagedPools(r.live) {
		ref := getPoolRef(pool)
		if r.canDeleteNodes(ref) {
			continue
		}
		protectedPools = append(protectedPools, ref.String())
		// A pool with declared zones would gain nodes in the other zones, which the next call deletes.
		declaredZones := getList[string](findPool(r.spec.desired, ref.Name), "locations")
		hasOtherDeclaredZones := declaredZones != nil && len(subtractList(desiredZones, declaredZones)) > 0
		hasOtherLiveZones := len(subtractList(getList[string](pool, "locations"), slices.Concat(desiredZones, liveZones))) > 0
		if len(subtractList(desiredZones, liveZones)) > 0 && (hasOtherDeclaredZones || hasOtherLiveZones) {
			r.addErrorf(update.path, "add "+ref.String()+" to allow_delete, or set each pool's locations instead",
				"changing the cluster's locations would overwrite the locations of %s and delete nodes", ref)
		}
	}
	r.planZoneChanges(update, protectedPools)
}

// planZoneChanges adds zones in one call and, if protectedPools is empty, removes zones in a second. GKE rejects both in one call.
func (r *resource) planZoneChanges(update fieldUpdate, protectedPools []string) {
	desiredZones, currentZones := getList[string](r.desired, update.path), getList[string](r.live, update.path)
	addZoneCall := func(zones []string, notes ...string) {
		update.fields = []report.Field{{Path: update.path, From: toJSONList(currentZones), To: toJSONList(zones)}}
		r.addCall(update, toJSONList(zones), notes...)
		currentZones = zones
	}
	if addedZones := subtractList(desiredZones, currentZones); len(addedZones) > 0 {
		addZoneCall(slices.Concat(currentZones, addedZones))
	}
	switch removedZones := strings.Join(subtractList(currentZones, desiredZones), ", "); {
	case removedZones == "":
	case len(protectedPools) > 0:
		r.addDriftf(update.path, "the nodes in %s are retained; to delete them, add %s to allow_delete", removedZones, strings.Join(protectedPools, ", "))
	default:
		addZoneCall(desiredZones, "the nodes in "+removedZones+" will be deleted")
	}
}

// planBetaAPIsUpdate sends only the added APIs, because GKE rejects one that is already enabled.
func planBetaAPIsUpdate(r *resource, update fieldUpdate) {
	desired, live := getList[string](r.desired, update.path), getList[string](r.live, update.path)
	if len(subtractList(live, desired)) > 0 {
		r.addImmutableError(update.fields[0], "GKE cannot disable a beta API")
		return
	}
	r.addCall(update, toJSONList(subtractList(desired, live)))
}

// planPodRangesUpdate sends the added and the removed range names in separate fields.
func planPodRangesUpdate(r *resource, update fieldUpdate) {
	desired, live := getList[string](r.desired, update.path), getList[string](r.live, update.path)
	added, removed := subtractList(desired, live), subtractList(live, desired)
	body := r.addCall(update, toJSONList(added))
	if len(added) == 0 {
		deleteValues(body, schema.GetParentPath(update.requestPath))
	}
	if len(removed) > 0 {
		setValue(body, "update.removedAdditionalPodRangesConfig.podRangeNames", toJSONList(removed))
	}
}

// planEnableOnlyUpdate plans a boolean field that can change only from false to true.
func planEnableOnlyUpdate(r *resource, update fieldUpdate) {
	if getBool(r.desired, update.path) {
		r.planMergedUpdate(update)
	} else {
		r.addImmutableError(update.fields[0], "GKE cannot disable it")
	}
}

// planFleetUpdate rejects a direct move from one fleet to another.
func planFleetUpdate(r *resource, update fieldUpdate) {
	for _, field := range update.fields {
		if field.Path == "fleet.project" && field.From != nil && field.To != "" {
			r.addErrorf(field.Path, `set it to "" to leave the fleet first`, "%s cannot change in one step", schema.FormatFields(field))
			return
		}
	}
	r.planMergedUpdate(update)
}
