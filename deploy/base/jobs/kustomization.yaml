apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - jobs.yaml
components:
  - ../pod
patches:
  - path: defaults.yaml
    target:
      kind: Job
