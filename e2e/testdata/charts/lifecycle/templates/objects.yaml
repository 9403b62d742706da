{{- $name := .Release.Name }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}}
spec:
  replicas: {{ .Values.replicaCount }}
  selector: {matchLabels: {app: {{ $name }}}}
  template:
    metadata:
      labels: {app: {{ $name }}}
      {{- if has "checksum" .Values.features }}
      annotations: {checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum }}}
      {{- end }}
    spec:
      containers: [{name: app, image: "app:{{ .Chart.Version }}"}]
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}}
spec: {type: {{ eq .Chart.Version "1.0.0" | ternary "ClusterIP" "NodePort" }}, selector: {app: {{ $name }}}, ports: [{port: 80}]}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: "{{ $name }}-only-in-{{ .Chart.Version }}"}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: {{ .Release.Namespace }}}}
{{- if has "database" .Values.features }}
{{- $existing := lookup "v1" "Secret" .Release.Namespace $name }}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ $name }}}
data: {password: {{ dig "data" "password" (randAlphaNum 16 | b64enc) $existing }}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ $name }}-db}
spec:
  selector: {matchLabels: {app: {{ $name }}-db}}
  template:
    metadata: {labels: {app: {{ $name }}-db}}
    spec:
      containers: [{name: db, image: "db:1", envFrom: [{secretRef: {name: {{ $name }}}}]}]
  volumeClaimTemplates:
    - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
{{- end }}
{{- if has "keep" .Values.features }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ $name }}-kept-{{ .Chart.Version }}", annotations: {helm.sh/resource-policy: keep}}}
{{- end }}
{{- if has "widget" .Values.features }}
---
{apiVersion: lifecycle.example.com/v1, kind: Widget, metadata: {name: {{ $name }}}, spec: {version: "{{ .Chart.Version }}"}}
{{- end }}
