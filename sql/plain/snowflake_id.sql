-- The plain edition of snowflake_id, for PostgreSQL 14 to 18 without the library. See docs/plain.md.
--
-- Run it as the database's owner, and again whenever you like. It is one statement, so that a
-- client that goes on after an error changes all or nothing.

DO $snowflake_id$
DECLARE
    callers_path constant text := pg_catalog.current_setting('search_path');
    home name := pg_catalog.current_schema();
    is_first_run boolean;
    is_extension boolean;
    item record;
BEGIN
    PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);

    IF EXISTS (SELECT FROM pg_proc WHERE proname = 'snowflake_nextval' AND probin IS NOT NULL) THEN
        RAISE duplicate_object USING MESSAGE = 'this database has the snowflake_id library',
            HINT = 'It needs no plain edition. To move to that, dump and restore the database.';
    END IF;
    -- Whoever owns the schema could replace anything in it.
    IF (SELECT pg_get_userbyid(nspowner) <> current_user FROM pg_namespace WHERE nspname = 'snowflake_internal') THEN
        RAISE insufficient_privilege USING MESSAGE = 'schema "snowflake_internal" belongs to another role',
            HINT = 'Run this as that role, or drop the schema.';
    END IF;

    -- Inside CREATE EXTENSION, the extension is there and has no member yet.
    is_extension := EXISTS (
        SELECT FROM pg_extension e WHERE extname = 'snowflake_id'
            AND NOT EXISTS (SELECT FROM pg_depend WHERE (refclassid, refobjid, deptype) = (e.tableoid, e.oid, 'e')));
    is_first_run := is_extension OR to_regclass('snowflake_internal.own_mark') IS NULL;
    IF NOT is_first_run THEN
        SELECT nspname INTO home FROM pg_proc JOIN pg_namespace n ON n.oid = pronamespace
        WHERE proname = 'snowflake_configure' AND pg_get_userbyid(proowner) = current_user;
    END IF;
    IF home IS NULL THEN
        RAISE invalid_schema_name USING MESSAGE = 'there is no schema to put the functions in',
            HINT = 'Put one first in search_path.';
    END IF;
    -- A function that is replaced keeps its owner, and may be the user's own generator.
    FOR item IN
        SELECT oid::regprocedure AS function FROM pg_proc
        WHERE is_first_run AND pronamespace = to_regnamespace(quote_ident(home)) AND proname ~ ('^snowflake_('
            || 'nextval|next_id|batch|lastval|advance|settled_id|configure|parse|timestamp|worker_id|min_id|max_id|make|encode|decode)$')
    LOOP
        RAISE duplicate_function USING MESSAGE = format('function %s already exists', item.function),
            HINT = 'Rename it, or put another schema first in search_path.';
    END LOOP;


    -- State

    IF is_first_run THEN
        -- Rails's schema.rb creates the schema beforehand.
        BEGIN
            IF to_regnamespace('snowflake_internal') IS NOT NULL THEN
                DROP SCHEMA snowflake_internal RESTRICT;
            END IF;
        EXCEPTION WHEN dependent_objects_still_exist THEN
            RAISE duplicate_schema USING MESSAGE = 'schema "snowflake_internal" already exists, and is not empty',
                HINT = 'snowflake_id needs that name. Rename the schema, or drop it.';
        END;
        CREATE SCHEMA snowflake_internal;

        -- All state is in sequences, which ignore snapshots and rollbacks, and are written to the WAL.
        FOR item IN SELECT * FROM (VALUES
            ('high_water', 'a time above every ID made in this database, and the fingerprint of their layout'),
            ('own_mark', 'the time of the last mark that this edition wrote'),
            ('last_id', 'the last ID'), ('last_xid', 'the greatest transaction ID that has drawn an ID'),
            ('new_id', 'an earlier value of last_id'), ('new_xid', 'last_xid at that time'),
            ('old_id', 'an earlier value of new_id'), ('old_xid', 'new_xid at that time'),
            ('shifted_at', 'when those were last copied')
        ) sequences (name, comment) LOOP
            EXECUTE format('CREATE SEQUENCE snowflake_internal.%I AS bigint MINVALUE 0 START 0', item.name);
            EXECUTE format('COMMENT ON SEQUENCE snowflake_internal.%I IS %L', item.name, item.comment);
        END LOOP;
        IF is_extension THEN
            PERFORM pg_extension_config_dump('snowflake_internal.high_water', '');
        END IF;

        -- It is only ever locked. pg_dump or ANALYZE would lock a table too.
        CREATE VIEW snowflake_internal.mutex AS SELECT;

        -- Only its row type is used: migration tools take an extension's composite type for the user's.
        -- A field of an ID is id / place % size. Times are Unix milliseconds. The last three columns are
        -- set only in the database's own layout: the upper bits of its mark, and the worker's bits of an ID.
        CREATE VIEW snowflake_internal.layout AS
            SELECT n AS epoch, n AS unit, n AS top_id, n AS time_place,
                n AS datacenter_place, n AS datacenter_size, n AS machine_place, n AS machine_size,
                n AS sequence_place, n AS sequence_size, n AS fingerprint, n AS worker_mask, n AS worker_bits
            FROM (SELECT NULL::bigint) nothing (n);
    END IF;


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
        parts text[];
        fields text[];
        day date;
        field record;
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

    -- Stores the settings as the body of a function. That costs no query, needs no snapshot, and is in
    -- a dump only where the functions are.
    CREATE OR REPLACE FUNCTION snowflake_internal.store_settings(worker integer, layout text) RETURNS void
    LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
    DECLARE
        l snowflake_internal.layout := snowflake_internal.parse_layout(layout);
        letter text;
        crc bigint := 4294967295;
    BEGIN
        -- PostgreSQL has CRC-32 only from version 18 on.
        FOREACH letter IN ARRAY string_to_array(snowflake_internal.canonical(layout), NULL) LOOP
            crc := crc # ascii(letter);
            FOR bit IN 1..8 LOOP
                crc := (crc >> 1) # ((crc & 1) * 3988292384);
            END LOOP;
        END LOOP;
        l.fingerprint := ((crc # 4294967295) % 524287 + 1) << 44;
        l.worker_mask := snowflake_internal.bits_of(l.datacenter_size * l.machine_size - 1, l);
        l.worker_bits := snowflake_internal.bits_of(worker, l);
        PERFORM snowflake_internal.check_mark(l, last_value) FROM snowflake_internal.high_water;
        EXECUTE format('CREATE OR REPLACE FUNCTION snowflake_internal.settings() RETURNS snowflake_internal.layout
            LANGUAGE sql STABLE STRICT PARALLEL SAFE RETURN %L::snowflake_internal.layout', l);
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

    -- Nothing reads these settings later, since any role can SET them.
    IF is_first_run THEN
        PERFORM snowflake_internal.store_settings(
            nullif(btrim(current_setting('snowflake_id.worker_id', true)), '')::integer,
            coalesce(nullif(btrim(current_setting('snowflake_id.layout', true)), ''), 'twitter'));
    END IF;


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

    -- A position is tick * sequence_size + sequence number. For one worker, positions sort like IDs.
    CREATE OR REPLACE FUNCTION snowflake_internal.position_of(id bigint, l snowflake_internal.layout) RETURNS bigint
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN id / (l).time_place * (l).sequence_size + id / (l).sequence_place % (l).sequence_size;

    CREATE OR REPLACE FUNCTION snowflake_internal.id_at(pos bigint, worker_bits bigint, l snowflake_internal.layout)
    RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN pos / (l).sequence_size * (l).time_place + pos % (l).sequence_size * (l).sequence_place + worker_bits;

    CREATE OR REPLACE FUNCTION snowflake_internal.make(at timestamptz, worker integer, number integer, l snowflake_internal.layout)
    RETURNS bigint LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN snowflake_internal.id_at(
        snowflake_internal.in_range(numeric_smaller(1e18, numeric_larger(-1, snowflake_internal.tick_at(at, l)))::bigint,
            (l).top_id / (l).time_place, 'time''s tick within the layout''s years') * (l).sequence_size
            + snowflake_internal.in_range(number, (l).sequence_size - 1, 'sequence number'),
        snowflake_internal.bits_of(worker, l), l);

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
        value numeric := 0;
        problem text;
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


    -- Making IDs. These helpers run under the search path and with the rights of the definers below.

    CREATE OR REPLACE FUNCTION snowflake_internal.get(sequence regclass) RETURNS bigint
    LANGUAGE sql VOLATILE RETURN coalesce(pg_sequence_last_value(sequence), 0);

    -- The first tick that does not begin before a time.
    CREATE OR REPLACE FUNCTION snowflake_internal.tick_from(millis bigint, l snowflake_internal.layout) RETURNS bigint
    LANGUAGE sql IMMUTABLE RETURN (greatest(millis - (l).epoch, 0) + (l).unit - 1) / (l).unit;

    CREATE OR REPLACE FUNCTION snowflake_internal.now() RETURNS bigint
    LANGUAGE sql VOLATILE RETURN floor(date_part('epoch', clock_timestamp()) * 1000 + 0.0005);

    -- A crash or a restore can leave a transaction ID that this cluster has not reached.
    CREATE OR REPLACE FUNCTION snowflake_internal.is_future(xid bigint) RETURNS boolean
    LANGUAGE plpgsql VOLATILE AS $$
    BEGIN
        PERFORM pg_xact_status(xid::text::xid8);
        RETURN false;
    EXCEPTION WHEN invalid_parameter_value THEN
        RETURN true;
    END $$;

    CREATE OR REPLACE FUNCTION snowflake_internal.refuse_read_only() RETURNS void
    LANGUAGE plpgsql VOLATILE AS $$
    BEGIN
        RAISE read_only_sql_transaction USING MESSAGE = 'cannot make IDs in a read-only transaction',
            HINT = 'Call it in a read-write transaction on the primary.';
    END $$;

    -- A pair (xid, ID) says that every ID up to that one was drawn by a transaction up to that xid. So
    -- a writer stores a pair's xid before its ID, and a reader takes the ID first. "Last" is always true
    -- to the present. "New" and "old" are earlier copies, for readers beside writers that never pause.
    -- "New" becomes "old" only once readers can use it, or they would have no pair at all.
    CREATE OR REPLACE FUNCTION snowflake_internal.shift_pairs(now bigint) RETURNS void
    LANGUAGE plpgsql VOLATILE AS $$
    BEGIN
        IF snowflake_internal.get('snowflake_internal.new_xid') < pg_snapshot_xmin(pg_current_snapshot())::text::bigint THEN
            PERFORM setval('snowflake_internal.old_xid', snowflake_internal.get('snowflake_internal.new_xid'));
            PERFORM setval('snowflake_internal.old_id', snowflake_internal.get('snowflake_internal.new_id'));
            PERFORM setval('snowflake_internal.new_xid', snowflake_internal.get('snowflake_internal.last_xid'));
            PERFORM setval('snowflake_internal.new_id', snowflake_internal.get('snowflake_internal.last_id'));
            PERFORM setval('snowflake_internal.shifted_at', now);
        END IF;
    END $$;

    -- Ends a draw whose last position may not be under a mark of ours, and returns its last ID.
    CREATE OR REPLACE FUNCTION snowflake_internal.pass_mark(pos bigint, count integer, l snowflake_internal.layout)
    RETURNS bigint LANGUAGE plpgsql VOLATILE AS $$
    DECLARE
        mark constant bigint := snowflake_internal.check_mark(l, last_value) FROM snowflake_internal.high_water;
        -- IDs stay under the mark, so a mark that stops here keeps them within the layout's years.
        end_time constant bigint := least(l.epoch + (l.top_id / l.time_place + 1) * l.unit, 17592186044415);
        last_time bigint;
        id bigint;
    BEGIN
        -- A mark that we did not write may have IDs just under it.
        IF mark > snowflake_internal.get('snowflake_internal.own_mark') THEN
            pos := greatest(pos, snowflake_internal.tick_from(mark, l) * l.sequence_size + count - 1);
        END IF;
        last_time := l.epoch + pos / l.sequence_size * l.unit;
        IF greatest(snowflake_internal.now(), mark) < l.epoch OR last_time >= end_time THEN
            RAISE sequence_generator_limit_exceeded USING MESSAGE = 'the next ID is outside the layout''s years',
                HINT = 'Check the clock, and the layout''s epoch.';
        END IF;
        -- The ID, and only then the mark: a foreign mark may count as ours once we are above it.
        -- own_mark goes first, so that no reader takes our mark for a foreign one.
        id := setval('snowflake_internal.last_id', snowflake_internal.id_at(pos, l.worker_bits, l));
        IF last_time >= mark THEN
            PERFORM setval('snowflake_internal.high_water',
                l.fingerprint | setval('snowflake_internal.own_mark', least(last_time + 1000, end_time)), false);
        END IF;
        RETURN id;
    END $$;

    -- Takes "count" consecutive positions, and returns the ID of the last.
    --
    -- Every draw writes the last ID with setval, so its commit flushes that to the WAL. nextval would
    -- log only now and then, and could repeat committed IDs after a crash.
    --
    -- PL/pgSQL prepares each expression anew in every transaction, when it first runs. So the rare cases
    -- are apart, and all that can come before the lock does.
    CREATE OR REPLACE FUNCTION snowflake_internal.draw(count integer) RETURNS bigint
    LANGUAGE plpgsql VOLATILE AS $$
    DECLARE
        l constant snowflake_internal.layout := snowflake_internal.settings();
        now constant bigint := snowflake_internal.now();
        tick constant bigint := (now - l.epoch) / l.unit;
        -- A tick's sequence starts at a random place, so that id % n is even.
        pos bigint := tick * l.sequence_size + (hashint8(tick) & ((l.sequence_size - 1) / 4));
        -- The mark is written as not yet called, which hides it from pg_sequence_last_value.
        mark constant bigint := last_value - l.fingerprint FROM snowflake_internal.high_water;
        own_xid bigint;
        last_xid bigint;
        id bigint;
    BEGIN
        own_xid := pg_current_xact_id()::text;
        IF l.worker_bits IS NULL THEN
            RAISE object_not_in_prerequisite_state USING MESSAGE = 'this database has no worker ID',
                HINT = 'Call snowflake_configure() with a number that no other server or database uses.';
        END IF;
        -- The block always ends by an exception, which frees the lock at once. The mode conflicts with
        -- itself, but with no lock that another role can come by.
        LOCK snowflake_internal.mutex IN SHARE UPDATE EXCLUSIVE MODE;

        -- 1. The pairs, before the ID that they must cover.
        last_xid := snowflake_internal.get('snowflake_internal.last_xid');
        IF own_xid > last_xid THEN
            IF abs(now - snowflake_internal.get('snowflake_internal.shifted_at')) >= 100 THEN
                PERFORM snowflake_internal.shift_pairs(now);
            END IF;
            last_xid := setval('snowflake_internal.last_xid', own_xid);
        ELSIF own_xid < last_xid AND last_xid >= pg_snapshot_xmax(pg_current_snapshot())::text::bigint
            AND snowflake_internal.is_future(last_xid)
        THEN
            PERFORM setval('snowflake_internal.old_xid', own_xid);
            PERFORM setval('snowflake_internal.new_xid', own_xid);
            PERFORM setval('snowflake_internal.last_xid', own_xid);
        END IF;

        -- 2. The position. Another worker's ID ends its tick.
        id := snowflake_internal.get('snowflake_internal.last_id');
        IF id & l.worker_mask <> l.worker_bits THEN
            id := id | (l.time_place - 1);
        END IF;
        pos := greatest(pos, snowflake_internal.position_of(id, l)) + count;

        -- 3. The ID. Whoever has changed the mark under the lock since we read it has changed own_mark too.
        IF mark = snowflake_internal.get('snowflake_internal.own_mark') AND l.epoch + pos / l.sequence_size * l.unit < mark THEN
            id := setval('snowflake_internal.last_id', snowflake_internal.id_at(pos, l.worker_bits, l));
        ELSE
            id := snowflake_internal.pass_mark(pos, count, l);
        END IF;
        RAISE SQLSTATE 'SF000';
    EXCEPTION
        WHEN SQLSTATE 'SF000' THEN RETURN id;
        WHEN read_only_sql_transaction THEN PERFORM snowflake_internal.refuse_read_only();
    END $$;

    CREATE OR REPLACE FUNCTION snowflake_internal.require_closed(admin_function name) RETURNS void
    LANGUAGE plpgsql STABLE AS $$
    BEGIN
        IF EXISTS (
            SELECT FROM pg_proc WHERE proname = admin_function AND pg_get_userbyid(proowner) = current_user
                AND has_function_privilege('public', oid, 'EXECUTE'))
        THEN
            RAISE insufficient_privilege USING MESSAGE = format('%s is open to every role', admin_function),
                DETAIL = 'A restore without privileges leaves it so.', HINT = 'Run snowflake_id.sql again.';
        END IF;
    END $$;


    -- The public functions. Their schema must come first in the path for them to be made there, so no
    -- SQL body below has an operator or an unqualified call.

    PERFORM set_config('search_path', format('%I, pg_temp', home), true);

    CREATE OR REPLACE FUNCTION snowflake_configure(worker_id integer, layout text DEFAULT 'twitter') RETURNS void
    LANGUAGE plpgsql VOLATILE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    BEGIN
        PERFORM snowflake_internal.require_closed('snowflake_configure');
        IF worker_id IS NULL OR layout IS NULL THEN
            RAISE invalid_parameter_value USING MESSAGE = 'an argument is null', HINT = 'Pass a worker ID.';
        END IF;
        PERFORM snowflake_internal.store_settings(worker_id, layout);
    END $$;

    -- The wait for the mutex is short, and no wait for another transaction. So it ignores lock_timeout.
    CREATE OR REPLACE FUNCTION snowflake_nextval() RETURNS bigint
    LANGUAGE plpgsql VOLATILE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = 0 AS $$
    BEGIN
        RETURN snowflake_internal.draw(1);
    END $$;

    CREATE OR REPLACE FUNCTION snowflake_next_id() RETURNS bigint
    LANGUAGE plpgsql VOLATILE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = 0 AS $$
    BEGIN
        RETURN snowflake_internal.draw(1);
    END $$;

    CREATE OR REPLACE FUNCTION snowflake_batch(count integer) RETURNS SETOF bigint
    LANGUAGE plpgsql VOLATILE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = 0 AS $$
    DECLARE
        l snowflake_internal.layout;
        id bigint;
    BEGIN
        IF snowflake_internal.in_range(count, 2147483647, 'count') > 0 THEN
            id := snowflake_internal.draw(count);
            l := snowflake_internal.checked(snowflake_internal.settings());
            RETURN QUERY SELECT snowflake_internal.id_at(pos, id & l.worker_mask, l) FROM (SELECT generate_series(
                snowflake_internal.position_of(id, l) - count + 1, snowflake_internal.position_of(id, l))) positions (pos);
        END IF;
    END $$;

    CREATE OR REPLACE FUNCTION snowflake_lastval() RETURNS bigint
    LANGUAGE plpgsql VOLATILE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    BEGIN
        RETURN currval('snowflake_internal.last_id');
    EXCEPTION WHEN object_not_in_prerequisite_state THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'this session has not made an ID yet',
            HINT = 'Call snowflake_nextval() first, or use INSERT ... RETURNING.';
    END $$;

    -- It makes the mark foreign, so that the next draw starts there.
    CREATE OR REPLACE FUNCTION snowflake_advance(id bigint) RETURNS void
    LANGUAGE plpgsql VOLATILE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = 0 AS $$
    DECLARE
        l constant snowflake_internal.layout := snowflake_internal.settings();
        tick constant bigint := snowflake_internal.in_range(id, l.top_id, 'ID') / l.time_place;
        mark bigint;
    BEGIN
        PERFORM snowflake_internal.require_closed('snowflake_advance');
        PERFORM snowflake_internal.refuse_read_only() WHERE current_setting('transaction_read_only')::boolean;
        IF l.epoch + tick * l.unit > snowflake_internal.now() + 86400000 THEN
            RAISE object_not_in_prerequisite_state USING MESSAGE = format('ID %s is too far ahead of the clock', id),
                HINT = 'Check the ID''s layout and the clock. It may be a day ahead at most.';
        END IF;
        -- Only a transaction with an ID flushes the WAL at its commit.
        PERFORM pg_current_xact_id();
        BEGIN
            LOCK snowflake_internal.mutex IN SHARE UPDATE EXCLUSIVE MODE;
            SELECT snowflake_internal.check_mark(l, last_value) INTO mark FROM snowflake_internal.high_water;
            IF tick >= snowflake_internal.get('snowflake_internal.last_id') / l.time_place THEN
                PERFORM setval('snowflake_internal.own_mark', 0);
                PERFORM setval('snowflake_internal.high_water',
                    l.fingerprint | greatest(mark, l.epoch + (tick + 1) * l.unit), false);
            END IF;
            RAISE SQLSTATE 'SF000';
        EXCEPTION WHEN SQLSTATE 'SF000' THEN
        END;
    END $$;

    -- The ID of the newest pair whose transactions had all ended at the statement's snapshot. It reads
    -- in the opposite order to a draw's writes: the mark before own_mark, and each ID before its xid.
    CREATE OR REPLACE FUNCTION snowflake_settled_id() RETURNS bigint
    LANGUAGE plpgsql STABLE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    DECLARE
        snapshot constant pg_snapshot := pg_current_snapshot();
        known constant text := current_setting('snowflake_plain.answer', true);
        l snowflake_internal.layout;
        oldest_open bigint;
        mark bigint;
        id bigint;
        xid bigint;
    BEGIN
        -- PostgreSQL calls a stable function again for each row or partition, and all must get one answer.
        IF split_part(known, ' ', 1) = snapshot::text THEN
            RETURN split_part(known, ' ', 2);
        ELSIF pg_is_in_recovery() THEN
            RAISE object_not_in_prerequisite_state USING MESSAGE = 'no ID is settled on a standby',
                HINT = 'Read the feed on the primary.';
        END IF;
        l := snowflake_internal.settings();
        oldest_open := pg_snapshot_xmin(snapshot)::text;

        SELECT snowflake_internal.check_mark(l, last_value) INTO mark FROM snowflake_internal.high_water;
        IF mark > snowflake_internal.get('snowflake_internal.own_mark') THEN
            id := least(snowflake_internal.tick_from(mark, l)::numeric * l.time_place - 1, l.top_id);
        END IF;
        id := greatest(id, snowflake_internal.get('snowflake_internal.last_id'));
        xid := snowflake_internal.get('snowflake_internal.last_xid');
        IF xid >= oldest_open AND NOT (pg_snapshot_xmin(snapshot) = pg_snapshot_xmax(snapshot) AND snowflake_internal.is_future(xid)) THEN
            id := snowflake_internal.get('snowflake_internal.new_id');
            IF snowflake_internal.get('snowflake_internal.new_xid') >= oldest_open THEN
                id := snowflake_internal.get('snowflake_internal.old_id');
                IF snowflake_internal.get('snowflake_internal.old_xid') >= oldest_open THEN
                    id := 0;
                END IF;
            END IF;
        END IF;
        PERFORM set_config('snowflake_plain.answer', snapshot || ' ' || id, true);
        RETURN id;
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

    -- The helpers of earlier releases.
    DROP FUNCTION IF EXISTS snowflake_internal.parts_of(bigint, snowflake_internal.layout),
        snowflake_internal.time_of(bigint, snowflake_internal.layout);


    -- Privileges. The first run takes back what default privileges gave. A later one leaves a DBA's own
    -- grants and revokes, and mends what a restore without privileges has lost.

    FOR item IN
        SELECT 'SCHEMA snowflake_internal' AS object, nspacl AS acl, nspowner AS owner
        FROM pg_namespace WHERE nspname = 'snowflake_internal'
        UNION ALL
        SELECT oid::regclass::text, relacl, relowner FROM pg_class WHERE relnamespace = to_regnamespace('snowflake_internal')
        UNION ALL
        SELECT 'FUNCTION ' || oid::regprocedure, proacl, proowner
        FROM pg_proc WHERE proname IN ('snowflake_advance', 'snowflake_configure') AND pronamespace = to_regnamespace(quote_ident(home))
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', item.object, (
            SELECT concat_ws(', ', 'PUBLIC', string_agg(DISTINCT grantee::regrole::text, ', '))
            FROM aclexplode(item.acl) WHERE is_first_run AND grantee NOT IN (0, item.owner)));
    END LOOP;
    -- pg_dump needs these two. The helpers do nothing without their definer's rights.
    GRANT USAGE ON SCHEMA snowflake_internal TO PUBLIC;
    GRANT SELECT ON ALL SEQUENCES IN SCHEMA snowflake_internal TO PUBLIC;
    GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA snowflake_internal TO PUBLIC;
    IF is_first_run THEN
        -- A role that may insert must be able to evaluate a column's default.
        EXECUTE format('GRANT EXECUTE ON FUNCTION %1$I.snowflake_nextval(), %1$I.snowflake_next_id(), %1$I.snowflake_settled_id() TO PUBLIC', home);
    END IF;

    PERFORM set_config('search_path', callers_path, true);
END
$snowflake_id$;
