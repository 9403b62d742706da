package sensitive

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
)

const (
	configMap = "apiVersion: v1, kind: ConfigMap, "
	secret    = "apiVersion: v1, kind: Secret, "
	service   = "apiVersion: v1, kind: Service, "
	pod       = "apiVersion: v1, kind: Pod, "
	widget    = "apiVersion: example.com/v1, kind: Widget, "
)

func parseObject(t *testing.T, fields string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{"+fields+"}"), &object.Object); err != nil {
		t.Fatal(err)
	}
	return object
}

// parseAndMark returns the object as a run with the given values in the secrets input marks it.
func parseAndMark(t *testing.T, fields string, secrets ...string) *unstructured.Unstructured {
	t.Helper()
	reporter := report.NewReporter()
	reporter.RegisterSecretInput("postgres")
	for _, value := range secrets {
		reporter.RegisterCredential(value)
	}
	return MarkObject(parseObject(t, fields), reporter)
}

func assertEqual[T any](t *testing.T, expected, actual T) {
	t.Helper()
	if difference := cmp.Diff(expected, actual); difference != "" {
		t.Errorf("-expected +actual:\n%s", difference)
	}
}

func TestMarkObject(t *testing.T) {
	encoded := base64.StdEncoding.EncodeToString([]byte("a:hunter2-long"))
	for fields, expected := range map[string]string{
		configMap + "data: {a: b}":                                     `[]`,
		configMap + "data: {a: " + encoded + "}":                       `["data/a","data/a#4:16"]`,
		configMap + "data: {hunter2-long: a}":                          `["data/hunter2-long/~key"]`,
		service + "spec: {type: ClusterIP}":                            ``,
		service + "metadata: {labels: {a: hunter2-long}}":              `["metadata/labels/a"]`,
		secret + "stringData: {a: hunter2-long}":                       ``,
		widget + "spec: {pin: 8675309, size: 86}":                      `["spec/pin"]`,
		widget + "spec: {user: postgres, image: postgres}":             `["spec/user"]`,
		widget + "spec: {userName: postgres, poolName: postgres-main}": `["spec/userName"]`,
		pod + "spec: {serviceAccountName: postgres}":                   `[]`,
		pod + "spec: {containers: [{name: app, args: [a, -p=hunter2-long], env: [{name: A, value: hunter2-long}]}]}": `["spec/containers/name=app/args/1","spec/containers/name=app/args/1#3:15","spec/containers/name=app/env/name=A/value"]`,
	} {
		assertEqual(t, expected, kube.GetAnnotation(parseAndMark(t, fields, "hunter2-long", "8675309"), MarkAnnotation))
	}
}

func TestReconcileMark_DoesNotWriteOnlyToAddMark(t *testing.T) {
	const fields = configMap + "metadata: {name: a}, data: {a: hunter2}"
	live, desired := parseObject(t, fields), parseAndMark(t, fields, "hunter2")
	compared, written := ReconcileMark(desired, live)
	assertEqual(t, live, compared)
	assertEqual(t, desired, written)
}

func TestReconcileMark_KeepsMarkOfUnchangedValue(t *testing.T) {
	live := parseAndMark(t, configMap+"data: {a: hunter2, b: hunter2}", "hunter2")
	compared, written := ReconcileMark(parseAndMark(t, configMap+"data: {a: hunter2, b: public}"), live)
	assertEqual(t, `["data/a"]`, kube.GetAnnotation(written, MarkAnnotation))
	assertEqual(t, written, compared)
}

func TestMaskFields(t *testing.T) {
	const masked = report.MaskedValue
	const podWithArgs = pod + "spec: {containers: [{name: app, args: [%s]}]}"
	movedArgs := parseAndMark(t, fmt.Sprintf(podWithArgs, "-v, hunter2"), "hunter2")
	movedArgs.Object["spec"] = parseObject(t, fmt.Sprintf(podWithArgs, "-v, -x, hunter2")).Object["spec"]
	objectCopy := `{"data":{"a":"b2xk"},"metadata":{}}`
	for name, testCase := range map[string]struct {
		live, desired   *unstructured.Unstructured
		field, expected report.Field
	}{
		"a removed secret": {
			parseAndMark(t, widget+"spec: {db: {pin: 8675309, host: db}}", "8675309"), parseAndMark(t, widget+"spec: {}"),
			report.Field{Path: "spec.db", From: map[string]any{"pin": int64(8675309), "host": "db"}},
			report.Field{Path: "spec.db", From: map[string]any{"pin": masked, "host": "db"}},
		},
		"a secret key": {
			parseAndMark(t, widget+"spec: {hunter2: a}", "hunter2"), parseAndMark(t, widget+"spec: {}"),
			report.Field{Path: "spec.hunter2", From: "a"}, report.Field{Path: "spec.***", From: "a"},
		},
		"a list item that a manual edit moved": {
			movedArgs, parseAndMark(t, fmt.Sprintf(podWithArgs, "-v")),
			report.Field{Path: "spec.containers[app].args", From: []any{"-v", "-x", "hunter2"}, To: []any{"-v"}},
			report.Field{Path: "spec.containers[app].args", From: []any{"-v", masked, masked}, To: []any{"-v"}, Sensitive: true},
		},
		"a public value": {
			parseAndMark(t, configMap+"data: {a: old}"), parseAndMark(t, configMap+"data: {a: new}"),
			report.Field{Path: "data.a", From: "old", To: "new"}, report.Field{Path: "data.a", From: "old", To: "new", Sensitive: true},
		},
		"lines of unknown origin": {
			parseObject(t, configMap+`data: {a: "x\nold\n"}`), parseAndMark(t, configMap+`data: {a: "x\nnew\n"}`),
			report.Field{Path: "data.a", From: "x\nold\n", To: "x\nnew\n"}, report.Field{Path: "data.a", From: "x\n***\n", To: "x\nnew\n", Sensitive: true},
		},
		"an image of unknown origin": {
			parseObject(t, pod+"spec: {containers: [{name: a, image: v1}]}"), parseAndMark(t, pod+"spec: {containers: [{name: a, image: v2}]}"),
			report.Field{Path: "spec.containers[a].image", From: "v1", To: "v2"}, report.Field{Path: "spec.containers[a].image", From: "v1", To: "v2"},
		},
		"a rollback to values of unknown origin": {
			parseAndMark(t, widget+"spec: {a: new}"), parseObject(t, widget+"spec: {a: old}"),
			report.Field{Path: "spec.a", From: "new", To: "old"}, report.Field{Path: "spec.a", From: "new", To: masked},
		},
		"the data of a Secret": {
			parseObject(t, secret+"data: {a: b2xk}"), parseAndMark(t, secret+"type: Opaque"),
			report.Field{Path: "data.a", From: "b2xk"}, report.Field{Path: "data.a", From: masked, Sensitive: true},
		},
		"a copy of the object in an annotation": {
			parseObject(t, service+"metadata: {annotations: {kapp.k14s.io/original: '"+objectCopy+"'}}"), parseAndMark(t, service+"spec: {}"),
			report.Field{Path: "metadata.annotations.a", From: objectCopy}, report.Field{Path: "metadata.annotations.a", From: masked},
		},
	} {
		t.Run(name, func(t *testing.T) {
			markField := report.Field{Path: `metadata.annotations["` + MarkAnnotation + `"]`, To: "[]"}
			assertEqual(t, []report.Field{testCase.expected}, MaskFields([]report.Field{markField, testCase.field}, testCase.live, testCase.desired))
		})
	}
}

func TestRedactObject(t *testing.T) {
	for fields, expected := range map[string]string{
		secret + "data: {a: b2xk}":             secret + "data: {a: '***'}",
		configMap + "data: {a: hunter2, b: c}": configMap + "metadata: {}, data: {a: '***', b: c}",
	} {
		object := parseAndMark(t, fields, "hunter2")
		original := object.DeepCopy()
		assertEqual(t, parseObject(t, expected).Object, RedactObject(object))
		assertEqual(t, original, object)
	}
}

func TestRegisterValues_MasksMarkedValuesInLaterRun(t *testing.T) {
	reporter := report.NewReporter()
	RegisterValues(reporter, parseAndMark(t, pod+"spec: {containers: [{name: a, image: 'admin:1', args: [--password=hunter2]}]}", "hunter2"))
	RegisterValues(reporter, parseObject(t, secret+"data: {user: YWRtaW4=}"))
	actual := reporter.FinishRun(&report.Failure{Message: "admin:1 rejects admin with hunter2"}).Failures[0].Message
	assertEqual(t, "admin:1 rejects *** with ***", actual)
}

func TestRegisterValues_MasksSecretPartAfterRunWithoutInput(t *testing.T) {
	const fields = configMap + "data: {header: Bearer hunter2}"
	_, written := ReconcileMark(parseAndMark(t, fields), parseAndMark(t, fields, "hunter2"))
	reporter := report.NewReporter()
	RegisterValues(reporter, written)
	RegisterValues(reporter, kube.WithField(written, "short", "data", "header")) // a manual edit
	assertEqual(t, "not a Bearer token: ***", reporter.FinishRun(&report.Failure{Message: "not a Bearer token: hunter2"}).Failures[0].Message)
}

func TestMarkObject_MarksImageWithSecretTag(t *testing.T) {
	reporter := report.NewReporter()
	for _, value := range []string{"postgres", "build-4711", "private/app:1"} {
		reporter.RegisterSecretInput(value)
	}
	for image, isMarked := range map[string]bool{"postgres:17": false, "postgres": false, "app:build-4711": true, "private/app:1": true} {
		redacted := RedactObject(MarkObject(parseObject(t, widget+"spec: {image: '"+image+"'}"), reporter))
		assertEqual(t, isMarked, kube.GetField[string](redacted, "spec.image") == report.MaskedValue)
	}
}

func TestListDifferences(t *testing.T) {
	object := parseObject(t, widget+`spec: {same: a, file: "a: 1\nb: x9 f3a\n", size: 7, tenant-a: b, list: [{name: a}]}`)
	probe := parseObject(t, widget+`spec: {same: a, file: "a: 1\nb: x8 e3a\n", size: 8, tenant-b: b, list: [{name: a}]}`)
	assertEqual(t, []string{"spec/file", "spec/file#8:14", "spec/size", "spec/tenant-a/~key"}, ListDifferences(object, probe))

	unknown := AddMark(parseObject(t, widget+"spec: {name: a, image: b, size: 7}"), ListDifferences(object, nil))
	assertEqual(t, map[string]any{"name": "a", "image": "***", "size": "***"}, kube.GetMap(RedactObject(unknown), "spec"))
}

func TestMaskFields_MasksOldValueOfNewlyMarkedField(t *testing.T) {
	live, desired := parseAndMark(t, configMap+"data: {a: derived-old}"), AddMark(parseObject(t, configMap+"data: {a: derived-new}"), []string{"data/a"})
	actual := MaskFields([]report.Field{{Path: "data.a", From: "derived-old", To: "derived-new"}}, live, desired)
	assertEqual(t, []report.Field{{Path: "data.a", From: "***", To: "***", Sensitive: true}}, actual)
}

func TestRedactSecretBytes_KeepsTheRestOfAField(t *testing.T) {
	for _, password := range []string{"hunter2", "a-longer-password"} {
		object := parseAndMark(t, configMap+fmt.Sprintf(`data: {a: %s, b: "login %[1]s, %[1]s; allow 10.0.0.0/16"}`, password), password)
		assertEqual(t, map[string]any{"a": "***", "b": "login ***, ***; allow 10.0.0.0/16"}, kube.GetMap(RedactSecretBytes(object), "data"))
	}
}

func TestRegisterValues_KeepsPublicNamesReadable(t *testing.T) {
	reporter := report.NewReporter()
	RegisterValues(reporter, parseObject(t, secret+`stringData: {values.yaml: "secret: shop-login\nkey: api-token\nnamespace: tenant\npassword: hunter2"}`))
	RegisterValues(reporter, parseObject(t, pod+"metadata: {namespace: tenant}, "+
		"spec: {containers: [{args: [hunter2], env: [{name: A, valueFrom: {secretKeyRef: {name: shop-login, key: api-token}}}]}]}"))
	const message = "couldn't find key api-token in Secret tenant/shop-login: "
	assertEqual(t, message+"***", reporter.FinishRun(&report.Failure{Message: message + "hunter2"}).Failures[0].Message)
}
