package manifest

import (
	"reflect"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/gkeup/gkeup/internal/kube"
)

func TestCRD_SharesEqualPartsOfItsSchemas(t *testing.T) {
	const schema = `{a: {type: string, enum: [x, z]}, b: {enum: [x, z], type: string}, c: {type: string, enum: [z, x]}, d: {}, e: [], f: null}`
	result := loadText(formatObject("apiextensions.k8s.io/v1", "CustomResourceDefinition", "a", "spec: {versions: [{schema: "+schema+"}]}"), Options{})
	result.assertErrors(t)
	var expected map[string]any
	requireNoError(t, yaml.Unmarshal([]byte(schema), &expected))
	actual := kube.GetMap(kube.GetMaps(result.Objects[0].Object, "spec.versions")[0], "schema")
	assertEqual(t, expected, actual)
	assertEqual(t, reflect.ValueOf(actual["a"]).Pointer(), reflect.ValueOf(actual["b"]).Pointer())
}
