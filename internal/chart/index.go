package chart

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/yaml"
)

// maxParsedIndexBytes limits the YAML that is parsed at once, which takes about 30 times its size in memory.
const maxParsedIndexBytes = 16 << 20

// indexEntry is one version of a chart in the index.yaml of a repository.
type indexEntry struct {
	Version, Digest string
	URLs            []string
}

// findIndexEntry returns the entry of the chart name that matches version. It has at least one URL.
func findIndexEntry(index []byte, name, version string) (indexEntry, error) {
	entries, err := listIndexEntries(index, name)
	if err != nil {
		return indexEntry{}, err
	}
	entries = slices.DeleteFunc(entries, func(entry indexEntry) bool { return len(entry.URLs) == 0 })
	if len(entries) == 0 {
		return indexEntry{}, fmt.Errorf("the repository has no chart %q", name)
	}
	versions := make([]string, len(entries))
	for i, entry := range entries {
		versions[i] = entry.Version
	}
	selected, err := selectVersion(versions, version)
	return entries[selected], err
}

// listIndexEntries returns the entries of the chart name. An index can exceed 100 MB, so it parses only their section if it can.
func listIndexEntries(index []byte, name string) ([]indexEntry, error) {
	var decoded struct{ Entries map[string][]indexEntry }
	if json.Unmarshal(index, &decoded) == nil && decoded.Entries != nil {
		return decoded.Entries[name], nil
	}
	section, hasSections := extractIndexSection(index, name)
	if hasSections && section == nil {
		return nil, nil
	}
	// Flow style, and an alias of an anchor in another section, need the whole index.
	for _, text := range [][]byte{section, index} {
		if len(text) > maxParsedIndexBytes {
			return nil, fmt.Errorf("finding the chart would parse more YAML than the limit of %d MiB", maxParsedIndexBytes>>20)
		}
		if yaml.Unmarshal(text, &decoded) == nil && decoded.Entries != nil {
			return decoded.Entries[name], nil
		}
	}
	return nil, errors.New("the response is not the index of a chart repository")
}

// extractIndexSection returns an index with only the entries of the chart name, or nil if it has none.
// hasSections is false unless index is in block style, in which each chart starts at a line with the same indentation.
func extractIndexSection(index []byte, name string) (section []byte, hasSections bool) {
	isInEntries, chartIndentation := false, 0
	for line := range bytes.Lines(index) {
		text := bytes.TrimSpace(line)
		indentation := len(line) - len(bytes.TrimLeft(line, " "))
		if !isInEntries {
			isInEntries = indentation == 0 && string(text) == "entries:"
			continue
		}
		isContent := len(text) > 0 && text[0] != '#'
		if isContent && chartIndentation == 0 {
			chartIndentation = indentation
		}
		if isContent && indentation <= chartIndentation && text[0] != '-' {
			if section != nil || indentation == 0 {
				break
			}
			if key, _, _ := bytes.Cut(text, []byte(":")); string(bytes.Trim(key, `"' `)) == name {
				section = []byte("entries:\n")
			}
			hasSections = text[0] != '{'
			if !hasSections {
				break
			}
		}
		if section != nil {
			section = append(section, line...)
		}
	}
	return section, hasSections
}
