package main

import (
	"cmp"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gkeup/gkeup/e2e/sandbox"
	"github.com/gkeup/gkeup/e2e/sandbox/identity"
)

// settleDelay lets the controllers finish the previous command's work before a measurement.
const settleDelay = 500 * time.Millisecond

var binaryPath = cmp.Or(os.Getenv("GKEUP"), filepath.Join(repoDir, "bin", "gkeup"))

// benchmarkEnvironment is a new sandbox for one run of a suite. Scripts run in its Dir.
type benchmarkEnvironment struct {
	*sandbox.Sandbox
	user    identity.User
	env     []string
	results *resultSet
}

func newBenchmarkEnvironment(results *resultSet) *benchmarkEnvironment {
	e := &benchmarkEnvironment{Sandbox: must(sandbox.New()), user: sandbox.NewUser("bench"), results: results}
	path := strings.Join([]string{filepath.Dir(binaryPath), must(sandbox.FindToolsDir()), os.Getenv("PATH")}, ":")
	e.env = append(e.GetEnv(e.user), "KUBECONFIG="+filepath.Join(e.Dir, "kubeconfig"), "PATH="+path, "REPO="+repoDir, "HELM_QPS=1000", "HELM_BURST_LIMIT=2000")
	return e
}

func (e *benchmarkEnvironment) startCluster() {
	e.writeFile("kubeconfig", string(must(e.StartCluster("bench")).NewKubeconfig(e.user, "default")))
}

// writeReaderKubeconfig writes the file reader, for a user who may read every object and write none.
func (e *benchmarkEnvironment) writeReaderKubeconfig() {
	cluster, reader := must(e.GetCluster("")), identity.User{Email: "reader-" + e.user.Email, Owner: e.user.Owner}
	e.Tokens.LimitUser(reader.Email)
	e.writeFile("reader", string(cluster.NewKubeconfig(reader, "default")))
	panicOnError(cluster.CreateObjects(fmt.Sprintf(readerRoleTemplate, reader.Email)))
}

const readerRoleTemplate = `
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}, rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: reader},
 roleRef: {kind: ClusterRole, name: reader}, subjects: [{kind: User, name: %q}]}`

func (e *benchmarkEnvironment) writeFile(name, content string) {
	path := filepath.Join(e.Dir, name)
	panicOnError(os.MkdirAll(filepath.Dir(path), 0o700))
	panicOnError(os.WriteFile(path, []byte(content), 0o600))
}

// runScript runs a shell script that must succeed, as an argument of wrapper if that is given, and returns its output.
// HOME and RUNNER_TEMP are a new directory, so caches are cold.
func (e *benchmarkEnvironment) runScript(script string, wrapper ...string) string {
	args, home := slices.Concat(wrapper, []string{"sh", "-ec", script}), must(os.MkdirTemp(e.Dir, "home"))
	logFile := must(os.Create(filepath.Join(e.Dir, "log")))
	defer logFile.Close()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = e.Dir, slices.Concat(e.env, []string{"HOME=" + home, "RUNNER_TEMP=" + home}), logFile, logFile
	err := cmd.Run()
	output := string(must(os.ReadFile(logFile.Name())))
	if err != nil {
		panic(fmt.Errorf("%s: %w\n%s", script, err, output[max(0, len(output)-3000):]))
	}
	return output
}

func (e *benchmarkEnvironment) countRequests() int {
	return len(must(e.ListRequests(e.user.Owner))) + len(e.GKE.ListCalls(e.user.Owner))
}

// measureScript runs script, adds its sample to the results, and returns its output.
// GNU time measures the memory, because a direct child's maximum would include this process's.
func (e *benchmarkEnvironment) measureScript(scenario, tool, script string) string {
	if *roundTrip > 0 {
		e.Proxy.SetDelay(*roundTrip)
	}
	time.Sleep(settleDelay)
	usagePath, initialRequestCount, start := filepath.Join(e.Dir, "usage"), e.countRequests(), time.Now()
	output := e.runScript(script, "time", "-o", usagePath, "-f", "%U %S %M")
	s := sample{seconds: time.Since(start).Seconds(), requestCount: e.countRequests() - initialRequestCount}
	var userSeconds, systemSeconds float64
	must(fmt.Sscan(string(must(os.ReadFile(usagePath))), &userSeconds, &systemSeconds, &s.memoryKiB))
	s.cpuSeconds = userSeconds + systemSeconds
	log.Printf("  %s, %s: %.2f s, %d requests", scenario, tool, s.seconds, s.requestCount)
	if *shouldTrace {
		for _, request := range must(e.ListRequests(e.user.Owner)) {
			if request.Time.After(start) {
				log.Printf("    %5d ms %s %.120s", request.Time.Sub(start).Milliseconds(), request.Verb, request.URI)
			}
		}
	}
	e.results.addSample(scenario, tool, s)
	return output
}

// measureChange is measureScript for a deploy. It aborts the suite if gkeup's output "changed" is not expectsChange.
func (e *benchmarkEnvironment) measureChange(scenario, tool, script string, expectsChange bool) {
	output := e.measureScript(scenario, tool, script)
	if expected := fmt.Sprint("changed=", expectsChange); tool == gkeupName && !strings.Contains(output, expected) {
		panic(fmt.Errorf("%s: expected %s in:\n%s", scenario, expected, output[max(0, len(output)-3000):]))
	}
}
