apiVersion: apps/v1
kind: Deployment
metadata:
  name: distsparse-scheduler
spec:
  replicas: 1
  strategy:
    type: Recreate  # Two schedulers behind one Service would split the workers between them.
  selector:
    matchLabels: {app.kubernetes.io/name: distsparse, app.kubernetes.io/component: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/component: scheduler}
    spec:
      containers:
        - name: main
          command: [dask, scheduler]
          # Not the pod's address alone: `kubectl port-forward` connects to its loopback.
          args: [--protocol=tls, --host=0.0.0.0, --port=8786, "--dashboard-address=0.0.0.0:8787"]
          ports:
            - {name: tcp-comm, containerPort: 8786}
            - {name: http-dashboard, containerPort: 8787}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {cpu: "1", memory: 2Gi}
          readinessProbe:
            httpGet: {path: /health, port: http-dashboard}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 12
          livenessProbe:
            httpGet: {path: /health, port: http-dashboard}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
---
apiVersion: v1
kind: Service
metadata:
  name: distsparse-scheduler
spec:
  type: ClusterIP
  selector: {app.kubernetes.io/name: distsparse, app.kubernetes.io/component: scheduler}
  ports:  # The Dask operator looks ports up by these names.
    - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
    - {name: http-dashboard, port: 8787, targetPort: http-dashboard}
