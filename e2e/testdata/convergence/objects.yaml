# Templates for TestPropertyResultIsIndependentOfHistory. A line has at most one list of alternatives in angle
# brackets, and the alternative "-" omits the line. The comment of a document lists the paths of its immutable fields.
---
# spec.selector
apiVersion: apps/v1
kind: Deployment
spec:
  replicas: <-|0|0|2>
  minReadySeconds: <-|0|5>
  strategy: <-|{}|{type: Recreate}|{type: RollingUpdate}|{rollingUpdate: {maxSurge: 2}}>
  selector: {matchLabels: <{app: NAME}|{app: NAME}|{app: NAME}|{app: NAME, tier: a}>}
  template:
    metadata:
      labels: {app: NAME, tier: a}
      annotations: <-|{}|{a: b}>
    spec:
      POD_SPEC
---
# spec.selector spec.serviceName spec.podManagementPolicy spec.volumeClaimTemplates
apiVersion: apps/v1
kind: StatefulSet
spec:
  replicas: 0
  serviceName: <a|a|a|b>
  podManagementPolicy: <-|-|OrderedReady|Parallel>
  updateStrategy: <-|{type: OnDelete}|{type: RollingUpdate}|{rollingUpdate: {partition: 1}}>
  persistentVolumeClaimRetentionPolicy: <-|{}|{whenScaled: Retain}>
  volumeClaimTemplates: <-|[{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}}]>
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}}
    spec:
      POD_SPEC
---
# spec.selector
apiVersion: apps/v1
kind: DaemonSet
spec:
  updateStrategy: <-|{type: OnDelete}|{rollingUpdate: {maxUnavailable: 2}}|{rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}>
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}}
    spec:
      affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: absent, operator: Exists}]}]}}}
      POD_SPEC
---
apiVersion: batch/v1
kind: CronJob
spec:
  schedule: <"0 0 30 2 *"|"0 0 31 2 *">
  concurrencyPolicy: <-|Forbid|"">
  suspend: <-|true|false>
  jobTemplate:
    spec:
      backoffLimit: <-|0>
      template:
        spec:
          restartPolicy: <Never|OnFailure>
          POD_SPEC
---
# spec.template spec.completions spec.completionMode
apiVersion: batch/v1
kind: Job
spec:
  suspend: true
  parallelism: <-|1|2>
  completions: <-|-|2>
  backoffLimit: <-|0|6>
  ttlSecondsAfterFinished: <-|600>
  template:
    spec:
      restartPolicy: Never
      containers: [{name: app, image: <"app:1"|"app:1"|"app:latest">}]
---
# spec
apiVersion: v1
kind: Pod
spec:
  schedulerName: none
  serviceAccountName: <-|-|default>
  activeDeadlineSeconds: <-|-|6000>
  containers:
    - name: app
      image: <"app:1"|"app:2">
      resources: <-|{}|{limits: {cpu: 100m}}>
---
# spec.clusterIP spec.loadBalancerClass
apiVersion: v1
kind: Service
spec:
  <-|type: ClusterIP|clusterIP: ""|clusterIP: None|type: NodePort|type: NodePort>
  selector: <{app: a}|{app: a, tier: b}>
  sessionAffinity: <-|None|ClientIP>
  ipFamilyPolicy: <-|-|PreferDualStack>
  internalTrafficPolicy: <-|-|Local>
  ports:
    - name: <http|web>
      port: <80|80|81>
      protocol: <-|-|TCP|UDP|null>
      targetPort: <-|8080|http>
    - <-|{name: metrics, port: 9090}>
---
# spec.clusterIP spec.loadBalancerClass
apiVersion: v1
kind: Service
spec: <{ports: [{port: 80}]}|{clusterIP: None}|{type: ExternalName, externalName: a.example.com}|{type: NodePort, externalTrafficPolicy: Local, ports: [{port: 80}]}|{type: LoadBalancer, loadBalancerClass: example.com/a, ports: [{port: 80}]}|{type: LoadBalancer, loadBalancerClass: example.com/a, externalTrafficPolicy: Local, ports: [{port: 81}]}>
---
# spec
apiVersion: v1
kind: PersistentVolumeClaim
spec:
  accessModes: <[ReadWriteOnce]|[ReadWriteOnce]|[ReadWriteOncePod]>
  resources: {requests: {storage: <1Gi|1024Mi>}}
  storageClassName: <-|null|standard-rwo|"">
  volumeName: <-|"">
  volumeMode: <-|Filesystem>
---
apiVersion: v1
kind: ConfigMap
data: <-|{}|{a: x}|{a: "", b: z}|{b: z}>
binaryData: <-|{c: YQ==}>
---
# type
apiVersion: v1
kind: Secret
type: <-|-|Opaque|example.com/a>
data: <-|{}|{a: YQ==}|{a: Yg==, b: Yw==}>
---
apiVersion: v1
kind: ServiceAccount
automountServiceAccountToken: <-|true|false>
imagePullSecrets: <-|[]|[{name: a}]>
secrets: <-|[{name: a}]|[{name: b}, {name: a}]>
---
apiVersion: networking.k8s.io/v1
kind: Ingress
spec:
  ingressClassName: none
  defaultBackend: <-|{service: {name: a, port: {number: 80}}}|{service: {name: a, port: {name: http}}}|{resource: {kind: Bucket, name: a}}>
  rules: <[{host: a.example.com}]|[{http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: a, port: {number: 80}}}}]}}]>
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
spec:
  podSelector: <{}|{matchLabels: {app: a}}|{matchExpressions: [{key: a, operator: Exists}]}>
  policyTypes: <-|-|[Ingress]>
  ingress: <-|[]|[{}]|[{ports: [{port: 80}]}]>
  egress: <-|[{to: [{namespaceSelector: {}}]}]>
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: absent}
  minReplicas: <-|1|2>
  maxReplicas: 3
  metrics: <-|[{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}]>
  behavior: <-|{}|{scaleDown: {stabilizationWindowSeconds: 60}}|{scaleUp: {policies: [{type: Pods, value: 1, periodSeconds: 60}]}}>
---
apiVersion: policy/v1
kind: PodDisruptionBudget
spec:
  <minAvailable: 1|maxUnavailable: 1|maxUnavailable: 50%>
  selector: <{matchLabels: {app: a}}|{matchLabels: {app: a, tier: b}}>
---
apiVersion: v1
kind: ResourceQuota
spec:
  hard: <-|{count/things.example.com: 1}|{count/things.example.com: "2", count/others.example.com: 1k}>
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
rules: <-|[]|[{apiGroups: [""], resources: [pods], verbs: [get]}]>
---
# roleRef
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: <a|a|b>}
subjects: <-|[{kind: User, name: a}]|[{kind: ServiceAccount, name: a, apiGroup: ""}]>
---
# parameters reclaimPolicy volumeBindingMode
apiVersion: storage.k8s.io/v1
kind: StorageClass
provisioner: example.com/a
parameters: <-|{}|{type: a}>
reclaimPolicy: <-|Delete|Retain>
allowVolumeExpansion: <-|true>
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
webhooks:
  - name: <a.example.com|b.example.com>
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: <-|Ignore>
    namespaceSelector: <-|{}|{matchLabels: {a: b}}>
    clientConfig: <{url: "https://127.0.0.1:1"}|{service: {name: a, namespace: absent}}|{service: {name: a, namespace: absent, port: 8443}, caBundle: ""}>
---
# spec.zone
apiVersion: convergence.example.com/v1
kind: Widget
spec:
  zone: <a|a|a|b>
  size: <-|null|1|2>
  sync: <-|null|{}|{heal: true}|{heal: false, intervalSeconds: 5}>
  source: <-|{git: {url: a}}|{git: {url: a, branch: b}}|{bucket: {name: a}}>
  routes: <-|[]|[{name: a}]|[{name: a, zone: east}]|[{name: b, weight: 2}, {name: a}]>
  tags: <-|[]|[a]|[b, a]>
  selector: <-|{}|{a: b}|{c: d}>
  rules: <[{backend: stable}]|[{backend: stable, path: /a}]|[{backend: canary, path: /c}, {backend: stable, path: /b}]>
  values: <-|{}|{a: {b: c}}|{a: {}}|{a: [{b: c}]}|{a: text}>
