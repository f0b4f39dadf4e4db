\echo Use "ALTER EXTENSION snowflake_id UPDATE" to load this file. \quit

-- Inserts go on while this runs, so it must neither alter nor lock the sequence
-- snowflake_internal.high_water. It replaces objects in place, which keeps a DBA's
-- grants on them and views over them.

CREATE OR REPLACE FUNCTION snowflake_internal.notes(tbl regclass, key smallint)
RETURNS TABLE (object text, problem text, hint text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH holder AS (
        SELECT * FROM snowflake_internal.key_holders(tbl, key)
    ), listed (place, what, hint, rel) AS (
        SELECT 1, 'locked until the transaction ends', 'Set lock_timeout to bound the wait for them.',
            unnest(snowflake_internal.locked_relations(tbl, key))
        UNION
        SELECT 2, 'rewritten', 'Readers and writers wait for as long as that takes.', rel
        FROM holder JOIN pg_class ON oid = rel WHERE narrow AND relkind = 'r'
    )
    (SELECT tbl::text,
         format('tables %s: %s', what,
             string_agg(format('%s (%s)', rel, pg_size_pretty(pg_total_relation_size(rel))), ', ' ORDER BY rel::text)),
         hint
     FROM listed JOIN pg_class ON oid = rel WHERE relkind IN ('r', 'p', 'f')
     GROUP BY place, what, hint ORDER BY place)
    UNION ALL
    SELECT object, format('%s is dropped and made anew', object), hint
    FROM (
        SELECT format('%s %s', lower(kind), view), CASE kind WHEN 'VIEW' THEN 'It keeps its owner, grants and comments.'
            ELSE 'If it is populated, it is refreshed.' END
        FROM snowflake_internal.dependent_views(tbl, key)
        UNION ALL
        SELECT pg_describe_object(catalog, id, 0), 'It keeps its definition and its state.'
        FROM snowflake_internal.attachments(tbl, key)
    ) rebuilt (object, hint)
    UNION ALL
    SELECT label, format(problem, label), hint
    FROM holder JOIN pg_attribute ON (attrelid, attnum) = (rel, num), LATERAL (VALUES
        (attidentity = 'a', 'GENERATED ALWAYS protection of %s ends: an INSERT may then give its own value',
            'Revoke INSERT on the column to forbid that.'),
        (EXISTS (SELECT FROM holder WHERE narrow),
            'prepared statements that return %s or a reference to it must be prepared again',
            'Until then they fail with "cached plan must not change result type". Reconnect the pools.'),
        (true, 'a client''s lastInsertId, currval() and lastval() go stale for %s',
            'Use INSERT ... RETURNING, or snowflake_lastval().'),
        (true, 'old serial keys in %s read as the layout''s epoch, so a retention rule by ID would delete them all',
            'Leave keys below 2^40 out of such a rule.')
    ) note (applies, problem, hint)
    WHERE is_key AND applies
$$;


-- Feeds

CREATE FUNCTION snowflake_internal.settled_id_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'snowflake_settled_id_support' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION snowflake_internal.settled_id_support(internal) IS
    'lets snowflake_settled_id notice a partition that its statement''s plan lacks';

ALTER FUNCTION snowflake_settled_id() SUPPORT snowflake_internal.settled_id_support;
