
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
