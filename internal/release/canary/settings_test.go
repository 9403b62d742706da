package canary

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gkeup/gkeup/internal/kube"
)

func newAnnotatedObject(kind string, annotations map[string]string) kube.Object {
	object := kube.Resource{Group: "apps", Version: "v1", Kind: kind}.NewObject("", "web")
	object.SetAnnotations(annotations)
	return kube.Object{Unstructured: object}
}

func TestComputePodCount(t *testing.T) {
	for _, test := range []struct {
		size                  string
		stableCount, expected int64
	}{{"10%", 9, 1}, {"10%", 10, 2}, {"1%", 2, 1}, {"50%", 7, 7}, {"25%", 300, 100}, {"2", 10, 2}, {"5", 3, 3}} {
		s, err := parseSettings(newAnnotatedObject("Deployment", map[string]string{sizeAnnotation: test.size}))
		if actual := s.computePodCount(test.stableCount); actual != test.expected || err != nil {
			t.Errorf("%s beside %d pods: expected %d, actual %d and error %v", test.size, test.stableCount, test.expected, actual, err)
		}
	}
}

func TestValidateAnnotations(t *testing.T) {
	for _, test := range []struct{ kind, size, duration, checks, expected string }{
		{"Deployment", "false", "", "Job/a, job/b\nJob/c", "<nil>"},
		{"Deployment", "51%", "", "", `gkeup/canary is "51%"; expected a percentage from 1% to 50%`},
		{"Deployment", "0", "", "", `gkeup/canary is "0"`},
		{"Deployment", "", "5m", "", `gkeup/canary is ""`},
		{"Deployment", "1", "5", "", `gkeup/canary-duration is "5"`},
		{"Deployment", "1", "", "smoke", `gkeup/canary-check has "smoke"; expected Job/NAME`},
		{"Deployment", "1", "", "other/Job/smoke", "in the namespace of the Deployment"},
		{"StatefulSet", "1", "", "", "only a Deployment can have a canary"},
	} {
		object := newAnnotatedObject(test.kind, map[string]string{sizeAnnotation: test.size, durationAnnotation: test.duration, checkAnnotation: test.checks})
		if actual := fmt.Sprint(ValidateAnnotations(object)); !strings.Contains(actual, test.expected) {
			t.Errorf("%+v: expected %q, actual %q", test, test.expected, actual)
		}
	}
}

func TestFormatName_IsValidAndDistinct(t *testing.T) {
	long, isUsed := strings.Repeat("a", 60), map[string]bool{}
	for _, parts := range [][2]string{{long, ""}, {long, "x"}, {long, "y"}, {"web.v1", ""}, {"web-v1", ""}} {
		name := formatName(parts[0], parts[1])
		if errs := validation.IsDNS1035Label(name); len(errs) > 0 || isUsed[name] {
			t.Errorf("expected a new and valid name for %q, actual %q: %v", parts, name, errs)
		}
		isUsed[name] = true
	}
}
