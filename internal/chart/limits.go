package chart

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"runtime"
	"runtime/metrics"
	"strings"
	"text/template"
	"time"

	chart "helm.sh/helm/v4/pkg/chart/v2"
)

// The limits of one render, which docs/charts.md states.
const (
	maxStepCount      = 1_000_000
	maxSequenceLength = 1_000_000
	maxStringBytes    = 64 << 20
	maxHeapGrowth     = 512 << 20
	renderTimeout     = 2 * time.Minute
)

var (
	// errAbandoned is the error of a render that exceeded a limit, and may still be running.
	errAbandoned     = errors.New("the templates were stopped")
	errStringTooLong = fmt.Errorf("the result is larger than the limit of %d MiB", maxStringBytes>>20)
	errListTooLong   = fmt.Errorf("the list is longer than the limit of %d items", maxSequenceLength)
)

// renderSlots limits how many templates are executed, and their outputs parsed, at a time.
// More would be no faster, and their memory would count against each one's limit.
var renderSlots = make(chan struct{}, min(max(runtime.GOMAXPROCS(0), 4), 8))

// maxRenderingBytes limits the templates of the charts that are being rendered, whose output waits for a slot.
const maxRenderingBytes = 8 << 20

func countTemplateBytes(current *chart.Chart) (byteCount int64) {
	for _, file := range current.Templates {
		byteCount += int64(len(file.Data))
	}
	for _, subchart := range current.Dependencies() {
		byteCount += countTemplateBytes(subchart)
	}
	return byteCount
}

func acquireRenderSlot() (release func()) {
	renderSlots <- struct{}{}
	return func() { <-renderSlots }
}

// yieldRenderSlot lets another render run while the caller, which holds a slot, waits for a response.
func yieldRenderSlot() (resume func()) {
	<-renderSlots
	return func() { acquireRenderSlot() }
}

func getLiveHeapBytes() uint64 {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}

// addLimitFunctions replaces the functions that allocate as much as an argument requests.
func addLimitFunctions(functions template.FuncMap) {
	functions["untilStep"] = listSequence
	functions["until"] = func(count int) ([]int, error) { return listSequence(0, count, cmp.Compare(count, 0)) }
	functions["seq"] = formatSequence
	functions["repeat"] = func(count int, text string) (string, error) {
		if count > maxStringBytes/max(len(text), 1) {
			return "", errStringTooLong
		}
		return strings.Repeat(text, count), nil
	}
	functions["indent"] = indentText
	functions["nindent"] = func(width int, text string) (string, error) {
		indented, err := indentText(width, text)
		return "\n" + indented, err
	}
}

func indentText(width int, text string) (string, error) {
	if width > maxStringBytes/(strings.Count(text, "\n")+1) {
		return "", errStringTooLong
	}
	padding := strings.Repeat(" ", width)
	return padding + strings.ReplaceAll(text, "\n", "\n"+padding), nil
}

// formatSequence is Sprig's seq: [START [STEP]] END.
func formatSequence(arguments ...int) (string, error) {
	start, step := 1, 1
	if len(arguments) > 1 {
		start = arguments[0]
	}
	if len(arguments) > 2 {
		step = max(arguments[1], -arguments[1], 1)
	}
	if len(arguments) > 0 && math.Abs(float64(arguments[len(arguments)-1])-float64(start))/float64(step) > maxSequenceLength {
		return "", errListTooLong
	}
	return getSprigFunctions()["seq"].(func(...int) string)(arguments...), nil
}

// listSequence returns the integers from start up to or down to stop, exclusive, in increments of step.
func listSequence(start, stop, step int) ([]int, error) {
	sequence := []int{}
	for next := start; step > 0 && next < stop || step < 0 && next > stop; next += step {
		if sequence = append(sequence, next); len(sequence) > maxSequenceLength {
			return nil, errListTooLong
		}
	}
	return sequence, nil
}
