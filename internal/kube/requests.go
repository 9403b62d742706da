package kube

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// FieldManager is the field manager of all writes. Clusters store it, so it must not change.
const FieldManager = "gkeup"

// The page sizes of a list. Each page costs a round trip, and a small one limits the memory of discarded managedFields.
const defaultPageSize, smallPageSize = 2500, 500

// Query selects objects of one resource.
type Query struct {
	Resource
	// Namespace is empty for the whole cluster.
	Namespace      string
	Labels, Fields string
	// MetadataOnly requests only the metadata of each object.
	MetadataOnly bool
	// OmitManagedFields discards metadata.managedFields, which is more than half of a decoded pod.
	OmitManagedFields bool
}

// WriteOptions modify a write request.
type WriteOptions struct {
	DryRun bool
	// fieldValidation is Strict if empty.
	fieldValidation string
}

func (c *Client) newListRequest(q Query) *rest.Request {
	request := c.rest.Get().AbsPath(q.getCollectionPath(q.Namespace))
	if q.Labels != "" {
		request.Param("labelSelector", q.Labels)
	}
	if q.Fields != "" {
		request.Param("fieldSelector", q.Fields)
	}
	if q.MetadataOnly {
		request.WarningHandlerWithContext(rest.NoWarnings{}) // such a list also covers deprecated kinds that the manifests do not have
		request.SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json")
	}
	return request
}

// ListObjects returns all pages of the objects that match q, and the resource version of the list.
func (c *Client) ListObjects(ctx context.Context, q Query) (objects []*unstructured.Unstructured, resourceVersion string, err error) {
	pageSize := defaultPageSize
	if q.OmitManagedFields {
		pageSize = smallPageSize
	}
	for continueToken := ""; ; {
		request := c.newListRequest(q).Param("limit", strconv.Itoa(pageSize))
		if continueToken != "" {
			request.Param("continue", continueToken)
		}
		page, err := decodeResponse(c.sender.sendRead(ctx, request))
		if err != nil {
			return nil, "", fmt.Errorf("listing %s: %w", q.Plural, err)
		}
		for _, item := range GetMaps(page.Object, "items") {
			item["apiVersion"], item["kind"] = q.ToAPIVersionAndKind()
			if q.OmitManagedFields {
				delete(GetMap(item, "metadata"), "managedFields")
			}
			objects = append(objects, &unstructured.Unstructured{Object: item})
		}
		if continueToken = page.GetContinue(); continueToken == "" {
			return objects, page.GetResourceVersion(), nil
		}
	}
}

// ListLiveObjects is ListObjects for a caller that will watch or delete the objects.
func (c *Client) ListLiveObjects(ctx context.Context, q Query) ([]*Live, error) {
	objects, resourceVersion, err := c.ListObjects(ctx, q)
	lives := make([]*Live, len(objects))
	for i, object := range objects {
		lives[i] = &Live{Unstructured: object, Resource: q.Resource, ObservedResourceVersion: resourceVersion}
	}
	return lives, err
}

// GetObject returns one object, or nil if it is not found.
func (c *Client) GetObject(ctx context.Context, r Resource, namespace, name string) (*unstructured.Unstructured, error) {
	object, err := decodeResponse(c.sender.sendRead(ctx, setObjectPath(c.rest.Get(), r, namespace, name)))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}

// setObjectPath sets the path of request to one object. The request fails if name is not a valid path segment.
func setObjectPath(request *rest.Request, r Resource, namespace, name string) *rest.Request {
	return request.AbsPath(r.getCollectionPath(namespace)).Name(name)
}

// ApplyObject sends a server-side apply that takes ownership of conflicting fields.
func (c *Client) ApplyObject(ctx context.Context, r Resource, u *unstructured.Unstructured, o WriteOptions) (*unstructured.Unstructured, error) {
	// An apply always rejects unknown fields. Strict would only parse the body again to find duplicate keys, which a map cannot have.
	o.fieldValidation = metav1.FieldValidationIgnore
	return c.sender.sendObject(ctx, setObjectPath(c.rest.Patch(types.ApplyYAMLPatchType), r, u.GetNamespace(), u.GetName()).Param("force", "true"), u.Object, o)
}

// CreateObject creates u. If a response is lost, the retry can return AlreadyExists.
func (c *Client) CreateObject(ctx context.Context, r Resource, u *unstructured.Unstructured, o WriteOptions) (*unstructured.Unstructured, error) {
	return c.sender.sendObject(ctx, c.rest.Post().AbsPath(r.getCollectionPath(u.GetNamespace())), u.Object, o)
}

// UpdateObject replaces u at its resource version. If a response is lost, the retry can return Conflict.
func (c *Client) UpdateObject(ctx context.Context, r Resource, u *unstructured.Unstructured, o WriteOptions) (*unstructured.Unstructured, error) {
	return c.sender.sendObject(ctx, setObjectPath(c.rest.Put(), r, u.GetNamespace(), u.GetName()), u.Object, o)
}

// PatchObject sends a JSON merge patch for u.
func (c *Client) PatchObject(ctx context.Context, r Resource, u *unstructured.Unstructured, patch map[string]any) (*unstructured.Unstructured, error) {
	return c.sender.sendObject(ctx, setObjectPath(c.rest.Patch(types.MergePatchType), r, u.GetNamespace(), u.GetName()), patch, WriteOptions{})
}

// DryRunPatchObject returns the result that PatchObject would have, and stores nothing.
func (c *Client) DryRunPatchObject(ctx context.Context, r Resource, u *unstructured.Unstructured, patch map[string]any) (*unstructured.Unstructured, error) {
	return c.sender.sendObject(ctx, setObjectPath(c.rest.Patch(types.MergePatchType), r, u.GetNamespace(), u.GetName()), patch, WriteOptions{DryRun: true})
}

func newDeleteOptions(u *unstructured.Unstructured) metav1.DeleteOptions {
	return metav1.DeleteOptions{
		Preconditions:     metav1.NewUIDPreconditions(string(u.GetUID())),
		PropagationPolicy: new(metav1.DeletePropagationBackground), // the default for a Job orphans its pods
	}
}

// EvictPod requests the eviction of pod. It returns nil if the pod is already deleted or its namespace is terminating.
func (c *Client) EvictPod(ctx context.Context, pod *unstructured.Unstructured) error {
	_, err := c.sender.sendObject(ctx, setObjectPath(c.rest.Post(), Pods, pod.GetNamespace(), pod.GetName()).SubResource("eviction"), map[string]any{
		"apiVersion": "policy/v1", "kind": "Eviction", "deleteOptions": newDeleteOptions(pod),
		"metadata": map[string]string{"namespace": pod.GetNamespace(), "name": pod.GetName()},
	}, WriteOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) || apierrors.HasStatusCause(err, "NamespaceTerminating") {
		return nil
	}
	return err
}

// LogOptions selects the tail of one container's log.
type LogOptions struct {
	Container string
	LineCount int
	// Previous selects the container's previous instance.
	Previous bool
}

// GetLogLines returns the last lines of a container's log. It does not retry, so that an unreachable kubelet does not delay a diagnosis.
func (c *Client) GetLogLines(ctx context.Context, pod *unstructured.Unstructured, options LogOptions) ([]string, error) {
	const maxLogBytes = 64 << 10
	ctx, cancel := context.WithTimeout(ctx, initialRequestTimeout)
	defer cancel()
	body, err := setObjectPath(c.rest.Get(), Pods, pod.GetNamespace(), pod.GetName()).SubResource("log").SetHeader("Accept", "*/*").
		Param("container", options.Container).Param("previous", strconv.FormatBool(options.Previous)).
		Param("tailLines", strconv.Itoa(options.LineCount)).Param("limitBytes", strconv.Itoa(maxLogBytes)).DoRaw(ctx)
	// After the runtime has removed the container, the kubelet returns this message as the log.
	if err != nil || len(body) == 0 || bytes.HasPrefix(body, []byte("unable to retrieve container logs")) {
		return nil, err
	}
	lines := strings.Split(strings.TrimRight(string(body), "\n"), "\n")
	if len(body) >= maxLogBytes { // truncation can split a secret, and a part of one is not masked
		lines = lines[:len(lines)-1]
	}
	return lines, nil
}
