{{- range $event := list "pre-install" "post-install" "pre-upgrade" "post-upgrade" "pre-rollback" "post-rollback" "pre-delete" "post-delete" }}
{{- if has $event $.Values.features }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name }}-{{ $event }}
  annotations: {helm.sh/hook: {{ $event }}, helm.sh/hook-delete-policy: "{{ $.Values.hookPolicy }}"}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: job, image: "job:{{ $.Chart.Version }}"}]
{{- end }}
{{- end }}
{{- if has "hook-config" .Values.features }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-hook, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
data: {version: "{{ .Chart.Version }}"}
{{- end }}
