package report

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
)

func maskLogLine(r *Reporter, line string) string {
	return r.FinishRun(&Failure{Logs: []string{line}}).Failures[0].Logs[0]
}

func TestRegisterSecret_MasksEmbeddedSecrets(t *testing.T) {
	dockerAuth := base64.StdEncoding.EncodeToString([]byte("robot:s3cr3t"))
	for name, testCase := range map[string]struct{ value, password string }{
		"URL":                  {"postgres://app:s3cr3t@db:5432/shop", "s3cr3t"},
		"URL without a user":   {"redis://:s3c@cache", "s3c"},
		"percent-encoded URL":  {"amqp://app:p%40ss%2Fword@queue", "p@ss/word"},
		"URL with a raw @":     {"mysql://app:p@ssword@db/shop", "p@ssword"},
		"query":                {"jdbc:postgresql://db/shop?ssl=true&password=s3cr3t&x=1", "s3cr3t"},
		"DSN without a scheme": {"app:s3cr3t@tcp(db:3306)/shop", "s3cr3t"},
		"connection string":    {"host=db password=s3cr3t sslmode=on", "s3cr3t"},
		"dotenv":               {"DEBUG=true\r\nexport DB='s3cr3t' # rotated\r\n", "s3cr3t"},
		"URL in dotenv":        {"A=1\nDB=postgres://app:s3cr3t@db\n", "s3cr3t"},
		"short dotenv value":   {"PORT=8080\nPIN=4711\n", "4711"},
		"YAML":                 {"db:\n  login: \"s3cr3t\"\n", "s3cr3t"},
		"JSON":                 {`{"db": {"logins": ["s3cr\u0033t"], "debug": true}}`, "s3cr3t"},
		"number in JSON":       {`{"code": 12345678901234567890}`, "12345678901234567890"},
		"Docker config":        {`{"auths": {"registry": {"auth": "` + dockerAuth + `"}}}`, "s3cr3t"},
	} {
		t.Run(name, func(t *testing.T) {
			r := NewReporter()
			r.RegisterSecret(testCase.value)
			assertText(t, maskLogLine(r, "debug true, port 8080, "+testCase.password+" rejected"), "debug true, port 8080, *** rejected")
		})
	}
}

func TestMaskText_MasksOverlappingAndLongValues(t *testing.T) {
	var longLine strings.Builder
	for i := range 20_000 {
		fmt.Fprint(&longLine, i)
	}
	r := NewReporter()
	for _, value := range []string{"abcdef", "defghi", longLine.String()} {
		r.RegisterSecret(value)
	}
	assertText(t, maskLogLine(r, "<abcdefghi> <"+longLine.String()+">"), "<***> <***>")
}

func TestContainsValue_FindsValueInsideBase64(t *testing.T) {
	r := NewReporter()
	r.RegisterSecretInput("correct-horse")
	for _, prefix := range []string{"", "a", "ab", "abc"} {
		if encoded := base64.StdEncoding.EncodeToString([]byte(prefix + "correct-horse!")); !r.ContainsValue(encoded, SecretInput) || r.ContainsValue(encoded, Credential) {
			t.Errorf("expected %q to contain a SecretInput and no Credential", encoded)
		}
	}
}

func TestReporter_KeepsImagesAndNamesReadable(t *testing.T) {
	r := NewReporter()
	r.RegisterSecret("postgres")
	r.RegisterValue("postgres:17", PublicValue)
	r.RegisterCredential("8675309")
	r.RegisterValue("app:8675309", PublicValue)
	r.RecordPlannedChanges(Change{Action: Update, Ref: webRef, Fields: []Field{
		{Path: "containers[db].image", From: "postgres:16", To: "postgres:17"},
		{Path: "volumes[a]", To: map[string]any{"secretName": "postgres"}},
		{Path: "data.name", To: "postgres"},
		{Path: "spec.pin", From: int64(1234), To: int64(8675309)},
	}})
	result := r.FinishRun(&Failure{Message: `pull "postgres:17" and "app:8675309" as postgres`})
	assertText(t, result.Changes[0].FormatDetails(false)+result.Failures[0].Message, `    containers[db].image: "postgres:16" -> "postgres:17"
    volumes[a]: (none) -> {"secretName":"postgres"}
    data.name: (none) -> "***"
    spec.pin: (hidden value changes)
pull "postgres:17" and "app:***" as ***`)
}

func TestLogWarningf_KeepsObjectReferencesReadable(t *testing.T) {
	r := NewReporter()
	r.RegisterSecret("postgres")
	r.RegisterSecret("Ab/cdef")
	r.RegisterCredential("8675309")
	r.LogWarningf(Source{}, Ref{}, "postgres Ab/cdef: set allow_delete: PersistentVolumeClaim/postgres, postgres/Job/data-postgres-0, Job/a8675309")
	expected := "*** ***: set allow_delete: PersistentVolumeClaim/postgres, postgres/Job/data-postgres-0, Job/a***"
	assertText(t, r.FinishRun(nil).Warnings[0], expected)
}

func TestMaskMessage_MasksCredentialsInURLs(t *testing.T) {
	for text, expected := range map[string]string{
		"cannot load oci://robot:a/b#c@host/web: denied":       "cannot load oci://robot:***@host/web: denied",
		`GET "https://host/index.yaml?ref=a&private_token=b1"`: `GET "https://host/index.yaml?ref=a&private_token=***"`,
		"https://host/a?token=b1: no such chart":               "https://host/a?token=***: no such chart",
		"oci://host:5000/web@sha256:12":                        "oci://host:5000/web@sha256:12",
	} {
		assertText(t, NewReporter().FinishRun(&Failure{Message: text}).Failures[0].Message, expected)
	}
}
