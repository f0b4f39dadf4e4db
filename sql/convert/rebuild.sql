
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
