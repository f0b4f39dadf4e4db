\echo Use "ALTER EXTENSION snowflake_id UPDATE" to load this file. \quit

-- Inserts go on while the upgrade scripts run, so they must neither alter nor lock the sequence
-- snowflake_internal.high_water. They replace objects in place, which keeps a DBA's grants on them and
-- views over them. CREATE FUNCTION looks its symbol up, so no script may name one that the library lacks.


-- Administration

CREATE FUNCTION snowflake_take_over() RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_take_over() IS
    'claims the worker ID for this server, which is a copy of one that is gone for good';

REVOKE ALL ON FUNCTION snowflake_take_over() FROM PUBLIC;


-- Converting a key

CREATE OR REPLACE FUNCTION snowflake_internal.rename_partition_index(root regclass, partition regclass, name name) RETURNS void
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


-- Surveying keys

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

-- An unfinished widening of 0.3.0 has a trigger, extra columns with their checks and indexes, and a mark
-- in the comment of each object that it has left work on.
DO $$
DECLARE
    own record;
BEGIN
    FOR own IN
        SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass) AS statement
        FROM pg_trigger WHERE tgfoid = to_regproc('snowflake_internal.fill_shadows')
        UNION ALL
        SELECT format('ALTER TABLE %s DROP COLUMN %I', attrelid::regclass, attname)
        FROM pg_attribute WHERE attname ~ '^snowflake_widen_[0-9]+$' AND attinhcount = 0 AND (
            attrelid IN (SELECT tgrelid FROM pg_trigger WHERE tgfoid = to_regproc('snowflake_internal.fill_shadows'))
            OR attrelid IN (SELECT conrelid FROM pg_constraint WHERE conname ~ '^snowflake_widen_equal_[0-9]+$'))
    LOOP
        EXECUTE own.statement;
    END LOOP;

    FOR own IN
        SELECT type, identity, substring(description FROM '^snowflake_widen_pending (.*)') AS comment,
            (SELECT format('ALTER TABLE %s VALIDATE CONSTRAINT %I', (pg_identify_object('pg_class'::regclass, conrelid, 0)).identity, conname)
             FROM pg_constraint k WHERE (k.tableoid, k.oid) = (classoid, objoid)) AS validation
        FROM pg_description, pg_identify_object(classoid, objoid, objsubid)
        WHERE description ~ '^snowflake_widen_pending( |$)'
    LOOP
        EXECUTE format('COMMENT ON %s %s IS %L', replace(own.type, 'table ', ''), own.identity, own.comment);
        IF own.type <> 'table column' THEN
            RAISE WARNING 'an unfinished widening has left work on % %', own.type, own.identity
                USING HINT = format('Run %s.', coalesce(own.validation, 'REFRESH MATERIALIZED VIEW ' || own.identity));
        END IF;
    END LOOP;
END
$$;

DROP ROUTINE IF EXISTS snowflake_internal.lock_for_widening, snowflake_internal.widen,
    snowflake_internal.widen_step, snowflake_internal.fill_shadows;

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
    snowflake_internal.widen(text, text[]), snowflake_internal.rewrite(text[], text)
TO PUBLIC;
