package report

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestReporter_MasksEveryEncoding(t *testing.T) {
	const password, key = `hunter2"&more`, "line one of the key\nline two of the key"
	r := NewReporter()
	r.RegisterCredential(password)
	r.RegisterSecret(key)
	r.RegisterSecret("hunter2")
	r.RegisterSecret("7")
	r.RecordPlannedChanges(Change{Action: Update, Fields: []Field{
		{Path: "env", From: "the password before", To: password},
		{Path: "args", To: []any{map[string]any{"key": key}}},
	}})
	result := r.FinishRun(&Failure{
		Message: fmt.Sprintf("exit 7 with %q and %s", password, base64.StdEncoding.EncodeToString([]byte(password))),
		Logs:    []string{"found: line two of the key", "7", "hunter2%22%26more"},
	})
	document, _ := json.Marshal(result)
	for _, secret := range []string{"hunter2", "more", "of the key", "password before", "aHVudGVy", `"7"`} {
		if strings.Contains(string(document), secret) {
			t.Errorf("expected %s to be masked, actual %s", secret, document)
		}
	}
	if !strings.Contains(string(document), "exit 7 with") {
		t.Errorf("expected the short value not to be masked in a message, actual %s", document)
	}
}

func TestReporter_MasksShortSecretAsWord(t *testing.T) {
	r := NewReporter()
	r.RegisterCredential("417")
	r.RegisterSecret("x9")
	r.RecordPlannedChanges(Change{Action: Update, Fields: []Field{{Path: "args", From: "--pin=902", To: "--pin=417"}}})
	result := r.FinishRun(&Failure{Logs: []string{"PIN=417 417 CODE=x9, port 14170"}})
	if field, log := result.Changes[0].Fields[0], result.Failures[0].Logs[0]; field.From != "***" || field.To != "--pin=***" || log != "PIN=*** *** CODE=***, port 14170" {
		t.Errorf("expected the short secrets to be masked as words, actual %+v and %q", field, log)
	}
}

func TestReporter_SecretValueDoesNotMaskNamesOrOutputs(t *testing.T) {
	r := NewReporter()
	r.RegisterSecret("postgres")
	r.RegisterSecret("10.0.0.5")
	r.SetOutput("lb_ip", "10.0.0.5")
	r.RecordAppliedChanges(Change{Action: Create, Kind: "Service", Name: "postgres"})
	if result := r.FinishRun(nil); result.Changes[0].Name != "postgres" || result.Outputs["lb_ip"] != "10.0.0.5" {
		t.Errorf("expected an unmasked name and output, actual %+v", result)
	}
}

func TestFinishRun_GroupsIdenticalCauses(t *testing.T) {
	var errs []error
	for i := range 200 {
		errs = append(errs, &Failure{Kind: "Deployment", Name: fmt.Sprint(i), Reason: "OOMKilled", Message: "out of memory"})
	}
	newSyntaxError := func(line int) error {
		return &Failure{Source: Source{"a.yaml", line}, Reason: Invalid, Message: "a tab"}
	}
	failures := NewReporter().FinishRun(fmt.Errorf("wrapped: %w", errors.Join(errors.Join(errs...), newSyntaxError(1), newSyntaxError(2)))).Failures
	if len(failures) != 3 || len(failures[0].Others) != 199 {
		t.Errorf("expected 3 failures, the first with 199 others; actual %d: %+v", len(failures), failures[0])
	}
}

func TestFinishRun_ReturnsCopyOfOutputs(t *testing.T) {
	r := NewReporter()
	result := r.FinishRun(nil)
	r.SetOutput("late", "value")
	if actual, found := result.Outputs["late"]; found {
		t.Errorf("expected no output that was set after FinishRun, actual %q", actual)
	}
}
