package spec

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gkeup/gkeup/internal/google/schema"
	"github.com/gkeup/gkeup/internal/report"
)

// resource is the desired and the live state of the cluster or of one node pool.
type resource struct {
	*planner
	*fieldTable
	ref report.Ref
	// getSource returns the source location of a path that is relative to the resource.
	getSource     func(path string) report.Source
	desired, live Message
}

// fieldUpdate is the set of changed fields that one route updates.
type fieldUpdate struct {
	route
	// path is the key of route in fieldTable.routes.
	path   string
	fields []report.Field
}

// planFieldUpdates plans the calls for the fields that differ, and adds an error for each immutable one.
func (r *resource) planFieldUpdates() {
	var updates []fieldUpdate
	for _, field := range rules.DiffValues(r.root, r.desired, r.live, "") {
		field = r.maskOldValue(field)
		path, route := r.findRoute(field.Path)
		violation := findModeViolation(r.live, field.Path, field.To)
		switch index := slices.IndexFunc(updates, func(u fieldUpdate) bool { return u.path == path || route.batch != "" && u.batch == route.batch }); {
		case path == "":
			r.addImmutableError(field, "GKE sets it at creation only")
		case isImmutableOnAutopilot(r.live, field.Path):
			r.addImmutableError(field, "an Autopilot cluster accepts it at creation only")
		case violation != "":
			r.addErrorf(field.Path, "remove it", "%s %s", field.Path, violation)
		case index < 0:
			updates = append(updates, fieldUpdate{route, path, []report.Field{field}})
		default:
			updates[index].fields = append(updates[index].fields, field)
		}
	}
	for _, update := range updates {
		if update.planCustomUpdate != nil {
			update.planCustomUpdate(r, update)
		} else {
			r.planMergedUpdate(update)
		}
	}
}

// getMergedValue returns the request value for the field at path.
func (r *resource) getMergedValue(path string) any {
	return mergeValues(r.root.GetField(path), getValue(r.desired, path), getValue(r.live, path))
}

// planMergedUpdate plans one call with the merged values of update's fields and of their companions, and returns its body.
func (r *resource) planMergedUpdate(update fieldUpdate) Message {
	value := r.getMergedValue(update.path)
	if update.disableStage != defaultStage && (getValue(r.desired, update.path+".enabled") == false || schema.IsZeroValue(r.root.GetField(update.path), value)) {
		update.stage = update.disableStage
	}
	body := r.addCall(update, value)
	for _, field := range update.fields {
		path, route := r.findRoute(field.Path)
		for _, otherPath := range append(strings.Fields(route.companionPaths), path) {
			if otherPath != update.path && r.getMergedValue(otherPath) != nil {
				setValue(body, r.routes[otherPath].requestPath, r.getMergedValue(otherPath))
			}
		}
	}
	deleteUndeclaredFields(getMessage(body, update.requestPath), getMessage(r.desired, update.path), update.mergeDepth)
	if update.batch == machineBatch {
		r.normalizeDiskFields(body)
	}
	return body
}

// deleteUndeclaredFields deletes the fields that desired lacks from request, in its first depth message levels.
func deleteUndeclaredFields(request, desired Message, depth int) {
	if depth == 0 {
		return
	}
	deleteValues(request, subtractList(schema.GetSortedKeys(request), schema.GetSortedKeys(desired))...)
	for name := range request {
		deleteUndeclaredFields(getMessage(request, name), getMessage(desired, name), depth-1)
	}
}

// normalizeDiskFields encodes diskSizeGb as the string that UpdateNodePoolRequest requires, moves the legacy disk
// fields into bootDisk if request has both, and omits live Hyperdisk settings if the disk type is a Persistent Disk.
func (r *resource) normalizeDiskFields(request Message) {
	if size, isNumber := request["diskSizeGb"].(float64); isNumber {
		request["diskSizeGb"] = strconv.Itoa(int(size))
	}
	for _, alias := range fieldAliases["NodeConfig"] {
		if request["bootDisk"] != nil && request[alias.legacyPath] != nil {
			setValue(request, alias.currentPath, request[alias.legacyPath])
			delete(request, alias.legacyPath)
		}
	}
	for _, path := range []string{"bootDisk.provisionedIops", "bootDisk.provisionedThroughput"} {
		if strings.HasPrefix(getString(request, "bootDisk.diskType"), "pd-") && getValue(r.desired, "config."+path) == nil {
			deleteValues(request, path)
		}
	}
}

// addCall appends a call that sends value at update.requestPath, and returns its body for further changes.
func (r *resource) addCall(update fieldUpdate, value any, notes ...string) Message {
	body := Message{}
	setValue(body, update.requestPath, value)
	switch {
	case update.method == SetLabels:
		body["labelFingerprint"] = getString(r.rawCluster, "labelFingerprint")
	case update.method == SetMaintenancePolicy:
		setValue(body, "maintenancePolicy.resourceVersion", getString(r.rawCluster, "maintenancePolicy.resourceVersion"))
	case update.method == UpdateCluster && r != r.cluster:
		setValue(body, "update.desiredNodePoolId", r.ref.Name)
	}
	change := report.Change{Action: report.Update, Ref: r.ref, Source: r.getSource(update.path), Fields: update.fields, Notes: notes}
	r.addSideEffects(&change)
	r.Calls = append(r.Calls, Call{Method: update.method, Body: body, Change: change, stage: update.stage})
	return body
}

func (r *resource) addErrorf(path, hint, format string, args ...any) {
	r.errs = append(r.errs, &report.Failure{
		Ref: r.ref, Source: r.getSource(path), Reason: report.Rejected, Message: fmt.Sprintf(format, args...), Hint: hint,
	})
}

func (r *resource) addWarningf(path, format string, args ...any) {
	r.Warnings = append(r.Warnings, Warning{r.ref, r.getSource(path), fmt.Sprintf(format, args...)})
}

// addDriftf adds a warning, and reports the field at path as drift.
func (r *resource) addDriftf(path, format string, args ...any) {
	r.addWarningf(path, format, args...)
	if len(r.Drift) == 0 || r.Drift[len(r.Drift)-1].Ref != r.ref {
		r.Drift = append(r.Drift, report.Drift{Ref: r.ref, Source: r.getSource("")})
	}
	r.Drift[len(r.Drift)-1].Fields = append(r.Drift[len(r.Drift)-1].Fields, path)
}

func (r *resource) addImmutableError(field report.Field, reason string) {
	r.addErrorf(field.Path, r.getReplacementHint(), "%s cannot change in place: %s", schema.FormatFields(field), reason)
}

func (r *resource) getReplacementHint() string {
	if r == r.cluster {
		return "gkeup never replaces a cluster: restore the value, or create a cluster with another name"
	}
	return "rename the pool, and add " + r.ref.String() + " to allow_delete: the old pool is drained after the new one is ready"
}
