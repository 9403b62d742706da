package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gkeup/gkeup/e2e/sandbox"
	"github.com/gkeup/gkeup/e2e/sandbox/identity"
	"github.com/gkeup/gkeup/e2e/sandbox/proxy"
)

// googleChaosCommands run the examples of docs/google-cloud.md. The ttl permits every deletion.
var googleChaosCommands = []string{"apply --ttl 1h", "destroy"}

// googleChaosRun is an empty project, with a DNS zone and an address that gkeup did not create.
type googleChaosRun struct {
	*chaosClient
	initialState []string
}

func newGoogleChaosRun(t *testing.T) googleChaosRun {
	c := newChaosClient(t, newProxiedSandbox(t))
	c.dir = t.TempDir()
	c.GKE.EmptyProject(sandbox.Project)
	c.GKE.SetPropagationDelay(300 * time.Millisecond)
	for path, resource := range map[string]string{"zones/managedZones/example": `{"name": "example", "dnsName": "example.com."}`, "sandbox/global/addresses/other": "{}"} {
		if err := c.GKE.PutResource("projects/"+path, resource); err != nil {
			t.Fatal(err)
		}
	}
	c.writeDocumentedFiles(t, "google-cloud.md")
	for name, replacement := range map[string][2]string{
		"provisioned.yaml": {"spec:", "spec:\n  workloadIdentityConfig: {workloadPool: sandbox.svc.id.goog}"}, "google.yaml": {"zone: example", "zone: example, project: zones"},
	} {
		c.writeFile(t, name, strings.Replace(readFile(t, c.dir+"/"+name), replacement[0], replacement[1], 1))
	}
	c.writeFile(t, "app.yaml", "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, ports: [{port: 80}]}}")
	return googleChaosRun{c, c.GKE.ListResources()}
}

// runCommands calls runCommand for each of googleChaosCommands, checks the state after each, and returns the state after the first.
func (r googleChaosRun) runCommands(t *testing.T, runCommand func(commandIndex int, args []string) runResult) (appliedState []string) {
	for index, command := range googleChaosCommands {
		args := r.buildArgs(command + " -f provisioned.yaml -f google.yaml -f app.yaml --vars PROJECT=sandbox")
		result := runCommand(index, args)
		r.setHook(forwardRequest)
		if index > 0 {
			break
		}
		appliedState = strings.Split(regexp.MustCompile(`gke-shop-\w+`).ReplaceAllString(strings.Join(r.GKE.ListResources(), "\n"), "gke-shop"), "\n")
		assertContains(t, r.GKE.DescribeResource("projects/zones/managedZones/example/rrsets/www.example.com./A"), `["`+result.Outputs["lb_ip"]+`"]`)
		if plan := r.mustRunGkeup(t, append([]string{"plan"}, args[1:]...)...); plan.Changed {
			t.Fatalf("expected an empty plan:\n%s", plan.Log)
		}
	}
	if diff := cmp.Diff(r.initialState, r.GKE.ListResources()); diff != "" {
		t.Fatalf("after destroy (-initial +actual):\n%s", diff)
	}
	return appliedState
}

// killAtGoogleWrite runs gkeup, and kills it before or after its write to Google with the 1-based number writeNumber.
// It returns false if the run succeeded with fewer writes: retries make their count vary.
func (r googleChaosRun) killAtGoogleWrite(t *testing.T, writeNumber int, isAfter bool, args []string) bool {
	var writeCount atomic.Int32
	r.takeWrites()
	result, isKilled := r.killAtWrite(t, args, isAfter, func(request proxy.Request) bool {
		return request.API == proxy.GKE && int(writeCount.Add(1)) == writeNumber
	})
	if !isKilled && !result.OK {
		t.Fatalf("the run failed before the kill point:\n%s", result.Log)
	}
	if writes := r.takeWrites(); slices.Contains(writes, acquireLockWrite) && !slices.Contains(writes, releaseLockWrite) && !must(r.GetCluster(""))(t).IsDeleted() {
		r.shortenLease(t)
	}
	return isKilled
}

// TestChaosGoogleResources kills apply and destroy at their writes to Google, and fails a fifth of their requests.
// Each iteration must reach the baseline's state, and then the initial one.
func TestChaosGoogleResources(t *testing.T) {
	t.Parallel()
	var baseline []string
	maxWriteCount := 0
	t.Run("baseline", func(t *testing.T) {
		r := newGoogleChaosRun(t)
		baseline = r.runCommands(t, func(_ int, args []string) runResult {
			result := r.mustRunGkeup(t, args...)
			writes := slices.DeleteFunc(r.takeWrites(), func(name string) bool { return !strings.Contains(name, " gke ") })
			maxWriteCount = max(maxWriteCount, len(writes))
			return result
		})
		assertContains(t, strings.Join(baseline, "\n"), "/routers/shop-", "repositories/images", "addresses/shop", "roles/pubsub.publisher", "roles/artifactregistry.reader")
	})
	if baseline == nil {
		t.Fatal("the subtest baseline must run and pass; include it in -run")
	}
	var totals counterSet
	seed, iterations := getSeed(t), map[string]func(*testing.T){}
	addIteration := func(name string, runCommand func(t *testing.T, r googleChaosRun, commandIndex int, args []string)) {
		iterations[name] = func(t *testing.T) {
			r := newGoogleChaosRun(t)
			actual := r.runCommands(t, func(commandIndex int, args []string) runResult {
				runCommand(t, r, commandIndex, args)
				return r.mustRunGkeup(t, args...)
			})
			if diff := cmp.Diff(baseline, actual); diff != "" {
				t.Errorf("after apply (-baseline +actual):\n%s", diff)
			}
		}
	}
	// A default run samples one of the first 8 writes, which both commands always reach.
	for _, point := range rand.New(rand.NewPCG(seed, 0)).Perm(getCaseCount(16, 2*maxWriteCount))[:getCaseCount(1, 2*maxWriteCount)] {
		addIteration(fmt.Sprintf("kill-%02d", point), func(t *testing.T, r googleChaosRun, _ int, args []string) {
			if r.killAtGoogleWrite(t, 1+point/2, point%2 == 1, args) {
				totals.incrementCount("killed " + args[0])
			}
		})
	}
	for iteration := range getCaseCount(0, 4) {
		addIteration(fmt.Sprint("network-", iteration), func(_ *testing.T, r googleChaosRun, commandIndex int, _ []string) {
			r.setHook((&faultInjector{chaosClient: r.chaosClient, seed: fmt.Sprint(seed, iteration, commandIndex), totals: &totals}).handleRequest)
		})
	}
	runConcurrently(t, 2, iterations)
	counts := totals.getCounts()
	t.Log(counts)
	if counts["killed apply"] == 0 || counts["killed destroy"] == 0 || isFullRun && counts["requests"]-counts[noFault] <= counts["requests"]/10 {
		t.Errorf("expected kills of both commands and, in a full run, faults in more than 10%% of the requests; actual %v", counts)
	}
}

// policyEditor is another tool that writes the project's policy between gkeup's reads and writes.
type policyEditor struct {
	*testEnvironment
	mutex  sync.Mutex
	random *rand.Rand
	// expectedGrants are the lines of ListResources that the editor's writes added. auditConfigs is what it last wrote.
	expectedGrants []string
	auditConfigs   []any
}

func (e *policyEditor) callPolicyMethod(t *testing.T, method string, body map[string]any) (policy map[string]any) {
	encoded, _ := json.Marshal(body)
	request := httptest.NewRequest(http.MethodPost, "/cloudresourcemanager/v1/projects/sandbox:"+method, strings.NewReader(string(encoded)))
	request.Header.Set("Authorization", "Bearer "+e.Tokens.IssueToken(identity.Access, sandbox.NewUser("editor")))
	response := httptest.NewRecorder()
	e.GKE.ServeHTTP(response, request)
	if err := json.Unmarshal(response.Body.Bytes(), &policy); err != nil || response.Code != http.StatusOK {
		t.Errorf("%s: status %d, error %v: %s", method, response.Code, err, response.Body)
	}
	return policy
}

func (e *policyEditor) readPolicy(t *testing.T) map[string]any {
	return e.callPolicyMethod(t, "getIamPolicy", map[string]any{"options": map[string]any{"requestedPolicyVersion": 3}})
}

// addRandomGrant adds a grant of one of gkeup's roles, with one of its conditions or none, and an audit setting.
func (e *policyEditor) addRandomGrant(t *testing.T) {
	policy, title := e.readPolicy(t), pickOne(e.random, "", "a", "b")
	member, role := fmt.Sprintf("user:editor-%d@example.com", len(e.expectedGrants)), pickOne(e.random, propertyRoles...)
	binding := map[string]any{"role": role, "members": []any{}}
	if title != "" {
		binding["condition"] = map[string]any{"title": title, "expression": "true"}
	}
	bindings, _ := policy["bindings"].([]any)
	index := slices.IndexFunc(bindings, func(other any) bool {
		return other.(map[string]any)["role"] == role && cmp.Equal(other.(map[string]any)["condition"], binding["condition"])
	})
	if index >= 0 {
		binding = bindings[index].(map[string]any)
	} else {
		policy["bindings"] = append(bindings, binding)
	}
	binding["members"] = append(binding["members"].([]any), member)
	e.auditConfigs = append(e.auditConfigs, map[string]any{"service": fmt.Sprint("api-", len(e.auditConfigs))})
	policy["auditConfigs"], policy["version"] = e.auditConfigs, 3
	e.callPolicyMethod(t, "setIamPolicy", map[string]any{"policy": policy, "updateMask": "bindings,etag,auditConfigs"})
	e.expectedGrants = append(e.expectedGrants, strings.TrimSpace("projects/sandbox "+role+" "+member+" "+title))
}

// handleRequest edits the policy just before half of gkeup's writes of it.
func (e *policyEditor) handleRequest(t *testing.T, w http.ResponseWriter, r proxy.Request, next http.Handler) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if strings.HasSuffix(r.URL.Path, ":setIamPolicy") && e.random.IntN(2) == 0 && len(e.expectedGrants) < 8 {
		e.addRandomGrant(t)
	}
	forwardRequest(w, r, next)
}

var propertyRoles = []string{"roles/viewer", "roles/browser", "roles/editor"}

// generateAccountWithGrants returns the manifests of a service account, and the lines of ListResources for its grants.
func generateAccountWithGrants(random *rand.Rand, name string) (manifests string, grants []string) {
	manifests = "{apiVersion: iam.googleapis.com/v1, kind: IAMServiceAccount, metadata: {name: " + name + "}}"
	for index, role := range shuffleSlice(random, slices.Clone(propertyRoles))[:1+random.IntN(3)] {
		title, condition := pickOne(random, "", "a"), ""
		if title != "" {
			condition = ", condition: {title: a, expression: 'true'}"
		}
		manifests += fmt.Sprintf("\n---\n{apiVersion: gkeup/v1, kind: IAMMember, metadata: {name: m%d}, spec: {member: IAMServiceAccount/%s, roles: [%s]%s}}", index, name, role, condition)
		grants = append(grants, strings.TrimSpace("projects/sandbox "+role+" serviceAccount:"+name+"@sandbox.iam.gserviceaccount.com "+title))
	}
	return manifests, grants
}

// TestPropertyIAMRetainsOtherGrants runs two releases and an editor against one policy, concurrently.
// After apply and after destroy, the policy must have exactly the editor's grants and audit settings, and the declared grants.
func TestPropertyIAMRetainsOtherGrants(t *testing.T) {
	t.Parallel()
	var conflicts counterSet
	runPropertyCases(t, getCaseCount(6, 200), 3, func(t *testing.T, random *rand.Rand) {
		s := must(sandbox.New())(t) // It starts no control plane, so it needs no slot from newSandbox.
		defer s.Close()
		editor := &policyEditor{testEnvironment: newTestEnvironment(s, t.TempDir()), random: random}
		editor.addRandomGrant(t)
		var declaredGrants []string
		names := []string{"first-app", "second-app"}
		for _, name := range names {
			manifests, grants := generateAccountWithGrants(random, name)
			editor.writeFile(t, name+".yaml", manifests)
			declaredGrants = append(declaredGrants, grants...)
		}
		s.Proxy.SetHook(func(w http.ResponseWriter, r proxy.Request, next http.Handler) { editor.handleRequest(t, w, r, next) })
		for _, command := range []string{"apply", "destroy"} {
			previousCallCount := len(s.GKE.ListCalls(editor.user.Owner))
			var runs sync.WaitGroup
			for _, name := range names {
				runs.Go(func() {
					if result := editor.runGkeup(t.Context(), t, command, "-f", name+".yaml", "--release", name, "--allow-delete", "IAMServiceAccount/"+name); !result.OK {
						t.Errorf("%s failed:\n%s", command, result.Log)
					}
				})
			}
			runs.Wait()
			for _, call := range s.GKE.ListCalls(editor.user.Owner)[previousCallCount:] {
				if call.Code == http.StatusConflict {
					conflicts.incrementCount(command)
				}
			}
			editor.assertPolicy(t, declaredGrants)
			declaredGrants = nil
		}
	})
	if !conflicts.hasCount("apply") || !conflicts.hasCount("destroy") {
		t.Errorf("expected conflicting writes in both commands, actual %v", conflicts.getCounts())
	}
}

func (e *policyEditor) assertPolicy(t *testing.T, declaredGrants []string) {
	expected := slices.Sorted(slices.Values(slices.Concat(e.expectedGrants, declaredGrants)))
	actual := slices.DeleteFunc(e.GKE.ListResources(), func(line string) bool { return !strings.Contains(line, " ") || strings.Contains(line, "-compute@") })
	if diff := cmp.Diff(expected, actual) + cmp.Diff(any(e.auditConfigs), e.readPolicy(t)["auditConfigs"]); diff != "" {
		t.Errorf("the policy (-expected +actual):\n%s", diff)
	}
}
