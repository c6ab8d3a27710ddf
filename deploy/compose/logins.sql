-- psql runs this once, when Postgres first starts on an empty volume.
\getenv owner_password OWNER_PASSWORD
\getenv worker_password WORKER_PASSWORD
\getenv app_password APP_PASSWORD
\getenv debezium_password DEBEZIUM_PASSWORD

-- `sendonce setup` grants each of these what its duty needs.
CREATE ROLE sendonce_application;
CREATE ROLE sendonce_worker;
CREATE ROLE sendonce_connector;
CREATE ROLE sendonce_live_application;
CREATE ROLE sendonce_live_worker;
CREATE ROLE sendonce_live_connector;

-- REPLICATION lets `setup` replace a lost slot.
CREATE ROLE owner LOGIN REPLICATION PASSWORD :'owner_password';
CREATE ROLE worker LOGIN PASSWORD :'worker_password'
    IN ROLE sendonce_worker, sendonce_live_worker;
CREATE ROLE app LOGIN PASSWORD :'app_password'
    IN ROLE sendonce_application, sendonce_live_application;
CREATE ROLE debezium LOGIN REPLICATION PASSWORD :'debezium_password'
    IN ROLE sendonce_connector, sendonce_live_connector;

CREATE DATABASE sendonce OWNER owner;
CREATE DATABASE sendonce_live OWNER owner;

-- For the application's own tables.
\connect sendonce
GRANT CREATE ON SCHEMA public TO app;
\connect sendonce_live
GRANT CREATE ON SCHEMA public TO app;
