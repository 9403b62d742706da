apiVersion: v1
kind: Secret
metadata: {name: {{ .Values.Name }}}
data: {password: {{ randAlphaNum 16 | b64enc }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Values.Name }}}
data: {version: "{{ .Values.Version }}"}
{{- if eq .Values.Name "db" }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 1
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers:
        - {name: app, image: "db:1", envFrom: [{secretRef: {name: db}}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
{{- else }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Values.Name }}
  {{- if .Values.KeepsClaim }}
  annotations: {helm.sh/resource-policy: keep}
  {{- end }}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
{{- end }}
