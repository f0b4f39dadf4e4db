\echo Use "ALTER EXTENSION snowflake_id UPDATE" to load this file. \quit

-- Inserts go on while this runs, so it must neither alter nor lock the sequence
-- snowflake_internal.high_water. It replaces objects in place, which keeps a DBA's
-- grants on them and views over them.

CREATE FUNCTION snowflake_counter_drop(name text) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_counter_drop(text) IS
    'removes a counter from the coordinator';
REVOKE ALL ON FUNCTION snowflake_counter_drop(text) FROM PUBLIC;
COMMENT ON VIEW snowflake_counters IS 'the counters in use on this server';

-- A function's columns cannot change, but a view can gain some.
ALTER FUNCTION snowflake_internal.status() RENAME TO old_status;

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

CREATE OR REPLACE VIEW snowflake_status AS SELECT * FROM snowflake_internal.status();
GRANT EXECUTE ON FUNCTION snowflake_internal.status() TO PUBLIC;

-- Where a DBA has closed the old function, the new one admits the same roles.
DO $$
DECLARE
    old regprocedure := 'snowflake_internal.old_status()';
    grantee regrole;
BEGIN
    IF pg_catalog.has_function_privilege('public', old, 'EXECUTE') THEN
        RETURN;
    END IF;
    REVOKE ALL ON FUNCTION snowflake_internal.status() FROM PUBLIC;
    FOR grantee IN SELECT (pg_catalog.aclexplode(proacl)).grantee FROM pg_catalog.pg_proc
                   WHERE oid OPERATOR(pg_catalog.=) old::pg_catalog.oid LOOP
        EXECUTE pg_catalog.format('GRANT EXECUTE ON FUNCTION snowflake_internal.status() TO %s', grantee);
    END LOOP;
END $$;

DROP FUNCTION snowflake_internal.old_status();

CREATE FUNCTION snowflake_next_id() RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_next_id() IS
    'a new ID, under a name that frameworks do not take for a sequence';
GRANT EXECUTE ON FUNCTION snowflake_next_id() TO PUBLIC;

DROP FUNCTION
    snowflake_internal.key_column, snowflake_internal.key_holders, snowflake_internal.admits_new_ids,
    snowflake_internal.convert_obstacles, snowflake_internal.convert_ddl, snowflake_internal.convert_notices;

-- The rest is written by "make upgrade-script", from the files that are new in 0.2.0.

-- Feeds

CREATE FUNCTION snowflake_settled_id() RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION snowflake_settled_id() IS
    'an ID up to which no row that this statement cannot see will ever commit';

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

-- Converting a table: rebuilding what is in the way

CREATE FUNCTION snowflake_internal.role_name(role oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END
$$;
COMMENT ON FUNCTION snowflake_internal.role_name(oid) IS
    'a role as GRANT and CREATE POLICY take it';

CREATE FUNCTION snowflake_internal.comment_ddl(target text, catalog regclass, id oid, sub_id integer)
RETURNS SETOF text
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('COMMENT ON %s IS %L', target, description)
    FROM pg_description WHERE (classoid, objoid, objsubid) = (catalog, id, sub_id)
$$;
COMMENT ON FUNCTION snowflake_internal.comment_ddl(text, regclass, oid, integer) IS
    'the statement that restores a comment';

-- It revokes what default privileges will add, and then grants in the old order.
CREATE FUNCTION snowflake_internal.grant_ddl(view regclass) RETURNS SETOF text
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
    WITH unwanted (role) AS (
        SELECT grantee FROM pg_class c, pg_default_acl, aclexplode(defaclacl)
        WHERE c.oid = view AND defaclobjtype = 'r' AND defaclnamespace IN (0, relnamespace)
            AND pg_get_userbyid(defaclrole) = current_user
        UNION SELECT relowner FROM pg_class WHERE oid = view AND relacl IS NOT NULL
    ), item (attnum, place, columns, acl) AS (
        SELECT 0, place, '', acl
        FROM pg_class, unnest(coalesce(relacl, acldefault('r', relowner))) WITH ORDINALITY a (acl, place)
        WHERE oid = view AND EXISTS (TABLE unwanted)
        UNION ALL
        SELECT attnum, place, format(' (%I)', attname), acl
        FROM pg_attribute, unnest(attacl) WITH ORDINALITY a (acl, place) WHERE attrelid = view
    ), grants AS (
        SELECT attnum, place, is_grantable, grantor, format('GRANT %s ON %s TO %s%s',
            string_agg(privilege_type || columns, ', '), view, snowflake_internal.role_name(grantee),
            CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) AS ddl
        FROM item, aclexplode(ARRAY[acl])
        GROUP BY attnum, place, is_grantable, grantor, grantee
    )
    SELECT format('REVOKE ALL ON %s FROM %s', view,
        string_agg(DISTINCT snowflake_internal.role_name(revoked), ', '))
    FROM unwanted, pg_class, unnest(ARRAY[role, relowner]) revoked
    WHERE oid = view HAVING count(*) > 0
    UNION ALL (
        SELECT line FROM grants, pg_class, unnest(CASE grantor WHEN relowner THEN ARRAY[ddl] ELSE ARRAY[
            format('SET LOCAL ROLE %s', grantor::regrole),
            ddl,
            format('SET LOCAL ROLE %L', current_setting('role'))
        ] END) WITH ORDINALITY lines (line, step)
        WHERE oid = view
        ORDER BY attnum, place, is_grantable, step)
$$;
COMMENT ON FUNCTION snowflake_internal.grant_ddl(regclass) IS
    'the statements that give a new view the privileges of the old one';

-- A materialized view is made empty, so that its query and its indexes' expressions
-- first run when it has its owner.
CREATE FUNCTION snowflake_internal.view_ddl(view regclass, kind text, path text) RETURNS SETOF text
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
    WITH part (rel, kind, create_index, is_clustered) AS (
        SELECT view, kind, NULL, false
        UNION ALL
        SELECT indexrelid::regclass, 'INDEX',
            snowflake_internal.deparse(path, 'pg_get_indexdef', indexrelid), indisclustered
        FROM pg_index WHERE indrelid = view
    ), step (phase, ddl) AS (
        SELECT 1, format(E'CREATE %s%s %s%s%s AS\n%s%s', CASE relpersistence WHEN 't' THEN 'TEMP ' END, kind, view,
            (SELECT format(' USING %I', amname) FROM pg_am WHERE oid = c.relam),
            (SELECT ' WITH (' || string_agg(format('%s%I = %L', prefix, option_name, option_value), ', ') || ')'
             FROM (VALUES ('', c.reloptions),
                          ('toast.', (SELECT reloptions FROM pg_class WHERE oid = c.reltoastrelid))
             ) list (prefix, options), pg_options_to_table(options)),
            rtrim(snowflake_internal.deparse(path, 'pg_get_viewdef', view), ';'),
            CASE relkind WHEN 'm' THEN E'\nWITH NO DATA' END)
        FROM pg_class c WHERE oid = view
        UNION ALL
        SELECT 2, format('ALTER %s %s OWNER TO %s', kind, view, relowner::regrole)
        FROM pg_class WHERE oid = view
        UNION ALL
        SELECT 3, create_index FROM part
        UNION ALL
        SELECT 4, format('ALTER %s %s SET TABLESPACE %I', kind, rel, spcname)
        FROM part JOIN pg_class c ON c.oid = rel AND relkind <> 'v'
        JOIN pg_database ON datname = current_database()
        JOIN pg_tablespace t ON t.oid = coalesce(nullif(reltablespace, 0), dattablespace)
        WHERE reltablespace <> 0 OR current_setting('default_tablespace') <> ''
        UNION ALL
        SELECT 4, format('ALTER MATERIALIZED VIEW %s CLUSTER ON %I', view, relname)
        FROM part JOIN pg_class ON oid = rel WHERE is_clustered
        UNION ALL
        SELECT 5, format('ALTER %s %s ALTER COLUMN %s ', kind, rel,
            CASE kind WHEN 'INDEX' THEN attnum::text ELSE quote_ident(attname) END) || change
        FROM part JOIN pg_attribute ON attrelid = rel AND attnum > 0
        JOIN pg_type t ON t.oid = atttypid, unnest(ARRAY[
            'SET STATISTICS ' || nullif(attstattarget, -1),
            (SELECT 'SET DEFAULT ' || snowflake_internal.deparse(path, 'pg_get_expr', rel, adbin)
             FROM pg_attrdef WHERE (adrelid, adnum) = (rel, attnum))
        ] || CASE WHEN kind = 'MATERIALIZED VIEW' THEN ARRAY[
            'SET STORAGE ' || CASE nullif(attstorage, typstorage)
                WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END,
            'SET COMPRESSION ' || CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END,
            (SELECT 'SET (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')'
             FROM pg_options_to_table(attoptions) WHERE option_name ~ '^n_distinct')
        ] END) change
        UNION ALL
        SELECT 6, snowflake_internal.comment_ddl(format('%s %s', kind, rel), 'pg_class', rel, 0) FROM part
        UNION ALL
        SELECT 7, snowflake_internal.comment_ddl(format('COLUMN %s.%I', view, attname), 'pg_class', view, attnum)
        FROM pg_attribute WHERE attrelid = view AND attnum > 0
    )
    (SELECT ddl FROM step WHERE ddl IS NOT NULL ORDER BY phase, ddl COLLATE "C")
    UNION ALL
    SELECT snowflake_internal.grant_ddl(view)
$$;
COMMENT ON FUNCTION snowflake_internal.view_ddl(regclass, text, text) IS
    'the statements that make a view anew';

-- The first statement creates it. In PostgreSQL 14 a publication depends on no column,
-- so that branch, with its newer catalog columns, is never reached.
CREATE FUNCTION snowflake_internal.attachment_ddl(kind text, id oid, name name, host regclass, path text)
RETURNS SETOF text
LANGUAGE plpgsql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    states jsonb := '{"D": "DISABLE", "R": "ENABLE REPLICA", "A": "ENABLE ALWAYS"}';
    target text := format('%s %I ON %s', kind, name, host);
BEGIN
    CASE kind
    WHEN 'TRIGGER' THEN
        RETURN NEXT snowflake_internal.deparse(path, 'pg_get_triggerdef', id);
        RETURN QUERY
            WITH RECURSIVE copy AS (
                SELECT * FROM pg_trigger WHERE oid = id
                UNION ALL SELECT t.* FROM copy JOIN pg_trigger t ON t.tgparentid = copy.oid
            )
            SELECT format('ALTER TABLE ONLY %s %s TRIGGER %I', tgrelid::regclass, states ->> tgenabled::text, tgname)
            FROM copy WHERE tgenabled <> 'O'
            UNION ALL
            SELECT snowflake_internal.comment_ddl(format('%s %I ON %s', word, tgname, tgrelid::regclass), catalog, object, 0)
            FROM copy, LATERAL (
                VALUES ('TRIGGER', 'pg_trigger'::regclass, oid), ('CONSTRAINT', 'pg_constraint', tgconstraint)
            ) commented (word, catalog, object);
    WHEN 'RULE' THEN
        RETURN NEXT rtrim(snowflake_internal.deparse(path, 'pg_get_ruledef', id), ';');
        RETURN QUERY
            SELECT format('ALTER TABLE ONLY %s %s RULE %I', host, states ->> ev_enabled::text, name)
            FROM pg_rewrite WHERE oid = id AND ev_enabled <> 'O'
            UNION ALL SELECT snowflake_internal.comment_ddl(target, 'pg_rewrite', id, 0);
    WHEN 'POLICY' THEN
        RETURN QUERY
            SELECT concat_ws(' ', 'CREATE', target, CASE WHEN NOT polpermissive THEN 'AS RESTRICTIVE' END,
                'FOR ' || CASE polcmd
                    WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' END,
                (SELECT 'TO ' || string_agg(snowflake_internal.role_name(role), ', ') FROM unnest(polroles) role),
                'USING (' || snowflake_internal.deparse(path, 'pg_get_expr', host, polqual) || ')',
                'WITH CHECK (' || snowflake_internal.deparse(path, 'pg_get_expr', host, polwithcheck) || ')')
            FROM pg_policy WHERE oid = id
            UNION ALL SELECT snowflake_internal.comment_ddl(target, 'pg_policy', id, 0);
    WHEN 'PUBLICATION' THEN
        RETURN QUERY
            SELECT concat_ws(' ', format('ALTER PUBLICATION %I ADD TABLE ONLY %s', name, host),
                (SELECT '(' || string_agg(quote_ident(attname), ', ' ORDER BY attnum) || ')'
                 FROM pg_attribute WHERE attrelid = host AND attnum = ANY (prattrs)),
                'WHERE (' || snowflake_internal.deparse(path, 'pg_get_expr', host, prqual) || ')')
            FROM pg_publication_rel WHERE oid = id;
    END CASE;
END
$$;
COMMENT ON FUNCTION snowflake_internal.attachment_ddl(text, oid, name, regclass, text) IS
    'the statements that make a trigger, rule, policy or published table anew';

-- Converting a table: what ALTER TABLE forgets of indexes and statistics

CREATE FUNCTION snowflake_internal.rename_partition_index(root regclass, partition regclass, name name) RETURNS void
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    PERFORM snowflake_internal.run_ddl(
        snowflake_internal.renaming_ddl(root, partition, name), pg_catalog.current_setting('search_path'));
END
$$;
COMMENT ON FUNCTION snowflake_internal.rename_partition_index(regclass, regclass, name) IS
    'gives a name to the part of a partitioned index that is on one partition';

-- Another new index may have been given the name, and gets its own in its turn.
CREATE FUNCTION snowflake_internal.renaming_ddl(root regclass, partition regclass, name name) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(
        SELECT ddl
        FROM pg_partition_tree(root) JOIN pg_index ON indexrelid = relid AND indrelid = partition
        JOIN pg_class own ON own.oid = relid AND own.relname <> name
        LEFT JOIN pg_class other ON (other.relnamespace, other.relname) = (own.relnamespace, name),
            unnest(ARRAY[
                'ALTER INDEX ' || other.oid::regclass || ' RENAME TO renamed_' || other.oid,
                format('ALTER INDEX %s RENAME TO %I', relid, name)]) ddl
        WHERE ddl IS NOT NULL)
$$;
COMMENT ON FUNCTION snowflake_internal.renaming_ddl(regclass, regclass, name) IS
    'the statements of rename_partition_index';

-- ALTER TABLE makes indexes and statistics objects anew, and forgets some things. Of a
-- partition's part of an index it forgets everything, even the name.
CREATE FUNCTION snowflake_internal.index_ddl(tbl regclass, key smallint) RETURNS SETOF text
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
    WITH holder AS (
        SELECT * FROM snowflake_internal.key_holders(tbl, key) WHERE narrow
    ), remade AS (
        SELECT i.*, c.*, indexrelid::regclass AS index, indrelid::regclass AS host, pg_partition_root(indexrelid) AS root
        FROM pg_index i JOIN pg_class c ON c.oid = indexrelid
        WHERE EXISTS (
            SELECT FROM holder
            WHERE rel = indrelid AND (num = ANY (indkey) OR concat(indexprs, indpred) ~ format(':varattno %s ', num)))
    ), step (phase, ddl) AS (
        SELECT 1, format('SELECT snowflake_internal.rename_partition_index(%L, %L, %L)', root, host, relname)
        FROM remade WHERE relispartition
        UNION ALL
        SELECT 2, unnest(ARRAY[
            CASE WHEN indisreplident THEN format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', host, relname) END,
            CASE WHEN indisclustered THEN format('ALTER TABLE %s CLUSTER ON %I', host, relname) END,
            (SELECT format('ALTER INDEX %s SET (', index) || string_agg(format('%I = %L', option_name, option_value), ', ') || ')'
             FROM pg_options_to_table(reloptions) WHERE relkind = 'i'),
            (SELECT format('ALTER INDEX %s SET TABLESPACE %I', index, spcname) FROM pg_tablespace t WHERE t.oid = reltablespace),
            (SELECT snowflake_internal.comment_ddl(format('INDEX %s', index), 'pg_class', index, 0)),
            (SELECT snowflake_internal.comment_ddl(format('CONSTRAINT %I ON %s', conname, host), 'pg_constraint', k.oid, 0)
             FROM pg_constraint k WHERE conindid = index AND contype <> 'f')])
        FROM remade WHERE relispartition
        UNION ALL
        SELECT 2, format('ALTER INDEX %s ALTER COLUMN %s SET STATISTICS ', index, attnum) || nullif(attstattarget, -1)
        FROM remade JOIN pg_attribute ON attrelid = index
        UNION ALL
        SELECT DISTINCT 2, format('ALTER STATISTICS %s.%I ', stxnamespace::regnamespace, stxname)
            || unnest(ARRAY['OWNER TO ' || stxowner::regrole, 'SET STATISTICS ' || nullif(stxstattarget, -1)])
        FROM holder JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, num)
        JOIN pg_statistic_ext s ON (s.tableoid, s.oid) = (classid, objid)
        WHERE pg_has_role(stxowner, 'USAGE')
    )
    SELECT ddl FROM step WHERE ddl IS NOT NULL ORDER BY phase, ddl COLLATE "C"
$$;
COMMENT ON FUNCTION snowflake_internal.index_ddl(regclass, smallint) IS
    'the statements that restore what widening a column takes from its indexes and statistics';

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

-- Converting a table: the report

CREATE FUNCTION snowflake_internal.column_obstacles(tbl regclass, key smallint)
RETURNS TABLE (object text, problem text, hint text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE holder AS (
        SELECT * FROM snowflake_internal.key_holders(tbl, key)
    ), base (label, type) AS (
        SELECT label, type FROM holder
        UNION ALL
        SELECT label, typbasetype::regtype FROM base JOIN pg_type ON oid = type AND typtype = 'd'
    )
    SELECT label, format('%s is of type %s', label, format_type(atttypid, atttypmod)), 'Change it to bigint first.'
    FROM holder h JOIN pg_attribute ON (attrelid, attnum) = (rel, num)
    WHERE NOT narrow AND (label, 'bigint'::regtype) NOT IN (TABLE base)

    UNION SELECT label, format('%s is a generated column', label), 'Drop its expression first.'
    FROM holder JOIN pg_attribute ON (attrelid, attnum) = (rel, num)
    WHERE attgenerated <> '' AND (is_key OR narrow)

    UNION SELECT label, format('%s is inherited from %s', label, inhparent::regclass), 'Convert that table.'
    FROM holder JOIN pg_inherits ON inhrelid = rel
    WHERE is_key AND inherited

    UNION SELECT label, format('%s takes its values from %s by foreign key %I', label, confrelid::regclass, conname),
        'Convert that table.'
    FROM holder, pg_constraint
    WHERE is_key AND contype = 'f' AND conrelid = rel AND conkey = ARRAY[num]

    -- A partition key's columns depend on their own table.
    UNION SELECT label, format('%s is in the partition key', label),
        'Move the rows to a new table in which it is a bigint.'
    FROM holder JOIN pg_depend ON (objid, objsubid, refobjid, refobjsubid) = (rel, num, rel, 0)
    WHERE narrow AND classid = 'pg_class'::regclass AND deptype = 'i'

    -- ALTER TABLE drops the parent's index before it sees what needs the partition's.
    UNION SELECT format('foreign key %I on %s', conname, conrelid::regclass),
        format('foreign key %I of %s refers to the partition %s', conname, conrelid::regclass, rel),
        'Drop it, convert the table, and add it again.'
    FROM holder
    JOIN pg_constraint ON contype = 'f' AND conparentid = 0 AND confrelid = rel AND num = ANY (confkey)
    JOIN pg_inherits ON inhrelid = conindid
    WHERE narrow

    UNION SELECT format('%s.%I', attrelid::regclass, attname),
        format('the row type of %s is used by %s.%I', rel, attrelid::regclass, attname),
        'Give that column a type of its own.'
    FROM holder
    JOIN pg_type t ON t.typrelid = rel
    JOIN pg_attribute ON atttypid IN (t.oid, t.typarray)
    JOIN pg_class c ON c.oid = attrelid AND c.relkind IN ('r', 'p', 'm')
    WHERE narrow AND c.oid NOT IN (SELECT view FROM snowflake_internal.dependent_views(tbl, key))

    UNION SELECT rel::text, format('%s is a table of type %s', rel, reloftype::regtype), 'Use ALTER TABLE ... NOT OF.'
    FROM holder JOIN pg_class ON oid = rel
    WHERE narrow AND reloftype <> 0

    UNION SELECT rel::text, format('%s is a foreign table, whose remote column would stay narrow', rel),
        'Detach it, convert the table, widen it at both ends, and attach it again.'
    FROM holder JOIN pg_class ON oid = rel
    WHERE narrow AND relkind = 'f'

    UNION SELECT format('index %s', indexrelid::regclass),
        format('index %s has the operator class %I, and none for bigint would take its place', indexrelid::regclass, opcname),
        'Drop it, convert the table, and make it again.'
    FROM holder JOIN pg_index ON indrelid = rel, unnest(indkey::smallint[], indclass::oid[]) part (attnum, class)
    JOIN pg_opclass o ON o.oid = class
    WHERE narrow AND attnum = num AND opcintype = type AND NOT (opcdefault AND EXISTS (
        SELECT FROM pg_opclass w WHERE (w.opcmethod, w.opcintype, w.opcdefault) = (o.opcmethod, 'bigint'::regtype, true)))

    UNION SELECT format('index %s', indexrelid::regclass),
        format('index %s is unique but not valid, and the rewrite would build it', indexrelid::regclass), 'Drop it.'
    FROM holder JOIN pg_index ON indrelid = rel JOIN pg_class c ON c.oid = rel
    WHERE narrow AND relkind = 'r' AND indisunique AND NOT indisvalid

    UNION SELECT rel::text, format('%s depends on a cycle of foreign keys between numeric columns', rel),
        'Drop one of them, convert the table, and add it again.'
    FROM snowflake_internal.numeric_distances(tbl, key) WHERE distance IS NULL

    UNION SELECT format('role %I', rolname), format('role %I may insert but may not execute %s', rolname, generator),
        'Grant it EXECUTE.'
    FROM pg_roles, snowflake_internal.new_default(tbl, key) generator
    WHERE rolname !~ '^pg_' AND has_any_column_privilege(oid, tbl, 'INSERT')
        AND NOT has_function_privilege(oid, generator, 'EXECUTE')
$$;
COMMENT ON FUNCTION snowflake_internal.column_obstacles(regclass, smallint) IS
    'what keeps the columns of a key from being converted';

CREATE FUNCTION snowflake_internal.rebuild_obstacles(tbl regclass, key smallint)
RETURNS TABLE (object text, problem text, hint text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE to_act_as (privilege) AS (
        SELECT CASE WHEN current_setting('server_version_num')::integer >= 160000 THEN 'SET' ELSE 'MEMBER' END
    ), views AS (
        SELECT v.*, c.*, format('%s %s', lower(kind), view) AS object
        FROM snowflake_internal.dependent_views(tbl, key) v JOIN pg_class c ON oid = view
    ), rebuilt (catalog, id, owner, tree) AS MATERIALIZED (
        SELECT catalog, id, owner, tree FROM snowflake_internal.attachments(tbl, key)
        UNION ALL
        SELECT 'pg_class', view, relowner, concat(
            (SELECT ev_action FROM pg_rewrite WHERE (ev_class, rulename) = (view, '_RETURN')),
            (SELECT string_agg(adbin::text, '') FROM pg_attrdef WHERE adrelid = view),
            (SELECT string_agg(concat(indexprs, indpred), '') FROM pg_index WHERE indrelid = view))
        FROM views
    ), literal (catalog, id, type) AS (
        -- Parsing a literal runs the constraints of any domain within its type.
        SELECT catalog, id, found[1]::oid FROM rebuilt, regexp_matches(tree, ':consttype (\d+)', 'g') found
        WHERE pg_get_userbyid(owner) <> current_user
        UNION
        SELECT catalog, id, part FROM literal JOIN pg_type t ON t.oid = type, LATERAL (
            SELECT typelem
            UNION SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid
            UNION SELECT rngsubtype FROM pg_range WHERE type IN (rngtypid, rngmultitypid)
        ) parts (part)
    ), found (object, problem) AS (
        SELECT pg_describe_object(catalog, id, sub_id), used || ' is used by %s'
        FROM (SELECT catalog, id, sub_id, replace(used, '%', '%%') FROM snowflake_internal.dependents(tbl, key))
            d (catalog, id, sub_id, used)
        WHERE catalog <> 'pg_trigger'::regclass AND (catalog, id) NOT IN (SELECT catalog, id FROM rebuilt)

        UNION SELECT pg_describe_object(classid, objid, objsubid), 'the identity''s sequence is used by %s'
        FROM snowflake_internal.old_sequences(tbl, key)
        JOIN pg_depend ON (refclassid, refobjid, deptype) = ('pg_class'::regclass, seq, 'n')
        WHERE is_identity

        UNION SELECT pg_describe_object(catalog, id, 0), CASE
            WHEN NOT pg_has_role(owner, 'USAGE') THEN '%s must be made anew, and belongs to another role'
            WHEN EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = (catalog, id) AND deptype IN ('e', 'x'))
                THEN '%s belongs to an extension'
            WHEN EXISTS (SELECT FROM pg_seclabel WHERE (classoid, objoid) = (catalog, id))
                THEN '%s has a security label'
            WHEN (catalog, id) IN (SELECT catalog, id FROM literal JOIN pg_type ON oid = type AND typtype = 'd')
                THEN '%s has a literal that would run its owner''s domain constraint with your rights' END
        FROM rebuilt

        UNION SELECT object, CASE
            WHEN depth IS NULL THEN '%s depends on a view that reads itself'
            WHEN NOT pg_has_role(relowner, (TABLE to_act_as)) THEN '%s must be given back to a role that you cannot act as'
            WHEN pg_is_other_temp_schema(relnamespace) THEN '%s belongs to another session'
            WHEN (SELECT typacl IS NOT NULL FROM pg_type t WHERE t.oid = reltype)
                THEN 'the row type of %s has privileges of its own'
            WHEN NOT has_schema_privilege(relnamespace, 'CREATE')
                OR NOT has_schema_privilege(relowner, relnamespace, 'CREATE')
                    AND current_setting('is_superuser') = 'off'
                THEN '%s is in a schema where you or its owner may not create it'
            WHEN EXISTS (
                SELECT FROM (SELECT relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = view) a (acl),
                    aclexplode(acl)
                WHERE grantor <> relowner AND NOT pg_has_role(session_user, grantor, (TABLE to_act_as)))
                THEN '%s has a grant from a role that you cannot act as'
            WHEN relkind = 'm' AND relispopulated AND EXISTS (
                SELECT FROM pg_rewrite r
                JOIN pg_depend ON (classid, objid, refclassid) = (r.tableoid, r.oid, 'pg_class'::regclass)
                JOIN pg_class source ON source.oid = refobjid
                WHERE ev_class = view AND (NOT source.relispopulated OR source.relkind <> 'S'
                    AND NOT has_any_column_privilege(views.relowner, source.oid, 'SELECT')))
                THEN '%s cannot be refreshed: it reads something that is not populated, or closed to its owner' END
        FROM views
    )
    SELECT object, format(problem, object), 'Drop it, convert the table, and then make it again.'
    FROM found WHERE problem IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_internal.rebuild_obstacles(regclass, smallint) IS
    'what is in the way of a conversion and cannot be made anew as it is';

CREATE FUNCTION snowflake_internal.data_obstacles(tbl regclass, key smallint)
RETURNS SETOF snowflake_internal.finding
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    status record;
    highest bigint;
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL THEN
        RETURN QUERY
        SELECT 'blocks', label, format('%s is a Citus distribution column', label),
            'Undistribute the table, convert it, and distribute it again.', '0A000'
        FROM snowflake_internal.key_holders(tbl, key) JOIN pg_dist_partition ON logicalrelid = rel
        WHERE (narrow OR is_key) AND partkey ~ format(':varattno %s\M', num);
    END IF;

    RETURN QUERY
    SELECT 'blocks', label, format('%s holds values that are not whole or do not fit bigint', label),
        'Give those rows other keys.', '0A000'
    FROM snowflake_internal.key_holders(tbl, key)
    WHERE CASE WHEN narrow AND type = 'numeric'::regtype AND NOT inherited THEN snowflake_internal.read_column(rel, col,
        'count(*) FILTER (WHERE %1$I <> trunc(%1$I) OR %1$I NOT BETWEEN -9223372036854775808 AND 9223372036854775807)'
    ) > 0 END;
    IF FOUND THEN
        RETURN;
    END IF;

    SELECT * INTO status FROM snowflake_internal.status();
    IF NOT status.ready THEN
        RETURN NEXT ROW('blocks', 'this server', status.problem, status.hint, '55000')::snowflake_internal.finding;
        RETURN;
    END IF;
    SELECT snowflake_internal.read_column(rel, col, 'max(%I)') INTO highest
    FROM snowflake_internal.key_holders(tbl, key) JOIN pg_type t ON t.oid = type
    WHERE is_key AND 'bigint'::regtype IN (type, typbasetype) OR is_key AND narrow AND type = 'numeric'::regtype;
    IF highest > @extschema@.snowflake_max_id(clock_timestamp() + '3s'::interval
        + nullif(current_setting('snowflake_id.max_clock_lag'), '-1')::interval
        + current_setting('snowflake_id.max_lead')::interval)
    THEN
        RETURN NEXT ROW('blocks', tbl::text, format('the key %s, read as an ID, is too far ahead of the clock', highest),
            'Check the layout, or raise snowflake_id.max_clock_lag.', '55000')::snowflake_internal.finding;
    ELSIF highest > @extschema@.snowflake_max_id(clock_timestamp() + status.lead + '3s')
        AND NOT has_function_privilege($name$@extschema@.snowflake_advance(bigint)$name$, 'EXECUTE')
    THEN
        RETURN NEXT ROW('blocks', tbl::text, format('the key %s is above the next ID, and you may not advance past it', highest),
            'Have EXECUTE on snowflake_advance granted.', '42501')::snowflake_internal.finding;
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_internal.data_obstacles(regclass, smallint) IS
    'what in the rows of a table, or in the state of the server, stops a conversion';

CREATE FUNCTION snowflake_internal.notes(tbl regclass, key smallint)
RETURNS TABLE (object text, problem text, hint text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH holder AS (
        SELECT * FROM snowflake_internal.key_holders(tbl, key)
    ), listed (place, what, hint, rel) AS (
        SELECT 1, 'locked until the transaction ends', 'Set lock_timeout to bound the wait for them.',
            unnest(snowflake_internal.locked_relations(tbl, key))
        UNION
        SELECT 2, 'rewritten', 'For a big table, see the manual''s recipe for converting online.', rel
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
COMMENT ON FUNCTION snowflake_internal.notes(regclass, smallint) IS
    'what the caller of snowflake_convert should know';

-- It ends by rolling itself back. That undoes whatever an owner's code did, and
-- releases every lock that it took.
CREATE FUNCTION snowflake_internal.findings(tbl regclass, key smallint, path text)
RETURNS SETOF snowflake_internal.finding
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    IF key IS NULL THEN
        RETURN QUERY SELECT 'blocks', tbl::text, format('%s has no primary key of one column', tbl),
            'Name the column in the second argument.', '22023';
        RETURN;
    ELSIF snowflake_internal.convert_ddl(tbl, key, path) IS NOT NULL THEN
        RETURN QUERY
        SELECT DISTINCT 'blocks', rel::text, format('must be owner of %s', rel),
            'Call it as a role that owns every table that has to change.', '42501'
        FROM snowflake_internal.key_holders(tbl, key) JOIN pg_class ON oid = rel
        WHERE (narrow OR is_key) AND NOT pg_has_role(relowner, 'USAGE');
        IF NOT FOUND THEN
            RETURN QUERY SELECT * FROM snowflake_internal.data_obstacles(tbl, key);
        END IF;
        RETURN QUERY
            SELECT 'blocks', *, '0A000' FROM snowflake_internal.column_obstacles(tbl, key)
            UNION ALL SELECT 'blocks', *, '0A000' FROM snowflake_internal.rebuild_obstacles(tbl, key)
            UNION ALL SELECT * FROM snowflake_internal.unparsable(tbl, key)
            UNION ALL SELECT 'breaks', *, NULL FROM snowflake_internal.breakages(tbl, key)
            UNION ALL SELECT 'note', *, NULL FROM snowflake_internal.notes(tbl, key);
        BEGIN
            RETURN QUERY SELECT * FROM snowflake_internal.misfits(tbl, key, path);
        EXCEPTION WHEN object_not_in_prerequisite_state THEN
            -- There is no layout to make sample IDs with, which is reported above.
            NULL;
        END;
    END IF;
    RAISE SQLSTATE 'SFID0';
EXCEPTION WHEN SQLSTATE 'SFID0' THEN
    RETURN;
END
$$;
COMMENT ON FUNCTION snowflake_internal.findings(regclass, smallint, text) IS
    'all that snowflake_convert_check reports and snowflake_convert acts on';

CREATE FUNCTION snowflake_convert_check(tbl regclass, col name DEFAULT NULL)
RETURNS TABLE (severity text, object text, problem text, hint text)
LANGUAGE sql VOLATILE PARALLEL UNSAFE AS $$
    SELECT severity, object, problem, hint
    FROM snowflake_internal.findings(
        tbl, snowflake_internal.key_column(tbl, col), pg_catalog.current_setting('search_path'))
        WITH ORDINALITY
    ORDER BY severity COLLATE pg_catalog."C", ordinality
$$;
COMMENT ON FUNCTION snowflake_convert_check(regclass, name) IS
    'what blocks the conversion of a key, what it will probably break, and what else to know';

-- Converting a table: taking the locks, and running the statements
--
-- The schema changes by ordinary DDL alone, with the caller's rights.

CREATE FUNCTION snowflake_internal.try_lock(rel regclass, millis integer, admits_readers boolean) RETURNS void
    AS 'MODULE_PATHNAME', 'snowflake_try_lock' LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION snowflake_internal.try_lock(regclass, integer, boolean) IS
    'locks any relation against writers, or raises 55P03 after that long; 0 is at once, and -1 never';

-- Applications lock their tables in any order, so waiting for one while holding another
-- can deadlock, and PostgreSQL may then end the application's transaction. So this waits
-- long only for the first lock. If another is not free soon, it releases all, and begins
-- again with that one.
--
-- A blocked transaction looks for a deadlock once, after deadlock_timeout. Any that we
-- block began to wait after this attempt began, so the short waits end before then.
--
-- Those of "wanted" that are also in "readable" stay open to readers. With "tbl" and "key",
-- it also takes whatever their conversion has come to need by the time it has the rest.
CREATE FUNCTION snowflake_internal.lock_all(
    wanted regclass[], readable regclass[] DEFAULT '{}', tbl regclass DEFAULT NULL, key smallint DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    patience interval := current_setting('deadlock_timeout');
    deadline timestamptz := clock_timestamp() + nullif(current_setting('lock_timeout'), '0')::interval;
    attempt_began timestamptz;
    wait interval;
    rel regclass;
BEGIN
    LOOP
        BEGIN
            attempt_began := clock_timestamp();
            FOREACH rel IN ARRAY wanted LOOP
                wait := deadline - clock_timestamp();
                IF rel <> wanted[1] THEN
                    -- Mostly very short, since a cycle is likelier than a slow transaction.
                    wait := least(wait, patience / 10 * random() ^ 3, attempt_began + patience * 0.8 - clock_timestamp());
                END IF;
                PERFORM snowflake_internal.try_lock(rel,
                    CASE WHEN wait IS NULL THEN -1 ELSE greatest(ceil(extract(epoch FROM wait) * 1000), 0) END::integer,
                    rel = ANY (readable));
            END LOOP;
            EXIT WHEN tbl IS NULL;
            rel := (SELECT r FROM unnest(snowflake_internal.locked_relations(tbl, key)) r WHERE r <> ALL (wanted) LIMIT 1);
            EXIT WHEN rel IS NULL;
            RAISE lock_not_available;
        EXCEPTION WHEN lock_not_available THEN
            IF clock_timestamp() >= deadline THEN
                RAISE lock_not_available USING
                    MESSAGE = format('could not lock %s within lock_timeout', rel),
                    HINT = 'Try again, or look for a long transaction that uses it.';
            END IF;
            wanted := rel || array_remove(wanted, rel);
            PERFORM pg_sleep(random() / 100);
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_internal.lock_all(regclass[], regclass[], regclass, smallint) IS
    'locks several relations without a deadlock';

CREATE FUNCTION snowflake_internal.run_ddl(statements text[], path text) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text;
BEGIN
    PERFORM set_config('search_path', path, true);
    FOREACH statement IN ARRAY statements LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_internal.run_ddl(text[], text) IS
    'runs statements under a search_path, which event triggers and constraints then see';

CREATE FUNCTION snowflake_internal.convert(tbl regclass, col name, dry_run boolean, path text)
RETURNS SETOF text
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key smallint := snowflake_internal.key_column(tbl, col);
    report snowflake_internal.finding[];
    item record;
    statements text[];
    next_id bigint;
    highest bigint;
BEGIN
    IF dry_run IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'dry_run must not be null', HINT = 'Pass true or false.';
    END IF;

    -- Look first without locks, so that a refusal or a second run blocks nobody.
    -- Then lock and look again, at tables that can no longer change.
    FOR is_locked IN 0..1 LOOP
        report := ARRAY(SELECT f FROM snowflake_internal.findings(tbl, key, path) f);
        IF cardinality(report) = 0 THEN
            RETURN;
        END IF;
        -- A plan can be shown on a server that cannot run it yet.
        SELECT code, hint, problem, string_agg(problem || '.', E'\n') OVER () AS problems INTO item
        FROM unnest(report) WITH ORDINALITY
        WHERE severity = 'blocks' AND NOT (dry_run AND code = '55000')
        ORDER BY code <> '42501', code, ordinality;
        IF FOUND THEN
            RAISE USING ERRCODE = item.code, MESSAGE = format('cannot convert %s: %s', tbl, item.problem),
                DETAIL = item.problems, HINT = item.hint;
        END IF;
        EXIT WHEN dry_run OR is_locked = 1;

        IF current_setting('transaction_isolation') NOT LIKE 'read %' THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = 'snowflake_convert needs READ COMMITTED isolation',
                DETAIL = 'An older snapshot could miss rows and foreign keys.',
                HINT = 'Call it after BEGIN ISOLATION LEVEL READ COMMITTED.';
        END IF;
        next_id := @extschema@.snowflake_nextval();
        PERFORM snowflake_internal.lock_all(snowflake_internal.locked_relations(tbl, key), tbl => tbl, key => key);
    END LOOP;

    FOR item IN SELECT * FROM unnest(report) LOOP
        IF item.severity = 'note' THEN
            RAISE NOTICE USING MESSAGE = item.problem, HINT = item.hint;
        ELSE
            RAISE WARNING USING MESSAGE = item.problem, HINT = item.hint;
        END IF;
    END LOOP;
    statements := snowflake_internal.convert_ddl(tbl, key, path);
    RETURN QUERY SELECT unnest(statements);
    IF dry_run THEN
        RETURN;
    END IF;

    SELECT snowflake_internal.read_column(rel, h.col, 'max(%I)') INTO highest
    FROM snowflake_internal.key_holders(tbl, key) h
    WHERE is_key AND (type NOT IN ('smallint'::regtype, 'integer'::regtype) OR next_id <= 2147483647);
    PERFORM snowflake_internal.run_ddl(statements, path);
    -- Last, because no rollback undoes an advance.
    IF highest >= @extschema@.snowflake_nextval() THEN
        PERFORM @extschema@.snowflake_advance(highest);
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_internal.convert(regclass, name, boolean, text) IS
    'the body of snowflake_convert';

CREATE OR REPLACE FUNCTION snowflake_convert(tbl regclass, col name DEFAULT NULL, dry_run boolean DEFAULT false)
RETURNS SETOF text
LANGUAGE sql VOLATILE PARALLEL UNSAFE AS $$
    SELECT * FROM snowflake_internal.convert(tbl, col, dry_run, pg_catalog.current_setting('search_path'))
$$;
COMMENT ON FUNCTION snowflake_convert(regclass, name, boolean) IS
    'moves an integer key to snowflake_nextval(), and returns the DDL that does it';

-- Partitions by time
--
-- As in a conversion, the search_path is fixed except while the DDL runs.

-- A bound of MINVALUE or MAXVALUE is open. A default partition has no range.
CREATE FUNCTION snowflake_internal.partition_ranges(tbl regclass) RETURNS TABLE (partition regclass, ids int8range)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT oid::regclass, CASE WHEN bounds IS NOT NULL
        THEN int8range(nullif(bounds[1], 'MINVALUE')::bigint, nullif(bounds[2], 'MAXVALUE')::bigint) END
    FROM pg_inherits JOIN pg_class ON oid = inhrelid,
        regexp_match(replace(pg_get_expr(relpartbound, 0), chr(39), ''), '^FOR VALUES FROM \((.*)\) TO \((.*)\)$') bounds
    WHERE inhparent = tbl
$$;
COMMENT ON FUNCTION snowflake_internal.partition_ranges(regclass) IS
    'the IDs that each partition of a table takes';

CREATE FUNCTION snowflake_internal.partitions()
RETURNS TABLE (parent regclass, partition regclass, starts_at timestamptz, ends_at timestamptz)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT partrelid::regclass, partition, times[1], times[2]
    FROM pg_partitioned_table
    JOIN pg_attribute ON (attrelid, attnum, atttypid) = (partrelid, partattrs[0], 'bigint'::regtype)
    JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum),
        snowflake_internal.partition_ranges(partrelid),
        LATERAL (
            SELECT array_agg(CASE
                WHEN ids IS NULL THEN NULL
                WHEN bound IS NULL THEN open_end
                WHEN bound < 0 THEN '-infinity'
                WHEN bound > @extschema@.snowflake_max_id('infinity') THEN 'infinity'
                ELSE @extschema@.snowflake_timestamp(bound) END ORDER BY open_end)
            FROM (VALUES (lower(ids), '-infinity'::timestamptz), (upper(ids), 'infinity')) ends (bound, open_end)
        ) t (times)
    WHERE partstrat = 'r' AND partnatts = 1 AND EXISTS (
        SELECT FROM pg_depend
        WHERE (classid, objid, refclassid) = (d.tableoid, d.oid, 'pg_proc'::regclass) AND refobjid IN (
            $name$@extschema@.snowflake_nextval()$name$::regprocedure,
            $name$@extschema@.snowflake_next_id()$name$::regprocedure))
    ORDER BY partrelid, ids
$$;
COMMENT ON FUNCTION snowflake_internal.partitions() IS
    'the rows of snowflake_partitions';

CREATE VIEW snowflake_partitions AS SELECT * FROM snowflake_internal.partitions();
COMMENT ON VIEW snowflake_partitions IS 'the bounds, as times, of partitions by ID';

GRANT EXECUTE ON FUNCTION snowflake_internal.partitions(), snowflake_internal.partition_ranges(regclass) TO PUBLIC;
GRANT SELECT ON snowflake_partitions TO PUBLIC;

CREATE FUNCTION snowflake_internal.partition_key(tbl regclass) RETURNS name
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key name;
BEGIN
    SELECT attname INTO key
    FROM pg_partitioned_table
    JOIN pg_attribute ON (attrelid, attnum, atttypid) = (partrelid, partattrs[0], 'bigint'::regtype)
    WHERE partrelid = tbl AND partstrat = 'r' AND partnatts = 1;
    IF NOT FOUND THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not partitioned by range on one bigint column', tbl),
            HINT = 'Pass a table that was made with PARTITION BY RANGE (id).';
    ELSIF NOT pg_has_role((SELECT relowner FROM pg_class WHERE oid = tbl), 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of %s', tbl), HINT = 'Call it as the owner.';
    END IF;
    RETURN key;
END
$$;
COMMENT ON FUNCTION snowflake_internal.partition_key(regclass) IS
    'the column that a table of the caller is partitioned by';

CREATE FUNCTION snowflake_internal.holds_rows(partition regclass, key name, ids int8range) RETURNS boolean
LANGUAGE sql VOLATILE STRICT SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
    SELECT snowflake_internal.as_owner(partition, format('SELECT 1::bigint FROM %s WHERE %s LIMIT 1', partition,
        concat_ws(' AND ', quote_ident(key) || ' >= ' || lower(ids), quote_ident(key) || ' < ' || upper(ids))),
        true) IS NOT NULL
$$;
COMMENT ON FUNCTION snowflake_internal.holds_rows(regclass, name, int8range) IS
    'whether a partition holds a row in a range of IDs';

CREATE FUNCTION snowflake_internal.linked_tables(tbl regclass) RETURNS regclass[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(
        SELECT DISTINCT other::regclass FROM pg_constraint, unnest(ARRAY[conrelid, confrelid]) other
        WHERE contype = 'f' AND tbl IN (conrelid, confrelid) AND other <> tbl)
$$;
COMMENT ON FUNCTION snowflake_internal.linked_tables(regclass) IS
    'the other ends of the foreign keys from and to a table';

-- Periods are counted on the zone's calendar from a Monday that began a year, so they do
-- not depend on when they are asked for. An hour that a change of the clocks skips is
-- empty, and one that it repeats goes to the period before.
CREATE FUNCTION snowflake_internal.periods(every interval, since timestamptz, until timestamptz, time_zone text)
RETURNS TABLE (suffix text, ids int8range)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET TimeZone = 'UTC' AS $$
DECLARE
    origin constant timestamp := '2001-01-01';
    months numeric := extract(year FROM every) * 12 + extract(month FROM every);
    hours numeric := extract(epoch FROM every) / 3600;
    zone text := 'UTC';
    pattern text;
    numbers numeric[];
BEGIN
    pattern := CASE
        WHEN months > 0 AND every = date_trunc('month', every) THEN CASE months % 12 WHEN 0 THEN 'YYYY' ELSE 'YYYY_MM' END
        WHEN months <> 0 OR hours <= 0 THEN NULL
        WHEN hours % 24 = 0 THEN 'YYYY_MM_DD'
        WHEN hours % 1 = 0 AND 24 % hours = 0 THEN 'YYYY_MM_DD_HH24' END;
    IF pattern IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('"%s" is not a calendar period', every),
            HINT = 'Pass whole years, months, weeks or days, or a number of hours that divides a day.';
    END IF;

    IF upper(btrim(time_zone)) <> zone THEN
        SELECT name INTO zone FROM pg_timezone_names WHERE lower(name) = lower(replace(btrim(time_zone), ' ', '_'));
        IF NOT FOUND THEN
            RAISE invalid_parameter_value USING MESSAGE = format('"%s" is not the name of a time zone', left(time_zone, 64)),
                DETAIL = 'An abbreviation or an offset can mean several: to PostgreSQL, UTC+8 is west of Greenwich.',
                HINT = 'Pass a name from pg_timezone_names, such as Asia/Shanghai.';
        END IF;
    END IF;
    PERFORM set_config('TimeZone', zone, true);

    SELECT array_agg(floor(CASE WHEN months > 0
        THEN ((extract(year FROM t) - 2001) * 12 + extract(month FROM t) - 1) / months
        ELSE extract(epoch FROM t - origin) / 3600 / hours END) ORDER BY t)
    INTO numbers FROM unnest(ARRAY[since, greatest(since, until - interval '1 microsecond')]::timestamp[]) t;
    IF numbers[2] - numbers[1] >= 10000 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('%s periods are too many', numbers[2] - numbers[1] + 1),
            HINT = 'Ask for 10,000 at most, with a longer period or a shorter span.';
    END IF;

    RETURN QUERY
    SELECT to_char(origin + every * n, pattern),
        int8range(@extschema@.snowflake_min_id(starts), @extschema@.snowflake_min_id(ends))
    FROM generate_series(numbers[1] - 1, numbers[2] + 1) n,
        LATERAL (SELECT (origin + every * n)::timestamptz, (origin + every * (n + 1))::timestamptz) t (starts, ends)
    WHERE starts < ends AND ends > since AND (starts < until OR starts <= since)
    ORDER BY n;
END
$$;
COMMENT ON FUNCTION snowflake_internal.periods(interval, timestamptz, timestamptz, text) IS
    'the calendar periods that cover a span of time, as ranges of IDs';

-- A name that is taken gets a number. The table's own name is cut to make room.
CREATE FUNCTION snowflake_internal.partition_name(tbl regclass, suffix text, planned name[]) RETURNS name
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stem text;
    schema oid;
    ending text := '_' || suffix;
    number integer := 1;
    candidate name;
BEGIN
    SELECT relname, relnamespace INTO stem, schema FROM pg_class WHERE oid = tbl;
    LOOP
        WHILE octet_length(stem || ending) > 63 LOOP
            stem := left(stem, -1);
        END LOOP;
        candidate := stem || ending;
        EXIT WHEN candidate <> ALL (planned)
            AND NOT EXISTS (SELECT FROM pg_class WHERE relname = candidate AND relnamespace = schema)
            AND NOT EXISTS (SELECT FROM pg_type WHERE typname = candidate AND typnamespace = schema);
        number := number + 1;
        ending := format('_%s_%s', suffix, number);
    END LOOP;
    RETURN candidate;
END
$$;
COMMENT ON FUNCTION snowflake_internal.partition_name(regclass, text, name[]) IS
    'a free name for a new partition';

-- CREATE TABLE ... PARTITION OF would lock the whole table. ATTACH PARTITION does not.
CREATE FUNCTION snowflake_internal.create_partitions(
    tbl regclass, every interval, until timestamptz, since timestamptz, time_zone text, dry_run boolean, path text
) RETURNS SETOF text
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key name;
    parent record;
    fallback regclass;
    linked regclass[] := snowflake_internal.linked_tables(tbl);
    is_locked boolean := dry_run;
    gap record;
    planned name[] := '{}';
    partition text;
    statements text[] := '{}';
BEGIN
    IF num_nulls(tbl, every, until, since, time_zone, dry_run) > 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'no argument may be null', HINT = 'Leave one out for its default.';
    ELSIF NOT (isfinite(since) AND isfinite(until) AND since <= until) THEN
        RAISE invalid_parameter_value USING MESSAGE = format('cannot cover the time from %s to %s', since, until),
            HINT = 'Pass finite times, with "since" not after "until".';
    END IF;
    key := snowflake_internal.partition_key(tbl);
    IF NOT dry_run THEN
        -- Makes callers take turns, and blocks no insert.
        EXECUTE format('LOCK ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', tbl);
    END IF;
    SELECT relnamespace::regnamespace AS schema, pg_get_userbyid(relowner) AS owner, spcname INTO parent
    FROM pg_class c LEFT JOIN pg_tablespace t ON t.oid = reltablespace WHERE c.oid = tbl;
    SELECT r.partition INTO fallback FROM snowflake_internal.partition_ranges(tbl) r WHERE ids IS NULL;

    FOR gap IN
        SELECT suffix, unnest(multirange(ids) - coalesce(covered, '{}')) AS ids
        FROM snowflake_internal.periods(every, since, until, time_zone),
            (SELECT range_agg(ids) FROM snowflake_internal.partition_ranges(tbl)) existing (covered)
        ORDER BY 2
    LOOP
        -- Attaching locks all these anyway. Rows could arrive until they are locked.
        IF NOT is_locked AND snowflake_internal.holds_rows(fallback, key, gap.ids) IS NOT TRUE THEN
            PERFORM snowflake_internal.lock_all(array_remove(fallback || linked, NULL), readable => linked);
            is_locked := true;
        END IF;
        IF snowflake_internal.holds_rows(fallback, key, gap.ids) THEN
            RAISE WARNING 'the period % of % is skipped: the default partition % holds rows of it', gap.suffix, tbl, fallback
                USING HINT = 'Move those rows out, call this again, and put them back.';
            CONTINUE;
        END IF;

        planned := planned || snowflake_internal.partition_name(tbl, gap.suffix, planned);
        partition := format('%s.%I', parent.schema, planned[cardinality(planned)]);
        statements := statements || array_remove(ARRAY[
            format('CREATE TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED '
                'INCLUDING STORAGE INCLUDING COMPRESSION)%s;', partition, tbl, ' TABLESPACE ' || quote_ident(parent.spcname)),
            CASE WHEN parent.owner <> current_user THEN format('ALTER TABLE %s OWNER TO %I;', partition, parent.owner) END,
            format('ALTER TABLE %s ATTACH PARTITION %s FOR VALUES FROM (%s) TO (%s);',
                tbl, partition, lower(gap.ids), upper(gap.ids))
        ], NULL);
    END LOOP;

    IF NOT dry_run THEN
        PERFORM snowflake_internal.run_ddl(statements, path);
    END IF;
    RETURN QUERY SELECT unnest(statements);
END
$$;
COMMENT ON FUNCTION
    snowflake_internal.create_partitions(regclass, interval, timestamptz, timestamptz, text, boolean, text) IS
    'the body of snowflake_create_partitions';

CREATE FUNCTION snowflake_create_partitions(
    tbl regclass,
    every interval,
    until timestamptz,
    since timestamptz DEFAULT now(),
    time_zone text DEFAULT 'UTC',
    dry_run boolean DEFAULT false
) RETURNS SETOF text
LANGUAGE sql VOLATILE PARALLEL UNSAFE AS $$
    SELECT * FROM snowflake_internal.create_partitions(
        tbl, every, until, since, time_zone, dry_run, pg_catalog.current_setting('search_path'))
$$;
COMMENT ON FUNCTION snowflake_create_partitions(regclass, interval, timestamptz, timestamptz, text, boolean) IS
    'covers a span of time with partitions by ID, and returns the DDL that does it';

CREATE FUNCTION snowflake_internal.drop_partitions(tbl regclass, before timestamptz, dry_run boolean, path text)
RETURNS SETOF text
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    serial_keys constant int8range := int8range(NULL, 1::bigint << 40);
    key name;
    old record;
    is_locked boolean := dry_run;
    statements text[] := '{}';
BEGIN
    IF num_nulls(tbl, before, dry_run) > 0 OR NOT isfinite(before) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'no argument may be null or infinite',
            HINT = 'Pass a table and a time.';
    END IF;
    key := snowflake_internal.partition_key(tbl);
    IF NOT dry_run THEN
        EXECUTE format('LOCK ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', tbl);
    END IF;

    FOR old IN
        SELECT partition, ids && serial_keys AS may_be_serial, relkind
        FROM snowflake_internal.partition_ranges(tbl) JOIN pg_class ON oid = partition
        WHERE upper(ids) <= @extschema@.snowflake_min_id(before) ORDER BY ids
    LOOP
        -- Dropping locks all these anyway. Rows could arrive until they are locked.
        IF NOT is_locked AND NOT (old.may_be_serial AND snowflake_internal.holds_rows(old.partition, key, serial_keys)) THEN
            PERFORM snowflake_internal.lock_all(tbl || snowflake_internal.linked_tables(tbl) || ARRAY(
                SELECT partition FROM snowflake_internal.partition_ranges(tbl)
                WHERE ids IS NULL OR upper(ids) <= @extschema@.snowflake_min_id(before)));
            is_locked := true;
        END IF;
        IF old.may_be_serial AND snowflake_internal.holds_rows(old.partition, key, serial_keys) THEN
            RAISE WARNING '% is skipped: it holds old serial keys, which do not tell their age', old.partition
                USING HINT = 'Drop it yourself when its rows may go.';
            CONTINUE;
        END IF;
        -- Detaching checks that no row refers to it, and lets go of the foreign keys.
        IF EXISTS (SELECT FROM pg_constraint WHERE confrelid = tbl) THEN
            statements := statements || format('ALTER TABLE %s DETACH PARTITION %s;', tbl, old.partition);
        END IF;
        statements := statements || format('DROP %sTABLE %s;', CASE old.relkind WHEN 'f' THEN 'FOREIGN ' END, old.partition);
    END LOOP;

    IF NOT dry_run THEN
        PERFORM snowflake_internal.run_ddl(statements, path);
    END IF;
    RETURN QUERY SELECT unnest(statements);
END
$$;
COMMENT ON FUNCTION snowflake_internal.drop_partitions(regclass, timestamptz, boolean, text) IS
    'the body of snowflake_drop_partitions';

CREATE FUNCTION snowflake_drop_partitions(tbl regclass, before timestamptz, dry_run boolean DEFAULT false)
RETURNS SETOF text
LANGUAGE sql VOLATILE PARALLEL UNSAFE AS $$
    SELECT * FROM snowflake_internal.drop_partitions(tbl, before, dry_run, pg_catalog.current_setting('search_path'))
$$;
COMMENT ON FUNCTION snowflake_drop_partitions(regclass, timestamptz, boolean) IS
    'drops the partitions by ID that end by a time, and returns the DDL that does it';
