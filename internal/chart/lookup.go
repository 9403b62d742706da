package chart

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// lookupView holds results of lookup. An absent object has a nil content, and a list has a key without a name.
type lookupView map[lookupKey]map[string]any

// lookupKey holds the arguments of lookup. Clusters hold its JSON form.
type lookupKey struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

func (k lookupKey) isSecret() bool { return k.APIVersion == "v1" && k.Kind == "Secret" }

// findObject returns the index of the object in objects that k names, or -1.
func (k lookupKey) findObject(objects []kube.Object) int {
	return slices.IndexFunc(objects, func(object kube.Object) bool {
		return object.GetName() == k.Name && object.GetKind() == k.Kind && (object.GetNamespace() == k.Namespace || object.GetNamespace() == "")
	})
}

// ownLookup is what lookup returned for an object of the chart before a revision wrote it. A repetition of that revision
// gets the same result, because the chart would otherwise react to its own writes. Clusters hold its JSON form.
type ownLookup struct {
	Key lookupKey `json:"key"`
	// Content is nil if the object was absent.
	Content map[string]any `json:"content,omitempty"`
	// DataHash covers the data that the revision wrote. Once the live data differs, lookup returns the live object.
	DataHash string `json:"dataHash,omitempty"`
	// IsCreatedOnce is true if the chart renders the object only while it is absent. lookup never finds it, and it keeps its live values.
	IsCreatedOnce bool `json:"createdOnce,omitempty"`
}

func computeDataHash(content map[string]any) string {
	return hashText(string(encodeJSON(kube.GetMap(content, "data"))))
}

func hasData(object kube.Object) bool {
	kind := kube.GetGroupKind(object.Unstructured)
	return kind == kube.Secret || kind == kube.ConfigMap
}

func isHook(object kube.Object) bool { return len(kube.GetHookEvents(object.Unstructured)) > 0 }

// lookUp implements the template function lookup for the render current, and records its result.
func (r renderer) lookUp(ctx context.Context, current *output, key lookupKey) (_ map[string]any, err error) {
	content, isInView := current.view[key]
	if !isInView && current.variation == nil {
		resume := yieldRenderSlot()
		content, err = r.cluster.readContent(ctx, key)
		resume()
		if err != nil {
			current.hasLookupError = true
			return nil, err
		}
	}
	current.lookups[key] = content
	if content == nil {
		return map[string]any{}, nil
	}
	content = runtime.DeepCopyJSON(content) // templates can modify it
	if key.isSecret() {
		current.hasSecretInput = true
		if v := current.variation; v != nil && v.hasSecrets {
			replaceSecretData(content, v.replaceText)
		}
	}
	return content, nil
}

// replaceSecretData replaces the values of content, a Secret or a list of Secrets, and the copy of them that kubectl stores.
func replaceSecretData(content map[string]any, replace func(string) string) {
	for _, secret := range append(kube.GetMaps(content, "items"), content) {
		data, annotations := kube.GetMap(secret, "data"), kube.GetMap(secret, "metadata.annotations")
		for key, value := range data {
			data[key] = encodeBase64(replace(decodeBase64(value)))
		}
		for key, value := range annotations {
			if text, _ := value.(string); strings.HasPrefix(text, "{") {
				annotations[key] = replace(text)
			}
		}
	}
}

// getReplayView returns the results of lookup with which the stored revision renders the same objects again.
func (r renderer) getReplayView(ctx context.Context, lookups []ownLookup) (lookupView, error) {
	view := lookupView{}
	for _, l := range lookups {
		live, err := r.cluster.readContent(ctx, l.Key)
		if err != nil {
			return nil, err
		}
		if l.IsCreatedOnce || live != nil && computeDataHash(live) == l.DataHash {
			view[l.Key] = l.Content
		}
	}
	return view, nil
}

// renderWithCreatedOnce renders input, in which lookup does not find the objects of lookups that are created once.
// An object that the chart no longer renders in that case is found again.
func (r renderer) renderWithCreatedOnce(ctx context.Context, input renderInput, lookups []ownLookup) (*output, error) {
	input.view = lookupView{}
	for _, l := range lookups {
		if l.IsCreatedOnce {
			input.view[l.Key] = nil
		}
	}
	current, err := r.renderObjects(ctx, input)
	if err != nil {
		return nil, err
	}
	hiddenCount := len(input.view)
	maps.DeleteFunc(input.view, func(key lookupKey, _ map[string]any) bool { return key.findObject(current.objects) < 0 })
	if len(input.view) < hiddenCount {
		return r.renderObjects(ctx, input)
	}
	return current, nil
}

// keepCreatedOnce returns objects in which those of lookups that are created once have their live values.
func (r renderer) keepCreatedOnce(ctx context.Context, objects []kube.Object, lookups []ownLookup) ([]kube.Object, error) {
	var kept []objectField
	for _, l := range lookups {
		index := l.Key.findObject(objects)
		if !l.IsCreatedOnce || index < 0 {
			continue
		}
		live, err := r.cluster.readContent(ctx, l.Key)
		if err != nil {
			return nil, err
		}
		liveFields := getFields(live)
		for _, f := range listObjectFields(objects, index) {
			if f.otherValue = liveFields[f.path].value; f.otherValue != nil && f.otherValue != f.value && !f.isMetadata() {
				kept = append(kept, f)
			}
		}
	}
	return setFields(objects, kept), nil
}

// predictNextRun renders as the next run would, when lookup finds written, the final objects of current. If that gives other objects, it returns the
// lookups to replay. It also returns pins for the checksums that the next run renders: a helper that
// looks up a password or else generates one gives the Secret and its checksum different values until then.
func (r renderer) predictNextRun(ctx context.Context, current *output, written []kube.Object) (lookups []ownLookup, pins []pin, err error) {
	input := renderInput{revision: current.revision, recorded: current.values, view: maps.Clone(current.lookups)}
	var changedKeys []lookupKey
	for key, content := range current.lookups {
		if index := key.findObject(written); index >= 0 && (content == nil || computeDataHash(content) != computeDataHash(written[index].Object)) {
			changedKeys, input.view[key] = append(changedKeys, key), written[index].Object
		}
	}
	if changedKeys == nil {
		return nil, nil, nil
	}
	next, err := r.renderObjects(ctx, input)
	if err != nil || computeDigest(next.objects) == computeDigest(current.objects) { // a template can require a field that only the server sets
		return nil, nil, context.Cause(ctx)
	}
	slices.SortFunc(changedKeys, func(a, b lookupKey) int { return slices.Compare(encodeJSON(a), encodeJSON(b)) })
	for _, key := range changedKeys {
		object, isOmitted := written[key.findObject(written)], key.findObject(next.objects) < 0
		// The state is in the chart's namespace. An object without data is looked up for what the server sets, such as an address.
		isStorable := current.lookups[key] == nil || key.Namespace == r.Namespace
		if isStorable && (isOmitted || hasData(object)) {
			content := kube.WithValue(current.lookups[key], nil, "metadata", "managedFields")
			lookups = append(lookups, ownLookup{key, content, computeDataHash(object.Object), isOmitted && content == nil && !isHook(object)})
		}
	}
	pins, err = r.pinPredictedFields(ctx, current, next)
	return lookups, pins, err
}

// pinPredictedFields returns pins that give the pod annotations of current which depend on a secret their values in next.
func (r renderer) pinPredictedFields(ctx context.Context, current, next *output) (pins []pin, err error) {
	fields, err := prober{r}.listDependentFields(ctx, current, variation{hasCall: selectAllCalls, hasSecrets: true})
	nextFields := map[report.Ref]map[string]field{}
	for _, object := range next.objects {
		if slices.ContainsFunc(fields, func(f objectField) bool { return f.object.GetRef() == object.GetRef() }) {
			nextFields[object.GetRef()] = getObjectFields(object)
		}
	}
	for _, f := range fields {
		if value := nextFields[f.object.GetRef()][f.path].value; f.isPodAnnotation() && value != nil && value != f.value {
			pins = append(pins, newPin(f, value))
		}
	}
	return pins, err
}
