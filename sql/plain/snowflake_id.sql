-- The plain edition of snowflake_id, for PostgreSQL 14 to 18 without the library. See docs/plain.md.
--
-- Run it as the database's owner, and again whenever you like. It is one statement, so that a
-- client that goes on after an error changes all or nothing.

DO $snowflake_id$
DECLARE
    callers_path constant text := pg_catalog.current_setting('search_path');
    callers_timeout constant text := pg_catalog.current_setting('lock_timeout');
    home name := pg_catalog.current_schema();
    is_first_run boolean; old_home name; item record;
BEGIN
    PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);

    -- A later version can copy our sequences to a subscriber, for one.
    IF current_setting('server_version_num')::integer >= 190000 THEN
        RAISE feature_not_supported USING MESSAGE = 'this file is for PostgreSQL 14 to 18', HINT = 'Get a newer snowflake_id.';
    ELSIF EXISTS (SELECT FROM pg_proc WHERE proname = 'snowflake_nextval' AND probin IS NOT NULL) THEN
        RAISE duplicate_object USING MESSAGE = 'this database has the snowflake_id library',
            HINT = 'It needs no plain edition. To move to that, dump and restore the database.';
    ELSIF EXISTS (SELECT FROM pg_extension WHERE (extname, extversion) = ('snowflake_id', '0.3.0-plain')) THEN
        RAISE duplicate_object USING MESSAGE = 'this database has the extension', HINT = 'Run ALTER EXTENSION snowflake_id UPDATE.';
    -- Whoever owns the schema could replace anything in it.
    ELSIF (SELECT pg_get_userbyid(nspowner) <> current_user FROM pg_namespace WHERE nspname = 'snowflake_internal') THEN
        RAISE insufficient_privilege USING MESSAGE = 'schema "snowflake_internal" belongs to another role',
            HINT = 'Run this as that role, or drop the schema.';
    END IF;

    -- Inside CREATE EXTENSION, the extension is there and has no member yet.
    is_first_run := to_regclass('snowflake_internal.shifted_at') IS NULL OR EXISTS (
        SELECT FROM pg_extension e WHERE extname = 'snowflake_id'
            AND NOT EXISTS (SELECT FROM pg_depend WHERE (refclassid, refobjid, deptype) = (e.tableoid, e.oid, 'e')));
    -- There is none if their schema has been dropped, as migration tools do.
    SELECT nspname INTO old_home FROM pg_proc JOIN pg_namespace n ON n.oid = pronamespace
    WHERE NOT is_first_run AND proname = 'snowflake_configure' AND pg_get_userbyid(proowner) = current_user;
    home := coalesce(old_home, home);
    -- Rails's schema.rb creates the schema beforehand.
    BEGIN
        IF is_first_run AND to_regnamespace('snowflake_internal') IS NOT NULL THEN
            DROP SCHEMA snowflake_internal RESTRICT;
        END IF;
    EXCEPTION WHEN dependent_objects_still_exist THEN
        RAISE duplicate_schema USING MESSAGE = 'schema "snowflake_internal" already exists, and is not empty',
            HINT = 'If it holds the bare form, keep that, or move by a dump and a restore. Otherwise rename it.';
    END;
    IF home IS NULL THEN
        RAISE invalid_schema_name USING MESSAGE = 'there is no schema to put the functions in', HINT = 'Put one first in search_path.';
    END IF;
    -- A function that is replaced keeps its owner, and may be the user's own generator.
    FOR item IN SELECT oid::regprocedure AS function FROM pg_proc
        WHERE old_home IS NULL AND pronamespace = to_regnamespace(quote_ident(home)) AND proname ~ ('^snowflake_('
            || 'nextval|next_id|batch|lastval|advance|settled_id|configure|parse|timestamp|worker_id|min_id|max_id|make|encode|decode)$')
    LOOP
        RAISE duplicate_function USING MESSAGE = format('function %s already exists', item.function),
            HINT = 'Rename it, or put another schema first in search_path.';
    END LOOP;

    -- State

    IF is_first_run THEN
        CREATE SCHEMA snowflake_internal;
        -- It is only ever locked. pg_dump or ANALYZE would lock a table too.
        CREATE VIEW snowflake_internal.mutex AS SELECT;
        -- Only its row type is used: migration tools take an extension's composite type for the user's.
        -- A field of an ID is id / place % size. Times are Unix milliseconds. The last three columns are
        -- set only in the database's own layout: the upper bits of its mark, and the worker's bits of an ID.
        CREATE VIEW snowflake_internal.layout AS SELECT n AS epoch, n AS unit, n AS top_id, n AS time_place,
                n AS datacenter_place, n AS datacenter_size, n AS machine_place, n AS machine_size,
                n AS sequence_place, n AS sequence_size, n AS fingerprint, n AS worker_mask, n AS worker_bits
            FROM (SELECT NULL::bigint) nothing (n);
    END IF;

    -- All state is in sequences, which ignore snapshots and rollbacks, and are written to the WAL.
    FOR item IN SELECT * FROM (VALUES
        ('high_water', 'a time above every ID made in this database, and the fingerprint of their layout', '0'),
        ('base', 'the first slot of the open tick', '0'), ('counter', 'the last slot that was tried', '0'),
        ('pulse', 'every draw locks and writes it', '-9223372036854775808 CYCLE'),
        ('last_xid', 'no transaction above this one has drawn an ID', '0'),
        ('new_id', 'the last ID of an earlier tick', '0'), ('new_xid', 'the last transaction ID at its end', '0'),
        ('old_id', 'an earlier value of new_id', '0'), ('old_xid', 'new_xid at that time', '0'),
        ('shifted_at', 'when those were last copied', '0')
    ) sequences (name, comment, lowest), concat('snowflake_internal.', name) path LOOP
        EXECUTE CASE WHEN to_regclass(item.path) IS NULL THEN format('CREATE SEQUENCE %s START 0 MINVALUE %s; ', item.path, item.lowest)
            ELSE '' END || format('COMMENT ON SEQUENCE %s IS %L', item.path, item.comment);
END LOOP;
    IF is_first_run AND EXISTS (SELECT FROM pg_extension WHERE extname = 'snowflake_id') THEN
        PERFORM pg_extension_config_dump('snowflake_internal.high_water', '');
    END IF;

    -- The helpers do nothing without their owner's rights, but for next_id, batch and settled_id.
    CREATE OR REPLACE FUNCTION snowflake_internal.set_rights() RETURNS void
    LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
    DECLARE statement text;
    BEGIN
        FOR statement IN SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', object, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
            FROM (SELECT oid::regclass::text, relacl, relowner FROM pg_class WHERE relnamespace = to_regnamespace('snowflake_internal')
                UNION ALL SELECT 'SCHEMA ' || nspname, nspacl, nspowner FROM pg_namespace WHERE nspname = 'snowflake_internal'
            ) objects (object, acl, owner), aclexplode(acl) WHERE grantee <> owner
        LOOP
            EXECUTE statement;
        END LOOP;
        -- pg_dump needs the first two.
        GRANT USAGE ON SCHEMA snowflake_internal TO PUBLIC;
        GRANT SELECT ON ALL SEQUENCES IN SCHEMA snowflake_internal TO PUBLIC;
        GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA snowflake_internal TO PUBLIC;
    END $$;

    -- Layouts

    CREATE OR REPLACE FUNCTION snowflake_internal.canonical(layout text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    DECLARE
        plain constant text COLLATE "C" := btrim(regexp_replace(lower(layout COLLATE "C"), '[[:space:]"'',;]+', ' ', 'g'));
        preset text;
    BEGIN
        SELECT format('epoch=%sZ unit=%sms %s', epoch, unit, fields) INTO preset FROM (VALUES
            ('twitter leaf mybatisplus hutool mycat', '2010-11-04T01:42:54.657', 1, 'time=41 datacenter=5 machine=5 sequence=12'),
            ('mycat2', '2016-12-31T16:00:00.000', 1, 'time=41 machine=10 sequence=12'),
            ('discord', '2015-01-01T00:00:00.000', 1, 'time=41 datacenter=5 machine=5 sequence=12'),
            ('instagram', '2011-08-24T21:07:01.721', 1, 'time=40 machine=13 sequence=10'),
            ('sonyflake', '2014-09-01T00:00:00.000', 10, 'time=39 sequence=8 machine=16'),
            ('sonyflakev2', '2025-01-01T00:00:00.000', 10, 'time=39 sequence=8 machine=16'),
            ('mastodon', '1970-01-01T00:00:00.000', 1, 'time=47 sequence=16'),
            ('pgedge', '2023-01-01T00:00:00.000', 1, 'time=41 machine=10 sequence=12'),
            ('pgsnowid', '2024-01-01T00:00:00.000', 1, 'time=41 machine=10 sequence=12'),
            ('cosid', '2019-12-24T16:00:00.000', 1, 'time=41 machine=10 sequence=12'),
            ('js53', '2026-01-01T00:00:00.000', 1, 'time=41 machine=5 sequence=7')
        ) presets (names, epoch, unit, fields)
        WHERE translate(plain, ' _-', '') = ANY (string_to_array(names, ' '));
        RETURN coalesce(preset, left(plain, 16) || upper(substr(plain, 17, 14)) || substr(plain, 31));
    END $$;

    CREATE OR REPLACE FUNCTION snowflake_internal.parse_layout(given text) RETURNS snowflake_internal.layout
    LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    DECLARE
        words text COLLATE "C";
        parts text[]; fields text[]; day date; field record;
        place numeric := 1;
        l snowflake_internal.layout := ROW(0, 0, 0, 0, 1, 1, 1, 1, 1, 1, NULL, NULL, NULL);
    BEGIN
        IF octet_length(given) <= 256 THEN
            words := snowflake_internal.canonical(given);
        END IF;
        -- Capturing groups would take longer than all the rest.
        IF words ~ '^epoch=[1-9][0-9]{3}-(?:0[1-9]|1[0-2])-[0-3][0-9]T(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9][.][0-9]{3}Z'
            ' unit=[1-9][0-9]{0,6}ms time=[1-9][0-9]?(?: (?:datacenter|machine|sequence)=[1-9][0-9]?){1,3}$'
        THEN
            -- The epoch's seven numbers, the unit and the time's width.
            parts := string_to_array(translate(substr(words, 7), '-T:.Zunitmse=', '    '), ' ');
            fields := (string_to_array(words, ' '))[4:];
        END IF;
        day := make_date(parts[1]::integer, parts[2]::integer, 1) + (parts[3]::integer - 1);
        -- From the lowest field up.
        FOR field IN
            SELECT split_part(pair, '=', 1) AS name, 2::numeric ^ split_part(pair, '=', 2)::integer AS size
            FROM unnest(fields) WITH ORDINALITY list (pair, number) ORDER BY number DESC
        LOOP
            EXIT WHEN place * field.size >= 2::numeric ^ 63;
            CASE field.name
                WHEN 'datacenter' THEN l.datacenter_place := place; l.datacenter_size := field.size;
                WHEN 'machine' THEN l.machine_place := place; l.machine_size := field.size;
                ELSE l.sequence_place := place; l.sequence_size := field.size;
            END CASE;
            place := place * field.size;
            l.time_place := place;
        END LOOP;
        l.epoch := (day - date '1970-01-01') * 86400000::bigint
            + ((parts[4]::integer * 60 + parts[5]::integer) * 60 + parts[6]::integer) * 1000 + parts[7]::integer;
        l.unit := parts[8];

        IF (extract(day FROM day) = parts[3]::integer AND l.epoch >= 0 AND l.unit <= 3600000
            -- Each field is named once, and none was left out above.
            AND (l.datacenter_size > 1)::integer + (l.machine_size > 1)::integer + 1 = cardinality(fields)
            AND l.sequence_size BETWEEN 2 AND 2 ^ 31 AND l.datacenter_size * l.machine_size <= 2 ^ 31
            AND place * 2::numeric ^ parts[9]::integer <= 2::numeric ^ 63
            -- Timestamps end in the year 294276.
            AND l.epoch + l.unit * 2::numeric ^ parts[9]::integer < 9224318016000000) IS NOT TRUE
        THEN
            RAISE invalid_parameter_value USING MESSAGE = 'invalid layout',
                DETAIL = 'It is not a preset, nor the canonical text of a valid layout in 256 bytes at most.',
                HINT = 'Give a preset, or text like "epoch=2026-01-01T00:00:00.000Z unit=1ms time=41 machine=10 sequence=12".';
        END IF;
        l.top_id := place * 2::numeric ^ parts[9]::integer - 1;
        RETURN l;
    END $$;

    -- A restore or a TEMPLATE copy changes one of these OIDs. A rename, a failover and pg_upgrade do not.
    CREATE OR REPLACE FUNCTION snowflake_internal.here() RETURNS text LANGUAGE sql STABLE
    RETURN (SELECT oid || ' ' || to_regclass('snowflake_internal.origin')::oid FROM pg_database WHERE datname = current_database());

    -- Stores the settings, and where they were made, as the bodies of functions. That costs no query, needs
    -- no snapshot, and is in a dump only where the functions are. A null layout keeps the stored one.
    CREATE OR REPLACE FUNCTION snowflake_internal.store_settings(worker integer, layout text) RETURNS void
    LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
    DECLARE
        l snowflake_internal.layout := snowflake_internal.parse_layout(layout);
        letter text; crc bigint := 4294967295;
    BEGIN
        IF layout IS NULL THEN
            l := snowflake_internal.settings();
        END IF;
        -- PostgreSQL has CRC-32 only from version 18 on.
        FOREACH letter IN ARRAY string_to_array(coalesce(snowflake_internal.canonical(layout), ''), NULL) LOOP
            crc := crc # ascii(letter);
            FOR bit IN 1..8 LOOP
                crc := (crc >> 1) # ((crc & 1) * 3988292384);
            END LOOP;
        END LOOP;
        l.fingerprint := coalesce(l.fingerprint, ((crc # 4294967295) % 524287 + 1) << 44);
        l.worker_mask := snowflake_internal.bits_of(l.datacenter_size * l.machine_size - 1, l);
        l.worker_bits := snowflake_internal.bits_of(worker, l);
        PERFORM snowflake_internal.check_mark(l, last_value) FROM snowflake_internal.high_water;
        EXECUTE format('CREATE OR REPLACE FUNCTION snowflake_internal.settings() RETURNS snowflake_internal.layout
            LANGUAGE sql STABLE STRICT PARALLEL SAFE RETURN %L::snowflake_internal.layout', l);
        -- A new view has an OID that no restore of this database would give it.
        IF NOT EXISTS (SELECT FROM pg_depend WHERE (objid, deptype) = (to_regclass('snowflake_internal.origin'), 'e')) THEN
            DROP VIEW IF EXISTS snowflake_internal.origin;
            CREATE VIEW snowflake_internal.origin AS SELECT;
            EXECUTE format('ALTER VIEW snowflake_internal.origin OWNER TO %s', snowflake_internal.require_owner());
        END IF;
        EXECUTE format('CREATE OR REPLACE FUNCTION snowflake_internal.configured_in() RETURNS text
            LANGUAGE sql STABLE RETURN %L', snowflake_internal.here());
    END $$;

    -- Default privileges can open an admin function to any role in a restore, so no grant counts.
    CREATE OR REPLACE FUNCTION snowflake_internal.require_owner() RETURNS regrole LANGUAGE plpgsql STABLE AS $$
    DECLARE owner constant regrole := nspowner FROM pg_namespace WHERE nspname = 'snowflake_internal';
    BEGIN
        IF NOT pg_has_role(owner, 'USAGE') THEN
            RAISE insufficient_privilege USING MESSAGE = format('only %s may call this function', owner),
                HINT = 'To delegate it, that role can wrap it in a SECURITY DEFINER function.';
        END IF;
        RETURN owner;
    END $$;

    -- It runs for each row, so it names its operators in place of a costly SET clause.
    CREATE OR REPLACE FUNCTION snowflake_internal.in_range(value bigint, highest bigint, what text) RETURNS bigint
    LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 2 AS $$
    BEGIN
        IF value OPERATOR(pg_catalog.>=) 0 AND value OPERATOR(pg_catalog.<=) highest THEN
            RETURN value;
        END IF;
        RAISE invalid_parameter_value USING MESSAGE = pg_catalog.format('%s is out of range', what),
            DETAIL = pg_catalog.format('The %s is %s, but must be 0 to %s.', what, value, highest),
            HINT = 'Check the value, and that the layout is the one that it belongs to.';
    END $$;

    CREATE OR REPLACE FUNCTION snowflake_internal.bits_of(worker bigint, l snowflake_internal.layout) RETURNS bigint
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN snowflake_internal.in_range(worker, (l).datacenter_size * (l).machine_size - 1, 'worker ID')
        / (l).machine_size * (l).datacenter_place + worker % (l).machine_size * (l).machine_place;

    -- A mark is 19 bits of fingerprint, or 0 for none yet, above 44 bits of time. Returns that time.
    CREATE OR REPLACE FUNCTION snowflake_internal.check_mark(l snowflake_internal.layout, mark bigint) RETURNS bigint
    LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
    BEGIN
        IF mark OPERATOR(pg_catalog.&) (-17592186044416) OPERATOR(pg_catalog.=) ANY (ARRAY[0, l.fingerprint]) THEN
            RETURN mark OPERATOR(pg_catalog.&) 17592186044415;
        END IF;
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'this database''s IDs were made with another layout',
            HINT = 'Pass that layout to snowflake_configure().';
    END $$;

    -- It reads the mark, yet is marked immutable, so that it runs once for a plan and not for each row.
    -- A database's layout does not change once it has a mark.
    CREATE OR REPLACE FUNCTION snowflake_internal.checked(l snowflake_internal.layout) RETURNS snowflake_internal.layout
    LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    BEGIN
        PERFORM snowflake_internal.check_mark(l, last_value) FROM snowflake_internal.high_water;
        RETURN l;
    END $$;

    -- IDs and their parts. A STRICT function is inlined only if all in it is strict, hence no CASE.

    -- Numbers below 2^40 are old serial keys, if that is an ID of a time before 2026-12-01, when the first ID
    -- was made. The subscript gives them NULL. The half millisecond and date_bin undo the rounding of float8.
    CREATE OR REPLACE FUNCTION snowflake_internal.time_of(id bigint, skips_serials boolean, l snowflake_internal.layout)
    RETURNS timestamptz LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN date_bin('1 ms', to_timestamp(
        (snowflake_internal.in_range(id, (l).top_id, 'ID') / (l).time_place * (l).unit + (l).epoch + ('{0.5}'::float8[])[
            1 + (id >> 40 = 0)::integer * (skips_serials::integer * ((l).top_id >> 40 > 0)::integer
                * (1099511627776 / (l).time_place * (l).unit + (l).epoch < 1796083200000)::integer)]) / 1000), 'epoch');

    CREATE OR REPLACE FUNCTION snowflake_internal.worker_of(id bigint, l snowflake_internal.layout) RETURNS integer
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN snowflake_internal.in_range(id, (l).top_id, 'ID') / (l).datacenter_place % (l).datacenter_size * (l).machine_size
        + id / (l).machine_place % (l).machine_size;

    CREATE OR REPLACE FUNCTION snowflake_internal.parts_of(
        id bigint, skips_serials boolean, l snowflake_internal.layout,
        OUT timestamptz, OUT integer, OUT integer, OUT integer, OUT integer)
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    BEGIN ATOMIC
        SELECT snowflake_internal.time_of(id, skips_serials, l), snowflake_internal.worker_of(id, l),
            id / (l).datacenter_place % (l).datacenter_size, id / (l).machine_place % (l).machine_size,
            id / (l).sequence_place % (l).sequence_size;
    END;

    -- Negative before the epoch, and infinite for an infinite time.
    CREATE OR REPLACE FUNCTION snowflake_internal.tick_at(at timestamptz, l snowflake_internal.layout) RETURNS numeric
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN div(extract(epoch FROM at AT TIME ZONE 'UTC') * 1000 - (l).epoch + (l).unit, (l).unit) - 1;

    -- The lowest or the highest ID of a tick. Outside the layout's years, the nearest that there is.
    CREATE OR REPLACE FUNCTION snowflake_internal.end_of_tick(at timestamptz, is_top boolean, l snowflake_internal.layout)
    RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN numeric_smaller((l).top_id, numeric_larger(0,
        snowflake_internal.tick_at(at, l) * (l).time_place + is_top::integer * ((l).time_place - 1)));

    CREATE OR REPLACE FUNCTION snowflake_internal.make(at timestamptz, worker integer, number integer, l snowflake_internal.layout)
    RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN snowflake_internal.in_range(numeric_smaller(1e18, numeric_larger(-1, snowflake_internal.tick_at(at, l)))::bigint,
            (l).top_id / (l).time_place, 'time''s tick within the layout''s years') * (l).time_place
        + snowflake_internal.in_range(number, (l).sequence_size - 1, 'sequence number') * (l).sequence_place
        + snowflake_internal.bits_of(worker, l);

    -- These change nothing, but are stable. Without them a function that uses the database's layout
    -- would look immutable once it is inlined, and could get into an index that the library refuses.
    CREATE OR REPLACE FUNCTION snowflake_internal.as_stable(id bigint) RETURNS bigint
    LANGUAGE sql STABLE STRICT PARALLEL SAFE RETURN id + (now() < '-infinity')::integer;
    CREATE OR REPLACE FUNCTION snowflake_internal.as_stable(at timestamptz) RETURNS timestamptz
    LANGUAGE sql STABLE STRICT PARALLEL SAFE RETURN at + interval '0';

    -- Text

    CREATE OR REPLACE FUNCTION snowflake_internal.alphabet(format text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    BEGIN
        CASE lower(btrim(CASE WHEN octet_length(format) <= 64 THEN format END COLLATE "C", E' \t\n\r'))
            WHEN 'base32' THEN RETURN '0123456789ABCDEFGHJKMNPQRSTVWXYZ';
            WHEN 'base62' THEN RETURN '0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz';
            ELSE RAISE invalid_parameter_value USING MESSAGE = 'unknown ID format', HINT = 'Pass ''base32'' or ''base62''.';
        END CASE;
    END $$;

    CREATE OR REPLACE FUNCTION snowflake_internal.encode(id bigint, alphabet text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    DECLARE
        base constant integer := length(alphabet);
        rest bigint := snowflake_internal.in_range(id, 9223372036854775807, 'ID');
        digits text := '';
    BEGIN
        FOR place IN 1..CASE base WHEN 32 THEN 13 ELSE 11 END LOOP
            digits := substr(alphabet, (rest % base)::integer + 1, 1) || digits;
            rest := rest / base;
        END LOOP;
        RETURN digits;
    END $$;

    CREATE OR REPLACE FUNCTION snowflake_internal.decode(encoded text, alphabet text) RETURNS bigint
    LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    DECLARE
        -- Unicode's spaces and dashes as escaped UTF-8, which suits a database of any encoding.
        space constant text := $_$[[:space:]]|\\302\\2(05|40)|\\341\\232\\200|\\342\\200\\2(0.|1[0-2]|5[017])|\\342\\201\\237|\\343\\200\\200$_$;
        dash constant text := $_$-|\\302\\255|\\342\\200\\22[0-5]|\\342\\210\\222$_$;
        base constant integer := length(alphabet);
        wanted constant integer := CASE base WHEN 32 THEN 13 ELSE 11 END;
        digits text COLLATE "C" := CASE WHEN octet_length(encoded) <= 64 THEN encode(convert_to(encoded, 'UTF8'), 'escape') ELSE '' END;
        value numeric := 0; problem text;
    BEGIN
        digits := CASE base WHEN 32 THEN translate(upper(regexp_replace(digits, space || '|' || dash, '', 'g')), 'OIL', '011')
            ELSE regexp_replace(digits, format('^(%1$s)+|(%1$s)+$', space), '', 'g') END;
        IF translate(digits, alphabet COLLATE "C", '') <> '' THEN
            problem := 'A character is not in the alphabet.';
        ELSIF length(digits) <> wanted THEN
            problem := format('It must have %s characters.', wanted);
        ELSE
            FOR place IN 1..wanted LOOP
                value := value * base + strpos(alphabet COLLATE "C", substr(digits, place, 1)) - 1;
            END LOOP;
            IF value <= 9223372036854775807 THEN
                RETURN value;
            END IF;
            problem := 'Its value does not fit in 63 bits.';
        END IF;
        RAISE invalid_text_representation USING MESSAGE = format('invalid base%s text for an ID', base), DETAIL = problem,
            HINT = 'Pass what snowflake_encode() returned, with the same format.';
    END $$;

    -- Making IDs. A slot is an ID with its sequence field moved to the lowest bits, so that nextval can count
    -- it up. A draw takes no lock: it reads the open tick, takes the next slot, and keeps that if it is inside.
    -- Otherwise it opens a tick. A tick is published only when the counter is inside it, so the slots that are
    -- kept rise, whoever pauses or is cancelled. SQL bodies are bound now, so no caller's path reaches them.

    PERFORM set_config('search_path', 'pg_catalog, snowflake_internal, pg_temp', true);
    IF is_first_run THEN
        PERFORM store_settings(nullif(btrim(current_setting('snowflake_id.worker_id', true)), '')::integer,
            coalesce(nullif(btrim(current_setting('snowflake_id.layout', true)), ''), 'twitter'));
    ELSIF to_regproc('configured_in') IS NULL THEN
        PERFORM store_settings(worker_of(worker_bits, l), NULL) FROM settings() l;
    END IF;

    CREATE OR REPLACE FUNCTION snowflake_internal.get(sequence regclass) RETURNS bigint
    LANGUAGE sql VOLATILE RETURN coalesce(pg_sequence_last_value(sequence), 0);
    CREATE OR REPLACE FUNCTION snowflake_internal.millis() RETURNS bigint
    LANGUAGE sql VOLATILE RETURN floor(date_part('epoch', clock_timestamp()) * 1000 + 0.0005);

    -- The first tick that does not begin before a time.
    CREATE OR REPLACE FUNCTION snowflake_internal.tick_from(millis bigint, l snowflake_internal.layout) RETURNS bigint
    LANGUAGE sql IMMUTABLE RETURN (greatest(millis - (l).epoch, 0) + (l).unit - 1) / (l).unit;

    CREATE OR REPLACE FUNCTION snowflake_internal.id_in(slot bigint, l snowflake_internal.layout) RETURNS bigint
    LANGUAGE sql IMMUTABLE RETURN CASE (l).sequence_place WHEN 1 THEN slot ELSE (slot & -((l).sequence_size * (l).sequence_place))
        + slot % (l).sequence_size * (l).sequence_place + slot / (l).sequence_size % (l).sequence_place END;

    CREATE OR REPLACE FUNCTION snowflake_internal.worker_slot(l snowflake_internal.layout) RETURNS bigint LANGUAGE sql IMMUTABLE
    RETURN coalesce(((l).worker_bits & -(l).sequence_place) + (l).worker_bits % (l).sequence_place * (l).sequence_size, 0);

    -- Like checked(), it runs once for a plan. A tick's opening would be too late, since a copy inherits an open tick.
    CREATE OR REPLACE FUNCTION snowflake_internal.own(l snowflake_internal.layout, place text) RETURNS snowflake_internal.layout
    LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, snowflake_internal, pg_temp AS $$
    BEGIN
        IF l.worker_bits IS NULL OR place IS DISTINCT FROM here()
            AND btrim(current_setting('snowflake_id.worker_id', true)) IS DISTINCT FROM worker_of(l.worker_bits, l)::text THEN
            RAISE object_not_in_prerequisite_state USING MESSAGE = 'this database has no worker ID',
                DETAIL = 'A restored dump or a TEMPLATE copy does not keep that of its source.',
                HINT = 'Call snowflake_configure() with a number that no other server or database uses.';
        END IF;
        RETURN checked(l);
    END $$;

    -- The last transaction ID up to "most" that has been assigned, or the one before "xid" if that has not.
    CREATE OR REPLACE FUNCTION snowflake_internal.last_assigned(xid bigint, most bigint) RETURNS bigint
    LANGUAGE plpgsql VOLATILE SET exit_on_error = off AS $$
    BEGIN
        WHILE xid <= most AND coalesce(txid_status(xid), '') IS NOT NULL LOOP
            xid := xid + 1;
        END LOOP;
        RETURN xid - 1;
    EXCEPTION WHEN invalid_parameter_value THEN
        RETURN xid - 1;
    END $$;

    -- A pair (xid, ID) says that every ID up to that one was drawn by a transaction up to that xid. So a
    -- writer stores a pair's xid before its ID, and a reader takes the ID first. The pairs are for readers
    -- beside writers that never pause. "New" becomes "old" only once readers can use it, or they would
    -- have no pair at all. This runs while no tick is open.
    CREATE OR REPLACE FUNCTION snowflake_internal.shift(id bigint, last_xid bigint) RETURNS void LANGUAGE plpgsql VOLATILE AS $$
    DECLARE
        snapshot constant txid_snapshot := txid_current_snapshot();
        xid bigint := last_assigned(greatest(txid_snapshot_xmax(snapshot), last_xid - 256), last_xid);
    BEGIN
        -- A restore into a younger cluster leaves transaction IDs that it has not reached.
        IF xid < last_xid - 256 THEN
            xid := last_assigned(txid_current(), last_xid);
            PERFORM setval('old_xid', xid), setval('new_xid', xid), setval('last_xid', xid);
        ELSIF get('new_xid') < txid_snapshot_xmin(snapshot) THEN
            PERFORM setval('old_xid', get('new_xid')), setval('old_id', get('new_id')), setval('new_xid', xid), setval('new_id', id);
        END IF;
    END $$;

    -- Replaces the tick that the caller has seen, and returns the new one's first slot; or null, if another
    -- has done so. "is_whole" takes all its slots. Callers queue for the lock and do not poll it, since
    -- pg_sleep follows the clock, and so would last as long as a step back.
    CREATE OR REPLACE FUNCTION snowflake_internal.open_tick(seen bigint, is_whole boolean, lowest bigint) RETURNS bigint
    LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, snowflake_internal, pg_temp SET exit_on_error = off SET lock_timeout = 0 AS $$
    DECLARE
        l constant snowflake_internal.layout := settings();
        now bigint; mark bigint; tick bigint; slot bigint;
    BEGIN
        -- The block always ends by an exception, which frees the lock at once. The mode conflicts with
        -- itself, but with no lock that another role can come by.
        LOCK mutex IN SHARE UPDATE EXCLUSIVE MODE;
        IF get('base') = seen THEN
            SELECT millis(), check_mark(l, last_value) INTO now, mark FROM high_water;
            -- A tick lasts 10 ms for each ID of the one before, and 50 at most. So only a busy database dates IDs ahead.
            tick := least(seen / l.time_place + 10 * least(get('counter') - seen, 10) / l.unit, (now + 50 - l.epoch) / l.unit);
            tick := greatest(tick, (now - l.epoch) / l.unit, seen / l.time_place + 1, tick_from(mark, l), lowest);
            IF greatest(now, mark) < l.epoch OR tick > l.top_id / l.time_place OR l.epoch + (tick + 1) * l.unit >= 17592186044416 THEN
                RAISE sequence_generator_limit_exceeded USING MESSAGE = 'the next ID is outside the layout''s years',
                    HINT = 'Check the clock, and the layout''s epoch.';
            END IF;
            -- A tick starts at a random place, so that id % n is even. It is another place in each clone.
            slot := tick * l.time_place + worker_slot(l)
                + (hashtext(concat(tick, extract(epoch FROM pg_postmaster_start_time()), current_database())) & ((l.sequence_size - 1) / 4));
            PERFORM setval('counter', slot | CASE WHEN is_whole THEN l.sequence_size - 1 ELSE 0 END);
            IF abs(now - get('shifted_at')) >= 100 THEN
                PERFORM shift(seen | (l.time_place - 1), get('last_xid')), setval('shifted_at', now);
            END IF;
            PERFORM setval('last_xid', greatest(get('last_xid'), txid_current() + 256)),
                setval('high_water', l.fingerprint | (l.epoch + (tick + 1) * l.unit), false), setval('base', slot);
        END IF;
        RAISE SQLSTATE 'SF000';
    EXCEPTION WHEN SQLSTATE 'SF000' THEN
        RETURN slot;
    END $$;

    -- What lastval() gives the caller, or 0 where that is an error.
    CREATE OR REPLACE FUNCTION snowflake_internal.callers_lastval() RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT SET exit_on_error = off AS $$
    BEGIN
        RETURN pg_catalog.lastval();
    EXCEPTION WHEN object_not_in_prerequisite_state OR insufficient_privilege THEN
        RETURN 0;
    END $$;

    -- Before a slot is taken, the transaction has an ID that last_xid covers, and the lock on pulse. Writing
    -- pulse then makes "kept" the lastval() again, and has the commit flush the WAL: the counter logs only
    -- now and then, and would repeat committed IDs after a crash.
    CREATE OR REPLACE FUNCTION snowflake_internal.try_slot(kept bigint, own snowflake_internal.layout) RETURNS bigint LANGUAGE sql VOLATILE
    RETURN CASE WHEN txid_current() + 0 * get('pulse') <= pg_sequence_last_value('last_xid')
        THEN nextval('counter') + 0 * nextval('pulse') + 0 * setval('pulse', kept) END;

    CREATE OR REPLACE FUNCTION snowflake_internal.is_good(slot bigint, base bigint, l snowflake_internal.layout) RETURNS boolean LANGUAGE sql VOLATILE
    RETURN slot # base < (l).sequence_size AND base & ((l).time_place - (l).sequence_size) = worker_slot(l)
        AND base / (l).time_place * (l).unit + ((l).epoch + (l).unit) > millis();

    -- It has no SET clause, hence no operator and no unqualified name.
    CREATE OR REPLACE FUNCTION snowflake_internal.next_id(kept bigint) RETURNS bigint LANGUAGE plpgsql VOLATILE STRICT SECURITY DEFINER AS $$
    DECLARE base bigint; slot bigint;
    BEGIN
        LOOP
            base := pg_catalog.pg_sequence_last_value('snowflake_internal.base');
            slot := snowflake_internal.try_slot(kept, snowflake_internal.own(snowflake_internal.settings(), snowflake_internal.configured_in()));
            EXIT WHEN snowflake_internal.is_good(slot, base, snowflake_internal.settings());
            slot := snowflake_internal.open_tick(coalesce(base, 0), false, 0);
            EXIT WHEN slot IS NOT NULL;
        END LOOP;
        RETURN snowflake_internal.id_in(slot, snowflake_internal.settings());
    END $$;

    -- It takes one whole tick after another, so a batch that is cancelled has wasted one at most.
    CREATE OR REPLACE FUNCTION snowflake_internal.batch(count integer, kept bigint) RETURNS SETOF bigint
    LANGUAGE plpgsql VOLATILE STRICT SECURITY DEFINER SET search_path = pg_catalog, snowflake_internal, pg_temp AS $$
    DECLARE
        l constant snowflake_internal.layout := own(settings(), configured_in());
        rest bigint := in_range(count, least((60000 + l.unit - 1) / l.unit * l.sequence_size, 2147483647), 'count');
        slot bigint := get('pulse');
    BEGIN
        WHILE rest >= l.sequence_size LOOP
            slot := open_tick(get('base'), true, 0);
            RETURN QUERY SELECT id_in(n, settings()) FROM (SELECT generate_series(slot, slot | (l.sequence_size - 1))) slots (n);
            rest := rest - coalesce(l.sequence_size - slot % l.sequence_size, 0);
        END LOOP;
        RETURN QUERY SELECT next_id(kept) FROM generate_series(1, rest);
    END $$;

    -- A plan can be older than its snapshot, and so lack a partition. As if immutable, this tells which
    -- ones the plan has: those whose transactions have sent their invalidations, which the last call reads.
    CREATE OR REPLACE FUNCTION snowflake_internal.partitions(is_for_plan boolean) RETURNS numeric LANGUAGE sql IMMUTABLE STRICT
    RETURN (SELECT coalesce(sum(hashint8extended(inhrelid::bigint, inhparent::bigint)), 0) + 0 * pg_relation_size('pulse')
        FROM pg_inherits WHERE NOT is_for_plan OR xmin NOT IN (
            SELECT transactionid FROM pg_locks WHERE locktype = 'transactionid' AND pid IS DISTINCT FROM pg_backend_pid()));
    CREATE OR REPLACE FUNCTION snowflake_internal.plan_again() RETURNS void LANGUAGE sql VOLATILE AS 'DISCARD PLANS';

    -- It reads in the opposite order to a tick's opening, and each ID before its xid.
    CREATE OR REPLACE FUNCTION snowflake_internal.settled_id(planned numeric) RETURNS bigint
    LANGUAGE plpgsql STABLE STRICT SECURITY DEFINER SET search_path = pg_catalog, snowflake_internal, pg_temp AS $$
    DECLARE
        snapshot constant txid_snapshot := txid_current_snapshot();
        question constant text := snapshot || '/' || planned;
        oldest constant bigint := txid_snapshot_xmin(snapshot);
        next constant bigint := txid_snapshot_xmax(snapshot);
        l snowflake_internal.layout;
        mark bigint; base bigint; id bigint; xid bigint;
    BEGIN
        -- PostgreSQL calls a stable function again for each row or partition, and all must get one answer.
        IF split_part(current_setting('snowflake_plain.answer', true), ' ', 1) = question THEN
            RETURN split_part(current_setting('snowflake_plain.answer'), ' ', 2);
        ELSIF pg_is_in_recovery() THEN
            RAISE object_not_in_prerequisite_state USING MESSAGE = 'no ID is settled on a standby', HINT = 'Read the feed on the primary.';
        END IF;
        l := settings();
        SELECT check_mark(l, last_value) INTO mark FROM high_water;
        base := get('base');
        id := pg_sequence_last_value('counter');
        -- Every later ID is above this. A restored mark counts until the first tick is opened.
        id := CASE WHEN id IS NULL THEN greatest(least(tick_from(mark, l)::numeric * l.time_place - 1, l.top_id), 0)::bigint
            WHEN id < base | (l.sequence_size - 1) THEN id_in(id, l) ELSE base | (l.time_place - 1) END;

        -- It is settled too if no open transaction has drawn, and then none turns out to have committed since the snapshot.
        IF get('last_xid') >= oldest THEN
            xid := nullif(last_assigned(next, next + 999), next + 999) WHERE NOT EXISTS (
                SELECT FROM pg_locks JOIN pg_database d ON d.oid = database
                WHERE (relation, mode, datname) = ('pulse'::regclass, 'RowExclusiveLock', current_database()));
            IF xid IS NULL OR 'committed' IN (SELECT txid_status(txid_snapshot_xip(snapshot)) UNION ALL SELECT txid_status(generate_series(next, xid))) THEN
                id := get('new_id');
                id := CASE WHEN get('new_xid') < oldest THEN id ELSE get('old_id') * (get('old_xid') < oldest)::integer END;
            END IF;
        END IF;
        -- The argument is false, but no constant that a plan could fold.
        IF partitions(id IS NULL) <> planned THEN
            SELECT 0 INTO id FROM plan_again();
        END IF;
        PERFORM set_config('snowflake_plain.answer', question || ' ' || id, true);
        RETURN id;
    END $$;

    -- The public functions. Their schema must come first in the path for them to be made there, so no
    -- SQL body below has an operator or an unqualified call.

    PERFORM set_config('search_path', format('%I, pg_temp', home), true);

    CREATE OR REPLACE FUNCTION snowflake_configure(worker_id integer, layout text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, snowflake_internal, pg_temp AS $$
    BEGIN
        PERFORM require_owner();
        IF worker_id IS NULL THEN
            RAISE invalid_parameter_value USING MESSAGE = 'an argument is null', HINT = 'Pass a worker ID.';
        END IF;
        PERFORM store_settings(worker_id, layout), set_rights();
    END $$;

    CREATE OR REPLACE FUNCTION snowflake_nextval() RETURNS bigint
    LANGUAGE sql VOLATILE STRICT RETURN snowflake_internal.next_id(snowflake_internal.callers_lastval());
    CREATE OR REPLACE FUNCTION snowflake_next_id() RETURNS bigint
    LANGUAGE sql VOLATILE STRICT RETURN snowflake_internal.next_id(snowflake_internal.callers_lastval());
    CREATE OR REPLACE FUNCTION snowflake_batch(count integer) RETURNS SETOF bigint
    LANGUAGE sql VOLATILE STRICT RETURN snowflake_internal.batch(count, snowflake_internal.callers_lastval());
    CREATE OR REPLACE FUNCTION snowflake_settled_id() RETURNS bigint
    LANGUAGE sql STABLE STRICT RETURN snowflake_internal.settled_id(snowflake_internal.partitions(true));

    CREATE OR REPLACE FUNCTION snowflake_lastval() RETURNS bigint
    LANGUAGE plpgsql VOLATILE STRICT SECURITY DEFINER SET search_path = pg_catalog, snowflake_internal, pg_temp AS $$
    BEGIN
        RETURN id_in(currval('counter'), settings());
    EXCEPTION WHEN object_not_in_prerequisite_state THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'this session has not made an ID yet',
            HINT = 'Call snowflake_nextval() first, or use INSERT ... RETURNING.';
    END $$;

    -- It uses up the ID's tick, or a later one.
    CREATE OR REPLACE FUNCTION snowflake_advance(id bigint) RETURNS void
    LANGUAGE plpgsql VOLATILE STRICT SET search_path = pg_catalog, snowflake_internal, pg_temp AS $$
    DECLARE
        l constant snowflake_internal.layout := checked(settings());
        tick constant bigint := in_range(id, l.top_id, 'ID') / l.time_place;
    BEGIN
        PERFORM require_owner();
        IF l.epoch + tick * l.unit > millis() + 86400000 THEN
            RAISE object_not_in_prerequisite_state USING MESSAGE = format('ID %s is too far ahead of the clock', id),
                HINT = 'Check the ID''s layout and the clock. It may be a day ahead at most.';
        END IF;
        -- The commit must flush the tick that we rely on, also if another has opened it.
        PERFORM setval('pulse', 0, false);
        WHILE get('base') / l.time_place <= tick LOOP
            EXIT WHEN open_tick(get('base'), true, tick) IS NOT NULL;
        END LOOP;
    END $$;

    -- Each has two forms, for the database's layout and for a given one. Where they are inlined, a
    -- constant layout is parsed once for the plan.
    FOR item IN
        SELECT * FROM (VALUES
            ('parse', 'id bigint', 'parts_of(%s(id), %L', 'record', ', OUT created_at timestamptz, OUT worker_id integer, '
                'OUT datacenter_id integer, OUT machine_id integer, OUT sequence integer'),
            ('timestamp', 'id bigint', 'time_of(%s(id), %L', 'timestamptz', ''),
            ('worker_id', 'id bigint', 'worker_of(%s(id)', 'integer', ''),
            ('min_id', 'at timestamptz', 'end_of_tick(%s(at), false', 'bigint', ''),
            ('max_id', 'at timestamptz', 'end_of_tick(%s(at), true', 'bigint', ''),
            ('make', 'created_at timestamptz, worker_id integer, sequence integer',
                'make(%s(created_at), worker_id, sequence', 'bigint', '')
        ) functions (name, arguments, call, result, outputs), (VALUES
            ('', 'STABLE', 'snowflake_internal.as_stable', true, 'checked(snowflake_internal.settings())'),
            (', layout text', 'IMMUTABLE', '', false, 'parse_layout(layout)')
        ) forms (argument, volatility, wrapper, skips_serials, layout)
    LOOP
        EXECUTE pg_catalog.format(
            'CREATE OR REPLACE FUNCTION snowflake_%s(%s%s%s) RETURNS %s LANGUAGE sql %s STRICT PARALLEL SAFE
             RETURN snowflake_internal.%s, snowflake_internal.%s)',
            item.name, item.arguments, item.argument, item.outputs, item.result, item.volatility,
            pg_catalog.format(item.call, item.wrapper, item.skips_serials), item.layout);
    END LOOP;

    CREATE OR REPLACE FUNCTION snowflake_encode(id bigint, format text DEFAULT 'base32') RETURNS text
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE RETURN snowflake_internal.encode(id, snowflake_internal.alphabet(format));
    CREATE OR REPLACE FUNCTION snowflake_decode(encoded text, format text DEFAULT 'base32') RETURNS bigint
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE RETURN snowflake_internal.decode(encoded, snowflake_internal.alphabet(format));

    PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);

    -- A later run leaves a DBA's own grants and revokes on the public functions.
    PERFORM snowflake_internal.set_rights();
    EXECUTE format('REVOKE ALL ON FUNCTION %1$I.snowflake_advance, %1$I.snowflake_configure FROM PUBLIC', home);
    IF old_home IS NULL THEN  -- A role that may insert must be able to evaluate a column's default.
        EXECUTE format('GRANT EXECUTE ON FUNCTION %1$I.snowflake_nextval(), %1$I.snowflake_next_id(), %1$I.snowflake_settled_id() TO PUBLIC', home);
    END IF;

    -- Without these, no call of 0.3.0 that is under way can end beside ours. Writers must not queue behind the lock.
    PERFORM set_config('lock_timeout', '100ms', true);
    WHILE to_regclass('snowflake_internal.last_id') IS NOT NULL LOOP
        BEGIN
            DROP SEQUENCE snowflake_internal.last_id, snowflake_internal.own_mark;
            EXECUTE (SELECT 'DROP FUNCTION ' || string_agg(oid::regprocedure::text, ', ') FROM pg_proc
                WHERE pronamespace = to_regnamespace('snowflake_internal') AND (proname || pronargs) ~ ('^(time_of2|parts_of2|'
                    || 'now|position_of|id_at|is_future|refuse_read_only|shift_pairs|pass_mark|draw|require_closed)'));
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            PERFORM pg_sleep(0.3);
        END;
    END LOOP;

    PERFORM set_config('search_path', callers_path, true), set_config('lock_timeout', callers_timeout, true);
END
$snowflake_id$;
