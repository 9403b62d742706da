package chart

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestEncodeYAML_EqualsUncachedEncoding(t *testing.T) {
	values := []any{nil, "on", "1", 1, 1234567.0, "a\nb\n", []any{}, map[string]any{"b": []any{1.5, nil}, "a": map[string]any{"<": true}}, func() {}}
	var cache yamlCache
	for _, value := range append(values, values...) {
		encoded, _ := yaml.Marshal(value)
		if expected, actual := strings.TrimSuffix(string(encoded), "\n"), cache.encodeYAML(value); actual != expected {
			t.Errorf("%#v: expected %q, actual %q", value, expected, actual)
		}
	}
}
