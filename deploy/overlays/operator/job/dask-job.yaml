# kustomization.yaml fills the empty fields in, and adds a suffix to the name.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: distsparse
  labels: {app.kubernetes.io/name: distsparse}
spec:
  job:
    spec: {}
  cluster:
    spec: {}
