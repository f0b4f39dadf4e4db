
-- Converting a table: finding what a conversion touches
--
-- The functions of a conversion fix their search_path, so that a regclass prints
-- qualified and quoted. Users' own code must see the caller's, which they pass on as
-- the argument "path".

CREATE FUNCTION snowflake_internal.key_column(tbl regclass, col name) RETURNS smallint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found_columns smallint[];
BEGIN
    IF tbl IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'tbl must not be null', HINT = 'Pass a table.';
    ELSIF NOT EXISTS (SELECT FROM pg_class WHERE oid = tbl AND relkind IN ('r', 'p')) THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a table', tbl),
            HINT = 'Pass an ordinary or a partitioned table.';
    END IF;

    IF col IS NULL THEN
        SELECT conkey INTO found_columns FROM pg_constraint WHERE conrelid = tbl AND contype = 'p';
        RETURN CASE WHEN cardinality(found_columns) = 1 THEN found_columns[1] END;
    END IF;

    -- The exact name wins. Failing that, case, outer spaces and quotes do not count.
    SELECT coalesce(array_agg(attnum) FILTER (WHERE attname = col), array_agg(attnum))
    INTO found_columns
    FROM pg_attribute
    WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped
        AND (attname = col
            OR lower(attname COLLATE "default") = lower(btrim(col COLLATE "default", ' "')));
    IF found_columns IS NULL THEN
        RAISE undefined_column USING MESSAGE = format('%s has no column %I', tbl, col),
            HINT = 'Name one of its columns, or leave the argument out for the primary key.';
    ELSIF cardinality(found_columns) > 1 THEN
        RAISE ambiguous_column USING MESSAGE = format('%I matches several columns of %s', col, tbl),
            HINT = 'Give the name in its exact case.';
    END IF;
    RETURN found_columns[1];
END
$$;
COMMENT ON FUNCTION snowflake_internal.key_column(regclass, name) IS
    'the column that snowflake_convert is asked to convert, or NULL if the table has no such key';

-- A holder is a column that holds values of the key, and is narrow if it must become
-- bigint. A column and its inherited copies can only change type together, so the walk
-- goes both ways along inheritance, and one way along foreign keys.
CREATE FUNCTION snowflake_internal.key_holders(tbl regclass, key smallint)
RETURNS TABLE (
    rel regclass, num smallint, col name, label text, type regtype,
    narrow boolean, inherited boolean, is_key boolean
)
LANGUAGE sql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE holder (rel, num) AS (
        SELECT tbl::oid, key
        UNION
        SELECT linked.*
        FROM holder h, LATERAL (
            SELECT conrelid, conkey[i]
            FROM pg_constraint, generate_subscripts(confkey, 1) i
            WHERE contype = 'f' AND confrelid = h.rel AND confkey[i] = h.num
            UNION ALL
            SELECT kin.attrelid, kin.attnum
            FROM pg_attribute own
            JOIN pg_inherits ON h.rel IN (inhparent, inhrelid)
            JOIN pg_attribute kin ON kin.attrelid IN (inhparent, inhrelid) AND kin.attname = own.attname
            WHERE own.attrelid = h.rel AND own.attnum = h.num
        ) linked
    )
    SELECT rel::regclass, num, attname, format('%s.%I', rel::regclass, attname), atttypid::regtype,
        format_type(atttypid, atttypmod) ~ '^(smallint|integer|numeric|numeric\(\d+,0\))$',
        attinhcount > 0, (rel, num) = (tbl, key)
    FROM holder JOIN pg_attribute ON attrelid = rel AND attnum = num
$$;
COMMENT ON FUNCTION snowflake_internal.key_holders(regclass, smallint) IS
    'every column that holds values of a key';

-- A foreign key may lead from bigint to numeric, but not back. So a numeric column must
-- change before those that it refers to. Tables that refer to each other have no distance.
CREATE FUNCTION snowflake_internal.numeric_distances(tbl regclass, key smallint)
RETURNS TABLE (rel regclass, distance integer)
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE holder AS (
        SELECT *, coalesce(pg_partition_root(rel), rel) AS root
        FROM snowflake_internal.key_holders(tbl, key) WHERE type = 'numeric'::regtype
    ), link (child, parent) AS (
        SELECT DISTINCT c.root, p.root FROM pg_constraint
        JOIN holder c ON c.rel = conrelid AND c.num = ANY (conkey)
        JOIN holder p ON p.rel = confrelid AND p.num = ANY (confkey)
        WHERE c.root <> p.root
    ), found (rel, distance) AS (
        SELECT root, 0 FROM holder
        UNION
        SELECT child, distance + 1 FROM found JOIN link ON parent = rel WHERE distance <= (SELECT count(*) FROM link)
    )
    SELECT rel, CASE WHEN max(distance) <= (SELECT count(*) FROM link) THEN max(distance) END FROM found GROUP BY rel
$$;
COMMENT ON FUNCTION snowflake_internal.numeric_distances(regclass, smallint) IS
    'how many foreign keys lead from each table to a numeric key, at most';

CREATE FUNCTION snowflake_internal.old_sequences(tbl regclass, key smallint)
RETURNS TABLE (seq regclass, is_identity boolean, widens boolean)
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT DISTINCT seqrelid::regclass, is_identity,
        NOT is_identity AND seqmax < 9223372036854775807 AND pg_has_role(relowner, 'USAGE')
    FROM (
        SELECT objid, deptype = 'i' FROM pg_depend
        WHERE (classid, refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, classid, tbl, key)
        UNION ALL
        SELECT refobjid, false FROM pg_attrdef d
        JOIN pg_depend ON (classid, objid, refclassid) = (d.tableoid, d.oid, 'pg_class'::regclass)
        WHERE (adrelid, adnum) = (tbl, key)
    ) linked (id, is_identity)
    JOIN pg_sequence ON seqrelid = id
    JOIN pg_class ON oid = id
$$;
COMMENT ON FUNCTION snowflake_internal.old_sequences(regclass, smallint) IS
    'the sequences that a key owns or draws from';

CREATE FUNCTION snowflake_internal.users_of_view(view regclass)
RETURNS TABLE (catalog regclass, id oid, sub_id integer)
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
    SELECT DISTINCT classid::regclass, objid, objsubid
    FROM pg_type t,
        LATERAL (VALUES ('pg_class'::regclass, typrelid), ('pg_type', t.oid), ('pg_type', typarray))
            used (catalog, id)
    JOIN pg_depend ON (refclassid, refobjid) = (used.catalog, used.id)
    WHERE t.oid = (SELECT reltype FROM pg_class WHERE oid = view) AND deptype <> 'i'
$$;
COMMENT ON FUNCTION snowflake_internal.users_of_view(regclass) IS
    'what depends on a view or on its row type';

-- Each view is deeper than all that it reads. Views that read each other have no depth.
CREATE FUNCTION snowflake_internal.dependent_views(tbl regclass, key smallint)
RETURNS TABLE (view regclass, depth integer, kind text)
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE most (depth) AS (
        SELECT count(*) FROM pg_rewrite
    ), found (view, depth) AS (
        SELECT ev_class, 1
        FROM snowflake_internal.key_holders(tbl, key)
        JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, num)
        JOIN pg_rewrite r ON (r.tableoid, r.oid) = (classid, objid) AND rulename = '_RETURN'
        WHERE narrow
        UNION
        SELECT ev_class, depth + 1
        FROM found, snowflake_internal.users_of_view(view)
        JOIN pg_rewrite r ON (r.tableoid, r.oid) = (catalog, id) AND rulename = '_RETURN'
        WHERE ev_class <> view AND depth <= (TABLE most)
    )
    SELECT view::regclass, CASE WHEN max(depth) <= (TABLE most) THEN max(depth) END,
        CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'MATERIALIZED VIEW' END
    FROM found JOIN pg_class ON oid = view
    GROUP BY view, relkind
$$;
COMMENT ON FUNCTION snowflake_internal.dependent_views(regclass, smallint) IS
    'the views that must be made anew for a key to be widened';

-- ALTER TABLE itself rebuilds a column's constraints, indexes, statistics and default.
-- A view's indexes and defaults are made anew with the view.
CREATE FUNCTION snowflake_internal.dependents(tbl regclass, key smallint)
RETURNS TABLE (catalog regclass, id oid, sub_id integer, used text)
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM (
        SELECT classid::regclass, objid, objsubid, label
        FROM snowflake_internal.key_holders(tbl, key)
        JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, num)
        WHERE narrow
            AND classid NOT IN ('pg_constraint'::regclass, 'pg_statistic_ext'::regclass)
            AND (classid, objsubid) <> ('pg_class'::regclass, 0)
            AND (classid, objid) NOT IN (
                SELECT tableoid, oid FROM pg_attrdef WHERE (adrelid, adnum) = (rel, num))
        UNION
        SELECT catalog, id, sub_id, view::text
        FROM snowflake_internal.dependent_views(tbl, key), snowflake_internal.users_of_view(view)
        WHERE (catalog, id) NOT IN (
            SELECT tableoid, oid FROM pg_attrdef WHERE adrelid = view
            UNION ALL SELECT 'pg_class'::regclass, indexrelid FROM pg_index WHERE indrelid = view)
    ) found (catalog, id)
    WHERE NOT EXISTS (SELECT FROM pg_rewrite WHERE (tableoid, oid, rulename) = (catalog, id, '_RETURN'))
$$;
COMMENT ON FUNCTION snowflake_internal.dependents(regclass, smallint) IS
    'all but views that keeps a key from being widened';

-- An attachment is a dependent that belongs to a table or view, its host, and that can
-- be dropped and made anew. A partition's copy of a trigger comes with the original.
CREATE FUNCTION snowflake_internal.attachments(tbl regclass, key smallint)
RETURNS TABLE (catalog regclass, id oid, kind text, name name, host regclass, owner oid, tree text)
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
    SELECT catalog, id, kind, name, host::regclass, coalesce(owner, relowner), tree
    FROM (
        SELECT tableoid, oid, 'TRIGGER', tgname, tgrelid, NULL::oid, tgqual::text
        FROM pg_trigger WHERE tgparentid = 0
        UNION ALL
        SELECT tableoid, oid, 'RULE', rulename, ev_class, NULL, concat(ev_qual, ev_action) FROM pg_rewrite
        UNION ALL
        SELECT tableoid, oid, 'POLICY', polname, polrelid, NULL, concat(polqual, polwithcheck) FROM pg_policy
        UNION ALL
        SELECT r.tableoid, r.oid, 'PUBLICATION', pubname, prrelid, pubowner, NULL
        FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid
    ) known (catalog, id, kind, name, host, owner, tree)
    JOIN pg_class ON oid = host
    JOIN (SELECT DISTINCT catalog, id FROM snowflake_internal.dependents(tbl, key)) d USING (catalog, id)
$$;
COMMENT ON FUNCTION snowflake_internal.attachments(regclass, smallint) IS
    'the triggers, rules, policies and publications that must be made anew for a key to be widened';

CREATE FUNCTION snowflake_internal.locked_relations(tbl regclass, key smallint) RETURNS regclass[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE holder AS (
        SELECT * FROM snowflake_internal.key_holders(tbl, key)
    ), altered (rel) AS (
        SELECT tbl
        UNION SELECT rel FROM holder WHERE narrow
        -- A foreign key on a widened column is made anew, which locks both ends.
        UNION SELECT unnest(ARRAY[conrelid, confrelid])::regclass
        FROM holder JOIN pg_constraint ON contype = 'f'
            AND (conrelid = rel AND num = ANY (conkey) OR confrelid = rel AND num = ANY (confkey))
        WHERE narrow
        UNION SELECT view FROM snowflake_internal.dependent_views(tbl, key)
        UNION SELECT host FROM snowflake_internal.attachments(tbl, key)
        UNION SELECT seq FROM snowflake_internal.old_sequences(tbl, key) WHERE is_identity OR widens
        UNION SELECT inhrelid::regclass FROM altered JOIN pg_inherits ON inhparent = rel
        JOIN pg_class ON oid = inhrelid WHERE relispartition OR inhrelid IN (SELECT rel FROM holder)
    )
    SELECT array_agg(rel ORDER BY rel <> tbl, rel) FROM altered
$$;
COMMENT ON FUNCTION snowflake_internal.locked_relations(regclass, smallint) IS
    'what a conversion locks exclusively';

-- Text that is to be parsed under a search_path must be printed under it too. Otherwise
-- a function in that path could stand in for a built-in one.
CREATE FUNCTION snowflake_internal.deparse(path text, deparser name, id oid, tree pg_node_tree DEFAULT NULL)
RETURNS text
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO' SET extra_float_digits = 3 AS $$
DECLARE
    query text := format('SELECT pg_catalog.%I(%s$1)', deparser,
        CASE deparser WHEN 'pg_get_expr' THEN '$2, ' END);
    printed text;
BEGIN
    PERFORM set_config('search_path', path, true);
    EXECUTE query INTO printed USING id, tree;
    RETURN printed;
END
$$;
COMMENT ON FUNCTION snowflake_internal.deparse(text, name, oid, pg_node_tree) IS
    'the result of a pg_get_ function under a search_path';
