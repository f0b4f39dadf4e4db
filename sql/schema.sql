-- Converting a key

CREATE FUNCTION snowflake_convert_check(tbl regclass, col name DEFAULT NULL)
RETURNS TABLE (severity text, object text, problem text, hint text)
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_convert_check(regclass, name) IS
    'what blocks the conversion of a key, what it will probably break, and what else to know';

CREATE FUNCTION snowflake_convert(tbl regclass, col name DEFAULT NULL, dry_run boolean DEFAULT false)
RETURNS SETOF text
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_convert(regclass, name, boolean) IS
    'moves an integer key to snowflake_nextval(), and returns the DDL that does it';

-- The manual has shown calls of it, so they may stand in people's migrations.
CREATE FUNCTION snowflake_internal.rename_partition_index(root regclass, partition regclass, name name) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own regclass := indexrelid FROM pg_index, pg_partition_ancestors(indexrelid) WHERE (indrelid, relid) = (partition, root);
    other regclass := c.oid FROM pg_class c JOIN pg_class p USING (relnamespace)
        WHERE (p.oid, c.relname) = (own, name) AND c.relkind IN ('i', 'I');
BEGIN
    IF other <> own THEN
        EXECUTE format('ALTER INDEX %s RENAME TO renamed_%s', other, other::oid);
    END IF;
    IF own IS DISTINCT FROM other THEN
        EXECUTE format('ALTER INDEX %s RENAME TO %I', own, name);
    END IF;
END $$;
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

CREATE FUNCTION snowflake_internal.narrow_references()
RETURNS TABLE (name text, tbl regclass, col text, probable_key text, used double precision)
    AS 'MODULE_PATHNAME', 'snowflake_references' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_internal.narrow_references() IS
    'the rows of snowflake_references';

CREATE VIEW snowflake_references AS
    SELECT name, tbl, col::pg_catalog.name, probable_key, used FROM snowflake_internal.narrow_references();
COMMENT ON VIEW snowflake_references IS 'the narrow columns that may hold a key, but have no foreign key';

GRANT EXECUTE ON FUNCTION snowflake_internal.narrow_references() TO PUBLIC;
GRANT SELECT ON snowflake_references TO PUBLIC;


-- Widening keys

CREATE FUNCTION snowflake_widen_script(columns text[], online boolean DEFAULT true) RETURNS SETOF text
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_widen_script(text[], boolean) IS
    'the statements that are still needed to make these columns, and all that refer to them, bigint';

CREATE FUNCTION snowflake_widen_abort_script(columns text[]) RETURNS SETOF text
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_widen_abort_script(text[]) IS
    'the statements that remove what an unfinished online widening has added';

CREATE PROCEDURE snowflake_internal.widen(step text, columns text[])
    AS 'MODULE_PATHNAME', 'snowflake_widen' LANGUAGE c;
COMMENT ON PROCEDURE snowflake_internal.widen(text, text[]) IS
    'runs a step of an online widening';

CREATE FUNCTION snowflake_internal.mirror() RETURNS trigger
    AS 'MODULE_PATHNAME', 'snowflake_mirror' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_internal.mirror() IS
    'repeats a write in the hidden copy of a table that is being widened';

REVOKE ALL ON FUNCTION snowflake_internal.mirror() FROM PUBLIC;

CREATE FUNCTION snowflake_internal.widenings() RETURNS TABLE (tbl regclass, step text, done double precision)
    AS 'MODULE_PATHNAME', 'snowflake_widenings' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_internal.widenings() IS
    'the rows of snowflake_widenings';

CREATE VIEW snowflake_widenings AS SELECT * FROM snowflake_internal.widenings();
COMMENT ON VIEW snowflake_widenings IS 'the tables that are being widened online, and how far each has come';

GRANT EXECUTE ON FUNCTION snowflake_internal.widenings() TO PUBLIC;
GRANT SELECT ON snowflake_widenings TO PUBLIC;

CREATE FUNCTION snowflake_internal.rewrite(columns text[], ddl text) RETURNS void
    AS 'MODULE_PATHNAME', 'snowflake_rewrite' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_internal.rewrite(text[], text) IS
    'runs a widening that is not online, unless its DDL is no longer the given one';

-- A grant on a public function must be enough, whatever the default privileges are. These check
-- the caller's rights themselves.
GRANT EXECUTE ON ROUTINE
    snowflake_internal.rename_partition_index(regclass, regclass, name),
    snowflake_internal.widen(text, text[]), snowflake_internal.rewrite(text[], text)
TO PUBLIC;
