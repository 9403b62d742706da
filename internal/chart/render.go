package chart

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// Revision holds the inputs of a render that change from one revision of a chart to the next.
type Revision struct {
	Number    int       `json:"number"`
	IsInstall bool      `json:"install,omitempty"`
	Time      time.Time `json:"time"`
}

// shiftTime returns r with a time that differs in every component, from the year to the nanosecond.
func (r Revision) shiftTime() Revision {
	r.Time = r.Time.Add(400*24*time.Hour + 13*time.Hour + time.Minute + time.Second + 111111111)
	return r
}

// State is what the cluster stores for a chart between runs. Clusters hold its JSON form, which contains secrets.
type State struct {
	// Revision, Values and Pins reproduce the output that has Digest.
	Revision Revision        `json:"revision"`
	Values   generatedValues `json:"values,omitempty"`
	Pins     []pin           `json:"pins,omitempty"`
	Digest   string          `json:"digest"`
	// IsInstalled is true once an install has succeeded.
	IsInstalled bool `json:"installed,omitempty"`
	// IsAdopting is true until the Secrets of the adopted Helm release are deleted.
	IsAdopting bool `json:"adopting,omitempty"`
}

// Encode returns the stored form of s, which json.Unmarshal reads.
func (s *State) Encode() []byte {
	content, _ := json.Marshal(s) // every raw message is valid JSON
	return content
}

// IsFinished reports whether neither an install nor an adoption is in progress.
func (s *State) IsFinished() bool { return s.IsInstalled && !s.IsAdopting }

// MarkUninstalled makes the next render an install, which replays the generated values.
func (s *State) MarkUninstalled() { s.IsInstalled, s.IsAdopting, s.Digest = false, false, "" }

// RenderOptions are the inputs of Render that a Chart document does not hold.
type RenderOptions struct {
	Namespace string
	// Previous is the stored state, or nil. Release is the Helm release to adopt, or nil.
	Previous *State
	Release  *Release
	// IsInInventory reports whether an earlier run of the release has applied an object. It may be nil.
	IsInInventory func(kube.ID) bool
	// IsStateless is true if the state cannot be stored. Output that depends on a generated value is then an error.
	IsStateless bool
	// Rerun starts a new revision although the output is unchanged. Regenerate also discards the generated values.
	Rerun, Regenerate bool
	Now               time.Time
}

// Result is the output of Render.
type Result struct {
	// Objects are those of crds/, then those of the templates in Helm's install order, including hooks.
	Objects []kube.Object
	// State must be stored before the first object is written, if IsChanged is true.
	State     State
	IsChanged bool
	Warnings  []string

	renderer renderer
	output   *output
	// knownValues are the values of State that every repetition of this run would have too.
	knownValues generatedValues
}

// renderer renders one chart for one cluster.
type renderer struct {
	RenderOptions
	chart   *Chart
	cluster *Cluster
}

// output is the result of one execution of the templates.
type output struct {
	objects    []kube.Object
	warnings   []string
	values     generatedValues
	isTimeUsed bool
}

// Render returns the chart's objects and its next state. It writes nothing. If the previous revision
// gives the same objects as before, the state is unchanged; otherwise Render starts a new revision.
func (c *Chart) Render(ctx context.Context, cluster *Cluster, options RenderOptions) (*Result, error) {
	r := renderer{options, c, cluster}
	state := r.getReusableState()
	if options.Previous != nil && !options.Rerun && !options.Regenerate {
		// An error is not final: a template can reject IsInstall once the chart is installed.
		if previous, err := r.renderObjects(ctx, state.Revision, state.Values, nil); err == nil {
			if applyPins(previous.objects, state.Pins); computeDigest(previous.objects) == state.Digest {
				return r.newResult(previous, *options.Previous), nil
			}
			state.Values = mergeValues(state.Values, previous.values)
		}
	}
	result, err := r.renderNextRevision(ctx, state)
	if err != nil || !options.IsStateless {
		return result, err
	}
	fields, err := result.listUnknownFields(ctx)
	if len(fields) > 0 {
		return nil, c.newFailure("set the input release, or set that value explicitly",
			"%s generates a value for %s, and a run without a release cannot store it", fields[0].object.Template, fields[0].object.GetRef())
	}
	return result, err
}

// getReusableState returns a copy of the previous state without the values that must be generated again.
// Without a previous state, it returns one that continues the Helm release, if any.
func (r renderer) getReusableState() State {
	if r.Previous == nil {
		if r.Release == nil {
			return State{}
		}
		return State{Revision: Revision{Number: r.Release.Number}, IsInstalled: r.Release.wasDeployed, IsAdopting: true}
	}
	state := *r.Previous
	isPinDue := slices.ContainsFunc(state.Pins, func(p pin) bool { return isDueForRenewal(p.getPEM(), r.Now) })
	state.Values = filterValues(state.Values, func(_ string, value json.RawMessage) bool {
		maskValue(value, r.cluster.mask) // a plan shows the values that it replaces
		_, certificate := decodeValue(value)
		// The key of a signed certificate has a hash of its CA, so it is renewed with the CA.
		return !r.Regenerate && (certificate.Cert == "" || !isPinDue && !isDueForRenewal(certificate.Cert, r.Now))
	})
	if r.Regenerate {
		state.Pins = nil
	}
	return state
}

func (r renderer) renderNextRevision(ctx context.Context, state State) (*Result, error) {
	state.Revision = Revision{Number: state.Revision.Number + 1, Time: r.Now.UTC().Round(0)}
	if !state.IsInstalled {
		state.Revision.Number, state.Revision.IsInstall = 1, true
	}
	current, err := r.renderObjects(ctx, state.Revision, state.Values, nil)
	if err != nil {
		return nil, err
	}
	if r.Previous == nil && !state.IsInstalled && r.hasAppliedObject(current.objects) {
		state.IsInstalled = true
		return r.renderNextRevision(ctx, state)
	}
	state.Values = mergeValues(state.Values, current.values)
	var recovered generatedValues
	if r.cluster.client != nil && !r.Regenerate && !r.IsStateless {
		if current, recovered, err = r.preserveLiveValues(ctx, &state, current); err != nil {
			return nil, err
		}
	}
	// An unused random value stays, for when its template is enabled again. The others can be derived again.
	state.Values = mergeValues(filterValues(state.Values, func(key string, _ json.RawMessage) bool { return isRandomKey(key) }), current.values)
	state.Digest = computeDigest(current.objects)
	result := r.newResult(current, state)
	result.IsChanged = true
	result.knownValues = filterValues(state.Values, func(key string, value json.RawMessage) bool {
		return recovered[key] != nil || r.Previous != nil && !r.Regenerate && string(r.Previous.Values[key]) == string(value)
	})
	return result, nil
}

// hasAppliedObject reports whether the release already has one of objects, as after a pipe from `helm template`.
func (r renderer) hasAppliedObject(objects []kube.Object) bool {
	return r.IsInInventory != nil && slices.ContainsFunc(objects, func(object kube.Object) bool {
		return object.GetNamespace() != "" && r.IsInInventory(kube.GetID(object.Unstructured))
	})
}

// renderObjects renders revision. It replays recorded; other values are new, and differ from those in excluded.
func (r renderer) renderObjects(ctx context.Context, revision Revision, recorded, excluded generatedValues) (*output, error) {
	g := &generator{recorded: recorded, excluded: excluded, used: generatedValues{}, mask: r.cluster.mask}
	lookups := &lookupRecorder{cluster: r.cluster, dataByRef: map[report.Ref]map[string]any{}}
	current, err := r.executeAndParse(ctx, revision, g, lookups.newFunction(ctx, nil))
	if err == nil && len(g.used) > 0 {
		err = r.predictChecksums(ctx, revision, g, lookups, current.objects)
	}
	return current, err
}

func (r renderer) executeAndParse(ctx context.Context, revision Revision, g *generator, lookUp lookupFunction) (*output, error) {
	files, err := r.executeTemplates(ctx, revision, g, lookUp)
	if err != nil {
		return nil, err
	}
	objects, err := r.chart.parseFiles(ctx, files)
	if err != nil {
		return nil, err
	}
	sortByInstallOrder(objects)
	return &output{r.assignToChart(objects), r.chart.listExponentWarnings(r.chart.values, nil, files), g.used, g.isTimeUsed}, nil
}

// assignToChart returns copies of objects that have their Chart, and their namespace if their kind has one.
func (r renderer) assignToChart(objects []kube.Object) []kube.Object {
	objects = slices.Clone(objects)
	for i, object := range objects {
		objects[i].Chart = report.Ref{Kind: "Chart", Namespace: r.Namespace, Name: r.chart.Ref.Name}
		if object.GetNamespace() == "" && r.cluster.isNamespaced(kube.GetGroupKind(object.Unstructured)) {
			objects[i].Unstructured = kube.WithField(object.Unstructured, r.Namespace, "metadata", "namespace")
		}
	}
	return objects
}

func (r renderer) newResult(current *output, state State) *Result {
	result := &Result{
		Objects: append(r.assignToChart(r.chart.CRDs), current.objects...), State: state,
		Warnings: slices.Concat(r.chart.Warnings, current.warnings), renderer: r, output: current,
	}
	if r.Release != nil {
		if paths := listChangedPaths(r.Release.values, r.chart.values, ""); len(paths) > 0 {
			result.Warnings = append(result.Warnings, "these values differ from those of the Helm release: "+report.JoinTruncated(paths, 20, ", "))
		}
	}
	return result
}

// computeDigest hashes objects rather than the rendered text, so that it includes the effect of the images input.
func computeDigest(objects []kube.Object) string {
	hash := sha256.New()
	encoder := json.NewEncoder(hash)
	for _, object := range objects {
		_ = encoder.Encode(object.Object) // parsed content always encodes
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// CountCRDs returns the number of CustomResourceDefinitions in Objects, or 0 for a nil r.
func (r *Result) CountCRDs() (count int) {
	if r == nil {
		return 0
	}
	for _, object := range r.Objects {
		if isCRD(object) {
			count++
		}
	}
	return count
}

// ListDigestObjects returns Objects with a placeholder in each field that would differ in a repetition of this run,
// because it depends on the time or on a value that is not stored yet. The other objects are not copied.
func (r *Result) ListDigestObjects(ctx context.Context) ([]kube.Object, error) {
	fields, err := r.listUnknownFields(ctx)
	objects := slices.Clone(r.Objects)
	var copiedFields map[string]field
	for _, unknown := range fields {
		if index := len(r.renderer.chart.CRDs) + unknown.objectIndex; objects[index].Unstructured == r.Objects[index].Unstructured {
			objects[index].Unstructured = objects[index].DeepCopy()
			copiedFields = getFields(objects[index].Object)
		}
		copiedFields[unknown.path].setValue("(known after apply)")
	}
	return objects, err
}

// listUnknownFields returns the fields that depend on the time or on a value that is not in knownValues, grouped by object.
func (r *Result) listUnknownFields(ctx context.Context) ([]objectField, error) {
	if !r.IsChanged {
		return nil, nil
	}
	fields, err := r.renderer.listDependentFields(ctx, r.State.Revision, r.output, r.knownValues)
	return slices.DeleteFunc(fields, func(f objectField) bool { return slices.ContainsFunc(r.State.Pins, f.isPinnedBy) }), err
}
