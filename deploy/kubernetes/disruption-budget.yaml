apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cyp
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # A pod with no model must not block a node's drain.
  selector:
    matchLabels: {app.kubernetes.io/name: cyp, app.kubernetes.io/component: service}
