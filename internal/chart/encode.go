package chart

import (
	"encoding/json"
	"strings"
	"sync"

	"sigs.k8s.io/yaml"
)

// maxCachedJSONLength excludes from yamlCache the large values, which are rarely encoded twice.
const maxCachedJSONLength = 4 << 10

// yamlCache holds YAML by JSON, because templates encode the same labels and resources for many objects.
type yamlCache struct{ texts sync.Map }

// encodeYAML is the template function toYaml. Like Helm's, it returns "" for a value that cannot be encoded.
func (c *yamlCache) encodeYAML(value any) string {
	encoded, err := json.Marshal(value)
	if err != nil {
		return ""
	}
	if cached, found := c.texts.Load(string(encoded)); found {
		return cached.(string)
	}
	converted, _ := yaml.JSONToYAML(encoded) // nil with an error
	text := strings.TrimSuffix(string(converted), "\n")
	if len(encoded) <= maxCachedJSONLength {
		c.texts.Store(string(encoded), text)
	}
	return text
}
