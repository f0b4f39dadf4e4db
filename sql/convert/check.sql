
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
