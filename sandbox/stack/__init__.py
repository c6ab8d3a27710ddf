"""Postgres, Kafka and Kafka Connect as private local processes, with no Docker."""
