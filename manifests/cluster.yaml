# yaml-language-server: $schema=../docs/cluster.schema.json
apiVersion: container.googleapis.com/v1beta1
kind: Cluster
metadata:
  name: demo
  location: us-central1 # a region, so each pool has nodes in three zones
spec:
  ipAllocationPolicy:
    clusterIpv4CidrBlock: /16
    servicesIpv4CidrBlock: /22
  nodePools:
    - name: main
      initialNodeCount: 1 # per zone
      config:
        machineType: e2-small
        diskSizeGb: 30
