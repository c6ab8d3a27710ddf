-- name: fix_formats
-- A database or a login may have any defaults, and these decide how values are written and read.
SET LOCAL DateStyle = 'ISO, MDY';
SET LOCAL IntervalStyle = postgres;
SET LOCAL TimeZone = 'UTC';
SET LOCAL bytea_output = hex;
SET LOCAL extra_float_digits = 1;
SET LOCAL standard_conforming_strings = on;
SET LOCAL array_nulls = on;
SET LOCAL quote_all_identifiers = off;

-- name: fix_search_path
-- Our queries name their schema, and an application's own now() must not stand in for Postgres's.
SET LOCAL search_path = pg_catalog, pg_temp;
