package modeltest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync"

	discovery "k8s.io/api/apidiscovery/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

// kindsByResource has the kinds that memoryServer serves, by their plural.
var kindsByResource = indexKinds(map[string][]string{
	"":                    {"ConfigMap", "Event", "Namespace", "Node", "PersistentVolume", "PersistentVolumeClaim", "Pod", "Secret"},
	"apps":                {"ControllerRevision", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"},
	"autoscaling":         {"HorizontalPodAutoscaler"},
	"batch":               {"CronJob", "Job"},
	"coordination.k8s.io": {"Lease"},
})

func indexKinds(kindsByGroup map[string][]string) map[string]schema.GroupVersionKind {
	index := map[string]schema.GroupVersionKind{}
	for group, names := range kindsByGroup {
		for _, name := range names {
			kind := schema.GroupVersionKind{Group: group, Version: "v1", Kind: name}
			resource, _ := meta.UnsafeGuessKindToResource(kind)
			index[resource.Resource] = kind
		}
	}
	return index
}

// objectKey identifies an object, or with an empty name a collection.
type objectKey struct{ resource, namespace, name string }

var resourcePathPattern = regexp.MustCompile(`^/(?:api|apis/[^/]+)/v1(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?$`)

func parseResourcePath(path string) (key objectKey) {
	if match := resourcePathPattern.FindStringSubmatch(path); match != nil {
		key = objectKey{resource: match[2], namespace: match[1], name: match[3]}
	}
	return key
}

func (k objectKey) getGroupResource() schema.GroupResource {
	return schema.GroupResource{Group: kindsByResource[k.resource].Group, Resource: k.resource}
}

// memoryServer is a Kubernetes API server with server-side apply and watches. It has no defaults, finalizers or pods.
// It opens no socket and starts no goroutine, so it works under testing/synctest.
type memoryServer struct {
	mu      sync.Mutex
	objects map[objectKey]*storedObject
	// events holds every change. The resource version of events[i] is i+1.
	events []storedEvent
	// changed is closed and replaced by each event.
	changed chan struct{}
}

// storedObject is immutable.
type storedObject struct {
	apiObject
	encoded json.RawMessage
}

type storedEvent struct {
	key       objectKey
	eventType watch.EventType
	object    *storedObject
}

func newMemoryServer() *memoryServer {
	return &memoryServer{objects: map[objectKey]*storedObject{}, changed: make(chan struct{})}
}

// RoundTrip implements http.RoundTripper.
func (s *memoryServer) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Request: request}
	key := parseResourcePath(request.URL.Path)
	if request.URL.Query().Has("watch") {
		eventIndex, _ := strconv.Atoi(request.URL.Query().Get("resourceVersion"))
		response.Body = io.NopCloser(&watchStream{server: s, ctx: request.Context(), matches: newMatcher(request, key), eventIndex: eventIndex})
		return response, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	existed := s.objects[key] != nil
	body, err := s.handleRequest(request, key)
	if statusErr, isStatus := errors.AsType[*apierrors.StatusError](err); isStatus {
		status := statusErr.Status()
		status.APIVersion, status.Kind, response.StatusCode = "v1", "Status", int(status.Code)
		body, err = json.Marshal(status)
	} else if request.Method != http.MethodGet && !existed {
		response.StatusCode = http.StatusCreated
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, err
}

func (s *memoryServer) handleRequest(request *http.Request, key objectKey) ([]byte, error) {
	_, isServed := kindsByResource[key.resource]
	switch path := request.URL.Path; {
	case path == "/version":
		return []byte(`{"gitVersion": "v1.34.0"}`), nil
	case path == "/api" || path == "/apis":
		return json.Marshal(newDiscoveryList(path == "/api"))
	case isServed && request.Method != http.MethodGet:
		return s.handleWrite(request, key)
	case isServed && key.name == "":
		return s.listObjects(newMatcher(request, key))
	case s.objects[key] == nil:
		return nil, apierrors.NewNotFound(key.getGroupResource(), key.name)
	}
	return s.objects[key].encoded, nil
}

func newDiscoveryList(isCore bool) (list discovery.APIGroupDiscoveryList) {
	resourcesByGroup := map[string][]discovery.APIResourceDiscovery{}
	for plural, kind := range kindsByResource {
		resource := discovery.APIResourceDiscovery{
			Resource: plural, ResponseKind: new(metav1.GroupVersionKind(kind)), Scope: discovery.ScopeNamespace, Verbs: []string{"list", "delete"},
		}
		if slices.Contains([]string{"Namespace", "Node", "PersistentVolume"}, kind.Kind) {
			resource.Scope = discovery.ScopeCluster
		}
		resourcesByGroup[kind.Group] = append(resourcesByGroup[kind.Group], resource)
	}
	for group, resources := range resourcesByGroup {
		if isCore == (group == "") {
			list.Items = append(list.Items, discovery.APIGroupDiscovery{
				Name: group, Versions: []discovery.APIVersionDiscovery{{Version: "v1", Resources: resources}},
			})
		}
	}
	return list
}

// objectMatcher reports whether an object belongs to the response of a list or a watch.
type objectMatcher func(objectKey, *storedObject) bool

func newMatcher(request *http.Request, collection objectKey) objectMatcher {
	labelSelector, labelErr := labels.Parse(request.URL.Query().Get("labelSelector"))
	fieldSelector, fieldErr := fields.ParseSelector(request.URL.Query().Get("fieldSelector"))
	return func(key objectKey, object *storedObject) bool {
		isInCollection := key.resource == collection.resource && (collection.namespace == "" || key.namespace == collection.namespace)
		return isInCollection && labelErr == nil && fieldErr == nil &&
			labelSelector.Matches(labels.Set(object.GetLabels())) && fieldSelector.Matches(fields.Set{"metadata.name": key.name})
	}
}

func (s *memoryServer) listObjects(matches objectMatcher) ([]byte, error) {
	itemsByName := map[string][]byte{}
	for key, object := range s.objects {
		if matches(key, object) {
			itemsByName[key.namespace+"/"+key.name] = object.encoded
		}
	}
	var items [][]byte
	for _, name := range slices.Sorted(maps.Keys(itemsByName)) {
		items = append(items, itemsByName[name])
	}
	header := `{"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": "` + strconv.Itoa(len(s.events)) + `"}, "items": [`
	return slices.Concat([]byte(header), bytes.Join(items, []byte(",")), []byte("]}")), nil
}

// watchStream is the body of a watch response. It starts at events[eventIndex].
type watchStream struct {
	server     *memoryServer
	ctx        context.Context
	matches    objectMatcher
	eventIndex int
	buffer     bytes.Buffer
}

func (w *watchStream) Read(data []byte) (int, error) {
	for {
		changed := w.bufferNewEvents()
		if w.buffer.Len() > 0 {
			return w.buffer.Read(data)
		}
		select {
		case <-changed:
		case <-w.ctx.Done():
			return 0, w.ctx.Err()
		}
	}
}

func (w *watchStream) bufferNewEvents() (changed <-chan struct{}) {
	w.server.mu.Lock()
	defer w.server.mu.Unlock()
	for _, event := range w.server.events[w.eventIndex:] {
		if w.matches(event.key, event.object) {
			w.buffer.WriteString(`{"type": "` + string(event.eventType) + `", "object": ` + string(event.object.encoded) + "}\n")
		}
	}
	w.eventIndex = len(w.server.events)
	return w.server.changed
}
