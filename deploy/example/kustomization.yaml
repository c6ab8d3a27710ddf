# An overlay to copy for each environment. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: mail
resources:
  - ../kubernetes

images:
  - name: sendonce
    newName: registry.example/sendonce
    newTag: 0.2.0

configMapGenerator:
  - name: sendonce
    behavior: merge
    literals:
      - SENDONCE_NAMESPACE=shop
      - SENDONCE_KAFKA__BROKERS=kafka.kafka:9092
      - SENDONCE_KAFKA__CONNECT_URL=http://connect.kafka:8083
      # For large attachments:
      # - SENDONCE_ATTACHMENTS__URL=s3://bucket/sendonce

patches:
  - target:
      kind: ScaledObject
    patch: |
      - op: replace
        path: /spec/triggers/1/metadata/serverAddress
        value: http://prometheus-operated.monitoring:9090

# KEDA watches the brokers, group and topic that the settings above give the workers.
replacements:
  - source: {kind: ConfigMap, name: sendonce, fieldPath: data.SENDONCE_KAFKA__BROKERS}
    targets:
      - select: {kind: ScaledObject}
        fieldPaths: [spec.triggers.0.metadata.bootstrapServers]
  - source: {kind: ConfigMap, name: sendonce, fieldPath: data.SENDONCE_NAMESPACE}
    targets:
      - select: {kind: ScaledObject}
        fieldPaths: [spec.triggers.0.metadata.consumerGroup, spec.triggers.0.metadata.topic]
        options: {delimiter: ., index: 0}
