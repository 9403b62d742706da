package cli

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gkeup/gkeup/internal/manifest/transform"
	"github.com/gkeup/gkeup/internal/policy"
)

const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"

// runGkeup runs the command line args with a ConfigMap on stdin.
func runGkeup(t *testing.T, args string, environ ...string) (exitCode int, stdout, stderr string) {
	t.Helper()
	var out, log strings.Builder
	exitCode = RunProcess(t.Context(), Process{
		Args: strings.Fields(args), Environ: environ, Version: "v1.2.3",
		Stdin: strings.NewReader(configMap), Stdout: &out, Stderr: &log,
	})
	return exitCode, out.String(), log.String()
}

func mustParseInputs(t *testing.T, flags flagValues, environ ...string) *invocation {
	t.Helper()
	r := &invocation{process: Process{Environ: environ}, caller: mainStep}
	if err := r.parseInputs(flags); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestParseInputs_AcceptsSyntaxVariants(t *testing.T) {
	r := mustParseInputs(t, flagValues{"timeout": {"1h 30m"}},
		"INPUT_TIMEOUT=5s", "INPUT_CLUSTER_TIMEOUT=", "INPUT_COMMAND= Plan\r\n", "INPUT_ADOPT=True", "INPUT_WAIT=no",
		"INPUT_MANIFESTS=# base\r\na b.yaml # first\r\n\r\n  - k8s/\r\n-\r\n", "INPUT_VARS=PR=7\r\nCOLOR=a #fff=\r\n",
		"INPUT_SECRETS=KEY\n", "KEY=one\ntwo\n", "INPUT_RELEASE=pr-${PR}", "INPUT_COMMENT=12", "INPUT_TEARDOWN=on")
	actual := []any{r.command, r.Adopt, r.Wait, r.Timeout, r.ClusterTimeout, r.Files.Paths, r.HasExplicitPaths, r.Files.Vars, r.Release, r.pullRequest, r.TTL}
	expected := []any{
		"plan", true, false, 90 * time.Minute, 90 * time.Minute, []string{"a b.yaml", "k8s/", "-"}, true,
		transform.Vars{"PR": {Value: "7"}, "COLOR": {Value: "a #fff="}, "KEY": {Value: "one\ntwo\n", Secret: true}},
		"pr-7", 12, policy.TTL(24 * time.Hour),
	}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Error(diff)
	}
}

func TestParseInputs_VarsFlagIsOneVariable(t *testing.T) {
	r := mustParseInputs(t, flagValues{"vars": {"A=x: y\nB=z"}})
	if diff := cmp.Diff(transform.Vars{"A": {Value: "x: y\nB=z"}}, r.Files.Vars); diff != "" {
		t.Error(diff)
	}
}

func TestParseInputs_DefaultManifestsIsNotExplicit(t *testing.T) {
	if r := mustParseInputs(t, nil, "INPUT_MANIFESTS=manifests"); r.HasExplicitPaths || !slices.Equal(r.Files.Paths, []string{"manifests"}) {
		t.Errorf("expected the implicit default path, actual HasExplicitPaths %v, paths %q", r.HasExplicitPaths, r.Files.Paths)
	}
	if r := mustParseInputs(t, flagValues{"manifests": {"manifests"}}); !r.HasExplicitPaths {
		t.Error("expected HasExplicitPaths when the flag is set")
	}
}

func TestParseDuration(t *testing.T) {
	for text, expected := range map[string]time.Duration{
		"90s": 90 * time.Second, "7d": 168 * time.Hour, "1D12H": 36 * time.Hour, "1.5d": 36 * time.Hour,
		"300": 0, "0": 0, "0s": 0, "-1m": 0, "-1d": 0, "d": 0, "1d-1h": 0, "1d5": 0, "1m1d": 0, "200000d": 0, "5 minutes": 0,
	} {
		if actual, err := parseDuration(text); actual != expected || (err != nil) != (expected == 0) {
			t.Errorf("%s: expected %v, actual %v, error %v", text, expected, actual, err)
		}
	}
}

func TestRunProcess_ReportsAllInputErrors(t *testing.T) {
	const args = "apply --relase shop --timeout 300 --ttl soon --adopt=maybe --endpoint pubic --min-nodes -1 --vars X --dry_run --fail-on-change -n ${NS}"
	environ := []string{"INPUT_CLUSTER-NAME=a", "INPUT_METHOD=ibus", "INPUT_SECRETS=UNSET\nPASSWORD=hunter2", "INPUT_TEARDOWN=true", "INPUT_MANIFESTS=# none"}
	expected := []string{
		"unknown flag: --relase; did you mean --release?", "input cluster-name: unknown input; did you mean cluster_name?",
		"input manifests: the value is empty", `input vars: invalid variable "X"`, "UNSET is empty or unset", "input secrets: an item is not a variable name",
		"did you mean public?", "input min_nodes", "write 300s for seconds", "input adopt", "or never", "input namespace: ${NS} has no value",
		"input dry_run", "input fail_on_change", "input teardown",
	}
	exitCode, stdout, stderr := runGkeup(t, args+" -o json", environ...)
	var result struct {
		Failures []struct{ Reason, Message string }
	}
	if err := json.Unmarshal([]byte(stdout), &result); err != nil || exitCode != 1 || len(result.Failures) != len(expected) {
		t.Fatalf("expected exit code 1 and %d failures, actual exit code %d, error %v:\n%s", len(expected), exitCode, err, stdout)
	}
	for i, failure := range result.Failures {
		if failure.Reason != "Invalid" || !strings.Contains(failure.Message, expected[i]) || !strings.Contains(stderr, expected[i]) {
			t.Errorf("expected %q, actual %v", expected[i], failure)
		}
	}
	if strings.Contains(stdout+stderr, "hunter2") {
		t.Error("the output contains the secret value")
	}
}

func TestRunProcess_ParsesCommandLine(t *testing.T) {
	for _, test := range []struct {
		args, environ string
		exitCode      int
		expected      string
	}{
		{"", "", 0, "Available Commands"},
		{"--version", "", 0, "gkeup version v1.2.3\n"},
		{"version", "", 0, "gkeup version v1.2.3\n"},
		{"plan --help", "", 0, "Examples:\n  gkeup plan -f"},
		{"plan --help", "", 0, "is standard input. Repeatable."},
		{"apply --history-limit 101", "", 1, "expected an integer from 0 to 100"},
		{"apply --revision 3", "", 1, "use the command rollback"},
		{"destroy --plan-digest 0", "", 1, "destroy would write without that check"},
		{"apply --rerun migrate", "", 1, "input rerun:"},
		{"apply --secrets A=projects/p/secrets/a --vars A=b", "", 1, "A is defined twice"},
		{"completion bash", "", 0, "__start_gkeup"},
		{"__complete apply --endpoint d", "", 0, "gateway\n"},
		{"aply -o json", "", 1, `did you mean apply?"`},
		{"-o json", "", 1, `"message": "missing command`},
		{"validate k8s", "", 1, "put -f before each"},
		{"apply --wait false", "", 1, "as in --wait=false"},
		{"validate -o json -f", "", 1, `"message": "flag needs an argument`},
		{"validate --manifests=", "", 1, "input manifests: the value is empty"},
		{"apply --outputs a=Job/a:{.x} --outputs A=Job/b:{.x}", "", 1, "input outputs: A is defined twice"},
		{"-o json validate -f -", "", 0, `"ok": true`},
		{"", "INPUT_COMMAND=validate INPUT_MANIFESTS=- INPUT_FORMAT=json INPUT_ARGS=", 0, `"ok": true`},
		{"", "INPUT_COMMAND=deploy", 1, `input command: invalid value "deploy": expected one of apply, plan`},
		{"main-step", "INPUT_COMMAND=validate INPUT_COLOUR=red", 1, "input colour: unknown input"},
		{"validate -f - -o json", "INPUT_COMMAND=destroy", 0, `"ok": true`},
	} {
		exitCode, stdout, stderr := runGkeup(t, test.args, strings.Fields(test.environ)...)
		if exitCode != test.exitCode || !strings.Contains(stdout+stderr, test.expected) {
			t.Errorf("%s gkeup %s: actual exit code %d, expected %d and %q in:\n%s%s", test.environ, test.args, exitCode, test.exitCode, test.expected, stdout, stderr)
		}
	}
}

func TestRunProcess_PrintsNoOutputsAfterInputError(t *testing.T) {
	if exitCode, stdout, _ := runGkeup(t, "apply --timeout soon"); exitCode != 1 || stdout != "" {
		t.Errorf("expected exit code 1 and no stdout, actual %d and %q", exitCode, stdout)
	}
}

func TestParseInputs_AcceptsSecretReferenceAndZeroPeriod(t *testing.T) {
	const reference = "projects/acme/secrets/db-password/versions/3"
	r := mustParseInputs(t, flagValues{"secrets": {"PASSWORD=" + reference}, "stabilization_period": {"0"}})
	if r.SecretReferences["PASSWORD"] != reference || r.StabilizationPeriod != 0 {
		t.Errorf("expected %s and no period, actual %v and %v", reference, r.SecretReferences, r.StabilizationPeriod)
	}
}

func TestRunProcess_AddsMasksOnlyInActionStep(t *testing.T) {
	environ := []string{"GITHUB_ACTIONS=true", "INPUT_COMMAND=validate", "INPUT_MANIFESTS=-", "INPUT_SECRETS=KEY", "KEY=correct-horse"}
	if _, _, stderr := runGkeup(t, "main-step", environ...); !strings.HasPrefix(stderr, "::add-mask::correct-horse\n") {
		t.Errorf("expected an add-mask command first, actual:\n%s", stderr)
	}
	if _, stdout, stderr := runGkeup(t, "validate", environ...); strings.Contains(stdout+stderr, "correct-horse") {
		t.Errorf("expected no secret in the output for a shell, actual:\n%s%s", stdout, stderr)
	}
}

func TestRunWithShutdownTimeout_ReturnsWhileWorkIsBlocked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		blocked := make(chan error)
		defer close(blocked)
		if err := runWithShutdownTimeout(ctx, func() error { return <-blocked }); !errors.Is(err, context.Canceled) {
			t.Errorf("expected context.Canceled, actual %v", err)
		}
	})
}

func TestConfirmPlan(t *testing.T) {
	for response, expected := range map[string]bool{"y\n": true, "Yes\r\n": true, "\n": false, "": false, "yikes\n": false} {
		if actual, err := (Process{Stdin: strings.NewReader(response), Stderr: io.Discard}).confirmPlan(t.Context()); actual != expected || err != nil {
			t.Errorf("%q: expected %v, actual %v, error %v", response, expected, actual, err)
		}
	}
}

func TestRunProcess_RejectsEmptyPlanDigest(t *testing.T) {
	for args, environ := range map[string][]string{"apply --plan-digest=": nil, "apply": {"INPUT_PLAN_DIGEST="}} {
		if exitCode, _, stderr := runGkeup(t, args, environ...); exitCode != 1 || !strings.Contains(stderr, "input plan_digest: the value is empty") {
			t.Errorf("%s %v: expected exit code 1 and an error about plan_digest, actual %d:\n%s", args, environ, exitCode, stderr)
		}
	}
}
