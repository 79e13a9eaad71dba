# No overlay includes this claim, so that deleting an overlay never deletes the data.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: distsparse-data
spec:
  accessModes: [ReadWriteMany]
  # Name a storageClassName here if the default class cannot be shared between nodes.
  resources:
    requests:
      storage: 100Gi
