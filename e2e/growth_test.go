package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// countRequests returns the number of requests that gkeup sends to the control plane for args.
func (e *testEnvironment) countRequests(t *testing.T, args ...string) int {
	t.Helper()
	earlierCount := len(must(e.ListRequests(e.user.Owner))(t))
	e.mustRunGkeup(t, args...)
	return len(must(e.ListRequests(e.user.Owner))(t)) - earlierCount
}

func TestGrowth_RequestsAreLinearInCRDs(t *testing.T) {
	t.Parallel()
	const instanceCount, maxRequestsPerCRD = 3, 9 // a lookup, a dry run and a write of the CRD, a write of each instance, and the waits
	e := newExclusiveEnvironment(t)
	crdCount := getCaseCount(20, 100)
	var documents []string
	for i := range crdCount {
		documents = append(documents, fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: kind%ds.example.com},
 spec: {group: example.com, scope: Namespaced, names: {kind: Kind%[1]d, plural: kind%[1]ds},
 versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, i))
		for j := range instanceCount {
			documents = append(documents, fmt.Sprintf("{apiVersion: example.com/v1, kind: Kind%d, metadata: {name: instance-%d}}", i, j))
		}
	}
	e.writeFile(t, "crds.yaml", strings.Join(documents, "\n---\n"))
	actual, limit := e.countRequests(t, "apply", "-f", "crds.yaml", "--release", "app"), 30+maxRequestsPerCRD*crdCount
	if t.Logf("%d CRDs: %d requests", crdCount, actual); actual > limit {
		t.Errorf("expected at most %d requests for %d CRDs, actual %d", limit, crdCount, actual)
	}
}

func TestGrowth_DestroySharesListsBetweenNamespaces(t *testing.T) {
	t.Parallel()
	const maxRequestsPerNamespace = 4 // the deletions of the namespace and of its object
	e := newExclusiveEnvironment(t)
	namespaceCount := getCaseCount(20, 100)
	var documents []string
	for i := range namespaceCount {
		documents = append(documents, fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: team-%d}}", i),
			fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: team-%d}}", i))
	}
	e.writeFile(t, "teams.yaml", strings.Join(documents, "\n---\n"))
	e.mustRunGkeup(t, "apply", "-f", "teams.yaml", "--release", "app")
	actual, limit := e.countRequests(t, "destroy", "--release", "app"), 100+maxRequestsPerNamespace*namespaceCount
	if t.Logf("%d namespaces: %d requests", namespaceCount, actual); actual > limit {
		t.Errorf("expected at most %d requests for %d namespaces, actual %d", limit, namespaceCount, actual)
	}
	if remaining := e.mustRunKubectl(t, "get", "namespaces", "-o", "name"); strings.Contains(remaining, "team-") {
		t.Errorf("expected no namespace of the release, actual:\n%s", remaining)
	}
}
