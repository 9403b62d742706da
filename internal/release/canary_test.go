package release

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/ssa"
)

const (
	readsSettings = "containers: [{name: app, envFrom: [{configMapRef: {name: settings}}]}]"
	oldSettings   = "ConfigMap/settings;; data: {mode: old}"
	newSettings   = "ConfigMap/settings;; data: {mode: new}"
)

// formatCanaryDeployment returns a Deployment of 4 pods in the notation of parseObject. annotations may be "".
func formatCanaryDeployment(name, annotations, podSpec string) string {
	const format = "Deployment/%s; gkeup/canary: 20%%, %s; spec: {replicas: 4, template: {metadata: {labels: {app: %[1]s}}, spec: {%[3]s}}}"
	return fmt.Sprintf(format, name, annotations, podSpec)
}

// buildCanaryPlan is buildPlan with canaries, and with a fake server that reports the path of each changed field.
// The recorded objects whose names contain "canary" are leftovers.
func (c planCase) buildCanaryPlan(t *testing.T) (*plan.Plan, error) {
	t.Helper()
	desired, live := c.newDesired(t, c.declared), c.newLiveState(t)
	desired.UsesCanaries = true
	for i := range live.Record.Entries {
		if entry := &live.Record.Entries[i]; strings.Contains(entry.Name, "canary") {
			entry.IsCanary, entry.IsRetained, entry.Uncommitted = true, true, plan.UncommittedCreation
		}
	}
	resolved, err := Resolve(desired, live, "")
	if err != nil {
		t.Fatal(err)
	}
	for {
		p, err := Build(desired, resolved, live, Options{Wait: true})
		if live.IsComplete() {
			return p, err
		}
		for query := range live.Missing.Lists {
			var result kube.ListResult
			for id, object := range live.Objects {
				if id.GroupKind == query.GroupKind() && (query.Fields == "" || query.Fields == "metadata.name="+id.Name) {
					result.Objects = append(result.Objects, object.Unstructured)
				}
			}
			live.Lists[query] = result
		}
		for key, request := range live.Missing.DryRuns {
			live.DryRuns[key] = ssa.Prediction{}
			if key.Type == snapshot.DryRunUpdate {
				fields := ssa.Diff(kube.WithField(request.Live, nil, "metadata"), kube.WithField(request.Desired, nil, "metadata"))
				live.DryRuns[key] = ssa.Prediction{Live: request.Live, Result: request.Desired, Fields: fields}
			}
		}
		clear(live.Missing.Lists)
		clear(live.Missing.DryRuns)
	}
}

func TestBuild_OrdersCanaries(t *testing.T) {
	oldWeb, newWeb := formatCanaryDeployment("web", "", "hostname: v1"), formatCanaryDeployment("web", "", "hostname: v2")
	for name, test := range map[string]struct {
		planCase
		expected []string
	}{
		"a new Deployment has none":  {planCase{declared: []string{newWeb}}, []string{"apply web"}},
		"a change of scale has none": {planCase{declared: []string{strings.Replace(oldWeb, "4", "5", 1)}, recorded: []string{oldWeb}}, []string{"apply web"}},
		"a stopped Deployment has none": {
			planCase{declared: []string{newWeb}, recorded: []string{strings.Replace(oldWeb, "4", "0", 1)}}, []string{"apply web"},
		},
		"only hooks, dependencies and referenced objects precede it": {
			planCase{recorded: []string{oldWeb, "Deployment/worker"}, declared: []string{
				formatCanaryDeployment("web", dependsOn+"Job/migrate", readsSettings), newSettings, "Job/migrate", "Service/unrelated",
				"Deployment/worker;; spec: {template: {spec: {hostname: v2}}}", "Job/before;" + hookEvent + "pre-upgrade", "Job/after;" + hookEvent + "post-upgrade",
			}},
			[]string{"apply before", "apply settings", "apply migrate", "run-canary web-canary", "apply unrelated", "apply worker", "apply web", "apply after"},
		},
		"a mounted ConfigMap is copied, and written afterwards": {
			planCase{
				recorded: []string{oldSettings, formatCanaryDeployment("web", "", "volumes: [{name: a, configMap: {name: settings}}]")},
				declared: []string{newSettings, formatCanaryDeployment("web", "", "volumes: [{name: a, configMap: {name: settings}}]")},
			},
			[]string{"run-canary web-canary-settings web-canary", "apply settings"},
		},
		"a pre hook reads the old data, as it does without a canary": {
			planCase{recorded: []string{oldSettings, formatCanaryDeployment("web", "", readsSettings)}, declared: []string{
				newSettings, formatCanaryDeployment("web", "", readsSettings), "Job/before;" + hookEvent + "pre-upgrade; spec: {template: {spec: {" + readsSettings + "}}}",
			}},
			[]string{"apply before", "run-canary web-canary-settings web-canary", "apply settings", "apply web"},
		},
		"a dependency is promoted first": {
			planCase{
				recorded: []string{oldWeb, formatCanaryDeployment("api", "", "hostname: v1")},
				declared: []string{formatCanaryDeployment("web", dependsOn+"Deployment/api", "hostname: v2"), formatCanaryDeployment("api", "", "hostname: v2")},
			},
			[]string{"run-canary api-canary", "apply api", "run-canary web-canary", "apply web"},
		},
		"a check runs only with it": {
			planCase{recorded: []string{oldWeb}, declared: []string{formatCanaryDeployment("web", "gkeup/canary-check: Job/smoke", "hostname: v2"), "Job/smoke"}},
			[]string{"run-canary web-canary web-canary web-canary-smoke", "apply web"},
		},
		"a leftover is deleted first": {
			planCase{recorded: []string{oldWeb, "Deployment/web-canary"}, declared: []string{newWeb}},
			[]string{"delete web-canary", "run-canary web-canary", "apply web"},
		},
		"leftovers are no mass prune": {
			planCase{declared: []string{oldWeb}, recorded: []string{
				oldWeb, "Job/canary-1", "Job/canary-2", "Job/canary-3", "Job/canary-4", "Job/canary-5", "Job/canary-6",
			}},
			[]string{"delete canary-1 canary-2 canary-3 canary-4 canary-5 canary-6"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := test.buildCanaryPlan(t)
			assertMessage(t, "", p, err)
			var actual []string
			for _, step := range p.Steps {
				if slices.Contains([]plan.StepType{plan.StepApply, plan.StepDelete, plan.StepRunCanary}, step.Type) {
					line := string(step.Type)
					for _, object := range step.Objects {
						line += " " + object.ID.Name
					}
					actual = append(actual, line)
				}
			}
			assertLines(t, test.expected, actual)
			entries := map[kube.ID]bool{}
			for _, entry := range p.BuildRecord(p.NewStates()).Entries {
				if entries[entry.GetID()] {
					t.Errorf("expected one entry for %s, actual two", entry.GetID())
				}
				entries[entry.GetID()] = true
			}
		})
	}
}

func TestBuild_RejectsCanaries(t *testing.T) {
	oldWeb, newWeb := formatCanaryDeployment("web", "", "hostname: v1"), formatCanaryDeployment("web", "", "hostname: v2")
	mountsData := formatCanaryDeployment("web", "", "volumes: [{name: a, persistentVolumeClaim: {claimName: data}}]")
	const claim = "PersistentVolumeClaim/data;; spec: {accessModes: [%s]}"
	const service = "Service/web;; spec: {selector: {%s}, ports: [%s]}"
	oldService := fmt.Sprintf(service, "app: web", "{port: 80}")
	for expected, test := range map[string]planCase{
		"its strategy is Recreate":              {declared: []string{strings.Replace(newWeb, "replicas: 4", "strategy: {type: Recreate}", 1)}},
		`its container "app" binds a port`:      {declared: []string{formatCanaryDeployment("web", "", "containers: [{name: app, ports: [{hostPort: 80}]}]")}},
		"claim data, which is ReadWriteOnce;":   {declared: []string{mountsData, fmt.Sprintf(claim, "ReadWriteOnce")}},
		"claim data, which is ReadWriteOncePod": {declared: []string{mountsData}, foreign: []string{fmt.Sprintf(claim, "ReadWriteOncePod")}},
		"Job/smoke, which is not in the manifests": {
			declared: []string{formatCanaryDeployment("web", "gkeup/canary-check: Job/smoke", "")},
		},
		"runs only against a canary": {
			declared: []string{formatCanaryDeployment("web", "gkeup/canary-check: Job/smoke", ""), "Job/smoke", "Service/next;" + dependsOn + "Job/smoke"},
		},
		"the selector of shop/Service/web changes": {
			recorded: []string{oldWeb, oldService}, declared: []string{newWeb, fmt.Sprintf(service, "app: other", "{port: 80}")},
		},
		"the target of port 80 of shop/Service/web changes": {
			recorded: []string{oldWeb, oldService}, declared: []string{newWeb, fmt.Sprintf(service, "app: web", "{port: 80, targetPort: 81}")},
		},
		"the name of shop/Deployment/web-canary, which is in use": {
			recorded: []string{oldWeb}, foreign: []string{"Deployment/web-canary"}, declared: []string{newWeb},
		},
		"shop/Job/migrate precedes it and needs the change of shop/ConfigMap/settings": {recorded: []string{oldWeb, oldSettings}, declared: []string{
			formatCanaryDeployment("web", dependsOn+"Job/migrate", readsSettings), newSettings, "Job/migrate;; spec: {template: {spec: {" + readsSettings + "}}}",
		}},
		"": { // neither a shared claim nor an additional port is an obstacle
			recorded: []string{oldWeb, oldService},
			declared: []string{mountsData, fmt.Sprintf(claim, "ReadWriteMany"), fmt.Sprintf(service, "app: web", "{port: 80}, {port: 81}")},
		},
	} {
		t.Run(expected, func(t *testing.T) {
			p, err := test.buildCanaryPlan(t)
			assertMessage(t, expected, p, err)
		})
	}
}

func TestBuild_CanaryReadsCopiesOfChangedConfiguration(t *testing.T) {
	const podSpec = "imagePullSecrets: [{name: login%[1]s}], containers: [{name: settings," +
		" env: [{name: settings, valueFrom: {secretKeyRef: {name: login%[1]s}}}]," +
		" envFrom: [{configMapRef: {name: unchanged}}]}], volumes: [{name: settings, secret: {secretName: login%[1]s}}," +
		" {name: b, projected: {sources: [{configMap: {name: settings%[1]s}}]}}]"
	web := formatCanaryDeployment("web", "", fmt.Sprintf(podSpec, ""))
	p, err := planCase{
		recorded: []string{web, oldSettings, "ConfigMap/unchanged", "Secret/login;; data: {a: YQ==}"},
		declared: []string{web, "ConfigMap/settings; helm.sh/resource-policy: keep; data: {mode: new}", "ConfigMap/unchanged", "Secret/login;; data: {a: Yg==}"},
	}.buildCanaryPlan(t)
	assertMessage(t, "", p, err)
	byName := map[string]*unstructured.Unstructured{}
	for _, object := range p.Objects {
		byName[object.ID.Name] = object.Desired.Unstructured
	}
	copied := strings.NewReplacer("login!", "web-canary-login", "settings!", "web-canary-settings").Replace(fmt.Sprintf(podSpec, "!"))
	expected := []string{
		fmt.Sprint(kube.GetPodSpec(parseObject(t, formatCanaryDeployment("web", "", copied)).Unstructured)),
		fmt.Sprint(kube.GetPodSpec(parseObject(t, web).Unstructured)), "map[app:web gkeup/track:canary]", "map[mode:new] map[]",
	}
	assertLines(t, expected, []string{
		fmt.Sprint(kube.GetPodSpec(byName["web-canary"])), fmt.Sprint(kube.GetPodSpec(byName["web"])),
		fmt.Sprint(kube.GetMap(byName["web-canary"].Object, "spec.template.metadata.labels")),
		fmt.Sprint(byName["web-canary-settings"].Object["data"], byName["web-canary-settings"].GetAnnotations()),
	})
}
