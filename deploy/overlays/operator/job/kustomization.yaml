# One of the Jobs as a DaskJob, which has a cluster of its own for as long as it runs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

nameSuffix: -once

resources:
  - ../cluster
  - ../../volume/jobs  # Or ../../s3/jobs.
  - dask-job.yaml

patches:
  - target:
      kind: Job|CronJob|DaskCluster|DaskAutoscaler
    patch: |
      - op: add
        path: /metadata/annotations
        value: {config.kubernetes.io/local-config: "true"}
  - target: {kind: DaskCluster}
    patch: |
      - {op: replace, path: /spec/worker/replicas, value: 4}
  # The operator starts the job together with its scheduler, and never retries it.
  - target: {kind: Job}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT, value: 600s}

replacements:
  - source: {kind: Job, name: distsparse-classify, fieldPath: spec.template.spec}
    targets:
      - select: {kind: DaskJob}
        fieldPaths: [spec.job.spec]
  - source: {kind: DaskCluster, fieldPath: spec}
    targets:
      - select: {kind: DaskJob}
        fieldPaths: [spec.cluster.spec]
  - source: {kind: DaskJob, fieldPath: metadata.name}
    targets:
      - select: {kind: DaskJob}
        fieldPaths:
          - spec.job.spec.containers.0.env.[name=CLUSTER].value
          - spec.cluster.spec.worker.spec.containers.0.env.[name=CLUSTER].value
          - spec.cluster.spec.scheduler.spec.containers.0.env.[name=CLUSTER].value
          - spec.cluster.spec.scheduler.service.selector.[dask.org/cluster-name]
