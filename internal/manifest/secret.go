package manifest

import (
	"encoding/base64"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/manifest/document"
)

// finishSecret validates secret, which was converted from node, merges its stringData, and adds its values to secretValues.
func (c *converter) finishSecret(node *yaml.Node, secret kube.Object) {
	errorCount := len(c.Errors)
	c.checkSecretFields(node)
	values := mergeStringData(secret.Object)
	if len(c.Errors) > errorCount { // masking a placeholder would hide the variable's name in the error
		values = slices.DeleteFunc(values, kube.PlaceholderPattern.MatchString)
	}
	c.secretValues = append(c.secretValues, values...)
	if c.allowsPlaceholders { // the planner reads only the Secret's own annotations
		secret.Object = kube.WithValue(secret.Object, "false", "metadata", "annotations", kube.CheckVariablesAnnotation)
	}
}

// checkSecretFields rejects an invalid key of secret, and a one-line value with an unknown variable.
// A value of several lines can be a script, so only kube.CheckPlaceholders rejects it.
func (c *converter) checkSecretFields(secret *yaml.Node) {
	for _, field := range []string{"data", "stringData"} {
		for key, value := range document.IterateFields(document.FindNode(secret, field)) {
			if len(validation.IsConfigMapKey(c.expandVariables(key.Value).Text)) > 0 {
				c.AddErrorf(key.Line, `use letters, digits, "-", "_" and ".", and put a space after the colon`, "a key of %s is not valid", field)
			}
			text := value.Value
			if field == "data" && !strings.Contains(text, "${") {
				text = kube.DecodeBase64(text)
			}
			if c.allowsPlaceholders || strings.Contains(strings.TrimSpace(text), "\n") {
				continue
			}
			if names := c.expandVariables(text).UnknownNames; len(names) > 0 {
				c.AddErrorf(value.Line, c.transformer.Vars.FormatHint(names[0])+"; "+kube.PlaceholderHint, "%s: ${%s} has no value", field, names[0])
			}
		}
	}
}

// mergeStringData moves the stringData of secret into data, where the server detects
// a removed key. It returns all plain values, including those that stringData overrides.
func mergeStringData(secret map[string]any) (plainValues []string) {
	data := map[string]any{}
	for key, value := range kube.GetMap(secret, "data") {
		encoded, _ := value.(string)
		data[key], plainValues = value, append(plainValues, kube.DecodeBase64(encoded))
	}
	for key, value := range kube.GetMap(secret, "stringData") {
		text, _ := value.(string)
		data[key], plainValues = base64.StdEncoding.EncodeToString([]byte(text)), append(plainValues, text)
	}
	if len(data) > 0 {
		secret["data"] = data
	}
	delete(secret, "stringData")
	return plainValues
}
