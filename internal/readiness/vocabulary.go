package readiness

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/kube"
)

// The words that operators use in the types of conditions and in phases. No entry is specific to one operator.
var (
	// healthyWords and achievedWords name a condition that must be true, or a final phase. startedWords name only a phase.
	healthyWords  = strings.Fields("ready health healthy ok green")
	achievedWords = strings.Fields(`available synced reconciled accepted admitted attached programmed established valid
		succeeded success successful installed deployed provisioned applied resolved`)
	startedWords = strings.Fields("running active bound complete completed online")
	// failureWords name a condition that must not be true, a phase, or the reason of a condition.
	failureWords = strings.Fields(`failed failure failing fail err error errors errored degraded unhealthy unavailable invalid
		stalled rejected denied aborted conflicted unschedulable unreachable lost red`)
	warningWords  = strings.Fields("warn warning")
	progressWords = strings.Fields(`pending progress progressing waiting creating provisioning initializing starting
		installing deploying updating upgrading reconciling restarting scaling stopping deleting terminating`)
	pausedWords   = strings.Fields("paused suspended stopped inactive hibernated")
	negationWords = strings.Fields("no not")

	// phaseFields have a phase as a string, or a map that has one of them again.
	phaseFields = strings.Fields("phase state status health")
	errorFields = strings.Fields("error errors errorMessage failed failureMessage failureReason")
	// pastWords name a field that does not describe the current state.
	pastWords = strings.Fields("last previous history")

	wordPattern = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)
)

func classifyPhase(phase string) signalLevel {
	words := splitWords(phase)
	isNegated := hasAnyWord(words, negationWords)
	switch {
	case hasAnyWord(words, failureWords, warningWords) && !isNegated:
		return failureSignal
	case hasAnyWord(words, pausedWords):
		return pausedSignal
	case hasAnyWord(words, progressWords):
		return progressSignal
	case !hasAnyWord(words, healthyWords, achievedWords, startedWords):
		return noSignal
	case isNegated:
		return unhealthySignal
	case hasAnyWord(words, healthyWords):
		return healthySignal
	}
	return startedSignal
}

// isNegativeType reports whether a condition of this type reports a failure by being true, as Degraded and NotReady do.
func isNegativeType(conditionType string) bool {
	words := splitWords(conditionType)
	if hasAnyWord(words, negationWords) {
		return hasAnyWord(words, healthyWords, achievedWords)
	}
	return hasAnyWord(words, failureWords)
}

// classifyCondition returns the level of one entry of a list of conditions. A type of one
// word, such as Degraded, describes the object, and a longer one, such as BackupFailed, a detail.
func classifyCondition(condition map[string]any) signalLevel {
	conditionType, reason := kube.GetField[string](condition, "type"), kube.GetField[string](condition, "reason")
	value, words := strings.ToLower(fmt.Sprint(condition["status"])), splitWords(conditionType)
	isSummary, isNegative := len(words) == 1, isNegativeType(conditionType)
	isPositive := !isNegative && hasAnyWord(words, healthyWords, achievedWords)
	hasFailureReason := reason == progressDeadlineExceeded || classifyPhase(reason) == failureSignal
	switch {
	case conditionType == "Stalled" && value == "true":
		return terminalSignal
	case isNegative && value != "true", condition["severity"] == "Info" && !isSummary:
		return noSignal
	case isNegative && isSummary, conditionType == "Reconciling" && value == "true", isSummary && value == "false" && hasFailureReason:
		return failureSignal
	case isPositive && value != "true" && classifyPhase(reason) == pausedSignal, isSummary && value == "true" && hasAnyWord(words, pausedWords):
		return pausedSignal
	case isPositive && isSummary && value != "true":
		return unhealthySignal
	case isPositive && value == "true":
		return healthySignal
	case isNegative, isPositive && value == "false", hasFailureReason:
		return detailFailureSignal
	case isSummary && value == "true" && hasAnyWord(words, startedWords):
		return startedSignal
	}
	return noSignal
}

// splitWords returns the lower-case words of an identifier or a sentence.
func splitWords(text string) []string {
	words := wordPattern.FindAllString(text, -1)
	for index, word := range words {
		words[index] = strings.ToLower(word)
	}
	return words
}

func hasAnyWord(words []string, vocabularies ...[]string) bool {
	return slices.ContainsFunc(vocabularies, func(vocabulary []string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(vocabulary, word) })
	})
}
