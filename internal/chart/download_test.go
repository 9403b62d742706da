package chart

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func TestFindIndexEntry_SelectsTheVersion(t *testing.T) {
	const blockIndex = `apiVersion: v1
entries:
  db-operator:
  - {version: 9.0.0, urls: [operator.tgz]}
  db:
  - version: 1.2.0
    description: |
      text

      web:
    urls: [a.tgz]
  - {version: 1.10.0, urls: [b.tgz]}
  - {version: 2.0.0-rc.1, urls: [c.tgz]}
  - {version: 1.11.0}
  web: [this section is never parsed
`
	const jsonIndex = `{"entries": {"db": [{"version": "1.2.0", "urls": ["a.tgz"]}]}}`
	for _, test := range []struct{ index, name, version, expected string }{
		{blockIndex, "db", "1.2.0", "a.tgz"},
		{blockIndex, "db", "^1", "b.tgz"},
		{blockIndex, "db", "*", "b.tgz"},
		{blockIndex, "db", ">=2.0.0-0", "c.tgz"},
		{blockIndex, "db", "3.x", `no version matches "3.x"; available: 2.0.0-rc.1, 1.10.0, 1.2.0`},
		{blockIndex, "db", "newest", `version is "newest", expected a semantic version or a range`},
		{blockIndex, "dc", "1.2.0", `the repository has no chart "dc"`},
		{"entries:\r\n    \"db\":\r\n        - {version: 1.2.0, urls: [a.tgz]}\r\ngenerated: [", "db", "1.2.0", "a.tgz"},
		{"entries:\n  a: [&shared {version: 1.2.0, urls: [a.tgz]}]\n  db: [*shared]\n", "db", "1.2.0", "a.tgz"},
		{jsonIndex, "db", "v1.2.0", "a.tgz"},
		{jsonIndex, "web", "1.2.0", `the repository has no chart "web"`},
		{"<html></html>", "db", "1.2.0", "the response is not the index of a chart repository"},
	} {
		entry, err := findIndexEntry([]byte(test.index), test.name, test.version)
		actual := strings.Join(entry.URLs, " ")
		if err != nil {
			actual = err.Error()
		}
		if actual != test.expected {
			t.Errorf("%s %s: result is %q, expected %q", test.name, test.version, actual, test.expected)
		}
	}
}

func TestFindIndexEntry_AllocatesLessThanTheIndex(t *testing.T) {
	const entry = `{"version": "1.0.0", "urls": ["a.tgz"], "keywords": ["a", "b", "c"], "description": "` + "Text that no run reads. "
	var blockIndex, jsonIndex strings.Builder
	for i := range 5000 {
		padded := entry + strings.Repeat("More of it. ", 40) + `"}`
		fmt.Fprintf(&blockIndex, "  chart-%d:\n  - %s\n", i, padded)
		fmt.Fprintf(&jsonIndex, `"chart-%d": [%s],`, i, padded)
	}
	for _, index := range [][]byte{[]byte("entries:\n" + blockIndex.String()), []byte(`{"entries": {` + jsonIndex.String() + `"last": []}}`)} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := findIndexEntry(index, "mistyped", "1.0.0")
		runtime.ReadMemStats(&after)
		assertErrorContains(t, err, `the repository has no chart "mistyped"`)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > uint64(len(index)) {
			t.Errorf("allocated %d bytes, expected at most the index's %d", allocated, len(index))
		}
	}
}
