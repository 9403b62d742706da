package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// readinessEdits has kubectl arguments. The compatible ones leave the declared revision in effect.
var readinessEdits = struct{ conflicting, compatible []string }{
	conflicting: []string{
		"rollout undo deployment/web", "rollout pause deployment/web", "scale deployment/web --replicas=0",
		"set image deployment/web app=app:other", "set env deployment/web MODE=edited", "set env deployment/web MODE-",
		`patch configmap/settings -p {"data":{"version":"edited"}}`, `patch service/web --type=merge -p {"spec":{"ports":[{"port":81}]}}`,
		"delete deployment/web", "delete configmap/settings", "delete service/web",
	},
	compatible: []string{
		`patch deployment/web --subresource=scale --field-manager=kube-controller-manager --type=merge -p {"spec":{"replicas":3}}`,
		"rollout restart deployment/web", "annotate deployment/web note=added", "label service/web note=added",
	},
}

const readinessEditManifests = `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {version: "%[1]s"}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  %[2]s
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: app, image: "app:%[1]s", readinessProbe: {tcpSocket: {port: 80}}, env: [{name: MODE, value: declared}, {name: SANDBOX_READY_AFTER, value: %[3]s}]}
`

// TestPropertySuccessImpliesDeclaredRevision edits a release at random times during a run. The run's wait_for_url succeeds only
// after the last edit, so the state that the final verification reads is the state that the test checks afterwards.
func TestPropertySuccessImpliesDeclaredRevision(t *testing.T) {
	t.Parallel()
	var caseCount, successCount, conflictCount atomic.Int64
	runPropertyCases(t, getCaseCount(12, 200), 4, func(t *testing.T, random *rand.Rand) {
		e, replicas := newSharedEnvironment(t), pickOne(random, "replicas: 2", "")
		e.writeFile(t, "app.yaml", fmt.Sprintf(readinessEditManifests, "v1", replicas, "0s")+"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: obsolete}}")
		e.mustRunGkeup(t, "apply", "-f", "app.yaml", "--release", "app")
		e.writeFile(t, "app.yaml", fmt.Sprintf(readinessEditManifests, "v2", replicas, pickOne(random, "0s", "500ms", "1s")))
		caseCount.Add(1)
		// The case's number decides, so that every seed has both types of case.
		hasConflictingEdit := !strings.HasSuffix(t.Name(), "0") && !strings.HasSuffix(t.Name(), "5")
		edits := pickSubset(random, readinessEdits.compatible...)
		if hasConflictingEdit {
			edits = shuffleSlice(random, append(edits, pickOne(random, readinessEdits.conflicting...)))
		}
		t.Logf("%q, edits: %q", replicas, edits)

		editsDone, results := make(chan struct{}), make(chan runResult, 1)
		barrier := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			select {
			case <-editsDone:
			case <-r.Context().Done():
			}
		}))
		defer barrier.Close()
		go func() {
			results <- e.runGkeup(t.Context(), t, "apply", "-f", "app.yaml", "--release", "app", "--wait-for-url", barrier.URL, "--timeout", "2m")
		}()
		configMaps := e.getControlPlane(t).Clients.Core.ConfigMaps(e.user.Owner)
		pollUntil(10*time.Millisecond, func() bool { // until the run's first write
			return len(results) > 0 || must(configMaps.Get(t.Context(), "settings", metav1.GetOptions{}))(t).Data["version"] == "v2"
		})
		for _, edit := range edits {
			time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)                                  // selects the phase of the run
			_ = e.newCommand(t.Context(), filepath.Join(toolsDir, "kubectl"), strings.Fields(edit)...).Run() // an earlier edit can make it fail
		}
		close(editsDone)

		result := <-results
		_, obsoleteErr := configMaps.Get(t.Context(), "obsolete", metav1.GetOptions{})
		switch isPruned := obsoleteErr != nil; {
		case isPruned != result.OK:
			t.Errorf("ok=%t, but pruned=%t\n%s", result.OK, isPruned, result.Log)
		case result.OK:
			successCount.Add(1)
			if difference := describeRevisionDifference(t, e); difference != "" {
				t.Errorf("exit code 0, but %s\n%s", difference, result.Log)
			}
		case !hasConflictingEdit || result.Failures[0].Reason != "Conflict":
			t.Errorf("unexpected failure:\n%s", result.Log)
		default:
			conflictCount.Add(1)
		}
	})
	if caseCount.Load() > 1 && (successCount.Load() == 0 || conflictCount.Load() == 0) { // -run can select one case
		t.Errorf("expected both outcomes, actual: %d successes and %d conflicts", successCount.Load(), conflictCount.Load())
	}
}

// describeRevisionDifference returns how the live objects and pods differ from revision v2 of readinessEditManifests, or "".
func describeRevisionDifference(t *testing.T, e *testEnvironment) string {
	core, namespace := e.getControlPlane(t).Clients.Core, e.user.Owner
	if settings, err := core.ConfigMaps(namespace).Get(t.Context(), "settings", metav1.GetOptions{}); err != nil || settings.Data["version"] != "v2" {
		return fmt.Sprintf("the ConfigMap has %v (error %v)", settings.Data, err)
	}
	if service, err := core.Services(namespace).Get(t.Context(), "web", metav1.GetOptions{}); err != nil || service.Spec.Ports[0].Port != 80 {
		return fmt.Sprintf("the Service has %v (error %v)", service.Spec.Ports, err)
	}
	isDeclared := func(pod corev1.PodSpec) bool {
		return pod.Containers[0].Image == "app:v2" && slices.Contains(pod.Containers[0].Env, corev1.EnvVar{Name: "MODE", Value: "declared"})
	}
	pods := must(core.Pods(namespace).List(t.Context(), metav1.ListOptions{}))(t).Items
	var deployment appsv1.Deployment
	err := json.Unmarshal([]byte(e.mustRunKubectl(t, "get", "deployment/web", "--ignore-not-found", "-o", "json")), &deployment)
	if err != nil || deployment.Spec.Paused || *deployment.Spec.Replicas == 0 || !isDeclared(deployment.Spec.Template.Spec) {
		return fmt.Sprintf("the Deployment has %v (error %v)", &deployment.Spec, err)
	}
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !isDeclared(pod.Spec) }) {
		return "a pod runs another revision"
	}
	if !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].Ready
	}) {
		return "no pod is ready"
	}
	return ""
}

// healthyRollout has the parameters of a rollout that Kubernetes completes. Each long delay exceeds gkeup's 15 s grace period.
type healthyRollout struct {
	startDelay, shutdownDelay, operatorDelay, secretDelay time.Duration
	hasProbe, hasFullQuota, hasAntiAffinity, hasOperator  bool
}

func generateHealthyRollout(random *rand.Rand) healthyRollout {
	pickDelay := func() time.Duration { return pickOne[time.Duration](random, 0, 2, 18, 18) * time.Second }
	pickFlag := func() bool { return random.IntN(2) == 0 }
	rollout := healthyRollout{pickDelay(), pickDelay(), pickDelay(), pickDelay(), pickFlag(), pickFlag(), pickFlag(), pickFlag()}
	if !isFullRun { // sequential delays would take a minute
		rollout.startDelay, rollout.operatorDelay = min(rollout.startDelay, 2*time.Second), min(rollout.operatorDelay, 2*time.Second)
	}
	return rollout
}

// formatManifests returns revision 1 or 2. Only revision 2 has the operator, and reads the Secret that it creates.
func (r healthyRollout) formatManifests(revision int) string {
	const deployment = `---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {strategy: {rollingUpdate: {maxSurge: %[2]d, maxUnavailable: 1}}, selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {%[3]s containers: [{name: app, image: "app:%[4]d", %[5]s
    env: [{name: SANDBOX_READY_AFTER, value: %[6]s}, {name: SANDBOX_STOP_AFTER, value: %[7]s}]}]}}}}
`
	const probe = "readinessProbe: {tcpSocket: {port: 80}},"
	var manifests, podFields, containerFields string
	podCount, maxSurge, startDelay := 1, 1, time.Duration(0)
	if r.hasProbe {
		containerFields, startDelay = probe, r.startDelay*time.Duration(revision-1)
	}
	if r.hasOperator && revision == 2 {
		manifests = fmt.Sprintf(deployment, "operator", 1, "", 1, probe, r.operatorDelay, "0s")
		podCount, containerFields = 2, containerFields+"envFrom: [{secretRef: {name: generated}}],"
	}
	if r.hasAntiAffinity {
		maxSurge = 0
		podFields = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: web}}, topologyKey: kubernetes.io/hostname}]}},"
	}
	if r.hasFullQuota {
		manifests += fmt.Sprintf("---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: pods}, spec: {hard: {pods: '%d'}}}\n", podCount)
	}
	return manifests + fmt.Sprintf(deployment, "web", maxSurge, podFields, revision, containerFields, startDelay, r.shutdownDelay)
}

// TestPropertyHealthyRolloutSucceeds uses a cluster with one node and no autoscaler, where a scheduling failure can be terminal.
func TestPropertyHealthyRolloutSucceeds(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.GKE.EnableEagerStart()
	owner := newTestEnvironment(s, t.TempDir())
	owner.writeFile(t, "cluster.yaml", `{apiVersion: container.googleapis.com/v1beta1, kind: Cluster, metadata: {name: shop, location: us-central1-a},
  spec: {nodePools: [{name: main, initialNodeCount: 1}]}}`)
	owner.mustRunGkeup(t, "apply", "-f", "cluster.yaml")
	runPropertyCases(t, getCaseCount(6, 60), 10, func(t *testing.T, random *rand.Rand) {
		e, rollout := newTestEnvironment(s, t.TempDir()), generateHealthyRollout(random)
		t.Logf("%+v", rollout)
		args := []string{"apply", "-f", "app.yaml", "-n", e.user.Owner, "--cluster-name", "shop", "--location", "us-central1-a", "--stabilization-period", "1s", "--timeout", "4m"}
		e.writeFile(t, "app.yaml", rollout.formatManifests(1))
		e.mustRunGkeup(t, args...)
		e.writeFile(t, "app.yaml", rollout.formatManifests(2))
		operator := time.AfterFunc(rollout.operatorDelay+rollout.secretDelay, func() { // a failure makes the run fail
			_ = must(s.GetCluster(""))(t).CreateObjects(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: generated, namespace: %s}}", e.user.Owner))
		})
		defer operator.Stop()
		e.mustRunGkeup(t, args...)
		pods := must(e.getControlPlane(t).Clients.Core.Pods(e.user.Owner).List(t.Context(), metav1.ListOptions{LabelSelector: "app=web"}))(t)
		if !slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
			return pod.Spec.Containers[0].Image == "app:2" && pod.Status.Phase == corev1.PodRunning
		}) {
			t.Errorf("expected a running pod of revision 2, actual: %v", pods.Items)
		}
	})
}
