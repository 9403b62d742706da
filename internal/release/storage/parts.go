package storage

import (
	"slices"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/sensitive"
)

// splitByNamespace returns what a revision stores of desired, by namespace. Secret values stay in the namespace that they belong to,
// so that the right to read Secrets in the release namespace discloses no others. The main part has an Unknown object in their position.
func splitByNamespace(desired plan.Desired, releaseNamespace string) map[string]plan.Desired {
	parts := map[string]plan.Desired{}
	main := plan.Desired{ImageDigests: desired.ImageDigests, Images: desired.Images}
	for _, object := range desired.Objects {
		namespace := object.GetNamespace()
		switch {
		case object.Role == plan.Returned || object.Role == plan.Uninstalling:
			continue
		case object.Role != plan.Unknown && namespace != "" && namespace != releaseNamespace && holdsSecrets(object.Object):
			part := parts[namespace]
			part.Objects = append(part.Objects, plan.DesiredObject{Unstructured: object.Unstructured})
			parts[namespace] = part
			identity := kube.Resource{GroupVersionKind: object.GroupVersionKind(), Namespaced: true}.NewObject(namespace, object.GetName())
			identity.SetGenerateName(object.GetGenerateName())
			object.Unstructured, object.Role = identity, plan.Unknown
		}
		main.Objects = append(main.Objects, object)
	}
	for _, chart := range desired.Charts {
		if namespace := chart.Ref.Namespace; chart.State != nil && namespace != releaseNamespace {
			part := parts[namespace]
			part.Charts = append(part.Charts, plan.Chart{Ref: chart.Ref, State: chart.State})
			parts[namespace] = part
			chart.State = nil
		}
		main.Charts = append(main.Charts, chart)
	}
	parts[releaseNamespace] = main
	return parts
}

func holdsSecrets(object kube.Object) bool {
	mark := kube.GetAnnotation(object.Unstructured, sensitive.MarkAnnotation)
	return kube.GetGroupKind(object.Unstructured) == kube.Secret || mark != "" && mark != "[]"
}

// mergePart puts the content of part into main, which it modifies.
func mergePart(main, part plan.Desired) {
	remaining := map[report.Ref][]plan.DesiredObject{}
	for _, object := range part.Objects {
		remaining[object.GetRef()] = append(remaining[object.GetRef()], object)
	}
	for i, object := range main.Objects {
		if queue := remaining[object.GetRef()]; object.Role == plan.Unknown && len(queue) > 0 {
			main.Objects[i].Unstructured, main.Objects[i].Role = queue[0].Unstructured, plan.Managed
			remaining[object.GetRef()] = queue[1:]
		}
	}
	for _, chart := range part.Charts {
		if target := main.FindChart(chart.Ref); target != nil {
			target.State = chart.State
		}
	}
}

// addFormat2Charts returns desired with a Chart for each other one that its objects name. Format 2 stores only their versions.
func addFormat2Charts(desired plan.Desired, versions []ChartVersion) plan.Desired {
	for _, object := range desired.Objects {
		if object.Chart.Name == "" || desired.FindChart(object.Chart) != nil {
			continue
		}
		chart := plan.Chart{Ref: object.Chart, Source: object.Source}
		if index := slices.IndexFunc(versions, func(version ChartVersion) bool { return version.Name == chart.Ref.Name }); index >= 0 {
			chart.Name, chart.Version = versions[index].Chart, versions[index].Version
		}
		desired.Charts = append(desired.Charts, chart)
	}
	return desired
}
