package storage

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/gkeup/gkeup/internal/report"
)

// SelectRevision returns the revision number, or a failure that lists the stored ones. The number 0 stands for an absent rollback target.
func (h History) SelectRevision(key Key, number int) (Revision, error) {
	if revision := h.GetByNumber(number); revision.Number != 0 {
		return revision, nil
	}
	var numbers []string
	for _, revision := range h {
		numbers = append(numbers, strconv.Itoa(revision.Number))
	}
	failure := &report.Failure{Ref: key.GetRef(), Reason: "NotFound", Hint: "select a revision from gkeup history, or apply the earlier manifests"}
	switch current, stored := h.GetCurrent().Number, strings.Join(numbers, ", "); {
	case current == 0:
		failure.Message, failure.Hint = "has no revisions; its next change stores the first", "apply the earlier manifests"
	case number == 0:
		failure.Message = fmt.Sprintf("has no successful revision before revision %d; stored revisions: %s", current, stored)
	case number < current:
		failure.Message = fmt.Sprintf("revision %d was pruned by history_limit; stored revisions: %s", number, stored)
	default:
		failure.Message = fmt.Sprintf("revision %d does not exist; stored revisions: %s", number, stored)
	}
	return Revision{}, failure
}
