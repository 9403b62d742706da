// Package kubetest builds Kubernetes objects for unit tests.
package kubetest

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// ParseObject returns an object of apiVersion and kind with fields, a YAML flow mapping without its braces.
func ParseObject(t *testing.T, apiVersion, kind, fields string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{apiVersion: "+apiVersion+", kind: "+kind+", "+fields+"}"), object); err != nil {
		t.Fatal(err)
	}
	return object
}
