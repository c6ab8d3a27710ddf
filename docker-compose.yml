# The whole pipeline on one machine. See docs/how-to/deploy.md#compose.
#
# Set these variables in your shell or in .env. Ports are on 127.0.0.1 only.
#   POSTGRES_PORT  5432    KAFKA_PORT     9092    CONNECT_PORT  8083
#   SERVER_PORT    8000    the HTTP API, webhooks and the console
#   PROVIDER_PORT  8025    the stand-in for Resend, whose /inbox needs no login
#
# Each password defaults to its login's name. They go into URLs, so use only letters and digits.
#   OWNER_PASSWORD     owner, for setup
#   WORKER_PASSWORD    worker, for the workers, the server and their commands
#   APP_PASSWORD       app, for the sample shop and your application
#   DEBEZIUM_PASSWORD  debezium, for Connect, which shows it to whoever asks
#   POSTGRES_PASSWORD  postgres, for you
#
# RESEND_API_KEY switches to real Resend, and to a database and namespace of its own
# (sendonce_live), so that mail meant for the sandbox can never be sent for real.
# deploy/compose/live.yml does the same for any provider, with keys that can change as it runs.
name: sendonce

x-sendonce: &sendonce
  build: .
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-settings: &settings
  SENDONCE_NAMESPACE: sendonce${RESEND_API_KEY:+_live}
  SENDONCE_KAFKA__BROKERS: kafka:19092
  SENDONCE_ATTACHMENTS__URL: /var/lib/sendonce/attachments

# What the workers and the server share.
x-mail-settings: &mail-settings
  <<: *settings
  SENDONCE_DATABASE_URL: postgresql://worker:${WORKER_PASSWORD:-worker}@postgres:5432/sendonce${RESEND_API_KEY:+_live}
  SENDONCE_CONFIG: /etc/sendonce/sandbox.toml
  # These win over that file, unless they are empty.
  SENDONCE_PROVIDERS__MAIN__API_KEY: ${RESEND_API_KEY:-}
  SENDONCE_PROVIDERS__MAIN__BASE_URL: ${RESEND_API_KEY:+https://api.resend.com}
  # The comma alone means no secret, so the sandbox's public one never signs for real mail.
  SENDONCE_PROVIDERS__MAIN__WEBHOOK_SECRET: ${RESEND_API_KEY:+,}${RESEND_WEBHOOK_SECRET:-}

x-mail-volumes: &mail-volumes
  - ./deploy/compose/sandbox.toml:/etc/sendonce/sandbox.toml:ro
  - &attachments attachments:/var/lib/sendonce/attachments

x-patience: &patience
  interval: 5s
  timeout: 15s
  retries: 6
  start_period: 2m

services:
  postgres:
    image: postgres:18-trixie
    restart: unless-stopped
    command:
      - postgres
      - --wal_level=logical
      - --max_slot_wal_keep_size=4GB
      - --max_connections=300
    shm_size: 256mb
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-postgres}
      OWNER_PASSWORD: ${OWNER_PASSWORD:-owner}
      WORKER_PASSWORD: ${WORKER_PASSWORD:-worker}
      APP_PASSWORD: ${APP_PASSWORD:-app}
      DEBEZIUM_PASSWORD: ${DEBEZIUM_PASSWORD:-debezium}
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes:
      - postgres:/var/lib/postgresql
      - ./deploy/compose/logins.sql:/docker-entrypoint-initdb.d/logins.sql:ro
    healthcheck:
      <<: *patience
      # Over TCP, which the temporary server of the first start does not offer.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]

  kafka:
    # Apache publishes no tag that follows a version's fixes, so raise this one by hand.
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      CLUSTER_ID: c2VuZG9uY2UtY29tcG9zZQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INNER://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INNER://kafka:19092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INNER:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INNER
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *patience
      # Each check starts a JVM.
      interval: 15s
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]

  connect:
    image: quay.io/debezium/connect:3.7
    restart: unless-stopped
    depends_on:
      kafka: {condition: service_healthy}
    environment:
      BOOTSTRAP_SERVERS: kafka:19092
      GROUP_ID: connect
      CONFIG_STORAGE_TOPIC: connect.configs
      OFFSET_STORAGE_TOPIC: connect.offsets
      STATUS_STORAGE_TOPIC: connect.status
      OFFSET_FLUSH_INTERVAL_MS: 1000
      HEAP_OPTS: -Xms256m -Xmx768m
      CONNECT_CONFIG_STORAGE_REPLICATION_FACTOR: 1
      CONNECT_OFFSET_STORAGE_REPLICATION_FACTOR: 1
      CONNECT_STATUS_STORAGE_REPLICATION_FACTOR: 1
      # A restarted Connect would otherwise leave the connector unassigned for five minutes.
      CONNECT_SCHEDULED_REBALANCE_MAX_DELAY_MS: 0
    ports: ["127.0.0.1:${CONNECT_PORT:-8083}:8083"]
    healthcheck:
      <<: *patience
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://connect:8083/health"]

  setup:
    <<: *sendonce
    command: [sendonce, setup]
    depends_on:
      postgres: {condition: service_healthy}
      connect: {condition: service_healthy}
    # It marks the store, which takes no file until then.
    volumes: [*attachments]
    environment:
      <<: *settings
      SENDONCE_DATABASE_URL: postgresql://owner:${OWNER_PASSWORD:-owner}@postgres:5432/sendonce${RESEND_API_KEY:+_live}
      SENDONCE_KAFKA__CONNECT_URL: http://connect:8083
      SENDONCE_KAFKA__CONNECTOR_DATABASE_URL: postgresql://debezium:${DEBEZIUM_PASSWORD:-debezium}@postgres:5432/sendonce${RESEND_API_KEY:+_live}

  provider:
    <<: *sendonce
    restart: unless-stopped
    command:
      - python
      - -m
      - sendonce.sandbox.provider
      - --host=0.0.0.0
      - --port=8025
      - --webhook-url=http://server:8000/webhooks/main
    ports: ["127.0.0.1:${PROVIDER_PORT:-8025}:8025"]
    healthcheck:
      <<: *patience
      test:
        - CMD
        - python
        - -c
        - import httpx; httpx.get('http://127.0.0.1:8025/healthz', trust_env=False).raise_for_status()

  worker:
    <<: *sendonce
    restart: unless-stopped
    command: [sendonce, worker]
    # The longest drain: a 30 s lease, 160 s more for a 40 MB mail, and 5 s to leave the group.
    stop_grace_period: 210s
    depends_on:
      setup: {condition: service_completed_successfully}
      provider: {condition: service_healthy}
    volumes: *mail-volumes
    environment:
      <<: *mail-settings
      SENDONCE_MONITORING_HOST: 0.0.0.0
      SENDONCE_MONITORING_PORT: 9464
    healthcheck:
      <<: *patience
      test:
        - CMD
        - python
        - -c
        - import httpx; httpx.get('http://127.0.0.1:9464/readyz', trust_env=False).raise_for_status()

  server:
    <<: *sendonce
    restart: unless-stopped
    command: [sendonce, serve, --host=0.0.0.0, --port=8000]
    stop_grace_period: 25s
    depends_on:
      setup: {condition: service_completed_successfully}
    ports: ["127.0.0.1:${SERVER_PORT:-8000}:8000"]
    volumes: *mail-volumes
    environment: *mail-settings
    healthcheck:
      <<: *patience
      test:
        - CMD
        - python
        - -c
        - import httpx; httpx.get('http://127.0.0.1:8000/healthz', trust_env=False).raise_for_status()

  welcome:
    <<: *sendonce
    command: [python, -m, sendonce.sandbox.welcome]
    depends_on:
      setup: {condition: service_completed_successfully}
    environment:
      # Always the sandbox's database, so that no token for real mail can reach a log.
      SENDONCE_NAMESPACE: sendonce
      SENDONCE_DATABASE_URL: postgresql://worker:${WORKER_PASSWORD:-worker}@postgres:5432/sendonce
      WELCOME_LIVE: ${RESEND_API_KEY:+yes}
      WELCOME_PROVIDER_URL: http://127.0.0.1:${PROVIDER_PORT:-8025}
      WELCOME_SERVER_URL: http://127.0.0.1:${SERVER_PORT:-8000}

  shop:
    <<: *sendonce
    restart: unless-stopped
    command: [python, -m, sendonce.sandbox.shop]
    depends_on:
      # `up --wait` accepts a service that exits only if another one waits for that.
      welcome: {condition: service_completed_successfully}
      provider: {condition: service_healthy}
    environment:
      # Always the sandbox's database.
      SHOP_DATABASE_URL: postgresql://app:${APP_PASSWORD:-app}@postgres:5432/sendonce
      SHOP_PROVIDER_URL: http://provider:8025
      SHOP_CLOSED: ${RESEND_API_KEY:+yes}

volumes:
  postgres:
  kafka:
  attachments:
