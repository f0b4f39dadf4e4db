\echo Use "ALTER EXTENSION snowflake_id UPDATE" to load this file. \quit

-- A link of the chain that leads to the present version. The last link has the rules for all.


-- Feeds

CREATE FUNCTION snowflake_internal.settled_id_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'snowflake_settled_id_support' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_internal.settled_id_support(internal) IS
    'lets snowflake_settled_id notice a partition that its statement''s plan lacks';

ALTER FUNCTION snowflake_settled_id() SUPPORT snowflake_internal.settled_id_support;


-- Converting a key

CREATE OR REPLACE FUNCTION snowflake_convert_check(tbl regclass, col name DEFAULT NULL)
RETURNS TABLE (severity text, object text, problem text, hint text)
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;

CREATE OR REPLACE FUNCTION snowflake_convert(tbl regclass, col name DEFAULT NULL, dry_run boolean DEFAULT false)
RETURNS SETOF text
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;


-- Partitions by time

CREATE OR REPLACE FUNCTION snowflake_create_partitions(
    tbl regclass,
    every interval,
    until timestamptz,
    since timestamptz DEFAULT now(),
    time_zone text DEFAULT 'UTC',
    dry_run boolean DEFAULT false
) RETURNS SETOF text
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;

CREATE OR REPLACE FUNCTION snowflake_drop_partitions(tbl regclass, before timestamptz, dry_run boolean DEFAULT false)
RETURNS SETOF text
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;

CREATE OR REPLACE FUNCTION snowflake_internal.partitions()
RETURNS TABLE (parent regclass, partition regclass, starts_at timestamptz, ends_at timestamptz)
    AS 'MODULE_PATHNAME', 'snowflake_partitions' LANGUAGE c STABLE PARALLEL UNSAFE;

CREATE FUNCTION snowflake_detach_partitions(tbl regclass, before timestamptz, dry_run boolean DEFAULT false)
RETURNS SETOF text
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_detach_partitions(regclass, timestamptz, boolean) IS
    'detaches the partitions by ID that end by a time, and returns the DDL that does it';


-- Surveying keys

CREATE FUNCTION snowflake_internal.keys() RETURNS TABLE (
    name text,
    tbl regclass,
    col text,
    generator text,
    used double precision,
    narrow_columns text[],
    rewrite_bytes bigint
)
    AS 'MODULE_PATHNAME', 'snowflake_keys' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_internal.keys() IS
    'the rows of snowflake_keys';

CREATE VIEW snowflake_keys AS
    SELECT name, tbl, col::pg_catalog.name, generator, used, narrow_columns, rewrite_bytes
    FROM snowflake_internal.keys();
COMMENT ON VIEW snowflake_keys IS 'the generated keys of this database, and how near each is to its end';

GRANT EXECUTE ON FUNCTION snowflake_internal.keys() TO PUBLIC;
GRANT SELECT ON snowflake_keys TO PUBLIC;


-- Widening keys

CREATE FUNCTION snowflake_widen_script(columns text[], online boolean DEFAULT true) RETURNS SETOF text
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_widen_script(text[], boolean) IS
    'the statements that are still needed to make these columns, and all that refer to them, bigint';

CREATE FUNCTION snowflake_widen_abort_script(columns text[]) RETURNS SETOF text
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_widen_abort_script(text[]) IS
    'the statements that remove what an unfinished online widening has added';

-- A DBA may have closed this function already.
DO $$
BEGIN
    IF proacl IS NULL FROM pg_catalog.pg_proc
        WHERE oid OPERATOR(pg_catalog.=) 'snowflake_internal.rename_partition_index'::pg_catalog.regproc
    THEN
        GRANT EXECUTE ON FUNCTION snowflake_internal.rename_partition_index(regclass, regclass, name) TO PUBLIC;
    END IF;
END $$;


-- The helpers that the library replaces. A database that began as 0.1.0 may never have had them.

DROP FUNCTION IF EXISTS
    snowflake_internal.as_owner, snowflake_internal.attachment_ddl, snowflake_internal.attachments,
    snowflake_internal.breakages, snowflake_internal.column_obstacles, snowflake_internal.comment_ddl,
    snowflake_internal.conditions, snowflake_internal.convert, snowflake_internal.convert_ddl,
    snowflake_internal.create_partitions, snowflake_internal.data_obstacles, snowflake_internal.deparse,
    snowflake_internal.dependent_views, snowflake_internal.dependents, snowflake_internal.drop_partitions,
    snowflake_internal.findings, snowflake_internal.grant_ddl, snowflake_internal.holds_rows,
    snowflake_internal.index_ddl, snowflake_internal.key_column, snowflake_internal.key_holders,
    snowflake_internal.linked_tables, snowflake_internal.lock_all, snowflake_internal.locked_relations,
    snowflake_internal.misfits, snowflake_internal.new_default, snowflake_internal.notes,
    snowflake_internal.numeric_distances, snowflake_internal.old_sequences, snowflake_internal.partition_key,
    snowflake_internal.partition_name, snowflake_internal.partition_ranges, snowflake_internal.periods,
    snowflake_internal.read_column, snowflake_internal.rebuild_obstacles, snowflake_internal.receivers,
    snowflake_internal.renaming_ddl, snowflake_internal.role_name, snowflake_internal.run_ddl,
    snowflake_internal.try_condition, snowflake_internal.try_lock, snowflake_internal.types_if_widened,
    snowflake_internal.unparsable, snowflake_internal.users_of_view, snowflake_internal.view_ddl,
    snowflake_internal.word_pattern;
DROP TYPE IF EXISTS snowflake_internal.finding;
