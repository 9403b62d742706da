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

const changedFieldCause = "the rest of that field changes too, so the value cannot be kept"

// pin overrides a field for as long as the chart renders the same value for it. It keeps the live value of an adopted
// field whose generated value cannot be recovered, such as a certificate or a hash, or the value that the next run renders.
type pin struct {
	Object       string          `json:"object"`
	Path         string          `json:"path"`
	RenderedHash string          `json:"renderedHash"`
	LiveValue    json.RawMessage `json:"liveValue"`
}

func newPin(f objectField, value any) pin {
	return pin{f.object.GetRef().String(), f.path, computeValueHash(f.value), encodeJSON(value)}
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

// applyPins returns objects with the values of pins, and the pins that apply. A certificate, its key and
// its CA are only valid together, so no pin with a PEM block applies once one of their fields has changed.
func applyPins(objects []kube.Object, pins []pin) (_ []kube.Object, applied []pin) {
	if len(pins) == 0 {
		return objects, nil
	}
	allFields, fields, isPEMChanged := listFields(objects), make([]objectField, len(pins)), false
	for i, p := range pins {
		if index := slices.IndexFunc(allFields, func(f objectField) bool { return f.isPinnedBy(p) }); index >= 0 {
			fields[i] = allFields[index]
			isPEMChanged = isPEMChanged || p.getPEM() != "" && computeValueHash(fields[i].value) != p.RenderedHash
		}
	}
	var pinned []objectField
	for i, p := range pins {
		isValid := computeValueHash(fields[i].value) == p.RenderedHash && (!isPEMChanged || p.getPEM() == "")
		if isValid && kubejson.Unmarshal(p.LiveValue, &fields[i].otherValue) == nil {
			pinned, applied = append(pinned, fields[i]), append(applied, p)
		}
	}
	return setFields(objects, pinned), applied
}

// pinLiveFields returns pins for the live fields of current that depend on the inputs of v, which have no stored value.
func (r renderer) pinLiveFields(ctx context.Context, current *output, v variation) ([]pin, error) {
	fields, err := prober{r}.listDependentFields(ctx, current, v)
	if err == nil {
		err = r.readLiveValues(ctx, fields)
	}
	var pins []pin
	errs := []error{err}
	for _, f := range fields {
		switch {
		case f.liveValue == nil || f.liveValue == f.value:
		case f.isMetadata() || hasSameAffixes(f.getText(f.value), f.getText(f.otherValue), f.getText(f.liveValue)):
			pins = append(pins, newPin(f, f.liveValue))
		default:
			errs = append(errs, r.newOverwriteFailure(f, changedFieldCause))
		}
	}
	return pins, errors.Join(errs...)
}

// pinLiveChecksums returns pins for the annotations of pod templates that depend on a secret, unless pins leave a change in a ConfigMap or a
// Secret. Helm generates other values for a checksum than for the Secret that it covers, so the live checksum cannot be reproduced.
func (r renderer) pinLiveChecksums(ctx context.Context, current *output, pins []pin) (checksumPins []pin, err error) {
	checksums, err := prober{r}.listDependentFields(ctx, current, variation{hasCall: selectAllCalls, hasSecrets: true})
	checksums = slices.DeleteFunc(checksums, func(f objectField) bool { return !f.isPodAnnotation() || slices.ContainsFunc(pins, f.isPinnedBy) })
	if err != nil || len(checksums) == 0 {
		return nil, err
	}
	objects, _ := applyPins(current.objects, pins)
	data := slices.DeleteFunc(listFields(objects), func(f objectField) bool {
		return !hasData(f.object) || !strings.HasPrefix(f.path, "/data/") || isHook(f.object)
	})
	if err := errors.Join(r.readLiveValues(ctx, data), r.readLiveValues(ctx, checksums)); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(data, func(f objectField) bool { return f.liveValue != f.value }) {
		return nil, nil
	}
	for _, f := range checksums {
		if f.liveValue != nil && f.liveValue != f.value {
			checksumPins = append(checksumPins, newPin(f, f.liveValue))
		}
	}
	return checksumPins, nil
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

// checkPins returns a failure for each pinned field of a Secret that has changed and still depends on a random value: the live value would be lost.
func (r renderer) checkPins(ctx context.Context, current *output, pins []pin) error {
	if _, applied := applyPins(current.objects, pins); len(applied) == len(pins) {
		return nil
	}
	fields, err := prober{r}.listDependentFields(ctx, current, variation{hasCall: func(c call) bool { return isRandom(c.Signature) }})
	errs := []error{err}
	for _, f := range fields {
		if index := slices.IndexFunc(pins, f.isPinnedBy); index >= 0 && f.isSecretData() && pins[index].RenderedHash != computeValueHash(f.value) {
			errs = append(errs, r.newOverwriteFailure(f, changedFieldCause))
		}
	}
	return errors.Join(errs...)
}
