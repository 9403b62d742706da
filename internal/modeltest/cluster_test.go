package modeltest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

const releaseName = "shop"

// processRunner runs gkeup with args until it exits or ctx is cancelled, and returns its exit code. Its requests must go through transport.
type processRunner func(ctx context.Context, transport http.RoundTripper, args []string, stdout, stderr io.Writer) int

// cluster is one namespace of an API server, and a way to run gkeup against it.
type cluster struct {
	t *testing.T
	// transport is the API server. It ignores the host of a request.
	transport    http.RoundTripper
	runProcess   processRunner
	client       dynamic.Interface
	namespace    string
	manifestPath string
	// log has the commands so far, and their stderr.
	log []string
}

func newCluster(t *testing.T, transport http.RoundTripper, runProcess processRunner, namespace string) *cluster {
	client := must(dynamic.NewForConfig(&rest.Config{Host: unusedAddress, Transport: transport, QPS: -1}))(t)
	c := &cluster{t: t, transport: transport, runProcess: runProcess, client: client, namespace: namespace, manifestPath: filepath.Join(t.TempDir(), "app.yaml")}
	object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": namespace}}}
	must(client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}).Create(t.Context(), object, metav1.CreateOptions{}))(t)
	return c
}

func (c *cluster) getResource(resource string) dynamic.ResourceInterface {
	return c.client.Resource(kindsByResource[resource].GroupVersion().WithResource(resource)).Namespace(c.namespace)
}

func (c *cluster) applyObject(object *unstructured.Unstructured, manager string) {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	must(c.getResource(resource.Resource).Apply(c.t.Context(), object.GetName(), object, metav1.ApplyOptions{FieldManager: manager}))(c.t)
}

// patchObject sends a merge patch as kubectl does. The object need not exist.
func (c *cluster) patchObject(resource, name, patch string) {
	_, err := c.getResource(resource).Patch(c.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "kubectl-patch"})
	if !apierrors.IsNotFound(err) {
		requireNoError(c.t, err)
	}
}

// readObjects returns the objects of the namespace that are not terminating: those of users, and the state of gkeup and Helm.
func (c *cluster) readObjects() (objects, state objectSet) {
	objects, state = objectSet{}, objectSet{}
	for _, resource := range []string{"configmaps", "secrets", "persistentvolumeclaims", "deployments", "statefulsets", "jobs"} {
		for _, object := range must(c.getResource(resource).List(c.t.Context(), metav1.ListOptions{}))(c.t).Items {
			switch {
			case object.GetDeletionTimestamp() != nil || object.GetName() == "kube-root-ca.crt":
			case isStateName(object.GetName()):
				state.addObject(&object)
			default:
				objects.addObject(&object)
			}
		}
	}
	return objects, state
}

// waitForJobs waits for the Jobs that a killed or failed run has left. One that ends between a plan and its run makes them differ.
func (c *cluster) waitForJobs() {
	isRunning := func(job unstructured.Unstructured) bool {
		conditions, _, _ := unstructured.NestedSlice(job.Object, "status", "conditions")
		return !slices.ContainsFunc(conditions, func(condition any) bool {
			return slices.Contains([]any{"Complete", "Failed"}, condition.(map[string]any)["type"])
		})
	}
	requireNoError(c.t, wait.PollUntilContextTimeout(c.t.Context(), 100*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		jobs, err := c.getResource("jobs").List(ctx, metav1.ListOptions{})
		return err == nil && !slices.ContainsFunc(jobs.Items, isRunning), err
	}))
}

func isStateName(name string) bool {
	return strings.HasPrefix(name, "gkeup.") || strings.HasPrefix(name, "sh.helm.release.")
}

// objectRef is an object in gkeup's JSON output.
type objectRef struct{ Kind, Name string }

func (r objectRef) getKey() string { return r.Kind + "/" + r.Name }

type change struct {
	objectRef
	Action string
}

// runResult is the JSON output of a run, and the writes that the server accepted from it.
type runResult struct {
	OK, Changed bool
	Changes     []change
	Failures    []struct{ Reason, Message string }
	Objects     []struct {
		objectRef
		Status string
		Drift  []string
	}
	Revisions []struct {
		Revision   int
		Status     string
		RollbackOf int `json:"rollback_of"`
	}

	stderr   string
	writes   []write
	isKilled bool
}

var printedChangePattern = regexp.MustCompile(`(?m)^\S (\w+) [^/ ]+/(\w+)/(\S+)$`)

// listRollbackChanges returns the plan that a failed run has printed for its rollback.
func (r runResult) listRollbackChanges() (changes []change) {
	_, text, _ := strings.Cut(r.stderr, "==> Roll back")
	for _, match := range printedChangePattern.FindAllStringSubmatch(text, -1) {
		changes = append(changes, change{objectRef{match[2], match[3]}, match[1]})
	}
	return changes
}

// runGkeup runs a command for the release. Unless killIndex is 0, it kills the run before that write.
func (c *cluster) runGkeup(killIndex int, args ...string) (result runResult) {
	ctx, kill := context.WithCancel(c.t.Context())
	defer kill()
	var stdout, stderr bytes.Buffer
	recorder := &writeRecorder{next: c.transport, killIndex: killIndex, kill: kill}
	flags := []string{"--namespace", c.namespace, "--release", releaseName, "-o", "json", "--pin-images=false", "--stabilization-period=0s", "--timeout=3m"}
	exitCode := c.runProcess(ctx, recorder, slices.Concat(args, flags), &stdout, &stderr)
	result.stderr, result.writes, result.isKilled = stderr.String(), recorder.getWrites(), ctx.Err() != nil
	c.log = append(c.log, fmt.Sprintf("$ gkeup %s\n%swrites: %v", strings.Join(args, " "), &stderr, result.writes))
	if result.isKilled {
		c.patchObject("leases", "gkeup."+releaseName, `{"spec": {"leaseDurationSeconds": 1}}`)
		return result
	}
	if err := json.Unmarshal(stdout.Bytes(), &result); err != nil || result.OK != (exitCode == 0) {
		c.t.Fatalf("gkeup %q: exit code %d, ok=%t, decode error %v\n%s%s", args, exitCode, result.OK, err, &stdout, &stderr)
	}
	return result
}

// runWithManifests is runGkeup for a command that reads m.
func (c *cluster) runWithManifests(killIndex int, m manifests, args ...string) runResult {
	requireNoError(c.t, os.WriteFile(c.manifestPath, []byte(m.formatDocuments(c.t)), 0o600))
	return c.runGkeup(killIndex, slices.Concat(args, []string{"-f", c.manifestPath})...)
}

// write is a request that the server accepted, other than a dry run.
type write struct {
	objectRef
	isCreate, isDelete bool
	body               string
}

func (w write) String() string {
	switch {
	case w.isCreate:
		return "+" + w.getKey()
	case w.isDelete:
		return "-" + w.getKey()
	}
	return "~" + w.getKey()
}

// writeRecorder is the transport of one run. From its write number killIndex on, no request reaches the server.
type writeRecorder struct {
	next      http.RoundTripper
	killIndex int
	kill      func()

	// mu is held during a write, so that none is in flight once the run is killed.
	mu           sync.Mutex
	attemptCount int
	writes       []write
}

var errKilled = errors.New("the process was killed")

// RoundTrip implements http.RoundTripper.
func (r *writeRecorder) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet || request.URL.Query().Has("dryRun") || strings.Contains(request.URL.Path, "/authorization.k8s.io/") {
		return r.next.RoundTrip(request)
	}
	// With a fake clock, a distinct latency for each object makes the order of concurrent writes, and so a kill, reproducible.
	// gkeup writes its state under a mutex, which would stop that clock.
	if key := parseResourcePath(request.URL.Path); key.name != "" && !isStateName(key.name) {
		time.Sleep(time.Millisecond + time.Duration(crc32.ChecksumIEEE([]byte(request.URL.Path))%1e6))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.attemptCount++; r.killIndex > 0 && r.attemptCount >= r.killIndex {
		r.kill()
		return nil, errKilled
	}
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	request = request.Clone(context.WithoutCancel(request.Context()))
	request.Body = io.NopCloser(bytes.NewReader(body))
	response, err := r.next.RoundTrip(request)
	if err == nil && response.StatusCode < http.StatusMultipleChoices {
		r.writes = append(r.writes, write{getTarget(request, body), response.StatusCode == http.StatusCreated, request.Method == http.MethodDelete, string(body)})
	}
	return response, err
}

func getTarget(request *http.Request, body []byte) objectRef {
	key := parseResourcePath(request.URL.Path)
	var object metav1.PartialObjectMetadata
	if key.name == "" && json.Unmarshal(body, &object) == nil {
		key.name = object.Name
	}
	return objectRef{kindsByResource[key.resource].Kind, key.name}
}

func (r *writeRecorder) getWrites() []write {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.writes)
}
