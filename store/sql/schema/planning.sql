-- Settings for every function that runs with its owner's rights, and so for all that it calls.
--
-- The fixed search path keeps a caller's objects out. The rest fixes the plans: a queue goes from
-- empty to millions of rows between two ANALYZE runs, and a scan that was cheap when it was
-- planned would then stall every claim. All of these functions reach their rows by index.
DO $$
DECLARE
    routine regprocedure;
BEGIN
    FOR routine IN
        SELECT oid FROM pg_proc
        WHERE pronamespace = 'sendonce'::regnamespace AND prosecdef AND proconfig IS NULL
    LOOP
        EXECUTE format(
            'ALTER FUNCTION %s
                SET search_path = sendonce, pg_temp
                SET plan_cache_mode = force_generic_plan
                SET enable_seqscan = off
                SET enable_bitmapscan = off
                SET enable_hashjoin = off
                SET enable_mergejoin = off
                SET enable_material = off
                SET jit = off',
            routine
        );
    END LOOP;
END $$;
