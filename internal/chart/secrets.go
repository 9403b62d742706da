package chart

import (
	"context"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/sensitive"
)

// provenance holds the fields of a revision that depend on a secret, so that a repetition needs no probe. Clusters hold its JSON form.
type provenance struct {
	// SecretPaths is a hash of the paths of the secret inputs in the values.
	SecretPaths string `json:"secretPaths"`
	// Marks has the result of sensitive.ListDifferences by the index of an object.
	Marks map[int][]string `json:"marks,omitempty"`
}

// newSecretVariation selects the secret inputs, the data of looked-up Secrets, and the generated values of current that are secret.
func newSecretVariation(current *output) variation {
	return variation{hasSecrets: true, hasCall: func(c call) bool { return current.values[c].isSecret() }}
}

func (r prober) computeProvenance(ctx context.Context, current *output) (*provenance, error) {
	counterparts, err := r.renderProbe(ctx, current, newSecretVariation(current))
	result := &provenance{SecretPaths: r.chart.secretPaths, Marks: map[int][]string{}}
	for index, object := range current.objects {
		if entries := sensitive.ListDifferences(object.Unstructured, counterparts[index].Unstructured); len(entries) > 0 {
			result.Marks[index] = entries
		}
	}
	return result, err
}

// markObjects returns objects with their marks. p may be nil.
func (p *provenance) markObjects(objects []kube.Object) []kube.Object {
	objects = slices.Clone(objects)
	for index := range objects {
		if p != nil && p.Marks[index] != nil {
			objects[index].Unstructured = sensitive.AddMark(objects[index].Unstructured, p.Marks[index])
		}
	}
	return objects
}

// registerSecretFields passes the values of the fields of current that depend on a secret to register, for objects that get no mark.
func (r prober) registerSecretFields(ctx context.Context, current *output, register func(string)) error {
	counterparts, err := r.renderProbe(ctx, current, newSecretVariation(current))
	for _, f := range listDifferentFields(current.objects, counterparts) {
		if !f.isSecretData() {
			register(f.getText(f.value))
		}
	}
	return err
}

// maskTemplateError returns message, the error of the render failed, without the words that depend on a secret.
func (r prober) maskTemplateError(ctx context.Context, failed *output, message string) string {
	v := newSecretVariation(failed)
	if failed.hasLookupError || !v.affectsOutput(failed) {
		return message
	}
	_, err := r.executeProbe(ctx, failed, v)
	if err != nil && formatTemplateError(err) == message {
		return message
	}
	v.isConstant = true // a value of the same shape has the same punctuation, which would stay visible
	if _, err = r.executeProbe(ctx, failed, v); err == nil {
		location, _, _ := strings.Cut(message, ": ")
		return location + ": " + report.MaskedValue + " (the message is withheld, because the error depends on a secret)"
	}
	joinLines := strings.NewReplacer("\n", " ").Replace // a secret can have any number of lines
	for _, span := range sensitive.FindDifferentSpans(joinLines(message), joinLines(formatTemplateError(err))) {
		message = message[:span.Start] + report.MaskedValue + message[span.End:]
	}
	return message
}
