apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  replicas: "{{ .Values.replicaCount }}"
  only-in-{{ .Chart.Version }}: x
