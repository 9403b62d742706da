package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// TestPropertyDeletion_NeedsConsentAndIsListed runs random histories, and checks guarantee 4 with an observer
// that shares no logic with the product: a protected object disappears only if allow_delete covers it
// or it was created under a ttl, and whatever disappears was listed in a plan.
func TestPropertyDeletion_NeedsConsentAndIsListed(t *testing.T) {
	t.Parallel()
	runPropertyCases(t, getCaseCount(4, 60), 4, func(t *testing.T, random *rand.Rand) {
		h := newDeletionHistory(t, random)
		h.installAndRemoveClaim()
		for range 6 {
			pickOne(random, h.applyManifests, h.applyManifests, h.applyManifests, h.applyManifests, h.addForeignObject, h.addForeignObject,
				h.rollBackRelease, h.destroyRelease, h.sweepRelease, h.deleteRecord)()
		}
		h.destroyRelease()
		if !pollUntil(100*time.Millisecond, func() bool { return len(h.observeObjects()) == 0 }) {
			t.Fatalf("expected the garbage collector to delete %q\n%s", h.observeObjects(), strings.Join(h.log, "\n"))
		}
		if h.findObject(h.namespace+"/ConfigMap/base") != nil && !h.hasLostRecord {
			t.Fatalf("expected destroy to delete ConfigMap/base\n%s", strings.Join(h.log, "\n"))
		}
		t.Logf("%d objects were observed, and %d disappeared", len(h.observed), h.deletedCount)
	})
}

// observedObject is what the observer knows about one UID.
type observedObject struct {
	ref string // [NAMESPACE/]Kind/NAME
	// isListed and isPermitted are set by a run whose plan lists the object; isPermitted only if that run may delete it.
	isEphemeral, isListed, isPermitted, isDeleted bool
}

type deletionHistory struct {
	*testEnvironment
	t      *testing.T
	random *rand.Rand
	client dynamic.Interface
	// namespace is created by the release, and otherNamespace is declared in its manifests.
	namespace, otherNamespace, group string
	// documents holds the current manifests by name. ttl is "" for a permanent release.
	documents map[string]string
	ttl       string
	// patterns are the items of allow_delete of the last run.
	patterns []string

	observed                 map[types.UID]*observedObject
	hasExpiry, hasLostRecord bool
	deletedCount             int
	log                      []string
}

func newDeletionHistory(t *testing.T, random *rand.Rand) *deletionHistory {
	e := newSharedEnvironment(t)
	return &deletionHistory{
		testEnvironment: e, t: t, random: random, client: e.getControlPlane(t).Clients.Dynamic,
		namespace: e.user.Owner + "-app", otherNamespace: e.user.Owner + "-other", group: e.user.Owner + ".example.com",
		documents: map[string]string{}, ttl: pickOne(random, "", "", "1s"), observed: map[types.UID]*observedObject{},
	}
}

const deletionClaimSpec = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}}"

// generateDocuments returns one random version of each document.
func (h *deletionHistory) generateDocuments() map[string]string {
	newClaim := func(metadata string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {%s}, "+deletionClaimSpec+"}", metadata, pickOne(h.random, "1Gi", "1Gi", "2Gi"))
	}
	newStatefulSet := func(name string) string {
		return fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: %s}, spec: {replicas: %d, podManagementPolicy: Parallel,
			persistentVolumeClaimRetentionPolicy: {whenDeleted: %s, whenScaled: %s}, selector: {matchLabels: {app: %[1]s-%[5]s}},
			volumeClaimTemplates: [{metadata: {name: data}, `+strings.Replace(deletionClaimSpec, "%s", "%[6]s", 1)+`}],
			template: {metadata: {labels: {app: %[1]s-%[5]s}}, spec: {containers: [{name: app, image: "app:1"}]}}}}`,
			name, 1+h.random.IntN(2), pickOne(h.random, "Retain", "Delete"), pickOne(h.random, "Retain", "Delete"),
			pickOne(h.random, "a", "a", "a", "b"), pickOne(h.random, "1Gi", "1Gi", "1Gi", "2Gi"))
	}
	return map[string]string{
		"claim": newClaim("name: files"), "db": newStatefulSet("db"), "queue": newStatefulSet("queue"),
		"namespace": fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n---\n%s", h.otherNamespace, newClaim("name: archive, namespace: "+h.otherNamespace)),
		"database": fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: databases.%s}, spec: {group: %[1]s,
			scope: Namespaced, names: {kind: Database, plural: databases},
			versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, h.group) +
			pickOne(h.random, "", "\n---\n{apiVersion: "+h.group+"/v1, kind: Database, metadata: {name: main}}", "\n---\n{apiVersion: "+h.group+"/v1, kind: Database, metadata: {name: main}}"),
	}
}

// installAndRemoveClaim makes every history reach a protected object that has left the manifests. It must be deleted exactly if that is permitted.
func (h *deletionHistory) installAndRemoveClaim() {
	h.documents = h.generateDocuments()
	isInstalled := h.applyDocuments().OK
	claim := h.findObject(h.namespace + "/PersistentVolumeClaim/files")
	if !isInstalled || claim == nil {
		h.t.Fatalf("expected the first apply to succeed and to create the claim\n%s", strings.Join(h.log, "\n"))
	}
	delete(h.documents, "claim")
	isPruned := h.applyDocuments().OK
	if isPermitted := h.ttl != "" || slices.Contains(h.patterns, "PersistentVolumeClaim/files"); !isPruned || claim.isDeleted != isPermitted {
		h.t.Fatalf("ok=%t, and the claim is deleted: %t; expected true and %t\n%s", isPruned, claim.isDeleted, isPermitted, strings.Join(h.log, "\n"))
	}
}

// findObject returns the live object that has ref, or nil.
func (h *deletionHistory) findObject(ref string) *observedObject {
	for _, object := range h.observed {
		if object.ref == ref && !object.isDeleted {
			return object
		}
	}
	return nil
}

// applyManifests adds, changes and removes random documents. One run in four fails after its writes.
func (h *deletionHistory) applyManifests() {
	generated := h.generateDocuments()
	for _, name := range slices.Sorted(maps.Keys(generated)) {
		switch choice := h.random.IntN(4); {
		case choice == 0:
			delete(h.documents, name)
		case choice == 1 || h.documents[name] == "":
			h.documents[name] = generated[name]
		}
	}
	if h.random.IntN(4) > 0 {
		h.applyDocuments()
		return
	}
	h.documents["check"] = `{apiVersion: batch/v1, kind: Job, metadata: {name: check}, spec: {backoffLimit: 0,
 template: {spec: {restartPolicy: Never, containers: [{name: job, image: "job:crash"}]}}}}`
	defer delete(h.documents, "check")
	if h.applyDocuments(pickOne(h.random, "--rollback=true", "--rollback=false")).OK {
		h.t.Fatalf("expected the Job check to fail the run\n%s", strings.Join(h.log, "\n"))
	}
}

func (h *deletionHistory) applyDocuments(flags ...string) runResult {
	documents := []string{"{apiVersion: v1, kind: ConfigMap, metadata: {name: base}}"}
	for _, name := range slices.Sorted(maps.Keys(h.documents)) {
		documents = append(documents, strings.ReplaceAll(h.documents[name], "\t", " "))
	}
	args := append([]string{"apply", "-f", "app.yaml", "--release", "app"}, flags...)
	if h.ttl != "" {
		args = append(args, "--ttl", h.ttl)
	}
	h.writeFile(h.t, "app.yaml", strings.Join(documents, "\n---\n"))
	return h.runAndObserve(args...)
}

func (h *deletionHistory) rollBackRelease() { h.runAndObserve("rollback", "--release", "app") }
func (h *deletionHistory) sweepRelease()    { h.runAndObserve("sweep") }

// destroyRelease also chooses the ttl of the next release, which may find what this one has retained.
func (h *deletionHistory) destroyRelease() {
	h.runAndObserve("destroy", "--release", "app")
	h.ttl = pickOne(h.random, "", "1s")
}

func (h *deletionHistory) deleteRecord() {
	h.log, h.ttl, h.hasLostRecord = append(h.log, "the record is deleted"), "1s", true
	err := h.client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}).Namespace(h.namespace).Delete(h.t.Context(), "gkeup.app", metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		h.t.Fatal(err)
	}
}

// addForeignObject creates a claim or a Database that is not the release's, or a claim that an operator would create for its Database.
func (h *deletionHistory) addForeignObject() {
	h.observeObjects()
	name, namespace := fmt.Sprint("foreign-", len(h.log)), pickOne(h.random, h.namespace, h.otherNamespace)
	claim := "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, namespace: %s%s}, " + fmt.Sprintf(deletionClaimSpec, "1Gi") + "}"
	document := pickOne(h.random, fmt.Sprintf(claim, name, namespace, ""),
		fmt.Sprintf("{apiVersion: %s/v1, kind: Database, metadata: {name: %s, namespace: %s}}", h.group, name, namespace))
	isEphemeral, isOwned := false, h.random.IntN(2) == 0
	for uid, object := range h.observed {
		if isOwned && !object.isDeleted && object.ref == h.namespace+"/Database/main" {
			document = fmt.Sprintf(claim, name, h.namespace, fmt.Sprintf(", ownerReferences: [{apiVersion: %s/v1, kind: Database, name: main, uid: %s}]", h.group, uid))
			isEphemeral = object.isEphemeral
		}
	}
	err := must(h.GetCluster(""))(h.t).CreateObjects(document) // it fails if the namespace or the CRD is absent
	h.log = append(h.log, fmt.Sprintf("create %s: %v", document, err))
	h.observeObjects()
	for _, object := range h.observed {
		if strings.HasSuffix(object.ref, "/"+name) {
			object.isEphemeral = isEphemeral
		}
	}
}

// plannedDeletion matches the lines of a plan that announce the end of a UID. A StatefulSet whose claims grow is recreated by an update.
var plannedDeletion = regexp.MustCompile(`(?m)^\s*(?:- delete|! replace|also deletes) (\S+)$|^~ update (\S+/StatefulSet/\S+)$`)

// runAndObserve runs gkeup with random items of allow_delete. Only the Job check may fail the run, and only an apply or a rollback may be rejected.
func (h *deletionHistory) runAndObserve(args ...string) runResult {
	h.patterns = pickSubset(h.random, "StatefulSet/*", "PersistentVolumeClaim/data-db-*", "PersistentVolumeClaim/files", "PersistentVolumeClaim/foreign-*",
		"Database/main", "Namespace/*", "CustomResourceDefinition/*", "PersistentVolumeClaim/archive")
	for _, pattern := range h.patterns {
		args = append(args, "--allow-delete", pattern)
	}
	h.observeObjects()
	result := h.runGkeup(h.t.Context(), h.t, append(args, "-n", h.namespace, "--verbose", "--timeout", "2m")...)
	h.log = append(h.log, fmt.Sprintf("gkeup %s\n%s", strings.Join(args, " "), strings.TrimSuffix(result.Log, result.Stdout)))
	for _, failure := range result.Failures {
		isRejection := slices.Contains([]string{"apply Refused", "rollback Refused", "rollback NotFound"}, args[0]+" "+failure.Reason)
		if !isRejection && failure.Name != "check" {
			h.t.Fatalf("unexpected failure: %+v\n%s", failure, strings.Join(h.log, "\n"))
		}
	}
	for _, match := range plannedDeletion.FindAllStringSubmatch(result.Log, -1) {
		for _, object := range h.observed {
			if object.isDeleted || object.ref != match[1]+match[2] {
				continue
			}
			parts := strings.Split(object.ref, "/")
			kindAndName := path.Join(parts[len(parts)-2:]...)
			isCovered := slices.ContainsFunc(h.patterns, func(pattern string) bool { return must(path.Match(pattern, kindAndName))(h.t) })
			isProtected := !strings.HasPrefix(kindAndName, "StatefulSet/") && !strings.HasPrefix(kindAndName, "ConfigMap/")
			// The release has created both namespaces. What they hold is checked object by object.
			isOwnNamespace := strings.HasPrefix(kindAndName, "Namespace/") && (args[0] == "destroy" || args[0] == "sweep")
			object.isListed, object.isPermitted = true, object.isPermitted || !isProtected || isCovered || object.isEphemeral || isOwnNamespace
		}
	}
	h.observeObjects()
	return result
}

// observeObjects compares the live objects with the known ones, and returns those that the garbage collector has yet to delete.
func (h *deletionHistory) observeObjects() (orphans []string) {
	live := h.listObjects()
	isLive := map[types.UID]bool{}
	for _, object := range live {
		if isLive[object.GetUID()] = object.GetDeletionTimestamp() == nil; object.GetName() == "gkeup.app" {
			_, h.hasExpiry, _ = unstructured.NestedString(object.Object, "data", "expires")
		}
	}
	for _, object := range live {
		for _, owner := range object.GetOwnerReferences() {
			if isLive[object.GetUID()] && !isLive[owner.UID] {
				orphans = append(orphans, object.GetName()+" of "+owner.Kind+"/"+owner.Name)
			}
		}
		if h.observed[object.GetUID()] == nil && isLive[object.GetUID()] && (object.GetKind() != "ConfigMap" || object.GetName() == "base") {
			h.observed[object.GetUID()] = &observedObject{ref: path.Join(object.GetNamespace(), object.GetKind(), object.GetName()), isEphemeral: h.hasExpiry}
		}
	}
	for uid, object := range h.observed {
		if object.isDeleted || isLive[uid] {
			continue
		}
		if object.isDeleted, h.deletedCount = true, h.deletedCount+1; !object.isListed || !object.isPermitted {
			h.t.Fatalf("%s disappeared; listed in a plan: %t, permitted: %t\n%s", object.ref, object.isListed, object.isPermitted, strings.Join(h.log, "\n"))
		}
	}
	return orphans
}

func (h *deletionHistory) listObjects() (objects []unstructured.Unstructured) {
	addObjects := func(group, resource, namespace, name string) {
		options := metav1.ListOptions{}
		if name != "" {
			options.FieldSelector = "metadata.name=" + name
		}
		list, err := h.client.Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}).Namespace(namespace).List(h.t.Context(), options)
		if err == nil {
			objects = append(objects, list.Items...)
		} else if !apierrors.IsNotFound(err) {
			h.t.Fatal(err)
		}
	}
	addObjects("apiextensions.k8s.io", "customresourcedefinitions", "", "databases."+h.group)
	addObjects("apps", "statefulsets", h.namespace, "")
	addObjects("", "configmaps", h.namespace, "")
	for _, namespace := range []string{h.namespace, h.otherNamespace} {
		addObjects("", "namespaces", "", namespace)
		addObjects("", "persistentvolumeclaims", namespace, "")
		addObjects(h.group, "databases", namespace, "")
	}
	return objects
}
