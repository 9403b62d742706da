package release

import (
	"errors"
	"slices"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/policy"
	"github.com/gkeup/gkeup/internal/release/snapshot"
	"github.com/gkeup/gkeup/internal/report"
)

// Selection is the inputs only and skip. Its zero value selects everything.
type Selection struct {
	Only, Skip policy.Patterns
	// OtherRefs are the documents beside the release that a pattern may name, such as the cluster.
	OtherRefs []report.Ref
}

// IsPartial reports whether either input is set.
func (s Selection) IsPartial() bool { return len(s.Only)+len(s.Skip) > 0 }

// Includes reports whether the object ref of chart is selected. chart is zero for the plain manifests.
func (s Selection) Includes(ref, chart report.Ref) bool {
	return (len(s.Only) == 0 || s.Only.MatchesObject(ref, chart)) && !s.Skip.MatchesObject(ref, chart)
}

// Select returns next with each object that selection omits excluded. Such an object keeps the content that it has in current.
func Select(next, current plan.Desired, selection Selection, live *snapshot.Snapshot) (plan.Desired, error) {
	getRef := func(object kube.Object) report.Ref {
		ref := ResolveID(object, live).GetRef()
		ref.Name = object.GetRef().Name
		return ref
	}
	selected := next
	selected.Objects, selected.IsPartial = nil, true
	var refs []report.Ref
	isSelected := map[kube.ID]bool{}
	var omitted []plan.DesiredObject
	isOmitted := map[kube.ID]bool{}
	for _, object := range next.Objects {
		refs = append(refs, getRef(object.Object), object.Chart)
		if object.Role != plan.Unknown && selection.Includes(getRef(object.Object), object.Chart) {
			isSelected[ResolveID(object.Object, live)] = true
			selected.Objects = append(selected.Objects, object)
		} else {
			isOmitted[ResolveID(object.Object, live)] = true
			omitted = append(omitted, object)
		}
	}
	isDeployed := map[kube.ID]bool{}
	for _, object := range listDeployed(current, live) {
		id, ref := ResolveID(object.Object, live), getRef(object.Object)
		isDeployed[id] = true
		refs = append(refs, ref, object.Chart)
		if (isOmitted[id] || !selection.Includes(ref, object.Chart)) && !isSelected[id] {
			selected.Objects = append(selected.Objects, excludeObject(object))
		}
	}
	for _, object := range omitted { // a selected object may need one of these
		if !isDeployed[ResolveID(object.Object, live)] && object.GetName() != "" {
			selected.Objects = append(selected.Objects, excludeObject(object))
		}
	}
	selected.Charts = selectCharts(selected, current, omitted)
	selected.BeforeAdoption = omitUnadopted(selected)
	return selected, selection.CheckPatterns(refs)
}

func excludeObject(object plan.DesiredObject) plan.DesiredObject {
	if object.Role != plan.Unknown {
		object.Role = plan.Excluded
	}
	return object
}

// listDeployed returns the objects of revision that have generated names or that a successful run has recorded, and an Unknown one
// for each other entry. A rollback would otherwise deploy what only a failed install has declared, without its hooks.
func listDeployed(revision plan.Desired, live *snapshot.Snapshot) (objects []plan.DesiredObject) {
	isCommitted, hasContent := map[kube.ID]bool{}, map[kube.ID]bool{}
	for _, entry := range live.Record.Entries {
		isCommitted[live.ResolveEntryID(entry)] = entry.Uncommitted != plan.UncommittedCreation
	}
	for _, object := range revision.Objects {
		if id := ResolveID(object.Object, live); isCommitted[id] || id.Name == "" {
			hasContent[id] = true
			objects = append(objects, object)
		}
	}
	for _, entry := range live.Record.Entries {
		if !hasContent[live.ResolveEntryID(entry)] && !entry.IsCanary {
			objects = append(objects, plan.DesiredObject{Object: live.NewPlaceholder(entry), Role: plan.Unknown})
		}
	}
	return objects
}

// selectCharts returns the charts of selected. A chart's state advances only with its objects: an
// install or an adoption ends with all of them, and a rollback restores generated values with its Secrets.
func selectCharts(selected, current plan.Desired, omitted []plan.DesiredObject) (charts []plan.Chart) {
	for _, chart := range selected.Charts {
		isWritten := slices.ContainsFunc(selected.Objects, func(object plan.DesiredObject) bool { return object.Chart == chart.Ref && !object.Role.IsExcluded() })
		ownOmitted := slices.DeleteFunc(slices.Clone(omitted), func(object plan.DesiredObject) bool { return object.Chart != chart.Ref })
		omitsSecret := slices.ContainsFunc(ownOmitted, func(object plan.DesiredObject) bool { return kube.GetGroupKind(object.Unstructured) == kube.Secret })
		switch {
		case len(ownOmitted) == 0:
		case !isWritten || selected.Operation == plan.Rollback && omitsSecret:
			if deployed := current.FindChart(chart.Ref); deployed != nil && !chart.IsInstall {
				chart = *deployed
			} else {
				chart = plan.Chart{Ref: chart.Ref, Source: chart.Source, Name: chart.Name, Version: chart.Version}
			}
		default:
			chart.State, chart.AdoptedIDs, chart.HelmSecrets = chart.InitialState, nil, nil
		}
		charts = append(charts, chart)
	}
	for _, object := range selected.Objects {
		isListed := slices.ContainsFunc(charts, func(chart plan.Chart) bool { return chart.Ref == object.Chart })
		if chart := current.FindChart(object.Chart); chart != nil && !isListed {
			charts = append(charts, *chart)
		}
	}
	return charts
}

// omitUnadopted returns the BeforeAdoption of desired, or nil if the run writes no object of its charts.
func omitUnadopted(desired plan.Desired) *plan.Desired {
	if desired.BeforeAdoption == nil || !slices.ContainsFunc(desired.Objects, func(object plan.DesiredObject) bool {
		return !object.Role.IsExcluded() && desired.BeforeAdoption.FindChart(object.Chart) != nil
	}) {
		return nil
	}
	return desired.BeforeAdoption
}

// CheckPatterns returns an error for each pattern that matches none of refs and OtherRefs.
func (s Selection) CheckPatterns(refs []report.Ref) error {
	refs = slices.DeleteFunc(slices.Concat(refs, s.OtherRefs), func(ref report.Ref) bool { return ref.Name == "" })
	var errs []error
	for i, patterns := range []policy.Patterns{s.Only, s.Skip} {
		for _, pattern := range patterns.ListUnmatched(refs) {
			message := []string{"only", "skip"}[i] + ": " + pattern.String() + " matches no object of the release"
			errs = append(errs, &report.Failure{Reason: report.Invalid, Message: message, Hint: "write [NAMESPACE/]Kind/NAME or Chart/NAME"})
		}
	}
	return errors.Join(errs...)
}
