apiVersion: batch/v1
kind: CronJob
metadata:
  name: distsparse-nightly
  labels: {app.kubernetes.io/name: distsparse, distsparse/job: nightly}
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec: {}  # The Job of the same name in base/jobs/jobs.yaml.
