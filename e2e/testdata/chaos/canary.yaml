{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {VERSION: "${VERSION}"}}
---
{apiVersion: v1, kind: Service, metadata: {name: site}, spec: {selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {minReplicas: 2, maxReplicas: 4, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: smoke}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: check, image: "job:1"}]}}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: {gkeup/canary: "1", gkeup/canary-duration: 1ms, gkeup/canary-check: Job/smoke}
spec:
  replicas: 2
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: "web:${VERSION}", envFrom: [{configMapRef: {name: settings}}]}]
