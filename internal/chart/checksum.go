package chart

import (
	"context"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

var checksumPattern = regexp.MustCompile(`^[0-9a-f]{40,}$`)

// isChecksum reports whether f is an annotation of a pod template that holds a hash.
func isChecksum(f objectField) bool {
	return strings.Contains(f.path, "/template/metadata/annotations/") && checksumPattern.MatchString(f.getText(f.value))
}

// listChecksumPins returns pins for the checksum annotations of pod templates, unless a ConfigMap or a Secret changes. Helm generates
// other values for a checksum than for the Secret that it covers, so the live checksum cannot be reproduced, and a new one restarts the pods.
func (r renderer) listChecksumPins(ctx context.Context, objects []kube.Object) (pins []pin, err error) {
	fields := slices.DeleteFunc(listFields(objects), func(f objectField) bool {
		kind := kube.GetGroupKind(f.object.Unstructured)
		isData := (kind == kube.Secret || kind == kube.ConfigMap) && strings.HasPrefix(f.path, "/data/")
		return !isData && !isChecksum(f) || len(kube.GetHookEvents(f.object.Unstructured)) > 0
	})
	if !slices.ContainsFunc(fields, isChecksum) {
		return nil, nil
	}
	if err := r.readLiveValues(ctx, fields); err != nil {
		return nil, err
	}
	for _, f := range fields {
		switch {
		case f.liveValue == f.value:
		case !isChecksum(f):
			return nil, nil
		case f.liveValue != nil:
			pins = append(pins, newPin(f))
		}
	}
	return pins, nil
}

// lookupRecorder records the data of each object that one render looks up.
type lookupRecorder struct {
	cluster   *Cluster
	dataByRef map[report.Ref]map[string]any
}

// newFunction returns a lookup function that finds the objects in overrides instead of the live ones.
func (l *lookupRecorder) newFunction(ctx context.Context, overrides map[report.Ref]kube.Object) lookupFunction {
	return func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		ref := report.Ref{Kind: kind, Namespace: namespace, Name: name}
		if object, found := overrides[ref]; found {
			return object.DeepCopy().Object, nil
		}
		content, err := l.cluster.lookUp(ctx, apiVersion, kind, namespace, name)
		l.dataByRef[ref] = kube.GetMap(content, "data")
		return content, err
	}
}

// predictChecksums sets the checksums in objects to those that the next run renders, when lookup finds the data that this run
// writes. A helper that looks up a password or else generates one gives the Secret and its checksum different values until then.
func (r renderer) predictChecksums(ctx context.Context, revision Revision, g *generator, lookups *lookupRecorder, objects []kube.Object) error {
	written := map[report.Ref]kube.Object{}
	for _, object := range objects {
		if data, isRead := lookups.dataByRef[object.GetRef()]; isRead && !reflect.DeepEqual(data, kube.GetMap(object.Object, "data")) {
			written[object.GetRef()] = object
		}
	}
	if len(written) == 0 || r.cluster.client == nil || !slices.ContainsFunc(listFields(objects), isChecksum) {
		return nil
	}
	// This render has its own generator and recorder, because it is abandoned if it exceeds a limit.
	nextGenerator := &generator{recorded: mergeValues(g.recorded, g.used), used: generatedValues{}, mask: g.mask}
	nextLookups := &lookupRecorder{cluster: r.cluster, dataByRef: map[report.Ref]map[string]any{}}
	next, err := r.executeAndParse(ctx, revision, nextGenerator, nextLookups.newFunction(ctx, written))
	if err != nil || len(next.objects) != len(objects) { // a template can require a field that only the server sets
		return context.Cause(ctx)
	}
	maps.Copy(g.used, next.values)
	for _, f := range listDifferentFields(objects, next.objects) {
		if isChecksum(f) && f.otherValue != nil {
			f.setValue(f.otherValue)
		}
	}
	return nil
}
