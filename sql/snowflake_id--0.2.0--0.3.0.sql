\echo Use "ALTER EXTENSION snowflake_id UPDATE" to load this file. \quit

-- Inserts go on while this runs, so it must neither alter nor lock the sequence
-- snowflake_internal.high_water. It replaces objects in place, which keeps a DBA's
-- grants on them and views over them.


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

-- Dry runs print calls of it, which may stand in people's migrations.
CREATE OR REPLACE FUNCTION snowflake_internal.rename_partition_index(root regclass, partition regclass, name name) RETURNS void
    AS 'MODULE_PATHNAME', 'snowflake_rename_partition_index' LANGUAGE c VOLATILE PARALLEL UNSAFE;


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

CREATE FUNCTION snowflake_internal.widen_step(step text, columns text[], is_first boolean) RETURNS boolean
    AS 'MODULE_PATHNAME', 'snowflake_widen_step' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_internal.widen_step(text, text[], boolean) IS
    'does one transaction of a step, and tells whether the step needs another';

-- A SET clause would forbid the COMMIT, so the body has no name that a search_path could take over.
CREATE PROCEDURE snowflake_internal.widen(step text, columns text[]) LANGUAGE plpgsql AS $$
DECLARE
    is_first boolean := true;
    goes_on boolean;
BEGIN
    LOOP
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        goes_on := snowflake_internal.widen_step(step, columns, is_first);
        EXIT WHEN goes_on IS NOT TRUE;
        is_first := false;
    END LOOP;
END
$$;
COMMENT ON PROCEDURE snowflake_internal.widen(text, text[]) IS
    'runs a step of an online widening';

CREATE FUNCTION snowflake_internal.fill_shadows() RETURNS trigger
    AS 'MODULE_PATHNAME', 'snowflake_fill_shadows' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_internal.fill_shadows() IS
    'copies the columns that are being widened to the ones that will replace them';

CREATE FUNCTION snowflake_internal.lock_for_widening(columns text[], checksum bigint) RETURNS void
    AS 'MODULE_PATHNAME', 'snowflake_lock_for_widening' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_internal.lock_for_widening(text[], bigint) IS
    'takes the locks of a widening that is not online, and refuses if its script is out of date';

-- A grant on a public function must be enough, whatever the default privileges are. These check
-- the caller's rights themselves.
GRANT EXECUTE ON ROUTINE
    snowflake_internal.widen_step(text, text[], boolean), snowflake_internal.widen(text, text[]),
    snowflake_internal.fill_shadows(), snowflake_internal.lock_for_widening(text[], bigint)
TO PUBLIC;

-- This one is not new, so a DBA may have closed it.
DO $$
BEGIN
    IF proacl IS NULL FROM pg_catalog.pg_proc
        WHERE oid OPERATOR(pg_catalog.=) 'snowflake_internal.rename_partition_index'::pg_catalog.regproc
    THEN
        GRANT EXECUTE ON FUNCTION snowflake_internal.rename_partition_index(regclass, regclass, name) TO PUBLIC;
    END IF;
END $$;


-- The helpers that the library replaces

DROP FUNCTION
    snowflake_internal.as_owner(regclass, text, boolean),
    snowflake_internal.attachment_ddl(text, oid, name, regclass, text),
    snowflake_internal.attachments(regclass, smallint),
    snowflake_internal.breakages(regclass, smallint),
    snowflake_internal.column_obstacles(regclass, smallint),
    snowflake_internal.comment_ddl(text, regclass, oid, integer),
    snowflake_internal.conditions(regclass, text),
    snowflake_internal.convert(regclass, name, boolean, text),
    snowflake_internal.convert_ddl(regclass, smallint, text),
    snowflake_internal.create_partitions(regclass, interval, timestamptz, timestamptz, text, boolean, text),
    snowflake_internal.data_obstacles(regclass, smallint),
    snowflake_internal.deparse(text, name, oid, pg_node_tree),
    snowflake_internal.dependent_views(regclass, smallint),
    snowflake_internal.dependents(regclass, smallint),
    snowflake_internal.drop_partitions(regclass, timestamptz, boolean, text),
    snowflake_internal.findings(regclass, smallint, text),
    snowflake_internal.grant_ddl(regclass),
    snowflake_internal.holds_rows(regclass, name, int8range),
    snowflake_internal.index_ddl(regclass, smallint),
    snowflake_internal.key_column(regclass, name),
    snowflake_internal.key_holders(regclass, smallint),
    snowflake_internal.linked_tables(regclass),
    snowflake_internal.lock_all(regclass[], regclass[], regclass, smallint),
    snowflake_internal.locked_relations(regclass, smallint),
    snowflake_internal.misfits(regclass, smallint, text),
    snowflake_internal.new_default(regclass, smallint),
    snowflake_internal.notes(regclass, smallint),
    snowflake_internal.numeric_distances(regclass, smallint),
    snowflake_internal.old_sequences(regclass, smallint),
    snowflake_internal.partition_key(regclass),
    snowflake_internal.partition_name(regclass, text, name[]),
    snowflake_internal.partition_ranges(regclass),
    snowflake_internal.periods(interval, timestamptz, timestamptz, text),
    snowflake_internal.read_column(regclass, name, text),
    snowflake_internal.rebuild_obstacles(regclass, smallint),
    snowflake_internal.receivers(regclass, name, bigint[], text),
    snowflake_internal.renaming_ddl(regclass, regclass, name),
    snowflake_internal.role_name(oid),
    snowflake_internal.run_ddl(text[], text),
    snowflake_internal.try_condition(regclass, smallint, bigint[], text, text),
    snowflake_internal.try_lock(regclass, integer, boolean),
    snowflake_internal.types_if_widened(regclass, text, oid[], smallint[], oid[]),
    snowflake_internal.unparsable(regclass, smallint),
    snowflake_internal.users_of_view(regclass),
    snowflake_internal.view_ddl(regclass, text, text),
    snowflake_internal.word_pattern(name[]);
DROP TYPE snowflake_internal.finding;
