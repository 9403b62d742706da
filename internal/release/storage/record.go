package storage

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
)

// Clusters store these names. A change that an older gkeup would misread or discard needs a new recordFormat.
const (
	// recordFormat is the format that is written. Format 2 has no chunks outside the release namespace. Format 1 also lacks stateKey and historyKey.
	recordFormat = 3
	recordLabel  = "gkeup/record"
	entriesKey   = "objects.json.gz"
	stateKey     = "state.json.gz"
	historyKey   = "revisions.json.gz"
)

// maxRecordBytes limits the decompressed size of each key of a record.
const maxRecordBytes = 64 << 20

// isSameRecord reports whether a and b have the same content. The order of the entries is ignored.
func isSameRecord(a, b plan.Record) bool {
	return a.Expiry.Equal(b.Expiry) && isJSONEqual(a, b) && slices.Equal(sortEntries(a.Entries), sortEntries(b.Entries))
}

// sortEntries returns a copy of entries, sorted by identity.
func sortEntries(entries []plan.Entry) []plan.Entry {
	return slices.SortedFunc(slices.Values(entries), func(a, b plan.Entry) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

// storedRecord is the decoded content of configMap, which is nil if the record is absent.
type storedRecord struct {
	plan.Record
	history History
	// isCorrupt is true if a part could not be decoded. That part is zero.
	isCorrupt bool
	configMap *unstructured.Unstructured
}

// decodeRecord decodes each part of configMap independently. It returns an error only for a newer format.
func decodeRecord(configMap *unstructured.Unstructured) (storedRecord, error) {
	format, _ := strconv.Atoi(kube.GetField[string](configMap.Object, "data.format"))
	if format > recordFormat {
		return storedRecord{}, fmt.Errorf("unsupported record format: data.format is %d, expected at most %d; upgrade gkeup", format, recordFormat)
	}
	record, stateErr := decodeOptionalKey[plan.Record](configMap, stateKey)
	entries, entriesErr := decodeKey[[]plan.Entry](configMap, entriesKey)
	expiry, expiryErr := decodeExpiry(configMap)
	history, historyErr := decodeOptionalKey[History](configMap, historyKey)
	record.Expiry = expiry
	record.Entries = slices.DeleteFunc(entries, func(entry plan.Entry) bool { return entry.Kind == "" || entry.Name == "" })
	isCorrupt := format < 1 || len(record.Entries) < len(entries) || cmp.Or(stateErr, entriesErr, expiryErr, historyErr) != nil
	return storedRecord{record, history, isCorrupt, configMap}, nil
}

// decodeKey decodes the compressed JSON at key in binaryData. With an error, it returns the zero value.
func decodeKey[T any](configMap *unstructured.Unstructured, key string) (T, error) {
	var value, zero T
	data, err := decompressField(kube.GetMap(configMap.Object, "binaryData"), key, maxRecordBytes)
	if err := cmp.Or(err, json.Unmarshal(data, &value)); err != nil {
		return zero, err
	}
	return value, nil
}

// decodeOptionalKey is decodeKey for a key that format 1 lacks.
func decodeOptionalKey[T any](configMap *unstructured.Unstructured, key string) (value T, err error) {
	if kube.GetMap(configMap.Object, "binaryData")[key] == nil {
		return value, nil
	}
	return decodeKey[T](configMap, key)
}

func decodeExpiry(configMap *unstructured.Unstructured) (time.Time, error) {
	if text := kube.GetField[string](configMap.Object, "data.expires"); text != "" {
		return time.Parse(time.RFC3339, text)
	}
	return time.Time{}, nil
}

func encodeRecord(key Key, record plan.Record, history History) (*unstructured.Unstructured, error) {
	binaryData := map[string]any{}
	for dataKey, value := range map[string]any{entriesKey: sortEntries(record.Entries), stateKey: record, historyKey: history} {
		encoded, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		binaryData[dataKey] = compressToBase64(encoded)
	}
	data := map[string]any{"format": strconv.Itoa(recordFormat)}
	if !record.Expiry.IsZero() {
		data["expires"] = record.Expiry.UTC().Format(time.RFC3339)
	}
	configMap := key.newObject(kube.ConfigMaps).Unstructured
	configMap.SetLabels(map[string]string{recordLabel: key.Name})
	configMap.Object["data"], configMap.Object["binaryData"] = data, binaryData
	return configMap, nil
}

// isUnchangedBy reports whether writing record and history would leave the stored record unchanged.
func (r storedRecord) isUnchangedBy(record plan.Record, history History) bool {
	return r.configMap != nil && !r.isCorrupt && isSameRecord(r.Record, record) && isJSONEqual(r.history, history)
}

// isJSONEqual reports whether a and b have the same encoding, which ignores the difference between an empty and a nil optional field.
func isJSONEqual[T any](a, b T) bool {
	aJSON, _ := json.Marshal(a)
	bJSON, _ := json.Marshal(b)
	return bytes.Equal(aJSON, bJSON)
}
