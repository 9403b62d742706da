apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  GREETING: Hello from gkeup
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
spec:
  backoffLimit: 1
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: busybox:1.37
          command: [echo, the schema is up to date]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    config.kubernetes.io/depends-on: Job/migrate # written once the Job has completed
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      initContainers:
        - name: render
          image: busybox:1.37
          command: [sh, -c, 'echo "$GREETING" > /site/index.html']
          envFrom:
            - configMapRef: {name: web} # so a new greeting restarts the pods
          volumeMounts:
            - {name: site, mountPath: /site}
      containers:
        - name: web
          image: busybox:1.37
          command: [httpd, -f, -p, "8080", -h, /site]
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /, port: http}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
          volumeMounts:
            - {name: site, mountPath: /site}
      volumes:
        - name: site
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  type: LoadBalancer
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: http}
