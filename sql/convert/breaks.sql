
-- Converting a table: guessing what will break
--
-- PostgreSQL does not track what a function's body uses, nor a reference that has no
-- foreign key. So this goes by names, and errs towards reporting.

CREATE FUNCTION snowflake_internal.word_pattern(words name[]) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT '(?<!\w)(' || string_agg(regexp_replace(word, '([][\\.*+?^$(){}|])', '\\\1', 'g'), '|') || ')(?!\w)'
    FROM unnest(words) word
$$;
COMMENT ON FUNCTION snowflake_internal.word_pattern(name[]) IS
    'a regular expression that finds any of these names as a whole word';

CREATE FUNCTION snowflake_internal.breakages(tbl regclass, key smallint)
RETURNS TABLE (object text, problem text, hint text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH holder AS (
        SELECT h.*, relname FROM snowflake_internal.key_holders(tbl, key) h JOIN pg_class ON oid = rel
    ), views AS (
        SELECT v.*, relname FROM snowflake_internal.dependent_views(tbl, key) v JOIN pg_class ON oid = view
    ), sequences AS (
        SELECT seq, relname FROM snowflake_internal.old_sequences(tbl, key) JOIN pg_class ON oid = seq
    ), pattern AS MATERIALIZED (
        SELECT snowflake_internal.word_pattern(ARRAY(SELECT relname FROM holder UNION SELECT relname FROM views)) AS tables,
            snowflake_internal.word_pattern(ARRAY(SELECT relname FROM holder WHERE is_key UNION SELECT relname FROM sequences))
                AS source,
            snowflake_internal.word_pattern(ARRAY(SELECT col FROM holder)) AS columns
    ), routine AS MATERIALIZED (
        SELECT p.oid, format('function %s', p.oid::regprocedure) AS object,
            coalesce(pg_get_function_sqlbody(p.oid), prosrc) AS body,
            (coalesce(proallargtypes, proargtypes::oid[]) || prorettype)::regtype[]
                && '{smallint,integer,smallint[],integer[]}' AS has_narrow_signature
        FROM pg_proc p JOIN pg_language l ON l.oid = prolang
        WHERE lanname NOT IN ('c', 'internal')
            AND pronamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
            AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (p.tableoid, p.oid, 'e'))
    )
    SELECT object, format('%s uses an affected table, and has integer arguments, variables or results', object),
        'Make each that can hold the key a bigint.'
    FROM routine, pattern
    WHERE (has_narrow_signature OR body ~* '\m(int|integer|int4|int2|smallint|serial)\M')
        AND (body ~* tables OR oid IN (
            SELECT tgfoid FROM pg_trigger WHERE tgrelid IN (SELECT rel FROM holder UNION SELECT view FROM views)))

    UNION SELECT object, format('%s reads the old sequence, and would attach rows to the wrong parent', object),
        'Use INSERT ... RETURNING, or snowflake_lastval(), in place of currval() and lastval().'
    FROM (
        SELECT object FROM routine, pattern
        WHERE body ~* '\m(currval|lastval)\M' AND (body ~* source OR oid IN (SELECT tgfoid FROM pg_trigger WHERE tgrelid = tbl))
        UNION
        SELECT pg_describe_object(classid, objid, 0)
        FROM sequences JOIN pg_depend ON (refclassid, refobjid, deptype) = ('pg_class'::regclass, seq, 'n')
        WHERE classid <> 'pg_proc'::regclass AND NOT EXISTS (
            SELECT FROM pg_attrdef
            WHERE (tableoid, oid) = (classid, objid) AND pg_get_expr(adbin, adrelid) !~ '\mcurrval\(')
    ) reader

    UNION SELECT object, format('%s casts the key, or a reference to it, to a narrower type', object),
        'Remove the cast, which may have come from a function that takes an integer.'
    FROM pattern, (
        SELECT format('%s %s', lower(kind), view), pg_get_viewdef(view) FROM views
        UNION ALL
        SELECT pg_describe_object(catalog, id, 0), ddl
        FROM snowflake_internal.attachments(tbl, key),
            snowflake_internal.attachment_ddl(kind, id, name, host, 'pg_catalog') ddl
    ) rebuilt (object, definition)
    WHERE definition ~ (columns || '"?\)+::(integer|smallint)\M')

    -- For the key "id" of "categories": category_id, mainCategoryId, categories_id. For "staff_id": manager_staff_id.
    UNION SELECT format('%s.%I', attrelid::regclass, attname),
        format('%s.%I looks like a reference to %s, but has no foreign key and stays %s',
            attrelid::regclass, attname, tbl, atttypid::regtype),
        'If it is one, add a foreign key first, or widen it yourself.'
    FROM holder h,
        LATERAL (SELECT replace(lower(h.relname), '_', ''), replace(lower(col), '_', '')) plain (table_name, key_name),
        LATERAL unnest(ARRAY[
            table_name || key_name, table_name || 'id', regexp_replace(table_name, 's$', 'id'),
            regexp_replace(table_name, 'es$', 'id'), regexp_replace(table_name, 'ies$', 'yid'),
            CASE WHEN key_name ~ '.id$' THEN key_name END]) ending,
        pg_attribute JOIN pg_class c ON c.oid = attrelid
    WHERE is_key AND ending <> table_name AND relkind IN ('r', 'p', 'f') AND attinhcount = 0
        AND atttypid IN ('smallint'::regtype, 'integer'::regtype, 'smallint[]'::regtype, 'integer[]'::regtype)
        AND relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
        AND regexp_replace(replace(lower(attname), '_', ''), 'ids$', 'id') LIKE '%' || ending
        AND (attrelid, attnum) NOT IN (SELECT rel, num FROM holder)
        AND NOT EXISTS (SELECT FROM pg_constraint WHERE contype = 'f' AND conrelid = attrelid AND attnum = ANY (conkey))

    UNION SELECT format('publication %I', pubname),
        format('the subscribers of publication %I halt at the first new ID, unless they have widened %s',
            pubname, string_agg(DISTINCT label, ', ')),
        'Widen those columns on each subscriber first.'
    FROM holder JOIN pg_class c ON c.oid = rel JOIN pg_namespace n ON n.oid = relnamespace
    JOIN pg_publication_tables ON (schemaname, tablename) = (nspname, c.relname)
    WHERE narrow AND type <> 'numeric'::regtype
    GROUP BY pubname
    ORDER BY 1, 2
$$;
COMMENT ON FUNCTION snowflake_internal.breakages(regclass, smallint) IS
    'what will probably fail once a key has 19 digits';
