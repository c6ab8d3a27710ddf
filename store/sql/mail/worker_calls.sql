-- What a worker calls. Each is one autocommitted statement that commits before it answers, so a
-- worker that freezes mid-reply holds no lock. Each also sets its own isolation level, since the
-- application's database may default to a stricter one and PgBouncer keeps no session settings.

CREATE PROCEDURE worker_join(worker jsonb, remembered jsonb, OUT answer jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    answer := sendonce.join_database(worker, remembered);
    COMMIT;
END $$;

CREATE PROCEDURE worker_claim(
    worker jsonb,
    token uuid,
    offered uuid[],
    recover boolean,
    slots integer,
    OUT answer jsonb,
    OUT leases json,
    OUT contents text[]
)
LANGUAGE plpgsql AS $$
DECLARE
    taken sendonce.lease[];
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SELECT * INTO taken, answer FROM sendonce.claim(worker, token, offered, recover, slots);
    COMMIT;
    -- Even a read, if serializable, can abort an application's transaction that enqueues.
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    contents := sendonce.small_contents(taken);
    leases := to_json(coalesce(taken, '{}'));
END $$;

CREATE PROCEDURE worker_start(worker jsonb, prepared jsonb, rendered jsonb, OUT answer jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    answer := sendonce.start_prepared(worker, prepared, rendered);
    COMMIT;
END $$;

CREATE PROCEDURE worker_record(worker jsonb, number bigint, results json, OUT answer jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    answer := to_jsonb(sendonce.record_group(
        worker,
        number,
        ARRAY(SELECT result FROM json_populate_recordset(NULL::sendonce.result, results) AS result)
    ));
    COMMIT;
END $$;

CREATE PROCEDURE worker_release(worker jsonb, token uuid)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    PERFORM sendonce.release_claim(worker, token);
END $$;

CREATE PROCEDURE worker_check(worker jsonb, result json, OUT answer jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    answer := to_jsonb(ARRAY(
        SELECT sendonce.record_check(worker, json_populate_record(NULL::sendonce.result, result))
    ));
    COMMIT;
END $$;

CREATE PROCEDURE worker_sweep(worker jsonb, OUT answer jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    answer := sendonce.sweep(worker);
    COMMIT;
END $$;

CREATE PROCEDURE worker_take_lookups(provider text, OUT answer jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    answer := sendonce.take_lookups(provider);
    COMMIT;
END $$;

CREATE PROCEDURE worker_book_lookup(worker jsonb, provider text, OUT answer jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    answer := sendonce.book_lookup(worker, provider);
    COMMIT;
END $$;

CREATE PROCEDURE worker_record_lookups(provider text, proofs jsonb, missed uuid[], failure text)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    PERFORM sendonce.record_lookups(provider, proofs, missed, failure);
    COMMIT;
END $$;
