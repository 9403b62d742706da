# A template for text/template. The manifests have an object only if they have a version for its name.
{{- with .web }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  minReadySeconds: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      hostNetwork: false
      containers:
        - {name: app, image: "web:{{ . }}", readinessProbe: {tcpSocket: {port: 80}}, envFrom: [{configMapRef: {name: settings}}]}
{{- end }}
{{- with .settings }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {version: "{{ . }}", "only-in-{{ . }}": x}}
{{- end }}
{{- with .token }}
---
{apiVersion: v1, kind: Secret, metadata: {name: token}, data: {token: {{ print "token-of-version-" . | b64enc }}}}
{{- end }}
{{- with .frozen }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: {version: "{{ . }}"}}
{{- end }}
{{- with .kept }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}, data: {version: "{{ . }}"}}
{{- end }}
{{- with .uploads }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: uploads, labels: {version: "{{ . }}"}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
{{- end }}
