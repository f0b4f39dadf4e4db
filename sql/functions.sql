\echo Use "CREATE EXTENSION snowflake_id" to load this file. \quit

-- Rails's schema.rb creates this schema before the extension. Whoever made it could put
-- anything in it later, so it is replaced, never adopted.
DO $$
BEGIN
    IF pg_catalog.to_regnamespace('snowflake_internal') IS NOT NULL THEN
        DROP SCHEMA snowflake_internal RESTRICT;
    END IF;
EXCEPTION WHEN dependent_objects_still_exist THEN
    RAISE duplicate_schema USING MESSAGE = 'schema "snowflake_internal" already exists, and is not empty',
        HINT = 'If it holds the plain edition, move by a dump and a restore, as the manual says. Otherwise rename it.';
END $$;

CREATE SCHEMA snowflake_internal;
COMMENT ON SCHEMA snowflake_internal IS 'internals of the snowflake_id extension';

-- Upgrade scripts must never alter this sequence. That would give it a new
-- file, and a rollback would bring back a mark under IDs made meanwhile.
CREATE SEQUENCE snowflake_internal.high_water AS bigint MINVALUE 0 START 0;
COMMENT ON SEQUENCE snowflake_internal.high_water IS
    'a time above every ID made in this database, and the fingerprint of their layout';
SELECT pg_catalog.pg_extension_config_dump('snowflake_internal.high_water', '');

-- Without these, pg_dump fails for a database owner who is no superuser.
GRANT USAGE ON SCHEMA snowflake_internal TO PUBLIC;
GRANT SELECT ON SEQUENCE snowflake_internal.high_water TO PUBLIC;


-- Making IDs

CREATE FUNCTION snowflake_nextval() RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_nextval() IS
    'a new ID';

CREATE FUNCTION snowflake_next_id() RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_next_id() IS
    'a new ID, under a name that frameworks do not take for a sequence';

CREATE FUNCTION snowflake_batch(count integer) RETURNS SETOF bigint
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_batch(integer) IS
    'that many new IDs, in increasing order';

CREATE FUNCTION snowflake_lastval() RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_lastval() IS
    'the last ID that this session made';


-- IDs and their parts

CREATE FUNCTION snowflake_parse(
    id bigint,
    OUT created_at timestamptz,
    OUT worker_id integer,
    OUT datacenter_id integer,
    OUT machine_id integer,
    OUT sequence integer
)
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_parse(bigint) IS
    'the parts of an ID';

CREATE FUNCTION snowflake_parse(
    id bigint,
    layout text,
    OUT created_at timestamptz,
    OUT worker_id integer,
    OUT datacenter_id integer,
    OUT machine_id integer,
    OUT sequence integer
)
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_parse(bigint, text) IS
    'the parts of an ID, in the given layout';

CREATE FUNCTION snowflake_timestamp(id bigint) RETURNS timestamptz
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_timestamp(bigint) IS
    'the time of an ID';

CREATE FUNCTION snowflake_timestamp(id bigint, layout text) RETURNS timestamptz
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_timestamp(bigint, text) IS
    'the time of an ID, in the given layout';

CREATE FUNCTION snowflake_worker_id(id bigint) RETURNS integer
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_worker_id(bigint) IS
    'the worker that made an ID';

CREATE FUNCTION snowflake_worker_id(id bigint, layout text) RETURNS integer
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_worker_id(bigint, text) IS
    'the worker that made an ID, in the given layout';

CREATE FUNCTION snowflake_min_id(at timestamptz) RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_min_id(timestamptz) IS
    'the lowest ID of the tick that holds a time';

CREATE FUNCTION snowflake_min_id(at timestamptz, layout text) RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_min_id(timestamptz, text) IS
    'the lowest ID of the tick that holds a time, in the given layout';

CREATE FUNCTION snowflake_max_id(at timestamptz) RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_max_id(timestamptz) IS
    'the highest ID of the tick that holds a time';

CREATE FUNCTION snowflake_max_id(at timestamptz, layout text) RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_max_id(timestamptz, text) IS
    'the highest ID of the tick that holds a time, in the given layout';

CREATE FUNCTION snowflake_make(created_at timestamptz, worker_id integer, sequence integer) RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_make(timestamptz, integer, integer) IS
    'the ID with these parts';

CREATE FUNCTION snowflake_make(
    created_at timestamptz,
    worker_id integer,
    sequence integer,
    layout text
) RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_make(timestamptz, integer, integer, text) IS
    'the ID with these parts, in the given layout';


-- Other forms of an ID

CREATE FUNCTION snowflake_format(id bigint) RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_format(bigint) IS
    'an ID as UTC time, worker and sequence';

CREATE FUNCTION snowflake_format(id bigint, layout text) RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_format(bigint, text) IS
    'an ID as UTC time, worker and sequence, in the given layout';

CREATE FUNCTION snowflake_encode(id bigint, format text DEFAULT 'base32') RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_encode(bigint, text) IS
    'an ID as base32 or base62 text that sorts like it';

CREATE FUNCTION snowflake_decode(encoded text, format text DEFAULT 'base32') RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_decode(text, text) IS
    'the ID in base32 or base62 text';

CREATE FUNCTION snowflake_to_uuid(id bigint) RETURNS uuid
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_to_uuid(bigint) IS
    'an ID as a version 7 UUID';

CREATE FUNCTION snowflake_to_uuid(id bigint, layout text) RETURNS uuid
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_to_uuid(bigint, text) IS
    'an ID as a version 7 UUID, in the given layout';

CREATE FUNCTION snowflake_from_uuid(uuid uuid) RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_from_uuid(uuid) IS
    'the ID in a UUID from snowflake_to_uuid';

CREATE FUNCTION snowflake_from_uuid(uuid uuid, layout text) RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_from_uuid(uuid, text) IS
    'the ID in a UUID from snowflake_to_uuid, in the given layout';

CREATE FUNCTION snowflake_encrypt(id bigint, key bytea) RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_encrypt(bigint, bytea) IS
    'an ID encrypted with FF1 under the given key';

CREATE FUNCTION snowflake_encrypt(id bigint) RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_encrypt(bigint) IS
    'an ID encrypted with FF1 under the key in snowflake_id.key_file';

CREATE FUNCTION snowflake_decrypt(id bigint, key bytea) RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_decrypt(bigint, bytea) IS
    'an encrypted ID decrypted with FF1 under the given key';

CREATE FUNCTION snowflake_decrypt(id bigint) RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_decrypt(bigint) IS
    'an encrypted ID decrypted with FF1 under the key in snowflake_id.key_file';


-- Administration

CREATE FUNCTION snowflake_advance(id bigint) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_advance(bigint) IS
    'makes every later ID exceed this one';

CREATE FUNCTION snowflake_reset() RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_reset() IS
    'clears the high-water mark and layout fingerprint of this database';

CREATE FUNCTION snowflake_take_over() RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_take_over() IS
    'claims the worker ID for this server, which is a copy of one that is gone for good';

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

CREATE VIEW snowflake_status AS SELECT * FROM snowflake_internal.status();
COMMENT ON VIEW snowflake_status IS 'whether this server can make IDs in this database, and why not';


-- Counters

CREATE FUNCTION snowflake_counter_create(
    name text,
    start bigint DEFAULT 1,
    step integer DEFAULT 1000
) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_counter_create(text, bigint, integer) IS
    'creates a counter in the coordinator';

CREATE FUNCTION snowflake_counter_drop(name text) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_counter_drop(text) IS
    'removes a counter from the coordinator';

CREATE FUNCTION snowflake_counter_nextval(name text) RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_counter_nextval(text) IS
    'the next number of a counter';

CREATE FUNCTION snowflake_counter_reserve(name text, count bigint) RETURNS int8range
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_counter_reserve(text, bigint) IS
    'takes a whole range of numbers from a counter';

CREATE FUNCTION snowflake_internal.counters(
    OUT name text,
    OUT step bigint,
    OUT current_step bigint,
    OUT next_value bigint,
    OUT cached bigint,
    OUT fetches bigint,
    OUT problem text
) RETURNS SETOF record
    AS 'MODULE_PATHNAME', 'snowflake_counters' LANGUAGE c VOLATILE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_internal.counters() IS
    'the rows of snowflake_counters';

CREATE VIEW snowflake_counters AS SELECT * FROM snowflake_internal.counters();
COMMENT ON VIEW snowflake_counters IS 'the counters in use on this server';


-- Privileges

-- Stated although it is the default, which ALTER DEFAULT PRIVILEGES may have
-- changed: a role that may insert must be able to evaluate a column's default.
GRANT EXECUTE ON FUNCTION
    snowflake_nextval(), snowflake_next_id(), snowflake_counter_nextval(text),
    snowflake_internal.status(), snowflake_internal.counters()
TO PUBLIC;
GRANT SELECT ON snowflake_status, snowflake_counters TO PUBLIC;

-- These move the IDs of every database, or waive uniqueness.
REVOKE ALL ON FUNCTION snowflake_advance(bigint), snowflake_reset(), snowflake_take_over() FROM PUBLIC;

-- Whoever can call these has the use of the key.
REVOKE ALL ON FUNCTION snowflake_encrypt(bigint), snowflake_decrypt(bigint) FROM PUBLIC;

-- These fill the coordinator, or use up or remove a counter for the whole fleet.
REVOKE ALL ON FUNCTION
    snowflake_counter_create(text, bigint, integer), snowflake_counter_reserve(text, bigint),
    snowflake_counter_drop(text)
FROM PUBLIC;
