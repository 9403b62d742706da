package resource

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gkeup/gkeup/internal/google/schema"
)

// recordedExchange is a successful request in a recording. path is relative to the API's version.
type recordedExchange struct {
	method, path, query string
	request, response   message
}

var recordedExchangePattern = regexp.MustCompile(`(?ms)^(GET|POST|PATCH|PUT|DELETE) https://\S+?/(projects/[^?\s]+)(\S*)$(.*?)^200 OK$(.*)`)

func readRecording(t *testing.T, file string) (exchanges []recordedExchange) {
	content, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	parseBody := func(section string) (body message) {
		_, rest, _ := strings.Cut(section, "\n{")
		_ = json.NewDecoder(strings.NewReader("{" + rest)).Decode(&body) // A request can have no body.
		return body
	}
	text := strings.ReplaceAll(string(content), "${addressID}", "test-${uniqueId}")
	text = placeholderPattern.ReplaceAllStringFunc(text, func(placeholder string) string { return strings.ToLower(strings.Trim(placeholder, "${}")) })
	for section := range strings.SplitSeq(text, "\n---\n") {
		if match := recordedExchangePattern.FindStringSubmatch(section); match != nil {
			exchanges = append(exchanges, recordedExchange{match[1], match[2], match[3], parseBody(match[4]), parseBody(match[5])})
		}
	}
	return exchanges
}

// newRecordedDocument returns the document whose creation is the request e, or "" if e creates no supported resource.
func newRecordedDocument(e recordedExchange) string {
	for _, k := range resourceKinds {
		match := regexp.MustCompile("^projects/[^/]+/" + strings.Replace(k.collection, "{}", "([^/]+)", 1) + "()$").FindStringSubmatch(e.path)
		if match == nil || e.method != "POST" {
			continue
		}
		spec := maps.Clone(e.request)
		metadata := "name: " + cmp.Or(getString(spec, "accountId"), filepath.Base(getString(spec, "name")))
		if k.parentField != "" {
			metadata += ", " + k.parentField + ": " + match[1]
		}
		if k == accountKind {
			spec = schema.CastOrZero[message](spec["serviceAccount"])
		}
		if k != recordKind {
			delete(spec, "name")
		}
		return k.name + " " + metadata + " | " + formatRecordedSpec(spec)
	}
	return ""
}

// formatRecordedSpec omits the fields that metadata replaces.
func formatRecordedSpec(spec message) string {
	maps.DeleteFunc(spec, func(name string, _ any) bool { return slices.Contains([]string{"kind", "region", "fingerprint"}, name) })
	encoded, _ := json.Marshal(spec)
	return string(encoded[1 : len(encoded)-1])
}

// TestRecordings_CreatesPlanEmpty plans each recorded create, and each recorded PATCH of that resource, against the next recorded read.
func TestRecordings_CreatesPlanEmpty(t *testing.T) {
	files, _ := filepath.Glob("../../../../shared/google-recordings/*.log")
	if files == nil {
		t.Skip("../shared/google-recordings is absent")
	}
	comparedCounts := map[string]int{}
	for _, file := range files {
		exchanges := readRecording(t, file)
		for index, e := range exchanges {
			if text := newRecordedDocument(e); text != "" {
				comparedCounts[strings.Fields(text)[0]] += assertRecordedPlansEmpty(t, text, exchanges[index+1:])
			}
		}
	}
	for _, name := range []string{"Network", "Subnetwork", "Router", "Address", "IAMServiceAccount", "Repository", "ResourceRecordSet"} {
		if comparedCounts[name] == 0 {
			t.Errorf("no recorded %s was compared", name)
		}
	}
	t.Log("compared reads:", comparedCounts)
}

// assertRecordedPlansEmpty returns the number of reads in exchanges that it compared with the document text.
func assertRecordedPlansEmpty(t *testing.T, text string, exchanges []recordedExchange) (comparedCount int) {
	parsed, err := parseDocuments(t, text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	documents, _ := resolveDocuments(parsed, "projectid")
	d := documents[0]
	for _, e := range exchanges {
		switch {
		case e.path == d.getPath() && e.method == "GET":
			comparedCount++
			if calls, err := (resourceTarget{Document: d}).planCalls(d.normalizeMessage(e.response)); err != nil || calls != nil {
				t.Errorf("%s: expected an empty plan, actual %v, error %v", d.getPath(), mergeChanges(calls), err)
			}
		case e.path == d.getPath() && e.method == "PATCH":
			for name, value := range d.normalizeMessage(e.request) {
				if d.kind.isMutable(name) {
					d.spec[name] = value
				}
			}
			maps.Copy(d.spec, schema.CastOrZero[message](e.request["serviceAccount"]))
			delete(d.spec, "etag")
		case strings.HasPrefix(e.path, d.getPath()) && e.method != "GET":
			return comparedCount
		}
	}
	if comparedCount == 0 {
		t.Errorf("%s has no recorded read", d.getPath())
	}
	return comparedCount
}
