package storage

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"
)

// buildHistory runs a sequence of "ok", "failed" and "killed" runs. The suffix ":N" makes a run a rollback to revision N.
func buildHistory(runs string, limit int) (history History) {
	for run := range strings.FieldsSeq(runs) {
		result, target, _ := strings.Cut(run, ":")
		rollbackOf, _ := strconv.Atoi(target)
		if history = history.appendPending(Draft{RollbackOf: rollbackOf}, nil, time.Time{}); result != "killed" {
			history = history.finishPending(result == "ok", "shop", nil).trimToLimit(limit)
		}
	}
	return history
}

func TestHistory_TracksStatusLimitAndRollbackTarget(t *testing.T) {
	for _, test := range []struct {
		runs           string
		limit          int
		expected       string
		expectedTarget int
	}{
		{"", 10, "", 0},
		{"ok", 10, "1 deployed", 0},
		{"ok ok", 10, "1 superseded, 2 deployed", 1},
		{"ok failed ok", 10, "1 superseded, 2 failed, 3 deployed", 1},
		{"ok ok killed", 10, "1 superseded, 2 deployed, 3 pending", 2},
		{"killed ok", 10, "1 failed, 2 deployed", 0},
		{"ok ok ok:1", 10, "1 superseded, 2 superseded, 3 deployed", 2},
		{"ok ok killed:1", 10, "1 superseded, 2 deployed, 3 pending", 1},
		{"ok ok ok ok", 2, "3 superseded, 4 deployed", 3},
		{"ok failed failed failed", 2, "1 deployed, 4 failed", 1},
		{"ok ok failed:1", 2, "1 superseded, 2 deployed, 3 failed", 1},
		{"ok ok", 0, "2 deployed", 0},
	} {
		history := buildHistory(test.runs, test.limit)
		var revisions []string
		for _, revision := range history {
			revisions = append(revisions, fmt.Sprint(revision.Number, " ", revision.Status))
		}
		actual, actualTarget := strings.Join(revisions, ", "), history.GetRollbackTarget().Number
		if actual != test.expected || actualTarget != test.expectedTarget {
			t.Errorf("%q with limit %d: expected %q and target %d, actual %q and target %d",
				test.runs, test.limit, test.expected, test.expectedTarget, actual, actualTarget)
		}
	}
}
