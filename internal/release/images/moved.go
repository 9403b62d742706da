package images

import (
	"maps"
	"regexp"
	"slices"

	"github.com/gkeup/gkeup/internal/kube"
)

// fixedTagPattern matches a reference whose tag contains a full version, or a commit hash or build number of seven or more digits.
var fixedTagPattern = regexp.MustCompile(`:([^:/]*[^:/0-9A-Za-z])?(v?\d+\.\d+\.\d+|g?[0-9a-f]{7,}\b)[^:/]*$`)

// CanHaveMoved reports whether tag, a REPO:TAG, is one that builds reuse, and one of objects is already deployed with it.
// Only its digest then shows whether there is a new build.
func CanHaveMoved(tag string, objects []kube.Object, state State) bool {
	deployed := slices.Collect(maps.Values(state.Stored))
	for _, object := range objects {
		if len(object.ImageOverrides) > 0 {
			deployed = append(deployed, listImages(state.GetLive(kube.GetID(object.Unstructured)))...)
		}
	}
	return !fixedTagPattern.MatchString(tag) && slices.ContainsFunc(deployed, func(image string) bool { return trimDigest(image) == tag })
}
