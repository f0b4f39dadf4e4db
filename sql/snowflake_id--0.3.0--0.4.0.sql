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

DROP FUNCTION IF EXISTS snowflake_internal.lock_for_widening;

CREATE OR REPLACE FUNCTION snowflake_internal.widen_step(step text, columns text[], is_first boolean) RETURNS boolean
    AS 'MODULE_PATHNAME', 'snowflake_widen_step' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_internal.widen_step(text, text[], boolean) IS
    'does one transaction of a step, and tells whether the step needs another';

-- A SET clause would forbid the COMMIT, so the body has no name that a search_path could take over.
CREATE OR REPLACE PROCEDURE snowflake_internal.widen(step text, columns text[]) LANGUAGE plpgsql AS $$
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

CREATE OR REPLACE FUNCTION snowflake_internal.fill_shadows() RETURNS trigger
    AS 'MODULE_PATHNAME', 'snowflake_fill_shadows' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_internal.fill_shadows() IS
    'copies the columns that are being widened to the ones that will replace them';

CREATE FUNCTION snowflake_internal.rewrite(columns text[], ddl text) RETURNS void
    AS 'MODULE_PATHNAME', 'snowflake_rewrite' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_internal.rewrite(text[], text) IS
    'runs a widening that is not online, unless its DDL is no longer the given one';

-- A grant on a public function must be enough, whatever the default privileges are. These check
-- the caller's rights themselves.
GRANT EXECUTE ON ROUTINE
    snowflake_internal.widen_step(text, text[], boolean), snowflake_internal.widen(text, text[]),
    snowflake_internal.fill_shadows(), snowflake_internal.rewrite(text[], text)
TO PUBLIC;
