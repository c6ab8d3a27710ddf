# An overlay to copy for each environment. See docs/how-to/deploy.md#kubernetes.
#
# Any setting can be a key of the Secrets sendonce-setup and sendonce-worker. To use variables
# instead, leave those Secrets out, and patch `env` or `envFrom` of the container `sendonce`.
#
# Running pods take a changed provider or key from the Secret. Kubernetes can take two minutes to
# update their files, and a changed annotation makes it do so at once:
#
#   kubectl -n mail create secret generic sendonce-worker --from-env-file=worker.env \
#     --dry-run=client -o yaml | kubectl -n mail apply -f -
#   kubectl -n mail annotate pods -l app.kubernetes.io/name=sendonce --overwrite at="$(date +%s)"
#
# If a pod logs that the change needs a restart:
#
#   kubectl -n mail rollout restart deployment/sendonce-worker deployment/sendonce-server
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
      # The pods share no disk, so stored attachments need S3. Also add the keys
      # SENDONCE_ATTACHMENTS__ACCESS_KEY_ID and SENDONCE_ATTACHMENTS__SECRET_ACCESS_KEY to
      # sendonce-worker. If the pods use a service account instead, give the Job the same one.
      # - SENDONCE_ATTACHMENTS__URL=s3://bucket/sendonce

# If one Prometheus holds several installations, add the label `installation` to KEDA's query.
# If Kafka needs TLS or SASL, give the Kafka trigger a TriggerAuthentication.
# Without KEDA, delete the ScaledObject (`$patch: delete`), this patch and the replacements, and
# set the workers' `replicas`.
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
