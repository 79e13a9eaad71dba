# Inputs and outputs in a bucket. The secret distsparse-s3 holds the AWS_* variables.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - target:
      kind: Deployment|Job
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: any
      spec:
        template:
          spec:
            containers:
              - name: main
                # The secret also holds DATA, the bucket's URL, so that no default names a bucket.
                envFrom:
                  - secretRef: {name: distsparse-s3}
  - target:
      kind: NetworkPolicy
    patch: |
      - op: add
        path: /spec/egress/-
        value:
          ports: [{protocol: TCP, port: 443}]
