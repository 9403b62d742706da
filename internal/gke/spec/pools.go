package spec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/google/schema"
	"github.com/gkeup/gkeup/internal/report"
)

// NewPoolRef returns NodePool/name.
func NewPoolRef(name string) report.Ref { return report.Ref{Kind: "NodePool", Name: name} }

func getPoolRef(pool Message) report.Ref { return NewPoolRef(getString(pool, "name")) }

// findPool returns the pool of cluster that has name, or nil.
func findPool(cluster Message, name string) Message {
	for _, pool := range getList[Message](cluster, "nodePools") {
		if pool["name"] == name {
			return pool
		}
	}
	return nil
}

// listDeclaredPools returns the document's pools, with resource.live unset.
// The top-level nodeConfig and initialNodeCount declare a pool named default-pool.
func (p *planner) listDeclaredPools() (pools []*resource) {
	addPool := func(pool Message, toSpecPath func(path string) string) {
		getSource := func(path string) report.Source { return p.spec.GetSource(toSpecPath(path)) }
		pools = append(pools, &resource{planner: p, fieldTable: getPoolTable(), ref: getPoolRef(pool), getSource: getSource, desired: copyMessage(poolSchema, pool)})
	}
	for index, pool := range getList[Message](p.spec.desired, "nodePools") {
		addPool(pool, func(path string) string { return schema.JoinPath(schema.JoinIndex("nodePools", index), path) })
	}
	if filterSetPaths(clusterSchema, p.spec.desired, "nodeConfig initialNodeCount") != nil {
		pool := Message{"name": "default-pool"}
		for poolField, clusterField := range map[string]string{"config": "nodeConfig", "initialNodeCount": "initialNodeCount"} {
			if value := p.spec.desired[clusterField]; value != nil {
				pool[poolField] = value
			}
		}
		addPool(pool, func(path string) string { return strings.Replace(path, "config", "nodeConfig", 1) })
	}
	return pools
}

// ListPoolNames returns the names of the declared pools.
func (s *Spec) ListPoolNames() (names []string) {
	for _, pool := range (&planner{spec: s}).listDeclaredPools() {
		names = append(names, pool.ref.Name)
	}
	return names
}

// listUserManagedPools returns the pools of cluster, except those of Autopilot and node auto-provisioning.
func listUserManagedPools(cluster Message) []Message {
	return slices.DeleteFunc(getList[Message](cluster, "nodePools"), func(pool Message) bool {
		return getBool(cluster, autopilotPath) || getBool(pool, "autoscaling.autoprovisioned")
	})
}

func (p *planner) planPools() {
	declaredPools := p.listDeclaredPools()
	if getBool(p.rawCluster, autopilotPath) && declaredPools != nil {
		p.cluster.addErrorf("nodePools", "remove the pools from the document", "node pools cannot be declared: GKE manages the pools of an Autopilot cluster")
		return
	}
	for _, pool := range declaredPools {
		if pool.live = findPool(p.cluster.live, pool.ref.Name); pool.live == nil {
			pool.planPoolCreation()
		} else {
			pool.planPoolUpdate()
		}
		pool.addPoolReferences()
	}
	if declaredPools != nil || p.spec.desired["nodePools"] != nil {
		p.planUndeclaredPools(declaredPools)
	}
	p.warnAboutUnaffectedPools(declaredPools)
}

func (p *planner) planUndeclaredPools(declaredPools []*resource) {
	for _, livePool := range listUserManagedPools(p.cluster.live) {
		switch ref := getPoolRef(livePool); {
		case slices.ContainsFunc(declaredPools, func(pool *resource) bool { return pool.ref == ref }):
		case p.canDeleteNodes(ref):
			p.RetiredPools = append(p.RetiredPools, ref.Name)
		default:
			message := "the pool is not in the document and is retained; to drain and delete it, add " + ref.String() + " to allow_delete"
			p.Warnings = append(p.Warnings, Warning{ref, p.spec.GetSource("nodePools"), message})
		}
	}
}

func (r *resource) planPoolCreation() {
	if r.desired["version"] != nil {
		r.desired["version"] = r.resolvePoolVersion()
	}
	change := report.Change{Action: report.Create, Ref: r.ref, Source: r.getSource(""), Notes: []string{r.formatPoolSize(), r.formatImmutableSettings(immutablePoolDefaults)}}
	addBooleanDefaults(poolSchema, r.desired)
	change.Content = copyMessage(poolSchema, r.desired)
	r.Calls = append(r.Calls, Call{Method: CreatePool, Body: Message{"nodePool": r.desired}, Change: change, stage: poolStage})
}

func (r *resource) planPoolUpdate() {
	previousCallCount := len(r.Calls)
	r.inheritPrivateNodes()
	r.ignoreServerLabelsAndTaints()
	r.planFieldUpdates()
	r.reportUndeclaredEntries()
	switch rawPool := findPool(r.rawCluster, r.ref.Name); {
	case rawPool["status"] == "ERROR" && len(r.Calls) == previousCallCount: // An update could resolve the error.
		r.addErrorf("", r.getReplacementHint(), "%s", FormatStatus(rawPool))
	case rawPool["status"] == "RUNNING_WITH_ERROR":
		r.addWarningf("", "%s", FormatStatus(rawPool))
	}
}

// ignoreServerLabelsAndTaints deletes the node labels and taints that GKE added, and that the document does not set,
// from r.live. GKE derives them from other fields, and gcloud and Terraform omit them from updates.
func (r *resource) ignoreServerLabelsAndTaints() {
	const labelsPath, taintsPath = "config.labels", "config.taints"
	maps.DeleteFunc(getMessage(r.live, labelsPath), func(key string, _ any) bool {
		return isServerEntry(poolSchema.GetField(labelsPath), key) && getMessage(r.desired, labelsPath)[key] == nil
	})
	if taints := getList[Message](r.live, taintsPath); taints != nil {
		setValue(r.live, taintsPath, toJSONList(slices.DeleteFunc(taints, func(taint Message) bool {
			isDeclared := slices.ContainsFunc(getList[Message](r.desired, taintsPath), func(desired Message) bool { return desired["key"] == taint["key"] })
			return isServerEntry(poolSchema.GetField(taintsPath), taint) && !isDeclared
		})))
	}
}

// reportUndeclaredEntries reports the taints, node labels and network tags of a pool whose document omits that field.
// They decide which pods and which traffic reach the nodes, and deleting the last line of such a list does not clear it.
func (r *resource) reportUndeclaredEntries() {
	for _, entry := range [][2]string{{"config.labels", "{}"}, {"config.tags", "[]"}, {"config.taints", "[]"}} {
		path, emptyValue := entry[0], entry[1]
		if getValue(r.desired, path) == nil && !schema.IsZeroValue(poolSchema.GetField(path), getValue(r.live, path)) {
			r.addDriftf(path, "retains %s, which the document omits; to clear it, set %[1]s: %s, and otherwise declare it", path, emptyValue)
		}
	}
}

func (r *resource) formatPoolSize() string {
	return fmt.Sprintf("%d x %s per zone", getInt(r.desired, "initialNodeCount"), cmp.Or(getString(r.desired, "config.machineType"), "the default machine type"))
}

// FormatStatus returns the status and the condition messages of a cluster or pool in an API response.
func FormatStatus(rawResource Message) string {
	parts := []string{"status is " + getString(rawResource, "status")}
	for _, condition := range append(getList[Message](rawResource, "conditions"), Message{"message": rawResource["statusMessage"]}) {
		if message := getString(condition, "message"); message != "" && !slices.Contains(parts, message) {
			parts = append(parts, message)
		}
	}
	return strings.Join(parts, ": ")
}

// GetExpectedNodeCounts returns the guaranteed node count of each declared pool. An autoscaler can
// have scaled a pool down to its minimum, unless isNewPool reports that this run created the pool.
func (s *Spec) GetExpectedNodeCounts(rawCluster Message, isNewPool func(name string) bool) map[string]int {
	nodeCounts := map[string]int{}
	for _, declared := range (&planner{spec: s}).listDeclaredPools() {
		pool := findPool(rawCluster, declared.ref.Name)
		zoneCount := cmp.Or(len(getList[string](pool, "locations")), len(getList[string](rawCluster, "locations")), 1)
		nodeCount := getInt(declared.desired, "initialNodeCount") * zoneCount
		if autoscaling := getMessage(pool, "autoscaling"); getBool(autoscaling, "enabled") {
			limit := max(getInt(autoscaling, "minNodeCount")*zoneCount, getInt(autoscaling, "totalMinNodeCount"))
			if isNewPool(declared.ref.Name) {
				limit = max(getInt(autoscaling, "maxNodeCount")*zoneCount, getInt(autoscaling, "totalMaxNodeCount"))
			}
			nodeCount = min(nodeCount, limit)
		}
		nodeCounts[declared.ref.Name] = nodeCount
	}
	return nodeCounts
}
