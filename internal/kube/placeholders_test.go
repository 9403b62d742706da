package kube

import (
	"encoding/base64"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestCheckPlaceholders_RejectsOnlyNewPlaceholdersInLiveKeys(t *testing.T) {
	newSecret := func(key, value string) *unstructured.Unstructured {
		data := map[string]any{key: base64.StdEncoding.EncodeToString([]byte(value))}
		return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "data": data}}
	}
	desired := newSecret("env", "USER=app\nPASSWORD=${PW}\n")
	optedOut := WithField(desired, "false", "metadata", "annotations", CheckVariablesAnnotation)
	for name, testCase := range map[string]struct {
		desired, live *unstructured.Unstructured
		isRejected    bool
	}{
		"live credential":        {desired, newSecret("env", "PASSWORD=hunter2"), true},
		"other live placeholder": {desired, newSecret("env", "PASSWORD=${OLD}"), true},
		"same live placeholder":  {desired, newSecret("env", "echo ${PW}"), false},
		"new key":                {desired, newSecret("other", "hunter2"), false},
		"new Secret":             {desired, nil, false},
		"no placeholder":         {newSecret("env", "PASSWORD=$PW"), newSecret("env", "hunter2"), false},
		"annotation":             {optedOut, newSecret("env", "hunter2"), false},
	} {
		err := CheckPlaceholders(Object{Unstructured: testCase.desired}, testCase.live)
		if (err != nil) != testCase.isRejected || err != nil && !strings.Contains(err.Error(), "data.env: the variable PW has no value") {
			t.Errorf("%s: expected rejection: %t, actual error: %v", name, testCase.isRejected, err)
		}
	}
}

func TestCheckPlaceholders_RejectsOmittedVariableInAnyKind(t *testing.T) {
	newWidget := func(values ...string) *unstructured.Unstructured {
		var items []any
		for _, value := range values {
			name, text, _ := strings.Cut(value, "=")
			items = append(items, map[string]any{"name": name, "value": text})
		}
		return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Widget", "env": items}}
	}
	for name, testCase := range map[string]struct {
		desired, live string
		isRejected    bool
	}{
		"whole value":            {"${PW}", "hunter2", true},
		"URL with another host":  {"db://app:${PW}@new", "db://app:hunter2@old", true},
		"line of a changed file": {"a: 2\n  password: ${PW}\n", "a: 1\n  password: hunter2\n", true},
		"new line of a script":   {"set -e\ncd ${PW}\n", "set -e\n", false},
		"braces in a script":     {"cd ${PW}", "cd $PW", false},
		"placeholder that stays": {"b ${PW}", "a ${PW}", false},
		"placeholder of a chart": {"${POD_NAME}", "web", false},
	} {
		desired := Object{Unstructured: newWidget("A=" + testCase.desired), UnknownVariables: []string{"PW"}}
		err := CheckPlaceholders(desired, newWidget("B=other", "A="+testCase.live))
		if (err != nil) != testCase.isRejected || err != nil && !strings.Contains(err.Error(), "env[A].value: the variable PW has no value") {
			t.Errorf("%s: expected rejection: %t, actual error: %v", name, testCase.isRejected, err)
		}
	}
}
