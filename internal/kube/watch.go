package kube

import (
	"context"
	"errors"
	"io"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	kubejson "sigs.k8s.io/json"

	"github.com/gkeup/gkeup/internal/task"
)

// ReleaseLabel identifies the release of each applied object. Clusters store it, so it must not change.
const ReleaseLabel = "gkeup/release"

const (
	// watchTimeout limits each watch request, so that a dead connection is replaced.
	watchTimeout = 20 * time.Second
	// maxRejectedWatches is the number of consecutive 429 responses after which a watcher polls. Connect Gateway allows ten watches per fleet.
	maxRejectedWatches = 5
	// minClusterWideNamespaces is the namespace count from which one cluster-wide request replaces a request per namespace.
	minClusterWideNamespaces = 4
)

// Live is the last observed state of an object in the cluster.
type Live struct {
	Object
	Resource Resource
	// ObservedResourceVersion is the resource version up to which Object is known to be current.
	ObservedResourceVersion string
	// Written is set once this run has created or changed the object.
	Written bool
	// Previous is the object before this run updated it, or nil.
	Previous *unstructured.Unstructured
	// AppliedAt is when this run last applied the object, if it has.
	AppliedAt time.Time
	// WasAwaited is true once a readiness wait of this run has watched the object.
	WasAwaited bool
}

// WatchEvent reports a change of a watched object.
type WatchEvent struct {
	Live *Live
	// Object is the new state. If Deleted is true, it is the final state, or nil if that was not observed.
	Object  *unstructured.Unstructured
	Deleted bool
	// Err is set if the object can no longer be watched.
	Err error
}

// forEachScope calls visitScope concurrently with q restricted to each of namespaces. From
// minClusterWideNamespaces on, it first calls it with q unrestricted, and returns that result unless it is Forbidden.
func forEachScope(ctx context.Context, q Query, namespaces []string, visitScope func(Query) error) error {
	if len(namespaces) >= minClusterWideNamespaces {
		if err := visitScope(q); !apierrors.IsForbidden(err) {
			return err
		}
	}
	// task.ForEach limits concurrency, and a watch runs indefinitely.
	errs := make([]error, len(namespaces))
	var goroutines sync.WaitGroup
	for i, namespace := range namespaces {
		scoped := q
		scoped.Namespace = namespace
		goroutines.Go(func() { errs[i] = visitScope(scoped) })
	}
	goroutines.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errors.Join(errs...)
}

// WatchObjects sends each later state of objects to events until stop is called.
// It resumes after a closed watch and after a restart of the server.
func (c *Client) WatchObjects(ctx context.Context, objects []*Live) (events <-chan WatchEvent, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	sink := make(chan WatchEvent, task.MaxConcurrency)
	byResource := map[Resource]map[string][]watchedObject{}
	for _, live := range objects {
		if byResource[live.Resource] == nil {
			byResource[live.Resource] = map[string][]watchedObject{}
		}
		namespace := live.GetNamespace()
		byResource[live.Resource][namespace] = append(byResource[live.Resource][namespace], watchedObject{
			live, GetID(live.Unstructured), live.GetUID(), GetLabel(live.Unstructured, ReleaseLabel), live.ObservedResourceVersion,
		})
	}
	var goroutines sync.WaitGroup
	for resource, byNamespace := range byResource {
		goroutines.Go(func() { c.watchResource(ctx, resource, byNamespace, sink) })
	}
	return sink, func() { cancel(); goroutines.Wait() }
}

// watchedObject copies the fields of a Live that a watcher reads, because the caller modifies the Live concurrently.
type watchedObject struct {
	live                     *Live
	id                       ID
	uid                      types.UID
	release, resourceVersion string
}

func (c *Client) watchResource(ctx context.Context, resource Resource, byNamespace map[string][]watchedObject, sink chan<- WatchEvent) {
	var namespaces []string
	var allObjects []watchedObject
	for namespace, objects := range byNamespace {
		namespaces, allObjects = append(namespaces, namespace), append(allObjects, objects...)
	}
	_ = forEachScope(ctx, Query{Resource: resource}, namespaces, func(q Query) error { // errors are sent as events
		objects, isClusterWide := byNamespace[q.Namespace], q.Namespace == "" && resource.Namespaced
		if isClusterWide {
			objects = allObjects
		}
		w := newWatcher(c, q, objects, sink)
		err := w.runWatchLoop(ctx)
		if isClusterWide && apierrors.IsForbidden(err) {
			return err
		}
		if apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err) || apierrors.IsTooManyRequests(err) {
			err = w.pollObjects(ctx)
		}
		w.sendEvent(ctx, WatchEvent{Live: objects[0].live, Err: err})
		return nil
	})
}

// watcher watches a set of objects through one query.
type watcher struct {
	client  *Client
	query   Query
	objects map[ID]*watchedObject
	version string // the resource version of the next watch; if empty, a list comes first
	sink    chan<- WatchEvent
}

func newWatcher(c *Client, q Query, objects []watchedObject, sink chan<- WatchEvent) *watcher {
	w := &watcher{client: c, query: q, objects: map[ID]*watchedObject{}, version: objects[0].resourceVersion, sink: sink}
	release := objects[0].release
	for _, object := range objects {
		w.objects[object.id] = &object
		if isNewerVersion(w.version, object.resourceVersion) {
			w.version = object.resourceVersion
		}
		if object.release != release {
			release = ""
		}
	}
	if len(objects) == 1 {
		w.query.Fields = "metadata.name=" + fields.EscapeValue(objects[0].id.Name)
	} else if release != "" {
		w.query.Labels = ReleaseLabel + "=" + release
	}
	return w
}

// isNewerVersion reports whether resource version a is later than b, or the two cannot be compared.
func isNewerVersion(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err != nil || order > 0
}

// runWatchLoop lists and watches until a terminal error, maxRejectedWatches or the end of ctx.
func (w *watcher) runWatchLoop(ctx context.Context) error {
	for rejectionCount := 0; ; {
		var err error
		if w.version == "" {
			err = w.relistObjects(ctx)
		} else {
			err = w.streamEvents(ctx)
		}
		if rejectionCount++; !apierrors.IsTooManyRequests(err) {
			rejectionCount = 0
		}
		switch {
		case apierrors.IsResourceExpired(err), apierrors.IsGone(err), apierrors.IsNotFound(err) && w.version != "":
			w.version = ""
			continue
		case err != nil && !IsTransientError(err), rejectionCount == maxRejectedWatches:
			return err
		}
		if err := task.SleepContext(ctx, 200*time.Millisecond); err != nil {
			return err
		}
	}
}

func (w *watcher) relistObjects(ctx context.Context) error {
	objects, version, err := w.client.ListObjects(ctx, w.query)
	if err != nil {
		return err
	}
	found := map[ID]*unstructured.Unstructured{}
	for _, object := range objects {
		found[GetID(object)] = object
	}
	for id := range w.objects {
		w.observeObject(ctx, id, found[id], found[id] == nil)
	}
	w.version = version
	return nil
}

func (w *watcher) streamEvents(ctx context.Context) error {
	watchCtx, cancel := context.WithTimeout(ctx, watchTimeout+time.Second)
	defer cancel()
	stream, err := w.client.newListRequest(w.query).Param("watch", "true").Param("allowWatchBookmarks", "true").MaxRetries(0).
		Param("resourceVersion", w.version).Param("timeoutSeconds", strconv.Itoa(int(watchTimeout.Seconds()))).Stream(watchCtx)
	if err != nil {
		return err
	}
	defer stream.Close()
	for decoder := kubejson.NewDecoderCaseSensitivePreserveInts(stream); ; {
		var event map[string]any
		err := decoder.Decode(&event)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		object := &unstructured.Unstructured{Object: GetMap(event, "object")}
		switch eventType := watch.EventType(GetField[string](event, "type")); eventType {
		case watch.Error:
			return apierrors.FromObject(object)
		case watch.Added, watch.Modified, watch.Deleted:
			w.observeObject(ctx, GetID(object), object, eventType == watch.Deleted)
		}
		w.version = object.GetResourceVersion()
	}
}

// pollObjects reads the objects every second, for a user who is forbidden to watch them, or also to list them.
func (w *watcher) pollObjects(ctx context.Context) error {
	for {
		err := w.relistObjects(ctx)
		if err != nil && !IsTransientError(err) {
			err = w.getEachObject(ctx)
		}
		if err != nil && !IsTransientError(err) && !apierrors.IsForbidden(err) { // a restarting server returns Forbidden until it has loaded RBAC
			return err
		}
		if err := task.SleepContext(ctx, time.Second); err != nil {
			return err
		}
	}
}

func (w *watcher) getEachObject(ctx context.Context) (lastErr error) {
	for id := range w.objects {
		if object, err := w.client.GetObject(ctx, w.query.Resource, id.Namespace, id.Name); err != nil {
			lastErr = err
		} else {
			w.observeObject(ctx, id, object, object == nil)
		}
	}
	return lastErr
}

// observeObject sends an event for current, unless it is not newer than the initial state of the object:
// a watch can replay events from before this run's write, when the previous revision was ready.
func (w *watcher) observeObject(ctx context.Context, id ID, current *unstructured.Unstructured, isDeleted bool) {
	known := w.objects[id]
	if known == nil || current != nil && !isNewerVersion(current.GetResourceVersion(), known.resourceVersion) {
		return
	}
	if current != nil && current.GetUID() != known.uid {
		current, isDeleted = nil, true
	}
	if isDeleted {
		delete(w.objects, id)
	}
	w.sendEvent(ctx, WatchEvent{Live: known.live, Object: current, Deleted: isDeleted})
}

func (w *watcher) sendEvent(ctx context.Context, event WatchEvent) {
	if ctx.Err() != nil {
		return
	}
	select {
	case w.sink <- event:
	case <-ctx.Done():
	}
}
