# Only the first version has these. The claim is protected, and the others are pruned.
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: old}, data: {version: first}}
---
{apiVersion: v1, kind: Service, metadata: {name: old}, spec: {clusterIP: None}}
