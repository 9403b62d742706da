package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
)

// deploymentEdits are the changes to a manifest or a live object that the local comparison must detect. Each is valid after any other.
var deploymentEdits = []func(*rand.Rand, *appsv1.Deployment, *corev1.Container){
	func(random *rand.Rand, _ *appsv1.Deployment, container *corev1.Container) {
		container.Image = pickOne(random, "app:1", "app:2")
	},
	func(random *rand.Rand, _ *appsv1.Deployment, container *corev1.Container) {
		container.Args = pickSubset(random, "-a", "-b", "-c")
	},
	func(random *rand.Rand, _ *appsv1.Deployment, container *corev1.Container) {
		container.Stdin = pickOne(random, true, false)
	},
	func(random *rand.Rand, _ *appsv1.Deployment, container *corev1.Container) {
		container.Env = pickSubset(random, corev1.EnvVar{Name: "A", Value: "1"}, corev1.EnvVar{Name: "B", Value: pickOne(random, "", "2")}, corev1.EnvVar{Name: "C"})
	},
	func(random *rand.Rand, _ *appsv1.Deployment, container *corev1.Container) {
		container.Env = shuffleSlice(random, container.Env)
	},
	func(random *rand.Rand, _ *appsv1.Deployment, container *corev1.Container) {
		container.Ports = pickSubset(random, corev1.ContainerPort{ContainerPort: 53, Protocol: pickOne(random, "", corev1.ProtocolTCP)},
			corev1.ContainerPort{ContainerPort: 53, Protocol: corev1.ProtocolUDP}, corev1.ContainerPort{ContainerPort: 80})
	},
	func(random *rand.Rand, _ *appsv1.Deployment, container *corev1.Container) {
		container.Resources.Requests = pickOne(random, nil, corev1.ResourceList{"cpu": resource.MustParse(pickOne(random, "1", "500m"))})
	},
	func(random *rand.Rand, _ *appsv1.Deployment, container *corev1.Container) {
		container.SecurityContext = pickOne(random, nil, &corev1.SecurityContext{}, &corev1.SecurityContext{RunAsNonRoot: new(pickOne(random, true, false))})
	},
	func(random *rand.Rand, _ *appsv1.Deployment, container *corev1.Container) {
		container.ImagePullPolicy = pickOne(random, "", corev1.PullAlways, corev1.PullIfNotPresent)
	},
	func(random *rand.Rand, deployment *appsv1.Deployment, _ *corev1.Container) {
		deployment.Spec.Replicas = pickOne(random, nil, new(int32(0)), new(int32(1)))
	},
	func(random *rand.Rand, deployment *appsv1.Deployment, _ *corev1.Container) {
		deployment.Spec.Template.Annotations = pickOne(random, nil, map[string]string{"a": pickOne(random, "", "1")}, map[string]string{"a": "1", "b": "2"})
	},
	func(random *rand.Rand, deployment *appsv1.Deployment, _ *corev1.Container) {
		deployment.Spec.Template.Spec.NodeSelector = pickOne(random, nil, map[string]string{"a": "1"}, map[string]string{"a": "1", "b": "2"})
	},
	func(random *rand.Rand, deployment *appsv1.Deployment, _ *corev1.Container) {
		deployment.Spec.Template.Spec.Tolerations = pickSubset(random, corev1.Toleration{Key: "a"}, corev1.Toleration{Key: "b"})
	},
	func(random *rand.Rand, deployment *appsv1.Deployment, _ *corev1.Container) {
		deployment.Finalizers = pickSubset(random, "example.com/a", "example.com/b")
	},
	func(random *rand.Rand, deployment *appsv1.Deployment, _ *corev1.Container) {
		deployment.Spec.Template.Spec.Containers = shuffleSlice(random, deployment.Spec.Template.Spec.Containers)
	},
}

func editDeployment(random *rand.Rand, deployment *appsv1.Deployment) {
	containers := deployment.Spec.Template.Spec.Containers
	pickOne(random, deploymentEdits...)(random, deployment, &containers[random.IntN(len(containers))])
}

// TestPlan_AgreesWithDryRunOfEveryObject checks that the plan skips the dry run only of objects that an apply would not change.
func TestPlan_AgreesWithDryRunOfEveryObject(t *testing.T) {
	t.Parallel()
	const seed, objectCount, roundCount = 1, 40, 8
	random, e := rand.New(rand.NewPCG(seed, 0)), newSharedEnvironment(t)
	admin := *e.getControlPlane(t).Admin
	admin.QPS = -1
	deployments := must(appsclient.NewForConfig(&admin))(t).Deployments(e.user.Owner)
	manifests := make([]*appsv1.Deployment, objectCount)
	for i := range manifests {
		manifests[i] = newComparisonDeployment(fmt.Sprint("app-", i))
	}
	writeManifests := func() {
		for _, deployment := range manifests {
			e.writeFile(t, "manifests/"+deployment.Name+".json", string(must(json.Marshal(deployment))(t)))
		}
	}
	changedCount, localCount := 0, 0
	for range roundCount {
		writeManifests()
		e.mustRunGkeup(t, "apply", "--wait=false")
		for _, manifest := range manifests {
			if random.IntN(2) == 0 {
				editDeployment(random, manifest)
			}
			if random.IntN(2) == 0 {
				editLiveDeployment(t, random, deployments, manifest.Name)
			}
		}
		writeManifests()
		earlierRequestCount := len(must(e.ListRequests(e.user.Owner))(t))
		isPlanned := map[string]bool{}
		for _, change := range e.mustRunGkeup(t, "plan", "--wait=false").Changes {
			isPlanned[change.Name] = true
		}
		dryRunNames := map[string]bool{}
		for _, request := range must(e.ListRequests(e.user.Owner))(t)[earlierRequestCount:] {
			if request.IsDryRun() {
				dryRunNames[request.Object.Name] = true
			}
		}
		localCount += objectCount - len(dryRunNames)
		for _, manifest := range manifests {
			isChanged := hasDryRunDifference(t, deployments, manifest)
			if isChanged != isPlanned[manifest.Name] {
				t.Fatalf("seed %d: %s: expected planned=%t, actual: %t\n%s", seed, manifest.Name, isChanged, isPlanned[manifest.Name], must(json.Marshal(manifest))(t))
			}
			if isChanged {
				changedCount++
			}
		}
	}
	if t.Logf("of %d cases, %d changed and %d needed no dry run", objectCount*roundCount, changedCount, localCount); changedCount < objectCount || localCount < objectCount {
		t.Errorf("expected at least %d cases of each type", objectCount)
	}
}

func newComparisonDeployment(name string) *appsv1.Deployment {
	labels := map[string]string{"app": name}
	return &appsv1.Deployment{
		APIVersion: "apps/v1", Kind: "Deployment",
		Name: name, Labels: map[string]string{"gkeup/release": "unnamed"},
		Spec: appsv1.DeploymentSpec{Paused: true, Strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}, Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "one", Image: "app:1"}, {Name: "two", Image: "app:1"}}},
		}},
	}
}

func editLiveDeployment(t *testing.T, random *rand.Rand, deployments appsclient.DeploymentInterface, name string) {
	live := must(deployments.Get(t.Context(), name, metav1.GetOptions{}))(t)
	editDeployment(random, live)
	live.ResourceVersion = ""
	must(deployments.Update(t.Context(), live, metav1.UpdateOptions{FieldManager: pickOne(random, "kubectl-edit", "controller")}))(t)
}

func hasDryRunDifference(t *testing.T, deployments appsclient.DeploymentInterface, manifest *appsv1.Deployment) bool {
	live := must(deployments.Get(t.Context(), manifest.Name, metav1.GetOptions{}))(t)
	applied := must(deployments.Patch(t.Context(), manifest.Name, types.ApplyYAMLPatchType, must(json.Marshal(manifest))(t),
		metav1.PatchOptions{FieldManager: "gkeup", Force: new(true), DryRun: []string{metav1.DryRunAll}}))(t)
	return !reflect.DeepEqual(live.Spec, applied.Spec) || !reflect.DeepEqual(live.Finalizers, applied.Finalizers)
}
