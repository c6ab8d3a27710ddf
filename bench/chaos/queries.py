"""The campaign's SQL."""

from sendonce.store.queries import named_queries

QUERIES = named_queries(__file__, "chaos")
