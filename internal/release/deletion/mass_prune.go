package deletion

import (
	"fmt"
	"regexp"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
)

// maxUnguardedPruneCount objects may be pruned whatever fraction of the release they are.
const maxUnguardedPruneCount = 5

// hashSuffix matches the content hash that a kustomize generator appends to a name.
var hashSuffix = regexp.MustCompile(`-[2456789bcdfghkmt]{10}$`)

// CheckMassPrune prevents partial input, or a rollback, from emptying a permanent release. It counts
// neither the objects of failed runs, nor those that an object with a newer generated name supersedes.
func CheckMassPrune(d *Decider, candidates []*plan.Object) error {
	if len(candidates) <= maxUnguardedPruneCount || d.isEphemeral {
		return nil
	}
	isSuperseded := map[kube.ID]bool{}
	for id := range d.staying {
		if baseID := trimHash(id); baseID != id {
			isSuperseded[baseID] = true
		}
	}
	var refs []report.Ref
	totalCount := len(d.isRecorded)
	for _, candidate := range candidates {
		switch entry := candidate.Recorded; {
		case entry.Uncommitted != "" || entry.Generated || isSuperseded[trimHash(candidate.ID)]:
			totalCount--
		case candidate.Action == report.Delete && candidate.Entry.UID == "" && !d.AllowDelete.MatchesObject(candidate.Ref, candidate.Chart):
			refs = append(refs, candidate.Ref)
		}
	}
	if len(refs) <= maxUnguardedPruneCount || 2*len(refs) <= totalCount {
		return nil
	}
	return &report.Failure{
		Ref: refs[0], Others: refs[1:], Reason: report.Rejected,
		Message: fmt.Sprintf("this run would prune %d of the release's %d objects", len(refs), totalCount),
		Hint:    "check that all the files were given, or the revision; if so, cover the objects, or their Chart/NAME, with allow_delete",
	}
}

func trimHash(id kube.ID) kube.ID {
	id.Name = hashSuffix.ReplaceAllString(id.Name, "")
	return id
}
