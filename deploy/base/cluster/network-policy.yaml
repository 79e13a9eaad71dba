apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: distsparse
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: distsparse}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: distsparse}
    # The dashboard and /metrics, for namespaces that you give this label.
    - from:
        - namespaceSelector:
            matchLabels: {distsparse/monitoring: "true"}
      ports:
        - {protocol: TCP, port: 8787}
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: distsparse}
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
