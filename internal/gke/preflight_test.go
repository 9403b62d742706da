package gke

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	jsonyaml "sigs.k8s.io/yaml"

	"github.com/gkeup/gkeup/internal/report"
)

func TestCheckClusterReferences_Requests(t *testing.T) {
	const policyPath, livePool = "/v1/projects/acme:getIamPolicy", "network: vpc, subnetwork: nodes, nodePools: [{name: a}]"
	for name, testCase := range map[string]struct {
		desired, live string
		expected      []string
	}{
		"no new reference": {"network: vpc, nodePools: [{name: a, config: {machineType: m}}]", livePool, nil},
		"defaults":         {"nodePools: [{name: a}, {name: b}]", "", []string{"/projects/acme/global/networks/default", policyPath}},
		"generated subnet": {"network: vpc, ipAllocationPolicy: {createSubnetwork: true}, initialNodeCount: 1", "", []string{"/projects/acme/global/networks/vpc", policyPath}},
		"Shared VPC": {
			"network: projects/host/global/networks/vpc, subnetwork: https://example.com/v1/projects/host/regions/us-east1/subnetworks/nodes, autopilot: {enabled: true}, privateClusterConfig: {enablePrivateNodes: true}", "",
			[]string{"/projects/host/global/networks/vpc", "/projects/host/regions/us-east1/routers", "/projects/host/regions/us-east1/subnetworks/nodes", policyPath},
		},
		"new pool": {
			"nodePools: [{name: a}, {name: b, networkConfig: {podRange: more}, config: {serviceAccount: n@other.iam.gserviceaccount.com}}]", livePool,
			[]string{"/projects/acme/regions/us-east1/subnetworks/nodes", policyPath, "/v1/projects/other/serviceAccounts/n@other.iam.gserviceaccount.com"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var mutex sync.Mutex
			var actual []string
			client := newTestClient(t, "http://127.0.0.1:1", func(w http.ResponseWriter, r *http.Request) {
				mutex.Lock()
				defer mutex.Unlock()
				actual = append(actual, r.URL.Path)
				w.WriteHeader(http.StatusForbidden)
			})
			plan := &Plan{document: mustParseDocument(t, "spec: {"+testCase.desired+"}")}
			if plan.document.Name = clusterName; testCase.live != "" {
				plan.Live = newLiveCluster(t, testCase.live)
			}
			specPlan, err := plan.planCalls(t.Context(), plan.Live)
			if err == nil {
				err = Preflight{Client: client.Client}.checkClusterReferences(t.Context(), clusterName, specPlan.References, plan.Live == nil)
			}
			if result := formatResult(client, err); result != "" {
				t.Errorf("actual findings %q, expected none for forbidden reads", result)
			}
			if diff := cmp.Diff(testCase.expected, slices.Sorted(slices.Values(actual))); diff != "" {
				t.Errorf("request paths (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestCheckObjectReferences_StaticAddresses(t *testing.T) {
	const (
		ingress = "apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {annotations: {kubernetes.io/ingress.global-static-ip-name: g, kubernetes.io/ingress.regional-static-ip-name: r"
		gateway = "apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, spec: {addresses: [{type: NamedAddress, value: a}, {value: 192.0.2.1}], gatewayClassName: "
		service = "apiVersion: v1, kind: Service, metadata: {annotations: {networking.gke.io/load-balancer-ip-addresses: 'a,b'}}"
	)
	for manifest, expected := range map[string][]string{
		ingress + "}}": {"g --project acme --global"},
		ingress + ", kubernetes.io/ingress.class: gce-internal}}": {"r --project acme --region us-east1"},
		ingress + "}}, spec: {ingressClassName: nginx}":           nil,
		gateway + "gke-l7-global-external-managed}":               {"a --project acme --global"},
		gateway + "gke-l7-rilb}":                                  {"a --project acme --region us-east1"},
		gateway + "istio}":                                        nil,
		service + ", spec: {type: LoadBalancer}":                  {"a --project acme --region us-east1", "b --project acme --region us-east1"},
		service:                                                   nil,
	} {
		var object unstructured.Unstructured
		if err := jsonyaml.Unmarshal([]byte("{"+manifest+"}"), &object); err != nil {
			t.Fatal(err)
		}
		var actual []string
		preflight := Preflight{Client: newTestClient(t, "http://127.0.0.1:1", http.NotFound).Client}
		err := preflight.CheckObjectReferences(t.Context(), clusterName, []ChangedObject{{Unstructured: &object}})
		for _, failure := range report.ListFailures(err) {
			actual = append(actual, strings.TrimPrefix(failure.Hint, "run: gcloud compute addresses create "))
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("%s: actual %q, expected %q", manifest, actual, expected)
		}
	}
}
