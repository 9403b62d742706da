// Package modeltest runs random histories of a release through gkeup, and checks each run against a model. See docs/reliability.md.
// It uses only the command line and the Kubernetes API, so the same histories run in memory and on a real control plane.
package modeltest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gkeup/gkeup/internal/cli"
)

const (
	operationCount = 10
	// unusedAddress is the server of a client whose transport is replaced.
	unusedAddress    = "https://127.0.0.1:1"
	kubeconfigFormat = `{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
  clusters: [{name: a, cluster: {server: %q}}], users: [{name: a, user: {%s}}]}`
)

func getCaseCount(defaultCount, fullCount int) int {
	if os.Getenv("GKEUP_CHAOS") == "full" {
		return fullCount
	}
	return defaultCount
}

// getSeed returns GKEUP_CHAOS_SEED. If that is unset, make test is reproducible, and make chaos searches for new cases.
func getSeed(t *testing.T) uint64 {
	seed := must(strconv.ParseUint(cmp.Or(os.Getenv("GKEUP_CHAOS_SEED"), strconv.Itoa(getCaseCount(1, int(rand.Int32())))), 10, 64))(t)
	t.Logf("GKEUP_CHAOS_SEED=%d", seed)
	return seed
}

// runHistories runs caseCount histories as subtests, and returns their total coverage, or nil if -run has omitted one.
func runHistories(t *testing.T, caseCount, concurrency int, execute func(*testing.T, []operation) *model) map[string]int {
	seed, models := getSeed(t), make([]map[string]int, caseCount)
	var nextIndex atomic.Int64
	var workers sync.WaitGroup
	for range concurrency {
		workers.Go(func() {
			for index := int(nextIndex.Add(1) - 1); index < caseCount; index = int(nextIndex.Add(1) - 1) {
				t.Run(fmt.Sprintf("case-%04d", index), func(t *testing.T) {
					models[index] = execute(t, generateHistory(rand.New(rand.NewPCG(seed, uint64(index))), operationCount)).coverage
				})
			}
		})
	}
	workers.Wait()
	total := map[string]int{}
	for _, coverage := range models {
		if coverage == nil {
			return nil
		}
		for name, count := range coverage {
			total[name] += count
		}
	}
	return total
}

func requireCoverage(t *testing.T, coverage map[string]int, names ...string) {
	t.Log(coverage)
	for _, name := range names {
		if coverage != nil && coverage[name] == 0 {
			t.Errorf("no history reached %q", name)
		}
	}
}

func reportViolations(t *testing.T, m *model, history []operation) {
	if len(m.violations) == 0 {
		return
	}
	var text strings.Builder
	for index, o := range history {
		fmt.Fprintf(&text, "%d. %s\n", index+1, o)
	}
	t.Errorf("%s\n\nThe history:\n%s\nIts last operation:\n%s", strings.Join(m.violations, "\n"), &text, strings.Join(m.log, "\n"))
}

// executeAndShrink runs history in memory. If it violates an invariant, the test fails with a minimal subsequence that also does.
func executeAndShrink(t *testing.T, history []operation) *model {
	m, executed := executeInMemory(t, history)
	if len(m.violations) > 0 {
		failing := m
		executed = shrinkHistory(executed, func(candidate []operation) bool {
			shrunk, _ := executeInMemory(t, candidate)
			if len(shrunk.violations) > 0 {
				failing = shrunk
			}
			return failing == shrunk
		})
		reportViolations(t, failing, executed)
	}
	return m
}

// executeInMemory runs history in this process, with a fake clock.
func executeInMemory(t *testing.T, history []operation) (m *model, executed []operation) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Hour) // the goroutines of killed runs time out
		kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
		runProcess := func(ctx context.Context, transport http.RoundTripper, args []string, stdout, stderr io.Writer) int {
			transportsByID.Store(kubeconfig, transport)
			defer transportsByID.Delete(kubeconfig)
			return cli.RunProcess(ctx, cli.Process{Args: append(args, "--kubeconfig", kubeconfig), Environ: []string{"USER=test"}, Stdout: stdout, Stderr: stderr})
		}
		writeKubeconfig(t, kubeconfig, unusedAddress, fmt.Sprintf("auth-provider: {name: memory, config: {id: %q}}", kubeconfig))
		m = newModel(newCluster(t, newMemoryServer(), runProcess, "shop"))
		executed = m.executeHistory(history)
	})
	return m, executed
}

// transportsByID holds the http.RoundTripper of each run in memory.
var transportsByID sync.Map

// transportProvider is a client-go authentication plugin that replaces the transport, so the product needs no code for tests.
type transportProvider struct{ transport http.RoundTripper }

func (p transportProvider) WrapTransport(http.RoundTripper) http.RoundTripper { return p.transport }
func (transportProvider) Login() error                                        { return nil }

var _ = rest.RegisterAuthProviderPlugin("memory", func(_ string, config map[string]string, _ rest.AuthProviderConfigPersister) (rest.AuthProvider, error) {
	transport, found := transportsByID.Load(config["id"])
	if !found {
		return nil, errKilled
	}
	return transportProvider{transport.(http.RoundTripper)}, nil
})

// executeWithBinary runs history in a new namespace of a real cluster. Each process has the variables of GKEUP_MODEL_ENV, and connects through a proxy.
func executeWithBinary(t *testing.T, kubeconfig string, history []operation) *model {
	config := must(clientcmd.BuildConfigFromFlags("", kubeconfig))(t)
	server := serverTransport{must(url.Parse(config.Host))(t), must(rest.TransportFor(config))(t)}
	proxyKubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	runProcess := func(ctx context.Context, transport http.RoundTripper, args []string, stdout, stderr io.Writer) int {
		proxy := httptest.NewServer(&httputil.ReverseProxy{
			Transport: transport, FlushInterval: -1, Rewrite: func(*httputil.ProxyRequest) {}, ErrorLog: discardedLog,
		})
		defer proxy.Close()
		writeKubeconfig(t, proxyKubeconfig, proxy.URL, "")
		cmd := exec.CommandContext(ctx, os.Getenv("GKEUP"), slices.Concat(args, []string{"--kubeconfig", proxyKubeconfig})...)
		cmd.Env, cmd.Stdout, cmd.Stderr = strings.Split(os.Getenv("GKEUP_MODEL_ENV"), "\n"), stdout, stderr
		_ = cmd.Run() // the exit code is -1 if the program did not start
		return cmd.ProcessState.ExitCode()
	}
	m := newModel(newCluster(t, server, runProcess, fmt.Sprint("model-", rand.Uint32())))
	reportViolations(t, m, m.executeHistory(history))
	return m
}

var discardedLog = log.New(io.Discard, "", 0)

// serverTransport sends every request to address.
type serverTransport struct {
	address *url.URL
	next    http.RoundTripper
}

// RoundTrip implements http.RoundTripper.
func (s serverTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Host, request.Host = s.address.Scheme, s.address.Host, ""
	return s.next.RoundTrip(request)
}

func writeKubeconfig(t *testing.T, path, server, user string) {
	requireNoError(t, os.WriteFile(path, fmt.Appendf(nil, kubeconfigFormat, server, user), 0o600))
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must unwraps the result of a call, as in must(os.Open(path))(t).
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		requireNoError(t, err)
		return value
	}
}
