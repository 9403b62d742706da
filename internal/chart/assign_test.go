package chart

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func assertEqual[T any](t *testing.T, expected, actual T) {
	t.Helper()
	if difference := cmp.Diff(expected, actual); difference != "" {
		t.Errorf("-expected +actual:\n%s", difference)
	}
}

func assertDistinct(t *testing.T, values ...string) {
	t.Helper()
	isSeen := map[string]bool{"": true}
	for _, value := range values {
		if isSeen[value] {
			t.Errorf("expected distinct values that are not empty, actual %q", values)
		}
		isSeen[value] = true
	}
}

func TestRender_KeepsValueWhenAnOptionalCallIsEnabledAbove(t *testing.T) {
	templates := formatSecret(`{{ if .Values.metrics }}metrics: x{{ randAlphaNum 24 | lower }}{{ end }}`, `password: x{{ randAlphaNum 24 | lower }}`)
	in := &installation{}
	first := in.applyTemplates(t, templates)
	in.values = "metrics: true"
	second := in.applyTemplates(t, templates)
	assertEqual(t, first["db.password"], second["db.password"])
	assertDistinct(t, second["db.password"], second["db.metrics"])
}

func TestRender_GivesANewUserANewPassword(t *testing.T) {
	templates := formatSecret(`{{- range .Values.users }}`, `{{ . }}: x{{ randAlphaNum 24 }}`, `{{- end }}`)
	in := &installation{values: "users: [bob, alice]"}
	first := in.applyTemplates(t, templates)
	in.values = "users: [bob]"
	in.applyTemplates(t, templates)
	in.values = "users: [carol, bob, alice]"
	last := in.applyTemplates(t, templates)
	assertDistinct(t, last["db.alice"], last["db.bob"], last["db.carol"])
	delete(last, "db.carol")
	assertEqual(t, first, last)
}

func TestRender_KeepsArgumentOfADerivedValueAfterARename(t *testing.T) {
	templates := formatSecret(`{{- $password := randAlphaNum 12 }}`, `auth: '{{ encryptAES "key" $password }}'`)
	in := &installation{}
	first := in.applyTemplates(t, templates)
	assertEqual(t, first, in.applyTemplates(t, map[string]string{"renamed.yaml": templates["secret.yaml"] + "type: Opaque"}))
}

func TestRender_RejectsAnEditThatReplacesAValue(t *testing.T) {
	for name, edited := range map[string][]string{
		"two fields merge":  {`{{- $a := randAlphaNum 16 }}`, `a: x{{ sha1sum $a }}`, `b: x{{ sha1sum $a }}`},
		"another generator": {`a: x{{ uuidv4 | sha1sum }}`, `b: x{{ randAlphaNum 16 | sha1sum }}`},
	} {
		t.Run(name, func(t *testing.T) {
			in := &installation{}
			in.applyTemplates(t, formatSecret(`a: x{{ randAlphaNum 16 | sha1sum }}`, `b: x{{ randAlphaNum 16 | sha1sum }}`))
			_, err := in.renderTemplates(t, formatSecret(edited...))
			assertErrorContains(t, err, "would overwrite a generated value in /data/")
		})
	}
}

// The state was stored by commit 268c256 for these lines.
func TestRender_KeepsValuesOfTheFirstRelease(t *testing.T) {
	const password, token = "password: {{ randAlphaNum 16 | b64enc }}", "token: {{ randAlphaNum 16 | lower | b64enc }}"
	const admin = "admin: {{ randAlphaNum 16 | b64enc }}"
	formatTemplates := func(lines ...string) map[string]string {
		return map[string]string{"secret.yaml": strings.Replace(formatSecret(lines...)["secret.yaml"], "stringData", "data", 1)}
	}
	for name, edited := range map[string]map[string]string{
		"another field":    formatTemplates(password, token, "user: YQ=="),
		"an inserted call": formatTemplates(admin, password, token),
		"a removed call":   formatTemplates(token),
		"swapped calls":    formatTemplates(token, password),
		"a renamed file":   {"renamed.yaml": formatTemplates(password, token, "user: YQ==")["secret.yaml"]},
	} {
		t.Run(name, func(t *testing.T) {
			stored, err := os.ReadFile("testdata/state-268c256.json")
			assertNoError(t, err)
			in := &installation{}
			assertNoError(t, json.Unmarshal(stored, &in.state))
			unchanged, err := in.renderTemplates(t, formatTemplates(password, token))
			assertNoError(t, err)
			assertEqual(t, strings.TrimSpace(string(stored)), string(unchanged.State.Encode()))
			assertEqual(t, false, unchanged.IsChanged)
			in.storeResult(t, unchanged)

			expected, actual := collectData(unchanged.Objects), in.applyTemplates(t, edited)
			for key, value := range actual {
				if expected[key] != "" {
					assertEqual(t, expected[key], value)
				} else {
					assertDistinct(t, strings.ToLower(value), strings.ToLower(expected["db.password"]), expected["db.token"])
				}
			}
			assertEqual(t, actual, in.applyTemplates(t, edited))
		})
	}
}
