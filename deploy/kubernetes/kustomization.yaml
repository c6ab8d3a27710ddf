# A base to build an overlay on. See docs/how-to/deploy.md#kubernetes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - setup.yaml
  - worker.yaml
  - server.yaml
  - disruption-budget.yaml
  - scaling.yaml

labels:
  - pairs:
      app.kubernetes.io/name: sendonce
    includeSelectors: true

patches:
  - path: pod.yaml
    target:
      kind: Deployment|Job

# No SENDONCE_NAMESPACE: each environment must choose its own.
configMapGenerator:
  - name: sendonce
    literals:
      - SENDONCE_SECRETS_DIR=/etc/sendonce/secrets
