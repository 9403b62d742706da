package modeltest

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"text/template"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

const (
	// crashVersion is the image tag of a container that exits with an error, in memoryServer and in the sandbox.
	crashVersion = "crash"
	claimKind    = "PersistentVolumeClaim"
)

// appNames are the values of chartValues.Name. claimNames has the claim of each: that of a StatefulSet, and a declared one.
var (
	appNames   = []string{"db", "files"}
	claimNames = map[string]string{"db": "data-db-0", "files": "files"}
)

// chartValues are the values of one installation of testdata/chart.
type chartValues struct {
	// Name is that of the objects. ReleaseName is that of the Chart document, so renaming the document retains the objects.
	Name, ReleaseName string
	// BackupVersion is the image tag of the delete hook, and Version that of the other hooks.
	Version, BackupVersion   string
	HookEvents               []string
	KeepsClaim, DeletesHooks bool
}

// manifests is the input of an apply.
type manifests struct {
	// versions is the input of testdata/plain.yaml.
	versions map[string]string
	charts   map[string]chartValues // by Name
}

func (m manifests) clone() manifests { return manifests{maps.Clone(m.versions), maps.Clone(m.charts)} }

func (m manifests) String() (text string) {
	if len(m.versions) > 0 {
		text = fmt.Sprint("\n\t", m.versions)
	}
	for _, name := range slices.Sorted(maps.Keys(m.charts)) {
		text += fmt.Sprintf("\n\t%+v", m.charts[name])
	}
	return text
}

func (m manifests) hasCrash() bool {
	return m.versions["web"] == crashVersion || slices.ContainsFunc(appNames, func(name string) bool { return m.charts[name].Version == crashVersion })
}

// loadTemplates parses the chart with text/template, so that the expected objects do not depend on the product's renderer.
var loadTemplates = sync.OnceValues(func() (*template.Template, error) {
	return template.New("").Funcs(template.FuncMap{
		"randAlphaNum": func(length int) string { return rand.Text()[:length] },
		"b64enc":       func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) },
	}).ParseFiles("testdata/plain.yaml", "testdata/chart/templates/objects.yaml", "testdata/chart/templates/hooks.yaml")
})

func renderTemplate[Data any](t *testing.T, name string, data Data) string {
	var text strings.Builder
	requireNoError(t, must(loadTemplates())(t).ExecuteTemplate(&text, name, data))
	return text.String()
}

func (v chartValues) renderFile(t *testing.T, name string) string {
	return renderTemplate(t, name, struct{ Values chartValues }{v})
}

// formatDocuments returns the YAML that gkeup reads.
func (m manifests) formatDocuments(t *testing.T) string {
	const chartFormat = "\n---\n{apiVersion: gkeup/v1, kind: Chart, metadata: {name: %s}, spec: {chart: %q, values: %s}}"
	text := renderTemplate(t, "plain.yaml", m.versions)
	for _, name := range slices.Sorted(maps.Keys(m.charts)) {
		text += fmt.Sprintf(chartFormat, m.charts[name].ReleaseName, must(filepath.Abs("testdata/chart"))(t), must(json.Marshal(m.charts[name]))(t))
	}
	return text
}

// renderObjects returns the declared objects, without hooks. Each call generates new passwords.
func (m manifests) renderObjects(t *testing.T) objectSet {
	text := renderTemplate(t, "plain.yaml", m.versions)
	for _, chart := range m.charts {
		text += "\n---\n" + chart.renderFile(t, "objects.yaml")
	}
	return parseObjects(t, text)
}

// objectSet holds objects by KIND/NAME.
type objectSet map[string]*unstructured.Unstructured

func (s objectSet) addObject(object *unstructured.Unstructured) {
	s[object.GetKind()+"/"+object.GetName()] = object
}

func parseObjects(t *testing.T, text string) objectSet {
	objects := objectSet{}
	for document := range strings.SplitSeq(text, "\n---\n") {
		if encoded := must(yaml.YAMLToJSON([]byte(document)))(t); string(encoded) != "null" {
			object := &unstructured.Unstructured{}
			requireNoError(t, object.UnmarshalJSON(encoded))
			objects.addObject(object)
		}
	}
	return objects
}

// getPassword returns the password in the Secret of an app, in base64, or "" if the Secret is absent.
func (s objectSet) getPassword(app string) (password string) {
	if secret := s["Secret/"+app]; secret != nil {
		password, _, _ = unstructured.NestedString(secret.Object, "data", "password")
	}
	return password
}

func (s objectSet) hasClaim(app string) bool { return s[claimKind+"/"+claimNames[app]] != nil }

// hasObjectOf reports whether s has an object of an app, or one of its hooks.
func (s objectSet) hasObjectOf(app string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(s)), func(ref string) bool { return getAppName(ref) == app })
}

// getAppName returns the app that the object KIND/NAME belongs to, or "" for a plain object.
func getAppName(ref string) string {
	_, name, _ := strings.Cut(ref, "/")
	for _, app := range appNames {
		if name == app || name == claimNames[app] || strings.HasPrefix(name, app+"-") {
			return app
		}
	}
	return ""
}
