package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gkeup/gkeup/e2e/sandbox/proxy"
)

// generatedMarkerPattern matches the form in which the chart testdata/charts/generated writes each generated value.
var generatedMarkerPattern = regexp.MustCompile(`generated-([a-z]+)=(\w+)`)

// chartChaosClient records every generated value that reaches the API server.
type chartChaosClient struct {
	*chaosClient
	valuesMu sync.Mutex
	// values holds the distinct values of each marker.
	values map[string]map[string]bool
}

// TestChaosCharts kills an install, an upgrade and an adoption before and after each of their writes. Each generated
// value must be the same in every write of the killed run, of the run that completes it, and of all later runs.
func TestChaosCharts(t *testing.T) {
	t.Parallel()
	proxied, random := newChartSandbox(t), rand.New(rand.NewPCG(getSeed(t), 0))
	for _, isAdoption := range []bool{false, true} {
		writeCount := runChartChaosCase(t, proxied, isAdoption, 0, nil)
		var killIndexes []int
		for index := 1; index <= 2*writeCount; index++ {
			killIndexes = append(killIndexes, index)
		}
		var killCount atomic.Int32
		cases := map[string]func(*testing.T){}
		for _, index := range shuffleSlice(random, killIndexes)[:getCaseCount(2, len(killIndexes))] {
			cases[fmt.Sprintf("adoption=%t,kill=%02d", isAdoption, index)] = func(t *testing.T) { runChartChaosCase(t, proxied, isAdoption, index, &killCount) }
		}
		runConcurrently(t, 6, cases)
		if minCount := len(cases) / 2; int(killCount.Load()) < minCount {
			t.Errorf("adoption=%t: %d runs were killed, expected at least %d", isAdoption, killCount.Load(), minCount)
		}
	}
}

// runChartChaosCase kills each step at killIndex, completes it, and returns the highest write count of a complete run.
func runChartChaosCase(t *testing.T, proxied *proxiedSandbox, isAdoption bool, killIndex int, killCount *atomic.Int32) (maxWriteCount int) {
	c := &chartChaosClient{chaosClient: newChaosClient(t, proxied), values: map[string]map[string]bool{}}
	c.dir = t.TempDir()
	c.env = append(c.env, "KUBECONFIG="+c.getKubeconfigPath())
	chart, expectedMarkerCount := filepath.Join(repoDir, "e2e", "testdata", "charts", "generated"), 5
	steps := []string{"apply -f " + chart, "apply -f " + chart + " --values " + filepath.Join(chart, "upgrade.yaml")}
	if isAdoption {
		if err := c.setUpNamespace(must(proxied.GetCluster(""))(t)); err != nil {
			t.Fatal(err)
		}
		c.setHook(c.recordValues)
		// Helm's hook is deleted with its value, which nothing could recover.
		c.mustRunProgram(t, filepath.Join(toolsDir, "helm"), "install", chaosReleaseName, chart, "--namespace", c.namespace, "--no-hooks", "--disable-openapi-validation")
		steps = steps[1:]
	}
	for _, step := range steps {
		args := c.buildArgs(step)
		if killIndex > 0 && c.runUntilWrite(t, args, killIndex) {
			killCount.Add(1)
		}
		c.takeWrites()
		c.setHook(c.recordValues)
		c.mustRunGkeup(t, args...)
		maxWriteCount = max(maxWriteCount, len(slices.DeleteFunc(c.takeWrites(), isLockWrite)))
		c.assertNoOp(t, args...)
	}
	c.valuesMu.Lock()
	defer c.valuesMu.Unlock()
	for marker, values := range c.values {
		if len(values) != 1 {
			t.Errorf("the generated value %s had %d different values, expected 1", marker, len(values))
		}
	}
	if len(c.values) != expectedMarkerCount {
		t.Errorf("%d generated values were written, expected %d", len(c.values), expectedMarkerCount)
	}
	if isAdoption && strings.Contains(c.mustRunKubectl(t, "get", "secrets", "-o", "name"), "sh.helm.release") {
		t.Error("a Secret of the Helm release still exists")
	}
	return maxWriteCount
}

func (c *chartChaosClient) recordValues(w http.ResponseWriter, r proxy.Request, next http.Handler) {
	if r.IsWrite() {
		c.valuesMu.Lock()
		for _, match := range generatedMarkerPattern.FindAllStringSubmatch(string(peekRequestBody(r)), -1) {
			if c.values[match[1]] == nil {
				c.values[match[1]] = map[string]bool{}
			}
			c.values[match[1]][match[2]] = true
		}
		c.valuesMu.Unlock()
	}
	forwardRequest(w, r, next)
}

// runUntilWrite sends gkeup SIGKILL before write n if killIndex is 2n-1, and after it if killIndex is 2n. A run with fewer writes completes.
func (c *chartChaosClient) runUntilWrite(t *testing.T, args []string, killIndex int) (isKilled bool) {
	processCtx, killProcess := context.WithCancel(t.Context())
	defer killProcess()
	var writeCount atomic.Int32
	exited := make(chan struct{})
	c.setHook(func(w http.ResponseWriter, r proxy.Request, next http.Handler) {
		if r.IsWrite() && !isLockWrite(getWriteName(r)) && int(writeCount.Add(1)) == (killIndex+1)/2 {
			if killIndex%2 == 0 {
				c.recordValues(w, r, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { recordResponse(r, next) }))
			}
			killProcess()
		}
		if processCtx.Err() != nil {
			<-exited
			proxy.ResetStream()
		}
		c.recordValues(w, r, next)
	})
	result := c.runGkeup(processCtx, t, args...)
	close(exited)
	if processCtx.Err() != nil {
		c.shortenLease(t)
	} else if !result.OK {
		t.Fatalf("the run failed before the kill point:\n%s", result.Log)
	}
	return processCtx.Err() != nil
}

// isLockWrite reports whether a result of getWriteName is a write of the Lease, whose count depends on the speed of the machine.
func isLockWrite(name string) bool { return name == acquireLockWrite || name == releaseLockWrite }
