package storage

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
)

// newRandomObject returns a ConfigMap with byteCount random bytes.
func newRandomObject(name string, byteCount int) kube.Object {
	var seed [32]byte
	copy(seed[:], name)
	data := make([]byte, byteCount)
	_, _ = rand.NewChaCha8(seed).Read(data)
	return kube.Object{Unstructured: kube.WithField(kube.ConfigMaps.NewObject("shop", name), base64.StdEncoding.EncodeToString(data), "data", "key")}
}

func collectChunks(t *testing.T, objects []kube.Object) (chunks [][]byte) {
	t.Helper()
	if err := encodeChunks(plan.Desired{Objects: plan.WithRole(plan.Managed, objects...)}, func(chunk []byte) { chunks = append(chunks, chunk) }); err != nil {
		t.Fatal(err)
	}
	return chunks
}

func TestEncodeChunks_RoundTripsObjectsLargerThanASecret(t *testing.T) {
	expected := []kube.Object{newRandomObject("small", 10), newRandomObject("large", 2<<20), newRandomObject("last", 10)}
	expected[0].Object["values"] = []any{int64(1 << 62), 0.5, nil, "line\nbreak <&>"}
	expected[0].Source, expected[0].Template = report.Source{File: "db.yaml", Line: 3}, "templates/config.yaml"
	expected[0].Chart = report.Ref{Kind: "Chart", Namespace: "shop", Name: "db"}
	chunks := collectChunks(t, expected)
	for i, chunk := range chunks {
		if byteCount := base64.StdEncoding.DecodedLen(len(compressToBase64(chunk))); byteCount > 1<<20 {
			t.Errorf("chunk %d: expected at most 1 MiB, actual %d bytes", i, byteCount)
		}
	}
	if actual, err := decodeChunks(chunks); err != nil || !reflect.DeepEqual(actual.ListObjects(plan.Managed), expected) {
		t.Errorf("expected the %d encoded objects, actual %d different objects, error %v", len(expected), len(actual.Objects), err)
	}
	if _, err := decodeChunks(chunks[:len(chunks)-1]); err == nil {
		t.Error("expected an error without the last chunk")
	}
}

func TestEncodeChunks_ReusesChunksAfterOneEdit(t *testing.T) {
	var objects []kube.Object
	for i := range 2000 {
		objects = append(objects, newRandomObject(fmt.Sprint("config-", i), 2000))
	}
	previous := collectChunks(t, objects)
	for name, edited := range map[string][]kube.Object{
		"update": slices.Replace(slices.Clone(objects), 700, 701, newRandomObject("config-700", 3000)),
		"insert": slices.Insert(slices.Clone(objects), 0, newRandomObject("new", 2000)),
		"delete": slices.Delete(slices.Clone(objects), 1200, 1201),
	} {
		for i := range edited {
			edited[i].Source.Line = i
		}
		newChunks := slices.DeleteFunc(collectChunks(t, edited), func(chunk []byte) bool {
			return slices.ContainsFunc(previous, func(other []byte) bool { return slices.Equal(chunk, other) })
		})
		if len(previous) < 15 || len(newChunks) > 3 {
			t.Errorf("%s: expected at most 3 new chunks of at least 15, actual %d of %d", name, len(newChunks), len(previous))
		}
	}
}

func TestSplitByNamespace_KeepsSecretsInTheirNamespace(t *testing.T) {
	secret := kube.Object{Unstructured: kube.WithField(kube.Secrets.NewObject("vault", "key"), "c2VjcmV0", "data", "key")}
	expected := plan.Desired{
		Objects:      plan.WithRole(plan.Managed, newRandomObject("settings", 10), secret),
		Charts:       []plan.Chart{{Ref: report.Ref{Kind: "Chart", Namespace: "vault", Name: "db"}, DependsOn: "Chart/a", State: []byte("secret")}},
		ImageDigests: map[string]string{"web:1": "sha256:0"},
	}
	decoded := map[string]plan.Desired{}
	for namespace, part := range splitByNamespace(expected, "shop") {
		var chunks [][]byte
		err := encodeChunks(part, func(chunk []byte) { chunks = append(chunks, chunk) })
		if hasSecret := strings.Contains(string(slices.Concat(chunks...)), "c2VjcmV0"); err != nil || hasSecret != (namespace == "vault") {
			t.Errorf("%s: expected the secret only in the namespace vault, actual: %t, error %v", namespace, hasSecret, err)
		}
		if decoded[namespace], err = decodeChunks(chunks); err != nil {
			t.Fatal(err)
		}
	}
	actual := decoded["shop"]
	if role := actual.Objects[1].Role; role != plan.Unknown {
		t.Errorf("expected an Unknown object without its part, actual role %d", role)
	}
	mergePart(actual, decoded["vault"])
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("expected %+v, actual %+v", expected, actual)
	}
}
