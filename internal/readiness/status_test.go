package readiness

import (
	"strings"
	"testing"

	"github.com/gkeup/gkeup/internal/kube/kubetest"
)

func TestComputeStatus(t *testing.T) {
	const gateway, generation2 = "gateway.networking.k8s.io/v1", "metadata: {generation: 2}, "
	const route = generation2 + "spec: {parentRefs: [{name: public}]}, "
	const failedCertificate = "status: {certificateStatus: ProvisioningFailedPermanently, domainStatus: [{domain: a, status: FailedNotVisible}]}"
	formatParent := func(conditions string) string {
		return "status: {parents: [{parentRef: {name: public}, conditions: [" + conditions + "]}]}"
	}
	formatRule := func(rule string) string { return "metadata: {annotations: {gkeup/ready-when: '" + rule + "'}}, " }
	for _, test := range []struct {
		apiVersion, kind, fields string
		expectedState            State
		expectedMessage          string
	}{
		{"apps/v1", "Deployment", generation2 + "spec: {replicas: 1}, status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, availableReplicas: 1}", InProgress, "controller"},
		{"apps/v1", "Deployment", generation2 + "spec: {replicas: 1}, status: {observedGeneration: 2, replicas: 2, updatedReplicas: 1, availableReplicas: 1}", InProgress, "old pods"},
		{"apps/v1", "Deployment", generation2 + "spec: {replicas: 1}, status: {observedGeneration: 2, replicas: 1, updatedReplicas: 1, availableReplicas: 1}", Ready, ""},
		{"apps/v1", "StatefulSet", "spec: {replicas: 1, minReadySeconds: 9}, status: {replicas: 1, readyReplicas: 1, currentReplicas: 1}", InProgress, "0 of 1 pods available"},
		{"apps/v1", "StatefulSet", "spec: {replicas: 1, minReadySeconds: 9}, status: {replicas: 1, readyReplicas: 1, currentReplicas: 1, availableReplicas: 1}", Ready, ""},
		{"apps/v1", "StatefulSet", "spec: {replicas: 1, updateStrategy: {type: OnDelete}}", InProgress, "new pods"},
		{"apps/v1", "StatefulSet", "spec: {replicas: 1, updateStrategy: {type: OnDelete}}, status: {readyReplicas: 1}", Unchecked, "only when deleted"},
		{"batch/v1", "Job", "status: {active: 1, startTime: '2030-01-01T00:00:00Z'}", InProgress, "not complete"},
		{"v1", "Pod", "spec: {restartPolicy: Never}, status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}", InProgress, "not complete"},
		{"v1", "Pod", "status: {phase: Failed, reason: Evicted, message: low on memory}", Failed, "low on memory"},
		{"v1", "Pod", generation2 + "spec: {restartPolicy: Always}, status: {observedGeneration: 1, conditions: [{type: Ready, status: 'True'}]}", InProgress, "new image"},
		{"v1", "ReplicationController", "spec: {replicas: 2}, status: {availableReplicas: 1}", InProgress, "1 of 2"},
		{"v1", "Service", "spec: {type: LoadBalancer, clusterIP: 10.0.0.1}", InProgress, "an address"},
		{"v1", "Service", "spec: {type: LoadBalancer, loadBalancerIP: 192.0.2.2}, status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}", InProgress, "192.0.2.2"},
		{gateway, "Gateway", "status: {addresses: [{value: 192.0.2.1}], conditions: [{type: Programmed, status: 'False', message: no certificate}]}", InProgress, "no certificate"},
		{gateway, "Gateway", generation2 + "status: {addresses: [{value: 192.0.2.1}], conditions: [{type: Programmed, status: 'True', observedGeneration: 1}]}", InProgress, "controller"},
		{gateway, "Gateway", "status: {addresses: [{value: 192.0.2.1}], conditions: [{type: Programmed, status: 'True'}]}", Ready, ""},
		{"apiregistration.k8s.io/v1", "APIService", "status: {conditions: [{type: Available, status: 'False', message: no endpoints}]}", InProgress, "no endpoints"},
		{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "status: {}", InProgress, ""},
		{"example.com/v1", "Widget", "status: {conditions: [{type: Ready, status: 'False', message: starting}]}", InProgress, "starting"},
		{"example.com/v1", "Widget", "status: fine", Unchecked, ""},
		{"example.com/v1", "Widget", "status: {conditions: [3, null]}", Unchecked, ""},
		{"apps/v1", "Deployment", "spec: {replicas: 1, paused: true}", Unchecked, "paused"},
		{"apps/v1", "Deployment", "spec: {replicas: 2}, status: {conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}", Failed, "0 of 2 pods updated"},
		{"batch/v1", "Job", "status: {conditions: [{type: Complete, status: 'True'}]}", Ready, ""},
		{"batch/v1", "Job", "status: {conditions: [{type: Failed, status: 'True', message: backoff limit}]}", Failed, "backoff limit"},
		{"batch/v1", "Job", "spec: {suspend: true}", Unchecked, "suspended"},
		{"batch/v1", "Job", "metadata: {annotations: {gkeup/wait: 'false'}}", Ready, ""},
		{"v1", "Service", "spec: {type: ClusterIP}", Ready, ""},
		{"example.com/v1", "Widget", "status: {conditions: [{type: Stalled, status: 'True', message: invalid spec}]}", Failed, "invalid spec"},
		{"example.com/v1", "Widget", formatRule("condition=synced") + "status: {conditions: [{type: Synced, status: 'true'}]}", Ready, ""},
		{"example.com/v1", "Widget", formatRule("jsonpath={.status.phase}=Active") + "status: {phase: Creating}", InProgress, "is Creating, not Active"},
		{"example.com/v1", "Widget", "status: {conditions: [{type: Ready, status: Unknown}, {type: Ready, status: 'True'}]}", Ready, ""},
		{"example.com/v1", "Widget", "status: {conditions: [{type: Ready, status: 'True'}, {type: Ready, status: 'False', message: lost}]}", InProgress, "lost"},
		{"example.com/v1", "Widget", generation2 + "status: {conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}", InProgress, "controller"},
		{"sql.cnrm.cloud.google.com/v1beta1", "SQLInstance", "spec: {}", InProgress, "Ready=True"},
		{"core.cnrm.cloud.google.com/v1beta1", "ConfigConnector", "status: {healthy: true}", Ready, ""},
		{gateway, "HTTPRoute", route + formatParent("{type: Accepted, status: 'True'}, {type: Reconciled, status: 'False', message: quota}"), InProgress, "quota"},
		{"v1", "Pod", "spec: {restartPolicy: Always}, status: {phase: Succeeded}", Failed, "terminated"},
		{gateway, "HTTPRoute", route + "status: {}", InProgress, "Gateway public"},
		{gateway, "HTTPRoute", route + formatParent("{type: Accepted, status: 'True', observedGeneration: 2}"), Ready, ""},
		{gateway, "HTTPRoute", route + formatParent("{type: Accepted, status: 'True', observedGeneration: 1}"), InProgress, "Gateway public"},
		{gateway, "HTTPRoute", route + formatParent("{type: Accepted, status: 'True'}, {type: ResolvedRefs, status: 'False'}"), InProgress, "invalid"},
		{gateway, "GRPCRoute", "spec: {parentRefs: [{kind: Service, name: mesh}]}", Ready, ""},
		{"networking.gke.io/v1", "ManagedCertificate", "status: {certificateStatus: Provisioning}", Unchecked, "Provisioning"},
		{"networking.gke.io/v1", "ManagedCertificate", "spec: {domains: [a]}, " + failedCertificate, Failed, "a is FailedNotVisible"},
		{"networking.gke.io/v1", "ManagedCertificate", "spec: {domains: [b]}, " + failedCertificate, Unchecked, "previous domains"},
	} {
		actual := ComputeStatus(kubetest.ParseObject(t, test.apiVersion, test.kind, test.fields))
		if actual.State != test.expectedState || !strings.Contains(actual.Message, test.expectedMessage) {
			t.Errorf("%s {%s}: status = %+v, expected state %d with message %q", test.kind, test.fields, actual, test.expectedState, test.expectedMessage)
		}
	}
}
