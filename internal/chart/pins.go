package chart

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/gkeup/gkeup/internal/kube"
)

// pin keeps the live value of an adopted field that depends on a generated value which cannot be recovered, such
// as a certificate or a hash. It applies for as long as the chart renders the same value for that field.
type pin struct {
	Object       string          `json:"object"`
	Path         string          `json:"path"`
	RenderedHash string          `json:"renderedHash"`
	LiveValue    json.RawMessage `json:"liveValue"`
}

func newPin(f objectField) pin {
	liveValue, _ := json.Marshal(f.liveValue) // a scalar always encodes
	return pin{f.object.GetRef().String(), f.path, computeValueHash(f.value), liveValue}
}

func computeValueHash(value any) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, value)))
}

// getPEM returns the pinned value if it contains a PEM block, plain or in base64, and otherwise "".
func (p pin) getPEM() string {
	text, _ := decodeValue(p.LiveValue)
	for _, candidate := range []string{text, decodeBase64(text)} {
		if strings.Contains(candidate, "-----BEGIN ") {
			return candidate
		}
	}
	return ""
}

func (f objectField) isPinnedBy(p pin) bool {
	return p.Path == f.path && p.Object == f.object.GetRef().String()
}

// applyPins writes the live values of pins into objects, and returns the pins that apply. A certificate, its
// key and its CA are only valid together, so no pin with a PEM block applies once one of their fields has changed.
func applyPins(objects []kube.Object, pins []pin) (applied []pin) {
	if len(pins) == 0 {
		return nil
	}
	allFields, fields, isPEMChanged := listFields(objects), make([]objectField, len(pins)), false
	for i, p := range pins {
		if index := slices.IndexFunc(allFields, func(f objectField) bool { return f.isPinnedBy(p) }); index >= 0 {
			fields[i] = allFields[index]
			isPEMChanged = isPEMChanged || p.getPEM() != "" && computeValueHash(fields[i].value) != p.RenderedHash
		}
	}
	for i, p := range pins {
		var liveValue any
		if computeValueHash(fields[i].value) == p.RenderedHash && (!isPEMChanged || p.getPEM() == "") && kubejson.Unmarshal(p.LiveValue, &liveValue) == nil {
			fields[i].setValue(liveValue)
			applied = append(applied, p)
		}
	}
	return applied
}

// createPins pins the live fields of current that depend on the time or on a generated value outside recovered, and applies the pins.
func (r renderer) createPins(ctx context.Context, revision Revision, current *output, recovered generatedValues) ([]pin, error) {
	fields, err := r.listDependentFields(ctx, revision, current, recovered)
	if err == nil {
		err = r.readLiveValues(ctx, fields)
	}
	var pins []pin
	errs := []error{err}
	for _, f := range fields {
		switch {
		case f.liveValue == nil || f.liveValue == f.value:
		case strings.Contains(f.path, "/metadata/") || hasSameAffixes(f.getText(f.value), f.getText(f.otherValue), f.getText(f.liveValue)):
			pins = append(pins, newPin(f))
		default:
			errs = append(errs, r.newOverwriteFailure(f))
		}
	}
	pins = applyPins(current.objects, pins)
	if err := errors.Join(errs...); err != nil || revision.IsInstall {
		return pins, err
	}
	checksumPins, err := r.listChecksumPins(ctx, current.objects)
	return append(pins, applyPins(current.objects, checksumPins)...), err
}

// hasSameAffixes reports whether liveText has the constant prefix and suffix that the renders first and second share.
// Both are cut at a delimiter, because generated values can share a few characters by chance.
func hasSameAffixes(first, second, liveText string) bool {
	const delimiters = " \n:@\"',"
	prefixLength, suffixLength, maxLength := 0, 0, min(len(first), len(second))
	for prefixLength < maxLength && first[prefixLength] == second[prefixLength] {
		prefixLength++
	}
	for suffixLength < maxLength && first[len(first)-1-suffixLength] == second[len(second)-1-suffixLength] {
		suffixLength++
	}
	prefix, suffix := first[:prefixLength], first[len(first)-suffixLength:]
	index := strings.IndexAny(suffix, delimiters)
	return strings.HasPrefix(liveText, prefix[:strings.LastIndexAny(prefix, delimiters)+1]) && (index < 0 || strings.HasSuffix(liveText, suffix[index:]))
}

// updatePins applies pins to current, and returns those that still apply. It returns a failure for a pinned field of a Secret
// that has changed and still depends on a random value, as its difference from probe shows: the live value would be lost.
func (r renderer) updatePins(pins []pin, current, probe *output) ([]pin, error) {
	if len(pins) == 0 {
		return nil, nil
	}
	var errs []error
	for _, f := range listDifferentFields(current.objects, probe.objects) {
		if index := slices.IndexFunc(pins, f.isPinnedBy); index >= 0 && f.isSecretData() && pins[index].RenderedHash != computeValueHash(f.value) {
			errs = append(errs, r.newOverwriteFailure(f))
		}
	}
	return applyPins(current.objects, pins), errors.Join(errs...)
}

func (r renderer) newOverwriteFailure(f objectField) error {
	return r.chart.newFailure(fmt.Sprintf("set the live value explicitly in the values, or replace every generated value with regenerate: Chart/%s", r.chart.Ref.Name),
		"%s would overwrite a generated value in %s of %s: the rest of that field changes too, so the value cannot be kept", f.object.Template, f.path, f.object.GetRef())
}
