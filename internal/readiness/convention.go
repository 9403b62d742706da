package readiness

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
)

// The status of a custom resource is read by convention: its conditions and phases
// become signals, by the words in their names, and the most significant signal decides.

// signalLevel is what one condition or phase reports. A higher level takes precedence.
type signalLevel int

const (
	noSignal signalLevel = iota
	// startedSignal is a final phase of a lifecycle, such as Running, which does not assert health.
	startedSignal
	healthySignal
	// detailFailureSignal concerns one part of the object. It does not apply if a phase or the condition Ready reports it healthy.
	detailFailureSignal
	// progressSignal does not apply if the condition Ready is true.
	progressSignal
	// unhealthySignal is a positive condition that is not true, which is expected of a paused object.
	unhealthySignal
	pausedSignal
	failureSignal
	terminalSignal
)

type signal struct {
	level   signalLevel
	message string
}

// computeConventionStatus returns Unchecked for a status that has no signal.
func computeConventionStatus(object *unstructured.Unstructured) Status {
	status := kube.GetMap(object.Object, "status")
	switch {
	case len(status) == 0:
		return noStatus
	case isStaleGeneration(status, object):
		return unobservedStatus
	}
	switch top := findTopSignal(object); top.level {
	case noSignal:
		return Status{State: Unchecked, Message: "its status follows no known convention"}
	case startedSignal, healthySignal:
		return readyStatus
	case pausedSignal:
		return Status{State: Unchecked, Message: top.message}
	case terminalSignal:
		return Status{State: Failed, Reason: "Stalled", Message: top.message}
	default:
		return Status{State: InProgress, Message: top.message}
	}
}

// findTopSignal returns the first of the most significant signals in the status of object.
func findTopSignal(object *unstructured.Unstructured) (top signal) {
	status := kube.GetMap(object.Object, "status")
	phases := listPhaseSignals(status)
	signals := slices.Concat(listConditionSignals(status, object), phases, listDetailSignals("", status))
	for _, parent := range slices.Concat(kube.GetMaps(status, "parents"), kube.GetMaps(status, "ancestors")) {
		signals = append(signals, listConditionSignals(parent, object)...)
	}
	isReady := kube.GetCondition(object, "Ready").IsTrue()
	hasHealthyPhase := slices.ContainsFunc(phases, func(phase signal) bool { return phase.level == healthySignal })
	for _, candidate := range signals {
		isOverridden := candidate.level == progressSignal && isReady || candidate.level == detailFailureSignal && (isReady || hasHealthyPhase)
		if candidate.level > top.level && !isOverridden {
			top = candidate
		}
	}
	return top
}

// isStaleGeneration reports whether fields has an observedGeneration, as a number or a string, below the generation of object.
func isStaleGeneration(fields map[string]any, object *unstructured.Unstructured) bool {
	observed, err := strconv.ParseInt(fmt.Sprint(fields["observedGeneration"]), 10, 64)
	return err == nil && observed != 0 && observed < object.GetGeneration()
}

// listPhaseSignals returns the signals of the phaseFields, and of the booleans ready and healthy.
func listPhaseSignals(status map[string]any) (signals []signal) {
	for _, name := range phaseFields {
		switch phase := status[name].(type) {
		case string:
			signals = append(signals, signal{classifyPhase(phase), describeField("", name, status)})
		case map[string]any:
			signals = append(signals, listPhaseSignals(phase)...)
		}
	}
	for _, name := range []string{"ready", "healthy"} {
		switch status[name] {
		case true:
			signals = append(signals, signal{level: healthySignal})
		case false:
			signals = append(signals, signal{unhealthySignal, describeField("", name, status)})
		}
	}
	return signals
}

// listDetailSignals returns the failures in fields, the part of a status at the path prefix: error messages,
// and phases with any name and at any depth, such as syncState. A phase at the top can also report a pause.
func listDetailSignals(prefix string, fields map[string]any) (signals []signal) {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		words := splitWords(name)
		if len(words) == 0 || hasAnyWord(words, pastWords) || name == "conditions" {
			continue
		}
		text, _ := fields[name].(string)
		items, _ := fields[name].([]any)
		level := noSignal
		if slices.Contains(phaseFields, words[len(words)-1]) {
			level = classifyPhase(text)
		}
		switch hasErrorMessage := prefix == "" && slices.Contains(errorFields, name) && len(text)+len(items) > 0; {
		case level == failureSignal, hasErrorMessage:
			signals = append(signals, signal{detailFailureSignal, describeField(prefix, name, fields)})
		case level == pausedSignal && prefix == "":
			signals = append(signals, signal{level, describeField(prefix, name, fields)})
		}
		for _, child := range append(slices.Clip(items), fields[name]) {
			if nested, isMap := child.(map[string]any); isMap {
				signals = append(signals, listDetailSignals(prefix+name+".", nested)...)
			}
		}
	}
	return signals
}

// describeField formats the value of fields[name], with the explanation beside it.
func describeField(prefix, name string, fields map[string]any) string {
	return joinDetail(fmt.Sprintf("%s%s is %v", prefix, name, fields[name]), fields)
}

// listConditionSignals returns a signal for the last condition of each type in status, which is or is part of the status of object.
func listConditionSignals(status map[string]any, object *unstructured.Unstructured) (signals []signal) {
	isSeen := map[string]bool{}
	for _, condition := range slices.Backward(kube.GetMaps(status, "conditions")) {
		conditionType := kube.GetField[string](condition, "type")
		if isSeen[conditionType] {
			continue
		}
		isSeen[conditionType] = true
		level, message := classifyCondition(condition), joinDetail(fmt.Sprintf("%s is %v", conditionType, condition["status"]), condition)
		switch isStale := isStaleGeneration(condition, object); {
		case isStale && conditionType == "Ready":
			level, message = failureSignal, unobservedStatus.Message
		case isStale && level != noSignal && len(splitWords(conditionType)) == 1 && !isNegativeType(conditionType):
			level, message = progressSignal, unobservedStatus.Message
		case isStale:
			continue
		case level == terminalSignal:
			message = cmp.Or(kube.GetField[string](condition, "message"), message)
		}
		signals = append(signals, signal{level, message})
	}
	return signals
}

// joinDetail appends the message or the reason in fields to summary.
func joinDetail(summary string, fields map[string]any) string {
	detail := cmp.Or(kube.GetField[string](fields, "message"), kube.GetField[string](fields, "reason"))
	return strings.TrimSuffix(summary+": "+detail, ": ")
}
