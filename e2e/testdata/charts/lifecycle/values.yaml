replicaCount: 1
features: []
hookPolicy: before-hook-creation
