package chart

import (
	"crypto/sha256"
	"encoding/json"
	"strings"
	"sync"

	"sigs.k8s.io/yaml"
)

// yamlCache holds YAML by the hash of its JSON, because templates encode the same values for many objects and checksums.
type yamlCache struct{ texts sync.Map }

// encodeYAML is the template function toYaml. Like Helm's, it returns "" for a value that cannot be encoded.
func (c *yamlCache) encodeYAML(value any) string {
	encoded, err := json.Marshal(value)
	if err != nil {
		return ""
	}
	hash := sha256.Sum256(encoded)
	if cached, found := c.texts.Load(hash); found {
		return cached.(string)
	}
	converted, _ := yaml.JSONToYAML(encoded) // nil with an error
	text := strings.TrimSuffix(string(converted), "\n")
	c.texts.Store(hash, text)
	return text
}
