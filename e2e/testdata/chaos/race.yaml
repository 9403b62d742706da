# Every object shows which run wrote it.
{apiVersion: v1, kind: ConfigMap, metadata: {name: "only-${RUN}"}, data: {run: "${RUN}"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {run: "${RUN}"}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: "web:${RUN}"}]
