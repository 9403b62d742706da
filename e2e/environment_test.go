package e2e

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gkeup/gkeup/e2e/sandbox"
	"github.com/gkeup/gkeup/e2e/sandbox/controlplane"
	"github.com/gkeup/gkeup/e2e/sandbox/identity"
)

// testEnvironment is one test's user, working directory and environment variables in a sandbox.
// After setUpNamespace it also has a namespace, named user.Owner.
type testEnvironment struct {
	*sandbox.Sandbox
	user identity.User
	dir  string
	env  []string
	// canarySecrets must not occur in any output of gkeup.
	canarySecrets []string
}

func newTestEnvironment(s *sandbox.Sandbox, dir string) *testEnvironment {
	e := &testEnvironment{Sandbox: s, user: sandbox.NewUser(newOwner()), dir: dir}
	e.env = append(s.GetEnv(e.user), "HOME="+dir, "KUBECONFIG="+e.getKubeconfigPath(), "NS="+e.user.Owner,
		"PATH="+toolsDir+":"+os.Getenv("PATH"), "GORACE="+os.Getenv("GORACE"), "GITHUB_STEP_SUMMARY="+e.getSummaryPath(),
		// A flag overrides these inputs, and an empty value restores gkeup's default.
		"INPUT_STABILIZATION_PERIOD=0s", "INPUT_PIN_IMAGES=false")
	return e
}

// newSharedEnvironment returns an environment with a namespace in the shared cluster.
func newSharedEnvironment(t testing.TB) *testEnvironment {
	t.Helper()
	e, err := setUpSharedEnvironment(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// newExclusiveEnvironment returns an environment with a namespace in a cluster of its own.
func newExclusiveEnvironment(t *testing.T) *testEnvironment {
	t.Helper()
	e := newTestEnvironment(newSandbox(t), t.TempDir())
	if err := e.setUpNamespace(must(e.StartCluster("own"))(t)); err != nil {
		t.Fatal(err)
	}
	return e
}

func setUpSharedEnvironment(dir string) (*testEnvironment, error) {
	cluster, err := startSharedCluster()
	if err != nil {
		return nil, err
	}
	e := newTestEnvironment(sharedSandbox, dir)
	return e, e.setUpNamespace(cluster)
}

// getControlPlane returns the control plane of the newest cluster.
func (e *testEnvironment) getControlPlane(t testing.TB) *controlplane.ControlPlane {
	t.Helper()
	cluster := must(e.GetCluster(""))(t)
	return must(cluster.GetControlPlane())(t)
}

func (e *testEnvironment) getKubeconfigPath() string { return filepath.Join(e.dir, ".kubeconfig") }

// getSummaryPath returns the file to which every run appends its step summary.
func (e *testEnvironment) getSummaryPath() string { return filepath.Join(e.Dir, e.user.Owner+".md") }

// setUpNamespace creates the environment's namespace in cluster, and writes a kubeconfig that selects it.
func (e *testEnvironment) setUpNamespace(cluster *sandbox.Cluster) error {
	if err := cluster.CreateObjects(fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", e.user.Owner)); err != nil {
		return err
	}
	return os.WriteFile(e.getKubeconfigPath(), cluster.NewKubeconfig(e.user, e.user.Owner), 0o600)
}

// checkSecretLeaks returns an error if text or a step summary contains a token or a canary secret, plain or in base64.
func (e *testEnvironment) checkSecretLeaks(text string) error {
	summaries, _ := os.ReadFile(e.getSummaryPath()) // absent if a script overrides GITHUB_STEP_SUMMARY
	text += string(summaries)
	for _, secret := range slices.Concat(e.canarySecrets, identity.ListTokenPrefixes()) {
		if strings.Contains(text, secret) || strings.Contains(text, base64.RawStdEncoding.EncodeToString([]byte(secret))) {
			return fmt.Errorf("the output contains the secret %q", secret)
		}
	}
	return nil
}

// writeFile writes the file at name, relative to the working directory, and creates its parent directories.
func (e *testEnvironment) writeFile(t testing.TB, name, content string) {
	t.Helper()
	path := filepath.Join(e.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
}

// newCommand returns a command with the environment's working directory and variables.
func (e *testEnvironment) newCommand(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = e.dir, e.env
	return cmd
}

// runResult is the output of gkeup with -o json.
type runResult struct {
	OK, Changed bool
	Changes     []struct {
		Action, Kind, Namespace, Name string
		Fields                        []struct{ Path string }
		Notes                         []string
	}
	Failures []struct{ Kind, Name, Reason, Message string }
	Outputs  map[string]string
	// Stdout is the JSON document, for tests that decode other keys. Log is stderr followed by stdout.
	Stdout, Log string `json:"-"`
}

// runGkeup runs gkeup until it exits or ctx is cancelled. It fails the test if the output contains
// a secret, or if the JSON result contradicts the exit code or its failures.
func (e *testEnvironment) runGkeup(ctx context.Context, t testing.TB, args ...string) runResult {
	var stdout, stderr bytes.Buffer
	cmd := e.newCommand(ctx, binaryPath, append(slices.Clone(args), "-o", "json")...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	runErr := cmd.Run()
	result := runResult{Stdout: stdout.String(), Log: stderr.String() + stdout.String()}
	if err := json.Unmarshal(stdout.Bytes(), &result); ctx.Err() == nil && (err != nil || result.OK != (runErr == nil) || result.OK != (len(result.Failures) == 0)) {
		t.Errorf("gkeup %v: exit error %v, ok=%t, decode error %v\n%s", args, runErr, result.OK, err, result.Log)
	}
	if err := e.checkSecretLeaks(result.Log); err != nil {
		t.Errorf("gkeup %v: %v", args, err)
	}
	return result
}

// mustRunGkeup calls runGkeup, and fails the test unless the run succeeds.
func (e *testEnvironment) mustRunGkeup(t testing.TB, args ...string) runResult {
	t.Helper()
	result := e.runGkeup(t.Context(), t, args...)
	if !result.OK {
		t.Fatalf("gkeup %v failed:\n%s", args, result.Log)
	}
	return result
}

// recordWrites calls action, and returns the write requests that the environment's user sent meanwhile.
func (e *testEnvironment) recordWrites(action func()) ([]string, error) {
	earlierWrites, earlierErr := e.ListWrites(e.user.Owner)
	action()
	writes, err := e.ListWrites(e.user.Owner)
	for _, earlier := range earlierWrites {
		if index := slices.Index(writes, earlier); index >= 0 {
			writes = slices.Delete(writes, index, index+1)
		}
	}
	return writes, errors.Join(earlierErr, err)
}

// assertNoOp calls mustRunGkeup, and fails the test if the run reports a change or sends a write request.
func (e *testEnvironment) assertNoOp(t testing.TB, args ...string) runResult {
	t.Helper()
	var result runResult
	if writes, err := e.recordWrites(func() { result = e.mustRunGkeup(t, args...) }); err != nil || len(writes) > 0 || result.Changed {
		t.Fatalf("gkeup %v: expected a no-op; changed=%t, writes %q, error %v\n%s", args, result.Changed, writes, err, result.Log)
	}
	return result
}

// mustRunProgram returns the stdout of program, and fails the test unless its exit code is 0.
func (e *testEnvironment) mustRunProgram(t testing.TB, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := e.newCommand(t.Context(), program, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s%s", filepath.Base(program), args, err, stdout, &stderr)
	}
	return string(stdout)
}

func (e *testEnvironment) mustRunKubectl(t testing.TB, args ...string) string {
	t.Helper()
	return e.mustRunProgram(t, filepath.Join(toolsDir, "kubectl"), args...)
}
