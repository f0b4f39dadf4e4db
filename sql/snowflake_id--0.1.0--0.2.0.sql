\echo Use "ALTER EXTENSION snowflake_id UPDATE" to load this file. \quit

-- Inserts go on while this runs, so it must neither alter nor lock the sequence
-- snowflake_internal.high_water. It replaces objects in place, which keeps a DBA's
-- grants on them and views over them.

CREATE FUNCTION snowflake_counter_drop(name text) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_counter_drop(text) IS
    'removes a counter from the coordinator';
REVOKE ALL ON FUNCTION snowflake_counter_drop(text) FROM PUBLIC;
COMMENT ON VIEW snowflake_counters IS 'the counters in use on this server';

-- A function's columns cannot change, but a view can gain some.
ALTER FUNCTION snowflake_internal.status() RENAME TO old_status;

CREATE FUNCTION snowflake_internal.status(
    OUT ready boolean,
    OUT problem text,
    OUT hint text,
    OUT worker_id integer,
    OUT worker_id_strategy text,
    OUT layout text,
    OUT layout_ends_at timestamptz,
    OUT lead interval,
    OUT reserved_until timestamptz,
    OUT clock_steps_back bigint,
    OUT throttle_waits bigint,
    OUT lease_expires_at timestamptz,
    OUT coordinator_problem text,
    OUT clock_steps_ahead bigint,
    OUT warning text
)
    AS 'MODULE_PATHNAME', 'snowflake_status' LANGUAGE c VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_internal.status() IS
    'the row of snowflake_status';

CREATE OR REPLACE VIEW snowflake_status AS SELECT * FROM snowflake_internal.status();
GRANT EXECUTE ON FUNCTION snowflake_internal.status() TO PUBLIC;

-- Where a DBA has closed the old function, the new one admits the same roles.
DO $$
DECLARE
    old regprocedure := 'snowflake_internal.old_status()';
    grantee regrole;
BEGIN
    IF pg_catalog.has_function_privilege('public', old, 'EXECUTE') THEN
        RETURN;
    END IF;
    REVOKE ALL ON FUNCTION snowflake_internal.status() FROM PUBLIC;
    FOR grantee IN SELECT (pg_catalog.aclexplode(proacl)).grantee FROM pg_catalog.pg_proc
                   WHERE oid OPERATOR(pg_catalog.=) old::pg_catalog.oid LOOP
        EXECUTE pg_catalog.format('GRANT EXECUTE ON FUNCTION snowflake_internal.status() TO %s', grantee);
    END LOOP;
END $$;

DROP FUNCTION snowflake_internal.old_status();
