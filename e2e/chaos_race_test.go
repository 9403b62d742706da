package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gkeup/gkeup/e2e/sandbox/proxy"
)

func runRaceTests(t *testing.T, proxied *proxiedSandbox) {
	tests := map[string]func(*testing.T){"concurrent applies": func(t *testing.T) { testConcurrentApplies(t, proxied) }}
	for name, interleaving := range sweepInterleavings {
		tests[name] = func(t *testing.T) { testSweepAgainstRenewal(t, proxied, interleaving) }
	}
	runConcurrently(t, len(tests), tests)
}

// newConcurrentClient returns another user in the same namespace.
func (c *chaosClient) newConcurrentClient(t *testing.T) *chaosClient {
	other := newChaosClient(t, c.proxied)
	other.namespace = c.namespace
	return other
}

// startRun runs command in the background. wait blocks until it exits; the run must succeed.
func (c *chaosClient) startRun(t *testing.T, command string) (wait func()) {
	var running sync.WaitGroup
	running.Go(func() {
		if result := c.runGkeup(t.Context(), t, c.buildArgs(command)...); !result.OK {
			t.Errorf("%s failed:\n%s", command, result.Log)
		}
	})
	t.Cleanup(running.Wait)
	return running.Wait
}

// startRunAndPause calls startRun, and returns when the run is blocked before the write writeName. resume unblocks it.
func (c *chaosClient) startRunAndPause(t *testing.T, command, writeName string) (resume, wait func()) {
	var arrivals counterSet
	resumed := make(chan struct{})
	c.setHook(func(w http.ResponseWriter, r proxy.Request, next http.Handler) {
		if r.IsWrite() && strings.HasPrefix(getWriteName(r), writeName) {
			arrivals.incrementCount(writeName)
			select {
			case <-resumed:
			case <-t.Context().Done():
			}
		}
		forwardRequest(w, r, next)
	})
	wait = c.startRun(t, command)
	waitUntil(t, command+" reaches the write "+writeName, func() bool { return arrivals.hasCount(writeName) })
	return func() { close(resumed) }, wait
}

// startRunAndWaitForLockRead calls startRun, and returns when the run has read the Lease.
func (c *chaosClient) startRunAndWaitForLockRead(t *testing.T, command string) (wait func()) {
	var reads counterSet
	c.setHook(func(w http.ResponseWriter, r proxy.Request, next http.Handler) {
		forwardRequest(w, r, next)
		reads.incrementCount(r.URL.Path)
	})
	wait = c.startRun(t, command)
	waitUntil(t, command+" reads the lock", func() bool {
		return reads.hasCount("/apis/coordination.k8s.io/v1/namespaces/" + c.namespace + "/leases/" + chaosRecordName)
	})
	return wait
}

// assertDeployedByRun checks that the release is ready, unlocked, and consists of exactly the objects of run.
func (c *chaosClient) assertDeployedByRun(t *testing.T, run string) {
	t.Helper()
	expected := stateSnapshot{
		"configmaps/only-" + run: run, "configmaps/settings": run, "configmaps/" + chaosRecordName: `"only-` + run + `"`,
		"deployments/web": "web:" + run, "leases/" + chaosRecordName: `held by ""`,
	}
	found := c.readObjectStates(t)
	if !maps.EqualFunc(found, expected, strings.Contains) || !strings.Contains(found["deployments/web"], "1 of 1 ready") ||
		strings.Count(found["configmaps/"+chaosRecordName], `"kind"`) != 3 {
		t.Errorf("expected only the objects of %s, actual state: %v", run, found)
	}
}

// testConcurrentApplies makes ten runs plan different versions of a release before any of them writes. The namespace does not exist yet.
func testConcurrentApplies(t *testing.T, proxied *proxiedSandbox) {
	first := newChaosClient(t, proxied)
	var mu sync.Mutex
	var writers []string
	var planned sync.WaitGroup
	var waits []func()
	planned.Add(10)
	for i := range 10 {
		c, run, markPlanned := first.newConcurrentClient(t), fmt.Sprint("run", i), sync.OnceFunc(planned.Done)
		c.setHook(func(w http.ResponseWriter, r proxy.Request, next http.Handler) {
			if r.IsWrite() {
				markPlanned()
				planned.Wait()
				if name := getWriteName(r); name != acquireLockWrite && name != "PATCH namespaces" {
					mu.Lock()
					writers = append(writers, run)
					mu.Unlock()
				}
			}
			forwardRequest(w, r, next)
		})
		wait := c.startRun(t, "apply -f race.yaml --vars RUN="+run)
		waits = append(waits, wait)
		go func() { wait(); markPlanned() }() // a run that fails early must not block the others
	}
	for _, wait := range waits {
		wait()
	}
	mu.Lock()
	defer mu.Unlock()
	writerSequence := slices.Compact(writers)
	if len(writerSequence) != 10 {
		t.Fatalf("expected 10 consecutive groups of writes, one per run; actual: %v", writerSequence)
	}
	first.assertDeployedByRun(t, writerSequence[9])
}

const (
	chaosSweepCommand = "sweep"
	chaosRenewCommand = "apply -f race.yaml --vars RUN=renewed --ttl 1h"
)

// sweepInterleaving is one order of a sweep and a renewal: pausedCommand is blocked before writeName while otherCommand runs.
type sweepInterleaving struct {
	pausedCommand, writeName, otherCommand string
	// isSwept is true if the sweep acquires the lock first, so that the apply recreates the release.
	isSwept bool
}

var sweepInterleavings = map[string]sweepInterleaving{
	"renewed before the sweep locks": {chaosSweepCommand, acquireLockWrite, chaosRenewCommand, false},
	"swept before the apply locks":   {chaosRenewCommand, acquireLockWrite, chaosSweepCommand, true},
	"the sweep waits for the lock":   {chaosRenewCommand, "PUT configmaps", chaosSweepCommand, false},
	"the apply waits for the lock":   {chaosSweepCommand, "DELETE deployments", chaosRenewCommand, true},
}

func testSweepAgainstRenewal(t *testing.T, proxied *proxiedSandbox, interleaving sweepInterleaving) {
	c := newChaosClient(t, proxied)
	readExpiry := func() time.Time {
		return must(time.Parse(`"`+time.RFC3339+`"`, formatFieldAsJSON(t, c.getObject(t, chaosConfigMaps, chaosRecordName), "data", "expires")))(t)
	}
	c.mustRunGkeup(t, c.buildArgs("apply -f race.yaml --vars RUN=first --ttl 1s")...)
	waitUntil(t, "the release expires", func() bool { return time.Since(readExpiry()) > time.Second })
	initialUID := c.getObject(t, chaosDeployments, "web").GetUID()

	resume, waitForPaused := c.startRunAndPause(t, interleaving.pausedCommand, interleaving.writeName)
	waitForOther := c.newConcurrentClient(t).startRunAndWaitForLockRead(t, interleaving.otherCommand)
	if interleaving.writeName == acquireLockWrite {
		waitForOther()
	}
	resume()
	waitForPaused()
	waitForOther()

	if c.assertDeployedByRun(t, "renewed"); t.Failed() {
		return
	}
	if isSwept := c.getObject(t, chaosDeployments, "web").GetUID() != initialUID; isSwept != interleaving.isSwept || time.Until(readExpiry()) < 30*time.Minute {
		t.Errorf("swept=%t, expected %t; the release expires at %s", isSwept, interleaving.isSwept, readExpiry())
	}
}

// TestChaosConcurrentClusterCreation blocks one run between its plan and its create request while another run creates the cluster.
func TestChaosConcurrentClusterCreation(t *testing.T) {
	t.Parallel()
	const create = "apply -f cluster.yaml --vars POOL=blue --min-nodes 0"
	late := newChaosClient(t, newProxiedSandbox(t))
	early := late.newConcurrentClient(t)
	late.GKE.SetOperationDuration(time.Hour)
	resume, waitForLate := late.startRunAndPause(t, create, "POST gke")
	waitForEarly := early.startRun(t, create)
	listStatusCodes := func(c *chaosClient) (codes []int) {
		for _, call := range c.GKE.ListCalls(c.user.Owner) {
			if call.IsWrite() {
				codes = append(codes, call.Code)
			}
		}
		return codes
	}
	waitUntil(t, "the early run has sent its create request", func() bool { return len(listStatusCodes(early)) > 0 })
	resume()
	waitUntil(t, "the late run has sent its create request", func() bool { return len(listStatusCodes(late)) > 0 })
	late.GKE.FinishOperations()
	waitForEarly()
	waitForLate()
	if actual := slices.Concat(listStatusCodes(early), listStatusCodes(late)); !slices.Equal(actual, []int{http.StatusOK, http.StatusConflict}) || len(late.ListClusters()) != 1 {
		t.Errorf("status codes %v and %d clusters, expected [200 409] and 1", actual, len(late.ListClusters()))
	}
	late.assertNoOp(t, late.buildArgs(create)...)
}
