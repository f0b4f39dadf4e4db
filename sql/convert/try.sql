
-- Converting a table: trying its expressions on bigint, and on IDs made now
--
-- Those expressions are their owners' code. Even parsing one can run a domain's
-- constraint, and planning a query can run an index's expression. So all of this happens
-- as the owner, in a security-restricted operation.

CREATE FUNCTION snowflake_internal.as_owner(rel regclass, query text, is_ours boolean) RETURNS bigint
    AS 'MODULE_PATHNAME', 'snowflake_as_owner' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_internal.as_owner(regclass, text, boolean) IS
    'the bigint that a query gives when the owner of a table runs it';

CREATE FUNCTION snowflake_internal.types_if_widened(
    rel regclass, statement text, rels oid[], nums smallint[], types oid[]
) RETURNS oid[]
    AS 'MODULE_PATHNAME', 'snowflake_types_if_widened' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_internal.types_if_widened(regclass, text, oid[], smallint[], oid[]) IS
    'the result types of a statement if those columns had those types';

CREATE TYPE snowflake_internal.finding AS (severity text, object text, problem text, hint text, code text);
COMMENT ON TYPE snowflake_internal.finding IS
    'a row of snowflake_convert_check, and the SQLSTATE that snowflake_convert raises for it';

-- Each condition is false, or fails, for a row that an INSERT would refuse.
CREATE FUNCTION snowflake_internal.conditions(rel regclass, path text)
RETURNS TABLE (what text, condition text, nums smallint[], may_look_up boolean)
LANGUAGE sql STABLE ROWS 3 SET search_path = pg_catalog, pg_temp AS $$
    WITH found (what, template, tree, filter) AS (
        SELECT format('check constraint %I', conname), '%s', conbin, NULL::pg_node_tree
        FROM pg_constraint WHERE conrelid = rel AND contype = 'c' AND conislocal
        UNION ALL
        SELECT format('index %s', indexrelid::regclass), NULL, indexprs, indpred
        FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = rel AND NOT relispartition
        UNION ALL
        SELECT format('statistics object %I', stxname), NULL, stxexprs, NULL
        FROM pg_statistic_ext WHERE stxrelid = rel
        UNION ALL
        SELECT format('generated column %I', attname), format(
            CASE WHEN typcategory = 'S' THEN '(%%1$s)::%s::pg_catalog.text OPERATOR(pg_catalog.=) (%%1$s)::pg_catalog.text'
                ELSE 'pg_catalog.num_nulls((%%s)::%s) IS NOT NULL' END,
            replace(format_type(atttypid, atttypmod), '%', '%%')), adbin, NULL
        FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        JOIN pg_type t ON t.oid = atttypid
        WHERE attrelid = rel AND attgenerated <> '' AND attinhcount = 0
    )
    SELECT what,
        format('CASE WHEN (%s) IS NOT FALSE THEN %s END',
            coalesce(snowflake_internal.deparse(path, 'pg_get_expr', rel, filter), 'true'),
            format(coalesce(template, 'pg_catalog.num_nulls(%s) IS NOT NULL'),
                coalesce(snowflake_internal.deparse(path, 'pg_get_expr', rel, tree), '0'))),
        ARRAY(SELECT DISTINCT num[1]::smallint FROM regexp_matches(concat(tree, filter), ':varattno (-?\d+)', 'g') num),
        EXISTS (
            SELECT FROM regexp_matches(tree::text, ':funcid (\d+)', 'g') called JOIN pg_proc ON oid = called[1]::oid
            WHERE provolatile <> 'i' AND pronamespace <> 'pg_catalog'::regnamespace)
    FROM found WHERE concat(tree, filter) <> ''
    UNION ALL
    SELECT format('domain %s', atttypid::regtype),
        format('pg_catalog.num_nulls(%I::%s) IS NOT NULL', attname, atttypid::regtype), ARRAY[attnum], false
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attrelid = rel AND typtype = 'd' AND attinhcount = 0
$$;
COMMENT ON FUNCTION snowflake_internal.conditions(regclass, text) IS
    'what is evaluated for each new row of a table, and the columns that it reads';

-- The other columns are NULL. "code" is the SQLSTATE if the condition fails.
CREATE FUNCTION snowflake_internal.try_condition(
    rel regclass, num smallint, samples bigint[], condition text, path text,
    OUT passed bigint, OUT code text, OUT message text
)
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    query text;
BEGIN
    SELECT format('SELECT pg_catalog.count(*) FROM (VALUES %s) t (%s) WHERE (%s) IS NOT FALSE',
        string_agg(row_values, ', '), min(names), condition)
    INTO query
    FROM unnest(samples) sample, LATERAL (
        SELECT '(' || string_agg(CASE WHEN attnum = num THEN sample || '::bigint'
                WHEN atttypid IN ('smallint'::regtype, 'integer'::regtype) THEN 'NULL::' || atttypid::regtype
                ELSE 'NULL::' || coalesce(nullif(typbasetype, 0), atttypid)::regtype END, ', ' ORDER BY attnum) || ')',
            string_agg(quote_ident(attname), ', ' ORDER BY attnum)
        FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        WHERE attrelid = rel AND attnum > 0 AND (attnum = num OR strpos(condition, quote_ident(attname)) > 0)
    ) r (row_values, names);
    PERFORM set_config('search_path', path, true);
    passed := snowflake_internal.as_owner(rel, query, false);
EXCEPTION WHEN OTHERS OR assert_failure THEN
    code := SQLSTATE;
    message := SQLERRM;
END
$$;
COMMENT ON FUNCTION snowflake_internal.try_condition(regclass, smallint, bigint[], text, text) IS
    'how many sample values of a column meet a condition';

-- Follows new IDs down a partition tree. Where a level is partitioned by something
-- else, or cannot be tried, they may reach any partition. Only the first column of a
-- partition key is considered.
CREATE FUNCTION snowflake_internal.receivers(rel regclass, col name, samples bigint[], path text)
RETURNS TABLE (receiver regclass, num smallint, is_dead_end boolean)
LANGUAGE plpgsql VOLATILE ROWS 3 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    partition_key text;
    width integer;
    partition record;
    reached regclass[];
    placed bigint := 0;
BEGIN
    receiver := rel;
    SELECT attnum INTO num FROM pg_attribute WHERE (attrelid, attname) = (rel, col);
    SELECT CASE WHEN partattrs[0] = num THEN quote_ident(col)
        WHEN partnatts = 1 AND partexprs::text !~ format(':varattno (?!%s )', num)
            THEN snowflake_internal.deparse(path, 'pg_get_expr', rel, partexprs) END, partnatts
    INTO partition_key, width
    FROM pg_partitioned_table WHERE partrelid = rel AND partstrat <> 'h';

    FOR partition IN
        SELECT oid, bound = 'DEFAULT' AS is_default, CASE
            WHEN list IS NOT NULL THEN format('(%s) OPERATOR(pg_catalog.=) ANY (ARRAY[%s]::bigint[])', partition_key, list)
            ELSE concat_ws(' AND ', 'true',
                format('(%s) OPERATOR(pg_catalog.>=) ', partition_key) || nullif(range[1], 'MINVALUE'),
                format('(%s) OPERATOR(pg_catalog.%s) ', partition_key, CASE width WHEN 1 THEN '<' ELSE '<=' END)
                    || nullif(range[2], 'MAXVALUE'))
            END AS condition
        FROM pg_inherits JOIN pg_class ON oid = inhrelid AND relispartition,
            pg_get_expr(relpartbound, oid) bound,
            regexp_replace(substring(bound, '^FOR VALUES IN \((.*)\)$'), 'NULL, |, NULL|NULL', '') list,
            regexp_match(bound, '^FOR VALUES FROM \(([^,)]*).* TO \(([^,)]*)') range
        WHERE inhparent = rel
        ORDER BY is_default, bound
    LOOP
        IF partition_key IS NULL THEN
            reached := reached || partition.oid::regclass;
        ELSIF placed < cardinality(samples) OR width > 1 THEN
            SELECT placed + coalesce(passed, cardinality(samples)), reached || CASE
                WHEN passed IS DISTINCT FROM 0 THEN ARRAY[partition.oid::regclass] END
            INTO placed, reached
            FROM snowflake_internal.try_condition(rel, num, samples, partition.condition, path);
        END IF;
    END LOOP;

    is_dead_end := partition_key IS NOT NULL AND placed < cardinality(samples) AND partition IS NOT NULL;
    RETURN NEXT;
    RETURN QUERY SELECT r.* FROM unnest(reached) child, snowflake_internal.receivers(child, col, samples, path) r;
END
$$;
COMMENT ON FUNCTION snowflake_internal.receivers(regclass, name, bigint[], text) IS
    'the tables of a partition tree that new IDs can reach';

CREATE FUNCTION snowflake_internal.misfits(tbl regclass, key smallint, path text)
RETURNS SETOF snowflake_internal.finding
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    samples bigint[] := ARRAY[@extschema@.snowflake_min_id(now()), @extschema@.snowflake_max_id(now())];
BEGIN
    RETURN QUERY
    WITH holder AS (
        SELECT h.*, relispartition FROM snowflake_internal.key_holders(tbl, key) h JOIN pg_class ON oid = rel
    ), target AS MATERIALIZED (
        -- An inheritance child often holds only old rows.
        SELECT r.*, format('%s.%I', receiver, col) AS label, inherited AND NOT relispartition AS is_child
        FROM holder, snowflake_internal.receivers(rel, col, samples, path) r
        WHERE NOT relispartition
    ), tried AS MATERIALIZED (
        SELECT receiver, label, is_child, what, condition, may_look_up, t.*, nums = ARRAY[num] AS is_alone,
            (snowflake_internal.try_condition(receiver, num, '{1,1}', condition, path)).passed > 0 AS passes_now
        FROM target CROSS JOIN snowflake_internal.conditions(receiver, path),
            LATERAL (SELECT * FROM snowflake_internal.try_condition(receiver, num, samples, condition, path)) t
        WHERE num = ANY (nums)
    ), judged AS (
        SELECT *, CASE
            WHEN passed = 2 THEN NULL
            WHEN code = '42501' THEN 'note'
            -- These show when the condition is parsed for bigint.
            WHEN code !~ '^(22|23|P0)' THEN NULL
            WHEN NOT is_alone AND passes_now IS NOT TRUE THEN NULL
            -- The samples are in no table yet, as a real ID would be.
            WHEN is_child OR may_look_up AND code IS DISTINCT FROM '22003' THEN 'breaks'
            -- Unless it looks at NULLs, other columns' values cannot make it true.
            WHEN is_alone OR code = '22003' OR split_part(condition, ' THEN ', 2) !~ '\m(IS|CASE)\M|\w\(' THEN 'blocks'
            ELSE 'breaks' END AS severity
        FROM tried
    )
    SELECT 'blocks', label, format('new IDs in %s would not fit any partition of %s', label, receiver),
        'Add a partition for them, or a default partition.', '0A000'
    FROM target WHERE is_dead_end
    UNION ALL
    SELECT severity, format('%s on %s', what, receiver),
        format(CASE severity WHEN 'note' THEN 'new IDs in %s could not be tried on %s' ELSE 'new IDs in %s would not fit %s' END,
            label, what) || coalesce(': ' || message, ''),
        'Make it work for any bigint, or drop it.', '0A000'
    FROM judged WHERE severity IS NOT NULL;
END
$$;
COMMENT ON FUNCTION snowflake_internal.misfits(regclass, smallint, text) IS
    'the constraints, indexes and partition bounds that would refuse new IDs';

-- Parses each definition as if the columns were widened. A view's new types then
-- count for the views above it.
CREATE FUNCTION snowflake_internal.unparsable(tbl regclass, key smallint)
RETURNS SETOF snowflake_internal.finding
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    path text := current_setting('search_path');
    rels oid[];
    nums smallint[];
    types oid[];
    results oid[];
    item record;
BEGIN
    SELECT array_agg(rel), array_agg(num), array_agg('bigint'::regtype) INTO rels, nums, types
    FROM snowflake_internal.key_holders(tbl, key) WHERE narrow;
    FOR item IN
        WITH views AS (
            SELECT * FROM snowflake_internal.dependent_views(tbl, key)
        )
        SELECT view AS host, depth, format('%s %s', lower(kind), view) AS object, pg_get_viewdef(view) AS statement
        FROM views
        UNION ALL
        SELECT host, NULL, pg_describe_object(catalog, id, 0), CASE kind
            WHEN 'TRIGGER' THEN pg_get_triggerdef(id)
            WHEN 'RULE' THEN pg_get_ruledef(id)
            ELSE (SELECT format('SELECT %s FROM %s',
                      concat_ws(', ', pg_get_expr(polqual, host), pg_get_expr(polwithcheck, host)), host)
                  FROM pg_policy WHERE oid = id) END
        FROM snowflake_internal.attachments(tbl, key) WHERE kind <> 'PUBLICATION'
        UNION ALL
        SELECT rel, NULL, format('%s on %s', what, rel), format('SELECT %s FROM %s', condition, rel)
        FROM (SELECT unnest(rels)::regclass UNION SELECT view FROM views) r (rel),
            snowflake_internal.conditions(rel, path)
        ORDER BY depth, object
    LOOP
        BEGIN
            results := snowflake_internal.types_if_widened(item.host, item.statement, rels, nums, types);
            SELECT rels || array_agg(attrelid), nums || array_agg(attnum), types || array_agg(results[attnum])
            INTO rels, nums, types
            FROM pg_attribute
            WHERE item.depth IS NOT NULL AND attrelid = item.host AND atttypid <> results[attnum];
        EXCEPTION WHEN insufficient_privilege THEN
            -- Its owner could not make it now, but the caller may.
            NULL;
        WHEN OTHERS THEN
            RETURN NEXT ROW('blocks', item.object, format('%s would not fit bigint: %s', item.object, SQLERRM),
                'Make it work for bigint, or drop it.', '0A000')::snowflake_internal.finding;
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_internal.unparsable(regclass, smallint) IS
    'the definitions that only work on a narrower type than bigint';

-- "aggregate" has %1$I for the column. The query is ours, so the caller may parse it.
CREATE FUNCTION snowflake_internal.read_column(rel regclass, col name, aggregate text) RETURNS bigint
LANGUAGE sql VOLATILE SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
    SELECT snowflake_internal.as_owner(rel, format('SELECT (%s)::bigint FROM %s', format(aggregate, col), rel), true)
$$;
COMMENT ON FUNCTION snowflake_internal.read_column(regclass, name, text) IS
    'an aggregate over all rows of a table';
