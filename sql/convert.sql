
-- Converting a table
--
-- All of this runs with the caller's rights, and changes the schema by DDL alone.
-- With search_path fixed, a regclass prints qualified and quoted.

CREATE FUNCTION snowflake_internal.key_column(tbl regclass, col name) RETURNS smallint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found_columns smallint[];
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = tbl AND relkind IN ('r', 'p')) THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a table', tbl),
            HINT = 'Pass an ordinary or a partitioned table.';
    END IF;

    IF col IS NULL THEN
        SELECT conkey INTO found_columns FROM pg_constraint WHERE conrelid = tbl AND contype = 'p';
        IF cardinality(found_columns) IS DISTINCT FROM 1 THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('%s has no primary key of one column', tbl),
                HINT = 'Name the column in the second argument.';
        END IF;
        RETURN found_columns[1];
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
    'the column that snowflake_convert is asked to convert';

-- A column and its inherited copies can only change type together, so the walk
-- goes both ways along inheritance, and one way along foreign keys.
CREATE FUNCTION snowflake_internal.key_holders(tbl regclass, key smallint)
RETURNS TABLE (rel regclass, num smallint, col name, type regtype, narrow boolean, inherited boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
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
    SELECT rel::regclass, num, attname, atttypid::regtype,
        atttypid IN ('smallint'::regtype, 'integer'::regtype), attinhcount > 0
    FROM holder JOIN pg_attribute ON attrelid = rel AND attnum = num
$$;
COMMENT ON FUNCTION snowflake_internal.key_holders(regclass, smallint) IS
    'every column that holds values of a key';

CREATE FUNCTION snowflake_internal.admits_new_ids(col name, condition text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    admits boolean;
BEGIN
    EXECUTE format('SELECT bool_and((%s) IS NOT FALSE) FROM (VALUES ($1), ($2)) t (%I)', condition, col)
    INTO admits
    USING @extschema@.snowflake_min_id(now()), @extschema@.snowflake_max_id(now());
    RETURN admits;
EXCEPTION WHEN data_exception OR undefined_function THEN
    -- The condition only works on a narrower type.
    RETURN false;
END
$$;
COMMENT ON FUNCTION snowflake_internal.admits_new_ids(name, text) IS
    'whether IDs made now meet a condition on one column';

CREATE FUNCTION snowflake_internal.convert_obstacles(tbl regclass, key smallint) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE holder AS (
        SELECT *, format('%s.%I', rel, col) AS label, (rel, num) = (tbl, key) AS is_key
        FROM snowflake_internal.key_holders(tbl, key)
    ), base (label, type) AS (
        SELECT label, type FROM holder
        UNION ALL
        SELECT label, typbasetype::regtype FROM base JOIN pg_type ON oid = type AND typtype = 'd'
    ), bound (label, col, what, condition) AS MATERIALIZED (
        SELECT label, col, format('check constraint %I', conname), pg_get_expr(conbin, rel)
        FROM holder JOIN pg_constraint ON contype = 'c' AND conrelid = rel AND conkey = ARRAY[num]
        WHERE NOT inherited
        UNION ALL
        -- A default partition that has no siblings has no constraint.
        SELECT label, col, format('any partition of %s', rel),
            string_agg(coalesce(pg_get_partition_constraintdef(inhrelid), 'true'), ' OR ')
        FROM holder
        JOIN pg_partitioned_table ON partrelid = rel AND partnatts = 1 AND partattrs[0] = num
        JOIN pg_inherits ON inhparent = rel
        WHERE NOT inherited AND NOT narrow AND partstrat <> 'h'
        GROUP BY label, col, rel
    )
    SELECT format('%s is of type %s', label, type)
    FROM holder h
    WHERE NOT narrow AND NOT EXISTS (
        SELECT FROM base b
        WHERE b.label = h.label
            AND (b.type = 'bigint'::regtype OR b.type = 'numeric'::regtype AND NOT is_key))

    UNION SELECT format('%s is a generated column', label)
    FROM holder JOIN pg_attribute ON attrelid = rel AND attnum = num
    WHERE attgenerated <> '' AND (is_key OR narrow)

    UNION SELECT format('%s is inherited from %s; convert that', label, inhparent::regclass)
    FROM holder JOIN pg_inherits ON inhrelid = rel
    WHERE is_key AND inherited

    UNION SELECT format('%s takes its values from %s by foreign key %I', label, confrelid::regclass, conname)
    FROM holder, pg_constraint
    WHERE is_key AND contype = 'f' AND conrelid = rel AND conkey = ARRAY[num]

    -- A partition key's columns depend on their own table.
    UNION SELECT format('%s is in the partition key', label)
    FROM holder JOIN pg_depend ON (objid, objsubid, refobjid, refobjsubid) = (rel, num, rel, 0)
    WHERE narrow AND classid = 'pg_class'::regclass AND deptype = 'i'

    UNION SELECT format('new IDs in %s would not fit %s', label, what)
    FROM bound
    WHERE NOT snowflake_internal.admits_new_ids(col, condition)

    -- ALTER TABLE drops the parent's index before it sees what needs the partition's.
    UNION SELECT format('foreign key %I of %s refers to the partition %s', conname, conrelid::regclass, rel)
    FROM holder
    JOIN pg_constraint ON contype = 'f' AND conparentid = 0 AND confrelid = rel AND num = ANY (confkey)
    JOIN pg_inherits ON inhrelid = conindid
    WHERE narrow

    -- ALTER TABLE rebuilds constraints, indexes, statistics and the column's own
    -- default. Anything else that depends on the column stops it.
    UNION SELECT format('%s is used by %s', label, coalesce(
        (SELECT pg_describe_object('pg_class'::regclass, ev_class, 0) FROM pg_rewrite
         WHERE classid = 'pg_rewrite'::regclass AND oid = objid AND rulename = '_RETURN'),
        pg_describe_object(classid, objid, objsubid)))
    FROM holder JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, num)
    WHERE narrow
        AND classid NOT IN ('pg_constraint'::regclass, 'pg_statistic_ext'::regclass)
        AND NOT (classid = 'pg_class'::regclass AND objsubid = 0)
        AND NOT (classid = 'pg_attrdef'::regclass AND objid IN (
            SELECT oid FROM pg_attrdef WHERE adrelid = rel AND adnum = num))

    UNION SELECT format('the row type of %s is used by %s.%I', rel, attrelid::regclass, attname)
    FROM holder
    JOIN pg_type t ON t.typrelid = rel
    JOIN pg_attribute ON atttypid IN (t.oid, t.typarray)
    JOIN pg_class c ON c.oid = attrelid AND c.relkind IN ('r', 'p', 'm')
    WHERE narrow

    UNION SELECT format('%s is a table of type %s', rel, reloftype::regtype)
    FROM holder JOIN pg_class ON oid = rel
    WHERE narrow AND reloftype <> 0

    UNION SELECT format('role %I may insert but may not execute snowflake_nextval()', rolname)
    FROM pg_roles
    WHERE rolname !~ '^pg_' AND has_any_column_privilege(oid, tbl, 'INSERT')
        AND NOT has_function_privilege(oid, $nextval$@extschema@.snowflake_nextval()$nextval$, 'EXECUTE')
    ORDER BY 1
$$;
COMMENT ON FUNCTION snowflake_internal.convert_obstacles(regclass, smallint) IS
    'what keeps snowflake_convert from converting a column';

CREATE FUNCTION snowflake_internal.convert_ddl(tbl regclass, key smallint) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH target AS (
        SELECT format('ALTER TABLE %s ALTER COLUMN %I ', tbl, attname) AS alter_column,
            attidentity <> '' AS is_identity,
            pg_get_expr(adbin, adrelid) AS old_default,
            $nextval$@extschema@.snowflake_nextval()$nextval$::regprocedure::text AS new_default
        FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
        WHERE attrelid = tbl AND attnum = key
    ), step (phase, ddl) AS (
        SELECT 1, alter_column || 'DROP IDENTITY' FROM target WHERE is_identity
        UNION ALL
        -- One statement for each table, so that each is rewritten once.
        SELECT CASE WHEN rel = tbl THEN 2 ELSE 3 END, format('ALTER TABLE %s %s', rel,
            string_agg(format('ALTER COLUMN %I TYPE bigint', col), ', ' ORDER BY num))
        FROM snowflake_internal.key_holders(tbl, key)
        WHERE narrow AND NOT inherited
        GROUP BY rel
        UNION ALL
        SELECT 4, alter_column || 'SET DEFAULT ' || new_default
        FROM target WHERE old_default IS DISTINCT FROM new_default
    )
    SELECT array_agg(ddl || ';' ORDER BY phase, ddl COLLATE "C") FROM step
$$;
COMMENT ON FUNCTION snowflake_internal.convert_ddl(regclass, smallint) IS
    'the statements that convert a column, or NULL if none are needed';

CREATE FUNCTION snowflake_internal.convert_notices(tbl regclass, key smallint) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH holder AS (
        SELECT * FROM snowflake_internal.key_holders(tbl, key)
    ), locked (rel) AS (
        SELECT tbl
        UNION SELECT relid FROM pg_partition_tree(tbl)
        UNION SELECT rel FROM holder WHERE narrow
        -- A foreign key on a widened column is made anew, which locks both ends.
        UNION SELECT unnest(ARRAY[conrelid, confrelid])::regclass
        FROM holder JOIN pg_constraint ON contype = 'f'
            AND (conrelid = rel AND num = ANY (conkey) OR confrelid = rel AND num = ANY (confkey))
        WHERE narrow
    )
    SELECT 'tables locked until the transaction ends: ' || string_agg(rel::text, ', ' ORDER BY rel::text)
    FROM locked
    UNION ALL
    SELECT 'tables rewritten: ' || coalesce(string_agg(DISTINCT rel::text, ', '), 'none')
    FROM holder JOIN pg_class ON oid = rel
    WHERE narrow AND relkind = 'r'
    UNION ALL
    SELECT format('GENERATED ALWAYS protection of %s.%I ends: an INSERT may then give its own value',
        tbl, attname)
    FROM pg_attribute
    WHERE attrelid = tbl AND attnum = key AND attidentity = 'a'
$$;
COMMENT ON FUNCTION snowflake_internal.convert_notices(regclass, smallint) IS
    'what the caller of snowflake_convert should know';

-- With row_security off, a policy that would hide the highest key is an error.
CREATE FUNCTION snowflake_convert(tbl regclass, col name DEFAULT NULL, dry_run boolean DEFAULT false)
RETURNS SETOF text
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    key smallint;
    key_name name;
    is_narrow boolean;
    obstacles text;
    statements text[];
    line text;
    next_id bigint;
    highest bigint;
BEGIN
    IF tbl IS NULL OR dry_run IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'tbl and dry_run must not be null',
            HINT = 'Pass a table, and true or false.';
    END IF;
    key := snowflake_internal.key_column(tbl, col);

    -- Look first without locks, so that a refusal or a second run blocks nobody.
    -- Then lock and look again, at tables that can no longer change.
    FOR is_locked IN 0..1 LOOP
        statements := snowflake_internal.convert_ddl(tbl, key);
        IF statements IS NULL THEN
            RETURN;
        END IF;
        SELECT string_agg(DISTINCT rel::text, ', ') INTO obstacles
        FROM snowflake_internal.key_holders(tbl, key) JOIN pg_class ON oid = rel
        WHERE (narrow OR rel = tbl) AND NOT pg_has_role(relowner, 'USAGE');
        IF obstacles IS NOT NULL THEN
            RAISE insufficient_privilege USING MESSAGE = 'must be owner of ' || obstacles,
                HINT = 'Call it as a role that owns every table that has to change.';
        END IF;
        SELECT string_agg(o || '.', E'\n') INTO obstacles
        FROM snowflake_internal.convert_obstacles(tbl, key) o;
        IF obstacles IS NOT NULL THEN
            RAISE feature_not_supported USING
                MESSAGE = format('cannot convert %s: %s', tbl, rtrim(split_part(obstacles, E'\n', 1), '.')),
                DETAIL = obstacles,
                HINT = 'Drop or change what is in the way, convert the table, and then restore it.';
        END IF;
        EXIT WHEN dry_run OR is_locked = 1;

        IF current_setting('transaction_isolation') NOT LIKE 'read %' THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = 'snowflake_convert needs READ COMMITTED isolation',
                DETAIL = 'An older snapshot could miss rows and foreign keys.',
                HINT = 'Call it after BEGIN ISOLATION LEVEL READ COMMITTED.';
        END IF;
        -- Also shows that IDs can be made, before any table comes to depend on it.
        next_id := @extschema@.snowflake_nextval();
        EXECUTE (
            SELECT format('LOCK TABLE %s', string_agg(rel::text, ', ' ORDER BY rel <> tbl, rel))
            FROM snowflake_internal.key_holders(tbl, key)
            WHERE narrow OR rel = tbl);
    END LOOP;

    FOR line IN SELECT snowflake_internal.convert_notices(tbl, key) LOOP
        RAISE NOTICE '%', line;
    END LOOP;
    RETURN QUERY SELECT unnest(statements);
    IF dry_run THEN
        RETURN;
    END IF;

    SELECT h.col, h.narrow INTO key_name, is_narrow
    FROM snowflake_internal.key_holders(tbl, key) h
    WHERE h.rel = tbl AND h.num = key;
    FOREACH line IN ARRAY statements LOOP
        EXECUTE line;
    END LOOP;

    -- Last, because no rollback undoes an advance.
    IF NOT is_narrow OR next_id <= 2147483647 THEN
        EXECUTE format('SELECT max(%I) FROM %s', key_name, tbl) INTO highest;
        IF highest >= @extschema@.snowflake_nextval() THEN
            PERFORM @extschema@.snowflake_advance(highest);
        END IF;
    END IF;
END
$$;
COMMENT ON FUNCTION snowflake_convert(regclass, name, boolean) IS
    'moves an integer key to snowflake_nextval(), and returns the DDL that does it';
