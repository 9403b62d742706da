package e2e

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/gkeup/gkeup/e2e/sandbox/proxy"
)

// TestManifests_MatchKubectlForCorpora applies real manifests, and compares the
// requests with kubectl's objects. Their webhooks and APIService would disturb
// other tests, so they use a separate control plane.
func TestManifests_MatchKubectlForCorpora(t *testing.T) {
	if !hasSharedDir() {
		t.Skip("the corpora are not beside the checkout")
	}
	t.Parallel()
	corporaDir, recorder := filepath.Join(sharedDir, "corpora"), &applyRecorder{}
	e := newTestEnvironment(newSandbox(t), t.TempDir())
	e.writeFile(t, ".kubeconfig", string(must(e.StartCluster("corpora"))(t).NewKubeconfig(e.user, "in-default")))
	e.Proxy.SetHook(recorder.recordRequest)
	for _, name := range []string{"cassandra", "online-boutique", "online-boutique-kustomize", "ingress-nginx", "kube-prometheus"} {
		t.Run(name, func(t *testing.T) {
			directory, namespace := filepath.Join(corporaDir, name), "in-"+name
			e.mustRunKubectl(t, "create", "namespace", namespace)
			e.mustRunGkeup(t, "apply", "-f", directory, "-n", namespace, "--wait=false")
			actual := decodeComparableObjects(t, recorder.takeBodies())

			args := []string{"create", "--dry-run=client", "--validate=false", "-R", "-f", directory, "-o", "json"}
			if strings.HasSuffix(name, "kustomize") {
				args = []string{"kustomize", directory}
			}
			// Discovery lists a new CRD shortly after the server starts to serve it.
			_ = wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, 30*time.Second, true, func(ctx context.Context) (bool, error) {
				return e.newCommand(ctx, filepath.Join(toolsDir, "kubectl"), args...).Run() == nil, nil
			})
			expected := decodeComparableObjects(t, []byte(e.mustRunKubectl(t, args...)))
			if len(actual) != len(expected) || len(expected) == 0 {
				t.Errorf("sent %d objects; kubectl has %d", len(actual), len(expected))
			}
			for id := range expected {
				if !reflect.DeepEqual(actual[id], expected[id]) {
					t.Errorf("%s:\n  sent    %.2000s\n  kubectl %.2000s", id, fmt.Sprint(actual[id]), fmt.Sprint(expected[id]))
				}
			}
		})
	}
	t.Run("hello-app", func(t *testing.T) {
		result := e.runGkeup(t.Context(), t, "apply", "-f", filepath.Join(corporaDir, "hello-app"))
		for _, fileName := range []string{"web-deployment", "web-computeclass-deployment", "web-service-static-ip", "web-service-load-balancer"} {
			if result.OK || !strings.Contains(result.Log, fileName+".yaml:18") {
				t.Errorf("the error does not name %s: %s", fileName, result.Log)
			}
		}
		if sent := recorder.takeBodies(); len(sent) > 0 {
			t.Errorf("sent %s", sent)
		}
	})
}

// decodeComparableObjects decodes stream, and removes the fields that gkeup changes by design.
func decodeComparableObjects(t *testing.T, stream []byte) map[string]map[string]any {
	t.Helper()
	objects := map[string]map[string]any{}
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(stream), 4096); ; {
		var u unstructured.Unstructured
		if err := decoder.Decode(&u); errors.Is(err, io.EOF) {
			return objects
		} else if err != nil {
			t.Fatal(err)
		}
		if namespace := u.GetNamespace(); strings.HasPrefix(namespace, "in-") {
			u.SetNamespace("")
		}
		for _, field := range []string{"labels", "annotations"} {
			entries, _, _ := unstructured.NestedStringMap(u.Object, "metadata", field)
			maps.DeleteFunc(entries, func(key, _ string) bool { return strings.HasPrefix(key, "gkeup/") })
			u.Object["metadata"].(map[string]any)[field] = fmt.Sprintf("%q", entries)
		}
		plain, _, _ := unstructured.NestedStringMap(u.Object, "stringData")
		for key, value := range plain {
			_ = unstructured.SetNestedField(u.Object, base64.StdEncoding.EncodeToString([]byte(value)), "data", key)
		}
		delete(u.Object, "stringData")
		maps.DeleteFunc(u.Object, func(_ string, value any) bool { return value == nil }) // kubectl apply omits a null too
		objects[u.GetNamespace()+"/"+u.GetKind()+"/"+u.GetName()] = u.Object
	}
}

// applyRecorder records the bodies of apply requests, except dry runs.
type applyRecorder struct {
	mutex sync.Mutex
	sent  []byte
}

func (r *applyRecorder) recordRequest(w http.ResponseWriter, request proxy.Request, next http.Handler) {
	if request.IsWrite() && strings.HasPrefix(request.Header.Get("Content-Type"), "application/apply-patch") {
		body, _ := io.ReadAll(request.Body) // a short body fails the apply
		request.Body = io.NopCloser(bytes.NewReader(body))
		r.mutex.Lock()
		r.sent = append(r.sent, body...)
		r.mutex.Unlock()
	}
	next.ServeHTTP(w, request.Request)
}

func (r *applyRecorder) takeBodies() (sent []byte) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	sent, r.sent = r.sent, nil
	return sent
}
