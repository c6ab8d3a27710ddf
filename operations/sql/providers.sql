-- name: set
SELECT sendonce.set_provider(%(provider)s, %(settings)s, %(actor)s, %(note)s);

-- name: overrides
SELECT name, rate, paused FROM sendonce.providers ORDER BY name;
