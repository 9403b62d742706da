package storage

import (
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
)

// readFixture decodes a file in testdata. Each format that a gkeup release has stored keeps its file there.
func readFixture(t *testing.T, name string) *unstructured.Unstructured {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(data, object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestDecodeRecord_ReadsFormat1(t *testing.T) {
	expected := plan.Record{Expiry: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), Entries: []plan.Entry{
		{Kind: "Namespace", Name: "shop"},
		{Group: "batch", Kind: "Job", Namespace: "shop", Name: "migrate-x7k2p", Order: 2, Succeeded: "0123abcd", Generated: true},
	}}
	if actual, err := decodeRecord(readFixture(t, "record-1.yaml")); err != nil || actual.isCorrupt || !isSameRecord(actual.Record, expected) {
		t.Fatalf("expected %+v, actual %+v, error %v", expected, actual, err)
	}
}

func TestDecodeRecord_ReadsFormat2(t *testing.T) {
	expected := plan.Record{
		Expiry: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), Entries: []plan.Entry{{Kind: "Namespace", Name: "shop"}}, Images: map[string]string{"web": "web:2"},
	}
	expectedHistory := History{{
		Number: 4, Status: StatusDeployed, Time: time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC), RollbackOf: 2,
		Origin: Origin{"octocat", "0123abc", "https://github.com/acme/shop/actions/runs/7"},
		Images: []string{"web:2"}, Charts: []ChartVersion{{"db", "postgresql", "16.7.4"}}, Chunks: []string{"gkeup.web.abcdefghij"},
	}}
	encoded, err := encodeRecord(Key{"shop", "web"}, expected, expectedHistory)
	if err != nil || encoded.GetName() != "gkeup.web" || kube.GetField[string](encoded.Object, "data.format") != "3" {
		t.Fatalf("expected the name gkeup.web and format 3, actual %v, error %v", encoded, err)
	}
	for name, configMap := range map[string]*unstructured.Unstructured{"fixture": readFixture(t, "record-2.yaml"), "round trip": encoded} {
		actual, err := decodeRecord(configMap)
		if err != nil || actual.isCorrupt || !reflect.DeepEqual(actual.Record, expected) || !reflect.DeepEqual(actual.history, expectedHistory) {
			t.Errorf("%s: expected %+v and %+v, actual %+v, error %v", name, expected, expectedHistory, actual, err)
		}
	}
}

func TestDecodeRecord_ReturnsIntactPartsOfCorruptRecord(t *testing.T) {
	type parts struct{ hasEntries, hasExpiry, hasHistory bool }
	for _, test := range []struct {
		section, key string
		value        any
		expected     parts
	}{
		{"binaryData", entriesKey, nil, parts{false, true, true}},
		{"binaryData", entriesKey, "AAAA", parts{false, true, true}},
		{"binaryData", entriesKey, compressToBase64([]byte(`[{"kind":"Pod","name":"a"},7]`)), parts{false, true, true}},
		{"binaryData", entriesKey, compressToBase64([]byte(`[{"kind":"Pod","name":"a"},{}]`)), parts{true, true, true}},
		{"binaryData", historyKey, "AAAA", parts{true, true, false}},
		{"binaryData", stateKey, "AAAA", parts{true, true, true}},
		{"data", "expires", "soon", parts{true, false, true}},
		{"data", "format", nil, parts{true, true, true}},
	} {
		record, err := decodeRecord(kube.WithField(readFixture(t, "record-2.yaml"), test.value, test.section, test.key))
		actual := parts{len(record.Entries) > 0, !record.Expiry.IsZero(), len(record.history) > 0}
		if err != nil || !record.isCorrupt || actual != test.expected || record.isUnchangedBy(record.Record, record.history) {
			t.Errorf("%s=%v: expected a corrupt record with %+v, actual %+v, error %v", test.key, test.value, test.expected, record, err)
		}
	}
}

func TestDecodeRecord_RejectsNewerFormat(t *testing.T) {
	_, err := decodeRecord(kube.WithField(readFixture(t, "record-1.yaml"), "99", "data", "format"))
	if !kube.HasErrorSubstring(err, "upgrade gkeup") {
		t.Errorf("expected an error that contains %q, actual %v", "upgrade gkeup", err)
	}
}

func TestGetLabelValue_MatchesStoredValues(t *testing.T) {
	longName := strings.Repeat("n", 45)
	for key, expected := range map[Key]string{
		{"shop", ""}:                        "unnamed",
		{"shop", "web"}:                     "shop.web",
		{longName, strings.Repeat("r", 30)}: longName + ".b59d3db7ce254fb4",
	} {
		if actual := key.GetLabelValue(); actual != expected || len(content.IsLabelValue(actual)) > 0 {
			t.Errorf("%v: expected %s, actual %s", key, expected, actual)
		}
	}
}
