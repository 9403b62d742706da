package spec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/google/schema"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/report"
)

// This file describes the consequences of a call that its changed fields do not show.

const (
	nodeRecreationNote      = "nodes will be recreated"
	controlPlaneRestartNote = "the control plane may restart; a zonal one is unavailable meanwhile"

	localSSDPaths = `config.localSsdCount config.localNvmeSsdBlockConfig.localSsdCount config.ephemeralStorageConfig.localSsdCount
		config.ephemeralStorageLocalSsdConfig.localSsdCount config.ephemeralStorageLocalSsdConfig.dataCacheCount`
)

// getSideEffectNotes returns the notes for a change to path.
func (t *fieldTable) getSideEffectNotes(path string) (notes []string) {
	if _, recreatesNodes := schema.FindLongestPrefix(t.nodeRecreationPaths, path); recreatesNodes {
		notes = append(notes, nodeRecreationNote)
	}
	if _, restartsControlPlane := schema.FindLongestPrefix(t.controlPlaneRestartPaths, path); restartsControlPlane {
		notes = append(notes, controlPlaneRestartNote)
	}
	return notes
}

// canDeleteNodes reports whether the deletion policy allows the plan to delete pool, its nodes or their local data.
// A pool is never ephemeral: a cluster with a ttl can have pools that another document declares.
func (p *planner) canDeleteNodes(pool report.Ref) bool {
	return p.Deletions.CheckDeletion(policy.Target{Ref: pool, Group: policy.GKEGroup}) == nil
}

// addSideEffects sets the notes and RecreatesNodes of change from its fields. It adds an error
// for each pool whose local SSDs the change would erase without permission.
func (r *resource) addSideEffects(change *report.Change) {
	var recreatingField report.Field
	for _, field := range change.Fields {
		notes := r.getSideEffectNotes(field.Path)
		if slices.Contains(notes, nodeRecreationNote) {
			change.RecreatesNodes, recreatingField = true, field
		}
		change.Notes = append(change.Notes, subtractList(notes, change.Notes)...)
	}
	for _, pool := range listUserManagedPools(r.cluster.live) {
		switch ref := getPoolRef(pool); {
		case !change.RecreatesNodes, r != r.cluster && r.ref != ref, filterSetPaths(poolSchema, pool, localSSDPaths) == nil:
		case r.canDeleteNodes(ref):
			change.Notes = append(change.Notes, "the local SSDs of "+ref.String()+" will be erased")
		default:
			r.addErrorf(recreatingField.Path, "if their data is not needed, add "+ref.String()+" to allow_delete",
				"changing %s recreates nodes, which erases the local SSDs of %s", schema.FormatFields(recreatingField), ref)
		}
	}
}

// listPoolVersionNotes names the pools that stay on an older version after the control plane is upgraded to version.
func (p *planner) listPoolVersionNotes(version string) (notes []string) {
	for _, pool := range listUserManagedPools(p.cluster.live) {
		ref, liveVersion := getPoolRef(pool), getString(pool, "version")
		declaredVersion := getString(findPool(p.spec.desired, ref.Name), "version")
		if compareVersions(liveVersion, version) < 0 && compareVersions(declaredVersion, liveVersion) <= 0 {
			notes = append(notes, fmt.Sprintf("%s stays on %s until GKE upgrades it; to upgrade it now, set its version", ref, liveVersion))
		}
	}
	return notes
}

// formatImmutableSettings lists the immutable fields that the document sets for the new resource r,
// and the default of each path in defaults that it omits.
func (r *resource) formatImmutableSettings(defaults Message) string {
	const maxValueLength = 80
	var settings []string
	for _, field := range rules.DiffValues(r.root, r.desired, Message{}, "") {
		// nodeConfig, initialNodeCount and nodePools have no route, but declare pools.
		if _, isImmutable := schema.FindLongestPrefix(r.immutablePaths, field.Path); field.Path != "name" && (isImmutable || isImmutableOnAutopilot(r.desired, field.Path)) {
			value := schema.FormatValue(field.To)
			if len(value) > maxValueLength {
				value = "..."
			}
			settings = append(settings, field.Path+"="+value)
		}
	}
	for _, path := range schema.GetSortedKeys(defaults) {
		if isUnspecified(r.root.GetField(path), getValue(r.desired, path)) {
			settings = append(settings, path+"="+schema.FormatValue(defaults[path])+" (default)")
		}
	}
	return "immutable after creation: " + strings.Join(settings, ", ")
}

func isImmutableOnAutopilot(cluster Message, path string) bool {
	return getBool(cluster, autopilotPath) && slices.Contains(autopilotImmutablePaths, path)
}

// The defaults of the immutable fields that users most often need to change later.
var (
	immutablePoolDefaults      = Message{"config.serviceAccount": "default", "config.spot": false}
	immutableStandardDefaults  = Message{"network": "default", datapathPath: "LEGACY_DATAPATH", "defaultMaxPodsConstraint.maxPodsPerNode": "110"}
	immutableAutopilotDefaults = Message{"network": "default", autoprovisionedDefaultsPath + ".serviceAccount": "default"}
)
