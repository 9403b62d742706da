package ssa

import (
	"strings"
	"testing"
)

// livePod is what the server stores for appliedPod, after admission has raised its memory request and a person has set spec.hostname.
const (
	appliedPod = `{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {hostNetwork: false, tolerations: [], containers: [{name: app, image: "app:1",
  env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}], resources: {requests: {cpu: 0.5, memory: 1Mi}}}]}}`
	livePod = `
apiVersion: v1
kind: Pod
metadata:
  name: a
  managedFields:
    - {manager: kubectl-edit, fieldsV1: {f:spec: {f:hostname: {}}}}
    - manager: gkeup
      operation: Apply
      apiVersion: v1
      fieldsV1:
        f:spec:
          f:hostNetwork: {}
          f:tolerations: {}
          f:containers:
            'k:{"name":"app"}':
              .: {}
              f:name: {}
              f:image: {}
              f:env: {'k:{"name":"A"}': {.: {}, f:name: {}, f:valueFrom: {f:fieldRef: {}}}}
              f:resources: {f:requests: {f:cpu: {}, f:memory: {}}}
spec:
  hostname: b
  dnsPolicy: ClusterFirst
  containers:
    - name: app
      image: app:1
      env: [{name: A, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}]
      resources: {requests: {cpu: 500m, memory: 2Gi}}
`
)

func TestPredictWithoutDryRun(t *testing.T) {
	const container, memory = "spec.containers[app]", "spec.containers[app].resources.requests.memory"
	for name, test := range map[string]struct {
		// desiredEdits and liveEdits are pairs of old and new text.
		desiredEdits, liveEdits []string
		isDesiredApplied        bool
		expected                []string
	}{
		"zero values, quantities and defaults": {desiredEdits: []string{"1Mi", "2048Mi"}},
		"changed value":                        {expected: []string{memory}},
		"changed by admission":                 {isDesiredApplied: true},
		"removed field":                        {desiredEdits: []string{"1Mi", "2Gi", `image: "app:1",`, ""}, expected: []string{container + ".image"}},
		"overwritten field": {
			liveEdits: []string{"app:1", "app:2", "f:image: {}", ""}, isDesiredApplied: true, expected: []string{container + ".image"},
		},
		"overwritten zero value": {
			liveEdits:        []string{"hostname: b", "hostname: b\n  hostNetwork: true", "f:hostNetwork: {}", ""},
			isDesiredApplied: true, expected: []string{"spec.hostNetwork"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			live := parseObject(t, strings.NewReplacer(test.liveEdits...).Replace(livePod))
			prediction := PredictWithoutDryRun(Request{
				Desired: parseObject(t, strings.NewReplacer(test.desiredEdits...).Replace(appliedPod)),
				Live:    withOutline(live, encodeOutline(parseObject(t, appliedPod)), ""), IsDesiredApplied: test.isDesiredApplied,
			})
			var actual []string
			for _, field := range prediction.Fields {
				actual = append(actual, field.Path)
			}
			assertEqual(t, test.expected, actual)
			assertEqual(t, []string{"spec.hostname"}, prediction.ManualEdits)
		})
	}
}
