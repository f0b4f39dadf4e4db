
-- Feeds

CREATE FUNCTION snowflake_settled_id() RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_settled_id() IS
    'an ID up to which no row that this statement cannot see will ever commit';

CREATE FUNCTION snowflake_internal.settled_id_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'snowflake_settled_id_support' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_internal.settled_id_support(internal) IS
    'lets snowflake_settled_id notice a partition that its statement''s plan lacks';

ALTER FUNCTION snowflake_settled_id() SUPPORT snowflake_internal.settled_id_support;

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
