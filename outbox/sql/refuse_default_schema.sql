-- A schema with the login's own name comes first in its search path.
DO $$
BEGIN
    IF current_user = 'sendonce' AND strpos(current_setting('search_path'), '$user') > 0
        AND NOT EXISTS (
            SELECT FROM pg_tables WHERE (schemaname, tablename) = ('sendonce', 'schema_version')
        )
    THEN
        RAISE 'This login is named sendonce, so its new tables would go into sendonce''s schema, '
            'and sendonce''s tables would hide its own. Use another login, or first run: '
            'ALTER ROLE sendonce SET search_path = public';
    END IF;
END $$;
