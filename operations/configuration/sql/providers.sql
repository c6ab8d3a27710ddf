-- name: set
-- In the order in which workers lock the providers' meters.
SELECT sendonce.set_provider(key, value, %(actor)s, %(note)s)
FROM jsonb_each(%(wanted)s)
ORDER BY 'provider ' || key;

-- name: overrides
SELECT name, rate, paused FROM sendonce.providers ORDER BY name;
