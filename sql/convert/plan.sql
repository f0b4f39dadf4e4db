
-- Converting a table: all its statements, in order

-- Rails takes any default that contains "nextval" for a sequence.
CREATE FUNCTION snowflake_internal.new_default(tbl regclass, key smallint) RETURNS regprocedure
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH generator (function, is_for_rails) AS (
        VALUES ($name$@extschema@.snowflake_nextval()$name$::regprocedure, false),
            ($name$@extschema@.snowflake_next_id()$name$, true)
    )
    SELECT function FROM generator
    WHERE is_for_rails = EXISTS (SELECT FROM pg_class WHERE (relname, relkind) = ('ar_internal_metadata', 'r'))
        AND NOT EXISTS (
            SELECT FROM generator g, pg_attrdef
            WHERE (adrelid, adnum) = (tbl, key) AND pg_get_expr(adbin, adrelid) = g.function::text)
$$;
COMMENT ON FUNCTION snowflake_internal.new_default(regclass, smallint) IS
    'the default that a key is to get, or NULL if it has one of ours';

CREATE FUNCTION snowflake_internal.convert_ddl(tbl regclass, key smallint, path text) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH holder AS (
        SELECT * FROM snowflake_internal.key_holders(tbl, key)
    ), views AS (
        SELECT * FROM snowflake_internal.dependent_views(tbl, key)
    ), attachment AS (
        SELECT *, concat(host, kind, name) AS label FROM snowflake_internal.attachments(tbl, key)
    ), step (phase, depth, label, place, ddl) AS (
        SELECT 1, 0, label, 0, CASE kind
            WHEN 'PUBLICATION' THEN format('ALTER PUBLICATION %I DROP TABLE ONLY %s', name, host)
            ELSE format('DROP %s %I ON %s', kind, name, host) END
        FROM attachment
        UNION ALL
        SELECT 2, -depth, view::text, 0, format('DROP %s %s', kind, view) FROM views
        UNION ALL
        SELECT 3, 0, label, 0, format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', tbl, col)
        FROM holder JOIN pg_attribute ON (attrelid, attnum) = (rel, num)
        WHERE is_key AND attidentity <> ''
        UNION ALL
        -- One statement for each table, so that each is rewritten once.
        SELECT 4, coalesce(-max(distance), (rel <> tbl)::integer), rel::text, 0,
            format('ALTER TABLE %s %s', rel,
                string_agg(format('ALTER COLUMN %I TYPE bigint', col), ', ' ORDER BY num))
        FROM holder LEFT JOIN snowflake_internal.numeric_distances(tbl, key) USING (rel)
        WHERE narrow AND NOT inherited GROUP BY rel
        UNION ALL
        SELECT 5, 0, label, 0, format('ALTER TABLE %s ALTER COLUMN %I SET DEFAULT ', tbl, col)
            || snowflake_internal.new_default(tbl, key)
        FROM holder WHERE is_key
        UNION ALL
        -- Frameworks set the sequence to the highest key when they load data.
        SELECT 6, 0, seq::text, 0, format('ALTER SEQUENCE %s AS bigint MAXVALUE 9223372036854775807', seq)
        FROM snowflake_internal.old_sequences(tbl, key) WHERE widens
        UNION ALL
        SELECT 7, 0, '', place, ddl
        FROM snowflake_internal.index_ddl(tbl, key) WITH ORDINALITY restored (ddl, place)
        UNION ALL
        SELECT 7, depth, view::text, place, ddl
        FROM views, snowflake_internal.view_ddl(view, kind, path) WITH ORDINALITY made (ddl, place)
        UNION ALL
        SELECT 8, 0, label, place, ddl
        FROM attachment,
            snowflake_internal.attachment_ddl(kind, id, name, host, path) WITH ORDINALITY made (ddl, place)
        UNION ALL
        -- A partitioned table's ANALYZE covers its partitions.
        SELECT DISTINCT 9, 0, rel::text, 0, format('ANALYZE %s', rel)
        FROM holder JOIN pg_class ON oid = rel WHERE narrow AND NOT relispartition
        UNION ALL
        -- Last, since a refresh must meet the policies again.
        SELECT 10, depth, view::text, place, format(command, view)
        FROM views JOIN pg_class ON oid = view,
            unnest(ARRAY['REFRESH MATERIALIZED VIEW %s', 'ANALYZE %s']) WITH ORDINALITY c (command, place)
        WHERE relkind = 'm' AND relispopulated
    )
    SELECT array_agg(ddl || ';' ORDER BY phase, depth, label COLLATE "C", place)
    FROM step WHERE ddl IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_internal.convert_ddl(regclass, smallint, text) IS
    'the statements that convert a column, or NULL if none are needed';
