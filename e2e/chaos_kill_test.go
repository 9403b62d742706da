package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gkeup/gkeup/e2e/sandbox/proxy"
)

// killPoint is the instant before or after one write.
type killPoint struct {
	writeName  string
	occurrence int32 // 1-based, among the writes with writeName
	isAfter    bool
}

// listKillPoints returns the kill points before and after each baseline write of a step.
func (s *chaosScenario) listKillPoints(stepIndex int) []killPoint {
	var points []killPoint
	occurrences, pattern := map[string]int32{}, regexp.MustCompile(s.steps[stepIndex].killPattern)
	for _, name := range slices.Sorted(slices.Values(s.baselineWrites[stepIndex])) {
		occurrences[name]++
		// The release of the lock is repeated if it conflicts with a cancelled renewal.
		hasVariableCount := name == acquireLockWrite || name == releaseLockWrite || name == evictionWrite || strings.HasSuffix(name, revisionWriteSuffix)
		if pattern.MatchString(name) && (occurrences[name] == 1 || !hasVariableCount) {
			points = append(points, killPoint{name, occurrences[name], false}, killPoint{name, occurrences[name], true})
		}
	}
	return points
}

// runWithKills repeats the scenario, killing each step at one of its kill points and then running it again.
// A full run covers every kill point; otherwise there are sampleCount iterations.
func (s *chaosScenario) runWithKills(t *testing.T, sampleCount int) {
	random := rand.New(rand.NewPCG(getSeed(t), 0))
	points, maxPointCount := make([][]killPoint, len(s.steps)), 0
	for index, step := range s.steps {
		points[index] = shuffleSlice(random, s.listKillPoints(index))
		if len(points[index]) == 0 {
			t.Fatalf("no kill point in %s; its writes are %q", step.command, s.baselineWrites[index])
		}
		maxPointCount = max(maxPointCount, len(points[index]))
		t.Logf("%d kill points in %s", len(points[index]), step.command)
	}
	var killCount atomic.Int64
	iterations := map[string]func(*testing.T){}
	for iteration := range getCaseCount(sampleCount, maxPointCount) {
		iterations[fmt.Sprintf("%02d", iteration)] = func(t *testing.T) {
			s.runAndCompare(t, func(client *chaosClient, stepIndex int, args []string) runResult {
				if iteration < len(points[stepIndex]) {
					client.runUntilKilled(t, points[stepIndex][iteration], args)
					killCount.Add(1)
				}
				return client.mustRunGkeup(t, args...)
			})
		}
	}
	runConcurrently(t, s.concurrency, iterations)
	if t.Logf("%d runs killed", killCount.Load()); killCount.Load() < int64(len(s.steps)) {
		t.Errorf("expected at least one kill in each of %d steps", len(s.steps))
	}
}

// runUntilKilled runs gkeup and sends it SIGKILL at point. It fails the test if the run does not reach point.
func (c *chaosClient) runUntilKilled(t *testing.T, point killPoint, args []string) {
	t.Logf("killing %s at %+v", args[0], point)
	var occurrenceCount atomic.Int32
	result, isKilled := c.killAtWrite(t, args, point.isAfter, func(r proxy.Request) bool {
		return getWriteName(r) == point.writeName && occurrenceCount.Add(1) == point.occurrence
	})
	if !isKilled {
		t.Fatalf("the run exited before the kill point:\n%s", result.Log)
	}
	// Only a run that holds the lock is certain to have a control plane.
	if writes := c.takeWrites(); slices.Contains(writes, acquireLockWrite) && !slices.Contains(writes, releaseLockWrite) {
		c.shortenLease(t)
		c.expireSeedJob(t)
	}
}

// killAtWrite runs gkeup, and sends it SIGKILL before or after the first write that isKillPoint selects.
func (c *chaosClient) killAtWrite(t *testing.T, args []string, isAfter bool, isKillPoint func(proxy.Request) bool) (result runResult, isKilled bool) {
	processCtx, killProcess := context.WithCancel(t.Context())
	defer killProcess()
	exited := make(chan struct{})
	c.setHook(func(w http.ResponseWriter, r proxy.Request, next http.Handler) {
		if r.IsWrite() && isKillPoint(r) {
			if isAfter {
				recordResponse(r, next)
			}
			killProcess()
		}
		if processCtx.Err() != nil {
			<-exited
			proxy.ResetStream()
		}
		forwardRequest(w, r, next)
	})
	result = c.runGkeup(processCtx, t, args...)
	close(exited)
	c.setHook(forwardRequest)
	return result, processCtx.Err() != nil
}
