# Real mail through any provider, with its settings and keys in the folder `secrets`, where they can
# change without a restart. It goes on top of docker-compose.yml. To switch to it:
#
#   mkdir secrets
#   printf '[providers.main]\nkind = "postmark"\n' > secrets/sendonce.toml
#   echo YOUR-KEY > secrets/SENDONCE_PROVIDERS__MAIN__API_KEY
#   echo COMPOSE_FILE=docker-compose.yml:deploy/compose/live.yml >> .env
#   docker compose up -d
#
# The containers' user, 10001, must be able to read those files. See docs/how-to/deploy.md#compose.
x-from-files: &from-files
  volumes:
    # The folder, since the mount of a single file would not follow an editor's rename.
    - ./secrets:/run/sendonce:ro
  environment:
    SENDONCE_NAMESPACE: sendonce_live
    SENDONCE_DATABASE_URL: postgresql://worker:${WORKER_PASSWORD:-worker}@postgres:5432/sendonce_live
    SENDONCE_CONFIG: /run/sendonce/sendonce.toml
    SENDONCE_SECRETS_DIR: /run/sendonce
    # With a value, these would win over the files.
    SENDONCE_PROVIDERS__MAIN__API_KEY: ""
    SENDONCE_PROVIDERS__MAIN__BASE_URL: ""
    SENDONCE_PROVIDERS__MAIN__WEBHOOK_SECRET: ""

services:
  worker: *from-files
  server: *from-files
  setup:
    environment:
      SENDONCE_NAMESPACE: sendonce_live
      SENDONCE_DATABASE_URL: postgresql://owner:${OWNER_PASSWORD:-owner}@postgres:5432/sendonce_live
      SENDONCE_KAFKA__CONNECTOR_DATABASE_URL: postgresql://debezium:${DEBEZIUM_PASSWORD:-debezium}@postgres:5432/sendonce_live
  welcome:
    environment:
      WELCOME_LIVE: "yes"
  shop:
    environment:
      SHOP_CLOSED: "yes"
