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
          projected:
            defaultMode: 0440
            # Optional, as the settings may come from variables instead.
            sources:
              # It marks the workers' attachment store, which takes no file until then.
              - secret:
                  name: sendonce-worker
                  optional: true
                  items:
                    - key: SENDONCE_ATTACHMENTS__URL
                      path: SENDONCE_ATTACHMENTS__URL
                    - key: SENDONCE_ATTACHMENTS__ENDPOINT
                      path: SENDONCE_ATTACHMENTS__ENDPOINT
                    - key: SENDONCE_ATTACHMENTS__REGION
                      path: SENDONCE_ATTACHMENTS__REGION
                    - key: SENDONCE_ATTACHMENTS__ACCESS_KEY_ID
                      path: SENDONCE_ATTACHMENTS__ACCESS_KEY_ID
                    - key: SENDONCE_ATTACHMENTS__SECRET_ACCESS_KEY
                      path: SENDONCE_ATTACHMENTS__SECRET_ACCESS_KEY
                    - key: SENDONCE_ATTACHMENTS__SESSION_TOKEN
                      path: SENDONCE_ATTACHMENTS__SESSION_TOKEN
                    - key: SENDONCE_ATTACHMENTS__ALLOW_PLAINTEXT
                      path: SENDONCE_ATTACHMENTS__ALLOW_PLAINTEXT
              - secret:
                  name: sendonce-setup
                  optional: true
