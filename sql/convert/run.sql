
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

CREATE FUNCTION snowflake_convert(tbl regclass, col name DEFAULT NULL, dry_run boolean DEFAULT false)
RETURNS SETOF text
LANGUAGE sql VOLATILE PARALLEL UNSAFE AS $$
    SELECT * FROM snowflake_internal.convert(tbl, col, dry_run, pg_catalog.current_setting('search_path'))
$$;
COMMENT ON FUNCTION snowflake_convert(regclass, name, boolean) IS
    'moves an integer key to snowflake_nextval(), and returns the DDL that does it';
