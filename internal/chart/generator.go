package chart

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
)

const (
	// maxGeneratedValueCount limits the calls of recorded functions in one render.
	maxGeneratedValueCount = 2000
	// maxGeneratedBytes limits one result to the size of a Secret.
	maxGeneratedBytes = 1 << 20
	// minSecretLength is the length from which a generated value is masked, and can be recognized in a field.
	minSecretLength = 8
	// textSignature is the call.Signature of textFunctions.
	textSignature = "randText"
)

// The template functions whose results are recorded.
var (
	// textFunctions return a random string. Each can replay the result of another, of any length.
	textFunctions = []string{"randAlphaNum", "randAlpha", "randAscii", "randNumeric"}
	// randomFunctions return a value that their arguments only describe.
	randomFunctions = append([]string{"randBytes", "randInt", "uuidv4", "genPrivateKey"}, textFunctions...)
	// derivedFunctions return a value that contains their arguments, so it is generated again when they change.
	derivedFunctions = []string{
		"genCA", "genCAWithKey", "genSelfSignedCert", "genSelfSignedCertWithKey", "genSignedCert", "genSignedCertWithKey",
		"bcrypt", "htpasswd", "encryptAES", "shuffle", "ago",
	}
	getSprigFunctions = sync.OnceValue(sprig.TxtFuncMap)
)

// isRandom reports whether key, a call.Signature or an ordinal key, is that of one of randomFunctions.
func isRandom(key string) bool {
	function, _, _ := strings.Cut(key, " ")
	return function == textSignature || slices.Contains(randomFunctions, function)
}

// results holds what one call returned, as JSON, by the index of scope.identifyCall.
type results map[string]json.RawMessage

// isSecret reports whether r is too long to be only a suffix of a name, a minute of a schedule or the like.
func (r results) isSecret() bool {
	length := 0
	for _, value := range r {
		text, certificate := decodeValue(value)
		length += max(len(text+certificate.Key), 1)
	}
	return length >= minSecretLength
}

// decodeValue returns the text of a string, or the two PEM blocks of a certificate. The other results are empty.
func decodeValue(value json.RawMessage) (text string, certificate struct{ Cert, Key string }) {
	if json.Unmarshal(value, &text) != nil {
		_ = json.Unmarshal(value, &certificate) // an integer is neither
	}
	return text, certificate
}

// maskValue passes the secret part of value to mask.
func maskValue(value json.RawMessage, mask func(string)) {
	if text, certificate := decodeValue(value); len(text+certificate.Key) >= minSecretLength {
		mask(text + certificate.Key)
	}
}

// isDueForRenewal reports whether text starts with a PEM certificate that has less than a third of its lifetime left at now.
func isDueForRenewal(text string, now time.Time) bool {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return false
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	return err == nil && certificate.NotAfter.Sub(now) < certificate.NotAfter.Sub(certificate.NotBefore)/3
}

// generator records and replays the function results of one render. It is not safe for concurrent use.
type generator struct {
	scopeTracker
	input renderInput
	// output receives the calls and their results.
	output    *output
	mask      func(string)
	callCount int
}

// invocation is one call of a recorded function.
type invocation struct {
	call      call
	index     string
	name      string
	function  reflect.Value
	arguments []reflect.Value
	// ordinalKey is "FUNCTION ARGUMENT_HASH ORDINAL FILE", under which State.OrdinalValues has the result.
	ordinalKey string
}

// getFunctions returns the replacements of the non-deterministic functions.
func (g *generator) getFunctions() template.FuncMap {
	functions := template.FuncMap{
		"now": func() time.Time {
			g.output.isTimeUsed = true
			return g.input.revision.Time
		},
		"keys": listSortedKeys, "values": listSortedValues,
	}
	for _, name := range slices.Concat(randomFunctions, derivedFunctions) {
		original := reflect.ValueOf(getSprigFunctions()[name]) // Sprig's certificate type is not exported
		functions[name] = reflect.MakeFunc(original.Type(), func(arguments []reflect.Value) []reflect.Value {
			value, err := g.getResult(g.newInvocation(name, original, arguments))
			if err != nil {
				panic(err) // text/template returns it as an error
			}
			return decodeResults(original.Type(), value)
		}).Interface()
	}
	if g.input.variation != nil {
		functions["buildCustomCert"] = buildUncheckedCertificate()
	}
	return functions
}

// decodeResults returns the results of a function of functionType that returns value and no error.
func decodeResults(functionType reflect.Type, value json.RawMessage) []reflect.Value {
	result := reflect.New(functionType.Out(0))
	_ = json.Unmarshal(value, result.Interface()) // the signature of a call implies its type
	if functionType.NumOut() == 2 {
		return []reflect.Value{result.Elem(), reflect.Zero(functionType.Out(1))}
	}
	return []reflect.Value{result.Elem()}
}

// buildUncheckedCertificate returns a buildCustomCert that accepts the invalid certificates of a probe.
func buildUncheckedCertificate() any {
	functionType := reflect.TypeOf(getSprigFunctions()["buildCustomCert"])
	return reflect.MakeFunc(functionType, func(arguments []reflect.Value) []reflect.Value {
		return decodeResults(functionType, encodeJSON(map[string]string{"Cert": decodeBase64(arguments[0].String()), "Key": decodeBase64(arguments[1].String())}))
	}).Interface()
}

func (g *generator) newInvocation(name string, function reflect.Value, arguments []reflect.Value) invocation {
	hash := sha256.New()
	for _, argument := range arguments {
		fmt.Fprintf(hash, "%#v\n", argument.Interface())
	}
	signature, file := fmt.Sprintf("%s %.8x", name, hash.Sum(nil)), g.current.file
	in := invocation{name: name, function: function, arguments: arguments, ordinalKey: fmt.Sprintf("%s %d %s", signature, file.countCall(signature), file.path)}
	if slices.Contains(textFunctions, name) {
		signature = textSignature
	}
	in.call, in.index = g.current.identifyCall(signature)
	return in
}

// getResult returns the result that in had earlier in this render, or else one that it records.
func (g *generator) getResult(in invocation) (value json.RawMessage, err error) {
	used := g.output.values[in.call]
	if value, isRepeated := used[in.index]; isRepeated {
		return value, nil
	}
	if g.callCount++; g.callCount > maxGeneratedValueCount {
		return nil, fmt.Errorf("more generated values than the limit of %d", maxGeneratedValueCount)
	}
	if g.input.variation != nil {
		value = g.input.variation.getResult(in, g.input.recorded[in.call][in.index])
	} else if value, err = g.replayOrCall(in); err != nil {
		return nil, err
	}
	if used == nil {
		used = results{}
		g.output.calls, g.output.values[in.call] = append(g.output.calls, in.call), used
	}
	used[in.index] = value
	return value, nil
}

func (g *generator) replayOrCall(in invocation) (json.RawMessage, error) {
	value := g.input.recorded[in.call][in.index]
	if value == nil && g.input.ordinalValues[in.ordinalKey] != nil {
		value = g.input.ordinalValues[in.ordinalKey]
		g.output.ordinalKeys[in.call] = append(g.output.ordinalKeys[in.call], in.ordinalKey)
	}
	if value == nil {
		if (in.name == "randBytes" || in.call.Signature == textSignature) && in.arguments[0].Int() > maxGeneratedBytes {
			return nil, fmt.Errorf("the result is larger than the limit of %d MiB", maxGeneratedBytes>>20)
		}
		returned := in.function.Call(in.arguments)
		if err, isError := reflect.TypeAssert[error](returned[len(returned)-1]); isError {
			return nil, err
		}
		value = encodeJSON(returned[0].Interface())
	}
	maskValue(value, g.mask)
	return value, nil
}

// encodeJSON encodes value, which consists of strings and numbers and so has no error.
func encodeJSON(value any) json.RawMessage {
	encoded, _ := json.Marshal(value)
	return encoded
}

func encodeBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// listSortedKeys replaces Sprig's keys, which follows the random iteration order of a map.
func listSortedKeys(dictionaries ...map[string]any) []string {
	keys := []string{}
	for _, dictionary := range dictionaries {
		keys = append(keys, slices.Sorted(maps.Keys(dictionary))...)
	}
	return keys
}

// listSortedValues replaces Sprig's values, and returns them in the order of their keys.
func listSortedValues(dictionary map[string]any) []any {
	values := []any{}
	for _, key := range listSortedKeys(dictionary) {
		values = append(values, dictionary[key])
	}
	return values
}
