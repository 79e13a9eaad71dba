apiVersion: apps/v1
kind: Deployment
metadata:
  name: distsparse-worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: distsparse, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
    spec:
      # A block takes up to 30 s, and a worker finishes the ones that it has begun.
      terminationGracePeriodSeconds: 120
      containers:
        - name: main
          command: [dask, worker]
          args:
            - --no-nanny  # The kubelet restarts the worker, and SIGTERM must reach it.
            - --preload=distsparse.jobs.retirement
            - --nthreads=$(CPU_LIMIT)
            - --memory-limit=$(MEMORY_LIMIT)
            - --host=$(POD_IP)
            - --worker-port=8788
            - --no-dashboard
            - --dashboard-address=$(POD_IP):8789
          env:
            - name: CPU_LIMIT
              valueFrom: {resourceFieldRef: {resource: limits.cpu}}
            - name: MEMORY_LIMIT
              valueFrom: {resourceFieldRef: {resource: limits.memory}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            # A model is memory that Dask can neither spill nor wait out: a paused worker would hang.
            - {name: DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE, value: "False"}
          ports:
            - {name: tcp-comm, containerPort: 8788}
            - {name: http-health, containerPort: 8789}
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {cpu: "4", memory: 8Gi}
          readinessProbe:
            httpGet: {path: /health, port: http-health}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 12
          livenessProbe:
            httpGet: {path: /health, port: http-health}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: distsparse-worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: distsparse-worker}
  minReplicas: 2
  maxReplicas: 16
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
  behavior:
    scaleDown:
      # Losing a worker sends a partitioned graph back to its last checkpoint, so shrink late.
      stabilizationWindowSeconds: 900
