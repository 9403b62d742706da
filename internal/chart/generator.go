package chart

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
)

const (
	// maxGeneratedValueCount limits the calls of recorded functions in one render.
	maxGeneratedValueCount = 2000
	// minSecretLength is the length from which a random string is masked, and can be recognized in a field.
	minSecretLength = 8
)

// The template functions whose results are recorded.
var (
	// randomFunctions return a value that their arguments only describe. Any earlier result is as good as a new one.
	randomFunctions = []string{"randAlphaNum", "randAlpha", "randAscii", "randNumeric", "randBytes", "randInt", "uuidv4", "genPrivateKey"}
	// derivedFunctions return a value that contains their arguments.
	derivedFunctions = []string{
		"genCA", "genCAWithKey", "genSelfSignedCert", "genSelfSignedCertWithKey", "genSignedCert", "genSignedCertWithKey",
		"bcrypt", "htpasswd", "encryptAES", "shuffle", "ago",
	}
)

// generatedValues holds results as JSON, by the key "FUNCTION ARGUMENT_HASH ORDINAL FILE".
type generatedValues map[string]json.RawMessage

func isRandomKey(key string) bool {
	function, _, _ := strings.Cut(key, " ")
	return slices.Contains(randomFunctions, function)
}

// filterValues returns a new map with the entries of values for which shouldKeep is true.
func filterValues(values generatedValues, shouldKeep func(key string, value json.RawMessage) bool) generatedValues {
	filtered := generatedValues{}
	for key, value := range values {
		if shouldKeep(key, value) {
			filtered[key] = value
		}
	}
	return filtered
}

func mergeValues(base, overrides generatedValues) generatedValues {
	merged := generatedValues{}
	maps.Copy(merged, base)
	maps.Copy(merged, overrides)
	return merged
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
	// recorded holds the results to replay, and is not modified. used receives every result of this render.
	recorded, used generatedValues
	// excluded holds results that a new value must differ from, if the function has another.
	excluded generatedValues
	mask     func(string)
	// files is the stack of the template files that are executing.
	files      []fileScope
	isTimeUsed bool
}

// fileScope counts the equal calls in one execution of a file. Each execution counts from 0, so a
// checksum annotation that includes the template of a Secret hashes the values that this Secret has.
type fileScope struct {
	path       string
	callCounts map[string]int
}

// getFunctions returns the replacements of the non-deterministic functions. The function now returns revisionTime.
func (g *generator) getFunctions(revisionTime time.Time) template.FuncMap {
	functions := template.FuncMap{
		enterFunction: func(path string) string {
			g.files = append(g.files, fileScope{path, map[string]int{}})
			return ""
		},
		leaveFunction: func() string {
			g.files = g.files[:len(g.files)-1]
			return ""
		},
		"now": func() time.Time {
			g.isTimeUsed = true
			return revisionTime
		},
		"keys": listSortedKeys, "values": listSortedValues, "toYaml": encodeYAML,
	}
	originals := sprig.TxtFuncMap()
	for _, name := range slices.Concat(randomFunctions, derivedFunctions) {
		original := reflect.ValueOf(originals[name]) // Sprig's certificate type is not exported
		functions[name] = reflect.MakeFunc(original.Type(), func(arguments []reflect.Value) []reflect.Value {
			return g.replayOrCall(name, original, arguments)
		}).Interface()
	}
	return functions
}

// replayOrCall returns the recorded result of this call of function, or else calls it and records the result.
func (g *generator) replayOrCall(name string, function reflect.Value, arguments []reflect.Value) []reflect.Value {
	key := g.getNextKey(name, arguments)
	value, found := g.used[key]
	if !found {
		value = g.recorded[key]
	}
	result := reflect.New(function.Type().Out(0))
	if json.Unmarshal(value, result.Interface()) != nil {
		const maxAttemptCount = 32
		for range maxAttemptCount {
			results := function.Call(arguments)
			if len(results) == 2 && !results[1].IsNil() {
				return results
			}
			result.Elem().Set(results[0])
			if value, _ = json.Marshal(result.Interface()); string(value) != string(g.excluded[key]) { // strings and integers always encode
				break
			}
		}
	}
	if g.used[key] = value; len(g.used) > maxGeneratedValueCount {
		panic(fmt.Errorf("more generated values than the limit of %d", maxGeneratedValueCount)) // text/template returns it as an error
	}
	maskValue(value, g.mask)
	if function.Type().NumOut() == 2 {
		return []reflect.Value{result.Elem(), reflect.Zero(function.Type().Out(1))}
	}
	return []reflect.Value{result.Elem()}
}

func (g *generator) getNextKey(name string, arguments []reflect.Value) string {
	hash := sha256.New()
	for _, argument := range arguments {
		fmt.Fprintf(hash, "%#v\n", argument.Interface())
	}
	call, file := fmt.Sprintf("%s %.8x", name, hash.Sum(nil)), g.files[len(g.files)-1]
	file.callCounts[call]++
	return fmt.Sprintf("%s %d %s", call, file.callCounts[call], file.path)
}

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
