package modeltest

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
)

// installWithHelm writes what helm install --no-hooks does: the objects of chart, and the Secret of revision 1.
func (c *cluster) installWithHelm(chart chartValues) {
	manifest := chart.renderFile(c.t, "objects.yaml")
	for _, object := range parseObjects(c.t, manifest) {
		annotations := map[string]string{"meta.helm.sh/release-name": chart.ReleaseName, "meta.helm.sh/release-namespace": c.namespace}
		maps.Copy(annotations, object.GetAnnotations())
		object.SetAnnotations(annotations)
		object.SetLabels(map[string]string{"app.kubernetes.io/managed-by": "Helm"})
		c.applyObject(object, "helm")
	}
	var hooks []string
	for index, document := range strings.Split(chart.renderFile(c.t, "hooks.yaml"), "\n---\n")[1:] {
		const hookFormat = `{"name": "%s-%s", "kind": "Job", "path": "app/templates/hooks.yaml", "events": [%[2]q], "manifest": %q}`
		hooks = append(hooks, fmt.Sprintf(hookFormat, chart.Name, chart.HookEvents[index], document))
	}
	const releaseFormat = `{"name": %q, "namespace": %q, "version": 1, "info": {"status": "deployed", "last_deployed": "2000-01-01T00:00:00Z"},
		"chart": {"metadata": {"apiVersion": "v2", "name": "app", "version": "1.0.0"}}, "config": %s, "manifest": %q, "hooks": [%s]}`
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	must(fmt.Fprintf(writer, releaseFormat, chart.ReleaseName, c.namespace, must(json.Marshal(chart))(c.t),
		"---\n# Source: app/templates/objects.yaml\n"+manifest, strings.Join(hooks, ",")))(c.t)
	requireNoError(c.t, writer.Close())

	const secretFormat = `{apiVersion: v1, kind: Secret, type: helm.sh/release.v1, data: {release: %s},
  metadata: {name: %s, labels: {owner: helm, name: %s, status: deployed, version: "1"}}}`
	release := base64.StdEncoding.EncodeToString(base64.StdEncoding.AppendEncode(nil, compressed.Bytes()))
	for _, secret := range parseObjects(c.t, fmt.Sprintf(secretFormat, release, getHelmSecretName(chart.ReleaseName), chart.ReleaseName)) {
		c.applyObject(secret, "helm")
	}
}

func getHelmSecretName(release string) string { return "sh.helm.release.v1." + release + ".v1" }
