package chart

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/manifest"
	"github.com/gkeup/gkeup/internal/manifest/transform"
	"github.com/gkeup/gkeup/internal/report"
)

// installation renders one chart as a run does, from its files, for a cluster that is only a map of the applied objects.
type installation struct {
	// spec holds further lines of the Chart document's spec.
	spec, values string
	vars         transform.Vars
	state        *State
	live         map[lookupKey]map[string]any
}

// renderTemplates returns the result for a chart that has templates, by file name.
func (in *installation) renderTemplates(t *testing.T, templates map[string]string) (*Result, error) {
	t.Helper()
	files := map[string]string{
		"app/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}", "values.yaml": cmp.Or(in.values, "{}"),
		"chart.yaml": "apiVersion: gkeup/v1\nkind: Chart\nmetadata: {name: app}\nspec:\n  chart: app\n  valuesFiles: [values.yaml]\n" + in.spec,
	}
	for name, text := range templates {
		files["app/templates/"+name] = text
	}
	directory := t.TempDir()
	for name, text := range files {
		assertNoError(t, os.MkdirAll(filepath.Dir(filepath.Join(directory, name)), 0o700))
		assertNoError(t, os.WriteFile(filepath.Join(directory, name), []byte(text), 0o600))
	}
	reporter := report.NewReporter()
	set, err := manifest.LoadManifests(manifest.Options{Paths: []string{filepath.Join(directory, "chart.yaml")}, Vars: in.vars}, reporter)
	if err != nil {
		return nil, err
	}
	cluster, err := NewCluster(nil, "", reporter.RegisterSecret)
	assertNoError(t, err)
	cluster.getObject = func(_ context.Context, key lookupKey) (map[string]any, error) { return in.live[key], nil }
	installations := map[report.Ref]Installation{{Kind: "Chart", Namespace: "shop", Name: "app"}: {Previous: in.state}}
	renders, err := StartLoading(t.Context(), set, nil, reporter).Render(t.Context(), Target{Cluster: cluster, Namespace: "shop", Installations: installations})
	if err != nil {
		return nil, err
	}
	return renders[0].Result, nil
}

// storeResult makes result the installed revision. The state passes through its stored form.
func (in *installation) storeResult(t *testing.T, result *Result) {
	t.Helper()
	in.state, in.live = &State{}, map[lookupKey]map[string]any{}
	assertNoError(t, json.Unmarshal(result.State.Encode(), in.state))
	in.state.IsInstalled = true
	for _, object := range result.Objects {
		in.live[lookupKey{object.GetAPIVersion(), object.GetKind(), object.GetNamespace(), object.GetName()}] = object.Object
	}
}

// applyTemplates renders and stores templates, and returns the data of the objects by NAME.KEY.
func (in *installation) applyTemplates(t *testing.T, templates map[string]string) map[string]string {
	t.Helper()
	result, err := in.renderTemplates(t, templates)
	assertNoError(t, err)
	in.storeResult(t, result)
	return collectData(result.Objects)
}

// collectData returns the decoded data of objects by NAME.KEY.
func collectData(objects []kube.Object) map[string]string {
	data := map[string]string{}
	for _, object := range objects {
		for key, value := range kube.GetMap(object.Object, "data") {
			data[object.GetName()+"."+key] = objectField{object: object, path: "/data/"}.getText(value)
		}
	}
	return data
}

// formatSecret returns the only template of a chart: the Secret db with the lines under stringData.
func formatSecret(lines ...string) map[string]string {
	text := "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData:\n"
	for _, line := range lines {
		text += "  " + line + "\n"
	}
	return map[string]string{"secret.yaml": text}
}
