apiVersion: container.googleapis.com/v1beta1
kind: Cluster
metadata: {name: shop}
spec:
  nodePools:
    - name: ${POOL}
      initialNodeCount: 1
      autoscaling: {enabled: true, minNodeCount: 1, maxNodeCount: 2}
