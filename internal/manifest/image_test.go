package manifest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gkeup/gkeup/internal/manifest/transform"
)

var digest = "@sha256:" + strings.Repeat("ab", 32)

func newImageOptions(t *testing.T, items ...string) (options Options) {
	t.Helper()
	for _, item := range items {
		image, err := transform.ParseImage(item)
		requireNoError(t, err)
		options.Images = append(options.Images, image)
	}
	return options
}

func TestImages_MatchByRepositoryAndVersion(t *testing.T) {
	for _, testCase := range []struct{ item, written, expected string }{
		{"reg:5000/app:2", "reg:5000/app:1", "reg:5000/app:2"},
		{"reg:5000/app:2", "reg:5000/app", "reg:5000/app:2"},
		{"reg:5000/app:2", "reg:5000/app:1" + digest, "reg:5000/app:2"},
		{"reg:5000/app" + digest, "reg:5000/app:1", "reg:5000/app" + digest},
		{"reg:5000/app:2", "app", "reg:5000/app:2"},
		{"nginx:2", "docker.io/library/nginx:1", "nginx:2"},
		{"IMAGE=r.io/app:2", "IMAGE", "r.io/app:2"},
		{"redis = mirror.io/redis", "redis:7", "mirror.io/redis:7"},
		{"redis:7=redis:8", "redis:7", "redis:8"},
		{"redis:7=redis:8", "redis:6", ""},
		{"reg:5000/app:2", "reg:5000/app-worker:1", ""},
		{"reg:5000/app:2", "other/app", ""},
		{"reg:5000/app:2", "app:1", ""},
	} {
		result := loadText(formatPod("image: "+testCase.written), newImageOptions(t, testCase.item))
		if testCase.expected == "" {
			result.assertErrors(t, "images: ...matches no container")
			continue
		}
		result.assertErrors(t)
		assertEqual[any](t, testCase.expected, getFirstContainer(result)["image"])
	}
}

func TestImages_ApplyToEveryPodTemplate(t *testing.T) {
	const spec = "{initContainers: [{name: a, image: r.io/app}], containers: [{name: b, image: r.io/app}]}"
	result := loadText(joinDocuments(
		formatObject("batch/v1", "CronJob", "c", "spec: {jobTemplate: {spec: {template: {spec: "+spec+"}}}}"),
		formatWidget("spec: {template: {spec: "+spec+"}}"),
		formatObject("v1", "ConfigMap", "m", "data: {image: r.io/app}"),
		formatPod("image: r.io/pinned"),
	), newImageOptions(t, "r.io/app:2", "r.io/pinned:2"+digest))
	result.assertErrors(t)
	for i, expected := range []int{2, 2, 0, 0} {
		assertEqual(t, expected, strings.Count(fmt.Sprint(result.Objects[i].Object), "r.io/app:2"))
	}
	for i, expected := range []map[string]string{{"r.io/app": "r.io/app:2"}, {"r.io/app": "r.io/app:2"}, nil, {"r.io/pinned": "r.io/pinned:2" + digest}} {
		assertEqual(t, expected, result.Objects[i].ImageOverrides)
	}
}

func TestImages_RejectConflicts(t *testing.T) {
	loadText(formatPod("image: app"), newImageOptions(t, "a.io/app:1", "b.io/app:1")).assertErrors(t, ":7: ...matches both a.io/app:1 and b.io/app:1")
	loadText(formatPod("image: a.io/app"), newImageOptions(t, "a.io/app:1", "a.io/app:2")).assertErrors(t, "both a.io/app:1 and a.io/app:2 replace a.io/app")
	loadText(formatPod("image: a.io/app"), newImageOptions(t, "a.io/app:1", "a.io/app:1")).assertErrors(t)
}

func TestParseImage_RejectsInvalidItems(t *testing.T) {
	for text, expected := range map[string]string{
		"r.io/app": "no tag or digest", "r.io/app:": "empty tag", "r.io/Acme/app:1": "lowercase",
		"=app:1": "no name before =", "app=": "is not an image reference", "app@sha256:12": "is not an image reference", "app:a/b c": "is not an image reference",
	} {
		if _, err := transform.ParseImage(text); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("ParseImage(%q) = %v, expected %q", text, err, expected)
		}
	}
}

func FuzzImage(f *testing.F) {
	for _, seed := range []string{"app:1", "reg:5000/a/b" + digest, "OLD=r.io/new", "a:1=b:2", "[::1]:5000/a:1", "=", "@"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		image, err := transform.ParseImage(text)
		if err != nil {
			return
		}
		if again, err := transform.ParseImage(image.String()); err != nil || again != image {
			t.Fatalf("%q prints as %q, which parses as %q, %v", text, image, again, err)
		}
		if strings.Contains(text, "=") {
			return
		}
		result := loadText(formatPod(fmt.Sprintf("image: %q", strings.TrimSpace(text))), newImageOptions(t, text))
		result.assertErrors(t)
		assertEqual[any](t, image.String(), getFirstContainer(result)["image"])
	})
}

func TestImages_ReplaceFieldsOfCustomResources(t *testing.T) {
	spec := `spec: {image: "reg.io/web:v1", jobs: [{imageName: reg.io/web}], split: {image: reg.io/web, tag: v1}, other: {image: redis}}`
	result := loadText(formatObject("example.com/v1", "Worker", "a", spec), newImageOptions(t, "reg.io/web:v2"))
	result.assertErrors(t)
	assertEqual[any](t, map[string]any{
		"image": "reg.io/web:v2", "jobs": []any{map[string]any{"imageName": "reg.io/web:v2"}},
		"split": map[string]any{"image": "reg.io/web", "tag": "v1"}, "other": map[string]any{"image": "redis"},
	}, result.Objects[0].Object["spec"])
}
