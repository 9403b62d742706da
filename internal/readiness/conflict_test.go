package readiness

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/kube/kubetest"
)

func TestCheckConflict(t *testing.T) {
	const deployment, widget = "apps/v1 Deployment", "example.com/v1 Widget"
	const envFields = `{f:env: {'k:{"name":"A"}': {.: {}, f:value: {}}}}`
	scaledObject := &kube.Live{Unstructured: kubetest.ParseObject(t, "keda.sh/v1alpha1", "ScaledObject", "spec: {scaleTargetRef: {name: web}}")}
	for name, test := range map[string]struct {
		kind string
		// gkeup applied the spec before with appliedFields. Then manager changed it to after, and owns managerFields.
		before, appliedFields, after, manager, managerFields string
		releaseObjects                                       []*kube.Live
		expectedMessage                                      string
	}{
		"edited field":                {deployment, "{a: 1}", "{f:a: {}}", "{a: 2}", "kubectl-edit", "{f:a: {}}", nil, `spec.a was changed by the field manager "kubectl-edit"`},
		"unknown manager":             {deployment, "{a: 1}", "{f:a: {}}", "{a: 2}", "other", "{f:a: {}}", nil, `"other"`},
		"another gkeup run":           {widget, "{a: 1}", "{f:a: {}}", "{a: 2}", "gkeup", "{f:a: {}}", nil, `"gkeup"`},
		"removed field":               {deployment, "{a: 1}", "{f:a: {}}", "{}", "other", "{}", nil, "spec.a was removed"},
		"added list item":             {deployment, "{}", "{}", "{env: [{name: A, value: x}]}", "kubectl-set", envFields, nil, `spec.env[name="A"] was changed`},
		"edited list item":            {deployment, "{env: [{name: A, value: x}]}", envFields, "{env: [{name: A, value: z}]}", "kubectl", envFields, nil, `spec.env[name="A"].value`},
		"list item of a controller":   {deployment, "{}", "{}", "{env: [{name: A, value: x}]}", "reloader", envFields, nil, ""},
		"filled placeholder":          {deployment, "{a: ''}", "{f:a: {}}", "{a: x}", "injector", "{f:a: {}}", nil, ""},
		"zero value dropped":          {widget, "{a: false}", "{f:a: {}}", "{}", "operator", "{}", nil, ""},
		"normalized by an operator":   {widget, "{a: 1h}", "{f:a: {}}", "{a: 1h0m0s}", "operator", "{f:a: {}}", nil, ""},
		"autoscaler":                  {deployment, "{replicas: 1}", "{f:replicas: {}}", "{replicas: 3}", "kube-controller-manager", "{f:replicas: {}}", nil, ""},
		"declared replicas scaled":    {deployment, "{replicas: 1}", "{f:replicas: {}}", "{replicas: 3}", "kubectl", "{f:replicas: {}}", nil, "spec.replicas"},
		"undeclared replicas scaled":  {deployment, "{replicas: 1}", "{}", "{replicas: 3}", "kubectl", "{f:replicas: {}}", nil, ""},
		"scaled to 0":                 {deployment, "{replicas: 1}", "{}", "{replicas: 0}", "kubectl", "{}", nil, "set to 0"},
		"scaled to 0 by ScaledObject": {deployment, "{replicas: 1}", "{}", "{replicas: 0}", "keda", "{}", []*kube.Live{scaledObject}, ""},
	} {
		apiVersion, kind, _ := strings.Cut(test.kind, " ")
		newVersion := func(manager, fields, spec string) kube.Object {
			text := fmt.Sprintf("metadata: {name: web, managedFields: [{manager: %s, fieldsV1: {f:spec: %s}}]}, spec: %s", manager, fields, spec)
			return kube.Object{Unstructured: kubetest.ParseObject(t, apiVersion, kind, text)}
		}
		applied, current := newVersion(kube.FieldManager, test.appliedFields, test.before), newVersion(test.manager, test.managerFields, test.after)
		actual := fmt.Sprint(checkConflict(&kube.Live{Object: applied}, current.Unstructured, test.releaseObjects))
		if expected := cmp.Or(test.expectedMessage, "<nil>"); !strings.Contains(actual, expected) {
			t.Errorf("%s: error = %s, expected %s", name, actual, expected)
		}
	}
}
