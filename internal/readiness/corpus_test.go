package readiness

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
)

// TestComputeStatus_HealthCorpus compares the statuses of real operators with the health that Argo CD's authors expect of them.
func TestComputeStatus_HealthCorpus(t *testing.T) {
	const maxPassedDegradedPercent, maxBlockedHealthyPercent = 15, 2
	content, err := os.ReadFile("../../../shared/corpora/health/cases.jsonl")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the directory ../shared is absent")
	} else if err != nil {
		t.Fatal(err)
	}
	totalCounts, blockedCounts := map[string]int{}, map[string]int{}
	for line := range bytes.Lines(content) {
		var entry struct {
			Path     string         `json:"path"`
			Expected string         `json:"expected"`
			Object   map[string]any `json:"object"`
		}
		if err := json.Unmarshal(line, &entry); err != nil {
			t.Fatal(err)
		}
		status := ComputeStatus(&unstructured.Unstructured{Object: entry.Object})
		isBlocked := status.State == InProgress || status.State == Failed
		totalCounts[entry.Expected]++
		if isBlocked {
			blockedCounts[entry.Expected]++
		}
		if entry.Expected == "Degraded" && !isBlocked || entry.Expected == "Healthy" && isBlocked {
			t.Logf("%s: expected %s, actual: %+v", entry.Path, entry.Expected, status)
		}
	}
	t.Logf("blocked: %v of %v", blockedCounts, totalCounts)
	if passedCount := totalCounts["Degraded"] - blockedCounts["Degraded"]; 100*passedCount >= maxPassedDegradedPercent*totalCounts["Degraded"] {
		t.Errorf("%d of %d degraded resources pass, expected less than %d%%", passedCount, totalCounts["Degraded"], maxPassedDegradedPercent)
	}
	if 100*blockedCounts["Healthy"] >= maxBlockedHealthyPercent*totalCounts["Healthy"] {
		t.Errorf("%d of %d healthy resources are blocked, expected less than %d%%", blockedCounts["Healthy"], totalCounts["Healthy"], maxBlockedHealthyPercent)
	}
}
