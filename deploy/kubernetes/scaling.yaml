apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: sendonce-worker
spec:
  scaleTargetRef:
    name: sendonce-worker
  # Never zero: retries and scheduled mail need a running sweep, and so does the backlog's metric.
  minReplicaCount: 2
  # The default number of partitions.
  maxReplicaCount: 12
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: kafka:9092
        consumerGroup: sendonce.workers
        topic: sendonce.notifications
        offsetResetPolicy: earliest
        lagThreshold: "1000"
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        # Every worker reports the whole installation's backlog.
        query: max(sendonce_actionable_mail)
        threshold: "1000"
