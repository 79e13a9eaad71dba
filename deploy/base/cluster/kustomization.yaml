apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - scheduler.yaml
  - workers.yaml
  - network-policy.yaml
components:
  - ../pod
