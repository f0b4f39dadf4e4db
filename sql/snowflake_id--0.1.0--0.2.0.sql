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
