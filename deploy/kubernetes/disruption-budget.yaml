apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sendonce-worker
spec:
  maxUnavailable: 1
  # A database outage makes every worker unready, and must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: worker
