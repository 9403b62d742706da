package chart

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"text/template"
)

// unnamedElementPrefix starts the identity of a loop element that has no name, and so changes with any of its fields.
const unnamedElementPrefix = "?"

// call identifies the calls that generate one value. Clusters hold its JSON form.
type call struct {
	// Signature is equal for two calls if the result of one is valid for the other.
	Signature string `json:"signature"`
	File      string `json:"file"`
	// Site has the site of each action from File to the call, and the ordinal of the call in the last.
	Site string `json:"site"`
	// Elements identifies the current element of each enclosing loop, except a loop over integers.
	Elements string `json:"elements,omitempty"`
}

// scope is the position of an executing template. It is a file, a site or a loop iteration, within parent.
type scope struct {
	parent  *scope
	file    *fileExecution
	site    string
	element any
}

// fileExecution counts the equal calls in one execution of a file. Each execution counts from 0, so a
// checksum annotation that includes the template of a Secret hashes the values that this Secret has.
type fileExecution struct {
	path       string
	callCounts map[string]int
}

// countCall returns the ordinal of this call among those with key.
func (f *fileExecution) countCall(key string) int {
	f.callCounts[key]++
	return f.callCounts[key]
}

// scopeTracker implements the functions that instrumentTemplates inserts, for one render.
type scopeTracker struct {
	// current is the last site that was entered.
	current   *scope
	stepCount int
}

func (t *scopeTracker) addFunctions(ctx context.Context, functions template.FuncMap) {
	countStep := func() error {
		if t.stepCount++; t.stepCount > maxStepCount {
			return fmt.Errorf("more loop iterations and template calls than the limit of %d", maxStepCount)
		}
		return ctx.Err()
	}
	functions[enterFileFunction] = func(path string) *scope {
		t.current = &scope{file: &fileExecution{path, map[string]int{}}}
		return t.current
	}
	functions[enterTemplateFunction] = func() *scope { return t.current }
	functions[enterLoopFunction] = func(parent *scope, key, element any) (*scope, error) {
		if name, isMapKey := key.(string); isMapKey {
			element = name
		}
		return &scope{parent: parent, file: parent.file, element: element}, countStep()
	}
	functions[siteFunction] = func(parent *scope, site string) (string, error) {
		t.current = &scope{parent: parent, file: parent.file, site: site}
		return "", countStep()
	}
}

// identifyCall returns the next call with signature at s. index has the enclosing loops over integers: a
// template that builds a key one character at a time makes one call, with one result for each index.
func (s *scope) identifyCall(signature string) (c call, index string) {
	c = call{Signature: signature, File: s.file.path}
	for current := s; current != nil; current = current.parent {
		switch element := current.element.(type) {
		case nil:
			c.Site += current.site
		case int:
			index += fmt.Sprint(element, " ")
		default:
			c.Elements += identifyElement(element) + " "
		}
	}
	c.Site = hashText(c.Site)
	c.Site += fmt.Sprint(" ", s.file.countCall(fmt.Sprint(c, index)))
	return c, strings.TrimSpace(index)
}

func identifyElement(element any) string {
	fields, isMap := element.(map[string]any)
	for _, key := range []string{"name", "username", "user", "id"} {
		if fields[key] != nil {
			return identifyElement(fields[key])
		}
	}
	encoded, _ := json.Marshal(element) // the ordinal tells apart the elements that cannot be encoded
	if isMap {
		return unnamedElementPrefix + hashText(string(encoded))
	}
	return hashText(string(encoded))
}

func hashText(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }
