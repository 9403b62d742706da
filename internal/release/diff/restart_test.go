package diff

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
)

func TestKeyRevisions_FindsLastChangeOfKey(t *testing.T) {
	revisions := keyRevisions{{revision: "r1"}}.withChange(keyRevision{"r2", []string{"a", "b"}}).withChange(keyRevision{"r3", []string{"b"}})
	config := kube.Secrets.NewObject("shop", "login")
	config.SetAnnotations(map[string]string{revisionAnnotation: "r3", keyRevisionsAnnotation: revisions.String()})
	for key, expected := range map[string]string{"a": "r2", "b": "r3", "c": "r1", allKeys: "r3"} {
		if actual := parseKeyRevisions(config).findLatest([]string{key}).revision; actual != expected {
			t.Errorf("revision of the key %s in %q = %s, expected %s", key, revisions, actual, expected)
		}
	}
}

// newUnchangedObject returns an object whose desired and live content is text.
func newUnchangedObject(t *testing.T, text string) *plan.Object {
	t.Helper()
	content := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), content); err != nil {
		t.Fatal(err)
	}
	return &plan.Object{ID: kube.GetID(content), Desired: kube.Object{Unstructured: content}, Live: &kube.Live{Unstructured: content}}
}

func TestUpdateReader_RepeatsNothingAfterFormat2(t *testing.T) {
	const spec = "spec: {template: {spec: {containers: [{envFrom: [{secretRef: {name: login}}]}]}}}"
	secret := newUnchangedObject(t, "{apiVersion: v1, kind: Secret, metadata: {name: login, annotations: {gkeup/revision: r7}}}")
	job := newUnchangedObject(t, "{apiVersion: batch/v1, kind: Job, "+spec+"}")
	job.Fingerprint, job.Recorded.Succeeded = "spec", ComputeFingerprint([]string{"Secret/login=r7", "spec"})
	rollout := newUnchangedObject(t, "{apiVersion: example.com/v1, kind: Rollout, "+spec+"}")

	revisions := newConfigRevisions(map[kube.ID]*plan.Object{secret.ID: secret})
	revisions.updateReader(job)
	revisions.updateReader(rollout)
	if job.Recorded.Succeeded != job.Fingerprint {
		t.Errorf("recorded fingerprint = %s, expected %s", job.Recorded.Succeeded, job.Fingerprint)
	}
	if len(rollout.Configs) != 1 || len(rollout.Notes) > 0 {
		t.Errorf("the Rollout has %d Configs and the notes %q, expected 1 and none", len(rollout.Configs), rollout.Notes)
	}
}
