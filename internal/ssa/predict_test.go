package ssa

import (
	"testing"

	"github.com/gkeup/gkeup/internal/kube"
)

const liveWorkload = `
apiVersion: example.com/v1
kind: Workload
metadata:
  name: web
  labels: {gkeup/release: unnamed}
  managedFields:
    - manager: gkeup
      operation: Apply
      apiVersion: example.com/v1
      fieldsV1:
        f:metadata: {f:labels: {f:gkeup/release: {}}}
        f:spec:
          f:replicas: {}
          f:env:
            'k:{"name":"A"}': {.: {}, f:name: {}}
            'k:{"name":"B"}': {.: {}, f:name: {}}
          f:ports:
            'k:{"port":80,"protocol":"TCP"}': {.: {}, f:port: {}}
    - manager: kubectl-set
      operation: Update
      apiVersion: example.com/v1
      fieldsV1:
        f:spec:
          f:env:
            .: {}
            'k:{"name":"DEBUG"}': {.: {}, f:name: {}}
spec:
  replicas: 3
  env: [{name: A}, {name: DEBUG}, {name: B}]
  ports: [{port: 80, protocol: TCP}]
`

const workloadPrefix = "apiVersion: example.com/v1\nkind: Workload\nmetadata: {name: web, labels: {gkeup/release: unnamed}}\nspec: "

func TestPredictLocally(t *testing.T) {
	for name, testCase := range map[string]struct {
		spec         string
		request      Request
		expectedNoOp bool
	}{
		"equal":                {"{replicas: 3, env: [{name: A}, {name: B}], ports: [{port: 80}]}", Request{}, true},
		"autoscaled":           {"{replicas: 1, env: [{name: A}, {name: B}], ports: [{port: 80}]}", Request{KeepReplicas: true}, true},
		"edits to revert":      {"{replicas: 3, env: [{name: A}, {name: B}], ports: [{port: 80}]}", Request{RevertEdits: true}, false},
		"changed value":        {"{replicas: 1, env: [{name: A}, {name: B}], ports: [{port: 80}]}", Request{}, false},
		"removed field":        {"{env: [{name: A}, {name: B}], ports: [{port: 80}]}", Request{}, false},
		"removed item":         {"{replicas: 3, env: [{name: A}], ports: [{port: 80}]}", Request{}, false},
		"reordered items":      {"{replicas: 3, env: [{name: B}, {name: A}], ports: [{port: 80}]}", Request{}, false},
		"changed key":          {"{replicas: 3, env: [{name: A}, {name: B}], ports: [{port: 81}]}", Request{}, false},
		"declared key default": {"{replicas: 3, env: [{name: A}, {name: B}], ports: [{port: 80, protocol: TCP}]}", Request{}, false},
	} {
		t.Run(name, func(t *testing.T) {
			request := testCase.request
			request.Desired, request.Live = parseObject(t, workloadPrefix+testCase.spec), parseObject(t, liveWorkload)
			prediction, isNoOp := PredictLocally(request)
			assertEqual(t, testCase.expectedNoOp, isNoOp)
			if isNoOp {
				assertEqual(t, []string{"spec.env[DEBUG]"}, prediction.ManualEdits)
			}
		})
	}
}

func TestExtractPrevious_IncludesRevertedEdits(t *testing.T) {
	before := parseObject(t, liveWorkload)
	after := kube.WithField(before, kube.GetField[[]any](before.Object, "metadata.managedFields")[:1], "metadata", "managedFields")
	expected := parseObject(t, workloadPrefix+"{replicas: 3, env: [{name: A}, {name: DEBUG}, {name: B}], ports: [{port: 80}]}")
	assertEqual(t, expected, ExtractPrevious(before, after))
}
