package release

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/plan"
	"github.com/gkeup/gkeup/internal/report"
)

const (
	dependsOn = kube.DependsOn + ": "
	hookEvent = "helm.sh/hook: "
	webV1     = "Deployment/web;; spec: {template: {spec: {hostname: v1}}}"
	webV2     = "Deployment/web;; spec: {template: {spec: {hostname: v2}}}"
	// succeededJob and failedJob are the FIELDS of a live Job.
	succeededJob = `spec: {template: {spec: {}}}, status: {conditions: [{type: Complete, status: "True"}]}`
	failedJob    = `spec: {template: {spec: {}}}, status: {conditions: [{type: Failed, status: "True"}]}`
)

func newChart(name, dependencies string) plan.Chart {
	return plan.Chart{Ref: report.Ref{Kind: "Chart", Namespace: testKey.Namespace, Name: name}, DependsOn: dependencies, IsInstall: true}
}

func newStatefulSet(replicas int, size, retention string) string {
	return fmt.Sprintf("StatefulSet/db;; spec: {replicas: %d, persistentVolumeClaimRetentionPolicy: {%s}, template: {spec: {}},"+
		" volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: %s}}}}]}", replicas, retention, size)
}

var statefulSetClaims = []string{
	"PersistentVolumeClaim/data-db-0;; spec: {resources: {requests: {storage: 1Gi}}}",
	"PersistentVolumeClaim/data-db-1;; spec: {resources: {requests: {storage: 1Gi}}}",
}

func TestBuild_OrdersSteps(t *testing.T) {
	for name, test := range map[string]struct {
		planCase
		expected []string
	}{
		"stages, dependencies and plain hooks": {
			planCase{declared: []string{
				"Service/service", "Database/database", "ValidatingWebhookConfiguration/webhook", "Deployment/web;" + dependsOn + "Job/migrate", "Job/migrate",
				"Job/after;" + hookEvent + "post-install", "Job/before;" + hookEvent + "'pre-install, pre-upgrade'",
				"Secret/earliest;" + hookEvent + "pre-install, helm.sh/hook-weight: '-5'", "Namespace/namespace",
			}},
			[]string{
				"1 apply namespace", "2 apply earliest", "3 wait-for-ready earliest", "4 apply before", "5 wait-for-ready before",
				"6 finish-hooks earliest before", "7 apply service", "8 apply migrate", "9 apply database", "10 wait-for-ready migrate after [9 8]", "11 apply web",
				"12 apply webhook", "13 wait-for-ready service database webhook web migrate", "14 apply after", "15 wait-for-ready after", "16 finish-hooks after",
			},
		},
		"a no-op waits for no dependency": {
			planCase{declared: []string{"Secret/login", "Deployment/web;" + dependsOn + "Secret/login"}, recorded: []string{"Secret/login", "Deployment/web"}},
			nil,
		},
		"a chart's hooks run one at a time, by name, and are deleted after their event": {
			planCase{charts: []plan.Chart{newChart("db", "")}, declared: []string{
				"db:ConfigMap/z;" + hookEvent + "pre-install, helm.sh/hook-delete-policy: hook-succeeded",
				"db:Job/a;" + hookEvent + "pre-install, helm.sh/hook-delete-policy: hook-failed", "db:Deployment/db",
			}},
			[]string{"1 apply a", "2 wait-for-ready a -a", "3 apply z", "4 finish-hooks a z", "5 delete-hooks z", "6 apply db"},
		},
		"charts run concurrently, except for their dependencies": {
			planCase{charts: []plan.Chart{newChart("a", ""), newChart("b", ""), newChart("c", "Chart/a")}, declared: []string{
				"Secret/plain", "Service/last;" + dependsOn + "Chart/c", "a:Deployment/a", "b:Deployment/b", "c:Deployment/c",
			}},
			[]string{
				"1 apply plain", "2 apply a", "3 apply b after [1]", "4 wait-for-ready a after [1 2]", "5 apply c",
				"6 wait-for-ready c after [1 5]", "7 apply last",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := test.buildPlan(t)
			if err != nil {
				t.Fatal(err)
			}
			assertLines(t, test.expected, describeSteps(p))
		})
	}
}

type changeCase struct {
	planCase
	expectedChanges []string
	// expectedMessage is part of the error or of a warning.
	expectedMessage string
}

func runChangeCases(t *testing.T, cases map[string]changeCase) {
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			p, err := test.buildPlan(t)
			if assertMessage(t, test.expectedMessage, p, err); err == nil {
				assertLines(t, test.expectedChanges, describeChanges(p))
			} else if test.expectedChanges != nil {
				t.Errorf("expected the changes %q, actual error: %v", test.expectedChanges, err)
			}
		})
	}
}

func TestBuild_RunsHooksWhenDue(t *testing.T) {
	backup, seed := "Job/backup;"+hookEvent+"pre-upgrade", "Job/seed;"+hookEvent+"post-install"
	runChangeCases(t, map[string]changeCase{
		"an install runs only install hooks": {planCase{declared: []string{webV1, backup, seed}}, []string{"create web", "create seed"}, ""},
		"a prepared Secret does not make it an upgrade": {
			planCase{declared: []string{"Secret/login", webV1, seed}, foreign: []string{"Secret/login"}}, []string{"create web", "create seed"}, "",
		},
		"a no-op runs none": {planCase{declared: []string{webV1, backup, seed}, recorded: []string{webV1, backup + ";" + succeededJob}}, nil, ""},
		"an upgrade repeats an unchanged hook": {
			planCase{declared: []string{webV2, backup, seed}, recorded: []string{webV1, backup + ";" + succeededJob}}, []string{"run backup", "update web"}, "",
		},
		"a prune is an upgrade": {
			planCase{declared: []string{webV1, backup}, recorded: []string{webV1, "Service/old"}}, []string{"create backup", "delete old"}, "",
		},
		"a failed install hook runs again": {
			planCase{declared: []string{webV1, backup, seed}, recorded: []string{webV1, seed + ";" + failedJob}}, []string{"replace seed"}, "",
		},
		"a change in one chart runs no hook of another": {
			planCase{declared: []string{"a:" + webV2, "b:Service/b", "b:" + backup}, recorded: []string{"a:" + webV1, "b:Service/b"}}, []string{"update web"}, "",
		},
		"a hook cannot depend on a later object": {
			planCase{declared: []string{webV1, "Job/early;" + hookEvent + "pre-install, " + dependsOn + "Deployment/web"}}, nil, "hook annotations put later",
		},
	})
}

func TestBuild_PrunesUnderDeletionPolicy(t *testing.T) {
	base, deleting := []string{"Service/base"}, newStatefulSet(2, "1Gi", "whenDeleted: Delete")
	reader := "Deployment/reader;; spec: {template: {spec: {containers: [{envFrom: [{secretRef: {name: login}}]}]}}}"
	runChangeCases(t, map[string]changeCase{
		"stateless objects are deleted in reverse order": {
			planCase{declared: base, recorded: []string{base[0], "Secret/login", webV1, "HTTPRoute/route"}}, []string{"delete route", "delete web", "delete login"}, "",
		},
		"a custom resource is protected":    {planCase{declared: base, recorded: []string{base[0], "Database/main"}}, nil, "allow_delete: Database/main"},
		"allow_delete covers it":            {planCase{declared: base, recorded: []string{base[0], "Database/main"}, allowDelete: "Database/*"}, []string{"delete main"}, ""},
		"a ttl covers it":                   {planCase{declared: base, recorded: []string{base[0], "Database/main"}, isEphemeral: true}, []string{"delete main"}, ""},
		"nothing covers a keep annotation":  {planCase{operation: plan.Delete, recorded: []string{"Secret/s; helm.sh/resource-policy: keep"}, allowDelete: "*/*"}, nil, "never to delete"},
		"a referenced Secret is retained":   {planCase{operation: plan.Delete, recorded: []string{"Secret/login"}, foreign: []string{reader}}, nil, "still used by Deployment/reader"},
		"unless its reader is deleted too":  {planCase{operation: plan.Delete, recorded: []string{"Secret/login", reader}}, []string{"delete reader", "delete login"}, ""},
		"a ttl release deletes its claims":  {planCase{operation: plan.Delete, isEphemeral: true, recorded: []string{newStatefulSet(1, "1Gi", "")}, foreign: statefulSetClaims[:1]}, []string{"delete db", "delete data-db-0"}, ""},
		"a permanent release retains them":  {planCase{operation: plan.Delete, recorded: []string{newStatefulSet(1, "1Gi", "")}, foreign: statefulSetClaims[:1]}, []string{"delete db"}, "it holds data"},
		"a StatefulSet does not cover them": {planCase{operation: plan.Delete, recorded: []string{deleting}, foreign: statefulSetClaims, allowDelete: "StatefulSet/db"}, nil, "would also delete PersistentVolumeClaim/data-db-0"},
		"indirect deletions are listed": {
			planCase{operation: plan.Delete, recorded: []string{deleting}, foreign: statefulSetClaims, allowDelete: "StatefulSet/db PersistentVolumeClaim/*"},
			[]string{"delete db +data-db-0 +data-db-1"}, "",
		},
		"most of a release is not pruned unasked": {
			planCase{declared: base, recorded: strings.Fields("Service/base Service/a Service/b Service/c Service/d Service/e Service/f")}, nil, "would prune 6 of the release's 7 objects",
		},
	})
}

func TestBuild_ReplacesOnlyWithConsent(t *testing.T) {
	update := planCase{declared: []string{webV2}, recorded: []string{webV1}, immutableFields: map[string]string{"web": "spec.selector"}}
	allowed := update
	allowed.allowDelete = "Deployment/web"
	runChangeCases(t, map[string]changeCase{
		"an immutable field is rejected": {update, nil, "spec.selector cannot change in place; undo the change, or have the object deleted and created again with allow_delete: Deployment/web"},
		"allow_delete replaces it":       {allowed, []string{"replace web"}, ""},
		"a failed Job needs no consent":  {planCase{declared: []string{"Job/migrate"}, recorded: []string{"Job/migrate;;" + failedJob}}, []string{"replace migrate"}, ""},
		"a claim template grows in place": {
			planCase{
				declared: []string{newStatefulSet(2, "2Gi", "")}, recorded: []string{newStatefulSet(2, "1Gi", "")}, foreign: statefulSetClaims,
				immutableFields: map[string]string{"db": "spec.volumeClaimTemplates"},
			},
			[]string{"update db", "update data-db-0", "update data-db-1"}, "",
		},
		"a scale-down that deletes a claim is rejected": {
			planCase{declared: []string{newStatefulSet(1, "1Gi", "whenScaled: Delete")}, recorded: []string{newStatefulSet(2, "1Gi", "whenScaled: Delete")}, foreign: statefulSetClaims},
			nil, "scaling it down would delete PersistentVolumeClaim/data-db-1;",
		},
		"a duplicate is found once namespaces are known": {planCase{declared: []string{"Service/web", "Service/web"}}, nil, "shop/Service/web: declared twice"},
	})
}

func TestBuild_IsDeterministic(t *testing.T) {
	test := planCase{
		declared: []string{webV2, "Job/backup;" + hookEvent + "pre-upgrade", "a:Service/a", "b:Service/b"}, recorded: []string{webV1, "Service/old", "Secret/old"},
	}
	var expected []string
	for i := range 10 {
		p, err := test.buildPlan(t)
		if err != nil || !p.HasStep(plan.StepFinishHooks) {
			t.Fatalf("expected a plan with a hook; error: %v", err)
		}
		actual := append(describeSteps(p), describeChanges(p)...)
		if i == 0 {
			expected = actual
		}
		assertLines(t, expected, actual)
	}
}

func TestResolve_KeepsStoredJobFingerprint(t *testing.T) {
	const expected = "bf44965203c6a4bb7c26a4fcc5e2e96e" // as format 1 records it
	p, err := planCase{declared: []string{"Job/migrate;; spec: {parallelism: 2, backoffLimit: 1}"}}.buildPlan(t)
	if err != nil {
		t.Fatal(err)
	}
	if actual := p.Objects[0].Fingerprint; actual != expected {
		t.Errorf("expected the fingerprint %s, actual %s", expected, actual)
	}
}

func TestBuild_RollsBackOnlyWhatIsReversible(t *testing.T) {
	const runningJob = "Job/migrate;; spec: {template: {spec: {}}}, status: {failed: 1}"
	settings := "a:ConfigMap/settings;" + hookEvent + "'pre-install, pre-upgrade'; data: {key: "
	key := "a:Secret/key;" + hookEvent + "pre-install; data: {key: "
	runChangeCases(t, map[string]changeCase{
		"a running Job is not stopped": {
			planCase{operation: plan.Rollback, declared: []string{webV1}, recorded: []string{webV2, runningJob}}, []string{"update web"}, "stops no running Job",
		},
		"a Job that has not started is deleted": {
			planCase{operation: plan.Rollback, declared: []string{webV1}, recorded: []string{webV1, "Job/migrate"}}, []string{"delete migrate"}, "",
		},
		"a hook that an upgrade writes is restored": {
			planCase{operation: plan.Rollback, declared: []string{settings + "old}"}, recorded: []string{settings + "new}"}}, []string{"update settings"}, "",
		},
		"a hook of the install is created if it is absent": {
			planCase{operation: plan.Rollback, declared: []string{webV1, key + "b2xk}"}, recorded: []string{webV1}}, []string{"create key"}, "",
		},
		"replicas stay if their claims would be deleted": {
			planCase{
				operation: plan.Rollback, declared: []string{newStatefulSet(1, "1Gi", "whenScaled: Delete")},
				recorded: []string{newStatefulSet(2, "1Gi", "whenScaled: Delete")}, foreign: statefulSetClaims,
			},
			nil, "keeps 2 replicas",
		},
		"the mass-prune guard applies": {
			planCase{operation: plan.Rollback, declared: []string{webV1}, recorded: append(strings.Fields("Service/a Service/b Service/c Service/d Service/e Service/f"), webV1)},
			nil, "would prune 6 of",
		},
	})
}

func TestBuild_UninstallsRemovedCharts(t *testing.T) {
	backup := "a:Job/backup;" + hookEvent + "pre-delete;" + failedJob
	key := "a:Secret/key;" + hookEvent + "pre-install"
	runChangeCases(t, map[string]changeCase{
		"its delete hooks run": {
			planCase{declared: []string{webV1}, recorded: []string{webV1, "a:Service/db", backup}}, []string{"replace backup", "delete db"}, "",
		},
		"allow_delete skips them": {
			planCase{declared: []string{webV1}, recorded: []string{webV1, "a:Service/db", backup}, allowDelete: "Chart/a"}, []string{"delete backup", "delete db"}, "",
		},
		"a renamed chart runs none":                      {planCase{declared: []string{"b:Service/db"}, recorded: []string{"a:Service/db", backup}}, []string{"delete backup"}, ""},
		"a hook object that is no longer rendered stays": {planCase{declared: []string{"a:Service/db"}, recorded: []string{"a:Service/db", key}}, nil, ""},
		"it is deleted with its chart":                   {planCase{declared: []string{webV1}, recorded: []string{webV1, key}}, []string{"delete key"}, ""},
	})
}

func TestBuild_WritesOnlySelectedObjects(t *testing.T) {
	reader := "Deployment/reader;; spec: {template: {spec: {containers: [{envFrom: [{secretRef: {name: login}}]}]}}}"
	upgrade := planCase{declared: []string{webV2, "a:Service/new"}, recorded: []string{webV1, "Service/old"}}
	with := func(only, skip, forget string) planCase {
		test := upgrade
		test.only, test.skip, test.forget = only, skip, forget
		return test
	}
	runChangeCases(t, map[string]changeCase{
		"only names an object":               {with("Deployment/web", "", ""), []string{"update web"}, ""},
		"only names a chart":                 {with("Chart/a", "", ""), []string{"create new"}, ""},
		"only selects a prune":               {with("shop/Service/o*", "", ""), []string{"delete old"}, ""},
		"skip overrides only":                {with("Service/*", "Chart/a", ""), []string{"delete old"}, ""},
		"a pattern must match":               {with("", "Secret/*", ""), nil, "skip: Secret/* matches no object"},
		"forget removes the label":           {with("", "", "Service/old"), []string{"create new", "update web", "update old"}, ""},
		"a mistyped forget prunes nothing":   {with("", "", "Service/odl"), nil, "forget: Service/odl matches no object of the release, and this run deletes others"},
		"a declared object is not forgotten": {with("", "", "Deployment/web"), nil, "still declared"},
		"an absent need is named": {
			planCase{declared: []string{reader, "Secret/login"}, only: "Deployment/reader"}, nil, "needs Secret/login, which this run leaves out and the cluster lacks",
		},
		"an existing need suffices": {
			planCase{declared: []string{reader, "Secret/login"}, recorded: []string{"Secret/login"}, only: "Deployment/reader"}, []string{"create reader"}, "",
		},
	})
}
