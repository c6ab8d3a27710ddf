apiVersion: apps/v1
kind: Deployment
metadata:
  name: sendonce-server
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: server
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: server
    spec:
      containers:
        - name: sendonce
          command: [sendonce, serve, --host=0.0.0.0, --port=8000]
          envFrom:
            - configMapRef:
                name: sendonce
          ports:
            - {name: http, containerPort: 8000}
          lifecycle:
            # Requests keep coming until the Service has dropped this pod.
            preStop:
              exec:
                command: [sleep, "5"]
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
      volumes:
        - name: secrets
          secret:
            secretName: sendonce-worker
            defaultMode: 0440
            optional: true
---
apiVersion: v1
kind: Service
metadata:
  name: sendonce-server
spec:
  selector:
    app.kubernetes.io/component: server
  ports:
    - {name: http, port: 80, targetPort: http}
