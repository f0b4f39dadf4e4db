\echo Use "ALTER EXTENSION snowflake_id UPDATE" to load this file. \quit

-- The first link of the chain that leads to the present version. The last link has the rules for all.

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

CREATE FUNCTION snowflake_next_id() RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_next_id() IS
    'a new ID, under a name that frameworks do not take for a sequence';
GRANT EXECUTE ON FUNCTION snowflake_next_id() TO PUBLIC;

DROP FUNCTION
    snowflake_internal.key_column, snowflake_internal.key_holders, snowflake_internal.admits_new_ids,
    snowflake_internal.convert_obstacles, snowflake_internal.convert_ddl, snowflake_internal.convert_notices;


-- Feeds

CREATE FUNCTION snowflake_settled_id() RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_settled_id() IS
    'an ID up to which no row that this statement cannot see will ever commit';

CREATE FUNCTION snowflake_internal.writers(
    OUT pid integer,
    OUT database oid,
    OUT first_id bigint,
    OUT prepared boolean
) RETURNS SETOF record
    AS 'MODULE_PATHNAME', 'snowflake_writers' LANGUAGE c VOLATILE STRICT PARALLEL RESTRICTED ROWS 10;
COMMENT ON FUNCTION snowflake_internal.writers() IS
    'the rows of snowflake_writers';

CREATE VIEW snowflake_writers AS
    SELECT pid, datname AS database, first_id, prepared
    FROM snowflake_internal.writers()
    JOIN pg_catalog.pg_database d ON d.oid OPERATOR(pg_catalog.=) database;
COMMENT ON VIEW snowflake_writers IS 'the open and prepared transactions that have made an ID';

GRANT EXECUTE ON FUNCTION snowflake_settled_id(), snowflake_internal.writers() TO PUBLIC;
GRANT SELECT ON snowflake_writers TO PUBLIC;

-- COPY in batches

CREATE FUNCTION snowflake_internal.generator_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'snowflake_generator_support' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_internal.generator_support(internal) IS
    'lets COPY write in batches although a default is volatile';

ALTER FUNCTION snowflake_nextval() SUPPORT snowflake_internal.generator_support;
ALTER FUNCTION snowflake_next_id() SUPPORT snowflake_internal.generator_support;
ALTER FUNCTION snowflake_counter_nextval(text) SUPPORT snowflake_internal.generator_support;

-- These two are not truly stable. Their last argument is unused, and keeps SQL from calling them.
CREATE FUNCTION snowflake_internal.nextval_for_copy(internal) RETURNS bigint
    AS 'MODULE_PATHNAME', 'snowflake_nextval' LANGUAGE c STABLE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_internal.nextval_for_copy(internal) IS
    'snowflake_nextval, as COPY calls it';

CREATE FUNCTION snowflake_internal.counter_nextval_for_copy(text, internal) RETURNS bigint
    AS 'MODULE_PATHNAME', 'snowflake_counter_nextval' LANGUAGE c STABLE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_internal.counter_nextval_for_copy(text, internal) IS
    'snowflake_counter_nextval, as COPY calls it';


-- Time filters

CREATE FUNCTION snowflake_internal.timestamp_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'snowflake_timestamp_support' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_internal.timestamp_support(internal) IS
    'lets a condition on the time of an ID use an index on the ID';

ALTER FUNCTION snowflake_timestamp(bigint) SUPPORT snowflake_internal.timestamp_support;
ALTER FUNCTION snowflake_timestamp(bigint, text) SUPPORT snowflake_internal.timestamp_support;

CREATE FUNCTION snowflake_internal.id_bound(at timestamptz, is_lower boolean, or_equal boolean)
RETURNS bigint
    AS 'MODULE_PATHNAME', 'snowflake_id_bound_of_timestamptz' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_internal.id_bound(timestamptz, boolean, boolean) IS
    'the first ID after a time or the last before it, or NULL';

CREATE FUNCTION snowflake_internal.id_bound(at timestamptz, is_lower boolean, or_equal boolean, layout text)
RETURNS bigint
    AS 'MODULE_PATHNAME', 'snowflake_id_bound_of_timestamptz' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_internal.id_bound(timestamptz, boolean, boolean, text) IS
    'the first ID after a time or the last before it, or NULL, in the given layout';

CREATE FUNCTION snowflake_internal.id_bound(at timestamp, is_lower boolean, or_equal boolean)
RETURNS bigint
    AS 'MODULE_PATHNAME', 'snowflake_id_bound_of_timestamp' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_internal.id_bound(timestamp, boolean, boolean) IS
    'the first ID after a time or the last before it, or NULL';

CREATE FUNCTION snowflake_internal.id_bound(at timestamp, is_lower boolean, or_equal boolean, layout text)
RETURNS bigint
    AS 'MODULE_PATHNAME', 'snowflake_id_bound_of_timestamp' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_internal.id_bound(timestamp, boolean, boolean, text) IS
    'the first ID after a time or the last before it, or NULL, in the given layout';

CREATE FUNCTION snowflake_internal.id_bound(at date, is_lower boolean, or_equal boolean)
RETURNS bigint
    AS 'MODULE_PATHNAME', 'snowflake_id_bound_of_date' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_internal.id_bound(date, boolean, boolean) IS
    'the first ID after a time or the last before it, or NULL';

CREATE FUNCTION snowflake_internal.id_bound(at date, is_lower boolean, or_equal boolean, layout text)
RETURNS bigint
    AS 'MODULE_PATHNAME', 'snowflake_id_bound_of_date' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_internal.id_bound(date, boolean, boolean, text) IS
    'the first ID after a time or the last before it, or NULL, in the given layout';

-- The planner puts these in place of functions that the user may execute.
GRANT EXECUTE ON FUNCTION
    snowflake_internal.nextval_for_copy(internal), snowflake_internal.counter_nextval_for_copy(text, internal),
    snowflake_internal.id_bound(timestamptz, boolean, boolean),
    snowflake_internal.id_bound(timestamptz, boolean, boolean, text),
    snowflake_internal.id_bound(timestamp, boolean, boolean),
    snowflake_internal.id_bound(timestamp, boolean, boolean, text),
    snowflake_internal.id_bound(date, boolean, boolean),
    snowflake_internal.id_bound(date, boolean, boolean, text)
TO PUBLIC;


-- Converting a key

CREATE FUNCTION snowflake_convert_check(tbl regclass, col name DEFAULT NULL)
RETURNS TABLE (severity text, object text, problem text, hint text)
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_convert_check(regclass, name) IS
    'what blocks the conversion of a key, what it will probably break, and what else to know';

CREATE OR REPLACE FUNCTION snowflake_convert(tbl regclass, col name DEFAULT NULL, dry_run boolean DEFAULT false)
RETURNS SETOF text
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_convert(regclass, name, boolean) IS
    'moves an integer key to snowflake_nextval(), and returns the DDL that does it';

CREATE FUNCTION snowflake_internal.rename_partition_index(root regclass, partition regclass, name name) RETURNS void
    LANGUAGE plpgsql AS 'BEGIN END';
COMMENT ON FUNCTION snowflake_internal.rename_partition_index(regclass, regclass, name) IS
    'gives a name to the part of a partitioned index that is on one partition';


-- Partitions by time

CREATE FUNCTION snowflake_create_partitions(
    tbl regclass,
    every interval,
    until timestamptz,
    since timestamptz DEFAULT now(),
    time_zone text DEFAULT 'UTC',
    dry_run boolean DEFAULT false
) RETURNS SETOF text
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_create_partitions(regclass, interval, timestamptz, timestamptz, text, boolean) IS
    'covers a span of time with partitions by ID, and returns the DDL that does it';

CREATE FUNCTION snowflake_drop_partitions(tbl regclass, before timestamptz, dry_run boolean DEFAULT false)
RETURNS SETOF text
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_drop_partitions(regclass, timestamptz, boolean) IS
    'drops the partitions by ID that end by a time, and returns the DDL that does it';

CREATE FUNCTION snowflake_internal.partitions()
RETURNS TABLE (parent regclass, partition regclass, starts_at timestamptz, ends_at timestamptz)
    AS 'MODULE_PATHNAME', 'snowflake_partitions' LANGUAGE c STABLE PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_internal.partitions() IS
    'the rows of snowflake_partitions';

CREATE VIEW snowflake_partitions AS SELECT * FROM snowflake_internal.partitions();
COMMENT ON VIEW snowflake_partitions IS 'the bounds, as times, of partitions by ID';

GRANT EXECUTE ON FUNCTION snowflake_internal.partitions() TO PUBLIC;
GRANT SELECT ON snowflake_partitions TO PUBLIC;
