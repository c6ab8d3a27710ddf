-- name: replace
-- A sequence, because setting one is seen by every transaction and discards no cached plan.
CREATE SEQUENCE public.seconds_ahead MINVALUE 0;
SELECT setval('public.seconds_ahead', 0);
CREATE OR REPLACE FUNCTION sendonce.clock() RETURNS timestamptz LANGUAGE sql VOLATILE
RETURN clock_timestamp() + pg_sequence_last_value('public.seconds_ahead') * interval '1 second';

-- name: set
SELECT setval('public.seconds_ahead', %(seconds)s);

-- name: leased
SELECT EXISTS (SELECT FROM sendonce.status WHERE state = 'attempting');
