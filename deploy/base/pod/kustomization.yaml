# What the scheduler, the workers and the Jobs have in common.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

images:
  - name: distsparse
    newName: distsparse  # Where you pushed the image.
    newTag: 0.2.0

labels:
  - pairs:
      app.kubernetes.io/name: distsparse
    includeTemplates: true

patches:
  - path: pod.yaml
    target:
      kind: Deployment|Job
