package chart

import (
	"context"
	"slices"

	"github.com/gkeup/gkeup/internal/kube"
)

// digestVariations are tried in order until each object has a counterpart. Templates can reject a placeholder
// for a secret, and any other value too. The last covers such a secret: the digest then changes with it.
var digestVariations = []variation{
	{hasCall: selectAllCalls, hasTime: true, hasSecrets: true, isConstant: true},
	{hasCall: selectAllCalls, hasTime: true, hasSecrets: true},
	{hasCall: selectAllCalls, hasTime: true, isConstant: true},
	{hasCall: selectAllCalls, hasTime: true},
}

// ListDigestObjects returns Objects as they render with placeholders for the secrets, the generated values and the time.
// So they are equal in a repetition of this run, but have the rest of each field. They have no mark.
func (r *Result) ListDigestObjects(ctx context.Context) ([]kube.Object, error) {
	originals := r.output.objects
	objects := make([]kube.Object, len(originals))
	for _, v := range digestVariations {
		if !slices.ContainsFunc(objects, func(object kube.Object) bool { return object.Unstructured == nil }) {
			break
		}
		counterparts, err := prober{r.renderer}.renderProbe(ctx, r.output, v)
		if err != nil {
			return nil, err
		}
		for i, counterpart := range counterparts {
			if objects[i].Unstructured == nil && counterpart.Unstructured != nil {
				objects[i] = newDigestObject(originals[i], counterpart, v)
			}
		}
	}
	for i := range objects {
		if objects[i].Unstructured == nil {
			objects[i] = originals[i]
		}
	}
	return append(r.renderer.assignToChart(r.renderer.chart.CRDs), objects...), nil
}

// newDigestObject returns what a digest covers of original, given its counterpart in the probe v.
// It returns the zero Object if placeholders have selected other fields, which would leave the real ones uncovered.
func newDigestObject(original, counterpart kube.Object, v variation) kube.Object {
	switch {
	case counterpart.Unstructured == original.Unstructured:
		return original
	case !v.isConstant:
		fields := listDifferentFields([]kube.Object{original}, []kube.Object{counterpart})
		for i := range fields {
			fields[i].otherValue = placeholderText
		}
		return setFields([]kube.Object{original}, fields)[0]
	case len(getObjectFields(counterpart)) == len(getObjectFields(original)):
		return counterpart
	}
	return kube.Object{}
}
