{{- range $event := .Values.HookEvents }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Values.Name }}-{{ $event }}
  annotations:
    helm.sh/hook: {{ $event }}
    helm.sh/hook-delete-policy: before-hook-creation{{ if $.Values.DeletesHooks }},hook-succeeded{{ end }}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: job, image: "job:{{ if eq $event "pre-delete" }}{{ $.Values.BackupVersion }}{{ else }}{{ $.Values.Version }}{{ end }}"}
{{- end }}
