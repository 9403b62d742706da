package gke

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	container "google.golang.org/api/container/v1beta1"
	jsonyaml "sigs.k8s.io/yaml"

	"github.com/gkeup/gkeup/internal/google/client"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/report"
)

var clusterName = Name{"acme", "us-east1", "shop"}

// exchange is the prefix of an expected request, and its response in YAML. A statusCode of -1 aborts the connection.
type exchange struct {
	request    string
	statusCode int
	response   string
}

const (
	getCluster    = "GET clusters/shop"
	doneOperation = "{name: op, status: DONE}"
)

var (
	clusterNotFound    = exchange{getCluster, 404, "error: {code: 404}"}
	emptyClusterList   = exchange{"GET /v1beta1/projects/acme/locations/-/clusters", 200, "{}"}
	emptyOperationList = exchange{"GET operations", 200, "{}"}
)

func newErrorExchange(request string, statusCode int, message string) exchange {
	return exchange{request, statusCode, fmt.Sprintf("error: {code: %d, message: %q}", statusCode, message)}
}

// newScriptedClient returns a client of a server that expects exactly exchanges, in order.
func newScriptedClient(t *testing.T, exchanges ...exchange) *Client {
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		body, _ := io.ReadAll(r.Body)
		actual := r.Method + " " + strings.TrimPrefix(r.URL.Path, "/v1beta1/"+clusterName.getLocationPath()+"/") + " " + strings.ReplaceAll(string(body), `"`, "")
		if len(exchanges) == 0 || !strings.HasPrefix(actual, exchanges[0].request) {
			t.Errorf("unexpected request %s\nremaining: %v", actual, exchanges)
			http.Error(w, "unexpected request", http.StatusBadRequest)
			return
		}
		next := exchanges[0]
		if exchanges = exchanges[1:]; next.statusCode < 0 {
			panic(http.ErrAbortHandler)
		}
		response, err := jsonyaml.YAMLToJSON([]byte(next.response))
		if err != nil {
			t.Error(err)
		}
		w.WriteHeader(next.statusCode)
		_, _ = w.Write(response)
	}))
	t.Cleanup(func() {
		if server.Close(); len(exchanges) > 0 {
			t.Errorf("expected requests were not sent: %v", exchanges)
		}
	})
	return newTestClient(t, server.URL, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
}

// newTestClient returns a client that sends GKE requests to containerURL, and those for all other APIs to otherAPIs.
func newTestClient(t *testing.T, containerURL string, otherAPIs http.HandlerFunc) *Client {
	server := httptest.NewServer(otherAPIs)
	t.Cleanup(server.Close)
	env := map[string]string{"CLOUDSDK_AUTH_ACCESS_TOKEN": "secret-token", "CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER": containerURL}
	for _, api := range []client.API{client.Compute, client.IAM, client.ResourceManager, client.SecretManager} {
		env["CLOUDSDK_API_ENDPOINT_OVERRIDES_"+strings.ToUpper(api.Name)] = server.URL
	}
	gkeClient, err := NewClient(Credentials{Getenv: func(name string) string { return env[name] }}, report.NewReporter())
	if err != nil {
		t.Fatal(err)
	}
	gkeClient.pollInterval = time.Millisecond
	return gkeClient
}

// formatResult returns the changes, warnings and failures of a run, one per line.
func formatResult(gkeClient *Client, err error) string {
	result := gkeClient.Progress.(*report.Reporter).FinishRun(err)
	var lines []string
	for _, change := range result.Changes {
		lines = append(lines, string(change.Action)+" "+change.String())
	}
	return strings.TrimSpace(strings.Join(append(append(lines, result.Warnings...), formatFailures(err)), "\n"))
}

func TestApplyPlan(t *testing.T) {
	const (
		pool      = "nodePools: [{name: a}]"
		abacOff   = "legacyAbac: {enabled: false}"
		setAbac   = "POST clusters/shop:setLegacyAbac {enabled:false}"
		running   = "{name: op, status: RUNNING, operationType: UPGRADE_MASTER, targetLink: projects/1/locations/us-east1/clusters/shop}"
		unrelated = "{name: other, status: RUNNING, targetLink: projects/1/locations/us-east1/clusters/shop2}"
	)
	abacOn, emptyCluster, clusterWithPool := exchange{getCluster, 200, "legacyAbac: {enabled: true}"}, exchange{getCluster, 200, "{}"}, exchange{getCluster, 200, pool}
	expiring := exchange{getCluster, 200, "{labelFingerprint: f, resourceLabels: {gkeup-expires: 2030-01-01t00-00-00z}}"}
	provisioningPool := exchange{getCluster, 200, "nodePools: [{name: a, status: PROVISIONING}]"}
	for name, testCase := range map[string]struct {
		spec      string
		ttl       policy.TTL
		exchanges []exchange
		expected  string
	}{
		"no change is one request": {spec: abacOff, exchanges: []exchange{emptyCluster}},
		"zero values are sent": {
			spec: "nodePools: [{name: a, config: {labels: {}, tags: []}}], maintenancePolicy: {window: {maintenanceExclusions: {}}}",
			exchanges: []exchange{
				{getCluster, 200, "{nodePools: [{name: a, config: {labels: {k: v}, tags: [t]}}]}"}, {"PUT clusters/shop/nodePools/a {labels:{labels:{}}}", 200, doneOperation},
				{getCluster, 200, "{nodePools: [{name: a, config: {tags: [t]}}]}"}, {"PUT clusters/shop/nodePools/a {tags:{tags:[]}}", 200, doneOperation}, clusterWithPool,
			},
			expected: "update NodePool/a",
		},
		"plans again after a create": {
			spec:      pool + ", " + abacOff,
			exchanges: []exchange{clusterNotFound, emptyClusterList, {"POST clusters", 200, doneOperation}, {getCluster, 200, "{legacyAbac: {enabled: true}, " + pool + "}"}, {setAbac, 200, doneOperation}, clusterWithPool},
			expected:  "create Cluster/shop",
		},
		"a create whose response is lost is not repeated": {
			spec:      pool,
			exchanges: []exchange{clusterNotFound, emptyClusterList, {"POST clusters", -1, ""}, {"GET operations", 200, "operations: [" + running + "]"}, {"GET operations/op", 200, doneOperation}, clusterWithPool},
			expected:  "create Cluster/shop",
		},
		"another run created it first, with no ttl": {
			spec: pool, ttl: policy.TTL(time.Hour),
			exchanges: []exchange{clusterNotFound, emptyClusterList, newErrorExchange("POST clusters", 409, "Already exists"), emptyOperationList, clusterWithPool},
		},
		"operation conflict": {
			spec: abacOff,
			exchanges: []exchange{
				abacOn, newErrorExchange(setAbac, 400, "Cluster is running incompatible operation op."),
				{"GET operations", 200, "operations: [" + unrelated + ", " + running + "]"}, {"GET operations/op", 200, doneOperation}, abacOn, {setAbac, 200, doneOperation}, emptyCluster,
			},
			expected: "update Cluster/shop",
		},
		"429, 503 and missed polls": {
			spec: abacOff,
			exchanges: []exchange{
				newErrorExchange(getCluster, 503, ""), abacOn, newErrorExchange(setAbac, 429, ""), emptyOperationList, abacOn, newErrorExchange(setAbac, 503, ""), emptyOperationList, abacOn,
				{setAbac, 200, running}, newErrorExchange("GET operations/op", 404, ""), newErrorExchange("GET operations/op", 500, ""), {"GET operations/op", 200, doneOperation}, emptyCluster,
			},
			expected: "update Cluster/shop",
		},
		"a killed run's update is not repeated": {
			spec: abacOff,
			exchanges: []exchange{
				{getCluster, 200, "{status: RECONCILING, legacyAbac: {enabled: true}}"},
				{"GET operations", 200, "operations: [" + running + "]"}, {"GET operations/op", 200, doneOperation}, emptyCluster,
			},
		},
		"no effect": {
			spec: abacOff, exchanges: []exchange{abacOn, {setAbac, 200, doneOperation}, abacOn},
			expected: "c.yaml:1: Cluster/shop: GKE accepted the request to change legacyAbac.enabled (from true to false), but it did not take effect" +
				" | GKE may ignore this field on this type of cluster, or another field or a concurrent run may revert it",
		},
		"failed operation": {
			spec: pool, exchanges: []exchange{clusterNotFound, emptyClusterList, {"POST clusters", 200, "{status: DONE, operationType: CREATE_CLUSTER, error: {message: GCE_STOCKOUT}}"}},
			expected: "c.yaml:1: Cluster/shop: CREATE_CLUSTER failed: GCE_STOCKOUT | the zone has no capacity for this machine type: use another zone or machine type, or retry later",
		},
		"missing role": {
			spec: abacOff, exchanges: []exchange{abacOn, newErrorExchange(setAbac, 403, `Required "container.clusters.update" permission(s)`)},
			expected: `c.yaml:1: Cluster/shop: cannot change legacyAbac.enabled (from true to false): Required "container.clusters.update" permission(s)` +
				" | the caller needs roles/container.clusterAdmin on the project (an IAM change takes up to 5 minutes to propagate)",
		},
		"deleted concurrently": {
			spec: abacOff, exchanges: []exchange{abacOn, {setAbac, 200, doneOperation}, clusterNotFound},
			expected: "update Cluster/shop\nCluster/shop: the cluster was deleted during this run | run again to recreate it",
		},
		"a renewal is no change, and retries with the new fingerprint": {
			ttl: policy.TTL(time.Hour),
			exchanges: []exchange{
				expiring, newErrorExchange("POST clusters/shop:setResourceLabels {labelFingerprint:f,", 400, "Labels could not be set due to fingerprint mismatch"), emptyOperationList,
				{getCluster, 200, strings.Replace(expiring.response, ": f", ": g", 1)}, {"POST clusters/shop:setResourceLabels {labelFingerprint:g,resourceLabels:{gkeup-expires:2", 200, doneOperation}, expiring,
			},
		},
		"a removed ttl is rejected": {
			exchanges: []exchange{expiring},
			expected:  "Cluster/shop: expires at 2030-01-01T00:00:00Z, and this run has no ttl | give ttl a duration to renew it, or never to make it permanent",
		},
		"a node upgrade does not delay an empty plan": {spec: pool, exchanges: []exchange{{getCluster, 200, "{status: RECONCILING, nodePools: [{name: a, status: RECONCILING}]}"}}},
		"a declared pool that is being created is waited for": {
			spec: pool,
			exchanges: []exchange{
				provisioningPool, provisioningPool,
				{"GET operations", 200, "operations: [" + strings.Replace(running, "shop}", "shop/nodePools/a}", 1) + "]"}, {"GET operations/op", 200, doneOperation}, clusterWithPool,
			},
		},
		"a renewal waits if less than half of the ttl remains": {
			ttl: policy.TTL(time.Hour),
			exchanges: []exchange{
				{getCluster, 200, "{status: RECONCILING, resourceLabels: {gkeup-expires: 2020-01-01t00-00-00z}}"},
				{"GET operations", 200, "operations: [" + running + "]"}, {"GET operations/op", 200, doneOperation},
				expiring, {"POST clusters/shop:setResourceLabels", 200, doneOperation}, expiring,
			},
		},
		"never clears it": {
			ttl: policy.Never, exchanges: []exchange{expiring, {"POST clusters/shop:setResourceLabels {labelFingerprint:f,resourceLabels:{}}", 200, doneOperation}, emptyCluster},
			expected: "update Cluster/shop",
		},
		"ttl is ignored for a permanent cluster": {ttl: policy.TTL(time.Hour), exchanges: []exchange{emptyCluster}, expected: "c.yaml:1: Cluster/shop: ttl is ignored: the cluster was created without a ttl"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			gkeClient, document := newScriptedClient(t, testCase.exchanges...), mustParseDocument(t, "spec: {"+testCase.spec+"}")
			document.Name = clusterName
			plan, err := gkeClient.PlanCluster(t.Context(), document, PlanOptions{TTL: testCase.ttl})
			if err == nil {
				_, err = gkeClient.ApplyPlan(t.Context(), plan)
			}
			if diff := cmp.Diff(testCase.expected, formatResult(gkeClient, err)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestDeleteCluster(t *testing.T) {
	const deleteRequest = "DELETE clusters/shop"
	original := exchange{getCluster, 200, "id: original"}
	for name, testCase := range map[string]struct {
		exchanges []exchange
		expected  string
	}{
		"absent":               {exchanges: []exchange{clusterNotFound}},
		"deleted concurrently": {exchanges: []exchange{original, newErrorExchange(deleteRequest, 404, ""), emptyOperationList, clusterNotFound}},
		"being created":        {[]exchange{{getCluster, 200, "status: PROVISIONING"}, emptyOperationList, original, {deleteRequest, 200, doneOperation}, clusterNotFound}, "delete Cluster/shop"},
		"a recreated cluster is retained after a lost response": {[]exchange{original, {deleteRequest, -1, ""}, emptyOperationList, {getCluster, 200, "id: recreated"}}, "delete Cluster/shop"},
	} {
		t.Run(name, func(t *testing.T) {
			gkeClient := newScriptedClient(t, testCase.exchanges...)
			if actual := formatResult(gkeClient, gkeClient.DeleteCluster(t.Context(), clusterName)); actual != testCase.expected {
				t.Errorf("actual %q, expected %q", actual, testCase.expected)
			}
		})
	}
}

func TestStopAutoscalingAndDeletePool(t *testing.T) {
	autoscaled, fixedSize := exchange{getCluster, 200, "nodePools: [{name: a, autoscaling: {enabled: true}}]"}, exchange{getCluster, 200, "nodePools: [{name: a}]"}
	gkeClient := newScriptedClient(t, autoscaled, exchange{"PUT clusters/shop {update:{desiredNodePoolAutoscaling:{enabled:false},desiredNodePoolId:a}}", 200, doneOperation}, fixedSize,
		fixedSize, exchange{"DELETE clusters/shop/nodePools/a", 200, doneOperation}, exchange{getCluster, 200, "{}"})
	err := gkeClient.StopAutoscaling(t.Context(), clusterName, "a")
	if err == nil {
		err = gkeClient.DeletePool(t.Context(), clusterName, "a")
	}
	if actual := formatResult(gkeClient, err); actual != "delete NodePool/a" {
		t.Errorf("actual %q, expected only the pool deletion", actual)
	}
}

func TestWaitForOperation_TimeoutIncludesProgress(t *testing.T) {
	gkeClient := newScriptedClient(t)
	ctx, cancel := context.WithDeadline(t.Context(), time.Now())
	defer cancel()
	operation := &container.Operation{OperationType: "UPGRADE_NODES", Progress: &container.OperationProgress{
		Metrics: []*container.Metric{{Name: "NODES_TOTAL", IntValue: 3}, {Name: "NODES_DONE", IntValue: 1}},
	}}
	_, err := gkeClient.waitForOperation(ctx, clusterName, clusterName.GetRef(), operation)
	if actual := report.ListFailures(err)[0]; actual.Reason != report.TimedOut || actual.Message != "timed out waiting: UPGRADE_NODES: nodes done 1/3" {
		t.Errorf("actual %+v, expected a timeout with the node progress", actual)
	}
}

func TestWaitForControlPlane(t *testing.T) {
	const nodeUpgrade = "{status: RECONCILING, nodePools: [{status: RECONCILING}]}"
	reconciling, running := exchange{"GET", 200, "status: RECONCILING"}, exchange{"GET", 200, "status: RUNNING"}
	for name, testCase := range map[string]struct {
		location, previousStatus string
		exchanges                []exchange
		shouldReconnect          bool
	}{
		"regional":                     {"us-east1", "RECONCILING", nil, false},
		"no operation":                 {"us-east1-b", "RUNNING", []exchange{running}, false},
		"node upgrade":                 {"us-east1-b", "RUNNING", []exchange{{"GET", 200, nodeUpgrade}}, false},
		"ended during the connection":  {"us-east1-b", "RECONCILING", []exchange{running}, true},
		"started after the first read": {"us-east1-b", "RUNNING", []exchange{reconciling, {"GET", 200, "{}"}, running}, true},
	} {
		t.Run(name, func(t *testing.T) {
			previous := &Cluster{Name: Name{"acme", testCase.location, "shop"}, api: container.Cluster{Status: testCase.previousStatus}}
			actual, err := newScriptedClient(t, testCase.exchanges...).WaitForControlPlane(t.Context(), previous)
			if err != nil || (actual != nil) != testCase.shouldReconnect {
				t.Errorf("actual cluster %v, error %v; expected a cluster: %t", actual, err, testCase.shouldReconnect)
			}
		})
	}
}

func TestFindHint(t *testing.T) {
	for message, expected := range map[string]string{
		"Insufficient regional quota to satisfy request":                    "quota increase",
		"requires billing to be enabled. PERMISSION_DENIED":                 "gcloud billing projects link",
		"Required 'compute.subnetworks.use' permission":                     "roles/compute.networkUser",
		`Required "container.hostServiceAgent.use" permission(s)`:           "roles/container.hostServiceAgentUser",
		`Required "container.operations.get" permission(s)`:                 "roles/container.clusterAdmin on the project",
		"visit /apis/api/secretmanager.googleapis.com/overview":             "gcloud services enable secretmanager.googleapis.com",
		`Project "acme" has no network named "default".`:                    "gcloud compute networks create default",
		`Service account "nodes@acme.example" does not exist.`:              "gcloud iam service-accounts create nodes",
		"only 0 nodes out of 1 have registered":                             "roles/container.defaultNodeServiceAccount",
		"Request is prohibited by organization's policy. PERMISSION_DENIED": "",
		"Your application is authenticating without a quota project":        "",
	} {
		if actual := client.FindHint(message); !strings.Contains(actual, expected) || expected == "" && actual != "" {
			t.Errorf("%s: actual hint %q, expected %q", message, actual, expected)
		}
	}
}
