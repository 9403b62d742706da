package modeltest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strconv"
	"sync"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
)

// apiObject is an object of a built-in Go type. As on a real server, its encoding omits zero values.
type apiObject interface {
	metav1.Object
	runtime.Object
}

var getTypeConverter = sync.OnceValue(func() managedfields.TypeConverter { return applyconfigurations.NewTypeConverter(scheme.Scheme) })

func newFieldManager(kind schema.GroupVersionKind) (*managedfields.FieldManager, error) {
	return managedfields.NewDefaultFieldManager(getTypeConverter(), scheme.Scheme, scheme.Scheme, scheme.Scheme, kind, kind.GroupVersion(), "", nil)
}

func (s *memoryServer) handleWrite(request *http.Request, key objectKey) ([]byte, error) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	if request.Method == http.MethodDelete {
		return s.deleteObject(key, body)
	}
	live, isApply := s.objects[key], request.Header.Get("Content-Type") == string(types.ApplyYAMLPatchType)
	if live == nil && !isApply && request.Method != http.MethodPost {
		return nil, apierrors.NewNotFound(key.getGroupResource(), key.name)
	}
	object, err := mergeRequest(request, key, live, body)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	key.name = object.GetName()
	object.SetNamespace(key.namespace)
	switch {
	case live == nil && s.objects[key] != nil:
		return nil, apierrors.NewAlreadyExists(key.getGroupResource(), key.name)
	case live == nil && object.GetUID() != "":
		return nil, newConflict(key)
	case live == nil:
		object.SetUID(types.UID(fmt.Sprint("uid-", len(s.events))))
		object.SetCreationTimestamp(metav1.Now().Rfc3339Copy())
		object.SetGeneration(1)
	default:
		if err := prepareUpdate(key, live.apiObject, object); err != nil {
			return nil, err
		}
	}
	encoded, err := json.Marshal(object)
	if err != nil || request.URL.Query().Has("dryRun") || live != nil && string(encoded) == string(live.encoded) {
		return encoded, err
	}
	stored, err := s.storeObject(key, object)
	return stored.encoded, cmp.Or(err, s.runController(key, object.DeepCopyObject().(apiObject)))
}

// mergeRequest returns the result of a create, an update, a merge patch or an apply, with its managedFields. live may be nil.
func mergeRequest(request *http.Request, key objectKey, live *storedObject, body []byte) (apiObject, error) {
	kind, manager := kindsByResource[key.resource], request.URL.Query().Get("fieldManager")
	fieldManager, err := newFieldManager(kind)
	if err != nil {
		return nil, err
	}
	empty, err := scheme.Scheme.New(kind)
	if err != nil {
		return nil, err
	}
	empty.GetObjectKind().SetGroupVersionKind(kind)
	previous, result := empty.DeepCopyObject(), empty
	if live != nil {
		previous = live.DeepCopyObject()
	}
	switch types.PatchType(request.Header.Get("Content-Type")) {
	case types.ApplyYAMLPatchType:
		var configuration unstructured.Unstructured
		if err = configuration.UnmarshalJSON(body); err == nil {
			result, err = fieldManager.Apply(previous, &configuration, manager, request.URL.Query().Has("force"))
		}
	case types.MergePatchType:
		if body, err = jsonpatch.MergePatch(live.encoded, body); err != nil {
			return nil, err
		}
		fallthrough
	default:
		if err = json.Unmarshal(body, result); err == nil {
			result, err = fieldManager.Update(previous, result, manager)
		}
	}
	if err != nil {
		return nil, err
	}
	result.GetObjectKind().SetGroupVersionKind(kind)
	return result.(apiObject), nil
}

func newConflict(key objectKey) error {
	return apierrors.NewConflict(key.getGroupResource(), key.name, errors.New("the object has been modified"))
}

// prepareUpdate checks the preconditions and the immutable fields of object, and sets the metadata that the server maintains.
func prepareUpdate(key objectKey, live, object apiObject) error {
	if cmp.Or(object.GetResourceVersion(), live.GetResourceVersion()) != live.GetResourceVersion() || cmp.Or(object.GetUID(), live.GetUID()) != live.GetUID() {
		return newConflict(key)
	}
	if violation := validateImmutableFields(live, object); violation != nil {
		return apierrors.NewInvalid(kindsByResource[key.resource].GroupKind(), key.name, field.ErrorList{violation})
	}
	object.SetUID(live.GetUID())
	object.SetResourceVersion(live.GetResourceVersion())
	object.SetCreationTimestamp(live.GetCreationTimestamp())
	object.SetGeneration(live.GetGeneration())
	if spec := getSpec(live); spec.IsValid() && !reflect.DeepEqual(spec.Interface(), getSpec(object).Interface()) {
		object.SetGeneration(live.GetGeneration() + 1)
	}
	return nil
}

func getSpec(object apiObject) reflect.Value {
	return reflect.ValueOf(object).Elem().FieldByName("Spec")
}

func validateImmutableFields(live, object apiObject) *field.Error {
	switch live := live.(type) {
	case *corev1.ConfigMap:
		if live.Immutable != nil && *live.Immutable && !reflect.DeepEqual(live.Data, object.(*corev1.ConfigMap).Data) {
			return field.Forbidden(field.NewPath("data"), "field is immutable when `immutable` is set")
		}
	case *batchv1.Job:
		if !reflect.DeepEqual(live.Spec.Template, object.(*batchv1.Job).Spec.Template) {
			return field.Invalid(field.NewPath("spec", "template"), "", "field is immutable")
		}
	}
	return nil
}

func (s *memoryServer) deleteObject(key objectKey, body []byte) ([]byte, error) {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{}}
	if err := json.Unmarshal(body, &options); err != nil {
		return nil, err
	}
	live := s.objects[key]
	if live == nil {
		return nil, apierrors.NewNotFound(key.getGroupResource(), key.name)
	}
	if uid := options.Preconditions.UID; uid != nil && *uid != live.GetUID() {
		return nil, newConflict(key)
	}
	delete(s.objects, key)
	_, err := s.publishEvent(key, watch.Deleted, live.DeepCopyObject().(apiObject))
	return []byte(`{"apiVersion": "v1", "kind": "Status", "status": "Success"}`), err
}

func (s *memoryServer) storeObject(key objectKey, object apiObject) (stored *storedObject, err error) {
	eventType := watch.Modified
	if s.objects[key] == nil {
		eventType = watch.Added
	}
	s.objects[key], err = s.publishEvent(key, eventType, object)
	return s.objects[key], err
}

func (s *memoryServer) publishEvent(key objectKey, eventType watch.EventType, object apiObject) (*storedObject, error) {
	object.SetResourceVersion(strconv.Itoa(len(s.events) + 1))
	encoded, err := json.Marshal(object)
	stored := &storedObject{object, encoded}
	s.events = append(s.events, storedEvent{key, eventType, stored})
	close(s.changed)
	s.changed = make(chan struct{})
	return stored, err
}
