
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
