package chart

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

// RenderOptions are the inputs of Render that a Chart document does not hold.
type RenderOptions struct {
	Namespace string
	// Previous is the stored state, or nil. Release is the Helm release to adopt, or nil.
	Previous *State
	Release  *Release
	// Recorded has the objects in the release's record.
	Recorded map[kube.ID]RecordedObject
	// IsStateless is true if the state cannot be stored. Output that depends on a generated value is then an error.
	IsStateless bool
	// Rerun starts a new revision although the output is unchanged. Regenerate also discards the generated values.
	Rerun, Regenerate bool
	Now               time.Time
}

// RecordedObject is what the release's record says about an object.
type RecordedObject struct {
	// Chart is zero for an object of the plain manifests.
	Chart report.Ref
	// IsApplied is true if an earlier run has applied the object.
	IsApplied bool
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
}

// renderer renders one chart for one cluster.
type renderer struct {
	RenderOptions
	chart   *Chart
	cluster *Cluster
}

// renderInput is what differs between the renders of one chart in one run.
type renderInput struct {
	revision Revision
	// recorded and ordinalValues hold the results to replay. Another call generates a new value.
	recorded      map[call]results
	ordinalValues map[string]json.RawMessage
	// view overrides the results of lookup.
	view lookupView
	// variation is nil unless the render is a probe.
	variation *variation
}

// output is the result of one execution of the templates, and the inputs that they used.
type output struct {
	renderInput
	// files is replaced by fileHashes and objects when it is parsed.
	files      []renderedFile
	fileHashes map[string]uint64
	objects    []kube.Object
	warnings   []string

	// calls has the keys of values, in the order of execution. ordinalKeys has those that replayed ordinalValues.
	calls                      []call
	values                     map[call]results
	ordinalKeys                map[call][]string
	lookups                    lookupView
	isTimeUsed, hasSecretInput bool
	// hasLookupError is true if a request failed, which no probe repeats.
	hasLookupError bool
}

// Render returns the chart's objects and its next state. It writes nothing. If the previous revision
// gives the same objects as before, it renders once and the state is unchanged; otherwise it starts a new revision.
func (c *Chart) Render(ctx context.Context, cluster *Cluster, options RenderOptions) (*Result, error) {
	defer c.yamlCache.texts.Clear()
	r := renderer{options, c, cluster}
	result, err := r.renderRevision(ctx)
	if err != nil || r.prefersLiveValues() || !slices.ContainsFunc(result.Objects, r.wasInOtherChart) {
		return result, err
	}
	r.Previous = new(*r.Previous)
	r.Previous.MarkStale()
	return r.renderRevision(ctx)
}

// wasInOtherChart reports whether another chart may have written its own values to object, as in an interrupted rename.
func (o RenderOptions) wasInOtherChart(object kube.Object) bool {
	recorded := o.Recorded[kube.GetID(object.Unstructured)].Chart
	return recorded.Name != "" && recorded != object.Chart && !object.IsInCRDDirectory()
}

// renderRevision repeats the previous revision or, if that gives other objects, renders the next one.
func (r renderer) renderRevision(ctx context.Context) (*Result, error) {
	state := r.getReusableState()
	if r.Previous != nil && !r.Rerun && !r.Regenerate {
		if result, err := r.repeatRevision(ctx, state); result != nil || err != nil {
			return result, err
		}
	}
	result, err := r.renderNextRevision(ctx, state)
	if err != nil || !r.IsStateless {
		return result, err
	}
	fields, err := prober{r}.listDependentFields(ctx, result.output, variation{hasCall: selectAllCalls, hasTime: true})
	if len(fields) > 0 {
		return nil, r.chart.newFailure("set the input release, or set that value explicitly",
			"%s generates a value for %s, and a run without a release cannot store it", fields[0].object.Template, fields[0].object.GetRef())
	}
	return result, err
}

// repeatRevision returns nil unless the revision of state renders the same objects again.
func (r renderer) repeatRevision(ctx context.Context, state State) (*Result, error) {
	view, err := r.getReplayView(ctx, state.Lookups)
	if err != nil {
		return nil, context.Cause(ctx) // the next revision reports it, if it still looks up that object
	}
	input := renderInput{revision: state.Revision, recorded: indexResults(state.Values), view: view}
	if state.Provenance == nil {
		input.ordinalValues = state.OrdinalValues
	}
	current, err := r.renderObjects(ctx, input)
	if err != nil {
		return nil, context.Cause(ctx) // a template can reject IsInstall once the chart is installed
	}
	if objects, _ := applyPins(current.objects, state.Pins); computeDigest(objects) != state.Digest {
		return nil, nil
	}
	state = *r.Previous
	hasNewSecrets := state.Provenance != nil && state.Provenance.SecretPaths != r.chart.secretPaths
	if hasNewSecrets {
		state.Provenance, err = prober{r}.computeProvenance(ctx, current)
	} else if state.Provenance == nil { // new marks would be a change of the objects, which runs the upgrade hooks
		err = prober{r}.registerSecretFields(ctx, current, r.cluster.mask)
	}
	if err != nil {
		return nil, err
	}
	return r.newResult(ctx, current, state, hasNewSecrets)
}

func (r renderer) renderNextRevision(ctx context.Context, state State) (*Result, error) {
	state.Revision = Revision{Number: state.Revision.Number + 1, Time: r.Now.UTC().Round(0)}
	if !state.IsInstalled {
		state.Revision.Number, state.Revision.IsInstall = 1, true
	}
	input := renderInput{revision: state.Revision, recorded: indexResults(state.Values), ordinalValues: state.OrdinalValues}
	current, err := r.renderWithCreatedOnce(ctx, input, state.Lookups)
	if err != nil {
		return nil, err
	}
	if r.Previous == nil && !state.IsInstalled && r.hasAppliedObject(current.objects) {
		state.IsInstalled = true
		return r.renderNextRevision(ctx, state)
	}
	if !r.IsStateless {
		if current, err = r.keepGeneratedValues(ctx, &state, current); err != nil {
			return nil, err
		}
		if err := r.recordOwnLookups(ctx, &state, current); err != nil {
			return nil, err
		}
	}
	objects, pins := applyPins(current.objects, state.Pins)
	state.Digest, state.Pins = computeDigest(objects), pins
	if state.Provenance, err = (prober{r}).computeProvenance(ctx, current); err != nil {
		return nil, err
	}
	return r.newResult(ctx, current, state, true)
}

// keepGeneratedValues returns the render in which each field has the generated value that state or the live object has
// for it, or a failure if one would be overwritten. It updates the values and the pins of state.
func (r renderer) keepGeneratedValues(ctx context.Context, state *State, first *output) (*output, error) {
	a, err := r.assignValues(ctx, state.Values, first)
	if err != nil {
		return nil, err
	}
	if r.Regenerate {
		state.Values = a.listValues()
		return a.current, nil
	}
	if state.OrdinalValues, err = a.migrateOrdinalValues(ctx, state.Pins); err != nil {
		return nil, err
	}
	isRecovered, err := a.recoverLiveValues(ctx)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(a.checkFields(isRecovered), r.checkPins(ctx, a.current, state.Pins)); err != nil {
		return nil, err
	}
	state.Values = a.listValues()
	if r.prefersLiveValues() || r.Previous.Provenance == nil {
		err = r.pinUnknownValues(ctx, state, a, isRecovered)
	}
	return a.current, err
}

// pinUnknownValues adds pins to state for the live fields whose generated values are neither stored nor recovered.
func (r renderer) pinUnknownValues(ctx context.Context, state *State, a *assignment, isRecovered map[call]bool) error {
	if r.cluster.getObject == nil {
		return nil
	}
	prefersLive := r.prefersLiveValues()
	isUnknown := func(c call) bool { return a.isNew(c) && !isRecovered[c] && (prefersLive || isRandom(c.Signature)) }
	pins, err := r.pinLiveFields(ctx, a.current, variation{hasCall: isUnknown, hasTime: prefersLive})
	state.Pins = slices.Concat(state.Pins, pins)
	if err != nil || !prefersLive || state.Revision.IsInstall {
		return err
	}
	pins, err = r.pinLiveChecksums(ctx, a.current, state.Pins)
	state.Pins = append(state.Pins, pins...)
	return err
}

// recordOwnLookups sets the lookups of state, and adds its predicted pins.
func (r renderer) recordOwnLookups(ctx context.Context, state *State, current *output) error {
	if r.cluster.getObject == nil || len(current.lookups) == 0 {
		state.Lookups = nil
		return nil
	}
	written, pins := applyPins(current.objects, state.Pins)
	written, err := r.keepCreatedOnce(ctx, written, state.Lookups)
	if err != nil {
		return err
	}
	lookups, predictedPins, err := r.predictNextRun(ctx, current, written)
	state.Lookups, state.Pins = lookups, slices.Concat(predictedPins, pins) // the later of two pins for one field takes precedence
	return err
}

// hasAppliedObject reports whether the release already has one of objects, as after a pipe from `helm template`.
// A hook shows nothing, because it is recorded before it runs.
func (o RenderOptions) hasAppliedObject(objects []kube.Object) bool {
	return slices.ContainsFunc(objects, func(object kube.Object) bool {
		return object.GetNamespace() != "" && !isHook(object) && o.Recorded[kube.GetID(object.Unstructured)].IsApplied
	})
}

// renderObjects renders input, and parses the output.
func (r renderer) renderObjects(ctx context.Context, input renderInput) (*output, error) {
	current, err := r.executeTemplates(ctx, input)
	if err != nil {
		return nil, r.wrapTemplateError(ctx, current, err)
	}
	objects, err := r.chart.parseFiles(ctx, current.files)
	if err != nil {
		return nil, err
	}
	sortByInstallOrder(objects)
	current.objects, current.warnings = r.assignToChart(objects), r.chart.listExponentWarnings(r.chart.values, nil, current.files)
	current.fileHashes = map[string]uint64{}
	for _, file := range current.files {
		current.fileHashes[file.path] = file.computeHash()
	}
	current.files = nil
	return current, nil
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

func (r renderer) newResult(ctx context.Context, current *output, state State, isChanged bool) (*Result, error) {
	objects, _ := applyPins(current.objects, state.Pins)
	objects, err := r.keepCreatedOnce(ctx, objects, state.Lookups)
	if err != nil {
		return nil, err
	}
	result := &Result{
		Objects: append(r.assignToChart(r.chart.CRDs), state.Provenance.markObjects(objects)...), State: state, IsChanged: isChanged,
		Warnings: slices.Concat(r.chart.Warnings, current.warnings), renderer: r, output: current,
	}
	if r.Release != nil {
		if paths := listChangedPaths(r.Release.values, r.chart.values, ""); len(paths) > 0 {
			result.Warnings = append(result.Warnings, "these values differ from those of the Helm release: "+report.JoinTruncated(paths, 20, ", "))
		}
	}
	return result, nil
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
