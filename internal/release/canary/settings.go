package canary

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/report"
)

const (
	sizeAnnotation     = "gkeup/canary"
	durationAnnotation = "gkeup/canary-duration"
	checkAnnotation    = "gkeup/canary-check"

	defaultDuration = "2m"
	maxPercentage   = 50
)

// settings holds the annotations of a Deployment. size is 0 if it has no canary.
type settings struct {
	size         int64
	isPercentage bool
	duration     time.Duration
	checks       []report.Ref
}

// ValidateAnnotations returns an error for each invalid canary annotation of object.
func ValidateAnnotations(object kube.Object) error {
	_, err := parseSettings(object)
	return err
}

// parseSettings ignores the annotations on the other objects of a chart, because a Chart document passes its own to all of them.
func parseSettings(object kube.Object) (s settings, _ error) {
	size := kube.GetAnnotation(object.Unstructured, sizeAnnotation)
	duration := kube.GetAnnotation(object.Unstructured, durationAnnotation)
	checks := kube.GetAnnotation(object.Unstructured, checkAnnotation)
	isDeployment := kube.GetGroupKind(object.Unstructured) == kube.Deployment
	switch {
	case size+duration+checks == "", !isDeployment && object.Chart.Name != "":
		return s, nil
	case !isDeployment:
		return s, object.NewFailure(report.Invalid, "has a canary annotation, but only a Deployment can have a canary")
	}
	var errs []error
	addErrorf := func(format string, args ...any) {
		errs = append(errs, object.NewFailure(report.Invalid, format, args...))
	}
	number, isPercentage := strings.CutSuffix(size, "%")
	if count, err := strconv.ParseInt(number, 10, 32); err == nil && count > 0 && (!isPercentage || count <= maxPercentage) {
		s.size, s.isPercentage = count, isPercentage
	} else if size != "false" {
		addErrorf(`%s is %q; expected a percentage from 1%% to %d%%, a pod count, or "false"`, sizeAnnotation, size, maxPercentage)
	}
	s.duration, _ = time.ParseDuration(cmp.Or(duration, defaultDuration))
	if s.duration <= 0 {
		addErrorf("%s is %q; expected a positive duration, such as 5m", durationAnnotation, duration)
	}
	for text := range strings.FieldsSeq(strings.ReplaceAll(checks, ",", " ")) {
		ref, _ := policy.ParseRef(text)
		if !strings.EqualFold(ref.Kind, kube.Job.Kind) || ref.Namespace != "" {
			addErrorf("%s has %q; expected Job/NAME, in the namespace of the Deployment", checkAnnotation, text)
		} else if ref = (report.Ref{Kind: kube.Job.Kind, Namespace: object.GetNamespace(), Name: ref.Name}); !slices.Contains(s.checks, ref) {
			s.checks = append(s.checks, ref)
		}
	}
	return s, errors.Join(errs...)
}

// computePodCount returns the size of a canary beside stableCount pods. It is at most stableCount, which is half of all pods.
func (s settings) computePodCount(stableCount int64) int64 {
	if !s.isPercentage {
		return min(s.size, stableCount)
	}
	stablePercentage := 100 - s.size
	return (stableCount*s.size + stablePercentage - 1) / stablePercentage
}

// SplitChecks separates the Jobs that a gkeup/canary-check names from the other objects, so that no other pass creates or misses them.
// The checks get the Role Check. It rejects an object that depends on one.
func SplitChecks(objects []*plan.Object) (others, checks []*plan.Object) {
	isCheck := map[report.Ref]bool{}
	for _, object := range objects {
		s, _ := parseSettings(object.Desired) // ValidateAnnotations has reported the error
		for _, ref := range s.checks {
			isCheck[ref] = true
		}
	}
	if len(isCheck) == 0 {
		return objects, nil
	}
	checkIDs := map[kube.ID]bool{}
	for _, object := range objects {
		if object.ID.GroupKind == kube.Job && isCheck[object.Ref] {
			object.Role, object.IsSkipped, object.Live, object.Recorded = plan.Check, true, nil, plan.Entry{}
			checks, checkIDs[object.ID] = append(checks, object), true
		} else {
			others = append(others, object)
		}
	}
	for _, object := range objects {
		dependencies := slices.DeleteFunc(slices.Clone(object.DependsOn), func(id kube.ID) bool { return checkIDs[id] })
		if len(dependencies) < len(object.DependsOn) {
			object.DependsOn = dependencies
			object.Rejectf("remove it from "+kube.DependsOn, "depends on a Job that %s names, which runs only against a canary", checkAnnotation)
		}
	}
	return others, checks
}
