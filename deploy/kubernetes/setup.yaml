apiVersion: batch/v1
kind: Job
metadata:
  name: sendonce-setup
spec:
  # A Job cannot be changed, so a finished one makes way for the next `kubectl apply`.
  ttlSecondsAfterFinished: 300
  template:
    metadata:
      labels:
        app.kubernetes.io/component: setup
    spec:
      restartPolicy: Never
      containers:
        - name: sendonce
          command: [sendonce, setup]
          envFrom:
            - configMapRef:
                name: sendonce
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 512Mi}
      volumes:
        - name: secrets
          secret:
            secretName: sendonce-setup
            defaultMode: 0440
            # The settings may come from variables instead.
            optional: true
