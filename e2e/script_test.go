package e2e

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/gkeup/gkeup/e2e/sandbox"
)

// TestScripts runs the scenarios. Each one in the directories cluster, deploy and *-exclusive has
// its own sandbox with no cluster. The others have a namespace in the shared cluster.
func TestScripts(t *testing.T) {
	t.Parallel()
	for _, dir := range must(filepath.Glob("testdata/script/*"))(t) {
		name := filepath.Base(dir)
		isExclusive := name == "cluster" || name == "deploy" || strings.HasSuffix(name, "-exclusive")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testscript.Run(t, testscript.Params{
				Dir: dir, Cmds: scriptCommands, RequireExplicitExec: true,
				Setup: func(env *testscript.Env) error { return setUpScript(env, isExclusive) },
				Condition: func(condition string) (bool, error) {
					if condition != "shared" {
						return false, fmt.Errorf("unknown condition %q", condition)
					}
					return hasSharedDir(), nil
				},
			})
		})
	}
}

// scriptState is the state of one running scenario.
type scriptState struct {
	*testEnvironment
	ctx                 context.Context // cancelled when the scenario ends
	backgroundProcesses map[string]*scriptProcess
	lastExitCode        int
	// requestLogStart is the time of the last reset-request-log.
	requestLogStart time.Time
}

type scriptStateKey struct{}

func getScriptState(ts *testscript.TestScript) *scriptState {
	return ts.Value(scriptStateKey{}).(*scriptState)
}

func setUpScript(env *testscript.Env, isExclusive bool) (err error) {
	state := &scriptState{backgroundProcesses: map[string]*scriptProcess{}}
	if isExclusive {
		sandboxSemaphore <- struct{}{}
		env.Defer(func() { <-sandboxSemaphore })
		s, err := sandbox.New()
		if err != nil {
			return err
		}
		env.Defer(s.Close)
		state.testEnvironment = newTestEnvironment(s, env.WorkDir)
	} else if state.testEnvironment, err = setUpSharedEnvironment(env.WorkDir); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	env.Defer(cancel)
	state.ctx, env.Values[scriptStateKey{}] = ctx, state
	env.Vars = slices.Concat(env.Vars, state.env, []string{"GKEUP=" + binaryPath, "REPO=" + repoDir, "SHARED=" + sharedDir, "SANDBOX=" + state.URL})
	return nil
}

// scriptCommand implements a command of a scenario. negated is true if its line starts with "!".
type scriptCommand = func(ts *testscript.TestScript, negated bool, args []string)

var scriptCommands = map[string]scriptCommand{}

// registerScriptCommands adds commands to every scenario. Call it from an init function.
func registerScriptCommands(commands map[string]scriptCommand) {
	for name := range commands {
		if scriptCommands[name] != nil {
			panic("duplicate script command " + name)
		}
	}
	maps.Copy(scriptCommands, commands)
}

// rejectNegation adapts a command for which "!" has no meaning, so that a negated line fails the scenario.
func rejectNegation(command func(ts *testscript.TestScript, args []string)) scriptCommand {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("this command does not support !")
		}
		command(ts, args)
	}
}

func init() {
	registerScriptCommands(map[string]scriptCommand{
		"gkeup":            newProgramCommand("gkeup"),
		"kubectl":          newProgramCommand("kubectl"),
		"run":              newProgramCommand(),
		"sandbox":          runSandboxCommand,
		"wait-for-exit":    rejectNegation(waitForExit),
		"wait-for-stderr":  rejectNegation(waitForStderr),
		"send-signal":      rejectNegation(sendSignal),
		"assert-exit-code": rejectNegation(assertExitCode),
		"assert-no-op":     rejectNegation(assertScriptNoOp),
		"wait-until":       rejectNegation(retryUntilSuccess),
		"capture-stdout":   rejectNegation(captureStdout),
		"expand-variables": rejectNegation(expandVariables),
		"register-secrets": rejectNegation(registerSecrets),
	})
}

func assertExitCode(ts *testscript.TestScript, args []string) {
	if actual := strconv.Itoa(getScriptState(ts).lastExitCode); actual != args[0] {
		ts.Fatalf("exit code is %s, expected %s", actual, args[0])
	}
}

var noChangesPattern = regexp.MustCompile(`(?m)^changed=false$|"changed": false|^No changes\.$`)

// assertScriptNoOp runs gkeup with args. The run must succeed, report no change and send no write request.
func assertScriptNoOp(ts *testscript.TestScript, args []string) {
	var process *scriptProcess
	writes, err := getScriptState(ts).recordWrites(func() {
		process = startProcess(ts, slices.Concat([]string{"gkeup"}, args))
		process.waitAndAssertResult(ts)
	})
	if err != nil || len(writes) > 0 || !noChangesPattern.MatchString(process.stdout.String()) {
		ts.Fatalf("expected a no-op; writes %q, error %v", writes, err)
	}
}

// retryUntilSuccess repeats a program or a sandbox command until it succeeds and, with -stdout PATTERN, prints a match.
func retryUntilSuccess(ts *testscript.TestScript, args []string) {
	pattern := regexp.MustCompile("")
	if args[0] == "-stdout" {
		pattern, args = regexp.MustCompile("(?m)"+args[1]), args[2:]
	}
	var stdout string
	var err error
	matched := pollUntil(200*time.Millisecond, func() bool {
		if args[0] == "sandbox" {
			stdout, err = dispatchSandboxCommand(ts, args[1:])
		} else {
			process := startProcess(ts, args)
			err = process.waitAndCheckOutput(ts)
			stdout = process.stdout.String()
		}
		return err == nil && pattern.MatchString(stdout)
	})
	if _, _ = io.WriteString(ts.Stdout(), stdout); !matched {
		ts.Fatalf("timed out after %s; last error: %v", pollTimeout, err)
	}
}

// captureStdout sets the variable args[0] to the last stdout, or to the first group of the pattern args[1] in it.
func captureStdout(ts *testscript.TestScript, args []string) {
	value := strings.TrimSpace(ts.ReadFile("stdout"))
	if len(args) > 1 {
		match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(value)
		if len(match) < 2 {
			ts.Fatalf("no match for %s", args[1])
		}
		value = match[1]
	}
	ts.Setenv(args[0], value)
}

var scriptVariablePattern = regexp.MustCompile(`\$[A-Z_]+`)

// expandVariables rewrites each file, replacing every $NAME that the scenario has set.
func expandVariables(ts *testscript.TestScript, files []string) {
	for _, file := range files {
		content := scriptVariablePattern.ReplaceAllStringFunc(ts.ReadFile(file), func(reference string) string {
			return cmp.Or(ts.Getenv(reference[1:]), reference)
		})
		ts.Check(os.WriteFile(ts.MkAbs(file), []byte(content), 0o600))
	}
}

func registerSecrets(ts *testscript.TestScript, values []string) {
	state := getScriptState(ts)
	state.canarySecrets = append(state.canarySecrets, values...)
}
