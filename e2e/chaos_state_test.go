package e2e

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// stateSnapshot maps each existing resource to a description of its state.
type stateSnapshot map[string]string

const absentState = ""

var (
	chaosNamespaces  = schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
	chaosConfigMaps  = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}
	chaosSecrets     = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	chaosServices    = schema.GroupVersionResource{Version: "v1", Resource: "services"}
	chaosClaims      = schema.GroupVersionResource{Version: "v1", Resource: "persistentvolumeclaims"}
	chaosDeployments = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	chaosJobs        = schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}
	chaosLeases      = schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}

	// volatileValuePattern matches the values that differ between iterations: addresses, UIDs, node ports and resource versions.
	volatileValuePattern = regexp.MustCompile(`\d+\.\d+\.\d+\.\d+|[0-9a-f]{8}-[-0-9a-f]{27}|odePort":\d+|=r\d+|gkeup/(key-)?revisions?":"r[^"]+`)
)

// readState reads the state immediately after a successful run, and compares the output lb_ip with the Service.
func (c *chaosClient) readState(t *testing.T, result runResult) stateSnapshot {
	t.Helper()
	c.mu.Lock()
	state := stateSnapshot{"created and deleted": strings.Join(slices.Sorted(slices.Values(c.createsAndDeletes)), "\n")}
	c.mu.Unlock()
	cluster := must(c.GetCluster(chaosClusterName))(t)
	for _, resource := range cluster.ListCloudResources() {
		if strings.Contains(resource, c.namespace+"/") || cluster.IsDeleted() {
			state["cloud"] += "a load balancer or disk\n"
		}
	}
	if cluster.IsDeleted() {
		return state
	}
	for key, path := range map[string]string{"cluster": "status", "pool/blue": "nodePools.blue.status", "pool/green": "nodePools.green.status"} {
		if status, err := c.GKE.DescribeCluster(chaosClusterName, path); err == nil {
			state[key] = status
		}
	}
	if c.getObject(t, chaosNamespaces, c.namespace) != nil {
		state["namespace"] = "exists"
	}
	maps.Copy(state, c.readObjectStates(t))
	if record := c.getObject(t, chaosConfigMaps, chaosRecordName); record != nil {
		state["history"] = c.describeHistory(t, record)
	}
	if service := c.getObject(t, chaosServices, "web"); service != nil && !strings.Contains(formatFieldAsJSON(t, service, "status"), `"`+result.Outputs["lb_ip"]+`"`) {
		t.Errorf("lb_ip is %q, expected an address in the Service status %s", result.Outputs["lb_ip"], formatFieldAsJSON(t, service, "status"))
	}
	return state
}

// describeHistory describes the newest revision in record. Revision numbers are omitted, because a killed run adds a failed one.
func (c *chaosClient) describeHistory(t *testing.T, record *unstructured.Unstructured) string {
	var revisions []struct {
		Status         string
		Images, Chunks []string
	}
	if err := json.Unmarshal([]byte(decodeRecordKey(t, record, "revisions.json.gz")), &revisions); err != nil || len(revisions) == 0 {
		return "no revisions"
	}
	newest := revisions[len(revisions)-1]
	hasContent := len(newest.Chunks) > 0 && !slices.ContainsFunc(newest.Chunks, func(name string) bool { return c.getObject(t, chaosSecrets, name) == nil })
	return fmt.Sprintf("%s, has content: %t, images %v", newest.Status, hasContent, newest.Images)
}

// readObjectStates describes the objects in the client's namespace, except the Secrets that store revisions.
func (c *chaosClient) readObjectStates(t *testing.T) stateSnapshot {
	state, replacements := stateSnapshot{}, []string{c.namespace, "NS"}
	for index, password := range c.canarySecrets {
		replacements = append(replacements, base64.StdEncoding.EncodeToString([]byte(password)), fmt.Sprint("password of step ", index))
	}
	for _, resource := range []schema.GroupVersionResource{chaosDeployments, chaosJobs, chaosServices, chaosClaims, chaosConfigMaps, chaosSecrets, chaosLeases} {
		list, err := c.getAdminClient(t, resource).List(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name!=kube-root-ca.crt", LabelSelector: "!" + revisionLabel})
		if err != nil {
			t.Fatal(err)
		}
		for _, object := range list.Items {
			if hasJobTTL(t, &object) { // expireSeedJob may have deleted it; createsAndDeletes counts its runs
				continue
			}
			text := strings.NewReplacer(replacements...).Replace(describeObjectState(t, &object))
			state[resource.Resource+"/"+object.GetName()] = volatileValuePattern.ReplaceAllString(text, "*")
		}
	}
	return state
}

func describeObjectState(t *testing.T, object *unstructured.Unstructured) string {
	var summary string
	switch object.GetKind() {
	case "Lease":
		return "held by " + formatFieldAsJSON(t, object, "spec", "holderIdentity")
	case "ConfigMap":
		summary = decodeRecordKey(t, object, "objects.json.gz") + decodeRecordKey(t, object, "state.json.gz")
	case "Deployment":
		summary = fmt.Sprintf("revision %s, %s of %s ready, generation %d, observed %s", object.GetAnnotations()["deployment.kubernetes.io/revision"],
			formatFieldAsJSON(t, object, "status", "availableReplicas"), formatFieldAsJSON(t, object, "status", "replicas"), object.GetGeneration(), formatFieldAsJSON(t, object, "status", "observedGeneration"))
	case "Job":
		summary = "succeeded " + formatFieldAsJSON(t, object, "status", "succeeded")
	case "Service":
		summary = fmt.Sprintf("%d addresses", strings.Count(formatFieldAsJSON(t, object, "status"), `"ip"`))
	case "PersistentVolumeClaim":
		summary = formatFieldAsJSON(t, object, "status", "phase")
	}
	return strings.Join([]string{summary, formatFieldAsJSON(t, object, "metadata", "labels"), formatFieldAsJSON(t, object, "metadata", "deletionTimestamp"), formatFieldAsJSON(t, object, "spec"), formatFieldAsJSON(t, object, "data")}, "\n")
}

// formatFieldAsJSON returns the field of object at path.
func formatFieldAsJSON(t *testing.T, object *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	return string(must(json.Marshal(value))(t))
}

// decodeRecordKey returns the JSON at key in a release record, or "" for any other ConfigMap.
func decodeRecordKey(t *testing.T, object *unstructured.Unstructured, key string) string {
	encoded, found, _ := unstructured.NestedString(object.Object, "binaryData", key)
	if !found {
		return ""
	}
	return string(must(io.ReadAll(must(gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded))))(t)))(t))
}

// getAdminClient returns a client that bypasses the proxy.
func (c *chaosClient) getAdminClient(t *testing.T, resource schema.GroupVersionResource) dynamic.ResourceInterface {
	client := c.getControlPlane(t).Clients.Dynamic.Resource(resource)
	if resource == chaosNamespaces {
		return client
	}
	return client.Namespace(c.namespace)
}

// getObject returns nil if the object or the cluster does not exist.
func (c *chaosClient) getObject(t *testing.T, resource schema.GroupVersionResource, name string) *unstructured.Unstructured {
	if cluster, err := c.GetCluster(chaosClusterName); err != nil || cluster.IsDeleted() {
		return nil
	}
	object, err := c.getAdminClient(t, resource).Get(t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		t.Fatal(err)
	}
	return object
}

func (c *chaosClient) deleteObject(t *testing.T, resource schema.GroupVersionResource, name string) {
	err := c.getAdminClient(t, resource).Delete(t.Context(), name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
	if err != nil && !apierrors.IsNotFound(err) {
		t.Fatal(err)
	}
}

// createUnmanagedConfigMap creates an object that has the release's label, as copies made by controllers do, but is not in the release.
func (c *chaosClient) createUnmanagedConfigMap(t *testing.T) {
	const template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: unmanaged, namespace: %[1]s, labels: {gkeup/release: %[1]s.%s}}, data: {owner: another-team}}"
	if err := must(c.GetCluster(chaosClusterName))(t).CreateObjects(fmt.Sprintf(template, c.namespace, chaosReleaseName)); err != nil {
		t.Fatal(err)
	}
}

func (c *chaosClient) deleteUnmanagedConfigMap(t *testing.T) {
	c.deleteObject(t, chaosConfigMaps, "unmanaged")
}

// expireSeedJob deletes the Job seed if it has a TTL, as if that had elapsed.
func (c *chaosClient) expireSeedJob(t *testing.T) {
	if job := c.getObject(t, chaosJobs, "seed"); job != nil && hasJobTTL(t, job) {
		c.deleteObject(t, chaosJobs, "seed")
	}
}

func hasJobTTL(t *testing.T, object *unstructured.Unstructured) bool {
	return formatFieldAsJSON(t, object, "spec", "ttlSecondsAfterFinished") != "null"
}

// shortenLease makes the lock of a killed run expire after 1 s instead of 15 s.
func (c *chaosClient) shortenLease(t *testing.T) {
	_, err := c.getAdminClient(t, chaosLeases).Patch(t.Context(), chaosRecordName, types.MergePatchType, []byte(`{"spec": {"leaseDurationSeconds": 1}}`), metav1.PatchOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		t.Fatal(err)
	}
}
