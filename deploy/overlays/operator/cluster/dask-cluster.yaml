# kustomization.yaml fills the empty fields in.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: distsparse
  labels: {app.kubernetes.io/name: distsparse}  # The operator copies labels to the pods.
spec:
  scheduler:
    spec: {}
    service:
      type: ClusterIP
      selector: {dask.org/cluster-name: distsparse, dask.org/component: scheduler}
      ports: []
  worker:
    replicas: 2
    spec: {}
---
apiVersion: kubernetes.dask.org/v1
kind: DaskAutoscaler
metadata:
  name: distsparse
  labels: {app.kubernetes.io/name: distsparse}
spec:
  cluster: distsparse
  minimum: 0
  maximum: 16
