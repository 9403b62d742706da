# A new VERSION replaces the Job migrate, and restarts web through its configuration alone.
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {VERSION: "v${VERSION}"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {PASSWORD: "${PASSWORD}"}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: job, image: "migrate:${VERSION}"}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: seed}
spec:
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: Never
      containers: [{name: job, image: "seed:1"}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, annotations: {config.kubernetes.io/depends-on: "Job/migrate, Job/seed"}}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: app
          image: web:1
          env: [{name: SANDBOX_READY_AFTER, value: 500ms}] # exposes a run that succeeds before the pod is ready
          envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: login}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cache}
spec:
  replicas: 1
  selector: {matchLabels: {app: cache}}
  template:
    metadata: {labels: {app: cache}}
    spec:
      containers: [{name: app, image: "cache:1", volumeMounts: [{name: data, mountPath: /data}]}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 8080}]}}
