# Every kind but the record set, for make real. A second apply with another STEP updates each kind that has a mutable field.
apiVersion: container.googleapis.com/v1beta1
kind: Cluster
provision: [network, nodeServiceAccount]
spec:
  workloadIdentityConfig: {workloadPool: "${PROJECT}.svc.id.goog"}
  nodePools: [{name: main, initialNodeCount: 1, config: {machineType: e2-standard-2, diskSizeGb: 30}}]
---
apiVersion: compute.googleapis.com/v1
kind: Network
metadata: {name: "${NAME}"}
spec: {mtu: "14${STEP}"}
---
apiVersion: compute.googleapis.com/v1
kind: Subnetwork
metadata: {name: "${NAME}", location: "${REGION}"}
spec:
  network: ${NAME}
  ipCidrRange: 10.1.0.0/24
  secondaryIpRanges: [{rangeName: "gke-step-${STEP}", ipCidrRange: "10.${STEP}.0.0/24"}]
---
apiVersion: compute.googleapis.com/v1
kind: Address
metadata: {name: "${NAME}", location: "${REGION}"}
spec: {labels: {step: "${STEP}"}}
---
apiVersion: compute.googleapis.com/v1
kind: Router
metadata: {name: "${NAME}", location: "${REGION}"}
spec:
  network: ${NAME}
  nats:
    - name: nat
      natIpAllocateOption: MANUAL_ONLY
      natIps: ["${NAME}"]
      sourceSubnetworkIpRangesToNat: ALL_SUBNETWORKS_ALL_IP_RANGES
      udpIdleTimeoutSec: ${STEP}
---
apiVersion: iam.googleapis.com/v1
kind: IAMServiceAccount
metadata: {name: "${NAME}"}
spec: {displayName: "Step ${STEP}"}
---
apiVersion: iam.googleapis.com/v1
kind: WorkloadIdentityPool
metadata: {name: "${NAME}"}
spec: {displayName: "Step ${STEP}"}
---
apiVersion: iam.googleapis.com/v1
kind: WorkloadIdentityPoolProvider
metadata: {name: github, pool: "${NAME}"}
spec:
  oidc: {issuerUri: "https://token.actions.githubusercontent.com"}
  attributeMapping: {google.subject: assertion.sub}
  attributeCondition: assertion.repository_id == '-${STEP}' # matches no repository
---
apiVersion: artifactregistry.googleapis.com/v1
kind: Repository
metadata: {name: "${NAME}", location: "${REGION}"}
spec: {format: DOCKER, description: "Step ${STEP}"}
---
apiVersion: gkeup/v1
kind: IAMMember
metadata: {name: repository}
spec:
  resource: Repository/${NAME}
  member: IAMServiceAccount/${NAME}
  roles: [roles/artifactregistry.reader]
---
apiVersion: gkeup/v1
kind: IAMMember
metadata: {name: workload}
spec:
  member: principal://iam.googleapis.com/projects/${PROJECT}/locations/global/workloadIdentityPools/${PROJECT}.svc.id.goog/subject/ns/default/sa/${NAME}
  roles: [roles/monitoring.metricWriter]
  condition: {title: expired, expression: 'request.time < timestamp("2020-01-01T00:00:00Z")'}
