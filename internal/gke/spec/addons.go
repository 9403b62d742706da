package spec

import (
	"slices"
	"strings"

	"github.com/gkeup/gkeup/internal/google/schema"
)

// addonKinds has, by the path of the field that enables an add-on, the kinds (Kind.group) whose CRDs the add-on always installs.
var addonKinds = map[string]string{
	"addonsConfig.configConnectorConfig.enabled": "ConfigConnector.core.cnrm.cloud.google.com ConfigConnectorContext.core.cnrm.cloud.google.com",
	"addonsConfig.gkeBackupAgentConfig.enabled":  "ProtectedApplication.gkebackup.gke.io",
	"addonsConfig.rayOperatorConfig.enabled":     "RayCluster.ray.io RayJob.ray.io RayService.ray.io",
	"addonsConfig.statefulHaConfig.enabled":      "HighAvailabilityApplication.ha.gke.io",
	"monitoringConfig.managedPrometheusConfig.enabled": `PodMonitoring.monitoring.googleapis.com ClusterPodMonitoring.monitoring.googleapis.com
		Rules.monitoring.googleapis.com ClusterRules.monitoring.googleapis.com GlobalRules.monitoring.googleapis.com OperatorConfig.monitoring.googleapis.com`,
	"networkConfig.enableCiliumClusterwideNetworkPolicy": "CiliumClusterwideNetworkPolicy.cilium.io",
	"networkConfig.enableFqdnNetworkPolicy":              "FQDNNetworkPolicy.networking.gke.io",
	"networkConfig.enableMultiNetworking":                "Network.networking.gke.io GKENetworkParamSet.networking.gke.io",
	"networkConfig.gatewayApiConfig.channel": `Gateway.gateway.networking.k8s.io GatewayClass.gateway.networking.k8s.io HTTPRoute.gateway.networking.k8s.io
		ReferenceGrant.gateway.networking.k8s.io GCPBackendPolicy.networking.gke.io GCPGatewayPolicy.networking.gke.io HealthCheckPolicy.networking.gke.io`,
	"secretManagerConfig.enabled":    "SecretProviderClass.secrets-store.csi.x-k8s.io",
	"secretSyncConfig.enabled":       "SecretSync.secret-sync.gke.io",
	"verticalPodAutoscaling.enabled": "VerticalPodAutoscaler.autoscaling.k8s.io",
}

// ListAddonKinds returns the kinds, as Kind.group, of the add-ons that rawCluster has enabled once s is applied. s may be nil.
func (s *Spec) ListAddonKinds(rawCluster Message) (kinds []string) {
	for _, path := range schema.GetSortedKeys(addonKinds) {
		value := getValue(rawCluster, path)
		if s != nil && !isUnspecified(clusterSchema.GetField(path), getValue(s.desired, path)) {
			value = getValue(s.desired, path)
		}
		if slices.Contains([]any{true, "CHANNEL_STANDARD", "CHANNEL_EXPERIMENTAL"}, value) {
			kinds = append(kinds, strings.Fields(addonKinds[path])...)
		}
	}
	return kinds
}
