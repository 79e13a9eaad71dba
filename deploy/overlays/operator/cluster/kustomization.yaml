# The plain cluster's pods and Service, moved into a DaskCluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../../volume/cluster  # Or ../../s3/cluster.
  - dask-cluster.yaml

patches:
  - target:
      kind: Deployment|Service|HorizontalPodAutoscaler
    patch: |
      - op: add
        path: /metadata/annotations
        value: {config.kubernetes.io/local-config: "true"}
  # The operator sets this variable, and deletes a retired worker's Deployment by its name.
  - target: {kind: Deployment, name: distsparse-worker}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --name=$(DASK_WORKER_NAME)
  # The operator has no certificate, so it scales through the scheduler's HTTP API.
  - target: {kind: Deployment, name: distsparse-scheduler}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES
          value: >-
            ["distributed.http.scheduler.api", "distributed.http.scheduler.prometheus",
            "distributed.http.scheduler.info", "distributed.http.scheduler.json",
            "distributed.http.health", "distributed.http.statics"]
  - target: {kind: NetworkPolicy}
    patch: |
      - op: add
        path: /spec/ingress/-
        value:
          from:
            - namespaceSelector:
                matchLabels: {kubernetes.io/metadata.name: dask-operator}
              podSelector:
                matchLabels: {app.kubernetes.io/name: dask-kubernetes-operator}
          ports: [{protocol: TCP, port: 8787}]

replacements:
  - source: {kind: Deployment, name: distsparse-scheduler, fieldPath: spec.template.spec}
    targets:
      - select: {kind: DaskCluster}
        fieldPaths: [spec.scheduler.spec]
  - source: {kind: Deployment, name: distsparse-worker, fieldPath: spec.template.spec}
    targets:
      - select: {kind: DaskCluster}
        fieldPaths: [spec.worker.spec]
  - source: {kind: Service, fieldPath: spec.ports}
    targets:
      - select: {kind: DaskCluster}
        fieldPaths: [spec.scheduler.service.ports]
