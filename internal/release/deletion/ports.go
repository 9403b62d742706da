package deletion

import (
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
)

// ResolvePortConflicts makes each of obsolete that holds a port which one of objects needs a prerequisite of that object.
// Such a deletion is an outage, so it needs allow_delete.
func ResolvePortConflicts(d *Decider, objects, obsolete []*plan.Object) {
	for _, holder := range obsolete {
		if holder.Action != report.Delete || holder.ID.GroupKind != kube.Service && holder.ID.GroupKind != kube.DaemonSet {
			continue
		}
		ports := listExclusivePorts(holder.LiveContent())
		for _, object := range objects {
			if len(ports) == 0 || object.ID.GroupKind != holder.ID.GroupKind || !object.IsWritten() {
				continue
			}
			needed := listExclusivePorts(object.Desired.Unstructured)
			index := slices.IndexFunc(needed, func(port string) bool { return slices.Contains(ports, port) })
			if index >= 0 && hasSamePlacement(object.Desired.Unstructured, holder.LiveContent()) {
				resolvePortConflict(d, object, holder, needed[index])
			}
		}
	}
}

func resolvePortConflict(d *Decider, object, holder *plan.Object, port string) {
	target := plan.NewTarget(holder.LiveContent())
	target.IsInUse, target.IsEphemeral = true, d.isEphemeral
	if kube.HasErrorSubstring(object.Rejection, "already allocated") {
		object.MarkUnchecked(holder.ID.String() + " still holds its port")
	}
	if denial := d.CheckDeletion(target); denial != nil {
		object.Rejectf("choose another port; or, to delete the old object first, which interrupts it, set allow_delete: "+denial.Pattern,
			"needs %s, which %s holds until it is pruned", port, holder.ID)
	} else if !holder.IsDeletedFirst {
		holder.IsDeletedFirst = true
		holder.Notes = []string{"deleted first, because its successor needs its port"}
		object.Prerequisites = append(object.Prerequisites, holder)
	}
}

// listExclusivePorts returns the node ports of a Service, or the host ports of a DaemonSet.
func listExclusivePorts(object *unstructured.Unstructured) (ports []string) {
	spec := kube.GetPodSpec(object)
	for _, port := range kube.GetMaps(object.Object, "spec.ports") {
		if number := kube.GetField[int64](port, "nodePort"); number != 0 {
			ports = append(ports, fmt.Sprint("nodePort ", number))
		}
	}
	for _, container := range kube.ListContainers(spec) {
		for _, port := range kube.GetMaps(container, "ports") {
			number := kube.GetField[int64](port, "hostPort")
			if kube.GetField[bool](spec, "hostNetwork") {
				number = kube.GetField[int64](port, "containerPort")
			}
			if number != 0 {
				ports = append(ports, fmt.Sprint("hostPort ", number))
			}
		}
	}
	return ports
}

// hasSamePlacement reports whether two DaemonSets certainly share nodes. It is true for Services.
func hasSamePlacement(x, y *unstructured.Unstructured) bool {
	getPlacement := func(object *unstructured.Unstructured) []map[string]any {
		spec := kube.GetPodSpec(object)
		return slices.DeleteFunc([]map[string]any{kube.GetMap(spec, "nodeSelector"), kube.GetMap(spec, "affinity.nodeAffinity")},
			func(constraint map[string]any) bool { return len(constraint) == 0 })
	}
	xPlacement, yPlacement := getPlacement(x), getPlacement(y)
	return len(xPlacement) == 0 || len(yPlacement) == 0 || reflect.DeepEqual(xPlacement, yPlacement)
}
