package chart

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	"sigs.k8s.io/yaml"

	"github.com/gkeup/gkeup/internal/manifest"
)

// RenderText returns one YAML stream, as `helm template` does. It has no cluster in which to store
// generated values, so it returns a failure if the output depends on one.
func (c *Chart) RenderText(ctx context.Context, options manifest.RenderOptions) (string, error) {
	cluster, err := NewCluster(nil, options.KubeVersion, func(string) {})
	if err != nil {
		return "", err
	}
	cluster.apiVersions = slices.Concat(common.DefaultVersionSet, options.APIVersions)
	r := prober{renderer{RenderOptions{Namespace: cmp.Or(c.Ref.Namespace, "default")}, c, cluster}}
	current, err := r.executeTemplates(ctx, renderInput{revision: Revision{Number: 1, IsInstall: true, Time: time.Now()}})
	if err != nil {
		return "", r.wrapTemplateError(ctx, current, err)
	}
	if v := (variation{hasCall: selectAllCalls, hasTime: true}); v.affectsOutput(current) {
		if probe, err := r.executeProbe(ctx, current, v); err != nil || !slices.Equal(current.files, probe.files) {
			return "", c.newFailure("declare it in a Chart document, or set those values explicitly", "the chart generates values that would change on every run")
		}
	}
	if current.hasSecretInput {
		r.registerSecretTexts(ctx, current, options.RegisterSecret)
	}
	files := current.files
	if options.IncludeCRDs {
		files = append(c.listCRDFiles(), files...)
	}
	var stream strings.Builder
	for _, file := range files {
		for _, document := range splitDocuments(file.text) {
			stream.WriteString("---\n" + strings.TrimSuffix(document, "\n") + "\n")
		}
	}
	return stream.String(), nil
}

// registerSecretTexts passes to register each string in the output of current that a probe of its secrets lacks.
// Kustomize can move a field, so its value is what identifies it later.
func (r prober) registerSecretTexts(ctx context.Context, current *output, register func(string)) {
	publicTexts := map[string]bool{}
	if probe, err := r.executeProbe(ctx, current, variation{hasSecrets: true}); err == nil {
		publicTexts = collectTexts(probe.files)
	}
	for text := range collectTexts(current.files) {
		if !publicTexts[text] && len(text) >= minSecretLength {
			register(text)
		}
	}
}

// collectTexts returns the string values of the documents in files.
func collectTexts(files []renderedFile) map[string]bool {
	texts := map[string]bool{}
	for _, file := range files {
		for _, document := range splitDocuments(file.text) {
			var content map[string]any
			_ = yaml.Unmarshal([]byte(document), &content) // kustomize reports the error
			for _, f := range getFields(content) {
				if text, isText := f.value.(string); isText {
					texts[text] = true
				}
			}
		}
	}
	return texts
}
