# $(DATA) is the shared volume or the bucket. Edit the arguments, and apply one Job by its label.
apiVersion: batch/v1
kind: Job
metadata:
  name: distsparse-convert
  labels: {distsparse/job: convert}
spec:
  template:
    spec:
      containers:
        - name: main
          args: [convert, $(DATA)/queries.csv, -o, $(DATA)/queries.zarr]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: distsparse-fit
  labels: {distsparse/job: fit}
spec:
  template:
    spec:
      containers:
        - name: main
          args: [fit, $(DATA)/train.csv, -o, $(DATA)/model.zarr]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: distsparse-classify
  labels: {distsparse/job: classify}
spec:
  template:
    spec:
      containers:
        - name: main
          args: [classify, $(DATA)/train.csv, $(DATA)/queries.csv, -o, $(DATA)/classified.zarr]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: distsparse-cluster
  labels: {distsparse/job: cluster}
spec:
  template:
    spec:
      containers:
        - name: main
          args: [cluster, $(DATA)/partly-labelled.csv, -o, $(DATA)/clustered.zarr]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: distsparse-export
  labels: {distsparse/job: export}
spec:
  template:
    spec:
      containers:
        - name: main
          args: [export, $(DATA)/classified.zarr, -o, $(DATA)/classified.csv]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: distsparse-report
  labels: {distsparse/job: report}
spec:
  template:
    spec:
      containers:
        - name: main
          args: [report, $(DATA)/classified.zarr, -o, $(DATA)/classified.html]
---
# Never applied itself: components/nightly copies it into the CronJob.
apiVersion: batch/v1
kind: Job
metadata:
  name: distsparse-nightly
  annotations: {config.kubernetes.io/local-config: "true"}
spec:
  template:
    spec:
      containers:
        - name: main
          # Each night has its own output, which that night's retries resume.
          args: [classify, $(DATA)/model.zarr, $(DATA)/queries.zarr, -o, $(DATA)/$(JOB).zarr]
          env:
            - name: JOB
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}}
