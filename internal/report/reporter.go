package report

import (
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"
)

// LogEntry is a progress message or a warning. Ref and Source may be zero.
type LogEntry struct {
	Ref
	Source  Source
	Text    string
	Warning bool
}

// View renders the events of a run. The Reporter serializes the calls and masks their arguments.
type View interface {
	// RegisterSecret passes a credential to a view whose environment also masks output.
	RegisterSecret(value string)
	// ShowTarget prints the name of the cluster that the run operates on.
	ShowTarget(name string)
	// StartPhase starts the named step of the run.
	StartPhase(name string)
	// WriteLogEntry prints a progress message or a warning.
	WriteLogEntry(LogEntry)
	// ShowPlan prints the changes that the run is about to apply.
	ShowPlan([]Change)
	// ShowPending replaces the list of awaited objects. It is called about once
	// per second during a wait, and with an empty list when the wait ends.
	ShowPending([]Pending)
	// ShowResult is the last call.
	ShowResult(Result)
}

// Detail selects the optional parts of a Result. Change.Content is dropped unless a field is set.
type Detail struct {
	// Verbose is copied to the Result.
	Verbose bool
	// KeepContent retains Change.Content for the step summary.
	KeepContent bool
}

// Reporter accumulates the Result of a run and sends masked events to its views. It is safe for concurrent use.
type Reporter struct {
	mu           sync.Mutex
	views        []View
	masker       *masker
	detail       Detail
	result       Result
	driftIndexes map[Ref]int
	phase        string
	phaseStart   time.Time
}

// NewReporter returns a Reporter that sends its events to views.
func NewReporter(views ...View) *Reporter {
	return &Reporter{views: views, masker: newMasker(), driftIndexes: map[Ref]int{}, result: Result{Changes: []Change{}, Outputs: map[string]string{}}}
}

func (r *Reporter) acquireLock() (unlock func()) {
	r.mu.Lock()
	return r.mu.Unlock
}

func (r *Reporter) notifyViews[Event any](method func(View, Event), event Event) {
	for _, view := range r.views {
		method(view, event)
	}
}

// SetDetail selects the optional parts of the Result.
func (r *Reporter) SetDetail(detail Detail) {
	defer r.acquireLock()()
	r.detail = detail
}

// RegisterValue masks value, its common encodings and the secrets embedded in it wherever level requires.
// The views receive only a Credential, because GitHub drops each job output that contains a masked string.
func (r *Reporter) RegisterValue(value string, level Sensitivity) {
	defer r.acquireLock()()
	if r.masker.addValue(value, level) && level == Credential {
		r.notifyViews(View.RegisterSecret, value)
	}
}

// RegisterCredential registers value as a Credential.
func (r *Reporter) RegisterCredential(value string) { r.RegisterValue(value, Credential) }

// RegisterSecretInput registers value as a SecretInput.
func (r *Reporter) RegisterSecretInput(value string) { r.RegisterValue(value, SecretInput) }

// RegisterSecret registers value as a SecretValue.
func (r *Reporter) RegisterSecret(value string) { r.RegisterValue(value, SecretValue) }

// FindValues returns the spans of text that hold registered values of at least minLevel.
// A value shorter than 4 bytes matches only a whole word.
func (r *Reporter) FindValues(text string, minLevel Sensitivity) []Span {
	defer r.acquireLock()()
	return r.masker.findSpans(text, maskScope{substring: minLevel, word: minLevel, includesPublic: true})
}

// ContainsValue reports whether FindValues finds a value that is not part of a PublicValue.
func (r *Reporter) ContainsValue(text string, minLevel Sensitivity) bool {
	defer r.acquireLock()()
	return len(r.masker.findSpans(text, maskScope{substring: minLevel, word: minLevel})) > 0
}

// ContainsCredential reports whether text contains a Credential. One shorter than
// 4 bytes matches only the whole text, so that the secret "1" does not match an IP address.
func (r *Reporter) ContainsCredential(text string) bool {
	defer r.acquireLock()()
	return r.masker.maskName(text) != text
}

// SetTarget records the name of the cluster that the run operates on. It is the first line of the log.
func (r *Reporter) SetTarget(name string) {
	defer r.acquireLock()()
	r.result.Target = r.masker.maskName(name)
	r.notifyViews(View.ShowTarget, r.result.Target)
}

// SetRelease records the release that the run operates on.
func (r *Reporter) SetRelease(namespace, name string) {
	defer r.acquireLock()()
	r.result.Release = r.masker.maskName(namespace + "/" + name)
}

// StartPhase ends the current phase and starts the phase name.
func (r *Reporter) StartPhase(name string) {
	defer r.acquireLock()()
	r.endPhase()
	r.phase, r.phaseStart = name, time.Now()
	r.notifyViews(View.StartPhase, name)
}

func (r *Reporter) endPhase() {
	if r.phase != "" {
		r.result.Timings = append(r.result.Timings, Timing{r.phase, time.Since(r.phaseStart)})
	}
}

// LogInfof logs a progress message about ref, which may be zero.
func (r *Reporter) LogInfof(ref Ref, format string, args ...any) {
	defer r.acquireLock()()
	r.notifyViews(View.WriteLogEntry, LogEntry{Ref: r.masker.maskRef(ref), Text: r.masker.maskMessage(fmt.Sprintf(format, args...))})
}

// LogWarningf logs a warning and adds it to the Result. source and ref may be zero.
func (r *Reporter) LogWarningf(source Source, ref Ref, format string, args ...any) {
	defer r.acquireLock()()
	entry := LogEntry{Ref: r.masker.maskRef(ref), Source: source, Text: r.masker.maskMessage(fmt.Sprintf(format, args...)), Warning: true}
	r.result.Warnings = append(r.result.Warnings, entry.String())
	r.notifyViews(View.WriteLogEntry, entry)
}

// ShowPlan prints the changes that the run is about to apply, if there are any.
func (r *Reporter) ShowPlan(changes []Change) {
	defer r.acquireLock()()
	if len(changes) > 0 {
		r.notifyViews(View.ShowPlan, r.maskChanges(changes, r.detail.Verbose))
	}
}

func (r *Reporter) maskChanges(changes []Change, shouldKeepContent bool) []Change {
	if !shouldKeepContent {
		changes = mapSlice(changes, omitContent)
	}
	return mapSlice(changes, r.masker.maskChange)
}

// RecordAppliedChanges adds changes to the Result and logs one line for each.
func (r *Reporter) RecordAppliedChanges(changes ...Change) {
	defer r.acquireLock()()
	for _, change := range changes {
		r.result.Changes = append(r.result.Changes, change)
		r.notifyViews(View.WriteLogEntry, LogEntry{Ref: r.masker.maskRef(change.Ref), Text: actionFormats[change.Action].participle})
	}
}

// RecordPlannedChanges marks the Result as a preview and adds changes to it.
func (r *Reporter) RecordPlannedChanges(changes ...Change) {
	defer r.acquireLock()()
	r.result.Preview = true
	r.result.Changes = append(r.result.Changes, changes...)
}

// RecordDrift adds drift to the Result. It replaces an earlier call for the same object.
func (r *Reporter) RecordDrift(drift Drift) {
	defer r.acquireLock()()
	if index, found := r.driftIndexes[drift.Ref]; found {
		r.result.Drift[index] = drift
	} else {
		r.driftIndexes[drift.Ref] = len(r.result.Drift)
		r.result.Drift = append(r.result.Drift, drift)
	}
}

// SetPending replaces the list of awaited objects; see View.ShowPending.
func (r *Reporter) SetPending(pending []Pending) {
	defer r.acquireLock()()
	r.notifyViews(View.ShowPending, mapSlice(pending, func(p Pending) Pending {
		return Pending{r.masker.maskRef(p.Ref), r.masker.maskMessage(p.Message)}
	}))
}

// SetHistory sets the result of list, history or status.
func (r *Reporter) SetHistory(history History) {
	defer r.acquireLock()()
	r.result.History = history
}

// SetOutput sets the output name to value.
func (r *Reporter) SetOutput(name, value string) {
	defer r.acquireLock()()
	r.result.Outputs[name] = value
}

// FinishRun ends the run with err, which may be nil, sends the Result to the views and returns it.
// Later calls, from a command that outlives its shutdown timeout, do not modify the returned Result.
func (r *Reporter) FinishRun(err error) Result {
	defer r.acquireLock()()
	r.endPhase()
	result := r.result
	result.OK, result.Changed, result.Verbose = err == nil, len(result.Changes) > 0, r.detail.Verbose
	result.Changes = r.maskChanges(result.Changes, r.detail.Verbose || r.detail.KeepContent)
	result.Drift = mapSlice(result.Drift, r.masker.maskDrift)
	result.Failures = mapSlice(groupFailures(ListFailures(err)), r.masker.maskFailure)
	result.History = r.masker.maskHistory(result.History)
	result.Outputs = maps.Clone(result.Outputs)
	result.Outputs["changed"] = strconv.FormatBool(result.Changed)
	r.notifyViews(View.ShowResult, result)
	return result
}
