package chart

import (
	"encoding/json"
	"strings"
	"sync"

	"sigs.k8s.io/yaml"
)

// yamlByJSON caches encodeYAML, because templates encode the same labels and resources for many objects.
var yamlByJSON sync.Map

// encodeYAML is the template function toYaml. Like Helm's, it returns "" for a value that cannot be encoded.
func encodeYAML(value any) string {
	encoded, err := json.Marshal(value)
	if err != nil {
		return ""
	}
	if cached, found := yamlByJSON.Load(string(encoded)); found {
		return cached.(string)
	}
	converted, _ := yaml.JSONToYAML(encoded) // nil with an error
	text := strings.TrimSuffix(string(converted), "\n")
	yamlByJSON.Store(string(encoded), text)
	return text
}
