apiVersion: apps/v1
kind: Deployment
metadata:
  name: sendonce-worker
spec:
  # No `replicas`: KEDA owns the number, and each `kubectl apply` would reset it.
  selector:
    matchLabels:
      app.kubernetes.io/component: worker
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: worker
      # With the Prometheus Operator, add a PodMonitor for the port `monitoring` instead.
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # The longest drain: a 30 s lease, 160 s more for a 40 MB mail, and 5 s to leave the group.
      # If you raise lease_seconds, raise this by as much.
      terminationGracePeriodSeconds: 210
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: worker
      containers:
        - name: sendonce
          command: [sendonce, worker]
          envFrom:
            - configMapRef:
                name: sendonce
          env:
            - {name: SENDONCE_MONITORING_HOST, value: 0.0.0.0}
            - {name: SENDONCE_MONITORING_PORT, value: "9464"}
          ports:
            - {name: monitoring, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: monitoring}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: monitoring}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: monitoring}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
      volumes:
        - name: secrets
          secret:
            secretName: sendonce-worker
            defaultMode: 0440
            # The settings may come from variables instead.
            optional: true
