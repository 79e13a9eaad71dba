# List this after the storage component, since it copies the Job as it then stands.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - cron-job.yaml
replacements:
  - source: {kind: Job, name: distsparse-nightly, fieldPath: spec}
    targets:
      - select: {kind: CronJob}
        fieldPaths: [spec.jobTemplate.spec]
