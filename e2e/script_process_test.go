package e2e

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// commandTimeout limits one command. It is well below gkeup's default timeout, so a run that does not fail early fails the test.
var commandTimeout = 4 * time.Minute

// scriptProcess is a program that a scenario has started.
type scriptProcess struct {
	*exec.Cmd
	stdout, stderr          synchronizedBuffer
	isGkeup, expectsFailure bool
	cancel                  context.CancelFunc
}

// synchronizedBuffer can be read while a process writes to it.
type synchronizedBuffer struct {
	mu      sync.Mutex
	builder strings.Builder
}

func (b *synchronizedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.builder.Write(data)
}

func (b *synchronizedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.builder.String()
}

// startProcess starts the program args[0], preferring the one in toolsDir. A trailing "< FILE" selects its stdin.
func startProcess(ts *testscript.TestScript, args []string) *scriptProcess {
	p := &scriptProcess{isGkeup: args[0] == "gkeup"}
	var stdin io.Reader
	if count := len(args); count > 2 && args[count-2] == "<" {
		stdin, args = strings.NewReader(ts.ReadFile(args[count-1])), args[:count-2]
	}
	path := args[0]
	if p.isGkeup {
		path = binaryPath
	} else if _, err := os.Stat(filepath.Join(toolsDir, path)); err == nil {
		path = filepath.Join(toolsDir, path)
	}
	ctx, cancel := context.WithTimeout(getScriptState(ts).ctx, commandTimeout)
	p.Cmd, p.cancel = exec.CommandContext(ctx, path, args[1:]...), cancel
	p.Dir, p.Env, p.Stdin, p.Stdout, p.Stderr = ts.MkAbs("."), readScriptEnv(ts), stdin, &p.stdout, &p.stderr
	ts.Check(p.Start())
	return p
}

// readScriptEnv returns the scenario's environment variables, which testscript exposes only to programs that it starts.
func readScriptEnv(ts *testscript.TestScript) []string {
	const fileName = ".environment"
	ts.Check(ts.Exec("sh", "-c", "env -0 > $WORK/"+fileName))
	return strings.Split(strings.TrimSuffix(ts.ReadFile(filepath.Join(ts.Getenv("WORK"), fileName)), "\x00"), "\x00")
}

// addMaskPattern matches the only lines that may contain a secret.
var addMaskPattern = regexp.MustCompile(`(?m)^::add-mask::.*$`)

// waitAndCheckOutput returns the process's exit error. It fails the scenario if gkeup printed a secret, a data race or a panic.
func (p *scriptProcess) waitAndCheckOutput(ts *testscript.TestScript) error {
	defer p.cancel()
	exitErr := p.Wait()
	state := getScriptState(ts)
	state.lastExitCode = p.ProcessState.ExitCode()
	if p.isGkeup {
		output := addMaskPattern.ReplaceAllString(p.stdout.String()+p.stderr.String(), "")
		if err := state.checkSecretLeaks(output); err != nil {
			ts.Fatalf("%v\n%s", err, output)
		}
		if strings.Contains(output, "WARNING: DATA RACE") || strings.Contains(output, "\ngoroutine 1 [") {
			ts.Fatalf("%s", output)
		}
	}
	return exitErr
}

// waitAndAssertResult copies the process's output to the scenario, and compares its result with expectsFailure.
func (p *scriptProcess) waitAndAssertResult(ts *testscript.TestScript) {
	err := p.waitAndCheckOutput(ts)
	_, _ = io.WriteString(ts.Stdout(), p.stdout.String())
	_, _ = io.WriteString(ts.Stderr(), p.stderr.String())
	assertCommandResult(ts, filepath.Base(p.Path), p.expectsFailure, err)
}

func assertCommandResult(ts *testscript.TestScript, name string, expectsFailure bool, err error) {
	switch {
	case expectsFailure && err == nil:
		ts.Fatalf("%s succeeded, expected a failure", name)
	case !expectsFailure && err != nil:
		ts.Fatalf("%s failed: %v", name, err)
	}
}

var backgroundSuffixPattern = regexp.MustCompile(`^&(\w*)&?$`)

// newProgramCommand returns a command that runs prefix followed by its arguments. A trailing "&" or "&NAME&" runs it in the background.
func newProgramCommand(prefix ...string) scriptCommand {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		args = slices.Concat(prefix, args)
		backgroundSuffix := backgroundSuffixPattern.FindStringSubmatch(args[len(args)-1])
		if backgroundSuffix != nil {
			args = args[:len(args)-1]
		}
		process := startProcess(ts, args)
		if process.expectsFailure = negated; backgroundSuffix != nil {
			getScriptState(ts).backgroundProcesses[backgroundSuffix[1]] = process
		} else {
			process.waitAndAssertResult(ts)
		}
	}
}

// getBackgroundProcess returns the process named in args, or the unnamed one if args is empty.
func getBackgroundProcess(ts *testscript.TestScript, args []string) *scriptProcess {
	name := strings.Join(args, "")
	process := getScriptState(ts).backgroundProcesses[name]
	if process == nil {
		ts.Fatalf("no background process is named %q", name)
	}
	return process
}

func waitForExit(ts *testscript.TestScript, args []string) {
	getBackgroundProcess(ts, args).waitAndAssertResult(ts)
}

func waitForStderr(ts *testscript.TestScript, args []string) {
	pattern, process := regexp.MustCompile("(?m)"+args[0]), getBackgroundProcess(ts, args[1:])
	if !pollUntil(50*time.Millisecond, func() bool { return pattern.MatchString(process.stderr.String()) }) {
		ts.Fatalf("no match for %s within %s in:\n%s", args[0], pollTimeout, process.stderr.String())
	}
}

func sendSignal(ts *testscript.TestScript, args []string) {
	signal, found := map[string]syscall.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "KILL": syscall.SIGKILL}[args[0]]
	if !found {
		ts.Fatalf("unknown signal %q, expected INT, TERM or KILL", args[0])
	}
	ts.Check(getBackgroundProcess(ts, args[1:]).Process.Signal(signal))
}
