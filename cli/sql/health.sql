-- Whether the database is well: it answers, and keeps none of our statements waiting.
SELECT NOT EXISTS (
    SELECT FROM pg_stat_activity
    WHERE datname = current_database()
        AND application_name = current_setting('application_name')
        AND state = 'active'
        AND query_start < now() - interval '1 second'
);
