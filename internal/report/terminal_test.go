package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

var webRef = Ref{Kind: "Deployment", Namespace: "shop", Name: "web"}

func assertText(t *testing.T, actual, expected string) {
	t.Helper()
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("(-expected +actual):\n%s", diff)
	}
}

// newTerminalReporter returns a Reporter whose stdout and stderr are both written to output.
func newTerminalReporter(live bool) (*Reporter, *strings.Builder) {
	output := &strings.Builder{}
	return NewReporter(NewTargetFirstView(&Terminal{Stdout: output, Stderr: output, Format: FormatText, Live: live})), output
}

func TestFormatPlan(t *testing.T) {
	container := map[string]any{"name": "proxy", "image": "registry.example/team/proxy:1.2.3", "args": []any{"--listen", ":8080"}}
	assertText(t, FormatPlan(nil, false), "No changes.\n")
	assertText(t, FormatPlan([]Change{
		{Action: Create, Kind: "Namespace", Name: "shop", Fields: []Field{{Path: "spec", To: 1}}},
		{Action: Update, Ref: webRef, Notes: []string{"pods will restart"}, Fields: []Field{
			{Path: "replicas", From: 2, To: 3},
			{Path: "port", From: "80", To: 80},
			{Path: "label", From: "<a>"},
			{Path: "password", From: MaskedValue, To: MaskedValue},
			{Path: "script", From: "a\nb\n", To: "a\nc\n"},
			{Path: "containers[proxy]", To: container},
		}},
		{Action: Delete, Kind: "NodePool", Name: "old"},
	}, false), `- delete NodePool/old
~ update shop/Deployment/web
    replicas: 2 -> 3
    port: "80" -> 80
    label: "<a>" -> (none)
    password: (hidden value changes)
    script:
    | @@ -1,2 +1,2 @@
    |  a
    | -b
    | +c
    containers[proxy]:
    | @@ -0,0 +1,5 @@
    | +args:
    | +- --listen
    | +- :8080
    | +image: registry.example/team/proxy:1.2.3
    | +name: proxy
    note: pods will restart
+ create Namespace/shop
Plan: 1 to create, 1 to update, 1 to delete.
`)
}

func TestTerminal_PrintsTargetFirstAndFailuresLast(t *testing.T) {
	reporter, output := newTerminalReporter(false)
	reporter.StartPhase("read")
	reporter.LogWarningf(Source{"a.yaml", 3}, Ref{}, "deprecated")
	reporter.SetTarget("production")
	reporter.SetOutput("lb_ip", "203.0.113.7")
	errs := []error{&Failure{
		Ref: webRef, Source: Source{"web.yaml", 14}, Reason: "CrashLoopBackOff", Message: "exited with code 1",
		Events: []string{"BackOff: restarting"}, Logs: []string{"one", "two"}, Hint: "kubectl logs",
	}}
	for i := range 8 {
		errs = append(errs, &Failure{Kind: "Job", Name: fmt.Sprint(i), Reason: TimedOut, Message: "no node fits"})
	}
	reporter.FinishRun(errors.Join(append(errs, errors.New("plain"))...))
	assertText(t, output.String(), `Target: production
==> read
warning: a.yaml:3: deprecated
changed=false
lb_ip=203.0.113.7
web.yaml:14: shop/Deployment/web failed: exited with code 1
  event: BackOff: restarting
  last log lines:
    | one
    | two
  next: kubectl logs
Job/0 timed out: no node fits
  likewise: Job/1, Job/2, Job/3, Job/4, Job/5, and 2 more
error: plain
`)
}

func TestTerminal_FailedPlanOmitsNoChanges(t *testing.T) {
	reporter, output := newTerminalReporter(false)
	reporter.RecordPlannedChanges()
	reporter.FinishRun(errors.New("refused"))
	assertText(t, output.String(), "error: refused\n")
}

func TestTerminal_EscapesUntrustedText(t *testing.T) {
	const text = "a\x1b[2J\r\u202e\u2028\x9b\nforged=1"
	ref := Ref{Kind: "Pod", Name: text}
	reporter, output := newTerminalReporter(false)
	reporter.SetTarget(text)
	reporter.LogInfof(ref, "%s", text)
	reporter.ShowPlan([]Change{{Action: Update, Ref: ref, Notes: []string{text}, Fields: []Field{{Path: text, To: text}, {To: []any{text}}}}})
	reporter.SetOutput("custom", text)
	reporter.FinishRun(&Failure{Ref: ref, Message: text, Events: []string{text}, Logs: []string{text}, Hint: text, Others: []Ref{ref}})
	if actual := output.String(); strings.ContainsAny(actual, "\x1b\r\u202e\u2028") || strings.Contains(actual, "\nforged") || !strings.Contains(actual, `a\x1b[2J\r`) {
		t.Errorf("expected only escaped control characters, actual output %q", actual)
	}
}

func TestTerminal_PrintsHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reporter, output := newTerminalReporter(false)
		for range 65 {
			reporter.SetPending([]Pending{{webRef, "1 of 2 ready"}})
			time.Sleep(time.Second)
		}
		const heartbeat = "Still waiting after %s for:\n  - shop/Deployment/web: 1 of 2 ready\n"
		assertText(t, output.String(), fmt.Sprintf(heartbeat+heartbeat, "30s", "1m0s"))
	})
}

func TestTerminal_RedrawsAndErasesFooter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reporter, output := newTerminalReporter(true)
		reporter.SetPending([]Pending{{webRef, "starting"}})
		reporter.LogInfof(Ref{}, "progress")
		reporter.FinishRun(nil)
		const footer, erase = "\x1b[?7lStill waiting after 0s for:\n  - shop/Deployment/web: starting\n\x1b[?7h", "\r\x1b[2A\x1b[J"
		assertText(t, output.String(), footer+erase+"progress\n"+footer+erase+"changed=false\n")
	})
}

func TestWriteJSON_PreservesText(t *testing.T) {
	const text = "##[error]<\n\x1b"
	var output strings.Builder
	if err := WriteJSON(&output, Result{Outputs: map[string]string{"custom": text}}); err != nil {
		t.Fatal(err)
	}
	document := output.String()
	var decoded struct{ Outputs map[string]string }
	if err := json.Unmarshal([]byte(document), &decoded); err != nil || decoded.Outputs["custom"] != text || strings.Contains(document, "##[") {
		t.Errorf("expected %s to decode to %q, actual %q, error %v", document, text, decoded.Outputs, err)
	}
}

func TestFormatText_ListsDriftIndirectDeletionsAndContent(t *testing.T) {
	r := NewReporter()
	r.SetDetail(Detail{Verbose: true})
	r.RegisterCredential("hunter2")
	r.RecordDrift(Drift{Ref: webRef, Fields: []string{"spec.replicas"}})
	r.RecordDrift(Drift{Ref: webRef, Fields: []string{"spec.paused"}})
	r.RecordPlannedChanges(
		Change{Action: Create, Kind: "Widget", Name: "a", Content: map[string]any{"spec": map[string]any{"login": "app:hunter2"}}},
		Change{Action: Update, Ref: webRef, Destroys: []Ref{{Kind: "PersistentVolumeClaim", Name: "data-1"}}})
	assertText(t, FormatText(r.FinishRun(nil)), `? drift shop/Deployment/web
    spec.paused
~ update shop/Deployment/web
    also deletes PersistentVolumeClaim/data-1
+ create Widget/a
    | spec:
    |   login: app:***
Plan: 1 to create, 1 to update.
`)
}

func TestWriteJSON_IncludesContentOnlyIfVerbose(t *testing.T) {
	for _, isVerbose := range []bool{false, true} {
		var output strings.Builder
		err := WriteJSON(&output, Result{Verbose: isVerbose, Changes: []Change{{Content: map[string]any{"kind": "Widget"}}}})
		if actual := strings.Contains(output.String(), `"content"`); actual != isVerbose || err != nil {
			t.Errorf("expected content=%t, actual %s, error %v", isVerbose, &output, err)
		}
	}
}

func TestFormatHistoryText_AlignsAndEscapesCells(t *testing.T) {
	r := NewReporter()
	r.RegisterSecret("hunter2")
	r.SetOutput("lb_ip", "203.0.113.7")
	r.SetHistory(History{Objects: []ObjectStatus{{Ref: webRef, Status: "failed", Message: "a\tb\nhunter2"}}})
	assertText(t, FormatHistoryText(r.FinishRun(nil)), `OBJECT               STATUS  DRIFT  IMAGES  MESSAGE
shop/Deployment/web  failed  -      -       a b\n***

lb_ip=203.0.113.7
`)
}
