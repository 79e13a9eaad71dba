apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: main
          image: distsparse
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          env:
            - {name: CLUSTER, value: distsparse}
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://$(CLUSTER)-scheduler:8786"}
            - {name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION, value: "True"}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE, value: /etc/distsparse/ca.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT, value: /etc/distsparse/tls.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY, value: /etc/distsparse/tls.key}
            - {name: DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT, value: /etc/distsparse/tls.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY, value: /etc/distsparse/tls.key}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT, value: /etc/distsparse/tls.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY, value: /etc/distsparse/tls.key}
            # Printed links go through `kubectl port-forward`.
            - {name: DASK_DISTRIBUTED__DASHBOARD__LINK, value: "http://localhost:8787/status"}
            # Dask's threads fill the CPU limit. BLAS would start one more for each core of the node.
            - {name: OMP_NUM_THREADS, value: "1"}
            - {name: OPENBLAS_NUM_THREADS, value: "1"}
          volumeMounts:
            - {name: tls, mountPath: /etc/distsparse, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: tls
          secret: {secretName: distsparse-tls, defaultMode: 288}  # 0440
        - name: scratch
          emptyDir: {}
