package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/gkeup/gkeup/e2e/sandbox/controlplane"
	"github.com/gkeup/gkeup/e2e/sandbox/proxy"
)

// lifecycleObserver is the environment of one tool. It reads back from the server every object that the tool has written.
type lifecycleObserver struct {
	*testEnvironment
	controlPlane *controlplane.ControlPlane
	namespace    string

	// previous and previousPods are the last observation.
	previous     map[string]observedChartObject
	previousPods map[types.UID]string

	mu           sync.Mutex
	writtenPaths map[string]bool
	runs         []string
}

// lifecycleEffects is the state after one step, and what the step did. Lists are sorted.
// Objects are named KIND/NAME, with the prefix NAMESPACE/ outside the namespace of the first installation.
type lifecycleEffects struct {
	objects map[string]observedChartObject
	// created are the new objects. deleted are the objects, except hooks, that were deleted or replaced.
	created, deleted []string
	// restarted are the workloads whose pods were all replaced. reconfigured are those that gkeup marked for a restart.
	restarted, reconfigured []string
	// runs are the Jobs and Pods that were created.
	runs []string
}

type observedChartObject struct {
	uid                    types.UID
	isHook, isUnmanagedCRD bool
	configRevisions        string
	content                any // decoded JSON
}

// newLifecycleObserver creates namespace, and that of a second installation, in the cluster of that name.
func newLifecycleObserver(t *testing.T, proxied *proxiedSandbox, clusterName, namespace string) *lifecycleObserver {
	cluster := must(proxied.GetCluster(clusterName))(t)
	o := &lifecycleObserver{
		testEnvironment: newTestEnvironment(proxied.Sandbox, t.TempDir()), controlPlane: must(cluster.GetControlPlane())(t),
		namespace: namespace, writtenPaths: map[string]bool{},
	}
	const namespaces = "{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s-second}}"
	if err := cluster.CreateObjects(fmt.Sprintf(namespaces, namespace)); err != nil {
		t.Fatal(err)
	}
	o.writeFile(t, ".kubeconfig", string(cluster.NewKubeconfig(o.user, namespace)))
	proxied.hooks.Store(o.user.Owner, proxy.Hook(o.recordRequest))
	return o
}

var runPathPattern = regexp.MustCompile(`/((?:jobs|pods)/[^/]+)$`)

func (o *lifecycleObserver) recordRequest(w http.ResponseWriter, request proxy.Request, next http.Handler) {
	if !request.IsWrite() {
		forwardRequest(w, request, next)
		return
	}
	response, objectPath := recordResponse(request, next), request.URL.Path
	defer writeRecordedResponse(w, response)
	var created metav1.PartialObjectMetadata
	if request.Method == http.MethodPost && json.Unmarshal(response.Body.Bytes(), &created) == nil {
		objectPath = path.Join(objectPath, created.Name)
	}
	// Helm's client for its own Secrets receives protobuf.
	isReleaseStorage := releaseStoragePattern.MatchString(objectPath) || request.Method == http.MethodPost && created.Name == ""
	if response.Code >= http.StatusMultipleChoices || isReleaseStorage {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writtenPaths[objectPath] = true
	if match := runPathPattern.FindStringSubmatch(objectPath); match != nil && response.Code == http.StatusCreated {
		o.runs = append(o.runs, match[1])
	}
}

// observeEffects returns the effects since its last call.
func (o *lifecycleObserver) observeEffects(t *testing.T) lifecycleEffects {
	o.mu.Lock()
	defer o.mu.Unlock()
	effects := lifecycleEffects{objects: o.readObjects(t), runs: slices.Sorted(slices.Values(o.runs))}
	effects.created = listMissingKeys(effects.objects, o.previous)
	pods := o.readPodOwners(t)
	for _, ref := range slices.Sorted(maps.Keys(o.previous)) {
		previous, current := o.previous[ref], effects.objects[ref]
		switch {
		case previous.uid != current.uid && !previous.isHook:
			effects.deleted = append(effects.deleted, ref)
		case previous.configRevisions != current.configRevisions:
			effects.reconfigured = append(effects.reconfigured, ref)
		}
		if previous.uid == current.uid && hasReplacedAllPods(ref, o.previousPods, pods) {
			effects.restarted = append(effects.restarted, ref)
		}
	}
	o.previous, o.previousPods, o.runs = effects.objects, pods, nil
	return effects
}

func hasReplacedAllPods(workload string, previous, current map[types.UID]string) (hadPods bool) {
	for uid, owner := range previous {
		if owner == workload && current[uid] != "" {
			return false
		}
		hadPods = hadPods || owner == workload
	}
	return hadPods
}

// readObjects returns the written objects that exist and are not terminating.
func (o *lifecycleObserver) readObjects(t *testing.T) map[string]observedChartObject {
	objects := map[string]observedChartObject{}
	for objectPath := range o.writtenPaths {
		body, err := o.controlPlane.Clients.Core.RESTClient().Get().AbsPath(objectPath).SetHeader("Accept", "application/json").DoRaw(t.Context())
		if apierrors.IsNotFound(err) {
			continue
		}
		var object unstructured.Unstructured
		if err := errors.Join(err, object.UnmarshalJSON(body)); err != nil {
			t.Fatalf("read %s: %v", objectPath, err)
		}
		ref := strings.TrimPrefix(path.Join(object.GetNamespace(), object.GetKind(), object.GetName()), o.namespace+"/")
		if object.GetDeletionTimestamp() == nil {
			objects[ref] = newObservedChartObject(object)
		}
	}
	return objects
}

// readPodOwners returns the workload of each pod of the first installation that is not terminating, except those of Jobs.
func (o *lifecycleObserver) readPodOwners(t *testing.T) map[types.UID]string {
	owners := map[types.UID]string{}
	for _, pod := range must(o.controlPlane.Clients.Core.Pods(o.namespace).List(t.Context(), metav1.ListOptions{}))(t).Items {
		switch owner := metav1.GetControllerOf(&pod); {
		case owner == nil || owner.Kind == "Job" || pod.DeletionTimestamp != nil:
		case owner.Kind == "ReplicaSet":
			owners[pod.UID] = "Deployment/" + strings.TrimSuffix(owner.Name, "-"+pod.Labels["pod-template-hash"])
		default:
			owners[pod.UID] = owner.Kind + "/" + owner.Name
		}
	}
	return owners
}

func newObservedChartObject(object unstructured.Unstructured) observedChartObject {
	annotations := object.GetAnnotations()
	observed := observedChartObject{
		uid: object.GetUID(), isHook: annotations["helm.sh/hook"] != "",
		isUnmanagedCRD: object.GetKind() == "CustomResourceDefinition" && annotations["meta.helm.sh/release-name"] == "",
	}
	observed.configRevisions, _, _ = unstructured.NestedString(object.Object, "spec", "template", "metadata", "annotations", "gkeup/config-revisions")
	if object.GetKind() == "Job" { // one without labels gets those of its template, and gkeup always sets a label
		templateLabels, _, _ := unstructured.NestedStringMap(object.Object, "spec", "template", "metadata", "labels")
		labels := object.GetLabels()
		maps.DeleteFunc(labels, func(key, value string) bool { return templateLabels[key] == value })
		object.SetLabels(labels)
	}
	observed.content = normalizeChartObject(object)
	return observed
}

func decodeRenderedObjects(t *testing.T, stream []byte) map[string]observedChartObject {
	objects := map[string]observedChartObject{}
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(stream)); ; {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return objects
		} else if err != nil {
			t.Fatal(err)
		}
		if object.GetKind() != "" {
			objects[object.GetKind()+"/"+object.GetName()] = newObservedChartObject(object)
		}
	}
}

// serverFieldPattern matches the paths whose values a server or a controller chooses.
var serverFieldPattern = regexp.MustCompile(`^\.metadata\.(managedFields|creationTimestamp|generation|finalizers|annotations\.[\w.]+\.kubernetes\.io/)|` +
	`\.(clusterIPs?|nodePort|healthCheckNodePort|volumeName|caBundle)\b|controller-uid$|^\.metadata\.annotations\.deprecated\.daemonset`)

// trailingBlankLinePattern matches the end of a |+ block, to which Helm 4 appends a line.
var trailingBlankLinePattern = regexp.MustCompile(`\n+$`)

// flattenObjects returns each scalar of objects by "KIND/NAME PATH".
func flattenObjects(objects map[string]observedChartObject) map[string]string {
	fields := map[string]string{}
	var addFields func(ref, fieldPath string, value any)
	addFields = func(ref, fieldPath string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for name, child := range value {
				addFields(ref, fieldPath+"."+name, child)
			}
		case []any:
			for index, child := range value {
				addFields(ref, fmt.Sprintf("%s[%d]", fieldPath, index), child)
			}
		default:
			// A server-side apply by Helm cannot remove serviceAccountName, which the server restores from its alias.
			isDefaultAccount := value == "default" && strings.Contains(fieldPath, ".spec.serviceAccount")
			if !serverFieldPattern.MatchString(fieldPath) && !isDefaultAccount {
				fields[ref+" "+fieldPath] = trailingBlankLinePattern.ReplaceAllString(fmt.Sprint(value), "\n")
			}
		}
	}
	for ref, object := range objects {
		addFields(ref, "", object.content)
	}
	return fields
}
