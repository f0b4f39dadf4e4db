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


-- Widening keys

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

CREATE OR REPLACE FUNCTION snowflake_internal.lock_for_widening(columns text[], checksum bigint) RETURNS void
    AS 'MODULE_PATHNAME', 'snowflake_lock_for_widening' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_internal.lock_for_widening(text[], bigint) IS
    'takes the locks of a widening that is not online, and refuses if its script is out of date';

-- A grant on a public function must be enough, whatever the default privileges are. These check
-- the caller's rights themselves.
GRANT EXECUTE ON ROUTINE
    snowflake_internal.widen_step(text, text[], boolean), snowflake_internal.widen(text, text[]),
    snowflake_internal.fill_shadows(), snowflake_internal.lock_for_widening(text[], bigint)
TO PUBLIC;
