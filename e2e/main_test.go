// Package e2e runs the built binary against the sandbox. See docs/sandbox.md.
package e2e

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gkeup/gkeup/e2e/sandbox"
)

// pollTimeout limits pollUntil. It is far longer than any condition needs, so that tests pass on a busy machine.
var pollTimeout = 2 * time.Minute

var (
	repoDir, _ = filepath.Abs("..") // go test has just entered the working directory
	binaryPath = cmp.Or(os.Getenv("GKEUP"), filepath.Join(repoDir, "bin", "gkeup"))
	toolsDir   = filepath.Join(repoDir, ".tools", "bin")
	sharedDir  = filepath.Join(repoDir, "..", "shared") // optional: third-party manifests and recordings

	ownerCount atomic.Int64
	// sandboxSemaphore limits the sandboxes that run in addition to sharedSandbox.
	sandboxSemaphore = make(chan struct{}, 4)

	sharedSandbox      *sandbox.Sandbox
	startSharedCluster = sync.OnceValues(func() (_ *sandbox.Cluster, err error) {
		if sharedSandbox, err = sandbox.New(); err != nil {
			return nil, err
		}
		return sharedSandbox.StartCluster("common")
	})
)

func TestMain(m *testing.M) {
	// Scenarios mostly wait, so the default exceeds the core count. The command line overrides it.
	_ = flag.Set("test.parallel", "16")
	exitCode := m.Run()
	if sharedSandbox != nil {
		sharedSandbox.Close()
	}
	os.Exit(exitCode)
}

// must unwraps the result of a call, as in must(os.Open(path))(t). An error fails only t, and includes the stderr of a program that failed.
func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if exitErr, isExitErr := errors.AsType[*exec.ExitError](err); isExitErr {
			t.Fatalf("%v\n%s", err, exitErr.Stderr)
		}
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	return string(must(os.ReadFile(path))(t))
}

// pollUntil calls condition every interval, and reports whether it returned true within pollTimeout.
func pollUntil(interval time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(pollTimeout); !condition(); time.Sleep(interval) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// waitUntil fails the test unless condition returns true within pollTimeout.
func waitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	if !pollUntil(100*time.Millisecond, condition) {
		t.Fatalf("timed out after %s waiting until %s", pollTimeout, description)
	}
}

func assertContains(t testing.TB, text string, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if !strings.Contains(text, substring) {
			t.Fatalf("expected %q in:\n%s", substring, text)
		}
	}
}

func hasSharedDir() bool {
	_, err := os.Stat(sharedDir)
	return err == nil
}

// newOwner returns a unique name for a test's user and namespace.
func newOwner() string { return fmt.Sprintf("t%03d", ownerCount.Add(1)) }

// newSandbox returns a sandbox with no cluster, which is closed when the test ends.
func newSandbox(t testing.TB) *sandbox.Sandbox {
	t.Helper()
	sandboxSemaphore <- struct{}{}
	t.Cleanup(func() { <-sandboxSemaphore })
	s, err := sandbox.New()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}
