package chart

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/gkeup/gkeup/internal/kube"
)

// prober finds out what the fields of a chart depend on, by rendering it again with a variation.
type prober struct{ renderer }

// placeholderText replaces a secret in the render for a digest. It is also valid base64 of text.
const placeholderText = "c2VjcmV0"

// variation describes a probe: a repetition of a render in which some inputs have other values. The fields that differ
// from the first render depend on those inputs, through whichever functions. A probe sends no request and generates no value.
type variation struct {
	// hasCall selects generated values. It may be nil.
	hasCall func(call) bool
	// hasSecrets selects the secret inputs in the values, and the data of the Secrets that lookup returns.
	hasSecrets bool
	hasTime    bool
	// isConstant replaces the inputs with placeholders, instead of with values of the same shape.
	isConstant bool
}

func selectAllCalls(call) bool { return true }

// affectsOutput reports whether base has used one of the inputs that v selects.
func (v variation) affectsOutput(base *output) bool {
	return v.hasTime && base.isTimeUsed || v.hasSecrets && base.hasSecretInput || v.hasCall != nil && slices.ContainsFunc(base.calls, v.hasCall)
}

func (v variation) replaceText(text string) string {
	if v.isConstant {
		return placeholderText
	}
	if decoded := decodeBase64(text); len(decoded) > 0 && isPrintable(decoded) { // a template may decode it
		return encodeBase64(rotateCharacters(decoded))
	}
	return rotateCharacters(text)
}

// replaceTime returns a time that differs from t in every component, from the year to the nanosecond.
func (v variation) replaceTime(t time.Time) time.Time {
	if v.isConstant {
		return time.Unix(0, 0).UTC()
	}
	return t.Add(400*24*time.Hour + 13*time.Hour + time.Minute + time.Second + 111111111)
}

// getResult returns the result of in for the probe. recorded is the result in the first render, which is nil if the arguments differ.
func (v variation) getResult(in invocation, recorded json.RawMessage) json.RawMessage {
	if recorded != nil && (v.hasCall == nil || !v.hasCall(in.call)) {
		return recorded
	}
	text, certificate := decodeValue(recorded)
	if v.isConstant || recorded == nil {
		text = encodeBase64(hashText(in.call.Signature)[:12]) // a digest covers the arguments
		certificate.Cert, certificate.Key = text, text
	} else {
		text, certificate.Cert, certificate.Key = v.replaceText(text), v.replaceText(certificate.Cert), v.replaceText(certificate.Key)
	}
	if in.name == "htpasswd" { // the user's name is not generated
		text = in.arguments[0].String() + ":" + text[strings.IndexByte(text, ':')+1:]
	}
	switch in.function.Type().Out(0).Kind() {
	case reflect.Int: // randInt MIN MAX
		number := in.arguments[0].Int()
		if !v.isConstant && json.Unmarshal(recorded, &number) == nil {
			number = in.arguments[0].Int() + (number+1-in.arguments[0].Int())%(in.arguments[1].Int()-in.arguments[0].Int())
		}
		return encodeJSON(number)
	case reflect.Struct:
		return encodeJSON(certificate)
	}
	return encodeJSON(text)
}

func isPrintable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) && !unicode.IsSpace(r) })
}

// rotateCharacters returns text with each letter and digit replaced by the next of its class, so that a
// number, a hexadecimal key or a URL remains one. The result differs from text unless that is empty.
func rotateCharacters(text string) string {
	rotated := strings.Map(func(r rune) rune {
		for _, class := range []string{"123456789", "abcdef", "ghijklmnopqrstuvwxyz", "ABCDEF", "GHIJKLMNOPQRSTUVWXYZ", "éè"} {
			if _, rest, found := strings.Cut(class, string(r)); found {
				next, _ := utf8.DecodeRuneInString(rest + class)
				return next
			}
		}
		switch {
		case r == '0':
			return '1'
		case r > unicode.MaxASCII:
			return 'é'
		}
		return r
	}, text)
	if rotated == text {
		return strings.Repeat("x", len(text))
	}
	return rotated
}

// executeProbe repeats the render of base with v, and returns its files.
func (r prober) executeProbe(ctx context.Context, base *output, v variation) (*output, error) {
	input := renderInput{revision: base.revision, recorded: base.values, view: base.lookups, variation: &v}
	if v.hasTime {
		input.revision.Time = v.replaceTime(input.revision.Time)
	}
	return r.executeTemplates(ctx, input)
}

// renderProbe returns the counterpart of each object of base in a render with v. An object that v does not affect is its
// own counterpart. One has none, which is the zero Object, if the render fails or if its template gives other objects.
func (r prober) renderProbe(ctx context.Context, base *output, v variation) ([]kube.Object, error) {
	if !v.affectsOutput(base) {
		return base.objects, nil
	}
	counterparts := make([]kube.Object, len(base.objects))
	probe, err := r.executeProbe(ctx, base, v)
	if err != nil {
		return counterparts, context.Cause(ctx)
	}
	indexesByPath := map[string][]int{}
	for i, object := range base.objects {
		indexesByPath[object.Template] = append(indexesByPath[object.Template], i)
	}
	for _, file := range probe.files {
		indexes, objects := indexesByPath[file.path], []kube.Object{}
		for _, index := range indexes {
			objects = append(objects, base.objects[index])
		}
		if file.computeHash() != base.fileHashes[file.path] {
			parsed := r.parseProbe(file)
			if !slices.EqualFunc(objects, parsed, func(a, b kube.Object) bool { return a.GetKind() == b.GetKind() }) {
				continue
			}
			objects = parsed
		}
		for i, index := range indexes {
			counterparts[index] = objects[i]
		}
	}
	return counterparts, nil
}

func (r prober) parseProbe(file renderedFile) []kube.Object {
	objects := r.chart.Parser.ParseProbe(file.path, file.text)
	for _, object := range objects {
		replaceNullStrings(object)
	}
	sortByInstallOrder(objects)
	return r.assignToChart(objects)
}

// listDependentFields returns the fields of base that depend on the inputs of v. If that is unknown for a Secret, all of its data counts.
func (r prober) listDependentFields(ctx context.Context, base *output, v variation) ([]objectField, error) {
	counterparts, err := r.renderProbe(ctx, base, v)
	fields := listDifferentFields(base.objects, counterparts)
	for index, counterpart := range counterparts {
		if counterpart.Unstructured == nil {
			fields = append(fields, slices.DeleteFunc(listObjectFields(base.objects, index), func(f objectField) bool { return !f.isSecretData() })...)
		}
	}
	return fields, err
}
