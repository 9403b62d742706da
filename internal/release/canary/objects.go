package canary

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
)

const (
	trackLabel   = "gkeup/track"
	trackValue   = "canary"
	hostVariable = "GKEUP_CANARY_HOST"
)

// referenceKinds maps each key of a pod spec under which an object is named to the kind of that object.
var referenceKinds = map[string]schema.GroupKind{
	"configMap": kube.ConfigMap, "configMapRef": kube.ConfigMap, "configMapKeyRef": kube.ConfigMap,
	"secret": kube.Secret, "secretRef": kube.Secret, "secretKeyRef": kube.Secret, "imagePullSecrets": kube.Secret,
}

// builder creates the Temporary objects of one canary.
type builder struct {
	planner
	*plan.Canary
	// copies maps each changed ConfigMap and Secret to its copy.
	copies map[*plan.Object]*plan.Object
}

// getFinalContent returns object as it is after the run, which includes the fields that other managers own.
func getFinalContent(object *plan.Object) *unstructured.Unstructured {
	if object.Result == nil || object.Rejection != nil || object.Action == report.Replace {
		return object.Desired.Unstructured
	}
	return object.Result
}

// formatName returns STABLE-canary[-SUFFIX], shortened to a valid name of a Service or a Job. It is the same in every plan.
func formatName(stableName, suffix string) string {
	name := strings.TrimSuffix(stableName+"-canary-"+suffix, "-")
	if len(name) <= validation.DNS1123LabelMaxLength && !strings.Contains(name, ".") {
		return name
	}
	return fmt.Sprintf("%.54s-%.4x", strings.ReplaceAll(name, ".", "-"), sha256.Sum256([]byte(name)))
}

// newObject returns a Temporary object with content, the labels of original, and no other metadata:
// an annotation or a finalizer could address a controller, or prevent the deletion.
func (b builder) newObject(original *plan.Object, resource kube.Resource, suffix string, content map[string]any) *plan.Object {
	desired := resource.NewObject(b.Stable.ID.Namespace, formatName(b.Stable.ID.Name, suffix))
	desired.SetLabels(original.Desired.GetLabels())
	for key, value := range content {
		if desired.Object[key] == nil && key != "status" {
			desired.Object[key] = value
		}
	}
	id := kube.GetID(desired)
	object := &plan.Object{
		Action: report.Create, Ref: id.GetRef(), Source: original.Source, Chart: original.Chart,
		ID: id, Role: plan.Temporary, Desired: original.Desired, Resource: resource, ReadResource: resource,
		Stage: plan.GetStage(desired), Entry: plan.NewEntry(id),
	}
	object.Desired.Unstructured = desired
	// What a killed run leaves is neither a committed nor a declared object, so its deletion triggers no hook and no guard.
	object.Entry.IsCanary, object.Entry.IsRetained, object.Entry.Uncommitted = true, true, plan.UncommittedCreation
	object.Entry.Order = int(object.Stage)
	return object
}

// newWorkload returns a copy of original whose pods read copies of the changed configuration, and that has its other dependencies.
func (b builder) newWorkload(original *plan.Object, suffix string) *plan.Object {
	spec := runtime.DeepCopyJSON(kube.GetMap(getFinalContent(original).Object, "spec"))
	b.redirectReferences(kube.GetMap(spec, "template.spec"), schema.GroupKind{})
	workload := b.newObject(original, original.Resource, suffix, map[string]any{"spec": spec})
	workload.DependsOn = slices.DeleteFunc(slices.Clone(original.DependsOn), func(id kube.ID) bool { return b.copies[b.byID[id]] != nil })
	workload.DependsOnCharts = original.DependsOnCharts
	return workload
}

// redirectReferences replaces the name of each changed ConfigMap and Secret below node with that of its copy.
// kind is that of the object that node itself names, or zero.
func (b builder) redirectReferences(node any, kind schema.GroupKind) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			b.redirectReferences(item, kind)
		}
	case map[string]any:
		for key, value := range node {
			name, _ := value.(string)
			config := b.byID[kube.ID{GroupKind: kind, Namespace: b.Stable.ID.Namespace, Name: name}]
			if (key == "name" || key == "secretName") && config != nil && b.isChangedUnder(b.Stable, config) {
				node[key] = b.getCopy(config).ID.Name
			}
			b.redirectReferences(value, referenceKinds[key])
		}
	}
}

// getCopy returns the copy of config. Its first call adds that to Prerequisites, which stay sorted.
func (b builder) getCopy(config *plan.Object) *plan.Object {
	if b.copies[config] == nil {
		copied := b.newObject(config, config.Resource, config.ID.Name, getFinalContent(config).Object)
		copied.Notes = []string{"the canary's copy of " + config.ID.Kind + "/" + config.ID.Name}
		b.copies[config] = copied
		b.Prerequisites = append(b.Prerequisites, copied)
		slices.SortFunc(b.Prerequisites, func(x, y *plan.Object) int { return cmp.Compare(x.ID.String(), y.ID.String()) })
	}
	return b.copies[config]
}

// newDeployment also sets HeldConfigs. The pods keep all declared labels, so that Services, policies and the autoscaler match them.
func (b builder) newDeployment() *plan.Object {
	deployment := b.newWorkload(b.Stable, "")
	b.HeldConfigs = plan.Filter(b.objects, func(config *plan.Object) bool { return b.copies[config] != nil })
	content := kube.WithField(deployment.Desired.Unstructured, b.PodCount, "spec", "replicas")
	content = kube.WithField(content, trackValue, "spec", "selector", "matchLabels", trackLabel)
	deployment.Desired.Unstructured = kube.WithField(content, trackValue, "spec", "template", "metadata", "labels", trackLabel)
	return deployment
}

// newService returns a Service of only the canary's pods, with the ports of the stable Services and of the containers. Without ports, it is headless.
func (b builder) newService() *plan.Object {
	deployment := b.Deployment.Desired.Unstructured
	var ports []any
	isAdded := map[string]bool{}
	addPort := func(source map[string]any, number int64) {
		protocol := cmp.Or(kube.GetField[string](source, "protocol"), "TCP")
		if name := fmt.Sprint(strings.ToLower(protocol), "-", number); !isAdded[name] {
			isAdded[name] = true
			ports = append(ports, kube.WithValue(map[string]any{"name": name, "protocol": protocol, "port": number}, source["targetPort"], "targetPort"))
		}
	}
	for _, service := range plan.Filter(b.objects, func(object *plan.Object) bool { return selectsPods(object.Desired.Unstructured, deployment) }) {
		for _, port := range kube.GetMaps(service.Desired.Object, "spec.ports") {
			addPort(port, kube.GetField[int64](port, "port"))
		}
	}
	for _, container := range kube.ListContainers(kube.GetPodSpec(deployment)) {
		for _, port := range kube.GetMaps(container, "ports") {
			addPort(port, kube.GetField[int64](port, "containerPort"))
		}
	}
	spec := map[string]any{"selector": kube.GetMap(deployment.Object, "spec.template.metadata.labels"), "ports": ports}
	if len(ports) == 0 {
		spec = map[string]any{"selector": spec["selector"], "clusterIP": "None"}
	}
	resource := kube.Resource{GroupVersionKind: kube.Service.WithVersion("v1"), Plural: "services", Namespaced: true}
	service := b.newObject(b.Stable, resource, "", map[string]any{"spec": spec})
	service.Notes = []string{"selects only the canary's pods, for its checks"}
	return service
}

// newCheck returns the Job that runs declared against service. It has no TTL, which could delete its result.
func (b builder) newCheck(declared, service *plan.Object) *plan.Object {
	job := b.newWorkload(declared, declared.Name)
	job.Notes = []string{"runs Job/" + declared.Name + " against the canary"}
	delete(kube.GetMap(job.Desired.Object, "spec"), kube.JobTTLField)
	host := map[string]any{"name": hostVariable, "value": service.ID.Name + "." + service.ID.Namespace + ".svc"}
	for _, container := range kube.ListContainers(kube.GetPodSpec(job.Desired.Unstructured)) {
		env := []any{host} // first, so that other variables can refer to it
		for _, variable := range kube.GetMaps(container, "env") {
			if variable["name"] != hostVariable {
				env = append(env, variable)
			}
		}
		container["env"] = env
	}
	return job
}
